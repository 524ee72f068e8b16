"""What a refit asks of the data. An estimator may have better answers than these."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.metrics.pairwise import euclidean_distances

from dclk.features.embedding import EmbeddedRows
from dclk_compiler.solving.problem import Flags, Floats, Ints

_NEIGHBOURS_SHARE = 0.8  # of a row's probabilities. The rest goes by the centres.
_TAIL = 4  # the power by which a probability falls with the squared distance
_EMPTY = 1e-9  # the probability of a cluster that has no rows
_STARTS = 5
_FEWEST_JUDGED = 30  # rows
# Of the way from chance to all. Rules, or a network's own idea of nearness, may leave far less.
_LEAST_AGREEMENT = 0.25
_LEAST_PLAIN_AGREEMENT = 0.6


@dataclass(frozen=True, eq=False)
class Terrain:
    IS_THE_ESTIMATORS_OWN: ClassVar[bool] = False

    rows: EmbeddedRows
    k: int
    seed: int
    shows_likeness: bool = True  # which raw pixels do not

    @cached_property
    def points(self) -> NDArray[np.float32]:
        """(n, d), where near rows are alike."""
        rows = self.rows
        points = rows.embedding.points(rows.X) if len(rows.others) else rows.points
        return np.asarray(points.numpy())

    def centres(self, labels: Ints) -> NDArray[np.float32]:
        """(k, d). A label may be -1. An empty cluster lies at the origin."""
        placed = np.flatnonzero(labels >= 0)
        sizes = np.bincount(labels[placed], minlength=self.k)
        shares = 1 / sizes[labels[placed]], (labels[placed], placed)
        means = sparse.csr_array(shares, (self.k, len(labels)), np.float32) @ self.points
        return np.asarray(means)

    def costs(self, labels: Ints) -> Floats:
        """(n, k): minus the log of each row's probabilities, given the other rows' labels."""
        squares = euclidean_distances(self.points, self.centres(labels), squared=True)
        squares[:, ~np.isin(np.arange(self.k), labels)] = np.inf
        least = squares.min(1, keepdims=True)
        nearness = (1 + (squares - least) / (least.mean() + 1e-12)).astype(np.float64) ** -_TAIL
        nearness *= (1 - _NEIGHBOURS_SHARE) / nearness.sum(1, keepdims=True)
        return np.asarray(-np.log(_NEIGHBOURS_SHARE * self._votes(labels) + nearness + _EMPTY))

    def suits(self, labels: Ints, rows: Ints, *, has_rules: bool) -> bool:
        """Whether these rows have their neighbours' labels clearly more often than by chance."""
        if len(rows) < _FEWEST_JUDGED or not self.shows_likeness:
            return True
        own = labels[rows]
        chance = np.square(np.bincount(own) / len(own)).sum()
        is_plain = self.IS_THE_ESTIMATORS_OWN and not has_rules
        least = chance + (_LEAST_PLAIN_AGREEMENT if is_plain else _LEAST_AGREEMENT) * (1 - chance)
        agrees = self._votes(labels)[rows].argmax(1) == own
        if agrees.mean() < least:  # a small cluster's rows have other neighbours
            agrees = self.costs(labels)[rows].argmin(1) == own
        return bool(agrees.mean() >= least)

    def divide(self, members: Ints, seeds: Ints, count: int) -> Ints:
        """A part for each of these rows. `seeds` has that of some, and -1 for the others."""
        points = self.points[members]
        if len(np.unique(points, axis=0)) < count:
            return np.maximum(seeds, 0)
        if not np.isin(np.arange(count), seeds).all():
            found = KMeans(count, n_init=_STARTS, random_state=self.seed).fit_predict(points)
            return largest_first(found, count)
        centres = np.array([points[seeds == part].mean(0) for part in range(count)])
        return np.asarray(KMeans(count, init=centres, n_init=1).fit_predict(points), np.int64)

    def outliers(self, labels: Ints) -> Flags:
        """The rows that are far from these clusters, if the estimator sets any aside."""
        return np.zeros(len(labels), np.bool_)

    def _votes(self, labels: Ints) -> Floats:
        """(n, k): the shares of each row's neighbours, of which the nearest count most."""
        placed = self.rows.placed
        neighbours = self.rows.sample[self.rows.embedding.graph.firsts[placed.nodes]]
        theirs = torch.from_numpy(labels)[neighbours]
        counts = (theirs >= 0) & (neighbours != torch.arange(len(labels), device="cpu")[:, None])
        squares = placed.squares.double()
        weights = counts / (squares + 1e-6 * squares[:, -1:] + 1e-30)
        weights /= weights.sum(1, keepdim=True).clamp(min=1e-300)
        votes = weights.new_zeros(len(labels), self.k)
        return np.asarray(votes.scatter_add_(1, theirs.clamp(min=0), weights).numpy())


def largest_first(parts: Ints, count: int) -> Ints:
    """The same parts, numbered by falling size."""
    order = np.argsort(-np.bincount(parts, minlength=count), kind="stable")
    return np.argsort(order)[parts]
