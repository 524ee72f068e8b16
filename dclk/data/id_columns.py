"""Finds the column that holds the rows' ids, also where the user has named none."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from dclk.data.columns.guessing import guess_kind
from dclk.data.columns.result_columns import result_columns
from dclk.data.columns.roles import are_whole, is_code, named_role, says_id
from dclk.data.names import listed
from dclk.data.options import Options
from dclk.data.tables import FRAME, Table, is_text, warn
from dclk_runtime.errors import DclkError

_FIRST_ROWS = 50  # by which most columns of numbers are ruled out


def find_ids(
    table: Table, options: Options, known_ids: Sequence[str] | None = None, *, needs_ids: bool
) -> tuple[list[str] | None, str | None]:
    """The rows' ids, and the name of their column."""
    name, strict = _choose_id_column(table, options, known_ids, needs_ids)
    if name is None:
        return None, None
    place = table.place(name)
    try:
        return table.ids(place), table.names[place]
    except DclkError:
        if strict:
            raise
        return None, None


def _choose_id_column(
    table: Table, options: Options, known_ids: Sequence[str] | None, needs_ids: bool
) -> tuple[str | None, bool]:
    """Its name, and whether an empty or repeated id in it is an error."""
    if options.id_column:
        return options.id_column, True
    if options.layout and (name := options.layout.id_column):
        if name in table.names:
            return name, needs_ids
        if needs_ids:
            warn(f"{table.title} has no column {name!r}, so its rows have numbers and no ids")
    if known_ids and (place := find_id_column(table, known_ids)) is not None:
        return table.names[place], True
    if table.text_index is not None:
        return table.names[table.text_index], False
    is_open = not (options.known or known_ids or options.ids_given)
    if is_open and (place := _guess_id_column(table, options)) is not None:
        return table.names[place], False
    return None, False


def _guess_id_column(table: Table, options: Options) -> int | None:
    """The one column that is named like an id, or else the one with a short text for each row.

    No cell of it is empty or repeats. A table of numbers alone goes by row, as an array does,
    since its ids would be taken for row numbers.
    """
    taken = {*table.find([*options.ignore_columns, *options.columns, *options.categories])}
    taken |= {*table.index, *result_columns(table.names)}
    places = [
        place
        for place, column in enumerate(table.columns)
        if place not in taken
        and (is_text(column) or says_id(table.names[place]))
        and _may_be_ids(column)
    ]
    named = [place for place in places if _is_named_id(table, place) and _is_full(table, place)]
    if named and guess_kind(table, named[0]) == "number" and _has_only_numbers(table, options):
        return None
    if len(named) > 1:  # `id` beside `parent id`
        named = [place for place in named if table.names[place].casefold() == "id"]
        return named[0] if len(named) == 1 else None
    found = named or [place for place in places if _holds_names(table, place)]
    return found[0] if len(found) == 1 and len(table.names) > 1 else None


def find_id_column(table: Table, ids: Sequence[str]) -> int | None:
    """The place of the column that has most of these ids, or None if no column has them."""
    wanted = pa.array(ids, pa.large_string())
    counts = {
        place: _count_among(table, place, wanted)
        for place in range(len(table.names))
        if _may_be_ids(table.columns[place])
    }
    most = max(counts.values(), default=0)
    if 2 * most <= min(len(ids), len(table)):
        return None
    best, *rivals = (place for place, count in counts.items() if count == most)
    if differing := [place for place in rivals if table.cells(place) != table.cells(best)]:
        names = [table.names[place] for place in (best, *differing)]
        raise DclkError(
            f"{table.title}: the constraints go by id, and {listed(names)} each hold those ids"
            f"\nhelp: say which names the rows, as in {_id_option(table, names[0])}"
        )
    # A column that merely counts the rows has nearly all of the ids 1 to n, each on another row.
    if most < len(table) and not is_text(table.columns[best]):
        raise DclkError(
            f"{table.title}: the constraints go by id, and {table.mention(best)} holds only "
            f"{most:,} of those ids\nhelp: if it names the rows, give "
            f"{_id_option(table, table.names[best])}; or else {_other_way(table)}"
        )
    return best


def refuse_other_ids(table: Table, ids: Sequence[str]) -> None:
    """Rows that bear other names are not the rows that the circuits were compiled for."""
    for place, column in enumerate(table.columns):
        if not _may_be_ids(column):
            continue
        cells = table.cells(place)
        counts_rows = cells == list(map(str, range(len(cells))))  # as pandas writes an index
        names_rows = is_text(column) or (named_role(table, place) == "an id" and not counts_rows)
        if names_rows and len(set(cells)) == len(cells):
            raise DclkError(
                f"{table.title}: the constraints go by ids such as {listed(ids[:3])}, but "
                f"{table.mention(place)} has others, such as {listed(cells[:3])}"
                f"\nhelp: compile them for this table, or {_other_way(table)}"
            )


def _has_only_numbers(table: Table, options: Options) -> bool:
    """Beside the labels, and the columns that the options deal with."""
    named = {*table.find([*options.ignore_columns, *options.categories]), *table.index}
    return all(
        place in named or named_role(table, place) or guess_kind(table, place) in ("number", "list")
        for place in range(len(table.names))
    )


def _is_named_id(table: Table, place: int) -> bool:
    column = table.columns[place]
    if not table.named or not says_id(table.names[place]):
        return False
    return named_role(table, place) == "an id" if is_text(column) else are_whole(column)


def _holds_names(table: Table, place: int) -> bool:
    column = table.columns[place]
    if not is_text(column) or named_role(table, place) == "a label":
        return False
    return _is_full(table, place) and (is_code(column) or guess_kind(table, place) == "names")


def _is_full(table: Table, place: int) -> bool:
    """Whether each row has a cell of its own."""
    different = table.text(place).unique()
    return len(different) == len(table) and pc.index(different, "").as_py() < 0


def _may_be_ids(column: pa.ChunkedArray) -> bool:
    first = column[:_FIRST_ROWS]
    if pa.types.is_floating(column.type):
        if not pc.all(pc.equal(pc.floor(first.cast(pa.float64())), first)).as_py():
            return False
    elif not (is_text(column) or pa.types.is_integer(column.type)):
        return False
    return len(first.unique()) == len(first)


def _count_among(table: Table, place: int, wanted: pa.Array) -> int:
    cells = table.text(place).cast(pa.large_string()).unique()
    return int(pc.sum(pc.is_in(cells, wanted)).as_py())


def _id_option(table: Table, name: str) -> str:
    return f"ids={name!r}" if table.title == FRAME else table.spell("id_column", name)


def _other_way(table: Table) -> str:
    option = "ids=" if table.title == FRAME else "--ids FILE, or ids= in Python"
    return f"give each row's id with {option}"
