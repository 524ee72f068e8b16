"""Chooses a table's columns, and makes of them the matrix to cluster on."""

from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dclk.core.layout import Column, Layout
from dclk.core.rule_column import RuleColumn
from dclk.data.columns import conversion, roles
from dclk.data.columns.faults import Faults, and_more
from dclk.data.columns.kinds import Kind, kind_of, place_rule_columns
from dclk.data.memory_maps import stretches
from dclk.data.names import find_columns, listed
from dclk.data.numbers import is_name
from dclk.data.options import Options
from dclk.data.tables import Table, is_text, warn
from dclk_runtime.errors import DclkError, counted

Numbers: TypeAlias = pa.ChunkedArray | NDArray[Any]  # one column of them, or several

_BATCH_ENTRIES = 2**17  # a batch is transposed within the processor's cache


def to_matrix(table: Table, options: Options) -> tuple[NDArray[Any], Layout]:
    """Floats, (n, layout.width). They are float32 if every column of numbers is."""
    known = options.known
    faults = Faults(table, known is not None, options)
    rules = place_rule_columns(options.rule_columns, table.names)
    chosen = _as_before(table, known) if known else _choose(table, options, rules)
    plain = [place for place, column in chosen.items() if column.categories is None]
    decimal = conversion.decimal_mark(table, plain, options)
    parts: dict[int, Numbers] = {}
    for place, column in chosen.items():
        part: Numbers | None = None
        if column.categories is not None:
            if found := conversion.one_hot(table, place, column.categories or None, faults):
                categories, part = found
                chosen[place] = replace(column, categories=categories)
        elif column.length or (not known and conversion.is_list(table.columns[place])):
            if (part := conversion.lists(table, place, column.length, faults)) is not None:
                chosen[place] = replace(column, length=part.shape[1])
        else:
            part = conversion.floats(table, place, decimal, faults)
        if part is not None:
            parts[place] = part
    if not known and not options.columns:
        _drop_counters(table, parts, rules)
    if not parts:
        faults.raise_any()
        raise no_features(table.title, [table.names[place] for place in rules])

    columns = {place: chosen[place] for place in parts}
    X = _assemble(parts, columns, len(table))
    if options.missing != "error":
        for place, block in _blocks(X, columns):
            fill = _fill_values(block, "zero" if columns[place].categories else options.missing)
            columns[place] = replace(columns[place], fill=fill)
    _fill_in(X, columns, faults)
    faults.raise_any()
    unnamed = None if table.named else len(table.names)
    return X, known or Layout(None, tuple(columns.values()), unnamed, decimal)


def no_features(title: str, left_to_rules: Sequence[str]) -> DclkError:
    message = f"{title} has no column left to cluster on"
    if not left_to_rules:
        return DclkError(message)
    return DclkError(
        f"{message}, beside the rules' {listed(left_to_rules)}\nhelp: to cluster on such a column "
        "too, name it in --columns, or in dclk.read_data(..., columns=[...])"
    )


def _choose(table: Table, options: Options, rules: dict[int, RuleColumn]) -> dict[int, Column]:
    """The columns by place. An empty tuple of categories is yet to be filled."""
    ignored = table.find(options.ignore_columns)
    categories = table.find(options.categories)
    ignored += [table.place(options.id_column)] if options.id_column else []
    asked = table.find(options.columns)
    if both := sorted({*ignored} & {*asked, *categories}):
        names = listed([table.names[place] for place in both])
        raise DclkError(f"{table.title}: {names} cannot be both left out and clustered on")
    withheld = {place for place, rule in rules.items() if not rule.only_selects} - {*asked}
    categories = [place for place in categories if place not in withheld]
    if not asked:
        left_out = {*ignored, *table.index, *withheld}
        asked = [
            place
            for place in range(len(table.names))
            if place in categories
            or not (place in left_out or _is_unfit(table, place, rules.get(place)))
        ]
    return {
        place: Column(table.names[place], categories=() if place in categories else None)
        for place in [*asked, *categories]
    }


def _is_unfit(table: Table, place: int, rule: RuleColumn | None) -> bool:
    """Whether the column is empty, one text throughout, an id or a label. A warning says so.

    One that a `rule` selects by has a use all the same, so it needs no warning, and may be text.
    """
    column = table.columns[place]
    name = table.names[place]
    if is_text(column) and not column[0].as_py():
        empty = not pc.any(pc.not_equal(table.text(place), "")).as_py()
    else:
        empty = column.null_count == len(column)
    if rule is not None:
        is_numeric = kind_of(table, place, rule) in (Kind.NUMBERS, Kind.TRUTH)
        is_numeric |= conversion.is_list(column)
        return empty or not is_numeric or roles.named_role(table, place) is not None
    if empty:
        if name != str(place + 1) and place:
            warn(f"{table.title}: {table.mention(place)} is empty, so it is left out")
        return True
    role = roles.named_role(table, place)
    if role is None and is_text(column) and roles.is_code(column):
        role = "an id"
    if role:
        _warn_left_out(table, place, f"looks like {role}", could_name=role == "an id")
    elif uniform := _is_one_text(table, place):
        warn(f"{table.title}: {table.mention(place)} has one text throughout, so it is left out")
    return role is not None or uniform


def _is_one_text(table: Table, place: int) -> bool:
    column = table.columns[place]
    if len(column) < 3 or not is_text(column) or not is_name((column[0].as_py() or "").strip()):
        return False
    return len(column.unique()) == 1


def _drop_counters(table: Table, parts: dict[int, Numbers], of_rules: Collection[int]) -> None:
    numbers = {place: part for place, part in parts.items() if not isinstance(part, np.ndarray)}
    for place, part in list(numbers.items()):
        counts = roles.counts_rows(part)
        if counts or roles.is_key(table.names[place], part):
            reason = "counts the rows" if counts else "looks like an id"
            if place not in of_rules:
                _warn_left_out(table, place, reason, could_name=True)
            del parts[place], numbers[place]
    roles.warn_of_doubts(table, numbers)


def _warn_left_out(table: Table, place: int, reason: str, *, could_name: bool) -> None:
    name = table.names[place]
    warn(
        f"{table.title}: {table.mention(place)} {reason}, so it is left out\nhelp: say so with "
        + (f"{table.spell('id_column', name)} or " if could_name else "")
        + f"{table.spell('ignore_columns', [name])}; or to cluster on it, list it with the others "
        f"in {table.spell('columns', [name, '...'])}"
    )


def _as_before(table: Table, layout: Layout) -> dict[int, Column]:
    """Where the training data's columns are in this table."""
    names = [column.name for column in layout.columns]
    own = table.names
    if layout.unnamed or not table.named:
        own = [name for place, name in enumerate(own) if place not in table.index]
        if len(own) == layout.unnamed:
            own = [str(number) for number in range(1, len(own) + 1)]
        elif len(own) == len(names):
            own = names
        elif layout.unnamed:
            raise DclkError(
                f"{table.title} has {counted(len(own), 'column')}, but the training data, "
                f"which had no header, had {layout.unnamed:,}"
            )
        else:
            raise DclkError(
                f"{table.title} has no header, and the model takes its columns by name"
                f"\nhelp: add a header that has {listed(names)}, or give --header if there is one"
            )
        if not layout.unnamed:
            warn(f"{table.title} has no header, so its columns are taken to be {listed(names)}")
    try:
        return dict(zip(find_columns(names, own, table.title), layout.columns, strict=True))
    except DclkError as error:
        raise DclkError(f"{error}\nhelp: the model was fitted on {listed(names)}") from None


def _assemble(parts: dict[int, Numbers], columns: dict[int, Column], n: int) -> NDArray[Any]:
    measures = [part for place, part in parts.items() if not columns[place].categories]
    narrow = all(
        part.dtype == np.float32 if isinstance(part, np.ndarray) else part.type == pa.float32()
        for part in measures
    )
    width = sum(column.width for column in columns.values())
    kind = np.dtype(np.float32 if narrow else np.float64)
    # pyarrow's pool has the pages that held the text, and new pages cost more than the copy.
    X: NDArray[Any] = np.ndarray((n, width), kind, pa.allocate_buffer(n * width * kind.itemsize))
    single = {}
    start = 0
    for place, part in parts.items():
        if isinstance(part, np.ndarray):
            X[:, start : start + part.shape[1]] = part
        else:
            single[start] = part
        start += columns[place].width
    if single:
        into = slice(None) if len(single) == width else list(single)
        _transpose(pa.table(list(single.values()), names=list(map(str, single))), X, into)
    return X


def _transpose(table: pa.Table, X: NDArray[Any], into: slice | list[int]) -> None:
    """Copies the table to these columns of X, on as many threads as pyarrow has."""

    def copy(part: int) -> None:
        row, end = len(X) * part // threads, len(X) * (part + 1) // threads
        for batch in filter(len, table[row:end].to_batches(step)):
            X[row : row + len(batch), into] = batch.to_tensor(null_to_nan=True).to_numpy()
            row += len(batch)

    step = max(_BATCH_ENTRIES // table.num_columns, 512)
    threads = min(pa.cpu_count(), len(X) // step + 1)
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(copy, range(threads)))


def _blocks(X: NDArray[Any], columns: dict[int, Column]) -> Iterator[tuple[int, NDArray[Any]]]:
    """Each column's view of X."""
    start = 0
    for place, column in columns.items():
        yield place, X[:, start : (start := start + column.width)]


def _fill_values(block: NDArray[Any], rule: str) -> tuple[float, ...]:
    def middle(cells: NDArray[np.float64]) -> float:
        if rule == "zero" or not len(cells):
            return 0.0
        # Each is divided before it is added, since a sum of the largest floats overflows.
        return float((cells / len(cells)).sum() if rule == "mean" else 2 * np.median(cells / 2))

    return tuple(middle(cells[np.isfinite(cells)].astype(np.float64)) for cells in block.T)


def _fill_in(X: NDArray[Any], columns: dict[int, Column], faults: Faults) -> None:
    if all(np.isfinite(X[rows]).all() for rows in stretches(X)):
        return
    if any(column.fill for column in columns.values()):
        _warn_of_empty_rows(X, faults.table)
    for place, block in _blocks(X, columns):
        if (endless := np.isinf(block).any(1)).any():
            row = int(endless.argmax())
            fault = f"holds infinity at row {row}, which is not a finite number"
            faults.add(place, row, fault + and_more(endless.sum()), "mend")
        elif (fill := columns[place].fill) is not None:
            np.copyto(block, np.array(fill), where=np.isnan(block))
        elif (empty := np.isnan(block).any(1)).any():
            row = int(empty.argmax())
            faults.add(place, row, f"has no value at row {row}" + and_more(empty.sum()), "missing")


def _warn_of_empty_rows(X: NDArray[Any], table: Table) -> None:
    """In a text file, a heading between the rows looks just like one."""
    if table.lines is not None and X.shape[1] > 1 and (empty := np.isnan(X).all(1)).any():
        row = int(empty.argmax())
        warn(
            f"{table.where(row)}: kept as row {row}, though no cell has a value"
            f"{and_more(empty.sum())}\nhelp: if this line is no row, delete it"
        )
