"""`--clusters auto`, ranges, and `--outliers`."""

import json
from pathlib import Path

import pandas as pd
import pytest

import dclk
from tests.plain_estimator import CLASSES, WITH_STRAYS, make_default


@pytest.fixture(autouse=True)
def table(dclkc, monkeypatch):
    make_default(monkeypatch)
    frame = pd.DataFrame(WITH_STRAYS, columns=["x", "y"])
    frame.to_csv("data.csv", index=False)
    kinds = [*(f"kind {each}" for each in CLASSES[:12]), *[""] * 51]
    frame.assign(kind=kinds).to_csv("kinds.csv", index=False)


def test_a_round_of_questions_needs_no_k(dclkc):
    status, output, _ = dclkc("fit data.csv -o out.csv --model m.dclkm")
    assert status == 0
    assert "clusters: chose 3 from 2 to 21" in output
    assert dclkc("suggest m.dclkm data.csv -n 3 -o asked.csv")[0] == 0
    pd.read_csv("asked.csv").assign(answer="different").to_csv("answers.csv", index=False)
    assert "will choose the number of clusters" in dclkc("import answers.csv")[1]
    again = "fit data.csv answers.dclk -o out.csv --model m.dclkm --joint --json"
    facts = json.loads(dclkc(f"{again} --clusters 4..6")[1])
    assert (facts["clusters"], facts["clusters_chosen"], facts["violated"]) == (4, True, 0)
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
    assert Path("next.csv").read_text() == written

    status, output, _ = dclkc("check rules.dclk --clusters 3 --labels out.csv")
    assert status == 0
    assert "violates 1 of 1 soft statement" in output
    facts = json.loads(dclkc("predict m.dclkm data.csv rules.dclk -o out.csv --json")[1])
    assert (facts["status"], facts["outliers"], facts["sizes"]) == (0, 3, [20, 20, 20])
