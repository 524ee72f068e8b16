"""The meaning of `size`, `total`, `share` and `mean`: inequalities on a sum over a cluster's rows.

A mean is at most b just when the rows' values, less b each, sum to at most 0. So every bound is one
linear inequality, which an empty cluster meets with a sum of 0. The terms are whole numbers of a
decimal unit, and so 0.1 + 0.2 is at most 0.3. Checking, solving and scoring all start from these.
"""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dclk_runtime.circuits.formula import Sum
from dclk_runtime.circuits.measures import MEASURES

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]

MAX_VALUE = 1e100  # of a row or a bound, either way

_MOST_DIGITS = 15  # that a float64 holds
_MOST_PLACES = 200  # after the decimal point
_LARGEST_SUM = 2**60  # of all the terms' sizes, so that a solver's int64 has room to spare

# The loss takes the terms of so few rows as they are, and rounds others to at most a number of
# units that falls with the rows. A few long terms may have more, so that the others keep some.
FEW_ROWS = 16
_UNITS_IN_ALL = 2**17
_UNITS_IN_A_ROW = 1024
_UNITS_IN_A_MEAN_ROW = 128
_UNITS_IN_A_LONG_ROW = 2**15 - 1


@dataclass(frozen=True, eq=False)
class Inequality:
    """In a cluster that meets it, the terms of the slots there sum to at most `limit`."""

    terms: Ints  # (slots,)
    limit: int
    unit: float  # what 1 is worth, in the values' own units


def pack_values(values: ArrayLike) -> bytes:
    """As `Sum.values` holds them."""
    unsigned_zeros: Floats = np.asarray(values, "<f8") + 0.0  # -0.0 would make another shape
    return unsigned_zeros.tobytes()


def values_of(formula: Sum) -> Floats:
    return np.frombuffer(formula.values, "<f8") if formula.values else np.ones(formula.count)


def measure_of(word: str, values: Floats) -> float:
    """Of these rows, to be shown and not judged. An average of none is NaN."""
    is_average = MEASURES[word].is_average
    if not values.any():
        return math.nan if is_average and not len(values) else 0.0
    # Past these places lies only binary noise, which would be all that is left of 0.1 + 0.2 - 0.3.
    places = _MOST_DIGITS - 1 - math.ceil(math.log10(np.abs(values).max()))
    total = round(math.fsum(values), places) + 0.0
    return total / len(values) if is_average else total


def cluster_measures(formula: Sum, labels: NDArray[np.integer], k: int) -> Floats:
    """(k,): `measure_of` the slots in each cluster. Those with a negative label are in none."""
    order = np.argsort(labels, kind="stable")
    parts = np.split(values_of(formula)[order], labels[order].searchsorted(np.arange(k)))
    return np.array([measure_of(formula.word, values) for values in parts[1:]])


@lru_cache(maxsize=256)
def inequalities(formula: Sum) -> tuple[Inequality, ...]:
    """One for each bound that some cluster could break. No cluster can break both at once."""
    values = values_of(formula)
    is_average = MEASURES[formula.word].is_average
    found = []
    for sign, bound in ((1, formula.high), (-1, formula.low)):
        if math.isfinite(bound):
            inequality = _at_most(sign * values, sign * bound, is_average)
            if inequality.terms.clip(min=0).sum() > inequality.limit:
                found.append(inequality)
    return tuple(found)


def rounded(inequality: Inequality) -> Inequality:
    """What the loss scores. It has the same unit and meaning, unless its terms are too long.

    Terms are rounded down, so a cluster that meets the inequality meets the rounded one too.
    """
    terms = inequality.terms
    limit = inequality.limit
    if len(terms) <= FEW_ROWS or _excess(terms) <= 1:
        return inequality
    excess = max(_excess(_shortened(terms, limit)), 1)
    power = 10 ** math.floor(math.log10(excess))
    step = next(digit * power for digit in (1, 2, 5, 10) if digit * power >= excess)
    # Shortened first, a term that is far too long would be rounded down into the limit.
    limit //= step
    return Inequality(_shortened(terms // step, limit), limit, inequality.unit * step)


def _shortened(terms: Ints, limit: int) -> Ints:
    """A term that settles the matter, whatever the others do, need be no longer than that takes."""
    terms = terms.clip(max=max(limit - int(terms.clip(max=0).sum()), 0) + 1)
    return terms.clip(min=min(limit - int(terms.clip(min=0).sum()), 0))


def _excess(terms: Ints) -> float:
    """How many times too long the terms are for the loss."""
    sizes = np.abs(terms)
    most = max(_UNITS_IN_ALL // len(terms), _UNITS_IN_A_ROW)
    longest = float(sizes.max())
    mean = float(sizes.sum()) / max(int(np.count_nonzero(sizes)), 1)
    return max(min(longest / most, mean / _UNITS_IN_A_MEAN_ROW), longest / _UNITS_IN_A_LONG_ROW)


def _at_most(values: Floats, bound: float, is_average: bool) -> Inequality:
    if is_average:
        # A bound beyond all the values says the same as one just beyond them, in fewer digits.
        reach = 2 * float(np.abs(values).max()) or 1.0
        bound = min(max(bound, -reach), reach)
        units, places = _in_units(np.append(values, -bound))
        terms = units[:-1] + units[-1]
        limit = 0
    else:
        terms, places = _in_units(values)
        limit = math.floor(Fraction(repr(float(bound))) * Fraction(10) ** places)
    divisor = int(np.gcd.reduce(terms)) or 1
    terms = terms // divisor
    # No sum lies beyond these, so the limit fits an int64 too.
    limit = min(max(limit // divisor, -2 * _LARGEST_SUM), 2 * _LARGEST_SUM)
    return Inequality(terms, limit, float(divisor * Fraction(10) ** -places))


def _in_units(values: Floats) -> tuple[Ints, int]:
    """Whole numbers of 10^-places, and those places. Digits that do not fit are rounded down."""
    largest = float(np.abs(values).max())
    if not largest:
        return np.zeros(len(values), np.int64), 0
    room = min(10**_MOST_DIGITS, _LARGEST_SUM // (2 * len(values)))
    most = min(math.floor(math.log10(room) - math.log10(largest)), _MOST_PLACES)
    for places in range(max(most - _MOST_DIGITS, 0), most + 1):
        units = np.rint(values * 10.0**places)
        if (units / 10.0**places == values).all():
            return units.astype(np.int64), places
    # The floor of the product would be 1 too high wherever that is rounded up to a whole number.
    units = np.rint(values * 10.0**most)
    return (units - (units / 10.0**most > values)).astype(np.int64), most
