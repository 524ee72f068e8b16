"""One sheet's cells, each with its type, and spelt as in CSV so that the same rules read both."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime, time, timedelta
from enum import IntEnum
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dclk.data.tables import NumberFormat, spell_floats
from dclk_runtime.errors import DclkError


class Kind(IntEnum):
    EMPTY = 0
    TEXT = 1
    NUMBER = 2
    TRUTH = 3
    DATE = 4
    TIMESTAMP = 5
    TIME = 6
    DURATION = 7
    ERROR = 8  # such as #DIV/0!
    UNSOLVED = 9  # a formula whose value the file does not hold


UNSOLVED = "formula without a value"
RECALCULATE = "open the file in a spreadsheet, recalculate it and save it"


class Unsolved:
    def __str__(self) -> str:
        return UNSOLVED


@dataclass(frozen=True)
class Span:
    """Cells that are merged into one. Rows and columns count from 0."""

    rows: range
    columns: range


_KINDS = {
    type(None): Kind.EMPTY,
    str: Kind.TEXT,
    float: Kind.NUMBER,
    int: Kind.NUMBER,
    bool: Kind.TRUTH,
    date: Kind.DATE,
    datetime: Kind.TIMESTAMP,
    time: Kind.TIME,
    timedelta: Kind.DURATION,
    Unsolved: Kind.UNSOLVED,
}
_LARGEST_WHOLE = 2.0**63


@dataclass(frozen=True, eq=False)
class Sheet:
    title: str  # the path and the sheet's name
    cells: NDArray[np.object_]  # (rows, columns), from row 1 on; None where empty
    kinds: NDArray[np.int8]  # (rows, columns)
    letters: Sequence[int]  # each column's place in the whole sheet
    merged: Sequence[Span] = ()  # in the whole sheet's columns
    hidden_rows: Sequence[int] = ()
    hidden_columns: Sequence[int] = ()  # in the whole sheet
    number_formats: Mapping[int, NumberFormat] = field(default_factory=dict)  # likewise

    @cached_property
    def filled(self) -> NDArray[np.bool_]:
        filled: NDArray[np.bool_] = self.kinds != Kind.EMPTY
        return filled

    @cached_property
    def filled_rows(self) -> NDArray[np.bool_]:
        return np.asarray(self.filled.any(1))

    def with_columns(self, places: NDArray[np.intp]) -> "Sheet":
        if len(places) == len(self.letters):
            return self
        letters = [self.letters[place] for place in places]
        return replace(
            self, cells=self.cells[:, places], kinds=self.kinds[:, places], letters=letters
        )

    def with_rows(self, rows: Sequence[int], content: Sequence[str] | None) -> "Sheet":
        """A copy in which each of these rows holds this, or nothing."""
        cells, kinds = self.cells.copy(), self.kinds.copy()
        cells[rows] = content
        kinds[rows] = kinds_of(cells[rows])
        return replace(self, cells=cells, kinds=kinds)

    def address(self, row: int, place: int) -> str:
        return f"{column_letters(self.letters[place])}{row + 1}"

    def spell_row(self, row: int) -> list[str]:
        return [spell(cell).strip() for cell in self.cells[row]]

    def spell_column(self, place: int, decimal: str = ".") -> pa.Array:
        """Each cell's text. A number has all its digits, with this mark and no other."""
        cells, kinds = self.cells[:, place], self.kinds[:, place]
        text = pa.array(np.where(kinds == Kind.TEXT, cells, ""), pa.string())
        if (is_number := kinds == Kind.NUMBER).any():
            spelt = spell_floats(pa.array(cells[is_number].astype(np.float64)))
            spelt = pc.replace_substring(spelt, ".", decimal).cast(pa.string())
            text = pc.replace_with_mask(text, is_number, spelt)
        if (is_other := kinds > Kind.NUMBER).any():
            spelt = pa.array(map(spell, cells[is_other]), pa.string())
            text = pc.replace_with_mask(text, is_other, spelt)
        return text


def unsolved_error(sheet: Sheet, places: NDArray[np.intp], other_way: str = "") -> DclkError:
    """`places` is (formulas, 2): their rows and columns."""
    row, place = places[0].tolist()
    more = f", nor for {len(places) - 1:,} more" if len(places) > 1 else ""
    return DclkError(
        f"{sheet.title}:{row + 1}: the file holds no value for the formula in "
        f"{sheet.address(row, place)}{more}"
        f"\nhelp: {RECALCULATE}{other_way}"
    )


def kinds_of(cells: NDArray[np.object_]) -> NDArray[np.int8]:
    """A cell of spaces is empty, as is a formula that gives an empty text."""
    found = [_KINDS.get(kind, Kind.ERROR) for kind in map(type, cells.flat)]
    kinds = np.array(found, np.int8).reshape(cells.shape)
    is_text = kinds == Kind.TEXT
    kinds[is_text] = [Kind.TEXT if text.strip() else Kind.EMPTY for text in cells[is_text]]
    return kinds


def spell(cell: object) -> str:
    """As a spreadsheet saves it in CSV, whatever format it is shown in.

    >>> [spell(cell) for cell in (12.0, 0.5, True, date(2024, 1, 31), timedelta(hours=30), None)]
    ['12', '0.5', 'TRUE', '2024-01-31', '30:00:00', '']
    """
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, float):
        return str(int(cell) if cell.is_integer() and abs(cell) < _LARGEST_WHOLE else cell)
    if isinstance(cell, timedelta):
        hours, rest = divmod(abs(cell), timedelta(hours=1))
        return f"{'-' * (cell < timedelta())}{hours:02}{str(rest)[1:]}"
    return "" if cell is None else str(getattr(cell, "value", cell))


def column_letters(place: int) -> str:
    """
    >>> column_letters(0), column_letters(26)
    ('A', 'AA')
    """
    before, last = divmod(place, 26)
    return (column_letters(before - 1) if before else "") + chr(ord("A") + last)
