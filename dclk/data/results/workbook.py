"""Writes one table as an .xlsx workbook, in which each cell has the type of its value."""

import io
import json
import math
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from dclk.data.provenance import FileKind, seal_workbook
from dclk.data.tables import NumberFormat
from dclk_runtime.errors import DclkError, counted
from dclk_runtime.files import PathLike, write_atomically

if TYPE_CHECKING:
    from xlsxwriter import Workbook
    from xlsxwriter.worksheet import Worksheet

Cells = Sequence[object]  # one column's: None, text, numbers, truth values, dates and times

MOST_DIGITS = 15  # that a spreadsheet keeps of a number

_MOST_ROWS = 2**20 - 1  # below the header
_MOST_COLUMNS = 2**14
_LONGEST_TEXT = 2**15 - 1
_FIRST_DAY = date(1900, 3, 1)  # spreadsheets disagree on the days before, or have none
_CREATED = datetime(2000, 1, 1)  # not the clock's, so that one table always gives the same bytes
_FORMATS = {
    date: "yyyy-mm-dd",
    datetime: "yyyy-mm-dd hh:mm:ss",
    time: "hh:mm:ss",
    timedelta: "[h]:mm:ss",
}
_MEASURED_ROWS = 200
_WIDEST = 60
_FORMAT_ROOM = 6  # characters, for a currency, decimals and marks between thousands
_FILTER_BUTTON = 4  # its width, in characters


class _Exact(float):
    """xlsxwriter formats a number with 16 digits, and a float may need 17."""

    def __format__(self, spec: str) -> str:
        return repr(self).removesuffix(".0")


def sheet_cells(column: pa.ChunkedArray) -> Cells:
    """The values as a sheet can hold them. What it cannot, such as a list, becomes text."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return sheet_cells(column.cast(kind.value_type))
    if pa.types.is_float32(kind):  # whose 0.1 would be 0.10000000149
        column = column.cast(pa.string()).cast(pa.float64())
    elif pa.types.is_timestamp(kind):
        column = pc.local_timestamp(column).cast(pa.timestamp("us"), safe=False)
    elif pa.types.is_time64(kind):
        column = column.cast(pa.time64("us"), safe=False)
    elif pa.types.is_duration(kind):
        column = column.cast(pa.duration("us"), safe=False)
    cells: list[object] = column.to_pylist()
    if pa.types.is_nested(kind):
        return [
            None if c is None else json.dumps(c, ensure_ascii=False, default=str) for c in cells
        ]
    is_exact = pa.types.is_integer(kind) or pa.types.is_decimal(kind)
    if is_exact and any(map(_has_long_digits, cells)):
        return [None if cell is None else str(cell) for cell in cells]
    return cells


def _has_long_digits(number: object) -> bool:
    whole, _, fraction = str(number).partition(".")
    return len((whole + fraction.rstrip("0")).lstrip("-0")) > MOST_DIGITS


def check_fits(path: PathLike, names: Sequence[str], columns: Sequence[Cells]) -> None:
    """Refuses what a sheet would cut off."""
    for count, most, noun in [
        (len(columns[0]), _MOST_ROWS, "row"),
        (len(columns), _MOST_COLUMNS, "column"),
    ]:
        if count > most:
            raise _too_large(
                path, f"the table has {counted(count, noun)}", f"a sheet holds {most:,}"
            )
    for name, cells in zip(names, columns, strict=True):
        for row, cell in enumerate([name, *cells], -1):
            if isinstance(cell, str) and len(cell) > _LONGEST_TEXT:
                where = "its name" if row < 0 else f"row {row}"
                found = f"column {name[:40]!r} has {len(cell):,} characters in {where}"
                raise _too_large(path, found, f"a cell holds {_LONGEST_TEXT:,}")


def _too_large(path: PathLike, found: str, limit: str) -> DclkError:
    return DclkError(f"cannot write {path}: {found}, and {limit}\nhelp: write a .csv file instead")


def write_workbook(
    path: PathLike,
    names: Sequence[str],
    columns: Sequence[Cells],
    kind: FileKind,
    properties: Mapping[str, str] | None = None,
    number_formats: Mapping[int, NumberFormat] | None = None,
) -> None:
    """The header is row 1, and stays in view. The `properties` outlast a spreadsheet's saving."""
    from xlsxwriter import Workbook

    assert kind.sheet is not None
    check_fits(path, names, columns)
    content = io.BytesIO()
    book = Workbook(content, {"in_memory": True, "use_zip64": True})
    book.set_properties({"created": _CREATED})
    for name, value in (properties or {}).items():
        book.set_custom_property(name, value, "text")
    sheet = book.add_worksheet(kind.sheet)
    write = _cell_writer(book, sheet, number_formats or {})
    sheet.set_row(0, None, book.add_format({"bold": True}))
    for place, (name, cells) in enumerate(zip(names, columns, strict=True)):
        for row, cell in enumerate([name, *cells]):
            if cell is not None:
                write(row, place, cell)
        room = _FORMAT_ROOM * (place in (number_formats or ()))
        sheet.set_column(place, place, _width(name, cells) + room)
    sheet.freeze_panes(1, 0)
    sheet.autofilter(0, 0, len(columns[0]), len(columns) - 1)
    try:
        book.close()
    except UnicodeError as error:
        raise DclkError(f"cannot write {path}: {error}") from None
    write_atomically(path, seal_workbook(content.getvalue(), kind))


def _cell_writer(
    book: "Workbook", sheet: "Worksheet", number_formats: Mapping[int, NumberFormat]
) -> Callable[[int, int, object], None]:
    """Never `sheet.write`, which makes formulas and links of texts."""
    formats = {kind: book.add_format({"num_format": shown}) for kind, shown in _FORMATS.items()}
    all_digits = book.add_format({"num_format": "0"})
    own = {place: book.add_format({"num_format": shown}) for place, shown in number_formats.items()}

    def write(row: int, place: int, cell: object) -> None:
        if isinstance(cell, str):
            _write_text(sheet, row, place, cell)
        elif isinstance(cell, bool):
            sheet.write_boolean(row, place, cell)
        elif isinstance(cell, float | int | Decimal):
            if math.isfinite(number := _Exact(cell)):
                is_long = 1e11 <= abs(number) < 10**MOST_DIGITS and number.is_integer()
                sheet.write_number(
                    row, place, number, own.get(place, all_digits if is_long else None)
                )
            elif math.isinf(number):
                sheet.write_string(row, place, str(cell))
        elif type(cell) in formats and _is_in_calendar(cell):
            sheet.write_datetime(row, place, cell, formats[type(cell)])
        else:
            _write_text(sheet, row, place, str(cell))

    return write


def _write_text(sheet: "Worksheet", row: int, place: int, text: str) -> None:
    if text.startswith("<r>") and text.endswith("</r>"):  # xlsxwriter would take it for markup
        sheet.write_rich_string(row, place, text[0], text[1], text[2:])
    elif text:
        sheet.write_string(row, place, text)


def _is_in_calendar(cell: object) -> bool:
    if isinstance(cell, timedelta):
        return cell >= timedelta()
    return not isinstance(cell, date) or cell.toordinal() >= _FIRST_DAY.toordinal()


def _width(name: str, cells: Cells) -> int:
    shown = (f"{c:.15g}" if isinstance(c, float) else str(c) for c in cells[:_MEASURED_ROWS])
    return min(max([len(name) + _FILTER_BUTTON, *(len(text) + 2 for text in shown)]), _WIDEST)
