"""Finds which of a sheet's cells belong to its table, where others stand beside or below it."""

import numpy as np
from numpy.typing import NDArray

from dclk.data.formats.workbooks.sheet import Kind, Sheet
from dclk.data.numbers import is_name
from dclk.data.tables import warn
from dclk_runtime.errors import DclkError

_FEW_ROWS = 30
_ROWS_AROUND = 20  # of a gap, which are compared
_MOST_GAPS = 200


def crop(sheet: Sheet, skip_lines: int | None) -> Sheet:
    """The table's columns alone: without margins, and without what stands beyond an empty one."""
    filled = sheet.filled.copy()
    filled[: skip_lines or 0] = False
    if not filled.any():
        return sheet
    counts = filled.sum(1)
    # A title or a note may stand in the margin, or in the gap between two tables.
    if np.median(counts[counts > 0]) > 1:
        filled[counts == 1] &= filled[counts > 1].any(0)
    used = np.flatnonzero(filled.any(0))
    blocks = np.split(used, np.flatnonzero(np.diff(used) > 1) + 1)
    table = max(blocks, key=lambda block: filled[:, block].sum())
    kept = [block for block in blocks if block is table or _belongs(sheet, filled, block, table)]
    return sheet.with_columns(np.concatenate(kept))


def _belongs(
    sheet: Sheet, filled: NDArray[np.bool_], block: NDArray[np.intp], table: NDArray[np.intp]
) -> bool:
    """Whether these columns are more of the table's, set off by an empty one."""
    counts = filled[:, table].sum(1)
    full = np.flatnonzero(counts >= np.median(counts[counts > 0]))
    top = full[0]
    rows = np.flatnonzero(filled[:, block].any(1))
    if rows[-1] < top:  # such as a date in the title's line
        return False
    first = rows[0], block[filled[rows[0], block].argmax()]
    n_rows = int((rows >= top).sum())
    is_headed = filled[top, block].any() and not (rows > np.flatnonzero(counts)[-1]).any()
    own, other = ({sheet.spell_row(top)[place] for place in each} for each in (block, table))
    is_repeat = any(map(is_name, own & other)) and own <= other
    if is_headed and not is_repeat:
        is_unbroken = rows[-1] - top < n_rows
        if rows[-1] >= full[-1] - 1 or len(block) == 1 or not is_unbroken:
            return True
    is_small = n_rows <= _FEW_ROWS and 2 * filled[:, block].sum() <= counts.sum()
    if not (is_small or len(block) == 1) or is_repeat:
        raise DclkError(
            f"{sheet.title}: the cells from {sheet.address(*first)} on may be a second table, "
            f"beside that from {sheet.address(top, table[0])} on\nhelp: give each table a sheet of "
            "its own; or if they are one, delete the empty column between them"
        )
    warn(
        f"{sheet.title}: skipped the cells from {sheet.address(*first)} on, beside the table"
        "\nhelp: if they belong to it, delete the empty column between them"
    )
    return False


def refuse_second_table(sheet: Sheet, rows: NDArray[np.int64]) -> None:
    """Among these `rows`, a line of names after a gap would be read as a row like any other."""
    for after in (np.flatnonzero(np.diff(rows) > 1) + 1)[:_MOST_GAPS].tolist():
        start = after + int(sheet.filled[rows[after]].sum() == 1)  # it may have a title
        above = rows[max(after - _ROWS_AROUND, 0) : after]
        below = rows[start + 1 : start + _ROWS_AROUND]
        if len(below) and _is_header(sheet, int(rows[start]), above, below):
            raise DclkError(
                f"{sheet.title}:{rows[start] + 1}: a second table seems to start here\nhelp: give "
                "each table a sheet of its own; or to read this one, give "
                f"--skip-lines {rows[start]}"
            )


def _is_header(sheet: Sheet, row: int, above: NDArray[np.int64], below: NDArray[np.int64]) -> bool:
    """Whether it has names alone, and those stand over numbers, or over fewer columns."""
    places = np.flatnonzero(sheet.filled[row])
    cells = sheet.cells[row, places]
    if len(places) < 2 or not all(isinstance(cell, str) and is_name(cell) for cell in cells):
        return False
    around = np.append(above, below)
    if (sheet.cells[around][:, places] == cells).any():
        return False
    is_typed = (sheet.kinds[around][:, places] > Kind.TEXT).any()
    is_narrower = sheet.filled[above].all(0) & ~sheet.filled[[row, *below]].any(0)
    return bool(is_typed or is_narrower.any())
