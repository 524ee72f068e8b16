"""Numbers, dates and shares as a description writes them."""

import math

import numpy as np

from dclk.review.descriptions.cycles import DAY
from dclk.review.descriptions.variables import Level, Measure
from dclk.review.wording import clipped, percent

_LONGEST = 40  # characters of a column's name or of a level


def figures(measure: Measure, *values: float, digits: int = 3, finer: int = 0) -> list[str]:
    """With more than `digits` where it takes more to tell the values apart, and `finer` more."""
    if measure.is_time:
        return _times(measure, values)
    differences = np.diff(np.unique(values))
    if len(differences):
        first, last = np.floor(np.log10([max(map(abs, values)), differences.min()]))
        digits = max(digits, int(first - last) + 1 + finer)
    scale, sign = (100, "%") if measure.is_percentage else (1, "")
    return [number(scale * value, min(digits, 15)) + sign for value in values]


def span(measure: Measure, low: float, high: float) -> list[str]:
    """The ends of a range, rounded outwards so that it loses no row."""
    if measure.is_time or low == high:
        return figures(measure, low, high, digits=7)
    step = 10.0 ** (math.floor(math.log10(high - low)) - 1)
    ends = math.floor(round(low / step, 3)) * step, math.ceil(round(high / step, 3)) * step
    return figures(measure, *ends, digits=2, finer=1)


def number(value: float, digits: int = 3) -> str:
    """A whole part is never rounded, and a year has no comma.

    >>> [number(value) for value in (0.012345, 12.345, 2008.0, 2008.5, 12345.6, 3e-9)]
    ['0.0123', '12.3', '2008', '2008.5', '12,346', '3e-09']
    """
    if not 1e-5 <= abs(value) < 1e15:
        return f"{value + 0.0:.{digits}g}"
    decimals = max(digits - 1 - math.floor(math.log10(abs(value))), 0)
    if value % 1 == 0.5:  # the median of whole numbers
        decimals = max(decimals, 1)
    text = f"{value:{',' if abs(value) >= 10_000 else ''}.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text


def moment(seconds: float, unit: str) -> str:
    """Down to NumPy's `unit`, such as "D" for the day."""
    return str(np.datetime64(int(seconds), "s").astype(f"M8[{unit}]")).replace("T", " ")


def share(part: float) -> str:
    """
    >>> [share(part) for part in (0, 0.004, 0.031, 0.82, 0.997, 1)]
    ['0%', '0.4%', '3%', '82%', '99.7%', '100%']
    """
    return f"{part:.0%}" if 0.01 <= part <= 0.99 else percent(part)


def short(level: Level) -> str:
    """On one line."""
    if isinstance(level, bool):
        return str(level).lower()
    if isinstance(level, float):
        return f"{level:.7g}"
    return clipped(" ".join(str(level).split()), _LONGEST)


def heading(column: str) -> str:
    """A table with no header has numbers for names, which must not be taken for figures."""
    return f"column {column}" if column.isdigit() else short(column)


def _times(measure: Measure, seconds: tuple[float, ...]) -> list[str]:
    closest = np.diff(np.unique(seconds)).min(initial=math.inf)
    if measure.kind == "clock":
        return [moment(value, "m" if closest >= 180 else "s").split()[1] for value in seconds]
    has_times = any(value % (DAY / 2) for value in seconds)  # the median of two days may be noon
    unit = "D" if closest >= 3 * DAY or not has_times else "m" if closest >= 180 else "s"
    return [moment(value, unit) for value in seconds]
