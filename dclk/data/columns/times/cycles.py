"""A date's hour, weekday and season, each as a point on a circle, so that 23:59 is near 0:00."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dclk.core.layout import CYCLE_DAYS

Floats = NDArray[np.float64]

_LEVEL = 1e-3  # the chance that an idle cycle passes a test
_LEAST_EXPLAINED = 0.02  # of another column's variance
_LEAST_BUNCHING = 0.3  # the length of the rows' mean on the circle
_FEWEST_TURNS = 1.5  # below which a cycle says no more than the days do


def with_cycles(days: Floats, cycles: Sequence[str]) -> Floats:
    """(n, 1 + 2 * cycles)."""
    return np.column_stack([days, *(_on_circle(days, cycle) for cycle in cycles)])


def telling_cycles(days: Floats, others: Sequence[NDArray[Any]]) -> tuple[str, ...]:
    """The cycles in which the rows bunch, or with which one of the `others` changes.

    Each of those is (n, width), with NaN where it is empty.
    """
    is_dated = np.isfinite(days)
    if not is_dated.any():
        return ()
    days = days[is_dated]
    if 0 <= days.min() < days.max() < 1:
        return ("hour",)  # times of day, without dates
    scores = np.hstack([np.empty((len(days), 0)), *(_scores(each[is_dated]) for each in others)])
    turning = [name for name, length in CYCLE_DAYS.items() if np.ptp(days) > _FEWEST_TURNS * length]
    return tuple(name for name in turning if _matters(_on_circle(days, name), days, scores))


def _on_circle(days: Floats, cycle: str) -> Floats:
    """(n, 2). A weekday is the same at any hour."""
    length = CYCLE_DAYS[cycle]
    angles = 2 * np.pi * ((days if cycle == "hour" else np.floor(days)) % length) / length
    return np.column_stack([np.cos(angles), np.sin(angles)])


def _matters(points: Floats, days: Floats, scores: Floats) -> bool:
    n_rows = len(points)
    if points.var(0).sum() < 0.01:  # always midnight, or always a Monday
        return False
    # Rayleigh's test; at a multiple of the angle it finds bunches that balance, as shifts do.
    turns = points[:, 0] + 1j * points[:, 1]
    bunching = max(abs((turns**multiple).mean()) for multiple in (1, 2, 3))
    if bunching > max(_LEAST_BUNCHING, math.sqrt(-math.log(_LEVEL / 3) / n_rows)):
        return True
    # A column that only follows the days owes nothing to the cycle.
    basis = np.linalg.qr(np.column_stack([np.ones(n_rows), days - days.mean(), points]))[0]
    explained = np.square(basis[:, 2:].T @ scores).sum(0)
    by_chance = 2 * math.log(max(len(explained), 1) / _LEVEL) / n_rows
    return bool((explained > max(_LEAST_EXPLAINED, by_chance)).any())


def _scores(values: NDArray[Any]) -> Floats:
    """Each column centred, with a length of 1, and with 0 where it is empty."""
    is_present = np.isfinite(values)
    filled = np.where(is_present, values, 0).astype(np.float64)
    filled /= np.abs(filled).max(0).clip(min=1e-300)
    centred = (filled - filled.sum(0) / is_present.sum(0).clip(min=1)) * is_present
    return np.asarray(centred / np.linalg.norm(centred, axis=0).clip(min=1e-9))
