"""Reads partial labels: a column by itself, or in a table."""

import re
import shlex
from collections.abc import Collection, Sequence
from itertools import islice

from dclk.data.columns.result_columns import latest_result
from dclk.data.columns.roles import points_by
from dclk.data.names import INDEX, listed, loose_spelling
from dclk.data.numbers import whole
from dclk.data.tables import Table
from dclk.importing.class_source import statements
from dclk.importing.forms.label_column import column_rows, is_one_column
from dclk.importing.forms.pair_sheets import find_pairs
from dclk.importing.forms.unknowns import spelling, unknown_cells
from dclk.importing.import_job import Job, Translation
from dclk.importing.judgement_source import Points
from dclk.importing.records import counts_up, filled_lines, is_plain, note_titles
from dclk.importing.words import LABEL_NAMES, fold, is_label_name, is_remark
from dclk_grammar.diagnostics import quoted
from dclk_runtime.circuits.statement_table import MAX_CLUSTERS
from dclk_runtime.errors import counted

_CODE = re.compile("[A-Z]{2,5}")
_DIGIT = re.compile(r"\d")
_MOST_TITLES = 8
_FEWEST_BELOW = 3  # lines that show the first to be unlike them

PointLabel = tuple[int, str, str]  # a line, a point as source, and its cell


def skip_titles_of_labels(job: Job) -> None:
    """Titles above a header such as `id,label` would pass for rows, or for the header."""
    if job.settings.skip_lines is not None or job.settings.header is False:
        return
    above: list[int] = []
    for line, cells in islice(filled_lines(job), _MOST_TITLES + 1):
        if _heads_labels(re.split("[,;|\t]", job.lines[line - 1]), job):
            if above:
                note_titles(job, above)
                job.skip_titles(line - 1)
            return
        if is_plain(cells) or find_pairs(cells):
            return
        above.append(line)


def _heads_labels(cells: list[str], job: Job) -> bool:
    """Whether it is two names, of the points and of their classes, perhaps with remarks."""
    names = [name for cell in cells if (name := cell.strip(' "')) and not is_remark(name)]
    if len(names) != 2:
        return False
    return any(
        (points_by(key) or key == job.settings.id_column)
        and (is_label_name(label) or label == job.settings.label_column)
        for key, label in (names, names[::-1])
    )


def read_partial_labels(job: Job) -> Translation:
    top = list(islice(filled_lines(job), 2))
    if len(top) == 1 and not job.settings.names_columns and len(top[0][1]) > 1:
        return _by_position(job, [(top[0][0], cell) for cell in top[0][1]], None)
    if is_one_column(job) and not job.settings.id_column:
        return _column(job)
    has_header = job.settings.header
    if has_header is None and not (has_header := job.settings.names_columns):
        first = job.cells.rows[0]
        known = any(fold(name) in LABEL_NAMES or points_by(name) for name in first)
        has_header = known or not first[0] or _opens_with_names(job.cells.rows)
    return read_label_table(job, job.table(has_header))


def _opens_with_names(rows: Sequence[Sequence[str]]) -> bool:
    """As `ticket,tag` does above `t-1,spam`: the one point with no digit has a class to itself."""
    first = rows[0]
    below = [cells for cells in rows[1:] if len(cells) > 1 and cells[0]]
    if len(first) < 2 or len(below) < _FEWEST_BELOW or _DIGIT.search(first[0]):
        return False
    return all(_DIGIT.search(cells[0]) and cells[1] != first[1] for cells in below)


def _column(job: Job) -> Translation:
    rows = column_rows(job)
    cells = [cell for _, cell in rows]
    # An editor may add or drop empty lines at the end, so only a mark shows where the rows stop.
    marked = any(unknown_cells(cells, job.settings.unknown))
    if marked and (empty := cells.count("")):
        job.notes.append(f"an empty line is a row with no label too: the file has {empty:,}")
    found = _by_position(job, rows, len(rows) if marked and cells[-1] else None)
    sizes = found.classes or {}
    lone = {name for name in _strays(sizes) if sizes[name] == 1}
    for line, cell in rows if lone else ():
        if spelling(cell) in lone:
            advice = "remove the line if it is no row; or write its class, or -1 for unknown"
            job.error(line, f"{quoted(cell)} may be no row, as the others are numbers", advice)
    return found


def read_label_table(job: Job, table: Table) -> Translation:
    key, label = _places(job, table)
    if table.named:
        job.notes.append(f"the labels are those of the column {listed([table.names[label]])}")
    lines = range(1, len(table) + 1) if table.lines is None else table.lines.tolist()
    cells = table.cells(label)
    if key is None:
        if named := [name for name in table.names if points_by(name) == "id"]:
            job.notes.append(f"rows go by position; --id-column would name them by {listed(named)}")
        return _by_position(job, list(zip(lines, cells, strict=True)), len(table))
    are_ids = job.settings.id_column or table.names[key] == job.id_column
    keys = table.ids(key) if are_ids else table.cells(key)
    if table.names[label] == "cluster":  # as `dclkc fit` writes it, with its ids guarded
        keys = list(map(job.unguard, keys))
    points = Points(job, keys, "id" if are_ids else points_by(table.names[key]))
    unknown = unknown_cells(cells, job.settings.unknown)
    if not points.by_id and unknown:
        _refuse_rows_from_1(job, keys)
    labels = [
        (line, "" if cell in unknown else points.text(point, line), cell)
        for line, point, cell in zip(lines, keys, cells, strict=True)
    ]
    return _translate(job, labels, len(table), points.by_id, None)


def _refuse_rows_from_1(job: Job, keys: list[str]) -> None:
    """A file that lists rows with no label lists them all, so it should have a row 0."""
    is_said = job.settings.one_based or job.settings.by
    if not is_said and set(map(whole, keys)) == set(range(1, len(keys) + 1)):
        raise job.refusal(
            f"lists the rows 1 to {len(keys):,}, and no row 0",
            "give --one-based if they count from 1, --by id if they are ids, or else --by row",
        )


def _places(job: Job, table: Table) -> tuple[int | None, int]:
    """The column that names the points, if one does, and that of the labels."""
    settings = job.settings
    names = table.names
    places = list(range(len(names)))
    if names[1:] and names[0] == INDEX and counts_up(table.cells(0)):
        del places[0]
    if len(places) > 1 and table.ends_in_delimiter:
        del places[-1]
    if settings.id_column not in (None, *names) and find_pairs(names):
        raise job.refusal("holds pairs, and --id-column is for partial labels", "give --by id")
    key, label = (
        None if name is None else table.place(name)
        for name in (settings.id_column, settings.label_column)
    )
    if label is None:
        known = [place for name in LABEL_NAMES for place in places if fold(names[place]) == name]
        likely = [*known, *(places[::-1] if len(places) <= 2 else ())]
        if (label := next((place for place in likely if place != key), None)) is None:
            raise job.refusal("has no column that is clearly the labels", "give --label-column")
    others = [place for place in places if place != label and not is_remark(names[place])]
    if key is None:  # a fit's workbook may have been sorted since
        key = (
            names.index(job.id_column)
            if job.id_column in names
            else latest_result(names).get("row")
        )
        key = None if key == label else key
    if key is None and others:
        name = names[others[0]]
        named = points_by(name) or settings.label_column is None
        key = others[0] if fold(name) == "row" or (named and len(others) == 1) else None
    return key, label


def _by_position(job: Job, cells: list[tuple[int, str]], n_points: int | None) -> Translation:
    if job.settings.by == "id":
        raise job.refusal("has no ids for --by id", "name their column with --id-column")
    labels = [(line, str(row), cell) for row, (line, cell) in enumerate(cells)]
    return _translate(job, labels, len(cells), False, n_points or None)


def _strays(classes: Collection[str]) -> list[str]:
    """A word among numbered classes is more often a note or a second header than a class."""
    words = [name for name in classes if whole(name) is None]
    return words if 2 * len(words) < len(classes) else []


def _warn_of_codes(job: Job, classes: dict[str, list[str]], labels: list[PointLabel]) -> None:
    """Beside `EU` and `APAC`, `NA` is likely North America. Python shows no summary to say so."""
    are_codes = bool(classes) and all(map(_CODE.fullmatch, classes))
    if are_codes and job.settings.unknown is None and "NA" in job.unknown:
        line = next(line for line, _, cell in labels if cell == "NA")
        others = ",".join(value for value in job.unknown if value != "NA")
        job.warn(
            line,
            f"`NA` is read as unknown, though it is a code like {quoted(next(iter(classes)))}",
            f"if it is a class, give --unknown={shlex.quote(others)}",
            "NA",
        )


def _translate(
    job: Job, labels: list[PointLabel], n_rows: int, by_id: bool, n_points: int | None
) -> Translation:
    classes: dict[str, list[str]] = {}
    seen: dict[str, tuple[int, str]] = {}
    spellings: dict[str, str] = {}
    unknown = unknown_cells([cell for _, _, cell in labels], job.settings.unknown)
    for line, point, cell in labels:
        if cell and cell in unknown:
            job.unknown[spelling(cell)] += 1
        if not point or cell in unknown:
            continue
        name = spelling(cell)
        if point in seen:
            if (earlier := seen[point])[1] != name:
                found = f"this point has the class {quoted(earlier[1])} on line {earlier[0]}"
                job.error(line, found, "give each point one class", cell)
            continue
        seen[point] = line, name
        if (
            name not in classes
            and (other := spellings.setdefault(loose_spelling(name), name)) != name
        ):
            found = f"{quoted(name)} and {quoted(other)} are read as different classes"
            job.warn(line, found, "if they are one, spell them alike", cell)
        classes.setdefault(name, []).append(point)
    for name in _strays(classes):
        message = f"{quoted(name)} is read as a class, though the others are numbers"
        job.warn(seen[classes[name][0]][0], message, "write -1 for unknown", name)
    _warn_of_codes(job, classes, labels)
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
    return Translation("labels", text, counts, by_id, n_points, sizes)
