"""Lines inside or below a table that may be no rows: blanks, repeated headers, totals and notes."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from dclk.data import numbers
from dclk.data.columns.roles import is_id_name
from dclk.data.formats.delimited import Grid, Lines
from dclk.data.formats.totals import Totals
from dclk.data.options import Options
from dclk.data.tables import is_text, warn
from dclk_runtime.errors import DclkError, counted
from dclk_runtime.files import PathLike

_MOST_NOTES = 10
_MOST_WORDS = 5  # of a name
_NOTE = re.compile(r"[*#©†]|(sources?|notes?|quelle|fuente)\b.*:", re.IGNORECASE)


def find_empty_rows(
    blank: Sequence[int], rows: Grid, body: Lines, names: Sequence[str], options: Options
) -> set[int]:
    """The `blank` lines that are rows too.

    A line of empty cells is how CSV holds a sheet's gap. It is a row only if `--missing` says what
    such cells mean, and rows have no ids.
    """
    last = rows.lines[-1]
    texts = body.line_texts(blank)
    if len(names) == 1:  # where an empty line is an empty cell
        cleared = set() if body.is_double_spaced else set(blank)
        last = max([last, *(line for line in blank if b'"' in texts[line])])
    else:
        mark = body.dialect.delimiter.encode()
        cleared = {line for line in blank if mark != b" " and mark in texts[line]}
    known = options.known
    by_id = options.id_column or (known and known.id_column in names)
    if by_id or (len(names) > 1 and _has_ids(rows, names)):
        cleared = set()
    are_gaps = options.is_auto_filled and len(names) > 1
    kept = set() if are_gaps else {line for line in cleared if line <= last}
    # Those at the end shift nothing, and spreadsheets leave many.
    fills = options.missing not in ("auto", "error")
    notable = (line for line in blank if line < last or (fills and line in cleared))
    if told := [line for line in notable if line not in kept]:
        advice = "\nhelp: if such a line is a row, write NA in one of its cells"
        _tell(body.path, told, "blank line", advice if are_gaps and cleared & {*told} else "")
    return kept


def drop_repeats(grid: Grid, header: Sequence[str], path: PathLike) -> Grid:
    """Without the header's repeats, which files that were joined have."""
    same = np.ones(len(grid.table), bool)
    for column, name in zip(grid.table.columns, header, strict=False):
        if not is_text(column) or not same.any():
            return grid
        same &= pc.equal(pc.utf8_trim(column, " \t\ufeff"), name).to_numpy()
    if lines := grid.lines[same].tolist():
        _tell(path, lines, "repeated header")
    return grid.without(lines)


def drop_comments(grid: Grid, path: PathLike) -> Grid:
    if not grid.short:
        return grid
    rows = np.searchsorted(grid.lines, list(grid.short))
    firsts = grid.table.column(0).take(rows).to_pylist()
    if lines := [line for line, cell in zip(grid.short, firsts, strict=True) if cell[:2] == "# "]:
        _tell(path, lines, "comment")
    return grid.without(lines)


def drop_footer(grid: Grid, measures: Sequence[int], decimal: str, path: PathLike) -> Grid:
    """Without the lines of totals or notes at the end."""
    n = len(grid.table)
    if grid.table.num_columns == 1:  # where only a gap above it tells a note from a row
        is_set_off = n > 1 and grid.lines[-1] - grid.lines[-2] > 1
        if not is_set_off or not _NOTE.match(str(grid.table.column(0)[-1].as_py())):
            return grid
        _tell(path, grid.lines[-1:].tolist(), "note")
        return grid.without(grid.lines[-1:].tolist())
    totals = Totals(grid, measures, decimal, path)
    end = n
    for start in range(n - 1, max(n - _MOST_NOTES, 1) - 1, -1):
        if _is_note(grid, start, 0 in measures):
            end = start if end == start + 1 else end
            continue
        lines = (row for row in range(start, end) if not _is_note(grid, row, 0 in measures))
        if all(totals.sums_up(row, start) for row in lines):
            end = start
        elif not totals.could_sum_up(start):
            break
    totals.refuse_inner(end)
    if end == n:
        return grid
    label = totals.label(end)
    warn(
        f"{path}:{grid.lines[end]}: skipped {counted(n - end, 'line')} of totals or notes below "
        "the table" + (f", from {label[:40]!r} on" if label else "")
    )
    return grid.without(grid.lines[end:].tolist())


def check_short(grid: Grid, body: Lines, measures: Sequence[int], *, headed: bool) -> None:
    """A line with too few cells is a row whose last ones are empty, if it can be nothing else."""
    if not grid.short:
        return
    width = body.dialect.width
    mark = body.dialect.delimiter
    rare = 2 * len(grid.short) <= len(grid.table) + 1
    measured = any(place > 0 for place in measures)
    for line, cells in grid.short.items() if measured else ():
        place = f"{body.path}:{line}: this line has {counted(cells, 'cell')}"
        mending = "write NA for each absent cell" if mark == " " else f"end it with {mark!r} marks"
        rest = grid.short.get(line + 1, 0)
        if rare and cells + rest == width + 1 and cells - 1 not in measures:
            raise DclkError(
                f"{place} and the next has {rest}, so they may be one row that is broken in two"
                f"\nhelp: if so, join them; if each is a row, {mending}"
            )
        on_top = line == grid.lines[0] and not headed
        if cells == 1 or (rare and (mark == " " or on_top)):
            removal = f"give --skip-lines {line}" if on_top else "delete it"
            commas = "; for one column with decimal commas, give --delimiter ';'"
            raise DclkError(
                f"{place}, and not {width}, so it may be no row\nhelp: if it is none, "
                f"{removal}; if it is one, {mending}"
                + (commas if body.dialect.may_be_decimals else "")
            )
    more = f", as do {len(grid.short) - 1:,} more" if len(grid.short) > 1 else ""
    warn(
        f"{body.path}:{min(grid.short)}: this line has fewer than {width} cells{more}; "
        "the last ones are read as empty"
    )


def _tell(path: PathLike, lines: Sequence[int], kind: str, advice: str = "") -> None:
    skipped = counted(len(lines), kind)
    warn(f"{path}:{lines[0]}: skipped {skipped}, which row numbers do not count{advice}")


def _has_ids(grid: Grid, names: Sequence[str]) -> bool:
    columns = zip(names, grid.table.columns, strict=True)
    return any(is_id_name(name) and len(cells.unique()) == len(cells) for name, cells in columns)


def _is_note(grid: Grid, row: int, below_numbers: bool) -> bool:
    """Whether the line has text in its first cell alone, and that is not like the rows' names."""
    first, *others = grid.table.columns
    if not is_text(first) or not numbers.is_name(text := first[row].as_py().strip()):
        return False
    if any(str(column[row].as_py()).strip() not in ("", "None") for column in others):
        return False
    if below_numbers or grid.lines[row] in grid.short or _NOTE.match(text):
        return True
    set_off = grid.lines[row] - grid.lines[row - 1] > 1
    longest = pc.max(pc.utf8_length(first[: max(row - _MOST_NOTES, (row + 1) // 2)])).as_py()
    is_sentence = len(text.split()) > _MOST_WORDS and len(text) > 2 * longest
    return is_sentence or bool(set_off and " " in text)
