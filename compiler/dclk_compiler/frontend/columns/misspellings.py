"""Finds the texts of a condition that no cell has, though one has nearly that.

Under `!=`, `or` or `in`, the condition still selects rows, so nothing else would show the slip.
"""

import re
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from dclk_compiler.frontend.columns.spelling import spell_cells, text_scalar
from dclk_compiler.frontend.columns.table import DataTable, TypedColumn
from dclk_grammar import syntax
from dclk_grammar.diagnostics import Mistake, closest, quoted

_SPELLINGS = 20_000  # that a text is compared with
_SEARCHES = 50  # in a file, since each is slow


class Misspellings:
    def __init__(self, table: DataTable) -> None:
        self.found: list[Mistake] = []
        self._table = table
        self._searches_left = _SEARCHES

    def examine(self, condition: syntax.Condition) -> None:
        """For a condition that some row meets."""
        if isinstance(condition, syntax.Comparison) and condition.operator == "==":
            return
        texts_of: dict[str, tuple[TypedColumn, list[syntax.Text]]] = {}
        for name, text in _quoted_texts(condition):
            texts_of.setdefault(name.name, (self._table.column(name), []))[1].append(text)
        for column, texts in texts_of.values():
            if column.kind == "texts" and self._searches_left:
                self._examine_texts(column, texts)

    def _examine_texts(self, column: TypedColumn, texts: list[syntax.Text]) -> None:
        spelt = [text_scalar(text.value).as_py() for text in texts]
        is_quoted = pc.is_in(column.cells, pa.array(spelt, column.cells.type))
        present = set(column.cells.filter(is_quoted).unique().to_pylist())
        absent = [text for text in texts if text.value not in present][: self._searches_left]
        if not absent:
            return
        self._searches_left -= len(absent)
        others = column.cells.filter(pc.invert(is_quoted)).drop_null().unique()
        for text in absent:
            guess = nearest_cell(text.value, others)
            # Codes such as "W-12" and "W-13" are near by design.
            if guess and _digits(guess) == _digits(text.value):
                message = f"no cell of {quoted(column.name)} is {quoted(text.value)}"
                self.found.append(Mistake(text.at, message, f"did you mean {guess}?"))


def nearest_cell(text: str, distinct: pa.Array) -> str:
    """As a condition would write it. Empty if none is near."""
    known = distinct[:_SPELLINGS].to_pylist()
    guess = closest(text, known)
    return str(spell_cells(distinct.slice(known.index(guess), 1))[0]) if guess else ""


def _quoted_texts(condition: syntax.Condition) -> Iterator[tuple[syntax.Column, syntax.Text]]:
    """Those that a cell is to equal, or not to."""
    for node in syntax.walk(condition):
        match node:
            case syntax.Membership(column, values):
                yield from ((column, each) for each in values if isinstance(each, syntax.Text))
            case syntax.Comparison(column, "==" | "!=", syntax.Text() as text):
                yield column, text


def _digits(text: str) -> list[str]:
    """Without leading zeros."""
    return re.findall(r"[1-9]\d*", text)
