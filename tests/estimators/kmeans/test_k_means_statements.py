"""`ConstrainedKMeans` finds the least inertia under each kind of statement."""

import itertools
from functools import cache

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import load_iris, make_blobs

import dclk
from helpers import refusal

FEW = np.random.default_rng(3).random((7, 2)) * 10
BLOBS, CLASSES = make_blobs(90, centers=[[0, 0], [9, 0], [0, 9]], shuffle=False, random_state=0)


def fit(X, k=None, rules=None, settings=None, **given):
    circuits = rules and dclk.compile(rules, k, len(X))
    model = dclk.ConstrainedKMeans(k, random_state=0, **(settings or {}))
    return model.fit(X, constraints=circuits, **given)


def inertia(X, labels, centers="mean"):
    clusters = [X[labels == cluster] for cluster in np.unique(labels)]
    if centers == "medoid":
        return sum(cdist(rows, rows).sum(0).min() for rows in clusters)
    return sum(np.square(rows - rows.mean(0)).sum() for rows in clusters)


@cache
def all_labellings(centers):
    labellings = map(np.array, itertools.product(range(3), repeat=len(FEW)))
    return [(labels, inertia(FEW, labels, centers)) for labels in labellings]


def test_iris_in_equal_thirds_reaches_the_proven_optimum():
    X = load_iris().data
    model = fit(X, 3, "size(50..50) all")
    assert round(model.inertia_, 4) == round(inertia(X, model.labels_), 4) == 81.2778
    assert np.bincount(model.labels_).tolist() == [50, 50, 50]
    assert (model.decoding_.violated, model.decoding_.optimal) == ([], False)


def test_rounds_along_a_coast_are_as_compact_as_the_peers():
    peer = pytest.importorskip("k_means_constrained", exc_type=Exception)
    X = np.random.default_rng(7).random((320, 2)) * [4, 45]
    theirs = peer.KMeansConstrained(8, 40, 40, random_state=0).fit_predict(X)
    assert fit(X, 8, "size(40..40) all").inertia_ <= inertia(X, theirs) * (1 + 1e-12)


@pytest.mark.parametrize(
    ("rules", "centers"),
    [
        ("size(2..3) all", "medoid"),
        ("size(1..1) all in 0\nsize(4..) all in 2\nIn(3, 1)", "mean"),
        ("size(1..1) all in 0\nsize(4..) all in 2\nIn(3, 1)", "medoid"),
        ("Together(0, 1)\nApart(2, 3, 4)\nApart(5, 6)", "mean"),
        ("size(2..3) all\nsize(1) {0, 2, 5}\nTogether(1, 3)", "mean"),
        ("span(2) {0, 1, 2, 3, 6}\nTogether(0, 4) or Together(1, 2)", "medoid"),
    ],
)
def test_no_labels_under_the_statements_have_less_inertia(rules, centers):
    model = fit(FEW, 3, rules, {"centers": centers})
    better = (each for each, value in all_labellings(centers) if value < model.inertia_ - 1e-9)
    assert model.circuits_.satisfied(model.labels_).all()
    assert model.inertia_ == pytest.approx(inertia(FEW, model.labels_, centers))
    assert not any(model.circuits_.satisfied(each).all() for each in better)


@pytest.mark.parametrize("unit", [1e-3, 1e4])
@pytest.mark.parametrize(
    "statement", ["Together(0, 30)", "Apart(0, 1)", "size(31..) all in 1", "In(0, 1) and In(1, 2)"]
)
def test_a_soft_statement_holds_if_it_weighs_enough_in_any_unit(statement, unit):
    quick = {"n_init": 2, "n_swaps": 0}
    weak = fit(BLOBS * unit, 3, f"{statement} confidence 0.6", quick)
    strong = fit(BLOBS * unit, 3, f"{statement} confidence 0.6 weight 1000", quick)
    assert (weak.decoding_.violated, strong.decoding_.violated) == ([0], [])
    assert dclk.metrics.accuracy(CLASSES, weak.labels_) == 1


def test_a_wrong_judgement_in_conflict_is_overruled():
    with pytest.warns(dclk.ConflictWarning, match="treated as soft") as caught:
        model = fit(BLOBS, 3, must_link=[(0, 1), (1, 30)], cannot_link=[(0, 30)])
    assert [each.filename for each in caught] == [__file__]
    assert model.decoding_.overruled == [1]
    assert dclk.metrics.accuracy(CLASSES, model.labels_) == 1


@pytest.mark.parametrize(
    "rules", ["size(46..) all in 0\nsize(46..) all in 1", "In(0, 1)\nIn(0, 2)"]
)
def test_rules_that_cannot_hold_warn_and_only_one_gives_way(rules):
    circuits = dclk.compile(rules, 3, 90, check=False)
    with pytest.warns(dclk.ConflictWarning):
        model = dclk.ConstrainedKMeans(n_swaps=3, random_state=0).fit(BLOBS, constraints=circuits)
    assert len(model.decoding_.violated) == 1


def test_partial_labels_hold_and_name_the_clusters():
    known = {0: "a", 1: "a", 2: "b", 30: "b", 60: "c"}
    model = fit(BLOBS, labels=[known.get(row) for row in range(90)])
    assert model.cluster_names_[model.labels_[list(known)]].tolist() == list(known.values())
    assert dclk.metrics.accuracy(CLASSES, model.labels_) == 89 / 90


def test_an_empty_cluster_has_no_exemplar_and_gets_no_new_row():
    with pytest.warns(dclk.DclkWarning, match="only 2 of the 3"):
        model = fit(BLOBS, 3, "size(0) all in 0")
    assert model.exemplars_[0] == -1
    assert set(model.predict(BLOBS)) == {1, 2}


@pytest.mark.parametrize("centers", ["mean", "medoid"])
def test_init_keeps_its_numbers_and_fills_in_the_rest(centers):
    init = np.where(np.arange(90) % 2, -1, np.array([2, 0, -1])[CLASSES])
    model = fit(BLOBS, 3, "size(30..30) all", {"centers": centers}, init=init)
    assert model.labels_.tolist() == np.array([2, 0, 1])[CLASSES].tolist()
    assert model.labels_[model.exemplars_].tolist() == [0, 1, 2]
    assert (model.predict(BLOBS) == model.labels_).all()


@pytest.mark.parametrize("centers", ["mean", "medoid"])
@pytest.mark.parametrize("rules", [None, "size(20..) all"])
def test_every_row_is_within_the_radius_of_its_true_centre(centers, rules):
    X = np.random.default_rng(0).normal(size=(160, 2))

    def radius(model):
        return np.linalg.norm(X - model.cluster_centers_[model.labels_], axis=1).max()

    wanted = 0.9 * radius(fit(X, 5, rules, {"centers": centers}))
    model = fit(X, 5, rules, {"centers": centers, "max_radius": wanted})
    assert radius(model) <= wanted
    if centers == "mean":
        assert model.inertia_ == pytest.approx(inertia(X, model.labels_))


def test_a_radius_that_cannot_be_met_warns():
    with pytest.warns(dclk.ConflictWarning, match=r"within the radius 0.5, .*\nhelp: .*clusters"):
        fit(BLOBS, 3, settings={"max_radius": 0.5, "n_swaps": 2})


def test_progress_goes_to_standard_error_if_it_is_asked_for(capsys):
    for verbose in (False, True):
        fit(BLOBS, 3, settings={"verbose": verbose})
        output, errors = capsys.readouterr()
        assert (output, "searching" in errors) == ("", verbose)


def test_a_checkpoint_serves_the_same_weights_alone(tmp_path):
    saving = {"checkpoint": tmp_path / "fit", "keep_checkpoint": True, "checkpoint_every": 0}
    first = fit(BLOBS, 3, "Apart(0, 1)", sample_weight=1 + CLASSES, **saving)
    again = fit(BLOBS, 3, "Apart(0, 1)", sample_weight=1 + CLASSES, resume=True, **saving)
    assert (again.inertia_, again.history_) == (first.inertia_, first.history_)
    other = {"sample_weight": 2 + CLASSES, "resume": True, **saving}
    assert "weights" in refusal(fit, BLOBS, 3, "Apart(0, 1)", **other)
