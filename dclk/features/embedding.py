"""Where the default estimator puts a row: its principal components, and its nearest fitted rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import normalize

from dclk.core.matrix import Matrix
from dclk.features.column_units import Columns
from dclk.features.graph import MOST_NODES, Builder, Graph, Placement, build_graph, node_rows
from dclk.features.projection import Projection, Weigh

_COMPONENTS = 128
_PLAIN_COMPONENTS = 64
_BLOCK_ROWS = 16_384


@dataclass(frozen=True, eq=False)
class Embedding:
    projection: Projection
    n_plain: int  # the leading components, in which neighbours are found
    graph: Graph

    def points(self, X: Matrix) -> Tensor:
        """(n, n_plain)."""
        return plain_points(self.projection, self.projection.apply(X), self.n_plain)

    def place(self, scores: Tensor) -> Placement:
        """`scores` are those of `projection.apply`."""
        return self.graph.place(plain_points(self.projection, scores, self.n_plain))


@dataclass(frozen=True, eq=False)
class EmbeddedRows:
    """The fitted rows in their embedding. The graph is built on the `sample`, which may be all."""

    X: Matrix
    embedding: Embedding
    sample: Tensor  # row numbers, in order
    others: Tensor
    points: Tensor  # (sample, n_plain)
    sample_placed: Placement

    @cached_property
    def placed(self) -> Placement:
        """That of all rows."""
        if not len(self.others):
            return self.sample_placed
        n = self.X.shape[0]
        whole = Placement(*(part.new_empty(n, part.shape[1]) for part in self.sample_placed))
        whole.squares[self.sample], whole.nodes[self.sample] = self.sample_placed
        for rows in blocks(self.others):
            scores = self.embedding.projection.apply(self.X, rows.numpy())
            whole.squares[rows], whole.nodes[rows] = self.embedding.place(scores)
        return whole

    @cached_property
    def point_of(self) -> NDArray[np.int64]:
        """For each row, its place in the sample, or else that of its nearest row there."""
        places = self.embedding.graph.firsts[self.placed.nodes[:, 0]]
        places[self.sample] = torch.arange(len(self.sample), device="cpu")
        return places.numpy()

    @property
    def node_of(self) -> NDArray[np.int64]:
        """For each row, its nearest node."""
        return self.placed.nodes[:, 0].numpy()

    @property
    def neighbours(self) -> Tensor:
        """(n, count): for each row, the rows at its nearest nodes but one."""
        nodes = self.placed.nodes
        return self.sample[self.embedding.graph.firsts[nodes[:, min(1, nodes.shape[1] - 1) :]]]


def embed(
    X: Matrix,
    k: int,
    seed: int,
    builder: Builder,
    *,
    metric: str = "auto",
    weigh: Weigh | None = None,
    columns: Columns | None = None,
    most_nodes: int | None = None,
) -> EmbeddedRows:
    """`k` is the number of clusters that it should resolve."""
    generator = torch.Generator().manual_seed(seed)
    projection = Projection(X, max(_COMPONENTS, k), seed, metric, weigh, columns)
    sample, others = node_rows(X.shape[0], most_nodes or MOST_NODES, generator)
    n_plain = min(max(_PLAIN_COMPONENTS, 2 * k), projection.axes.shape[1])
    scores = projection.apply(X, sample.numpy() if len(others) else None)
    points = plain_points(projection, scores, n_plain)
    graph, placed = build_graph(points, k, generator, builder)
    return EmbeddedRows(X, Embedding(projection, n_plain, graph), sample, others, points, placed)


def plain_points(projection: Projection, scores: Tensor, n_plain: int) -> Tensor:
    plain = scores[:, :n_plain]
    return normalize(plain) if projection.wide else plain.contiguous()


def blocks(rows: Tensor) -> Sequence[Tensor]:
    return rows.split(_BLOCK_ROWS) if len(rows) else ()
