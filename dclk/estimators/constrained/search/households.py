"""Where hard must-links put most rows in small groups, k-means of the groups is a last rival.

A group's mean is far surer than any of its rows, so it can part clusters that overlap. Taken as
pairs, the same must-links are predicted best by merging those clusters.
"""

import math
import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from dclk.estimators.constrained.search.cloud import Cloud, Ints, means, members, one_hot
from dclk.estimators.constrained.search.hierarchies import nearest_of
from dclk_compiler.solving.network import Networks
from dclk_runtime.circuits.circuits import Circuits

_LEAST_COVERED = 0.75  # of the rows, in groups of two or more
_LARGEST = 0.5  # group, over the mean cluster. Larger ones are like labels.
# Of the rows, nearer to another cluster than their group's. With fewer, a group is much like one
# row, and is wrongly counted as several.
_LEAST_ASTRAY = 0.1
_PRIOR_SHARE = 0.05  # of what a point's neighbours say
_STARTS = 10  # of k-means, or fewer where groups x clusters is large
_STARTED_ENTRIES = 1_000_000


@dataclass(frozen=True, eq=False)
class Households:
    group_of: Ints  # for each point

    @classmethod
    def find(cls, circuits: Circuits, point_of: Ints, n_points: int) -> Self | None:
        """None unless every row is a point of its own, and small groups hold most of them."""
        if len(point_of) != n_points:
            return None
        network = Networks(circuits).of(np.flatnonzero(circuits.confidences == 1))
        keys = len(network) + np.arange(n_points)
        keys[point_of[network.points]] = network.variable_of
        _, group_of, sizes = np.unique(keys, return_inverse=True, return_counts=True)
        is_small = sizes.max() <= _LARGEST * n_points / circuits.n_clusters
        is_usual = sizes[sizes > 1].sum() >= _LEAST_COVERED * n_points
        return cls(group_of) if is_small and is_usual else None

    def better_labels(self, cloud: Cloud, labels: Ints, k: int, seed: int) -> Ints | None:
        """Those of k-means, if they are clearly likelier than these with each group made whole."""
        rival = self._k_means(cloud, k, seed)
        nearest = nearest_of(cloud.points, means(cloud.points, rival, k))
        if np.mean(nearest != rival) < _LEAST_ASTRAY:
            return None
        whole = self._made_whole(labels, k)
        lead = self._likelihood(cloud, rival, k) - self._likelihood(cloud, whole, k)
        return rival if lead > math.sqrt(len(cloud)) / 2 else None

    def _likelihood(self, cloud: Cloud, labels: Ints, k: int) -> float:
        """Each group draws a cluster, and its points are drawn from there. It is a logarithm.

        A cluster's density, over that of all, is its share of a point's surroundings over its
        share of all. So clusters may have any shape.
        """
        shares = np.bincount(labels, minlength=k) / len(labels)
        nearby = cloud.walk @ (cloud.walk @ one_hot(labels, k))
        ratios = nearby[np.arange(len(labels)), labels] / shares[labels]
        drawn = np.log(shares[labels]) / np.bincount(self.group_of)[self.group_of]
        return float((np.log(_PRIOR_SHARE + (1 - _PRIOR_SHARE) * ratios) + drawn).sum())

    def _made_whole(self, labels: Ints, k: int) -> Ints:
        """Each group in the cluster that has most of its points."""
        votes = members(self.group_of, int(self.group_of.max()) + 1) @ members(labels, k).T
        return np.asarray(votes.argmax(axis=1), np.int64).ravel()[self.group_of]

    def _k_means(self, cloud: Cloud, k: int, seed: int) -> Ints:
        sizes = np.bincount(self.group_of)
        starts = int(np.clip(_STARTED_ENTRIES // (len(sizes) * k), 1, _STARTS))
        fit = KMeans(k, n_init=starts, random_state=seed)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            fit.fit(means(cloud.points, self.group_of, len(sizes)), sample_weight=sizes)
        return np.asarray(fit.labels_[self.group_of], np.int64)
