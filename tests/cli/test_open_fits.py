"""`--clusters auto`, ranges, `--metric` and `--outliers`."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import dclk
from metric_cases import CASES, CLASSES, WITH_STRAYS


@pytest.fixture(autouse=True)
def table(dclkc):
    frame = pd.DataFrame(WITH_STRAYS, columns=["x", "y"])
    frame.to_csv("data.csv", index=False)
    kinds = [f"kind {CLASSES[row]}" if row in range(0, 60, 5) else "" for row in range(63)]
    frame.assign(kind=kinds).to_csv("kinds.csv", index=False)


def test_a_round_of_questions_needs_no_k(dclkc):
    pd.read_csv("data.csv")[:60].to_csv("data.csv", index=False)
    status, output, _ = dclkc("fit data.csv -o out.csv --model m.dclkm")
    assert status == 0
    assert "clusters: chose 3 from 2 to 20" in output
    assert dclkc("suggest m.dclkm data.csv -n 3 -o asked.csv")[0] == 0
    pd.read_csv("asked.csv").assign(answer="different").to_csv("answers.csv", index=False)
    assert "will choose the number of clusters" in dclkc("import answers.csv")[1]
    again = "fit data.csv answers.dclk -o out.csv --model m.dclkm --joint --json"
    facts = json.loads(dclkc(f"{again} --clusters 4..6")[1])
    assert facts["clusters"] in (4, 5, 6)
    assert (facts["clusters_chosen"], facts["violated"]) == (True, 0)
    assert dclk.load_model("m.dclkm").circuits_.joint is not None
    assert not json.loads(dclkc(f"{again} --clusters 4")[1])["clusters_chosen"]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("fit data.csv -o out.csv --clusters 9..5", "must rise"),
        ("fit data.csv -o out.csv --clusters 5..", "a range such as 5..30"),
        ("fit data.csv -o out.csv --clusters auto --method idec", "only --method default"),
        ("fit data.csv -o out.csv --clusters 3 --outliers --method scan", "needs --method default"),
        ("compile rules.dclk --clusters auto", "only `dclkc fit` can choose"),
        ("check rules.dclk --clusters 2..5", "only `dclkc fit` can choose"),
    ],
)
def test_wrong_calls(dclkc, line, words):
    status, _, errors = dclkc(line)
    assert status == 2
    assert words in errors


def test_outliers_pass_through_every_command(dclkc):
    Path("rules.dclk").write_text("size(20..21) all\nTogether(0, 60) confidence 0.6\n")
    fit = "fit kinds.csv rules.dclk --label-column kind --outliers -o out.csv"
    status, output, errors = dclkc(f"{fit} --model m.dclkm --report r.html")
    assert (status, errors) == (0, "")
    assert "60 rows in 3 clusters of 20 to 20 rows, and 3 outliers" in output
    written = Path("out.csv").read_text()
    assert written.splitlines()[-1] in ("62,-1,0.0,", "62,-1,0,", '62,-1,0.0,""')
    page = Path("r.html").read_text("utf-8")
    for words in ("3 outliers</a>", "no cluster</span>", "patch outliers", "<b>chosen</b>"):
        assert words in page
    assert dclkc(f"{fit} --init out.csv".replace("-o out", "-o next"))[0] == 0
    first, second = (pd.read_csv(f"{name}.csv") for name in ("out", "next"))
    pd.testing.assert_frame_equal(*(each.drop(columns="probability") for each in (first, second)))

    status, output, _ = dclkc("check rules.dclk --clusters 3 --labels out.csv")
    assert status == 0
    assert "violates 1 of 1 soft statement" in output
    facts = json.loads(dclkc("predict m.dclkm data.csv rules.dclk -o out.csv --json")[1])
    assert (facts["status"], facts["outliers"], facts["sizes"]) == (0, 3, [20, 20, 20])


def save(name, rows):
    if sparse.issparse(rows):
        sparse.save_npz(f"{name}.npz", rows)
        return f"{name}.npz"
    np.save(f"{name}.npy", rows)
    return f"{name}.npy"


@pytest.mark.parametrize("name", CASES)
def test_each_metric_goes_from_the_fit_to_new_rows(dclkc, name):
    case = CASES[name]
    data = save("fitted", case.X)
    flags = f"--metric {case.metric} --clusters auto --outliers --n-init 1"
    status, output, errors = dclkc(f"fit {data} {flags} -o out.csv --model m.dclkm --json")
    assert (status, errors) == (0, "")
    facts = json.loads(output)
    assert (facts["clusters_chosen"], facts["sizes"]) == (True, [20, 20, 20])
    assert dclk.load_model("m.dclkm").metric == case.metric
    assert dclkc(f"predict m.dclkm {save('new', case.new)} -o new.csv")[0] == 0
    fitted = pd.read_csv("out.csv")["cluster"]
    assert pd.read_csv("new.csv")["cluster"].tolist() == [*fitted[[0, 20, 40]], -1]
    assert dclkc(f"suggest m.dclkm {data} -n 3 -o asked.csv")[0] == 0


@pytest.mark.parametrize(
    ("metric", "words"),
    [
        ("manhattan", "metric must be 'auto' or"),
        ("precomputed", "the data has 63 rows and 2 columns"),
        ("haversine", "row 0 has the latitude 95"),
    ],
)
def test_data_that_the_metric_cannot_measure(dclkc, metric, words):
    pd.read_csv("data.csv").assign(x=95).to_csv("data.csv", index=False)
    status, _, errors = dclkc(f"fit data.csv --metric {metric} -o out.csv")
    assert status != 0
    assert words in errors
    assert not Path("out.csv").exists()
