"""Selections of statements: mini-batches, and their shares for several processes."""

import numbers
from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray

from dclk_runtime.backends.library import Library
from dclk_runtime.backends.statement_tables import stored_tables
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.errors import DclkError
from dclk_runtime.loss.tracing import Handle


class Batch:
    r"""Some statements, and the rows that they need.

    `ExpertLoss.batches`, `batch` and `select` make these. `len` gives the number of statements.

    Attributes
    ----------
    points : Tensor
        The rows of the input that goes with the batch: int64, on the CPU, and sorted and unique
        unless the batch is from `select`.
    statements : Tensor
        The statements' numbers, in the order of the losses under `reduction="none"`.

    Examples
    --------
    >>> import dclk
    >>> expert = dclk.ExpertLoss(dclk.compile("Together(0, 1)\nApart(1, 2)", n_clusters=2))
    >>> batch = expert.batch([1, 0])
    >>> batch.statements, batch.points
    (tensor([1, 0]), tensor([0, 1, 2]))
    """

    def __init__(
        self,
        library: Library,
        statements: NDArray[np.int64],
        points: NDArray[np.int64] | None = None,
    ) -> None:
        """`statements` must hold the whole of every joint group that it touches."""
        self.tables = stored_tables(library, statements, points)
        self.statements = torch.from_numpy(statements)
        self.points = torch.from_numpy(self.tables.points.copy())
        self._given_points = points
        self.handle = Handle(self.tables)

    def __len__(self) -> int:
        return len(self.statements)

    def __repr__(self) -> str:
        return f"<Batch: {len(self):,} statements on {len(self.points):,} points>"

    def shard(self, rank: int, world_size: int) -> "Batch":
        r"""One process's share of these statements.

        Parameters
        ----------
        rank : int
            This process's number, from 0.
        world_size : int
            The number of processes.

        Returns
        -------
        Batch
            It may be empty. The share of a batch from `select` keeps all its points.

        Examples
        --------
        >>> import dclk
        >>> expert = dclk.ExpertLoss(dclk.compile("Together(0, 1)\nApart(1, 2)", n_clusters=2))
        >>> expert.batch([0, 1]).shard(rank=1, world_size=2).statements
        tensor([1])
        """
        library = self.tables.library
        own = share(library.circuits, self.statements.numpy(), rank, world_size)
        return Batch(library, own, self._given_points)


def cut(circuits: Circuits, order: NDArray[np.int64], size: int) -> Iterator[NDArray[np.int64]]:
    """These statements in stretches of `size`, or longer where that keeps a joint group whole."""
    if not circuits.joint:
        yield from (order[start : start + size] for start in range(0, len(order), size))
        return
    # A group stands where its leader does.
    place = np.zeros(len(circuits), np.int64)
    place[order] = np.arange(len(order))
    keys = place[circuits.leaders[order]]
    order = order[np.argsort(keys, kind="stable")]
    keys = np.sort(keys)
    start = 0
    while start < len(order):
        stop = int(np.searchsorted(keys, keys[min(start + size, len(keys)) - 1], "right"))
        yield order[start:stop]
        start = stop


def complete_groups(circuits: Circuits, statements: NDArray[np.int64]) -> NDArray[np.int64]:
    """These statements, and then the others of their joint groups."""
    if not circuits.joint:
        return statements
    groups = np.unique(circuits.joint.group_of[statements])
    missing = np.setdiff1d(circuits.joint.members(groups[groups >= 0]), statements)
    return np.concatenate([statements, missing])


def share(
    circuits: Circuits, statements: NDArray[np.int64], rank: int, world_size: int
) -> NDArray[np.int64]:
    """One of `world_size` nearly equal stretches. A joint group goes with its first member."""
    check_rank(rank, world_size)
    places = np.arange(len(statements))
    if circuits.joint:
        _, firsts, unit = np.unique(circuits.leaders[statements], True, True)
        places = firsts[unit]
    own: NDArray[np.bool_] = places * world_size // max(len(statements), 1) == rank
    return statements[own]


def check_rank(rank: object, world_size: object) -> None:
    if not (
        isinstance(rank, numbers.Integral)
        and isinstance(world_size, numbers.Integral)
        and 0 <= int(rank) < int(world_size)
    ):
        raise DclkError(
            "rank and world_size must be whole numbers with 0 <= rank < world_size, "
            f"not {rank!r} and {world_size!r}"
        )
