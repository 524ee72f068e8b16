"""Makes the matrix to cluster on from a table's columns."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dclk.core.layout import Column, ColumnKind, Layout
from dclk.data.columns import categories, choosing, conversion
from dclk.data.columns.faults import Faults
from dclk.data.columns.filling import Rows, fill_in, with_fills
from dclk.data.columns.kinds import place_rule_columns, without_missing
from dclk.data.columns.times import cycles, timestamps
from dclk.data.names import listed
from dclk.data.options import Options
from dclk.data.tables import Table, warn
from dclk.data.text.embedding import embed_sentences

Numbers: TypeAlias = pa.ChunkedArray | NDArray[Any]  # one column of them, or several

_BATCH_ENTRIES = 2**17  # a batch is transposed within the processor's cache
_TESTED_ROWS = 2000  # on which a date's cycles are chosen


def to_matrix(table: Table, options: Options) -> tuple[NDArray[Any], Layout, Rows]:
    """Floats, (n, layout.width); their layout; and the rows of which nothing is known.

    The floats are float32 if every column of numbers is.
    """
    known = options.known
    faults = Faults(table, known is not None, options)
    rules = place_rule_columns(options.rule_columns, table.names)
    if known:
        columns = choosing.find_as_before(table, known)
        kinds = {place: column.kind for place, column in columns.items()}
        if not (table.named or known.unnamed):
            names = listed([column.name for column in known.columns])
            warn(f"{table.title} has no header, so its columns are taken to be {names}")
    else:
        columns = {}
        kinds = choosing.choose_columns(table, options, rules)
    numbers = [place for place, kind in kinds.items() if kind == "number"]
    decimal = conversion.decimal_mark(table, numbers, options)

    parts: dict[int, Numbers] = {}
    for place, kind in kinds.items():
        if kind != "text" and (found := _convert(place, kind, columns.get(place), decimal, faults)):
            columns[place], parts[place] = found
    if not known and not options.columns:
        read = {place: parts[place] for place in numbers if place in parts}
        for place in choosing.find_counters(table, read, kinds, rules):
            del parts[place], kinds[place]
    faults.raise_any()  # before the sentences, which may take minutes
    if not kinds:
        raise choosing.no_features(table.title, [table.names[place] for place in rules])
    _embed_texts(table, options, kinds, columns, parts)
    _add_cycles(columns, parts, is_new=not known)

    columns = {place: columns[place] for place in kinds}
    X = _assemble({place: parts[place] for place in kinds}, columns, len(table))
    unnamed = None if table.named else len(table.names)
    layout = known or Layout(None, tuple(columns.values()), unnamed, decimal)
    if not known:
        layout = with_fills(X, layout, options.missing)
    blank = fill_in(X, layout, list(columns), faults)
    faults.raise_any()
    return X, layout, blank if layout.is_auto_filled else []


def _convert(
    place: int, kind: ColumnKind, known: Column | None, decimal: str | None, faults: Faults
) -> tuple[Column, Numbers] | None:
    """With NaN or null for an empty cell, and a date as its days alone. None after a fault."""
    table = faults.table
    name = table.names[place]
    if kind == "category":
        is_named = place in table.find(faults.options.categories)
        column = known or categories.find_categories(table, place, faults, is_named=is_named)
        return None if column is None else (column, categories.one_hot(table, place, column))
    if kind == "date":
        day_first = known.day_first if known else timestamps.shows_day_first(table, place)
        if (times := timestamps.read_times(table, place, day_first, faults)) is None:
            return None
        return known or Column(name, cycles=(), day_first=day_first), timestamps.in_days(times)
    if kind == "list":
        lists = conversion.lists(table, place, known.length if known else None, faults)
        return None if lists is None else (known or Column(name, lists.shape[1]), lists)
    floats = conversion.floats(table, place, decimal, faults)
    return None if floats is None else (known or Column(name), floats)


def _embed_texts(
    table: Table,
    options: Options,
    kinds: dict[int, ColumnKind],
    columns: dict[int, Column],
    parts: dict[int, Numbers],
) -> None:
    texts = [place for place, kind in kinds.items() if kind == "text"]
    if options.text_model and not texts:
        warn(
            f"{table.title}: no column is read as sentences, so {options.text_model!r} is not used"
            f"\nhelp: to embed short texts, list their column in {table.spell('columns', ['...'])}"
        )
    for place in texts:
        column = columns.get(place, Column(table.names[place]))
        sentences = without_missing(table.text(place))
        encoder, parts[place] = embed_sentences(sentences, column.encoder, options)
        columns[place] = replace(column, encoder=encoder)


def _add_cycles(columns: dict[int, Column], parts: dict[int, Numbers], *, is_new: bool) -> None:
    dates = [place for place in parts if columns[place].kind == "date"]
    if not dates:
        return
    n_rows = len(parts[dates[0]])
    rows = np.random.default_rng(0).permutation(n_rows)[:_TESTED_ROWS]
    others = [_take(part, rows) for place, part in parts.items() if place not in dates]
    for place in dates:
        days = np.asarray(parts[place])
        if is_new:
            found = cycles.telling_cycles(days[rows], others)
            columns[place] = replace(columns[place], cycles=found)
        parts[place] = cycles.with_cycles(days, columns[place].cycles or ())


def _take(part: Numbers, rows: NDArray[np.int64]) -> NDArray[Any]:
    taken = part[rows] if isinstance(part, np.ndarray) else part.take(rows).to_numpy()[:, None]
    return np.asarray(taken)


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
