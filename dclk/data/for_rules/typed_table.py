"""Makes the Arrow table that the compiler reads. A file gives the same one as its frame."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dclk.core.rule_column import RuleColumn
from dclk.data import numbers
from dclk.data.columns import conversion, dates
from dclk.data.columns.faults import Faults, and_more
from dclk.data.columns.kinds import Kind, kind_of, place_rule_columns, without_missing
from dclk.data.for_rules.text_values import text_values
from dclk.data.names import match_column
from dclk.data.options import Options
from dclk.data.tables import Table, is_text, warn
from dclk_runtime.errors import DclkError

_EXACT = 2**53  # up to which a float holds every whole number
_ROUNDED = r"^\d[.,]\d+[eE]\+(1[1-9]|[2-9]\d)$"  # as a spreadsheet shows a long number
_SERIALS = range(10_000, 80_000)  # from 1927 to 2119
_FIRST_ROWS = 200


def typed_table(table: Table, rules: Sequence[RuleColumn], options: Options) -> pa.Table:
    """The columns that the rules read, by the rules' spelling. The others have only their names."""
    placed = place_rule_columns(rules, table.names)
    kinds = {place: kind_of(table, place, rule) for place, rule in placed.items()}
    faults = Faults(table, fitted=True)
    measures = [
        place
        for place, rule in placed.items()
        if kinds[place] is Kind.NUMBERS and not rule.only_groups
    ]
    decimal = _decimal_mark(table, measures, options)
    typed = {
        place: _convert(table, place, rule, kinds[place], decimal, faults)
        for place, rule in placed.items()
    }
    faults.raise_any()

    spellings: dict[int | None, list[str]] = {}
    for rule in rules:
        spellings.setdefault(match_column(rule.name, table.names), []).append(rule.name)
    unread = pa.nulls(len(table))
    return pa.table(
        {
            spelling: typed.get(place, unread)
            for place, name in enumerate(table.names)
            for spelling in spellings.get(place, [name])
        }
    )


def _decimal_mark(table: Table, places: list[int], options: Options) -> str | None:
    """Where these columns leave it open, the table's other numbers may show it."""
    try:
        return conversion.decimal_mark(table, places, options)
    except DclkError:
        firsts = (column[:_FIRST_ROWS] for column in table.columns if is_text(column))
        others = [cells for cells in firsts if numbers.are_numbers(cells).mean() > 0.5]
        if shown := numbers.shown_decimal(others):
            return shown
        raise


def _convert(
    table: Table, place: int, rule: RuleColumn, kind: Kind, decimal: str | None, faults: Faults
) -> pa.ChunkedArray | None:
    """None after a fault."""
    column = table.columns[place]
    if pa.types.is_time(column.type):
        return text_values(table, place, rule)
    if not is_text(column):
        return _plain_numbers(column) if kind is Kind.NUMBERS else column
    if kind is Kind.TEXT:
        return text_values(table, place, rule)
    text = without_missing(table.text(place))
    if kind is Kind.DATES:
        return dates.parse(place, text, rule.texts, faults)
    if kind is Kind.TRUTH:
        return _truths(place, text, faults)
    if pc.any(pc.match_substring(text, "x", ignore_case=True)).as_py():  # pyarrow would cast 0x1F
        return _numbers(table, place, text, decimal, faults)
    if (integers := _integers(text)) is not None:
        _refuse_serial_dates(place, integers, rule, faults)
        return integers
    if rule.only_groups:
        return _keys(table, place, text, decimal, faults)
    values = _numbers(table, place, text, decimal, faults)
    if values is not None and "key" in rule.roles:
        _warn_of_merged_keys(table, place, text, values)
    return values


def _integers(text: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """Exactly, where floats would not be. Beside an empty cell, pandas writes 7 as 7.0."""
    ends_in_zero = pc.ends_with(text, ".0")
    if pc.any(ends_in_zero).as_py():
        text = pc.if_else(ends_in_zero, pc.utf8_slice_codeunits(text, 0, -2), text)
    for kind in (pa.int64(), pa.uint64()):
        with suppress(pa.ArrowInvalid):
            text[:_FIRST_ROWS].cast(kind)  # a cast that fails is slow, and takes every cell
            return text.cast(kind)
    return None


def _refuse_serial_dates(
    place: int, days: pa.ChunkedArray, rule: RuleColumn, faults: Faults
) -> None:
    """A spreadsheet saves a date as a count of days, where its cell is not formatted as one."""
    if not any(re.match(dates.ISO, text) for text in rule.texts):
        return
    if (row := pc.index(days.is_valid(), True).as_py()) >= 0 and days[row].as_py() in _SERIALS:
        faults.add(place, row, f"holds {days[row]} at row {row}, where a rule wants a date", "iso")


def _numbers(
    table: Table, place: int, text: pa.ChunkedArray, decimal: str | None, faults: Faults
) -> pa.ChunkedArray | None:
    if (values := conversion.floats(table, place, decimal, faults)) is None:
        return None
    if pc.any(pc.match_substring(text, "%")).as_py():
        # 12.3 / 100 is not the float that is nearest to 0.123.
        rounded = np.char.mod("%.15g", values.to_numpy()).astype(np.float64)
        values = pa.chunked_array([rounded])
    return _plain_numbers(values)


def _keys(
    table: Table, place: int, text: pa.ChunkedArray, decimal: str | None, faults: Faults
) -> pa.ChunkedArray | None:
    """Numbers, if they tell apart just the cells that are different. Otherwise the texts."""
    rounded = pc.match_substring_regex(text, _ROUNDED).fill_null(False).to_numpy()
    if rounded.any():
        row = int(rounded.argmax())
        fault = f"holds {text[row].as_py()!r} at row {row}, which may have lost its last digits"
        faults.add(place, row, fault + and_more(rounded.sum()), "digits")
        return None
    mark = decimal or table.decimal or numbers.shown_decimal([text]) or "point"
    values = _plain_numbers(numbers.parse(text, mark)[0])
    is_exact = (pc.max(pc.abs(values)).as_py() or 0) < _EXACT
    if not is_exact or values.null_count > text.null_count:
        return text
    _warn_of_merged_keys(table, place, text, values)
    return values


def _warn_of_merged_keys(
    table: Table, place: int, text: pa.ChunkedArray, values: pa.ChunkedArray
) -> None:
    """1.10 may be 1.1, or the section after 1.9."""
    if pa.types.is_integer(values.type) or len(values.unique()) == len(text.unique()):
        return
    spelt: dict[float | None, str] = {}
    for row, (cell, value) in enumerate(zip(text.to_pylist(), values.to_pylist(), strict=True)):
        if (other := spelt.setdefault(value, cell)) != cell:
            warn(
                f"{table.where(row)}: {table.mention(place)} holds {other!r} and {cell!r}, which "
                "are one number, so their rows are one group"
                "\nhelp: if they are different codes, put a letter before each code"
            )
            return


def _truths(place: int, text: pa.ChunkedArray, faults: Faults) -> pa.ChunkedArray | None:
    lower = pc.utf8_lower(text)
    is_true = pc.equal(lower, "true")
    wrong = pc.invert(pc.or_(is_true, pc.equal(lower, "false"))).fill_null(False).to_numpy()
    if not wrong.any():
        return is_true
    row = int(wrong.argmax())
    fault = f"holds {text[row].as_py()[:40]!r} at row {row}, which is neither true nor false"
    faults.add(place, row, fault + and_more(wrong.sum()), "mend")
    return None


def _plain_numbers(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Whole numbers as integers, and others as the float64 of their shortest decimal spelling."""
    if pa.types.is_integer(column.type):
        return column
    if pa.types.is_decimal(column.type):
        with suppress(pa.ArrowInvalid):
            return column.cast(pa.int64())
    if column.type != pa.float64():
        column = column.cast(pa.large_string()).cast(pa.float64())
    column = pc.if_else(pc.is_nan(column), None, column)
    with suppress(pa.ArrowInvalid):
        if (pc.max(pc.abs(column)).as_py() or 0) < _EXACT:
            return column.cast(pa.int64())
    return column
