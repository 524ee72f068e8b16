"""Reads the `Markup` of an .xlsx file's sheet. Patterns are far faster than parsing its XML."""

import re
from collections import Counter
from xml.etree import ElementTree
from zipfile import ZipFile

from dclk.data.formats.workbooks.markup import (
    MOST_COLUMNS,
    Markup,
    Place,
    is_too_sparse,
    refuse_stray,
)
from dclk.data.formats.workbooks.sheet import Unsolved
from dclk.data.tables import NumberFormat

_TAG = rb"<(?:\w+:)?"
_ADDRESS = rb'r="([A-Z]+)(\d+)"'
_FILLED = re.compile(_TAG + rb"c [^>]*?" + _ADDRESS + rb"[^>]*+(?<!/)><(?!/)")
_FORMULA = re.compile(
    rb"%sc [^>]*?%s([^>]*+)>\s*+%sf\b[^>]*+(?:(?<=/)>|>[^<]*+<[^>]*+>)\s*+(?:%sv>([^<]*+))?"
    % (_TAG, _ADDRESS, _TAG, _TAG)
)
_HIDDEN_ROW = re.compile(_TAG + rb'row (?=[^>]*hidden="(?:1|true)")[^>]*?\br="(\d+)"')
_HIDDEN_COLUMNS = re.compile(
    _TAG + rb'col (?=[^>]*hidden="(?:1|true)")(?=[^>]*min="(\d+)")[^>]*max="(\d+)"'
)
_STYLED_NUMBER = re.compile(
    rb'%sc (?![^>]*\bt="[^n])(?=[^>]*\bs="(\d+)")[^>]*?%s[^>]*+(?<!/)>' % (_TAG, _ADDRESS)
)
_STYLES = "xl/styles.xml"
_SAMPLE_BYTES = 2**20  # of a sheet, whose cells show each column's format
_ROW = re.compile(_TAG + rb'row [^>]*?\br="(\d+)"')
_WIDTHS = {rb' r="[A-Z]{3}': MOST_COLUMNS, rb' r="[B-Z][A-Z]': 702, rb' r="A[A-Z]': 52, rb"": 26}


def read_xlsx_markup(archive: ZipFile, name: str, title: str) -> Markup:
    book = archive.read("xl/workbook.xml")
    xml = archive.read(_sheet_part(archive, book, name))
    # The size that a sheet states is no guide: it may be absent, or count cells with only a format.
    height = max(map(int, _ROW.findall(xml)), default=0)
    width = next(most for letters, most in _WIDTHS.items() if re.search(letters, xml))
    if is_too_sparse(height * width, xml.count(b"c>")):
        refuse_stray([_place(*found.groups()) for found in _FILLED.finditer(xml)], title)
    hidden = [int(row) - 1 for row in _HIDDEN_ROW.findall(xml)] if b" hidden=" in xml else []
    hidden_columns = {
        column
        for first, last in _HIDDEN_COLUMNS.findall(xml, 0, _SAMPLE_BYTES)
        for column in range(int(first) - 1, min(int(last), width))
    }
    return Markup(
        dict.fromkeys(_unsolved(xml, book), Unsolved()),
        hidden,
        hidden_columns=sorted(hidden_columns),
        number_formats=_number_formats(archive, xml) if _STYLES in archive.namelist() else {},
    )


def _number_formats(archive: ZipFile, xml: bytes) -> dict[int, NumberFormat]:
    """The commonest of each column, unless that is the general one."""
    styles = ElementTree.fromstring(archive.read(_STYLES))
    own = {each.get("numFmtId"): each.get("formatCode") for each in styles.iterfind("*/{*}numFmt")}
    keys = [style.get("numFmtId", "0") for style in styles.iterfind("{*}cellXfs/*")]
    by_style = dict(enumerate(own.get(key) or int(key) for key in keys))
    cells = _STYLED_NUMBER.findall(xml, 0, _SAMPLE_BYTES)
    counts = Counter((_place(*address)[1], by_style.get(int(style))) for style, *address in cells)
    commonest = dict(pair for pair, _ in reversed(counts.most_common()))
    return {column: shown for column, shown in commonest.items() if shown}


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
