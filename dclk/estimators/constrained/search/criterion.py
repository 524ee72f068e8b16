"""How well a clustering suits the points, with no word from the statements. Lower is better."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp

from dclk.estimators.constrained.search.cloud import Cloud, Ints, means, one_hot, squared_distances
from dclk.estimators.constrained.search.mixtures import full_logits

_SIZE_POWER = 0.25  # a cluster of 5 rows counts nearly a third as much as one of 500
_LEAST_CUT = 0.01  # of a point's edges: all cuts below this are equally clean
_LIKELIHOOD = 2.0
_SILHOUETTE = 9.0
_COLLAPSE = 5.0
_SCORED_POINTS = 5000


def misfit(cloud: Cloud, labels: Ints, k: int) -> float:
    """The log conductance, less the reward for compact clusters.

    A gap between clusters of any shape decides, since it changes the conductance many times over.
    Where there is none, compactness does: a Gaussian mixture's likelihood, or in wide data, where
    no covariance can be estimated, the silhouette.
    """
    if cloud.is_wide:
        # One cluster of nearly all rows, beside a few crowds of near copies, has a fine silhouette.
        collapse = imbalance(labels, k) / math.log(max(k, 2))
        compactness = _SILHOUETTE * silhouette(cloud, labels, k) - _COLLAPSE * collapse**2
    else:
        compactness = _LIKELIHOOD * _likelihood(cloud, labels, k)
    return log_conductance(cloud, labels, k, _LEAST_CUT) - compactness


def log_conductance(cloud: Cloud, labels: Ints, k: int, least_cut: float) -> float:
    """Of the mean share of a cluster's edges that leave it. An empty cluster's share is 1."""
    edges = cloud.edge_list
    starts = labels[edges.row]
    cuts = np.bincount(starts, edges.data * (starts != labels[edges.col]), k)
    volumes = np.bincount(labels, cloud.degrees, k)
    floor = least_cut * cloud.degrees.mean()
    weights = np.bincount(labels, minlength=k).clip(min=1) ** _SIZE_POWER
    return float(np.log(np.average((cuts + floor) / (volumes + floor), weights=weights)))


def silhouette(cloud: Cloud, labels: Ints, k: int) -> float:
    """By squared distances to the centres, where a point is left out of its own."""
    sizes = np.bincount(labels, minlength=k)
    chosen = _scored(cloud)
    squares = squared_distances(cloud.points[chosen], means(cloud.points, labels, k))
    own = np.arange(len(squares)), labels[chosen]
    size = sizes[labels[chosen]]
    inside = squares[own] * (size / np.maximum(size - 1, 1)) ** 2
    squares[own] = squares[:, sizes == 0] = np.finfo(np.float32).max
    outside = squares.min(1).astype(np.float64)
    widths = (outside - inside) / np.maximum(inside, outside).clip(min=1e-12)
    return float(np.mean(widths * (size > 1) * (np.count_nonzero(sizes) > 1)))


def imbalance(labels: Ints, k: int) -> float:
    """The divergence of the clusters' shares from equal ones."""
    shares: NDArray[np.float64] = np.bincount(labels) / len(labels)
    shares = shares[shares > 0]
    return float(shares @ np.log(k * shares))


def _likelihood(cloud: Cloud, labels: Ints, k: int) -> float:
    chosen = _scored(cloud)
    weights = one_hot(labels[chosen], k)
    logits = full_logits(cloud.points[chosen], weights, cloud.grain)
    logits += np.log(weights.mean(0) + 1e-12)
    return float(logsumexp(logits, axis=1).mean())


def _scored(cloud: Cloud) -> Ints | slice:
    return slice(None) if len(cloud) <= _SCORED_POINTS else cloud.shuffled[:_SCORED_POINTS]
