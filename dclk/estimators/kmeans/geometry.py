"""One fit's data under its metric: the objective for the search, and the centres of its result."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from dclk.core.layout import Layout
from dclk.core.matrix import Matrix
from dclk.estimators.constrained.mixed_columns import weighted_columns
from dclk.estimators.kmeans.centres import Centres, PointCentres, RowCentres
from dclk.estimators.kmeans.objectives import (
    ImpliedMeans,
    Means,
    Medoids,
    rows_by_cluster,
    shares,
    weighted_means,
)
from dclk.features.distances import Space, in_degrees
from dclk.features.row_distances import Points, Table, precomputed
from dclk_compiler.solving.problem import Floats, Ints


@dataclass(frozen=True, eq=False)
class Summary:
    centres: Centres
    in_data_units: Floats | None  # (k, features), but not for "precomputed"
    exemplars: Ints  # -1 for an empty cluster
    distances: Floats  # (n,): from each row to its own centre


class Geometry:
    def __init__(
        self, X: Matrix, metric: str, centers: str, radius: float | None, layout: Layout | None
    ) -> None:
        self.X = X
        columns = weighted_columns(X, layout) if metric == "auto" else None
        self.space = Space(metric, columns) if columns else Space.fit(X, metric)
        rows = (
            precomputed(X) if metric == "precomputed" else Points(self.space.points(X), self.space)
        )
        self.objective: Means | ImpliedMeans | Medoids
        if centers == "medoid":
            self.objective = Medoids(rows, radius)
        elif isinstance(rows, Points):
            self.objective = Means(rows)
        else:
            assert isinstance(rows, Table)  # the estimator has refused a larger graph
            self.objective = ImpliedMeans(rows)

    def terms(self, distances: Floats) -> Floats:
        return terms_of(distances, self.space.metric, isinstance(self.objective, Medoids))

    def summarise(self, labels: Ints, weights: Floats, k: int) -> Summary:
        """An empty cluster copies the centre of the first that has rows."""
        filled, compact = np.unique(labels, return_inverse=True)
        found = self._summarise(compact, weights, len(filled))
        sources = np.zeros(k, np.int64)
        sources[filled] = np.arange(len(filled))
        exemplars = np.full(k, -1)
        exemplars[filled] = found.exemplars
        in_units = None if found.in_data_units is None else found.in_data_units[sources]
        return Summary(found.centres.take(sources), in_units, exemplars, found.distances)

    def _summarise(self, labels: Ints, weights: Floats, k: int) -> Summary:
        objective = self.objective
        if isinstance(objective, Medoids):
            return self._at_medoids(objective, labels, objective.medoids(labels, weights, k))
        centres: Centres
        in_units = None
        if isinstance(objective, ImpliedMeans):
            mean_squares, spreads = objective.moments(labels, weights, k)
            distances = np.sqrt(np.maximum(mean_squares - spreads, 0))
            centres = RowCentres(shares(labels, weights, k).T.toarray(), spreads, distances, False)
        else:
            centres = PointCentres(self.space, objective.means(labels, weights, k), False)
            distances = centres.distances(self.X)
            in_units = self._in_data_units(centres.points, labels, weights)
        own = _own(distances, labels)
        exemplars = np.array([rows[own[rows].argmin()] for rows in rows_by_cluster(labels, k)])
        return Summary(centres, in_units, exemplars, own)

    def _at_medoids(self, objective: Medoids, labels: Ints, medoids: Ints) -> Summary:
        if self.space.metric == "precomputed":
            distances = objective.to_rows(medoids)
            chosen = (np.arange(len(labels))[:, None] == medoids).astype(np.float64)
            among_rows = RowCentres(chosen, np.zeros(len(medoids)), distances, True)
            return Summary(among_rows, None, medoids, _own(distances, labels))
        rows = self.X[medoids]
        centres = PointCentres(self.space, _dense(self.space.points(rows)), True)
        return Summary(centres, _dense(rows), medoids, _own(centres.distances(self.X), labels))

    def _in_data_units(self, means: Floats, labels: Ints, weights: Floats) -> Floats:
        if self.space.metric == "haversine":
            return in_degrees(means)
        if self.space.metric == "auto":
            return weighted_means(self.X, labels, weights, len(means))
        return means


def terms_of(distances: Floats, metric: str, to_medoids: bool) -> Floats:
    """What rows at these distances from their centres add to the inertia."""
    if to_medoids:
        return distances
    return 2 * distances if metric == "cosine" else np.square(distances)


def _own(distances: Floats, labels: Ints) -> Floats:
    return distances[np.arange(len(labels)), labels]


def _dense(rows: Matrix) -> Floats:
    return np.array(rows.toarray() if sparse.issparse(rows) else rows, np.float64)
