"""Tells a real difference between a cluster and the other rows from one that chance gives."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import rel_entr

from dclk.review.descriptions.variables import Coded, Flags
from dclk.review.sample import Floats, Ints
from dclk_runtime.circuits.truth import OUTLIER

_FALSE_ALARMS = 0.05  # the chance that any of the tests passes where nothing differs


@dataclass(frozen=True, eq=False)
class Partition:
    """The rows' clusters. An outlier is in none, and so is among every cluster's other rows."""

    labels: Ints
    k: int

    @cached_property
    def sizes(self) -> Ints:
        return np.bincount(self.labels - OUTLIER, minlength=self.k + 1)[1:]

    @cached_property
    def members(self) -> list[Ints]:
        order = np.argsort(self.labels, kind="stable")
        return np.split(order, np.searchsorted(self.labels[order], np.arange(self.k)))[1:]

    def count(self, column: Coded) -> tuple[Ints, Ints]:
        """How many rows have each code, in each cluster and outside it: both (k, codes)."""
        cells = (self.labels - OUTLIER) * column.n_codes + column.codes
        counts = np.bincount(cells, minlength=(self.k + 1) * column.n_codes).reshape(self.k + 1, -1)
        return counts[1:], counts.sum(0) - counts[1:]


def is_real(
    hits: ArrayLike, size: ArrayLike, other_hits: ArrayLike, others: ArrayLike, tests: float
) -> Flags:
    """Whether `hits` of `size` rows and `other_hits` of `others` differ, among so many `tests`.

    The log-likelihood ratio of two shares against one bounds the chance of such a difference.

    >>> bool(is_real(18, 20, 30, 200, tests=100)), bool(is_real(2, 2, 30, 200, tests=100))
    (True, False)
    """
    pooled = np.add(hits, other_hits) / np.maximum(np.add(size, others), 1)
    ratio = _deviance(hits, size, pooled) + _deviance(other_hits, others, pooled)
    return ratio > math.log(max(tests, 1) / _FALSE_ALARMS)


def shares(hits: ArrayLike, size: ArrayLike) -> Floats:
    """0 where there are no rows."""
    return np.asarray(np.divide(hits, np.maximum(size, 1)))


def _deviance(hits: ArrayLike, size: ArrayLike, share: Floats) -> Floats:
    expected = np.multiply(share, size)
    misses = rel_entr(np.subtract(size, hits), np.multiply(1 - share, size))
    return np.asarray(rel_entr(hits, expected) + misses)
