"""Reads the labels that `dclkc check --labels` and `dclkc fit --init` are given."""

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from unicodedata import normalize

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dclk.core.classes import Classes
from dclk.data.columns.result_columns import latest_result
from dclk.data.columns.roles import points_by
from dclk.data.formats.array_files import decode_array
from dclk.data.formats.content import read_bytes
from dclk.data.formats.label_files import CLUSTER_NAMES, open_labels
from dclk.data.names import INDEX, listed
from dclk.data.numbers import is_number
from dclk.data.results.label_cells import counts_of, ids_of, not_counts, texts_of
from dclk.data.tables import Table, is_text, warn
from dclk.data.writing import unguard
from dclk_runtime.circuits.truth import OUTLIER
from dclk_runtime.errors import DclkError, DclkWarning, counted
from dclk_runtime.files import PathLike

_KNOWN_NAMES = (*CLUSTER_NAMES, "probability")


@dataclass(frozen=True, eq=False)
class Labels:
    clusters: NDArray[np.float64]  # NaN for an empty cell
    ids: list[str] | None = None
    unused: tuple[str, ...] = ()  # the other columns, where rows are matched by position
    rows: NDArray[np.int64] | None = None  # the row of each, where the file says it


def read_labels(
    path: PathLike,
    id_column: str | None,
    ids: Sequence[str] | None = None,
    encoding: str | None = None,
) -> Labels:
    """The output of `dclkc fit`, one column of cluster numbers, or an array of them.

    `ids` are the data's, by which their column is recognised.
    """
    labels = _read(path, id_column, ids, encoding, partial=False)
    if (rows := labels.rows) is None:
        return labels
    if len(missing := np.setdiff1d(np.arange(len(rows)), rows)):
        raise DclkError(
            f"{path} has {len(rows):,} labels, but none for row {missing[0]}"
            "\nhelp: rows count from 0, and each is listed once"
        )
    return Labels(labels.clusters[np.argsort(rows)])


def read_named_clusters(path: PathLike, encoding: str | None) -> dict[str, NDArray[np.int64]]:
    """For each `name` in the output of `dclkc fit`, the clusters of the rows that bear it."""
    content = read_bytes(path)
    if decode_array(content, path, None) is not None:
        return {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DclkWarning)  # reading the labels gives them
        table, _ = open_labels(content, path, encoding)
    if "name" not in (result := latest_result(table.names)):
        return {}
    names = Classes.from_names(texts_of(table, result["name"]))
    clusters = np.nan_to_num(counts_of(table, result["cluster"], True), nan=OUTLIER).astype(
        np.int64
    )
    return {name: clusters[rows] for name, rows in zip(names.names, names.members(), strict=True)}


def read_cluster_names(path: PathLike, encoding: str | None = None) -> dict[int, str]:
    """The name of each cluster that has one. A row that was moved by hand may bear its old one."""
    votes = Counter(
        (cluster, name)
        for name, clusters in read_named_clusters(path, encoding).items()
        for cluster in clusters.tolist()
    )
    names: dict[int, str] = {}
    for (cluster, name), _ in votes.most_common():
        if cluster != OUTLIER and name not in names.values():
            names.setdefault(cluster, name)
    return {cluster: name for cluster, name in sorted(names.items()) if name != str(cluster)}


def in_order(labels: Labels, ids: Sequence[str], path: PathLike) -> Labels:
    """Labels that have ids, with one for each of the data's rows."""
    names = labels.ids or []
    rows, unknown = _match_ids(names, ids)
    if lacking := [ids[row] for row in np.setdiff1d(np.arange(len(ids)), rows)]:
        raise DclkError(
            f"{path} has no label for {counted(len(lacking), 'id')} of the data: {listed(lacking)}"
            f"\nhelp: its own ids start with {listed(names[:3])}; --ids takes a list with "
            "no header, or a table and --id-column"
        )
    if unknown:
        raise DclkError(f"{path}: the data lacks {counted(len(unknown), 'id')}: {listed(unknown)}")
    clusters = np.empty(len(ids))
    clusters[rows] = labels.clusters
    return Labels(clusters)


def read_init(
    path: PathLike,
    ids: Sequence[str] | None,
    n_rows: int,
    id_column: str | None = None,
    encoding: str | None = None,
    *,
    table: Table | None = None,
    absent: int = -1,
) -> NDArray[np.int64]:
    """An earlier round's cluster for each of the data's rows, or `absent` where the file has none.

    The data's `table` may itself be that round's workbook, sorted since.
    """
    labels = _read(path, id_column, ids, encoding, partial=True)
    clusters, rows = labels.clusters, labels.rows
    if labels.ids is not None:
        if ids is None:
            raise DclkError(
                f"{path} names its rows by id, but the data has no ids"
                "\nhelp: give the --id-column or --ids that the earlier fit had"
            )
        rows, gone = _match_ids(labels.ids, ids)
        if len(gone) == len(rows):
            raise DclkError(
                f"{path} has none of the data's ids: it starts with {listed(labels.ids[:3])}, "
                f"and the data with {listed(ids[:3])}"
            )
        if gone:
            warn(f"{path}: the data lacks {counted(len(gone), 'id')}: {listed(gone)}")
    elif rows is None:
        if len(clusters) != n_rows:
            raise DclkError(
                f"{path} has {counted(len(clusters), 'label')}, but the data has {n_rows:,} rows"
                "\nhelp: add a column `row`, or one of ids, that says which rows they belong to; "
                "an empty line counts as a row"
            )
        rows = np.arange(n_rows)
    elif table is not None and (place := latest_result(table.names).get("row")) is not None:
        rows, _ = _match_ids(list(map(str, rows)), table.cells(place))
    elif rows.max() >= n_rows:
        raise DclkError(
            f"{path} has a label for row {rows.max()}, but the data has {counted(n_rows, 'row')}"
            "\nhelp: rows count from 0; where rows come and go, match them with --id-column"
        )
    start = np.full(n_rows + 1, absent, np.int64)  # the last, -1, is for the ids that are gone
    start[rows] = np.nan_to_num(clusters, nan=absent)
    return start[:-1]


def _match_ids(names: Sequence[str], ids: Sequence[str]) -> tuple[NDArray[np.int64], list[str]]:
    """Each name's row among the data's ids, or -1; and the names that have none.

    A name that is no id as it stands may be one with its accents composed otherwise.
    """
    exact = {name.strip(): row for row, name in enumerate(ids)}
    composed = {normalize("NFC", name): row for name, row in exact.items() if not name.isascii()}
    rows = [exact.get(name.strip(), composed.get(normalize("NFC", name), -1)) for name in names]
    unknown = [name for name, row in zip(names, rows, strict=True) if row < 0]
    return np.array(rows, np.int64), unknown


def _read(
    path: PathLike,
    id_column: str | None,
    ids: Sequence[str] | None,
    encoding: str | None,
    *,
    partial: bool,
) -> Labels:
    content = read_bytes(path)
    if (array := decode_array(content, path, None)) is not None:
        if not isinstance(array, np.ndarray) or array.size != len(array):
            raise DclkError(f"{path} must hold one label for each row, not shape {array.shape}")
        if (wrong := not_counts(array := array.ravel().astype(np.float64), partial)).any():
            raise DclkError(f"{path}: row {wrong.argmax()} has the label {array[wrong][0]:g}")
        return Labels(array)
    table, stated = open_labels(content, path, encoding)
    if len(table.names) == 1 or (len(table.names) == 2 and table.ends_in_delimiter):
        return Labels(counts_of(table, 0, partial))
    header, names = _header(table)
    if not (found := [name for name in CLUSTER_NAMES if name in names]):
        starts = f"it starts with {listed(header)}" if table.named else "it has no header"
        raise DclkError(
            f"{path} has no column named `cluster`; {starts}"
            "\nhelp: give the output of `dclkc fit`, or a file with one cluster number on each line"
        )
    clusters = counts_of(table, names.index(found[0]), partial)
    if stated in header and (id_column not in header or id_column == "cluster"):
        return Labels(clusters, ids_of(table, header.index(stated)))
    if id_column in header and id_column.lower() not in (found[0], "probability"):
        return Labels(clusters, ids_of(table, header.index(id_column)))
    if table.text_index is not None:
        return Labels(clusters, ids_of(table, table.text_index))
    # A file that was sorted in a spreadsheet still says which row is which.
    others = [place for place, name in enumerate(names) if name not in (*_KNOWN_NAMES, "row")]
    row_place = names.index("row") if "row" in names else None
    if row_place is None and names[0] == INDEX and _counts_rows(ids_of(table, 0), ids):
        row_place = others.pop(0)
    id_place = next((place for place in others if _holds_ids(table, place, ids)), None)
    # A new index is made after a sort, but a column `row` is sorted with the rest.
    if id_place is not None and "row" not in names:
        return Labels(clusters, ids_of(table, id_place))
    if row_place is not None:
        rows = counts_of(table, row_place, False, least=0).astype(np.int64)
        table.check_ids(pa.array(rows).cast(pa.large_string()), row_place)
        is_from_r = "row" not in names and np.array_equal(np.sort(rows), np.arange(len(rows)) + 1)
        return Labels(clusters, rows=rows - is_from_r)
    if others == [0] or (others[:1] == [0] and _tells_rows_apart(texts_of(table, 0))):
        return Labels(clusters, ids_of(table, 0))
    named = [place for place in others if ids is None and _holds_names(table, place)]
    if named:
        return Labels(clusters, ids_of(table, named[0]))
    return Labels(clusters, None, tuple(header[place] for place in others))


def _header(table: Table) -> tuple[list[str], list[str]]:
    """The names as they were given, and in lower case. Only the rows' numbers are `row`."""
    header = [name if table.sheet_cells else unguard(name) for name in table.names]
    result = latest_result(table.names)
    if "name" in result:  # the cluster's, and not the row's
        header[result["name"]] = "cluster"
    names = [name.lower() for name in header]
    if "row" in result:
        names = ["own row" if name == "row" else name for name in names]
        names[result["row"]] = "row"
    return header, names


def _counts_rows(index: list[str], ids: Sequence[str] | None) -> bool:
    """Whether an index with no name holds row numbers, and not numbered ids."""
    if not all(map(str.isdecimal, index)):
        return False
    return ids is None or "0" in index or not set(index) <= set(ids)


def _holds_ids(table: Table, place: int, ids: Sequence[str] | None) -> bool:
    """By its name, or by its texts. Numbers could match the data's ids by chance."""
    if pa.types.is_nested(table.columns[place].type):
        return False
    cells = texts_of(table, place)
    if not _tells_rows_apart(cells):
        return False
    shared = set(cells).intersection(ids or ())
    if points_by(table.names[place]) == "id":
        return ids is None or bool(shared)
    return 2 * len(shared) > len(cells) and (place == 0 or not all(map(is_number, shared)))


def _holds_names(table: Table, place: int) -> bool:
    """A text of its own in each row, by which the file may have been sorted."""
    if not is_text(table.columns[place]):
        return False
    cells = texts_of(table, place)
    return len(set(cells)) == len(cells) and not any(map(is_number, cells))


def _tells_rows_apart(cells: list[str]) -> bool:
    """As ids do, even with a few slips, and as a category or a measurement does not."""
    fractions = sum(is_number(cell) and not cell.isdecimal() for cell in cells)
    return 2 * len(set(cells)) > len(cells) > 2 * fractions
