"""Reads partial labels: a column by itself, or in a table."""

import re
from itertools import islice

from dclk.data.names import INDEX, listed, loosely, tidy
from dclk.data.tables import Table
from dclk.data.writing import unguard
from dclk.importing.classes import statements
from dclk.importing.job import Body, Job
from dclk.importing.judgements import Points
from dclk.importing.records import SAMPLE, counts_up, filled_lines, note_titles
from dclk.importing.sheets import find_pairs
from dclk.importing.words import LABEL_NAMES, folded, number, points_by, whole
from dclk_grammar.diagnostics import quoted
from dclk_runtime.circuits import MAX_CLUSTERS
from dclk_runtime.errors import counted

_UNKNOWN = {"", "-1", "?", "na", "n/a", "#n/a", "nan", "<na>", "null"}
_LIKELY_UNKNOWN = {"-", "none", "unknown", "unlabelled", "unlabeled"}
_TOP = 10  # lines, among which a header may stand
_QUOTED = re.compile(r'"((?:[^"]|"")*+)"')

Label = tuple[int, str, str]  # a line, a point as source, and its cell


def is_one_column(job: Job) -> bool:
    sample = list(islice(filled_lines(job), SAMPLE))
    if any(len(cells) == 1 and _is_header(job, cells[0]) for _, cells in sample[:1]):
        return True
    lines = job.text.split("\n", sample[-1][0] if sample else 0)
    cells = [_QUOTED.sub("x", lines[line - 1].rstrip(",;\t ")).strip() for line, _ in sample]
    cells = cells[len(cells) // 3 :]  # below any titles
    # Words may be a class's name, if the file is known to hold labels.
    marks = r"[,;|\t]|^\d+ " if job.settings.form == "labels" or job.settings.names_columns else ""
    parted = sum(bool(re.search(marks or r"[,;|\s]", cell)) for cell in cells)
    return 2 * parted < len(cells) and not (len(sample[0][1]) > 1 and job.settings.id_column)


def read_labels(job: Job) -> Body:
    top = list(islice(filled_lines(job), 2))
    if len(top) == 1 and not job.settings.names_columns and len(top[0][1]) > 1:
        return _by_position(job, [(top[0][0], cell) for cell in top[0][1]], None)
    if is_one_column(job) and not job.settings.id_column:
        return _column(job)
    has_header = job.settings.header
    if has_header is None and not (has_header := job.settings.names_columns):
        first = job.cells.rows[0]
        known = any(folded(name) in LABEL_NAMES or points_by(name) for name in first)
        has_header = known or not first[0]
    return read_table(job, job.table(has_header))


def _is_header(job: Job, cell: str) -> bool:
    name = job.settings.label_column
    return folded(cell) in LABEL_NAMES[:-1] if name is None else tidy(cell) == tidy(name)


def _column(job: Job) -> Body:
    """Each line is a row, and an empty line is a row with no label."""
    cells = [_unquoted(line) for line in job.text.removesuffix("\n").split("\n")]
    start = _first_row(job, cells)
    note_titles(job, [line for line, cell in enumerate(cells[:start], 1) if cell])
    rows = list(enumerate(cells[start:], start + 1))
    # An editor may add or drop empty lines at the end, so only a mark shows where the rows stop.
    marked = any(cell and _class(cell) is None for _, cell in rows)
    return _by_position(job, rows, len(rows) if marked and cells[-1] else None)


def _unquoted(line: str) -> str:
    cell = line.rstrip(",;\t ").strip()
    return found[1].replace('""', '"').strip() if (found := _QUOTED.fullmatch(cell)) else cell


def _first_row(job: Job, cells: list[str]) -> int:
    settings = job.settings
    start = next((n for n, cell in enumerate(cells) if not cell.startswith("# ")), len(cells))
    filled = [place for place in range(start, len(cells)) if cells[place]]
    if settings.header is False or not filled:
        return start
    for place in filled[:_TOP]:
        if _is_header(job, cells[place]) and (
            settings.label_column or cells.count(cells[place]) == 1
        ):
            return place + 1
    if settings.label_column is not None:
        job.cells.column(settings.label_column)
    if settings.header:
        return filled[0] + 1
    words = [n for n in filled if _class(cells[n]) is not None and number(cells[n]) is None]
    is_series = cells[0] == "0"  # as pandas heads a column that has no name
    if (words[:1] != filled[:1] and not is_series) or cells.count(cells[filled[0]]) > 1:
        return start
    if words and words == filled[: len(words)] and len(words) < min(_TOP, len(filled) - len(words)):
        return words[-1] + 1
    raise job.refusal(
        f"starts with {quoted(cells[filled[0]])}, which may be a header or the class of row 0",
        "say which, with --header or --no-header",
    )


def read_table(job: Job, table: Table) -> Body:
    key, label = _places(job, table)
    if table.named:
        job.notes.append(f"the labels are those of the column {listed([table.names[label]])}")
    lines = range(1, len(table) + 1) if table.lines is None else table.lines.tolist()
    cells = table.text(label).to_pylist()
    if key is None:
        if named := [name for name in table.names if points_by(name) == "id"]:
            job.notes.append(f"rows go by position; --id-column would name them by {listed(named)}")
        return _by_position(job, list(zip(lines, cells, strict=True)), len(table))
    keys = table.ids(key) if job.settings.id_column else table.text(key).to_pylist()
    if table.names[label] == "cluster":  # as `dclkc fit` writes it, with its ids guarded
        keys = list(map(unguard, keys))
    points = Points(job, keys, "id" if job.settings.id_column else points_by(table.names[key]))
    labels = [
        (line, points.text(point, line), cell)
        for line, point, cell in zip(lines, keys, cells, strict=True)
        if _class(cell) is not None or cell.lower() in _LIKELY_UNKNOWN
    ]
    return _body(job, labels, len(table), points.by_id, None)


def _places(job: Job, table: Table) -> tuple[int | None, int]:
    """The column that names the points, if one does, and that of the labels."""
    settings, names = job.settings, table.names
    places = list(range(len(names)))
    if names[1:] and names[0] == INDEX and counts_up(table.text(0).to_pylist()):
        del places[0]
    if len(places) > 1 and names[-1] == str(len(names)) and not any(table.text(-1).to_pylist()):
        del places[-1]  # a delimiter ends each line
    if settings.id_column not in (None, *names) and find_pairs(names):
        raise job.refusal("holds pairs, and --id-column is for partial labels", "give --by id")
    key, label = (
        None if name is None else table.place(name)
        for name in (settings.id_column, settings.label_column)
    )
    if label is None:
        known = [place for name in LABEL_NAMES for place in places if folded(names[place]) == name]
        likely = [*known, *(places[::-1] if len(places) <= 2 else ())]
        if (label := next((place for place in likely if place != key), None)) is None:
            raise job.refusal("has no column that is clearly the labels", "give --label-column")
    others = [place for place in places if place != label]
    if key is None and others:
        name = names[others[0]]
        named = points_by(name) or settings.label_column is None
        key = others[0] if folded(name) == "row" or (named and len(others) == 1) else None
    return key, label


def _by_position(job: Job, cells: list[tuple[int, str]], n_points: int | None) -> Body:
    if job.settings.by == "id":
        raise job.refusal("has no ids for --by id", "name their column with --id-column")
    labels = [(line, str(row), cell) for row, (line, cell) in enumerate(cells)]
    return _body(job, labels, len(cells), False, n_points or None)


def _class(cell: str) -> str | None:
    """None for unknown. A column of floats spells the class 2 as `2.0`."""
    if not cell.isdigit() and (value := whole(cell)) is not None:
        cell = str(value)
    return None if cell.lower() in _UNKNOWN or cell.lower() in _LIKELY_UNKNOWN else tidy(cell)


def _warn_of_strays(
    job: Job, classes: dict[str, list[str]], seen: dict[str, tuple[int, str]]
) -> None:
    """A word among numbered classes is more often a note or a second header than a class."""
    words = [name for name in classes if whole(name) is None]
    if 2 * len(words) < len(classes):
        for name in words:
            message = f"{quoted(name)} is read as a class, though the others are numbers"
            job.warn(seen[classes[name][0]][0], message, "write -1 for unknown", name)


def _body(job: Job, labels: list[Label], n_rows: int, by_id: bool, n_points: int | None) -> Body:
    classes: dict[str, list[str]] = {}
    seen: dict[str, tuple[int, str]] = {}
    spellings: dict[str, str] = {}
    for line, point, cell in labels:
        if not point or (name := _class(cell)) is None:
            continue
        if point in seen:
            if (earlier := seen[point])[1] != name:
                found = f"this point has the class {quoted(earlier[1])} on line {earlier[0]}"
                job.error(line, found, "give each point one class", cell)
            continue
        seen[point] = line, name
        if name not in classes and (other := spellings.setdefault(loosely(name), name)) != name:
            found = f"{quoted(name)} and {quoted(other)} are read as different classes"
            job.warn(line, found, "if they are one, spell them alike", cell)
        classes.setdefault(name, []).append(point)
    _warn_of_strays(job, classes, seen)
    if likely := sorted({cell for _, _, cell in labels if cell.lower() in _LIKELY_UNKNOWN}):
        job.notes.append(f"rows with {listed(likely)} count as unlabelled; rename such a class")
    if len(classes) > (most := job.settings.n_clusters or MAX_CLUSTERS):
        raise job.refusal(
            f"has {len(classes):,} classes, too many for {counted(most, 'cluster')}",
            f"each class needs a cluster of its own; these are {listed(list(classes))}",
        )
    job.tally["unlabelled"] = n_rows - len(seen)
    confidence = job.settings.confidence or 1
    text, counts = statements(classes, confidence)
    job.tally["soft"] = counts.total() if confidence < 1 else 0
    sizes = {name: len(points) for name, points in classes.items()}
    return Body("labels", text, counts, by_id, n_points, sizes)
