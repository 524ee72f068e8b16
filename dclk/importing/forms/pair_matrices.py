"""Reads a dense symmetric matrix of 1, -1 and 0."""

import io
from collections import Counter
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

from dclk.data.numbers import number
from dclk.importing.forms.pair_lists import SIGNS
from dclk.importing.import_job import Job, Translation
from dclk.importing.judgement_source import PREDICATES, modifiers
from dclk.importing.records import Records, counts_up
from dclk.importing.words import literal
from dclk_grammar.diagnostics import quoted
from dclk_runtime.errors import counted

_BAD = 2


def has_row_names(records: Records) -> bool:
    """Whether the first column repeats the names of the others."""
    firsts = [cells[0] for cells in records.sample()]
    return len(set(firsts)) > 1 and records.names[1 : len(firsts) + 1] == firsts


def read_matrix(job: Job, records: Records) -> Translation:
    """One statement for each entry above the diagonal that is not 0."""
    named = has_row_names(records)
    values, lines = _entries(job, records, int(named))
    for row, column in np.argwhere(np.tril(values != values.T))[:200].tolist():
        job.error(
            lines[row],
            f"value {column + 1} of this line is {values[row, column]}, but value {row + 1} of "
            f"line {lines[column]} is {values[column, row]}",
            "the matrix must be symmetric",
        )
    for row in np.flatnonzero(values.diagonal() < 0).tolist():
        job.error(lines[row], "a point cannot be apart from itself", "put 1 on the diagonal")
    job.deliver()

    names = records.names[1 : len(values) + 1]
    by_id = named and (job.settings.by or ("row" if counts_up(names) else "id")) == "id"
    if by_id and (len(set(names)) < len(values) or "" in names):
        raise job.refusal("lacks a name, or gives one twice", "give each row its own id")
    points = list(map(literal, names)) if by_id else list(map(str, range(len(values))))
    ending = modifiers(1, job.settings.confidence or 1)
    text = io.StringIO()
    counts = Counter[str]()
    for sign, kind in SIGNS.items():
        for row, own in enumerate(values):
            others = (np.flatnonzero(own[row + 1 :] == sign) + row + 1).tolist()
            start = f"{PREDICATES[kind]}({points[row]}, "
            text.write("".join([f"{start}{points[other]}){ending}\n" for other in others]))
            counts[kind] += len(others)
    job.tally["soft"] = counts.total() if ending else 0
    return Translation("matrix", text.getvalue(), counts, by_id, None if by_id else len(values))


def _entries(job: Job, records: Records, start: int) -> tuple[NDArray[np.int8], list[int]]:
    """The square matrix, and each row's line."""
    known = {"0": 0, "1": 1, "-1": -1}
    rows, lines = [], []
    for line, cells in records.read():
        cells = cells[start:]
        row = np.fromiter(map(known.get, cells, repeat(_BAD)), np.int8, len(cells))
        for column in np.flatnonzero(row == _BAD).tolist():
            if (value := number(cell := cells[column])) not in (-1, 0, 1):
                job.error(line, f"{quoted(cell)} is not 1, -1 or 0", "0 is for unknown", cell)
                break
            row[column] = known[cell] = int(value or 0)
        rows.append(row)
        lines.append(line)
    if not rows:
        raise job.refusal("has no rows", "a matrix has n lines of n values")
    width = Counter(map(len, rows)).most_common(1)[0][0]
    if width != len(rows):
        found = f"has {counted(len(rows), 'line')} of {counted(width, 'value')}"
        raise job.refusal(found, "a matrix has n lines of n values")
    for row, line in zip(rows, lines, strict=True):
        if len(row) != width:
            job.error(line, f"this line has {counted(len(row), 'value')}, not {width:,}")
    job.deliver()
    return np.stack(rows), lines
