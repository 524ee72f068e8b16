"""A cluster's most typical rows."""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from dclk.review.sample import Ints, Sample

TYPICAL_ROWS = 3

_CANDIDATES = 400  # of a cluster's rows
_NEIGHBOURS = 5
_HOLLOW = 1.5  # times the distance at which a row has its neighbours, the centre has no row
_DENSE = 0.8  # the share of a ring's rows that are no strays
_UNLIKE = 0.5  # of the rows' median distance from their centre, between any two typical rows


def typical_rows(
    sample: Sample, cluster: int, count: int = TYPICAL_ROWS, *, first: int | None = None
) -> Ints:
    """The most typical first: near the centre, and no copies of each other.

    Not the surest rows: those lie at a cluster's far edge. They start with `first`, if it is given.
    But a ring has no row near its centre, and the nearest is a stray. Its typical rows are those in
    its densest parts.
    """
    if not len(members := np.flatnonzero(sample.labels == cluster)):
        return members
    rows = sample.rows[members]
    points = sample.features[members].astype(np.float64)
    radii = np.linalg.norm(points - points.mean(0), axis=1)
    order = np.argsort(radii, kind="stable")
    if first is not None and first in rows:
        order = np.concatenate([np.flatnonzero(rows == first), order])
    elif first is not None:  # the sample's most central row stands in for it
        rows[order[0]] = first

    spread = np.union1d(np.arange(0, len(points), -(-len(points) // _CANDIDATES)), order[:1])
    reaches = _reaches(points[spread])
    if radii.min() > max(_HOLLOW * np.median(reaches), np.median(radii) / 4):
        is_stray = reaches[spread == order[0]] > np.quantile(reaches, _DENSE)
        order = np.concatenate([order[:1][~is_stray], spread[np.argsort(reaches, kind="stable")]])
    return rows[order[_unlike(points[order], count, _UNLIKE * np.median(radii))]]


def _reaches(points: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each point's distance to the furthest of its neighbours."""
    rank = min(_NEIGHBOURS, len(points) - 1)
    return np.asarray(np.partition(cdist(points, points), rank, axis=1)[:, rank])


def _unlike(points: NDArray[np.float64], count: int, distance: float) -> list[int]:
    """The first points that lie `distance` apart, or if those are too few, that differ at all."""
    chosen: list[int] = []
    nearest = np.full(len(points), np.inf)
    for least in (distance, distance / 1000):
        while len(chosen) < count and (is_far := nearest > least).any():
            chosen.append(int(is_far.argmax()))
            nearest = np.minimum(nearest, np.linalg.norm(points - points[chosen[-1]], axis=1))
    return chosen
