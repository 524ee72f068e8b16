"""`ConstrainedKMeans` under totals, shares, means and `Apart` of sets."""

import itertools

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist

import dclk
from dclk.estimators.enforcement import decode_new_rows
from dclk.estimators.kmeans import assignment
from dclk.estimators.kmeans.regions import improve_regions


def fit(X, rules, k, data, **settings):
    circuits = dclk.compile(rules, k, data=data, check=False)
    settings = {"n_init": 2, "n_swaps": 5, "random_state": 0, **settings}
    return dclk.ConstrainedKMeans(**settings).fit(X, constraints=circuits)


@pytest.fixture
def steps(monkeypatch):
    """It gains an item at each of the decoder's steps."""
    taken = []
    decode = assignment.fitted_labels
    monkeypatch.setattr(assignment, "fitted_labels", lambda *a: taken.append(1) or decode(*a))
    return taken


def test_a_small_capacitated_median_problem_is_solved_to_its_optimum():
    rng = np.random.default_rng(0)
    X = rng.random((9, 2))
    demand = rng.integers(1, 20, 9)
    capacity = demand.sum() // 3 + 2
    distances = cdist(X, X)
    least = min(
        sum(distances[np.ix_(y == j, y == j)].sum(0).min() for j in range(3))
        for y in map(np.array, itertools.product(range(3), repeat=9))
        if np.bincount(y, demand).max() <= capacity
    )
    data = {"demand": demand}
    model = fit(X, f"total(..{capacity}) demand", 3, data, centers="medoid", n_swaps=40)
    assert model.inertia_ == pytest.approx(least)


def test_regions_lower_the_inertia_and_keep_every_rule(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.random((240, 2))
    demand = rng.integers(1, 100, 240)
    rules = f"total(..{demand.sum() // 28}) demand\nApart(0, 1, 2)\nTogether(3, 4)\nIn(5, 7)"
    solutions = []

    def watched(search, *arguments):
        solutions.append(search.best)
        improve_regions(search, *arguments)
        solutions.append(search.best)

    monkeypatch.setattr("dclk.estimators.kmeans.stages.improve_regions", watched)
    model = fit(X, rules, 30, {"demand": demand}, centers="medoid")
    before, after = solutions
    assert model.circuits_.satisfied(after.labels).all()
    assert after.value < before.value


def test_sets_that_are_apart_each_get_compact_clusters():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 2)) + 10 * np.eye(3, 2)[np.arange(300) % 3]
    age = rng.choice([10, 70], 300)
    rules = "Apart({where age < 18}, {where age >= 65})"
    model = fit(X, rules, 6, {"age": age}, n_swaps=20)
    assert dclk.metrics.accuracy(np.arange(300) % 3 + 3 * (age > 18), model.labels_) == 1


def test_no_cluster_is_emptied_to_meet_a_share():
    X = np.random.default_rng(0).normal(size=(62, 2))
    X[:2] += 100
    data = {"sex": ["F", "F"] + ["F", "M"] * 30}
    rules = 'share(40%..60%) {where sex == "F"}'
    model = fit(X, rules, 3, data)
    assert len(set(model.labels_)) == 3
    assert model.circuits_.satisfied(model.labels_).all()


def test_new_rows_keep_a_cluster_that_the_most_probable_labels_would_empty():
    X = np.array([[0.0], [0.1], [5], [5.1]])
    model = dclk.ConstrainedKMeans(2, random_state=0).fit(X)
    rows = np.array([[0.0]] * 9 + [[2.7]])
    circuits = dclk.compile("mean(0.4..0.6) girl", 2, data={"girl": [0, 1] * 5})
    assert len(set(dclk.decode(circuits, model.predict_proba(rows)).labels)) == 1
    labels = model.predict(rows, constraints=circuits)
    assert sorted(np.bincount(labels)) == [2, 8]


def test_a_capacity_that_cannot_be_kept_is_passed_by_little():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 2))
    X[:3] += 50 * np.eye(3, 2) + 50
    load = np.full(40, 10)
    rules = "total(..101) load\ntotal(..95) load in 0"
    with pytest.warns(dclk.ConflictWarning, match="load sums to 400, and the 4 clusters hold 398"):
        model = fit(X, rules, 4, {"load": load}, n_swaps=0)
    assert np.bincount(model.labels_, load).max() <= 110


@pytest.mark.parametrize(
    ("rules", "warning"),
    [
        ("total(..8) load\ntotal(..1) load in 0", "load sums to 18, and the 3 clusters hold 17"),
        ("mean(3..) load in 0", "only 2 of the 3 clusters hold any row"),
    ],
)
def test_rules_that_cannot_hold_are_decoded_once(rules, warning, steps):
    X = np.random.default_rng(0).normal(size=(12, 2))
    with pytest.warns(dclk.DclkWarning, match=warning):
        fit(X, rules, 3, {"load": [1, 2] * 6}, n_swaps=0)
    assert len(steps) == 1


def test_a_soft_bound_that_is_out_of_reach_is_not_tried_at_every_step(steps, monkeypatch):
    monkeypatch.setattr(assignment, "_STRUGGLING_WORK", 0.02)
    X = np.random.default_rng(0).normal(size=(40, 2))
    # There is room for 179 of 175, but in threes only for 172. No prices show that.
    rules = "total(..47) load\ntotal(..38) load in 0 confidence 0.9"
    model = fit(X, rules, 4, {"load": [3, 6] * 19 + [3, 1]}, n_init=1, n_swaps=0)
    assert model.decoding_.violated == [1]
    assert len(steps) == 2  # from the centres that ignore it, and from those that try to keep it


def test_packed_labels_that_hold_outlive_a_decoder_that_misses_them(monkeypatch):
    def miss(suspects, costs, budget):
        return dclk.Decoding(costs.argmin(1), False, [0]), "no labels were found"

    monkeypatch.setattr(assignment, "fitted_labels", miss)
    X = np.arange(12.0)[:, None] ** 3
    rules = "total(..6) load\nTogether(0, 11) confidence 0.51"
    model = fit(X, rules, 3, {"load": [1, 2] * 6}, n_swaps=0)
    assert model.circuits_.satisfied(model.labels_).tolist() == [True, False]
    assert model.decoding_.violated == [1]


def test_an_outlier_does_not_pass_for_a_clusters_last_row():
    logits = torch.tensor([[0.0, 9]] * 9 + [[1, 0], [0, 0]], dtype=torch.float64)
    circuits = dclk.compile("mean(0.4..0.6) girl", 2, data={"girl": [0, 1] * 5 + [0]})
    labels, _ = decode_new_rows(circuits, logits, np.arange(11) == 10)
    assert np.bincount(labels + 1).tolist() == [1, 2, 8]
