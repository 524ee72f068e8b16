"""Undoes merged cells: a header of several rows becomes one, and a value fills its rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dclk.data.formats.workbooks.body import sheet_dialect
from dclk.data.formats.workbooks.sheet import Kind, Sheet, Span
from dclk.data.numbers import is_name

_MOST_HEADER_ROWS = 4


def join_header(sheet: Sheet, skip_lines: int | None) -> tuple[Sheet, int | None]:
    """`Sepal` over `length` is `Sepal length`. Also gives the row of such names, if it made any."""
    line = sheet_dialect(sheet, skip_lines).records[0].line - 1
    spans = [span for span in _spans(sheet) if span.rows[0] <= line + _MOST_HEADER_ROWS]
    top = bottom = line
    while top > (skip_lines or 0) and _heads(sheet, top - 1, spans, is_sure=False):
        top -= 1
    while bottom + 2 < len(sheet.cells) and bottom - top < _MOST_HEADER_ROWS:
        if not _heads(sheet, bottom, spans, is_sure=True):
            break
        bottom += 1
    is_merged = any(span.rows[0] == line and len(span.columns) > 1 for span in spans)
    if top == bottom and not (is_merged and _is_names(sheet, line)):
        return sheet, None
    parts = [_spread(sheet, row, spans, is_last=row == bottom) for row in range(top, bottom + 1)]
    names = [" ".join(dict.fromkeys(filter(None, words))) for words in zip(*parts, strict=True)]
    # pandas names its index in a row of its own.
    below = sheet.spell_row(min(bottom + 1, len(sheet.cells) - 1))
    if top < bottom and not any(name and cell for name, cell in zip(names, below, strict=True)):
        names = [name or cell for name, cell in zip(names, below, strict=True)]
        bottom += 1
    cells, kinds = sheet.cells.copy(), sheet.kinds.copy()
    cells[top:bottom] = None
    kinds[top:bottom] = Kind.EMPTY
    cells[bottom] = names
    kinds[bottom] = [Kind.TEXT if name else Kind.EMPTY for name in names]
    return replace(sheet, cells=cells, kinds=kinds), bottom


def fill_down(sheet: Sheet, first_row: int) -> Sheet:
    """A cell that is merged over several rows is the value of each that has others."""
    spans = [span for span in _spans(sheet) if span.rows[0] >= first_row and len(span.rows) > 1]
    if not spans:
        return sheet
    cells, kinds = sheet.cells.copy(), sheet.kinds.copy()
    is_row = sheet.filled.any(1)
    for span in spans:
        rows = np.array(span.rows)
        place = span.columns[0]
        cells[rows[is_row[rows]], place] = cells[rows[0], place]
        kinds[rows[is_row[rows]], place] = kinds[rows[0], place]
    return replace(sheet, cells=cells, kinds=kinds)


def _spans(sheet: Sheet) -> list[Span]:
    """Those that hold a value, in the columns that the sheet still has."""
    spans = []
    for span in sheet.merged:
        columns = range(*np.searchsorted(sheet.letters, [span.columns.start, span.columns.stop]))
        rows = range(span.rows.start, min(span.rows.stop, len(sheet.cells)))
        if rows and columns and sheet.filled[rows[0], columns[0]]:
            spans.append(Span(rows, columns))
    return spans


def _heads(sheet: Sheet, row: int, spans: Sequence[Span], *, is_sure: bool) -> bool:
    """Whether this row and the next are both of the header.

    With `is_sure`, this one is, and the next may be data. Otherwise this one may be a title.
    """
    upper, lower = sheet.filled[row : row + 2]
    width = len(upper)
    own = [span for span in spans if row in span.rows and len(span.columns) < width]
    if not lower.any() or not (upper.any() or own):
        return False
    names = sheet.spell_row(row + 1)
    are_repeated = len(set(filter(None, names))) < lower.sum()
    groups = [span for span in own if len(span.columns) > 1 and lower[span.columns].all()]
    is_lone = upper.sum() == 1 and upper[0]
    if not is_sure:
        goes_on = any(row + 1 in span.rows for span in own)
        if groups or goes_on:
            return goes_on or not is_lone or are_repeated
        return (
            upper.sum() > 1 and _is_names(sheet, row + 1) and (are_repeated or _fills(sheet, row))
        )
    if not groups:
        is_labelled = _is_names(sheet, row) and _is_over_values(sheet, row + 1)
        if is_labelled and any(row + 1 in span.rows for span in own):
            return True
        return is_labelled and not upper.all() and (are_repeated or _fills(sheet, row))
    alone = upper.copy()
    alone[[span.columns[0] for span in groups]] = False
    return _is_over_values(sheet, row + 1) or bool(alone.any() and not lower[alone].any())


def _fills(sheet: Sheet, row: int) -> bool:
    """Whether it names a column that the next row leaves without a name, and the reverse."""
    upper, lower = sheet.filled[row : row + 2]
    return bool((upper & ~lower).any() and (lower & ~upper).any() and (upper | lower).all())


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
