"""Finds the rows of a file with one label on each line. A line too many would shift all below."""

import re
from collections import Counter
from itertools import pairwise

from dclk.data.names import find_columns, tidy
from dclk.data.numbers import number, whole
from dclk.importing.forms.unknowns import unknown_cells
from dclk.importing.import_job import Job
from dclk.importing.records import note_titles, top_lines
from dclk.importing.words import is_label_name
from dclk_grammar.diagnostics import quoted
from dclk_runtime.errors import counted

LabelLine = tuple[int, str]  # its line, from 1, and its cell

_TOP = 10  # lines, among which a header may stand
_FEWEST_SPACED = 6  # labels, from which an empty line after each is hardly chance
_PROGRAMS_MARKS = ("-1", "-1.0", "na", "nan")  # a program that writes these leaves no row empty
_QUOTED = re.compile(r'"((?:[^"]|"")*+)"')


def is_one_column(job: Job) -> bool:
    sample = top_lines(job)
    if any(len(cells) == 1 and _is_header(job, cells[0]) for _, cells in sample[:1]):
        return True
    lines = [_QUOTED.sub("x", job.lines[line - 1]) for line, _ in sample]
    if _has_sparse_second_column(lines):
        return False
    cells = [line.rstrip(",;\t ").strip() for line in lines]
    cells = cells[len(cells) // 3 :]  # below any titles
    # Words may be a class's name, if the file is known to hold labels.
    marks = r"[,;|\t]|^\d+ " if job.settings.form == "labels" or job.settings.names_columns else ""
    parted = sum(bool(re.search(marks or r"[,;|\s]", cell)) for cell in cells)
    return 2 * parted < len(cells) and not (len(sample[0][1]) > 1 and job.settings.id_column)


def _has_sparse_second_column(lines: list[str]) -> bool:
    """As in `id,label`, where most rows have no label and so end with the delimiter."""
    return any(
        all(mark in line for line in lines)
        and any(mark in line.rstrip(",;\t ").lstrip() for line in lines)
        for mark in ",;\t"
    )


def column_rows(job: Job) -> list[LabelLine]:
    """Each line below the heading is a row, but for comments. An empty one has no label."""
    texts = job.lines if job.lines[-1] else job.lines[:-1]  # a last line break starts no row
    lines = [(line, _unquote(text)) for line, text in enumerate(texts, 1)]
    lines = lines[job.settings.skip_lines or 0 :]
    comments = [line for line, _ in lines if texts[line - 1].lstrip().startswith(("# ", "```"))]
    skipped = set(comments)
    lines = [row for row in lines if row[0] not in skipped]
    header = _header(job, lines)
    rows = lines if header is None else lines[header + 1 :]
    first = rows[0][0] if rows else len(texts) + 1
    heading = [line for line, cell in lines if cell and line < first]
    note_titles(job, sorted([*heading, *(line for line in comments if line < first)]))
    if among := [line for line in comments if line > first]:
        job.notes.append(f"{counted(len(among), 'comment')} skipped, from line {among[0]} on")

    if job.settings.skip_lines is None:
        is_named = header is not None and (job.settings.header or _is_header(job, lines[header][1]))
        if first > 1 and not is_named:
            rows = _below_gap(job, rows)
        rows = _without_padding(rows)
        _refuse_spacing(job, rows)
    for line, cell in rows:
        if header is not None and cell and tidy(cell) == tidy(lines[header][1]) != "0":
            job.error(line, "the header comes again here", "remove this line, if it is no row")
        elif texts[line - 1].startswith('"') and texts[line - 1].count('"') % 2:
            job.error(line, "this quote is left open", "write each label on one line")
    return rows


def _is_header(job: Job, cell: str) -> bool:
    name = job.settings.label_column
    return is_label_name(cell) if name is None else tidy(cell) == tidy(name)


def _unquote(line: str) -> str:
    cell = line.rstrip(",;\t ").strip()
    return found[1].replace('""', '"').strip() if (found := _QUOTED.fullmatch(cell)) else cell


def _header(job: Job, lines: list[LabelLine]) -> int | None:
    """The place of the last line above the rows, if there is one."""
    settings = job.settings
    cells = [cell for _, cell in lines]
    filled = [place for place, cell in enumerate(cells) if cell]
    if settings.header is False or not filled:
        return None
    counts = Counter(cells)
    unknown = unknown_cells(cells, settings.unknown)
    # What comes again below, or stands for unknown, is a label and no title.
    titles = []
    for place in filled[:_TOP]:
        cell = cells[place]
        if _is_header(job, cell) and (settings.label_column or counts[cell] == 1):
            return place
        if counts[cell] > 1 or cell in unknown or number(cell) is not None:
            break
        titles.append(place)
    if settings.label_column is not None:
        named = (place for place in filled[:_TOP] if _is_header(job, cells[place]))
        if (found := next(named, None)) is not None:
            return found
        find_columns([settings.label_column], job.cells.rows[0], job.path)  # for its error
    below = [cells[place] for place in filled[len(titles) :] if cells[place] not in unknown]
    are_numbers = len(below) > len(titles) and all(number(cell) is not None for cell in below)
    if titles and are_numbers and settings.skip_lines is None:
        return titles[-1]
    first = cells[filled[0]]
    if len(titles) > 1 and settings.skip_lines is None and _stands_apart(titles, cells):
        title, name = (lines[place][0] for place in titles[:2])
        raise job.refusal(
            f"starts with {quoted(first)}, which may be a title above {quoted(cells[titles[1]])}",
            f"give --skip-lines {name - 1} --header if line {name} is the header; or "
            f"--skip-lines {title - 1} --header if line {title} is; "
            "or --no-header if both are rows",
        )
    if settings.header:
        return filled[0]
    if titles or _is_header(job, first) or _may_be_no_label(first, [cells[p] for p in filled[1:]]):
        raise job.refusal(
            f"starts with {quoted(first)}, which may be a header or the class of row 0",
            "say which, with --header or --no-header",
        )
    return None


def _stands_apart(titles: list[int], cells: list[str]) -> bool:
    """Whether the first is set off as a title is: by an empty line, or by being several words."""
    return not cells[titles[0] + 1] or " " in cells[titles[0]]


def _may_be_no_label(first: str, below: list[str]) -> bool:
    """pandas heads a column that has no name with 0, and some tools start with a count of rows."""
    if not below or first in below or (value := whole(first)) is None:
        return False
    if first == "0" and not any(cell.isdigit() for cell in below) and set(below) != {"-1"}:
        return True
    return value == len(below) > 2 and all((whole(cell) or 0) < value - 1 for cell in below)


def _below_gap(job: Job, rows: list[LabelLine]) -> list[LabelLine]:
    """The empty lines below a title are no rows if the file has another mark for unknown."""
    filled = [row for row in rows if row[1]]
    if not filled or filled[0] == rows[0]:
        return rows
    start = filled[0][0]
    gap = rows[0][0]
    below = rows[rows.index(filled[0]) :]
    is_marked = unknown_cells([cell for _, cell in filled], job.settings.unknown)
    if is_marked and below[: len(filled)] == filled:
        job.notes.append(f"row 0 is line {start}")
        return below
    raise job.refusal(
        f"has an empty line {gap} below its heading, which may be a row with no label",
        f"give --skip-lines {start - 1} if row 0 is line {start}, or --skip-lines {gap - 1} if it "
        f"is line {gap}",
    )


def _without_padding(rows: list[LabelLine]) -> list[LabelLine]:
    """Below a program's labels, empty lines are an editor's."""
    filled = [row for row in rows if row[1]]
    is_marked = any(cell.lower() in _PROGRAMS_MARKS for _, cell in filled)
    return filled if is_marked and rows[: len(filled)] == filled else rows


def _refuse_spacing(job: Job, rows: list[LabelLine]) -> None:
    """Empty lines that are more likely to space the rows than to be rows."""
    filled = [line for line, cell in rows if cell]
    empty = [line for line, cell in rows if not cell and filled and line < filled[-1]]
    marks = [cell for _, cell in rows if cell.lower() in (*_PROGRAMS_MARKS, "?")]
    if len(filled) >= _FEWEST_SPACED and all(b - a == 2 for a, b in pairwise(filled)):
        found = "has an empty line after each label"
    elif 0 < len(empty) < len(marks):
        found = f"marks unknown rows with {quoted(marks[0])}, but its line {empty[0]} is empty"
    elif marks and rows[0][1] == "-" and all(cell != "-" for _, cell in rows[1:]):
        found = f"marks unknown rows with {quoted(marks[0])}, but its line {rows[0][0]} is a dash"
    else:
        return
    mark = marks[0] if marks else "?"
    raise job.refusal(
        f"{found}, and that may or may not be a row",
        f"remove such lines if they are no rows, or else write {mark} on them",
    )
