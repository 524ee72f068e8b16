"""Lengths of time as text: 30:15:00, 57:49, 1:30.294, and pandas's `2 days 04:00:00`."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dclk.data import numbers
from dclk.data.columns import roles
from dclk.data.tables import Table, is_text

SPELLINGS = (
    r"^(?:(?P<days>\d{1,5}) days?,? )?"
    r"(?P<first>\d{1,5}):(?P<second>[0-5]\d(?:\.\d+)?)(?::(?P<third>[0-5]\d(?:\.\d+)?))?$"
)

_NO_CLOCK = r" days?|^(2[5-9]|[3-9]\d|\d{3,}):|^\d+:\d\d\.\d"
_NAME = re.compile(r"(.* )?(duration|dauer|durée|elapsed|length|lap|pace)( .*)?")
_IN_HOURS = re.compile(r"(.* )?(hours?|hrs?|h|hh|stunden|heures)( .*)?")
_FEW_SLIPS = 0.02  # the share of a clock's cells, such as 25:30, that may be mistyped


def are_no_clocks(table: Table, place: int, cells: pa.ChunkedArray) -> bool:
    """Whether these cells, which are spelt as durations are, cannot be times of day."""
    beyond = pc.mean(pc.match_substring_regex(cells, _NO_CLOCK)).as_py()
    return beyond > _FEW_SLIPS or roles.has_name(table, place, _NAME)


def as_durations(table: Table, place: int) -> pa.ChunkedArray | None:
    """None unless each filled cell is one. 57:49 is minutes, unless the name says hours."""
    column = table.columns[place]
    if pa.types.is_duration(column.type):
        return column
    if not is_text(column) or not pc.any(pc.match_substring(column, ":")).as_py():
        return None
    text = table.text(place)
    fields = pc.extract_regex(text, SPELLINGS)
    if not {cell.lower() for cell in text.filter(fields.is_null()).to_pylist()} <= {
        *numbers.MISSING
    }:
        return None
    days, first, second, third = (
        numbers.parse(pc.struct_field(fields, name), "point")[0].to_numpy()
        for name in ("days", "first", "second", "third")
    )
    minutes = 60 * first + second + 1440 * np.nan_to_num(days)
    short = 60 * minutes if roles.has_name(table, place, _IN_HOURS) else minutes
    seconds = np.where(np.isnan(third), short, 60 * minutes + third)
    ticks = pa.array((seconds * 1e6).round(), from_pandas=True).cast(pa.int64(), safe=False)
    return pa.chunked_array([ticks.cast(pa.duration("us"))])
