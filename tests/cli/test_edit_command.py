"""`dclkc edit`, `fit --init` with edits, `--changes`, and the report's next command."""

import json
import shlex
from functools import partial
from pathlib import Path

import pandas as pd
import pytest

import dclk
from dclk.cli.main import main
from edit_cases import members, table

FIT = "fit data.csv --metric euclidean --n-init 1"


@pytest.fixture
def commands(dclkc, monkeypatch):
    """Those that the reports were given. The folder holds data.csv."""
    table().assign(load=2).to_csv("data.csv", index=False)
    given = []
    monkeypatch.setattr("dclk.review.report.page.write_report", lambda *a: given.append(a[-1]))
    return given


def _shell(line):
    for command in line.split(" && "):
        assert main(shlex.split(command)[1:]) == 0


def _clusters(path):
    read = partial(pd.read_excel, engine="openpyxl") if path.endswith(".xlsx") else pd.read_csv
    return read(path)["cluster"].tolist()


def test_the_reports_command_gives_pythons_labels_round_after_round(commands):
    Path("my rules.dclk").write_text("total(..120) load")
    _shell(f"dclkc {FIT} 'my rules.dclk' --clusters 5 -o out.xlsx --report r.html --model m.dclkm")
    assert commands[0] == (
        "dclkc fit data.csv 'my rules.dclk' edits.dclk --metric euclidean --n-init 1 --init "
        "out.xlsx -o out2.xlsx --changes changes.csv --report r2.html --model m2.dclkm"
    )
    data = pd.read_csv("data.csv")
    first = dclk.load_model("m.dclkm")
    edits = dclk.Edits(first).move(members(first, 0)[:2], 3).merge(1, 2).rename(4, "=last")
    edits.save("edits.dclk")
    second = edits.refit(data)
    _shell(commands[0])
    assert _clusters("out2.xlsx") == second.labels_.tolist()
    assert pd.read_csv("changes.csv")["reason"].tolist() == second.changes_["reason"].to_pylist()

    assert "'my rules.dclk' edits2.dclk" in commands[1]
    assert "--init out2.xlsx -o out3.xlsx --changes changes3.csv --report r3.html" in commands[1]
    edits = dclk.Edits(second).split(1).lock(3)
    edits.save("edits2.dclk")
    _shell(commands[1])
    assert _clusters("out3.xlsx") == edits.refit(data).labels_.tolist()
    assert dclk.load_model("m3.dclkm").cluster_names_[2] == "=last"


def test_labels_that_went_to_standard_output_are_made_again(commands, dclkc):
    dclkc(f"{FIT} --clusters 4..5 -o - --report r.html")
    again, refit = commands[0].split(" && ")
    assert again == "dclkc fit data.csv --clusters 4..5 --metric euclidean --n-init 1 -o labels.csv"
    assert "--init labels.csv -o labels2.csv" in refit
    assert "--clusters" not in refit


def test_edit_writes_what_python_does_and_its_command_keeps_the_models_rules(commands, dclkc):
    Path("rules.dclk").write_text("total(..50) load")
    dclkc(f"{FIT} rules.dclk --clusters 5 --method kmeans -o labels.csv --model m.dclkm")
    model = dclk.load_model("m.dclkm")
    a, b, c = (f"t-{row}" for row in members(model, 0)[:3])
    flags = f"--move {a},{b}=1 --split 2=3 --rename 4=last --lock last --different {a},{c}"
    status, out, _ = dclkc(f"edit m.dclkm data.csv {flags} -o edits.dclk --json")
    edits = dclk.Edits(model).move([a, b], 1).split(2, 3).rename(4, "last").lock(4)
    source = edits.answer(a, c, False).source
    assert (status, Path("edits.dclk").read_text().split("\n")[1:]) == (0, source.split("\n")[1:])

    facts = json.loads(dclkc(json.loads(out)["next"].removeprefix("dclkc ") + " --json")[1])
    assert _clusters("labels2.csv") == edits.refit(pd.read_csv("data.csv")).labels_.tolist()
    assert (facts["reasons"]["moved"], facts["reasons"]["to keep"]) == (2, 1)
    assert facts["changed"] == len(pd.read_csv(facts["changes"]))

    Path("more.dclk").write_text("total(..60) load")
    error = dclkc("fit data.csv more.dclk edits.dclk --init m.dclkm -o other.csv")[2]
    assert "without 'rules.dclk'" in error

    assert dclkc("edit m.dclkm data.csv --from edits.dclk --unlock 4 -o edits.dclk")[0] == 0
    assert repr(dclk.Edits.load(model, "edits.dclk")) == repr(edits.unlock(4))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--move t-999=1", '--move t-999=1: the model has no row with the id "t-999"'),
        ("--merge 1,9", 'the model has no cluster "9"'),
        ("--move t-1", "not of the form ROWS=CLUSTER"),
        ("--move t-0=1", "the edits contradict the rules"),
    ],
)
def test_a_bad_edit_writes_nothing(commands, dclkc, flags, message):
    Path("rules.dclk").write_text('In("t-0", 0)')
    dclkc(f"{FIT} rules.dclk --clusters 5 --method kmeans -o labels.csv --model m.dclkm")
    status, _, error = dclkc(f"edit m.dclkm data.csv {flags} -o edits.dclk")
    assert (status, message in error, Path("edits.dclk").exists()) == (1, True, False)


def test_the_first_command_may_keep_its_clusters_and_the_summary_counts(commands, dclkc):
    dclkc(f"{FIT} --clusters 5 -o labels.csv --model m.dclkm")
    dclkc("edit m.dclkm data.csv --merge 0,1 --rename 2=middle -o edits.dclk")
    out = dclkc(f"{FIT} edits.dclk --clusters 5 --init labels.csv -o labels2.csv")[1]
    assert "24 rows changed cluster: 24 merged; cluster 4 is now 1\n" in out

    with Path("edits.dclk").open("a") as file:
        file.write("# mine\n")
    assert "someone's work" in dclkc("edit m.dclkm data.csv --lock 0 -o edits.dclk")[2]

    # Without edits, a start is no constraint, and keeps its names.
    labels = pd.read_csv("labels2.csv")
    labels.loc[labels.index[labels["cluster"] == 1][0], ["cluster", "name"]] = 2, "middle"
    labels.to_csv("start.csv", index=False)
    dclkc(f"{FIT} --init start.csv -o labels3.csv --changes changes.csv")
    assert "middle" in set(pd.read_csv("labels3.csv")["name"])
    assert "the new fit prefers this cluster" in set(pd.read_csv("changes.csv")["reason"])
    assert dclkc(f"{FIT} --init m.dclkm -o labels4.csv --changes changes.csv")[0] == 0
    assert _clusters("labels4.csv") == _clusters("labels.csv")
    assert "--changes needs --init" in dclkc(f"{FIT} -o labels5.csv --changes changes.csv")[2]


def test_row_numbers_are_not_applied_to_a_sorted_workbook(dclkc):
    table().drop(columns="id").to_excel("data.xlsx", index=False)
    dclkc("fit data.xlsx --clusters 5 --n-init 1 -o out.xlsx --model m.dclkm")
    assert "-o labels.xlsx" in dclkc("edit m.dclkm data.xlsx --move 0=1 -o edits.dclk")[1]
    assert dclkc("fit out.xlsx edits.dclk --init out.xlsx -o out2.csv")[0] == 0
    result = pd.read_excel("out.xlsx", engine="openpyxl")
    result.sort_values("x").to_excel("sorted.xlsx", index=False)
    for start in ("out.xlsx", "sorted.xlsx", "out2.csv"):
        assert "in that order" in dclkc(f"fit sorted.xlsx edits.dclk --init {start} -o 3.csv")[2]
    assert dclkc("fit data.xlsx edits.dclk --init sorted.xlsx -o 3.csv")[0] == 0
    assert "clustered afresh" in dclkc("fit data.xlsx edits.dclk --n-init 1 -o out3.csv")[2]
