"""Reads a table or an array as a matrix, with its rows' ids."""

import os
import stat
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dclk.core.layout import Layout
from dclk.core.matrix import Matrix
from dclk.data.columns.assembly import to_matrix
from dclk.data.columns.kinds import place_rule_columns
from dclk.data.formats.columnar import Frame, as_frame, is_frame, snapshot
from dclk.data.formats.opening import open_data
from dclk.data.id_columns import find_ids, refuse_other_ids
from dclk.data.names import split_lists
from dclk.data.options import OF_TEXT, Options
from dclk.data.tables import SharedColumns, Table
from dclk_runtime.errors import DclkError
from dclk_runtime.files import PathLike

_OF_TABLES = (
    *("id_column", "ignore_columns", "columns", "categories", "missing", "decimal"),
    "text_model",
)


class ColumnError(DclkError):
    """A table was read, but it makes no matrix."""

    table: Table
    options: Options
    ids: list[str] | None


@dataclass(frozen=True, eq=False)
class Origin:
    """Where the rows were read from, so that rules can read their columns as they stand there."""

    source: Path | Frame | Table  # a table only if it was read for the rules at hand
    options: Options
    stamp: tuple[int, int] | None = None  # a file's, from `file_stamp`


@dataclass(frozen=True, eq=False)
class Data:
    """What `read_data` returns. An estimator takes it in place of X.

    Rules may read any column of its table, also one that was left out. A file is read again for
    that, so it must not change meanwhile.

    Attributes
    ----------
    X : ndarray or scipy.sparse.csr_array
        One row for each point.
    ids : list of str or None
        Each row's id, if a column holds them.
    layout : Layout or None
        How the table's columns became those of X. None for an array.

    Examples
    --------
    >>> import pyarrow
    >>> data = read_data(pyarrow.table({"sku": ["a", "b"], "kg": [2.5, 4.0]}), "sku")
    >>> data.ids, data.X.tolist()
    (['a', 'b'], [[2.5], [4.0]])
    """

    X: Matrix
    ids: list[str] | None = None
    layout: Layout | None = None
    # What else may say which row is which:
    index: NDArray[np.int64] | None = field(default=None, repr=False)  # from `integer_index`
    left_out: Table | None = field(default=None, repr=False)  # other columns, if there are no ids
    origin: Origin | None = field(default=None, repr=False)
    table: Table | None = field(default=None, repr=False)  # all columns, as they were read
    options: Options = field(default_factory=Options, repr=False)  # by which they were
    caution: str = field(default="", repr=False)  # a warning that waits for the rules' own errors
    blank_rows: list[int] = field(default_factory=list, repr=False)  # in X, only guesses

    @property
    def ignored(self) -> list[str]:
        """The columns that the user left out, at this reading or at that of the layout."""
        names = self.table.names if self.table else []
        earlier = self.layout.ignored if self.layout else ()
        return [*earlier, *split_lists(self.options.ignore_columns, names)]


def read_data(
    path: PathLike | Frame,
    id_column: str | None = None,
    ignore_columns: Sequence[str] = (),
    array: str | None = None,
    *,
    flatten: bool = True,
    columns: Sequence[str] | None = None,
    categories: Sequence[str] = (),
    missing: str = "auto",
    header: bool | None = None,
    decimal: str | None = None,
    delimiter: str | None = None,
    encoding: str | None = None,
    skip_lines: int | None = None,
    sheet: str | None = None,
    text_model: str | None = None,
    layout: Layout | None = None,
    known_ids: Sequence[str] | None = None,
) -> Data:
    """Read a table or an array as a matrix, with its rows' ids.

    Each keyword from `id_column` to `text_model`, but `flatten`, is a flag of `dclkc fit`.

    Parameters
    ----------
    path : path or DataFrame
        A workbook, or a CSV, Parquet, `.npy`, `.npz` or idx file, which may be gzipped; a table of
        pandas, polars or pyarrow; or a dict of columns. A file's first bytes tell its format.
    id_column : str, optional
        The column that names the rows. It is read as text, and is not clustered on. By default the
        one that is named like an id, or else the only one with a distinct short text in each row.
    ignore_columns : sequence of str
        Columns to leave out.
    array : str, optional
        Which array of an `.npz` file. By default its only one, or else `X`.
    flatten : bool, default True
        Whether an array of more than two axes, such as images, becomes a matrix.
    columns : sequence of str, optional
        The columns to cluster on. By default all, but for those that look like ids or labels,
        are empty, have one text throughout, or hold short texts that hardly repeat.
    categories : sequence of str
        Columns in which each value becomes a column of 0 and 1, even if it is a number. Those with
        few distinct texts need not be named.
    missing : {"auto", "error", "mean", "median", "zero"}, default "auto"
        What an empty cell becomes. "auto" takes what rows with similar numbers have.
    header : bool, optional
        Whether a CSV file's first line names the columns. This and the next four are found from
        the content by default.
    decimal : {"point", "comma"}, optional
        The decimal mark.
    delimiter : str, optional
        The character between cells, or "tab" or "space".
    encoding : str, optional
        Such as "cp1251".
    skip_lines : int, optional
        The number of lines above the header, or above the first row.
    sheet : str, optional
        Which sheet of a workbook.
    text_model : str, optional
        The name or folder of a sentence model, for the columns of sentences. It needs the extra
        `dclk[text]`, and is downloaded if need be. By default they are embedded by tf-idf and SVD.
    layout : Layout, optional
        A fitted model's `layout_`. The table is then read as the training data was.
    known_ids : sequence of str, optional
        Such as `circuits.ids`. The column that holds them is the id column, unless one is named.

    Returns
    -------
    Data
        The matrix, the ids and the layout.

    Examples
    --------
    >>> import pyarrow
    >>> shop = pyarrow.table({"sku": ["007", "8"], "kg": [2.5, None], "kind": ["tea", "jam"]})
    >>> data = read_data(shop, "sku", categories=["kind"])
    >>> data.ids, data.layout.features, data.X.tolist()
    (['007', '8'], ['kg', 'kind=jam', 'kind=tea'], [[2.5, 0.0, 1.0], [2.5, 1.0, 0.0]])
    """
    try:
        chosen = id_column, ignore_columns, () if columns is None else columns, categories
        options = Options(
            *(*chosen, missing, header, decimal, delimiter, encoding, skip_lines, layout),
            sheet=sheet,
            text_model=text_model,
        )
        return read_with(path, options, array, flatten=flatten, known_ids=known_ids)
    except DclkError as error:
        if "--" in str(error):  # a traceback shows a note, and the command line does not
            error.add_note("In Python, a flag such as --id-column is read_data's id_column=.")
        raise


def read_with(
    path: PathLike | Frame,
    options: Options,
    array: str | None = None,
    *,
    flatten: bool = True,
    known_ids: Sequence[str] | None = None,
    needs_ids: bool = True,
) -> Data:
    path = as_frame(path)
    stamp = file_stamp(path) if isinstance(path, str | os.PathLike) else None
    if isinstance(found := open_data(path, options, array), Table):
        data = from_table(found, options, known_ids, needs_ids=needs_ids)
        if data.origin is None:
            source = snapshot(path) if is_frame(path) else Path(path).absolute()
            data = replace(data, origin=Origin(source, options, stamp))
        if not is_frame(path) and not options.known:
            data = replace(data, table=_without_copies(found, data))
        return replace(data, index=integer_index(path))
    if given := options.given_flags(*_OF_TABLES, *OF_TEXT):
        hint = "\nhelp: give its rows' ids with --ids, or with ids= in fit"
        raise DclkError(
            f"{path} is an array and has no named columns, so leave out {given}"
            + (hint if options.id_column else "")
        )
    if found.ndim == 1 or (flatten and found.ndim > 2):
        found = found.reshape(found.shape[0], -1)
    return Data(found)


def _without_copies(table: Table, data: Data) -> Table:
    """Or a file of numbers would take twice its memory throughout a fit."""
    assert data.layout is not None
    kept: list[pa.ChunkedArray | int] = list(table.columns)
    places = {name: place for place, name in enumerate(table.names)}
    for column, block in data.layout.blocks():
        place = places[column.name]
        is_same = table.columns[place].type == pa.from_numpy_dtype(data.X.dtype)
        if is_same and column.kind == "number" and not column.n_empty:
            kept[place] = block.start
    return replace(table, columns=SharedColumns(data.X, kept))


def file_stamp(path: PathLike) -> tuple[int, int] | None:
    """Its size and the time of its last change. None for a pipe, and for what is not there."""
    with suppress(OSError, ValueError):
        if stat.S_ISREG((status := Path(path).stat()).st_mode):
            return status.st_size, status.st_mtime_ns
    return None


def integer_index(frame: Frame) -> NDArray[np.int64] | None:
    """The labels of a pandas frame's rows, if they are whole numbers other than its positions."""
    if not hasattr(frame, "iloc") or frame.index.inferred_type not in ("integer", "floating"):
        return None
    if frame.index.hasnans or (np.asarray(frame.index) % 1).any():
        return None
    labels = np.asarray(frame.index).astype(np.int64)
    return None if np.array_equal(labels, np.arange(len(labels))) else labels


def from_table(
    table: Table,
    options: Options,
    known_ids: Sequence[str] | None = None,
    *,
    needs_ids: bool = True,
) -> Data:
    """Without `needs_ids`, the ids that a layout names may be absent or repeat."""
    ids, name = find_ids(table, options, known_ids, needs_ids=needs_ids)
    try:
        X, layout, blank_rows = to_matrix(table, replace(options, id_column=name))
    except DclkError as error:
        fault = ColumnError(str(error))
        fault.table = table
        fault.options = options
        fault.ids = ids
        raise fault from None
    left_out = _unused_columns(table, layout) if ids is None else None
    if known_ids and left_out is not None:
        refuse_other_ids(left_out, known_ids)
    origin = kept_for_rules(table, options, layout.decimal) if options.rule_columns else None
    ignored = [*layout.ignored, *split_lists(options.ignore_columns, table.names)]
    layout = replace(layout, id_column=name, ignored=tuple(dict.fromkeys(ignored)))
    data = Data(X, ids, layout, left_out=left_out, origin=origin, table=table, options=options)
    return replace(data, blank_rows=blank_rows)


def kept_for_rules(table: Table, options: Options, decimal: str | None = None) -> Origin:
    """The rules' columns, and only the names of the others. A pipe cannot be read again."""
    placed = place_rule_columns(options.rule_columns, table.names)
    unread = pa.chunked_array([pa.nulls(len(table))])
    columns = [column if place in placed else unread for place, column in enumerate(table.columns)]
    kept = replace(table, columns=columns, index=(), decimal=table.decimal or decimal)
    return Origin(kept, options)


def _unused_columns(table: Table, layout: Layout) -> Table | None:
    used = {column.name for column in layout.columns}
    places = [place for place, name in enumerate(table.names) if name not in used]
    names = [table.names[place] for place in places]
    columns = [table.columns[place] for place in places]
    return replace(table, names=names, columns=columns, index=()) if places else None
