"""Says that rows of one class are together, and that rows of different classes are apart.

In many short statements, and not one wide one for each class: the estimators hold statements out to
choose their settings, and a wrong label then shows in a report as a few lines. No cluster number is
named, so the result combines with any other constraints.

`class_source` writes this choice as source, and an estimator's `labels=` compiles it from arrays.
"""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, combinations, cycle
from typing import Generic, TypeVar

Point = TypeVar("Point", int, str)  # a row's number, or a point as source

_FEW_CLASSES = 6
_FEW_PAIRS = 5000
_LINE_UP_POINTS = 1200  # in all `size` statements, each of whose points costs as much as many pairs
_STRIDE = (math.sqrt(5) - 1) / 2  # whose multiples scatter evenly


@dataclass(frozen=True)
class ClassStatements(Generic[Point]):
    chains: list[list[Point]]  # each class's points, every one together with the next
    line_ups: list[list[Point]]  # a point of every class, of which a cluster holds at most one
    cannot_links: list[tuple[Point, Point]]


def choose_statements(classes: Iterable[list[Point]], confidence: float) -> ClassStatements[Point]:
    """`classes` has each one's points."""
    # Neighbours in a file are often alike anyway, and a link between them would teach little.
    groups = [_scatter(points) for points in classes]
    if len(groups) < 2:
        return ClassStatements(groups, [], [])
    line_ups = []
    pairs = []
    turns = [cycle(points) for points in groups]
    if _needs_line_ups(groups, confidence):
        count = min(max(map(len, groups)), math.ceil(_LINE_UP_POINTS / len(groups)))
        line_ups = [[next(turn) for turn in turns] for _ in range(count)]
    else:
        pairs = [(next(a), next(b)) for a, b in combinations(turns, 2)]
    pairs += _rivals(groups, set(chain(*line_ups, chain.from_iterable(pairs))))
    return ClassStatements(groups, line_ups, pairs)


def statement_name(class_name: str) -> str:
    """That of a class's must-links. It is a valid name in the language."""
    return re.sub("[^A-Za-z0-9]+", "_", f"class {class_name[:40]}").rstrip("_")


def _needs_line_ups(groups: list[list[Point]], confidence: float) -> bool:
    """With a pair for each two of many classes, training merges two and moves that one pair's row.

    But a soft statement pulls only where it nearly holds, which a wide one does not at the start.
    """
    if confidence == 1:
        return len(groups) > _FEW_CLASSES
    return math.comb(len(groups), 2) > max(_FEW_PAIRS, sum(map(len, groups)))


def _rivals(groups: list[list[Point]], used: set[Point]) -> Iterator[tuple[Point, Point]]:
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


def _scatter(points: list[Point]) -> list[Point]:
    return [points[place] for place in sorted(range(len(points)), key=_spot)]


def _spot(place: int) -> float:
    return place * _STRIDE % 1
