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

from dclk_runtime.circuits.formula import Size, Sum
from dclk_runtime.circuits.measures import MEASURES
from dclk_runtime.errors import counted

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
_MOST_BITS = 2**29  # rows x sums, for a search among the totals that some rows can make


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
    # A term that settles the matter, whatever the others do, need be no longer than that takes.
    terms = terms.clip(max=max(limit - int(terms.clip(max=0).sum()), 0) + 1)
    terms = terms.clip(min=min(limit - int(terms.clip(min=0).sum()), 0))
    excess = max(_excess(terms), 1)
    power = 10 ** math.floor(math.log10(excess))
    step = next(digit * power for digit in (1, 2, 5, 10) if digit * power >= excess)
    return Inequality(terms // step, limit // step, inequality.unit * step)


def why_impossible(formula: Sum, k: int) -> str:
    """Why no labels meet the bounds, in the user's terms. It is empty unless that is plain."""
    sharing = k if formula.cluster is None or k == 1 else 0  # the clusters that take all the rows
    for inequality in inequalities(formula):
        terms = inequality.terms
        least = int(terms.clip(max=0).sum())
        if least > inequality.limit or (sharing and int(terms.sum()) > sharing * inequality.limit):
            return _explain_whole(formula, inequality, sharing)
        if sharing and least + int(terms.max()) > inequality.limit:
            return _explain_one_row(formula)
    if not _some_total_fits(formula):
        return f"no rows' {formula.subject} sums to {spell_bounds(formula)}"
    return ""


def spell_measure(word: str, value: float) -> str:
    """`1,310` or `6.25`, and `45%` for a share."""
    if MEASURES[word].subject == "set":
        return f"{100 * value:.6g}%"
    return f"{value:,.7g}" if MEASURES[word].is_average else f"{value:,.13g}"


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
    return np.floor(values * 10.0**most).astype(np.int64), most


def _some_total_fits(formula: Sum) -> bool:
    """Whether some rows' total lies between two bounds. Where that is hard to tell, it may."""
    bounds = inequalities(formula)
    if isinstance(formula, Size) or len(bounds) < 2 or all(each.limit >= 0 for each in bounds):
        return True
    upper, lower = bounds
    if not np.array_equal(upper.terms, -lower.terms):
        return True
    sizes = np.abs(upper.terms)
    width = upper.limit + lower.limit + 1
    # Sums can step from the least to the greatest by one row at a time.
    if width >= sizes.max() or len(sizes) * int(sizes.sum()) > _MOST_BITS:
        return width > 0
    reachable = 1  # bit s stands for the least sum plus s
    for size in sizes.tolist():
        reachable |= reachable << size
    first = -lower.limit - int(upper.terms.clip(max=0).sum())
    return width > 0 and bool(reachable >> first & (1 << width) - 1)


def _explain_whole(formula: Sum, inequality: Inequality, sharing: int) -> str:
    """`sharing` is the number of clusters that take all the rows, or 0 for one among several."""
    word = formula.word
    values = values_of(formula)
    total = math.fsum(values)
    if MEASURES[word].is_average:
        whole = spell_measure(word, total / len(values))
        return (
            f"the {word} of {formula.subject} is {whole} over all {counted(len(values), 'row')}, "
            f"so it cannot be {spell_bounds(formula)} in every cluster"
        )
    if not sharing:
        least = spell_measure(word, math.fsum(values.clip(max=0)))
        most = spell_measure(word, math.fsum(values.clip(min=0)))
        return f"in one cluster, {formula.subject} can only sum to between {least} and {most}"
    has = f"{formula.subject} sums to {spell_measure(word, total)}"
    is_over = total - sharing * formula.high > sharing * formula.low - total
    bound = formula.high if is_over else formula.low
    if sharing * formula.low <= total <= sharing * formula.high:  # but not in whole units
        is_over = bool(inequality.terms @ values > 0)
        bound = inequality.limit * inequality.unit * (1 if is_over else -1)
        has += f" in multiples of {spell_measure(word, inequality.unit)}"
    each = f"{'' if is_over else 'at least '}{spell_measure(word, bound)}"
    verb = ("hold" if is_over else "need") + "s" * (sharing == 1)
    in_all = spell_measure(word, sharing * bound)
    return f"{has}, and {counted(sharing, 'cluster')} of {each} {verb} {in_all}"


def _explain_one_row(formula: Sum) -> str:
    values = values_of(formula)
    is_over = values.max() - formula.high > formula.low - values.min()
    value = spell_measure(formula.word, values.max() if is_over else values.min())
    return (
        f"one row alone has {formula.subject} {value}, "
        f"and a cluster's {formula.word} must be {spell_bounds(formula)}"
    )


def spell_bounds(formula: Sum) -> str:
    low, high = (spell_measure(formula.word, end) for end in (formula.low, formula.high))
    if formula.low == formula.high:
        return low
    if math.isinf(formula.low):
        return f"at most {high}"
    return f"at least {low}" if math.isinf(formula.high) else f"between {low} and {high}"
