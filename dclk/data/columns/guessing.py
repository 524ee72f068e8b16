"""Tells from a column's cells whether it holds numbers, dates, categories, sentences or names."""

import re
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dclk.core.layout import ColumnKind
from dclk.data import numbers
from dclk.data.columns import conversion, durations, roles
from dclk.data.columns.categories import MOST_AUTOMATIC, repeats_enough
from dclk.data.columns.kinds import without_missing
from dclk.data.columns.times import date_numbers, timestamps
from dclk.data.tables import Table, is_text
from dclk.data.text.words import count_words

# Neither is a feature: short texts that hardly repeat, and ones that do but have too many values.
Guess = ColumnKind | Literal["names", "scattered"]

_POSTCODE = re.compile(r"(.* )?(zip|zipcode|postcode|plz|(zip|post|postal) code|code postal)")
_CONTACT = re.compile(r"(.* )?(name|surname|author|contact|customer|address|street|e ?mail)( \d)?")
_SUBJECT = re.compile(
    r"(.* )?(title|subject|description|summary|text|comment|note|message|query|question)s?"
    r"|(product|item|article|job|course|book|project|task)( ?name)?"
)
_VERSION = re.compile(r"(?!.*dat[eu])(.* )?(version|build|firmware)( .*)?")
_NO_DATE = r"^0\.|\.0\.|\.0$|^\d\d?\.\d+\.\d$"
_BOUND = r"^[<>~\x{2264}\x{2265}]=? ?-?[\d.,]+$"  # <0.5
_FIRST_ROWS = 200
_SAMPLE_CELLS = 2000
_FEW_VALUES = 5
_PHRASE = 2.5  # words in a cell, on average, from which texts that seldom repeat are embedded
_SENTENCE = 5  # and from which all are, even if they repeat
_LONGEST_NAME = 10  # words
_CAPITALISED = 0.8  # the share of the words, in names of people, firms and places
_USUAL_LABELS = 30  # phrases such as "credit card or prepaid card", which stay categories


def guess_kind(table: Table, place: int, *, name_decides: bool = True) -> Guess:
    """A column that is mostly numbers or dates is of that kind, so that a slip in it is an error.

    With `name_decides`, a column's name may show that its numbers or its words are no feature.
    """
    column = table.columns[place]
    if conversion.is_list(column):
        return "list"
    if timestamps.is_time(column.type):
        return "date"
    if table.names[place] in table.categorical:
        n_values = len(column.unique())
        if n_values <= MOST_AUTOMATIC and repeats_enough(n_values, len(column)):
            return "category"
        if not is_text(column):
            return _kind_of_labels(_filled(table, place))
    if name_decides and roles.has_name(table, place, _POSTCODE):
        return _kind_of_labels(_filled(table, place))
    if name_decides and date_numbers.says_date(table, place):
        return "date"
    if not is_text(column) or numbers.are_numbers(column[:_FIRST_ROWS]).all():
        return "number"
    cells = _filled(table, place)
    sample = _sample(cells)
    values = cells.unique()
    if _holds_numbers(sample, _sample(pa.chunked_array([values]))):
        return "number"
    are_lengths = 2 * _matches(sample, durations.SPELLINGS).sum() >= len(sample)
    if are_lengths and durations.are_no_clocks(table, place, sample):
        return "number"
    if 2 * _matches(sample, timestamps.SPELLINGS).sum() >= len(sample):
        return _kind_of_labels(cells) if _are_versions(table, place, sample) else "date"
    n_words = count_words(sample).mean()
    if name_decides and n_words < _LONGEST_NAME and _are_proper_names(table, place, sample):
        return _kind_of_labels(cells)
    is_varied = len(values) > _USUAL_LABELS or 2 * len(values) > len(cells)
    if n_words >= _SENTENCE and (is_varied or len(values) > _FEW_VALUES):
        return "text"
    return "text" if n_words >= _PHRASE and is_varied else _kind_of_labels(cells)


def has_several_words(table: Table, place: int) -> bool:
    return bool(count_words(_sample(_filled(table, place))).mean() > 1.5)


def _are_versions(table: Table, place: int, sample: pa.ChunkedArray) -> bool:
    """1.2.10 may be a date, but not beside 1.0.3."""
    if not _matches(sample, r"^\d+\.\d+\.\d{1,3}$").all():
        return False
    return roles.has_name(table, place, _VERSION) or bool(_matches(sample, _NO_DATE).any())


def _are_proper_names(table: Table, place: int, sample: pa.ChunkedArray) -> bool:
    """Their words do not tell which rows are alike, as those of a product's title do."""
    if roles.has_name(table, place, _SUBJECT):
        return False
    upper, lower = (
        pc.sum(pc.count_substring_regex(sample, pattern)).as_py()
        for pattern in (r"\p{Lu}\S*\p{Ll}\S*", r"\s\p{Ll}")
    )
    return roles.has_name(table, place, _CONTACT) or upper > _CAPITALISED * (upper + lower)


def _holds_numbers(sample: pa.ChunkedArray, values: pa.ChunkedArray) -> bool:
    """Also where one word, such as `unknown`, fills most cells, or each number has a unit."""
    if 2 * numbers.are_numbers(sample).sum() >= len(sample):
        return True
    is_numeric = numbers.are_numbers(values) | _matches(values, f"{conversion.AMOUNT}|{_BOUND}")
    if len(values) <= _FEW_VALUES and 2 * len(values) <= len(sample):  # 36 months, 60 months
        return False
    return bool(2 * is_numeric.sum() > len(values))


def _kind_of_labels(cells: pa.ChunkedArray) -> Guess:
    counts = np.sort(cells.value_counts().field("counts").to_numpy())
    if len(counts) == len(cells) or not repeats_enough(len(counts), len(cells)):
        return "names"
    return "category" if 2 * counts[-MOST_AUTOMATIC:].sum() >= len(cells) else "scattered"


def _filled(table: Table, place: int) -> pa.ChunkedArray:
    return without_missing(table.text(place)).drop_null()


def _sample(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return cells.take(np.arange(0, len(cells), len(cells) // _SAMPLE_CELLS + 1))


def _matches(cells: pa.ChunkedArray, pattern: str) -> NDArray[np.bool_]:
    return np.asarray(pc.match_substring_regex(cells, pattern).to_numpy(), np.bool_)
