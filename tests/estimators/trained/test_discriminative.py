"""DiscriminativeClustering."""

import numpy as np
import pytest
from sklearn.datasets import load_iris, make_blobs, make_circles, make_moons

import dclk
from dclk import simulate
from dclk.metrics import ari, mean_score, violations
from helpers import refusal


def model(k=2, **settings):
    return dclk.DiscriminativeClustering(k, device="cpu", random_state=0, **settings)


@pytest.mark.parametrize(
    "data",
    [
        make_moons(300, noise=0.07, random_state=7),
        make_circles(300, noise=0.06, factor=0.5, random_state=7),
        make_moons(3000, noise=0.07, random_state=7),
    ],
    ids=["moons", "rings", "nystrom"],
)
def test_only_the_kernel_follows_curved_clusters(data):
    X, classes = data
    circuits = simulate.pairs(classes, 30, random_state=0)
    curved = model(kernel="rbf").fit(X, constraints=circuits)
    assert len(curved.kernel_map_.landmarks) == min(len(X), 500)
    assert ari(classes, curved.labels_) >= 0.95
    assert ari(classes, model().fit_predict(X, constraints=circuits)) < 0.7


def test_the_linear_models_log_odds_are_affine():
    X, _ = make_blobs(60, 3, centers=2, random_state=0)
    fitted = model(n_steps=40).fit(X)
    odds = np.diff(np.log(fitted.predict_proba(np.linspace(X[0], X[1], 5))))[:, 0]
    assert np.ptp(odds) > 0.01  # constant odds are affine too
    np.testing.assert_allclose(np.diff(odds, 2), 0, atol=1e-4)


@pytest.mark.filterwarnings("ignore:only .* clusters hold any row")
def test_the_papers_objective_is_the_sum_of_equations_2_3_and_4():
    X, classes = load_iris(return_X_y=True)
    must, cannot = simulate.pair_arrays(classes, 75, random_state=0)
    fitted = model(3, objective="paper", n_steps=20).fit(X, must_link=must, cannot_link=cannot)
    S = fitted.predict_proba(X)
    together, apart = ((S[a] * S[b]).sum(1) for a, b in (must.T, cannot.T))
    expected = together.sum() + (1 - apart).sum() + (S**2).sum()
    assert fitted.objective_ == pytest.approx(expected, rel=1e-5)


def test_the_papers_objective_collapses_on_must_links_and_the_default_does_not():
    X, classes = make_blobs(150, centers=[[0, 0], [3, 0], [0, 3]], random_state=0)
    must, _ = simulate.pair_arrays(classes, 100, must_share=1, random_state=0)
    with pytest.warns(dclk.DclkWarning, match="only [12] of the 3 clusters"):
        model(3, objective="paper").fit(X, must_link=must)
    assert ari(classes, model(3).fit_predict(X, must_link=must)) > 0.65


def test_statements_other_than_pairs_are_learned():
    X, classes = load_iris(return_X_y=True)
    circuits = simulate.implications(classes, 150, random_state=0)
    free = model(3).fit(X)
    guided = model(3, n_init=4).fit(X, constraints=circuits)
    assert violations(circuits, guided.labels_) < violations(circuits, free.labels_) / 2
    scores = [mean_score(circuits, fit.predict_proba(X)) for fit in (free, guided)]
    assert scores[0] < scores[1]


def test_settings():
    X, _ = make_blobs(30, random_state=0)
    assert model(kernel="rbf", gamma=0.3, n_steps=2).fit(X).gamma_ == 0.3
    assert dclk.DiscriminativeClustering.preset("paper").objective == "paper"
    assert "kernel must be 'linear' or 'rbf'" in refusal(model(kernel="poly").fit, X)
