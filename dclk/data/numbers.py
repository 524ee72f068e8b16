"""Numbers as people write them: 1.5, 1,5, 1 234,50 €, $1,234.50, (7), 12%, TRUE."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

MISSING = ("", "na", "n/a", "#n/a", "nan", "-nan", "<na>", "null", "none", "?", "-", "\\n", ".")
MARKS = {"point": ".", "comma": ","}

_MINUSES = str.maketrans("\u2212\u2013", "--")
_SPACES = " \u00a0\u2009\u202f"
_GAPS = _SPACES + "'\u2019"  # between thousands, whatever the decimal mark
_UNITS = "$€£¥₹%"
_FIRST_ROWS = 200


def _unsigned(integer: str, mark: str) -> str:
    """The pattern of a number, from those of its integer part and its decimal mark."""
    return rf"(?:(?:{integer})(?:{mark}\d*)?|{mark}\d+)(?:[eE][-+]?\d+)?"


# As a program writes one: no unit, no mark between thousands, and either decimal mark.
PLAIN = re.compile("[-+]?" + _unsigned(r"\d+", "[.,]"), re.ASCII)
_ANY_SPELLING = re.compile(
    rf"[-+\u2212(]?[{_UNITS}]?[{_SPACES}]?[-+\u2212(]?"
    + _unsigned(rf"[.,]?\d[\d.,{_GAPS}]*+", "[.,]")
    + rf"[{_UNITS}]?\)?|[-+]?inf(?:inity)?|true|false",
    re.IGNORECASE,
)


def is_number(cell: str) -> bool:
    """In any country's spelling."""
    return bool(_ANY_SPELLING.fullmatch(cell))


def are_numbers(text: pa.ChunkedArray) -> NDArray[np.bool_]:
    """Which cells `parse` reads with one decimal mark or the other."""
    cells = _bare(text)
    either = "|".join(map(_pattern, MARKS))
    return np.asarray(pc.match_substring_regex(cells, either).to_numpy(), np.bool_)


def is_name(cell: str) -> bool:
    return cell.lower() not in MISSING and not is_number(cell)


def is_padded(cell: str) -> bool:
    """Like `007`, which is an id."""
    return len(cell) > 1 and cell[0] == "0" and cell.isdigit()


@lru_cache(maxsize=1024)
def number(cell: str) -> float | None:
    """The value of a plain number, whose minus sign may be a typographer's."""
    cell = cell.translate(_MINUSES)
    return float(cell.replace(",", ".")) if PLAIN.fullmatch(cell) else None


def rough_values(cells: Sequence[str]) -> list[float]:
    """Those that are numbers, read well enough to tell one kind of line from another."""
    spelt = filter(is_number, cells)
    plain = (re.sub(r"[^-\d.,eE]|[.,](?=.*[.,])", "", cell) for cell in spelt)
    return [value for value in map(number, plain) if value is not None]


def whole(cell: str) -> int | None:
    """Also as a float is written: `12.0`, `1.2e+01`."""
    if cell.isascii() and cell.isdigit() and len(cell) < 19:
        return int(cell)
    value = number(cell)
    return int(value) if value is not None and value.is_integer() and abs(value) < 2**53 else None


def parse(text: pa.ChunkedArray, decimal: str) -> tuple[pa.ChunkedArray, pa.ChunkedArray | None]:
    """Floats, null for a cell that holds none; and which of those cells are not just missing."""
    with suppress(pa.ArrowInvalid):
        if decimal == "point":
            return text.cast(pa.float64()), None
    cells = _bare(text)
    valid = pc.match_substring_regex(cells, _pattern(decimal))
    between = "," if decimal == "point" else "."
    plain = pc.replace_substring_regex(pc.if_else(valid, cells, None), f"[{between}{_GAPS}]", "")
    values = pc.replace_substring(plain, ",", ".").cast(pa.float64())
    values = pc.if_else(pc.match_substring(text, "%"), pc.divide(values, 100), values)
    return values, pc.invert(pc.or_(valid, pc.is_in(cells, pa.array(MISSING, cells.type))))


def clashing_units(text: pa.ChunkedArray, values: pa.ChunkedArray) -> tuple[int, int] | None:
    """The row of a number whose unit is not the column's, and of one whose unit is.

    A currency's sign may be left out, as accountants do. Without its sign, 15% could be 15 or 0.15.
    """
    if not pc.any(pc.match_substring_regex(text, f"[{_UNITS}]")).as_py():
        return None
    counts = pc.not_equal(values, 0).fill_null(False).to_numpy()  # 0 is the same in any unit
    signs = pc.replace_substring_regex(text.fill_null(""), f"[^{_UNITS}]+", "").to_numpy()
    if "%" not in signs[counts]:
        counts = counts & (signs != "")
    usual = Counter(signs[counts].tolist()).most_common(2)
    if len(usual) < 2:
        return None
    agrees = signs == usual[0][0]
    return int((counts & ~agrees).argmax()), int((counts & agrees).argmax())


def shown_decimal(columns: Sequence[pa.ChunkedArray]) -> str | None:
    """The mark of most cells that only one mark can read, such as 0,5 or 1,234.5."""
    for rows in (_FIRST_ROWS, None):
        cells = pa.chunked_array(
            [part.cast(pa.large_string()) for text in columns for part in text[:rows].chunks],
            pa.large_string(),
        )
        cells = _bare(cells.filter(pc.match_substring_regex(cells, "[.,]")))
        point, comma = (
            pc.sum(pc.match_substring_regex(cells, _pattern(mark)), min_count=0).as_py()
            for mark in MARKS
        )
        if point != comma:
            return "point" if point > comma else "comma"
        if pc.any(pc.xor(*(pc.match_substring_regex(cells, _pattern(m)) for m in MARKS))).as_py():
            return "point"
    return None


def ambiguous(text: pa.ChunkedArray, mark: str) -> pa.ChunkedArray:
    """Which cells are like 1.234, where `mark` may part thousands or decimals."""
    pattern = rf"^[^\d.,]*[1-9]\d{{0,2}}[{mark}]\d{{3}}[^\d.,]*$"
    return pc.match_substring_regex(text, pattern).fill_null(False)


def _pattern(decimal: str) -> str:
    mark, between = (r"\.", ",") if decimal == "point" else (",", r"\.")
    lakhs = rf"[1-9]\d?({between}\d\d)+{between}\d{{3}}"
    integer = rf"\d+|[1-9]\d{{0,2}}([{between}{_GAPS}]\d{{3}})+|{lakhs}"
    return f"^[-+]?({_unsigned(integer, mark)}|inf|infinity)$"


def _bare(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """In lower case, with a plain minus sign, and without a unit."""
    cells = pc.utf8_lower(pc.utf8_trim_whitespace(text.fill_null("")))
    if not pc.any(pc.match_substring_regex(cells, f"[{_UNITS}(\u2212]|^true$|^false$")).as_py():
        return cells
    changes = [("\u2212", "-"), ("^true$", "1"), ("^false$", "0")]
    changes.append((rf"^([-+(]?)[{_UNITS}][{_SPACES}]*([-+(\d.,][^{_UNITS}]*)$", r"\1\2"))
    changes.append((rf"^([^{_UNITS}]*\d)[{_SPACES}]*[{_UNITS}](\)?)$", r"\1\2"))
    for pattern, change in [*changes, (r"^\((.+)\)$", r"-\1")]:
        cells = pc.replace_substring_regex(cells, pattern, change)
    return cells
