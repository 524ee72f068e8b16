"""The rows that a report looks at closely. Their number is bounded, whatever the data's size."""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.preprocessing import normalize

from dclk.data.frames import unpack
from dclk.features.neighbours import nearest
from dclk.features.projection import Projection
from dclk.training.checks import Matrix
from dclk.training.estimator import Estimator
from dclk_runtime.errors import DclkError, counted

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]

SAMPLE_ROWS = 8000  # beside those that are asked for
_COMPONENTS = 64
_NEIGHBOURS = 10
_SURE = 0.9  # the least that the median row's top probability is raised to
_BLOCK_ROWS = 2048
# Another device rounds differently, and an approximate index may find other neighbours.
_ROUNDING = 0.02  # of a probability
_STRAYS = 0.01  # the share of the rows that may be further off
_HELP = "\nhelp: a report is about the data that `fit` was given; for new rows, use predict"


@dataclass(frozen=True, eq=False)
class Sample:
    rows: Ints  # sorted
    labels: Ints
    logs: Floats  # (rows, k): the model's log-probabilities
    features: NDArray[np.float32]  # (rows, d), where near rows are alike

    def places(self, rows: Any) -> Ints:
        """Where these rows of the data, which must be in the sample, stand in it."""
        return np.searchsorted(self.rows, np.asarray(rows, np.int64))

    def pooled(self, rows: Ints) -> Floats:
        """These rows' logits, each averaged with those of the rows that are most like it.

        Training can pull a row to where a wrong statement wants it. Its neighbours mostly stay.
        """
        places, points = self.places(rows), torch.from_numpy(self.features)
        count = min(1 + _NEIGHBOURS, len(points))
        near = nearest(points[places], points, count)[1].numpy()
        # A small cluster must not be outvoted merely for being small.
        voters = np.minimum((np.bincount(self.labels)[self.labels[places]] + 1) // 2, count)
        total = sum(self.logs[near[:, rank]] * (rank < voters)[:, None] for rank in range(count))
        pooled: Floats = total / voters[:, None] * self._sharpness()
        return pooled

    def _sharpness(self) -> float:
        """A factor for the logits. A model that is sure of no row would doubt every must-link."""
        logs = self.logs[:: math.ceil(len(self.logs) / _BLOCK_ROWS)]
        for factor in 2 ** np.arange(0, 4.1, 0.25):
            if np.median(softmax(factor * logs, axis=1).max(1)) >= _SURE:
                break
        return float(factor)


def fitted_rows(model: Estimator, X: Any) -> Matrix:
    """X as a matrix, unless its size or its ids show that the model was fitted on another."""
    given = unpack(X, None, model.layout_)
    matrix = model._checked(given, reset=False)
    if matrix.shape[0] != len(model.labels_):
        raise DclkError(
            f"the data has {counted(matrix.shape[0], 'row')}, "
            f"but the model was fitted on {len(model.labels_):,}{_HELP}"
        )
    if given.ids and model.ids_ and given.ids != model.ids_:
        row = next(row for row, name in enumerate(given.ids) if name != model.ids_[row])
        raise DclkError(
            f"row {row} has the id {given.ids[row]!r}, "
            f"but in the fitted data it had {model.ids_[row]!r}{_HELP}"
        )
    return matrix


def stratified(labels: Ints, count: int) -> Ints:
    """About `count` places, sorted: half spread evenly over the clusters, and half by size."""
    if len(labels) <= count:
        return np.arange(len(labels))
    sizes = np.bincount(labels)
    even = np.minimum(sizes, count // (2 * np.count_nonzero(sizes)))
    rest = (sizes - even) * (count - even.sum()) / (len(labels) - even.sum())
    quotas = even + np.diff(np.round(rest.cumsum()), prepend=0)
    order = np.random.default_rng(0).permutation(len(labels))
    order = order[np.argsort(labels[order], kind="stable")]
    return np.sort(order[np.arange(len(order)) < np.repeat(sizes.cumsum() - sizes + quotas, sizes)])


def take_sample(model: Estimator, matrix: Matrix, wanted: Ints) -> Sample:
    """The `wanted` rows and a stratified sample of the others."""
    rows = np.union1d(wanted, stratified(model.labels_, SAMPLE_ROWS))
    blocks = [rows[start : start + _BLOCK_ROWS] for start in range(0, len(rows), _BLOCK_ROWS)]
    with torch.no_grad(), torch.autocast("cpu", enabled=False):
        logits = torch.cat([model._logits(matrix[block]) for block in blocks])
    logs, labels = logits.double().log_softmax(1).numpy(), model.labels_[rows]
    chances, fitted = np.exp(logs[np.arange(len(rows)), labels]), model.probabilities_[rows]
    gaps = np.nan_to_num(np.abs(chances - fitted), nan=1)
    if np.mean(gaps > _ROUNDING) > _STRAYS or gaps.max() > 0.5:
        worst = gaps.argmax()
        raise DclkError(
            f"the data is not what the model was fitted on, or its rows are in another order: "
            f"row {rows[worst]} was in cluster {labels[worst]} with probability "
            f"{fitted[worst]:.2f}, and now has {chances[worst]:.2f}{_HELP}"
        )
    if matrix.ndim > 2:  # pixels say little about which images are alike
        matrix = np.concatenate([model.transform(matrix[block]) for block in blocks])
    elif len(rows) < matrix.shape[0]:
        matrix = matrix[rows]
    return Sample(rows, labels, logs, _components(matrix))


def _components(matrix: Matrix) -> NDArray[np.float32]:
    with suppress(DclkError):  # all rows are equal
        projection = Projection(matrix, _COMPONENTS, 0)
        scores: NDArray[np.float32] = projection.apply(matrix).numpy()
        return normalize(scores) if projection.wide else scores
    return np.zeros((matrix.shape[0], 1), np.float32)
