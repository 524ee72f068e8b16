"""Makes variables of a column's typed cells."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dclk.data.columns.conversion import is_numeric
from dclk.data.names import loose_spelling
from dclk.data.tables import is_text
from dclk.review.descriptions.cycles import DAY, cycles
from dclk.review.descriptions.variables import (
    MISSING,
    Category,
    Level,
    Measure,
    Text,
    Values,
    Variable,
)

_MOST_LEVELS = 5000
_UNITS = {"days": DAY, "hours": 3600, "minutes": 60, "seconds": 1}
_FIRST_ROWS = 1000
_SENTENCE = 2  # spaces in the average text


def of_cells(
    name: str, cells: pa.ChunkedArray, known: Sequence[str] | None = None
) -> Iterator[Variable]:
    """`known` are the categories that the fit took the column to hold."""
    kind = cells.type
    if cells.null_count == len(cells):
        return
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        times = cells.cast(pa.timestamp("ms")) if pa.types.is_date(kind) else cells
        dates = Measure(name, _seconds(pc.local_timestamp(times), pa.timestamp("s")), "date")
        yield dates
        yield from cycles(dates)
    elif pa.types.is_time(kind):
        yield Measure(name, _seconds(cells, pa.time32("s")), "clock")
    elif pa.types.is_duration(kind):
        yield _durations(name, cells)
    elif is_text(cells) and known is None:
        yield from _of_texts(name, cells)
    elif known is not None or pa.types.is_boolean(kind):
        yield from _category(name, cells, known or ())
    elif is_numeric(kind):
        yield from of_numbers(name, floats(cells))


def of_numbers(name: str, values: Values) -> Iterator[Variable]:
    if is_flag(values):
        yield from _category(name, pa.chunked_array([pa.array(values, from_pandas=True)]), ())
    elif not np.isinf(values).any():
        yield Measure(name, values)


def _durations(name: str, cells: pa.ChunkedArray) -> Measure:
    """In the largest unit of which the median one has a few."""
    seconds = floats(cells.cast(pa.duration("us"), safe=False).cast(pa.int64())) / 1e6
    usual = np.nanmedian(np.abs(seconds))
    unit = next((unit for unit, length in _UNITS.items() if usual >= 2 * length), "seconds")
    return Measure(name, seconds / _UNITS[unit], unit=unit)


def is_flag(values: Values) -> bool:
    """Whether it holds just 0 and 1, as true and false become."""
    firsts = (values[:_FIRST_ROWS], values)
    return all(((part == 0) | (part == 1) | np.isnan(part)).all() for part in firsts)


def floats(cells: pa.ChunkedArray) -> Values:
    if cells.type != pa.float32():
        cells = cells.cast(pa.float64(), safe=False)
    return np.asarray(cells.to_numpy())


def _seconds(times: pa.ChunkedArray, whole: pa.DataType) -> Values:
    counted = pa.int64() if whole.bit_width == 64 else pa.int32()
    return floats(pc.floor_temporal(times, unit="second").cast(whole).cast(counted))


def _of_texts(name: str, cells: pa.ChunkedArray) -> Iterator[Variable]:
    """Those of a column that was no feature. Short ones that never repeat name the rows."""
    levels = cells.drop_null().unique()
    if 2 * len(levels) <= len(cells) and len(levels) <= _MOST_LEVELS:
        yield from _category(name, cells, ())
    elif pc.mean(pc.count_substring(levels[:_FIRST_ROWS], " ")).as_py() >= _SENTENCE:
        yield Text(name, cells)


def _category(name: str, cells: pa.ChunkedArray, known: Sequence[str]) -> Iterator[Category]:
    """Spellings that the fit took for one of the `known` categories are one level."""
    spelt = cells.drop_null().unique().sort()
    if not 0 < len(spelt) <= _MOST_LEVELS:
        return
    usual = {loose_spelling(each): each for each in known}
    spellings = spelt.to_pylist()
    present = set(spellings)
    variants: dict[Level, list[Level]] = defaultdict(list)
    level_of: dict[Level, Level] = {}
    for each in spellings:
        is_other = is_text(cells) and each not in known
        level = usual.get(loose_spelling(each), each) if is_other else each
        level_of[each] = level if level in present else each
        if level_of[each] != each:
            variants[level_of[each]].append(each)
    code_of = {level: code for code, level in enumerate(dict.fromkeys(level_of.values()), 1)}
    codes = np.array([*(code_of[level] for level in level_of.values()), MISSING], np.uint16)
    places = pc.index_in(cells, spelt).fill_null(len(spelt)).to_numpy()
    yield Category(name, codes[places], tuple(code_of), variants=dict(variants))
