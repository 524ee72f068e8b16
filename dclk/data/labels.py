"""Reads the labels that `dclkc check --labels` and `dclkc fit --init` are given."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dclk.data import values
from dclk.data.arrays import decoded
from dclk.data.columnar import PARQUET, read_parquet
from dclk.data.delimited import Body
from dclk.data.faults import Faults
from dclk.data.names import INDEX, listed
from dclk.data.options import Options
from dclk.data.sheets import read_sheet
from dclk.data.tables import Table, warn
from dclk.data.text import read_bytes
from dclk.data.writing import unguard
from dclk_runtime.errors import DclkError, counted
from dclk_runtime.files import PathLike

_CLUSTER_NAMES = ("cluster", "label")
_KNOWN_NAMES = (*_CLUSTER_NAMES, "probability")
_LARGEST = 2**31


@dataclass(frozen=True, eq=False)
class Labels:
    clusters: NDArray[Any]  # NaN for an empty cell
    ids: list[str] | None = None
    unused: tuple[str, ...] = ()  # the other columns, where rows are matched by position
    rows: NDArray[np.int64] | None = None  # the row of each, where the file says it


def read_labels(path: PathLike, id_column: str | None) -> Labels:
    """The output of `dclkc fit`, one column of cluster numbers, or an array of them."""
    labels = _read(path, id_column, partial=False)
    if (rows := labels.rows) is None:
        return labels
    if len(missing := np.setdiff1d(np.arange(len(rows)), rows)):
        raise DclkError(
            f"{path} has {len(rows):,} labels, but none for row {missing[0]}"
            "\nhelp: rows count from 0, and each is listed once"
        )
    return Labels(labels.clusters[np.argsort(rows)])


def read_init(
    path: PathLike, ids: Sequence[str] | None, n_rows: int, id_column: str | None = None
) -> NDArray[np.int64]:
    """An earlier round's cluster for each of the data's rows, or -1 where the file has none."""
    labels = _read(path, id_column, partial=True)
    clusters, rows = labels.clusters, labels.rows
    if labels.ids is not None:
        if ids is None:
            raise DclkError(
                f"{path} names its rows by id, but the data has no ids"
                "\nhelp: give the --id-column that the earlier fit had"
            )
        places = {name.strip(): row for row, name in enumerate(ids)}
        rows = np.array([places.get(name.strip(), n_rows) for name in labels.ids], np.int64)
        if (rows == n_rows).all():
            raise DclkError(
                f"{path} has none of the data's ids: it starts with {listed(labels.ids[:3])}, "
                f"and the data with {listed(ids[:3])}"
            )
        if gone := [name for name, row in zip(labels.ids, rows, strict=True) if row == n_rows]:
            warn(f"{path}: the data lacks {counted(len(gone), 'id')}: {listed(gone)}")
    elif rows is None:
        if len(clusters) != n_rows:
            raise DclkError(
                f"{path} has {counted(len(clusters), 'label')}, but the data has {n_rows:,} rows"
                "\nhelp: add a column `row`, or one of ids, that says which rows they belong to"
            )
        rows = np.arange(n_rows)
    elif rows.max() >= n_rows:
        raise DclkError(
            f"{path} has a label for row {rows.max()}, but the data has {counted(n_rows, 'row')}"
            "\nhelp: rows count from 0; where rows come and go, match them with --id-column"
        )
    start = np.full(n_rows + 1, -1, np.int64)  # the last is for the ids that are gone
    start[rows] = np.nan_to_num(clusters, nan=-1)
    return start[:-1]


def _read(path: PathLike, id_column: str | None, *, partial: bool) -> Labels:
    content = read_bytes(path)
    if (array := decoded(content, path, None)) is not None:
        if not isinstance(array, np.ndarray) or array.size != len(array):
            raise DclkError(f"{path} must hold one label for each row, not shape {array.shape}")
        if (wrong := _not_counts(array := array.ravel().astype(np.float64), partial)).any():
            raise DclkError(f"{path}: row {wrong.argmax()} has the label {array[wrong][0]:g}")
        return Labels(array)
    if content.startswith(PARQUET):
        table = read_parquet(content, path)
    else:
        table = read_sheet(Body(content, path, Options()), Options(), typed=False)
    if len(table.names) == 1:
        return Labels(_counts(table, 0, partial))
    header = [unguard(name) for name in table.names]
    names = [name.lower() for name in header]
    if not (found := [name for name in _CLUSTER_NAMES if name in names]):
        starts = f"it starts with {listed(header)}" if table.named else "it has no header"
        raise DclkError(
            f"{path} has no column named `cluster`; {starts}"
            "\nhelp: give the output of `dclkc fit`, or a file with one cluster number on each line"
        )
    clusters = _counts(table, names.index(found[0]), partial)
    if id_column in header and id_column.lower() not in (found[0], "probability"):
        return Labels(clusters, _ids(table, header.index(id_column)))
    if table.text_index is not None:
        return Labels(clusters, _ids(table, table.text_index))
    # A file that was sorted in a spreadsheet still says which row is which.
    if "row" in names or (names[0] == INDEX and all(map(str.isdecimal, _ids(table, 0)))):
        rows = _counts(table, place := names.index("row") if "row" in names else 0, False)
        table.check_ids(pa.array(numbered := rows.astype(np.int64)).cast(pa.large_string()), place)
        return Labels(clusters, rows=numbered)
    if names[0] in _KNOWN_NAMES:
        return Labels(clusters, None, tuple(n for n in header if n.lower() not in _KNOWN_NAMES))
    return Labels(clusters, _ids(table, 0))


def _ids(table: Table, place: int) -> list[str]:
    ids = list(map(unguard, table.text(place).to_pylist()))
    table.check_ids(pa.array(ids, pa.large_string()), place)
    return ids


def _counts(table: Table, place: int, partial: bool) -> NDArray[np.float64]:
    """Whole numbers from 0. If `partial`, also -1, and NaN for an empty cell."""
    faults = Faults(table, fitted=True)
    column = values.floats(table, place, values.decimal_mark(table, [place], Options()), faults)
    faults.raise_any()
    found = np.asarray(column, np.float64)
    if (wrong := _not_counts(found, partial)).any():
        row = int(wrong.argmax())
        fault = "no value" if np.isnan(found[row]) else f"{found[row]:g}"
        faults.add(place, row, f"has {fault} at row {row}, and not a whole number from 0")
        faults.raise_any()
    return found


def _not_counts(found: NDArray[np.float64], partial: bool) -> NDArray[np.bool_]:
    valid = (found >= -partial) & (found < _LARGEST) & (found == np.floor(found))
    wrong: NDArray[np.bool_] = ~(valid | (np.isnan(found) & partial))
    return wrong
