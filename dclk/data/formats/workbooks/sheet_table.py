"""Reads a sheet as the same table in CSV would be read, and gives the cells their types back."""

from dataclasses import replace
from datetime import date, datetime, time

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dclk.data import numbers
from dclk.data.columns import conversion
from dclk.data.formats.csv_table import read_sheet
from dclk.data.formats.workbooks.body import SheetBody, sheet_dialect
from dclk.data.formats.workbooks.extent import crop, refuse_second_table
from dclk.data.formats.workbooks.merged import drop_headings, fill_down, join_header
from dclk.data.formats.workbooks.sheet import Kind, Sheet, unsolved_error
from dclk.data.names import listed, match_column, split_lists
from dclk.data.options import Options
from dclk.data.tables import Table, warn
from dclk_runtime.errors import DclkError, counted

_TYPES = {
    frozenset([Kind.NUMBER]): pa.float64(),
    frozenset([Kind.TRUTH]): pa.bool_(),
    frozenset([Kind.DATE]): pa.date32(),
    frozenset([Kind.TIMESTAMP]): pa.timestamp("us"),
    frozenset([Kind.DATE, Kind.TIMESTAMP]): pa.timestamp("us"),
    frozenset([Kind.TIME]): pa.time64("us"),
    frozenset([Kind.DURATION]): pa.duration("us"),
    frozenset([Kind.TIME, Kind.DURATION]): pa.duration("us"),
}
_FIRST_ROWS = 4
_MOST_TITLE_ROWS = 3  # with several cells; more may be a table


def refuse_delimiter(sheet: Sheet, options: Options) -> None:
    if options.delimiter is not None:
        raise DclkError(f"{sheet.title} is not a CSV file, so leave out --delimiter")


def read_table(sheet: Sheet, options: Options) -> Table:
    refuse_delimiter(sheet, options)
    sheet, top, options = _from_top(crop(sheet, options.skip_lines), options)
    sheet = fill_down(drop_headings(sheet, top), top)
    if options.header is None and _is_header(sheet, top):
        options = replace(options, header=True)
    decimal = options.decimal or _decimal_of_texts(sheet, top)
    body = SheetBody(sheet, options.skip_lines, numbers.MARKS[decimal or "point"])
    table = read_sheet(body, replace(options, decimal=decimal or "point"), typed=False)
    assert table.lines is not None
    rows = table.lines - 1
    refuse_second_table(sheet, rows)
    _refuse_unsolved(sheet, table, top, options)
    _warn_of_hidden_rows(sheet, rows)
    _warn_of_hidden_columns(sheet, table, options)
    return _with_types(table, sheet, replace(options, decimal=decimal))


def _from_top(sheet: Sheet, options: Options) -> tuple[Sheet, int, Options]:
    """The columns that the table uses, its first row, and the options that say so from now on."""
    joined = None
    if options.header is not False:
        sheet, joined = join_header(sheet, options.skip_lines)
    dialect = sheet_dialect(sheet, options.skip_lines if joined is None else joined)
    top = dialect.records[0].line - 1
    used = np.flatnonzero(sheet.filled[top:].any(0))
    is_long = sum(sum(map(bool, title.cells)) > 1 for title in dialect.titles) > _MOST_TITLE_ROWS
    is_one_text = len(used) == 1 and (sheet.kinds[top:, used] <= Kind.TEXT).all()
    if is_long or (dialect.titles and is_one_text):
        warn(
            f"{sheet.title}:{top + 1}: the table starts here, and the lines above are skipped"
            "\nhelp: if it starts higher up, give --skip-lines"
        )
    if joined is not None:
        options = replace(options, header=True, skip_lines=top)
    elif dialect.titles and dialect.records[0].is_names:
        options = replace(options, skip_lines=top)
    return sheet.with_columns(used), top, options


def _is_header(sheet: Sheet, row: int) -> bool:
    """Whether the types settle it: texts such as `2024` or `400` are names above numbers."""
    kinds = sheet.kinds[row:][:_FIRST_ROWS]
    is_word = [cell.lower() not in numbers.MISSING for cell in sheet.spell_row(row)]
    above_values = (kinds[1:] == Kind.NUMBER).all(0) & is_word
    return bool(len(kinds) > 1 and (kinds[0] <= Kind.TEXT).all() and above_values.any())


def _decimal_of_texts(sheet: Sheet, top: int) -> str | None:
    """The mark of the numbers that are stored as text. True numbers have none."""
    columns = []
    for cells, kinds in zip(sheet.cells[top + 1 :].T, sheet.kinds[top + 1 :].T, strict=True):
        text = pa.chunked_array([cells[kinds == Kind.TEXT]], pa.string())
        if (kinds == Kind.NUMBER).any() or numbers.are_numbers(text[:100]).sum() > len(
            text[:100]
        ) / 2:
            columns.append(text)
    return numbers.shown_decimal(columns)


def _refuse_unsolved(sheet: Sheet, table: Table, top: int, options: Options) -> None:
    assert table.lines is not None
    rows = np.append(top, table.lines - 1)
    unsolved = sheet.kinds[rows] == Kind.UNSOLVED
    unsolved[:, sorted(_unused(table, options))] = False
    if len(places := np.argwhere(unsolved)):
        places[:, 0] = rows[places[:, 0]]
        flag = table.spell("ignore_columns", [table.names[places[0, 1]]])
        raise unsolved_error(sheet, places, f"; or leave the column out with {flag}")


def _unused(table: Table, options: Options) -> set[int]:
    """The columns that the options rule out."""

    def places(items: list[str]) -> set[int]:
        found = (match_column(name, table.names) for name in split_lists(items, table.names))
        return {place for place in found if place is not None}

    known = options.known
    chosen = [column.name for column in known.columns] if known else list(options.columns)
    unused = set(range(len(table.names))) - places(chosen) if chosen else set()
    unused |= places(list(options.ignore_columns))
    needed = [options.id_column or "", *options.categories]
    return unused - places(needed + [rule.name for rule in options.rule_columns])


def _warn_of_hidden_rows(sheet: Sheet, rows: NDArray[np.int64]) -> None:
    if len(hidden := np.intersect1d(rows, sheet.hidden_rows)):
        warn(
            f"{sheet.title}:{int(hidden[0]) + 1}: read {counted(len(hidden), 'hidden row')} with "
            "the others\nhelp: to leave them out, copy the visible rows to a new sheet"
        )


def _warn_of_hidden_columns(sheet: Sheet, table: Table, options: Options) -> None:
    """Unless the options or a model have chosen the columns."""
    if options.known or options.columns:
        return
    places = {*np.flatnonzero(np.isin(sheet.letters, sheet.hidden_columns)).tolist()}
    if names := [table.names[place] for place in sorted(places - _unused(table, options))]:
        warn(
            f"{sheet.title}: read the hidden {listed(names)} with the other columns"
            f"\nhelp: to leave columns out, give {table.spell('ignore_columns', names)}"
        )


def _with_types(table: Table, sheet: Sheet, options: Options) -> Table:
    """A column of one type gets that type. Any other stays text, as it would in CSV."""
    assert table.lines is not None
    columns = list(table.columns)
    as_written = {}
    formats = {}
    texts = {}  # of the columns that hold numbers too
    for place, name in enumerate(table.names):
        cells = sheet.cells[table.lines - 1, place]
        kinds = sheet.kinds[table.lines - 1, place]
        is_missing = _are_missing(columns[place], kinds)
        found = frozenset(np.unique(kinds[~is_missing]).tolist())
        if (kind := _TYPES.get(found)) is not None:
            values = cells.copy()
            values[is_missing] = None
            columns[place] = _typed(values, kind)
        elif Kind.NUMBER in found:
            texts[place] = pc.if_else(kinds == Kind.TEXT, columns[place], "")
        if Kind.NUMBER in found and (shown := sheet.number_formats.get(sheet.letters[place])):
            formats[name] = shown
        as_written[name] = np.where(kinds >= Kind.ERROR, table.columns[place].to_numpy(), cells)
    decimal = None
    if texts:
        places = sorted(texts.keys() - _unused(table, options))
        of_texts = replace(table, columns=[texts.get(p, c) for p, c in enumerate(columns)])
        decimal = conversion.decimal_mark(of_texts, places, options)
    return replace(table, columns=columns, decimal=decimal, sheet_cells=as_written, formats=formats)


def _are_missing(text: pa.ChunkedArray, kinds: NDArray[np.int8]) -> NDArray[np.bool_]:
    """Empty cells; and among values of another type, the likes of `n/a` and `#N/A`."""
    is_missing: NDArray[np.bool_] = kinds == Kind.EMPTY
    is_word = (kinds == Kind.TEXT) | (kinds == Kind.ERROR)
    if is_word.any() and not (is_word | is_missing).all():
        words = pc.utf8_lower(pc.utf8_trim_whitespace(text.filter(is_word)))
        is_missing[is_word] = pc.is_in(words, pa.array(numbers.MISSING)).to_numpy()
    return is_missing


def _typed(cells: NDArray[np.object_], kind: pa.DataType) -> pa.ChunkedArray:
    if pa.types.is_timestamp(kind):  # a time at midnight comes as a date
        return pa.chunked_array([[cell and str(cell) for cell in cells]], pa.string()).cast(kind)
    if pa.types.is_duration(kind):  # in .ods, one of less than a day comes as a time
        return pa.chunked_array([list(map(_since_midnight, cells))], kind)
    return pa.chunked_array([pa.array(cells, kind)])


def _since_midnight(cell: object) -> object:
    return datetime.combine(date.min, cell) - datetime.min if isinstance(cell, time) else cell
