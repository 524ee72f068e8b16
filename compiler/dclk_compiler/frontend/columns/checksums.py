"""Checksums of the columns that rules read, by which `fit` tells that its table is another.

They cover only which cells are equal, and for numbers and dates how they are ordered. So they
survive another file format, and a change of units.
"""

import zlib
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dclk_compiler.frontend.columns.table import DataTable, TypedColumn
from dclk_grammar import syntax
from dclk_runtime.circuits.statement_table import ColumnUse


def column_checksums(table: DataTable, uses: Sequence[ColumnUse]) -> tuple[tuple[str, int], ...]:
    ordered = {name for name, role in uses if role != "key"}
    names = dict.fromkeys(name for name, _ in uses if table.names[name] == 1)
    found = ((name, _checksums(_column(table, name), name in ordered)) for name in names)
    return tuple((name, checksums[0]) for name, checksums in found if checksums)


def changed_columns(data: pa.Table, checksums: Sequence[tuple[str, int]]) -> list[str]:
    """Those that the table has, with other cells."""
    table = DataTable(data)
    changed = (
        name
        for name, checksum in checksums
        if name in table.names and checksum not in _checksums(_column(table, name), ordered=True)
    )
    return list(dict.fromkeys(changed))


def _column(table: DataTable, name: str) -> TypedColumn:
    return table.column(syntax.Column(name, (0, 0)))


def _checksums(column: TypedColumn, ordered: bool) -> list[int]:
    """The more telling one first."""
    if column.kind in ("nothing", "other things"):
        return [_checksum(column.cells.is_null(), b"missing")]
    firsts = column.cells.dictionary_encode(null_encoding="encode").indices
    checksums = [_checksum(firsts, b"equal")]
    if ordered and column.kind in ("numbers", "dates"):
        checksums.insert(0, _checksum(pc.rank(column.cells, tiebreaker="dense"), b"ranks"))
    return checksums


def _checksum(numbers: pa.Array, kind: bytes) -> int:
    values = np.asarray(numbers.to_numpy(zero_copy_only=False), "<i4")
    return zlib.crc32(values.tobytes(), zlib.crc32(kind))
