"""Tables whose columns come with types: Parquet files, and DataFrames."""

from collections.abc import Collection, Mapping, Sequence, Set, Sized
from contextlib import suppress
from itertools import compress, islice
from typing import Any

import pyarrow as pa

from dclk.data.formats.content import reporting_damage
from dclk.data.formats.delimited import copy_to_arrow
from dclk.data.names import INDEX, distinct, tidy
from dclk.data.tables import FRAME, Table
from dclk_runtime.errors import DclkError, counted
from dclk_runtime.files import PathLike

Frame = Any  # a table of pandas, polars or pyarrow; the first two need not be installed

PARQUET = b"PAR1\x15"  # its mark, and the first byte of a page, which no header of names has

_LONE_COLUMN = "text"
_FIRST_CELLS = 100
_MIXED = (pa.ArrowException, ValueError, TypeError, OverflowError)  # for objects of several kinds


def read_parquet(content: bytes, path: PathLike) -> Table:
    from pyarrow import parquet

    with reporting_damage(path):
        table = parquet.ParquetFile(pa.BufferReader(copy_to_arrow(content))).read()
        table.validate(full=True)
        return _from_arrow(table, str(path))


def is_frame(X: object) -> bool:
    """Whether X is a table of pandas, polars or pyarrow, or one that can hand itself to pyarrow."""
    kind = type(X)
    return hasattr(kind, "columns") and (_is_pandas(X) or hasattr(kind, "__arrow_c_stream__"))


def as_frame(given: Any) -> Frame:
    """A dict of columns, or one column of texts, as a table. Anything else stays as it is."""
    if isinstance(given, list | tuple) or getattr(given, "ndim", None) == 1:
        if not any(isinstance(cell, str) for cell in islice(given, _FIRST_CELLS)):
            return given
        if _is_pandas(given):
            return given.to_frame(given.name if isinstance(given.name, str) else _LONE_COLUMN)
        given = {_LONE_COLUMN: given}
    if not isinstance(given, Mapping) or hasattr(given, "tocsr"):  # SciPy's DOK format is a dict
        return given
    table = from_columns(given, list(map(str, given)))
    return pa.table(table.columns, names=table.names)


def is_bare(frame: Frame) -> bool:
    """Whether a frame is only a wrapped matrix: it is sparse, or its columns are numbered."""
    return _is_pandas(frame) and (
        hasattr(frame, "sparse") or not any(isinstance(name, str | tuple) for name in frame.columns)
    )


def snapshot(frame: Frame) -> Frame:
    """A frame that shares this one's memory, and keeps its rows and columns if this one changes."""
    return frame.copy(deep=False) if _is_pandas(frame) else pa.table(frame)


def from_frame(frame: Frame, only: Collection[str] | None = None) -> Table:
    """With `only`, the columns of other names may be left empty. An index never is."""
    if not _is_pandas(frame):
        return _from_arrow(pa.table(frame), FRAME, only)
    names = [" ".join(map(str, n)) if isinstance(n, tuple) else str(n) for n in frame.columns]
    columns = [
        _from_pandas(series) if is_wanted else pa.nulls(len(frame))
        for (_, series), is_wanted in zip(frame.items(), _wanted(names, only), strict=True)
    ]
    index = frame.index
    if type(index).__name__ != "RangeIndex" or index.name is not None:
        names += [INDEX if name is None else str(name) for name in index.names]
        columns += [_from_pandas(index.get_level_values(n)) for n in range(index.nlevels)]
    return _table(FRAME, names, columns, range(frame.shape[1], len(names)))


def from_columns(given: Mapping[object, Any], only: Collection[str]) -> Table:
    """A table from a sequence for each name."""
    names = list(map(str, given))
    for name, cells in zip(names, given.values(), strict=True):
        is_flat = getattr(cells, "ndim", 1) == 1 and not isinstance(
            cells, str | bytes | Set | Mapping
        )
        if not is_flat or not isinstance(cells, Sized):
            raise DclkError(
                f"column {name!r} of the data must be a sequence with a cell for each row, "
                f"not {cells!r:.60}"
            )
    lengths = list(map(len, given.values()))
    for name, length in zip(names, lengths, strict=True):
        if length != lengths[0]:
            raise DclkError(
                f"column {name!r} of the data has {counted(length, 'cell')}, "
                f"but {names[0]!r} has {lengths[0]:,}"
            )
    columns = [
        _from_cells(cells) if is_wanted else pa.nulls(len(cells))
        for cells, is_wanted in zip(given.values(), _wanted(names, only), strict=True)
    ]
    return _table(FRAME, names, columns, ())


def _wanted(names: Sequence[str], only: Collection[str] | None) -> list[bool]:
    folded = {tidy(name).casefold() for name in only or ()}
    return [only is None or name.casefold() in folded for name in distinct(names)]


def _from_cells(cells: Any) -> pa.Array | pa.ChunkedArray:
    if isinstance(cells, pa.Array | pa.ChunkedArray):
        return cells
    if _is_pandas(cells):
        return _from_pandas(cells)
    try:
        return pa.array(cells, from_pandas=True)
    except _MIXED:
        return pa.array([None if _is_absent(c) else _as_text(c) for c in cells], pa.string())


def _is_absent(cell: Any) -> bool:
    """NaN does not equal itself, and pandas's NA answers with NA."""
    return cell is None or str(cell == cell) in ("False", "<NA>")


def _is_pandas(X: object) -> bool:
    return hasattr(type(X), "iloc")


def _from_pandas(series: Any) -> pa.Array | pa.ChunkedArray:
    if hasattr(series, "sparse"):
        series = series.sparse.to_dense()
    values = getattr(series.dtype, "categories", series)
    if not str(values.dtype).startswith(("interval", "period")):  # as text, those can be keys
        with suppress(*_MIXED):
            return pa.array(series, from_pandas=True)
    cells = zip(series, series.isna(), strict=True)
    return pa.array([None if empty else _as_text(cell) for cell, empty in cells], pa.string())


def _as_text(cell: object) -> str:
    return str(cell).encode(errors="backslashreplace").decode()


def _from_arrow(table: pa.Table, title: str, only: Collection[str] | None = None) -> Table:
    stored = (table.schema.pandas_metadata or {}).get("index_columns", ())
    names, columns = list(table.column_names), list(table.columns)
    index = [place for place, name in enumerate(names) if name in stored]
    for place, is_wanted in enumerate(_wanted(names, only)):
        if not is_wanted and place not in index:
            columns[place] = pa.nulls(len(table))
    for place in index:
        if names[place].startswith("__index_level_"):
            names[place] = INDEX
    for counter in stored:  # pandas stores evenly spaced whole numbers as their ends
        if isinstance(counter, dict) and counter["name"] is not None:
            numbers = range(counter["start"], counter["stop"], counter["step"])
            if len(numbers) == len(table):
                index.append(len(names))
                names.append(str(counter["name"]))
                columns.append(pa.array(numbers))
    return _table(title, names, columns, index)


def _table(
    title: str, names: list[str], columns: list[pa.Array | pa.ChunkedArray], index: Sequence[int]
) -> Table:
    if not columns or not len(columns[0]):
        raise DclkError(f"{title} has no {'rows' if columns else 'columns'}")
    names = distinct(names)
    ranked = frozenset(compress(names, map(_has_own_order, columns)))
    categorical = frozenset(compress(names, (pa.types.is_dictionary(c.type) for c in columns)))
    plain = list(map(_plain, columns))
    return Table(title, names, plain, index=tuple(index), ranked=ranked, categorical=categorical)


def _has_own_order(column: pa.Array | pa.ChunkedArray) -> bool:
    """Whether it is an ordered category such as low, mid, high."""
    if not pa.types.is_dictionary(column.type) or not column.type.ordered:
        return False
    first = column.chunk(0) if isinstance(column, pa.ChunkedArray) else column
    levels = list(map(str, first.dictionary.to_pylist()))
    return levels != sorted(levels)


def _plain(column: pa.Array | pa.ChunkedArray) -> pa.ChunkedArray:
    """In one of the few forms that pyarrow's functions all take."""
    if not isinstance(column, pa.ChunkedArray):
        column = pa.chunked_array([column])
    kind = column.type
    if isinstance(kind, pa.UuidType):
        return pa.chunked_array([[uuid and str(uuid) for uuid in column.to_pylist()]], pa.string())
    if isinstance(kind, pa.BaseExtensionType) and not kind.extension_name.startswith("pandas"):
        return _plain(pa.chunked_array([c.storage for c in column.chunks], kind.storage_type))
    if pa.types.is_dictionary(kind):
        parts = [_plain(c.dictionary).take(c.indices).combine_chunks() for c in column.chunks]
        return pa.chunked_array(parts)
    if pa.types.is_string_view(kind) or pa.types.is_null(kind):
        return column.cast(pa.large_string())
    return column.cast(pa.float32()) if pa.types.is_float16(kind) else column
