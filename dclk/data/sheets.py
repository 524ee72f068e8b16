"""Reads CSV as a table. Constraints point at row numbers, so no row is dropped in silence."""

import re
from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from dclk.data import numbers
from dclk.data.delimited import Body, Grid
from dclk.data.dialect import Dialect
from dclk.data.headers import has_header, holds_numbers
from dclk.data.names import distinct, split_lists, tidy
from dclk.data.options import Options
from dclk.data.tables import Table, is_text, warn
from dclk_runtime.errors import DclkError, counted
from dclk_runtime.files import PathLike

_SAMPLE_CELLS = 4000
_FEWEST_ROWS = 10
_MOST_NOTES = 10
_NO_MARK = "\x01"  # as the decimal mark, this lets only whole numbers through
_PLAIN = re.compile(r"[-+]?(?!0\d+$)(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?", re.ASCII)
_TOTAL = re.compile(
    r"((grand |sub-?)?totals?( g[eé]n[eé]ral)?|totale|totaal|sum|average|mean|median|moyenne"
    r"|(gesamt)?(summe|ergebnis)|gesamt|mittelwert)( ?\(.*\))?:?",
    re.IGNORECASE,
)


def read_sheet(body: Body, options: Options, *, typed: bool = True) -> Table:
    """With `typed`, the columns that plainly hold numbers are floats. All others are text."""
    path, dialect = body.path, body.dialect
    head = dialect.records[: max(_SAMPLE_CELLS // dialect.width, _FEWEST_ROWS)]
    padded = [(record.cells + [""] * dialect.width)[: dialect.width] for record in head]
    sample = list(zip(*padded, strict=True))  # by column
    header = _header(dialect, sample, path, options)
    if header is None:
        names = [str(number) for number in range(1, dialect.width + 1)]
        _check_headless(dialect, path, options)
    elif len(head) == 1:
        raise DclkError(f"{path} has a header but no rows")
    else:
        names, sample = distinct(header), [cells[1:] for cells in sample]

    first = head[header is not None]
    grid, decimal = None, options.decimal
    if typed and (plain := _plain_numbers(names, sample, options)):
        cells = pa.chunked_array([[cell for place in plain for cell in sample[place]]])
        decimal = decimal or numbers.shown_decimal([cells])
        unshown = "." if dialect.delimiter == "," else _NO_MARK
        grid = body.typed(first, plain, numbers.MARKS[decimal] if decimal else unshown)
    if grid is None:
        grid, decimal = body.texts(first), None
    if not len(grid.table):
        raise DclkError(f"{path} has no rows")
    grid = _without_notes(grid, path, holds_numbers(sample[0]))
    top = head[0].line if header else 0
    _announce(grid, [line for line in dialect.gaps if top < line < first.line], path)
    return Table(
        str(path),
        names,
        grid.table.columns,
        bool(header),
        grid.lines,
        (),
        dialect.delimiter,
        decimal,
    )


def _header(
    dialect: Dialect, sample: Sequence[Sequence[str]], path: PathLike, options: Options
) -> list[str] | None:
    record, below = dialect.records[0], [cells[1:] for cells in sample]
    first = [cells[0] for cells in sample]
    first[0] = first[0].removeprefix("# ")
    if len(record.cells) == dialect.width - 1 and record.is_names and any(below[-1]):
        first = ["", *first[:-1]] if len(set(below[0])) == len(below[0]) else first  # as R writes
    if options.header is not None:
        return first if options.header else None
    names = set(map(tidy, first))
    items = [
        options.id_column or "",
        *options.ignore_columns,
        *options.columns,
        *options.categories,
    ]
    if any(name in names and numbers.is_name(name) for name in split_lists(items, names)):
        return first
    layout = options.known
    if layout and not layout.unnamed and all(column.name in names for column in layout.columns):
        return first
    found, sure = has_header(first, below)
    if layout and layout.unnamed and not sure and record.reach and not record.is_names:
        found = False
    if not sure:
        reading = "a header, though it could be a row" if found else "a row, and not as a header"
        warn(
            f"{path}:{record.line}: the first line is read as {reading}"
            "\nhelp: say which it is with --header or --no-header"
        )
    return first if found else None


def _check_headless(dialect: Dialect, path: PathLike, options: Options) -> None:
    """With no header between them, a title could have been a row."""
    if not dialect.titles:
        return
    title, records = dialect.titles[-1], dialect.records
    if (
        options.delimiter is None
        and (dialect.delimiter, dialect.width, len(title.cells)) == (",", 2, 1)
        and all(re.fullmatch(r"-?\d+(,\d+)?", ",".join(record.cells)) for record in records)
    ):
        raise DclkError(
            f"{path}:{records[0].line}: {','.join(records[0].cells)!r} may be one number with a "
            "decimal comma, or two numbers below a title\nhelp: give --delimiter ';' for one "
            f"column, or --skip-lines {title.line} for two"
        )
    warn(
        f"{path}:{dialect.titles[0].line}: skipped {counted(len(dialect.titles), 'title line')}, "
        f"so row 0 is line {records[0].line}\nhelp: --skip-lines says how many lines are titles"
    )


def _plain_numbers(names: list[str], sample: Sequence[Sequence[str]], options: Options) -> set[int]:
    """The columns that pyarrow can convert as it parses, if the rest is like the first rows."""
    known = set(names)
    texts = [options.id_column or "", *options.ignore_columns, *options.categories]
    wanted = set(split_lists(options.columns, known)) or known
    if options.known:
        wanted = {column.name for column in options.known.columns if not column.categories}
        texts = [options.id_column or options.known.id_column or ""]
    wanted = wanted - set(split_lists(texts, known))
    return {
        place
        for place, cells in enumerate(sample)
        if names[place] in wanted
        and any(cells)
        and all(_PLAIN.fullmatch(cell) or cell.lower() in numbers.MISSING for cell in cells)
    }


def _without_notes(grid: Grid, path: PathLike, numeric: bool) -> Grid:
    """Without a line of totals or notes at the end. `numeric` tells of the first column."""
    table, end = grid.table, len(grid.table)
    if table.num_columns == 1 or not is_text(table.column(0)):
        return grid
    while end > max(len(table) - _MOST_NOTES, 1):
        first = table.column(0)[end - 1].as_py().strip()
        others = (str(column[end - 1].as_py()).strip().lower() for column in table.columns[1:])
        prose = numeric or grid.lines[end - 1] in grid.short or (" " in first and len(first) > 24)
        alone = prose and numbers.is_name(first) and all(c in numbers.MISSING for c in others)
        if not (alone or _TOTAL.fullmatch(first)):
            break
        if not alone and first in table.column(0)[: end - 1][-_SAMPLE_CELLS:].to_pylist():
            break  # a category, which other rows have too
        end -= 1
    if end == len(table):
        return grid
    warn(
        f"{path}:{grid.lines[end]}: skipped {counted(len(table) - end, 'line')} of totals or notes "
        f"below the table, from {table.column(0)[end].as_py()[:40]!r} on"
    )
    return replace(grid, table=table[:end], lines=grid.lines[:end])


def _announce(grid: Grid, above: list[int], path: PathLike) -> None:
    last = grid.lines[-1]
    if blank := above + [line for line in grid.blank if line < last]:
        warn(
            f"{path}:{blank[0]}: skipped {counted(len(blank), 'blank line')}, which row numbers "
            "do not count"
        )
    if short := [line for line in grid.short if line <= last]:
        more = f", as do {len(short) - 1:,} more" if len(short) > 1 else ""
        warn(
            f"{path}:{short[0]}: this line has fewer than {grid.table.num_columns} cells{more}; "
            "the last ones are read as empty"
        )
