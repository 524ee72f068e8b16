"""What statements say beyond chance, where chance deals the rows to clusters by their sizes."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy

from dclk.estimators.constrained.search.cloud import Cloud, Floats, Ints
from dclk.estimators.constrained.search.statements.factors import Factors
from dclk.training.surrogates.dealer import Dealer
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.formula import In, Sum, atoms
from dclk_runtime.circuits.kinds import kind_of

Holds = NDArray[np.bool_] | NDArray[np.float64]  # for each statement, whether or how likely

_ERROR_RATES = np.geomspace(0.01, 1, 15)[:, None]
_MOST_NATS = 12.0  # that one statement can be worth
_COLLAPSED = 0.99  # the share of the one cluster


class Chance:
    def __init__(self, factors: Factors, cloud: Cloud) -> None:
        circuits = factors.circuits
        self.weights = circuits.weights
        self.k = circuits.n_clusters
        self._dealer = Dealer(circuits)

        formulas = (shape.formula for shape in circuits.shapes)
        names = [any(isinstance(atom, In | Sum) for atom in atoms(each)) for each in formulas]
        # The narrow statements that name neither a cluster nor a sum.
        self.relative = factors.narrow & ~np.array(names)[circuits.shape_of]
        kinds = np.array([kind_of(shape.formula) for shape in circuits.shapes])[circuits.shape_of]
        self._must = kinds == "must-link"
        self._cannot = kinds == "cannot-link"
        # Rows at one address share a cluster whatever the sizes, so chance has no part in that.
        if len(links := np.flatnonzero(self._must & self.relative)):
            self.relative[links] = ~_are_neighbours(circuits.take(links), factors.point_of, cloud)
        equal = np.full(self.k, 1 / self.k, np.float32)
        collapsed = (1 - _COLLAPSED) * equal + _COLLAPSED * (np.arange(self.k) == 0)
        collapsed = collapsed.astype(np.float32)
        self._cost_if_equal = self._cost_of_dealing(self._chances(equal))
        # Must-links, triplets and spans all hold in one cluster. A few cannot-links end that.
        self.favours_collapse = (
            self._cost_of_dealing(self._chances(collapsed)) < self._cost_if_equal
        )

    def cost(self, labels: Ints, holds: Holds, counted: NDArray[np.bool_]) -> float:
        """In nats, if each counted statement follows the labels, or at a learnt rate, chance."""
        chances = self._chances(_shares(labels))
        likelihoods = (1 - _ERROR_RATES) * holds + _ERROR_RATES * chances
        return float((-np.log(likelihoods) @ (self.weights * counted)).min())

    def evidence_cost(self, labels: Ints, holds: NDArray[np.bool_]) -> float:
        """As `cost`, for comparing numbers of clusters. More of them must not win by chance alone.

        With both kinds of pair, what counts is how well sharing a cluster tells them apart. A lone
        kind of cannot-links counts only as far as more hold than chance would let.
        """
        must, cannot = self._must, self._cannot
        if not (must.any() and cannot.any()):
            by_chance = (self.weights * cannot) @ -np.log(self._chances(_shares(labels)))
            return self.cost(labels, holds, np.ones_like(holds)) - float(by_chance)
        together = np.where(must, holds, ~holds)
        counts = np.array(
            [
                [self.weights @ (kind & side) for kind in (must, cannot)]
                for side in (together, ~together)
            ]
        )
        if np.linalg.det(counts) < 0:  # worse than chance, which is no evidence either
            counts = counts.sum(0, keepdims=True)
        entropy = -xlogy(counts, counts / counts.sum(1, keepdims=True).clip(min=1e-300)).sum()
        return float(entropy) + self.cost(labels, holds, ~must & ~cannot)

    def windfall(self, labels: Ints) -> float:
        """What the statements gain, in nats, merely from these clusters being unequal."""
        return max(self._cost_if_equal - self._cost_of_dealing(self._chances(_shares(labels))), 0)

    def _chances(self, shares: Floats) -> NDArray[np.float64]:
        """That each statement holds."""
        return np.asarray(np.exp(-np.minimum(self._dealer.losses(shares), _MOST_NATS)))

    def _cost_of_dealing(self, chances: NDArray[np.float64]) -> float:
        return float((self.weights * self.relative) @ -np.log(chances))


def _are_neighbours(circuits: Circuits, point_of: Ints, cloud: Cloud) -> NDArray[np.bool_]:
    """For each statement, whether all its rows lie within its first row's neighbourhood."""
    points = point_of[circuits.rows]
    firsts = np.repeat(points[circuits.offsets[:-1]], np.diff(circuits.offsets))
    is_near = (points == firsts) | (cloud.neighbours[firsts] == points[:, None]).any(1)
    # A copy has the neighbours of the row that it equals, and is listed as that row.
    is_near |= (cloud.neighbours[firsts] == cloud.neighbours[points]).all(1)
    return np.asarray(np.logical_and.reduceat(is_near, circuits.offsets[:-1]))


def _shares(labels: Ints) -> Floats:
    return np.asarray(np.bincount(labels) / len(labels), np.float32)
