"""Says in short statements that the rows of a class are together, and those of two are apart."""

import math
from collections.abc import Iterator, Sequence
from itertools import chain, combinations, cycle, pairwise

from dclk_runtime.circuits.formula import Apart, Size, Together
from dclk_runtime.circuits.merging.splicing import Addition

_FEW_CLASSES = 6
_FEW_PAIRS = 5000
_LINE_UP_POINTS = 1200  # in all `size` statements, each of whose points costs as much as many pairs
_STRIDE = (math.sqrt(5) - 1) / 2  # whose multiples scatter evenly


def link_classes(
    classes: Sequence[list[int]], owners: Sequence[tuple[int, str]], last: int, confidence: float
) -> list[Addition]:
    """A chain of must-links for each class, then line-ups or cannot-links between them.

    `classes` has each one's rows, and `owners` the parent and the name of its chain. `last` is
    the parent of the rest. A line-up holds a row of every class, and allows a cluster one of them.
    """
    # Neighbours in a file are often alike anyway, and a link between them would teach little.
    groups = list(map(_scatter, classes))
    additions = []
    for points, (parent, name) in zip(groups, owners, strict=True):
        if len(points) > 1:
            links = list(pairwise(points))
            additions.append(Addition(parent, Together((0, 1)), links, name, "", confidence))
        elif name:  # it always holds, and bears the name
            additions.append(Addition(parent, Together((0,)), [points], name))
    if len(groups) < 2:
        return additions
    line_ups = []
    pairs = []
    turns = [cycle(points) for points in groups]
    if _needs_line_ups(groups, confidence):
        count = min(max(map(len, groups)), math.ceil(_LINE_UP_POINTS / len(groups)))
        line_ups = [[next(turn) for turn in turns] for _ in range(count)]
    else:
        pairs = [(next(a), next(b)) for a, b in combinations(turns, 2)]
    pairs += _rivals(groups, set(chain(*line_ups, chain.from_iterable(pairs))))
    return [
        *additions,
        Addition(last, Size(len(groups), 0, 1, None), line_ups, confidence=confidence),
        Addition(last, Apart((0, 1)), pairs, confidence=confidence),
    ]


def _needs_line_ups(groups: list[list[int]], confidence: float) -> bool:
    """With a pair for each two of many classes, training merges two and moves that one pair's row.

    But a soft statement pulls only where it nearly holds, which a wide one does not at the start.
    """
    if confidence == 1:
        return len(groups) > _FEW_CLASSES
    return math.comb(len(groups), 2) > max(_FEW_PAIRS, sum(map(len, groups)))


def _rivals(groups: list[list[int]], used: set[int]) -> Iterator[tuple[int, int]]:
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


def _scatter(points: list[int]) -> list[int]:
    return [points[place] for place in sorted(range(len(points)), key=_spot)]


def _spot(place: int) -> float:
    return place * _STRIDE % 1
