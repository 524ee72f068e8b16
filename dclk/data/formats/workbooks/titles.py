"""Tells titles from a narrow table by the cells' types, where the lines' lengths cannot."""

import re
from collections.abc import Sequence
from statistics import median

import numpy as np

from dclk.data.formats.workbooks.sheet import Kind, Sheet
from dclk.data.numbers import is_name

_MOST_TITLES = 12
_ROWS_BELOW = 40  # that a header is compared with
_MOST_WORDS = 3  # of a column's name


def count_titles(sheet: Sheet, rows: Sequence[int]) -> int:
    """How many of these filled `rows`, which were taken for the table, stand above its header."""
    for count in range(1, min(_MOST_TITLES, len(rows) // 2) + 1):
        above, row, below = rows[:count], rows[count], rows[count + 1 :][:_ROWS_BELOW]
        if (
            len(below) > 1
            and _is_set_off(sheet, above, row)
            and _is_header(sheet, above, row, below)
        ):
            return count
    return 0


def _is_set_off(sheet: Sheet, above: Sequence[int], row: int) -> bool:
    """By an empty row, or by having more cells than any line above."""
    widest = sheet.filled[above].sum(1).max()
    return bool(above[-1] + 1 < row or sheet.filled[row].sum() > widest)


def _is_header(sheet: Sheet, above: Sequence[int], row: int, below: Sequence[int]) -> bool:
    places = np.flatnonzero(sheet.filled[row])
    names = sheet.cells[row, places]
    if not all(isinstance(name, str) and is_name(name) for name in names):
        return False
    is_used = np.asarray(sheet.filled[below].any(0))
    if (is_used & ~sheet.filled[row]).sum() > 1 or not is_used[places].any():
        return False
    if (sheet.cells[[*above, *below]][:, places] == names).any():
        return False
    is_typed = np.asarray((sheet.kinds[below] > Kind.TEXT).any(0))
    if is_typed[places].any():
        return not _is_table(sheet, above, np.flatnonzero(is_typed).tolist())
    is_title = len(above) == 1 and not all(map(_is_short, sheet.spell_row(above[0])))
    if not (_has_label(sheet, above) or is_title) or not all(map(_is_short, names)):
        return False
    return any(_is_unlike([sheet.spell_row(each)[place] for each in below]) for place in places)


def _is_table(sheet: Sheet, rows: Sequence[int], typed: Sequence[int]) -> bool:
    """Whether these lines have a header and rows, with values in the same columns."""
    has_values = (sheet.kinds[rows[1:]][:, typed] > Kind.TEXT).any()
    return bool(has_values) and not _has_label(sheet, rows)


def _has_label(sheet: Sheet, rows: Sequence[int]) -> bool:
    """Such as `Exported:`, which has its value beside it."""
    return any(
        cell.endswith(":") and _is_short(cell) for row in rows for cell in sheet.spell_row(row)
    )


def _is_short(name: str) -> bool:
    return len(name.split()) <= _MOST_WORDS and not re.search(r"\d", name)


def _is_unlike(cells: Sequence[str]) -> bool:
    """Whether a short name could hardly be one of these cells: ids, sentences or a few kinds."""
    return median(not _is_short(cell) for cell in cells) > 0 or 2 * len(set(cells)) <= len(cells)
