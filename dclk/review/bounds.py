"""Each cluster's size, total, share or mean, beside the bounds that a statement sets."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dclk.review.sample import Ints
from dclk.review.wording import LONGEST_TEXT, clipped
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.formula import Size, Sum
from dclk_runtime.circuits.measures import MEASURES
from dclk_runtime.circuits.summaries.bounds import spell_bounds, spell_measure
from dclk_runtime.circuits.sums import cluster_measures
from dclk_runtime.circuits.truth import out_of_bounds

_MOST_STATEMENTS = 30
_MOST_CLUSTERS = 60  # of each
# Of a value that is within its bounds.
_DIGITS_OF_AN_AVERAGE = 4
_DIGITS_OF_A_TOTAL = 7


@dataclass(frozen=True)
class Reading:
    cluster: int
    value: str  # empty for an average of no rows
    outside: bool


@dataclass(frozen=True)
class Bounded:
    statement: int  # its number in the circuits
    file: str  # empty, and `line` 0, where it did not come from one
    line: int
    text: str
    bounds: str  # in words
    n_clusters: int  # that it bounds
    n_outside: int
    readings: tuple[Reading, ...]  # in order; where some are left out, those outside stay


@dataclass(frozen=True)
class Bounds:
    n_statements: int = 0
    listed: tuple[Bounded, ...] = ()  # the violated ones first


def read_bounds(circuits: Circuits, held: NDArray[np.bool_], labels: Ints) -> Bounds:
    """Where there are too many, lines take turns, so that one loop does not fill the list."""
    is_sum = np.array([isinstance(shape.formula, Sum) for shape in circuits.shapes], np.bool_)
    numbers = np.flatnonzero(is_sum[circuits.shape_of])
    groups = 2 * (circuits.origin_of[numbers] << 31 | circuits.lines[numbers]) + held[numbers]
    order = np.argsort(groups, kind="stable")
    turns = np.empty(len(numbers), np.int64)
    turns[order] = np.arange(len(numbers)) - np.searchsorted(groups[order], groups[order])
    chosen = numbers[np.lexsort((held[numbers], turns))[:_MOST_STATEMENTS]]
    chosen = chosen[np.lexsort((chosen, held[chosen]))]
    listed = (read_statement(circuits, number, labels) for number in chosen.tolist())
    return Bounds(len(numbers), tuple(listed))


def read_statement(circuits: Circuits, number: int, labels: Ints) -> Bounded:
    found = circuits.statement(number)
    formula = circuits.shapes[found.shape].formula
    assert isinstance(formula, Sum)
    k = circuits.n_clusters
    own = labels[np.array(found.points)]
    outside = out_of_bounds(formula, own[None], k)[0]
    measures = cluster_measures(formula, own, k)
    clusters = np.arange(k) if formula.cluster is None else np.array([formula.cluster])
    shown = np.sort(clusters[np.argsort(~outside[clusters], kind="stable")[:_MOST_CLUSTERS]])
    readings = tuple(
        Reading(j, _spell(formula.word, measures[j], outside[j]), bool(outside[j]))
        for j in shown.tolist()
    )
    where = number, found.file, found.line, clipped(found.text, LONGEST_TEXT)
    return Bounded(*where, _in_words(formula), len(clusters), int(outside.sum()), readings)


def _spell(word: str, measure: float, in_full: bool) -> str:
    if np.isnan(measure):
        return ""
    digits = _DIGITS_OF_AN_AVERAGE if MEASURES[word].is_average else _DIGITS_OF_A_TOTAL
    is_short = not in_full and abs(measure) < 10**digits
    return spell_measure(word, float(f"{measure:.{digits}g}") if is_short else measure)


def _in_words(formula: Sum) -> str:
    """A size's open ends are stored as 0 and as the number of rows."""
    if isinstance(formula, Size) and formula.low < formula.high:
        if not formula.low:
            return f"at most {formula.high:,}"
        if formula.high >= formula.count:
            return f"at least {formula.low:,}"
    return spell_bounds(formula)
