"""Puts a fit's labels beside the table that it was given."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from dclk.data.columns.result_columns import HEADINGS, ID_PROPERTY, PREVIOUS, latest_result
from dclk.data.columns.user_table import user_table
from dclk.data.names import distinct
from dclk.data.provenance import LABELS
from dclk.data.reading import Data
from dclk.data.results.workbook import Cells, check_fits, sheet_cells, write_workbook
from dclk.data.tables import Table, is_text
from dclk_runtime.files import PathLike

# Of a cell that a spreadsheet would show just so. 007, 1.10 and +33 are codes.
_PLAIN_NUMBER = r"^(0|-?[1-9]\d{0,14}|-?(0|[1-9]\d{0,5})\.\d{0,8}[1-9])?$"


def write_labelled_table(path: PathLike, data: Data, labels: pa.Table) -> None:
    """`labels` starts with the rows' ids or numbers, by which a sorted copy is read back."""
    own = _own_columns(data)
    key = _id_place(data, list(own))
    if key is None:
        key = len(own)
    else:
        labels = labels.remove_column(0)
    names = headings(list(own), labels.column_names)
    columns = [*own.values(), *map(sheet_cells, labels.columns)]
    properties = {ID_PROPERTY: names[key]} if data.ids is not None else {}
    write_workbook(path, names, columns, LABELS, properties)


def check_labelled_table(path: PathLike, data: Data) -> None:
    own = _own_columns(data)
    rows = range(data.X.shape[0])
    check_fits(path, [*own, *HEADINGS], [*own.values(), data.ids or rows, rows, rows, rows])


def _id_place(data: Data, names: list[str]) -> int | None:
    """None unless one of the table's own columns holds the ids, which --ids may have replaced."""
    name = data.layout and data.layout.id_column
    if data.table is None or name not in names:
        return None
    return names.index(name) if data.table.cells(data.table.place(name)) == data.ids else None


def _own_columns(data: Data) -> dict[str, Cells]:
    """The user's cells as they gave them, and never the values that filled the empty ones."""
    table = data.table
    if table is None or data.layout is None:
        return {}
    if table.sheet_cells is not None:
        return {name: cells.tolist() for name, cells in table.sheet_cells.items()}
    typed = user_table(table, data.layout)
    columns = {}
    for place in sorted(range(len(table.names)), key=lambda place: place not in table.index):
        column = typed.column(place)
        if is_text(column) and table.lines is not None:
            column = _as_numbers(table, place)
        columns[table.names[place]] = sheet_cells(column)
    return columns


def _as_numbers(table: Table, place: int) -> pa.ChunkedArray:
    """A text file has no types, so a column that is no feature holds numbers if it looks so."""
    text = table.text(place)
    if not pc.all(pc.match_substring_regex(text, _PLAIN_NUMBER)).as_py():
        return table.columns[place]
    if table.delimiter == ";" and pc.any(pc.match_substring(text, ".")).as_py():
        return table.columns[place]  # where 1.234 may be over a thousand
    return pc.if_else(pc.equal(text, ""), None, text).cast(pa.float64())


def headings(own: Sequence[str], added: Sequence[str]) -> list[str]:
    """For the user's columns and then the `added` ones.

    The user's keep their names, but for `cluster` and the rest of an earlier result.

    >>> headings(["name", "Cluster"], ["row", "cluster", "probability", "name"])
    ['name', 'previous Cluster', 'row', 'cluster', 'probability', 'cluster name']
    """
    earlier = set(latest_result(own).values())
    names = [
        PREVIOUS + name if place in earlier or name.lower() == "cluster" else name
        for place, name in enumerate(own)
    ]
    taken = {name.lower() for name in names}
    new = [HEADINGS.get(name, [name])[-1] if name.lower() in taken else name for name in added]
    # Where names still clash, the added ones must keep theirs, to be found again.
    settled = distinct([*new, *names])
    return settled[len(new) :] + settled[: len(new)]
