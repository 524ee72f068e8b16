"""Which cells a report holds, and how it draws coordinates."""

import json
import re
from datetime import datetime, time, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs

import dclk
from dclk.review.report import cell_texts, scatter_map
from helpers import quick, refusal

X, BLOB = make_blobs([12] * 3, centers=[(0, 0), (9, 0), (0, 9)], shuffle=False, random_state=0)
SHOP = pd.DataFrame(
    {
        "sku": [f"sku-{row}" for row in range(36)],
        "width": X[:, 0].round(3) + 70_000,
        "height": X[:, 1].round(3) + 80_000,
        "shelf": [f"SHELF{row // 2}" for row in range(36)],
        "load": 410_000 + np.arange(36) % 7,
        "owner": [f"OWNER{blob}" for blob in BLOB],
        "remark": [f"REMARK{row}" for row in range(36)],
    }
)
RULES = "for each g by shelf: Together(g)\ntotal(..9999999) load"


def written(model, data, folder, **options):
    """The page's text, and the cells that its script gets."""
    model.report(data, folder / "page.html", **options)
    text = (folder / "page.html").read_text("utf-8")
    held = json.loads(re.search(r'id="data">(.*?)</script>', text)[1])
    return text, {column["name"]: column["cells"] for column in held["columns"]}


def marks(text):
    """(rows, 2), in the rows' order."""
    found = np.array(re.findall(r'x="(\S+)" y="(\S+)" data-point="(\d+)"', text), float)
    return found[found[:, 2].argsort(), :2]


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    (rules := tmp_path_factory.mktemp("shop") / "rules.dclk").write_text(RULES)
    data = dclk.read_data(SHOP, "sku", columns=["width", "height"])
    return quick("linear").fit(data, constraints=rules), data, rules


def test_by_default_it_holds_the_features_and_what_rules_read(shop, tmp_path):
    text, cells = written(*shop[:2], tmp_path)
    assert list(cells) == ["width", "height", "shelf", "load"]
    assert list(map(float, cells["width"])) == pytest.approx(SHOP["width"].tolist(), abs=1e-9)
    assert "This file holds the rows, with 4 columns" in text
    assert "for shelf = &#34;SHELF" in text
    assert not re.search("OWNER|REMARK", text)


def test_a_column_that_was_left_out_stays_out_though_a_rule_reads_it(shop, tmp_path):
    data = dclk.read_data(SHOP, "sku", ["shelf", "owner", "remark"])
    text, cells = written(quick("linear").fit(data, constraints=shop[2]), data, tmp_path)
    assert list(cells) == ["width", "height", "load"]
    assert not re.search("SHELF|OWNER|REMARK", text)


@pytest.mark.parametrize("show", ["remark,Owner", ["remark", "owner", "sku"]])
def test_show_chooses_the_columns(show, shop, tmp_path):
    text, cells = written(*shop[:2], tmp_path, show=show)
    assert cells == SHOP[["remark", "owner"]].to_dict("list")
    assert not re.search(r"SHELF|\b[78]0,?00\d\b", text)


@pytest.mark.parametrize("show", [[], "", [""]])
def test_an_empty_show_gives_no_cell_away(show, shop, tmp_path):
    text, cells = written(*shop[:2], tmp_path, show=show)
    assert not cells
    assert not re.search(r"SHELF|OWNER|REMARK|\b[78]0,?00\d\b|410,?0|4,?920,?\d{3}", text)
    assert 'class="axes"' not in text
    assert "sku-35" in text


def test_a_refits_reasons_give_no_hidden_cell_away(shop, tmp_path):
    model, data, _ = shop
    second = dclk.Edits(model).move(["sku-0"], to=int(model.labels_[12])).refit(data)
    text, _ = written(second, data, tmp_path, show=[])
    assert ("to keep Together(g) for shelf = …" in text, "SHELF" in text) == (True, False)
    assert "SHELF0" in str(second.changes_["reason"].to_pylist())


def test_a_wrong_show_is_refused(shop, tmp_path):
    model, data, _ = shop
    page = tmp_path / "page.html"
    assert "no column 'remrak'; did you mean 'remark'?\nhelp:" in refusal(
        model.report, data, page, show=["remrak"]
    )
    assert "show must be a list" in refusal(model.report, data, page, show=7)
    assert not page.exists()


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_percentages_and_truth_values_read_as_the_user_wrote_them(suffix, tmp_path):
    rates = [round(12.3 + 20 * blob, 1) for blob in BLOB]
    frame = pd.DataFrame({"rate": [f"{rate}%" for rate in rates], "paid": BLOB == 0, "x": X[:, 0]})
    frame.to_csv(tmp_path / "shop.csv", index=False)
    with pd.ExcelWriter(tmp_path / "shop.xlsx", engine="openpyxl") as writer:
        frame.assign(rate=np.round(np.divide(rates, 100), 3)).to_excel(writer, index=False)
        for cell in writer.book.active["A"][1:]:
            cell.number_format = "0.0%"
    data = dclk.read_data(tmp_path / f"shop{suffix}")
    text, cells = written(quick("linear").fit(data), data, tmp_path)
    assert (cells["rate"], cells["paid"][11:13]) == (frame["rate"].tolist(), ["true", "false"])
    assert "rate 12.3% against 42.3%" in text
    assert "rate is 32.3% in 100% against 0%" in text


def test_an_embedding_shows_no_cells(tmp_path):
    wide = np.tile(X, 60)
    model = quick("linear").fit(wide)
    assert "no named columns" in refusal(model.report, wide, tmp_path / "page.html", show=["a"])
    wide = np.tile(X, 20)
    model = quick("linear").fit(wide)
    text, cells = written(model, wide, tmp_path)
    assert (cells, "40 columns are too many numbers" in text) == ({}, True)
    text, cells = written(model, wide, tmp_path, show=["x21"])  # as descriptions call it
    assert (list(cells), "median x21 is " in text) == (["x21"], True)


def test_distances_are_no_cells(tmp_path):
    distances = cdist(X[::3], X[::3])
    model = dclk.ConstrainedKMeans(3, metric="precomputed", centers="medoid").fit(distances)
    assert not written(model, distances, tmp_path)[1]


def test_cells_read_as_the_user_would_write_them():
    table = pa.table(
        {
            "sum": [0.1 + 0.2, float("nan"), 12345678901234.0],
            "single": pa.array([0.1, None, 3], pa.float32()),
            "day": [datetime(2025, 3, 1), None, datetime(1899, 1, 2)],
            "moment": [datetime(2025, 3, 1, 8, 30, 1, 500), None, datetime(2025, 3, 1)],
            "code": ["007", "", "12,50"],
            "wait": [timedelta(hours=26), None, timedelta(0)],
            "opens": [time(8, 30), None, time(0)],
            "kind": pa.array(["tea", None, "tea"]).dictionary_encode(),
        }
    )
    found = cell_texts.cell_texts(table, np.zeros(3, np.int64), np.arange(0))
    assert found.of_row(0) == [
        *("0.3", "0.1", "2025-03-01", "2025-03-01 08:30:01"),
        *("007", "1 day, 2:00:00", "08:30:00", "tea"),
    ]
    assert found.of_row(1) == [""] * 8
    assert found.of_row(2)[:3] == ["12345678901234", "3", "1899-01-02"]
    assert [each.name for each in found.columns if each.is_number] == ["sum", "single", "code"]


def test_a_large_page_is_cut_and_says_so(shop, tmp_path, monkeypatch):
    long = SHOP.assign(remark=SHOP["remark"] + "é" * 6000)
    monkeypatch.setattr(cell_texts, "_MOST_BYTES", 30_000)
    text, cells = written(shop[0], long, tmp_path, show=["remark"])
    assert cells["remark"] == [f"{remark[:299]}…" for remark in long["remark"]]
    assert "36 cells end after 300 characters" in text

    monkeypatch.setattr("dclk.review.report.page._QUESTIONS", 1)
    monkeypatch.setattr(cell_texts, "_MOST_BYTES", 200)
    text, cells = written(shop[0], SHOP, tmp_path, show=["remark"])
    assert f"only a sample of {len(cells['remark'])} rows have their cells" in text

    monkeypatch.setattr(cell_texts, "_MOST_BYTES", 30_000)
    table = pa.table({"remark": [f"{row:0200}" for row in range(5000)]})
    found = cell_texts.cell_texts(table, np.arange(5000) % 3, np.array([17, 4999]))
    assert 250 < len(found.rows) < 300
    assert found.of_row(4999) == ["0" * 99 + "…"]


def test_places_keep_their_distances_and_north_is_up(tmp_path, monkeypatch):
    monkeypatch.delattr(scatter_map, "TSNE")
    # At 60° a degree east is half a degree north. The square lies across the date line.
    corners = np.array([[59.9, 179.8], [59.9, -179.8], [60.1, -179.8], [60.1, 179.8]])
    model = dclk.ConstrainedKMeans(2, metric="haversine", random_state=0).fit(corners)
    text, _ = written(model, corners, tmp_path)
    south_west, south_east, north_east, _ = marks(text)
    side = (south_east - south_west)[0]
    assert side > 300
    assert north_east - south_west == pytest.approx([side, -side], abs=0.5)
    assert {"179.8°", "-179.8°", "60.00°"} <= set(re.findall(r">([-\d.]+°)<", text))


def test_columns_named_as_coordinates_are_drawn_beside_other_features(tmp_path):
    stops = pd.read_csv(Path(__file__).parents[2] / "examples" / "deliveries.csv")
    stops = stops[["crates", "longitude", "latitude"]]
    drawn = marks(written(quick("linear").fit(stops), stops, tmp_path)[0])
    assert np.corrcoef(drawn[:, 0], stops["longitude"])[0, 1] > 0.9999
    assert np.corrcoef(drawn[:, 1], stops["latitude"])[0, 1] < -0.9999


@pytest.mark.parametrize(("scale", "is_even"), [(1, True), (1000, False)])
def test_two_columns_share_a_scale_only_if_they_are_alike(scale, is_even, tmp_path):
    data = X * (1, scale)
    drawn = marks(written(quick("linear").fit(data), data, tmp_path)[0])
    across, up = np.ptp(drawn, axis=0) / np.ptp(data, axis=0)
    assert (across == pytest.approx(up, rel=0.01)) == is_even
    assert np.ptp(drawn, axis=0).min() > 300
