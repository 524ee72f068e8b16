"""Moves a bound to the roundest value that serves about as well as the best one."""

import math
from dataclasses import replace

import numpy as np

from dclk.review.descriptions.rules.conditions import Bound
from dclk.review.descriptions.variables import Flags, Values
from dclk.review.sample import Floats

_TOLERANCE = 0.01  # of the F1 score, that a rounder value may cost
_DIGITS = 12
_TIME_UNITS = ("Y", "3M", "M", "D", "6h", "h", "15m", "m", "s")


def rounded(bound: Bound, meets_others: Flags, is_member: Flags) -> Bound:
    """`meets_others` are the rows that the rule's other conditions let through."""
    measure = bound.column
    places = np.flatnonzero(meets_others[measure.order])
    values = measure.ascending[places]
    hits = np.concatenate([[0], np.cumsum(is_member[measure.order[places]])])
    selected = np.arange(len(hits))
    if bound.is_lower:
        hits, selected = hits[-1] - hits, selected[::-1]
    scores = 2 * hits / (selected + np.count_nonzero(is_member))  # of a cut before each value

    cuts = np.flatnonzero(values[1:] > values[:-1]) + 1
    if not len(cuts):
        return bound
    best = cuts[scores[cuts].argmax()]
    middle = float(values[best - 1]) / 2 + float(values[best]) / 2
    # A perfect rule is worth a digit more, and a rough one is not.
    least = scores[best] - min(_TOLERANCE, (1 - scores[best]) / 4)
    pairs = _round_times(middle) if measure.is_time else _round_numbers(middle, values)
    reached = scores[np.searchsorted(values, pairs.astype(values.dtype))]
    for pair, pair_scores in zip(pairs, reached, strict=True):
        if pair_scores.max() >= least:
            nearest_first = np.argsort(np.abs(pair - middle))
            value = pair[nearest_first[pair_scores[nearest_first].argmax()]]
            return replace(bound, value=float(value))
    return replace(bound, value=float(values[best]))


def _round_numbers(middle: float, ascending: Values) -> Floats:
    """(steps, 2): the multiples of ever finer steps on either side of `middle`."""
    largest = math.floor(math.log10(max(-float(ascending[0]), float(ascending[-1]))))
    pairs = []
    for power in range(largest, max(largest - _DIGITS, -300), -1):
        for step in (10, 5):
            below = math.floor(middle / 10.0 ** (power - 1) / step) * step
            pairs.append([float(f"{each}e{power - 1}") for each in (below, below + step)])
    return np.array(pairs).reshape(-1, 2)


def _round_times(middle: float) -> Floats:
    moment = np.datetime64(math.floor(middle), "s")
    pairs = [moment.astype(f"M8[{unit}]") + np.arange(2) for unit in _TIME_UNITS]
    return np.array([pair.astype("M8[s]").astype(np.int64) for pair in pairs], np.float64)
