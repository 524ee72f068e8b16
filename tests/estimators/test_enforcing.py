"""`enforce=`, and what `fit` says of conflicts."""

import pickle
import time

import numpy as np
import pytest
from sklearn.datasets import make_blobs

import dclk
from helpers import QUICK, quick, refusal

X, CLASSES = make_blobs([50, 25, 15], 4, random_state=1)
FIRST = np.flatnonzero(CLASSES == 0)


def test_only_the_default_enforces_unasked():
    assert [name for name in QUICK if quick(name).enforce] == ["default"]
    assert "enforce must be" in refusal(quick("default", enforce="yes").fit, X)


def test_labels_violate_nothing_and_predictions_are_the_models_own(make):
    text = f"Apart({FIRST[0]}, {FIRST[1]}) weight 1e-6\nsize(30) all weight 1e-6"
    circuits = dclk.compile(text, 3, len(X))
    free, model = (make(enforce=on).fit(X, constraints=circuits) for on in (False, True))
    assert free.decoding_ is None
    assert not circuits.satisfied(free.labels_).all()
    assert circuits.satisfied(model.labels_).all()
    assert (model.decoding_.optimal, model.decoding_.violated) == (True, [])

    chances = model.predict_proba(X)
    np.testing.assert_array_equal(chances, free.predict_proba(X))
    np.testing.assert_allclose(model.probabilities_, chances[range(90), model.labels_], atol=1e-4)
    best = chances[range(90), dclk.decode(circuits, chances).labels]
    assert np.log(model.probabilities_).sum() == pytest.approx(np.log(best).sum(), abs=1e-2)
    assert pickle.loads(pickle.dumps(model)).predict(X[:1]) == chances[0].argmax()


@pytest.mark.parametrize("seed", range(3))
def test_three_points_on_a_line(make, seed):
    model = make(2, enforce=True, random_state=seed)
    a, b, c = model.fit_predict([[0], [10], [5]], cannot_link=[(0, 2), (1, 2)])
    assert a == b != c


@pytest.mark.parametrize("enforce", [True, False])
def test_a_conflict_is_one_warning_and_the_fit_ends(make, enforce):
    a, b, c = FIRST[:3]
    pairs = {"must_link": [(a, b), (b, c)], "cannot_link": [(a, c)]}
    with pytest.warns(dclk.ConflictWarning, match="these 3 hard statements") as caught:
        model = make(enforce=enforce).fit(X, **pairs)
    assert len(caught) == 1
    violated = np.flatnonzero(~model.circuits_.satisfied(model.labels_)).tolist()
    named = f"overrule {len(violated)} of them:\n{model.circuits_.describe(violated)}\n"
    assert named in str(caught[0].message)
    if enforce:
        assert model.decoding_.overruled == model.decoding_.violated == violated


def test_a_conflict_that_only_the_solver_finds_is_reported():
    circuits = dclk.compile("size(1..) {0..2}\nIn({0, 1}, {0, 1})\nIn(2, {0, 1}) or In(0, 2)", 3)
    with pytest.warns(dclk.ConflictWarning, match="contradict each other.*violate 1 hard"):
        quick("default").fit(X, constraints=circuits)


def test_no_clock_decides_the_labels(monkeypatch):
    """These pairs are too dense for the solver to finish, so its budget ends the search."""
    rng = np.random.default_rng(0)
    hidden = rng.integers(6, size=len(X))
    _, cannot = dclk.simulate.pair_arrays(hidden, 520, must_share=0, random_state=0)
    model = quick("default", 6, n_steps=3)
    expected = model.fit_predict(X, cannot_link=cannot)
    assert (model.decoding_.optimal, model.decoding_.violated) == (False, [])
    clock = time.monotonic
    monkeypatch.setattr("dclk_compiler.solving.budget.time.monotonic", lambda: 1000 * clock())
    np.testing.assert_array_equal(model.fit_predict(X, constraints=model.circuits_), expected)
