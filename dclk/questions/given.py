"""Checks what `suggest` is given against the fit."""

import numpy as np
import torch
from numpy.typing import ArrayLike

from dclk.data.frames import unpack
from dclk.questions.knowledge import Rows
from dclk.training.checks import Matrix
from dclk.training.estimator import Estimator
from dclk_runtime.errors import DclkError, counted

_CHECKED_ROWS = 256
_GAP = 0.2  # in a probability, which no other device's rounding explains
_STRAYS = 0.1  # the share of the rows that may have such a gap
_HELP = "\nhelp: questions are about the data that `fit` was given, with its rows in the same order"


def fitted_data(model: Estimator, X: ArrayLike) -> Matrix:
    """X as a matrix. Answers about other rows than the fitted ones would be wasted."""
    given = unpack(X, None, model.layout_)
    data, n = model._checked(given, reset=False), len(model.labels_)
    if data.shape[0] != n:
        raise DclkError(
            f"the data has {counted(data.shape[0], 'row')}, but the fit had {n:,}{_HELP}"
        )
    if given.ids and model.ids_ and given.ids != model.ids_:
        row = int(np.argmax([a != b for a, b in zip(given.ids, model.ids_, strict=True)]))
        raise DclkError(
            f"row {row} has the id {given.ids[row]!r}, but had {model.ids_[row]!r} in the fit"
            f"{_HELP}"
        )
    rows = np.linspace(0, n - 1, min(n, _CHECKED_ROWS)).astype(np.int64)
    chances = torch.softmax(model._logits(data[rows]).double(), 1).numpy()
    gaps = chances[np.arange(len(rows)), model.labels_[rows]] - model.probabilities_[rows]
    if np.mean(np.abs(gaps) > _GAP) > _STRAYS:
        raise DclkError(f"the model puts these rows in other clusters than in its fit{_HELP}")
    return data


def asked_rows(asked: ArrayLike | None, model: Estimator) -> Rows:
    """(m, 2) row numbers, from pairs of row numbers or of ids."""
    wrong_shape = "asked must be pairs of rows or of ids, such as an earlier round's `.pairs`"
    try:
        pairs = np.asarray(list(asked) if isinstance(asked, set) else asked)
    except ValueError:
        raise DclkError(f"{wrong_shape}, but its rows differ in length") from None
    if asked is None or not pairs.size:
        return np.zeros((0, 2), np.int64)
    if pairs.ndim != 2 or pairs.shape[1] != 2:
        raise DclkError(f"{wrong_shape}, but it has shape {pairs.shape}")
    if pairs.dtype == object:
        pairs = np.array(pairs.tolist())
    if pairs.dtype.kind not in "iuf":
        row_of = {name: row for row, name in enumerate(model.ids_ or ())}
        names = [str(name) for name in pairs.flat]
        if unknown := [name for name in names if name not in row_of]:
            lack = "has no such id" if row_of else "has no ids\nhelp: give row numbers"
            raise DclkError(f"asked holds {unknown[0]!r}, but the fitted data {lack}")
        return np.array([row_of[name] for name in names], np.int64).reshape(-1, 2)
    n = len(model.labels_)
    if (bad := ~((pairs >= 0) & (pairs < n) & (pairs == np.floor(pairs))).all(1)).any():
        raise DclkError(
            f"asked[{bad.argmax()}] is {pairs[bad.argmax()].tolist()}, "
            f"but rows are whole numbers from 0 to {n - 1}"
        )
    return pairs.astype(np.int64)
