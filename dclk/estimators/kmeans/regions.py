"""Searches a few neighbouring clusters at a time, with the others as they are.

Among many clusters under capacities, what a change gains in one place is lost in the noise of
packing all the others again. Every statement that `Packed` knows binds cluster by cluster, so a
region is a small problem of the same kind (Gnägi and Baumann, 2021).
"""

from dataclasses import replace

import numpy as np

from dclk.estimators.kmeans.objectives import Objective
from dclk.estimators.kmeans.packing import Packed
from dclk.estimators.kmeans.search import Search
from dclk_compiler.solving.budget import Budget
from dclk_compiler.solving.problem import Floats, Ints

_FEWEST = 4  # clusters in a region
_MOST = 9
_CHANGES = (6, 30)  # that are tried in a region, in each pass
_GAIN = 1e-4  # the least share of a region's value that counts
_WORK_IN_A_STEP = 5e-4  # beside the packer's own, as is the next
_WORK_FOR_A_COST = 1e-8


class _Within:
    """An objective for some of the rows."""

    def __init__(self, whole: Objective, weights: Floats, rows: Ints) -> None:
        self.whole = whole
        self.weights = weights
        self.rows = rows
        self.is_smooth = whole.is_smooth
        self.n_candidates = min(whole.n_candidates, 16)

    def to_rows(self, rows: Ints) -> Floats:
        return self.whole.to_rows(self.rows[rows])[self.rows]

    def to_centres(self, labels: Ints, weights: Floats, k: int) -> Floats:
        all_labels = np.full(len(self.weights), -1)
        all_labels[self.rows] = labels
        all_weights = self.weights.copy()
        all_weights[self.rows] = weights
        return self.whole.to_centres(all_labels, all_weights, k)[self.rows]


def improve_regions(search: Search, packed: Packed, budget: Budget) -> None:
    """Keep better labels in the search, if its best ones fit."""
    if search.costs.k <= _FEWEST or search.best.rank[:2] != (0, False) or packed.owners is not None:
        return
    for n_changes in _CHANGES:
        search.keep(packed.priced(_one_pass(search, packed, n_changes, budget)))


def _one_pass(search: Search, packed: Packed, n_changes: int, budget: Budget) -> Ints:
    """Each cluster is the middle of a region once, and again whenever it has changed."""
    k = search.costs.k
    labels = search.best.labels.copy()
    centres = search.centres_of(labels)
    waiting = search.rng.permutation(k).tolist()
    while waiting and budget.left:
        middle = waiting.pop(0)
        count = search.rng.integers(_FEWEST, min(_MOST, k - 1) + 1)
        remoteness = centres[labels == middle].sum(0)
        clusters = np.sort(np.argsort(remoteness, kind="stable")[:count])
        rows = np.flatnonzero(np.isin(labels, clusters))
        if len(rows) <= count:
            continue
        own = clusters.searchsorted(labels[rows])
        region = packed.within(rows, clusters, budget)
        better = _search_region(search, region, rows, own, n_changes)
        if better is not None:
            labels[rows] = clusters[better]
            centres = search.centres_of(labels)
            budget.spend(_WORK_FOR_A_COST * centres.size)
            waiting += [cluster for cluster in clusters.tolist() if cluster not in waiting]
    return labels


def _search_region(
    whole: Search, packed: Packed, rows: Ints, labels: Ints, n_changes: int
) -> Ints | None:
    """Better labels for these rows, if any are found."""
    weights = whole.costs.weights
    objective = _Within(whole.costs.objective, weights, rows)
    costs = replace(whole.costs, objective=objective, weights=weights[rows], k=packed.k)
    search = Search(costs, packed, whole.max_iter, whole.rng)
    search.keep(packed.priced(labels))
    earlier = search.best.value
    search.descend(search.centres_of(labels))
    search.shake(n_changes)
    packed.account.spend(
        search.n_steps * (_WORK_IN_A_STEP + _WORK_FOR_A_COST * len(weights) * packed.k)
    )
    whole.count(search.n_steps)
    return search.best.labels if search.best.value < (1 - _GAIN) * earlier else None
