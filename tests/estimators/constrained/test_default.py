"""ConstrainedClustering, with its default settings wherever quality is the point."""

import tracemalloc

import numpy as np
import pytest
import torch
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits, load_wine, make_blobs, make_circles

import dclk
from dclk import simulate
from dclk.estimators.constrained.folds import FOLDS, Folds
from dclk.metrics import accuracy, violations
from dclk.training.objectives import lure_of_collapse
from helpers import refusal


def default(k, **settings):
    return dclk.ConstrainedClustering(k, **{"device": "cpu", "random_state": 0, **settings})


def test_pairs_take_digits_far_past_k_means():
    X, digits = load_digits(return_X_y=True)
    circuits = simulate.pairs(digits[:1500], 1000, random_state=0)
    model = default(10).fit(X[:1500], constraints=circuits)
    assert accuracy(digits[:1500], model.labels_) > 0.95
    assert accuracy(digits[1500:], model.predict(X[1500:])) > 0.9
    assert violations(circuits, model.labels_) <= 10


def test_an_unscaled_table_with_a_wild_cell():
    X, wines = load_wine(return_X_y=True)
    assert accuracy(wines, KMeans(3, random_state=0).fit_predict(X)) < 0.75
    X[0, [6, 9, 12]] = 1e12
    assert accuracy(wines, default(3).fit_predict(X)) > 0.92


def test_statements_choose_between_two_ways_to_cluster():
    corners = np.repeat([[0, 0], [0, 1], [1, 0], [1, 1]], 50, axis=0)
    X = corners + np.random.default_rng(0).normal(0, 0.1, corners.shape)
    for classes in (corners[:, 0], corners[:, 1], corners.sum(1) % 2):
        circuits = simulate.pairs(classes, 20, random_state=0)
        assert accuracy(classes, default(2).fit_predict(X, constraints=circuits)) == 1


def test_held_out_statements_overrule_misleading_neighbours():
    X = np.random.default_rng(0).normal(size=(400, 12))
    classes = X[:, 0] + X[:, 1] > 0.5
    model = default(2).fit(X, constraints=simulate.pairs(classes, 400, random_state=0))
    assert accuracy(classes, model.labels_) > 0.95
    (chosen,) = (candidate for candidate in model.candidates_ if candidate["chosen"])
    assert "graph" not in chosen["views"]
    first_head = next(each for each in model.candidates_ if each["method"] == "head")
    assert chosen["held_out_error"] < first_head["held_out_error"]
    assert chosen["held_out_error"] < model.candidates_[0]["held_out_error"]


def test_no_candidate_is_validated_on_statements_that_it_saw():
    """Random statements can be learned by heart, and cannot be predicted."""
    rng = np.random.default_rng(0)
    circuits = simulate.pairs(rng.integers(2, size=300), 90, random_state=0)
    model = default(2, n_steps=60).fit(rng.normal(size=(300, 100)), constraints=circuits)
    assert violations(circuits, model.labels_) < 30
    errors = {each["method"]: each["held_out_error"] for each in model.candidates_}
    assert errors["head"] > 0.22
    assert np.nanmin([each["held_out_error"] for each in model.candidates_]) > 0.22


def test_each_statement_is_held_out_once():
    circuits = simulate.pairs(np.arange(60) % 3, 50, random_state=0)
    folds = Folds(circuits, 0)
    assert (folds.held.sum(0) == 1).all()
    pairs = circuits.rows.reshape(-1, 2)
    for fold in range(FOLDS):
        np.testing.assert_array_equal(
            folds.seen(fold).rows.reshape(-1, 2), pairs[~folds.held[fold]]
        )
    assert np.array_equal(folds.held_out(np.where(folds.held, 1, 7)), np.ones(50))


def test_pairs_help_even_if_a_tenth_are_wrong():
    X, classes = make_blobs(300, 20, centers=4, cluster_std=9, random_state=0)
    hard, soft = (
        simulate.pairs(classes, 600, flipped=0.1, confidence=p, random_state=0) for p in (1, 0.9)
    )
    with pytest.warns(dclk.ConflictWarning, match="treated as soft"):
        hard = default(4, n_steps=80).fit_predict(X, constraints=hard)
    soft = default(4, n_steps=80).fit_predict(X, constraints=soft)
    without = accuracy(classes, default(4, n_steps=80).fit_predict(X))
    assert without < min(accuracy(classes, hard), accuracy(classes, soft))


@pytest.mark.parametrize("seed", range(4))
def test_three_points_on_a_line(seed):
    model = default(2, random_state=seed)
    first, second, middle = model.fit_predict([[0], [10], [5]], cannot_link=[(0, 2), (1, 2)])
    assert first == second != middle


@pytest.mark.parametrize("pairs", [0, 100])
def test_unequal_blobs(pairs):
    X, classes = make_blobs([900, 80, 20], centers=[[0, 0], [8, 0], [0, 8]], random_state=0)
    labels = default(3).fit_predict(X, constraints=simulate.pairs(classes, pairs, random_state=0))
    assert accuracy(classes, labels) > 0.995


def test_rings_without_constraints():
    X, rings = make_circles(300, noise=0.05, factor=0.5, random_state=0)
    assert accuracy(rings, default(2).fit_predict(X)) == 1


def test_many_must_links_do_not_merge_overlapping_clusters():
    X, classes = make_blobs(300, centers=[[0, 0], [2, 0], [1, 2]], random_state=0)
    must, _ = simulate.pair_arrays(classes, 1500, must_share=1, random_state=0)
    assert accuracy(classes, default(3).fit_predict(X, must_link=must)) > 0.72


def test_only_statements_that_gain_from_one_cluster_need_more_balance():
    must, cannot = simulate.pair_arrays(np.arange(100) % 4, 200, must_share=0.5, random_state=0)
    assert lure_of_collapse(dclk.from_pairs(must, None, 4), 100) == pytest.approx(200, rel=0.02)
    assert lure_of_collapse(dclk.from_pairs(must, cannot, 4), 100) == 0


def test_contradictory_statements_are_survived():
    X, classes = make_blobs(90, 4, random_state=1)
    circuits = dclk.from_pairs([(0, 1), (1, 2)], [(0, 2)], 3)
    with pytest.warns(dclk.ConflictWarning):
        assert accuracy(classes, default(3).fit_predict(X, constraints=circuits)) > 0.95


def topics(n_rows, n_words):
    rng = np.random.default_rng(0)
    classes = np.arange(n_rows) % 4
    own = 100 * classes[:, None] + rng.integers(100, size=(n_rows, 10))
    words = np.hstack([own, rng.integers(n_words, size=(n_rows, n_words // 1000))])
    rows = np.repeat(np.arange(n_rows), words.shape[1])
    weights = rng.random(words.size) + 0.5
    return sparse.csr_array((weights, (rows, words.ravel())), (n_rows, n_words)), classes


def test_a_wide_sparse_matrix_is_never_dense():
    X, classes = topics(200, 50_000)
    default(4, n_steps=1).fit(X[:50])  # imports allocate too
    tracemalloc.start()
    try:
        model = default(4).fit(X)
        labels, (_, peak) = model.predict(X), tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert accuracy(classes, labels) == 1
    assert peak < 200 * 50_000 * 4


@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.coo_array, torch.Tensor.to_sparse])
def test_sparse_and_dense_data_give_the_same_labels(kind):
    dense = topics(80, 400)[0].toarray()
    X = kind(torch.tensor(dense)) if kind is torch.Tensor.to_sparse else kind(dense)
    model = default(4, n_steps=30).fit(X)
    np.testing.assert_array_equal(model.labels_, default(4, n_steps=30).fit_predict(dense))
    np.testing.assert_array_equal(model.labels_, model.predict(dense))


def test_nan_in_sparse_data_is_located():
    X = sparse.csr_array(([1, 2, np.nan], ([0, 2, 2], [1, 0, 7])), (4, 9))
    assert "NaN at row 2, column 7" in refusal(default(2).fit, X)


@pytest.mark.parametrize(("n", "k"), [(2, 1), (2, 2), (5, 5), (40, 20)])
def test_few_rows_for_each_cluster(n, k):
    X = np.random.default_rng(0).normal(size=(n, 3))
    assert len(set(default(k, n_steps=60).fit_predict(X))) == k
