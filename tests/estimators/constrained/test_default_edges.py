"""`ConstrainedClustering` where there is hardly anything to cluster."""

from contextlib import nullcontext

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

import dclk
from helpers import quick, refusal, teaching

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

ROWS = np.random.default_rng(0).uniform(1, 9, (40, 2))
FORMS = {
    "auto": ("auto", np.asarray),
    "wide": ("auto", lambda rows: np.sin(rows @ np.arange(1, 81).reshape(2, 40))),
    "sparse": ("auto", lambda rows: sparse.csr_array(np.c_[rows, (rows > 7) * rows])),
    "euclidean": ("euclidean", np.asarray),
    "cosine": ("cosine", np.asarray),
    "haversine": ("haversine", np.asarray),
    "precomputed": ("precomputed", lambda rows: cdist(rows, rows)),
}


def use(model, X, folder):
    """All that a user may do next."""
    n, k = X.shape[0], model.n_clusters_
    model.save(folder / "model.dclkm")
    model = dclk.load_model(folder / "model.dclkm")
    chances = model.predict_proba(X)
    np.testing.assert_allclose(
        chances[np.arange(n), model.labels_], model.probabilities_, atol=0.01
    )
    distances = model.transform(X)
    assert chances.shape == distances.shape == (n, k)
    assert np.isfinite([*distances.ravel(), model.score(X)]).all()
    assert 0 <= model.outlier_scores_.min() <= model.outlier_scores_.max() <= 1
    filled = np.unique(model.labels_)
    assert model.labels_[model.exemplars_[filled]].tolist() == filled.tolist()
    assert (np.delete(model.exemplars_, filled) == -1).all()
    assert len(model.suggest(X, 3)) <= 3
    model.report(X, folder / "report.html")


@pytest.mark.parametrize(("n", "k"), [(2, 1), (2, 2), (3, 2), (6, 6), (40, 1), (40, 40)])
@pytest.mark.parametrize("form", FORMS)
def test_from_one_cluster_to_one_for_each_row(form, n, k, tmp_path):
    metric, convert = FORMS[form]
    X = convert(ROWS[:n])
    model = quick("default", k, metric=metric).fit(X)
    assert set(model.labels_) == set(range(k))
    assert model.predict(X).tolist() == model.labels_.tolist()
    use(model, X, tmp_path)


@pytest.mark.parametrize("n", [2, 3, 4, 7])
@pytest.mark.parametrize("form", ["auto", "wide", "precomputed"])
def test_k_is_chosen_for_a_few_rows(form, n, tmp_path):
    metric, convert = FORMS[form]
    X = convert(ROWS[:n])
    model = quick("default", (1, n), metric=metric).fit(X)
    assert [record["k"] for record in model.k_evidence_] == list(range(1, n + 1))
    assert len(set(model.labels_)) == model.n_clusters_
    use(model, X, tmp_path)


@pytest.mark.parametrize("rule", ["memberships", "head"])
@pytest.mark.parametrize(("n", "k"), [(2, 2), (3, 2), (4, "auto"), (9, 3)])
def test_statements_on_a_few_rows(n, k, rule, tmp_path):
    with teaching() if rule == "head" else nullcontext():
        model = quick("default", k).fit(ROWS[:n], cannot_link=[(0, 1)])
    assert model.labels_[0] != model.labels_[1]
    use(model, ROWS[:n], tmp_path)


@pytest.mark.parametrize("k", [1, 2, "auto"])
@pytest.mark.parametrize("form", FORMS)
def test_equal_rows_are_refused(form, k):
    metric, convert = FORMS[form]
    X = convert(ROWS[[0] * 9])
    assert "all 9 rows" in refusal(quick("default", k, metric=metric).fit, X)


@pytest.mark.parametrize("form", FORMS)
def test_copies_of_three_rows(form, tmp_path):
    metric, convert = FORMS[form]
    originals = np.arange(30) % 3
    X = convert(ROWS[originals])
    assert dclk.metrics.accuracy(originals, quick("default", metric=metric).fit_predict(X)) == 1
    with pytest.warns(dclk.DclkWarning, match="only 3 of the 5 clusters"):
        model = quick("default", 5, metric=metric).fit(X)
    use(model, X, tmp_path)


def test_a_crowd_of_equal_rows_is_no_outlier(tmp_path):
    X = np.vstack([ROWS, np.full((10, 2), 500), (-500, -500)])
    model = quick("default", 2, metric="euclidean", outliers=True).fit(X)
    model.save(tmp_path / "model.dclkm")
    for labels in (model.labels_, dclk.load_model(tmp_path / "model.dclkm").predict(X)):
        assert np.flatnonzero(labels == -1).tolist() == [50]


def test_a_statement_parts_two_equal_rows(tmp_path):
    X = ROWS[np.arange(20) % 10]
    model = quick("default", 3).fit(X, cannot_link=[(0, 10)])
    assert model.labels_[0] != model.labels_[10]
    use(model, X, tmp_path)


def test_empty_sparse_rows(tmp_path):
    X = sparse.random_array((40, 200), density=0.01, format="csr", rng=0)
    empty = np.flatnonzero(np.diff(X.indptr) == 0)
    assert len(empty) > 1
    model = quick("default", 3).fit(X)
    assert len(set(model.labels_[empty])) == 1
    use(model, X, tmp_path)


def test_one_heavy_statement_is_learnt():
    X = ROWS.copy()
    X[1] = X[0] + 0.3
    heavy = dclk.from_pairs(None, [(0, 1)], 3, weight=100)
    labels = quick("default", enforce=False).fit_predict(X, constraints=heavy)
    assert labels[0] != labels[1]


def assert_free_of_the_batch(model, X, share):
    """This share of the rows get alone what they got in the fit."""
    rows = range(0, len(X), 5)
    alone = [model.predict_proba(X[[row]])[0, model.labels_[row]] for row in rows]
    assert np.mean(np.abs(alone - model.probabilities_[rows]) < 0.01) >= share


def test_ties_among_neighbours_do_not_decide_a_row_outside_the_graph(monkeypatch):
    monkeypatch.setattr("dclk.features.embedding.MOST_NODES", 300)
    X = 1.0 * (np.random.default_rng(0).random((600, 14)) < 0.4)
    assert_free_of_the_batch(quick("default", 5, metric="euclidean").fit(X), X, 0.98)


@pytest.mark.filterwarnings("ignore:only . of the")
def test_streets_are_told_apart_on_a_map_of_the_world():
    cities = np.repeat([(48.85, 2.35), (40.7, -74), (-33.9, 151.2)], 60, axis=0)
    X = cities + np.random.default_rng(0).normal(0, 0.002, cities.shape)
    model = quick("default", 6, metric="haversine").fit(X)
    assert_free_of_the_batch(model, X, 1)
    embedding = model.assigner_.embedding
    assert embedding.place(embedding.projection.apply(X)).nodes[:, 0].tolist() == list(range(180))


def test_copies_of_a_wide_row_are_one_node():
    rng = np.random.default_rng(0)
    originals = rng.zipf(1.3, 500) % 60
    model = quick("default").fit(rng.normal(size=(60, 384))[originals])
    assert len(model.assigner_.embedding.graph.firsts) == len(set(originals))
