"""A table from any source: named pyarrow columns, and where each row came from."""

import os
import shlex
import sys
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dclk.data.names import find_columns, split_lists
from dclk.data.options import flag
from dclk_runtime.errors import DclkError, DclkWarning

NumberFormat = str | int  # a spreadsheet's, such as 0.0%, or the number of one that is built in

FRAME = "the DataFrame"

_PACKAGE = str(Path(__file__).parents[1]) + os.sep
_MOST_SPELT = 12


@dataclass(frozen=True, eq=False)
class Table:
    title: str  # the path, `path[sheet]`, or FRAME
    names: list[str]
    columns: Sequence[pa.ChunkedArray]
    named: bool = True  # otherwise the names are 1, 2, ...
    lines: NDArray[np.int64] | None = None  # on which each row starts, in a text file or a sheet
    index: tuple[int, ...] = ()  # the columns that pandas keeps as its index
    delimiter: str | None = None
    decimal: str | None = None  # the mark of the columns that are numbers already
    ranked: frozenset[str] = frozenset()  # the categories whose order is not that of their texts
    sheet_cells: Mapping[str, NDArray[np.object_]] | None = None  # a workbook's, each of its type
    formats: Mapping[str, NumberFormat] = field(default_factory=dict)  # of a workbook's numbers
    categorical: frozenset[str] = frozenset()  # the columns that a frame keeps as categories

    def __len__(self) -> int:
        return len(self.columns[0])

    @property
    def text_index(self) -> int | None:
        """The place of an index that can serve as ids."""
        alone = len(self.index) == 1 and is_text(self.columns[self.index[0]])
        return self.index[0] if alone else None

    @property
    def ends_in_delimiter(self) -> bool:
        """Whether the last column has neither name nor cells, as when each line ends in a comma."""
        width = len(self.names)
        return width > 1 and self.names[-1] == str(width) and not any(self.cells(-1))

    def find(self, items: Sequence[str]) -> list[int]:
        """The places of these columns. Each item may be a list, `a,b`."""
        wanted = split_lists(items, set(self.names))
        try:
            return find_columns(wanted, self.names, self.title)
        except DclkError as error:
            if self.named:
                raise
            raise DclkError(
                f"{error}\nhelp: its first line is not read as a header, so the columns go by "
                "number; if that line holds the names, give --header"
            ) from None

    def place(self, name: str) -> int:
        if len(places := self.find([name])) != 1:
            raise DclkError(f"{name!r} is not the name of one column of {self.title}")
        return places[0]

    def mention(self, place: int) -> str:
        return f"column {self.names[place]!r}" if self.named else f"column {self.names[place]}"

    def where(self, row: int) -> str:
        return self.title if self.lines is None else f"{self.title}:{self.lines[row]}"

    def spell(self, keyword: str, value: str | Sequence[str]) -> str:
        """An option as this table's user would write it."""
        if not isinstance(value, str) and len(value) > _MOST_SPELT:
            value = [*value[:_MOST_SPELT], "..."]
        if self.title == FRAME and keyword == "id_column":
            return f"fit(frame, ids={value!r})"
        if self.title == FRAME:
            return f"dclk.read_data(frame, {keyword}={value!r})"
        return (
            f"{flag(keyword)} {shlex.quote(value if isinstance(value, str) else ','.join(value))}"
        )

    def text(self, place: int) -> pa.ChunkedArray:
        """The cells as text without spaces around it. An empty one is `""`."""
        column = self.columns[place]
        try:
            if pa.types.is_floating(column.type):
                column = spell_floats(column)
            text = column if is_text(column) else column.cast(pa.large_string())
        except pa.ArrowException:
            raise DclkError(
                f"{self.title}: {self.mention(place)} holds {column.type}, which is not text"
            ) from None
        return pc.utf8_trim_whitespace(text).fill_null("")

    def cells(self, place: int) -> list[str]:
        cells: list[str] = self.text(place).to_pylist()
        return cells

    def ids(self, place: int) -> list[str]:
        text = self.text(place)
        ids: list[str] = text.to_pylist()
        self.check_ids(text, place)
        return ids

    def check_ids(self, text: pa.Array | pa.ChunkedArray, place: int) -> None:
        """Refuses an empty or repeated id in this pyarrow column of text."""
        if (row := pc.index(text, "").as_py()) >= 0:
            raise DclkError(
                f"{self.where(row)}: no id here, at row {row} of {self.mention(place)}"
                "\nhelp: give each row an id of its own, or delete the line if it is no row"
            )
        if repeats := len(text) - len(text.unique()):
            ids = text.to_pylist()
            rows: dict[str, int] = {}
            row = next(row for row, name in enumerate(ids) if rows.setdefault(name, row) != row)
            both = [
                f"row {at}" + ("" if self.lines is None else f" (line {self.lines[at]})")
                for at in (rows[ids[row]], row)
            ]
            more = repeats - 1
            raise DclkError(
                f"{self.where(row)}: the id {ids[row][:60]!r} names both {both[0]} and {both[1]}"
                + (f", and ids repeat {more:,} more times" if more else "")
                + f"\nhelp: remove or rename one of them, or take the ids from another column "
                f"than {self.names[place]!r}"
            )


@dataclass(frozen=True, eq=False)
class SharedColumns(Sequence[pa.ChunkedArray]):
    """A table's columns, where those that a matrix holds too are copied from it when asked for."""

    X: NDArray[np.floating]
    kept: list[pa.ChunkedArray | int]  # a column, or its place in X

    def __len__(self) -> int:
        return len(self.kept)

    def __getitem__(self, place: int) -> pa.ChunkedArray:  # type: ignore[override]
        kept = self.kept[place]
        return pa.chunked_array([self.X[:, kept].copy()]) if isinstance(kept, int) else kept


def is_text(column: pa.ChunkedArray) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def any_matches(text: pa.ChunkedArray, pattern: str) -> bool:
    """Whether the regular expression is found in some cell."""
    return bool(pc.any(pc.match_substring_regex(text, pattern)).as_py())


def warn(message: str) -> None:
    """At the line of the caller that is outside dclk."""
    frame = sys._getframe()
    level = 1
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
        level += 1
    warnings.warn(message, DclkWarning, stacklevel=level)


def spell_floats(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Null for NaN. A whole number has all its digits and no point, since 1e+15 is no id."""
    is_whole = pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), 2.0**63))
    whole = pc.if_else(is_whole, column, None).cast(pa.int64()).cast(pa.large_string())
    is_fraction = pc.invert(pc.or_(is_whole, pc.is_nan(column)))
    return pc.coalesce(whole, pc.if_else(is_fraction, column, None).cast(pa.large_string()))
