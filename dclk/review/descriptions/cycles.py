"""What comes round again in a column of dates: the time of day, the weekday and the month."""

from collections.abc import Iterator

import numpy as np

from dclk.review.descriptions.variables import MISSING, Category, Measure
from dclk.review.sample import Ints

DAY = 86_400  # seconds

_TIMES = ("night (0-6 h)", "morning (6-12 h)", "afternoon (12-18 h)", "evening (18-24 h)")
_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
_FIRST_WEEKDAY = 3  # 1970 began on a Thursday


def cycles(dates: Measure) -> Iterator[Category]:
    """Only those that the dates pass through more than once. Otherwise the date says the same."""
    is_empty = np.isnan(dates.values)
    seconds = np.nan_to_num(dates.values).astype(np.int64)
    days = np.ptp(seconds[~is_empty]) / DAY

    def cycle(steps: Ints, preposition: str, levels: tuple[str, ...]) -> Category:
        codes = np.where(is_empty, MISSING, steps % len(levels) + 1).astype(np.uint16)
        return Category(dates.name, codes, levels, preposition)

    if days > 2 and (seconds % DAY).any():
        yield cycle(seconds // (DAY // len(_TIMES)), "in the", _TIMES)
    if days > 21:
        yield cycle(seconds // DAY + _FIRST_WEEKDAY, "on", _DAYS)
    if days > 600:
        months = seconds.astype("M8[s]").astype("M8[M]").astype(np.int64)
        yield cycle(months, "in", _MONTHS)
