"""Reads the `Markup` of an .ods file's sheets."""

import io
import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import timedelta
from xml.etree.ElementTree import Element, iterparse

from dclk.data.formats.workbooks.markup import MOST_COLUMNS, Markup, Place, refuse_stray
from dclk.data.formats.workbooks.sheet import Span, Unsolved
from dclk_runtime.files import PathLike

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"
_CALC = "{urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0}"
_ROW = f"{_TABLE}table-row"
_REPEATS = {_ROW: "rows-repeated", f"{_TABLE}table-column": "columns-repeated"}
_SIGNS = (b"-spanned=", b":formula=", b":visibility=")
_LONG_RUNS = {
    rb'rows-repeated="\d{3,}"': b"</table:table>",
    rb'columns-repeated="\d{3,}"': b"</table:table-row>",
}
_DURATION = re.compile(r"(-?)PT(\d+)H(\d+)M([\d.]+)S")
_MOST_ROWS = 2**20


def read_ods_markup(xml: bytes, path: PathLike) -> dict[str, Markup]:
    """By the sheets' names. Parsing is slow, so it is left out where it would find nothing."""
    sheets: dict[str, Markup] = defaultdict(Markup)
    if not (any(sign in xml for sign in _SIGNS) or _has_value_after_long_run(xml)):
        return sheets
    filled: dict[str, list[Place]] = defaultdict(list)
    for name, rows, element in _lines(xml):
        is_row = element.tag == _ROW
        if element.get(f"{_TABLE}visibility", "visible") != "visible":
            hidden = sheets[name].hidden_rows if is_row else sheets[name].hidden_columns
            hidden.extend(range(rows.start, min(rows.stop, _MOST_ROWS if is_row else MOST_COLUMNS)))
        column = 0
        for cell in element:
            _note_cell(cell, (rows[0], column), sheets[name])
            column += _count(cell, "columns-repeated")
            if cell.get(f"{_OFFICE}value-type"):
                filled[name].append((rows[-1], column - 1))
    for name, places in filled.items():
        refuse_stray(places, f"{path}[{name}]")
    return sheets


def _has_value_after_long_run(xml: bytes) -> bool:
    """Runs of equal cells are written once. Most are the empty ends of rows and sheets."""
    return any(
        xml.find(b"value-type=", xml.rfind(b"<", 0, run.start()), xml.find(end, run.end())) >= 0
        for pattern, end in _LONG_RUNS.items()
        for run in re.finditer(pattern, xml)
    )


def _lines(xml: bytes) -> Iterator[tuple[str, range, Element]]:
    """Each row with its sheet's name, and the equal rows that it stands for.

    Columns come likewise, and hold no cells.
    """
    name = ""
    starts = dict.fromkeys(_REPEATS, 0)
    for event, element in iterparse(io.BytesIO(xml), ("start", "end")):
        if event == "start" and element.tag == f"{_TABLE}table":
            name = element.get(f"{_TABLE}name", "")
            starts = dict.fromkeys(_REPEATS, 0)
        elif event == "end" and (tag := element.tag) in _REPEATS:
            run = range(starts[tag], starts[tag] + _count(element, _REPEATS[tag]))
            yield name, run, element
            starts[tag] = run.stop
            element.clear()


def _note_cell(cell: Element, place: Place, markup: Markup) -> None:
    row, column = place
    height = _count(cell, "rows-spanned")
    width = _count(cell, "columns-spanned")
    if height > 1 or width > 1:
        markup.merged.append(Span(range(row, row + height), range(column, column + width)))
    if cell.get(f"{_CALC}value-type") == "error":
        markup.cells[place] = "".join(cell.itertext())
    elif cell.get(f"{_TABLE}formula") and not cell.get(f"{_OFFICE}value-type") and not len(cell):
        markup.cells[place] = Unsolved()


def as_duration(cell: object) -> object:
    """python-calamine gives a time that is none of the day as the file spells it.

    >>> as_duration("PT27H30M00S"), as_duration("PT")
    (datetime.timedelta(days=1, seconds=12600), 'PT')
    """
    if not isinstance(cell, str) or not (found := _DURATION.fullmatch(cell)):
        return cell
    length = timedelta(hours=int(found[2]), minutes=int(found[3]), seconds=float(found[4]))
    return -length if found[1] else length


def _count(element: Element, what: str) -> int:
    return int(element.get(f"{_TABLE}number-{what}", 1))
