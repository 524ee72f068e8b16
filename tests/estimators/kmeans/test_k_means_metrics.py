"""`ConstrainedKMeans` under each metric and with weights, and what it refuses."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs
from sklearn.metrics.pairwise import haversine_distances
from sklearn.neighbors import NearestNeighbors
from sklearn.utils.estimator_checks import parametrize_with_checks

import dclk
from dclk.estimators.kmeans import inputs
from dclk.features import row_distances
from dclk.metrics import accuracy
from helpers import refusal

X, CLASSES = make_blobs(90, centers=[[12, 0], [9, 9], [0, 12]], shuffle=False, random_state=0)
NEW = np.array([[11.0, 1.0], [8.0, 8.5], [1.0, 13.0]])
CENTERS = pytest.mark.parametrize("centers", ["mean", "medoid"])


def make(k=3, **settings):
    return dclk.ConstrainedKMeans(k, **{"n_init": 2, "n_swaps": 3, "random_state": 0, **settings})


def inapplicable(estimator):
    classifier = "takes whatever has predict_proba for a classifier of 2 or 4 classes"
    drawn = "repeated rows are drawn otherwise than weighted ones, as in scikit-learn's KMeans"
    return {
        "check_estimator_sparse_array": classifier,
        "check_estimator_sparse_matrix": classifier,
        "check_sample_weight_equivalence_on_dense_data": drawn,
        "check_sample_weight_equivalence_on_sparse_data": drawn,
    }


@pytest.mark.filterwarnings("ignore:only .* clusters hold any row")
@parametrize_with_checks([make()], expected_failed_checks=inapplicable)
def test_scikit_learns_contract(estimator, check):
    check(estimator)


@CENTERS
@pytest.mark.parametrize("metric", ["euclidean", "auto", "cosine", "haversine"])
def test_the_attributes_agree_and_sparse_rows_give_the_same(metric, centers):
    model = make(metric=metric, centers=centers).fit(X)
    own = model.transform(X)[np.arange(90), model.labels_]
    terms = own if centers == "medoid" else 2 * own if metric == "cosine" else own**2
    assert accuracy(CLASSES, model.labels_) == 1
    assert model.inertia_ == pytest.approx(terms.sum()) == -model.score(X)
    assert model.history_[-1]["loss"] == pytest.approx(model.inertia_, rel=1e-5)
    assert own[model.exemplars_].tolist() == [own[model.labels_ == j].min() for j in range(3)]
    assert model.predict(model.cluster_centers_).tolist() == [0, 1, 2]
    assert model.predict_proba(NEW).max(1).min() > 0.9
    assert model.decoding_ is None

    thin = make(metric=metric, centers=centers).fit(sparse.csr_array(X))
    assert thin.inertia_ == pytest.approx(model.inertia_)


@CENTERS
def test_places_across_the_date_line_are_measured_in_km(centers):
    places = np.array([[-17, 179.5], [-17, -179.7], [-16.6, 179.9], [-14, 171], [-14.2, 171.5]])
    model = make(2, metric="haversine", centers=centers, max_radius=70).fit(places)
    km = 6371.0088 * haversine_distances(np.radians(places), np.radians(model.cluster_centers_))
    assert accuracy([0, 0, 0, 1, 1], model.labels_) == 1
    np.testing.assert_allclose(model.transform(places), km, atol=1e-6)


def test_cosine_ignores_the_rows_lengths_and_auto_the_columns_units():
    lengths = np.random.default_rng(0).lognormal(0, 3, (90, 1))
    for metric, changed in ("cosine", X * lengths), ("auto", X * [1e6, 1e-3] + 5):
        inertias = [make(metric=metric).fit(each).inertia_ for each in (X, changed)]
        assert inertias[0] == pytest.approx(inertias[1], rel=1e-4)


def test_rows_far_from_the_origin_lose_no_accuracy():
    assert make().fit(X + 1e9).inertia_ == pytest.approx(make().fit(X).inertia_, rel=1e-5)


@CENTERS
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_euclidean_distances_give_what_their_points_do(centers, form):
    weights = np.arange(90) % 4
    expected = make(centers=centers).fit(X, sample_weight=weights, init=CLASSES)
    model = make(metric="precomputed", centers=centers)
    model.fit(form(cdist(X, X)), sample_weight=weights, init=CLASSES)
    assert model.inertia_ == pytest.approx(expected.inertia_)
    assert model.exemplars_.tolist() == expected.exemplars_.tolist()
    assert model.cluster_centers_ is None
    np.testing.assert_allclose(model.transform(cdist(NEW, X)), expected.transform(NEW))


@pytest.mark.parametrize(("centers", "most"), [("mean", 90), ("medoid", 90), ("medoid", 10)])
def test_absent_distances_are_paths_and_a_stored_zero_is_near(centers, most, monkeypatch):
    monkeypatch.setattr(row_distances, "MOST_COMPLETED", most)
    neighbours = NearestNeighbors(n_neighbors=6).fit(X)
    graph = neighbours.kneighbors_graph(mode="distance")
    model = make(metric="precomputed", centers=centers).fit(graph)
    assert accuracy(CLASSES, model.labels_) == 1
    assert 1 <= model.inertia_ / make(centers=centers).fit(X).inertia_ < 2
    new = neighbours.kneighbors_graph(NEW, mode="distance")
    assert model.predict(new).tolist() == model.labels_[::30].tolist()
    assert model.predict(sparse.csr_array(([0.0], ([0], [40])), (1, 90))) == model.labels_[40]
    with pytest.warns(dclk.DclkWarning, match="row 0 has no stored distance"):
        np.testing.assert_allclose(model.predict_proba(sparse.csr_array((1, 90))), 1 / 3)


def test_means_of_a_large_graph_are_refused(monkeypatch):
    monkeypatch.setattr(inputs, "MOST_COMPLETED", 10)
    assert "medoid" in refusal(make(metric="precomputed").fit, sparse.csr_array(cdist(X, X)))


def test_a_large_clusters_medoid_is_its_best_row():
    rows = np.random.default_rng(0).normal(size=(500, 30))
    assert make(1, centers="medoid").fit(rows).exemplars_ == cdist(rows, rows).sum(0).argmin()


@CENTERS
def test_a_weight_counts_as_repeated_rows_but_not_in_a_size(centers):
    weights = np.random.default_rng(0).integers(0, 4, 90)
    repeated = make(centers=centers).fit(X.repeat(weights, axis=0))
    equal = dclk.compile("size(30..30) all", 3, 90)
    model = make(centers=centers).fit(X, sample_weight=weights, constraints=equal)
    assert model.inertia_ == pytest.approx(repeated.inertia_)
    assert accuracy(CLASSES, model.labels_) == 1


def test_weights_are_matched_by_id():
    frame = pd.DataFrame({"x": [0.0, 1.0]}, index=["a", "b"])
    model = make(1).fit(frame, sample_weight=pd.Series({"b": 3, "a": 1}))
    assert model.cluster_centers_.tolist() == [[0.75]]


@pytest.mark.parametrize(
    ("settings", "data", "weights", "message"),
    [
        ({"metric": "manhattan"}, X, None, "metric must be 'auto' or"),
        ({"centers": "median"}, X, None, "centers must be 'mean' or 'medoid'"),
        ({"max_radius": 0}, X, None, "max_radius must be a number above 0"),
        ({"metric": "precomputed"}, abs(X), None, "90 rows and 2 columns"),
        ({"metric": "precomputed"}, -cdist(X, X), None, "Negative values"),
        ({"metric": "haversine"}, 10 * X, None, "beyond 90"),
        ({}, 1e200 * X, None, "too large to square"),
        ({}, X, np.ones(3), "90 rows, but sample_weight has shape (3,)"),
        ({}, X, CLASSES - 1, "row 0 has -1"),
        ({}, X, np.full(90, np.nan), "row 0 has nan"),
        ({}, X, np.zeros(90), "all sample weights are zero"),
    ],
)
def test_bad_input_is_refused_before_any_work(settings, data, weights, message, monkeypatch):
    monkeypatch.delattr(dclk.ConstrainedKMeans, "_search")
    assert message in refusal(make(**settings).fit, data, sample_weight=weights)
