"""The measures behind `score`. None favours a k, and one big cluster or singletons get 0."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.metrics import adjusted_rand_score
from torch import Tensor

from dclk.core.classes import Classes
from dclk.training.surrogates.dealer import Dealer
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.truth import OUTLIER, as_singletons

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
    shares = np.bincount(placed, minlength=circuits.n_clusters) / len(placed)
    chances = np.exp(-Dealer(circuits).losses(shares)).clip(max=1)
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
