"""The user's cells as they would know them again: `true` and `12%`, and not 1 and 0.12."""

import math
import re

import pyarrow as pa
import pyarrow.compute as pc

from dclk.core.layout import Layout
from dclk.data.columns.user_table import user_table
from dclk.data.tables import Table, any_matches, is_text

_BUILT_IN_PERCENTAGES = 9, 10  # of a workbook's number formats


def own_cells(table: Table, layout: Layout) -> pa.Table:
    typed = user_table(table, layout)
    columns = list(typed.columns)
    for place, cells in enumerate(typed.columns):
        if not pa.types.is_floating(cells.type):
            continue
        if is_percentage(table, place):
            columns[place] = pa.array(map(_percentage, cells.to_pylist()), pa.string())
        elif _is_truth(table.columns[place]):
            columns[place] = pc.if_else(pc.is_nan(cells), None, pc.equal(cells, 1))
    return pa.table(columns, names=typed.column_names)


def is_percentage(table: Table, place: int) -> bool:
    """Of a column of numbers."""
    if is_text(written := table.columns[place]) and any_matches(written, "%"):
        return True
    shown = table.formats.get(table.names[place], "")
    # A quoted or escaped sign is mere text, which scales nothing.
    return shown in _BUILT_IN_PERCENTAGES or bool(re.search(r'(?<!["\\])%', str(shown)))


def _is_truth(written: pa.ChunkedArray) -> bool:
    return (
        is_text(written)
        and any_matches(written, "(?i)true|false")
        and not any_matches(written, r"\d")
    )


def _percentage(value: float | None) -> str | None:
    return None if value is None or math.isnan(value) else f"{100 * value:.10g}%"
