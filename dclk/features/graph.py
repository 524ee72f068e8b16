"""The neighbour graph of some points, and its diffusion map for any point."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize

from dclk.features.diffusion import MANY_NODES, diffusion_map
from dclk.features.hnsw import SmallWorld
from dclk.features.neighbours import Index, by_locality, without_self

MOST_NODES = 2**20  # of more rows, the graph is built on a sample, and the others are placed on it
_NEIGHBOURS = 10


class Builder:
    """The costly steps of `Graph.fit`, which a fit with a checkpoint replaces."""

    def small_world(self, points: Tensor, generator: torch.Generator) -> SmallWorld:
        return SmallWorld(points, generator)

    def search(
        self, index: Index | SmallWorld, points: Tensor, count: int
    ) -> tuple[Tensor, Tensor]:
        return index.query(points, count)

    def diffuse(self, neighbours: Tensor, width: int, k: int, generator: torch.Generator) -> Tensor:
        return normalize(diffusion_map(neighbours, width, k, generator)).contiguous()


class Graph:
    """Equal points are one node, or else each crowd of them would be an island."""

    def fit(
        self,
        points: Tensor,
        width: int,
        k: int,
        generator: torch.Generator,
        builder: Builder | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Each point's coordinates, (n, at most `width`), and its neighbours, (n, count)."""
        builder = builder or Builder()
        firsts, node_of = _distinct(points)
        if (nodes := len(firsts)) > MANY_NODES:
            order = by_locality(points[firsts], generator)
            firsts = firsts[order]
            node_of = order.argsort()[node_of]
        self.firsts = firsts
        points = points[firsts]
        self.index = (builder.small_world if nodes > MANY_NODES else Index)(points, generator)
        self.count = max(min(_NEIGHBOURS, nodes // (2 * k)), 1)
        squares, nearest = builder.search(self.index, points, min(self.count + 1, nodes))
        if nodes < 2 * k:  # some cluster will be a single node
            self.diffusion = torch.eye(nodes, dtype=points.dtype, device="cpu")
            neighbours = nearest[:, :1]
        else:
            neighbours = without_self(nearest)
            width = min(width, max(nodes // 4, k))
            self.diffusion = builder.diffuse(neighbours, width, k, generator)
        return self._blend(squares, nearest)[node_of], firsts[neighbours[node_of]]

    def apply(self, points: Tensor) -> Tensor:
        return self.place(points)[0]

    def place(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """As `fit` returns them, for other points. Their neighbours are among the fitted ones."""
        squares, nearest = self.index.query(points, min(self.count + 1, len(self.diffusion)))
        return self._blend(squares, nearest), self.firsts[nearest[:, : self.count]]

    def _blend(self, squares: Tensor, nearest: Tensor) -> Tensor:
        """The weights fall to 0 at the last neighbour, so no tie between distances matters."""
        weights = 1 - squares / squares[:, -1:].clamp(min=1e-12)
        summed = embedding_bag(nearest, self.diffusion, mode="sum", per_sample_weights=weights)
        return normalize(summed, eps=1e-2)


def node_rows(n_rows: int, most: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """The rows to build a graph on, and the others, each in order."""
    if n_rows <= most:
        return torch.arange(n_rows, device="cpu"), torch.arange(0, device="cpu")
    order = torch.randperm(n_rows, generator=generator, device="cpu")
    return order[:most].sort().values, order[most:].sort().values


def _distinct(points: Tensor) -> tuple[Tensor, Tensor]:
    """The first of each set of equal rows, in order, and for each row the number of its set."""
    rows = np.ascontiguousarray(points.numpy())
    _, firsts, sets = np.unique(rows.view(f"V{rows[0].nbytes}").ravel(), True, True)
    return torch.from_numpy(np.sort(firsts)), torch.from_numpy(firsts.argsort().argsort()[sets])
