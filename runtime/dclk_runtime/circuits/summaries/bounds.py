"""A sum's bounds in the user's terms, and why no labels can meet them where that is plain."""

import math

import numpy as np

from dclk_runtime.circuits.formula import Size, Sum
from dclk_runtime.circuits.measures import MEASURES
from dclk_runtime.circuits.sums import Inequality, inequalities, measure_of, values_of
from dclk_runtime.errors import counted

_MOST_BITS = 2**29  # rows x sums, for a search among the totals that some rows can make


def spell_measure(word: str, value: float) -> str:
    """`1,310` or `6.25`, and `45%` for a share."""
    if MEASURES[word].subject == "set":
        return f"{100 * value:.6g}%"
    return f"{value:,.7g}" if MEASURES[word].is_average else f"{value:,.13g}"


def spell_bounds(formula: Sum) -> str:
    low, high = (spell_measure(formula.word, end) for end in (formula.low, formula.high))
    if formula.low == formula.high:
        return low
    if math.isinf(formula.low):
        return f"at most {high}"
    return f"at least {low}" if math.isinf(formula.high) else f"between {low} and {high}"


def why_impossible(formula: Sum, k: int) -> str:
    """Why no labels meet the bounds, in the user's terms. It is empty unless that is plain."""
    sharing = k if formula.cluster is None or k == 1 else 0  # the clusters that take all the rows
    for inequality in inequalities(formula):
        terms = inequality.terms
        least = int(terms.clip(max=0).sum())
        if least > inequality.limit or (sharing and int(terms.sum()) > sharing * inequality.limit):
            return _explain_whole(formula, inequality, sharing)
        if sharing and least + int(terms.max()) > inequality.limit:
            return _explain_one_row(formula, int(terms.argmax()))
    if not _some_total_fits(formula):
        return f"no rows' {formula.subject} sums to {spell_bounds(formula)}"
    return ""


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
    total = measure_of("total", values)
    if MEASURES[word].is_average:
        whole = spell_measure(word, measure_of(word, values))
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


def _explain_one_row(formula: Sum, slot: int) -> str:
    value = spell_measure(formula.word, values_of(formula)[slot])
    return (
        f"one row alone has {formula.subject} {value}, "
        f"and a cluster's {formula.word} must be {spell_bounds(formula)}"
    )
