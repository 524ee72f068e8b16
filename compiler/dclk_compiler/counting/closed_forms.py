"""Whole statements on large groups, scored without an SDD.

Write S_i(J) for row i's mass on the clusters J. All points lie within J with probability
prod_i S_i(J), which is `In`. Inclusion and exclusion over J gives `span(m)` for m < k:

    sum over 1 <= |J| <= m of (-1)^(m - |J|) * C(k - |J| - 1, m - |J|) * prod_i S_i(J)

No product exceeds the score, so cancellation loses no more than the sum of the coefficients'
magnitudes, however small the score is. Within the bounds below, that sum is under 30,000.
"""

from functools import lru_cache
from itertools import combinations
from math import comb

import numpy as np

from dclk_compiler import limits
from dclk_runtime.circuits.formula import Formula, In, Span, Together, span_of
from dclk_runtime.circuits.shapes import SubsetSum

# Beyond these, the terms grow too many and cancel too much, and a plan takes over.
_MOST_CLUSTERS = 2
_MOST_TERMS = 10_000


def closed_form(formula: Formula, n_slots: int, k: int) -> SubsetSum | None:
    """The form of a simplified formula, if it has one that is cheap and exact."""
    match formula:
        case In(slots, clusters) if len(slots) == n_slots:
            if n_slots * len(clusters) <= limits.MAX_PLAN_STEPS:
                return SubsetSum(np.array([clusters], np.int32), np.ones(1))
        case Together(slots) | Span(slots, 1, _) if len(slots) == n_slots:
            m = span_of(formula)[1]
            if m <= _MOST_CLUSTERS:
                terms = sum(comb(k, size) for size in range(1, m + 1))
                if terms <= _MOST_TERMS and n_slots * terms * m <= limits.MAX_PLAN_STEPS:
                    return _inclusion_exclusion(m, k)
    return None


@lru_cache(maxsize=8)
def _inclusion_exclusion(m: int, k: int) -> SubsetSum:
    subsets = [subset for size in range(1, m + 1) for subset in combinations(range(k), size)]
    signed = {size: (-1) ** (m - size) * comb(k - size - 1, m - size) for size in range(1, m + 1)}
    return SubsetSum(
        np.array([subset + (k,) * (m - len(subset)) for subset in subsets], np.int32),
        np.array([signed[len(subset)] for subset in subsets], np.float64),
    )
