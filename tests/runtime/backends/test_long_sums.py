"""Sums that no sweep can take: the device's bound on its error, and the CPU's part in the rest."""

import math

import numpy as np
import pytest
import torch
from tally_cases import SPREAD, TIED, assert_as_on_the_cpu, compiled, leaning, scored

import dclk
from dclk_runtime.backends.portable.tallies import groups, inversion, referrals, scoring
from dclk_runtime.backends.portable.tallies.log_odds import Sides
from dclk_runtime.backends.portable.tallies.swept_sums import Digits
from helpers import loss_and_gradient, normal, refusal, seeds

TEXT = """total(..400) load in 0 weight 2
    total(600..602) load of {10..99} in 1
    share(41%..43%) {where flag == 1} in 0 confidence 0.8
    mean(1..3) grade of {0..79}
    Apart(0, 1)"""


@pytest.fixture
def all_long(monkeypatch):
    monkeypatch.setattr("dclk_runtime.backends.portable.tallies.swept_sums.MOST_WORK", 0)


@pytest.fixture(scope="module")
def circuits():
    return compiled(TEXT, 100, 3)


@pytest.mark.parametrize(
    ("text", "n", "is_long"),
    [
        ("total(..900) value", 330, False),
        ("total(..900) value", 340, True),
        ("mean(40..45) age", 75, False),
        ("mean(40..45) age", 85, True),
        ("share(20%..70%) {where odd == 1}", 320, False),
        ("share(20%..70%) {where odd == 1}", 330, True),
        ("mean(1..2) real", 17, True),
    ],
)
def test_the_manuals_examples_of_long_sums(text, n, is_long):
    rows = np.arange(n)
    columns = {"value": 149 + rows % 3, "age": 18 + rows % 73, "odd": rows % 2}
    (shape,) = compiled(f"{text} in 0", n, 3, **columns).shapes
    assert (groups._bounds_of(shape).digits is None) == is_long


def test_sharp_rows_that_tie():
    """At each of these gaps, many ways to mend a bound cost about the same."""
    values = np.random.default_rng(0).lognormal(3, 1.5, 600).round()
    even = values.sum() / 4
    text = f"""total({0.95 * even:.0f}..{1.05 * even:.0f}) skewed in 0
        mean(2.5..2.6) grade in 0"""
    circuits = compiled(text, 600, 3, skewed=values)
    assert all(groups._bounds_of(shape).digits is None for shape in circuits.shapes)
    assert_as_on_the_cpu(circuits, leaning(600, 3, [(1, 1), (30, 2), *TIED]))


@pytest.mark.usefixtures("all_long")
def test_the_host_waits_once_and_only_sharp_rows_are_copied(circuits, card, monkeypatch):
    monkeypatch.setattr(inversion, "SCRATCH_ELEMENTS", 2**18)
    expert = dclk.ExpertLoss(circuits)
    logits = leaning(100, 3, [(1, 1), *TIED]).float()
    wanted = loss_and_gradient(expert, logits, logits=True)
    for heads, n_waits in ((1, 1), (3, 2)):
        leaf = logits[:heads].to(card.device).requires_grad_()
        card.waits.clear()
        losses = expert(logits=leaf)
        losses.sum().backward()
        assert len(card.waits) == n_waits
        got = losses.detach().cpu(), leaf.grad.cpu()
        torch.testing.assert_close(got, [part[:heads] for part in wanted], check_dtype=False)


@pytest.mark.usefixtures("all_long")
def test_referrals_in_a_batch_beside_a_bad_row(circuits, card):
    expert = dclk.ExpertLoss(circuits, "none")
    batch = expert.batch([3, 4, 1, 2, 1])
    logits = leaning(100, 3, [TIED[0], (1, 1), TIED[0]])
    upstream = normal(3, 5, seed=1)

    def step(device):
        leaf = logits.to(device, copy=True).requires_grad_()
        losses = expert(logits=leaf, batch=batch)
        return losses.detach().cpu(), torch.autograd.grad(losses, leaf, upstream.to(device))[
            0
        ].cpu()

    wanted, wanted_gradient = step("cpu")
    logits[2, 5] = math.nan
    wanted[2, [0, 3]] = math.nan
    losses, gradient = step(card.device)
    torch.testing.assert_close(losses, wanted, rtol=1e-9, atol=1e-9, equal_nan=True)
    torch.testing.assert_close(gradient[:2], wanted_gradient[:2], rtol=0, atol=1e-9)


@pytest.mark.usefixtures("all_long")
def test_a_cuda_graph_refuses_them(circuits, monkeypatch):
    monkeypatch.setattr(referrals, "is_capturing", lambda _: True)
    message = refusal(scored, circuits, normal(1, 100, 3), "torch")
    assert "a CUDA graph cannot hold" in message
    assert "help:" in message


@pytest.mark.usefixtures("all_long")
def test_the_gradient_by_tiny_probabilities():
    S = (leaning(100, 3, [(0, 1)]) - torch.tensor([0, 50, 0])).softmax(-1)
    circuits = compiled("total(..20) load in 1\nmean(..3) grade in 1", 100, 3)
    (_, got), (_, wanted) = (
        loss_and_gradient(dclk.ExpertLoss(circuits, backend=name), S) for name in ("torch", "numba")
    )
    assert wanted[..., 1].abs().median() > 0.5
    torch.testing.assert_close(got, wanted, rtol=1e-7, atol=1e-7)


@pytest.mark.parametrize("core", [1, inversion.CORE])
@pytest.mark.parametrize("seed", seeds(2))
def test_no_error_passes_its_bound(seed, core, monkeypatch):
    """A complete sweep is the reference. With a core of one point, the series is at its worst."""
    monkeypatch.setattr(groups, "CORE", core)
    rng = np.random.default_rng(seed)
    n = 40
    values = np.where(rng.random(n) < 0.1, rng.integers(50, 99, n), rng.integers(-3, 6, n))
    text = "total(..60) value in 0\ntotal(90..92) value in 0\nmean(1.5..2) grade in 0"
    gaps, noises = torch.tensor([*SPREAD, *TIED, (0.5, 0), (1, 0.3), (3, 1)] * 3).double().T
    odds = gaps[:, None] * normal(len(gaps), n, seed=seed).sign()
    odds += noises[:, None] * normal(len(gaps), n, seed=seed + 1)
    sides = Sides(*torch.nn.functional.logsigmoid(torch.stack([odds, -odds])))
    owners = torch.zeros(len(odds), dtype=torch.int64)
    passed = []
    for shape in compiled(text, n, 2, value=values).shapes:
        with monkeypatch.context() as patch:
            patch.setattr(Digits, "of", lambda _: None)
            found = method_of(shape).score(sides, owners, True)
        exact = method_of(shape).score(sides, owners, True)
        assert exact.errors is None
        off = (found.log_scores - exact.log_scores).abs() / exact.log_scores.abs().clamp(min=1)
        off = off.maximum((found.slopes - exact.slopes).abs().amax(1))
        assert (off <= found.errors + 1e-11)[found.errors < 1].all()
        passed += (found.errors < scoring._TOLERANCES[torch.float32]).tolist()
    assert len(passed) // 5 < sum(passed) < len(passed)


def method_of(shape):
    bounds = groups._bounds_of(shape)
    members = groups._Members([bounds], shape.n_slots, groups.Sweep, torch.device("cpu"))
    return bounds.kind.build(members)


def test_the_cosines_add_up_to_the_remainder():
    degrees = torch.arange(1, 45)
    odds = torch.linspace(0, 1, 11, dtype=torch.float64)
    angles = torch.linspace(0, math.pi, 13, dtype=torch.float64)[:, None]
    cosines = inversion._remainder_cosines(degrees, torch.float64)
    found = (angles * torch.arange(15)).cos() @ cosines @ odds ** degrees[:, None]
    x = odds * (1j * angles).exp()
    wanted = (x**16 * ((1 - x) / 2) ** 28).abs() + 1.5e-14 * odds**16
    torch.testing.assert_close(found, wanted, rtol=1e-13, atol=2e-15)
