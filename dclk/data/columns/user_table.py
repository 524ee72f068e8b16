"""The user's own table, in their own units, for descriptions, reports and workbooks."""

import pyarrow as pa

from dclk.core.layout import Layout
from dclk.data.columns import conversion, durations
from dclk.data.columns.categories import category_cells
from dclk.data.columns.choosing import find_as_before
from dclk.data.columns.faults import Faults
from dclk.data.columns.kinds import without_missing
from dclk.data.columns.times import timestamps
from dclk.data.tables import Table, is_text


def user_table(table: Table, layout: Layout) -> pa.Table:
    """Every column of a `Data`'s table, in its order.

    A feature has the type of its kind: numbers, durations, text, timestamps or times of day.
    It has null for an empty cell, and never a filled-in value. Any other column is as it was read.
    """
    faults = Faults(table, fitted=True)
    columns = list(table.columns)
    for place, column in find_as_before(table, layout).items() if layout.columns else ():
        if column.kind == "category":
            columns[place] = category_cells(table, place, column)
        elif column.kind == "text":
            columns[place] = without_missing(table.text(place))
        elif column.kind == "date":
            columns[place] = timestamps.read_times(table, place, column.day_first, faults)
        elif (lengths := durations.as_durations(table, place)) is not None:
            columns[place] = lengths
        elif is_text(columns[place]):
            decimal = table.decimal or layout.decimal
            columns[place] = conversion.floats(table, place, decimal, faults)
    faults.raise_any()
    return pa.table(columns, names=table.names)
