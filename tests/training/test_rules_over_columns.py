"""Each estimator's own labels follow totals, shares, means and sets, on generated data."""

from functools import cache

import numpy as np
import pyarrow as pa
import pytest
import torch
from sklearn.datasets import make_blobs

import dclk
from dclk.estimators.constraints import Source
from dclk_runtime.backends.cpu import host_forms
from dclk_runtime.circuits.shapes import WeightedTally
from helpers import chosen_method, quick, refusal
from metric_cases import CLASSES, WITH_STRAYS

N = 600
RNG = np.random.default_rng(0)
SQUARE = RNG.random((N, 2))
BLOBS, BLOB = make_blobs(N, centers=[(0, 0), (9, 0), (0, 9)], random_state=0)

# Three clusters of 100, 200 and 300 rows along a strip, with no gap between them.
STRIP = SQUARE @ [(6, 6), (0, 0.3)]
PLANTED = np.digitize(STRIP[:, 0].argsort().argsort(), [100, 300])
LOADS = 6, 3, 2  # of a row in each, so that their totals are equal
COLUMNS = pa.table(
    {
        "load": np.array(LOADS)[PLANTED],
        "known": np.where(RNG.random(N) < 0.5, PLANTED, -1),
        "grade": np.round(STRIP[:, 0], 1),
        "house": PLANTED * N + RNG.integers(12, size=N),
    }
)
RULES = {
    "total": "total(..606) load",
    "share": "\n".join(f"share(97%..) {{where load == {v}}} in {j}" for j, v in enumerate(LOADS)),
    "mean": "mean(..0.52) grade in 0\nmean(1.9..2.1) grade in 1\nmean(4.4..) grade in 2",
    "apart": "Apart({where known == 0}, {where known == 1}, {where known == 2})",
    "households": "for each g by house: Together(g)",
    "selections": "In({where known == 0}, 2)\nIn({where known == 1}, 0)\nIn({where known == 2}, 1)",
}


@cache
def compiled(name):
    return dclk.compile(RULES[name], 3, data=COLUMNS)


@cache
def unruled():
    return quick("default").fit(STRIP)


def accuracy(labels):
    return dclk.metrics.accuracy(PLANTED, labels)


def rules(text, k=3, **columns):
    return dclk.compile(text, k, data=pa.table(columns))


@pytest.mark.parametrize("name", RULES)
def test_rules_lead_the_default_estimator_to_the_planted_clusters(name):
    model = quick("default", enforce=False).fit(STRIP, constraints=compiled(name))
    new = STRIP[::-1] + 1e-2
    assert accuracy(unruled().labels_) < 0.8
    assert accuracy(model.labels_) > 0.9
    assert np.mean(model.predict(new) == model.labels_[::-1]) > 0.95


@pytest.mark.parametrize("name", ["total", "apart"])
@pytest.mark.parametrize("estimator", ["linear", "scan", "idec"])
def test_rules_lead_training_to_the_planted_clusters(estimator, name):
    model = quick(estimator, enforce=False).fit(STRIP, constraints=compiled(name))
    assert accuracy(model.labels_) > 0.85


def test_a_capacity_shapes_better_clusters_than_decoding_alone():
    def inertia(labels):
        return sum(X[labels == j].var(0).sum() * np.sum(labels == j) for j in range(6))

    X = np.random.default_rng(1).lognormal(size=(N, 2), sigma=0.6)
    load = np.random.default_rng(1).integers(1, 20, N)
    circuits = rules(f"total(..{load.sum() * 103 // 600}) load", 6, load=load)
    model = quick("default", 6).fit(X, constraints=circuits)
    decoded = quick("default", 6).fit(X).predict(X, constraints=circuits)
    assert circuits.satisfied(model.labels_).all()
    assert np.sum(model.labels_ != model.predict(X)) < 15
    assert inertia(model.labels_) < 0.95 * inertia(decoded)


@pytest.mark.parametrize("number", [0, 2])
@pytest.mark.parametrize("rule", ["total(..250) load", "share(90%..) {where load == 1}"])
def test_a_sum_fixes_its_clusters_number(make, rule, number):
    circuits = rules(f"{rule} in {number}", load=np.where(BLOB[:150] == 1, 1, 9))
    labels = make(enforce=False).fit_predict(BLOBS[:150], constraints=circuits, init=BLOB[:150])
    assert (labels[BLOB[:150] == 1] == number).all()


@pytest.mark.parametrize("estimator", ["default", "linear", "scan"])
def test_no_cluster_is_emptied_for_a_share(estimator):
    kind = (BLOB == 0) | (np.arange(N) % 3 == 0)
    circuits = rules("share(45%..65%) {where kind == true}", kind=kind)
    labels = quick(estimator, enforce=False).fit_predict(BLOBS, constraints=circuits)
    assert np.bincount(labels, minlength=3).min() > N / 8


def test_sets_that_the_features_do_not_show_share_out_each_place():
    senior = np.arange(N) % 4 == 0
    circuits = rules("Apart({where senior == true}, {where senior == false})", 6, senior=senior)
    labels = quick("default", 6, enforce=False).fit_predict(BLOBS, constraints=circuits)
    assert dclk.metrics.accuracy(2 * BLOB + senior, labels) > 0.98


def test_many_small_totals_teach_no_head():
    ward = np.arange(N) // 6
    load = RNG.integers(1, 9, N)
    circuits = rules("for each g by ward: total(..16) load of g", ward=ward, load=load)
    model = quick("default", enforce=False).fit(SQUARE, constraints=circuits)
    free = quick("default").fit_predict(SQUARE)
    assert chosen_method(model) != "head"
    violated = [dclk.metrics.violations(circuits, labels) for labels in (model.labels_, free)]
    assert violated[0] < 0.6 * violated[1]


def test_no_fit_pays_for_the_exact_loss_of_a_total(make, monkeypatch):
    def refuse(job, *arguments):
        shapes = job.tables.library.circuits.shapes
        runs = job.tables.other_runs.tolist()
        assert not any(isinstance(shapes[run[0]].form, WeightedTally) for run in runs)
        score(job, *arguments)

    score = host_forms.score
    monkeypatch.setattr(host_forms, "score", refuse)
    circuits = rules("total(..120) load\nApart(0, 1)", load=np.arange(90) % 7)
    make(enforce=False).fit(BLOBS[:90], constraints=circuits).score(
        BLOBS[:90], constraints=circuits
    )
    with pytest.raises(AssertionError):
        dclk.ExpertLoss(circuits)(torch.ones(90, 3))


@pytest.mark.parametrize("name", ["total", "share", "mean", "apart"])
def test_score_prefers_the_model_that_meets_the_rules(name):
    circuits = compiled(name)
    model = quick("default").fit(STRIP, constraints=circuits)
    scores = [each.score(STRIP, constraints=circuits) for each in (model, unruled())]
    assert scores[0] > scores[1] + 1


def fit_with_strays(text, load):
    circuits = rules(text, load=load)
    return quick("default", outliers=True).fit(WITH_STRAYS, constraints=circuits)


@pytest.mark.parametrize(
    "text", ["total(..43) load", "mean(..9) load in 1", "share(..5%) {where load > 1} in 0"]
)
def test_outliers_count_in_no_sum(text):
    model = fit_with_strays(text, [1] * 60 + [23] * 3)
    assert model.labels_[60:].tolist() == [-1] * 3
    assert dclk.metrics.accuracy(CLASSES, model.labels_[:60]) == 1
    assert model.decoding_.violated == []


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("total(25..) load", "load sums to 60, and 3 clusters of at least 25 need 75"),
        ("mean(1.5..) load", "the mean of load is 1 over all 60 rows"),
    ],
)
def test_a_bound_that_only_the_outliers_could_meet_is_explained(text, reason):
    with pytest.warns(dclk.ConflictWarning, match=f"without 3 outliers, {reason}"):
        model = fit_with_strays(text, [1] * 60 + [23] * 3)
    assert model.decoding_.violated == [0]
    assert dclk.metrics.accuracy(CLASSES, model.labels_[:60]) == 1


def test_a_row_of_sets_that_are_apart_is_no_outlier():
    model = fit_with_strays("Apart({0, 60}, {20, 21})", [1] * 63)
    assert np.flatnonzero(model.labels_ == -1).tolist() == [61, 62]


def choose_k(text, load, n_clusters="auto"):
    table = pa.table({"x": BLOBS[: len(load), 0], "y": BLOBS[: len(load), 1], "load": load})
    return quick("default", n_clusters).fit(table, constraints=Source("rules.dclk", text))


@pytest.mark.parametrize(
    ("text", "load", "fewest", "most"),
    [
        ("total(..100) load", [10] * 60, 6, 8),
        ("total(..100) load", [34] * 20 + [1] * 40, 10, 12),  # their sum would fit in 8
        ("total(250..) load", [10] * 60, 2, 2),
        ("total(..-250) load", [-10] * 60, 2, 2),
        ("total(100..) load", [500, 500] + [1] * 58, 2, 2),
        ("Apart({0, 1}, {2, 3}, {4, 5}, {6, 7}, 8)", [1] * 60, 5, 8),
        ('names "far" = 6\nmean(..4) load in "far"', [1, 5] * 30, 7, 9),
        ('names "a", "b", "c", "d"\nApart(0, 1)', [1] * 60, 4, 6),
    ],
)
def test_rules_bound_an_open_k(text, load, fewest, most):
    model = choose_k(text, load)
    assert fewest <= model.n_clusters_ <= most
    assert model.circuits_.satisfied(model.labels_).all()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("total(..100) load", "load sums to 600, and 4 clusters of 100 hold 400"),
        ("total(400..) load", "load sums to 600, and 2 clusters of at least 400 need 800"),
        ("Apart({0, 1}, 2, 3, 4, 5)", "5 sets that are apart need as many clusters"),
        ('names "far" = 6\nApart(0, 1)', "has room for 'far', which needs 7"),
    ],
)
def test_an_empty_range_of_k_is_explained_in_the_rules_terms(text, words):
    assert words in refusal(choose_k, text, [10] * 60, (2, 4))
