"""The unsupervised terms. Soft assignments are (rows, k), or (rows, k, heads) for one loss each."""

import math

import numpy as np
import torch
from torch import Tensor

from dclk.training.starts.numbering import Numbering, without_sizes
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.shapes import Tally
from dclk_runtime.loss.expert_loss import ExpertLoss

_TINY = 1e-8
_COLLAPSED = 5.0  # the log odds of the one cluster, in a model that has collapsed


def neighbour_loss(own: Tensor, near: Tensor) -> Tensor:
    """Minus the mean log of the chance that a row and its neighbour share a cluster (Eq. 14)."""
    return -((own * near).sum(1) + _TINY).log().mean(0)


def confidence(assignments: Tensor) -> Tensor:
    """The mean of the second paper's Eq. 4: 1 for one-hot rows, and 1/k for uniform ones."""
    return assignments.square().sum(1).mean(0)


def imbalance(assignments: Tensor, expected: Tensor | None = None) -> Tensor:
    """The divergence of the clusters' shares from the expected ones, or else from equal ones.

    For equal shares this is the entropy term of Eq. 14, shifted so that its least value is 0.
    """
    shares = assignments.mean(0)
    ratios = shares * len(shares) if expected is None else shares / expected
    return (shares * (ratios + _TINY).log()).sum(0)


def expected_shares(circuits: Circuits | None, n_rows: int, device: torch.device) -> Tensor | None:
    """The most equal shares, (k, 1), that hard bounds on all rows allow. None if they are equal."""
    if not circuits:
        return None
    lows = np.zeros(circuits.n_clusters)
    highs = np.full(circuits.n_clusters, n_rows)
    for number in np.unique(circuits.shape_of[circuits.confidences == 1]):
        shape = circuits.shapes[number]
        if isinstance(shape.form, Tally) and shape.n_slots == n_rows:
            lows = np.maximum(lows, shape.form.lows)
            highs = np.minimum(highs, shape.form.highs)
    levels = np.unique([lows, highs])
    totals = [np.clip(level, lows, highs).sum() for level in levels]
    sizes = np.clip(np.interp(n_rows, totals, levels), lows, highs).clip(min=0.5)
    if np.ptp(sizes) == 0:
        return None
    return torch.tensor(sizes / sizes.sum(), dtype=torch.float32, device=device)[:, None]


def lure_of_collapse(circuits: Circuits | None, n_rows: int) -> float:
    """The weight of `imbalance` that cancels what the statements gain from one single cluster.

    Must-links, triplets and spans all hold there. A few cannot-links make this 0.
    """
    if not circuits or (k := circuits.n_clusters) == 1:
        return 0.0
    logits = torch.zeros(2, n_rows, k, dtype=torch.float32, device="cpu")
    wishes = Numbering(circuits, n_rows, k).wishes
    favourite = 0 if wishes is None else int(wishes.sum(axis=0).argmax())
    logits[1, :, favourite] = _COLLAPSED + math.log(k)
    expert = ExpertLoss(circuits)
    batch = without_sizes(expert)
    by_chance, collapsed = expert(logits=logits[:, batch.points], batch=batch).tolist()
    # Near equal shares, a must-link's chance grows twice as fast as the divergence.
    return float(2 * max(by_chance - collapsed, 0) / math.log(k))
