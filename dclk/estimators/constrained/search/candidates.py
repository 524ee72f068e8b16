"""Gathers candidate clusterings for one k, and ranks them by the data and the statements."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from dclk.estimators.constrained.folds import FOLDS, Folds
from dclk.estimators.constrained.search.chance import Chance
from dclk.estimators.constrained.search.cloud import Ints, align, members, one_hot
from dclk.estimators.constrained.search.criterion import misfit
from dclk.estimators.constrained.search.factors import Factors
from dclk.estimators.constrained.search.merging import Parts
from dclk.estimators.constrained.search.mixtures import Mixture, refine
from dclk.estimators.constrained.search.proposals import FEW_CLUSTERS, Proposals
from dclk.estimators.constrained.search.spreading import Seeds
from dclk.training.starts.numbering import Numbering

Losses = NDArray[np.float64]

ROUND = Mixture("round")
FULL = Mixture("full")
EVEN = Mixture("round", even=True)
GRAPH = Mixture("graph", even=True)
DIFFUSION = Mixture("diffusion", even=True)

# The candidates that each mixture starts from.
_STARTS = {
    ROUND: ("average linkage", "Ward"),
    FULL: ("Ward", "k-means", "Genie 0.5"),
    EVEN: ("Ward", "k-means"),
    GRAPH: (f"{EVEN.name} from Ward", "diffusion"),
    DIFFUSION: ("Ward", "spectral"),
}
# Overlapping clusters never look as even as they are. So equal sizes get this head start.
_EVEN_BONUS = {True: 0.85, False: 0.3}  # by whether the data is wide
# Also for the mixtures that start there. A spread heeds no border, and misses held-out seeds most.
_BONUSES = {"init": 0.6, "spread": 1.0}
_MISFIT_NATS = 1.5
_FLOOR = 0.01  # of the probability that is spread over all clusters
_FREEDOM = 2.0  # nats for each cluster, that a candidate can gain by bending to the statements
_BORDER = 0.25  # the share of a point's probabilities that follows its neighbours
_MERGING_FOLDS = 5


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

    def add_plain(self, init: Ints | None) -> None:
        """Those that the data alone proposes."""
        starts = self.proposals.cuts(self.k) | self.proposals.partitions(self.k)
        for method, labels in starts.items():
            self._add(method, labels)
        for mixture in self._mixtures():
            for method in (name for name in _STARTS[mixture] if name in starts):
                name, labels = self._add_refined(mixture, Candidate(method, starts[method], 0.0))
                starts[name] = labels
        if init is not None:
            self._add("init", init, _BONUSES["init"])
            self._add_refined(ROUND, Candidate("init", init, 0.0))

    def add_fitted(self, refined: int) -> None:
        """Those that the statements shape. Each mixture starts from so many of the best."""
        self._add_merged()
        seeds = self._seeds
        if seeds and (spread := self._add("spread", seeds.spread(self.k), _BONUSES["spread"])):
            self._hold_seeds_out(spread, [seeds.spread(self.k, held) for held in seeds.folds])
        for mixture in self._mixtures():
            init = [candidate for candidate in self.candidates if candidate.method == "init"]
            for start in dict.fromkeys([*self.ranked()[:refined], *init]):
                self._add_refined(mixture, start)

    def adopt(self, candidate: Candidate) -> None:
        """One that the data alone proposed."""
        assert self.factors is not None
        labels = self._renumber(candidate.labels)
        losses = self._statement_losses(labels)
        held_out = None if candidate.is_init else losses
        cost = self._cost(labels, losses)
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
        return np.asarray(misfits + costs / nats_for_misfit(costs.min()))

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

    def _mixtures(self) -> list[Mixture]:
        if not self.cloud.is_wide:
            return [ROUND, FULL, EVEN]
        return [ROUND, EVEN, GRAPH, *[DIFFUSION] * (self.k <= FEW_CLUSTERS)]

    def _add(self, method: str, labels: Ints, bonus: float = 0.0) -> Candidate | None:
        """None if the same clusters are there already."""
        self.tick()
        _, firsts, places = np.unique(labels, return_index=True, return_inverse=True)
        if (key := (firsts[places].tobytes(), bonus)) in self._seen:
            return None
        self._seen.add(key)
        labels = self._renumber(labels)
        cost = 0.0 if self.factors is None else self._cost(labels, self._statement_losses(labels))
        own_misfit = misfit(self.cloud, labels, self.k) - bonus
        self.candidates.append(added := Candidate(method, labels, own_misfit, cost))
        return added

    def _add_merged(self) -> None:
        """Many parts can be merged to suit any few statements. So held-out ones give the cost."""
        assert self.factors is not None
        factors = self.factors
        if seeds := self._seeds:
            seen = list(map(seeds.links_without, seeds.folds))
        else:
            folds = Folds(factors.circuits, self.proposals.seed, _MERGING_FOLDS)
            seen = [factors.links_of(folds.seen(fold)) for fold in range(_MERGING_FOLDS)]
        for method, parts in cut_all(self.proposals, self._finer if factors.links.nnz else ()):
            if not (merged := self._add(method, parts.merge(factors.links, self.k))):
                continue
            trials = [parts.merge(links, self.k) for links in seen]
            if seeds:
                self._hold_seeds_out(merged, trials)
                continue
            losses = [self._statement_losses(self._renumber(trial)) for trial in trials]
            merged.held_out = folds.held_out(np.array(losses))
            merged.optimism = max(self._cost(merged.labels, merged.held_out) - merged.cost, 0)

    @property
    def _finer(self) -> tuple[int, ...]:
        """The numbers of parts that are merged."""
        return self.k + 1 + self.k // 4, 2 * self.k + 2, 3 * self.k + 12

    @cached_property
    def _seeds(self) -> Seeds | None:
        """If the statements are like partial labels of every cluster."""
        if self.factors is None or not self.factors.links.nnz:
            return None
        seeds = Seeds(self.cloud, self.factors.links, self.proposals.seed)
        return seeds if self.k <= seeds.count <= self._finer[-1] else None

    def _hold_seeds_out(self, candidate: Candidate, trials: list[Ints]) -> None:
        assert self._seeds is not None
        candidate.trials = [align(trial, candidate.labels, self.k) for trial in trials]
        unseen = candidate.labels.copy()
        for held, trial in zip(self._seeds.folds, candidate.trials, strict=True):
            unseen[held] = trial[held]
        candidate.held_out = self._statement_losses(unseen)
        candidate.optimism = max(self._cost(unseen, candidate.held_out) - candidate.cost, 0)

    def _add_refined(self, mixture: Mixture, start: Candidate) -> tuple[str, Ints]:
        cloud = self.proposals.diffused if mixture is DIFFUSION else self.cloud
        labels = refine(cloud, start.labels, self.k, mixture, self.factors).argmax(1)
        bonus = mixture.even * _EVEN_BONUS[self.cloud.is_wide]
        bonus += _BONUSES.get(start.method, 0.0)
        method = f"{mixture.name} from {start.method}"
        refined = self._add(method, labels, bonus)
        if refined is None or self.factors is None:
            return method, labels
        if self._seeds is not None:
            starts = start.trials or [start.labels] * FOLDS
            deaf = map(self.factors.unheard_by, self._seeds.folds)
            trials = [
                refine(cloud, own, self.k, mixture, factors).argmax(1)
                for own, factors in zip(starts, deaf, strict=True)
            ]
            self._hold_seeds_out(refined, trials)
        else:
            doubt = _FREEDOM * self.k / (self.information + _FREEDOM * self.k)
            refined.optimism = start.optimism + doubt * max(start.cost - refined.cost, 0)
        return method, labels

    def _cost(self, labels: Ints, losses: Losses) -> float:
        assert self.factors is not None
        chance = self._chance
        if not chance.favours_collapse:
            return self.factors.cost(losses)
        others = self.factors.cost(losses * ~chance.relative)
        return others + chance.cost(labels, np.exp(-losses), chance.relative)

    @cached_property
    def _chance(self) -> Chance:
        assert self.factors is not None
        return Chance(self.factors)

    def _statement_losses(self, labels: Ints) -> Losses:
        """A point at a border may well belong with its neighbours."""
        assert self.factors is not None
        nearby = (self._nearby @ members(labels, self.k).T).toarray()
        soft = (1 - _BORDER) * one_hot(labels[self.factors.points], self.k) + _BORDER * nearby
        return self.factors.losses((1 - _FLOOR) * soft + _FLOOR / self.k)

    @cached_property
    def _nearby(self) -> sparse.csr_array:
        assert self.factors is not None
        return sparse.csr_array(self.cloud.walk[self.factors.points])

    def _renumber(self, labels: Ints) -> Ints:
        if self.factors is None:
            return labels
        return self.numbering.numbers(labels[self.factors.point_of])[labels]


def nats_for_misfit(least_cost: float) -> float:
    """What the statements must gain to outweigh a unit of misfit.

    It grows with the chance variation of their cost, so that luck does not choose.
    """
    return _MISFIT_NATS * math.sqrt(1 + least_cost / 4)


def cut_all(proposals: Proposals, counts: Sequence[int]) -> Iterator[tuple[str, Parts]]:
    """Cuts of the hierarchies into so many parts, for the statements to merge."""
    for name, tree in proposals.hierarchies.items():
        for count in counts if name != "single linkage" else ():
            if (labels := tree.cut(count)) is not None:
                yield f"{name}, merged from {count}", Parts(proposals.cloud, labels)
