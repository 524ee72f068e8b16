"""Agglomerative clusterings, each of which gives a candidate for every k at once."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy import sparse
from scipy.cluster.hierarchy import linkage
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import squareform

from dclk.estimators.constrained.search.cloud import Floats, Ints, squared_distances
from dclk.features.nearest.neighbours import nearest


@dataclass(frozen=True, eq=False)
class Hierarchy:
    """Over a sample of the points, its *leaves*. Any other point goes with the nearest leaf."""

    leaves: Floats  # (m, d), in the space where they were merged
    leaf_of: Ints  # (n,)
    merges: Ints  # (m - 1, 2): in order, a leaf of each of the two clusters that become one

    def cut(self, k: int, least: int = 1) -> Ints | None:
        """The top k clusters of at least `least` leaves, if it has so many at any one time.

        Smaller ones go to the nearest of those, so that a stray uses up no cluster.
        """
        gains = (self._sizes.sum(1) >= least) - (self._sizes >= least).sum(1)
        counts = np.cumsum([len(self.leaves) * (least == 1), *gains])
        if not len(moments := np.flatnonzero(counts == k)):
            return None
        labels = _components(self.merges[: moments[-1]], len(self.leaves))
        kept = np.bincount(labels)[labels] >= least
        if not kept.all():
            labels[~kept] = labels[kept][nearest_of(self.leaves[~kept], self.leaves[kept])]
        return np.unique(labels, return_inverse=True)[1][self.leaf_of]

    @cached_property
    def _sizes(self) -> Ints:
        """(m - 1, 2): those of the two clusters of each merge."""
        parents = list(range(len(self.leaves)))
        sizes = [1] * len(parents)
        found = []
        for pair in self.merges.tolist():
            large, small = sorted((_root(parents, leaf) for leaf in pair), key=lambda r: -sizes[r])
            found.append((sizes[large], sizes[small]))
            parents[small] = large
            sizes[large] += sizes[small]
        return np.array(found, np.int64).reshape(-1, 2)


def by_linkage(points: Floats, sample: Ints, method: str) -> Hierarchy:
    """`method` is "ward", or "average" for the mean squared distance."""
    leaves = points[sample]
    squares = squareform(squared_distances(leaves, leaves), checks=False)
    tree = linkage(np.sqrt(squares) if method == "ward" else squares, method)
    children = tree[:, :2].astype(np.int64)
    some_leaf = list(range(len(leaves)))
    for child in children[:, 0].tolist():
        some_leaf.append(some_leaf[child])
    return Hierarchy(leaves, _leaf_of(points, sample), np.array(some_leaf)[children])


def by_single_linkage(points: Floats, sample: Ints) -> Hierarchy:
    """Its merges are the edges of the minimum spanning tree, by Prim's method."""
    leaves = points[sample]
    squares = squared_distances(leaves, leaves)
    gaps = squares[0].copy()  # from each leaf to the tree
    anchors = np.zeros(len(leaves), np.int64)
    outside = np.ones(len(leaves), np.bool_)
    lengths = np.zeros(len(leaves))
    leaf = 0
    for _ in range(len(leaves) - 1):
        outside[leaf] = False
        gaps[leaf] = np.inf
        closer = outside & (squares[leaf] < gaps)
        gaps[closer] = squares[leaf, closer]
        anchors[closer] = leaf
        leaf = int(gaps.argmin())
        lengths[leaf] = gaps[leaf]
    order = 1 + np.argsort(lengths[1:], kind="stable")
    return Hierarchy(leaves, _leaf_of(points, sample), np.column_stack([order, anchors[order]]))


def by_genie(single: Hierarchy, threshold: float) -> Hierarchy:
    """Single linkage that keeps the sizes from growing too unequal (Gagolewski et al., 2016).

    While their Gini index is above `threshold`, only a cluster of the least size may merge.
    """
    m = len(single.leaves)
    ends = single.merges.T.copy()  # the clusters at the ends of each edge, shortest first
    sizes = np.ones(m, np.int64)
    with_size = np.bincount(sizes, minlength=m + 1)  # how many clusters have each size
    smaller = np.ones(m - 1, np.int64)  # for each edge, the size at its smaller end; m once used
    differences = 0  # the sum over all pairs of clusters of the difference in size
    order = []
    for left in range(m - 1, 0, -1):
        is_unequal = differences > threshold * left * m
        edge = int(smaller.argmin() if is_unequal else (smaller < m).argmax())
        order.append(edge)
        kept, gone = ends[:, edge].tolist()
        for size, change in ((sizes[kept], -1), (sizes[gone], -1), (sizes[kept] + sizes[gone], 1)):
            with_size[size] += change
            present = with_size.nonzero()[0]
            differences += change * int(with_size[present] @ np.abs(present - size))
        sizes[kept] += sizes[gone]
        ends[ends == gone] = kept
        touched = (ends[0] == kept) != (ends[1] == kept)
        smaller[touched] = sizes[ends[:, touched]].min(0)
        smaller[edge] = m
    return Hierarchy(single.leaves, single.leaf_of, single.merges[order])


def nearest_of(queries: Floats, points: Floats) -> Ints:
    return nearest(torch.from_numpy(queries), torch.from_numpy(points), 1)[1][:, 0].numpy()


def _leaf_of(points: Floats, sample: Ints) -> Ints:
    if len(sample) == len(points):
        return np.argsort(sample)
    leaf_of = nearest_of(points, points[sample])
    leaf_of[sample] = np.arange(len(sample))
    return leaf_of


def _components(links: Ints, n: int) -> Ints:
    graph = sparse.coo_array((np.ones(len(links), np.bool_), tuple(links.T)), (n, n))
    return np.asarray(connected_components(graph, directed=False)[1], np.int64)


def _root(parents: list[int], leaf: int) -> int:
    while parents[leaf] != leaf:
        leaf = parents[leaf]
    return leaf
