"""What can be said of clusters whose columns mean nothing, as those of images and embeddings."""

import numpy as np
from scipy.spatial.distance import cdist

from dclk.review.descriptions.evidence import Partition
from dclk.review.sample import Sample

_UNUSUAL = 1.3  # times the median cluster's spread, or its inverse
_FEWEST_ROWS = 10  # whose spread means something


def likenesses(sample: Sample, k: int) -> list[tuple[str, ...]]:
    """For each cluster, which other is nearest, and whether its rows are unusually alike."""
    members = Partition(sample.labels, k).members
    filled = [cluster for cluster in range(k) if len(members[cluster])]
    found: list[tuple[str, ...]] = [()] * k
    if len(filled) < 3:
        return found
    groups = [sample.features[members[cluster]] for cluster in filled]
    centres = np.array([points.mean(0) for points in groups])
    spreads = [np.median(np.linalg.norm(points - points.mean(0), axis=1)) for points in groups]
    usual = np.median(spreads)
    for place, (cluster, spread) in enumerate(zip(filled, spreads, strict=True)):
        distances = cdist(centres[place : place + 1], centres)[0]
        distances[place] = np.inf
        found[cluster] = (f"nearest to cluster {filled[distances.argmin()]}",)
        if len(members[cluster]) >= _FEWEST_ROWS and spread > _UNUSUAL * usual:
            found[cluster] += ("more varied than most",)
        elif len(members[cluster]) >= _FEWEST_ROWS and _UNUSUAL * spread < usual:
            found[cluster] += ("more uniform than most",)
    return found
