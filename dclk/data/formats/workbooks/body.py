"""A sheet in the place of a text file, for the rules on titles, headers, units and totals."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa

from dclk.data.formats.delimited import Grid
from dclk.data.formats.dialect import Dialect, Record, find_table
from dclk.data.formats.workbooks.sheet import Sheet
from dclk.data.formats.workbooks.titles import count_titles
from dclk_runtime.errors import DclkError
from dclk_runtime.files import PathLike

_SAMPLE_ROWS = 200
_PASTED = "\t"  # parts the cells that are copied from a sheet, and says nothing of decimal marks


class SheetBody:
    """A line is a row of the sheet."""

    is_double_spaced = False

    def __init__(self, sheet: Sheet, skip_lines: int | None, decimal: str = ".") -> None:
        self.path: PathLike = sheet.title
        self.dialect = sheet_dialect(sheet, skip_lines)
        self._sheet = sheet
        self._decimal = decimal

    def count_lines(self, first: Record) -> int:
        return int(self._sheet.filled_rows[first.line - 1 :].sum())

    def line_texts(self, lines: Collection[int]) -> dict[int, bytes]:
        """Of blank lines. Each is one of empty cells, as it would be in CSV."""
        return dict.fromkeys(lines, _PASTED.encode())

    def parse_typed(self, first: Record, numeric: Collection[int], decimal: str) -> None:
        return None

    def parse_text(self, first: Record) -> Grid:
        places = range(self.dialect.width)
        columns = {str(place): self._sheet.spell_column(place, self._decimal) for place in places}
        lines = np.arange(first.line, np.flatnonzero(self._sheet.filled_rows)[-1] + 2)
        blank = lines[~self._sheet.filled_rows[lines - 1]]
        return Grid(pa.table(columns).slice(first.line - 1, len(lines)), lines, blank.tolist())


def sheet_dialect(sheet: Sheet, skip_lines: int | None) -> Dialect:
    first = skip_lines or 0
    rows = (first + np.flatnonzero(sheet.filled_rows[first:])[:_SAMPLE_ROWS]).tolist()
    if not rows:
        raise DclkError(f"{sheet.title} is empty after --skip-lines")
    records = [Record(sheet.spell_row(row), row + 1, 0) for row in rows]
    # Those above the first filled row are a margin.
    blanks = [Record([""], row + 1, 0) for row in sorted({*range(rows[0], rows[-1])} - {*rows})]
    dialect = find_table(records, blanks, _PASTED, has_titles=skip_lines is None)
    if skip_lines is None:
        for _ in range(count_titles(sheet, rows[len(dialect.titles) :])):
            dialect = dialect.below_first()
    return dialect
