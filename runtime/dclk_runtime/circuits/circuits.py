"""The class that users hold: a table of statements that can be added, cut, shown and saved."""

import os
from dataclasses import dataclass
from typing import Self

import numpy as np

from dclk_runtime import container
from dclk_runtime.circuits.by_row import CircuitsByRow
from dclk_runtime.circuits.merging.concatenation import merge
from dclk_runtime.circuits.packing import KIND, VERSION, pack
from dclk_runtime.circuits.statement_table import StatementTable
from dclk_runtime.circuits.summaries.notebook import summary_html
from dclk_runtime.errors import DclkError, counted


@dataclass(frozen=True, eq=False, repr=False)
class Circuits(StatementTable):
    r"""Statements compiled for a number of clusters, in source order.

    Get them from `compile`, `compile_file`, `from_pairs`, `Rule.circuits` or `load`. `len` gives
    the number of statements, and `a + b` combines two sets. A notebook shows the commonest shapes,
    each with its number of statements and its first one.

    Attributes
    ----------
    n_clusters : int
        The number of clusters, k.
    n_points : int or None
        The number of rows, if it was given.
    ids : sequence of str or None
        The rows' ids, if they were given.
    named_clusters : dict of str to int
        The number of each cluster that has a name. It may change when sets are combined.
    weights, confidences : ndarray of shape (statements,)
        Each statement's weight, and its confidence, which is 1 for a hard one.
    joint : Joint or None
        The groups that are scored jointly, if that was asked for.

    Examples
    --------
    >>> import dclk
    >>> circuits = dclk.compile("Together(0, 1)\nApart(1, 2)", n_clusters=3)
    >>> len(circuits), circuits.n_clusters
    (2, 3)
    >>> circuits.satisfied([2, 2, 2]).tolist()
    [True, False]
    """

    @property
    def named_clusters(self) -> dict[str, int]:
        r"""The number of each cluster that has a name, in the order in which they were declared.

        Examples
        --------
        >>> import dclk
        >>> queues = dclk.compile('names "refund", "spam"\nIn(4, "spam")', n_clusters=4)
        >>> queues.named_clusters
        {'refund': 0, 'spam': 1}
        >>> (queues + dclk.compile("In(7, 0)", n_clusters=4)).named_clusters
        {'refund': 1, 'spam': 2}
        """
        return {each.name: each.number for each in self.cluster_names}

    def __repr__(self) -> str:
        return (
            f"<Circuits: {counted(len(self), 'statement')} in "
            f"{counted(len(self.shapes), 'shape')}, {counted(self.n_clusters, 'cluster')}>"
        )

    def _repr_html_(self) -> str:
        return summary_html(self)

    def __add__(self, other: "Circuits") -> "Circuits":
        """`dclk.combine(self, other)`, unless that needs the compiler, as joint scores do."""
        if not isinstance(other, Circuits):
            return NotImplemented
        if self.joint is not None or other.joint is not None:
            raise DclkError("joint scores must be compiled again\nhelp: use `dclk.combine(a, b)`")
        return merge([self, other])

    def by_row(self, n_rows: int | None = None) -> CircuitsByRow[Self]:
        r"""These statements with an entry for each row, to be cut together with the data.

        Give the result as `constraints=` to `cross_validate` or `GridSearchCV`, and each fold is
        fitted on the statements that lie within it.

        Parameters
        ----------
        n_rows : int, optional
            The data's number of rows. It is needed unless the circuits declare their points.

        Returns
        -------
        CircuitsByRow
            It is indexed like an array of `n_rows` entries.

        Examples
        --------
        >>> import dclk
        >>> circuits = dclk.compile("Together(0, 1)\nApart(1, 2)", n_clusters=3)
        >>> len(circuits.by_row(10))
        10
        """
        n_rows = self.n_points if n_rows is None else n_rows
        if isinstance(n_rows, bool) or not isinstance(n_rows, int | np.integer):
            raise DclkError("by_row needs the data's number of rows\nhelp: write by_row(len(X))")
        self.check_rows(n_rows, "the data")
        return CircuitsByRow(self, np.arange(n_rows), int(n_rows))

    def save(self, path: str | os.PathLike[str]) -> None:
        r"""Write a `.dclkc` file, for `dclk.load`. It keeps line numbers, but no file's name.

        Parameters
        ----------
        path : path
            The file. A write that fails leaves an earlier file as it was.

        Examples
        --------
        >>> import pathlib, tempfile
        >>> import dclk
        >>> circuits = dclk.compile("Together(0, 1)\nApart(1, 2)", n_clusters=3)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     circuits.save(pathlib.Path(folder, "rules.dclkc"))
        """
        container.write(path, KIND, VERSION, *pack(self))


def require_circuits(given: object, taker: str) -> None:
    if not isinstance(given, Circuits):
        raise DclkError(
            f"{taker} takes compiled circuits, not {type(given).__name__}; "
            "get them from dclk.load, dclk.compile, dclk.compile_file or dclk.from_pairs"
        )
