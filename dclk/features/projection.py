"""The rows' leading principal components."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from sklearn.preprocessing import normalize
from torch import Tensor

from dclk.core.matrix import Matrix
from dclk.features.column_units import Columns
from dclk.features.coordinates import fit_coordinates
from dclk.features.products import multiply

ScaledRows = Callable[[NDArray[np.int64]], NDArray[np.float32]]
Weigh = Callable[[NDArray[np.float32], ScaledRows], NDArray[np.float32]]

WIDE = 32  # columns, above which a row's direction says more than its length
_FEWEST_DIRECTIONS = 5  # in effect, of wide data
_FAR = 1000  # times as far from the median as all but a hundredth of the rows
_SAMPLE_ROWS = 20_000
_CHUNK_ENTRIES = 2**21
_EXTRA = 16  # directions iterated beside the wanted ones
_ROUNDS = 4


class Projection:
    """Projects the metric's coordinates on at most `width` components. It never densifies X.

    For "auto", `weigh` gives a factor for each scaled column, from a dense sample of the scaled
    rows and a function that scales any others. `columns` is their scaling, if it is fitted already.
    """

    def __init__(
        self,
        X: Matrix,
        width: int,
        seed: int,
        metric: str = "auto",
        weigh: Weigh | None = None,
        columns: Columns | None = None,
    ) -> None:
        rng = np.random.default_rng(seed)
        self.coordinates = columns or fit_coordinates(X, metric, rng)
        self.wide = self.coordinates.width > WIDE and metric in ("auto", "cosine")
        rows = np.sort(rng.permutation(X.shape[0])[:_SAMPLE_ROWS])
        parts = list(self._scaled(X, rows))
        sample = sparse.vstack(parts) if sparse.issparse(parts[0]) else np.concatenate(parts)
        if metric == "euclidean" and not sparse.issparse(sample):
            sample = _without_far_rows(sample)
        self.mean = np.asarray(sample.mean(axis=0, dtype=np.float64), np.float32).ravel()
        if weigh is None or metric != "auto" or sparse.issparse(sample):
            self.axes, self.deviations = _principal(sample, self.mean, width, rng)
        else:
            weights = weigh(sample, lambda named: np.concatenate(list(self._scaled(X, named))))
            sample *= weights
            axes, self.deviations = _principal(sample, self.mean * weights, width, rng)
            self.axes = axes * weights[:, None]
            self.wide &= self._has_amounts or int(np.count_nonzero(weights)) > WIDE
        if weigh is not None and metric == "auto" and not self._has_amounts:
            self.wide &= not is_flat(self.deviations.square().numpy())

    @property
    def _has_amounts(self) -> bool:
        own = self.coordinates
        return isinstance(own, Columns) and len(own.amounts) > len(own.measures)

    def apply(self, X: Matrix, rows: NDArray[np.int64] | None = None) -> Tensor:
        """(n, components), centred, for all of X or for some of its rows."""
        return torch.from_numpy(np.concatenate(list(map(self._project, self._scaled(X, rows)))))

    def _project(self, scaled: Matrix) -> NDArray[np.float32]:
        """A dense product rounds a row by its place. In float32, equal rows would then differ."""
        axes = self.axes if sparse.issparse(scaled) else self.axes.astype(np.float64)
        return np.asarray(scaled @ axes - self.mean @ axes, np.float32)

    def _scaled(self, X: Matrix, rows: NDArray[np.int64] | None) -> Iterator[Matrix]:
        """A stretch of rows at a time, since the scaling works in float64."""
        step = _SAMPLE_ROWS if sparse.issparse(X) else max(_CHUNK_ENTRIES // X.shape[1], 1)
        for start in range(0, X.shape[0] if rows is None else len(rows), step):
            stretch = slice(start, start + step)
            scaled = self.coordinates.apply(X[stretch if rows is None else rows[stretch]])
            yield normalize(scaled, copy=False) if self.wide and self._has_amounts else scaled


def _without_far_rows(sample: NDArray[np.float32]) -> NDArray[np.float32]:
    """Beside a sentinel such as 1e9, the other rows' variance would be lost to rounding."""
    gaps = np.abs(sample - np.median(sample, axis=0)).max(1)
    reach = _FAR * np.quantile(gaps, 0.99, method="lower")
    return sample[gaps <= reach] if reach else sample


def is_flat(variances: NDArray[np.float32]) -> bool:
    """Whether so few components hold the variance that many columns do not make the data wide."""
    shares = variances / max(float(variances.sum()), 1e-30)
    return bool(shares @ shares > 1 / _FEWEST_DIRECTIONS)


def _principal(
    X: Matrix, mean: Matrix, width: int, rng: np.random.Generator
) -> tuple[Matrix, Tensor]:
    """Axes and deviations, by subspace iteration, with the mean taken off implicitly."""

    def centred(basis: Matrix) -> Matrix:
        return multiply(X, basis) - mean @ basis

    if X.shape[1] <= width + _EXTRA:
        basis = np.eye(X.shape[1], dtype=np.float32)
    else:
        basis = rng.standard_normal((X.shape[1], min(width + _EXTRA, X.shape[0])), np.float32)
        for _ in range(_ROUNDS):
            scores = centred(basis)
            basis = np.linalg.qr(multiply(X.T, scores) - np.outer(mean, scores.sum(axis=0)))[0]
    scores = centred(basis).astype(np.float64)
    variances, rotation = np.linalg.eigh(multiply(scores.T, scores) / len(scores))
    order = np.argsort(-variances)[:width]
    order = order[: max(np.count_nonzero(variances > 1e-9 * variances.max()), 1)]
    axes = basis @ rotation[:, order]
    axes *= np.sign(axes[np.abs(axes).argmax(axis=0), range(len(order))])
    deviations = np.sqrt(variances[order].clip(min=1e-12))
    return axes.astype(np.float32, "C"), torch.from_numpy(deviations.astype(np.float32))
