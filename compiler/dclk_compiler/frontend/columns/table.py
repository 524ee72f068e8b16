"""The data's columns by name, each brought to one of a few types when a rule first reads it."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dclk_grammar import syntax
from dclk_grammar.diagnostics import Mistake, closest, quoted
from dclk_grammar.parser import spell_column

# As a message says it. A column of "nothing" has only missing cells, and so no type.
Kind = Literal["numbers", "texts", "true and false", "dates", "nothing", "other things"]

_LISTED = 8  # columns, in a message


@dataclass(frozen=True, eq=False)
class TypedColumn:
    name: str
    kind: Kind
    cells: pa.Array  # every missing one is null; numbers are int64, uint64 or float64

    @cached_property
    def values(self) -> NDArray[np.float64]:
        """The cells as a sum takes them: true is 1, and a missing one is NaN."""
        floats = self.cells.cast(pa.float64(), safe=False)
        return np.asarray(floats.to_numpy(zero_copy_only=False))

    def holds(self) -> str:
        """Such as "`age` holds numbers"."""
        what = f"cells of type {self.cells.type}" if self.kind == "other things" else self.kind
        return f"{quoted(self.name)} holds {what}"

    def text_advice(self) -> str:
        """For a column of texts that was meant to hold numbers: the cell that is in the way."""
        is_number = pc.match_substring_regex(self.cells, r"^\s*[-+]?\d*\.?\d+([eE][-+]?\d+)?\s*$")
        row = pc.index(is_number, False).as_py()
        if row < 0:
            return "its cells look like numbers, but are stored as text: convert the column"
        if not pc.any(pc.match_substring_regex(self.cells, r"^\s*[-+]?\.?\d")).as_py():
            return ""
        return f"row {row} has {quoted(self.cells[row].as_py())}, which is no number"


class DataTable:
    def __init__(self, table: pa.Table) -> None:
        self.n_rows: int = table.num_rows
        self.names = Counter(table.column_names)
        self._table = table
        self._columns: dict[str, TypedColumn] = {}

    def column(self, column: syntax.Column, advice: str = "") -> TypedColumn:
        """`advice` is for a name that is no column's, and resembles none."""
        name = column.name
        if name not in self.names:
            raise Mistake(column.at, f"unknown column {quoted(name)}", self._advise(name, advice))
        if self.names[name] > 1:
            message = f"the data has {self.names[name]} columns called {quoted(name)}"
            raise Mistake(column.at, message, "give each a name of its own")
        if name not in self._columns:
            cells = _plain(self._table.column(name))
            self._columns[name] = TypedColumn(name, _kind_of(cells), cells)
        return self._columns[name]

    def values(self, column: syntax.Column, word: str) -> NDArray[np.float64]:
        """The column that `word`, such as `total`, sums."""
        typed = self.column(column)
        if typed.kind == "nothing":
            return np.full(self.n_rows, np.nan)
        if typed.kind in ("numbers", "true and false"):
            return typed.values
        advice = typed.text_advice() if typed.kind == "texts" else ""
        advice = advice or "to count rows, write `size` or `share` of a set `{where ...}`"
        raise Mistake(column.at, f"`{word}` takes numbers, but {typed.holds()}", advice)

    def _advise(self, name: str, otherwise: str) -> str:
        if guess := closest(name, self.names):
            return f"did you mean {quoted(guess)}?{_backticks_remark(guess)}"
        if otherwise:
            return otherwise
        listed = ", ".join(map(quoted, list(self.names)[:_LISTED]))
        more = f" and {len(self.names) - _LISTED:,} more" * (len(self.names) > _LISTED)
        return f"the data has {listed or 'no named columns'}{more}"


def _backticks_remark(name: str) -> str:
    return "" if spell_column(name) == name else " It needs its backticks"


def _kind_of(cells: pa.Array) -> Kind:
    if cells.null_count == len(cells):
        return "nothing"
    if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
        return "numbers"
    if pa.types.is_large_string(cells.type):
        return "texts"
    if pa.types.is_boolean(cells.type):
        return "true and false"
    return "dates" if pa.types.is_timestamp(cells.type) else "other things"


def _plain(cells: pa.ChunkedArray) -> pa.Array:
    kind = cells.type
    if pa.types.is_dictionary(kind):
        whole = cells.combine_chunks()
        return _plain(pa.chunked_array([whole.dictionary])).take(whole.indices)
    if pa.types.is_string(kind) or pa.types.is_string_view(kind) or pa.types.is_time(kind):
        cells = cells.cast(pa.large_string())
    elif pa.types.is_integer(kind) and kind != pa.uint64():
        cells = cells.cast(pa.int64())
    elif pa.types.is_date(kind):
        cells = cells.cast(pa.timestamp("ms"))
    elif pa.types.is_floating(kind):
        return _floats(cells.combine_chunks())
    elif pa.types.is_decimal(kind):
        return _decimals(cells.combine_chunks())
    return cells.combine_chunks()


def _floats(cells: pa.Array) -> pa.Array:
    """A short float is read by its digits, so that its 0.1 is the 0.1 of a rule."""
    if cells.type == pa.float32():
        cells = cells.cast(pa.string()).cast(pa.float64())
    values = cells.to_numpy(zero_copy_only=False)
    if values.dtype == np.float16:
        values = values.astype(str).astype(np.float64)
    return pa.array(values + 0.0, mask=np.isnan(values))  # the sum has no -0.0


def _decimals(cells: pa.Array) -> pa.Array:
    """As integers or as floats, unless that would make two of them equal."""
    try:
        return cells.cast(pa.int64())
    except pa.ArrowInvalid:
        floats = cells.cast(pa.string()).cast(pa.float64())
        return floats if len(floats.unique()) == len(cells.unique()) else cells
