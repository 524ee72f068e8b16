"""Makes workbooks with libraries other than the ones that dclk reads and writes them with."""

import datetime as dt
import warnings

import openpyxl
from odf import opendocument, table, text

import dclk

HEADER = ["sku", "kg", "cm"]
ROWS = [["a", 1.5, 20], ["b", 2.25, 35], ["c", 4.125, 31], ["d", 3.5, 48], ["e", 8.0, 26]]
TABLE = [HEADER, *ROWS]
X = [row[1:] for row in ROWS]


def reading(path, *arguments, **keywords):
    """The data, and the text of its warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        data = dclk.read_data(path, *arguments, **keywords)
    return data, "\n".join(str(each.message) for each in caught)


def reader(folder, suffix):
    """Reads rows from a workbook whose name has no suffix. `note` is part of its warnings."""

    def read(sheets, *arguments, merged=(), hidden=(), note="", **keywords):
        path = write_workbook(folder / f"t.{suffix}", sheets, merged, hidden)
        data, said = reading(path.replace(folder / "t"), *arguments, **keywords)
        assert note in said if note else not said, said
        return data

    return read


def write_workbook(path, sheets, merged=(), hidden=()):
    """`sheets` is the rows of one sheet, or a dict of them. The name's suffix gives the format.

    `hidden` has the numbers of rows, and the letters of columns.
    """
    sheets = sheets if isinstance(sheets, dict) else {"Data": sheets}
    write = _write_ods if str(path).endswith(".ods") else _write_xlsx
    write(path, sheets, merged, hidden)
    return path


def sheet_rows(path):
    return [list(row) for row in openpyxl.load_workbook(path).active.values]


def sort_and_save(path, key):
    """As a user does in a spreadsheet."""
    book = openpyxl.load_workbook(path)
    header, *rows = book.active.values
    for line, row in enumerate(sorted(rows, key=lambda row: row[header.index(key)]), 2):
        for column, value in enumerate(row, 1):
            book.active.cell(line, column).value = value
    book.save(path)


def _write_xlsx(path, sheets, merged, hidden):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    for cells in merged:
        sheet.merge_cells(cells)
    for line in hidden:
        (sheet.row_dimensions if isinstance(line, int) else sheet.column_dimensions)[
            line
        ].hidden = True
    book.save(path)


def _write_ods(path, sheets, merged, hidden):
    book = opendocument.OpenDocumentSpreadsheet()
    corners = map(openpyxl.utils.range_boundaries, merged)
    spans = {
        (top, left): {
            "numberrowsspanned": bottom - top + 1,
            "numbercolumnsspanned": right - left + 1,
        }
        for left, top, right, bottom in corners
    }
    for name, rows in sheets.items():
        sheet = table.Table(name=name)
        for letter in "ABC":
            sheet.addElement(
                table.TableColumn(visibility="collapse" if letter in hidden else "visible")
            )
        for line, cells in enumerate(rows, 1):
            row = table.TableRow(visibility="collapse" if line in hidden else "visible")
            for column, value in enumerate(cells or [None], 1):
                row.addElement(_ods_cell(value, spans.get((line, column), {})))
            sheet.addElement(row)
        book.spreadsheet.addElement(sheet)
    book.save(str(path))


def _ods_cell(value, span):
    if value is None:
        return table.TableCell()
    if isinstance(value, bool):
        return table.TableCell(valuetype="boolean", booleanvalue=str(value).lower(), **span)
    if isinstance(value, int | float):
        return table.TableCell(valuetype="float", value=value, **span)
    if isinstance(value, dt.date):
        return table.TableCell(valuetype="date", datevalue=value.isoformat(), **span)
    if isinstance(value, dt.time):
        return table.TableCell(valuetype="time", timevalue=value.strftime("PT%HH%MM%SS"), **span)
    if isinstance(value, dt.timedelta):
        return table.TableCell(
            valuetype="time", timevalue=f"PT{value // dt.timedelta(hours=1)}H00M00S"
        )
    if value.startswith("="):
        return table.TableCell(formula=f"of:{value}")
    cell = table.TableCell(valuetype="string", **span)
    cell.addElement(text.P(text=value))
    return cell
