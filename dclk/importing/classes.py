"""Says in pairs that rows of one class are together and rows of different classes are apart.

Pairs, and not one wide statement for each class: the estimators hold statements out to choose their
settings, and a wrong label then shows in a report as a few short lines. No cluster number is named,
so the result combines with any other constraints.
"""

import io
import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import combinations, cycle, pairwise

from dclk.importing.settings import CANNOT, MUST
from dclk.importing.words import literal
from dclk_runtime.errors import counted

SIZE = "size statement"

_FEW_PAIRS = 5000  # of classes; beyond this and the number of rows, one `size` stands for them
_STRIDE = (math.sqrt(5) - 1) / 2  # whose multiples scatter evenly


def statements(classes: Mapping[str, list[str]], ending: str) -> tuple[str, Counter[str]]:
    """`classes` has each one's points as source. `ending` follows each statement."""
    # Neighbours in a file are often alike anyway, and a link between them would teach little.
    groups = [_scattered(points) for points in classes.values()]
    text, counts = io.StringIO(), Counter[str]()
    for name, points in zip(classes, groups, strict=True):
        text.write(f"# Class {literal(name)}: {counted(len(points), 'row')}\n")
        title = re.sub("[^A-Za-z0-9]+", "_", f"class {name[:40]}").rstrip("_")
        text.writelines(f"{title}: Together({a}, {b}){ending}\n" for a, b in pairwise(points))
        text.write("\n")
        counts[MUST] += len(points) - 1
    if len(groups) < 2:
        return text.getvalue(), counts

    text.write("# No two classes share a cluster.\n")
    pairs = []
    if math.comb(len(groups), 2) > max(_FEW_PAIRS, sum(map(len, groups))):
        text.write(f"size(1) {{{', '.join(points[0] for points in groups)}}}{ending}\n")
        counts[SIZE] = 1
    else:
        pairs = [(next(a), next(b)) for a, b in combinations(map(cycle, groups), 2)]
    pairs += _rivals(groups, {point for pair in pairs for point in pair})
    text.writelines(f"Apart({a}, {b}){ending}\n" for a, b in pairs)
    counts[CANNOT] = len(pairs)
    return text.getvalue(), counts


def _rivals(groups: list[list[str]], used: set[str]) -> Iterator[tuple[str, str]]:
    """A row of another class for each that has none yet. The others imply these; training gains."""
    points, start = [point for group in groups for point in group], 0
    for group in groups:
        others = len(points) - len(group)
        for place, point in enumerate(group, start):
            if point not in used:
                rival = points[(start + len(group) + int(_spot(place) * others)) % len(points)]
                used.add(rival)
                yield point, rival
        start += len(group)


def _scattered(points: list[str]) -> list[str]:
    return [points[place] for place in sorted(range(len(points)), key=_spot)]


def _spot(place: int) -> float:
    return place * _STRIDE % 1
