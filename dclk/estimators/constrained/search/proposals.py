"""The clusterings that plain methods propose for a cloud. No one of them suits all data."""

import warnings
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from dclk.estimators.constrained.search.cloud import Cloud, Floats, Ints, unit_rows
from dclk.estimators.constrained.search.hierarchies import (
    Hierarchy,
    by_genie,
    by_linkage,
    by_single_linkage,
    nearest_of,
)
from dclk.features.diffusion import diffuse_modes, slowest_modes

FEW_CLUSTERS = 30  # above which eigenvectors and several starts cost more than they give
_LEAVES = 2500
_LEAVES_FOR_EACH_CLUSTER = 40
_MOST_LEAVES = 6000
_MODES = 32
_GINI_THRESHOLDS = (0.3, 0.5)
_CRUMBLY = ("average linkage", "single linkage")  # whose top clusters may be strays
_K_MEANS_POINTS = 10_000


class Proposals:
    def __init__(self, cloud: Cloud, k: int, n_init: int, seed: int) -> None:
        """`k` is the number of clusters that the hierarchies should resolve."""
        self.cloud = cloud
        self.k = k
        self.n_init = n_init
        self.seed = seed
        leaves = min(max(_LEAVES, _LEAVES_FOR_EACH_CLUSTER * k), max(_MOST_LEAVES, 2 * k))
        self._sample = np.sort(cloud.shuffled[:leaves])

    @cached_property
    def hierarchies(self) -> dict[str, Hierarchy]:
        cloud = self.cloud
        found = {
            "average linkage": by_linkage(cloud.smooth(1), self._sample, "average"),
            "Ward": by_linkage(cloud.smooth(3), self._sample, "ward"),
        }
        if not cloud.is_wide:  # where no chain of near rows stays within a cluster
            single = found["single linkage"] = by_single_linkage(cloud.points, self._sample)
            found |= {f"Genie {limit}": by_genie(single, limit) for limit in _GINI_THRESHOLDS}
        if self.k <= FEW_CLUSTERS:
            found["diffusion"] = by_linkage(self.diffused.points, self._sample, "average")
        return found

    @cached_property
    def diffused(self) -> Cloud:
        """The same graph, with the points in its diffusion map."""
        return replace(self.cloud, points=unit_rows(diffuse_modes(*self._modes, self.k)))

    def cuts(self, k: int) -> dict[str, Ints]:
        """Those of the hierarchies."""
        found = {name: tree.cut(k) for name, tree in self.hierarchies.items()}
        least = max(len(self._sample) // (20 * k), 3)
        for name in self.hierarchies.keys() & _CRUMBLY:
            found[f"{name} without strays"] = self.hierarchies[name].cut(k, least)
        return {name: found[name] for name in sorted(found) if found[name] is not None}  # type: ignore[misc]

    def partitions(self, k: int) -> dict[str, Ints]:
        """Those that are made for one k."""
        if not 1 < k <= FEW_CLUSTERS:
            return {}
        modes = self._modes[1][:, : k - 1].astype(np.float32)
        return {
            "k-means": self._k_means(self.cloud.points, k),
            "spectral": self._k_means(unit_rows(modes) if k > 2 else modes, k),
        }

    @cached_property
    def _modes(self) -> tuple[np.ndarray, np.ndarray]:
        width = min(max(min(2 * self.k + 4, _MODES), 12), len(self.cloud) - 1)
        return slowest_modes(self.cloud.edges, width, torch.Generator().manual_seed(self.seed))

    def _k_means(self, points: Floats, k: int) -> Ints:
        fit = KMeans(k, n_init=self.n_init, random_state=self.seed)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            fit.fit(points[self.cloud.shuffled[:_K_MEANS_POINTS]])
        return nearest_of(points, fit.cluster_centers_)
