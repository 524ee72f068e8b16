"""Distances among the rows of a fit: between points, from a matrix, or along a graph."""

import warnings
from typing import Protocol

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, dijkstra

from dclk.core.matrix import Matrix
from dclk.features.distances import Space
from dclk_compiler.solving.problem import Floats, Ints
from dclk_runtime.backends.numba_support import kernel
from dclk_runtime.errors import DclkWarning

MOST_COMPLETED = 5000  # rows of sparse distances, up to which all paths are found at the start


class RowDistances(Protocol):
    def to(self, targets: Ints) -> Floats:
        """(n, targets), in a new array."""

    def among(self, rows: Ints, places: Ints) -> Floats:
        """(rows, places): from each of `rows` to those of them at these places."""


class Points:
    """Chords come from one matrix product. Dense points are centred, to keep that accurate."""

    def __init__(self, points: Matrix, space: Space) -> None:
        self.space = space
        self.origin = np.zeros(points.shape[1])
        if sparse.issparse(points):
            self.points = points.astype(np.float64)
        else:
            self.origin = points.mean(axis=0, dtype=np.float64)
            self.points = np.subtract(points, self.origin, order="C")
        self.lengths = squared_lengths(self.points)

    def squared_chords(self, centres: Matrix) -> Floats:
        """(n, centres), for centres that are centred likewise."""
        return squared_chords(self.points, self.lengths, centres)

    def to(self, targets: Ints) -> Floats:
        return self._distances(self.squared_chords(self.points[targets]))

    def among(self, rows: Ints, places: Ints) -> Floats:
        points = self.points[rows]
        return self._distances(squared_chords(points, self.lengths[rows], points[places]))

    def _distances(self, squares: Floats) -> Floats:
        return self.space.distances(np.sqrt(squares, out=squares))


class Table:
    def __init__(self, distances: Matrix) -> None:
        self.distances = distances

    def to(self, targets: Ints) -> Floats:
        return np.ascontiguousarray(self.distances[:, targets], np.float64)

    def among(self, rows: Ints, places: Ints) -> Floats:
        return np.asarray(self.distances[np.ix_(rows, rows[places])], np.float64)


class Paths:
    """Sparse distances. An absent one is the length of the shortest path over those stored."""

    def __init__(self, distances: sparse.csr_array) -> None:
        self.stored = sparse.csc_array(distances, dtype=np.float64)
        self.graph = sparse.csr_array(self.stored.maximum(self.stored.T))
        # Rows that no path joins are further apart than any that one does.
        firsts = np.unique(connected_components(self.graph)[1], return_index=True)[1]
        reach = dijkstra(self.graph, indices=firsts, min_only=True).max()
        self.far = 4 * max(reach, self.graph.max()) or 1.0

    def to(self, targets: Ints) -> Floats:
        lengths = np.minimum(dijkstra(self.graph, indices=targets).T, self.far, order="C")
        given = self.stored[:, targets].tocoo()
        lengths[given.row, given.col] = given.data
        return np.asarray(lengths)

    def among(self, rows: Ints, places: Ints) -> Floats:
        """By paths within these rows, since a search of the whole graph takes too long."""
        return np.asarray(
            np.minimum(dijkstra(self.graph[rows][:, rows], indices=places).T, self.far)
        )


def precomputed(distances: Matrix) -> Table | Paths:
    if not sparse.issparse(distances):
        return Table(distances)
    paths = Paths(distances)
    n = distances.shape[0]
    return Table(paths.to(np.arange(n))) if n <= MOST_COMPLETED else paths


def through_neighbours(X: sparse.csr_array, onward: Matrix) -> Floats:
    """(rows, targets): the shortest way by one stored distance, and then that fitted row's own.

    `onward` is (fitted rows, targets).
    """
    has_any = np.diff(X.indptr) > 0
    if not has_any.all():
        warnings.warn(
            f"row {has_any.argmin()} has no stored distance, so all clusters are equally far"
            "\nhelp: store its distances to a few of the fitted rows",
            DclkWarning,
            stacklevel=2,
        )
    starts = X.indptr[:-1][has_any]
    lengths = np.full((X.shape[0], onward.shape[1]), float(onward.max()))
    for target, own in enumerate(onward.T):
        lengths[has_any, target] = np.minimum.reduceat(X.data + own[X.indices], starts)
    return lengths


def squared_lengths(points: Matrix) -> Floats:
    if sparse.issparse(points):
        return np.asarray((points * points).sum(axis=1))
    return np.asarray(np.einsum("ij,ij->i", points, points))


def squared_chords(points: Matrix, lengths: Floats, centres: Matrix) -> Floats:
    """(points, centres). `lengths` are the points' `squared_lengths`."""
    products = points @ (-2 * centres.T)
    squares: Floats = products.toarray(order="C") if sparse.issparse(products) else products
    _add_lengths(squares, lengths, squared_lengths(centres))
    return squares


@kernel
def _add_lengths(squares: Floats, of_rows: Floats, of_columns: Floats) -> None:
    """In one pass, where NumPy would take three. Rounding must not leave a square below 0."""
    for row in range(len(of_rows)):
        for column in range(len(of_columns)):
            squares[row, column] = max(
                squares[row, column] + of_rows[row] + of_columns[column], 0.0
            )
