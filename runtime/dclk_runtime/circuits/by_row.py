"""Statements in a form that can be cut by row, as scikit-learn's splitters cut X."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Generic

import numpy as np
from numpy.typing import NDArray

from dclk_runtime.circuits.merging.classes import cut_classes
from dclk_runtime.circuits.statement_table import TableT
from dclk_runtime.errors import counted
from dclk_runtime.strings import Strings


@dataclass(frozen=True, eq=False, repr=False)
class CircuitsByRow(Generic[TableT]):
    r"""What `Circuits.by_row` returns. It has an entry for each row, and is indexed like an array.

    Attributes
    ----------
    whole : Circuits
        All the statements.
    rows : ndarray of int
        For each entry, its row in `whole`.
    n_rows : int
        The number of rows before any cut.

    Examples
    --------
    >>> import dclk
    >>> circuits = dclk.compile("Apart(0, 1)\nTogether(2, 3)", n_clusters=2, n_points=4)
    >>> fold = circuits.by_row()[[3, 1, 2]].within()
    >>> len(fold), fold.statement(0).points
    (1, (2, 0))
    """

    whole: TableT
    rows: NDArray[np.int64]  # for each entry, its row in `whole`
    n_rows: int  # before any cut

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        return f"<CircuitsByRow: {counted(len(self), 'row')} of {self.whole!r}>"

    def __getitem__(self, key: Any) -> CircuitsByRow[TableT]:
        return replace(self, rows=np.atleast_1d(self.rows[key]))

    @property
    def shape(self) -> tuple[int]:
        """By this, scikit-learn knows to index it with all of a fold's rows at once."""
        return (len(self),)

    def within(self) -> TableT:
        """The statements whose rows are all here.

        Where a row is here more than once, as in a bootstrap sample, they name its first entry.
        A class of partial labels, such as a hard `In(rows, name)`, keeps the rows that are here.

        Returns
        -------
        Circuits
            With the rows numbered as here, and without joint scores.
        """
        present, firsts = np.unique(self.rows, return_index=True)
        place_of = np.full(self.n_rows, -1, np.int32)
        place_of[present] = firsts
        whole = cut_classes(self.whole, place_of >= 0)

        absent_before = np.concatenate([[0], np.cumsum(place_of[whole.rows] < 0)])
        inside = whole.take(np.flatnonzero(np.diff(absent_before[whole.offsets]) == 0))

        ids: Strings | None = None
        if whole.ids is not None and len(present) == len(self):
            ids = whole.ids.take(self.rows)
        return replace(
            inside, rows=place_of[inside.rows], n_points=len(self), ids=ids, checksums=()
        )
