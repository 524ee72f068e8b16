"""The choice of a sheet, and what each format stores in its own way."""

import datetime as dt
import random
import zipfile

import openpyxl
import pytest
import xlsxwriter
from openpyxl.chart import BarChart

import dclk
from helpers import refusal
from workbook_files import HEADER, ROWS, TABLE, X, reader, reading, write_workbook

NOTES = [["About this file"], [], ["Exported by the shop"], ["Weights are in kg"]]


@pytest.fixture(params=["xlsx", "ods"])
def read(request, tmp_path):
    return reader(tmp_path, request.param)


def test_the_sheet_that_plainly_is_the_table_is_taken(read):
    assert read({"Sheet1": [], "Stock": TABLE}, "sku").X.tolist() == X
    note = "read the sheet 'Stock', and not 'Notes'"
    assert read({"Notes": NOTES, "Stock": TABLE}, "sku", note=note).X.tolist() == X
    long = [["kg"], *([row / 2] for row in range(40))]
    assert (
        len(read({"Key": [["unit", "kilogram"], ["year", 2024]], "Stock": long}, note="Key").X)
        == 40
    )


def test_of_several_tables_one_must_be_named(read):
    sheets = {"2023": [HEADER, *ROWS * 9], "New stock": TABLE}
    assert "'2023' (46 rows), 'New stock' (6 rows)\nhelp: choose one with --sheet" in refusal(
        read, sheets
    )
    assert read(sheets, "sku", sheet="new stock").X.tolist() == X
    assert "no sheet 'Old'; it has '2023', 'New stock'" in refusal(read, sheets, sheet="Old")


def test_hidden_sheets_and_charts_are_no_rivals(tmp_path):
    path = write_workbook(tmp_path / "t.xlsx", {"Old": TABLE[:4], "Stock": TABLE})
    book = openpyxl.load_workbook(path)
    book["Old"].sheet_state = "hidden"
    book.create_chartsheet("Plot", 0).add_chart(BarChart())
    book.save(path)
    data, said = reading(path, "sku")
    assert (data.X.tolist(), "and not 'Old'" in said) == (X, True)
    assert len(dclk.read_data(path, "sku", sheet="Old").X) == 3
    assert "is a chart" in refusal(dclk.read_data, path, sheet="Plot")


@pytest.mark.parametrize("date_1904", [False, True])
def test_formats_and_saved_values_of_formulas(tmp_path, date_1904):
    def write(value):
        with xlsxwriter.Workbook(tmp_path / "t.xlsx", {"date_1904": date_1904}) as book:
            sheet = book.add_worksheet()
            sheet.write_row(0, 0, ["day", "share", "twice"])
            for row in (1, 2):
                sheet.write(row, 0, dt.date(2024, row, 9), book.add_format({"num_format": "d-mmm"}))
                sheet.write(row, 1, row / 8, book.add_format({"num_format": "0%"}))
                sheet.write_formula(row, 2, f"=2*B{row + 1}", None, value * row)
        return tmp_path / "t.xlsx"

    assert [column.to_pylist() for column in dclk.read_data(write(0.25)).table.columns] == [
        [dt.date(2024, 1, 9), dt.date(2024, 2, 9)],
        [0.125, 0.25],
        [0.25, 0.5],
    ]
    # xlsxwriter's own stand-in for a value that it was not given
    assert "no value for the formula in C2" in refusal(dclk.read_data, write(0))


@pytest.mark.parametrize("cell", ["XFD1048576", "CA1000000"])
def test_a_stray_cell_far_out_is_named(tmp_path, cell):
    path = write_workbook(tmp_path / "t.xlsx", TABLE)
    book = openpyxl.load_workbook(path)
    book.active[cell].number_format = "0%"
    book.save(path)
    assert dclk.read_data(path, "sku").X.tolist() == X
    book.active[cell] = "x"
    book.save(path)
    assert f"the cell {cell} lies so far out" in refusal(dclk.read_data, path)


@pytest.mark.parametrize("suffix", ["xlsx", "ods"])
def test_a_damaged_workbook_is_refused_or_read_rightly(tmp_path, suffix):
    path = write_workbook(tmp_path / f"t.{suffix}", TABLE)
    content = path.read_bytes()
    path.write_bytes(content[: len(content) * 9 // 10])
    assert "truncated or damaged" in refusal(dclk.read_data, path)
    draw = random.Random(0)
    refused = 0
    for _ in range(60):
        damaged = bytearray(content)
        damaged[draw.randrange(len(content))] ^= 1 << draw.randrange(8)
        path.write_bytes(damaged)
        try:
            assert dclk.read_data(path, "sku").X.tolist() == X
        except dclk.DclkError:
            refused += 1
    assert 0 < refused < 60


def test_an_encrypted_or_swollen_workbook_is_refused(tmp_path, monkeypatch):
    path = write_workbook(tmp_path / "t.xlsx", TABLE)
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/padding.xml", b" " * 2**23)
    monkeypatch.setattr("dclk.data.formats.workbooks.book._SMALL_BYTES", 2**20)
    assert "once it is unzipped" in refusal(dclk.read_data, path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:encryption-data/>")
    assert "is encrypted" in refusal(dclk.read_data, path)
    path.write_bytes(b"\xd0\xcf\x11\xe0" + "EncryptedPackage".encode("utf-16-le"))
    assert "is encrypted" in refusal(dclk.read_data, path)


def test_options_of_the_wrong_format_are_refused(read, tmp_path):
    assert "leave out --delimiter" in refusal(read, TABLE, delimiter=";")
    (tmp_path / "t.csv").write_text("a,b\n1,2\n")
    assert "leave out --sheet" in refusal(dclk.read_data, tmp_path / "t.csv", sheet="Data")


def ods_with(path, row):
    """With one more row below the table, as LibreOffice writes it."""
    with zipfile.ZipFile(write_workbook(path, TABLE)) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    end = b"</table:table>"
    parts["content.xml"] = parts["content.xml"].replace(end, row.encode() + end)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return path


def test_an_error_or_a_stray_cell_in_ods_is_named(tmp_path):
    error = (
        '<table:table-row><table:table-cell/><table:table-cell table:formula="of:=1/0" '
        'xmlns:c="urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0" '
        'office:value-type="string" office:string-value="" c:value-type="error">'
        "<text:p>#DIV/0!</text:p></table:table-cell></table:table-row>"
    )
    path = ods_with(tmp_path / "t.ods", error)
    assert "holds '#DIV/0!' at row 5" in refusal(dclk.read_data, path, columns=["kg"])
    gap = (
        '<table:table-row table:number-rows-repeated="999993"><table:table-cell/></table:table-row>'
    )
    assert dclk.read_data(ods_with(path, gap), "sku").X.tolist() == X
    stray = (
        '<table:table-row><table:table-cell table:number-columns-repeated="78"/>'
        '<table:table-cell office:value-type="float" office:value="1"/></table:table-row>'
    )
    assert "the cell CA1000000 lies" in refusal(dclk.read_data, ods_with(path, gap + stray))
