"""What python-calamine does not tell of a sheet, read from the XML of an .xlsx or .ods file."""

import re
from dataclasses import dataclass, field
from xml.etree import ElementTree
from zipfile import ZipFile

from dclk.data.formats.workbooks.sheet import Span

Place = tuple[int, int]  # a row and a column, from 0

_TAG = rb"<(?:\w+:)?"
_ADDRESS = rb'r="([A-Z]+)(\d+)"'
_DIMENSION = re.compile(_TAG + rb'dimension ref="\w+:([A-Z]+)(\d+)"')
_FILLED = re.compile(_TAG + rb"c [^>]*?" + _ADDRESS + rb"[^>]*+(?<!/)><(?!/)")
_FORMULA = re.compile(
    rb"%sc [^>]*?%s([^>]*+)>\s*+%sf\b[^>]*+(?:(?<=/)>|>[^<]*+<[^>]*+>)\s*+(?:%sv>([^<]*+))?"
    % (_TAG, _ADDRESS, _TAG, _TAG)
)
_HIDDEN_ROW = re.compile(_TAG + rb'row (?=[^>]*hidden="(?:1|true)")[^>]*?\br="(\d+)"')
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_VALUE_TYPE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}value-type"
_ODS_SIGNS = (b"-spanned=", b":formula=", b":visibility=")
_MOST_ROWS = 2**20


@dataclass(frozen=True)
class Markup:
    unsolved: list[Place] = field(default_factory=list)  # formulas with no saved value
    hidden_rows: list[int] = field(default_factory=list)
    merged: list[Span] = field(default_factory=list)  # of an .ods file alone
    far_cells: list[Place] = field(default_factory=list)  # all that are filled, in a vast sheet


def read_markup(archive: ZipFile, name: str, vast: int) -> Markup:
    """A sheet that says it has over `vast` cells may merely have formats on whole columns."""
    if "content.xml" in archive.namelist():
        return _of_ods(archive, name)
    if "xl/workbook.xml" not in archive.namelist():
        return Markup()
    book = archive.read("xl/workbook.xml")
    xml = archive.read(_sheet_part(archive, book, name))
    hidden = [int(row) - 1 for row in _HIDDEN_ROW.findall(xml)] if b" hidden=" in xml else []
    far_cells = []
    if stated := _DIMENSION.search(xml, 0, 2**12):
        row, column = _place(*stated.groups())
        if (row + 1) * (column + 1) > vast:
            far_cells = [_place(*found.groups()) for found in _FILLED.finditer(xml)]
    return Markup(_unsolved(xml, book), hidden, far_cells=far_cells)


def _sheet_part(archive: ZipFile, book: bytes, name: str) -> str:
    sheets = ElementTree.fromstring(book).iterfind(".//{*}sheet")
    sheet = next(sheet for sheet in sheets if sheet.get("name") == name)
    key = next(value for attribute, value in sheet.items() if attribute.endswith("}id"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(link.attrib["Target"] for link in links if link.get("Id") == key)
    return target[1:] if target.startswith("/") else f"xl/{target}"


def _unsolved(xml: bytes, book: bytes) -> list[Place]:
    """A program that writes formulas leaves their values out, or gives 0 for each of them."""
    if not re.search(rb"[<:]f[ >/]", xml):
        return []
    formulas = _FORMULA.findall(xml)
    values = {value for *_, value in formulas}
    are_stand_ins = b'fullCalcOnLoad="1"' in book and values <= {b"0", b""}
    return [
        _place(letters, row)
        for letters, row, attributes, value in formulas
        if (are_stand_ins if value else b't="str"' not in attributes)
    ]


def _place(letters: bytes, row: bytes) -> Place:
    column = 0
    for letter in letters:
        column = 26 * column + letter - ord("A") + 1
    return int(row) - 1, column - 1


def _of_ods(archive: ZipFile, name: str) -> Markup:
    markup = Markup()
    xml = archive.read("content.xml")
    if not any(sign in xml for sign in _ODS_SIGNS):
        return markup
    del xml
    row = 0
    is_wanted = False
    with archive.open("content.xml") as file:
        for event, element in ElementTree.iterparse(file, ("start", "end")):
            if element.tag == f"{_TABLE}table":
                if is_wanted:
                    break
                is_wanted = event == "start" and element.get(f"{_TABLE}name") == name
            elif event == "end" and element.tag == f"{_TABLE}table-row":
                if is_wanted:
                    row += _note_ods_row(element, row, markup)
                element.clear()
    return markup


def _note_ods_row(element: ElementTree.Element, row: int, markup: Markup) -> int:
    """Returns the number of equal rows that this one stands for."""
    repeats = _count(element, "rows-repeated")
    if element.get(f"{_TABLE}visibility", "visible") != "visible":
        markup.hidden_rows.extend(range(row, min(row + repeats, _MOST_ROWS)))
    column = 0
    for cell in element:
        height, width = _count(cell, "rows-spanned"), _count(cell, "columns-spanned")
        if height > 1 or width > 1:
            markup.merged.append(Span(range(row, row + height), range(column, column + width)))
        if cell.get(f"{_TABLE}formula") and not cell.get(_VALUE_TYPE) and not len(cell):
            markup.unsolved.append((row, column))
        column += _count(cell, "columns-repeated")
    return repeats


def _count(element: ElementTree.Element, what: str) -> int:
    return int(element.get(f"{_TABLE}number-{what}", 1))
