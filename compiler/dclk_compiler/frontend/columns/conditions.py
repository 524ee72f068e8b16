"""Which rows meet a condition. It has SQL's three truth values, and selects where it is true."""

from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dclk_compiler import limits
from dclk_compiler.frontend.columns.comparisons import compare_columns, compare_with_value, is_among
from dclk_compiler.frontend.columns.misspellings import Misspellings, nearest_cell
from dclk_compiler.frontend.columns.spelling import spell_cells
from dclk_compiler.frontend.columns.table import DataTable, TypedColumn
from dclk_compiler.frontend.refusals import FileTooLarge
from dclk_grammar import syntax
from dclk_grammar.diagnostics import Mistake, quoted

_WORDS_FOR_MISSING = ("missing", "null", "none", "nan", "na")
_LISTED = 5  # values, in a message
_EXAMINED = 20  # tests of a condition that selects nothing


class Selector:
    """Evaluates each condition of a source once, on the whole table."""

    def __init__(self, table: pa.Table) -> None:
        self.table = DataTable(table)
        self.misspellings = Misspellings(self.table)
        self._tests_left = limits.MAX_TESTS + limits.MAX_TESTED_CELLS // table.num_rows
        self._most_tests = self._tests_left
        self._bits: dict[syntax.Extent, NDArray[np.uint8]] = {}
        self._empty: set[syntax.Extent] = set()

    def mask(self, condition: syntax.Condition) -> NDArray[np.bool_]:
        """For each row of the table, whether it is selected."""
        return np.unpackbits(self._packed(condition), count=self.table.n_rows).view(np.bool_)

    def selects(self, condition: syntax.Condition, rows: NDArray[np.int32]) -> NDArray[np.bool_]:
        """The same for just these rows, in a time that does not grow with the table."""
        return np.asarray(self._packed(condition)[rows >> 3] & (128 >> (rows & 7)), np.bool_)

    def selects_any(self, condition: syntax.Condition) -> bool:
        self._packed(condition)
        return condition.at not in self._empty

    def why_empty(self, condition: syntax.Condition) -> str:
        """The text of a `help:` line, from the first test that no row of the table meets."""
        nodes = syntax.walk(condition)
        tests = [node for node in nodes if isinstance(node, syntax.Comparison | syntax.Membership)]
        for test in tests[:_EXAMINED]:
            if not pc.any(self._truth(test, 0)).as_py():
                return _describe_cells(self.table.column(test.column), test)
        return "loosen the condition; a comparison with a missing cell selects no row"

    def _packed(self, condition: syntax.Condition) -> NDArray[np.uint8]:
        if condition.at not in self._bits:
            truth = self._truth(condition, 0).fill_null(False)
            self._bits[condition.at] = np.packbits(truth.to_numpy(zero_copy_only=False))
            if truth.true_count:
                self.misspellings.examine(condition)
            else:
                self._empty.add(condition.at)
        return self._bits[condition.at]

    def _truth(self, condition: syntax.Condition, depth: int) -> pa.Array:
        self._count(condition.at, depth)
        match condition:
            case syntax.Logic("not", (operand,)):
                return pc.invert(self._truth(operand, depth + 1))
            case syntax.Logic(word, operands):
                join = pc.and_kleene if word == "and" else pc.or_kleene
                return reduce(join, (self._truth(operand, depth + 1) for operand in operands))
            case syntax.Missing(column):
                return self.table.column(column).cells.is_null()
            case syntax.Membership(column, values):
                return is_among(self.table.column(column), values)
            case syntax.Comparison():
                return self._compare(condition)

    def _compare(self, comparison: syntax.Comparison) -> pa.Array:
        column = self.table.column(comparison.column)
        other = comparison.other
        if not isinstance(other, syntax.Column):
            return compare_with_value(column, comparison.operator, other)
        advice = f'a text goes in double quotes: "{other.name[:40]}"' * (column.kind == "texts")
        if other.name.lower() in _WORDS_FOR_MISSING:
            advice = "write `is missing` or `is not missing`"
        right = self.table.column(other, advice)
        return compare_columns(column, comparison.operator, right, comparison.at)

    def _count(self, at: syntax.Extent, depth: int) -> None:
        if depth >= limits.MAX_CONDITION_DEPTH:
            message = f"this condition is nested more than {limits.MAX_CONDITION_DEPTH} deep"
            raise Mistake(at, message, "chains of `and` and `or` do not nest; `not` does")
        self._tests_left -= 1
        if self._tests_left < 0:
            raise FileTooLarge(
                at,
                f"the file's conditions pass the limit of {self._most_tests:,} parts",
                "write `for each` or `in {...}` for many values, and name a set once with `group`",
            )


def _describe_cells(column: TypedColumn, test: syntax.Comparison | syntax.Membership) -> str:
    name = quoted(column.name)
    if column.kind == "nothing":
        return f"every cell of {name} is missing"
    if column.kind in ("numbers", "dates"):
        ends = pa.array(list(pc.min_max(column.cells).values()), column.cells.type)
        return "{} runs from {} to {}".format(name, *spell_cells(ends).to_pylist())
    present = column.cells.drop_null().unique()
    wanted = test.values if isinstance(test, syntax.Membership) else (test.other,)
    for text in wanted[:_LISTED]:
        if isinstance(text, syntax.Text) and (guess := nearest_cell(text.value, present)):
            return f"did you mean {guess}?"
    more = f" and {len(present) - _LISTED:,} more" * (len(present) > _LISTED)
    return f"{name} holds {', '.join(spell_cells(present[:_LISTED]).to_pylist())}{more}"
