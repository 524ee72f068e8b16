"""The unsupervised terms. Soft assignments are (rows, k), or (rows, k, heads) for one loss each."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dclk.training.starts.numbering import Numbering, without_sums
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.formula import Size, Sum
from dclk_runtime.circuits.measures import MEASURES
from dclk_runtime.circuits.sums import values_of
from dclk_runtime.devices import move_tensor
from dclk_runtime.loss.expert_loss import ExpertLoss

_TINY = 1e-8
_TIGHT = 1.5  # a bound within this factor of the mean total of a cluster
_COLLAPSED = 5.0  # the log odds of the one cluster, in a model that has collapsed


def neighbour_loss(own: Tensor, near: Tensor) -> Tensor:
    """Minus the mean log of the chance that a row and its neighbour share a cluster (Eq. 14)."""
    return -((own * near).sum(1) + _TINY).log().mean(0)


def confidence(assignments: Tensor) -> Tensor:
    """The mean of the second paper's Eq. 4: 1 for one-hot rows, and 1/k for uniform ones."""
    return assignments.square().sum(1).mean(0)


@dataclass(frozen=True, eq=False)
class Balance:
    """The most equal clusters that hard bounds on all rows allow.

    Under a tight `total`, and no `size`, they are equal in that total and not in their rows.
    """

    shares: Tensor | None = None  # (k, 1), unless they are equal
    masses: Tensor | None = None  # (n,), on the CPU, unless each row counts alike

    @classmethod
    def of(cls, circuits: Circuits | None, n_rows: int, device: torch.device) -> Self:
        if not circuits or not (loads := list(_loads(circuits, n_rows))):
            return cls()
        k = circuits.n_clusters
        masses = max(loads, key=lambda load: isinstance(load[0], Size))[1]
        whole = masses.sum()
        lows = np.zeros(k)
        highs = np.full(k, whole)
        for formula in (formula for formula, own in loads if np.array_equal(own, masses)):
            bounded = slice(None) if formula.cluster is None else formula.cluster
            lows[bounded] = np.maximum(lows[bounded], formula.low)
            highs[bounded] = np.minimum(highs[bounded], formula.high)
        levels = np.unique([lows, highs])
        totals = [np.clip(level, lows, highs).sum() for level in levels]
        sums = np.clip(np.interp(whole, totals, levels), lows, highs).clip(min=masses.mean() / 2)
        shares = torch.tensor(sums / sums.sum(), dtype=torch.float32, device=device)[:, None]
        relative = torch.from_numpy((masses / masses.mean()).astype(np.float32))
        return cls(shares if np.ptp(sums) else None, relative if np.ptp(masses) else None)

    def imbalance(self, assignments: Tensor, rows: Tensor | slice = slice(None)) -> Tensor:
        """The divergence of the clusters' shares from the expected ones, among these rows.

        For equal shares this is the entropy term of Eq. 14, shifted so that its least value is 0.
        """
        if self.masses is None:
            shares = assignments.mean(0)
        else:
            masses = move_tensor(self.masses[rows], assignments.device) + _TINY
            shares = torch.tensordot(masses / masses.sum(), assignments, 1)
        ratios = shares * len(shares) if self.shares is None else shares / self.shares
        return (shares * (ratios + _TINY).log()).sum(0)


def _loads(circuits: Circuits, n_rows: int) -> Iterator[tuple[Sum, NDArray[np.float64]]]:
    """The hard sums on all rows that say how large clusters are, each with its rows' values."""
    is_on_all = (circuits.confidences == 1) & (np.diff(circuits.offsets) == n_rows)
    for shape, _, table in circuits.tables(np.flatnonzero(is_on_all)):
        formula = shape.formula
        if isinstance(formula, Sum) and _sets_sizes(formula, circuits.n_clusters):
            for rows in table:
                yield formula, values_of(formula)[rows.argsort()]


def _sets_sizes(formula: Sum, k: int) -> bool:
    values = values_of(formula)
    if MEASURES[formula.word].is_average or values.min() < 0 or not values.any():
        return False
    usual = values.sum() / k
    is_tight = formula.high < _TIGHT * usual or formula.low > usual / _TIGHT
    return bool(is_tight) or isinstance(formula, Size)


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
    batch = without_sums(expert)
    by_chance, collapsed = expert(logits=logits[:, batch.points], batch=batch).tolist()
    # Near equal shares, a must-link's chance grows twice as fast as the divergence.
    return float(2 * max(by_chance - collapsed, 0) / math.log(k))
