"""Reads files with one pair or triplet on each line: tagged, signed or bare."""

from dclk.data.numbers import number
from dclk.importing.import_job import Job, Translation
from dclk.importing.judgement_source import Judgements
from dclk.importing.records import Records
from dclk.importing.settings import CANNOT, MUST, TRIPLET
from dclk.importing.words import answer, tag
from dclk_grammar.diagnostics import quoted
from dclk_runtime.errors import counted

SIGNS = {1.0: MUST, -1.0: CANNOT}

_EXAMPLES = {"tagged": "ML 128 131", "signed": "11 110 -1", "bare": "12 40", TRIPLET: "12 40 7"}


def read_list(job: Job, records: Records, form: str, by: str | None) -> Translation:
    settings = job.settings
    judgements = Judgements(job)
    sample = records.sample()
    kind = _bare_kind(job, sample) if form == "bare" else None
    width = 2 if kind in (MUST, CANNOT) else 3
    tags_first = 2 * sum(bool(tag(cells[0])) for cells in sample) >= len(sample)
    for line, cells in records.read():
        while len(cells) > width and not cells[-1]:
            cells = cells[:-1]
        if not width <= len(cells) <= width + 1:
            example = _EXAMPLES[TRIPLET if kind == TRIPLET else form]
            found = f"this line has {counted(len(cells), 'value')}, not {width}"
            job.error(line, found, f"a line of this form is like `{example}`")
            continue
        extra = {}
        if len(cells) > width:
            if settings.last_column is None:
                advice = "say which, with --last-column weight or --last-column confidence"
                advice += "; if the lines give their own kind, leave --kind out" if kind else ""
                job.error(
                    line, "a further value may be a weight or a probability", advice, cells[-1]
                )
                job.deliver()
            extra[str(settings.last_column)] = cells[-1]
        if kind:
            judgements.add(line, kind, cells[:width], **extra)
            continue
        first = form == "tagged" and tags_first
        mark, points = (cells[0], cells[1:3]) if first else (cells[2], cells[:2])
        if found_kind := _read_mark(job, line, mark, form):
            judgements.add(line, found_kind, points, **extra)
    return judgements.translate(form, by)


def _read_mark(job: Job, line: int, mark: str, form: str) -> str | None:
    if form == "signed":
        if (kind := SIGNS.get(number(mark) or 0)) is None:
            advice = "1 is a must-link, and -1 a cannot-link"
            job.error(line, f"{quoted(mark)} is neither 1 nor -1", advice, mark)
    elif (kind := answer(mark)) is None:
        job.error(line, f"{quoted(mark)} is not a kind of pair", "write ML or CL", mark)
    elif not kind:
        job.tally["unanswered"] += 1
    return kind


def _bare_kind(job: Job, sample: list[list[str]]) -> str:
    if job.settings.kind:
        return job.settings.kind
    if sample and len(sample[0]) == 3 and not job.settings.last_column:
        return TRIPLET
    raise job.refusal(
        "holds bare pairs, and does not say of which kind",
        "give --kind must-link or --kind cannot-link; or for rows and their classes, --form labels",
    )
