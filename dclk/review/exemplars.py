"""A cluster's most typical rows."""

import numpy as np

from dclk.review.sample import Ints, Sample

_TYPICAL_ROWS = 3


def typical_rows(sample: Sample, cluster: int, count: int = _TYPICAL_ROWS) -> Ints:
    """The most typical first. Not the surest rows: those lie at a cluster's far edge."""
    if not len(members := np.flatnonzero(sample.labels == cluster)):
        return members
    points = sample.features[members]
    distances = np.square(points - np.median(points, axis=0)).sum(1)
    return sample.rows[members[np.argsort(distances, kind="stable")[:count]]]
