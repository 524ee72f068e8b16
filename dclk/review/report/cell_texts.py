"""The rows' cells as text, cut so that the page stays of a size that a browser opens at once."""

import math
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dclk.review.report.shown_columns import is_number
from dclk.review.sample import Ints, stratified

_MOST_BYTES = 30_000_000
_LENGTHS = 5000, 1000, 300, 100  # of a cell, in characters: the first at which all rows fit
_PUNCTUATION = 3  # bytes around each cell in JSON
_MEASURED_ROWS = 2000
_SENTENCE = 2  # spaces in a cell that speaks for itself
_DIGITS = 10  # which hides the last bits, as in 0.30000000000000004
# Arrow would give a duration no unit, and refuses bytes that are not UTF-8.
_SPELT_BY_PYTHON = pa.types.is_duration, pa.types.is_binary, pa.types.is_large_binary


@dataclass(frozen=True)
class TextColumn:
    name: str
    is_number: bool
    cells: list[str]  # for each of the rows that are held


@dataclass(frozen=True, eq=False)
class CellTexts:
    columns: tuple[TextColumn, ...]
    rows: Ints  # whose cells are held, sorted
    longest: int
    n_shortened: int

    def of_row(self, row: int) -> list[str]:
        place = int(np.searchsorted(self.rows, row))
        return [column.cells[place] for column in self.columns]

    def glimpse(self, row: int) -> str:
        """The row on one line: its sentences, and then its other cells with their names."""
        named = zip(self.columns, self.of_row(row), strict=True)
        cells = [(column.name, cell) for column, cell in named if cell]
        sentences = [cell for _, cell in cells if cell.count(" ") >= _SENTENCE]
        others = [f"{name} {cell}" for name, cell in cells if cell not in sentences]
        return " · ".join(sentences + others)


def cell_texts(table: pa.Table, labels: Ints, named: Ints) -> CellTexts:
    """Long texts are shortened first. Then only a sample and the `named` rows keep cells."""
    rows = np.arange(len(labels))
    if not table.num_columns:
        return CellTexts((), rows, _LENGTHS[0], 0)
    measured = table.take(rows[:: math.ceil(len(rows) / _MEASURED_ROWS)])
    texts = [_as_text(column) for column in measured.columns]
    for longest in _LENGTHS:
        each = sum(_mean_bytes(_shortened(column, longest)) for column in texts)
        if each * len(rows) <= _MOST_BYTES:
            break
    else:
        rows = np.union1d(named, stratified(labels, int(_MOST_BYTES / each)))
        table = table.take(rows)
    columns = []
    n_shortened = 0
    for name, column in zip(table.column_names, table.columns, strict=True):
        text = _as_text(column)
        n_shortened += pc.sum(pc.greater(pc.utf8_length(text), longest)).as_py()
        columns.append(TextColumn(name, is_number(column), _shortened(text, longest).to_pylist()))
    return CellTexts(tuple(columns), rows, longest, n_shortened)


def _mean_bytes(text: pa.Array) -> float:
    return float(pc.mean(pc.binary_length(text)).as_py()) + _PUNCTUATION


def _shortened(text: pa.Array, longest: int) -> pa.Array:
    ended = pc.utf8_replace_slice(text, longest - 1, 2**31, "…")
    return pc.if_else(pc.greater(pc.utf8_length(text), longest), ended, text)


def _as_text(column: pa.ChunkedArray) -> pa.Array:
    """An empty cell is `""`. Dates are written so that their texts sort as they do."""
    if pa.types.is_floating(column.type):
        digits = min(np.finfo(column.type.to_pandas_dtype()).precision + 1, _DIGITS)
        return pa.array([_spell(value, digits) for value in column.to_pylist()], pa.large_string())
    if pa.types.is_timestamp(column.type):
        seconds = column.cast(pa.timestamp("s", column.type.tz), safe=False)
        text = pc.strftime(seconds, "%Y-%m-%d %H:%M:%S")
        is_days = pc.all(pc.ends_with(text, "00:00:00")).as_py()
        column = pc.utf8_slice_codeunits(text, 0, len("2000-01-01")) if is_days else text
    if pa.types.is_time(column.type):
        column = column.cast(pa.time32("s"), safe=False)
    if any(test(column.type) for test in _SPELT_BY_PYTHON):
        cells = ["" if cell is None else str(cell) for cell in column.to_pylist()]
        return pa.array(cells, pa.large_string())
    return column.cast(pa.large_string()).fill_null("").combine_chunks()


def _spell(value: float | None, digits: int) -> str:
    if value is None or math.isnan(value):
        return ""
    is_whole = value.is_integer() and abs(value) < 2**53
    return str(int(value)) if is_whole else f"{value:.{digits}g}"
