"""Puts a fit's labels beside the table that it was given."""

from collections.abc import Sequence
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from dclk.data.columns.choosing import find_as_before
from dclk.data.columns.result_columns import HEADINGS, ID_PROPERTY, PREVIOUS, latest_result
from dclk.data.columns.user_table import user_table
from dclk.data.names import distinct
from dclk.data.provenance import LABELS
from dclk.data.reading import Data
from dclk.data.results.workbook import Cells, check_fits, sheet_cells, write_workbook
from dclk.data.tables import NumberFormat, Table, any_matches, is_text
from dclk_runtime.files import PathLike

# 007, +33 and 1.10 are codes, and a longer number would lose digits.
_WHOLE = r"0|-?[1-9]\d{0,14}"
_FRACTION = r"-?(0|[1-9]\d{0,5})\.\d{0,8}[1-9]"
_TRUTH = "(?i:true|false)"
_DAY = r"\d{4}-\d\d-\d\d"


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
    shown = _number_formats(data.table) if data.table else {}
    formats = {place: shown[name] for place, name in enumerate(own) if name in shown}
    write_workbook(path, names, columns, LABELS, properties, formats)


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
    columns = list(table.columns)
    if table.lines is not None:  # a text file has no types
        kinds = {place: column.kind for place, column in find_as_before(table, data.layout).items()}
        typed = user_table(table, data.layout)
        for place in filter(lambda place: is_text(columns[place]), range(len(columns))):
            is_read = kinds.get(place) in ("number", "date") and not _all(table, place, _TRUTH)
            is_read &= not pa.types.is_duration(typed.column(place).type)  # 57:49 has no sure unit
            columns[place] = (
                _without_midnights(typed.column(place)) if is_read else _as_shown(table, place)
            )
    index_first = sorted(range(len(columns)), key=lambda place: place not in table.index)
    return {table.names[place]: sheet_cells(columns[place]) for place in index_first}


def _without_midnights(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Dates, if no timestamp has a time."""
    if pa.types.is_timestamp(column.type) and pc.floor_temporal(column, unit="day").equals(column):
        return column.cast(pa.date32())
    return column


def _number_formats(table: Table) -> dict[str, NumberFormat]:
    """A workbook's own, and one for a column of 12% that has become 0.12."""
    percentages = {
        name: "0.00%" if any_matches(column, "[.,]") else "0%"
        for name, column in zip(table.names, table.columns, strict=True)
        if table.sheet_cells is None
        and is_text(column)
        and pc.any(pc.match_substring(column, "%")).as_py()
    }
    return {**percentages, **table.formats}


def _as_shown(table: Table, place: int) -> pa.ChunkedArray:
    """Numbers, truth values or dates, if a spreadsheet would show each just as it is written."""
    text = table.text(place)
    filled = pc.if_else(pc.equal(text, ""), None, text)
    # Between semicolons, 1.234 may be over a thousand.
    number = _WHOLE if table.delimiter == ";" else f"{_WHOLE}|{_FRACTION}"
    for pattern, kind in [(number, pa.float64()), (_TRUTH, pa.bool_()), (_DAY, pa.date32())]:
        with suppress(pa.ArrowInvalid):
            if _all(table, place, pattern):
                return filled.cast(kind)
    return table.columns[place]


def _all(table: Table, place: int, pattern: str) -> bool:
    """Whether each cell that is not empty matches."""
    return bool(pc.all(pc.match_substring_regex(table.text(place), f"^({pattern})?$")).as_py())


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
