"""A sheet's layout and its cells' types."""

import csv
import datetime as dt
import random

import numpy as np
import pyarrow as pa
import pytest

import dclk
from helpers import refusal
from workbook_files import HEADER, ROWS, TABLE, X, reader, reading, write_workbook


@pytest.fixture(params=["xlsx", "ods"])
def read(request, tmp_path):
    return reader(tmp_path, request.param)


def beside(left, right):
    width = max(map(len, left))
    height = max(len(left), len(right))
    left, right = ([*rows, *[[]] * (height - len(rows))] for rows in (left, right))
    return [[*a, *[None] * (width + 1 - len(a)), *b] for a, b in zip(left, right, strict=True)]


@pytest.mark.parametrize(("missing", "n_rows"), [("auto", 2), ("mean", 3)])
def test_an_empty_row_counts_as_it_does_in_csv(read, tmp_path, missing, n_rows):
    (tmp_path / "t.csv").write_text("x,y\n1,2\n,\n3,8\n", encoding="utf-8")
    expected, said = reading(tmp_path / "t.csv", missing=missing)
    found = read([["x", "y"], [1, 2], [], [3, 8]], missing=missing, note=said.partition(": ")[2])
    assert (len(found.X), found.X.tolist()) == (n_rows, expected.X.tolist())


def test_a_workbook_gives_what_the_same_table_in_csv_does(read, tmp_path):
    draw = random.Random(0)
    rows = [["ticket", "city", "spend", "paid", "opened", "at", "text"]] + [
        [
            f"{row:03}",
            draw.choice(["Lyon", "Nice", "Zoë"]),
            None if row == 5 else round(draw.uniform(0, 99), 3),
            draw.random() < 0.5,
            dt.date(2024, 1, 1) + dt.timedelta(draw.randrange(300)),
            dt.datetime(2024, 1, 1) + dt.timedelta(hours=6 * draw.randrange(300)),
            " ".join(draw.choices(["my", "card", "is", "lost", "late", "refund", "fee"], k=7)),
        ]
        for row in range(40)
    ]
    with (tmp_path / "t.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    expected, said = reading(tmp_path / "t.csv")
    found = read(rows, note=said.partition(": ")[2])
    assert found.ids == expected.ids == [f"{row:03}" for row in range(40)]
    assert found.layout.features == expected.layout.features
    np.testing.assert_allclose(found.X, expected.X, atol=1e-6)


@pytest.mark.parametrize(
    ("rows", "merged", "note"),
    [
        ([["Stock in March"], [], *TABLE], ["A1:C1"], ""),
        ([["Stock in March"], *TABLE], ["A1:B1"], ""),
        ([["Exported", dt.date(2024, 3, 1)], ["By", "Ann"], [], *TABLE], [], ""),
        ([["Stock"], [], *([None, *row] for row in TABLE), [], ["Source: shop"]], [], ""),
        ([[], [], *([None, None, *row] for row in TABLE)], [], ""),
        ([[None, "Measures"], *TABLE], ["B1:C1"], ""),
        ([HEADER, [None, "kg", "cm"], *ROWS], [], "a line of units"),
        ([*TABLE, ["Total", 19.375, 160]], [], "t[Data]:7: skipped 1 line of totals"),
        ([*TABLE, [], ["Source: the shop's books"]], [], "totals or notes"),
        (
            [HEADER, ["Tea"], *ROWS[:2], ["Jam"], *ROWS[2:]],
            ["A2:C2", "A5:C5"],
            ":2: skipped 2 lines",
        ),
        ([*TABLE[:3], [], *TABLE[3:]], [], "t[Data]:4: skipped 1 blank line"),
        ([*TABLE[:3], [" ", " "], *TABLE[3:]], [], "1 blank line"),
        ([*TABLE[:3], HEADER, *TABLE[3:]], [], "repeated header"),
        ([*TABLE[:3], [], HEADER, *TABLE[3:]], [], "repeated header"),
        (beside(TABLE, [[], [], ["check this"]]), [], "cells from E3 on"),
        (beside(TABLE, [["mean", "max"], [3.9, 8]]), [], "cells from E1 on"),
        (beside([["rate", 0.2], ["year", 2024]], TABLE), [], "cells from A1 on"),
        ([[a, b, None, c] for a, b, c in TABLE], [], ""),
    ],
)
def test_what_stands_around_the_table_is_left_out(read, rows, merged, note):
    data = read(rows, "sku", merged=merged, note=note)
    assert (data.ids, data.layout.features, data.X.tolist()) == (list("abcde"), ["kg", "cm"], X)


@pytest.mark.parametrize(
    ("top", "merged", "names"),
    [
        (
            [["id", "Sepal", None, "Petal"], [None, "length", "width", "length", "width"]],
            ["A1:A2", "B1:C1", "D1:E1"],
            ["Sepal length", "Sepal width", "Petal length", "Petal width"],
        ),
        (
            [
                ["Iris"],
                [None, "Sepal", None, "Petal"],
                ["id", "length", "width", "length", "width"],
            ],
            ["A1:E1", "B2:C2", "D2:E2"],
            ["Sepal length", "Sepal width", "Petal length", "Petal width"],
        ),
        (
            [["id", "Sepal", None, "Petal"], [None, "length", "width", "length", "width"]],
            [],
            ["Sepal length", "Sepal width", "Petal length", "Petal width"],
        ),
        (
            [["id", "Sales", None, "Staff"], [None, 2023, 2024, 2023, 2024]],
            ["A1:A2", "B1:C1", "D1:E1"],
            ["Sales 2023", "Sales 2024", "Staff 2023", "Staff 2024"],
        ),
        (
            [["id", 2023, None, 2024], [None, "in", "out", "in", "out"]],
            ["A1:A2", "B1:C1", "D1:E1"],
            ["2023 in", "2023 out", "2024 in", "2024 out"],
        ),
        (
            [["id", "Size", None, "age", "price"], [None, "width", "height"]],
            ["A1:A2", "B1:C1", "D1:D2", "E1:E2"],
            ["Size width", "Size height", "age", "price"],
        ),
        ([["id", "a", "b", "c", "d"], []], [f"{c}1:{c}2" for c in "ABCDE"], list("abcd")),
        ([["id", "Place", None, "c", "d"]], ["B1:C1"], ["Place", "Place.1", "c", "d"]),
        (  # as pandas writes two levels of names
            [[None, "x", None, "y"], [None, "min", "max", "min", "max"], ["id"]],
            ["B1:C1", "D1:E1"],
            ["x min", "x max", "y min", "y max"],
        ),
    ],
)
def test_a_header_of_several_rows_gives_one_name_to_each_column(read, top, merged, names):
    rows = [[name, kg, cm, kg / 2, cm / 4] for name, kg, cm in ROWS]
    data = read([*top, *rows], "id", merged=merged)
    assert (data.layout.features, data.X.tolist()) == (names, [row[1:] for row in rows])


@pytest.mark.parametrize(
    ("titles", "places", "note"),
    [
        ([["Customer report 2024"], []], [2], "the table starts here"),
        ([["Report"], []], [1], ""),
        ([["Exported:", dt.date(2024, 5, 1)], ["By:", "Ann"], []], [0, 2], ""),
        ([["Exported:", dt.date(2024, 5, 1)], ["By:", "Ann"], []], [2, 1], ""),
        ([["Report"], []], [2, 3], ""),
    ],
)
def test_titles_are_as_wide_as_a_narrow_table(read, titles, places, note):
    rows = [["id", "kg", "city", "tip"]]
    rows += [
        [f"t-{n}", n * 1.7 % 5, ["Lyon", "Nice"][n % 2], None if n % 3 else n / 4] for n in range(9)
    ]
    table = [[row[place] for place in places] for row in rows]
    data = read([*titles, *table], note=note)
    assert (data.table.names, len(data.X)) == (table[0], 9)


def test_a_gap_near_the_top_or_a_note_loses_no_row_of_words(read):
    rows = [["name", "city"], ["Ann", "Lyon"], [], *([n, "Nice"] for n in ("Bo", "Cy", "Di", "Ed"))]
    assert read(rows, "name", note="1 blank line").ids == ["Ann", "Bo", "Cy", "Di", "Ed"]
    rows = [["city"], *[["Lyon"], ["Nice"]] * 3, [], ["Source: our books"]]
    assert len(read(rows, note="skipped 1 note").X) == 6


def test_below_merged_names_years_are_a_header_and_other_numbers_a_row(read):
    rows = [[kg, cm, kg / 2, cm / 4] for _, kg, cm in ROWS]
    top = [["Sales", None, "Staff"], [2023, 2024, 2023, 2024]]
    assert read([*top, *rows], merged=["A1:B1", "C1:D1"]).X.tolist() == rows
    rows = [["Place", None, "age"], X[0], *([*row, 30.5 + row[0]] for row in X[1:])]
    assert read(rows, merged=["A1:B1"]).X[:, :2].tolist() == X


def test_a_cell_that_is_merged_down_is_the_value_of_each_row(read):
    rows = [
        [*row, lot] for row, lot in zip(TABLE, ["lot", 7.5, None, None, 9.5, None], strict=True)
    ]
    data = read(rows, "sku", merged=["D2:D4", "D5:D6"])
    assert data.X[:, 2].tolist() == [7.5, 7.5, 7.5, 9.5, 9.5]


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ([*TABLE, [], ["shop", "staff", "rent"], ["Lyon", 3, 900]], "t[Data]:8: a second table"),
        (
            [*TABLE, [], ["Shops"], ["shop", "staff"], ["Lyon", 3], ["Nice", 4]],
            ":9: a second table",
        ),
        (beside(TABLE, TABLE), "from E1 on may be a second table"),
        ([*TABLE, ["f", "#DIV/0!", 3]], "t[Data]:7: column 'kg' holds '#DIV/0!' at row 5"),
        ([*TABLE, ["a", 1, 3]], "both row 0 (line 2) and row 5 (line 7)"),
        ([*TABLE, ["f", "=B2*2", 3]], "no value for the formula in B7"),
        ([*TABLE, ["Total", "=SUM(B2:B6)", "=SUM(C2:C6)"]], "formula in B7, nor for 1 more"),
        ([*TABLE, ["f", "1,234", 3]], "whether the comma marks decimals or thousands"),
        ([HEADER], "has a header but no rows"),
        ([], "is empty"),
    ],
)
def test_what_could_be_misread_is_refused(read, rows, words):
    assert words in refusal(read, rows, "sku")


def test_the_second_table_can_be_read_by_skipping_the_first(read):
    rows = [["shop", "staff", "rent"], ["Lyon", 3, 900], ["Nice", 4, 700], [], *TABLE]
    assert "--skip-lines 4" in refusal(read, rows)
    assert read(rows, "sku", skip_lines=4).X.tolist() == X


def test_ids_are_as_the_cells_show_them(read):
    ids = [12, "007", 7, 123456789012345, 2.5]
    rows = [HEADER, *([name, *row[1:]] for name, row in zip(ids, ROWS, strict=True))]
    assert read(rows, "sku").ids == ["12", "007", "7", "123456789012345", "2.5"]
    del rows[2]
    assert read(rows, "sku").ids == ["12", "7", "123456789012345", "2.5"]


@pytest.mark.parametrize("decimal", [None, "comma"])
def test_a_number_has_no_decimal_mark_to_doubt(read, decimal):
    rows = [["a", "b", "c"], [1.234, "1,5", 1.125], [2.345, "2,5", "0,5"], [3.456, "1.000,5", 3]]
    assert read(rows, decimal=decimal).X.tolist() == [
        [1.234, 1.5, 1.125],
        [2.345, 2.5, 0.5],
        [3.456, 1000.5, 3],
    ]


def test_cells_keep_their_types(read):
    rows = [
        ["n", "day", "when", "clock", "paid"],
        [1.5, dt.date(2024, 2, 1), dt.datetime(2024, 2, 1), dt.time(9, 30), True],
        ["#N/A", dt.date(2024, 1, 2), dt.datetime(2024, 2, 1, 9, 5), dt.time(0, 0), False],
        [3.5, "n/a", None, dt.time(17, 45, 10), True],
    ]
    columns = read(rows).table.columns
    types = [pa.float64(), pa.date32(), pa.timestamp("us"), pa.time64("us"), pa.bool_()]
    assert [column.type for column in columns] == types
    rows[2][0] = rows[3][1] = None
    assert [column.to_pylist() for column in columns] == [
        list(c) for c in zip(*rows[1:], strict=True)
    ]


def test_dates_that_lost_their_format_are_told_of(read):
    rows = [[45300 + 7 * cm, kg] for kg, cm in X]
    assert read([["joined", "kg"], *rows], note="may be dates").X.tolist() == rows
    assert read([["salary", "kg"], *rows]).X.tolist() == rows


def test_hours_may_pass_a_day(read):
    spent = [dt.timedelta(hours=hours) for hours in (3, 30, 12)]
    assert read([["spent"], *zip(spent)]).table.columns[0].to_pylist() == spent


def test_a_formula_with_no_value_does_no_harm_where_it_is_not_read(read):
    rows = [["=TODAY()"], [], [*HEADER, "tax"], *([*row, "=B4/5"] for row in ROWS)]
    assert "--ignore-columns tax" in refusal(read, rows, "sku")
    assert read(rows, "sku", ["tax"]).X.tolist() == X
    assert read(rows, "sku", columns=["kg", "cm"]).X.tolist() == X


def test_hidden_rows_and_columns_are_read_and_told_of(read):
    assert read(TABLE, hidden=["C"], note="--ignore-columns cm").X.tolist() == X
    assert read(TABLE, hidden=["C"], ignore_columns=["cm"]).layout.features == ["kg"]
    assert read(TABLE, "sku", hidden=[3, 4], note=":3: read 2 hidden rows").X.tolist() == X


def test_rules_read_a_workbooks_columns(tmp_path):
    days = ["day", *(dt.date(2024, month, 1) for month in range(1, 6))]
    rows = [[*row, day] for row, day in zip(TABLE, days, strict=True)]
    path = write_workbook(tmp_path / "t.xlsx", rows)
    source = 'clusters 2\nTogether({where day >= "2024-04-01"})\ntotal(..12) kg'
    circuits = dclk.compile(source, data=path)
    assert circuits.satisfied([0, 0, 0, 1, 1]).tolist() == [True, True]
    assert circuits.satisfied([1, 0, 1, 0, 1]).tolist() == [False, False]
