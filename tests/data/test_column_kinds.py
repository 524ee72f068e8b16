"""Categories, dates, ids and empty cells need no flag, and a slip among them is still an error."""

import datetime
import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.datasets import make_blobs

import dclk
from dclk.core.layout import Layout
from dclk.data.columns.user_table import user_table
from dclk.data.frames import unpack
from helpers import refusal

ROWS = range(60)
FIRST = ["Ann", "Bo", "Cy", "Dee", "Eve", "Flo", "Gus", "Hal"]
CUSTOMERS = pd.DataFrame(
    {
        "email": [f"user{row}@example.org" for row in ROWS],
        "spend": [None if row == 7 else 10.5 * row for row in ROWS],
        "visits": [row % 11 for row in ROWS],
        "town": [["Lyon", "Nice", None, "Metz"][row % 4] for row in ROWS],
        "joined": pd.date_range("2024-01-01", periods=60, freq="3D"),
        "note": [f"the parcel number {row} came {row % 3} days too late" for row in ROWS],
    }
)


def beside_numbers(name, cells):
    return {name: list(cells), "x": np.random.default_rng(0).normal(size=len(cells))}


def kinds(data):
    return {column.name: column.kind for column in data.layout.columns}


def read_dates(cells, **keywords):
    data = dclk.read_data({"when": cells}, **keywords)
    return user_table(data.table, data.layout)["when"].to_pylist()


@pytest.mark.parametrize("form", ["polars", "arrow", "dict", "csv", "German csv", "parquet"])
def test_a_table_reads_alike_in_any_form(form, tmp_path):
    given = path = tmp_path / "customers"
    if form == "parquet":
        CUSTOMERS.to_parquet(path)
    elif form == "csv":
        CUSTOMERS.to_csv(path, index=False, na_rep="NA")
    elif form == "German csv":
        CUSTOMERS.to_csv(path, index=False, sep=";", decimal=",", date_format="%d.%m.%Y")
    else:
        given = {"polars": pl.from_pandas, "arrow": pa.table, "dict": dict}[form](CUSTOMERS)
    data = dclk.read_data(given)
    assert list(kinds(data).values()) == ["number", "number", "category", "date", "text"]
    assert [column.n_empty for column in data.layout.columns] == [1, 0, 15, 0, 0]
    assert data.ids == list(CUSTOMERS["email"])
    np.testing.assert_array_equal(data.X, dclk.read_data(CUSTOMERS).X)


@pytest.mark.parametrize("form", [list, np.array, pd.Series])
def test_sentences_alone_are_a_table_of_one_column(form):
    notes = CUSTOMERS["note"].tolist()
    assert (unpack(form(notes), None, None).X == dclk.read_data({"text": notes}).X).all()


def test_a_files_numbers_are_held_once(tmp_path):
    values = np.random.default_rng(0).normal(size=(5000, 10))
    values[3, 0] = np.nan
    frame = pd.DataFrame(values).add_prefix("x")
    frame.to_csv(tmp_path / "t.csv", index=False)
    before = pa.total_allocated_bytes()
    data = dclk.read_data(tmp_path / "t.csv")
    assert pa.total_allocated_bytes() - before < 1.5 * values.nbytes
    assert user_table(data.table, data.layout).to_pandas().equals(frame)


def test_the_users_table_has_types_and_no_filled_cell(tmp_path):
    CUSTOMERS.to_csv(tmp_path / "t", index=False, na_rep="N/A")
    data = dclk.read_data(tmp_path / "t")
    table = user_table(data.table, data.layout)
    assert (table["spend"][7].as_py(), table["town"][2].as_py()) == (None, None)
    assert table["joined"][1].as_py() == datetime.datetime(2024, 1, 4)


@pytest.mark.parametrize(
    ("name", "cells", "use"),
    [
        ("code", [f"{7 * row:04}" for row in ROWS], "ids"),
        ("name", [f"Mrs. {FIRST[row % 8]} van der {FIRST[row // 8]}" for row in ROWS], "ids"),
        ("who", [f"{FIRST[row % 8]} {FIRST[row // 10]}" for row in ROWS], None),
        ("sku", [*(f"A-{row}" for row in range(59)), ""], None),
        ("zip", [69001 + row % 7 for row in ROWS], "category"),
        ("postcode", [f"SW{row % 50} 1AA" for row in ROWS], None),
        ("term", ["36 months", "60 months"] * 30, "category"),
        ("topic", ["credit card or prepaid card", "loan", "debt collection"] * 20, "category"),
        ("level", pd.Categorical([1, 2, 3] * 20), "category"),
        ("title", [f"{FIRST[row % 8]} cotton shirt {row}" for row in ROWS], "text"),
        ("reply", [f"we will call {FIRST[row % 8]} back tomorrow" for row in ROWS], "text"),
        ("问题", [f"我的银行卡已经{row}天没有送到了" for row in ROWS], "text"),
        ("waited", pd.to_timedelta(list(ROWS), "h"), "number"),
        ("at", [datetime.time(row % 24, row) for row in ROWS], "date"),
        ("call", [f"{row}:{row:02}" for row in ROWS], "number"),
        ("app", [f"1.{row % 3}.10" for row in ROWS], "category"),
        ("app version", ["1.2.10", "1.3.11"] * 30, "category"),
        ("offer", ["2 for 10", "3 for 12"] * 30, "category"),
        ("OrderDate", [45322 + row for row in ROWS], "date"),
        ("spend to date", [45322.5 + 7 * row for row in ROWS], "number"),
    ],
)
def test_each_column_gets_the_use_that_its_cells_call_for(name, cells, use):
    data = dclk.read_data(pd.DataFrame({name: cells, "x": np.sin(ROWS)}))
    assert ("ids" if data.layout.id_column == name else kinds(data).get(name)) == use


def test_of_several_distinct_texts_only_one_named_so_gives_the_ids():
    frame = CUSTOMERS.assign(phone=[f"+33 6 12 {row:02}" for row in ROWS])
    assert dclk.read_data(frame).ids is None
    assert dclk.read_data(frame, ignore_columns=["email"]).layout.id_column == "phone"
    assert dclk.read_data(frame.assign(user_id=range(60))).layout.id_column == "user_id"


def test_a_table_of_numbers_alone_goes_by_row():
    table = beside_numbers("customerid", range(420, 0, -7))
    with pytest.warns(dclk.DclkWarning, match="looks like an id"):
        assert dclk.read_data(table).ids is None
    assert dclk.read_data(table | {"town": CUSTOMERS["town"]}).ids[:2] == ["420", "413"]


def test_short_texts_are_embedded_if_asked_for_or_if_there_is_nothing_else():
    titles = [f"{FIRST[row % 8]} shirt{row}" for row in ROWS]
    assert kinds(dclk.read_data({"id": list(ROWS), "title": titles})) == {"title": "text"}
    assert kinds(dclk.read_data(beside_numbers("t", titles), columns=["t"])) == {"t": "text"}
    assert "list it in --columns" in refusal(dclk.read_data, {"who": FIRST})


def test_of_many_towns_the_commonest_are_categories_unless_they_are_too_few_rows():
    towns = [f"T{number}" for number in np.random.default_rng(0).zipf(1.3, 3000)]
    data = dclk.read_data(beside_numbers("town", towns))
    assert (data.layout.columns[0].width, data.layout.columns[0].has_others) == (100, True)
    assert not dclk.read_data({"town": ["new"], "x": [0]}, layout=data.layout).X.any()
    with pytest.warns(dclk.DclkWarning, match="'town' has too many rare values"):
        dclk.read_data(beside_numbers("town", [f"T{row % 500}" for row in range(3000)]))


def test_na_is_an_empty_category_but_among_countries():
    def categories(*cells):
        return dclk.read_data({"c": [*cells] * 3}).layout.columns[0].categories

    assert categories("male", "female", "NA", "?") == ("female", "male")
    assert categories("FR", "NA", "ZA", "DE", "n/a") == ("DE", "FR", "NA", "ZA")
    assert categories("None", "Gold") == ("Gold", "None")


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        ([*map(str, range(59)), "6O"], "'6O' at row 59, which is not a number"),
        (["1", "2", "3", "two"] * 15, "'two' at row 3"),
        ([str(row) if row % 4 == 0 else "unknown" for row in ROWS], "'unknown' at row 1"),
        ([f"{row}kg" for row in ROWS], "write them in one unit"),
        ([f"CHF {row}.50" for row in ROWS], "write them in one unit"),
        (["2024-01-05", "2024-01-06", "soon"], "'soon' at row 2, which is not a date"),
        (["2024-01-05", "2024-02-30"], "'2024-02-30' at row 1"),
        (["31/01/2024", "01/31/2024"], "not a date like the others"),
        (["03/04/2024", "05/06/2024"], "whether the day or the month comes first"),
        (["03/04/24", "05/06/24"], "whether the day or the month comes first"),
        (["3 marca 2024", "4 maja 2024"], "write dates as 2024-01-31"),
        (["57:49", "3:10", "", "long"], "'long' at row 3, which is not a duration"),
    ],
    ids=range(12),
)
def test_a_slip_or_a_doubt_is_an_error_that_names_the_cell(cells, words):
    assert words in refusal(dclk.read_data, beside_numbers("c", cells))


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%dT%H:%M:%S+02:00",
        "%Y-%m-%d %H:%M:%S UTC",
        "%Y/%m/%d %H:%M",
        "%d/%m/%Y %H:%M",
        "%m/%d/%y %I:%M %p",
        "%d-%b-%y %H:%M",
        "%d %B %Y, %H:%M",
        "%b %d, %Y %I:%M%p",
    ],
)
def test_dates_are_read_as_people_write_them(spelling):
    times = [datetime.datetime(2024, 1, 31, 0, 5), datetime.datetime(1999, 9, 3, 12, 30)]
    times.append(datetime.datetime(2024, 12, 1, 21, 0))
    assert read_dates([each.strftime(spelling) for each in times]) == times


@pytest.mark.parametrize(
    "cell",
    [
        *("1. März 2024", "1er mars 2024", "1 de marzo de 2024", "01MAR24", "01/Mar/2024"),
        *("March 1st, 2024", "2024年3月1日", "45352", 45352.0, 20240301),
    ],
)
def test_new_rows_may_spell_their_dates_otherwise(cell):
    layout = dclk.read_data({"when": ["2024-01-31"]}).layout
    assert read_dates([cell, None], layout=layout) == [datetime.datetime(2024, 3, 1), None]


@pytest.mark.parametrize(
    ("name", "cells", "seconds"),
    [
        ("t", ["57:49", "1:02:03", "1:30.25", "2 days 00:00:01"], [3469, 3723, 90.25, 172801]),
        ("hours worked", ["37:30", "8:00"], [135000, 28800]),
        ("duration", ["0:45", "12:00"], [45, 720]),
    ],
)
def test_durations_are_read_from_text(name, cells, seconds):
    assert dclk.read_data({name: cells}).X[:, 0] * 86400 == pytest.approx(seconds)


def test_months_clocks_and_zones():
    assert read_dates(["2024-03", "May 2024"]) == [datetime.datetime(2024, m, 1) for m in (3, 5)]
    assert read_dates(["9:30", "", "1:05 PM"]) == [datetime.time(9, 30), None, datetime.time(13, 5)]
    paris = pd.Series(pd.to_datetime(["2024-01-01 09:00", "2024-07-01 09:00"]))
    assert [each.hour for each in read_dates(paris.dt.tz_localize("Europe/Paris"))] == [9, 9]


@pytest.mark.parametrize(("first", "month"), [("31/01/2024", 4), ("01/31/2024", 3)])
def test_new_rows_keep_the_order_of_day_and_month(first, month):
    layout = dclk.read_data({"when": [first]}).layout
    assert read_dates(["03/04/2024"], layout=layout)[0].month == month


def test_a_date_has_the_cycles_that_matter():
    days = np.random.default_rng(0).uniform(0, 1100, 600)
    when = pd.Timestamp("2021-01-04") + pd.to_timedelta(days, "D")

    def cycles(when, other):
        return dclk.read_data({"when": when, "x": other}).layout.columns[0].cycles

    assert cycles(when, days) == ()
    assert cycles(when, when.day_of_week >= 5) == ("weekday",)
    assert cycles(when, np.cos(days / 58.13)) == ("season",)
    assert cycles(when.normalize() + pd.to_timedelta(9 + days % 3, "h"), days) == ("hour",)


def test_an_empty_cell_takes_after_similar_rows_also_later():
    X, _ = make_blobs(300, centers=[[0, 0, 9], [9, 9, 0], [18, 0, 0]], random_state=0)
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    holed = frame.assign(b=frame["b"].mask(frame.index % 5 == 0))
    data = dclk.read_data(holed)
    assert np.abs(data.X - X).max() < 4 < np.abs(dclk.read_data(holed, missing="mean").X - X).max()
    stored = Layout.from_json(data.layout.to_json())
    np.testing.assert_allclose(dclk.read_data(holed[:1], layout=stored).X, data.X[:1])
    assert np.abs(dclk.read_data(holed, layout=dclk.read_data(frame).layout).X - X).max() < 4
    for keywords in ({}, {"layout": stored}):
        assert "'b' has no value at row 0" in refusal(
            dclk.read_data, holed, missing="error", **keywords
        )


def test_an_earlier_result_is_neither_a_feature_nor_the_ids():
    text = "x,cluster,probability,name\n" + "".join(f"{r}.5,{r},0.{r},n{r}\n" for r in range(9))
    data = dclk.read_data(pd.read_csv(io.StringIO(text)))
    assert (data.layout.features, data.ids) == (["x"], None)


def test_a_row_with_no_value_gets_no_confident_cluster():
    X, _ = make_blobs(60, centers=[[-9, -9], [0, 0], [9, 9]], random_state=0)
    X[5] = np.nan  # whose filled cells lie in the middle cluster
    frame = pd.DataFrame(X, columns=["x", "y"])
    model = dclk.ConstrainedClustering(3, random_state=0).fit(frame)
    assert np.flatnonzero(model.probabilities_ < 0.5).tolist() == [5]
    assert model.predict_proba(frame).max(1) == pytest.approx(model.probabilities_, abs=1e-5)
    assert model.predict(frame[5:6]) == model.labels_[5]
    assert len(model.describe(frame)) == 3
    k_means = dclk.ConstrainedKMeans(3, n_init=1, n_swaps=0, random_state=0)
    with pytest.warns(dclk.DclkWarning, match="leaves them out"):
        assert k_means.fit(frame.assign(plan=["free", "paid"] * 30)).probabilities_[5] < 0.5
