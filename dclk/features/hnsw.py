"""Nearest neighbours among very many points, in USearch's navigable small-world graph."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from usearch.index import Index

_LINKS = 16  # of a point, on each level
_BUILDING_BEAM = 40
_SEARCH_BEAM = 24
_SCAFFOLD = 16  # one point in this many goes in first, in random order
_BLOCK_ROWS = 2**15


class SmallWorld:
    """Euclidean search among float32 `points`, (n, d), on the CPU. It may miss a neighbour.

    It is about twice as fast if near points lie near in memory, as `by_locality` puts them.
    """

    def __init__(self, points: Tensor, generator: torch.Generator) -> None:
        self._index = _empty_index(points.shape[1])
        shuffled = torch.randperm(len(points), generator=generator, device="cpu")
        scaffold = len(points) // _SCAFFOLD
        order = torch.cat([shuffled[:scaffold], shuffled[scaffold:].sort().values])
        for rows in order.split(_BLOCK_ROWS):
            # Threads would insert in a different order each time, and so build a different graph.
            self._index.add(rows.numpy(), points[rows].numpy(), threads=1)

    def query(self, queries: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """Squared distances and row numbers, each (queries, count), nearest first."""
        found = [self._search(block, count, exact=False) for block in queries.split(_BLOCK_ROWS)]
        squares, rows = map(torch.cat, zip(*found, strict=True))
        return squares, rows

    def _search(self, queries: Tensor, count: int, exact: bool) -> tuple[Tensor, Tensor]:
        if len(queries) == 1:  # USearch answers a single query in another form
            squares, rows = self._search(queries.repeat(2, 1), count, exact)
            return squares[:1], rows[:1]
        found: Any = self._index.search(
            queries.contiguous().numpy(), count, threads=torch.get_num_threads(), exact=exact
        )
        squares = torch.from_numpy(found.distances).clamp(min=0)
        rows = torch.from_numpy(found.keys.astype(np.int64))
        if not exact and (short := torch.from_numpy(found.counts < count)).any():
            squares[short], rows[short] = self._search(queries[short], count, exact=True)
        return squares, rows

    def __getstate__(self) -> tuple[int, Any]:
        return self._index.ndim, self._index.save()

    def __setstate__(self, state: tuple[int, Any]) -> None:
        self._index = _empty_index(state[0])
        self._index.load(state[1])


def _empty_index(width: int) -> Index:
    return Index(
        ndim=width,
        metric="l2sq",
        dtype="f32",
        connectivity=_LINKS,
        expansion_add=_BUILDING_BEAM,
        expansion_search=_SEARCH_BEAM,
    )
