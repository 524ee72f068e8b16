"""The default estimator where `for each` keeps most rows in small groups."""

import numpy as np
import pytest
from sklearn.datasets import make_circles

import dclk
from helpers import chosen_method, quick


def fit(X, household, k, ending=""):
    circuits = dclk.compile(f"for each g by h: Together(g) {ending}", k, data={"h": household})
    return quick("default", k).fit(X, constraints=circuits)


@pytest.mark.parametrize("seed", [3, 4])
def test_large_households_part_clusters_that_overlap(seed):
    rng = np.random.default_rng(seed)
    household = np.repeat(np.arange(36), rng.integers(9, 45, 36))
    classes = household % 6
    X = rng.normal(size=(len(classes), 2)) + rng.normal(0, 1.6, (6, 2))[classes]
    model = fit(X, household, 6)
    assert dclk.metrics.accuracy(classes, model.labels_) > 0.95
    assert len(set(model.predict(X))) == 6


def test_households_around_a_ring_keep_the_ring():
    X, classes = make_circles(300, shuffle=False, noise=0.05, factor=0.4, random_state=0)
    model = fit(X, np.arange(300) % 50 + 50 * classes, 2)
    assert dclk.metrics.accuracy(classes, model.labels_) == 1


def test_households_at_one_address_do_not_split_a_large_cluster():
    rng = np.random.default_rng(0)
    classes = np.repeat([0, 1, 2], [240, 30, 30])
    homes = rng.normal(size=(300, 2)) * np.array([3, 0.3, 0.3])[classes, None]
    homes += np.array([[0, 0], [14, 0], [14, 6]])[classes]
    household = np.repeat(np.arange(300), 3)
    model = fit(homes[household], household, 3)
    assert chosen_method(model) != "k-means of groups"
    assert dclk.metrics.accuracy(classes[household], model.labels_) > 0.98


def test_soft_households_leave_no_cluster_empty():
    household = np.repeat(np.arange(12), np.arange(15, 27))
    X = np.random.default_rng(0).normal(size=(len(household), 2)) + household[:, None] * [3, 0]
    model = fit(X, household, 12, "confidence 0.9")
    assert dclk.metrics.accuracy(household, model.labels_) > 0.9
