"""What statements say beyond chance, where chance deals the rows to clusters by their sizes."""

from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray

from dclk.estimators.constrained.search.cloud import Floats, Ints
from dclk.estimators.constrained.search.factors import Factors, with_private_rows
from dclk_runtime.circuits.formula import In, Size, atoms
from dclk_runtime.loss.expert_loss import ExpertLoss

Holds = NDArray[np.bool_] | NDArray[np.float64]  # for each statement, whether or how likely

_ERROR_RATES = np.geomspace(0.01, 1, 15)[:, None]
_MOST_NATS = 12.0  # that one statement can be worth
_COLLAPSED = 0.99  # the share of the one cluster


class Chance:
    def __init__(self, factors: Factors) -> None:
        circuits = factors.circuits
        self.weights = circuits.weights
        self.k = circuits.n_clusters
        _, firsts, shape_of = np.unique(circuits.shape_of, True, True)
        order = np.argsort(firsts)
        self._place_of = order.argsort()[shape_of]
        one_of_each = replace(circuits.take(firsts[order]), confidences=np.ones(len(firsts)))
        self._expert = ExpertLoss(with_private_rows(one_of_each), "none")

        formulas = (shape.formula for shape in circuits.shapes)
        names = [any(isinstance(atom, In | Size) for atom in atoms(each)) for each in formulas]
        # The narrow statements that name neither a cluster nor a size.
        self.relative = factors.narrow & ~np.array(names)[circuits.shape_of]
        equal = np.full(self.k, 1 / self.k, np.float32)
        collapsed = (1 - _COLLAPSED) * equal + _COLLAPSED * (np.arange(self.k) == 0)
        self._cost_if_equal = self._cost_of_dealing(self._chances(equal))
        # Must-links, triplets and spans all hold in one cluster. A few cannot-links end that.
        self.favours_collapse = (
            self._cost_of_dealing(self._chances(collapsed)) < self._cost_if_equal
        )

    def cost(self, labels: Ints, holds: Holds, counted: NDArray[np.bool_]) -> float:
        """In nats, if each counted statement follows the labels or else, at a learnt rate, chance.

        A must-link is less likely by chance among more clusters, so a k too large pays for each
        that it violates. Where collapse is favoured, few or unequal clusters gain nothing by that.
        """
        chances = self._chances(np.asarray(np.bincount(labels) / len(labels)))
        likelihoods = (1 - _ERROR_RATES) * holds + _ERROR_RATES * chances
        cost = float((-np.log(likelihoods) @ (self.weights * counted)).min())
        windfall = max(self._cost_if_equal - self._cost_of_dealing(chances), 0)
        return cost + self.favours_collapse * windfall

    def _chances(self, shares: Floats) -> NDArray[np.float64]:
        """That each statement holds."""
        dealt = torch.from_numpy(np.pad(shares, (0, self.k - len(shares))).astype(np.float32))
        losses = self._expert(dealt.expand(len(self._expert.circuits.rows), -1)).double().numpy()
        return np.asarray(np.exp(-np.minimum(losses[self._place_of], _MOST_NATS)))

    def _cost_of_dealing(self, chances: NDArray[np.float64]) -> float:
        return float((self.weights * self.relative) @ -np.log(chances))
