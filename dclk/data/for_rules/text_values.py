"""Reads a column of text for the rules, and warns of cells that may not mean what they say."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from dclk.core.rule_column import RuleColumn
from dclk.data import numbers
from dclk.data.columns.kinds import without_missing
from dclk.data.names import loose_spelling, tidy
from dclk.data.tables import Table, any_matches, warn
from dclk_runtime.errors import DclkError

# What programs write for a missing cell, and nobody for a value.
_MARKERS = {"N/A", "n/a", "#N/A", "NaN", "nan", "<NA>", "NULL", "null", "\\N"}
_CLOCK = r"\d\d:\d\d.*"
_UNTIDY = r"[^ -~]|  "


def text_values(table: Table, place: int, rule: RuleColumn) -> pa.ChunkedArray:
    """With null in the empty cells. A text that a rule quotes is always a value."""
    if rule.is_ordered and rule.texts and table.names[place] in table.ranked:
        raise DclkError(
            f"{table.title}: {table.mention(place)} is a category with an order of its own, but "
            "`<` and `>` order texts by their letters"
            '\nhelp: list the values that you mean, as in {where level in {"mid", "high"}}'
        )
    text = _respell(table.text(place), rule)
    if all(re.fullmatch(_CLOCK, each) for each in rule.texts):
        text = _respell_times(text, rule)
    absent = {""}
    if table.lines is not None:
        absent |= _missing_in_file(table, place, text, rule)
    _warn_of_near_misses(table, place, text, rule)
    return pc.if_else(pc.is_in(text, pa.array(absent, text.type)), None, text)


def _respell(text: pa.ChunkedArray, rule: RuleColumn) -> pa.ChunkedArray:
    """One spelling for the cells that look the same, and the rule's where it has one."""
    quoted = {tidy(each): each for each in sorted(rule.texts)}
    is_untidy = any_matches(text, _UNTIDY)
    if not is_untidy and all(key == each for key, each in quoted.items()):
        return text
    different = text.unique()
    spelt = [
        cell if cell in rule.texts else quoted.get(tidy(cell), tidy(cell))
        for cell in different.to_pylist()
    ]
    return pc.take(pa.array(spelt, text.type), pc.index_in(text, different))


def _respell_times(text: pa.ChunkedArray, rule: RuleColumn) -> pa.ChunkedArray:
    """So that 9:30 is before 10:00, and 10:00:00 is not after it."""
    if rule.is_ordered:
        text = pc.replace_substring_regex(text, r"^(\d:\d\d)", r"0\1")
    for quoted in rule.texts:
        if time := re.fullmatch(r"(\d\d:\d\d)(:\d\d)?", quoted):
            seconds = "(:00)?" if time[2] in (None, ":00") else time[2]
            text = pc.replace_substring_regex(text, rf"^{time[1]}{seconds}(\.0+)?$", quoted)
    return text


def _missing_in_file(table: Table, place: int, text: pa.ChunkedArray, rule: RuleColumn) -> set[str]:
    """The spellings of a missing cell here. `NA` may be Namibia, and `None` a plan."""
    filled = without_missing(text)
    spellings = set(text.filter(filled.is_null()).unique().to_pylist())
    unquoted = spellings - rule.texts - {""}
    cells = filled.drop_null()
    if 2 * numbers.are_numbers(cells).sum() > len(cells):
        _warn_of_words(table, place, filled, rule)
        return unquoted
    # A file that leaves its missing cells empty means the words that it has.
    if "" not in spellings and (doubtful := unquoted - _MARKERS):
        row = pc.index(pc.is_in(text, pa.array(doubtful, text.type)), True).as_py()
        warn(
            f"{table.where(row)}: {table.mention(place)} holds {text[row].as_py()!r} at row {row}, "
            "which the rules read as a text like any other"
            "\nhelp: if it means that the value is missing, leave such cells empty"
        )
    return unquoted & _MARKERS


def _warn_of_words(table: Table, place: int, filled: pa.ChunkedArray, rule: RuleColumn) -> None:
    """Among numbered groups, `unknown` is seldom the name of one."""
    if "key" not in rule.roles:
        return
    is_word = pc.invert(pc.match_substring_regex(filled, r"\d"))
    is_quoted = pc.is_in(filled, pa.array(rule.texts, filled.type))
    if (row := pc.index(pc.and_not(is_word, is_quoted), True).as_py()) >= 0:
        warn(
            f"{table.where(row)}: {table.mention(place)} holds {filled[row].as_py()[:40]!r} at row "
            f"{row}, among numbers, and the rows that have it are one group"
            "\nhelp: if it means that the value is missing, leave such cells empty"
        )


def _warn_of_near_misses(table: Table, place: int, text: pa.ChunkedArray, rule: RuleColumn) -> None:
    """Of a cell such as `f` beside `F`. Where no cell is `F`, the compiler speaks."""
    if not rule.texts:
        return
    different = text.unique().to_pylist()
    quoted = {loose_spelling(each): each for each in sorted(rule.texts.intersection(different))}
    for cell in different:
        if cell and cell not in rule.texts and (near := quoted.get(loose_spelling(cell))):
            row = pc.index(text, cell).as_py()
            warn(
                f"{table.where(row)}: {table.mention(place)} holds {cell[:40]!r} at row {row}, "
                f"which is not the rules' {near[:40]!r}\nhelp: where they are one, spell them alike"
            )
            return
