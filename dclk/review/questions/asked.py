"""The pairs that earlier rounds have asked about."""

import numpy as np
from numpy.typing import ArrayLike

from dclk.core.fitted_model import FittedModel
from dclk.review.questions.knowledge import Rows
from dclk_runtime.errors import DclkError


def asked_rows(asked: ArrayLike | None, model: FittedModel) -> Rows:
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
