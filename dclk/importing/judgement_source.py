"""Collects pairs and triplets as a file spells them, checks them, and writes their statements."""

import io
import math
import re
from array import array
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from dclk.data.numbers import is_padded, number, whole
from dclk.importing.import_job import Job, Translation
from dclk.importing.settings import CANNOT, MUST, TRIPLET
from dclk.importing.words import literal
from dclk_grammar.diagnostics import quoted
from dclk_runtime.circuits.statement_table import MAX_ROWS

PREDICATES = {MUST: "Together", CANNOT: "Apart", TRIPLET: "Triplet"}

_THOUSANDS = re.compile(r"[1-9]\d{0,2}(?:[.,]\d{3})+")
_KEPT = "it stays in the output as a comment"


class Points:
    """Reads the cells that name points: all as row numbers, or all as ids."""

    def __init__(self, job: Job, cells: Sequence[str], by: str | None = None) -> None:
        """`by` is what the file itself says, if anything."""
        self._job = job
        self._base = 1 if job.settings.one_based else 0
        self.by_id = (job.settings.by or by or _guess(cells)) == "id"
        job.guessed_rows = bool(cells) and not (self.by_id or job.settings.by or by or self._base)
        if self.by_id and self._base:
            raise job.refusal(
                "names its points by id, and --one-based is for row numbers",
                "leave the flag out; or if these are row numbers, add --by row",
            )

    def text(self, cell: str, line: int) -> str:
        """The point as source. After an error, an empty string."""
        if self.by_id and cell:
            return literal(cell)
        row = self.row(cell, line)
        return "" if row is None else str(row)

    def row(self, cell: str, line: int) -> int | None:
        value = whole(cell)
        base = self._base
        if len(cell) > 4 and _THOUSANDS.fullmatch(cell):
            message = f"{quoted(cell)} may have decimals, or a mark between thousands"
            self._job.error(line, message, "write row numbers with digits alone", cell)
            return None
        if value is not None and base <= value < MAX_ROWS:
            return value - base
        if not cell:
            self._job.error(line, "a point is missing here", "fill the cell, or remove the line")
        elif value is not None and value < base:
            advice = "if this file counts from 0, leave --one-based out" if value == 0 else ""
            self._job.error(line, f"there is no row {value}: rows count from {base}", advice, cell)
        else:
            advice = "if the points of this file are ids, give --by id"
            self._job.error(line, f"{quoted(cell)} is not a row number", advice, cell)
        return None


def _guess(cells: Sequence[str]) -> str:
    """A few words among numbers are slips, and not a reason to take every number for an id."""
    if any(map(is_padded, cells)):
        return "id"
    words = sum(not cell.isdigit() and bool(cell) and number(cell) is None for cell in cells)
    return "id" if 4 * words > len(cells) else "row"


class Judgements:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._lines = array("q")
        self._kinds: list[str] = []
        self._cells: list[str] = []  # of the points, end to end
        self._endings: list[tuple[str, str]] = []
        self._ending = lru_cache(maxsize=4096)(self._read_ending)

    def add(
        self, line: int, kind: str, points: Sequence[str], weight: str = "", confidence: str = ""
    ) -> None:
        try:
            self._endings.append(self._ending(weight, confidence))
        except _BadCell as fault:
            self._job.error(line, *fault.args)
            self._endings.append(("", ""))
        self._lines.append(line)
        self._kinds.append(kind)
        self._cells += points

    def translate(self, form: str, by: str | None) -> Translation:
        job = self._job
        counts = Counter[str]()
        text = io.StringIO()
        points = Points(job, self._cells, by)
        cells = iter(self._cells)
        for line, kind, (ending, fault) in zip(
            self._lines, self._kinds, self._endings, strict=True
        ):
            named = [points.text(next(cells), line) for _ in range(3 if kind == TRIPLET else 2)]
            if "" in named:
                continue
            if named[0] == named[1] and kind == CANNOT:
                job.error(line, "a point cannot be apart from itself", "mend or remove this pair")
            elif named[0] == named[1] or named[1:2] == named[2:]:
                fault = f"this {kind} repeats a point, so it always holds"
            statement = f"{PREDICATES[kind]}({', '.join(named)}){ending}"
            if fault:
                job.warn(line, fault, _KEPT)
                job.tally["left_out"] += 1
                statement = f"# {statement}"
            else:
                counts[kind] += 1
                job.tally["soft"] += "confidence" in ending
            text.write(f"{statement}  # line {line}\n")
        return Translation(form, text.getvalue(), counts, points.by_id)

    def _read_ending(self, weight: str, confidence: str) -> tuple[str, str]:
        """A statement's modifiers, and why it says nothing, if that is so."""
        factor = number(weight) if weight else 1.0
        if factor is None or not 0 <= factor < math.inf:
            raise _BadCell(f"{quoted(weight)} is not a weight", "write a number above 0", weight)
        chance = _chance(confidence) if confidence else self._job.settings.confidence or 1.0
        fault = "a weight of 0 turns this off" if factor == 0 else ""
        if chance <= 0.5:
            fault = f"at a probability of {chance:g}, this is no more likely right than wrong"
        return modifiers(factor, chance), fault


class _BadCell(Exception):
    """A message, its advice and the cell."""


def _chance(cell: str) -> float:
    value = number(cell.removesuffix("%").rstrip())
    if value is not None and cell.endswith("%"):
        value = round(value / 100, 15)
    if value is None or not 0 <= value <= 1:
        raise _BadCell(f"{quoted(cell)} is not a probability", "write it as 0.8 or 80%", cell)
    return value


def modifiers(weight: float, confidence: float) -> str:
    given = (("weight", float(weight)), ("confidence", float(confidence)))
    return "".join(f" {word} {repr(v).removesuffix('.0')}" for word, v in given if v != 1)
