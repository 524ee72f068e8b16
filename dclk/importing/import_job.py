"""One import: the file's text, what the user said of it, and what there is to say back."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate

import numpy as np

from dclk.data.columns.result_columns import ID_PROPERTY
from dclk.data.formats.columnar import PARQUET, read_parquet
from dclk.data.formats.content import as_utf8, is_workbook, read_bytes
from dclk.data.formats.csv_table import read_sheet
from dclk.data.formats.delimited import Body, Cells
from dclk.data.formats.opening import refuse_sheet
from dclk.data.formats.workbooks.as_text import as_csv
from dclk.data.formats.workbooks.book import Book
from dclk.data.formats.workbooks.sheet import Kind, Sheet, unsolved_error
from dclk.data.formats.workbooks.sheet_table import read_table, refuse_delimiter
from dclk.data.options import Options
from dclk.data.tables import Table
from dclk.data.writing import unguard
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
        self.title = str(path)  # with the sheet, in a workbook
        self.settings = settings
        self.id_column: str | None = None  # in the workbook that a fit wrote
        self._content = read_bytes(path) if content is None else content
        self._sheet: Sheet | None = None
        self.is_parquet = self._content.startswith(PARQUET)
        if is_workbook(self._content):
            book = Book(self._content, path)
            self._sheet = book.sheet(settings.sheet)
            self.title = self._sheet.title
            self.id_column = book.custom_property(ID_PROPERTY)
            refuse_delimiter(self._sheet, settings.text_options())
        else:
            refuse_sheet(path, settings.text_options())
            if not self.is_parquet:
                self._content = as_utf8(self._content, path, settings.encoding)
        self.notes: list[str] = []  # on how the file was read
        self.tally: Counter[str] = Counter()  # soft, unanswered, unlabelled and left_out
        self.unknown: Counter[str] = Counter()  # the labels that are no class, with their rows
        self.guessed_rows = False  # whether numbers are taken for rows, with no word on it
        self._report = Report("", self.title)

    @cached_property
    def text(self) -> str:
        return "" if self.is_parquet else normalise(self._utf8.decode())

    @cached_property
    def lines(self) -> list[str]:
        """Without their line breaks. Line 1 is at 0."""
        return self.text.split("\n")

    @cached_property
    def cells(self) -> Cells:
        options = self._options if self._sheet is None else replace(self._options, delimiter=",")
        return Body(self._utf8, self.title, options).cells()

    @property
    def is_workbook(self) -> bool:
        return self._sheet is not None

    def unguard(self, cell: str) -> str:
        """A cell that dclk wrote, without the apostrophe that CSV needs before a formula."""
        return cell if self.is_workbook else unguard(cell)

    def skip_titles(self, count: int) -> None:
        """As --skip-lines does."""
        self.settings = replace(self.settings, skip_lines=count)
        vars(self).pop("cells", None)

    def table(self, has_header: bool) -> Table:
        """As `dclkc fit` reads it, so that both count the same rows."""
        if self.is_parquet:
            return read_parquet(self._content, self.path)
        options = replace(self._options, header=has_header)
        if self._sheet is not None:
            named = [self.settings.id_column or self.id_column, self.settings.label_column]
            columns = list(filter(None, named)) if self.settings.label_column else ()
            return read_table(self._sheet, replace(options, columns=columns))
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
        return DclkError(f"{self.title} {message}\nhelp: {advice}")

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

    @property
    def _options(self) -> Options:
        return replace(self.settings.text_options(), encoding="utf-8")  # as the content is now

    @cached_property
    def _utf8(self) -> bytes:
        if self._sheet is None:
            return self._content
        # With --label-column, reading the table refuses only the formulas that matter.
        unsolved = np.argwhere(self._sheet.kinds == Kind.UNSOLVED)
        is_table = self.settings.label_column and self._sheet.filled.any(0).sum() > 1
        if len(unsolved) and not is_table:
            raise unsolved_error(self._sheet, unsolved)
        return as_csv(self._sheet)

    @cached_property
    def _starts(self) -> list[int]:
        """The offset of each line in the text."""
        return list(accumulate((len(line) + 1 for line in self.lines), initial=0))
