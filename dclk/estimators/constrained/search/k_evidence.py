"""The evidence for each number of clusters, from the data and from the statements."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from dclk.estimators.constrained.folds import Folds
from dclk.estimators.constrained.search.candidates import FULL, cut_all
from dclk.estimators.constrained.search.cloud import Ints
from dclk.estimators.constrained.search.criterion import log_conductance, silhouette
from dclk.estimators.constrained.search.mixtures import refine
from dclk.estimators.constrained.search.pool import nats_for_misfit
from dclk.estimators.constrained.search.proposals import Proposals
from dclk.estimators.constrained.search.statements.chance import Chance
from dclk.estimators.constrained.search.statements.factors import Factors

Evidence = dict[str, float]

_EVERY_K = 20  # up to which each k is tried
_STEP = 1.12  # between the larger ones, at first
_LEAST_CUT = 0.3  # of a point's edges: a gap that narrow is as likely chance
_PARSIMONY = 0.05  # or where there is no gap at all, chance would choose
_SILHOUETTE = 20.0
_CROWDING = 0.7  # what the silhouette gains from small clusters alone, for each sqrt(k / n)
_TRUST_IN_WIDE = 2.0  # where the evidence changes slowly with k, and a few statements are noisy
_LUCK = 2.0  # nats for each factor of e in k, which the best of many finer cuts gains by chance
_FLUKE = 8.0  # nats, that a must-link or two can be worth among the many clusters of wide data
_MERGING_FOLDS = 3


def weigh_counts(
    proposals: Proposals, factors: Factors | None, low: int, high: int
) -> list[Evidence]:
    """A record for each k that was tried, in order. A higher `score` is better."""
    trials = _Trials(proposals, factors)
    coarse = _spread(low, high)
    records = trials.weigh(coarse)
    place = int(np.argmax([record["score"] for record in records]))
    around = range(coarse[max(place - 1, 0)], coarse[min(place + 1, len(coarse) - 1)] + 1)
    fine = around[:: math.ceil(len(around) / _EVERY_K)]
    return trials.weigh(sorted({*coarse, *fine}))


def _spread(low: int, high: int) -> list[int]:
    counts = [low]
    while (last := counts[-1]) < high:
        counts.append(min(last + 1 if last < _EVERY_K else round(last * _STEP), high))
    return counts


class _Trials:
    def __init__(self, proposals: Proposals, factors: Factors | None) -> None:
        self.proposals = proposals
        self.cloud = proposals.cloud
        self.factors = factors
        self.chance = None if factors is None else Chance(factors, proposals.cloud)
        self._structures: dict[int, float] = {}
        self._costs: dict[int, float] = {}
        self._violations: dict[int, float] = {}
        self._conductances: dict[int, float] = {}

    def weigh(self, counts: list[int]) -> list[Evidence]:
        for k in counts:
            if k not in self._structures:
                self._try(k)
        nats = nats_for_misfit(abs(min(self._costs.values())))
        plainest = max(counts, key=self._structures.__getitem__)
        costs = {k: self._costs[k] + _LUCK * math.log(max(k / plainest, 1)) for k in counts}
        if self.factors is not None and self.cloud.is_wide:
            costs[plainest] -= _FLUKE
        return [
            {
                "k": k,
                "score": self._structures[k] - costs[k] / nats,
                "structure": self._structures[k],
                "violated": self._violations[k],
            }
            for k in counts
        ]

    def _try(self, k: int) -> None:
        cuts = list(self.proposals.cuts(k).values())
        self._structures[k] = self._structure(cuts, k)
        self._costs[k] = self._violations[k] = 0.0
        if (factors := self.factors) is not None and self.chance is not None:
            trials = [(labels, factors.satisfied(labels)) for labels in cuts + self._mix(k)]
            trials += self._merge(factors, k)
            self._costs[k] = min(self.chance.evidence_cost(*trial) for trial in trials)
            self._violations[k] = min(float(factors.weights @ ~holds) for _, holds in trials)

    def _mix(self, k: int) -> list[Ints]:
        """Where clusters touch, a mixture finds their border. A cut would need one more cluster."""
        if self.cloud.is_wide or k > _EVERY_K:
            return []
        start = self.proposals.hierarchies["Ward"].cut(k)
        return [] if start is None else [refine(self.cloud, start, k, FULL, None).argmax(1)]

    def _merge(self, factors: Factors, k: int) -> Iterator[tuple[Ints, NDArray[np.bool_]]]:
        """Finer cuts that the statements merge, and which of them hold where they had no say."""
        if not factors.links.nnz or self.cloud.is_wide:
            return
        folds, seen = self._folds
        for _, parts in cut_all(self.proposals, [2 * k + 2]):
            merged = [parts.merge(links, k) for links in seen]
            yield merged[0], folds.held_out(np.array(list(map(factors.satisfied, merged)))) > 0

    @cached_property
    def _folds(self) -> tuple[Folds, list[sparse.csr_array]]:
        """The same for every k, with the links that each fold sees."""
        factors = self.factors
        assert factors is not None
        folds = Folds(factors.circuits, self.proposals.seed, _MERGING_FOLDS)
        return folds, [factors.links_of(folds.seen(fold)) for fold in range(_MERGING_FOLDS)]

    def _structure(self, cuts: list[Ints], k: int) -> float:
        cloud = self.cloud
        # The right k is the last before a cluster must be cut where there is no gap.
        jump = self._conductance(k + 1) - self._conductance(k) - math.log((k + 1) / k)
        if not cloud.is_wide:
            return jump - _PARSIMONY * math.log(k)
        widest = max(silhouette(cloud, labels, k) for labels in cuts)
        compactness = _SILHOUETTE * (widest - _CROWDING * math.sqrt(k / len(cloud)))
        return _TRUST_IN_WIDE * (jump + compactness)

    def _conductance(self, k: int) -> float:
        if k not in self._conductances:
            cuts = self.proposals.cuts(k).values()
            found = (log_conductance(self.cloud, labels, k, _LEAST_CUT) for labels in cuts)
            self._conductances[k] = min(found, default=0.0)
        return self._conductances[k]
