"""Rules over columns, and classes of labels, in the report and in the questions."""

import json
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs

import dclk
from dclk.review.bounds import read_bounds
from dclk.review.doubts import misplaced_rows
from dclk.review.questions.knowledge import Knowledge
from dclk.review.report.findings import examine, strongly_doubted
from helpers import quick

# Row i is in blob i // 30.
X, Y = make_blobs([30] * 3, centers=[(0, 0), (12, 0), (0, 12)], shuffle=False, random_state=0)
TABLE = pd.DataFrame({"load": 0.1 * (Y + 1), "<b>": np.where(np.arange(90) % 3, "<i>", "m")})
CLASSES = "group a = {0..19, 40}\ngroup b = {30..39}\ngroup c = {60..79}\n"
WRONG_LABEL = {
    "pinned": CLASSES + 'names "a", "b", "c"\nIn(a, "a")\nIn(b, "b")\nIn(c, "c")',
    "loose": CLASSES + "Together(a)\nTogether(b)\nTogether(c)\nApart(a, b, c)",
    "apart": CLASSES + "Apart(a, b, c)",
}


def readings(text, labels, k=3):
    circuits = dclk.compile(text, k, data=TABLE, check=False)
    return read_bounds(circuits, circuits.satisfied(labels), labels)


def values(bounded):
    return [reading.value + "!" * reading.outside for reading in bounded.readings]


def test_each_clusters_value_stands_beside_the_bounds():
    labels = Y.copy()
    labels[0] = -1
    text = """size(30) all
        total(..6) load
        share(33%..) {where `<b>` == "m"} of {0..59}
        mean(0.1..0.25) load in 2
        size(1..) {0..59}"""
    listed = readings(text, labels, 4).listed
    assert [(each.line, each.bounds, values(each)) for each in listed] == [
        (2, "at most 6", ["2.9", "6", "9!", "0"]),
        (3, "at least 33%", ["31.0345%!", "33.33%", "", ""]),
        (4, "between 0.1 and 0.25", ["0.3!"]),
        (5, "at least 1", ["29", "30", "0!", "0!"]),
        (1, "at most 30", ["29", "30", "30", "0"]),
    ]


def test_a_long_loop_and_many_clusters_leave_the_list_short():
    table = pd.DataFrame({"home": np.arange(4000) // 2, "load": np.arange(4000) % 3})
    text = "for each g by home: total(2) load of g\nmean(0.9..) load\nsize(50) all"
    circuits = dclk.compile(text, 200, data=table, check=False)
    labels = np.arange(4000) // 20
    labels[np.flatnonzero(table["load"] == 0)[:9]] = 199
    found = read_bounds(circuits, circuits.satisfied(labels), labels)
    assert (found.n_statements, len(found.listed)) == (len(circuits), 30)
    assert found.listed[0].text.endswith("for home = 2")
    (mean,) = (each for each in found.listed if each.line == 2)
    assert (mean.n_clusters, mean.n_outside, len(mean.readings)) == (200, 1, 60)
    assert mean.readings[-1].cluster == 199
    assert found.listed[-1].line == 3


def test_the_page_shows_the_new_kinds_as_text(tmp_path):
    text = """names "<u>"
        In(0, "<u>")
        total(..7) load confidence 0.6 weight 0.01
        share(10%..) {where `<b>` == "<i>"}
        for each g by `<b>`: mean(..0.15) load of g in "<u>"
        Apart({0..9}, {30..39})"""
    model = quick("linear").fit(X, constraints=dclk.compile(text, 3, data=TABLE))
    found = examine(model, X)
    assert {(kind.kind, kind.statements, kind.held) for kind in found.satisfaction} == {
        *(("in-cluster", 1, 1), ("apart sets", 1, 1)),
        *(("total", 1, 0), ("share", 1, 1), ("mean", 2, 2)),
    }
    (doubt,) = found.doubts.wide
    assert [(each.cluster, each.value) for each in doubt.outside] == [(model.labels_[60], "9")]
    json.dumps(asdict(found), allow_nan=False)

    model.report(X, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    section = page.partition('id="bounds"')[2].partition("</section>")[0]
    for words in ("9, outside", "66.67%", "&lt;u&gt;", "for `&lt;b&gt;` = &#34;&lt;i&gt;&#34;"):
        assert words in section
    assert not [markup for markup in ("<u>", "<i>", "`<b>") if markup in page]


@pytest.mark.parametrize("form", WRONG_LABEL)
def test_a_wrong_label_is_found_as_its_row(form, tmp_path):
    circuits = dclk.compile(WRONG_LABEL[form], 3, 90)
    model = quick("linear", enforce=True).fit(X, constraints=circuits)
    (row,) = examine(model, X).misplaced.listed
    assert (row.row, row.looks_like, row.statement) == (40, model.labels_[41], 0)
    assert strongly_doubted(examine(model, X)) == {0: [row]}
    model.report(X, tmp_path / "page.html")
    assert "row 40" in (tmp_path / "page.html").read_text("utf-8").partition('id="misplaced"')[2]


def test_of_too_many_labels_the_least_sure_are_judged(monkeypatch):
    monkeypatch.setattr(misplaced_rows, "MOST_SLOTS", 5)
    circuits = dclk.compile(WRONG_LABEL["loose"], 3, 90)
    found = examine(quick("linear", enforce=True).fit(X, constraints=circuits), X).misplaced
    assert ([row.row for row in found.listed], found.complete) == ([40], False)


def test_fit_names_the_wrongly_labelled_row(dclkc, tmp_path):
    frame = pd.DataFrame({"id": [f"t-{row}" for row in range(90)], "x": X[:, 0], "y": X[:, 1]})
    frame.to_csv("rows.csv", index=False)
    (tmp_path / "rules.dclk").write_text("clusters 3\n" + WRONG_LABEL["pinned"])
    line = "fit rows.csv rules.dclk --id-column id -o labels.csv"
    assert """In(a, "a")\n    row 40 ('t-40') looks like 'b'""" in dclkc(line)[1]
    assert [each["at_fault"] for each in json.loads(dclkc(f"{line} --json")[1])["doubted"]] == [
        [40]
    ]


@pytest.mark.parametrize("form", ["pinned", "loose"])
def test_labelled_rows_are_settled_and_every_class_is_heeded(form):
    knowledge = Knowledge(dclk.compile(WRONG_LABEL[form], 5, 90), 90, 5)
    rows = np.array([0, 19, 30, 39, 79, 89])
    assert knowledge.relations(rows)[1].tolist() == [1, 1, -1, -1, -1, 0]
    assert np.bincount(knowledge.latest_rows(24) // 30).tolist() == [8, 8, 8]


def test_a_wrong_partial_label_is_found_as_its_row():
    labels = np.where(np.arange(90) % 2, None, np.array(["a", "b", "c"])[Y])
    labels[40] = "a"
    model = quick("linear", enforce=True).fit(X, labels=labels)
    assert [row.row for row in examine(model, X).misplaced.listed] == [40]


def test_totals_are_shown_without_noise():
    circuits = dclk.compile("total(..0.7) v", 2, data={"v": [0.1, 0.2, -0.3, 2 / 3]})
    labels = np.array([0, 0, 0, 1])
    [bounded] = read_bounds(circuits, circuits.satisfied(labels), labels).listed
    assert values(bounded) == ["0", "0.6666667"]
