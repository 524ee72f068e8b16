"""`size`: the language, and the Poisson-binomial score."""

import random

import mpmath
import numpy as np
import pytest
import torch

import dclk
from helpers import assert_exact, loss_and_gradient, normal, refusal, seeds
from oracle import enumerated_losses, random_size, source, truth_table
from recursions import needs_extended_precision, size_reference


@pytest.mark.parametrize("seed", seeds(6))
def test_against_enumeration(seed, backend, device):
    rng = random.Random(seed)
    n, k = rng.choice([(9, 2), (6, 3), (5, 4)])
    cases = [random_size(rng, n, k) for _ in range(30)]
    cases = [case for case in cases if 0 < truth_table([case], n, k).mean() < 1]
    for case in cases:
        case.weight, case.confidence = rng.choice([(1.0, 1.0), (2.5, 1.0), (2.0, 0.8)])
    circuits = dclk.compile(source(cases), k, n, check=False)
    z = (
        normal(4, n, k, seed=seed) * torch.tensor([0, 1, 30, 3000])[:, None, None]
    ).requires_grad_()
    losses = dclk.ExpertLoss(circuits, "none", backend)(logits=z.to(device)).cpu()
    expected = enumerated_losses(cases, z)
    torch.testing.assert_close(losses, expected, rtol=1e-10, atol=1e-10)
    upstream = normal(*losses.shape, seed=1)
    got, wanted = (torch.autograd.grad(y, z, upstream) for y in (losses, expected))
    torch.testing.assert_close(got, wanted, rtol=0, atol=1e-9)
    labels = [rng.randrange(k) for _ in range(n)]
    assert circuits.satisfied(labels).tolist() == [case.holds(labels) for case in cases]


@needs_extended_precision
@pytest.mark.parametrize("scale", [0.1, 4, 3000])
@pytest.mark.parametrize(
    ("low", "high"), [(0, 0), (0, 3), (195, 205), (200, 200), (550, 600), (600, 600)]
)
def test_the_far_tails_against_a_dynamic_program(low, high, scale):
    logits = (scale * normal(600, 3)).float()
    circuits = dclk.compile(f"size({low}..{high}) all in 1", 3, 600)
    assert_exact(circuits, logits, *size_reference(logits, low, high, 1))


@needs_extended_precision
def test_equal_rows_at_the_widest_gaps():
    logits = 9999.37 * torch.eye(3)[torch.arange(300) // 200]
    losses, gradients = zip(*(size_reference(logits, 90, 110, j) for j in range(3)), strict=True)
    assert_exact(dclk.compile("size(90..110) all", 3, 300), logits, sum(losses), sum(gradients))


@pytest.mark.parametrize(("low", "high"), [(0, 100), (119_000, 119_500), (900_000, 1_000_000)])
def test_a_million_points_against_the_binomial(low, high):
    n, gap = 1_000_000, -2.0
    with mpmath.workdps(40):
        p = 1 / (1 + mpmath.exp(-gap))
        counts = range(low, min(high, low + 600) + 1)  # later terms are under 1e-1000 of the first
        terms = [mpmath.binomial(n, c) * p**c * (1 - p) ** (n - c) for c in counts]
        slope = float(p - mpmath.fdot(terms, counts) / sum(terms) / n)
        loss = float(-mpmath.log(sum(terms)))
    gradient = torch.tensor([slope, -slope], dtype=torch.float64).expand(n, 2)
    circuits = dclk.compile(f"size({low}..{high}) all in 0", 2, n)
    assert_exact(circuits, torch.tensor([gap, 0]).expand(n, 2), loss, gradient, single=False)


def test_a_one_hot_assignment_that_violates_it():
    S = torch.eye(3)[[0, 0, 0, 0, 1, 2]]
    loss, gradient = loss_and_gradient(dclk.ExpertLoss(dclk.compile("size(3) all", 3, 6)), S)
    assert loss.item() == pytest.approx(-np.log(8 * torch.finfo().tiny))
    assert gradient.isfinite().all()
    assert (gradient[:4, 1:] < 0).all()


def test_a_def_may_hold_it_and_open_ranges_reach_the_set():
    circuits = dclk.compile("def Led(a, b, c) = size(2..) {a, b, c} in 0\n(Led(4, 2, 0))", 3)
    assert [circuits.satisfied(y)[0] for y in ([0] * 5, [0, 0, 1, 0, 2])] == [True, False]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("size(4..) all", "the set has 10 points, and 3 clusters of at least 4 would need 12"),
        ("size(3) all", "3 clusters of at most 3 can take 9\n"),
        ("size(3) all", "help: 3..4 is the most even range"),
        ("size(11..) all in 0", "1 cluster of at least 11 would need 11"),
        ("size(4) all in 3", "cluster 3 is out of range"),
        ("size(5..4) all", "reversed"),
        ("size(-1) all", "cannot be negative"),
        ("not size(4) all", "must be a whole statement"),
        ("def F(a) = size(4) all\nF(1) and Apart(0, 1)", "must be a whole statement"),
    ],
)
def test_mistakes(text, words):
    assert words in refusal(dclk.compile, text, 3, 10)


@pytest.mark.parametrize(
    ("text", "k"), [("size(10) all", 3), ("size(0..) all in 1", 3), ("size(10..) all", 1)]
)
def test_bounds_that_always_hold(text, k):
    with pytest.warns(dclk.DclkWarning, match="always holds"):
        assert dclk.ExpertLoss(dclk.compile(text, k, 10))(torch.ones(10, k)) == 0
