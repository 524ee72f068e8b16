"""Spreads the groups that statements name over the graph, as label propagation spreads classes."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from dclk.estimators.constrained.search.cloud import Cloud, Ints, means
from dclk.estimators.constrained.search.hierarchies import nearest_of
from dclk.estimators.constrained.search.merging import Parts

_STEPS = 20
_ONWARD = 0.9  # the chance that a walk takes another step


def find_groups(links: sparse.csr_array, named: Ints) -> Ints:
    """For each named point, the number of the group that must-links join it to."""
    together = links[named][:, named] > 0
    return np.asarray(connected_components(together, directed=False)[1], np.int64)


def spread(cloud: Cloud, named: Ints, k: int, links: sparse.csr_array) -> Ints:
    """Each point goes with the group that its walks meet most. The parts are then merged to k."""
    groups = find_groups(links, named)
    count = int(groups.max()) + 1
    met = np.zeros((len(cloud), count), np.float32)
    for _ in range(_STEPS):
        met = _ONWARD * (cloud.walk @ met)
        met[named, groups] += 1
    parts = met.argmax(1)
    if (unreached := ~met.any(1)).any():
        centres = means(cloud.points[named], groups, count)
        parts[unreached] = nearest_of(cloud.points[unreached], centres)
    parts[named] = groups
    return Parts(cloud, parts).merge(links, min(k, count))
