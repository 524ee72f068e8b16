"""The default estimator on clusters as they really are: uneven, odd in shape, and among noise."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits, load_iris, make_blobs, make_circles, make_moons

import dclk
from dclk.metrics import accuracy, ari

CORNERS = [[0, 0], [9, 0], [0, 9]]


def fit(X, k, seed=0, **statements):
    return dclk.ConstrainedClustering(k, random_state=seed).fit(X, **statements)


def voices():
    rng = np.random.default_rng(0)
    y = np.repeat(np.arange(6), [250, 90, 30, 15, 8, 5])
    X = rng.normal(size=(6, 128))[y] + rng.normal(size=(len(y), 128))
    return X / np.linalg.norm(X, axis=1, keepdims=True), y


def long_tail(seed):
    """Digits with 170 down to 6 rows in a class, and a tenth of each class labelled."""
    rng = np.random.default_rng(seed)
    X, y = load_digits(return_X_y=True)
    sizes = np.geomspace(170, 6, 10).round().astype(int)
    rows = np.concatenate([np.flatnonzero(y == digit)[:n] for digit, n in enumerate(sizes)])
    X, y = X[rows], y[rows]
    labels = np.full(len(y), -1)
    for digit, n in enumerate(sizes):
        labels[rng.choice(np.flatnonzero(y == digit), max(1, n // 10), replace=False)] = digit
    return X, y, labels


SHAPES = {
    "voices": voices(),
    "five beside five hundred": make_blobs([500, 5], centers=[[0, 0], [12, 0]], random_state=0),
    "moons": make_moons((240, 120), noise=0.04, random_state=0),
    "rings": make_circles(400, noise=0.04, factor=0.5, random_state=0),
}


@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.parametrize("k_is_given", [True, False])
def test_shapes_and_sizes_are_found(name, k_is_given):
    X, y = SHAPES[name]
    model = fit(X, y.max() + 1 if k_is_given else "auto")
    assert ari(y, model.labels_) >= 0.98


@pytest.mark.parametrize("seed", range(3))
def test_a_long_tail_is_learnt_from_partial_labels(seed):
    X, y, labels = long_tail(0)
    assert accuracy(y, fit(X, 10, seed, labels=labels).labels_) >= 0.88


def test_idle_categories_do_not_swamp_the_numbers():
    rng = np.random.default_rng(0)
    X, y = make_blobs(450, centers=CORNERS, random_state=0)
    frame = pd.DataFrame(X, columns=["spend", "visits"])
    categories = ["channel", "region", "plan", "device"]
    for name in categories:
        frame[name] = rng.choice(["a", "b", "c"], len(y))
    assert ari(y, fit(dclk.read_data(frame, categories=categories), 3).labels_) >= 0.98


def test_a_coin_is_no_cluster():
    X, y = make_blobs(300, centers=CORNERS, random_state=0)
    coin = np.random.default_rng(0).integers(0, 2, len(y))
    assert ari(y, fit(np.column_stack([X, coin]), 3).labels_) >= 0.98


@pytest.mark.parametrize("name", ["moons", "rings"])
def test_columns_of_noise_hide_no_shape(name):
    X, y = SHAPES[name]
    noise = np.random.default_rng(0).uniform(size=(len(y), 10))
    assert ari(y, fit(np.hstack([X, noise]), 2).labels_) >= 0.95


@pytest.mark.parametrize("axis", [0, 1])
def test_statements_teach_which_column_matters(axis):
    corners = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    X, corner = make_blobs(400, centers=corners, cluster_std=0.1, random_state=0)
    side = corners[corner, axis]
    model = fit(X, 2, constraints=dclk.simulate.pairs(side, 40, random_state=0))
    assert ari(side, model.predict(X)) >= 0.98


def test_strays_are_never_confident():
    X, y = make_blobs(300, centers=CORNERS, random_state=0)
    far = [[40, 40], [-30, 5], [5, -35], [45, -10], [-25, 38]]
    model = fit(np.vstack([X, far]), 3)
    assert ari(y, model.labels_[:300]) == 1
    assert model.outlier_scores_[300:].min() > model.outlier_scores_[:300].max()
    assert model.probabilities_[300:].max() < 0.5


def test_pairs_are_evidence_for_k():
    X, species = load_iris(return_X_y=True)
    must, cannot = dclk.simulate.pair_arrays(species, 200, random_state=0)
    assert fit(X, "auto").n_clusters_ == 2  # two of the species touch
    assert fit(X, "auto", must_link=must, cannot_link=cannot).n_clusters_ == 3


def test_many_cannot_links_do_not_inflate_k():
    X, y = make_blobs(600, 40, centers=6, cluster_std=14, random_state=0)
    must, cannot = dclk.simulate.pair_arrays(y, 400, random_state=0)
    model = dclk.ConstrainedClustering("auto", n_steps=20, enforce=False, random_state=0)
    assert 5 <= model.fit(X, must_link=must, cannot_link=cannot).n_clusters_ <= 8


def test_probabilities_are_as_sure_as_the_labels_are_right():
    X, y = make_blobs(1500, centers=[[0, 0], [3, 0], [0, 3]], random_state=0)
    model = fit(X, 3)
    assert accuracy(y, model.labels_) < 0.95
    assert model.probabilities_.mean() == pytest.approx(accuracy(y, model.labels_), abs=0.08)


def test_hundreds_of_clusters_are_all_filled():
    X = np.random.default_rng(0).normal(size=(1200, 20))
    assert len(np.unique(fit(X, 300).labels_)) == 300


def test_many_columns_that_differ_in_level_are_not_compared_by_direction():
    level = np.repeat(np.arange(4), 150)
    X = np.random.default_rng(0).normal(size=(600, 40)) + 3 * level[:, None]
    assert ari(level, fit(X, 4).labels_) == 1


FIVE = make_blobs(600, centers=[*CORNERS, [9, 9], [18, 0]], random_state=0)


@pytest.mark.parametrize("classes", [1, 2])
def test_labels_of_some_classes_do_not_inflate_k(classes):
    X, y = FIVE
    known = (y < classes) & (np.random.default_rng(0).random(len(y)) < 0.2)
    assert ari(y, fit(X, "auto", labels=np.where(known, y, -1)).labels_) >= 0.98


def test_copies_do_not_inflate_k():
    X, y = FIVE
    assert ari(np.repeat(y[:60], 20), fit(np.repeat(X[:60], 20, axis=0), "auto").labels_) == 1


def test_a_crowd_of_copies_makes_no_other_row_an_outlier():
    X = np.vstack([FIVE[0], np.repeat(FIVE[0][:1], 2000, axis=0)])
    assert dclk.ConstrainedClustering(5, outliers=True, random_state=0).fit_predict(X).min() == 0


@pytest.mark.parametrize("sentinel", [1e7, 1e9])
def test_a_sentinel_costs_the_other_rows_no_precision(sentinel):
    X, y = FIVE
    model = dclk.ConstrainedClustering(5, metric="euclidean", outliers=True, random_state=0)
    labels = model.fit_predict(np.vstack([X, [sentinel, sentinel]]))
    assert labels[-1] == -1
    assert ari(y, labels[:-1]) >= 0.98
