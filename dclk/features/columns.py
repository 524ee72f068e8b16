"""Brings columns of any units to one scale, and keeps sparse data sparse."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from dclk.training.checks import Matrix
from dclk_runtime.errors import DclkError

_CHUNK_ENTRIES = 2**22
_SAMPLE_ENTRIES = 2**24
_ZEROS = 0.25  # a table with more zeros than this share holds amounts
_TAIL = 5.0  # mean deviations, beyond which a measure is compressed
_OUTLIERS = 0.005  # the share at each end of a measure that has no say in its scale
_FARTHEST = 1e6  # a new row's scaled value is cut here, so that float32 holds its square


class Columns:
    """A map for each column that does not depend on the column's unit. Constant ones are dropped.

    *Amounts*, such as pixels and word counts, are mostly zero. They are divided by their largest
    size, since dividing by the deviation would blow up the rare ones, and their root is taken.
    *Measures* are centred, their far tails are compressed, and they are divided by their range,
    which unlike the deviation leaves more weight to a column with several modes.
    """

    def __init__(self, X: Matrix) -> None:
        low, high = (_row(bound(axis=0)) for bound in (X.min, X.max))
        if not len(kept := np.flatnonzero(high > low)):
            n = X.shape[0]
            raise DclkError(f"all {n} rows (n_samples={n}) are equal: nothing to cluster")
        filled = X.count_nonzero(axis=0) if sparse.issparse(X) else np.count_nonzero(X, axis=0)
        self.kept, low, high, filled = kept, low[kept], high[kept], filled[kept] / X.shape[0]
        self.amounts = bool(filled.mean() < 1 - _ZEROS)
        self.offsets = np.where(filled == 1, low, 0.0)  # a column with zeros keeps them
        self.units = np.maximum(high / 2 - self.offsets / 2, self.offsets / 2 - low / 2)
        if not self.amounts:
            step = -(-X.shape[0] * len(kept) // _SAMPLE_ENTRIES)
            sample = self._in_units(_dense(X[::step]))
            self.centres = np.median(sample, axis=0)
            deviations = np.abs(sample - self.centres)
            usual = _or(np.quantile(deviations, 1 - 2 * _OUTLIERS, axis=0), np.inf)
            self.spreads = _TAIL * _or(np.minimum(deviations, usual).mean(axis=0), 1)
            compressed = np.arcsinh((sample - self.centres) / self.spreads)
            inner = np.quantile(compressed, [_OUTLIERS, 1 - _OUTLIERS], axis=0)
            self.ranges = _or(np.ptp(inner, axis=0), _or(np.ptp(compressed, axis=0), 1))

    @property
    def width(self) -> int:
        return len(self.kept)

    def apply(self, X: Matrix) -> Matrix:
        """(n, width) float32. Sparse amounts stay sparse."""
        if self.amounts and sparse.issparse(X):
            return self._sparse_amounts(X)
        scaled = np.empty((X.shape[0], self.width), np.float32)
        for rows in chunks(X):
            values = self._in_units(_dense(X[rows]))
            if self.amounts:
                scaled[rows] = _root(values)
            else:
                scaled[rows] = np.arcsinh((values - self.centres) / self.spreads) / self.ranges
        return scaled

    def _in_units(self, X: NDArray[Any]) -> NDArray[np.float64]:
        return _ratio(X[:, self.kept], self.offsets, self.units)

    def _sparse_amounts(self, X: Matrix) -> Matrix:
        part = X[:, self.kept].astype(np.float64)
        shifted = np.flatnonzero(self.offsets)
        if (part[:, shifted].count_nonzero(axis=0) < part.shape[0]).any():  # new rows may lack them
            return sparse.vstack([sparse.csr_array(self.apply(_dense(X[r]))) for r in chunks(X)])
        part.data = _root(_ratio(part.data, self.offsets[part.indices], self.units[part.indices]))
        return part.astype(np.float32)


def chunks(X: Matrix) -> Iterator[slice]:
    """Stretches of rows that are small even when dense."""
    step = max(_CHUNK_ENTRIES // X.shape[1], 1)
    return (slice(start, start + step) for start in range(0, X.shape[0], step))


def _ratio(values: Any, offsets: Any, half_units: Any) -> NDArray[np.float64]:
    """In halves, since the difference of two large floats may overflow."""
    with np.errstate(over="ignore"):
        ratio: NDArray[np.float64] = (values.astype(np.float64) / 2 - offsets / 2) / half_units
    return ratio.clip(-_FARTHEST, _FARTHEST, out=ratio)


def _or(values: NDArray[np.float64], fallback: Any) -> NDArray[np.float64]:
    return np.where(values > 0, values, fallback)


def _root(values: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.copysign(np.sqrt(np.abs(values)), values)


def _dense(X: Matrix) -> NDArray[Any]:
    array: NDArray[Any] = X.toarray() if sparse.issparse(X) else X
    return array


def _row(values: Matrix) -> NDArray[np.float64]:
    return np.asarray(_dense(values), np.float64).ravel()
