"""Parses delimited text with pyarrow, and keeps track of the line that each row starts on."""

import csv
import io
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import csv as arrow_csv

from dclk.data.formats.content import as_utf8
from dclk.data.formats.dialect import Dialect, Record, sniff
from dclk.data.numbers import MISSING, is_number
from dclk.data.options import Options
from dclk_runtime.errors import DclkError, counted
from dclk_runtime.files import PathLike

_BREAK = r"\r\n|\r|\n"
_BLOCK = 2**20
_LARGEST_BLOCK = 2**30
_MOST_TRIED = 100
_NULLS = sorted({"NaN", *MISSING, *map(str.upper, MISSING), *map(str.title, MISSING)})


@dataclass(frozen=True, eq=False)
class Grid:
    table: pa.Table  # a row for each record
    lines: NDArray[np.int64]  # on which each starts
    blank: list[int] = field(default_factory=list)  # the lines of those without content
    short: dict[int, int] = field(default_factory=dict)  # the cells of those that were padded

    def without(self, lines: Collection[int]) -> "Grid":
        if not (dropped := set(lines)):
            return self
        kept = ~np.isin(self.lines, list(dropped))
        count = int(kept.sum())
        table = self.table[:count] if kept[:count].all() else self.table.filter(pa.array(kept))
        blank = [line for line in self.blank if line not in dropped]
        short = {line: cells for line, cells in self.short.items() if line not in dropped}
        return Grid(table, self.lines[kept], blank, short)


@dataclass(frozen=True, eq=False)
class Cells:
    rows: list[list[str]]  # equally long, with no spaces around a cell; the header too, if any
    lines: list[int]  # on which each row starts, from 1
    delimiter: str


class Lines(Protocol):
    """What a table is found in: a text file's `Body`, or a workbook's sheet."""

    path: PathLike
    dialect: Dialect
    is_double_spaced: bool

    def count_lines(self, first: Record) -> int: ...
    def line_texts(self, lines: Collection[int]) -> dict[int, bytes]: ...
    def parse_typed(self, first: Record, numeric: Collection[int], decimal: str) -> Grid | None: ...
    def parse_text(self, first: Record) -> Grid: ...


class Body:
    """Delimited text in pyarrow's memory, from which the rows from any record on can be parsed."""

    def __init__(self, content: bytes, path: PathLike, options: Options) -> None:
        content = as_utf8(content, path, options.encoding)
        self.path = path
        self.dialect = sniff(content, path, options.delimiter, options.skip_lines)
        self._has_quotes = b'"' in content
        self.is_double_spaced = b"\r\r\n" in content[:_BLOCK]  # by Python's csv on Windows
        tail = content[-_BLOCK:]
        end = len(content) - len(tail) + len(tail.rstrip(b"\r\n "))
        self._buffer = copy_to_arrow(memoryview(content)[:end], b"\n")

    def count_lines(self, first: Record) -> int:
        """Those that are not empty, from this record on."""
        return sum(1 for line in bytes(self._buffer[first.offset :]).splitlines() if line.strip())

    def line_texts(self, lines: Collection[int]) -> dict[int, bytes]:
        texts = bytes(self._buffer).splitlines()
        return {line: texts[line - 1] if line <= len(texts) else b"" for line in lines}

    def parse_typed(self, first: Record, numeric: Collection[int], decimal: str) -> Grid | None:
        """With `numeric` columns as floats. None unless all is regular: `parse_text` tells why."""
        try:
            table = self._parse(self._buffer[first.offset :], numeric, decimal)
        except pa.ArrowInvalid:
            return None
        return None if _blank_rows(table).any() else Grid(table, self._lines(table, first))

    def parse_text(self, first: Record) -> Grid:
        """Every cell as text. Short records are padded with empty cells."""
        ragged: list[arrow_csv.InvalidRow] = []
        try:
            table = self._parse(self._strip_alignment(self._buffer[first.offset :]), ragged=ragged)
            places = np.array([row.number - 1 for row in ragged], np.int64)
            if ragged:
                table = self._with_ragged(table, ragged, places)
        except pa.ArrowInvalid as error:
            self._check_quotes(first)
            raise DclkError(f"{self.path} cannot be read as a table: {error}") from None
        lines = self._lines(table, first)
        blank = _blank_rows(table)
        short = {}
        for row, place in zip(ragged, places, strict=True):
            if row.actual_columns < self.dialect.width and not blank[place]:
                short[int(lines[place])] = row.actual_columns
            elif self._fit_to_width(row) is None:
                self._check_quotes(first)
                raise DclkError(
                    f"{self.path}:{lines[place]}: this line has "
                    f"{counted(row.actual_columns, 'cell')}; most have {self.dialect.width}"
                    f"\nhelp: put a cell that holds {self.dialect.delimiter!r} in double quotes"
                )
        return Grid(table, lines, lines[blank].tolist(), short)

    def cells(self) -> Cells:
        """Every record below the titles that is not blank. Short ones are padded."""
        grid = self.parse_text(self.dialect.records[0])
        grid = grid.without(grid.blank)
        columns = [pc.utf8_trim_whitespace(column).to_pylist() for column in grid.table.columns]
        rows = list(map(list, zip(*columns, strict=True)))
        return Cells(rows, grid.lines.tolist(), self.dialect.delimiter)

    def _strip_alignment(self, buffer: pa.Buffer) -> pa.Buffer:
        """Without the spaces that align cells, which pyarrow would take for content."""
        mark = self.dialect.delimiter.encode()
        quoted = rb'("(?:[^"]|"")*+")'
        if mark == b" ":
            spaces = quoted + rb"|(?<![^\r\n])[ \t]++|[ \t]++(?![^\r\n])|([ \t]{2,}+|\t)"
            text = re.sub(spaces, lambda m: m[1] or (b" " if m[2] else b""), bytes(buffer))
            return copy_to_arrow(text)
        if self._has_quotes and mark + b' "' in (text := bytes(buffer)):
            padded = rb"(?<![^\r\n%s]) *+%s" % (re.escape(mark), quoted)
            return copy_to_arrow(re.sub(padded, rb"\1", text))
        return buffer

    def _parse(
        self,
        buffer: pa.Buffer,
        numeric: Collection[int] = (),
        decimal: str = ".",
        ragged: list[arrow_csv.InvalidRow] | None = None,
    ) -> pa.Table:
        """One row for each record, blank or not. Those of another width go to `ragged`."""

        def set_aside(row: arrow_csv.InvalidRow) -> str:
            assert ragged is not None
            ragged.append(row)
            return "skip"

        records = self.dialect.records
        careful = ragged is not None
        types = {
            str(column): pa.float64() if column in numeric else pa.string()
            for column in range(self.dialect.width)
        }
        line = (records[-1].offset - records[0].offset) // len(records)
        block = len(buffer) + 1 if careful else max(_BLOCK, 256 * line)
        return arrow_csv.read_csv(
            pa.BufferReader(buffer),
            arrow_csv.ReadOptions(
                use_threads=not careful,  # threads do not number the rows that they set aside
                block_size=min(block, _LARGEST_BLOCK),
                column_names=list(types),
            ),
            arrow_csv.ParseOptions(
                delimiter=self.dialect.delimiter,
                newlines_in_values=self._has_quotes,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside if careful else None,
            ),
            arrow_csv.ConvertOptions(column_types=types, null_values=_NULLS, decimal_point=decimal),
        )

    def _fit_to_width(self, row: arrow_csv.InvalidRow) -> str | None:
        """A ragged record at the table's width. None if that would cut off some content."""
        mark = self.dialect.delimiter
        extra = row.actual_columns - self.dialect.width
        if extra < 0:
            return str(row.text + mark * -extra)
        kept, *cut = row.text.rsplit(mark, extra)
        return None if "".join(cut).strip(' \t"') else str(kept)

    def _with_ragged(
        self, table: pa.Table, ragged: list[arrow_csv.InvalidRow], places: NDArray[np.int64]
    ) -> pa.Table:
        filler = self.dialect.delimiter * (self.dialect.width - 1)
        text = "".join(f"{self._fit_to_width(row) or filler}\n" for row in ragged)
        mended = self._parse(copy_to_arrow(text.encode()), ragged=[])
        if len(mended) != len(ragged):
            raise pa.ArrowInvalid("its quotes do not pair up")
        others = np.delete(np.arange(len(table) + len(places)), places)
        return pa.concat_tables([table, mended]).take(np.argsort(np.append(others, places)))

    def _lines(self, table: pa.Table, first: Record) -> NDArray[np.int64]:
        lines = np.arange(first.line, first.line + len(table))
        suspect = False
        merged = np.zeros(len(table), bool)
        for column in table.columns if self._has_quotes else ():
            if column.type == pa.string() and _holds_break(column):
                breaks = pc.count_substring_regex(column, _BREAK).to_numpy()
                lines[1:] += breaks.cumsum()[:-1]
                # A stray quote swallows rows, and with them at least a row's delimiters.
                marks = pc.count_substring(column, self.dialect.delimiter).to_numpy()
                suspect |= bool((marks[breaks > 0] >= self.dialect.width - 1).any())
                # Two of them pair up, as ditto marks do, around exactly so many.
                exact = (marks > 0) & (marks == breaks * (self.dialect.width - 1))
                merged |= exact & pc.match_substring_regex(column, r"\d").to_numpy()
        if suspect:
            self._check_quotes(first)
        if merged.any():
            self._refuse_merged(table, lines, merged)
        return lines

    def _refuse_merged(
        self, table: pa.Table, lines: NDArray[np.int64], merged: NDArray[np.bool_]
    ) -> None:
        """An address may have as many commas as a row, but not numbers in the same places."""
        mark = self.dialect.delimiter
        width = self.dialect.width
        for row in np.flatnonzero(merged)[:_MOST_TRIED].tolist():
            cells = [column[row].as_py() for column in table.columns]
            texts = ["0" if isinstance(cell, float) else cell or "" for cell in cells]
            inner = [line.split(mark) for line in re.split(_BREAK, mark.join(texts))]
            kinds = {tuple(is_number(cell.strip()) for cell in line) for line in inner}
            alike = any(map(all, zip(*kinds, strict=False)))
            if alike and all(len(line) == width for line in inner):
                raise DclkError(
                    f"{self.path}:{lines[row]}: a quoted cell holds lines that look like rows"
                    '\nhelp: if they are, remove the stray " marks; if not, join them into one line'
                )

    def _check_quotes(self, first: Record) -> None:
        """pyarrow reads on past a quote that is left open, and the rows after it would be lost."""
        rows = pa.BufferReader(self._buffer[first.offset :])
        text = io.TextIOWrapper(rows, "utf-8", "replace", newline="")
        reader = csv.reader(
            text, delimiter=self.dialect.delimiter, skipinitialspace=True, strict=True
        )
        done = 0
        while True:
            try:
                if next(reader, None) is None:
                    return
            except csv.Error:
                if reader.line_num > done + 1:
                    raise DclkError(
                        f"{self.path}:{first.line + done}: a quote is left open, and would "
                        'swallow the lines below\nhelp: close it, or write a quote in a cell as ""'
                    ) from None
            done = reader.line_num


def copy_to_arrow(*parts: bytes | memoryview) -> pa.Buffer:
    """A copy in pyarrow's memory.

    Its threads may outlive a read, and one that lets go of Python's memory at exit aborts.
    """
    buffer = pa.allocate_buffer(sum(map(len, parts)))
    writer = pa.FixedSizeBufferWriter(buffer)
    for part in parts:
        writer.write(part)
    return buffer


def _holds_break(column: pa.ChunkedArray) -> bool:
    texts = (chunk.buffers()[2] for chunk in column.chunks)
    return any(b"\n" in text or b"\r" in text for text in map(bytes, filter(None, texts)))


def _blank_rows(table: pa.Table) -> NDArray[np.bool_]:
    blank = np.ones(len(table), bool)
    for column in sorted(table.columns, key=lambda column: column.type == pa.string()):
        if column.type == pa.string():
            blank &= pc.equal(pc.utf8_trim_whitespace(column), "").to_numpy()
        else:
            blank &= column.is_null().to_numpy() if column.null_count else False
        if not blank.any():
            break
    return blank
