"""`predict` under constraints, and `score`."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.datasets import make_blobs
from sklearn.metrics import matthews_corrcoef
from sklearn.model_selection import GridSearchCV

import dclk
from dclk.core.classes import Classes
from dclk.estimators.scores import score_classes, score_statements
from helpers import quick, refusal

X, CLASSES = make_blobs(120, 4, centers=4, random_state=1)
NEW = X[100:]
ALIKE = np.flatnonzero(CLASSES[100:] == 0)[:3].tolist()

TRUTH = np.arange(240) % 6
RIVALS = {
    "one big cluster": np.zeros(240, int),
    "merged": TRUTH // 2,
    "split": np.arange(240) % 12,
    "singletons": np.arange(240),
}
PAIRS = np.array([np.random.default_rng(seed).choice(240, 2, False) for seed in range(2000)])
SAME = TRUTH[PAIRS[:, 0]] == TRUTH[PAIRS[:, 1]]


@pytest.fixture(scope="module")
def model():
    return quick("linear", 4).fit(X[:100])


@pytest.fixture(scope="module")
def pairs():
    return dclk.from_pairs(PAIRS[SAME], PAIRS[~SAME], n_clusters=240)


def test_new_rows_get_the_likeliest_labels_that_obey_their_rules(model, tmp_path):
    (tmp_path / "new.dclk").write_text("size(5..5) all\nApart({}, {})".format(*ALIKE))
    circuits = dclk.compile_file(tmp_path / "new.dclk", 4, n_points=20)
    free = model.predict(NEW)
    labels = model.predict(NEW, constraints=tmp_path / "new.dclk")
    assert circuits.satisfied(labels).all()
    assert not circuits.satisfied(free).any()
    np.testing.assert_array_equal(labels, dclk.decode(circuits, model.predict_proba(NEW)).labels)
    np.testing.assert_array_equal(model.predict(NEW), free)


def test_new_rows_are_matched_by_id(model):
    ids = [f"n{row}" for row in range(20)]
    a, b = (ids[row] for row in ALIKE[:2])
    expected = model.predict(NEW, cannot_link=[ALIKE[:2]])
    assert np.count_nonzero(expected != model.predict(NEW)) == 1
    circuits = dclk.compile(f'Apart("{a}", "{b}")', 4, ids=ids[::-1])
    for found in (
        model.predict(NEW, cannot_link=[(a, b)], ids=ids),
        model.predict(pd.DataFrame(NEW, index=ids), constraints=circuits),
    ):
        np.testing.assert_array_equal(found, expected)


def test_a_pair_in_conflict_is_overruled_with_a_warning(model):
    a, b, c = ALIKE
    with pytest.warns(dclk.ConflictWarning, match="overrule 1 of them") as caught:
        labels = model.predict(NEW, must_link=[(a, b), (b, c)], cannot_link=[(a, c)])
    assert caught[0].filename == __file__
    np.testing.assert_array_equal(labels, model.predict(NEW))


def test_constraints_that_do_not_fit_are_refused(model):
    other_k = dclk.compile("Apart(0, 1)", 3)
    assert "the model has 4 clusters" in refusal(model.predict, NEW, constraints=other_k)
    assert "from 0 to 19" in refusal(model.predict, NEW, must_link=[(0, 50)])
    assert "20 rows but y has 120" in refusal(model.score, NEW, CLASSES)
    assert "by keyword" in refusal(model.score, NEW, other_k)


@pytest.mark.parametrize("rival", RIVALS)
def test_the_true_clusters_score_best_against_labels(rival):
    classes = Classes.from_names([str(c) if row < 60 else "" for row, c in enumerate(TRUTH)])
    found = score_classes(classes, RIVALS[rival])
    assert score_classes(classes, TRUTH) == 1
    assert 0 < found < 0.7 if rival in ("merged", "split") else found == 0


@pytest.mark.parametrize("names", [["a", "a", "a"], ["a", "b", "c"], ["", "", ""]])
def test_labels_that_cannot_tell_crown_no_trivial_clustering(names):
    for labels in ([0, 0, 0], [0, 1, 2]):
        assert score_classes(Classes.from_names(names), np.array(labels)) == 0


@pytest.mark.parametrize("kinds", [(0, 1), (0,), (1,)], ids=["both", "must", "cannot"])
def test_the_true_clusters_score_best_against_either_kind_of_pair(pairs, kinds):
    score = partial(score_statements, pairs.take(np.flatnonzero(np.isin(pairs.shape_of, kinds))))
    assert all(score(labels) < 0.8 * score(TRUTH) for labels in RIVALS.values())
    assert score(RIVALS["one big cluster"]) == pytest.approx(0, abs=1e-9)
    assert abs(score(RIVALS["singletons"])) < 0.07
    if len(kinds) == 2:
        together = np.equal(*RIVALS["merged"][PAIRS.T])
        ratio = score(RIVALS["merged"]) / score(TRUTH)
        assert ratio == pytest.approx(matthews_corrcoef(SAME, together), abs=0.05)


def test_every_kind_of_statement_is_scored_by_its_weight(model):
    a, b, c = ALIKE
    right = f"span(1..2) {{{a}, {b}, {c}}}\nsize(1..12) all\nTogether({a}, {b})\n"
    found = [
        model.score(NEW, constraints=dclk.compile(right + wrong, 4, n_points=20))
        for wrong in ("", f"Apart({a}, {c}) confidence 0.6", f"Apart({a}, {c}) weight 5")
    ]
    assert found[0] > found[1] > 0 > found[2]


def test_with_nothing_given_the_score_is_the_models_own(model):
    between = np.tile(X.mean(0), (20, 1))
    assert 1 >= model.score(X) > 0.5
    assert model.score(between) == pytest.approx(0, abs=1e-6)


@pytest.mark.filterwarnings("ignore:only .* clusters hold any row")
def test_a_grid_search_finds_k_by_labels():
    y = [f"class {c}" if row % 2 else None for row, c in enumerate(CLASSES)]
    search = GridSearchCV(quick("linear"), {"n_clusters": [2, 12, 4]}, cv=2, error_score="raise")
    assert search.fit(X, y).best_params_ == {"n_clusters": 4}
    search.set_params(param_grid={"n_clusters": [4]}).fit(X, y, labels=y)
    assert search.best_score_ > 0.9
    assert set(search.best_estimator_.cluster_names_) == set(y) - {None}


def test_a_grid_search_can_route_constraints_to_the_score():
    by_row = dclk.simulate.pairs(CLASSES, 200, random_state=0).by_row()
    with sklearn.config_context(enable_metadata_routing=True):
        model = quick("linear", 4).set_fit_request(constraints=True)
        search = GridSearchCV(model.set_score_request(constraints=True), {"n_init": [1]}, cv=2)
        assert search.fit(X, constraints=by_row).best_score_ > 0.6
