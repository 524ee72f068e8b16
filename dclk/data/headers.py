"""Decides whether a table's first line names its columns, or is its first row."""

from collections.abc import Sequence
from itertools import pairwise

from dclk.data.numbers import MISSING, is_name, is_number

_FIRST_NAMES = ("id", "name", "sample", "index", "label")
_YEARS = range(1800, 2200)


def has_header(first: Sequence[str], below: Sequence[Sequence[str]]) -> tuple[bool, bool]:
    """The answer, and whether it is sure. `below` holds the next cells of each column."""
    numeric = [place for place, cells in enumerate(below) if holds_numbers(cells)]
    if not any(map(is_number, first)):
        if any(is_name(first[place]) for place in numeric):
            return True, True
        repeats = all(cell in cells for cell, cells in zip(first, below, strict=True))
        named = any(map(is_name, first)) and not numeric
        return named, not (named and repeats)
    names = [place for place in numeric if is_name(first[place])]
    numbered = [place for place, cell in enumerate(first) if is_number(cell)]
    if len(names) > len(numbered) or first[0].lower() in _FIRST_NAMES:
        return True, False
    if not all(first[place].isdecimal() and len(first[place]) < 10 for place in numbered):
        return False, True
    # Whole numbers may be names too: pandas's 0, 1, 2, or years, or wavelengths.
    series = [int(first[place]) for place in numbered]
    steps = {after - before for before, after in pairwise(series)}
    cells = [cell for place in numbered for cell in below[place] if is_number(cell)]
    fractions = not all(cell.lstrip("-").isdecimal() for cell in cells)
    if series == list(range(len(series))):
        if len(series) == 1:
            found = bool(names) or (len(first) == 1 and fractions)
            return found, not found
        return bool(fractions or names or not first[0] or len(series) > 2), False
    if min(steps, default=1) > 0 and all(year in _YEARS for year in series):
        alike = any(len(cell) == 4 and cell.isdecimal() and int(cell) in _YEARS for cell in cells)
        if cells and not alike and (names or len(series) > 1):
            return True, False
    evenly = len(steps) == 1 and min(steps) > 0 and len(series) > 3
    return evenly and bool(fractions or names), not (evenly and (fractions or names))


def holds_numbers(cells: Sequence[str]) -> bool:
    filled = [cell for cell in cells if cell.lower() not in MISSING]
    return 2 * sum(map(is_number, filled)) > len(filled)
