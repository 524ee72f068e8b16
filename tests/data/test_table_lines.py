"""Which lines of a text file are rows. One too many or too few moves every constraint below it."""

import warnings
from itertools import permutations

import numpy as np
import pandas as pd
import pytest

import dclk
from dclk.data.cells import read_columns
from helpers import refusal

VALUES = np.random.default_rng(0).random((30, 4)).round(3)
WHOLE = np.random.default_rng(0).integers(0, 90, (30, 4))
FIRMS = "firm,sales,staff\nShell,381.3,93\nBP,248.9,67\nEni,139.2,32\n"


def lines(values, mark=","):
    return "".join(mark.join(map(str, row)) + "\n" for row in values.tolist())


@pytest.fixture
def read(tmp_path):
    def run(content, *arguments, note=None, **keywords):
        (tmp_path / "t").write_bytes(content.encode())
        with warnings.catch_warnings(record=True, action="always") as notes:
            data = dclk.read_data(tmp_path / "t", *arguments, **keywords)
        told = "\n".join(str(each.message) for each in notes)
        assert note in told if note else not told
        return data

    return run


@pytest.mark.parametrize("missing", ["error", "mean"])
@pytest.mark.parametrize(
    ("title", "mark", "values"),
    [
        ("30 4 3", " ", VALUES),
        ("30 4 3", " ", WHOLE),
        ("30 4 3", ",", VALUES),
        ("30,4,3,", ",", VALUES),
        ("4\t30", "\t", VALUES),
        ("30", " ", VALUES),
        ("30 3 3", " ", VALUES[:, :3]),
        ("30 2", " ", VALUES[:, :2]),
        ("30 2 3", " ", VALUES[:, :2]),
    ],
    ids=range(9),
)
def test_a_line_that_gives_the_tables_shape_is_a_title(read, title, mark, values, missing):
    data = read(f"{title}\n{lines(values, mark)}", missing=missing, note=":1: skipped 1 title")
    assert data.X.tolist() == values.tolist()


def test_the_shape_may_stand_above_a_header_or_ids(read):
    assert read(f"30 4\na b c d\n{lines(VALUES, ' ')}").X.tolist() == VALUES.tolist()
    words = "3 2\nthe 0.5 0.25\nof 0.1 0.3\nand 0.7 0.2\n"
    assert read(words, "1", note="title").ids == ["the", "of", "and"]


@pytest.mark.parametrize(
    ("title", "mark", "values"),
    [
        ("150 4 3", " ", VALUES),
        ("150,4,3", ",", WHOLE),
        ("150,4,3,", ",", VALUES),
        ("150 2 3", " ", VALUES[:, :2]),
        ("30,2", ",", WHOLE[:, :2]),
        ("30", ",", VALUES[:, :1] * 50),
    ],
    ids=range(6),
)
def test_a_first_line_that_may_be_a_title_is_never_filled_in(read, title, mark, values):
    content = f"{title}\n{lines(values, mark)}"
    for missing in ("error", "mean"):
        message = refusal(read, content, missing=missing)
        assert "--skip-lines 1" in message
        assert "--missing" not in message
    assert read(content, skip_lines=1).X.tolist() == values.tolist()


@pytest.mark.parametrize(
    ("header", "values", "note"),
    [
        ("400.5,401.0,401.5", VALUES[:, :3], None),
        ("4000.2,3998.3,3996.4,3994.5", VALUES, None),
        ("400.5,401.0,401.5,402.0,402.5,403.0", np.tile(WHOLE, 2)[:, :6] * 99, "as a header"),
        ("450,520,630,760", VALUES, "as a header"),
        ("2019,2020,2021,2022", WHOLE, None),
        ("2019,2020,2021,2022", WHOLE * 77, "as a header"),
        ("2010,2020", VALUES[:, :2], "as a header"),
        ("0,1,2,3", VALUES, "as a header"),
        ("age,2019,2020,2021", WHOLE, None),
        ("400.5,401.0,401.5", np.sort(VALUES[:, :3]), None),
        ("2019,2020,2021,2022", np.sort(WHOLE), "as a header"),
    ],
    ids=range(11),
)
def test_numbers_that_are_unlike_the_rows_are_a_header(read, header, values, note):
    assert read(f"{header}\n{lines(values)}", note=note).X.tolist() == values.tolist()


@pytest.mark.parametrize(
    ("first", "values"),
    [
        ("1043,2210,877,5", VALUES),
        ("0,1,2,3", WHOLE),
        ("0", VALUES[:, :1]),
        ("100,200,300", np.sort(WHOLE[:, :3] // 5)),
        ("400.5,401.0,401.5", WHOLE[:, :3] * 45),
        ("412.3,443.1,490.7", WHOLE[:, :3] * 45),
        ("1.1,1.2,1.3", VALUES[:, :3]),
        ("0.4,0.5,0.6", VALUES[:, :3]),
        ("1,2,3,4,5", np.tile(WHOLE, 2)[:, :5] % 5 + 1),
    ],
    ids=range(9),
)
def test_a_first_line_that_may_be_either_is_not_guessed_at(read, first, values):
    content = f"{first}\n{lines(values)}"
    assert "--header" in refusal(read, content)
    assert len(read(content, header=True).X) == 30
    assert len(read(content, header=False).X) == 31


@pytest.mark.parametrize("values", [VALUES, WHOLE], ids=range(2))
@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize("place", [0, 4])
def test_pandas_numbers_a_column_of_text_too(read, values, index, place):
    frame = pd.DataFrame(values)
    frame.insert(place, "kind", ["oak", "elm", "ash"] * 10)
    frame.columns = range(5)
    ignored = [place, *["index"] * index]
    data = read(frame.to_csv(index=index), None, ignored, note="as a header")
    assert data.X.tolist() == values.tolist()


@pytest.mark.parametrize(
    "values",
    [
        np.outer([560, 132, 108, 90, 61, 40, 33, 12], [100, 110, 125, 140, 160]),
        np.array(list(permutations(range(1, 6)))[::7]),
        np.vstack([[0, 0, 0], VALUES[:, :3] + 20]),
        np.vstack([[-999, -999, -999], VALUES[:, :3] + 20]),
    ],
    ids=["growth", "rankings", "zeros", "marks"],
)
def test_a_first_row_that_stands_out_is_a_row(read, values):
    assert read(lines(values)).X.tolist() == values.tolist()
    named = "".join(f"land {row},{line}\n" for row, line in enumerate(lines(values).split()))
    assert read(named, "1").X.tolist() == values.tolist()


def test_a_last_row_with_an_ordinary_name_is_a_row(read):
    ratings = "name,q1,q2,q3\nAnn,1,2,5\nBen,5,1,2\nCy,3,5,1\n"
    for last in ("Max,5,5,3", "Min,1,1,3", "Max,5,2,2"):
        assert len(read(f"{ratings}{last}\n", "name").X) == 4
    assert "'Max' may be a row" in refusal(read, f"{ratings}Max,5,5,5\n", "name")
    assert len(read(f"{ratings}Min,1,1,1\nMax,5,5,5\n", "name", note="2 lines").X) == 3
    assert len(read("n,a,b\nA,100,200\nB,150,300\nC,250,100\nD,500,600\n", "n").X) == 4


def test_a_table_of_text_does_not_lose_its_first_row(read):
    content = "p1,red\np2,blue\np3,red\np4,blue\n"
    assert "--no-header" in refusal(read, content, "1", categories=["2"])
    assert len(read(content, "1", categories=["2"], header=False).X) == 4


@pytest.mark.parametrize("values", [VALUES, WHOLE, VALUES * 1000 - 500], ids=range(3))
def test_any_row_may_come_first_or_last(read, values):
    for start in range(len(values)):
        assert read(lines(np.roll(values, start, 0))).X.shape == values.shape


@pytest.mark.parametrize("name", ["Total", "Sum", "Average", "Total Energies", "Max"])
def test_a_row_may_be_called_total(read, name):
    assert read(f"{FIRMS}{name},263.3,101\n", "firm").ids == ["Shell", "BP", "Eni", name]
    assert len(read(f"{FIRMS}{name},263.3,101\nOMV,62.3,22\n", "firm").ids) == 5


@pytest.mark.parametrize("marks", [",.", ";,"])
@pytest.mark.parametrize(
    "footer",
    [
        "Total,769.4,192",
        "TOTAL,769.3,192",
        "Total,769.4,64",
        "Summa,769.4,192",
        ",769.4,192",
        "Grand total,9,9",
        "Mean,256.5,64\nSD,121.2,30.6\nMax,381.3,93",
        ",,\nTotal,769.4,192\n\nSource: annual reports,,",
    ],
)
def test_lines_that_sum_up_the_rows_are_no_rows(read, footer, marks):
    content = f"{FIRMS}{footer}\n".translate(str.maketrans(",.", marks))
    data = read(content, None, ["firm"], note="of totals or notes")
    assert data.X[:, 1].tolist() == [93, 67, 32]


def test_a_total_below_the_company_total(read):
    data = read(f"{FIRMS}Total,263.3,101\nGrand total,1032.7,293\n", "firm", note="1 line")
    assert data.ids == ["Shell", "BP", "Eni", "Total"]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (f"{FIRMS}Europe total,769.4,192\nExxon,413.7,62\n", ":5: 'Europe total' is a total"),
        (FIRMS.replace("Shell", "Total,769.4,192\nShell"), ":2: 'Total' is a total"),
        ("firm,a,b,c\nx,1,5,2\ny,2,7,4\nTotal,3,1,1\n", ":4: 'Total' may be a row"),
        (FIRMS.replace("BP", "Italy\nBP"), ":3: this line has 1 cell, and not 3"),
        ("firm,town,x\na,Ely,1\nb,New\nYork,2\nc,Rye,3\nd,Ayr,4\n", "one row that is broken"),
        ("firm x y\na 1 2\nb 3\nc 5 6\n", ":3: this line has 2 cells"),
    ],
    ids=range(6),
)
def test_a_line_that_may_be_no_row_is_not_taken_for_one(read, content, words):
    assert words in refusal(read, content, "firm", missing="mean")


def test_a_long_name_without_values_is_a_row(read):
    content = f"{FIRMS}China National Petroleum Corporation,NA,NA\n"
    assert len(read(content, "firm", missing="mean", note="kept as row 3").X) == 4


@pytest.mark.parametrize(
    ("content", "row"),
    [("x,y\n1,2\n,\n3,8\n", 1), ("x,y\n,\n1,2\n3,8\n", 0), (",\n1,2\n3,8\n", 0)],
)
def test_a_line_of_empty_cells_is_a_row_only_under_a_rule_for_them(read, content, row):
    by_default = read(content, note="write NA in one of its cells")
    assert by_default.X.tolist() == [[1, 2], [3, 8]]
    assert len(read(content, layout=by_default.layout, note="1 blank line").X) == 2
    data = read(content, missing="mean", note=f"kept as row {row}")
    assert (len(data.X), data.X[row].tolist()) == (3, [2, 5])
    assert len(read(content, layout=data.layout, note="kept as row").X) == 3
    assert "is no row, delete it" in refusal(read, content, missing="error")


def test_a_line_of_empty_cells_is_no_row_where_rows_have_ids(read, tmp_path):
    content = FIRMS.replace("BP", ",,\nBP")
    assert len(read(content, "firm", missing="mean", note="1 blank line").X) == 3
    data = read(content, None, ["firm"], missing="mean", note="kept as row 1")
    shown = read_columns(tmp_path / "t", ["firm"], layout=data.layout)
    assert (len(data.X), shown) == (4, {"firm": ["Shell", "", "BP", "Eni"]})


@pytest.mark.parametrize("blank", ["", '""'])
def test_a_blank_line_in_one_column_is_an_empty_cell(read, blank):
    content = f"x\n1\n{blank}\n3\n\n"
    assert ":3: column 'x' has no value at row 1" in refusal(read, content, missing="error")
    assert read(content, missing="mean").X.tolist() == [[1], [2], [3]]


def test_doubled_line_breaks_are_no_cells(read):
    assert read("x\r\r\n1\r\r\n3\r\r\n", note="blank line").X.tolist() == [[1], [3]]


@pytest.mark.parametrize(
    ("line", "before", "note"),
    [
        (",USD,count", "Shell", "a line of units"),
        ("[name],(bn $),[1000]", "Shell", "a line of units"),
        (",-,-", "Shell", "a line of units"),
        ("firm,sales,staff", "Eni", "1 repeated header"),
        ("\ufefffirm,sales,staff", "BP", "1 repeated header"),
        ("# from here on in Italy", "Eni", "1 comment"),
    ],
)
def test_units_comments_and_repeated_headers_are_no_rows(read, line, before, note):
    content = FIRMS.replace(before, f"{line}\n{before}")
    assert read(content, "firm", missing="mean", note=note).ids == ["Shell", "BP", "Eni"]


def test_a_first_row_of_words_is_not_taken_for_units(read):
    assert "holds 'n.d.'" in refusal(read, FIRMS.replace("381.3,93", "n.d.,n.d."), "firm")
    assert "a line of units, or a row" in refusal(read, "x,y\n-,-\n1,2\n", missing="mean")
