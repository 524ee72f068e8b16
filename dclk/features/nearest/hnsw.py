"""Nearest neighbours among very many points, in USearch's navigable small-world graph."""

from functools import cache
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from usearch.index import Index

from dclk.features.nearest.hnsw_links import LINKS, Links, pack_links, unpack_links
from dclk.features.nearest.neighbours import Index as Cells

_BUILDING_BEAM = 40
_SEARCH_BEAM = 24
_MOST_EXACT = 256  # lost queries, for which an exhaustive search costs less than making cells
_PROBES = 1024  # points that show how far apart neighbours usually are
_SCAFFOLD = 16  # one point in this many goes in first, in random order
_BLOCK_ROWS = 2**15


class SmallWorld:
    """Euclidean search among float32 `points`, (n, d), on the CPU. It may miss a neighbour.

    It is about twice as fast if near points lie near in memory, as `by_locality` puts them.
    """

    _cells: Cells | None = None  # made when many queries get lost, and never pickled

    def __init__(self, points: Tensor, generator: torch.Generator) -> None:
        self._index = _empty_index(points.shape[1])
        shuffled = torch.randperm(len(points), generator=generator, device="cpu")
        scaffold = len(points) // _SCAFFOLD
        order = torch.cat([shuffled[:scaffold], shuffled[scaffold:].sort().values])
        for rows in order.split(_BLOCK_ROWS):
            # Threads would insert in a different order each time, and so build a different graph.
            self._index.add(rows.numpy(), points[rows].numpy(), threads=1)
        usual = self._search(points[shuffled[:_PROBES]], min(LINKS, len(points)))[0][:, -1]
        self.reach = 4 * float(usual.median())  # of squares, so twice the distance

    def parts(self) -> tuple[NDArray[np.float32], Links | None]:
        """The points, and their links unless this USearch keeps them in a way that is new to us."""
        if _layout_is_known():
            return unpack_links(self._index.save(), self._index.ndim)
        return self._points(), None

    @classmethod
    def from_parts(cls, points: NDArray[np.float32], links: Links | None, reach: float) -> Self:
        """It raises ValueError for unsound links. Without links it builds new ones, slowly."""
        if links is None or not _layout_is_known():
            world = cls(torch.from_numpy(points), torch.Generator().manual_seed(0))
        else:
            world = cls.__new__(cls)
            world._index = _empty_index(points.shape[1])
            world._index.load(pack_links(points, links, world._index.save()))
        world.reach = reach
        return world

    def query(self, queries: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """Squared distances and row numbers, each (queries, count), nearest first."""
        found = [self._search(block, count) for block in queries.split(_BLOCK_ROWS)]
        squares, rows = map(torch.cat, zip(*found, strict=True))
        # Among far-apart groups, a walk can end in the wrong one, and a wider beam is no cure.
        if (lost := (squares[:, 0] > self.reach) | (squares[:, -1] > 4 * self.reach)).any():
            squares[lost], rows[lost] = self._without_walking(queries[lost], count)
        return squares, rows

    def _without_walking(self, queries: Tensor, count: int) -> tuple[Tensor, Tensor]:
        if len(queries) <= _MOST_EXACT:
            return self._search(queries, count, exact=True)
        if self._cells is None:
            self._cells = Cells(torch.from_numpy(self._points()), torch.Generator().manual_seed(0))
        return self._cells.query(queries, count)

    def _points(self) -> NDArray[np.float32]:
        return np.asarray(self._index.get(np.arange(len(self._index))))

    def _search(self, queries: Tensor, count: int, exact: bool = False) -> tuple[Tensor, Tensor]:
        """Places that nothing was found for are at infinity."""
        if len(queries) == 1:  # USearch answers a single query in another form
            squares, rows = self._search(queries.repeat(2, 1), count, exact)
            return squares[:1], rows[:1]
        found: Any = self._index.search(
            queries.contiguous().numpy(), count, threads=torch.get_num_threads(), exact=exact
        )
        found.distances[np.arange(count) >= found.counts[:, None]] = np.inf
        squares = torch.from_numpy(found.distances).clamp(min=0)
        return squares, torch.from_numpy(found.keys.astype(np.int64))

    def __getstate__(self) -> tuple[int, float, Any]:
        return self._index.ndim, self.reach, self._index.save()

    def __setstate__(self, state: tuple[int, float, Any]) -> None:
        width, self.reach, saved = state
        self._index = _empty_index(width)
        self._index.load(saved)


@cache
def _layout_is_known() -> bool:
    """Whether a small index comes back byte for byte from `links`, which knows USearch 2's."""
    index = _empty_index(3)
    points = np.random.default_rng(0).random((200, 3), np.float32)
    index.add(np.arange(len(points))[::-1].copy(), points, threads=1)
    saved: Any = index.save()
    try:
        return bool(pack_links(*unpack_links(saved, 3), _empty_index(3).save()) == saved)
    except (ValueError, IndexError):
        return False


def _empty_index(width: int) -> Index:
    return Index(
        ndim=width,
        metric="l2sq",
        dtype="f32",
        connectivity=LINKS,
        expansion_add=_BUILDING_BEAM,
        expansion_search=_SEARCH_BEAM,
    )
