"""Spreads the groups that statements name over the graph, as label propagation spreads classes."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from dclk.estimators.constrained.folds import FOLDS
from dclk.estimators.constrained.search.cloud import Cloud, Ints, means
from dclk.estimators.constrained.search.hierarchies import nearest_of
from dclk.estimators.constrained.search.merging import Parts

_MOST_LONE = 0.15  # of the points
_STEPS = 20
_LLOYD_STEPS = 8
_ONWARD = 0.9  # the chance that a walk takes another step


class Seeds:
    """The points that `links` name, in the groups that must-links join them to.

    Partial labels make a few large groups. A point is then in several statements, so it is only
    unseen if all of them are held out. `folds` lists such points; a lone one is in none.
    """

    def __init__(self, cloud: Cloud, links: sparse.csr_array, seed: int) -> None:
        self.cloud = cloud
        self.links = links
        self.points = np.unique(links.indices)
        together = links[self.points][:, self.points] > 0
        self.count, self.groups = connected_components(together, directed=False)
        shuffled = np.random.default_rng(seed).permutation(len(self.points))
        in_groups = shuffled[np.argsort(self.groups[shuffled], kind="stable")]
        in_groups = in_groups[np.bincount(self.groups)[self.groups[in_groups]] > 1]
        self.folds = [self.points[in_groups[fold::FOLDS]] for fold in range(FOLDS)]

    def are_like_labels(self, k: int, most_groups: int) -> bool:
        """Lone points cannot be held out, so many of them would make any spread look right."""
        lone = np.count_nonzero(np.bincount(self.groups) == 1)
        few_are_lone = lone <= _MOST_LONE * len(self.points)
        return bool(self.count == k or (k < self.count <= most_groups and few_are_lone))

    def spread(self, k: int, without: Ints | None = None) -> Ints:
        """Each point goes with the group that its walks meet most. Those are then merged to k."""
        return self._merge(self._walk(*self._kept(without)), k)

    def k_means(self, k: int, without: Ints | None = None) -> Ints:
        """Lloyd's descent from the groups' means. The parts are then merged to k."""
        points, groups = self._kept(without)
        centres = means(self.cloud.points[points], groups, self.count)
        for _ in range(_LLOYD_STEPS):
            parts = nearest_of(self.cloud.points, centres)
            parts[points] = groups
            centres = means(self.cloud.points, parts, self.count)
        return self._merge(parts, k)

    def links_without(self, held: Ints) -> sparse.csr_array:
        """The links of the held points pass to another of their group, which so stays whole."""
        kept = ~np.isin(self.points, held)
        heirs = np.empty(self.count, np.int64)
        heirs[self.groups[kept]] = self.points[kept]
        ends = self.points, np.where(kept, self.points, heirs[self.groups])
        passes = sparse.csr_array((np.ones(len(kept)), ends), self.links.shape)
        return sparse.csr_array(passes.T @ self.links @ passes)

    def _kept(self, without: Ints | None) -> tuple[Ints, Ints]:
        kept = ~np.isin(self.points, () if without is None else without)
        return self.points[kept], self.groups[kept].astype(np.int64)

    def _merge(self, parts: Ints, k: int) -> Ints:
        return Parts(self.cloud, parts).merge(self.links, k)

    def _walk(self, points: Ints, groups: Ints) -> Ints:
        cloud = self.cloud
        met = np.zeros((len(cloud), self.count), np.float32)
        for _ in range(_STEPS):
            met = _ONWARD * (cloud.walk @ met)
            met[points, groups] += 1
        parts: Ints = met.argmax(1)
        if (unreached := ~met.any(1)).any():
            centres = means(cloud.points[points], groups, self.count)
            parts[unreached] = nearest_of(cloud.points[unreached], centres)
        parts[points] = groups
        return parts
