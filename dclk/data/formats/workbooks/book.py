"""Opens a workbook, and takes from it the sheet that holds the table."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from zipfile import ZipFile

import numpy as np
import python_calamine as calamine

from dclk.data.formats.content import MAX_UNZIPPED_BYTES, reporting_damage
from dclk.data.formats.workbooks.markup import Markup, Place, stray_error
from dclk.data.formats.workbooks.ods_markup import as_duration, read_ods_markup
from dclk.data.formats.workbooks.sheet import Sheet, Span, kinds_of
from dclk.data.formats.workbooks.xlsx_markup import read_xlsx_markup
from dclk.data.names import listed, match_column, tidy
from dclk.data.tables import warn
from dclk_runtime.errors import DclkError
from dclk_runtime.files import PathLike

_SMALL_BYTES = 2**27
_MOST_SWELLING = 300  # on unzipping; a sheet of equal rows swells about 100 times
_FEW_ROWS = 30
_ENCRYPTED = "EncryptedPackage".encode("utf-16-le")  # the part that holds an .xlsx file
_MANIFEST = "META-INF/manifest.xml"  # of an .ods file


@dataclass(frozen=True)
class _Outline:
    """What a sheet looks like from its first rows."""

    name: str
    n_rows: int
    width: int
    header: frozenset[str]  # the texts of the first of its widest rows

    @property
    def rank(self) -> tuple[bool, bool, int]:
        """A short sheet of one column is less likely to be the table than any of several."""
        return self.n_rows > _FEW_ROWS, self.width > 1, self.n_rows * self.width

    def is_aside_to(self, table: "_Outline") -> bool:
        """As notes, a legend or a summary are, and another year's rows are not."""
        if self.n_rows > _FEW_ROWS or 2 * len(self.header & table.header) > len(table.header):
            return False
        if self.n_rows == 1 or self.width == 1:
            return self.n_rows < table.n_rows or self.width < table.width
        return 3 * self.n_rows * self.width <= table.n_rows * table.width


class Book:
    def __init__(self, content: bytes, path: PathLike) -> None:
        self.path = path
        self._xlsx: ZipFile | None = None
        self._ods: dict[str, Markup] | None = None
        self._loaded: dict[str, tuple[calamine.CalamineSheet, Markup]] = {}
        with self._reporting():
            if content.startswith(b"PK"):
                archive = _open_archive(content, path)
                if "content.xml" in archive.namelist():
                    self._ods = read_ods_markup(archive.read("content.xml"), path)
                elif "xl/workbook.xml" in archive.namelist():
                    self._xlsx = archive
            elif _ENCRYPTED in content:
                raise calamine.PasswordError
            self._book = calamine.load_workbook(io.BytesIO(content))
        self.sheet_names = self._book.sheet_names

    def custom_property(self, name: str) -> str | None:
        with self._reporting():
            return self._book.workbook_properties.custom_properties.get(name)

    def sheet(self, name: str | None) -> Sheet:
        """The one of this name, or else the one that plainly is the table."""
        name = self._choose() if name is None else self._find(name)
        loaded, markup = self._load(name)
        with self._reporting():
            rows = loaded.to_python(False, preserve_errors=True, empty_as_none=True)
        self._loaded.clear()
        height = max([len(rows), *(row + 1 for row, _ in markup.cells)])
        width = max([*map(len, rows[:1]), *(column + 1 for _, column in markup.cells)], default=0)
        cells = np.full((height, width), None, object)
        if rows:
            cells[: len(rows), : len(rows[0])] = rows
        if self._ods is not None:
            cells = np.frompyfunc(as_duration, 1, 1)(cells)
        for place, cell in markup.cells.items():
            cells[place] = cell
        title = f"{self.path}[{name}]"
        sheet = Sheet(
            *(title, cells, kinds_of(cells), range(width), markup.merged),
            hidden_rows=markup.hidden_rows,
            hidden_columns=markup.hidden_columns,
            number_formats=markup.number_formats,
        )
        if not sheet.filled.any():
            raise DclkError(f"{title} is empty")
        return sheet

    def _find(self, name: str) -> str:
        names = self.sheet_names
        if name not in names:
            if (place := match_column(name, list(map(tidy, names)))) is None:
                raise DclkError(f"{self.path} has no sheet {name!r}; it has {listed(names)}")
            name = names[place]
        if name not in self._worksheets():
            raise DclkError(
                f"{self.path}[{name}] is a chart or the like, and has no cells"
                f"\nhelp: the sheets with cells are {listed(self._worksheets())}"
            )
        return name

    def _worksheets(self, *, visible: bool = False) -> list[str]:
        return [
            sheet.name
            for sheet in self._book.sheets_metadata
            if sheet.typ == calamine.SheetTypeEnum.WorkSheet
            and (not visible or sheet.visible == calamine.SheetVisibleEnum.Visible)
        ]

    def _choose(self) -> str:
        """By the workbook alone, so that every command takes the same sheet."""
        names = self._worksheets()
        if len(names) == 1:
            return names[0]
        shown = self._worksheets(visible=True)
        outlines = [outline for outline in map(self._outline, shown) if outline.n_rows]
        hidden = [name for name in names if name not in shown]
        if not outlines:
            advice = f"\nhelp: --sheet can name a hidden one: {listed(hidden)}" if hidden else ""
            raise DclkError(f"{self.path} shows no sheet that has any cells{advice}")
        table = max(outlines, key=lambda outline: outline.rank)
        others = [outline for outline in outlines if outline is not table]
        if not all(other.is_aside_to(table) for other in others):
            sizes = ", ".join(f"{each.name!r} ({each.n_rows:,} rows)" for each in outlines)
            raise DclkError(
                f"{self.path} has several sheets that may be the table: {sizes}"
                "\nhelp: choose one with --sheet NAME"
            )
        if unread := [other.name for other in others] + hidden:
            warn(
                f"{self.path}: read the sheet {table.name!r}, and not {listed(unread)}"
                "\nhelp: --sheet NAME says which sheet to read"
            )
        return table.name

    def _outline(self, name: str) -> _Outline:
        sheet, _ = self._load(name)
        with self._reporting():
            top = sheet.to_python(nrows=2 * _FEW_ROWS)
        rows = [cells for row in top if (cells := [cell for cell in row if cell != ""])]
        widest = max(rows, key=len, default=[])
        header = frozenset(tidy(cell).casefold() for cell in widest if isinstance(cell, str))
        return _Outline(name, len(rows) + sheet.height - len(top), len(widest), header)

    def _load(self, name: str) -> tuple[calamine.CalamineSheet, Markup]:
        if name in self._loaded:
            return self._loaded[name]
        with self._reporting():
            markup = Markup() if self._ods is None else self._ods[name]
            if self._xlsx:
                markup = read_xlsx_markup(self._xlsx, name, f"{self.path}[{name}]")
            sheet = self._book.get_sheet_by_name(name, load_merged_cells=self._ods is None)
            if self._ods is None:
                markup.merged.extend(map(_span, sheet.merged_cell_ranges))
        return self._loaded.setdefault(name, (sheet, markup))

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        with reporting_damage(self.path):
            try:
                yield
            except calamine.PasswordError:
                raise DclkError(
                    f"{self.path} is encrypted\nhelp: save a copy that has no password"
                ) from None
            except BaseException as error:
                if "Cell limit exceeded" in str(error):
                    raise stray_error(f"{self.path}: a sheet's last cell") from None
                if type(error).__name__ == "PanicException":  # Rust's, which is no Exception
                    raise ValueError(error) from None
                raise


def _span(corners: tuple[Place, Place]) -> Span:
    (top, left), (bottom, right) = corners
    return Span(range(top, bottom + 1), range(left, right + 1))


def _open_archive(content: bytes, path: PathLike) -> ZipFile:
    archive = ZipFile(io.BytesIO(content))
    unzipped = sum(member.file_size for member in archive.infolist())
    if unzipped > min(max(_SMALL_BYTES, _MOST_SWELLING * len(content)), MAX_UNZIPPED_BYTES):
        raise DclkError(
            f"{path} has {unzipped:,} bytes once it is unzipped, which is more than can be read"
            "\nhelp: if it does hold a table, save that as CSV"
        )
    if _MANIFEST in archive.namelist() and b"encryption-data" in archive.read(_MANIFEST):
        raise calamine.PasswordError
    if damaged := archive.testzip():
        raise ValueError(f"the checksum of its part {damaged} is wrong")
    return archive
