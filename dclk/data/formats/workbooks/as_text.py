"""A sheet as CSV, for files that need be no table, such as lists of pairs and matrices."""

import csv
import io

import numpy as np
import pyarrow.compute as pc

from dclk.data.formats.workbooks.merged import fill_down
from dclk.data.formats.workbooks.sheet import Kind, Sheet


def as_csv(sheet: Sheet) -> bytes:
    """Each row is one line, so that a line's number is the row's."""
    sheet = fill_down(sheet, 0)
    used = np.flatnonzero(sheet.filled.any(0))
    first = 0 if _is_triangle(sheet) else used[0]
    columns = [
        pc.replace_substring_regex(sheet.spell_column(place), r"[\r\n]+", " ").to_pylist()
        for place in range(first, used[-1] + 1)
    ]
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows(row if any(row) else () for row in zip(*columns, strict=True))
    return text.getvalue().encode()


def _is_triangle(sheet: Sheet) -> bool:
    """Whether it is the upper half of a matrix, whose empty first column is no margin."""
    return not np.tril(sheet.filled).any() and not (sheet.kinds == Kind.TEXT).any()
