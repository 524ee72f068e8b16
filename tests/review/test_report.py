"""The report's findings, as plain data."""

import json
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from sklearn.datasets import make_blobs

import dclk
from dclk.data.reading import Data
from dclk.review import sample
from dclk.review.bounds import Reading
from dclk.review.doubts import misplaced_rows, suspect_statements
from dclk.review.report.findings import examine
from dclk.review.report.satisfaction import Satisfaction, satisfaction
from helpers import quick, refusal

# Row i is in blob i // 30.
X, Y = make_blobs([30] * 3, centers=[(0, 0), (12, 0), (0, 12)], shuffle=False, random_state=0)
RIGHT = [f"Together({a}, {a + 1})" for a in range(0, 90, 6)]
RIGHT += [f"Apart({a}, {(a + 30) % 90})" for a in range(2, 90, 6)]


def fitted(lines, name="linear", **settings):
    circuits = dclk.compile("\n".join(lines), 3, 90, check=False)
    return quick(name, **settings).fit(X, constraints=circuits)


def test_statements_are_counted_by_kind_and_hardness():
    circuits = dclk.compile(
        """
        Together(0, 1)
        not Apart(0, 2)
        Together(0, 1, 2) confidence 0.9
        Apart(0, 2, 3)
        not Together(0, 2)
        Triplet(0, 2, 1)
        Together(0, 1) implies Together(2, 3)
        not Together(0, 1, 2)
        span(2) {0..2}
        size(1) {0..3} in 0
        In(3, 2) confidence 0.8
        """,
        3,
        check=False,
    )
    assert satisfaction(circuits, circuits.satisfied([0, 0, 1, 2])) == (
        Satisfaction("must-link", True, 2, 1),
        Satisfaction("must-link", False, 1, 0),
        Satisfaction("cannot-link", True, 2, 2),
        Satisfaction("triplet", True, 1, 0),
        Satisfaction("span", True, 1, 1),
        Satisfaction("size", True, 1, 0),
        Satisfaction("in-cluster", False, 1, 1),
        Satisfaction("other formula", True, 2, 1),
    )


def test_every_estimator_finds_the_mistakes_and_says_where_they_are(make, tmp_path):
    (rules := tmp_path / "rules.dclk").write_text(
        "\n".join([*RIGHT, "slip: Together(10, 40)", "Apart(64, 65) confidence 0.7 weight 0.1"])
    )
    model = make(enforce=True).fit(X, constraints=rules)
    found = examine(model, X)
    first = {doubt.line: doubt for doubt in found.doubts.narrow[:2]}
    assert (first.keys(), found.doubts.doubted) == ({31, 32}, 2)
    assert (first[31].file, first[31].text) == (str(rules), "slip: Together(10, 40)")
    assert (first[31].held, first[32].held) == (True, False)
    assert max(doubt.probability for doubt in first.values()) < 0.25
    assert len({row.cluster for row in first[31].rows}) == 1
    assert [row.looks_like for row in first[31].rows] == model.labels_[[11, 41]].tolist()
    assert json.loads(json.dumps(asdict(found), allow_nan=False))["n_rows"] == 90

    model.save(tmp_path / "model")
    loaded = examine(dclk.load_model(tmp_path / "model"), X)
    assert (loaded.clusters, loaded.uncertain) == (found.clusters, found.uncertain)
    assert loaded.doubts.narrow[0].text == found.doubts.narrow[0].text


def test_a_mistake_that_the_model_learned_by_heart_is_found(monkeypatch):
    model = fitted([*RIGHT, "Together(10, 40)"], enforce=True)
    honest, sure = model._logits, 20.0 * torch.eye(3)[model.labels_]
    model.probabilities_ = np.ones(90)
    monkeypatch.setattr(model, "_logits", lambda rows: sure)
    assert not np.array_equal(honest(X).argmax(1), model.labels_)
    first = examine(model, X).doubts.narrow[0]
    assert (first.text, first.held, first.probability < 0.01) == ("Together(10, 40)", True, True)


def test_a_timid_model_does_not_doubt_every_must_link():
    model = fitted(RIGHT)
    model.weights_ = model.weights_ / model._logits(X).std() / 2
    model.probabilities_ = model.predict_proba(X).max(1)
    assert dclk.metrics.mean_score(dclk.compile(RIGHT[0], 3), model.predict_proba(X)) < 0.5
    assert examine(model, X).doubts.doubted == 0


def test_wide_statements_are_listed_apart_with_their_odd_rows():
    wide = ["Together({0..29})", "span(2) {0..59}", "size(29..31) all", "Together({30..59}, 70)"]
    wide += ["size(20) {0..29} confidence 0.6 weight 0.01"]
    model = fitted([*RIGHT, *wide], enforce=False)
    found = examine(model, X).doubts
    assert max(doubt.n_rows for doubt in found.narrow) == 2
    listed = {doubt.kind: doubt for doubt in found.wide}
    assert sorted(doubt.line for doubt in found.wide) == [34, 35]
    usual, odd = listed["must-link"].rows
    assert (usual.row // 30, odd.row) == (1, 70)
    assert listed["size"].outside == (Reading(model.labels_[0], "30", outside=True),)


def test_of_too_many_statements_the_suspects_are_scored(monkeypatch):
    monkeypatch.setattr(suspect_statements, "MOST_ROWS", 12)
    monkeypatch.setattr(misplaced_rows, "MOST_SLOTS", 4)
    monkeypatch.setattr(sample, "SAMPLE_ROWS", 30)
    monkeypatch.setattr("dclk.review.report.findings._LEAST_CERTAIN", 3)
    soft = ["Apart(64, 65) confidence 0.6", "Together({0..29}, 88) confidence 0.6"]
    model = fitted([*RIGHT, "Together(10, 40)", *soft], enforce=True)
    honest, seen = model._logits, []
    monkeypatch.setattr(model, "_logits", lambda rows: seen.append(len(rows)) or honest(rows))
    found = examine(model, X).doubts
    assert 0 < sum(seen) <= 12 + 4 + 30 + 3 + 2
    assert {doubt.line for doubt in found.narrow[:2]} == {31, 32}
    assert not found.complete
    assert [(doubt.probability, doubt.rows[-1].row) for doubt in found.wide] == [(None, 88)]


def test_a_conflict_is_named():
    with pytest.warns(dclk.ConflictWarning):
        model = fitted([*RIGHT, "Together(1, 4)", "Apart(0, 4)"])
    assert "line 32: Apart(0, 4)" in examine(model, X).conflict
    assert not examine(fitted(RIGHT), X).conflict


def test_clusters_and_uncertain_rows():
    data = np.vstack([X, (6, 0)])
    model = quick("linear").fit(data, ids=[f"{row:03}" for row in range(91)])
    found, S = examine(model, data), model.predict_proba(data)
    assert [cluster.size for cluster in found.clusters] == np.bincount(model.labels_).tolist()
    for cluster in found.clusters:
        own = model.labels_ == cluster.cluster
        assert cluster.certainty == pytest.approx(S[own, cluster.cluster].mean())
    first = found.uncertain[0]
    assert (first.row, first.id, set(first.likeliest)) == (90, "090", set(model.labels_[[0, 30]]))
    assert first.probabilities == pytest.approx(np.sort(S[90])[:0:-1])
    assert (found.satisfaction, found.doubts.narrow) == ((), ())


def test_the_sample_keeps_small_clusters():
    labels = np.repeat([0, 1, 3], [100_000, 2000, 3])
    rows = sample.stratified(labels, 600)
    assert len(np.unique(rows)) == 600
    assert np.bincount(labels[rows]).tolist() == [490, 107, 0, 3]


@pytest.mark.parametrize("form", ["sparse", "mapped", "frame", "images"])
def test_every_form_of_data(form, tmp_path, monkeypatch):
    monkeypatch.setattr("dclk.data.memory_maps.BLOCK_ENTRIES", 64)
    np.save(tmp_path / "X.npy", X)
    images = np.tile(X - X.min(), 8).reshape(-1, 1, 4, 4) / 20
    backbone = torch.nn.Flatten()
    data, model = {
        "sparse": (sparse.coo_array(X), quick("default")),
        "mapped": (np.load(tmp_path / "X.npy", mmap_mode="r"), quick("linear")),
        "frame": (pd.DataFrame(X, columns=["a", "b"]), quick("linear")),
        "images": (images, quick("scan", backbone=backbone, augment=None)),
    }[form]
    model.fit(data, must_link=[(0, 1), (30, 31), (10, 40)], cannot_link=[(0, 60), (30, 60)])
    found = examine(model, data)
    assert found.doubts.narrow[0].text == "Together(10, 40)"
    assert found.settings.get("backbone") == ("Flatten" if form == "images" else None)


def test_other_data_is_refused(make, tmp_path):
    model, page = make().fit(X), tmp_path / "page.html"
    assert "has 89 rows, but the model was fitted on 90\nhelp:" in refusal(
        model.report, X[1:], page
    )
    swapped = X.copy()
    swapped[[3, 33]] = X[[33, 3]]
    for other in (X[::-1], X / 3, swapped):
        assert "is not what the model was fitted on" in refusal(model.report, other, page)
    assert not page.exists()


def test_other_ids_are_refused():
    ids = [f"r{row}" for row in range(90)]
    model = quick("linear").fit(Data(X, ids))
    message = refusal(examine, model, Data(X, [*ids[:-1], "new"]))
    assert "row 89 has the id 'new', but in the fitted data it had 'r89'" in message
