"""`fit --label-column`, the column `name`, and `predict` under rules."""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs

import dclk

X, CLASSES = make_blobs(60, centers=[(0, 0), (12, 0), (6, 12)], random_state=1)
NAMES = np.array(["=1+1", "<b>jam</b>", 'oil, "extra"'], object)[CLASSES]
GUARDED = [f"'{name}" if name.startswith("=") else name for name in NAMES]
IDS = [f"item {row}" for row in range(60)]
QUICK = "--method discriminative --n-steps 30 --n-init 2 --enforce"
FIT = f"fit shop.csv --id-column name --label-column kind {QUICK}"


@pytest.fixture(autouse=True)
def table(dclkc):
    kinds = [*NAMES[:12], "unsure", "-1", "-1", *[""] * 45]
    table = pd.DataFrame({"name": IDS, "x": X[:, 0], "kind": kinds, "y": X[:, 1]})
    table.to_csv("shop.csv", index=False)
    return table


def test_a_label_column_names_the_clusters_in_every_output(dclkc):
    status, output, errors = dclkc(f"{FIT} -o out.csv --model m.dclkm --report r.html")
    assert (status, errors) == (0, "")
    assert "column 'kind' has 12 of 60 rows" in output
    assert "taken as unknown: 'unsure' (1 row), '-1' (2 rows)" in output
    written = pd.read_csv("out.csv")
    assert list(written) == ["id", "cluster", "probability", "name"]
    assert written["name"].tolist() == GUARDED
    assert dclk.load_model("m.dclkm").layout_.features == ["x", "y"]
    page = Path("r.html").read_text("utf-8")
    assert "&lt;b&gt;jam" in page
    assert "<b>jam" not in page
    assert dclkc("predict m.dclkm shop.csv -o new.csv")[0] == 0
    assert pd.read_csv("new.csv")["name"].tolist() == GUARDED


def test_an_import_names_the_clusters_too(dclkc):
    dclkc(f"{FIT} -o direct.csv")
    dclkc("import shop.csv --id-column name --label-column kind --clusters 3 -o rules.dclk")
    dclkc(f"fit shop.csv rules.dclk --id-column name --ignore-columns kind {QUICK} -o long.csv")
    assert pd.read_csv("direct.csv")["name"].tolist() == GUARDED
    assert pd.read_csv("long.csv")["name"].tolist() == GUARDED


def test_check_reads_a_name_as_the_labels_do(dclkc):
    rows = [f"{row},{cluster},1,{name}" for row, (cluster, name) in enumerate(["2a", "0b", "2a"])]
    Path("out.csv").write_text("\n".join(["row,cluster,probability,name", *rows]))

    def check(rules, k=3):
        Path("r.dclk").write_text(rules)
        return dclkc(f"check r.dclk --clusters {k} --labels out.csv")

    assert check('names "a", "b", "none"\nIn({0, 2}, "a")\nsize(0) all in "none"')[0] == 0
    assert "violates 1 of 1" in check('names "b"\nIn(0, "b") or In(1, 2)')[1]
    assert 'out.csv has no cluster named "d"' in check('names "c", "d"\nIn(0, "c")')[2]


def test_imported_labels_check_a_clustering_without_names(dclkc):
    Path("known.csv").write_text("label\na\nb\na\n")
    dclkc("import known.csv --clusters 3")
    for clusters, status in (("2\n0\n2\n", 0), ("2\n2\n2\n", 1)):
        Path("out.txt").write_text(clusters)
        assert dclkc("check known.dclk --labels out.txt")[0] == status


@pytest.mark.parametrize("rows", ["--id-column name", "--ignore-columns name"])
def test_named_labels_are_read_and_replaced_until_someone_corrects_one(dclkc, rows):
    fit = f"fit shop.csv {rows} --label-column kind {QUICK}"
    dclkc(f"{fit} -o out.csv")
    first = pd.read_csv("out.csv")
    assert dclkc(f"{fit} --init out.csv --seed 5 -o next.csv")[0] == 0
    assert pd.read_csv("next.csv")["cluster"].equals(first["cluster"])
    a, b = np.flatnonzero(CLASSES == 0)[:2]
    by_id = rows.startswith("--id")
    Path("r.dclk").write_text(f'Apart("item {a}", "item {b}")' if by_id else f"Apart({a}, {b})")
    _, output, _ = dclkc(f"check r.dclk --clusters 3 --labels out.csv {rows * by_id}")
    assert "violates 1 of 1 hard statement" in output

    assert dclkc(f"{fit} -o out.csv")[0] == 0
    Path("out.csv").write_text(Path("out.csv").read_text().replace("<b>jam</b>", "tea", 1))
    assert "someone's work" in dclkc(f"{fit} -o out.csv")[2]


def test_unknown_values_can_be_chosen_and_an_array_takes_labels_from_its_ids(dclkc, table):
    np.save("data.npy", X)
    table["kind"] = [*np.where(CLASSES[:12] == 0, "-1", "1"), *["?"] * 48]
    table.to_csv("rows.csv", index=False)
    line = f"fit data.npy --ids rows.csv --id-column name --label-column kind --unknown ? {QUICK}"
    facts = json.loads(dclkc(f"{line} -o out.csv --json")[1])
    assert sorted(facts["names"]) == sorted(facts["classes"]) == ["-1", "1"]
    assert facts["unknown"] == {"?": 48}


def test_joint_rules_take_their_k_from_the_classes(dclkc):
    Path("r.dclk").write_text('Together("item 20", "item 21")')
    status, output, _ = dclkc(f"{FIT} r.dclk --joint -o out.csv")
    assert status == 0
    assert "3 clusters" in output
    assert "joint: " in output


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        (f"{FIT} --clusters 2", 1, "3 classes, too many for 2 clusters"),
        (f"{FIT} --columns x,kind", 1, "both left out and clustered on"),
        ("fit shop.csv --label-column kinds", 1, "did you mean 'kind'"),
        ("fit shop.csv --label-column kind,name", 1, "not the name of one column"),
        ("fit data.npy --label-column kind", 1, "--ids TABLE --id-column NAME"),
        (f"fit data.npy --ids {os.devnull} --id-column a --label-column b", 1, "as a file"),
        ("fit shop.csv --label-column kind --id-column kind", 2, "different columns"),
        ("fit shop.csv --clusters 3 --unknown x", 2, "needs --label-column"),
    ],
)
def test_a_bad_label_column_is_refused(dclkc, line, status, words):
    np.save("data.npy", X)
    found, _, errors = dclkc(f"{line} -o out.csv")
    assert found == status
    assert words in errors
    assert not Path("out.csv").exists()


def test_predict_enforces_rules_about_the_new_rows(dclkc, table):
    dclkc(f"{FIT} -o out.csv --model m.dclkm")
    table[:29:-1].drop(columns="kind").to_csv("new.csv", index=False)
    a, b = (IDS[row] for row in np.flatnonzero(CLASSES == 0)[-2:])
    Path("new.dclk").write_text(f'Apart("{a}", "{b}")')
    facts = json.loads(dclkc("predict m.dclkm new.csv -o ruled.csv new.dclk --json")[1])
    assert (facts["statements"], facts["violated"]) == (1, 0)
    ruled = pd.read_csv("ruled.csv", index_col="id").loc[[a, b]]
    assert ruled["name"].nunique() == 2
    assert ruled["probability"].min() < 0.5 < ruled["probability"].max()
    assert "also an input" in dclkc("predict m.dclkm new.csv new.dclk -o new.dclk")[2]
