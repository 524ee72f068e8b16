"""Reads tables whose header names the columns of pairs, such as those of `dclkc suggest`."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dclk.data.columns.roles import points_by
from dclk.data.names import listed
from dclk.data.numbers import number
from dclk.importing.import_job import Job, Translation
from dclk.importing.judgement_source import Judgements, Points
from dclk.importing.records import Records, table_records
from dclk.importing.settings import CANNOT, MUST, TRIPLET, Settings
from dclk.importing.words import (
    CONFIDENCE_NAMES,
    RELATION_NAMES,
    WEIGHT_NAMES,
    answer,
    asks,
    fold,
    is_remark,
    tag,
)
from dclk_grammar.diagnostics import quoted
from dclk_runtime.files import PathLike
from dclk_runtime.ids import Suggestions, index_ids

_TRIPLETS = (("anchor", "positive", "negative"), ("anchor", "pos", "neg"), ("a", "p", "n"))
_PAIRS = (("i", "j"), ("u", "v"), ("from", "to"), ("source", "target"), ("first", "second"))
_SIDES = (("a", "b"), ("1", "2"), ("left", "right"), ("i", "j"))
_KEY_SIDES = (  # anywhere in a name, as in `q1_id` and `left_id`
    *(("1", "2"), ("left", "right"), ("ltable", "rtable")),
    *(("source", "target"), ("from", "to"), ("first", "second")),
)
_SHOWN = re.compile("text|question|sentence|string|title|name|description")
_QUESTIONS = (("rowa", "rowb", "answer"), ("ida", "idb", "answer"))
_ANSWERS = "write same or different; yes, no, 1, 0 and -1 work too, and a blank or ? is skipped"


@dataclass(frozen=True)
class PairColumns:
    """Their places."""

    points: tuple[int, ...]
    relation: int | None
    weight: int | None
    confidence: int | None
    by: str | None  # what the points' names say that they are
    negated: bool  # whether a yes in the relation's column means a cannot-link
    asked: bool  # whether `dclkc suggest` wrote the file
    may_be_data: bool  # like `x1,x2,label`


def find_pairs(header: list[str]) -> PairColumns | None:
    """None if this is not the header of a sheet of pairs or triplets."""
    names = list(map(fold, header))
    place = {name: column for column, name in reversed(list(enumerate(names))) if name}

    def take(known: Iterable[str]) -> int | None:
        return next((place.pop(name) for name in known if name in place), None)

    asked = tuple(names[:3]) in _QUESTIONS  # any further pairs of columns are only shown
    keyed = {name: points_by(header[column]) for name, column in place.items()}
    groups = [tuple(names[:2])] if asked else _candidates(keyed)
    found = next((group for group in groups if all(name in place for name in group)), ())
    points = tuple(place.pop(name) for name in found)
    relation, weight, confidence = map(take, (RELATION_NAMES, WEIGHT_NAMES, CONFIDENCE_NAMES))
    if relation is None and points:
        relation = take([name for name in place if asks(name)])
    others = sorted(column for name, column in place.items() if not is_remark(name))
    if not points and relation is not None and len(others) == 2:
        points = tuple(others)
    if not points:
        return None
    by = points_by(header[points[0]]) if found else None
    unclear = not by and found not in (("a", "b"), *_PAIRS)
    return PairColumns(
        points,
        None if len(points) == 3 else relation,
        weight,
        confidence,
        by,
        negated=relation is not None and asks(names[relation]) == CANNOT,
        asked=(*found, "answer") in _QUESTIONS and "answer" in names,
        may_be_data=unclear and relation is not None and names[relation] == "label",
    )


def _candidates(keyed: dict[str, str | None]) -> list[tuple[str, ...]]:
    """The names that the points may have, the likeliest first. `keyed` has each `points_by`.

    Ids and rows come before the texts that are shown beside them, wherever they stand.
    """
    names = list(reversed(keyed))
    sided = [(n, n.removesuffix(a) + b) for n in names for a, b in _SIDES if n.endswith(a)]
    keys = [name for name in names if keyed[name]]
    sided += [(n, n.replace(a, b, 1)) for n in keys for a, b in _KEY_SIDES if a in n]
    triplets = [
        tuple(n.replace(words[0], word, 1) for word in words)
        for n in keys
        for words in _TRIPLETS[:2]
        if words[0] in n
    ]

    def doubt(pair: tuple[str, ...]) -> int:
        if by := keyed.get(pair[0]):
            return 0 if by == "row" else 1
        return 3 if _SHOWN.search(pair[0]) else 2

    return [*triplets, *_TRIPLETS, *sorted([*sided, *_PAIRS], key=doubt)]


def read_pair_sheet(job: Job, records: Records) -> Translation:
    columns = _columns(job, records)
    judgements = Judgements(job)
    given = TRIPLET if len(columns.points) == 3 else job.settings.kind
    if job.settings.kind and (columns.relation is not None or given != job.settings.kind):
        raise job.refusal("says for itself of which kind its rows are", "leave --kind out")
    if columns.relation is None and len(columns.points) == 2 and given in (None, TRIPLET):
        advice = "add a column `relation`, or give --kind must-link or --kind cannot-link"
        raise job.refusal("has two columns of points, and none that relates them", advice)
    if columns.asked and job.settings.one_based:
        raise job.refusal("holds questions, whose rows count from 0", "leave --one-based out")
    used = {*columns.points, columns.relation, columns.weight, columns.confidence}
    ignored = [name for column, name in enumerate(records.names) if name and column not in used]
    if ignored := [name for name in ignored if not (columns.asked and name[-2:] in ("_a", "_b"))]:
        job.notes.append(f"these columns were not read: {listed(ignored)}")
    if columns.negated:
        job.notes.append("as the header says, yes is read as a cannot-link, and no as a must-link")
    width = max(column + 1 for column, name in enumerate(records.names) if name)

    zero_is_unknown = _has_three_signs(records, columns.relation)
    if zero_is_unknown:
        job.notes.append("beside -1 for different, 0 is read as no answer")
    for line, cells in records.read():
        if cells == records.names:  # as in sheets that were pasted end to end
            continue
        cells += [""] * (len(records.names) - len(cells))
        relation, weight, confidence = (
            "" if column is None else cells[column]
            for column in (columns.relation, columns.weight, columns.confidence)
        )
        if len(cells) > width:
            _check_surplus(job, line, cells[width - 1], cells[width:])
        relation = job.unguard(relation)
        if zero_is_unknown and number(relation) == 0:
            relation = ""
        if kind := given or answer(relation):
            if columns.negated and not tag(relation):
                kind = MUST if kind == CANNOT else CANNOT
            judgements.add(line, kind, _points(job, cells, columns), weight, confidence)
        elif kind is None:
            job.error(line, f"{quoted(relation)} is not an answer", _ANSWERS, relation)
        else:
            job.tally["unanswered"] += 1
    return judgements.translate("sheet", columns.by)


def _has_three_signs(records: Records, column: int | None) -> bool:
    """Whether the relations have both 0 and -1, as a matrix has for unknown and different."""
    if column is None:
        return False
    spellings = {cells[column] for _, cells in records.read() if len(cells) > column}
    return {0, -1} <= set(map(number, spellings))


def _check_surplus(job: Job, line: int, last: str, beyond: list[str]) -> None:
    if beyond[0].isdigit() and last.isdigit():
        message = f"{quoted(f'{last},{beyond[0]}')} is two cells, but the header names only one"
        job.error(line, message, "write decimals with a point, or name the column")
    elif cell := next(filter(None, beyond), ""):
        job.warn(line, f"{quoted(cell)} is in a column with no name, and is not read", "", cell)


def all_pairs(
    path: PathLike, ids: Iterable[object] | None, encoding: str | None
) -> NDArray[np.int64]:
    job = Job(path, Settings(encoding=encoding))
    records = table_records(job, has_header=True)
    columns = _columns(job, records)
    if len(columns.points) != 2:
        raise job.refusal("holds triplets", "give a file that `dclkc suggest` wrote")
    named = [
        (line, cell)
        for line, cells in records.read()
        if cells != records.names
        for cell in _points(job, cells, columns)
    ]
    points = Points(job, [cell for _, cell in named], columns.by)
    row_of = None if ids is None else index_ids(ids)
    if not points.by_id:
        rows = [points.row(cell, line) for line, cell in named]
        as_ids = [(row_of or {}).get(cell) for _, cell in named]
        if columns.by is None and None not in as_ids and as_ids != rows:
            raise job.refusal(
                "has numbers that may be rows or the data's ids",
                "name its columns `row_a` and `row_b`, or `id_a` and `id_b`",
            )
    elif row_of is None:
        advice = "give --id-column; for an array, with --ids"
        raise job.refusal("names its points by id, but the data has no ids", advice)
    else:
        rows = [row_of.get(cell) for _, cell in named]
        suggestions = Suggestions(row_of)
        for line, cell in (each for each in named if each[1] not in row_of):
            job.error(line, f"unknown id {quoted(cell)}", suggestions.advice(cell), cell)
    job.deliver()
    return np.array(rows, np.int64).reshape(-1, 2)


def _columns(job: Job, records: Records) -> PairColumns:
    if (columns := find_pairs(records.names)) is None:
        raise job.refusal(
            f"has no two columns of points; its header is {listed(records.names)}",
            "name them `a` and `b`, `row_a` and `row_b`, or `id_a` and `id_b`",
        )
    return columns


def _points(job: Job, cells: list[str], columns: PairColumns) -> list[str]:
    points = [cells[column] for column in columns.points]
    return list(map(job.unguard, points)) if columns.asked else points
