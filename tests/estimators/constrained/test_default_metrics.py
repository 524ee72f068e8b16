"""`ConstrainedClustering` under each metric: centres, distances, reviews, and what it refuses."""

from contextlib import nullcontext
from functools import cache

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import haversine_distances
from sklearn.model_selection import GridSearchCV, KFold

from dclk.metrics import accuracy
from helpers import quick, refusal, teaching
from metric_cases import CASES, CLASSES, NEW, PAIRS, X

EACH_CASE = pytest.mark.parametrize("name", CASES)


@cache
def fitted(name):
    """With the clusters numbered as the classes."""
    return quick("default", metric=CASES[name].metric).fit(CASES[name].X, init=CLASSES)


def class_means(rows):
    return rows.reshape(3, 20, -1).mean(1)


@EACH_CASE
def test_fitted_and_new_rows(name):
    model = fitted(name)
    case = CASES[name]
    assert model.labels_.tolist() == model.predict(case.X).tolist() == CLASSES.tolist()
    assert model.outlier_scores_.max() < 0.5
    chances = model.predict_proba(case.new)
    assert chances[:3].diagonal().min() > 0.9
    assert chances[3].max() < 0.6
    assert model.predict(case.new).min() == 0
    distances = model.transform(case.X)
    assert distances.argmin(1).tolist() == CLASSES.tolist()
    assert model.exemplars_.tolist() == distances.argmin(0).tolist()


@pytest.mark.parametrize("name", ["auto", "euclidean", "sparse euclidean", "cosine"])
def test_centres_are_means_in_the_datas_units(name):
    rows = sparse.csr_array(CASES[name].X).toarray()
    np.testing.assert_allclose(fitted(name).cluster_centers_, class_means(rows))


@pytest.mark.parametrize("name", ["euclidean", "sparse euclidean", "precomputed"])
def test_transform_gives_euclidean_distances(name):
    found = fitted(name).transform(CASES[name].new)
    np.testing.assert_allclose(found, cdist(NEW, class_means(X)), atol=1e-2)
    assert (fitted(name).cluster_centers_ is None) == (name == "precomputed")


def test_transform_gives_cosine_distances():
    directions = class_means(X / np.linalg.norm(X, axis=1, keepdims=True))
    expected = cdist(NEW, directions, "cosine")
    np.testing.assert_allclose(fitted("cosine").transform(NEW), expected, atol=3e-3)


def test_places_have_a_centre_on_the_date_line_and_distances_in_km():
    model = fitted("haversine")
    assert np.abs(model.cluster_centers_[0]) == pytest.approx([20, 180], abs=0.6)
    new = CASES["haversine"].new
    expected = 6371 * haversine_distances(np.radians(new), np.radians(model.cluster_centers_))
    np.testing.assert_allclose(model.transform(new), expected, rtol=1e-3, atol=1)


@EACH_CASE
@pytest.mark.parametrize("rule", ["memberships", "head"])
def test_questions_a_report_and_scores_with_k_open(name, rule, tmp_path):
    case = CASES[name]
    with teaching() if rule == "head" else nullcontext():
        model = quick("default", (2, 6), metric=case.metric).fit(case.X, **PAIRS)
    assert (model.n_clusters_, accuracy(CLASSES, model.labels_)) == (3, 1)
    assert max(model.k_evidence_, key=lambda record: record["score"])["chosen"]

    asked = {frozenset(pair) for pair in model.suggest(case.X, 6).pairs.tolist()}
    assert len(asked) == 6
    assert not asked & {frozenset(pair) for pairs in PAIRS.values() for pair in pairs}
    model.report(case.X, page := tmp_path / "report.html")
    assert "<b>chosen</b>" in page.read_text("utf-8")
    assert "is not what the model was fitted on" in refusal(model.report, case.X[::-1], page)

    assert model.score(case.X, CLASSES) == 1
    wrong = {"must_link": PAIRS["cannot_link"], "cannot_link": PAIRS["must_link"]}
    assert model.score(case.X, **PAIRS) > 0 > model.score(case.X, **wrong)


def test_its_own_score_prefers_rows_that_fall_into_its_clusters():
    model = fitted("euclidean")
    scattered = np.random.default_rng(0).uniform(0, 20, X.shape)
    assert model.score(X + 0.1) > model.score(scattered)
    for few in (X[:1], X[:2], X[[0, 0, 0]], X[[0, 20, 40]]):
        assert np.isfinite(model.score(few))


@pytest.mark.filterwarnings("ignore:only . of the 6 clusters")
@pytest.mark.parametrize("name", ["auto", "precomputed"])
def test_a_grid_search_cuts_the_data_and_the_labels_alike(name):
    case = CASES[name]
    labels = np.where(np.arange(60) % 2, CLASSES, -1)
    folds = KFold(2, shuffle=True, random_state=0)
    model = quick("default", metric=case.metric)
    search = GridSearchCV(model, {"n_clusters": [6, 3]}, cv=folds, error_score="raise")
    assert search.fit(case.X, labels, labels=labels).best_score_ == 1
    assert accuracy(CLASSES[1::2], search.predict(case.X)[1::2]) == 1


def with_entry(matrix, place, value):
    changed = matrix.copy()
    changed[place] = value
    return changed


DISTANCES = CASES["precomputed"].X
NEGATIVE = with_entry(DISTANCES, (3, 7), -1)


@pytest.mark.parametrize("n_clusters", [3, "auto"])
@pytest.mark.parametrize(
    ("settings", "data", "given", "words"),
    [
        ({"metric": "manhattan"}, X, {}, "metric must be 'auto' or 'euclidean'"),
        ({"metric": cdist}, X, {}, "help: for any other, give a square matrix"),
        ({"metric": "precomputed"}, DISTANCES[:50], {}, "has 50 rows and 60 columns"),
        ({"metric": "precomputed"}, NEGATIVE, {}, "row 3, column 7 holds -1"),
        ({"metric": "precomputed"}, sparse.csr_array(NEGATIVE), {}, "row 3, column 7 holds -1"),
        ({"metric": "precomputed"}, np.exp(-DISTANCES), {}, "if these are similarities"),
        ({"metric": "haversine"}, with_entry(X, (5, 0), 91), {}, "row 5 has the latitude 91"),
        ({"metric": "haversine"}, np.c_[X, X], {}, "the data has 4 columns"),
        ({"metric": "cosine"}, with_entry(X, 9, 0), {}, "row 9 is all zeros"),
        ({"outliers": 0.05}, X, {}, "outliers must be"),
        ({}, X, {"labels": CLASSES[:59]}, "60 rows but labels has 59"),
    ],
)
def test_bad_input_is_refused_before_any_work(
    n_clusters, settings, data, given, words, monkeypatch
):
    monkeypatch.setattr("dclk.estimators.constrained.fitting.embed", None)
    assert words in refusal(quick("default", n_clusters, **settings).fit, data, **given)


def test_more_classes_than_clusters_are_refused_before_any_work(monkeypatch):
    monkeypatch.setattr("dclk.estimators.constrained.fitting.embed", None)
    assert "too many for 2 clusters" in refusal(quick("default", 2).fit, X, labels=CLASSES)


@pytest.mark.parametrize(
    ("name", "rows", "words"),
    [
        ("precomputed", DISTANCES[:4, :59], "59 features"),
        ("precomputed", NEGATIVE[:4], "row 3, column 7 holds -1"),
        ("haversine", [[-90.5, 0]], "latitude -90.5"),
        ("cosine", [[0, 0]], "all zeros"),
    ],
)
def test_new_rows_are_checked_too(name, rows, words):
    model = fitted(name)
    for method in (model.predict, model.transform, model.score):
        assert words in refusal(method, rows)
