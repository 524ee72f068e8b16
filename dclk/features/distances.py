"""The metrics: what each asks of the data, and points whose Euclidean distances follow it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from dclk.core.matrix import Matrix
from dclk.data.memory_maps import stretches
from dclk.features.column_units import Columns
from dclk_runtime.errors import DclkError, counted

Floats = NDArray[np.float64]

METRICS = ("auto", "euclidean", "cosine", "haversine", "precomputed")
EARTH_RADIUS = 6371.0088  # the mean, in km

_STORED_ZERO = 1e-300
_LARGEST = 1e100


def check_metric(metric: object) -> None:
    if not (isinstance(metric, str) and metric in METRICS):
        raise DclkError(
            f"metric must be {' or '.join(map(repr, METRICS))}, not {metric!r}"
            "\nhelp: for any other, give a square matrix of distances with the metric 'precomputed'"
        )


def check_rows(X: Matrix, metric: str, *, fitting: bool) -> None:
    """Refuse finite data that the metric cannot measure. Only a fit's distances are square."""
    if metric == "cosine":
        _check_directions(X)
    elif metric == "haversine":
        _check_coordinates(X)
    elif metric == "precomputed":
        if fitting:
            _check_square(X)
        _check_not_negative(X)
        if fitting:
            _check_diagonal(X)
    if metric in ("euclidean", "precomputed"):
        _check_magnitude(X)


def keep_stored_zeros(X: Matrix) -> Matrix:
    """Among sparse distances a stored 0 is near, and an absent entry is far.

    This makes such zeros barely positive, so that no later step drops them.
    """
    if not sparse.issparse(X):
        return X
    kept = sparse.csr_array(X, dtype=np.float64, copy=True)
    kept.data[kept.data == 0] = _STORED_ZERO
    return kept


@dataclass(frozen=True, eq=False)
class Space:
    """A map from rows to points. The *chord* between two points grows with their rows' distance.

    There is none for "precomputed".
    """

    metric: str
    columns: Columns | None = None  # for "auto"

    @classmethod
    def fit(cls, X: Matrix, metric: str) -> Self:
        return cls(metric, Columns(X) if metric == "auto" else None)

    def points(self, X: Matrix) -> Matrix:
        """Unit rows for "cosine", and places in km for "haversine". Sparse rows stay sparse."""
        if self.columns is not None:
            return self.columns.apply(X)
        if self.metric == "cosine":
            return _unit_rows(X)
        if self.metric == "haversine":
            return _on_the_earth(_dense(X))
        return X

    def distances(self, chords: Floats) -> Floats:
        """In the metric's own terms: 1 minus the cosine, or km along the earth's surface."""
        if self.metric == "cosine":
            return np.square(chords) / 2
        if self.metric == "haversine":
            return 2 * EARTH_RADIUS * np.arcsin(np.minimum(chords / (2 * EARTH_RADIUS), 1))
        return chords

    def on_the_surface(self, means: Floats) -> Floats:
        """The nearest points that a row could have, since a mean lies inside the sphere."""
        if self.metric not in ("cosine", "haversine"):
            return means
        directions: Floats = _unit_rows(means)
        directions[~directions.any(axis=1), 0] = 1  # rows that cancel leave all equally near
        return directions * (EARTH_RADIUS if self.metric == "haversine" else 1)


def in_degrees(points: Floats) -> Floats:
    """The latitude and longitude, (n, 2), of the points of "haversine", or of their means."""
    x, y, z = points.T
    radians = np.column_stack([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)])
    return np.asarray(np.degrees(radians))


def _on_the_earth(degrees: Matrix) -> Floats:
    latitudes, longitudes = np.radians(degrees, dtype=np.float64).T
    x = np.cos(latitudes) * np.cos(longitudes)
    y = np.cos(latitudes) * np.sin(longitudes)
    return np.asarray(EARTH_RADIUS * np.column_stack([x, y, np.sin(latitudes)]))


def _unit_rows(X: Matrix) -> Matrix:
    """Float32 stays so. Dividing by the largest entry first keeps the squares in range."""
    rows = X.astype(np.float32 if X.dtype == np.float32 else np.float64)
    _divide_rows(rows, _dense(abs(rows).max(axis=1)).ravel())
    _divide_rows(rows, np.sqrt((rows * rows).sum(axis=1)))
    return rows


def _divide_rows(rows: Matrix, divisors: Floats) -> None:
    divisors = np.where(divisors > 0, divisors, 1)
    if sparse.issparse(rows):
        rows.data /= np.repeat(divisors, np.diff(rows.indptr))
    else:
        rows /= divisors[:, None]


def _check_directions(X: Matrix) -> None:
    parts = [X] if sparse.issparse(X) else (X[rows] for rows in stretches(X))
    filled = np.concatenate([(part != 0).sum(axis=1) for part in parts])
    if not filled.all():
        raise DclkError(
            f"row {filled.argmin()} is all zeros, so it has no direction for the metric 'cosine'"
            "\nhelp: leave such rows out, or use the metric 'euclidean'"
        )


def _check_coordinates(X: Matrix) -> None:
    if X.shape[1] != 2:
        raise DclkError(
            "the metric 'haversine' takes latitude and longitude, but the data has "
            f"{counted(X.shape[1], 'column')}"
            "\nhelp: give those two alone, in that order, as with --columns lat,lon"
        )
    latitudes, longitudes = _dense(X).astype(np.float64).T
    for name, values, most in (("latitude", latitudes, 90), ("longitude", longitudes, 360)):
        if (beyond := np.abs(values) > most).any():
            raise DclkError(
                f"row {beyond.argmax()} has the {name} {values[beyond][0]:.10g}, "
                f"which is beyond {most} degrees"
                "\nhelp: the metric 'haversine' takes latitude and then longitude, in degrees"
            )


def _check_magnitude(X: Matrix) -> None:
    largest = max(float(X.max()), -float(X.min()))
    if largest > _LARGEST:
        raise DclkError(
            f"the data holds {largest:g}, which is too large to square"
            "\nhelp: divide it by a constant; among sparse distances, leave out the far ones"
        )


def _check_square(X: Matrix) -> None:
    if X.shape[0] != X.shape[1]:
        raise DclkError(
            "the metric 'precomputed' takes a square matrix of distances, but the data has "
            f"{counted(X.shape[0], 'row')} and {counted(X.shape[1], 'column')}"
            "\nhelp: give each row's distance to every row, or for features, another metric"
        )


def _check_not_negative(X: Matrix) -> None:
    least = _dense(X.min(axis=1)).ravel()
    if (least < 0).any():
        row = int((least < 0).argmax())
        # scikit-learn's checks look for the opening words.
        raise DclkError(
            f"Negative values in data are no distances: row {row}, "
            f"column {_dense(X[[row]]).argmin()} holds {least[row]:g}"
            "\nhelp: if these are similarities, subtract them from the largest"
        )


def _check_diagonal(X: Matrix) -> None:
    """A row is nearest to itself, though rounding may leave that distance a little above 0."""
    own = X.diagonal()
    if (far := own > 0.01 * X.max()).any():
        raise DclkError(
            f"the distance from row {far.argmax()} to itself is {own[far][0]:g}, and not 0"
            "\nhelp: if these are similarities, subtract them from the largest; "
            "and give the columns in the order of the rows"
        )


def _dense(X: Matrix) -> Matrix:
    return X.toarray() if sparse.issparse(X) else np.asarray(X)
