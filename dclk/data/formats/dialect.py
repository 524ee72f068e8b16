"""Finds, from a file's first lines, what separates its cells and where its table starts."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from statistics import median_high

from dclk.data.numbers import is_name, is_number
from dclk_runtime.errors import DclkError
from dclk_runtime.files import PathLike

_DELIMITERS = "\t;,| "  # on a tie the earlier wins: a comma beside a semicolon is a decimal mark
_NAMED = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_LINE = re.compile(rb"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_SAMPLE_LINES = 200
_SAMPLE_BYTES = 2**17
_FEWEST_LINES = 20


@dataclass(frozen=True)
class Record:
    cells: list[str]
    line: int  # its first, from 1
    offset: int  # of its first byte

    @property
    def reach(self) -> int:
        """The number of cells, without the empty ones at the end."""
        return next((n for n in range(len(self.cells), 0, -1) if self.cells[n - 1]), 0)

    @property
    def is_names(self) -> bool:
        return all(is_name(cell) for cell in self.cells if cell)


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    width: int
    records: list[Record]  # the table's first ones that are not blank
    titles: list[Record]
    blanks: list[Record]  # those of the first lines that have no content

    @property
    def may_be_decimals(self) -> bool:
        """Whether what was taken for two columns could be one, with decimal commas."""
        return (self.delimiter, self.width) == (",", 2) and all(
            re.fullmatch(r"-?\d+(,\d+)?", ",".join(record.cells)) for record in self.records[1:]
        )

    def below_first(self) -> "Dialect":
        """The same, with the first record as one more title."""
        first, *rest = self.records
        return Dialect(self.delimiter, _width(rest), rest, [*self.titles, first], self.blanks)


def by_column(records: Sequence[Record], width: int) -> list[tuple[str, ...]]:
    """The cells of each column. Short records are padded with empty ones."""
    return list(zip(*((record.cells + [""] * width)[:width] for record in records), strict=True))


def sniff(
    content: bytes, path: PathLike, delimiter: str | None = None, skip_lines: int | None = None
) -> Dialect:
    """`content` is UTF-8. With `skip_lines`, exactly that many lines are titles."""
    lines = _first_lines(content, skip_lines or 0)
    if lines and (hint := re.match(r'"?sep=([^\w"\r\n])"?[\s,;]*$', lines[0].cells[0], re.ASCII)):
        delimiter = delimiter or hint[1]  # a note for Excel
        lines = lines[1:]
    if delimiter is None:
        delimiter = max(_DELIMITERS, key=lambda mark: _evenness(lines, mark))
    delimiter = _NAMED.get(delimiter, delimiter)
    if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n\0':
        raise DclkError(f"--delimiter must be one character, tab or space, not {delimiter!r}")
    records = _records(lines, delimiter)
    if not (filled := [record for record in records if record.reach]):
        if len(records) < len(lines) and any(line.cells[0].strip() for line in lines):
            raise DclkError(f"{path}:{lines[0].line}: this is no table; is a quote left open?")
        raise DclkError(f"{path} is empty" + (" after --skip-lines" if skip_lines else ""))
    blanks = [record for record in records if not record.reach]
    return find_table(filled, blanks, delimiter, has_titles=skip_lines is None)


def find_table(
    filled: list[Record], blanks: list[Record], delimiter: str, *, has_titles: bool
) -> Dialect:
    """From a file's first records. Without `has_titles`, the table starts at the first."""
    start = _count_titles(filled, delimiter) if has_titles else 0
    table = filled[start:]
    return Dialect(delimiter, _width(table), table, filled[:start], blanks)


def _first_lines(content: bytes, skipped: int) -> list[Record]:
    """Each as one cell."""
    lines: list[Record] = []
    filled = 0
    for number, match in enumerate(_LINE.finditer(content), 1):
        if number > skipped:
            lines.append(Record([match[0].decode(errors="replace")], number, match.start()))
            filled += bool(match[0].strip())
            long = match.end() - lines[0].offset > _SAMPLE_BYTES
            if filled >= (_FEWEST_LINES if long else _SAMPLE_LINES):
                break
    return lines


def _records(lines: list[Record], delimiter: str) -> list[Record]:
    """Titles make these lines ragged, which pyarrow does not take."""
    texts = (line.cells[0] for line in lines)
    if delimiter == " ":
        texts = (text.replace("\t", " ").strip() + "\n" for text in texts)
    reader = csv.reader(texts, delimiter=delimiter, skipinitialspace=delimiter != "\t")
    records = []
    start = 0
    with suppress(csv.Error):  # a cell too long for it ends the sample
        for cells in reader:
            first = lines[start]
            start = reader.line_num
            records.append(Record([cell.strip() for cell in cells], first.line, first.offset))
    return records


def _width(table: list[Record]) -> int:
    """A header may name last columns that most lines leave out."""
    return max(_usual_width(table), table[0].reach)


def _usual_width(records: list[Record]) -> int:
    counts = Counter(len(record.cells) for record in records)
    return max(counts, key=lambda width: (counts[width], width))


def _evenness(lines: list[Record], delimiter: str) -> tuple[bool, float]:
    """Whether the delimiter cuts most lines, and the share that it cuts into equally many cells."""
    if not any(delimiter in line.cells[0] for line in lines):
        return False, 0
    records = [record for record in _records(lines, delimiter) if record.reach]
    widths = [len(record.cells) for record in records]
    cut = Counter(width for width in widths if width > 1)
    if not cut or (2 * cut.total() <= len(widths) and min(widths[-2:]) == 1):
        return False, 0
    even = max(cut.values()) / len(widths)
    if delimiter == " ":  # which also parts the words of one column, and follows a comma
        numeric = sum(any(map(is_number, record.cells)) for record in records) / len(records)
        marks = "\t;,|" if numeric < 0.5 else "\t;|"
        parted = sum(any(mark in line.cells[0] for mark in marks) for line in lines)
        if 2 * parted > len(records) or (numeric < 0.5 and even < 0.9):
            return False, 0
        even -= 0.5 * any(cell.endswith(",") for cell in records[-1].cells)
    return True, even


def _count_titles(records: list[Record], delimiter: str) -> int:
    """How many of the first records stand above the table."""
    comments = next((n for n, r in enumerate(records) if not _is_comment(r, delimiter)), 0)
    if comments:
        last, below = records[comments - 1 : comments + 1]
        heads = delimiter != " " and len(last.cells) == len(below.cells) > 1 and last.reach > 1
        if heads and last.is_names and not below.is_names:  # as numpy.savetxt writes a header
            return comments - 1
        return comments + _count_titles(records[comments:], delimiter)
    body = records[len(records) // 2 :]
    reach = median_high(record.reach for record in body)
    width = _usual_width(body)
    for count, record in enumerate(records[:-1]):
        if all(is_number(cell) for cell in record.cells if cell):
            break
        below = records[count + 1]
        long = record.reach > width
        if record.reach >= reach and not long:
            break
        if below.is_names and reach <= below.reach <= width:
            rows_of_names = all(other.is_names for other in body)
            if not (long and rows_of_names):
                return count + 1
    lone = (
        is_name(record.cells[0])
        and (record.reach == 1 < reach or (delimiter == " " and record.reach > width))
        for record in records
    )
    return next((count for count, is_title in enumerate(lone) if not is_title), 0)


def _is_comment(record: Record, delimiter: str) -> bool:
    first = record.cells[0]
    return first.startswith("# ") or (first == "#" and (delimiter == " " or record.reach == 1))
