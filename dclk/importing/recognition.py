"""Recognises which form a file has, and hands it to that form's reader."""

import re
from collections.abc import Callable
from statistics import mode

from dclk.data.columns.roles import points_by
from dclk.data.names import listed
from dclk.data.numbers import number, whole
from dclk.importing.forms.json_pairs import read_json
from dclk.importing.forms.label_column import is_one_column
from dclk.importing.forms.pair_lists import SIGNS, read_list
from dclk.importing.forms.pair_matrices import has_row_names, read_matrix
from dclk.importing.forms.pair_sheets import find_pairs, read_pair_sheet
from dclk.importing.forms.partial_labels import (
    read_label_table,
    read_partial_labels,
    skip_titles_of_labels,
)
from dclk.importing.import_job import Job, SplitLine, Translation
from dclk.importing.records import (
    SAMPLE,
    Records,
    counts_up,
    is_plain,
    plain_records,
    table_records,
    top_lines,
)
from dclk.importing.settings import FORMS, TRIPLET
from dclk.importing.words import answer, fold, is_label_name, is_remark, tag
from dclk_runtime.errors import DclkError

# Also below a comment or a fence, so that the message is about JSON.
_JSON = re.compile(r"""(?:\s*+(?:#|//|```).*+)*+\s*+(?:\{\s*+["'}]|\[\s*+[\[{\]])""")
_DIGITS = re.compile(r"\d+")
_AS_TRIPLETS = "bare triplets (--kind triplet)"


def read(job: Job) -> Translation:
    settings = job.settings
    form = "labels" if settings.names_columns else settings.form
    if job.is_parquet:
        if form != "labels":
            advice = "for partial labels in it, give --label-column; save pairs as CSV"
            raise job.refusal("is a Parquet file", advice)
        return read_label_table(job, job.table(has_header=True))
    if form in (None, "labels") and not settings.kind:
        skip_titles_of_labels(job)
    n_notes = len(job.notes)
    if not (top := top_lines(job)):
        raise job.refusal("is empty", "there is nothing in it to import")
    if form == "json" or (form is None and _JSON.match(job.text)):
        return read_json(job)
    if form == "labels" or (form is None and not settings.kind and is_one_column(job)):
        return read_partial_labels(job)
    records = _records(job, top)
    if form is None and has_row_names(records):
        form = "matrix"
    if not (form == "matrix" and has_row_names(records)):
        records = records.without_index()
    match form or _recognise(job, records):
        case "labels":
            del job.notes[n_notes:]
            return read_partial_labels(job)
        case "sheet":
            return read_pair_sheet(job, records)
        case "matrix":
            return read_matrix(job, records)
        case lined:
            columns = find_pairs(records.names)
            return read_list(job, records, lined, columns.by if columns else None)


def _records(job: Job, top: list[SplitLine]) -> Records:
    header = job.settings.header
    if job.settings.form == "sheet":
        return table_records(job, has_header=True)
    if 3 * sum(is_plain(cells) for _, cells in top) < len(top):
        if header is not False and (above := _rows_above_header(job)):
            return table_records(job, has_header=True, above=above)
        return table_records(job, _has_header(job) if header is None else header)
    start = next(place for place, (_, cells) in enumerate(top) if _may_be_data(cells))
    numbered = len(top[0][1]) > 3 and counts_up(top[0][1]) and len(top) > 1  # by pandas
    numbered &= not job.settings.kind
    start = 0 if header is False else max(start, int(header or numbered))
    if start:
        try:
            if find_pairs(job.cells.rows[0]):
                return table_records(job, has_header=True)
        except DclkError:
            if find_pairs(top[start - 1][1]):
                raise
    return plain_records(job, top[:start])


def _may_be_data(cells: list[str]) -> bool:
    """A line of data with a slip in it must not pass for a title."""
    plain = sum(is_plain([cell]) for cell in cells[:SAMPLE])
    if plain == len(cells[:SAMPLE]):
        return True
    wide = len(cells) > 3
    unnamed = not cells[0]
    if sum((wide, unnamed, counts_up(cells[1:]))) > 1:  # a matrix's header
        return False
    if re.search(r"(?<![^,; ])-?\d+[,; ]-?\d+$", " ".join(cells)):
        return True
    return 2 * plain > len(cells[:SAMPLE]) or (len(cells) <= 4 and bool(tag(cells[0])))


def _rows_above_header(job: Job) -> int:
    """A sheet may have a row of headings over groups of its columns."""
    for place, cells in enumerate(job.cells.rows[:3]):
        columns = find_pairs(cells)
        if columns and columns.relation is not None and not answer(cells[columns.relation]):
            return place
        if any(answer(cell) for cell in cells if number(cell) is None):
            break
    return 0


def _has_header(job: Job) -> bool:
    first, *below = job.cells.rows[:SAMPLE]
    if columns := find_pairs(first):  # as it may in `doc-1,doc-2,same` and in `ML a b`
        if columns.relation is not None and not tag(first[columns.relation]):
            return True
        if not below or tag(first[0]) or any(number(cell) for cell in first[:3]):
            return False
        if first[2:] and answer(first[2]) and any(tag(row[2]) for row in below):
            return False
        seen = {_DIGITS.sub("0", row[column]) for row in below for column in columns.points}
        return not any(_DIGITS.sub("0", first[column]) in seen for column in columns.points)
    labels = any(map(is_label_name, first))
    if labels or not first[0] or first[1:3] == [row[0] for row in below[:2]] != []:
        return True
    # Otherwise only a column of marks can tell that its first cell is a name.
    marks = (c for c in range(len(first)) if below and all(answer(row[c]) for row in below))
    return any(answer(first[column]) is None for column in marks) and len(below) > 1


def _recognise(job: Job, records: Records) -> str:
    sample = records.sample()
    names = records.names
    settings = job.settings
    columns = find_pairs(names)
    if columns and columns.relation is not None:
        tagged = any(tag(cells[columns.relation]) for cells in sample if cells[columns.relation :])
        if columns.may_be_data and not tagged:
            raise _two_forms(job, "sheet", "partial labels (--label-column label)")
        return "sheet"
    if columns and (len(columns.points) == 3 or settings.kind not in (None, TRIPLET)):
        return "sheet"
    if settings.kind:
        if (
            sample[:1] in ([["0", "1"]], [["0", "1", "2"]])
            and settings.header is None
            and not names
        ):
            job.notes.append("the first line is read as points; if pandas wrote it, give --header")
        return "bare"
    if columns and len(names) == 3 and _are_yes_or_no([cells[-1] for cells in sample]):
        raise job.refusal(
            f"does not say what a yes in its column {listed(names[2:])} means",
            "name that column `same` or `different`",
        )
    if not sample:
        raise job.refusal("has a header, but no rows", "there is nothing in it to import")
    if any(map(is_label_name, names)) or len(sample[0]) == 1:
        if len(sample[0]) == 1 or fold(names[0]) == "row" or _are_keys(names, sample):
            return "labels"
        advice = "name that with --label-column, and any column of ids with --id-column"
        raise job.refusal("looks like a table with a column of labels", advice)
    return _by_values(job, records, sample)


def _are_yes_or_no(cells: list[str]) -> bool:
    """A -1 would make them signs."""
    return bool(cells) and all(answer(c) and not tag(c) and number(c) != -1 for c in cells)


def _are_keys(names: list[str], sample: list[list[str]]) -> bool:
    """Whether no column stands beside the labels and any remarks, but one that names points."""
    # A delimiter may end each line.
    places = [p for p, name in enumerate(names) if (name or p < 2) and not is_remark(name)]
    if len(places) != 2:
        return len(places) == 1
    return any(points_by(names[p]) for p in places) or number(sample[0][places[0]]) is None


def _by_values(job: Job, records: Records, sample: list[list[str]]) -> str:
    width = mode(map(len, sample))
    height = len(sample)  # as far as it tells a small square

    def most(column: int, test: Callable[[str], object]) -> bool:
        return 2 * sum(bool(c[column:] and test(c[column])) for c in sample) >= len(sample)

    if most(0, tag) or most(2, lambda cell: number(cell) is None and answer(cell)):
        return "tagged"
    if height == 1 and width > 3 and not job.settings.last_column and _are_whole(sample[0]):
        return "labels"
    units = [number(cell) for cells in sample[:10] for cell in cells[:SAMPLE]]
    mostly_units = 5 * sum(value in (-1, 0, 1) for value in units) > 4 * len(units)
    if mostly_units and (width > 4 or (height == width and _fits_matrix(sample))):
        if width == 2 and -1 not in units:
            raise _two_forms(job, "matrix", "bare pairs (--kind must-link or --kind cannot-link)")
        if width == 3 and -1 not in units:
            raise _two_forms(job, "matrix", _AS_TRIPLETS)
        return "matrix"
    if width == 2:
        return "bare"
    if most(2, lambda cell: number(cell) in SIGNS):
        thirds = (whole(cells[2]) for _, cells in records.read() if len(cells) == 3)
        if width == 3 and _are_whole(sample[0]) and not any(third == -1 for third in thirds):
            raise _two_forms(job, "signed", _AS_TRIPLETS)
        return "signed"
    if width == 3:
        advice = "give --kind triplet; or for pairs and their 1 or -1, --form signed"
        raise job.refusal("has three values on a line, and does not say what they are", advice)
    raise job.refusal(
        "has none of the forms that can be imported",
        f"for a data table with labels, give --label-column; else --form: {', '.join(FORMS)}",
    )


def _are_whole(cells: list[str]) -> bool:
    return all(whole(cell) is not None for cell in cells if cell)


def _fits_matrix(sample: list[list[str]]) -> bool:
    """Signed pairs have rows in their first two columns, and so no -1."""
    return all(number(cell) in (-1, 0, 1) for cells in sample for cell in cells[:2])


def _two_forms(job: Job, form: str, other: str) -> DclkError:
    return job.refusal(
        "fits two forms", f"say which it is: {FORMS[form]} (--form {form}), or {other}"
    )
