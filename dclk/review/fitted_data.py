"""Checks that some data is what a model was fitted on, with its rows in the same order."""

import numpy as np
import torch
from numpy.typing import NDArray

from dclk.core.fitted_model import FittedModel, as_guessed
from dclk.core.matrix import Matrix
from dclk.data.frames import unpack
from dclk_runtime.circuits.truth import OUTLIER
from dclk_runtime.errors import DclkError, counted

_BLOCK_ROWS = 2048
# Another device rounds differently, and an approximate index may find other neighbours.
_ROUNDING = 0.02  # of a probability
_STRAYS = 0.01  # the share of the rows that may be further off
_HELP = (
    "\nhelp: descriptions, reports and questions are about the data that `fit` was given, with its "
    "rows in the same order; for new rows, use predict"
)


def fitted_matrix(model: FittedModel, X: object) -> Matrix:
    """X as a matrix, unless its size or its ids show that the model was fitted on another."""
    given = unpack(X, None, model.layout_)
    matrix = model._new_rows(given)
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


def reassign(model: FittedModel, matrix: Matrix, rows: NDArray[np.int64]) -> NDArray[np.float64]:
    """These rows' log-probabilities, (rows, k). They must be those that the fit gave them."""
    with torch.no_grad(), torch.autocast("cpu", enabled=False):
        logits = torch.cat([model._logits(matrix[block]) for block in in_blocks(rows)])
    logs = logits.double().log_softmax(1).numpy()
    labels = model.labels_[rows]
    now = np.exp(logs[np.arange(len(rows)), labels])
    fitted = model.probabilities_[rows]
    if_blank = as_guessed(now, logs.shape[1])
    gaps = np.nan_to_num(np.minimum(np.abs(now - fitted), np.abs(if_blank - fitted)), nan=1)
    gaps[labels == OUTLIER] = 0  # the fit kept no probability of theirs
    if np.mean(gaps > _ROUNDING) > _STRAYS or gaps.max() > 0.5:
        worst = gaps.argmax()
        raise DclkError(
            f"the data is not what the model was fitted on, or its rows are in another order: "
            f"row {rows[worst]} was in cluster {labels[worst]} with probability "
            f"{fitted[worst]:.2f}, and now has {now[worst]:.2f}{_HELP}"
        )
    return logs


def in_blocks(rows: NDArray[np.int64]) -> list[NDArray[np.int64]]:
    """As many at a time as a model is given."""
    return [rows[start : start + _BLOCK_ROWS] for start in range(0, len(rows), _BLOCK_ROWS)]
