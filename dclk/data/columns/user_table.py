"""The user's own table, in their own units, for descriptions, reports and workbooks."""

import pyarrow as pa

from dclk.core.layout import Layout
from dclk.data.columns import conversion
from dclk.data.columns.faults import Faults
from dclk.data.tables import Table, is_text


def user_table(table: Table, layout: Layout) -> pa.Table:
    """Every column of a `Data`'s table, in its order.

    A feature has the type of its kind: numbers, a timestamp or text, with null for an empty cell
    and never a filled-in value. Any other column is as it was read.
    """
    kinds = {column.name: column.kind for column in layout.columns}
    faults = Faults(table, fitted=True)
    columns = list(table.columns)
    for place, name in enumerate(table.names):
        if kinds.get(name) == "number" and is_text(columns[place]):
            columns[place] = conversion.floats(table, place, layout.decimal, faults)
    return pa.table(columns, names=table.names)
