"""What the rest of dclk may ask of a fitted estimator."""

from typing import Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from torch import Tensor

from dclk.core.layout import Layout
from dclk.core.matrix import Matrix
from dclk_compiler.solving.decoding import Decoding
from dclk_runtime.circuits.circuits import Circuits


class FittedModel(Protocol):
    """Reports and questions take this, so that they need no estimator's class."""

    enforce: bool
    n_clusters_: int
    labels_: NDArray[np.int64]  # -1 for an outlier
    probabilities_: NDArray[np.float64]
    ids_: list[str] | None
    layout_: Layout | None
    circuits_: Circuits | None
    decoding_: Decoding | None
    history_: list[dict[str, float]]
    k_evidence_: list[dict[str, object]] | None  # None where k was given
    outlier_scores_: NDArray[np.float64] | None
    changes_: pa.Table | None  # row, before, after, reason; None unless the fit had an `init`
    _given_names: list[str]  # for each cluster, or an empty text

    def get_params(self, deep: bool = True) -> dict[str, object]: ...

    def _new_rows(self, X: object) -> Matrix:
        """X as a checked matrix, with the columns that the model was fitted on."""

    def _logits(self, X: Matrix) -> Tensor:
        """(n, k), on the CPU."""

    def _points(self, X: Matrix) -> Tensor | None:
        """(n, d), where rows are near under the model's metric. None if it has no such space."""


class TransformingModel(FittedModel, Protocol):
    """One that has a network's output for each row, as every model of images has."""

    def transform(self, X: Matrix) -> NDArray[np.float32]: ...


def as_guessed(probabilities: NDArray[np.float64], k: int) -> NDArray[np.float64]:
    """Those of a row that has no value to cluster on: nearly equal, and in the same order."""
    return 0.01 * probabilities + 0.99 / k
