"""`-o labels.xlsx`, and the commands that read workbooks."""

import datetime as dt
import json
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.datasets import make_blobs

import dclk
from dclk.data.labels import read_cluster_names, read_init
from dclk.data.provenance import LABELS
from dclk.data.results.saving import write_table
from helpers import refusal
from workbook_files import sheet_rows, sort_and_save, write_workbook

X, CLASSES = make_blobs(30, centers=[(0, 0), (12, 0), (6, 12)], random_state=1)
X = X.round(3)
POINTS = [["x", "y"], *X.tolist()]
QUICK = "--method kmeans --clusters 3"
RISKY = ["=1+1", "'=x", "+33 1", "@me", "007", "1e5", "http://a.b", "{=A1}", "<r>a</r>", " a\nb "]


def with_columns(rows, **columns):
    added = zip(*([name.replace("_", " "), *cells] for name, cells in columns.items()), strict=True)
    return [[*row, *more] for row, more in zip(rows, added, strict=True)]


def column(path, name):
    header, *rows = sheet_rows(path)
    return [row[header.index(name)] for row in rows]


def fit(dclkc, line):
    status, output, errors = dclkc(f"fit {line} {QUICK}")
    assert status == 0, errors
    return output


def test_numbers_keep_their_format(dclkc):
    shares = [row % 7 / 100 for row in range(30)]
    rows = [[None, *row] for row in with_columns(POINTS, share=shares)]
    book = openpyxl.load_workbook(write_workbook("t.xlsx", rows))
    for row in book.active.iter_rows(min_row=2):
        row[2].number_format = '#,##0.00 "€"'
        row[3].number_format = "0%"
    book.save("t.xlsx")
    table = pd.DataFrame(X, columns=["x", "y"]).assign(share=[f"{each:.0%}" for each in shares])
    table.to_csv("t.csv", index=False)
    for name, of_y in [("t.xlsx", '#,##0.00 "€"'), ("t.csv", "General")]:
        fit(dclkc, f"{name} -o out.xlsx")
        formats = [cell.number_format for cell in openpyxl.load_workbook("out.xlsx").active[3]]
        assert formats[:4] == ["General", of_y, "0%", "General"]
        assert column("out.xlsx", "share") == shares
    table.assign(day="31.01.2024", call="57:49").to_csv("t.csv", index=False)
    fit(dclkc, "t.csv --columns x,day,call -o out.xlsx")
    day, call = openpyxl.load_workbook("out.xlsx").active[3][3:5]
    assert (day.number_format, call.value) == ("yyyy-mm-dd", "57:49")


def test_the_users_table_comes_back_as_it_was(dclkc):
    rows = with_columns(
        POINTS,
        id=[f"t-{row}" for row in range(30)],
        note=[*RISKY, 12, True, *[None] * 18],
        day=[dt.datetime(2024, 1, 1 + row, row % 2) for row in range(30)],
        stored=[f"{row % 3}.5" for row in range(30)],
    )
    rows[3][0] = None
    rows[4][1] = "n/a"
    book = openpyxl.load_workbook(write_workbook("t.xlsx", [["Tickets"], [], *rows]))
    for cell in book.active["D"][3:13]:
        cell.data_type = "s"
    book.save("t.xlsx")
    fit(dclkc, "t.xlsx --ignore-columns note,day -o out.xlsx")
    fit(dclkc, "t.xlsx --ignore-columns note,day -o out.csv")

    written = sheet_rows("out.xlsx")
    assert [row[:-2] for row in written] == rows
    assert [row[-2:] for row in written[1:]] == pd.read_csv("out.csv").iloc[:, 1:].values.tolist()
    sheet = openpyxl.load_workbook("out.xlsx").active
    assert {(cell.data_type, cell.hyperlink) for cell in sheet["D"][:11]} == {("s", None)}
    assert (sheet.freeze_panes, sheet.auto_filter.ref) == ("A2", "A1:H31")
    assert sheet.column_dimensions["E"].width > len("2024-01-01 01:00:00")


def test_a_text_files_cells_get_the_types_that_they_show(dclkc):
    lines = [f"00{n};{x};{y};{n % 2};0{n % 3};2024-01-{n + 1:02}" for n, (x, y) in enumerate(X)]
    text = "\n".join(["id;x;y;label;zip;day", *lines]).replace(".", ",")
    Path("t.csv").write_text(text)
    fit(dclkc, "t.csv --decimal comma --ignore-columns label,zip -o out.xlsx")
    assert sheet_rows("out.xlsx")[2][:6] == ["001", *X[1], 1, "01", dt.datetime(2024, 1, 2)]


def test_a_text_files_words_and_long_ids_are_not_tidied(dclkc):
    kinds = ["Tea", "tea.", "jam", "none", "jam"] * 6
    ids = [str(10**17 + 7 * row) for row in range(30)]
    pd.DataFrame({"id": ids, "x": X[:, 0], "kind": kinds, "paid": X[:, 1] > 1}).to_csv(
        "t.csv", index=False
    )
    fit(dclkc, "t.csv -o out.xlsx")
    assert (column("out.xlsx", "id"), column("out.xlsx", "kind")) == (ids, kinds)
    assert set(map(type, column("out.xlsx", "paid"))) == {bool}


def test_labels_from_formulas_need_their_values(dclkc):
    write_workbook("t.xlsx", with_columns(POINTS, kind=["tea", "=A3>0", *[None] * 28]))
    errors = dclkc(f"fit t.xlsx --label-column kind {QUICK} -o out.csv")[2]
    assert "t.xlsx[Data]:3: column 'kind' has a formula without a value" in errors


def test_what_a_sheet_has_no_type_for_is_kept_as_text(tmp_path):
    noon = dt.datetime(2024, 1, 1, 12)
    columns = {
        "long": (pa.array([2**63 - 1, 5]), [str(2**63 - 1), "5"]),
        "exact": (pa.array([0.1 + 0.2, 10.0**14]), [0.1 + 0.2, 10**14]),
        "narrow": (pa.array([0.1, None], pa.float32()), [0.1, None]),
        "endless": (pa.array([np.nan, -np.inf]), [None, "-inf"]),
        "money": (pa.array([Decimal("1.50"), None]), [1.5, None]),
        "list": (pa.array([[1.5, 2], None]), ["[1.5, 2.0]", None]),
        "old": (pa.array([dt.date(1850, 1, 2), noon.date()]), ["1850-01-02", noon.replace(hour=0)]),
        "zoned": (
            pa.array([noon, None], pa.timestamp("ns", "+02:00")),
            [noon.replace(hour=14), None],
        ),
        "clock": (pa.array([dt.time(9, 30), None]), [dt.time(9, 30), None]),
        "spent": (pa.array([dt.timedelta(hours=30), None]), [dt.timedelta(hours=30), None]),
    }
    write_table(tmp_path / "t.xlsx", pa.table({n: c for n, (c, _) in columns.items()}), LABELS)
    for name, (_, expected) in columns.items():
        assert column(tmp_path / "t.xlsx", name) == expected


@pytest.mark.parametrize(
    ("own", "flags", "header"),
    [
        ({}, "", ["row", "cluster", "probability"]),
        ({"code": range(900, 870, -1)}, "--id-column code", ["code", "cluster", "probability"]),
        (
            {"row": [0, 1] * 15},
            "--ignore-columns row",
            ["row", "data row", "cluster", "probability"],
        ),
        (
            {"cluster": [0, 1] * 15, "name": ["Ann", "Bo"] * 15, "probability": [0.5] * 30},
            "--columns x,y",
            ["previous cluster", "name", "probability", "row", "cluster", "cluster probability"],
        ),
        (
            {"key": [*RISKY[1:-1], *range(100, 122)]},
            "--id-column key",
            ["key", "cluster", "probability"],
        ),
        (
            {"cluster": range(900, 870, -1)},
            "--id-column cluster",
            ["previous cluster", "cluster", "probability"],
        ),
    ],
)
def test_the_result_is_read_back_after_it_was_sorted(dclkc, own, flags, header):
    write_workbook("t.xlsx", with_columns(POINTS, **own) if own else POINTS)
    fit(dclkc, f"t.xlsx {flags} -o out.xlsx")
    assert sheet_rows("out.xlsx")[0] == ["x", "y", *header]
    for name, cells in zip(header, own.values(), strict=False):
        assert column("out.xlsx", name) == list(cells)
    first = column("out.xlsx", "cluster")
    sort_and_save("out.xlsx", "y")

    fit(dclkc, f"t.xlsx {flags} --init out.xlsx --seed 3 -o next.xlsx")
    assert column("next.xlsx", "cluster") == first
    rows = ", ".join(str(row) for row in range(30) if first[row] == 1)
    Path("r.dclk").write_text(f"clusters 3\nIn({{{rows}}}, 1)")
    data = f"--data t.xlsx {flags}" * ("--id-column" in flags)
    status, output, errors = dclkc(f"check r.dclk --labels out.xlsx {data}")
    assert (status, errors, "violates none" in output) == (0, "", True)


def test_a_result_can_itself_be_fitted_and_imported(dclkc):
    names = np.array(["tea", "jam", "oil"])[CLASSES].tolist()
    write_workbook("t.ods", with_columns(POINTS, kind=[*names[:12], *[None] * 18]))
    fit(dclkc, "t.ods --label-column kind -o out.xlsx")
    assert column("out.xlsx", "name") == names
    sort_and_save("out.xlsx", "y")
    clusters = column("out.xlsx", "cluster")
    assert read_cluster_names("out.xlsx") == dict(
        zip(clusters, column("out.xlsx", "name"), strict=True)
    )

    data = dclk.read_data("out.xlsx", ignore_columns=["kind"])
    assert (data.layout.features, data.ids) == (["x", "y"], None)
    assert read_init("out.xlsx", None, 30, table=data.table).tolist() == clusters
    fit(dclkc, "out.xlsx --ignore-columns kind -o next.xlsx")
    assert column("next.xlsx", "previous cluster") == clusters
    assert dclk.read_data("next.xlsx", ignore_columns=["kind"]).layout.features == ["x", "y"]

    circuits = dclk.compile(dclk.import_constraints("out.xlsx", label_column="name"), 3)
    assert circuits.satisfied([circuits.named_clusters[name] for name in names]).all()


def test_an_array_gives_its_rows_or_ids(dclkc):
    np.save("x.npy", X)
    fit(dclkc, "x.npy -o out.xlsx --model m.dclkm")
    assert sheet_rows("out.xlsx")[0] == ["row", "cluster", "probability"]
    ids = [f"t-{row}" for row in range(30)]
    write_workbook("ids.xlsx", {"A": [["id"], *zip(ids)], "B": list(zip(ids[::-1]))})
    assert (
        dclkc("predict m.dclkm x.npy --ids ids.xlsx --sheet A --id-column id -o new.xlsx")[0] == 0
    )
    assert (column("new.xlsx", "id"), column("new.xlsx", "cluster")) == (
        ids,
        column("out.xlsx", "cluster"),
    )
    assert dclkc("predict m.dclkm x.npy --ids ids.xlsx --sheet B -o new.xlsx")[0] == 0
    assert column("new.xlsx", "id") == ids[::-1]


def test_only_an_untouched_result_is_replaced(dclkc):
    write_workbook("t.xlsx", POINTS)
    fit(dclkc, "t.xlsx -o out.xlsx --model m.dclkm")
    content = Path("out.xlsx").read_bytes()
    fit(dclkc, "t.xlsx -o out.xlsx")
    assert Path("out.xlsx").read_bytes() == content
    assert "someone's work" in dclkc("suggest m.dclkm t.xlsx -o out.xlsx")[2]
    openpyxl.load_workbook("out.xlsx").save("out.xlsx")
    assert "someone's work" in dclkc(f"fit t.xlsx {QUICK} -o out.xlsx")[2]
    fit(dclkc, "t.xlsx -o out.xlsx --force")
    assert Path("out.xlsx").read_bytes() == content


def test_what_a_sheet_cannot_hold_is_refused_before_the_fit(dclkc, monkeypatch):
    monkeypatch.setattr(dclk.ConstrainedKMeans, "fit", None)
    pd.DataFrame({"x": X[:, 0], "note": ["a" * 40_000, *[""] * 29]}).to_parquet("t.parquet")
    errors = dclkc(f"fit t.parquet --columns x {QUICK} -o out.xlsx")[2]
    assert "column 'note' has 40,000 characters in row 0" in errors
    np.save("x.npy", np.zeros(2**20, np.uint8))
    assert "a sheet holds 1,048,575" in dclkc(f"fit x.npy {QUICK} -o out.xlsx")[2]
    assert "name it .xlsx or .csv" in refusal(write_table, "t.ods", pa.table({"a": [1]}), LABELS)


def test_weights_and_rules_come_from_the_named_sheet(dclkc):
    rows = with_columns(POINTS, w=[1.125] * 30, z=["0,5", "1,5"] * 15)
    write_workbook("t.xlsx", {"Old": POINTS, "New": rows})
    plain, weighted = (
        json.loads(fit(dclkc, f"t.xlsx --sheet New {flag} w -o out.csv --json"))["inertia"]
        for flag in ("--ignore-columns", "--weight-column")
    )
    assert weighted == pytest.approx(1.125 * plain)
    Path("r.dclk").write_text("clusters 3\ntotal(..12) w")
    assert "--sheet" in dclkc("check r.dclk --data t.xlsx")[2]
    assert dclkc("compile r.dclk --data t.xlsx --sheet New -o r.dclkc")[0] == 0
    assert dclk.load("r.dclkc").satisfied(CLASSES).all()
    assert not dclk.load("r.dclkc").satisfied([0] * 11 + [1] * 10 + [2] * 9).any()


def test_questions_are_answered_in_a_workbook(dclkc):
    ids = [f"'=t{row}" for row in range(30)]
    write_workbook("t.xlsx", with_columns(POINTS, id=ids))
    fit(dclkc, "t.xlsx -o out.csv --model m.dclkm")
    assert dclkc("suggest m.dclkm t.xlsx -n 3 --show x -o q.xlsx")[0] == 0
    header, (a, b, _, shown, _), *_ = sheet_rows("q.xlsx")
    assert (header, shown) == (["id_a", "id_b", "answer", "x_a", "x_b"], str(X[ids.index(a), 0]))
    book = openpyxl.load_workbook("q.xlsx")
    book.active["C2"] = "same"
    book.active["C3"] = False
    book.save("q.xlsx")
    assert "1 must-link, 1 cannot-link" in dclkc("import q.xlsx")[1]
    assert f'Together("{a}", "{b}")' in Path("q.dclk").read_text()
    assert dclkc("suggest m.dclkm t.xlsx -n 3 --asked q.xlsx -o more.xlsx")[0] == 0
    assert [a, b] not in [row[:2] for row in sheet_rows("more.xlsx")]
