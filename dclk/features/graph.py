"""The neighbour graph of some points, and its diffusion map for any point."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize

from dclk.features.diffusion import MANY_NODES, diffusion_map
from dclk.features.nearest.hnsw import SmallWorld
from dclk.features.nearest.neighbours import Index, by_locality, without_self

MOST_NODES = 2**17  # of more rows, the graph is built on a sample, and the others are placed on it
_NEIGHBOURS = 10
_SAME = 1e-4  # of the square of the distance to the last neighbour


class Builder:
    """The costly steps of making a graph, which a fit with a checkpoint replaces."""

    def small_world(self, points: Tensor, generator: torch.Generator) -> SmallWorld:
        return SmallWorld(points, generator)

    def search(
        self, index: Index | SmallWorld, points: Tensor, count: int
    ) -> tuple[Tensor, Tensor]:
        return index.query(points, count)

    def diffuse(self, neighbours: Tensor, width: int, k: int, generator: torch.Generator) -> Tensor:
        return normalize(diffusion_map(neighbours, width, k, generator)).contiguous()


class Placement(NamedTuple):
    """Some points' nearest nodes, nearest first: (points, neighbours + 1)."""

    squares: Tensor
    nodes: Tensor

    @property
    def at_node(self) -> Tensor:
        """Whether a point is that node itself. Rounding leaves their distance a little above 0."""
        return self.squares <= _SAME * self.squares[:, -1:]

    def take(self, points: Tensor) -> "Placement":
        return Placement(self.squares[points], self.nodes[points])


@dataclass(frozen=True, eq=False)
class Graph:
    """Equal points are one node, or else each crowd of them would be an island."""

    firsts: Tensor  # for each node, the first point that lies there
    index: Index | SmallWorld
    count: int  # of each node's neighbours

    def place(self, points: Tensor) -> Placement:
        return Placement(*self.index.query(points, min(self.count + 1, len(self.firsts))))


def build_graph(
    points: Tensor, k: int, generator: torch.Generator, builder: Builder
) -> tuple[Graph, Placement]:
    """The graph, and its points' placement, in which each one's own node comes first."""
    firsts, node_of = _distinct(points)
    if (nodes := len(firsts)) > MANY_NODES:
        order = by_locality(points[firsts], generator)
        firsts = firsts[order]
        node_of = order.argsort()[node_of]
    points = points[firsts]
    index = (builder.small_world if nodes > MANY_NODES else Index)(points, generator)
    count = max(min(_NEIGHBOURS, nodes // (2 * k)), 1)
    squares, nearest = builder.search(index, points, min(count + 1, nodes))
    # Among nodes that rounding cannot tell apart, a search may put another first.
    nearest = torch.cat([torch.arange(nodes, device="cpu")[:, None], without_self(nearest)], 1)
    return Graph(firsts, index, count), Placement(squares[node_of], nearest[node_of])


def diffuse_nodes(
    graph: Graph,
    placed: Placement,
    width: int,
    k: int,
    generator: torch.Generator,
    builder: Builder,
) -> Tensor:
    """The nodes' diffusion map, (nodes, at most `width`). `placed` is that of `build_graph`."""
    nodes = len(graph.firsts)
    if nodes < 2 * k:  # some cluster will be a single node
        return torch.eye(nodes, dtype=torch.float32, device="cpu")
    width = min(width, max(nodes // 4, k))
    return builder.diffuse(placed.nodes[graph.firsts, 1:], width, k, generator)


def blend_diffusion(diffusion: Tensor, placed: Placement) -> Tensor:
    """The weights fall to 0 at the last neighbour, so no tie between distances matters."""
    weights = 1 - placed.squares / placed.squares[:, -1:].clamp(min=1e-12)
    summed = embedding_bag(placed.nodes, diffusion, mode="sum", per_sample_weights=weights)
    return normalize(summed, eps=1e-2)


def diffusion_coordinates(points: Tensor, width: int, k: int, generator: torch.Generator) -> Tensor:
    """(n, at most `width`), for points whose graph is needed no further."""
    graph, placed = build_graph(points, k, generator, Builder())
    return blend_diffusion(diffuse_nodes(graph, placed, width, k, generator, Builder()), placed)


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
