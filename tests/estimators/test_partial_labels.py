"""`labels=`, and the names that it gives to clusters."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from sklearn.datasets import make_blobs

import dclk
from dclk.data.reading import Data
from dclk.estimators.cluster_names import fill_in_numbers, match_names
from dclk.estimators.partial_labels import compile_classes, read_classes
from dclk.review.report.findings import examine
from dclk.training.narrow_classes import narrow_classes
from helpers import quick, refusal

X, CLASSES = make_blobs(90, 4, centers=3, random_state=1)
NAMES = np.array(["tea", "jam", "oil"], object)[CLASSES]
LABELS = [*NAMES[:15], *[None] * 75]


def linear(n_clusters=None, **settings):
    return quick("linear", n_clusters, **settings)


def test_classes_give_k_and_name_their_clusters(make, tmp_path):
    model = make(None).fit(X, labels=LABELS)
    assert model.n_clusters_ == 3
    assert (model.cluster_names_[model.predict(X)] == NAMES).mean() > 0.95
    model.save(tmp_path / "a.dclkm")
    loaded = dclk.load_model(tmp_path / "a.dclkm")
    assert loaded.cluster_names_.tolist() == model.cluster_names_.tolist()


@pytest.mark.parametrize(
    "labels",
    [
        [2, None, 7, 2.0, float("nan"), -1],
        ("2", "", "7", " 2.0", " ", "-1"),
        [np.int8(2), pd.NA, b"7", torch.tensor(2), pd.NaT, -1.0],
        np.array([2, np.nan, 7, 2, -1, -1], np.float32),
        np.ma.masked_equal([2, 0, 7, 2, 0, 0], 0),
        torch.tensor([2, -1, 7, 2, -1, -1]),
        pd.Series([2, None, 7, 2, None, None], dtype="Int64"),
        pd.Series(["2", None, "7", "2", None, None], dtype="category"),
        pd.Series({"d": 2, "gone": 5, "c": 7, "a": 2}),
        pl.Series([2, None, 7, 2, None, None]),
        pa.chunked_array([["2", None, "7"], ["2", None, None]]),
    ],
)
def test_every_way_of_giving_labels_reads_alike(labels):
    classes = read_classes(labels, Data(X[:6], list("abcdef")), 6)
    assert classes.names == ["2", "7"]
    assert classes.class_of.tolist() == [0, -1, 1, 0, -1, -1]


@pytest.mark.parametrize(("n_classes", "widest"), [(1, 2), (3, 2), (9, 9)])
def test_classes_are_a_few_statements_and_train_as_many_narrow_ones(n_classes, widest):
    labels = np.random.default_rng(0).integers(-1, n_classes, 90)
    built = compile_classes(read_classes(labels, Data(X), 90), 10, None, [])
    assert len(built) == n_classes + (n_classes > 1)
    assert built.statement(0).text.endswith(f' more}}, "{labels[labels >= 0][0]}")')
    narrow = narrow_classes(built)
    assert np.diff(narrow.offsets).max() == widest
    for row in range(90):
        moved = np.where(np.arange(90) == row, 9, labels % 10)
        assert narrow.satisfied(moved).all() == built.satisfied(moved).all() == (labels[row] < 0)
    merged = labels.clip(1)
    assert narrow.satisfied(merged).all() == built.satisfied(merged).all() == (n_classes == 1)


def test_they_combine_with_other_constraints_and_spare_clusters():
    labels = [name if name != "oil" else None for name in LABELS]
    tea = labels.index("tea")
    rules = dclk.compile(f"In({tea}, 2)", 3)
    model = linear(enforce=True).fit(X, labels=labels, constraints=rules, cannot_link=[(88, 89)])
    assert model.circuits_.satisfied(model.labels_).all()
    assert model.cluster_names_[2] == "tea"
    spare = model.labels_[list(NAMES).index("oil")]
    assert model.cluster_names_[spare] == str(spare)
    assert model.fit(X, constraints=rules).cluster_names_.tolist() == ["0", "1", "2"]


def test_names_follow_the_numbers_of_an_init():
    model = linear().fit(X, labels=LABELS, init=(CLASSES + 1) % 3)
    assert model.cluster_names_.tolist() == ["oil", "tea", "jam"]


def test_a_warm_start_keeps_k_and_the_names():
    model = quick("idec", None, warm_start=True).fit(X, labels=LABELS)
    names = model.cluster_names_.tolist()
    assert model.fit(X).cluster_names_.tolist() == names
    assert (
        model.fit(X, labels=[name if name == "tea" else None for name in LABELS]).n_clusters_ == 3
    )


def test_no_two_clusters_share_a_name():
    found = match_names({"2": np.array([0, 0, 3]), "b": np.array([1, 1]), "c": np.array([1, -1])})
    assert found == {"2": 0, "b": 1}
    assert fill_in_numbers(["2", "b", "", ""]) == ["2", "b", "#2", "3"]


@pytest.mark.parametrize("library", [pd, pl])
def test_a_column_that_is_given_as_the_labels_is_no_feature(library):
    frame = library.DataFrame({"a": X[:, 0], "b": X[:, 2], "kind": CLASSES})
    model = linear().fit(frame, labels=frame["kind"])
    assert model.layout_.features == ["a", "b"]
    assert list(frame.columns) == ["a", "b", "kind"]
    assert model.score(frame, frame["kind"]) > 0.9


def test_a_wrong_label_leads_the_reports_doubts():
    labels = list(LABELS)
    labels[40] = "tea" if NAMES[40] != "tea" else "jam"
    found = examine(linear(enforce=True).fit(X, labels=labels), X)
    odd = [row for row in found.doubts.narrow[0].rows if row.looks_like != row.cluster]
    assert [(row.row, found.clusters[row.looks_like].name) for row in odd] == [(40, NAMES[40])]


def test_labels_that_contradict_a_pair_are_named_in_the_warning():
    pair = np.flatnonzero(CLASSES[:15] == 0)[:2]
    with pytest.warns(dclk.ConflictWarning, match="labels, statement"):
        linear(enforce=True).fit(X, labels=LABELS, cannot_link=[pair])


@pytest.mark.parametrize(
    ("k", "labels", "words"),
    [
        (3, LABELS[1:], "90 rows but labels has 89"),
        (2, LABELS, "3 classes, too many for 2 clusters"),
        (None, ["tea", *[None] * 89], "does not tell the number of clusters"),
        (3, "kind", "not a name or a path"),
        (3, {0: "tea"}, "not dict"),
        (3, np.eye(3)[CLASSES], "one text or number for each row"),
        (3, [(1, 2)] * 90, "one text or number for each row"),
    ],
)
def test_bad_labels_are_refused_before_training(k, labels, words, monkeypatch):
    monkeypatch.delattr(dclk.DiscriminativeClustering, "_train")
    assert words in refusal(linear(k).fit, X, labels=labels)


@pytest.mark.parametrize(
    ("first", "words"),
    [([], "no row a class"), (["Tea", "tea"], "spell them alike"), (["nan"], "read as a class")],
)
def test_likely_slips_warn(first, words):
    with pytest.warns(dclk.DclkWarning, match=words):
        linear(3).fit(X, labels=[*first, *[None] * (90 - len(first))])


def test_a_numpy_integer_is_a_number_of_clusters():
    X, y = make_blobs(60, centers=3, cluster_std=0.3, random_state=0)
    model = dclk.ConstrainedClustering(y.max() + 1, random_state=0)
    assert (
        dclk.metrics.ari(y, model.fit_predict(X, labels=np.where(np.arange(60) < 20, y, -1))) == 1
    )
