"""Brings columns of any units to one scale, and keeps sparse data sparse."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from dclk.core.matrix import Matrix
from dclk.data.memory_maps import BLOCK_ENTRIES, stretches
from dclk_runtime.errors import DclkError

_SAMPLE_ENTRIES = 2**23
_ZEROS = 0.25  # a table with more zeros than this share holds amounts
_FULL = 0.99  # but not in a column that is filled in this share of the rows
_TAIL = 5.0  # mean deviations, beyond which a measure is compressed
_OUTLIERS = 0.005  # the share at each end of a measure that has no say in its scale
_REACH = 3.0  # ranges from the centre, at which a measure is cut
_LINEAR = 1e6  # a spread so wide that nothing is compressed
_FARTHEST = 1e6  # a new row's scaled value is cut here, so that float32 holds its square


class Columns:
    """A map for each column that does not depend on the column's unit. Constant ones are dropped.

    A table with many zeros holds *amounts*, such as pixels and word counts. They are divided by
    their largest size, since dividing by the deviation would blow up the rare ones, and their root
    is taken. Its columns with hardly a zero, and all those of other tables, are *measures*. They
    are centred, their far tails are compressed, and they are divided by their range, which unlike
    the deviation leaves more weight to a column with several modes.

    The columns that are `as_given` code one thing together, such as a category or a sentence. They
    are only centred, so that their distances keep their meaning.
    """

    def __init__(self, X: Matrix, as_given: NDArray[np.bool_] | None = None) -> None:
        n = X.shape[0]
        low, high = (np.asarray(_dense(end(axis=0)), np.float64).ravel() for end in (X.min, X.max))
        if not (varies := high > low).any():
            raise DclkError(f"all {n} rows (n_samples={n}) are equal: nothing to cluster")
        parts = [X] if sparse.issparse(X) else (X[rows] for rows in stretches(X))
        filled = np.asarray(sum((part != 0).sum(axis=0) for part in parts)).ravel() / n
        is_given = np.zeros_like(varies) if as_given is None else as_given
        own = filled[varies & ~is_given]
        is_amount = (filled < _FULL) & ~is_given & (len(own) > 0 and own.mean() < 1 - _ZEROS)
        self.amounts = np.flatnonzero(varies & is_amount)
        self.measures = np.flatnonzero(varies & ~is_amount)
        self.units = np.maximum(high, -low)

        step = max(math.ceil(n * len(self.measures) / _SAMPLE_ENTRIES), 1)
        sample = X[::step]
        groups = max(math.ceil(sample.shape[0] * len(self.measures) / BLOCK_ENTRIES), 1)
        found = [
            _statistics(self._in_units(sample, columns))
            for columns in np.array_split(self.measures, groups)
        ]
        self.centres, self.spreads, self.ranges = np.concatenate(found, axis=1)
        given = is_given[self.measures]
        self.spreads[given] = _LINEAR / self.units[self.measures][given]
        self.ranges[given] = 1 / _LINEAR

    def weigh(self, factors: NDArray[np.float32]) -> None:
        """Multiply each column that `apply` gives by a factor of at most 1."""
        floored = factors.astype(np.float64).clip(min=1 / _FARTHEST)
        self.ranges = self.ranges / floored[: len(self.measures)]
        self.units[self.amounts] /= np.square(floored[len(self.measures) :])

    @property
    def sources(self) -> NDArray[np.int64]:
        """For each column that `apply` gives, its column of X."""
        return np.concatenate([self.measures, self.amounts])

    @property
    def width(self) -> int:
        return len(self.measures) + len(self.amounts)

    def apply(self, X: Matrix) -> Matrix:
        """The measures and then the amounts, (n, width), in float32. Sparse amounts stay sparse."""
        centred = self._in_units(X, self.measures) - self.centres
        measures = (
            (np.arcsinh(centred / self.spreads) / self.ranges)
            .clip(-_REACH, _REACH)
            .astype(np.float32)
        )
        if not len(self.amounts):
            return measures
        if not sparse.issparse(X):
            return np.hstack([measures, _root(self._in_units(X, self.amounts))])
        amounts = X[:, self.amounts]
        amounts.data = _root(_ratio(amounts.data, self.units[self.amounts][amounts.indices]))
        return sparse.hstack([sparse.csr_array(measures), amounts], format="csr")

    def _in_units(self, X: Matrix, columns: NDArray[np.int64]) -> NDArray[np.float64]:
        return _ratio(_dense(X[:, columns]), self.units[columns])


def _statistics(sample: NDArray[np.float64]) -> NDArray[np.float64]:
    """The measures' centres, the spreads beyond which they are compressed, and their ranges."""
    centres = np.median(sample, axis=0)
    deviations = np.abs(sample - centres)
    usual = _or(np.quantile(deviations, 1 - 2 * _OUTLIERS, axis=0, method="lower"), np.inf)
    spreads = _TAIL * _or(np.minimum(deviations, usual).mean(axis=0), 1)
    compressed = np.arcsinh((sample - centres) / spreads)
    compressed.sort(axis=0)
    cut = round(_OUTLIERS * len(sample) + 0.4)  # at least one row, from 21 rows on
    ranges = _or(compressed[-1 - cut] - compressed[cut], _or(np.ptp(compressed, axis=0), 1))
    return np.stack([centres, spreads, ranges])


def _ratio(values: NDArray[Any], units: NDArray[np.float64]) -> NDArray[np.float64]:
    with np.errstate(over="ignore"):
        ratio: NDArray[np.float64] = values / units
    return ratio.clip(-_FARTHEST, _FARTHEST, out=ratio)


def _or(values: NDArray[np.float64], fallback: float | NDArray[np.float64]) -> NDArray[np.float64]:
    return np.where(values > 0, values, fallback)


def _root(values: NDArray[np.float64]) -> NDArray[np.float32]:
    narrow = values.astype(np.float32)
    return np.copysign(np.sqrt(np.abs(narrow)), narrow)


def _dense(X: Matrix) -> NDArray[Any]:
    array: NDArray[Any] = X.toarray() if sparse.issparse(X) else X
    return array
