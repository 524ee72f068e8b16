"""Dates and times as files hold them: 2024-01-31, 2024-01-31T09:30Z, 31.01.2024, 1/31/2024 9:30."""

import re
from collections.abc import Collection
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from dclk.data.columns.faults import Faults
from dclk.data.tables import any_matches

ISO = r"^\d{4}-\d\d-\d\d([ T]\d\d.*)?$"
# Also those that `parse` refuses, since as texts they would be put in a wrong order.
ANY_SPELLING = (
    r"(?i)^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?"
    r"|\d\d?\.?[- ]\pL{3,9}\.?[- ]\d\d(\d\d)?|\pL{3,9}\.? \d\d?,? \d{4})([ T,].*)?$"
)

_YEAR_FIRST = r"^(\d{4})[/.](\d\d)[/.](\d\d)"
_YEAR_LAST = r"^(\d\d)[-/.](\d\d)[-/.](\d{4})"
_OFFSET = r"(?P<clock>:\d\d(?:\.\d+)?)(?P<zone>Z|[-+]\d\d:?\d\d)$"
_IN_ORDER = r"\1-\2-\3"
_DAY_FIRST = r"\3-\2-\1"
_MONTH_FIRST = r"\3-\1-\2"


def from_iso(text: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """Dates or timestamps. None if some cell is neither."""
    for kind in (pa.date32(), pa.timestamp("us"), pa.timestamp("ns")):
        with suppress(pa.ArrowInvalid):
            return text.cast(kind)
    with suppress(pa.ArrowInvalid):
        return text.cast(pa.timestamp("us", _zone(text)))
    return None


def parse(
    place: int,
    text: pa.ChunkedArray,
    quoted: Collection[str],
    faults: Faults,
    day_first: bool | None = None,
) -> pa.ChunkedArray | None:
    """`text` has null in its empty cells, and is compared with `quoted`. None after a fault.

    `day_first` decides where no cell shows the order.
    """
    if quoted and not any(re.search(_OFFSET, each) for each in quoted):
        # Such a time is read off each cell's own clock, whose offset changes with the seasons.
        text = pc.replace_substring_regex(text, _OFFSET, r"\1") if len(_zones(text)) > 1 else text
    if (found := from_iso(text)) is not None:
        return found
    padded = _pad(text)
    padded = pc.replace_substring_regex(padded, _YEAR_FIRST, _IN_ORDER)
    orders = [_DAY_FIRST]
    if not any_matches(padded, r"^\d\d\."):
        orders.append(_MONTH_FIRST)  # which nobody writes with dots
    spelt = [pc.replace_substring_regex(padded, _YEAR_LAST, order) for order in orders]
    readings = [found for found in map(from_iso, spelt) if found is not None]
    if not readings:
        row = max(map(_first_unread, spelt))
        fault = "which is not a date like the others" if row else "which cannot be read as a date"
    elif readings[0].equals(readings[-1]):
        return readings[0]
    elif day_first is not None:
        return readings[0 if day_first else -1]
    else:
        row = pc.index(pc.not_equal(*readings), True).as_py()
        fault = "and no cell shows whether the day or the month comes first"
    cell = faults.table.text(place)[row].as_py()
    faults.add(place, row, f"holds {cell[:40]!r} at row {row}, {fault}", "iso")
    return None


def shows_day_first(text: pa.ChunkedArray) -> bool | None:
    """None if no cell shows whether the day or the month comes first."""
    day = r"(1[3-9]|[23]\d)"
    for pattern, verdict in [(rf"^({day}[-/]|\d\d?\.)", True), (rf"^\d\d?[-/]{day}[-/]", False)]:
        if any_matches(text, pattern):
            return verdict
    return None


def _pad(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """With two digits for a day, a month and an hour."""
    for lone_digit in (r"^()(\d[-/.])", r"^(\d+[-/.])(\d[-/.])", r"^(\d+[-/.]\d+[-/.])(\d\b)"):
        text = pc.replace_substring_regex(text, lone_digit, r"\10\2", max_replacements=1)
    return pc.replace_substring_regex(text, r" (\d:)", r" 0\1", max_replacements=1)


def _zone(text: pa.ChunkedArray) -> str:
    """The offset that all cells share, or else UTC."""
    zones = _zones(text)
    shared = len(zones) == 1 and re.fullmatch(r"([-+]\d\d):?(\d\d)", zones[0])
    return ":".join(shared.groups()) if shared else "UTC"


def _zones(text: pa.ChunkedArray) -> list[str]:
    found = pc.extract_regex(text, _OFFSET).drop_null()
    return list(pc.struct_field(found, "zone").unique().to_pylist())


def _first_unread(text: pa.ChunkedArray) -> int:
    """The row from which on the column is no longer one of dates."""
    read, unread = 0, len(text)
    while unread - read > 1:
        middle = (read + unread) // 2
        if from_iso(text[:middle]) is None:
            unread = middle
        else:
            read = middle
    return read
