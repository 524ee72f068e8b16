"""Fills a pool with candidates: those that the data proposes, and those that statements shape."""

from collections.abc import Iterator, Sequence

import numpy as np

from dclk.estimators.constrained.folds import FOLDS, Folds
from dclk.estimators.constrained.search.cloud import Ints, align
from dclk.estimators.constrained.search.merging import Parts
from dclk.estimators.constrained.search.mixtures import Mixture, refine
from dclk.estimators.constrained.search.pool import Candidate, Losses, Pool
from dclk.estimators.constrained.search.proposals import FEW_CLUSTERS, Proposals
from dclk.estimators.constrained.search.spreading import Seeds
from dclk.estimators.constrained.search.statements.factors import Factors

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
# Also for the mixtures that start there. What grows from seeds misses held-out ones most.
_BONUSES = {"init": 0.6, "spread": 1.0, "seeded k-means": 1.0}
_MERGED_BONUS = -0.7  # they are many, and one would win each near tie by luck
_FREEDOM = 2.0  # nats for each cluster, that a candidate can gain by bending to the statements
_MERGING_FOLDS = 5


def add_plain(pool: Pool, init: Ints | None) -> None:
    starts = pool.proposals.cuts(pool.k) | pool.proposals.partitions(pool.k)
    for method, labels in starts.items():
        pool.add(method, labels)
    for mixture in _mixtures(pool):
        for start in (name for name in _STARTS[mixture] if name in starts):
            labels = _refine(pool, mixture, starts[start], None)
            starts[_name(mixture, start)] = labels
            _add_mixture(pool, mixture, start, labels)
    if init is not None:
        pool.add("init", init, _BONUSES["init"])
        _add_mixture(pool, ROUND, "init", _refine(pool, ROUND, init, None))


class Shaping:
    """A candidate can be bent to suit any few statements, so each also gets its `optimism`."""

    def __init__(self, pool: Pool, factors: Factors) -> None:
        self.pool = pool
        self.factors = factors
        self.k = k = pool.k
        self.finer = k + 1 + k // 4, 2 * k + 2, 3 * k + 12  # numbers of parts, to be merged
        self.seeds: Seeds | None = None  # if the statements are like partial labels
        if factors.links.nnz:
            seeds = Seeds(pool.cloud, factors.links, pool.proposals.seed)
            self.seeds = seeds if seeds.are_like_labels(k, self.finer[-1]) else None

    def add_all(self, refined: int) -> None:
        """Each mixture starts from the `refined` best candidates so far, and from the init."""
        if self.seeds:
            self._add_seeded(self.seeds)
        elif self.factors.links.nnz:
            self._add_merged()
        for mixture in _mixtures(self.pool):
            init = [candidate for candidate in self.pool.candidates if candidate.method == "init"]
            for start in dict.fromkeys([*self.pool.ranked()[:refined], *init]):
                self._add_refined(mixture, start)

    def _add_merged(self) -> None:
        pool = self.pool
        folds = Folds(self.factors.circuits, pool.proposals.seed, _MERGING_FOLDS)
        seen = [self.factors.links_of(folds.seen(fold)) for fold in range(_MERGING_FOLDS)]
        for method, parts in cut_all(pool.proposals, self.finer):
            if merged := pool.add(method, parts.merge(self.factors.links, self.k), _MERGED_BONUS):
                trials = (pool.renumber(parts.merge(links, self.k)) for links in seen)
                losses = np.array(list(map(pool.statement_losses, trials)))
                self._charge(merged, merged.labels, folds.held_out(losses))

    def _add_seeded(self, seeds: Seeds) -> None:
        seen = list(map(seeds.links_without, seeds.folds))
        for method, parts in cut_all(self.pool.proposals, self.finer):
            if merged := self.pool.add(method, parts.merge(seeds.links, self.k), _MERGED_BONUS):
                self._hold_out(seeds, merged, [parts.merge(links, self.k) for links in seen])
        for method, grow in (("spread", seeds.spread), ("seeded k-means", seeds.k_means)):
            if grown := self.pool.add(method, grow(self.k), _BONUSES[method]):
                self._hold_out(seeds, grown, [grow(self.k, held) for held in seeds.folds])

    def _add_refined(self, mixture: Mixture, start: Candidate) -> None:
        pool = self.pool
        labels = _refine(pool, mixture, start.labels, self.factors)
        if (refined := _add_mixture(pool, mixture, start.method, labels)) is None:
            return
        if self.seeds is None:
            doubt = _FREEDOM * self.k / (pool.information + _FREEDOM * self.k)
            refined.optimism = start.optimism + doubt * max(start.cost - refined.cost, 0)
            return
        starts = start.trials or [start.labels] * FOLDS
        trials = [
            _refine(pool, mixture, own, self.factors.unheard_by(held))
            for own, held in zip(starts, self.seeds.folds, strict=True)
        ]
        self._hold_out(self.seeds, refined, trials)

    def _hold_out(self, seeds: Seeds, candidate: Candidate, trials: list[Ints]) -> None:
        """`trials` are its labels without each fold of the seeds."""
        candidate.trials = [align(trial, candidate.labels, self.k) for trial in trials]
        unseen = candidate.labels.copy()
        for held, trial in zip(seeds.folds, candidate.trials, strict=True):
            unseen[held] = trial[held]
        self._charge(candidate, unseen, self.pool.statement_losses(unseen))

    def _charge(self, candidate: Candidate, labels: Ints, held_out: Losses) -> None:
        candidate.held_out = held_out
        candidate.optimism = max(self.pool.cost(labels, held_out) - candidate.cost, 0)


def _mixtures(pool: Pool) -> list[Mixture]:
    if not pool.cloud.is_wide:
        return [ROUND, FULL, EVEN]
    return [ROUND, EVEN, GRAPH, *[DIFFUSION] * (pool.k <= FEW_CLUSTERS)]


def _refine(pool: Pool, mixture: Mixture, labels: Ints, factors: Factors | None) -> Ints:
    cloud = pool.proposals.diffused if mixture is DIFFUSION else pool.cloud
    return np.asarray(refine(cloud, labels, pool.k, mixture, factors).argmax(1))


def _add_mixture(pool: Pool, mixture: Mixture, start: str, labels: Ints) -> Candidate | None:
    bonus = mixture.even * _EVEN_BONUS[pool.cloud.is_wide] + _BONUSES.get(start, 0.0)
    return pool.add(_name(mixture, start), labels, bonus)


def _name(mixture: Mixture, start: str) -> str:
    return f"{mixture.name} from {start}"


def cut_all(proposals: Proposals, counts: Sequence[int]) -> Iterator[tuple[str, Parts]]:
    """Cuts of the hierarchies into so many parts, for the statements to merge."""
    for name, tree in proposals.hierarchies.items():
        for count in counts if name != "single linkage" else ():
            if (labels := tree.cut(count)) is not None:
                yield f"{name}, merged from {count}", Parts(proposals.cloud, labels)
