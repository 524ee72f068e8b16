"""The fitted centres, in the form that measures new rows."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from dclk.core.matrix import Matrix
from dclk.data.memory_maps import stretches
from dclk.features.distances import Space
from dclk.features.row_distances import squared_chords, squared_lengths, through_neighbours
from dclk_compiler.solving.problem import Floats, Ints


@dataclass(frozen=True, eq=False)
class PointCentres:
    space: Space
    points: Floats  # (k, the space's width)
    are_medoids: bool

    @property
    def metric(self) -> str:
        return self.space.metric

    def distances(self, X: Matrix) -> Floats:
        """(n, k), in the metric."""
        if not sparse.issparse(X):
            chords = [cdist(self.space.points(X[rows]), self.points) for rows in stretches(X)]
            return self.space.distances(np.concatenate(chords))
        points = self.space.points(X).astype(np.float64)
        squares = squared_chords(points, squared_lengths(points), self.points)
        return self.space.distances(np.sqrt(squares))

    def take(self, clusters: Ints) -> Self:
        return replace(self, points=self.points[clusters])


@dataclass(frozen=True, eq=False)
class RowCentres:
    """For "precomputed". A centre is a mixture of the fitted rows, and a medoid is one of them."""

    shares: Floats  # (fitted rows, k)
    spreads: Floats  # (k,), as in `ImpliedMeans`
    onward: Floats  # (fitted rows, k): their own distances to the centres
    are_medoids: bool
    metric: ClassVar[str] = "precomputed"

    def distances(self, X: Matrix) -> Floats:
        """(n, k), from the distances to the fitted rows."""
        if sparse.issparse(X):
            return through_neighbours(X, self.onward)
        used = np.flatnonzero(self.shares.any(axis=1))
        shares = self.shares[used]
        parts = [np.square(X[rows][:, used], dtype=np.float64) @ shares for rows in stretches(X)]
        return np.asarray(np.sqrt(np.maximum(np.concatenate(parts) - self.spreads, 0)))

    def take(self, clusters: Ints) -> Self:
        return replace(
            self,
            shares=self.shares[:, clusters],
            spreads=self.spreads[clusters],
            onward=self.onward[:, clusters],
        )


Centres = PointCentres | RowCentres
