"""On a second device, no step of training makes the host wait, and the result is the CPU's."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from benchmarks.card.fits import (
    FAMILIES,
    TRAINERS,
    estimator,
    following_steps,
    rows_for,
    statements,
)
from dclk.estimators.idec.stopwatch import Stopwatch
from dclk.training.run import parameters_of
from dclk.training.surrogates.ownership import Ownership
from helpers import normal, refusal
from stand_in import DEVICE, StandIn, waits_in_steps

pytestmark = pytest.mark.filterwarnings("ignore::dclk.DclkWarning")  # of fits that are too short

CPU = torch.device("cpu")


def fit(trainer, device, family="pairs", X=None, settings=None, **arguments):
    """Heads sample a statement only beyond 512 rows."""
    n_rows = 540 if family == "large" and trainer in ("discriminative", "default") else 96
    model = estimator(trainer, device, batch_size=32, steps=3).set_params(**settings or {})
    X = rows_for(trainer, n_rows) if X is None else X
    return model.fit(X, constraints=statements(family, n_rows), **arguments)


def assert_no_waits_and_the_cpus_result(work, tolerance=1e-4):
    with following_steps(lambda _: None):
        expected = work(CPU)
    with waits_in_steps() as steps:
        found = work(DEVICE)
    assert len(steps) >= 4
    assert steps == [[]] * len(steps)
    np.testing.assert_allclose(found.probabilities_, expected.probabilities_, atol=tolerance)
    for own, wanted in zip(found.history_, expected.history_, strict=True):
        assert own == pytest.approx(wanted, rel=tolerance, abs=tolerance)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("trainer", TRAINERS)
def test_only_the_first_step_of_a_pass_follows_a_wait(trainer, family):
    # Adam turns the rounding of a gradient that batch normalisation cancels into whole steps.
    tolerance = 1e-2 if trainer == "images" else 1e-4
    assert_no_waits_and_the_cpus_result(partial(fit, trainer, family=family), tolerance)


@pytest.mark.parametrize(
    ("trainer", "settings"),
    [
        ("idec", {"layerwise_epochs": 1, "pretrain_optimizer": "sgd"}),
        ("scan", {}),
        ("discriminative", {"objective": "paper", "kernel": "rbf"}),
    ],
)
def test_nor_do_the_rows_of_a_memory_map(trainer, settings, tmp_path):
    np.save(tmp_path / "X.npy", rows_for(trainer, 96))
    mapped = np.load(tmp_path / "X.npy", "r")
    assert_no_waits_and_the_cpus_result(partial(fit, trainer, X=mapped, settings=settings))


@pytest.mark.parametrize("trainer", ["idec", "scan", "discriminative"])
def test_nan_that_no_step_saw_is_refused_and_spares_the_checkpoint(card, trainer, tmp_path):
    def spoil_the_second_step(optimizer, *_):
        if next(steps) == 2:
            parameters_of(optimizer)[0].detach().fill_(torch.nan)

    saving = {"checkpoint": tmp_path / "checkpoint", "checkpoint_every": 0}
    for arguments in ({}, saving):
        steps = iter(range(1, 100))
        with register_optimizer_step_post_hook(spoil_the_second_step):
            assert "diverged" in refusal(fit, trainer, DEVICE, **arguments)
    resumed = fit(trainer, DEVICE, **saving, resume=True)
    np.testing.assert_array_equal(resumed.probabilities_, fit(trainer, DEVICE).probabilities_)


@pytest.mark.parametrize(("n_sets", "k"), [(2, 2), (3, 7), (6, 6), (17, 18)])
def test_clusters_get_the_same_owners_on_a_device(n_sets, k):
    """The first set is the largest, so that the others must compete for their clusters."""
    ownership = Ownership([40, *[3] * (n_sets - 1)])
    chances = (3 * normal(len(ownership.voters), k, 20)).softmax(1)
    expected = ownership.choose(chances)
    with StandIn() as card:
        found = ownership.choose(chances.to(DEVICE)).cpu()
    assert torch.equal(found, expected)
    assert all(len(owners.unique()) == n_sets for owners in found.T)
    assert len(card.waits) == 2 + (n_sets > 16)  # there and back, and SciPy's for many sets


def test_the_stopwatch_reads_only_marks_that_the_gpu_has_passed(monkeypatch):
    """On this stream each mark comes 5 ms after the last."""

    class Event:
        def __init__(self, enable_timing):
            self.place = len(marks)

        def query(self):
            return self.place < gpu.passed

        def elapsed_time(self, end):
            assert end.query()
            return 5.0 * (end.place - self.place)

    def record_event(event):
        marks.append(event)
        return event

    def synchronize():
        gpu.passed = len(marks)

    marks = []
    gpu = SimpleNamespace(passed=0, record_event=record_event, synchronize=synchronize)
    monkeypatch.setattr(torch.cuda, "Event", Event)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda _: gpu)
    watch = Stopwatch(torch.device("cuda"))
    for step in range(3):
        with watch.running():
            gpu.passed = 2 * step
    assert gpu.passed == 4
    assert watch.seconds() == pytest.approx(0.015)
