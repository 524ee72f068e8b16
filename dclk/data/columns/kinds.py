"""Tells what a column holds for the rules that read it: numbers, truth values, dates or text.

A text file has no types, so its cells decide. A frame's text stays text, unless a rule treats it
as something else and its cells agree.
"""

import re
from collections.abc import Sequence
from enum import Enum, auto

import pyarrow as pa
import pyarrow.compute as pc

from dclk.core.rule_column import RuleColumn
from dclk.data import numbers
from dclk.data.columns import conversion, dates
from dclk.data.names import match_column
from dclk.data.tables import Table, is_text

_PADDED = r"^0\d+$"


class Kind(Enum):
    NUMBERS = auto()
    TRUTH = auto()
    DATES = auto()
    TEXT = auto()
    OTHER = auto()


def place_rule_columns(rules: Sequence[RuleColumn], names: Sequence[str]) -> dict[int, RuleColumn]:
    """By the place of their name. Those that are absent are left out."""
    placed: dict[int, RuleColumn] = {}
    for rule in rules:
        if (place := match_column(rule.name, names)) is not None:
            placed[place] = placed.get(place, rule) | rule
    return placed


def kind_of(table: Table, place: int, rule: RuleColumn) -> Kind:
    column = table.columns[place]
    if is_text(column):
        cells = without_missing(table.text(place)).drop_null()
        return _kind_of_text(cells, rule, is_typed=table.lines is None)
    if pa.types.is_boolean(column.type):
        return Kind.TRUTH
    if conversion.is_numeric(column.type):
        return Kind.NUMBERS
    is_dated = pa.types.is_date(column.type) or pa.types.is_timestamp(column.type)
    return Kind.DATES if is_dated else Kind.OTHER


def without_missing(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """With null for every spelling of a missing cell."""
    is_missing = pc.is_in(pc.utf8_lower(text), pa.array(numbers.MISSING, text.type))
    return pc.if_else(is_missing, None, text)


def _kind_of_text(cells: pa.ChunkedArray, rule: RuleColumn, *, is_typed: bool) -> Kind:
    """`cells` are those that are filled."""
    is_summed = "summed" in rule.roles
    if not len(cells):
        return Kind.NUMBERS if is_summed or rule.meets_number else Kind.TEXT
    n_truths = _count(cells, "(?i)^(true|false)$")
    if rule.meets_truth and 2 * n_truths > len(cells):
        return Kind.TRUTH
    if n_truths == len(cells):
        return Kind.TRUTH if is_summed or not (is_typed or rule.texts) else Kind.TEXT
    may_be_dates = rule.is_ordered or any(re.match(dates.ISO, text) for text in rule.texts)
    if may_be_dates and 2 * _count(cells, dates.ANY_SPELLING) > len(cells):
        return Kind.DATES
    wants_numbers = is_summed or rule.meets_number or (rule.is_ordered and not rule.texts)
    if is_typed and not wants_numbers:
        return Kind.TEXT
    is_measure = is_summed or (rule.meets_number and rule.is_ordered)  # as the months 01 to 12 are
    if ("key" in rule.roles or not is_measure) and _count(cells, _PADDED):
        return Kind.TEXT
    n_numbers = int(numbers.are_numbers(cells).sum())
    if wants_numbers:
        return Kind.NUMBERS if 2 * n_numbers >= len(cells) else Kind.TEXT
    if n_numbers == len(cells):
        # A postcode is a text to the rule that quotes it, whatever the others in this file are.
        quotes_codes = not rule.is_ordered and any(re.search(r"\d", text) for text in rule.texts)
        return Kind.TEXT if quotes_codes else Kind.NUMBERS
    is_iso = _count(cells, dates.ISO) == len(cells) and dates.from_iso(cells) is not None
    return Kind.DATES if is_iso else Kind.TEXT


def _count(cells: pa.ChunkedArray, pattern: str) -> int:
    return int(pc.sum(pc.match_substring_regex(cells, pattern)).as_py())
