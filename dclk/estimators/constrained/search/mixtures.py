"""Gaussian mixtures with learnt sizes, fitted by EM, in which the statements are factors."""

from dataclasses import dataclass

import numpy as np

from dclk.estimators.constrained.search.cloud import (
    Cloud,
    Floats,
    Ints,
    one_hot,
    softmax,
    squared_distances,
)
from dclk.estimators.constrained.search.statements.factors import Factors

FULL_WIDTH = 16  # the leading components that a full covariance covers
_ROUNDS = 15
_SETTLED = 1e-3  # the mean change of a point's probabilities
_DIMENSIONS = 30  # the most that count as independent; with all, wide data would be certain at once
_NEIGHBOURS_SHARE = 0.6  # of a point's logits, in wide data
_WALK = 4  # steps
_SHARPNESS = 2.0  # of the clusters that walks reach, without which they would blur into one
_UNREACHED = 1e-4
_BALANCING_ROUNDS = 6
_PRICING_ROUNDS = 3
_MOST_BOOST = 10.0
_GAIN = 2.5  # of the messages against a mixture's logits, which are too sure of themselves


@dataclass(frozen=True)
class Mixture:
    """`shape` is "round", "full" for each cluster's own covariance, or one of two free shapes.

    "graph" is where short walks from a cluster's points lead, and "diffusion" is round in the
    diffusion map.
    """

    shape: str
    even: bool = False  # whether the clusters are held to equal sizes

    @property
    def name(self) -> str:
        return f"{'even ' * self.even}{self.shape} mixture"


def refine(cloud: Cloud, labels: Ints, k: int, mixture: Mixture, factors: Factors | None) -> Floats:
    """Each point's probabilities, (n, k), before it hears any statement but one on a whole set."""
    n = len(cloud)
    beliefs = weighted = one_hot(labels, k)
    offsets = np.zeros(k, np.float32)
    messages = None if factors is None else factors.silence(beliefs)
    for _ in range(_ROUNDS):
        logits = _log_densities(cloud, weighted, mixture.shape)
        if mixture.even:
            offsets += _balance(softmax(logits + offsets))
            logits += offsets
        else:
            logits += np.log(beliefs.sum(0) + 1)
        earlier = beliefs
        beliefs = weighted = own = softmax(logits)
        if factors is not None and messages is not None:
            messages = factors.pass_messages(logits / _GAIN, messages, _GAIN, _PRICING_ROUNDS)
            beliefs = softmax(logits + _GAIN * factors.gather(messages))
            # A row that the statements moved speaks for others like it, which nobody asked about.
            moved = np.maximum(beliefs - own, 0)
            weighted = beliefs + min(factors.rows_for_each, _MOST_BOOST) * moved
        if np.abs(beliefs - earlier).sum() < _SETTLED * n:
            break
    if factors is None or messages is None:
        return own
    return softmax(logits + _GAIN * factors.gather_wholes(messages))


def full_logits(points: Floats, weights: Floats, grain: float) -> Floats:
    """(n, k): log densities. A small cluster borrows most of its covariance from the others.

    No variance is below `grain`, or a column with few values would make any cut of it certain.
    """
    points = points[:, :FULL_WIDTH].astype(np.float64)
    d = points.shape[1]
    sizes = weights.sum(0, dtype=np.float64) + 1e-6
    centres = weights.T @ points / sizes[:, None]
    rows, columns = np.triu_indices(d)
    products = points[:, rows] * points[:, columns]
    scatters = np.empty((len(sizes), d, d))
    scatters[:, rows, columns] = scatters[:, columns, rows] = weights.T @ products
    scatters -= sizes[:, None, None] * centres[:, :, None] * centres[:, None, :]
    pooled = scatters.sum(0) / sizes.sum()
    covariances = (scatters + (d + 1) * pooled) / (sizes + d + 1)[:, None, None]
    covariances += grain * np.eye(d)

    precisions = np.linalg.inv(covariances)
    pulls = np.einsum("kij,kj->ki", precisions, centres)
    squares = products @ (precisions[:, rows, columns] * np.where(rows == columns, 1, 2)).T
    squares += (pulls * centres).sum(1) - 2 * points @ pulls.T
    return np.asarray(-(squares + np.linalg.slogdet(covariances)[1]) / 2, np.float32)


def _log_densities(cloud: Cloud, weights: Floats, shape: str) -> Floats:
    if shape == "full":
        return full_logits(cloud.points, weights, cloud.grain)
    return _walked(cloud, weights) if shape == "graph" else _round(cloud, weights)


def _walked(cloud: Cloud, weights: Floats) -> Floats:
    reached = weights / (weights.sum(0) + 1)
    for _ in range(_WALK):
        reached = cloud.walk @ reached
    shares = reached / reached.sum(1, keepdims=True).clip(min=1e-20)
    return np.asarray(_SHARPNESS * np.log(shares + _UNREACHED))


def _round(cloud: Cloud, weights: Floats) -> Floats:
    d = cloud.points.shape[1]
    sizes = weights.sum(0) + 1e-6
    squares = squared_distances(cloud.points, weights.T @ cloud.points / sizes[:, None])
    spread = max(float(np.vdot(squares, weights) / sizes.sum()), 1e-12)
    logits: Floats = squares * (-min(d, _DIMENSIONS) / (2 * spread))
    if d <= FULL_WIDTH:
        return logits
    return np.asarray((1 - _NEIGHBOURS_SHARE) * logits + _NEIGHBOURS_SHARE * (cloud.walk @ logits))


def _balance(beliefs: Floats) -> Floats:
    """What to add to each cluster's logits for equal sizes, by Sinkhorn's method."""
    n, k = beliefs.shape
    factors = np.ones(k, np.float32)
    for _ in range(_BALANCING_ROUNDS):
        factors = (n / k) / (beliefs.T @ (1 / (beliefs @ factors))).clip(min=1e-3)
    return np.asarray(np.log(factors / factors.mean()))
