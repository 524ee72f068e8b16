"""Reads delimited text. Constraints point at row numbers, so no row is dropped in silence."""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dclk_grammar.diagnostics import closest
from dclk_grammar.source import UNDECODABLE, decode
from dclk_runtime.errors import DclkError, DclkWarning, counted
from dclk_runtime.files import PathLike

_DELIMITERS = "\t;,| "  # on a tie the earlier wins: a comma beside a semicolon is a decimal mark
_SAMPLE_LINES = 50
_MISSING = ("", "na", "n/a", "#n/a", "null", "none", "?", "-")
_DECIMAL_COMMA = re.compile(r"\s*[-+]?\d*,\d+([eE][-+]?\d+)?\s*")
_THOUSANDS = re.compile(r"\s*[-+]?[1-9]\d{0,2},\d{3}\s*")


@dataclass(frozen=True, eq=False)
class Table:
    path: PathLike
    records: list[list[str]]  # the header too, if there is one
    lines: list[int]
    delimiter: str

    def column(self, name: str) -> int:
        header = [cell.strip() for cell in self.records[0]]
        if header.count(name) == 1:
            return header.index(name)
        if name in header:
            raise DclkError(f"{self.path} has {header.count(name)} columns named {name!r}")
        guess = closest(name, header)
        advice = f"did you mean {guess!r}?" if guess else f"it starts with {header[:8]}"
        raise DclkError(f"{self.path} has no column {name!r}; {advice}")

    def ids(self, name: str) -> list[str]:
        column = self.column(name)
        ids = [record[column].strip() for record in self.records[1:]]
        for line, found in zip(self.lines[1:], ids, strict=True):
            if not found or UNDECODABLE in found:
                fault = "this id is not UTF-8; save the file as UTF-8" if found else "no id here"
                raise DclkError(f"{self.path}:{line}: {fault}")
        return ids

    def numbers(
        self, id_column: str | None, ignore: Sequence[str]
    ) -> tuple[NDArray[np.float64], list[str] | None]:
        """The matrix of the other columns, and the ids. Each of `ignore` may be a list, `a,b`."""
        first = [cell.strip() for cell in self.records[0]]
        names = [
            n.strip() for item in ignore for n in ([item] if item in first else item.split(","))
        ]
        skipped = {self.column(name) for name in names + ([id_column] if id_column else [])}
        start = 1 if skipped or self._has_header() else 0
        if start == len(self.records):
            raise DclkError(f"{self.path} has a header but no rows")
        unnamed = (column for column, name in enumerate(first) if not name)
        skipped |= {c for c in unnamed if not any(record[c].strip() for record in self.records)}
        if start and not first[0] and len(first) > 1 and 0 not in skipped:
            message = f"{self.path}: the first column has no name, so it is skipped as an index"
            warnings.warn(message, DclkWarning, stacklevel=2)
            skipped.add(0)
        if not (kept := [column for column in range(len(first)) if column not in skipped]):
            raise DclkError(f"{self.path} has no column left to cluster on")
        titles = [repr(name) if start else str(column + 1) for column, name in enumerate(first)]
        comma = self._has_decimal_comma(kept)
        advice = (
            f", or {'' if start else 'add a header, and '}leave the column out with "
            "--ignore-columns or --id-column"
        )
        X = np.stack([self._numeric(c, titles[c], start, comma, advice) for c in kept], axis=1)
        for column, values in zip(kept, X.T, strict=True):
            if len(values) > 10 and values[0] in (0, 1) and (np.diff(values) == 1).all():
                warnings.warn(
                    f"{self.path}: column {titles[column]} counts the rows, and is clustered on; "
                    "leave it out with --id-column or --ignore-columns",
                    DclkWarning,
                    stacklevel=2,
                )
        return X, self.ids(id_column) if id_column else None

    def labelled(self, class_column: int) -> tuple[NDArray[np.float64], list[str]]:
        """The matrix of the other columns, and the text of this one."""
        first = [cell.strip() for cell in self.records[0]]
        kept = [column for column in range(len(first)) if column != class_column]
        start = int(all(_is_name(first[column]) for column in kept))
        if start == len(self.records):
            raise DclkError(f"{self.path} has a header but no rows")
        comma = self._has_decimal_comma(kept)
        X = np.stack([self._numeric(c, str(c + 1), start, comma) for c in kept], axis=1)
        names = [record[class_column].strip() for record in self.records[start:]]
        if "" in names:
            raise DclkError(f"{self.path}:{self.lines[start + names.index('')]}: no class here")
        return X, names

    def column_of_numbers(self, column: int, header: bool = False) -> NDArray[np.float64]:
        """Without its first cell, if that is a name or there is known to be a `header`."""
        first = self.records[0][column].strip()
        start = int(header or _is_name(first))
        if start == len(self.records):
            raise DclkError(f"{self.path} has a header but no rows")
        title = repr(first) if start else str(column + 1)
        return self._numeric(column, title, start, self._has_decimal_comma([column]))

    def _has_header(self) -> bool:
        """Names alone are a header. Where numbers may be names too, the choice is announced."""
        first = [cell.strip() for cell in self.records[0]]
        named = [cell for cell in first if cell]
        texts = [column for column, cell in enumerate(first) if _is_name(cell)]
        if len(texts) == len(named):
            return True
        below = self.records[min(1, len(self.records) - 1)]
        titles = sum(not _is_name(below[column].strip()) for column in texts)
        # pandas numbers unnamed columns. A lone 0 is such a name if fractions follow it.
        counts_columns = named == list(map(str, range(len(named))))
        counts_columns &= len(first) > 1 or "." in below[0]
        if found := counts_columns or 2 * titles > len(named):
            message = f"{self.path}: the first line is read as a header, though it holds numbers"
            warnings.warn(message, DclkWarning, stacklevel=3)
        return found

    def _has_decimal_comma(self, columns: list[int]) -> bool:
        """Whether a number has a comma that cannot be separating thousands, as in 0,871 or 1,5."""
        cells = (record[column] for record in self.records for column in columns)
        return self.delimiter != "," and any(
            _DECIMAL_COMMA.fullmatch(cell) and not _THOUSANDS.fullmatch(cell)
            for cell in cells
            if "," in cell
        )

    def _numeric(
        self, column: int, title: str, start: int, comma: bool, advice: str = ""
    ) -> NDArray[np.float64]:
        values = np.array([_number(r[column], comma) for r in self.records[start:]], np.float64)
        if not (finite := np.isfinite(values)).all():
            row = start + int(finite.argmin())
            cell = self.records[row][column].strip()
            found = f"holds {cell[:40]!r}, which is not a finite number" if cell else "is empty"
            raise DclkError(
                f"{self.path}:{self.lines[row]}: column {title} {found}"
                f"\nhelp: mend the cell{advice}"
            )
        return values


def _number(cell: str, decimal_comma: bool) -> float | None:
    if decimal_comma:
        if "." in cell:
            return None  # beside decimal commas, a point may separate thousands
        cell = cell.replace(",", ".")
    try:
        return None if "_" in cell else float(cell.replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return None


def _is_name(cell: str) -> bool:
    return cell.lower() not in _MISSING and _number(cell.replace(",", ""), False) is None


def read_table(content: bytes, path: PathLike) -> Table:
    text = decode(content)
    if "\0" in text:
        raise DclkError(f"{path} is not .npy, .npz, idx or CSV")
    lines = io.StringIO(text.rstrip("\x1a"), newline="").readlines()
    delimiter = max(_DELIMITERS, key=lambda mark: _evenness(lines, mark))
    if lines and (hint := re.fullmatch(r"sep=([^\w\"\r\n])\s*", lines[0])):  # a note for Excel
        delimiter, lines[0] = hint[1], "\n"
    if delimiter == " ":
        lines = [line.strip() + "\n" for line in lines]
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        numbered = [(reader.line_num, record) for record in reader]
    except csv.Error as error:
        raise DclkError(f"{path}:{reader.line_num}: {error}; is a quote left open?") from None

    filled = [(line, record) for line, record in numbered if "".join(record).strip()]
    if not filled:
        raise DclkError(f"{path} is empty")
    width = Counter(len(record) for _, record in filled).most_common(1)[0][0]
    for line, record in filled:
        if len(record) != width:
            raise DclkError(
                f"{path}:{line}: this line has {counted(len(record), 'cell')}; most have {width}"
                "\nhelp: a table holds one header line and its rows; remove titles and notes"
            )
    # Empty lines around the table are no rows. Those among its rows, and lines of bare
    # separators anywhere, may have been meant as rows.
    inside = range(filled[0][0], filled[-1][0])
    empty = ((line, cells) for line, cells in numbered if not "".join(cells).strip())
    if blank := [line for line, cells in empty if line in inside or len(cells) > 1]:
        warnings.warn(
            f"{path}:{blank[0]}: skipped {counted(len(blank), 'blank line')}, which row numbers "
            "do not count",
            DclkWarning,
            stacklevel=2,
        )
    return Table(path, [record for _, record in filled], [line for line, _ in filled], delimiter)


def _evenness(lines: list[str], delimiter: str) -> int:
    """How many of the first lines this delimiter cuts into one number of cells, above 1."""
    sample = [line.strip(" \r\n") for line in lines[:_SAMPLE_LINES]]
    try:
        widths = Counter(map(len, csv.reader(sample, delimiter=delimiter, skipinitialspace=True)))
    except csv.Error:
        return 0
    even = max((count for width, count in widths.items() if width > 1), default=0)
    return even if 2 * even > sum(map(bool, sample)) else 0
