"""The groups of a `for each`: the rows that share their keys, in order of first appearance."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dclk_compiler.frontend.columns.spelling import spell_cells, text_scalar
from dclk_compiler.frontend.columns.table import DataTable, TypedColumn
from dclk_grammar import syntax
from dclk_grammar.diagnostics import Mistake
from dclk_grammar.parser import spell_column
from dclk_runtime.strings import Strings

_LONGEST_NAME = 60  # characters that are shown of a key's column


class Grouping:
    """`rows` are those that are in a group, in order, and `group_of` has an entry for each."""

    def __init__(
        self, table: DataTable, keys: Sequence[syntax.Column], rows: NDArray[np.int32]
    ) -> None:
        self._keys = [_key(table, key) for key in keys]
        for key in self._keys:
            if key.cells.null_count:
                rows = rows[key.cells.is_valid().to_numpy(zero_copy_only=False)[rows]]
        self.rows = rows
        is_whole = len(rows) == table.n_rows
        codes = [_codes(key.cells if is_whole else key.cells.take(rows)) for key in self._keys]
        self.group_of = combine_codes(codes) if len(codes) > 1 else codes[0]

    def labels(self, prefix: str, rows: NDArray[np.int32]) -> Strings:
        """For the group of each of these rows, such as `ward = "A", shift = 2` after the prefix."""
        parts: list[object] = []
        for key in self._keys:
            opening = f"{', ' if parts else prefix}{spell_column(key.name[:_LONGEST_NAME])} = "
            parts += [text_scalar(opening), spell_cells(key.cells.take(rows))]
        joined = pc.binary_join_element_wise(*parts, text_scalar(""))
        _, offsets, data = joined.buffers()
        ends = np.frombuffer(offsets, np.int64, len(rows) + 1)[1:]
        return Strings(np.frombuffer(data, np.uint8, ends[-1]), ends)


def combine_codes(columns: Sequence[NDArray[np.generic]]) -> NDArray[np.int32]:
    """A number for each distinct row of these columns, from 0, in order of first appearance."""
    codes = _codes(pa.array(columns[0]))
    for column in columns[1:]:
        codes = _codes(pa.array(codes.astype(np.int64) << 32 | _codes(pa.array(column))))
    return codes


def _codes(cells: pa.Array) -> NDArray[np.int32]:
    return np.asarray(cells.dictionary_encode().indices.to_numpy())


def _key(table: DataTable, column: syntax.Column) -> TypedColumn:
    key = table.column(column)
    if key.kind == "other things":
        raise Mistake(column.at, f"{key.holds()}, which are no keys", "convert them to texts")
    if key.kind == "nothing":
        message = "every cell of this column is missing, so there is no group"
        raise Mistake(column.at, message, "fill it in, or remove the statement")
    return key
