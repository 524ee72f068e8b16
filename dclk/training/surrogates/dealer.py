"""How likely statements are by chance, which deals each row to a cluster by the same shares."""

from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray

from dclk.training.surrogates.choice import is_of_kind, is_weighted_sum
from dclk.training.surrogates.sum_table import Floats, SumTable, tail_losses
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.loss.expert_loss import ExpertLoss


class Dealer:
    """All rows are alike to chance, so one statement of each shape is scored."""

    def __init__(self, circuits: Circuits) -> None:
        self.k = circuits.n_clusters
        _, firsts, shape_of = np.unique(circuits.shape_of, True, True)
        order = np.argsort(firsts)
        self._place_of = order.argsort()[shape_of]
        examples = circuits.take(firsts[order])
        self._is_sum = is_of_kind(examples, is_weighted_sum)
        self._sums = SumTable.of(examples, np.flatnonzero(self._is_sum), circuits.min_rows)
        self._totals = self._sums.terms.sum(axis=1)
        self._squares = self._sums.squares.sum(axis=1)
        others = with_private_rows(examples.take(np.flatnonzero(~self._is_sum)))
        self._expert = ExpertLoss(replace(others, confidences=np.ones(len(others))), "none")

    def losses(self, shares: Floats) -> NDArray[np.float64]:
        """Each statement's, as a hard one of weight 1. Clusters beyond the shares are empty."""
        losses = np.empty(len(self._is_sum))
        if n_slots := len(self._expert.circuits.rows):
            dealt = torch.from_numpy(np.pad(shares, (0, self.k - len(shares))))
            losses[~self._is_sum] = self._expert(dealt.expand(n_slots, -1)).numpy()
        variances = np.outer(self._squares, shares * (1 - shares))
        excesses = self._sums.excesses(np.outer(self._totals, shares))
        # The sum of an empty cluster is certain.
        tails = np.where((shares == 0) & (excesses < 0), 0, tail_losses(excesses, variances)[0])
        losses[self._is_sum] = self._sums.by_statement(tails)
        return losses[self._place_of]


def with_private_rows(circuits: Circuits) -> Circuits:
    """Each slot is a row of its own, and each weight is 1."""
    slots = np.arange(len(circuits.rows), dtype=np.int32)
    weights = np.ones(len(circuits))
    return replace(circuits, rows=slots, n_points=len(slots), ids=None, joint=None, weights=weights)
