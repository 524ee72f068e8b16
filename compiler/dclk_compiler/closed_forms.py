"""Whole statements on large groups, scored without an SDD.

Write S_i(J) for row i's mass on the clusters J. All points lie within J with probability
prod_i S_i(J), which is `In`. Inclusion and exclusion over J gives `span(m)` for m < k:

    sum over 1 <= |J| <= m of (-1)^(m - |J|) * C(k - |J| - 1, m - |J|) * prod_i S_i(J)

No product exceeds the score, so cancellation loses no more than the sum of the coefficients'
magnitudes, however small the score is.
"""

from functools import lru_cache
from itertools import combinations
from math import comb

import numpy as np

from dclk_compiler import limits
from dclk_runtime.formula import Formula, In, Span, Together
from dclk_runtime.shapes import SubsetSum


def closed_form(formula: Formula, n_slots: int, k: int) -> SubsetSum | None:
    """The form of a simplified formula, if it has one. Raises `TooLarge` if it is over budget."""
    match formula:
        case In(slots, clusters) if len(slots) == n_slots:
            _require_cost(n_slots * len(clusters))
            return SubsetSum(np.array([clusters], np.int32), np.ones(1))
        case Together(slots) if len(slots) == n_slots:
            return _at_most(1, n_slots, k)
        case Span(slots, 1, most) if len(slots) == n_slots:
            return _at_most(most, n_slots, k)
    return None


def _at_most(m: int, n_slots: int, k: int) -> SubsetSum:
    terms = gain = 0
    for size in range(1, m + 1):
        terms += comb(k, size)
        gain += comb(k, size) * comb(k - size - 1, m - size)
        if terms > limits.MAX_CLOSED_FORM_TERMS:
            raise limits.TooLarge(
                f"choosing {m} of {k:,} clusters passes the limit of "
                f"{limits.MAX_CLOSED_FORM_TERMS:,} terms"
            )
    if gain > limits.MAX_CLOSED_FORM_GAIN:
        raise limits.TooLarge(f"choosing {m} of {k:,} clusters cancels too many digits to be exact")
    _require_cost(n_slots * terms * m)
    return _inclusion_exclusion(m, k)


@lru_cache(maxsize=8)
def _inclusion_exclusion(m: int, k: int) -> SubsetSum:
    subsets = [subset for size in range(1, m + 1) for subset in combinations(range(k), size)]
    signed = {size: (-1) ** (m - size) * comb(k - size - 1, m - size) for size in range(1, m + 1)}
    return SubsetSum(
        np.array([subset + (k,) * (m - len(subset)) for subset in subsets], np.int32),
        np.array([signed[len(subset)] for subset in subsets], np.float64),
    )


def _require_cost(cost: int) -> None:
    if cost > limits.MAX_CLOSED_FORM_COST:
        raise limits.TooLarge(
            f"it takes {cost:,} steps to score, and the limit is {limits.MAX_CLOSED_FORM_COST:,}"
        )
