"""The candidate clusterings for one k, ranked by the data and the statements."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from dclk.estimators.constrained.search.cloud import Ints, members, one_hot
from dclk.estimators.constrained.search.criterion import misfit
from dclk.estimators.constrained.search.proposals import FEW_CLUSTERS, Proposals
from dclk.estimators.constrained.search.statements.chance import Chance
from dclk.estimators.constrained.search.statements.factors import Factors
from dclk.training.starts.numbering import Numbering

Losses = NDArray[np.float64]

_MISFIT_NATS = 1.5
_TELLING = 2.0  # nats for each cluster, at which the statements count half
_MOST_DOUBT = 3.0
_FLOOR = 0.01  # of the probability that is spread over all clusters
_BORDER = 0.25  # the share of a point's probabilities that follows its neighbours


@dataclass(eq=False)
class Candidate:
    method: str
    labels: Ints  # of the cloud's points
    misfit: float
    cost: float = 0.0  # of the statements, in nats
    optimism: float = 0.0  # how much more they would cost, had they not shaped it
    held_out: Losses | None = None  # each statement's loss, where it never saw that one
    trials: list[Ints] | None = None  # the labels without each fold of the seeds

    @property
    def is_init(self) -> bool:
        return self.method.endswith("init")


class Pool:
    def __init__(
        self,
        proposals: Proposals,
        factors: Factors | None,
        numbering: Numbering,
        strays: NDArray[np.bool_],
        tick: Callable[[], object],
    ) -> None:
        self.proposals = proposals
        self.cloud = proposals.cloud
        self.k = proposals.k
        self.factors = factors
        self.numbering = numbering
        self.strays = strays
        self.tick = tick
        self.candidates: list[Candidate] = []
        self._seen: set[tuple[bytes, float]] = set()

    def add(self, method: str, labels: Ints, bonus: float = 0.0) -> Candidate | None:
        """None if the same clusters are there already."""
        self.tick()
        _, firsts, places = np.unique(labels, return_index=True, return_inverse=True)
        if (key := (firsts[places].tobytes(), bonus)) in self._seen:
            return None
        self._seen.add(key)
        labels = self.renumber(labels)
        cost = 0.0 if self.factors is None else self.cost(labels, self.statement_losses(labels))
        own_misfit = misfit(self.cloud, labels, self.k) - bonus
        self.candidates.append(added := Candidate(method, labels, own_misfit, cost))
        return added

    def adopt(self, candidate: Candidate) -> None:
        """One that the data alone proposed."""
        assert self.factors is not None
        labels = self.renumber(candidate.labels)
        losses = self.statement_losses(labels)
        held_out = None if candidate.is_init else losses
        cost = self.cost(labels, losses)
        self.candidates.append(replace(candidate, labels=labels, cost=cost, held_out=held_out))

    @cached_property
    def information(self) -> float:
        """What the statements cost where nothing is known, in nats."""
        assert self.factors is not None
        chance = np.full((len(self.factors.points), self.k), 1 / self.k, np.float32)
        return self.factors.cost(self.factors.losses(chance))

    def losses(self) -> NDArray[np.float64]:
        """One for each candidate, in units of the misfit."""
        misfits = np.array([candidate.misfit for candidate in self.candidates])
        costs = np.array([candidate.cost + candidate.optimism for candidate in self.candidates])
        nats = nats_for_misfit(costs.min())
        if self.factors is not None and self.k > FEW_CLUSTERS:
            # Statements that touch few of many clusters say little about the rest.
            nats *= min(1 + _TELLING * self.k / max(self.information, 1), _MOST_DOUBT)
        return np.asarray(misfits + costs / nats)

    def ranked(self) -> list[Candidate]:
        """The best first, among those that leave the fewest clusters empty."""
        filled = [self.count_filled(candidate.labels) for candidate in self.candidates]
        return [self.candidates[place] for place in np.lexsort((self.losses(), -np.array(filled)))]

    def count_filled(self, labels: Ints) -> int:
        """A stray fills no cluster, nor does a lone point that a statement wants elsewhere."""
        sizes = np.bincount(labels[~self.strays], minlength=self.k)
        if self.factors is not None and (sizes == 1).any():
            contested = labels[self.factors.contested(labels)]
            sizes[contested[sizes[contested] == 1]] = 0
        return int(np.count_nonzero(sizes))

    def cost(self, labels: Ints, losses: Losses) -> float:
        assert self.factors is not None
        chance = self._chance
        # Rows that must move for the sums' sake will meet the other statements only by chance.
        upset = self.factors.share_to_move(labels) * self.information
        if not chance.favours_collapse:
            return upset + self.factors.cost(losses)
        others = upset + self.factors.cost(losses * ~chance.relative)
        relative = chance.cost(labels, np.exp(-losses), chance.relative)
        return others + relative + chance.windfall(labels)

    @cached_property
    def _chance(self) -> Chance:
        assert self.factors is not None
        return Chance(self.factors, self.cloud)

    def statement_losses(self, labels: Ints) -> Losses:
        """A point at a border may well belong with its neighbours."""
        assert self.factors is not None
        nearby = (self._nearby @ members(labels, self.k).T).toarray()
        soft = (1 - _BORDER) * one_hot(labels[self.factors.points], self.k) + _BORDER * nearby
        return self.factors.losses((1 - _FLOOR) * soft + _FLOOR / self.k)

    @cached_property
    def _nearby(self) -> sparse.csr_array:
        assert self.factors is not None
        return sparse.csr_array(self.cloud.walk[self.factors.points])

    def renumber(self, labels: Ints) -> Ints:
        if self.factors is None:
            return labels
        return self.numbering.numbers(labels[self.factors.point_of])[labels]


def nats_for_misfit(least_cost: float) -> float:
    """What the statements must gain to outweigh a unit of misfit.

    It grows with the chance variation of their cost, so that luck does not choose.
    """
    return _MISFIT_NATS * math.sqrt(1 + least_cost / 4)
