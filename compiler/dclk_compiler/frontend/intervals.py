"""The bounds between a counting word's brackets, checked and as numbers."""

import math

from dclk_grammar import syntax
from dclk_grammar.diagnostics import Mistake
from dclk_grammar.explain_columns import MEASURE_EXAMPLES
from dclk_runtime.circuits.measures import MEASURES
from dclk_runtime.circuits.sums import MAX_VALUE


def count_bounds(bounds: syntax.Bounds, unit: str) -> tuple[int, int | None]:
    """Those of `span` or `size`."""
    low = bounds.low
    high = bounds.high
    if min(low, high or 0) < 0:
        raise Mistake(bounds.at, f"a number of {unit} cannot be negative")
    if high is not None and low > high:
        raise Mistake(bounds.at, f"the range {low}..{high} is reversed", f"write `{high}..{low}`")
    return low, high


def measure_bounds(measure: syntax.Measure) -> tuple[float, float]:
    """An open end is infinite."""
    word = measure.word
    bounds = measure.bounds
    low = bounds.low
    high = bounds.high
    if low is None and high is None:
        advice = f"it looks like {MEASURE_EXAMPLES[word]}"
        raise Mistake(bounds.at, f"`{word}` needs a bound beside the dots", advice)
    if high is not None and not bounds.has_dots and MEASURES[word].is_average:
        raise Mistake(
            bounds.at,
            f"the bounds of `{word}` need their dots",
            f"`..{high.text}` is at most, `{high.text}..` is at least, "
            f"and `{high.text}..{high.text}` is exactly",
        )
    for end in filter(None, (low, high)):
        _check_end(end, measure)
    if low and high and low.value > high.value:
        advice = f"write `{high.text}..{low.text}`"
        if high.text.endswith("%") and not low.text.endswith("%"):
            advice = f"each end takes its own sign: `{low.text}%..{high.text}`"
        raise Mistake(bounds.at, f"the range {low.text}..{high.text} is reversed", advice)
    return float(low.value) if low else -math.inf, float(high.value) if high else math.inf


def _check_end(end: syntax.Number, measure: syntax.Measure) -> None:
    word = measure.word
    is_percentage = end.text.endswith("%")
    if MEASURES[word].subject != "set":
        if is_percentage:
            advice = "write it in the column's own unit; `share` takes percentages"
            raise Mistake(end.at, f"a bound of `{word}` is no percentage", advice)
        if abs(end.value) > MAX_VALUE:
            message = f"a bound lies within {MAX_VALUE:g} of 0"
            raise Mistake(end.at, message, "for no bound, leave the number out: `10..`")
    elif not 0 <= end.value <= 1:
        advice = "to bound a number of rows, write `size`"
        if not is_percentage and 1 < end.value <= 100:
            ends = (measure.bounds.low, measure.bounds.high)
            mended = "..".join(f"{each.text.rstrip('%')}%" if each else "" for each in ends)
            advice = f"for percentages, write `{word}({mended})`"
        message = f"a {word} lies between 0 and 1, or 0% and 100%, and {end.text[:40]} does not"
        raise Mistake(end.at, message, advice)
