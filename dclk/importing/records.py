"""Cuts a file into records. Lists of numbers are split here, since their lines may be ragged."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice

from dclk.data.numbers import number, whole
from dclk.importing.import_job import Job, SplitLine
from dclk.importing.words import RELATION_NAMES, fold, tag

SAMPLE = 100  # records from which a form is recognised

_COMMENT = re.compile(r"(?:^|\s)#(?:\s|$)|^#(?!N/A|[A-Z/0]+[!?])|^```")  # not `#VALUE!`
_TABBED = re.compile(r"\s*[;|]\s*|\s+")
_ANY_MARK = re.compile(r"\s*[,;|]\s*|\s+")
_SPACED_NUMBERS = re.compile(r"\w +[-+\d]")


@dataclass(frozen=True)
class Records:
    """A file's records, which can be read again and again."""

    read: Callable[[], Iterator[SplitLine]]
    names: list[str]  # of the columns, if a line above the records gives them

    def sample(self) -> list[list[str]]:
        return [cells for _, cells in islice(self.read(), SAMPLE)]

    def without_index(self) -> "Records":
        """pandas and R write a first column with no name that counts the rows."""
        sample = self.sample()
        if not self.names or not sample:
            return self
        unnamed = not self.names[0]
        if not (unnamed or len(self.names) == len(sample[0]) - 1):
            return self
        if not counts_up([cells[0] for cells in sample]):
            return self
        names = self.names[1:] if unnamed else self.names
        return replace(self, read=lambda: ((n, c[1:] or [""]) for n, c in self.read()), names=names)


def counts_up(cells: list[str]) -> bool:
    values = list(map(whole, cells))
    return any(values == list(range(first, first + len(cells))) for first in (0, 1))


def _split(line: str, delimiter: str | None) -> list[str]:
    """The cells of a line of numbers, whatever parts them. A comma may be a decimal mark."""
    if delimiter and delimiter not in ",;|":
        line = line.replace(delimiter, "\t")
    if ("#" in line or "`" in line) and (comment := _COMMENT.search(line.lstrip())):
        line = line.lstrip()[: comment.start()]
    if '"' in line:
        line = line.replace('"', "")
    line = line.rstrip(",;| \t\xa0")
    if ";" in line or "|" in line:
        return _TABBED.split(line.strip())
    if "," not in line:
        return line.split()
    if " " not in line and "\t" not in line:
        return line.split(",")
    decimal = ("\t" in line or _SPACED_NUMBERS.search(line)) and not re.search(r",\s", line)
    return line.split() if decimal else _ANY_MARK.split(line.strip())


def filled_lines(job: Job, first: int = 1) -> Iterator[SplitLine]:
    """The lines from the `first` on, split, that are neither blank nor comments."""
    first = max(first, (job.settings.skip_lines or 0) + 1)
    for line, text in enumerate(job.lines, 1):
        if line >= first and (cells := _split(text, job.settings.delimiter)):
            yield line, cells


def top_lines(job: Job) -> list[SplitLine]:
    return list(islice(filled_lines(job), SAMPLE))


def is_plain(cells: list[str]) -> bool:
    """Whether they are numbers and tags alone."""
    return all(number(cell) is not None or tag(cell) for cell in cells[:SAMPLE])


def plain_records(job: Job, above: list[SplitLine]) -> Records:
    """The lines below some titles, the last of which may name the columns."""
    first = above[-1][0] + 1 if above else 1
    note_titles(job, [line for line, _ in above])
    return Records(lambda: filled_lines(job, first), above[-1][1] if above else [])


def table_records(job: Job, has_header: bool, above: int = 0) -> Records:
    """`above` counts the rows of the table that stand above its header."""
    cells = job.cells
    start = above + has_header
    titles = [line for line, _ in top_lines(job) if line < cells.lines[above]]
    # A header that names no relation could have been a pair of ids.
    doubtful = has_header and not any(fold(name) in RELATION_NAMES for name in cells.rows[above])
    note_titles(job, titles + cells.lines[above : above + doubtful])

    def read() -> Iterator[SplitLine]:
        rows = islice(zip(cells.lines, cells.rows, strict=True), start, None)
        return (row for row in rows if not (row[1][0].startswith("# ") and not any(row[1][1:])))

    names = cells.rows[above] if has_header else []
    return Records(read, list(filter(None, names)) if cells.delimiter == " " else names)


def note_titles(job: Job, lines: list[int]) -> None:
    if lines:
        which = f"lines {lines[0]} to {lines[-1]} were" if lines[1:] else f"line {lines[0]} was"
        job.notes.append(f"{which} skipped as a heading")
