"""The points that the search clusters, with the weighted graph of their neighbours."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from dclk.features.embedding import EmbeddedRows
from dclk.features.graph import Graph, Placement
from dclk.features.projection import WIDE, is_flat

Floats = NDArray[np.float32]
Ints = NDArray[np.int64]

_SCALE_RANK = 7  # the neighbour whose distance is a point's own unit of length
_FAINTEST = 30.0  # minus the log of an edge's weight, so that no point is without edges
_SIMD_WIDTH = 48
_OWN_SHARE = 0.25  # of a point, in one round of smoothing


@dataclass(frozen=True, eq=False)
class Cloud:
    points: Floats  # (n, d), with the leading principal component first
    neighbours: Ints  # (n, count), nearest first
    distances: Floats  # (n, count)
    shuffled: Ints  # the points in a random order, from whose start all samples are taken
    on_sphere: bool  # whether the points are directions

    @classmethod
    def of(cls, rows: EmbeddedRows, seed: int) -> Self:
        on_sphere = rows.embedding.projection.wide
        return cls.on_graph(rows.points, rows.embedding.graph, rows.sample_placed, on_sphere, seed)

    @classmethod
    def of_nodes(cls, rows: EmbeddedRows, seed: int) -> Self:
        """With one point for each set of equal rows, numbered as the graph's nodes are."""
        graph = rows.embedding.graph
        firsts = graph.firsts
        own = replace(graph, firsts=torch.arange(len(firsts), device="cpu"))
        on_sphere = rows.embedding.projection.wide
        return cls.on_graph(
            rows.points[firsts], own, rows.sample_placed.take(firsts), on_sphere, seed
        )

    @classmethod
    def on_graph(
        cls, points: Tensor, graph: Graph, placed: Placement, on_sphere: bool, seed: int
    ) -> Self:
        squares, nodes = placed
        others = slice(min(1, nodes.shape[1] - 1), None)  # a lone node is its own neighbour
        return cls(
            points.numpy(),
            graph.firsts[nodes[:, others]].numpy(),
            squares[:, others].sqrt().numpy(),
            np.random.default_rng(seed).permutation(len(nodes)),
            on_sphere,
        )

    @cached_property
    def is_wide(self) -> bool:
        return self.on_sphere or (self.points.shape[1] > WIDE and not is_flat(self.points.var(0)))

    def __len__(self) -> int:
        return len(self.points)

    @cached_property
    def edges(self) -> sparse.csr_array:
        """Symmetric weights, scaled locally (Zelnik-Manor and Perona, 2004).

        So a gap counts by how wide it is for the points at its two sides.
        """
        n, count = self.neighbours.shape
        scales = self.distances[:, min(_SCALE_RANK, count) - 1].astype(np.float64)
        products = np.maximum(scales[:, None] * scales[self.neighbours], 1e-30)
        weights = np.exp(-np.minimum(np.square(self.distances) / products, _FAINTEST))
        starts = np.arange(n + 1) * count
        directed = sparse.csr_array((weights.ravel(), self.neighbours.ravel(), starts), (n, n))
        return sparse.csr_array(directed + directed.T, dtype=np.float32)

    @cached_property
    def grain(self) -> float:
        """The variance in one direction below which the points are too few to show anything."""
        square = np.median(np.square(self.distances[:, 0])) / self.points.shape[1]
        return float(max(square / 2, 1e-5 * self.points.var(0).mean(), 1e-20))

    @cached_property
    def edge_list(self) -> sparse.coo_array:
        return self.edges.tocoo()

    @cached_property
    def degrees(self) -> Floats:
        return np.asarray(self.edges.sum(axis=1))

    @cached_property
    def walk(self) -> sparse.csr_array:
        """`walk @ values` gives each point the weighted mean of its neighbours' values."""
        return sparse.csr_array(self.edges / self.degrees[:, None], dtype=np.float32)

    def share_cut(self, labels: Ints) -> float:
        """Of the edges' weight, that joins different clusters."""
        edges = self.edge_list
        return float(np.average(labels[edges.row] != labels[edges.col], weights=edges.data))

    def smooth(self, rounds: int) -> Floats:
        """The points after each has moved towards its neighbours, which takes noise off."""
        points = self.points
        for _ in range(rounds):
            points = _OWN_SHARE * points + (1 - _OWN_SHARE) * (self.walk @ points)
        return unit_rows(points) if self.on_sphere else points


def unit_rows(points: Floats) -> Floats:
    return np.asarray(points / np.linalg.norm(points, axis=1, keepdims=True).clip(min=1e-12))


def align(labels: Ints, target: Ints, k: int) -> Ints:
    """The labels under the numbers with which they overlap the target most."""
    overlaps = np.bincount(labels * k + target, minlength=k * k).reshape(k, k)
    return np.asarray(linear_sum_assignment(overlaps, maximize=True)[1][labels])


def one_hot(labels: Ints, k: int) -> Floats:
    """(n, k)."""
    found = np.zeros((len(labels), k), np.float32)
    found[np.arange(len(labels)), labels] = 1
    return found


def members(labels: Ints, k: int) -> sparse.csr_array:
    """(k, n), with a 1 where a cluster holds a point."""
    n = len(labels)
    return sparse.csr_array((np.ones(n, np.float32), (labels, np.arange(n))), (k, n))


def means(points: Floats, labels: Ints, k: int) -> Floats:
    """(k, d). An empty cluster lies at the origin."""
    sizes = np.bincount(labels, minlength=k).clip(min=1)
    return np.asarray(members(labels, k) @ points / sizes[:, None], np.float32)


def squared_distances(points: Floats, others: Floats) -> Floats:
    """(points, others)."""
    squares: Floats = points @ (-2 * others.T)
    squares += np.square(points).sum(1)[:, None]
    squares += np.square(others).sum(1)
    return np.maximum(squares, 0, out=squares)


def softmax(logits: Floats) -> Floats:
    """Odds far below float32's resolution are cut, since denormal numbers are slow."""
    # With the longer side last, a reduction over few clusters is still SIMD work.
    is_narrow = logits.shape[1] < _SIMD_WIDTH
    odds: Floats = np.array(logits, order="F" if is_narrow else "C")
    odds -= odds.max(1, keepdims=True)
    np.exp(np.maximum(odds, -40, out=odds), out=odds)
    odds /= odds.sum(1, keepdims=True)
    return np.ascontiguousarray(odds)
