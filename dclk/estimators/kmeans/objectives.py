"""What is minimised. A row's *term* is its squared distance to a mean, or distance to a medoid."""

import math
from typing import Protocol

import numpy as np
from scipy import sparse

from dclk.features.row_distances import Paths, Points, RowDistances, Table
from dclk_compiler.solving.problem import Floats, Ints
from dclk_runtime.backends.numba_support import kernel

_FEW_CANDIDATES = 32  # for a medoid, during the search
_MOST_DISTANCES = 10**8  # within one cluster, for its last medoid
_BLOCK_ENTRIES = 2**22
_MOST_REMEMBERED = 10_000  # clusters' medoids


class Objective(Protocol):
    is_smooth: bool  # whether a centre moves a little when a row joins
    n_candidates: int  # rows that are worth weighing as a centre's new place

    def to_rows(self, rows: Ints) -> Floats:
        """(n, rows): the terms if these rows were centres."""

    def to_centres(self, labels: Ints, weights: Floats, k: int) -> Floats:
        """(n, k): the terms at the clusters' best centres. An empty cluster's mean nothing.

        The weights are above 0. A row with the label -1 has no say.
        """


class Means:
    """Of points. For "cosine" a term is the squared chord between directions."""

    is_smooth = True
    n_candidates = 4

    def __init__(self, points: Points) -> None:
        self.points = points

    def to_rows(self, rows: Ints) -> Floats:
        return self._terms(self.points.squared_chords(self.points.points[rows]))

    def to_centres(self, labels: Ints, weights: Floats, k: int) -> Floats:
        return self._terms(self.points.squared_chords(self._centred_means(labels, weights, k)))

    def means(self, labels: Ints, weights: Floats, k: int) -> Floats:
        return self._centred_means(labels, weights, k) + self.points.origin

    def _centred_means(self, labels: Ints, weights: Floats, k: int) -> Floats:
        means = weighted_means(self.points.points, labels, weights, k)
        if self.points.space.metric in ("cosine", "haversine"):
            origin = self.points.origin
            return self.points.space.on_the_surface(means + origin) - origin
        return means

    def _terms(self, squares: Floats) -> Floats:
        if self.points.space.metric != "haversine":
            return squares
        return np.square(self.points.space.distances(np.sqrt(squares)))


class ImpliedMeans:
    """Of rows that have only distances.

    The squared distance to a mean is the mean squared distance to the cluster's rows, less the
    cluster's *spread*, which is half the mean squared distance among them.
    """

    is_smooth = True
    n_candidates = 4

    def __init__(self, table: Table) -> None:
        self.squares = np.square(table.distances, dtype=np.float64)

    def to_rows(self, rows: Ints) -> Floats:
        return np.ascontiguousarray(self.squares[:, rows])

    def to_centres(self, labels: Ints, weights: Floats, k: int) -> Floats:
        mean_squares, spreads = self.moments(labels, weights, k)
        return np.maximum(mean_squares - spreads, 0)

    def moments(self, labels: Ints, weights: Floats, k: int) -> tuple[Floats, Floats]:
        """The mean squared distances, (n, k), and the spreads, (k,)."""
        members = shares(labels, weights, k)
        mean_squares = self.squares @ members.T.toarray()
        return mean_squares, (members @ mean_squares).diagonal() / 2


class Medoids:
    """A medoid is one of its cluster's rows, and if any can, one with all within the radius."""

    is_smooth = False

    def __init__(self, distances: RowDistances, radius: float | None) -> None:
        self.n_candidates = 8 if isinstance(distances, Paths) else 64
        self.distances = distances
        self.radius = radius
        self._known: dict[int, int] = {}  # by a hash of the cluster, since few change in a step

    def to_rows(self, rows: Ints) -> Floats:
        return self.distances.to(rows)

    def to_centres(self, labels: Ints, weights: Floats, k: int) -> Floats:
        if len(self._known) > _MOST_REMEMBERED:
            self._known.clear()
        medoids = np.zeros(k, np.int64)
        for cluster, rows in enumerate(rows_by_cluster(labels, k)):
            key = hash((rows.tobytes(), weights[rows].tobytes()))
            if len(rows) and key not in self._known:
                self._known[key] = self._medoid(rows, weights[rows], _FEW_CANDIDATES)
            medoids[cluster] = self._known.get(key, 0)
        return self.distances.to(medoids)

    def medoids(self, labels: Ints, weights: Floats, k: int) -> Ints:
        """The best of all rows, in clusters of up to 10,000. No cluster may be empty."""
        most = _MOST_DISTANCES // (100 if isinstance(self.distances, Paths) else 1)
        found = [
            self._medoid(rows, weights[rows], max(most // len(rows), _FEW_CANDIDATES))
            for rows in rows_by_cluster(labels, k)
        ]
        return np.array(found)

    def _medoid(self, rows: Ints, weights: Floats, n_candidates: int) -> int:
        places = np.arange(len(rows))
        if len(rows) > 2 * n_candidates:
            places = self._candidates(rows, weights, n_candidates)
        sums = []
        overshoots = []
        for block in np.array_split(places, math.ceil(len(rows) * len(places) / _BLOCK_ENTRIES)):
            distances = self.distances.among(rows, block)
            sums.append(weights @ distances)
            overshoots.append(np.maximum(distances.max(0) - (self.radius or np.inf), 0))
        best = np.lexsort((np.concatenate(sums), np.concatenate(overshoots)))[0]
        return int(rows[places[best]])

    def _candidates(self, rows: Ints, weights: Floats, count: int) -> Ints:
        """The places of the rows that are nearest to a sample, which is drawn by weight."""
        marks = (np.arange(_FEW_CANDIDATES) + 0.5) / _FEW_CANDIDATES * weights.sum()
        distances = self.distances.among(rows, weights.cumsum().searchsorted(marks))
        central = np.argpartition(distances.sum(1), count)[:count]
        if self.radius is None:
            return central
        return np.union1d(central, np.argpartition(distances.max(1), count)[:count])


def shares(labels: Ints, weights: Floats, k: int) -> sparse.csc_array:
    """(k, n): each row's share of its cluster's weight."""
    clusters = np.maximum(labels, 0)
    counted = np.where(labels < 0, 0, weights)
    totals = np.bincount(clusters, counted, k)
    parts = counted / np.where(totals > 0, totals, 1)[clusters]
    return sparse.csc_array((parts, clusters, np.arange(len(labels) + 1)), (k, len(labels)))


def weighted_means(X: Floats | sparse.csr_array, labels: Ints, weights: Floats, k: int) -> Floats:
    if not isinstance(X, np.ndarray):
        return np.asarray((shares(labels, weights, k) @ X).toarray())
    means = np.zeros((k, X.shape[1]))
    _average(np.ascontiguousarray(X, np.float64), labels, weights, means)
    return means


@kernel
def _average(X: Floats, labels: Ints, weights: Floats, means: Floats) -> None:
    """On a small table, making the sparse `shares` would take longer than the rest of a step."""
    totals = np.zeros(len(means))
    for row in range(len(X)):
        cluster = labels[row]
        if cluster >= 0:
            totals[cluster] += weights[row]
            for column in range(X.shape[1]):
                means[cluster, column] += weights[row] * X[row, column]
    for cluster in range(len(means)):
        if totals[cluster] > 0:
            for column in range(X.shape[1]):
                means[cluster, column] /= totals[cluster]


def rows_by_cluster(labels: Ints, k: int) -> list[Ints]:
    order = np.argsort(labels, kind="stable")
    return np.split(order, labels[order].searchsorted(np.arange(k)))[1:]
