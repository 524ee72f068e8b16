"""Reads a column of dates or times that is clustered on, as the clock on the wall showed them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dclk.data.columns import dates
from dclk.data.columns.faults import Faults
from dclk.data.columns.kinds import without_missing
from dclk.data.columns.times import date_numbers
from dclk.data.tables import Table, any_matches, is_text

# In English, German, French, Spanish, Italian, Portuguese and Dutch.
_EACH_MONTH = (
    "jan(?:uary|uar|uari|v|vier|eiro)?|ene(?:ro)?|gen(?:naio)?|jän(?:ner)?",
    "feb(?:ruary|ruar|ruari|rero|braio)?|f[eé]v(?:r|rier|ereiro)?",
    "mar(?:ch|s|zo|ço)?|märz?|mrz|mrt|maart",
    "apr(?:il|ile)?|avr(?:il)?|abr(?:il)?",
    "ma[yi]o?|mag(?:gio)?|mei",
    "jun(?:e|i|io|ho)?|juin|giu(?:gno)?",
    "jul(?:y|i|io|ho)?|juil(?:l|let)?|lug(?:lio)?",
    "aug(?:ust|ustus)?|ao[uû]t|ago(?:sto)?",
    "sept?(?:ember|embre|iembre)?|set(?:tembre|embro)?",
    "o[ck]t(?:ober|obre|ubre)?|ott(?:obre)?|out(?:ubro)?",
    "nov(?:ember|embre|iembre|embro)?",
    "d[eé][cz](?:ember|embre|embro)?|dic(?:iembre|embre)?",
)
_MONTHS = "|".join(_EACH_MONTH)
_AFTER_DAY = r"(?:\.|st|nd|rd|th|er)?"
_GAP = r"(?:[-/ ]| de )?"
_CLOCK = r"\d\d?:\d\d(:\d\d([.,]\d+)?)?(\pZ?[ap]m)?"
_ZONE = r" ?(z|utc|gmt|[-+]\d\d(:?\d\d)?)"
# With a whole year, also a month that is not read, since an error then says what to do.
_DAY = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.][0-3]?\d[-/.]\d\d(\d\d)?|\d{4}-(0[1-9]|1[0-2])"
    r"|\d{4}年\d\d?月\d\d?日|\d\d?\.?[- ]\pL{3,9}\.?[- ](19|20)\d\d"
    rf"|\d\d?{_AFTER_DAY}{_GAP}({_MONTHS})\.?{_GAP}\d\d(\d\d)?"
    rf"|({_MONTHS})\.? (\d\d?{_AFTER_DAY},? )?\d{{4}}"
)
_WEEKDAY = r"(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?\.?,? "
SPELLINGS = rf"(?i)^(({_WEEKDAY})?({_DAY})(,?[ T]{_CLOCK}({_ZONE}| [a-z]{{3,4}})?)?|{_CLOCK})$"

_MICROSECONDS = 86_400e6  # in a day
_TIMESTAMP = pa.timestamp("us")
_CHANGES = [
    (rf"(?i)^{_WEEKDAY}", ""),
    (rf"(?i)(:\d\d(?:\.\d+)?){_ZONE}$", r"\1"),
    (r",( \d\d?:)", r"\1"),
    (r"^(\d{4}-\d\d)$", r"\1-01"),
    (rf"(?i)^({_MONTHS})\.? (\d{{4}})", r"1 \1 \2"),
    (rf"(?i)^({_MONTHS})\.? (\d\d?){_AFTER_DAY},? ", r"\2 \1 "),
    (rf"(?i)^(\d\d?){_AFTER_DAY}{_GAP}({_MONTHS})\.?{_GAP}(\d)", r"\1 \2 \3"),
    (r"^(\d{4})年(\d+)月(\d+)日", r"\1-\2-\3"),
]
_BEFORE_YEAR = r"^(\d\d?(?:[-/.]\d\d?[-/.]| \pL+ ))"
_YEAR_FIRST = r"^(?P<first>\d\d)[-/.](?:0\d|1[0-2])[-/.](?P<last>[0-2]\d|3[01])(?: |$)"


def is_time(kind: pa.DataType) -> bool:
    return any(test(kind) for test in (pa.types.is_date, pa.types.is_timestamp, pa.types.is_time))


def shows_day_first(table: Table, place: int) -> bool | None:
    if not is_text(table.columns[place]):
        return None
    text = table.text(place)
    return dates.shows_day_first(text.filter(pc.match_substring_regex(text, r"^\d+[-/.]\d")))


def read_times(
    table: Table, place: int, day_first: bool | None, faults: Faults
) -> pa.ChunkedArray | None:
    """Timestamps without a zone, or times of day, with null where empty. None after a fault."""
    column = table.columns[place]
    if pa.types.is_time(column.type):
        return column.cast(pa.time64("us"), safe=False)
    if is_time(column.type):
        has_zone = getattr(column.type, "tz", None)
        return (pc.local_timestamp(column) if has_zone else column).cast(_TIMESTAMP, safe=False)
    if (found := date_numbers.as_dates(table, place)) is not None:
        return found.cast(_TIMESTAMP)
    text = without_missing(table.text(place))
    are_clocks = pc.mean(pc.match_substring_regex(text, rf"(?i)^{_CLOCK}$")).as_py() or 0
    if are_clocks > 0.5:
        text = pc.replace_substring_regex(text, r"^(.)", r"1970-01-01 \1", max_replacements=1)
    if (found := dates.parse(place, _respell(text), (), faults, day_first)) is None:
        return None
    found = found.cast(_TIMESTAMP, safe=False)
    return found.cast(pa.time64("us")) if are_clocks > 0.5 else found


def in_days(times: pa.ChunkedArray) -> NDArray[np.float64]:
    """Since the start of 1970, or since midnight. An empty cell is NaN."""
    ticks = times.cast(pa.int64()).cast(pa.float64(), safe=False)
    return np.asarray(ticks.to_numpy() / _MICROSECONDS)


def _respell(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Without zones, names of days and months, years of two digits, and AM or PM."""
    if not any_matches(text, r"[^-\d:T ]|^\d{4}-\d\d$|^\d\d?-|:\d\d-"):
        return text
    for pattern, change in _CHANGES:
        text = pc.replace_substring_regex(text, pattern, change)
    if not _may_start_with_year(text):
        # As in a spreadsheet, the years 30 to 99 are those of the last century.
        for years, century in ((r"[0-2]\d", 20), (r"[3-9]\d", 19)):
            pattern = f"{_BEFORE_YEAR}({years})( |$)"
            text = pc.replace_substring_regex(text, pattern, rf"\1{century}\2\3")
    if any_matches(text, r"\pL{3}"):
        for number, month in enumerate(_EACH_MONTH, 1):
            pattern = rf"(?i)^(\d\d?) (?:{month}) (\d{{4}})"
            text = pc.replace_substring_regex(text, pattern, rf"\2-{number}-\1")
    if any_matches(text, r"(?i)[ap]m$"):
        for hour in range(24):
            half = "pm" if hour >= 12 else "am"
            pattern = rf"(?i) 0?{hour % 12 or 12}(:[\d:.]+)\pZ?{half}$"
            text = pc.replace_substring_regex(text, pattern, rf" {hour:02}\1")
    return text


def _may_start_with_year(text: pa.ChunkedArray) -> bool:
    """As 24/01/05 does, among other dates in which the last number changes more than the first."""
    fields = pc.extract_regex(text.drop_null(), _YEAR_FIRST)
    if fields.null_count:
        return False
    first, last = (len(pc.struct_field(fields, name).unique()) for name in ("first", "last"))
    return first < last
