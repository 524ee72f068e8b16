"""One import: the file's text, what the user said of it, and what there is to say back."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate

from dclk.data.formats.columnar import PARQUET, read_parquet
from dclk.data.formats.content import as_utf8, read_bytes
from dclk.data.formats.csv_table import read_sheet
from dclk.data.formats.delimited import Body, Cells
from dclk.data.tables import Table
from dclk.importing.settings import Settings
from dclk_compiler import limits
from dclk_compiler.frontend.diagnostic_log import Report
from dclk_grammar.diagnostics import Mistake
from dclk_grammar.source import normalise
from dclk_runtime.errors import DclkError
from dclk_runtime.files import PathLike

SplitLine = tuple[int, list[str]]  # its line, from 1, and its cells


@dataclass(frozen=True)
class Translation:
    """What a reader makes of a file."""

    form: str
    text: str  # statements and comments, each line with its break
    counts: Counter[str]  # of statements, by kind
    by_id: bool
    n_points: int | None = None
    classes: dict[str, int] | None = None  # each with its number of rows


class Job:
    def __init__(self, path: PathLike, settings: Settings, content: bytes | None = None) -> None:
        self.path = path
        self.settings = settings
        content = read_bytes(path) if content is None else content
        self.is_parquet = content.startswith(PARQUET)
        self._content = content if self.is_parquet else as_utf8(content, path, settings.encoding)
        self._options = replace(settings.text_options(), encoding="utf-8")  # as the content is now
        self.notes: list[str] = []  # on how the file was read
        self.tally: Counter[str] = Counter()  # soft, unanswered, unlabelled and left_out
        self.unknown: Counter[str] = Counter()  # the labels that are no class, with their rows
        self.guessed_rows = False  # whether numbers are taken for rows, with no word on it
        self._report = Report("", str(path))

    @cached_property
    def text(self) -> str:
        return "" if self.is_parquet else normalise(self._content.decode())

    @cached_property
    def lines(self) -> list[str]:
        """Without their line breaks. Line 1 is at 0."""
        return self.text.split("\n")

    @cached_property
    def cells(self) -> Cells:
        return Body(self._content, self.path, self._options).cells()

    def table(self, has_header: bool) -> Table:
        """As `dclkc fit` reads it, so that both count the same rows."""
        if self.is_parquet:
            return read_parquet(self._content, self.path)
        options = replace(self._options, header=has_header)
        return read_sheet(Body(self._content, self.path, options), options, typed=False)

    def error(self, line: int, message: str, advice: str = "", cell: str = "") -> None:
        """`cell` is underlined, if the line holds it. After too many errors, this raises."""
        self._report.error(self._mistake(line, message, advice, cell))
        if self._report.stopped_early:
            self.deliver()

    def warn(self, line: int, message: str, advice: str = "", cell: str = "") -> None:
        if len(self._report.warnings) < limits.MAX_WARNINGS:
            self._report.warn(self._mistake(line, message, advice, cell))
        else:
            self._report.unlisted_warnings += 1

    def refusal(self, message: str, advice: str) -> DclkError:
        """For a fault of the whole file."""
        return DclkError(f"{self.path} {message}\nhelp: {advice}")

    def deliver(self) -> None:
        """Raise the errors so far, or else give the warnings."""
        self._report.deliver()

    def _mistake(self, line: int, message: str, advice: str, cell: str) -> Mistake:
        if self.is_parquet:
            return Mistake((0, 0), f"in row {line - 1}, {message}", advice)
        self._report.text = self.text
        place = min(line, len(self.lines)) - 1
        start = self._starts[place]
        stop = start + len(self.lines[place])
        alone = re.compile(rf"(?<![\w.-]){re.escape(cell[:200])}(?![\w.])")
        found = alone.search(self.text, start, stop) if cell else None
        return Mistake(found.span() if found else (start, stop), message, advice)

    @cached_property
    def _starts(self) -> list[int]:
        """The offset of each line in the text."""
        return list(accumulate((len(line) + 1 for line in self.lines), initial=0))
