"""Chooses one round of questions. The docstring of `suggest` has the method."""

from typing import cast

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy import sparse

from dclk.core.fitted_model import FittedModel, TransformingModel
from dclk.core.matrix import Matrix
from dclk.estimators import checks
from dclk.review.fitted_data import fitted_matrix, reassign
from dclk.review.questions.asked import asked_rows
from dclk.review.questions.committee import agreement
from dclk.review.questions.knowledge import Knowledge, Rows
from dclk.review.questions.question_sheet import Questions
from dclk.review.questions.ranking import best_pairs
from dclk.review.questions.regions import coordinates, find_regions
from dclk.training.thread_limits import limited_threads
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.errors import DclkError

_CHECKED_ROWS = 256  # answers about other rows than the fitted ones would be wasted
_SAMPLE_ROWS = 20_000
_NAMED_ROWS = 1000  # of the statements, that the committee heeds
_REGIONS_PER_CLUSTER = 6
_FEWEST_REGIONS = 200
_MOST_REGIONS = 2000
_K_DOUBT = 1.5  # the factor by which a chosen k may be off, either way


def suggest(
    model: FittedModel, X: object, n_questions: int, asked: ArrayLike | None = None
) -> Questions:
    test, words = checks.whole(1)
    if not test(n_questions):
        raise DclkError(f"n_questions must be {words}, not {n_questions!r}")
    with limited_threads(), torch.no_grad(), torch.autocast("cpu", enabled=False):
        data = fitted_matrix(model, X)
        n_rows = data.shape[0]
        reassign(
            model, data, np.linspace(0, n_rows - 1, min(n_rows, _CHECKED_ROWS), dtype=np.int64)
        )
        pairs = _choose(model, data, int(n_questions), asked_rows(asked, model))
    names = model.ids_
    ids = None if names is None else [(names[a], names[b]) for a, b in pairs.tolist()]
    return Questions(pairs, ids, _n_rows=data.shape[0])


def _choose(model: FittedModel, data: Matrix, count: int, asked: Rows) -> Rows:
    n = data.shape[0]
    k = model.n_clusters_
    # Each round cuts the data anew, and so can ask about other rows.
    seed = len(model.circuits_ or ())
    rng = np.random.default_rng(seed)
    generator = torch.Generator().manual_seed(seed)
    is_certain = model.k_evidence_ is None
    # With two clusters to spare, nothing follows from there being no other cluster to go to.
    knowledge = Knowledge(_believed(model), n, k if is_certain else k + 2)
    named = knowledge.latest_rows(_NAMED_ROWS)
    one_of_each = np.unique(model.labels_, return_index=True)[1]
    sample = np.unique(np.concatenate([rng.permutation(n)[:_SAMPLE_ROWS], named, one_of_each]))
    sample = sample[model.labels_[sample] >= 0]  # any answer would force an outlier into a cluster
    named = named[model.labels_[named] >= 0]
    if len(sample) < 2:
        return np.zeros((0, 2), np.int64)
    values = data[sample]
    if data.ndim > 2:  # pixels say little about which images are alike
        outputs = cast(TransformingModel, model).transform(values)
        values = np.ascontiguousarray(outputs)  # `set_output` may make it a frame
    if (k == 1 and is_certain) or not (twins := _twins(values)).any():
        return np.zeros((0, 2), np.int64)
    points = coordinates(values, model._points(values), k, generator)

    usual = min(max(_FEWEST_REGIONS, _REGIONS_PER_CLUSTER * k, 2 * count), _MOST_REGIONS)
    for n_regions in (usual, _MOST_REGIONS):
        regions = find_regions(points, n_regions, sample.searchsorted(named), generator)
        rows = sample[regions.rows]
        relations = knowledge.relations(rows)
        differ = twins[regions.rows, None] != twins[regions.rows]
        pairs = _distinct(np.argwhere(np.triu((relations == 0) & differ)), rows, knowledge, asked)
        if len(pairs) >= count:
            break
    together = agreement(regions, relations, k, rng, 1 if is_certain else _K_DOUBT)
    labels = model.labels_[rows]
    return np.sort(rows[best_pairs(together, labels, regions.sizes, pairs, count)])


def _distinct(pairs: Rows, rows: Rows, knowledge: Knowledge, asked: Rows) -> Rows:
    """Of `pairs`, which are places in `rows`, the first between any two groups, unless asked."""
    kept = np.flatnonzero(~np.isin(_codes(rows[pairs]), _codes(asked)))
    firsts = np.unique(_codes(knowledge.group_of[rows[pairs[kept]]]), return_index=True)[1]
    return pairs[kept[np.sort(firsts)]]


def _codes(pairs: Rows) -> Rows:
    """One number for each pair, in whichever order it stands."""
    a, b = pairs.T
    return np.asarray(np.minimum(a, b) << 32 | np.maximum(a, b), np.int64)


def _twins(values: Matrix) -> Rows:
    """For each row, the first that equals it."""
    if sparse.issparse(values):
        parts = (np.split(part, values.indptr[1:-1]) for part in (values.indices, values.data))
        keys = (columns.tobytes() + row.tobytes() for columns, row in zip(*parts, strict=True))
    else:
        keys = ((row + 0).tobytes() for row in values)  # -0.0 + 0 is 0.0
    firsts: dict[bytes, int] = {}
    return np.array([firsts.setdefault(key, row) for row, key in enumerate(keys)])


def _believed(model: FittedModel) -> Circuits | None:
    """Without the overruled judgements. One wrong must-link would join two whole clusters."""
    circuits = model.circuits_
    decoding = model.decoding_
    if circuits is None or decoding is None or not decoding.overruled:
        return circuits
    return circuits.take(np.setdiff1d(np.arange(len(circuits)), decoding.overruled))
