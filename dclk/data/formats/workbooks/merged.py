"""Undoes merged cells: a header of several rows becomes one, and a value fills its rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dclk.data.formats.workbooks.body import sheet_dialect
from dclk.data.formats.workbooks.sheet import Kind, Sheet, Span
from dclk.data.numbers import is_name
from dclk.data.tables import warn
from dclk_runtime.errors import counted

_MOST_HEADER_ROWS = 4


def join_header(sheet: Sheet, skip_lines: int | None) -> tuple[Sheet, int | None]:
    """`Sepal` over `length` is `Sepal length`, unless the lower row names every column by itself.

    Also gives the row that now holds the names, if the header was of this sort.
    """
    line = sheet_dialect(sheet, skip_lines).records[0].line - 1
    spans = [
        span
        for span in _spans(sheet)
        if span.rows[0] <= line + _MOST_HEADER_ROWS and len(span.columns) < len(sheet.letters)
    ]
    top = bottom = line
    while top > (skip_lines or 0) and _is_above_header(sheet, top - 1, spans):
        top -= 1
    while bottom + 2 < len(sheet.cells) and bottom - top < _MOST_HEADER_ROWS:
        if not _has_more_header(sheet, bottom, spans):
            break
        bottom += 1
    is_merged = any(span.rows[0] == line and len(span.columns) > 1 for span in spans)
    if top == bottom and not (is_merged and _is_names(sheet, line)):
        return sheet, None
    parts = [_spread(sheet, row, spans, is_last=row == bottom) for row in range(top, bottom + 1)]
    names = [" ".join(dict.fromkeys(filter(None, words))) for words in zip(*parts, strict=True)]
    lowest = [cell for cell, name in zip(parts[-1], names, strict=True) if name]
    if all(map(is_name, lowest)) and len(set(lowest)) == len(lowest):
        names = parts[-1]
    # pandas names its index in a row of its own.
    below = sheet.spell_row(min(bottom + 1, len(sheet.cells) - 1))
    if top < bottom and not any(name and cell for name, cell in zip(names, below, strict=True)):
        names = [name or cell for name, cell in zip(names, below, strict=True)]
        bottom += 1
    return sheet.with_rows(range(top, bottom), None).with_rows([bottom], names), bottom


def fill_down(sheet: Sheet, first_row: int) -> Sheet:
    """A cell that is merged over several rows is the value of each that has others."""
    spans = [span for span in _spans(sheet) if span.rows[0] >= first_row and len(span.rows) > 1]
    if not spans:
        return sheet
    cells, kinds = sheet.cells.copy(), sheet.kinds.copy()
    is_row = sheet.filled_rows
    for span in spans:
        rows = np.array(span.rows)
        place = span.columns[0]
        cells[rows[is_row[rows]], place] = cells[rows[0], place]
        kinds[rows[is_row[rows]], place] = kinds[rows[0], place]
    return replace(sheet, cells=cells, kinds=kinds)


def drop_headings(sheet: Sheet, header: int) -> Sheet:
    """A line that is merged across the whole table is a heading or a note, and no row."""
    width = len(sheet.letters)
    wide = (span for span in _spans(sheet) if len(span.columns) == width > 1)
    if not (rows := sorted(span.rows[0] for span in wide if span.rows[0] > header)):
        return sheet
    warn(
        f"{sheet.title}:{rows[0] + 1}: skipped {counted(len(rows), 'line')} merged across the "
        "table, as headings and notes are"
    )
    return sheet.with_rows(rows, None)


def _spans(sheet: Sheet) -> list[Span]:
    """Those that hold a value, in the columns that the sheet still has."""
    spans = []
    for span in sheet.merged:
        columns = range(*np.searchsorted(sheet.letters, [span.columns.start, span.columns.stop]))
        rows = range(span.rows.start, min(span.rows.stop, len(sheet.cells)))
        if rows and columns and sheet.filled[rows[0], columns[0]]:
            spans.append(Span(rows, columns))
    return spans


def _is_above_header(sheet: Sheet, row: int, spans: Sequence[Span]) -> bool:
    """Whether this row names groups of the columns that the next one names, and is no title."""
    upper = sheet.filled[row]
    if _goes_on(row, spans):
        return True
    if _groups(sheet, row, spans):
        is_lone = upper.sum() == 1 and upper[0]
        return not is_lone or _has_repeats(sheet, row + 1)
    return upper.sum() > 1 and _is_names(sheet, row + 1) and _is_needed(sheet, row)


def _has_more_header(sheet: Sheet, row: int, spans: Sequence[Span]) -> bool:
    """Whether the next row is more of the header that this one belongs to, and is no data."""
    upper, lower = sheet.filled[row : row + 2]
    if not lower.any():
        return _goes_on(row, spans)
    is_over_values = _is_over_values(sheet, row + 1)
    if groups := _groups(sheet, row, spans):
        alone = upper.copy()
        alone[[span.columns[0] for span in groups]] = False
        is_open = (alone[0] or _goes_on(row, spans)) and not lower[alone].any()
        cells = sheet.spell_row(row + 1)
        names = [tuple(cells[place] for place in span.columns) for span in groups]
        are_alike = len(set(names)) == 1 < len(names) and len(set(names[0])) == len(names[0])
        return is_over_values or bool(is_open) or (are_alike and not alone.any())
    is_sparse = not upper.all() and _is_needed(sheet, row)
    return _is_names(sheet, row) and is_over_values and (_goes_on(row, spans) or is_sparse)


def _goes_on(row: int, spans: Sequence[Span]) -> bool:
    """Whether one of its cells is merged with the one below."""
    return any(row in span.rows and row + 1 in span.rows for span in spans)


def _groups(sheet: Sheet, row: int, spans: Sequence[Span]) -> list[Span]:
    """Its merged cells that have a cell of the next row below each of their columns."""
    wide = (span for span in spans if row in span.rows and len(span.columns) > 1)
    return [span for span in wide if sheet.filled[row + 1, span.columns].all()]


def _has_repeats(sheet: Sheet, row: int) -> bool:
    names = list(filter(None, sheet.spell_row(row)))
    return len(set(names)) < len(names)


def _is_needed(sheet: Sheet, row: int) -> bool:
    """Whether the next row's names repeat, or each row names columns that the other does not."""
    upper, lower = sheet.filled[row : row + 2]
    fills = (upper & ~lower).any() and (lower & ~upper).any() and (upper | lower).all()
    has_rows = sheet.filled[row + 2 :, upper].any(0)
    return bool(fills and np.all(has_rows)) or _has_repeats(sheet, row + 1)


def _is_names(sheet: Sheet, row: int) -> bool:
    return bool((sheet.kinds[row] <= Kind.TEXT).all())


def _is_over_values(sheet: Sheet, row: int) -> bool:
    """Whether it has words alone, and one of them stands above a number or a date."""
    is_word = np.array(list(map(is_name, sheet.spell_row(row))))
    is_typed = (sheet.kinds[row + 1 : row + 4] > Kind.TEXT).any(0)
    return _is_names(sheet, row) and bool((is_word & is_typed).any())


def _spread(sheet: Sheet, row: int, spans: Sequence[Span], *, is_last: bool) -> list[str]:
    """The row's heading above each column. With no merged cells, one reaches up to the next."""
    cells = sheet.spell_row(row)
    own = [span for span in spans if span.rows[0] == row and len(span.columns) > 1]
    for span in own:
        cells[span.columns.start : span.columns.stop] = [cells[span.columns[0]]] * len(span.columns)
    if not own and not is_last:
        lower = sheet.filled[row + 1]
        for place in range(1, len(cells)):
            if not cells[place] and lower[place - 1] and lower[place]:
                cells[place] = cells[place - 1]
    return cells
