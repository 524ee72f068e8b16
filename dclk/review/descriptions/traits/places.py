"""Where a cluster lies, for rows that have a latitude and a longitude."""

import math
from collections.abc import Iterator

import numpy as np

from dclk.features.distances import EARTH_RADIUS, Space, in_degrees
from dclk.review.descriptions.evidence import Partition, is_real
from dclk.review.descriptions.traits.figures import number, share
from dclk.review.descriptions.traits.trait import LEAST_GAP, Trait
from dclk.review.descriptions.variables import Place
from dclk.review.sample import Floats

_COMPASS = (
    *("north", "north-east", "east", "south-east"),
    *("south", "south-west", "west", "north-west"),
)
_HELD = 0.9  # of a cluster's rows, within the radius that is given
_CENTRAL = 0.4  # of the rows' median distance from their middle
_FAR = 1.25
_WIDEST = 3000  # km; rows that lie further apart have no middle to take a direction from


def place_traits(place: Place, partition: Partition, tests: int) -> Iterator[tuple[int, Trait]]:
    """Each cluster that keeps to an area, with its direction from the middle of all rows."""
    is_known = ~np.isnan(place.degrees).any(1)
    labels = partition.labels[is_known]
    if not len(labels):
        return
    points = Space("haversine").points(place.degrees[is_known])
    points = points / np.linalg.norm(points, axis=1, keepdims=True)
    middle = _centre(points)
    spread = float(np.median(_kilometres(points @ middle)))
    for cluster in np.unique(labels[labels >= 0]).tolist():
        is_own = labels == cluster
        centre = _centre(points[is_own])
        cosines = points @ centre
        radius = _rounded_up(float(np.quantile(_kilometres(cosines[is_own]), _HELD)))
        is_near = cosines >= math.cos(min(radius / EARTH_RADIUS, math.pi))
        size = int(is_own.sum())
        hits = int(is_near[is_own].sum())
        rest = len(labels) - size
        other_hits = int(is_near.sum()) - hits
        gap = hits / size - other_hits / max(rest, 1)
        if gap >= LEAST_GAP and is_real(hits, size, other_hits, rest, tests):
            decimals = int(np.clip(3 - math.floor(math.log10(radius)), 1, 5))
            text = (
                f"within {number(radius)} km of {_spelt(centre, decimals)} "
                f"in {share(hits / size)} against {share(other_hits / rest)}"
            )
            exact = [f"near {_spelt(centre, count)}" for count in range(decimals - 1, decimals + 1)]
            tags = (*_directions(centre, middle, spread), *exact)
            yield cluster, Trait((place.latitude.name, place.longitude.name), gap, text, tags)


def _centre(points: Floats) -> Floats:
    total = points.sum(0)
    return np.asarray(total / length if (length := np.linalg.norm(total)) else points[0])


def _kilometres(cosines: Floats) -> Floats:
    return np.asarray(EARTH_RADIUS * np.arccos(np.clip(cosines, -1, 1)))


def _rounded_up(kilometres: float) -> float:
    """To two digits, and to ten metres."""
    step = 10.0 ** (math.floor(math.log10(max(kilometres, 0.1))) - 1)
    return max(math.ceil(kilometres / step), 1) * step


def _spelt(point: Floats, decimals: int) -> str:
    north, east = in_degrees(point[None])[0]
    latitude = f"{abs(north):.{decimals}f}°{'N' if north >= 0 else 'S'}"
    return f"{latitude} {abs(east):.{decimals}f}°{'E' if east >= 0 else 'W'}"


def _directions(centre: Floats, middle: Floats, spread: float) -> tuple[str, ...]:
    if spread > _WIDEST:
        return ()
    away = float(_kilometres(centre @ middle))
    if away < _CENTRAL * spread:
        return ("centre",)
    start, end = in_degrees(np.stack([middle, centre]))
    east = ((end[1] - start[1] + 180) % 360 - 180) * math.cos(math.radians(start[0]))
    bearing = math.atan2(east, end[0] - start[0]) / math.tau
    direction = _COMPASS[round(bearing * len(_COMPASS)) % len(_COMPASS)]
    return direction, f"{'outer' if away > _FAR * spread else 'inner'} {direction}"
