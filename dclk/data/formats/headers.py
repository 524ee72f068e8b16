"""Decides whether a table's first line names its columns, or is its first row."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import chain, pairwise
from statistics import median

from dclk.data.numbers import MISSING, is_name, is_number, rough_values

FirstCells = Sequence[Sequence[str]]  # the first cells of each column

_FIRST_NAMES = ("id", "name", "sample", "index", "label")
_YEARS = range(1800, 2200)
_LONG_SERIES = 5  # numbers, which do not fall into even steps by chance
_ENOUGH_ROWS = 5
_FAR = 3  # widths of a column's range
_OTHER_SCALE = 100  # such widths, by which no largest row exceeds the rest


class FirstLine(Enum):
    HEADER = auto()
    NUMBERED_HEADER = auto()  # settled, but the user hears of it
    ROW = auto()
    UNCLEAR = auto()


def judge_first_line(first: Sequence[str], below: FirstCells) -> FirstLine:
    numeric = [place for place, cells in enumerate(below) if holds_numbers(cells)]
    names = [first[place] for place in numeric if is_name(first[place])]
    if any(map(is_number, first)):
        return _judge_numbers(first, below, names)
    if names:
        return FirstLine.HEADER
    if numeric or not any(map(is_name, first)):
        return FirstLine.ROW
    # A column's name is hardly one of its values.
    repeats = [cell in cells for cell, cells in zip(first, below, strict=True) if cell]
    if not any(repeats) or first[0].lower() in _FIRST_NAMES:
        return FirstLine.HEADER
    return FirstLine.ROW if all(repeats) and len(first) == 1 else FirstLine.UNCLEAR


def holds_numbers(cells: Sequence[str]) -> bool:
    filled = [cell for cell in cells if cell.lower() not in MISSING]
    return 2 * sum(map(is_number, filled)) > len(filled)


def _holds_text(cells: Sequence[str]) -> bool:
    return any(map(is_name, cells)) and not any(map(is_number, cells))


def has_fractions(cells: Sequence[str]) -> bool:
    return any(re.search(r"[.,]\d", cell) for cell in cells if is_number(cell))


@dataclass(frozen=True)
class _Numbers:
    """The first line's numbers, and how they compare with those below them."""

    series: list[float]
    rows: list[list[float]]
    alone: bool  # whether the line has one cell
    whole: bool
    unlike: bool  # whole, where every column has fractions
    alike: bool  # whether most rows rise or fall as it does, which makes that no evidence
    distance: float  # the least of any from its column
    named: bool  # whether words stand above numbers, or numbers above words, or nothing above ids


def _judge_numbers(first: Sequence[str], below: FirstCells, names: Sequence[str]) -> FirstLine:
    """Numbers may be names too. `names` are the words that stand above columns of numbers."""
    places = [place for place, cell in enumerate(first) if rough_values([cell])]
    if first[0].lower() in _FIRST_NAMES and first[0] not in below[0]:
        return FirstLine.HEADER
    if len(names) > len(places):  # a word for "not measured" would repeat
        return FirstLine.NUMBERED_HEADER if len(set(names)) == len(names) else FirstLine.UNCLEAR
    series = rough_values(first)
    whole = all(first[place].isdecimal() for place in places)
    texts = [place for place in places if _holds_text(below[place])]
    if texts and whole and series == list(range(len(series))):
        return FirstLine.NUMBERED_HEADER
    above_ids = not first[0] and all(below[0]) and len(set(below[0])) == len(below[0])
    columns = {place: values for place in places if (values := rough_values(below[place]))}
    if not columns or (len(series) > 1 and len(set(series)) == 1 and not names):
        return FirstLine.ROW
    rows = [list(row) for row in zip(*columns.values(), strict=False)]
    tops = rough_values([first[place] for place in columns])
    found = _Numbers(
        series=series,
        rows=rows,
        alone=len(first) == 1,
        whole=whole,
        unlike=whole and all(has_fractions(below[place]) for place in columns),
        alike=2 * sum(_trend(row) == _trend(series) for row in rows) > len(rows),
        distance=min(map(_distance, tops, columns.values())),
        named=bool(names or texts) or above_ids,
    )
    verdict = _as_scale(found) or _as_counter(found) or _as_years(found) or _as_steps(found)
    return verdict or (FirstLine.UNCLEAR if _stands_out(found) else FirstLine.ROW)


def _as_scale(found: _Numbers) -> FirstLine | None:
    """Wavelengths or times, in order and far from the values that were measured at them."""
    if len(found.series) < 3 or not _is_ordered(found.series) or found.distance <= _FAR:
        return None
    if found.alike and found.distance <= _OTHER_SCALE:
        return None
    if _is_even(found.series):
        return FirstLine.HEADER
    is_long = len(found.series) > 2 * _LONG_SERIES and not found.alike
    return FirstLine.NUMBERED_HEADER if found.unlike or is_long else FirstLine.UNCLEAR


def _as_counter(found: _Numbers) -> FirstLine | None:
    """The 0, 1, 2 that pandas writes for columns without names."""
    series, rows = found.series, found.rows
    if not found.whole or series != list(range(len(series))):
        return None
    if found.named:
        return FirstLine.NUMBERED_HEADER
    if len(series) == 1:  # also a common first value
        return FirstLine.UNCLEAR if found.unlike and found.alone else None
    fractions = not all(value.is_integer() for row in rows for value in row)
    if found.unlike or (fractions and len(series) > 2):
        return FirstLine.NUMBERED_HEADER
    if series in rows or _mostly_even(rows):
        return FirstLine.ROW
    return FirstLine.NUMBERED_HEADER if len(series) >= _LONG_SERIES else FirstLine.UNCLEAR


def _as_years(found: _Numbers) -> FirstLine | None:
    def are_years(values: Sequence[float]) -> bool:
        return all(value.is_integer() and int(value) in _YEARS for value in values)

    series = found.series
    if not are_years(series) or not _is_ordered(series) or not (found.named or len(series) > 1):
        return None
    if any(map(are_years, zip(*found.rows, strict=True))):
        return None
    if found.distance > _FAR or _is_even(series):
        return FirstLine.NUMBERED_HEADER
    return FirstLine.UNCLEAR if max(series) - min(series) <= 10 * len(series) else None


def _as_steps(found: _Numbers) -> FirstLine | None:
    """Equal steps, among values of their own size."""
    series, rows = found.series, found.rows
    if not _is_even(series) or _mostly_even(rows):
        return None
    if not found.named and all(sorted(row) == sorted(series) for row in rows):  # rankings
        return FirstLine.ROW
    if found.unlike and (found.named or len(series) > 3):
        return FirstLine.NUMBERED_HEADER
    if len(series) >= _LONG_SERIES:
        could_be_row = found.alike or set(series) <= set(chain(*rows))
        return FirstLine.UNCLEAR if could_be_row and not found.named else FirstLine.NUMBERED_HEADER
    differs = found.unlike or found.distance > 0 or _decimals(series) not in map(_decimals, rows)
    unlike = differs and len(rows) >= _ENOUGH_ROWS
    return FirstLine.UNCLEAR if found.named or unlike or found.distance > 1 else None


def _stands_out(found: _Numbers) -> bool:
    """As the numbers of samples or channels would, and so would a stray row."""
    series, rows = found.series, found.rows
    if found.named and (found.unlike or found.distance > _FAR):
        return True
    if len(series) < 2 or len(rows) < _ENOUGH_ROWS:
        return False
    if len(series) > 2 * _LONG_SERIES and _is_ordered(series) and not any(map(_is_ordered, rows)):
        return True
    if _is_ordered(series) and _decimals(series) and not any(map(_decimals, rows)):
        return True
    wholes = sum(value.is_integer() for row in rows for value in row) / len(rows) / len(series)
    codes = found.unlike and wholes < 0.05 and len(set(series)) == len(series) > 3
    return codes or found.distance > (_FAR if found.unlike else 3 * _FAR)


def _distance(value: float, column: Sequence[float]) -> float:
    """How far the value lies outside the column's range, in widths of that range."""
    low, high = min(column), max(column)
    width = high - low
    if len(column) < _ENOUGH_ROWS or not width:  # too few to show the range
        width = max(width, abs(low), abs(high), 1)
    return max(low - value, value - high, 0) / width


def _is_ordered(series: Sequence[float]) -> bool:
    steps = [after - before for before, after in pairwise(series)]
    return all(step > 0 for step in steps) or all(step < 0 for step in steps)


def _trend(series: Sequence[float]) -> set[bool]:
    """The ways in which it steps: True for up, and False for down."""
    return {after > before for before, after in pairwise(series) if after != before}


def _decimals(series: Sequence[float]) -> int:
    """The most that any of them needs."""
    return max(len(f"{value:.9f}".rstrip("0").partition(".")[2]) for value in series)


def _is_even(series: Sequence[float]) -> bool:
    """Whether three or more go up or down in equal steps. Those of a long series may be rounded."""
    if len(series) < 3 or not _is_ordered(series):
        return False
    steps = [abs(after - before) for before, after in pairwise(series)]
    slack = 0.25 if len(series) > 2 * _LONG_SERIES else 0.01
    return max(steps) - min(steps) <= slack * median(steps)


def _mostly_even(rows: Sequence[Sequence[float]]) -> bool:
    return 2 * sum(map(_is_even, rows)) > len(rows)
