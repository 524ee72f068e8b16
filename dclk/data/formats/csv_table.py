"""Reads CSV as a table. Constraints point at row numbers, so no line is dropped in silence."""

from collections.abc import Sequence

import pyarrow as pa

from dclk.data import numbers
from dclk.data.columns.roles import is_id_name
from dclk.data.formats import preamble, stray_lines
from dclk.data.formats.delimited import Lines
from dclk.data.formats.dialect import Dialect, Record, by_column
from dclk.data.formats.headers import FirstCells, FirstLine, holds_numbers, judge_first_line
from dclk.data.names import distinct, split_lists, tidy
from dclk.data.options import Options
from dclk.data.tables import Table, warn
from dclk_runtime.errors import DclkError, counted
from dclk_runtime.files import PathLike

_SAMPLE_CELLS = 4000
_FEWEST_ROWS = 10
_MOST_DIGITS = 15  # that a float keeps, where a longer number may be an id
_NO_MARK = "\x01"  # as the decimal mark, this lets only whole numbers through


def read_sheet(body: Lines, options: Options, *, typed: bool = True) -> Table:
    """With `typed`, the columns that plainly hold numbers are floats. All others are text."""
    if options.skip_lines is None:
        body.dialect = preamble.skip_shape(body)
    path, dialect = body.path, body.dialect
    head = dialect.records[: max(_SAMPLE_CELLS // dialect.width, _FEWEST_ROWS)]
    header = _header(dialect, by_column(head, dialect.width), path, options)
    if header is None:
        names = [str(number) for number in range(1, dialect.width + 1)]
        _check_headless(dialect, path, options)
        above = 0
    elif len(head) == 1:
        raise DclkError(f"{path} has a header but no rows")
    else:
        names = distinct(header)
        above = 2 if preamble.is_units(head[1], head[2:], body) else 1
    sample = by_column(head[above:], dialect.width)
    measures = [place for place, cells in enumerate(sample) if holds_numbers(cells)]

    first = _first_row(dialect, above)
    grid = None
    decimal = options.decimal
    if typed and (plain := _plain_numbers(names, sample, options)):
        decimal = decimal or _shown_decimal(sample, sorted(plain))
        unshown = "." if dialect.delimiter == "," else _NO_MARK
        grid = body.parse_typed(first, plain, numbers.MARKS[decimal] if decimal else unshown)
    if grid is None:
        grid = body.parse_text(first)
        decimal = None

    rows = grid.without(grid.blank)
    if header and any(map(numbers.is_name, header)) and (measures or len(names) > 1):
        rows = stray_lines.drop_repeats(rows, head[0].cells, path)
    rows = stray_lines.drop_comments(rows, path)
    if not len(rows.table):
        raise DclkError(f"{path} has no rows")
    mark = decimal or options.decimal or _shown_decimal(sample, measures) or "point"
    rows = stray_lines.drop_footer(rows, measures, mark, path)
    if grid.blank:
        empty = stray_lines.find_empty_rows(grid.blank, rows, body, names, options)
        rows = grid.without(set(grid.lines.tolist()) - {*rows.lines.tolist(), *empty})
    stray_lines.check_short(rows, body, measures, headed=bool(header))
    columns = rows.table.columns
    return Table(
        str(path), names, columns, bool(header), rows.lines, (), dialect.delimiter, decimal
    )


def _shown_decimal(sample: FirstCells, places: Sequence[int]) -> str | None:
    cells = [cell for place in places for cell in sample[place]]
    return numbers.shown_decimal([pa.chunked_array([cells], pa.string())])


def _first_row(dialect: Dialect, above: int) -> Record:
    """The first record that could be a row, below so many lines of the header. It may be blank."""
    filled = dialect.records[above]
    if above:
        blanks = [each for each in dialect.blanks if each.line > dialect.records[above - 1].line]
    elif dialect.titles:
        blanks = []
    else:
        blanks = [each for each in dialect.blanks if each.cells[1:] or dialect.width == 1]
    return min([filled, *blanks], key=lambda record: record.line)


def _header(
    dialect: Dialect, sample: FirstCells, path: PathLike, options: Options
) -> list[str] | None:
    record = dialect.records[0]
    below = [cells[1:] for cells in sample]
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
        *(rule.name for rule in options.rule_columns),
    ]
    folded = {name.casefold() for name in names if numbers.is_name(name)}
    if any(name.casefold() in folded for name in split_lists(items, names)):
        return first
    layout = options.known
    if layout and not layout.unnamed and all(column.name in names for column in layout.columns):
        return first
    verdict = judge_first_line(first, below)
    if verdict is FirstLine.UNCLEAR and layout and layout.unnamed and not record.is_names:
        return None
    if verdict is FirstLine.UNCLEAR:
        raise DclkError(
            f"{path}:{record.line}: this line may be a header or row 0, and every row's number "
            "depends on it\nhelp: give --header if it names the columns, or else --no-header"
        )
    if verdict is FirstLine.NUMBERED_HEADER:
        warn(
            f"{path}:{record.line}: the first line is read as a header, though it holds numbers"
            "\nhelp: if it is a row, give --no-header"
        )
    return None if verdict is FirstLine.ROW else first


def _check_headless(dialect: Dialect, path: PathLike, options: Options) -> None:
    """With no header between them, a title could have been a row, and the first row a title."""
    first, *others = dialect.records
    if len(others) > 1 and first.reach > max(len(record.cells) for record in others):
        raise DclkError(
            f"{path}:{first.line}: this line has more cells than those below it"
            f"\nhelp: if it is no row, give --skip-lines {first.line}; if it is one, mend it"
        )
    if not dialect.titles:
        return
    title = dialect.titles[-1]
    named = len(title.cells) == 1 and title.is_names
    if options.delimiter is None and named and dialect.may_be_decimals:
        raise DclkError(
            f"{path}:{first.line}: {','.join(first.cells)!r} may be one number with a "
            "decimal comma, or two numbers below a title\nhelp: give --delimiter ';' for one "
            f"column, or --skip-lines {title.line} for two"
        )
    like_a_row = len(title.cells) == dialect.width and title.line + 1 == first.line
    if like_a_row and numbers.is_name(title.cells[0]) and numbers.is_name(first.cells[0]):
        raise DclkError(
            f"{path}:{title.line}: this line may be a title, or a row whose cells are empty"
            f"\nhelp: give --skip-lines {title.line} for a title, or --skip-lines "
            f"{title.line - 1} --no-header for a row"
        )
    warn(
        f"{path}:{dialect.titles[0].line}: skipped {counted(len(dialect.titles), 'title line')}, "
        f"so row 0 is line {first.line}\nhelp: --skip-lines says how many lines are titles"
    )


def _plain_numbers(names: list[str], sample: FirstCells, options: Options) -> set[int]:
    """The columns that pyarrow can convert as it parses, if the rest is like the first rows."""
    known = set(names)
    texts = [options.id_column or "", *options.ignore_columns, *options.categories]
    wanted = set(split_lists(options.columns, known)) or known
    if options.known:
        wanted = {column.name for column in options.known.columns if not column.categories}
        texts.append(options.id_column or options.known.id_column or "")
    unwanted = {name.casefold() for name in split_lists(texts, known)}
    # As floats, 007 would be 7, and a long key would lose its last digits.
    unwanted |= {tidy(rule.name).casefold() for rule in options.rule_columns}
    return {
        place
        for place, cells in enumerate(sample)
        if names[place] in wanted
        and names[place].casefold() not in unwanted
        and not is_id_name(names[place])
        and any(cells)
        and all(map(_is_plain, cells))
    }


def _is_plain(cell: str) -> bool:
    if numbers.PLAIN.fullmatch(cell):
        digits = cell.lstrip("+-")
        return not (numbers.is_padded(digits) or (digits.isdigit() and len(digits) > _MOST_DIGITS))
    return cell.lower() in numbers.MISSING
