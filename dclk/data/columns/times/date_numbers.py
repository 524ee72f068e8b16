"""Dates that are numbers: a spreadsheet's count of days, 45322, or the digits 20240131."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from dclk.data import numbers
from dclk.data.columns import conversion, roles
from dclk.data.tables import Table, is_text, spell_floats, warn

_DATE_NAME = re.compile(r"(?!.*to date)(.* )?(date|\w*datum|fecha|dob|birthdate|timestamp)( .*)?")
_LIKELY_NAME = re.compile(r"(.* )?(day|time|start|end|due|since|at|on|\w+ed)")
_DAY_COUNTS = range(10_000, 60_000)  # from 1927 to 2064
_RECENT = range(32_874, 51_136)  # from 1990 to 2039
_DIGITS = range(1900_01_01, 2100_01_01)
_UNIX_DAY = 25_569
_SECONDS = 86_400


def says_date(table: Table, place: int) -> bool:
    """Whether the column's name and its numbers both do."""
    return roles.has_name(table, place, _DATE_NAME) and as_dates(table, place) is not None


def as_dates(table: Table, place: int) -> pa.ChunkedArray | None:
    """Timestamps. None unless each filled cell is such a number."""
    values = _values(table, place)
    if _lie_in(values, _DAY_COUNTS):
        seconds = pc.round(pc.multiply(pc.subtract(values, _UNIX_DAY), _SECONDS))
        return seconds.cast(pa.int64()).cast(pa.timestamp("s"))
    if not _lie_in(values, _DIGITS):
        return None
    text = pc.replace_substring_regex(spell_floats(values), r"^(\d{4})(\d\d)", r"\1-\2-")
    try:
        return text.cast(pa.timestamp("s"))
    except pa.ArrowInvalid:
        return None


def warn_if_likely(table: Table, place: int) -> None:
    """`joined` may be a date that has lost its format, and `earned` an amount of the same size."""
    if roles.has_name(table, place, _LIKELY_NAME) and _lie_in(_values(table, place), _RECENT):
        warn(
            f"{table.title}: {table.mention(place)} is read as numbers, but they may be dates that "
            "have lost their format\nhelp: if so, format them as dates, or put `date` in its name"
        )


def _values(table: Table, place: int) -> pa.ChunkedArray | None:
    column = table.columns[place]
    if is_text(column):
        values, wrong = numbers.parse(column, table.decimal or "point")
        if wrong is not None and pc.any(wrong).as_py():
            return None
    elif conversion.is_numeric(column.type):
        values = column.cast(pa.float64(), safe=False)
    else:
        return None
    return pc.if_else(pc.is_nan(values), None, values)


def _lie_in(values: pa.ChunkedArray | None, bounds: range) -> bool:
    if values is None or values.null_count == len(values):
        return False
    return bool(bounds.start <= pc.min(values).as_py() and pc.max(values).as_py() < bounds.stop)
