"""Reads the `Markup` of an .xlsx file's sheet. Patterns are far faster than parsing its XML."""

import re
from xml.etree import ElementTree
from zipfile import ZipFile

from dclk.data.formats.workbooks.markup import Markup, Place, is_too_sparse, refuse_stray
from dclk.data.formats.workbooks.sheet import Unsolved

_TAG = rb"<(?:\w+:)?"
_ADDRESS = rb'r="([A-Z]+)(\d+)"'
_FILLED = re.compile(_TAG + rb"c [^>]*?" + _ADDRESS + rb"[^>]*+(?<!/)><(?!/)")
_FORMULA = re.compile(
    rb"%sc [^>]*?%s([^>]*+)>\s*+%sf\b[^>]*+(?:(?<=/)>|>[^<]*+<[^>]*+>)\s*+(?:%sv>([^<]*+))?"
    % (_TAG, _ADDRESS, _TAG, _TAG)
)
_HIDDEN_ROW = re.compile(_TAG + rb'row (?=[^>]*hidden="(?:1|true)")[^>]*?\br="(\d+)"')
_ROW = re.compile(_TAG + rb'row [^>]*?\br="(\d+)"')
_MOST_COLUMNS = {rb' r="[A-Z]{3}': 2**14, rb' r="[B-Z][A-Z]': 702, rb' r="A[A-Z]': 52, rb"": 26}


def read_xlsx_markup(archive: ZipFile, name: str, title: str) -> Markup:
    book = archive.read("xl/workbook.xml")
    xml = archive.read(_sheet_part(archive, book, name))
    # The size that a sheet states is no guide: it may be absent, or count cells with only a format.
    height = max(map(int, _ROW.findall(xml)), default=0)
    width = next(most for letters, most in _MOST_COLUMNS.items() if re.search(letters, xml))
    if is_too_sparse(height * width, xml.count(b"c>")):
        refuse_stray([_place(*found.groups()) for found in _FILLED.finditer(xml)], title)
    hidden = [int(row) - 1 for row in _HIDDEN_ROW.findall(xml)] if b" hidden=" in xml else []
    return Markup(dict.fromkeys(_unsolved(xml, book), Unsolved()), hidden)


def _sheet_part(archive: ZipFile, book: bytes, name: str) -> str:
    sheets = ElementTree.fromstring(book).iterfind(".//{*}sheet")
    sheet = next(sheet for sheet in sheets if sheet.get("name") == name)
    key = next(value for attribute, value in sheet.items() if attribute.endswith("}id"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(link.attrib["Target"] for link in links if link.get("Id") == key)
    return target[1:] if target.startswith("/") else f"xl/{target}"


def _unsolved(xml: bytes, book: bytes) -> list[Place]:
    """A program that writes formulas leaves their values out, or gives 0 for each of them."""
    if b"f>" not in xml:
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
