"""Tables whose columns come with types: Parquet files, and DataFrames."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from dclk.data.formats.content import reporting_damage
from dclk.data.formats.delimited import copy_to_arrow
from dclk.data.names import INDEX, distinct
from dclk.data.tables import FRAME, Table
from dclk_runtime.errors import DclkError
from dclk_runtime.files import PathLike

Frame = Any  # a table of pandas, polars or pyarrow; the first two need not be installed

PARQUET = b"PAR1\x15"  # its mark, and the first byte of a page, which no header of names has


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


def is_bare(frame: Frame) -> bool:
    """Whether a frame is only a wrapped matrix: it is sparse, or its columns are numbered."""
    return _is_pandas(frame) and (
        hasattr(frame, "sparse") or not any(isinstance(name, str | tuple) for name in frame.columns)
    )


def from_frame(frame: Frame) -> Table:
    if not _is_pandas(frame):
        return _from_arrow(pa.table(frame), FRAME)
    names = [" ".join(map(str, n)) if isinstance(n, tuple) else str(n) for n in frame.columns]
    columns = [_from_pandas(series) for _, series in frame.items()]
    index = frame.index
    if type(index).__name__ != "RangeIndex" or index.name is not None:
        names += [INDEX if name is None else str(name) for name in index.names]
        columns += [_from_pandas(index.get_level_values(n)) for n in range(index.nlevels)]
    return _table(FRAME, names, columns, range(frame.shape[1], len(names)))


def _is_pandas(X: object) -> bool:
    return hasattr(type(X), "iloc")


def _from_pandas(series: Any) -> pa.Array | pa.ChunkedArray:
    if hasattr(series, "sparse"):
        series = series.sparse.to_dense()
    try:
        return pa.array(series, from_pandas=True)
    except (pa.ArrowException, ValueError, TypeError, OverflowError):  # objects of several kinds
        cells = zip(series, series.isna(), strict=True)
        return pa.array([None if empty else _as_text(cell) for cell, empty in cells], pa.string())


def _as_text(cell: object) -> str:
    return str(cell).encode(errors="backslashreplace").decode()


def _from_arrow(table: pa.Table, title: str) -> Table:
    stored = (table.schema.pandas_metadata or {}).get("index_columns", ())
    names, columns = list(table.column_names), list(table.columns)
    index = [place for place, name in enumerate(names) if name in stored]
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
    return Table(title, distinct(names), list(map(_plain, columns)), index=tuple(index))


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
