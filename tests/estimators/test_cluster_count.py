"""An open k: its range, the statements' say in it, and what keeps the choice."""

from itertools import combinations

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs

import dclk
from dclk.estimators.base import Estimator
from dclk.estimators.constraints import Source
from dclk_compiler import limits
from helpers import quick, refusal

X, CLASSES = make_blobs(60, centers=[(0, 0), (12, 0), (6, 12)], cluster_std=0.7, random_state=1)


class Plain(Estimator):
    """It ranks k by its distance from `favourite`, so that all else in the choice shows."""

    _RULES = {}  # noqa: RUF012
    _CHOOSES_K = True

    def __init__(self, n_clusters=None, *, enforce=True, favourite=3):
        self.n_clusters = n_clusters
        self.enforce = enforce
        self.favourite = favourite
        self.device = "cpu"
        self.random_state = 0
        self.verbose = False

    def _rank_cluster_counts(self, X, circuits, low, high, run):
        self.ranked_with_ = circuits, low, high
        scores = {k: -abs(k - self.favourite) for k in range(low, high + 1)}
        self.k_evidence_ = [{"k": k, "score": score} for k, score in scores.items()]
        return sorted(scores, key=lambda k: -scores[k])

    def _train(self, X, circuits, k, init, run):
        self.centres_ = KMeans(k, n_init=3, random_state=0).fit(X).cluster_centers_
        self.history_ = []
        return self._logits(X)

    def _reorder(self, order):
        self.centres_ = self.centres_[order.numpy()]

    def _logits(self, X):
        return torch.from_numpy(-cdist(X, self.centres_))


def source(text, file="rules.dclk"):
    return Source(file, text)


def clique(size, first=0):
    return list(combinations(range(first, first + size), 2))


def chosen(model):
    return [record["k"] for record in model.k_evidence_ if record["chosen"]]


@pytest.mark.parametrize(
    ("asked", "given", "tried", "k"),
    [
        (None, {}, (2, 20), 3),
        ("auto", {"init": [4, *[0] * 59]}, (5, 20), 5),
        ((1, 2), {}, (1, 2), 2),
        ([np.int64(4), 900], {}, (4, 60), 4),
        (None, {"labels": ["a", *[None] * 59]}, (2, 20), 3),
        (None, {"labels": [*"abcdefgh", *[None] * 52]}, (8, 20), 8),
        (None, {"cannot_link": [(0, 1)]}, (2, 20), 3),
        ("auto", {"constraints": source("clusters 2\nIn(0, 5)")}, (6, 20), 6),
        (None, {"constraints": source("size(1..) all in 24")}, (25, 25), 25),
        (None, {"constraints": source("size(10..15) all")}, (4, 6), 4),
        (None, {"constraints": source("size(40..) all")}, (1, 1), 1),
        (None, {"constraints": source("Apart(0, 1, 2, 3) confidence 0.9")}, (4, 20), 4),
    ],
)
@pytest.mark.filterwarnings("ignore:only .* clusters hold")
def test_the_range_and_the_choice(asked, given, tried, k):
    model = Plain(asked).fit(X, **given)
    assert model.ranked_with_[1:] == tried
    assert [model.n_clusters_] == chosen(model) == [k]
    if model.circuits_:
        hard = model.circuits_.confidences == 1
        assert model.circuits_.n_clusters == k
        assert model.circuits_.satisfied(model.labels_)[hard].all()


def test_a_given_k_is_not_chosen():
    model = Plain().fit(X)
    assert model.fit(X, constraints=source("clusters 4\nApart(0, 1)")).n_clusters_ == 4
    assert model.k_evidence_ is None
    assert Plain().fit(X, init=CLASSES % 2).n_clusters_ == 2


@pytest.mark.parametrize("n_rows", range(1, 6))
def test_tiny_data(n_rows):
    assert Plain().fit(X[:n_rows]).n_clusters_ == min(n_rows, 2)


def test_ranking_gets_what_means_the_same_at_any_k():
    text = "size(5..) all\nApart(0, 1)\nsize(40) all\nsize(3..) all in 1"
    model = Plain().fit(X, constraints=Source("rules.dclk", text, joint=True))
    circuits, _, high = model.ranked_with_
    assert (circuits.n_clusters, high, circuits.joint) == (12, 12, None)
    assert circuits.lines.tolist() == [2, 3, 4]
    assert model.circuits_.joint is not None
    S = model.predict_proba(X)
    assert dclk.metrics.mean_score(model.circuits_, S) == pytest.approx(
        dclk.metrics.mean_score(dclk.compile(text, 3, 60), S)
    )


@pytest.mark.parametrize(("size", "n_rows"), [(5, 60), (14, 60), (9, 12)])
def test_right_pairs_are_never_overruled_for_want_of_clusters(size, n_rows):
    model = Plain().fit(X[:n_rows], cannot_link=clique(size))
    assert [model.n_clusters_] == chosen(model) == [size]
    assert model.decoding_.violated == []


def test_nor_are_they_where_they_are_too_many_for_a_solver():
    rng = np.random.default_rng(0)
    classes = rng.integers(10, size=1800)
    pairs = rng.integers(1800, size=(15_000, 2))
    same = np.equal(*classes[pairs.T])
    must_link = pairs[same & np.not_equal(*pairs.T)]
    model = Plain(favourite=8, enforce=False)
    model.fit(rng.normal(size=(1800, 2)), must_link=must_link, cannot_link=pairs[~same])
    assert model.n_clusters_ == 10


def test_a_conflict_at_any_k_does_not_raise_it_or_hide_another():
    wrong = source("Together(20, 21)\nTogether(21, 22)\nApart(20, 22)")
    with pytest.warns(dclk.ConflictWarning) as caught:
        model = Plain().fit(X, constraints=wrong, cannot_link=clique(5))
    assert (model.n_clusters_, len(caught)) == (5, 1)
    assert set(model.decoding_.overruled) <= {0, 1, 2}


def test_a_range_is_kept_even_where_the_statements_need_more():
    with pytest.warns(dclk.ConflictWarning):
        assert Plain((2, 4)).fit(X, cannot_link=clique(6)).n_clusters_ <= 4


def test_a_statement_that_is_too_large_lowers_the_top(monkeypatch):
    monkeypatch.setattr(limits, "MAX_VARIABLES", 2 * 6)
    assert Plain().fit(X, cannot_link=[(0, 1)]).ranked_with_[2] == 5
    with pytest.warns(dclk.DclkWarning, match="no more were tried"):
        Plain(favourite=9).fit(X, cannot_link=[(0, 1)])
    assert "rules.dclk:1" in refusal(Plain((9, 12)).fit, X, constraints=source("Apart(0, 1)"))


def test_warnings_come_once():
    with pytest.warns(dclk.DclkWarning, match="always holds") as caught:
        Plain().fit(X, constraints=source("Together(0, 0)\nspan(3) {1, 2, 3, 4}"))
    assert len(caught) == 1
    assert ":2:" not in str(caught[0].message)


@pytest.mark.parametrize(
    ("model", "given", "words"),
    [
        (quick("linear", "auto"), {}, "cannot choose the number of clusters"),
        (quick("idec", (2, 5)), {}, "cannot choose the number of clusters"),
        *[(Plain(bad), {}, "n_clusters must be") for bad in ("many", (5, 2), (0, 2), (2.5, 4))],
        (Plain((61, 70)), {}, "too few for 61 clusters"),
        (Plain((2, 3)), {"labels": [*"abcd", *[None] * 56]}, "too many for 3 clusters"),
        (Plain((2, 3)), {"init": [5, *[0] * 59]}, "init uses the cluster number 5"),
        (Plain((2, 3)), {"constraints": source("size(10) all")}, "from 2 to 3 lets this"),
        (Plain(), {"constraints": source("size(25..) all\nIn(0, 4)")}, "these statements"),
        (Plain(), {"constraints": source("Apart(3, 3)")}, "line 1: Apart(3, 3)"),
        (Plain(), {"constraints": source("Aprt(0, 1)")}, "did you mean `Apart`"),
    ],
)
def test_refusals(model, given, words):
    assert words in refusal(model.fit, X, **given)


def test_compiled_circuits_have_one_k():
    circuits = dclk.compile("Apart(0, 1)", 4)
    assert Plain().fit(X, constraints=circuits).n_clusters_ == 4
    for given in (circuits, circuits.by_row(60)):
        assert "for one number of clusters" in refusal(Plain("auto").fit, X, constraints=given)


def test_a_checkpoint_is_for_one_range(tmp_path):
    keep = {"checkpoint": tmp_path / "fit", "checkpoint_every": 0, "keep_checkpoint": True}
    first = quick("default", (2, 6)).fit(X, cannot_link=[(0, 1)], **keep)
    for other in ((3, 6), 6):
        message = refusal(quick("default", other).fit, X, cannot_link=[(0, 1)], resume=True, **keep)
        assert "the number of clusters: 2 to 6 there" in message
    again = quick("default", (2, 6)).fit(X, cannot_link=[(0, 1)], resume=True, **keep)
    assert again.k_evidence_ == first.k_evidence_
    assert again.labels_.tolist() == first.labels_.tolist()


@pytest.mark.parametrize("asked", ["auto", (2, 9)])
def test_the_model_file_keeps_the_choice(asked, tmp_path):
    model = quick("default", asked).fit(X[:12], cannot_link=clique(5))
    model.save(tmp_path / "m.dclkm")
    loaded = dclk.load_model(tmp_path / "m.dclkm")
    assert (loaded.n_clusters, loaded.k_evidence_) == (asked, model.k_evidence_)


def test_suggest_does_not_take_a_chosen_k_for_certain():
    apart = {"cannot_link": [(0, 1), (1, 2)]}
    assert len(Plain(2).fit(X[:3], **apart).suggest(X[:3])) == 0
    assert Plain().fit(X[:3], **apart).suggest(X[:3]).pairs.tolist() == [[0, 2]]
    assert len(Plain((1, 3), favourite=1).fit(X).suggest(X, 4)) == 4
