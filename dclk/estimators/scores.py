"""The measures behind `score`. None favours a k, and one big cluster or singletons get 0."""

import math
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.metrics import adjusted_rand_score
from torch import Tensor

from dclk.core.classes import Classes
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.truth import OUTLIER, as_singletons
from dclk_runtime.loss.expert_loss import ExpertLoss

_COIN_VARIANCE = 0.25


def score_classes(classes: Classes, labels: NDArray[np.int64]) -> float:
    """The adjusted Rand index on the rows whose class is known."""
    known = classes.known
    # Of a single class, or of classes of one row, the index would crown the trivial clustering.
    if not 1 < len(classes) < len(known):
        return 0.0
    clusters = as_singletons(labels[known], int(labels.max()) + 1)
    return float(adjusted_rand_score(classes.class_of[known], clusters))


def score_statements(circuits: Circuits, labels: NDArray[np.int64]) -> float:
    """How much more often the statements hold than by chance, in standard deviations of one.

    Chance draws each row's cluster by the clusters' sizes. For random pairs this is close to a
    fixed multiple of Matthews' correlation. Unlike the share that holds, or Cohen's kappa, it also
    falls on both sides of the right k where all pairs are must-links, or all are cannot-links.
    """
    placed = labels[labels != OUTLIER]
    if not circuits or not len(placed):
        return 0.0
    chances = _chances_to_hold(circuits, placed)
    weights = circuits.weights / circuits.weights.max() * (2 * circuits.confidences - 1)
    surplus = np.average(circuits.satisfied(labels) - chances, weights=weights)
    variance = np.average(chances * (1 - chances), weights=weights)
    # One more statement, a coin's toss, bounds the score where chance alone decides the others.
    return float(surplus / math.sqrt(variance + _COIN_VARIANCE / len(circuits)))


def score_information(logits: Tensor) -> float:
    """The mutual information of rows and clusters over its most, log k. `logits` is (n, k)."""
    k = logits.shape[1]
    if k == 1:
        return 0.0
    S = logits.softmax(1)
    information = torch.special.entr(S.mean(0)).sum() - torch.special.entr(S).sum(1).mean()
    return float(information) / math.log(k)


def _chances_to_hold(circuits: Circuits, labels: NDArray[np.int64]) -> NDArray[np.float64]:
    """All rows are alike to chance, so one statement of each shape is scored."""
    _, firsts, shape_of = np.unique(circuits.shape_of, return_index=True, return_inverse=True)
    examples = circuits.take(np.sort(firsts))
    used, rows = np.unique(examples.rows, return_inverse=True)
    ones = np.ones(len(examples))
    plain = replace(
        examples,
        n_points=None,
        ids=None,
        rows=rows.astype(np.int32),
        weights=ones,
        confidences=ones,
    )
    shares = np.bincount(labels, minlength=circuits.n_clusters) / len(labels)
    losses = ExpertLoss(plain, "none")(torch.from_numpy(np.tile(shares, (len(used), 1))))
    chances = np.empty(len(examples))
    chances[plain.shape_of] = (-losses).exp().clamp(max=1).numpy()
    return chances[shape_of]
