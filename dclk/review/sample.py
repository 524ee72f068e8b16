"""The rows that a report looks at closely. Their number is bounded, whatever the data's size."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.preprocessing import normalize

from dclk.core.fitted_model import FittedModel, TransformingModel
from dclk.core.matrix import Matrix
from dclk.features.projection import Projection
from dclk.review.fitted_data import in_blocks, reassign
from dclk.review.pooling import Pooled, pool
from dclk_runtime.circuits.truth import OUTLIER
from dclk_runtime.errors import DclkError

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]

SAMPLE_ROWS = 8000  # beside those that are asked for
_COMPONENTS = 64


@dataclass(frozen=True, eq=False)
class Sample:
    rows: Ints  # sorted
    labels: Ints
    logs: Floats  # (rows, k): the model's log-probabilities
    features: NDArray[np.float32]  # (rows, d), where near rows are alike

    def places(self, rows: ArrayLike) -> Ints:
        """Where these rows of the data, which must be in the sample, stand in it."""
        return np.searchsorted(self.rows, np.asarray(rows, np.int64))

    @cached_property
    def pooled(self) -> Pooled:
        return pool(self.logs, self.labels, self.features)


def stratified(labels: Ints, count: int) -> Ints:
    """About `count` places, sorted: half spread evenly over the clusters, and half by size.

    The outliers are sampled like one more cluster.
    """
    if len(labels) <= count:
        return np.arange(len(labels))
    sizes = np.bincount(labels - OUTLIER)
    even = np.minimum(sizes, count // (2 * np.count_nonzero(sizes)))
    rest = (sizes - even) * (count - even.sum()) / (len(labels) - even.sum())
    quotas = even + np.diff(np.round(rest.cumsum()), prepend=0)
    order = np.random.default_rng(0).permutation(len(labels))
    order = order[np.argsort(labels[order], kind="stable")]
    return np.sort(order[np.arange(len(order)) < np.repeat(sizes.cumsum() - sizes + quotas, sizes)])


def take_sample(model: FittedModel, matrix: Matrix, wanted: Ints) -> Sample:
    """The `wanted` rows, any exemplars of the model, and a stratified sample of the others."""
    if (exemplars := getattr(model, "exemplars_", None)) is not None:
        wanted = np.union1d(wanted, exemplars[exemplars >= 0])
    rows = np.union1d(wanted, stratified(model.labels_, SAMPLE_ROWS))
    logs = reassign(model, matrix, rows)
    if matrix.ndim > 2:  # pixels say little about which images are alike
        transform = cast(TransformingModel, model).transform
        matrix = np.concatenate([transform(matrix[block]) for block in in_blocks(rows)])
    elif len(rows) < matrix.shape[0]:
        matrix = matrix[rows]
    points = model._points(matrix)
    features = (
        _components(matrix) if points is None else points[:, :_COMPONENTS].contiguous().numpy()
    )
    return Sample(rows, model.labels_[rows], logs, features)


def _components(matrix: Matrix) -> NDArray[np.float32]:
    with suppress(DclkError):  # all rows are equal
        projection = Projection(matrix, _COMPONENTS, 0)
        scores: NDArray[np.float32] = projection.apply(matrix).numpy()
        return normalize(scores) if projection.wide else scores
    return np.zeros((matrix.shape[0], 1), np.float32)
