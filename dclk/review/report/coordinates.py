"""Rows that have a place of their own, on the globe or in two columns, and the axes for them."""

import math
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from dclk.core.fitted_model import FittedModel
from dclk.review.descriptions.selection import named_degrees
from dclk.review.report.shown_columns import ShownColumns, as_floats, is_number
from dclk.review.sample import Floats

_PLANAR = {("x", "y"), ("easting", "northing"), ("east", "north")}
_ALIKE = 4  # two columns whose ranges are within this factor are taken to share a unit
_LEFT, _RIGHT, _TOP, _BOTTOM = 66, 14, 14, 42  # the room for the axes
_PADDING = 1.12
_TICK_GAP = 64  # the least, on the map


@dataclass(frozen=True, eq=False)
class Coordinates:
    names: tuple[str, str]  # across, and up
    values: Floats  # (rows, 2), NaN where a cell is empty
    aspect: float | None  # a unit across, in units up; None where the two are unrelated
    is_geographic: bool = False


@dataclass(frozen=True)
class Axis:
    name: str
    start: float  # on the map
    stop: float
    ticks: tuple[tuple[float, str], ...]


def find_coordinates(model: FittedModel, shown: ShownColumns) -> Coordinates | None:
    """Only among the columns that the page holds, since a plot gives their cells away."""
    table = shown.table
    numbers = [name for name in table.column_names if is_number(table[name])]
    metric = model.get_params(deep=False).get("metric")
    features = shown.features
    is_pair = len(features) == 2 and set(features) <= set(numbers)
    if metric == "haversine" and is_pair:
        return _geographic(table, *features)
    if (degrees := named_degrees(numbers)) and (found := _geographic(table, *degrees)):
        return found
    if not is_pair or metric == "precomputed":
        return None
    across, up = features
    if (up.lower(), across.lower()) in _PLANAR:
        across, up = up, across
    values = _values(table, across, up)
    if not len(known := _known(values)):
        return None
    shorter, longer = np.sort(np.ptp(known, axis=0))
    is_planar = (across.lower(), up.lower()) in _PLANAR or longer <= _ALIKE * shorter
    return Coordinates((across, up), values, 1.0 if is_planar else None)


def _geographic(table: pa.Table, latitude: str, longitude: str) -> Coordinates | None:
    values = _values(table, longitude, latitude)
    known = _known(values)
    if not len(known) or (np.abs(known) > (360, 90)).any():
        return None
    if np.ptp(known[:, 0] % 360) < min(np.ptp(known[:, 0]), 180):  # around the date line
        values[:, 0] %= 360
    middle = (known[:, 1].min() + known[:, 1].max()) / 2
    aspect = max(math.cos(math.radians(middle)), 0.05)
    return Coordinates((longitude, latitude), values, aspect, is_geographic=True)


def _values(table: pa.Table, *names: str) -> Floats:
    return np.column_stack([as_floats(table[name]) for name in names])


def _known(values: Floats) -> Floats:
    known: Floats = values[np.isfinite(values).all(1)]
    return known


def plot(coordinates: Coordinates, size: tuple[int, int]) -> tuple[Floats, tuple[Axis, Axis]]:
    """Every row's point on a map of this size, (rows, 2), and the axes across and up."""
    known = _known(coordinates.values)
    middle = (known.min(0) + known.max(0)) / 2
    extent = np.ptp(known, axis=0) * _PADDING
    starts = np.array([_LEFT, size[1] - _BOTTOM])
    stops = np.array([size[0] - _RIGHT, _TOP])
    room = np.abs(stops - starts)
    if coordinates.aspect is not None:
        units = np.array([coordinates.aspect, 1])
        extent = room / units * (extent * units / room).max()
    extent = np.where(extent > 0, extent, 1)
    lows = middle - extent / 2
    points = starts + (coordinates.values - lows) / extent * (stops - starts)
    across, up = (
        Axis(
            coordinates.names[side],
            float(starts[side]),
            float(stops[side]),
            tuple(
                (round(starts[side] + share * (stops[side] - starts[side]), 1), text)
                for share, text in _ticks(lows[side], extent[side], room[side], coordinates, side)
            ),
        )
        for side in (0, 1)
    )
    return points.round(1), (across, up)


def _ticks(
    low: float, extent: float, room: float, coordinates: Coordinates, side: int
) -> list[tuple[float, str]]:
    """Round values, each with how far along the axis it lies."""
    least = extent * _TICK_GAP / room
    power = math.floor(math.log10(least))
    step = 10.0**power * next(digit for digit in (1, 2, 5, 10) if digit * 10.0**power >= least)
    decimals = max(-math.floor(math.log10(step) + 1e-9), 0)
    ticks = []
    for count in range(math.ceil(low / step), math.floor((low + extent) / step) + 1):
        value = count * step
        if not coordinates.is_geographic:
            text = f"{value:,.{decimals}f}" if 1e-5 < step < 1e6 else f"{value:.4g}"
        elif side == 0:
            text = f"{value - 360 * (value > 180):.{decimals}f}°"
        else:
            text = f"{value:.{decimals}f}°" if abs(value) <= 90 else ""
        ticks.append(((value - low) / extent, text))
    return ticks
