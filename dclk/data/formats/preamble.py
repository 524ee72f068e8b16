"""Lines at a table's top that could pass for its first row: its shape, and its units."""

import re
from collections.abc import Sequence

from dclk.data.formats.delimited import Lines
from dclk.data.formats.dialect import Dialect, Record, by_column
from dclk.data.formats.headers import has_fractions, holds_numbers
from dclk.data.numbers import rough_values
from dclk.data.tables import warn
from dclk_runtime.errors import DclkError

_SHAPE = re.compile(r"\d{1,12}(\s+\d{1,12}){0,3}", re.ASCII)
_DASHES = ("-", "\u2013", "\u2014")
_SYMBOL = (
    r"[kmMGcdnµμuh]?(?:m|g|s|l|L|Wh?|J|V|A|Hz|Pa|N|B|mol|cal|bar|t|ha)[23²³]?|°[CF]?|[CFK%‰$€£¥h]"
    r"|(?i:min|sec|hours?|days?|weeks?|months?|years?|yrs?|deg|rad|ppm|ppb|rpm|bpm|db|lbs?|oz|ft"
    r"|in|mi|mph|psi|mmhg|pcs|count|points|percent|a\.u\.|usd|eur|gbp|chf|jpy|units?)"
)
_UNIT = re.compile(rf"\[.*\]|\(\D.*\)|(?:{_SYMBOL})(?:[/ ·*](?:{_SYMBOL}))*")


def skip_shape(body: Lines) -> Dialect:
    """Takes a first line such as `150 4 3` (rows, columns, clusters) for a title."""
    dialect = body.dialect
    first = dialect.records[0]
    if len(dialect.records) < 3 or not _SHAPE.fullmatch(text := " ".join(first.cells).strip()):
        return dialect
    rest = dialect.below_first()
    has_header = rest.records[0].is_names
    rows = rest.records[has_header:]
    stated = [int(word) for word in text.split()][:2]
    fits = first.reach == max(record.reach for record in rows)
    ragged = len(first.cells) != rest.width
    if ragged and has_header and not rows[0].is_names:
        return rest
    fractions = has_fractions([cell for record in rows for cell in record.cells[:2]])
    if len(stated) == 2:  # a column of ids or classes may go uncounted
        counts = [n for n, width in (stated, stated[::-1]) if rest.width - width in (0, 1)]
    else:
        largest = max(rough_values([record.cells[0] for record in rows]), default=0)
        counts = stated if fractions or stated[0] > 10 * max(largest, 1) else []
    if ragged:
        counts = stated
    if not counts:
        return dialect
    is_shape = body.count_lines(rows[0]) in counts
    if is_shape and (ragged or (fractions and len(stated) > 1)):
        return rest
    if is_shape or (len(stated) == 2 and fractions and not fits):
        raise DclkError(
            f"{body.path}:{first.line}: {text!r} may be a row, or say how many rows and columns "
            f"there are\nhelp: give --skip-lines {first.line} if it is no row"
            + ("" if ragged else f", or --skip-lines {first.line - 1} if it is row 0")
        )
    return dialect


def is_units(line: Record, rows: Sequence[Record], body: Lines) -> bool:
    """Whether this line below the header gives the units of the columns. A warning says so."""
    filled = [cell for cell in line.cells if cell]
    if not rows or not all(cell in _DASHES or _UNIT.fullmatch(cell) for cell in filled):
        return False
    measures, labels = [], []
    for cell, *below in by_column([line, *rows], body.dialect.width):
        if holds_numbers(below):
            measures.append(cell)
        elif any(below):
            labels.append(cell)
    if not any(measures):
        return False
    if all(cell in _DASHES for cell in measures if cell):
        if any(labels):
            return False
        if not labels and len(measures) > 1:
            raise DclkError(
                f"{body.path}:{line.line}: these dashes may be a line of units, or a row without "
                "values\nhelp: delete the line if it is no row, or else write NA for each dash"
            )
        if not labels:
            return False
    warn(f"{body.path}:{line.line}: skipped a line of units, so row 0 is line {rows[0].line}")
    return True
