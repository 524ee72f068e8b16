"""`compile(data=)`: every kind of table, and every way of saving it, gives the same circuits."""

import datetime
import decimal
import os

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import dclk
from helpers import refusal, saved_bytes

RULES = """clusters 3
for each g by household: size(1) g
total(..1300.5) load
mean(0.1..0.3) rate
share(20%..) {where active == true}
size(2) {where joined >= "2024-02-13" and `home town` in {"Lyon", "Orléans"}}
size(2) {where age is missing or age > 60}
"""
COLUMNS = {
    "household": [2**60 + 1, 2**60 + 2, 2**60 + 1, None, 2**60 + 2, None],
    "load": [1234.5, 0.1, 0.2, -7.0, 1000.0, 3.0],
    "rate": [0.123, 0.1, 0.3, 0.07, 0.2, 0.5],
    "active": [True, False, True, None, True, False],
    "joined": [datetime.date(2024, month, 13) for month in (1, 2, 3, 4, 5, 6)],
    "home town": ["Lyon", "Orléans", "Lyon", "Nice", "Orléans", None],
    "age": [61, None, 7, 70, 30, None],
    "notes": [[1], [], [2, 3], [], [], []],
}
FILES = {
    "plain": """household,load,rate,active,joined,home town,age
A1,1234.5,0.123,True,2024-01-13,Lyon,61.0
A2,0.1,0.1,False,2024-02-13,Orléans,
A1,0.2,0.3,True,2024-03-13,Lyon,7.0
,-7,0.07,,2024-04-13,Nice,70.0
A2,1000,0.2,True,2024-05-13,Orléans,30.0
,3,0.5,False,2024-06-13,,
""",
    "european": """Pupils, by household

Household; Load ;RATE;Active;Joined;Home  Town;Age
A1;1.234,50 €;12,3%;TRUE;13.01.2024; Lyon ;61
A2;0,10 €;10%;FALSE;13.02.2024;Orle\u0301ans;NA
A1;0,20 €;30%;TRUE;13.03.2024;Lyon;7
NA;-7,00 €;7%;NA;13.04.2024;Nice;70
A2;1.000,00 €;20%;TRUE;13.05.2024;Orléans;30
NA;3,00 €;50%;FALSE;13.06.2024;#N/A;-
""",
    "american": """household,load,rate,active,joined,home town,age
A1,"$1,234.50",.123,true,1/13/2024 0:00,Lyon,61
A2,$0.10,1e-1,false,2/13/2024 0:00,Orléans,n/a
A1,$0.20,.3,true,3/13/2024 0:00,Lyon,7
NULL,($7.00),.07,NULL,4/13/2024 0:00,Nice,70
A2,"$1,000.00",.2,true,5/13/2024 0:00,Orléans,30
NULL,$3.00,.5,false,6/13/2024 0:00,NULL,?
""",
}


@pytest.fixture
def same(tmp_path):
    wanted = saved_bytes(dclk.compile(RULES, data=pa.table(COLUMNS)), tmp_path)
    return lambda data: saved_bytes(dclk.compile(RULES, data=data), tmp_path) == wanted


@pytest.fixture
def csv(tmp_path):
    def write(text):
        (tmp_path / "t.csv").write_text(text, "utf-8")
        return tmp_path / "t.csv"

    return write


@pytest.fixture
def column(csv):
    """A file whose column `c` has these cells."""
    return lambda *cells: csv("x;c\n" + "".join(f"{i}e-1;{c}\n" for i, c in enumerate(cells)))


def points(source, data, **keywords):
    circuits = dclk.compile(source, 4, data=data, **keywords)
    return [circuits.statement(index).points for index in range(len(circuits))]


def selected(condition, data):
    (rows,) = points(f"In({{where {condition}}}, 0)", data)
    return rows


def groups(data):
    return points("for each g by c: In(g, 0)", data)


def test_every_kind_of_table_gives_the_same_circuits(same, tmp_path):
    frame = pd.DataFrame({**COLUMNS, "household": pd.array(COLUMNS["household"], "Int64")})
    types = {"rate": "float32", "home town": "category", "age": "Int8", "active": "boolean"}
    narrow = frame.astype({**types, "joined": "datetime64[ns]"})
    narrow.set_index("household").to_parquet(tmp_path / "t.parquet")
    money = [decimal.Decimal(str(load)) for load in COLUMNS["load"]]
    tables = [
        COLUMNS,
        {**COLUMNS, "load": money, "rate": np.array(COLUMNS["rate"], np.float32)},
        frame,
        narrow,
        narrow.set_index("household"),
        pl.DataFrame(COLUMNS).with_columns(pl.col("home town").cast(pl.Categorical)),
        tmp_path / "t.parquet",
        dclk.read_data(narrow, columns=["load", "age"], missing="mean"),
    ]
    assert [same(table) for table in tables] == [True] * len(tables)
    assert not same({**COLUMNS, "load": COLUMNS["load"][::-1]})


@pytest.mark.parametrize("style", FILES)
def test_a_file_as_people_save_it_gives_the_frames_circuits(style, same, csv):
    path = csv(FILES[style].replace("A1", str(2**60 + 1)).replace("A2", str(2**60 + 2)))
    assert same(path)
    assert same(dclk.read_data(path, columns=["load", "age"], missing="zero"))


def test_keys_stay_apart(column):
    assert groups(column("007", "7", "007", "NA")) == [(0, 2), (1,)]
    assert groups(column(10**30 + 1, 10**30 + 2, 10**30 + 1)) == [(0, 2), (1,)]
    assert groups(column(f"{2**60}.0", "", 2**60 + 1, 2**60)) == [(0, 3), (2,)]
    assert groups(column("14A", "14", "15", "14A")) == [(0, 3), (1,), (2,)]
    assert groups(column(*[7] * 3000, "007")) == [tuple(range(3000)), (3000,)]


def test_bins_periods_and_mixed_cells_are_keys():
    months = pd.PeriodIndex(["2024-01", "2024-02", None, "2024-01"], freq="M")
    for cells in pd.cut([1, 9, np.nan, 2], 2), months:
        assert groups(pd.DataFrame({"c": cells})) == [(0, 3), (1,)]
    assert groups({"c": [1, "a", pd.NA, 1]}) == [(0, 3), (1,)]


def test_a_quoted_code_is_a_text_even_among_numbers(column):
    assert selected('c in {"75001", "01000"}', column(75001, 69002, 75001)) == (0, 2)
    assert selected('c == "007"', column("007", "7")) == (0,)
    assert selected('c == "True"', column(False, True)) == (1,)
    assert selected("c >= 6", column("01", "07", "12")) == (1, 2)
    assert "holds texts" in refusal(selected, "c == 7", column("007", "7"))
    assert "holds numbers" in refusal(selected, 'c > "9"', column(8, 10))


def test_na_is_a_value_where_the_rules_or_the_file_say_so(column):
    assert selected('c == "NA"', column("EU", "NA", "N/A")) == (1,)
    assert groups(column("None", "gold", "", "None")) == [(0, 3), (1,)]
    assert groups({"c": ["NA", "null", "", "NA"]}) == [(0, 3), (1,)]


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        (("EU", "NA", "NA"), r"t.csv:3: column 'c' holds 'NA' at row 1, which the rules read as"),
        ((1, 2, "unknown", 2), r"t.csv:4: column 'c' holds 'unknown' at row 2, among numbers"),
        (("1.1", "1.10", "1.2"), r"t.csv:3: column 'c' holds '1.1' and '1.10', which are one"),
    ],
)
def test_a_doubtful_key_gets_a_warning(column, cells, words):
    with pytest.warns(dclk.DclkWarning, match=words):
        groups(column(*cells))


def test_a_near_miss_gets_a_warning(column):
    with pytest.warns(dclk.DclkWarning, match="holds 'f' at row 2, which is not the rules' 'F'"):
        assert selected('c == "F"', column("F", "M", "f")) == (0,)
    assert selected('c in {"F", "f"}', column("F", "M", "f")) == (0, 2)


@pytest.mark.parametrize(
    ("source", "cells", "words"),
    [
        ("total(9) c", (1, 2, "few"), "t.csv:4: column 'c' holds 'few' at row 2, which is not a n"),
        ("In({where c > 1}, 0)", (1, "old", 3), "t.csv:3: column 'c' holds 'old' at row 1"),
        ("In({where c > x}, 0)", (1, "old", 3), "t.csv:3: column 'c' holds 'old' at row 1"),
        ("In({where c == true}, 0)", ("TRUE", "FALSE", "so"), "row 2, which is neither true nor"),
        ("total(9) c", ("1,234", "2"), "whether the comma marks decimals or thousands"),
        ("total(9) c", ("$1", "2 €", "$3"), "has another unit"),
        ("for each g by c: In(g, 0)", ("1,23457E+15", "1,23457E+15"), "lost its last digits"),
        ('In({where c > "2024-01-01"}, 0)', ("01/02/2024", "03/04/2024"), "day or the month"),
        ('In({where c > "2024-01-01"}, 0)', (45304, 45305), "45304 at row 0, where a rule wants a"),
        ("total(9) c", (1, 2, "0x1F"), "holds '0x1F' at row 2"),
        ('In({where c > "2024-01-01"}, 0)', ("3 May 2024", "4 May 2024"), "as 2024-01-31"),
        (
            'In({where c > "2024-01-01"}, 0)',
            ("2024-03-01", "2024-03-02", "2024-02-30", "soon"),
            "t.csv:4: column 'c' holds '2024-02-30' at row 2",
        ),
    ],
)
def test_a_cell_that_cannot_be_read_is_named(column, source, cells, words):
    assert words in refusal(points, source, column(*cells))


def test_another_column_may_show_the_decimal_mark(csv):
    assert selected("c < 2", csv("price;c\n2,5 €;1,234\n3 €;7\n")) == (0,)


def test_times_are_compared_as_times(column):
    seasons = column("2024-01-10T23:30:00+01:00", "2024-07-11T00:30:00+02:00")
    assert selected('c >= "2024-07-11"', seasons) == (1,)
    assert selected('c < "2024-07-10T23:00Z"', seasons) == (0, 1)
    assert selected('c < "10:00"', column("9:30", "10:15", "08:00")) == (0, 2)


def test_a_time_of_day_equals_itself_with_or_without_seconds(column):
    times = [datetime.time(9), datetime.time(10), datetime.time(10, 0, 30), None]
    for data in {"c": times}, column("9:00:00", "10:00:00", "10:00:30"):
        assert selected('c <= "10:00"', data) == (0, 1)
        assert selected('c == "10:00"', data) == selected('c == "10:00:00"', data) == (1,)
        assert selected('c >= "10:00:30"', data) == (2,)


def test_a_category_with_its_own_order_is_not_ordered_by_letters():
    levels = ["low", "mid", "high"]
    for data in (
        pd.DataFrame({"c": pd.Categorical(levels, levels, ordered=True)}),
        pl.DataFrame({"c": pl.Series(levels, dtype=pl.Enum(levels))}),
    ):
        assert "an order of its own" in refusal(selected, 'c >= "mid"', data)
        assert selected('c in {"mid", "high"}', data) == (1, 2)
    assert selected('c > "A"', pd.DataFrame({"c": pd.Categorical(["A", "B"], ordered=True)})) == (
        1,
    )


def test_a_frames_text_is_read_as_numbers_only_for_a_rule_that_wants_them():
    assert selected("c > 9", {"c": ["10", "8,5", None]}) == (0,)
    assert selected('c > "9"', {"c": ["10", "91"]}) == (1,)
    assert "holds 'x' at row 2" in refusal(selected, "c > 1", {"c": [1, 2.5, "x"]})


def test_an_unknown_column_is_located_and_the_nearest_is_named():
    message = refusal(points, "\ntotal(9) lod", pd.DataFrame({"x": [object()], "load": [1]}))
    assert ":2:10: error: unknown column `lod`" in message
    assert "did you mean `load`?" in message


def test_ids_come_from_a_column_an_index_or_the_data(csv):
    path = csv("sku,kg\n007,1\n7,2\n8,3\n")
    frame = pd.read_csv(path, dtype={"sku": str})
    source = 'Apart("7", {where kg > 2})'
    assert points(source, path, ids="sku") == [(1, 2)]
    assert points(source, frame, ids="SKU") == [(1, 2)]
    assert points(source, frame, ids=["7", "a", "b"]) == [(0, 2)]
    assert points(source, frame.set_index("sku")) == [(1, 2)]
    assert points(source, dclk.read_data(path, "sku")) == [(1, 2)]
    assert points(source, dclk.read_data(path, columns=["kg"]), ids="sku") == [(1, 2)]
    assert "has no column 'sk'" in refusal(points, source, frame, ids="sk")


def test_data_that_was_read_earlier_cannot_drift_from_its_table(csv):
    frame = pd.DataFrame({"x": [0.5, 0.2], "c": [1.5, 2.5]})
    data = dclk.read_data(frame)
    frame["c"] = [2.5, 1.5]
    assert selected("c > 2", data) == (1,)

    data = dclk.read_data(csv("x,c\n0.5,1\n0.2,3\n"))
    os.utime(csv("x,c\n0.2,3\n0.5,1\n"), (0, 0))
    assert "has changed or gone since" in refusal(selected, "c > 2", data)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (np.ones((3, 2)), "not ndarray"),
        ({"c": [1, 2], "d": [1]}, "'d' of the data has 1 cell, but 'c' has 2"),
        ({"c": 5}, "must be a sequence"),
        ({}, "has no columns"),
        ({"c": []}, "has no rows"),
        ("absent.csv", "cannot read absent.csv"),
    ],
)
def test_what_is_no_table_is_refused(data, words):
    assert words in refusal(selected, "c > 1", data)
