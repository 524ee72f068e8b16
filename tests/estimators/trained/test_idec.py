"""IDEC-LK."""

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits, make_blobs

import dclk
from dclk.estimators.idec.idec_training import Schedule, Training, student_logits
from dclk.metrics import accuracy
from dclk.simulate import pair_lines
from dclk.training.run import Run
from dclk.training.starts.k_means import first_centres
from dclk.training.wide.statements import Statements
from helpers import STORED, normal, refusal

X, CLASSES = make_blobs(90, 4, centers=3, random_state=1)


def small(n_clusters=3, **settings):
    quick = {"hidden_dims": (32,), "pretrain_epochs": 30, "max_epochs": 10, "n_init": 3}
    return dclk.IDECLK(n_clusters, **{**quick, "device": "cpu", "random_state": 0, **settings})


def test_pairs_improve_digits_with_default_settings():
    """But for the layers' width, which only multiplies the time."""
    images, digits = load_digits(return_X_y=True)
    circuits = dclk.compile("\n".join(pair_lines(digits, 1000, np.random.default_rng(0))), 10)
    free = dclk.IDECLK(10, hidden_dims=(128, 128), random_state=0).fit(images)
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


def test_a_pretrained_autoencoder_is_reused_and_left_unchanged(tmp_path):
    first = small().fit(X)
    first.autoencoder_.save(tmp_path / "ae")
    for given in (first.autoencoder_, first.autoencoder_, tmp_path / "ae"):
        again = small(autoencoder=given, pretrain_epochs=10**9).fit(X)
        np.testing.assert_array_equal(again.transform(X), first.transform(X))
    assert "3 columns, but the autoencoder was trained on 4" in refusal(again.fit, X[:, :3])


def test_a_version_1_autoencoder_opens_whole():
    stored = dclk.Autoencoder.load(STORED / "version1.autoencoder")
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
    run = Run(0, "cpu", False)
    statements = Statements(expert, 256, run.generator)
    training = Training(autoencoder, centres, data, statements, schedule, run)
    assert training.train()[0]["violated"] == 0
    assert accuracy(CLASSES, student_logits(codes, training.centres).argmax(1)) == 1


def test_statements_may_leave_a_cluster_empty():
    circuits = dclk.compile("".join(f"In({row}, {{0, 1}})\n" for row in range(90)), 3)
    with pytest.warns(dclk.DclkWarning, match="of the 3 clusters hold any row"):
        labels = small(max_epochs=60, learning_rate=0.01).fit_predict(X, constraints=circuits)
    assert circuits.satisfied(labels).all()


@pytest.mark.filterwarnings("ignore:only .* clusters hold any row")
def test_wide_statements_take_many_small_steps():
    wide = dclk.compile("span(2) {0..79}", 3)
    schedule = small()._schedule(90, np.diff(wide.offsets).tolist())
    assert (schedule.expert_weight, schedule.statement_passes) == (0.1, 10)
    by_hand = small(expert_weight=0.1, statement_passes=10).fit(X, constraints=wide)
    once = small(expert_weight=0.1, statement_passes=1).fit(X, constraints=wide)
    assert by_hand.history_[-1]["expert"] < once.history_[-1]["expert"]


def test_diverging_pretraining_is_reported():
    diverging = small(scale=1e6, pretrain_optimizer="sgd", pretrain_learning_rate=10.0)
    assert "pretraining diverged" in refusal(diverging.fit, X)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"scale": 1e39}, "too large once it is scaled"),
        ({"noise": 1}, "noise must be a number from 0 to below 1, not 1"),
        ({"hidden_dims": 5}, "hidden_dims must be"),
        ({"max_epochs": "many"}, "max_epochs must be"),
    ],
)
def test_bad_settings_are_refused_before_training(settings, words):
    assert words in refusal(small(pretrain_epochs=10**9, **settings).fit, X)
