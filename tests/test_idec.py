"""IDEC-LK."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits, make_blobs
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import dclk
from dclk.metrics import accuracy
from dclk.simulate import pair_lines
from dclk.training.idec_training import Schedule, Training, student_logits
from dclk.training.run import Run
from dclk.training.start import first_centres
from helpers import normal, refusal

X, CLASSES = make_blobs(90, 4, centers=3, random_state=1)


def small(n_clusters=3, **settings):
    quick = {"hidden_dims": (32,), "pretrain_epochs": 30, "max_epochs": 10, "n_init": 3}
    return dclk.IDECLK(n_clusters, **{**quick, "device": "cpu", "random_state": 0, **settings})


@pytest.mark.filterwarnings("ignore:only .* clusters hold any row")
@parametrize_with_checks([small()])
def test_scikit_learns_contract(estimator, check):
    check(estimator)


def test_pairs_improve_digits_with_default_settings():
    images, digits = load_digits(return_X_y=True)
    circuits = dclk.compile("\n".join(pair_lines(digits, 1000, np.random.default_rng(0))), 10)
    free = dclk.IDECLK(10, random_state=0).fit(images)
    guided = dclk.IDECLK(autoencoder=free.autoencoder_, random_state=0).fit(
        images, constraints=circuits
    )
    assert accuracy(digits, guided.labels_) >= accuracy(digits, free.labels_) + 0.04
    assert (~circuits.satisfied(guided.labels_)).mean() <= 0.02
    assert guided.history_[-1]["violated"] == (~circuits.satisfied(guided.labels_)).sum()


def test_the_soft_assignment_is_equation_10():
    codes, centres = normal(5, 3), normal(4, 3, seed=1)
    kernel = 1 / (1 + ((codes[:, None] - centres) ** 2).sum(-1))
    expected = kernel / kernel.sum(1, keepdim=True)
    torch.testing.assert_close(student_logits(codes, centres).softmax(1), expected)


def test_every_way_of_giving_constraints_gives_the_same_model(tmp_path):
    (source := tmp_path / "a.dclk").write_text("clusters 9\nTogether(0, 1)\nApart(2, 3)")
    circuits = dclk.compile_file(source, 3)
    circuits.save(tmp_path / "a.dclkc")
    ids = [f"r{row}" for row in range(90)]
    by_id = dclk.compile('Together("r0", "r1")\nApart("r2", "r3")', 3, ids=ids[::-1])
    expected = small().fit(X, must_link=[(0, 1)], cannot_link=[(2, 3)]).predict_proba(X)
    assert not np.allclose(expected, small().fit(X).predict_proba(X))
    for model, given in [
        (small(), {"constraints": source}),
        (small(None), {"constraints": circuits}),
        (small(), {"constraints": str(tmp_path / "a.dclkc")}),
        (small(), {"constraints": by_id, "ids": ids}),
    ]:
        np.testing.assert_array_equal(model.fit(X, **given).predict_proba(X), expected)


def test_a_seed_repeats_and_leaves_torchs_generator_alone():
    state = torch.get_rng_state()
    first, again, other = (small(random_state=s).fit(X, must_link=[(0, 1)]) for s in (1, 1, 2))
    assert torch.equal(torch.get_rng_state(), state)
    np.testing.assert_array_equal(first.transform(X), again.transform(X))
    assert not np.allclose(first.transform(X), other.transform(X))


def test_labels_given_as_y_change_nothing():
    np.testing.assert_array_equal(small().fit(X, CLASSES).transform(X), small().fit(X).transform(X))


def test_a_pretrained_autoencoder_is_reused_and_left_unchanged(tmp_path):
    first = small().fit(X)
    first.autoencoder_.save(tmp_path / "ae")
    for given in (first.autoencoder_, first.autoencoder_, tmp_path / "ae"):
        again = small(autoencoder=given, pretrain_epochs=10**9).fit(X)
        np.testing.assert_array_equal(again.transform(X), first.transform(X))
    assert "3 columns, but the autoencoder was trained on 4" in refusal(again.fit, X[:, :3])


def test_a_version_1_autoencoder_opens_whole():
    stored = dclk.Autoencoder.load(Path(__file__).parent / "stored" / "version1.autoencoder")
    codes = stored.encode(stored.scaling.apply(np.array([[0, 5, 1.0], [2, 5, 4]])))
    np.testing.assert_allclose(codes, [[0.696093, -0.120306], [0.536373, 0.013396]], atol=1e-5)


def test_layerwise_pretraining_alone_trains_every_layer():
    def reconstruction(epochs):
        model = small(
            hidden_dims=(32, 16), layerwise_epochs=epochs, pretrain_epochs=0, max_epochs=0
        )
        autoencoder = model.set_params(pretrain_learning_rate=0.01).fit(X).autoencoder_
        scaled = autoencoder.scaling.apply(X)
        return list(autoencoder.parameters()), (autoencoder(scaled) - scaled).square().mean()

    (before, untrained), (after, trained) = reconstruction(0), reconstruction(150)
    assert not any(map(torch.equal, before, after))
    assert trained < 0.3 * untrained


def test_the_papers_preset():
    model = dclk.IDECLK.preset("paper", n_clusters=3, random_state=0)
    assert (model.hidden_dims, model.layerwise_epochs, model.expert_weight) == (
        (500, 500, 2000),
        300,
        0.01,
    )
    model.set_params(layerwise_epochs=2, pretrain_epochs=5, max_epochs=2).fit(X, must_link=[(0, 1)])
    assert accuracy(CLASSES, model.labels_) > 0.9
    assert "no preset 'fast'" in refusal(dclk.IDECLK.preset, "fast")


def test_both_stop_rules():
    assert small(tol=0, max_epochs=7).fit(X).n_iter_ == 7
    settled = small(max_epochs=500).fit(X)
    assert settled.n_iter_ < 500
    assert settled.history_[-1]["changed"] < settled.tol


def test_standing_labels_do_not_stop_a_fit_that_is_still_learning():
    rows = np.flatnonzero(CLASSES == 0)[:2]
    model = small(max_epochs=300, learning_rate=3e-3).fit(X, cannot_link=[rows])
    assert (model.history_[0]["changed"], model.history_[0]["violated"]) == (0, 1)
    assert model.n_iter_ > 5


def test_constraints_choose_among_the_k_means_runs():
    """Four blobs in a square, where both ways of halving it are local optima."""
    corners = np.repeat([[0, 0], [0, 1], [1.2, 0], [1.2, 1]], 20, axis=0)
    codes = (corners + 0.02 * normal(80, 2).numpy()).astype(np.float32)
    circuits = dclk.from_pairs([(row, row + 40) for row in range(40)], None, 2)
    for guided, axis in ((False, 0), (True, 1)):
        first, second = first_centres(codes, 2, circuits, 40, guided, 0)
        assert np.abs(first - second).argmax() == axis


def test_an_empty_cluster_takes_half_of_the_one_with_violations():
    autoencoder = small().fit(X).autoencoder_
    data = autoencoder.scaling.apply(X)
    codes = autoencoder.encode(data)
    far = torch.full_like(codes[0], 100)
    centres = torch.stack([codes[CLASSES == 0].mean(0), codes[CLASSES != 0].mean(0), far])
    pairs = np.column_stack([np.flatnonzero(c == CLASSES) for c in (1, 2)])
    expert = dclk.ExpertLoss(dclk.from_pairs(None, pairs, 3), "mean")
    schedule = Schedule(1, 0, 256, 128, 1e-6, 0.1, 1)
    training = Training(autoencoder, centres, data, expert, schedule, Run(0, "cpu", False))
    assert training.train()[0]["violated"] == 0
    assert accuracy(CLASSES, student_logits(codes, training.centres).argmax(1)) == 1


def test_statements_may_leave_a_cluster_empty():
    circuits = dclk.compile("".join(f"In({row}, {{0, 1}})\n" for row in range(90)), 3)
    with pytest.warns(dclk.DclkWarning, match="of the 3 clusters hold any row"):
        labels = small(max_epochs=60, learning_rate=0.01).fit_predict(X, constraints=circuits)
    assert circuits.satisfied(labels).all()


@pytest.mark.parametrize("numbers", [(0, 1, 2), (2, 0, 1), (1, 2, 0)])
def test_in_fixes_the_cluster_numbers(numbers):
    text = "\n".join(f"In({np.argmax(c == CLASSES)}, {numbers[c]})" for c in range(2))
    labels = small().fit_predict(X, constraints=dclk.compile(text, 3))
    np.testing.assert_array_equal(labels, np.array(numbers)[CLASSES])


def test_units_and_constant_columns_do_not_matter():
    odd = np.column_stack([X[:, :3], np.full(90, 7.0), X[:, 3] * 1e6 + 1e12])
    np.testing.assert_allclose(
        small().fit(odd).transform(odd), small().fit(X).transform(X), atol=1e-3
    )


def test_pipeline_pickle_and_no_grad():
    pipeline = make_pipeline(StandardScaler(), small())
    with torch.no_grad():
        pipeline.fit(X, ideclk__must_link=[np.flatnonzero(CLASSES == 0)[:2]])
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(pipeline)).predict(X), pipeline[-1].labels_
    )
    assert accuracy(CLASSES, pipeline[-1].labels_) == 1


def test_torchs_global_settings_change_nothing():
    expected = small().fit(X, must_link=[(0, 1)]).predict_proba(X)
    with torch.autocast("cpu"):
        np.testing.assert_array_equal(small().fit(X, must_link=[(0, 1)]).predict_proba(X), expected)
    torch.set_default_dtype(torch.float64)
    try:
        assert accuracy(CLASSES, small().fit_predict(X)) == 1
    finally:
        torch.set_default_dtype(torch.float32)


def test_progress_bars(capsys):
    small(verbose=False).fit(X)
    assert capsys.readouterr() == ("", "")
    small(verbose=True).fit(X)
    output, progress = capsys.readouterr()
    assert not output
    assert "pretraining" in progress
    assert "clustering" in progress


def test_divergence_and_collapse_are_reported():
    diverging = small(scale=1e6, pretrain_optimizer="sgd", pretrain_learning_rate=10.0)
    assert "pretraining diverged" in refusal(diverging.fit, X)
    with pytest.warns(dclk.DclkWarning, match="only 2 of the 3 clusters"):
        small().fit(np.repeat(X[:2], 5, axis=0))


WITH_NAN = np.where(np.arange(360).reshape(90, 4) == 22, np.nan, X)


@pytest.mark.parametrize(
    ("settings", "data", "given", "words"),
    [
        ({}, X[:2], {}, "2 rows, too few for 3 clusters"),
        ({}, WITH_NAN, {}, "NaN at row 5, column 2"),
        ({}, np.ones((9, 2)), {}, "are equal"),
        ({}, X[:4], {"must_link": [(1, 4)]}, "rows are whole numbers from 0 to 3"),
        ({}, X[:4], {"constraints": ("Together(1, 4)", 3)}, "rows count from 0"),
        ({}, X, {"constraints": ("points 91", 3)}, "90 rows, but the constraints declare 91"),
        ({}, X, {"constraints": ("", 4)}, "3 clusters were asked for"),
        ({}, X, {"constraints": "Together(0, 1)"}, "use dclk.compile"),
        ({}, X, {"constraints": [[0, 1]]}, "use must_link="),
        ({}, X, {"constraints": ("", 3), "must_link": []}, "not both"),
        ({}, X, {"ids": "abc"}, "one id for each row"),
        ({}, X, {"ids": range(5)}, "90 rows but 5 ids"),
        ({}, X, {"y": [(0, 1)]}, "pairs go by keyword"),
        ({"scale": 1e39}, X, {}, "too large once it is scaled"),
        ({"n_clusters": True}, X, {}, "n_clusters must be"),
        ({"noise": 1}, X, {}, "noise must be a number from 0 to below 1, not 1"),
        ({"hidden_dims": 5}, X, {}, "hidden_dims must be"),
        ({"max_epochs": "many"}, X, {}, "max_epochs must be"),
        ({"device": "abacus"}, X, {}, "device 'abacus' cannot be used"),
    ],
)
def test_bad_input_is_refused_before_training(settings, data, given, words):
    if isinstance(given.get("constraints"), tuple):
        given = {**given, "constraints": dclk.compile(*given["constraints"])}
    assert words in refusal(small(pretrain_epochs=10**9, **settings).fit, data, **given)
