"""Compares a column with values or with another column. A missing cell gives null: unknown.

Whole numbers and times compare exactly, however large. Beside a column of floats, a number with a
point or an exponent is the nearest float, as it would be in a cell.
"""

import math
import re
import sys
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dclk_compiler.frontend.columns.spelling import spell_cells
from dclk_compiler.frontend.columns.table import Kind, TypedColumn
from dclk_grammar import syntax
from dclk_grammar.diagnostics import Mistake, quoted

Literal = Fraction | float | str | bool

_KERNELS = {
    "==": "equal",
    "!=": "not_equal",
    "<": "less",
    "<=": "less_equal",
    ">": "greater",
    ">=": "greater_equal",
}
_TAKES: dict[Kind, type] = {
    "numbers": syntax.Number,
    "texts": syntax.Text,
    "dates": syntax.Text,
    "true and false": syntax.Truth,
}
_TICKS_IN_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_ISO_DATE = re.compile(
    r"(\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?P<fraction>\.\d{1,9})?)?(?:Z|[-+][\d:]{2,5})?)?)"
)
_DATE_HELP = 'write a date as "2024-03-01", and a time as "2024-03-01 14:30"'


def compare_with_value(column: TypedColumn, operator: str, value: syntax.Value) -> pa.Array:
    if column.kind == "nothing":
        return pa.nulls(len(column.cells), pa.bool_())
    literal, is_zoned = _literal(column, value)
    cells = _comparable(column, is_zoned, value.at)
    below, above = _neighbours(literal, cells.type)
    if operator in ("==", "!="):
        nearest = below if below == above else None
        otherwise = operator == "!="
    else:
        # Where the cells cannot hold the value, `x < value` is `x < above`, and so on.
        nearest = above if operator in ("<", ">=") else below
        otherwise = operator in ("<", ">")
    if nearest is None:
        return _unless_missing(cells, otherwise)
    return pc.call_function(_KERNELS[operator], [cells, pa.scalar(nearest, cells.type)])


def is_among(column: TypedColumn, values: Sequence[syntax.Value]) -> pa.Array:
    if column.kind == "nothing":
        return pa.nulls(len(column.cells), pa.bool_())
    literals = [_literal(column, value) for value in values]
    found = _unless_missing(column.cells, False)
    for zoned in {is_zoned for _, is_zoned in literals}:
        cells = _comparable(column, zoned, values[0].at)
        pairs = [_neighbours(each, cells.type) for each, is_zoned in literals if is_zoned == zoned]
        wanted = [below for below, above in pairs if below == above]
        found = pc.or_(found, pc.is_in(cells, pa.array(wanted, cells.type)))
    return found


def compare_columns(
    left: TypedColumn, operator: str, right: TypedColumn, at: syntax.Extent
) -> pa.Array:
    if "nothing" in (left.kind, right.kind):
        return pa.nulls(len(left.cells), pa.bool_())
    if left.kind != right.kind or left.kind not in _TAKES:
        texts = [each for each in (left, right) if each.kind == "texts"]
        advice = texts[0].text_advice() if texts else ""
        advice = advice or "compare numbers with numbers, texts with texts and dates with dates"
        raise Mistake(at, f"{left.holds()}, but {right.holds()}", advice)
    if left.cells.type == right.cells.type:
        return pc.call_function(_KERNELS[operator], [left.cells, right.cells])
    first: tuple[NDArray[np.number], NDArray[np.number]]
    second: tuple[NDArray[np.number], NDArray[np.number]]
    if left.kind == "numbers":
        first = _float_and_rest(left)
        second = _float_and_rest(right)
    else:
        is_zoned = bool(left.cells.type.tz and right.cells.type.tz)
        first = _seconds_and_rest(left, is_zoned, at)
        second = _seconds_and_rest(right, is_zoned, at)
    is_tied = first[0] == second[0]
    is_missing = pc.or_(left.cells.is_null(), right.cells.is_null()).to_numpy(zero_copy_only=False)
    deciding = [
        pa.array(np.where(is_tied, rest, rough), mask=is_missing) for rough, rest in (first, second)
    ]
    return pc.call_function(_KERNELS[operator], deciding)


def _unless_missing(cells: pa.Array, truth: bool) -> pa.Array:
    return pc.if_else(cells.is_valid(), truth, None)


def _literal(column: TypedColumn, value: syntax.Value) -> tuple[Literal, bool]:
    """The value in the terms of `_comparable`, and whether it is a time with a zone."""
    if type(value) is not _TAKES.get(column.kind):
        raise _clash(column, value)
    if isinstance(value, syntax.Text) and column.kind == "dates":
        return _ticks(column, value)
    is_float = column.cells.type == pa.float64()
    if isinstance(value, syntax.Number) and is_float and not value.text.lstrip("-").isdigit():
        return value.value if math.isinf(float(value.text)) else float(value.text), False
    return value.value, False


def _clash(column: TypedColumn, value: syntax.Value) -> Mistake:
    what = {syntax.Number: "a number", syntax.Text: "a text", syntax.Truth: "a truth value"}
    advice = {
        "numbers": "write a number, with no quotes",
        "dates": _DATE_HELP,
        "true and false": "write `true` or `false`, with no quotes",
        "other things": "only `is missing` applies to it; convert it to numbers or texts",
    }.get(column.kind)
    advice = advice or _beside_texts(column, value)
    return Mistake(value.at, f"{column.holds()}, but this is {what[type(value)]}", advice)


def _beside_texts(column: TypedColumn, value: syntax.Value) -> str:
    """The advice for a number or a truth value. It quotes a cell, so that the fix selects a row."""
    spelt = value.text if isinstance(value, syntax.Number) else str(value.value)
    alike = pc.match_substring_regex(column.cells, f"(?i)^0*{re.escape(spelt[:40])}$")
    if len(cells := column.cells.filter(alike)):
        advice = f"for the text, write {spell_cells(cells[:1])[0]}"
    else:
        example = spell_cells(column.cells.drop_null()[:1])[0]
        advice = f"compare it with a text in double quotes, such as {example}"
    obstacle = column.text_advice() if isinstance(value, syntax.Number) else ""
    return f"{obstacle}; {advice}" if obstacle else advice


def _ticks(column: TypedColumn, text: syntax.Text) -> tuple[Fraction, bool]:
    """The time since 1970 in the column's unit. A date alone is its midnight."""
    message = f"{column.holds()}, but {quoted(text.value)} is no ISO date"
    if not (written := _ISO_DATE.fullmatch(text.value)):
        raise Mistake(text.at, message, _DATE_HELP)
    try:
        moment = datetime.fromisoformat(text.value).replace(microsecond=0)
    except ValueError as error:
        raise Mistake(text.at, message, f"{error}; {_DATE_HELP}") from None
    is_zoned = moment.tzinfo is not None
    if is_zoned and not column.cells.type.tz:
        message = f"this time has a zone, but those of {quoted(column.name)} have none"
        raise Mistake(text.at, message, "leave the zone out")
    elapsed = moment - datetime(1970, 1, 1, tzinfo=UTC if is_zoned else None)
    seconds = elapsed // timedelta(seconds=1) + Fraction(written["fraction"] or 0)
    return seconds * _TICKS_IN_A_SECOND[column.cells.type.unit], is_zoned


def _comparable(column: TypedColumn, is_zoned: bool, at: syntax.Extent) -> pa.Array:
    """Times become integers. Beside one with no zone, they are read off their own zone's clock."""
    cells = column.cells
    if column.kind != "dates":
        return cells
    if cells.type.tz and not is_zoned:
        try:
            cells = pc.local_timestamp(cells)
        except pa.ArrowInvalid:
            message = f"the time zone {quoted(cells.type.tz)} is not known on this system"
            raise Mistake(at, message, f"convert {quoted(column.name)} to UTC") from None
    return cells.cast(pa.int64())


def _neighbours(literal: Literal, kind: pa.DataType) -> tuple[object, object]:
    """The nearest values of this type at or below it, and at or above it. None is beyond all."""
    if not isinstance(literal, Fraction):
        return literal, literal
    if kind == pa.float64():
        most = Fraction(sys.float_info.max)
        near = float(min(max(literal, -most), most))
        return (
            near if near <= literal else math.nextafter(near, -math.inf),
            near if near >= literal else math.nextafter(near, math.inf),
        )
    ends = np.iinfo(np.uint64 if kind == pa.uint64() else np.int64)
    return (
        min(math.floor(literal), ends.max) if literal >= ends.min else None,
        max(math.ceil(literal), ends.min) if literal <= ends.max else None,
    )


def _float_and_rest(column: TypedColumn) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Each number as the nearest float, and exactly what that leaves (Dekker's fast two-sum)."""
    numbers = column.cells.fill_null(0).to_numpy()
    if numbers.dtype == np.float64:
        return numbers, np.zeros(len(numbers))
    upper = (numbers >> 32) * 2.0**32
    lower = (numbers & 2**32 - 1).astype(np.float64)
    nearest = upper + lower
    return nearest, (upper - nearest) + lower


def _seconds_and_rest(
    column: TypedColumn, is_zoned: bool, at: syntax.Extent
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Each time as whole seconds, and the nanoseconds beyond them."""
    ticks = _comparable(column, is_zoned, at).fill_null(0).to_numpy()
    in_a_second = _TICKS_IN_A_SECOND[column.cells.type.unit]
    return ticks // in_a_second, ticks % in_a_second * (10**9 // in_a_second)
