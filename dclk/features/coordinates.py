"""Coordinates for rows under each metric, in float32, whose Euclidean distances follow it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from dclk.core.matrix import Matrix
from dclk.data.memory_maps import stretches
from dclk.features.column_units import Columns
from dclk.features.distances import Floats, Space
from dclk.features.row_distances import Paths, Table, through_neighbours
from dclk_runtime.errors import DclkError

_LANDMARKS = 512
_FARTHEST = 1e6  # units, at which a new row is cut, so that float32 holds its square


@dataclass(frozen=True, eq=False)
class Given:
    """The columns as they are. One shift and one factor keep float32 from losing their detail."""

    space: Space
    origin: Floats  # zeros, if the rows were sparse
    unit: float

    @classmethod
    def fit(cls, X: Matrix, metric: str) -> Self:
        space = Space(metric)
        parts = [X] if sparse.issparse(X) else (X[rows] for rows in stretches(X))
        ends = np.array([_ends(space.points(part)) for part in parts])
        low = ends[:, 0].min(0)
        high = ends[:, 1].max(0)
        _require_spread(X, unit := float((high - low).max()))
        if sparse.issparse(X):
            return cls(space, np.zeros_like(low), unit)
        sample = space.points(X[:: len(X) // 1000 + 1])
        return cls(space, np.median(sample.astype(np.float64), axis=0), unit)

    @property
    def width(self) -> int:
        return len(self.origin)

    def apply(self, X: Matrix) -> Matrix:
        points = self.space.points(X).astype(np.float64)
        if sparse.issparse(points) and not self.origin.any():
            points.data = (points.data / self.unit).clip(-_FARTHEST, _FARTHEST)
            return points.astype(np.float32)
        shifted = np.asarray(points - self.origin) / self.unit
        return shifted.clip(-_FARTHEST, _FARTHEST).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Landmarks:
    """Classical scaling of distances to some of the fitted rows (de Silva and Tenenbaum, 2004)."""

    rows: NDArray[np.int64]
    onward: NDArray[np.float32]  # (fitted rows, landmarks): the distances between them, in units
    axes: Floats  # (landmarks, width)
    unit: float

    @classmethod
    def fit(cls, X: Matrix, rng: np.random.Generator) -> Self:
        table = Paths(X) if sparse.issparse(X) else Table(X)
        rows = _spread_rows(table, X.shape[0], rng)
        onward = table.to(rows)
        _require_spread(X, unit := float(onward.max()))
        onward /= unit
        squares = np.square(onward[rows] + onward[rows].T) / 4
        centred = squares - squares.mean(0) - squares.mean(1)[:, None] + squares.mean()
        values, vectors = np.linalg.eigh(-centred / 2)
        # No points have negative values. So those show how large a value is mere distortion.
        kept = values > max(-values[0] / 2, 1e-6 * values[-1])
        kept[-1] = True
        axes = -vectors[:, kept] / (2 * np.sqrt(values[kept].clip(min=1e-12)))
        return cls(rows, onward.astype(np.float32, "C"), np.ascontiguousarray(axes), unit)

    @property
    def width(self) -> int:
        return int(self.axes.shape[1])

    def apply(self, X: Matrix) -> Matrix:
        """X holds distances to the fitted rows."""
        if sparse.issparse(X):
            lengths = through_neighbours(X / self.unit, self.onward)
        else:
            lengths = X[:, self.rows].astype(np.float64) / self.unit
        points = np.square(lengths.clip(max=_FARTHEST)) @ self.axes
        return points.clip(-_FARTHEST, _FARTHEST).astype(np.float32)


Coordinates = Columns | Given | Landmarks


def fit_coordinates(X: Matrix, metric: str, rng: np.random.Generator) -> Coordinates:
    if metric == "auto":
        return Columns(X)
    if metric == "precomputed":
        return Landmarks.fit(X, rng)
    return Given.fit(X, metric)


def metric_of(coordinates: Coordinates) -> str:
    if isinstance(coordinates, Given):
        return coordinates.space.metric
    return "auto" if isinstance(coordinates, Columns) else "precomputed"


def in_metric(coordinates: Coordinates, lengths: Floats) -> Floats:
    """Distances between coordinates, in the metric's own terms."""
    if isinstance(coordinates, Columns):
        return lengths
    if isinstance(coordinates, Landmarks):
        return lengths * coordinates.unit
    return coordinates.space.distances(lengths * coordinates.unit)


def _spread_rows(table: Table | Paths, n_rows: int, rng: np.random.Generator) -> NDArray[np.int64]:
    """Half are each the farthest from those before, so that no small group goes without one."""
    if n_rows <= _LANDMARKS:
        return np.arange(n_rows)
    rows = rng.permutation(n_rows)[: _LANDMARKS // 2].tolist()
    gaps = table.to(np.array(rows)).min(1)
    while len(rows) < _LANDMARKS:
        rows.append(int(gaps.argmax()))
        gaps = np.minimum(gaps, table.to(np.array(rows[-1:]))[:, 0])
    return np.unique(rows)


def _ends(points: Matrix) -> list[Floats]:
    """Each column's least value, and its greatest."""
    ends = points.min(axis=0), points.max(axis=0)
    dense = (end.toarray() if sparse.issparse(end) else end for end in ends)
    return [np.asarray(end, np.float64).ravel() for end in dense]


def _require_spread(X: Matrix, spread: float) -> None:
    if not spread:
        n = X.shape[0]
        raise DclkError(f"all {n} rows (n_samples={n}) are equal: nothing to cluster")
