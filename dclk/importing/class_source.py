"""Says that rows of one class are together, and that rows of different classes are apart.

In many short statements, and not one wide one for each class: the estimators hold statements out to
choose their settings, and a wrong label then shows in a report as a few lines. No cluster number is
named, so the result combines with any other constraints.
"""

import io
import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import chain, combinations, cycle, pairwise

from dclk.importing.judgement_source import modifiers
from dclk.importing.settings import CANNOT, MUST
from dclk.importing.words import literal
from dclk_runtime.errors import counted

SIZE = "size statement"

_FEW_CLASSES = 6
_FEW_PAIRS = 5000
_LINE_UP_POINTS = 1200  # in all `size` statements, each of whose points costs as much as many pairs
_STRIDE = (math.sqrt(5) - 1) / 2  # whose multiples scatter evenly


def statements(classes: Mapping[str, list[str]], confidence: float) -> tuple[str, Counter[str]]:
    """`classes` has each one's points as source."""
    ending = modifiers(1, confidence)
    # Neighbours in a file are often alike anyway, and a link between them would teach little.
    groups = [_scatter(points) for points in classes.values()]
    text = io.StringIO()
    counts = Counter[str]()
    for name, points in zip(classes, groups, strict=True):
        text.write(f"# Class {literal(name)}: {counted(len(points), 'row')}\n")
        title = re.sub("[^A-Za-z0-9]+", "_", f"class {name[:40]}").rstrip("_")
        text.writelines(f"{title}: Together({a}, {b}){ending}\n" for a, b in pairwise(points))
        text.write("\n")
        counts[MUST] += len(points) - 1
    if len(groups) < 2:
        return text.getvalue(), counts

    text.write("# No two classes share a cluster.\n")
    line_ups = []
    pairs = []
    turns = list(map(cycle, groups))
    if _needs_line_ups(groups, confidence):
        count = min(max(map(len, groups)), math.ceil(_LINE_UP_POINTS / len(groups)))
        line_ups = [list(map(next, turns)) for _ in range(count)]
        text.write(
            "# Each `size(1)` holds a row of every class, and allows a cluster one of them.\n"
        )
        text.writelines(f"size(1) {{{', '.join(points)}}}{ending}\n" for points in line_ups)
    else:
        pairs = [(next(a), next(b)) for a, b in combinations(turns, 2)]
    pairs += _rivals(groups, set(chain(*line_ups, chain.from_iterable(pairs))))
    text.writelines(f"Apart({a}, {b}){ending}\n" for a, b in pairs)
    counts[CANNOT] = len(pairs)
    counts[SIZE] = len(line_ups)
    return text.getvalue(), counts


def _needs_line_ups(groups: list[list[str]], confidence: float) -> bool:
    """With a pair for each two of many classes, training merges two and moves that one pair's row.

    But a soft statement pulls only where it nearly holds, which a wide one does not at the start.
    """
    if confidence == 1:
        return len(groups) > _FEW_CLASSES
    return math.comb(len(groups), 2) > max(_FEW_PAIRS, sum(map(len, groups)))


def _rivals(groups: list[list[str]], used: set[str]) -> Iterator[tuple[str, str]]:
    """A row of another class for each that has none yet. The others imply these; training gains."""
    points = [point for group in groups for point in group]
    start = 0
    for group in groups:
        others = len(points) - len(group)
        for place, point in enumerate(group, start):
            if point not in used:
                rival = points[(start + len(group) + int(_spot(place) * others)) % len(points)]
                used.add(rival)
                yield point, rival
        start += len(group)


def _scatter(points: list[str]) -> list[str]:
    return [points[place] for place in sorted(range(len(points)), key=_spot)]


def _spot(place: int) -> float:
    return place * _STRIDE % 1
