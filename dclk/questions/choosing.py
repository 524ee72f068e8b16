"""Chooses one round of questions."""

from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from dclk.features.neighbours import centres, nearest
from dclk.features.projection import Projection
from dclk.questions.knowledge import Knowledge
from dclk.questions.sheet import Questions
from dclk_runtime.errors import DclkError, counted

if TYPE_CHECKING:
    from dclk.training.estimator import Estimator

__all__ = ["Questions", "suggest"]


def suggest(model: "Estimator", X: ArrayLike, n_questions: int, asked: Any = None) -> Questions:
    data, n = model._new_rows(X), len(model.labels_)
    if data.shape[0] != n:
        raise DclkError(f"the data has {counted(data.shape[0], 'row')}, but the fit had {n:,}")
    data = data.reshape(n, -1)
    points = Projection(data, 64, 0).apply(data)
    count = min(n, max(4 * model.n_clusters_, 2 * n_questions))
    found = centres(points, count, torch.Generator().manual_seed(0))
    rows = np.unique(nearest(found, points, 1)[1].numpy())
    distances = torch.cdist(points[rows], points[rows]).numpy()
    is_open = Knowledge(model.circuits_, n, model.n_clusters_).relations(rows) == 0
    a, b = np.nonzero(np.triu(is_open & (distances > 0), 1))
    skip = set() if asked is None else {frozenset(pair) for pair in np.asarray(asked).tolist()}
    ranked = np.stack([rows[a], rows[b]], 1)[distances[a, b].argsort()].tolist()
    chosen = [pair for pair in ranked if frozenset(pair) not in skip][:n_questions]
    ids = None if model.ids_ is None else [(model.ids_[a], model.ids_[b]) for a, b in chosen]
    return Questions(np.array(chosen, np.int64).reshape(-1, 2), ids, _n_rows=n)
