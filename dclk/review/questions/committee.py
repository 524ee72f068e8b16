"""Many quick clusterings of the regions, which all heed the statements and differ in the rest."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from dclk.review.questions.regions import Regions

Floats = NDArray[np.float32]

_MEMBERS = 48
_ROUNDS = 8
_TRIES = 3  # for each first centre


def agreement(
    regions: Regions, relations: NDArray[np.int8], k: int, rng: np.random.Generator, doubt: float
) -> Floats:
    """(regions, regions): the share of the clusterings that put two regions together.

    Their numbers of clusters run from k over `doubt` to k times `doubt`.
    """
    firsts, group_of = np.unique((relations == 1).argmax(1), return_inverse=True)
    rivals = [np.flatnonzero(row) for row in relations[np.ix_(firsts, firsts)] == -1]
    votes = np.zeros(relations.shape, np.float32)
    for wanted in np.geomspace(k / doubt, k * doubt + (doubt > 1), _MEMBERS).round().tolist():
        count = min(max(int(wanted), 1), len(firsts))
        # A Bayesian bootstrap of the coordinates and of the regions.
        stretched = regions.centres * np.sqrt(rng.exponential(size=regions.centres.shape[1]))
        weights = regions.sizes * rng.exponential(size=len(group_of))
        points, weights = _means(stretched, weights, group_of, len(firsts))
        labels = _k_means(points, weights, rivals, count, rng)[group_of]
        votes += labels[:, None] == labels
    return np.asarray(votes / _MEMBERS, np.float32)


def _k_means(
    points: Floats,
    weights: NDArray[np.float64],
    rivals: list[NDArray[np.intp]],
    k: int,
    rng: np.random.Generator,
) -> NDArray[np.intp]:
    """In every other round, the heavier points choose first, and their rivals must go elsewhere."""
    bound = [point for point in np.argsort(-weights).tolist() if len(rivals[point])]
    centres = points[_seeds(points, weights, k, rng)]
    for round_ in range(_ROUNDS):
        costs = np.square(centres).sum(1) - 2 * points @ centres.T
        labels: NDArray[np.intp] = costs.argmin(1)
        if round_ % 2:
            barred = 1 + np.ptp(costs)
            for point in bound:
                labels[point] = costs[point].argmin()
                costs[rivals[point], labels[point]] += barred
        means, totals = _means(points, weights, labels, k)
        centres = np.where(totals[:, None] > 0, means, centres)
    return labels


def _seeds(
    points: Floats, weights: NDArray[np.float64], k: int, rng: np.random.Generator
) -> list[int]:
    """Greedy k-means++. scikit-learn's spends most of its time on checks at this size."""
    lengths = np.square(points).sum(1)
    seeds: list[int] = []
    gaps = np.full(len(points), 1 + 4 * lengths.max())
    while len(seeds) < k:
        totals = np.cumsum(weights * gaps)
        tried = totals.searchsorted(totals[-1] * rng.random(_TRIES if seeds else 1))
        after = (lengths[tried, None] + lengths - 2 * points[tried] @ points.T).clip(0, gaps)
        best = (after @ weights).argmin()
        seeds.append(tried[best])
        gaps = after[best]
    return seeds


def _means(
    points: NDArray[np.floating], weights: NDArray[np.float64], labels: NDArray[np.intp], count: int
) -> tuple[Floats, NDArray[np.float64]]:
    """The weighted mean of each label's points, and their total weight."""
    totals = np.asarray(np.bincount(labels, weights, count), np.float64)
    shares = (weights / totals[labels]).astype(np.float32)
    members = sparse.csc_array((shares, labels, np.arange(len(labels) + 1)), (count, len(labels)))
    return np.asarray(members @ points, np.float32), totals
