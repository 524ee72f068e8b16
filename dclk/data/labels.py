"""Reads the labels that `dclkc check --labels` is given."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dclk.data.reading import decoded, read_bytes
from dclk.data.tables import Table, read_table
from dclk_runtime.errors import DclkError
from dclk_runtime.files import PathLike

_CLUSTER_NAMES = ("cluster", "label")
_KNOWN_NAMES = (*_CLUSTER_NAMES, "probability")


@dataclass(frozen=True, eq=False)
class Labels:
    clusters: NDArray[Any]
    ids: list[str] | None = None
    unused: tuple[str, ...] = ()  # the other columns, where rows are matched by position


def read_labels(path: PathLike, id_column: str | None) -> Labels:
    """The output of `dclkc fit`, one column of cluster numbers, or an array of them."""
    content = read_bytes(path)
    if (values := decoded(content, path, None)) is not None:
        return Labels(values[:, 0] if values.shape[1:] == (1,) else values)
    table = read_table(content, path)
    header = [cell.strip() for cell in table.records[0]]
    names = [name.lower() for name in header]
    if len(header) == 1:
        return Labels(table.column_of_numbers(0))
    if not (found := [name for name in _CLUSTER_NAMES if name in names]):
        raise DclkError(
            f"{path} has no column named `cluster`; it starts with {header[:8]}"
            "\nhelp: give the output of `dclkc fit`, or a file with one cluster number on each line"
        )
    clusters = table.column_of_numbers(table.column(header[names.index(found[0])]))
    if id_column in header:
        return Labels(clusters, table.ids(id_column))
    if "row" in names or not names[0]:  # pandas leaves its index unnamed
        return Labels(clusters[_order(table, names.index("row") if "row" in names else 0)])
    if names[0] in _KNOWN_NAMES:
        return Labels(clusters, None, tuple(n for n in header if n.lower() not in _KNOWN_NAMES))
    return Labels(clusters, table.ids(header[0]))


def _order(table: Table, column: int) -> NDArray[np.int64]:
    """A file that was sorted in a spreadsheet still says which row is which."""
    rows = table.column_of_numbers(column, header=True)
    if len(missing := np.setdiff1d(np.arange(len(rows)), rows)):
        raise DclkError(
            f"{table.path} has {len(rows):,} labels, but none for row {missing[0]}"
            "\nhelp: rows count from 0, and each is listed once"
        )
    return np.argsort(rows)
