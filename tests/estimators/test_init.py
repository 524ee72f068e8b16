"""`fit(init=)`, and the head-based estimators' `history_`."""

import numpy as np
import pytest
import torch
from sklearn.datasets import make_blobs

import dclk
from dclk.metrics import accuracy
from dclk.training.starts.numbering import kept_numbers
from helpers import chosen_method, quick, refusal, teaching

X, CLASSES = make_blobs(90, 4, centers=3, random_state=1)
INIT = np.array([2, 0, 1])[CLASSES]


@pytest.mark.parametrize("numbers", [(2, 0, 1), (1, 2, 0)])
def test_the_numbers_are_kept_everywhere_and_new_rows_join(make, numbers):
    wanted = np.array(numbers)[CLASSES]
    model = make(None, enforce=True)
    init = np.where(np.arange(90) < 60, wanted, -1)
    model.fit(X, init=init, must_link=[np.flatnonzero(CLASSES == 0)[:2]])
    for labels in (model.labels_, model.decoding_.labels, model.predict(X)):
        np.testing.assert_array_equal(labels, wanted)


@pytest.mark.parametrize("axis", [0, 1])
def test_it_decides_between_equally_good_clusterings(make, axis):
    corners = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    points, corner = make_blobs(120, centers=corners, cluster_std=0.04, random_state=0)
    sides = corners[corner, axis]
    np.testing.assert_array_equal(make(2).fit_predict(points, init=sides), sides)


def test_statements_mend_a_merged_and_a_split_cluster(make):
    """The numbers are then those of the greatest overlap, in the model too."""
    points, classes = make_blobs([45, 25, 20], 4, random_state=1)
    split = points[:, 0] > np.quantile(points[classes == 0, 0], 0.8)
    init = np.where(classes == 0, np.where(split, 0, 2), 1)
    pairs = dclk.simulate.pairs(classes, 100, random_state=0)
    model = make().fit(points, constraints=pairs, init=init)
    np.testing.assert_array_equal(model.labels_, np.array([2, 1, 0])[classes])
    np.testing.assert_array_equal(model.predict(points), model.labels_)
    np.testing.assert_allclose(model.predict_proba(points).max(1), model.probabilities_, atol=1e-4)


def test_a_new_cluster_takes_the_free_number(make):
    init = np.where(INIT == 1, -1, INIT)
    assert np.mean(make().fit_predict(X, init=init) == INIT) > 0.98


def test_a_number_that_a_statement_names_comes_first(make):
    points, classes = make_blobs([20, 20, 20, 30], 4, random_state=1)
    circuits = dclk.compile(f"In({np.argmax(classes == 0)}, 1)", 4)
    labels = make(4).fit_predict(points, constraints=circuits, init=classes)
    np.testing.assert_array_equal(labels, np.array([1, 0, 2, 3])[classes])


def test_a_statement_that_the_init_satisfies_changes_no_number(make):
    a, b = (np.argmax(number == INIT) for number in (0, 1))
    circuits = dclk.compile(f"In({a}, 0) or In({b}, 2)\nnot In({b}, 0)", 3)
    np.testing.assert_array_equal(make().fit_predict(X, constraints=circuits, init=INIT), INIT)


def test_only_numbers_that_no_statement_tells_apart_are_swapped():
    circuits = dclk.compile("In(0, {0, 1})\nsize(1) {2, 3} in 2", 5)
    found = kept_numbers(np.arange(5), np.array([1, 0, 3, 4, 2]), circuits, 5)
    assert found.tolist() == [1, 0, 2, 4, 3]


@pytest.mark.parametrize(
    ("init", "words"),
    [
        (INIT[:80], "90 rows but init has 80\nhelp: give -1 for each new row"),
        (np.arange(90) % 4, "init has 4 clusters, but the fit has only 3"),
        (INIT + 1, "number 3, but 3 clusters have the numbers 0 to 2"),
        (INIT - 2, f"but row {INIT.argmin()} has -2"),
        (INIT / 2, "has 0.5"),
        (np.full(90, np.nan), "init gives no row a cluster"),
        (INIT[:, None], "it has shape (90, 1)"),
        ("labels.csv", "init must hold a cluster number for each row"),
    ],
)
def test_a_bad_init_is_refused(init, words):
    assert words in refusal(quick("scan").fit, X, init=init)


@pytest.mark.parametrize("name", ["default", "rbf"])
def test_the_history_follows_the_chosen_heads_losses(name):
    pairs = dclk.simulate.pairs(CLASSES, 25 if name == "default" else 40, random_state=0)
    with teaching():
        model = quick(name, n_steps=60 if name == "default" else 240).fit(X, constraints=pairs)
    assert [record["step"] for record in model.history_] == list(range(3, 121, 3))
    exact = dclk.ExpertLoss(pairs)(torch.tensor(model.predict_proba(X)))
    assert model.history_[-1]["expert"] == pytest.approx(float(exact), rel=0.05)
    assert model.history_[-1]["loss"] < model.history_[0]["loss"]
    assert accuracy(CLASSES, model.labels_) == 1
    assert quick(name).fit(X).history_[0].keys() == {"step", "loss"}


def test_the_history_of_a_search_is_the_least_loss_after_each_candidate():
    points, classes = make_blobs(90, 4, centers=3, cluster_std=3, random_state=1)
    model = quick("default").fit(
        points, constraints=dclk.simulate.pairs(classes, 9, random_state=0)
    )
    assert chosen_method(model) != "head"
    steps, losses = ([record[name] for record in model.history_] for name in ("step", "loss"))
    assert steps == list(range(1, len(model.candidates_) + 1))[-50:]
    assert losses == sorted(losses, reverse=True)
    assert losses[-1] == model.candidates_[0]["loss"]
    assert model.history_[-1]["expert"] > 0


def test_the_history_counts_wide_statements():
    points, classes = make_blobs([520, 40, 40], 4, random_state=1)
    rows = ", ".join(map(str, np.flatnonzero(classes == 0)))
    circuits = dclk.compile(f"Together({{{rows}}}) confidence 0.9", 3)
    model = quick("linear", n_steps=60).fit(points, constraints=circuits)
    exact = dclk.ExpertLoss(circuits)(torch.tensor(model.predict_proba(points)))
    assert model.history_[-1]["expert"] == pytest.approx(float(exact), rel=0.1)


def test_changes_list_the_rows_that_left_their_start():
    slip, linked = np.flatnonzero(CLASSES == 0)[:2].tolist()
    other = int(np.flatnonzero(CLASSES == 1)[0])
    init = INIT.copy()
    init[slip] = 1
    init[-1] = -1
    model = dclk.ConstrainedKMeans(random_state=0).fit(X, init=init, must_link=[(linked, other)])
    changes = model.changes_.to_pydict()
    assert changes["row"] == np.flatnonzero((model.labels_ != init) & (init >= 0)).tolist()
    assert changes["before"] == init[changes["row"]].tolist()
    reasons = ["the new fit prefers this cluster", f"to keep Together({linked}, {other})"]
    assert sorted(changes["reason"]) == reasons
    assert model.fit(X).changes_ is None
