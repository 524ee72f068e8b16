"""Which cluster each row looks like, by the rows around it, and how far that can be trusted.

Training can pull a row to where a wrong statement wants it. Its neighbours mostly stay.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import softmax

from dclk.features.nearest.neighbours import nearest
from dclk_runtime.circuits.truth import OUTLIER

Floats = NDArray[np.float64]

_NEIGHBOURS = 10
_STEPS = 3  # of the walk among neighbours
_SURE = 0.9  # the least that the median row's top probability is raised to
_SHARPNESS_ROWS = 2048
_CLEAR = 2 / 3  # a row with no probability above this lies between clusters
_TOLERANCE = 0.002  # the bar, times the share of such rows


@dataclass(frozen=True, eq=False)
class Pooled:
    chances: Floats  # (rows, k)
    bar: float  # the probability below which a judgement is doubted


def pool(logs: Floats, labels: NDArray[np.int64], features: NDArray[np.float32]) -> Pooled:
    """`logs` are the model's log-probabilities, (rows, k). Near `features` mean like rows."""
    links = _link_neighbours(labels, features)
    chances = softmax(_averaging(links) @ logs * _sharpness(logs), axis=1)
    # A cluster a few steps away is no surprise, however sure the nearest rows are.
    step = _averaging(links + links.T)
    for _ in range(_STEPS):
        chances = step @ chances
    return Pooled(chances, _bar(chances))


def _bar(chances: Floats) -> float:
    """Where clusters run into each other, they cut through real groups and are the likelier fault.

    So the more rows lie between clusters, the more it takes to doubt a judgement.
    """
    between = float(np.mean(chances.max(1) < _CLEAR))
    return _TOLERANCE / max(between, 2 * _TOLERANCE)


def _link_neighbours(labels: NDArray[np.int64], features: NDArray[np.float32]) -> sparse.csr_array:
    """(rows, rows): a 1 from each row to itself and to those that are most like it."""
    n = len(labels)
    points = torch.from_numpy(features)
    count = min(1 + _NEIGHBOURS, n)
    near = nearest(points, points, count)[1].numpy()
    # A small cluster must not be outvoted merely for being small.
    groups = labels - OUTLIER
    voters = (np.bincount(groups)[groups] + 1) // 2
    rows, ranks = np.nonzero(np.arange(count) < voters[:, None])
    return sparse.csr_array((np.ones(len(rows)), (rows, near[rows, ranks])), shape=(n, n))


def _averaging(links: sparse.csr_array) -> sparse.csr_array:
    return sparse.diags_array(1 / links.sum(1)) @ links


def _sharpness(logs: Floats) -> float:
    """A factor for the logits. A model that is sure of no row would doubt every must-link."""
    logs = logs[:: math.ceil(len(logs) / _SHARPNESS_ROWS)]
    for factor in 2 ** np.arange(0, 4.1, 0.25):
        if np.median(softmax(factor * logs, axis=1).max(1)) >= _SURE:
            break
    return float(factor)
