"""The contract that all four estimators keep."""

import pickle
import re
from contextlib import nullcontext
from functools import partial

import numpy as np
import pytest
import torch
from scipy import sparse
from sklearn.datasets import make_blobs
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import dclk
from dclk.estimators.base import Estimator
from dclk.metrics import accuracy
from helpers import QUICK, quick, refusal, teaching

X, CLASSES = make_blobs(90, 4, centers=3, random_state=1)
BLURRED = make_blobs(90, 4, centers=3, cluster_std=6, random_state=1)[0]  # so that starts matter
SAME = [np.flatnonzero(CLASSES == 0)[:2]]


def inapplicable(estimator):
    reason = "takes whatever has predict_proba for a classifier of 2 or 4 classes"
    names = "check_estimator_sparse_array", "check_estimator_sparse_matrix"
    return dict.fromkeys(names, reason) if isinstance(estimator, dclk.ConstrainedClustering) else {}


@pytest.mark.filterwarnings("ignore:only .* clusters hold any row")
@parametrize_with_checks([quick(name) for name in QUICK], expected_failed_checks=inapplicable)
def test_scikit_learns_contract(estimator, check):
    check(estimator)


def test_every_way_of_giving_constraints_gives_the_same_model(make, tmp_path):
    (source := tmp_path / "a.dclk").write_text("clusters 9\nTogether(0, 1)\nApart(2, 3)")
    circuits = dclk.compile_file(source, 3)
    circuits.save(tmp_path / "a.dclkc")
    ids = [f"r{row}" for row in range(90)]
    by_id = dclk.compile('Together("r0", "r1")\nApart("r2", "r3")', 3, ids=ids[::-1])
    expected = make().fit(X, must_link=[(0, 1)], cannot_link=[(2, 3)]).predict_proba(X)
    assert not np.allclose(expected, make().fit(X).predict_proba(X))
    for model, given in [
        (make(), {"constraints": source}),
        (make(None), {"constraints": circuits}),
        (make(), {"constraints": str(tmp_path / "a.dclkc")}),
        (make(), {"constraints": by_id, "ids": ids}),
    ]:
        np.testing.assert_array_equal(model.fit(X, **given).predict_proba(X), expected)


def test_a_seed_repeats_and_leaves_torchs_generator_alone(make):
    state = torch.get_rng_state()
    first, again, other = (make(random_state=s).fit(BLURRED, must_link=SAME) for s in (1, 1, 2))
    assert torch.equal(torch.get_rng_state(), state)
    np.testing.assert_array_equal(first.predict_proba(X), again.predict_proba(X))
    assert not np.array_equal(first.predict_proba(X), other.predict_proba(X))


def test_labels_given_as_y_change_nothing(make):
    expected = make().fit(X).predict_proba(X)
    np.testing.assert_array_equal(make().fit(X, CLASSES).predict_proba(X), expected)


def test_predictions_agree_with_the_fit_and_reach_new_rows(make):
    model = make().fit(X[:70], cannot_link=[[np.argmax(c == CLASSES) for c in (0, 1)]])
    np.testing.assert_array_equal(model.predict(X[:70]), model.labels_)
    np.testing.assert_allclose(model.predict_proba(X[:70]).max(1), model.probabilities_, atol=1e-4)
    assert accuracy(CLASSES, model.predict(X)) > 0.98
    assert model.predict(X[80:81]) == model.predict(X)[80]


@pytest.mark.parametrize("numbers", [(2, 0, 1), (1, 2, 0)])
def test_in_fixes_the_cluster_numbers(make, numbers):
    text = "\n".join(f"In({np.argmax(c == CLASSES)}, {numbers[c]})" for c in range(2))
    labels = make().fit_predict(X, constraints=dclk.compile(text, 3))
    np.testing.assert_array_equal(labels, np.array(numbers)[CLASSES])


def test_units_and_constant_columns_do_not_matter(make):
    odd = np.column_stack([X[:, :3], np.full(90, 7.0), X[:, 3] * 1e6 + 1e12])
    np.testing.assert_allclose(
        make().fit(odd).predict_proba(odd), make().fit(X).predict_proba(X), atol=1e-2
    )


def test_must_links_alone_leave_three_blobs_three(make):
    must, _ = dclk.simulate.pair_arrays(CLASSES, 200, must_share=1, random_state=0)
    assert accuracy(CLASSES, make().fit_predict(X, must_link=must)) == 1


def test_fifteen_rows(make):
    assert set(make().fit_predict(X[:15])) == {0, 1, 2}


def test_pipeline_pickle_and_no_grad(make):
    pipeline = make_pipeline(StandardScaler(), make())
    with torch.no_grad():
        pipeline.fit(X, **{f"{pipeline.steps[-1][0]}__must_link": SAME})
    assert len(pipeline[-1].circuits_) == 1
    copy = pickle.loads(pickle.dumps(pipeline))
    np.testing.assert_array_equal(copy.predict(X), pipeline[-1].labels_)
    assert accuracy(CLASSES, pipeline[-1].labels_) == 1


@pytest.mark.parametrize("name", [*QUICK, "default with a head"])
def test_torchs_global_settings_change_nothing(name):
    with teaching() if name not in QUICK else nullcontext():
        assert_free_of_torchs_settings(partial(quick, name.split()[0]))


def assert_free_of_torchs_settings(make):
    expected = make().fit(X, must_link=SAME).predict_proba(X)
    for mode in (torch.autocast("cpu"), torch.inference_mode()):
        with mode:
            np.testing.assert_array_equal(make().fit(X, must_link=SAME).predict_proba(X), expected)
    torch.set_default_dtype(torch.float64)
    try:
        assert accuracy(CLASSES, make().fit(X, must_link=SAME).predict(X)) == 1
    finally:
        torch.set_default_dtype(torch.float32)


def test_progress_goes_to_standard_error(make, capsys):
    make(verbose=False).fit(X)
    assert capsys.readouterr() == ("", "")
    make(verbose=True).fit(X)
    output, progress = capsys.readouterr()
    assert output == ""
    assert re.search(r"%\||searching: [1-9]\d*candidate", progress)  # a search has no known total


def test_a_collapse_is_reported(make):
    with pytest.warns(dclk.DclkWarning, match="only 2 of the 3 clusters"):
        make().fit(np.repeat(X[:2], 5, axis=0))


def test_a_diverging_loss_is_reported(make):
    heavy = dclk.from_pairs(None, SAME, 3, weight=1e300)
    with teaching():
        assert "diverged" in refusal(make().fit, X, constraints=heavy)


@pytest.mark.parametrize("name", ["idec", "scan"])
def test_a_warm_start_goes_on_from_the_last_fit(name):
    model = quick(name).fit(X)
    before = model.predict_proba(X)
    model.set_params(warm_start=True, max_epochs=0, random_state=5).fit(X)
    np.testing.assert_array_equal(model.predict_proba(X), before)
    model.set_params(max_epochs=3).fit(X, cannot_link=SAME)
    after = model.predict_proba(X)
    assert after[SAME[0]].prod(0).sum() < before[SAME[0]].prod(0).sum()
    wanted = (model.labels_ + 1) % 3
    rows = np.unique(wanted, return_index=True)[1]
    renamed = dclk.compile("\n".join(f"In({row}, {wanted[row]})" for row in rows), 3)
    np.testing.assert_array_equal(model.fit_predict(X, constraints=renamed), wanted)
    assert "a fit with 3 clusters, but 4" in refusal(model.set_params(n_clusters=4).fit, X)
    assert "3 features" in refusal(model.fit, X[:, :3])


@pytest.mark.parametrize("name", ["idec", "scan", "linear"])
def test_sparse_data_is_sent_to_the_default(name):
    assert "ConstrainedClustering" in refusal(quick(name).fit, sparse.csr_array(X))


WITH_NAN = np.where(np.arange(360).reshape(90, 4) == 22, np.nan, X)


@pytest.mark.parametrize(
    ("settings", "data", "given", "words"),
    [
        ({}, X[:2], {}, "2 rows, too few for 3 clusters"),
        ({}, [[1, None], [2, 3], [4, 5]], {}, "NaN at row 0, column 1"),
        ({}, WITH_NAN, {}, "NaN at row 5, column 2"),
        ({}, X[:4], {"must_link": [(1, 4)]}, "rows are whole numbers from 0 to 3"),
        ({}, X[:4], {"constraints": ("Together(1, 4)", 3)}, "rows count from 0"),
        ({}, X, {"constraints": ("points 91", 3)}, "90 rows, but the constraints declare 91"),
        ({}, X, {"constraints": ("", 4)}, "3 clusters were asked for"),
        ({}, X, {"constraints": "Together(0, 1)"}, "use dclk.compile"),
        ({}, X, {"constraints": [[0, 1]]}, "use must_link="),
        ({}, X, {"ids": "abc"}, "one id for each row"),
        ({}, X, {"ids": range(5)}, "90 rows but 5 ids"),
        ({}, X, {"y": [(0, 1)]}, "pairs go by keyword"),
        ({}, X, {"y": "rules.dclk"}, "constraints go by keyword"),
        ({"n_clusters": True}, X, {}, "n_clusters must be"),
        ({"device": "abacus"}, X, {}, "device 'abacus' cannot be used"),
    ],
)
def test_bad_input_is_refused_before_training(settings, data, given, words, monkeypatch):
    if isinstance(given.get("constraints"), tuple):
        given = {**given, "constraints": dclk.compile(*given["constraints"])}
    for kind in Estimator.__subclasses__():
        monkeypatch.setattr(kind, "_train", lambda *_: pytest.fail("it trained"))
    for name in QUICK:
        assert words in refusal(quick(name, **settings).fit, data, **given)


def test_equal_rows_are_refused_and_the_earlier_fit_stays(make):
    model = make().fit(X)
    assert "are equal" in refusal(model.fit, np.ones((9, 2)))
    np.testing.assert_array_equal(model.predict(X), model.labels_)
