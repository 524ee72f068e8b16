"""Formulas with a large atom, which are scored by a sweep over the rows."""

import random

import pytest
import torch

import dclk
from dclk_compiler import form_choice
from dclk_compiler.counting import layers, sweeps
from dclk_runtime.circuits.plans import Plans
from helpers import assert_exact, loss_and_gradient, normal, refusal, seeds
from oracle import enumerated_losses, random_cases, source
from recursions import few_points_loss, needs_extended_precision, span_reference


@pytest.fixture(params=["by point", "either way"])
def all_swept(request, monkeypatch):
    monkeypatch.setattr(form_choice, "_is_large", lambda *_: True)
    monkeypatch.setattr(form_choice, "closed_form", lambda *_: None)
    monkeypatch.setattr(sweeps, "POINTS_IN_A_CALL", 1)
    monkeypatch.setattr(layers, "POINTS_IN_A_CALL", 1)
    if request.param == "by point":
        monkeypatch.setattr(sweeps, "_MOST_BY_CLUSTER", 0)
    else:
        monkeypatch.setattr(sweeps, "_by_point", sweeps._by_cluster)


@pytest.mark.parametrize("seed", seeds(4))
def test_random_formulas_against_enumeration(all_swept, seed):
    rng = random.Random(seed)
    n, k = rng.choice([(7, 2), (6, 3), (5, 4), (4, 6)])
    cases = random_cases(rng, n, k, 25)
    circuits = dclk.compile(source(cases), k, n, check=False)
    assert all(isinstance(shape.form, Plans) for shape in circuits.shapes)
    z = (normal(3, n, k, seed=seed) * torch.tensor([1, 30, 3000])[:, None, None]).requires_grad_()
    expected = enumerated_losses(cases, z)
    upstream = normal(*expected.shape, seed=1)
    wanted = torch.autograd.grad(expected, z, upstream)
    for backend in ("numba", "torch") if seed % 4 == 0 else ("numba",):
        losses = dclk.ExpertLoss(circuits, "none", backend)(logits=z)
        torch.testing.assert_close(losses, expected, rtol=1e-10, atol=1e-10)
        got = torch.autograd.grad(losses, z, upstream)
        torch.testing.assert_close(got, wanted, rtol=0, atol=1e-9)


def test_a_sweep_equals_the_sdd(monkeypatch, backend, device):
    text = "Triplet(0, 30, 5) iff span(2..3) {0..19} confidence 0.9\nnot Apart({0..4})\nApart(1, 2)"
    by_sdd = dclk.compile(text, 5)
    monkeypatch.setattr(form_choice, "_SMALL_GROUP", 2)
    swept = dclk.compile(text, 5)
    assert [bool(shape.order) for shape in by_sdd.shapes + swept.shapes] == [1, 1, 1, 0, 0, 1]
    S = (3 * normal(2, 31, 5)).softmax(-1)
    torch.testing.assert_close(
        loss_and_gradient(dclk.ExpertLoss(swept, backend=backend), S, device=device),
        loss_and_gradient(dclk.ExpertLoss(by_sdd), S),
        rtol=1e-9,
        atol=1e-10,
    )


def rows(name, n, k):
    favourite = torch.nn.functional.one_hot(torch.arange(n) * 4 // n, k).double()
    return {
        "diffuse": normal(n, k),
        "one cluster": normal(n, k) + 1e3 * (torch.arange(k) == 0),
        "late changes": normal(n, k) + 1e4 * favourite,
        "huge ties": 9999.37 * favourite,
    }[name].float()


@needs_extended_precision
@pytest.mark.parametrize("name", ["diffuse", "one cluster", "late changes", "huge ties"])
@pytest.mark.parametrize(
    ("text", "accepts", "most", "n", "k"),
    [
        ("not span(2) all", lambda used: used > 2, 2, 2000, 10),
        ("span(2..3) all", lambda used: 2 <= used <= 3, 3, 1000, 7),
        ("not span(2..8) all", lambda used: not 2 <= used <= 8, 8, 120, 10),
        ("not Together(all)", lambda used: used > 1, 1, 200, 100),
    ],
)
def test_large_groups_against_a_dynamic_program(text, accepts, most, n, k, name):
    logits = rows(name, n, k)
    assert_exact(dclk.compile(text, k, n), logits, *span_reference(logits, accepts, most))


@needs_extended_precision
def test_ten_thousand_points_below_the_smallest_float():
    logits = rows("one cluster", 10_000, 10)
    loss, gradient = span_reference(logits, lambda used: used > 2, 2)
    assert loss > 1900
    assert_exact(dclk.compile("not span(2) all", 10, 10_000), logits, loss, gradient)


@needs_extended_precision
def test_a_large_atom_beside_a_small_one_at_a_hundred_clusters():
    """The small atom's points are in the group too. Sorted by them, the cases are products."""
    k, n = 100, 1000
    z = (normal(n, k) + 12 * (torch.arange(k) < 2)).requires_grad_()
    S = z.softmax(1)
    single, double = S[2:].prod(0), (S[2:, :, None] + S[2:, None]).prod(0)
    different = 1 - torch.eye(k)
    both = (S[0] * S[1] * (single + ((double - single[:, None]) * different).sum(1))).sum()
    expected = -(1 - S[0] @ S[1] + both).log()
    circuits = dclk.compile("Together(0, 1) implies span(2) all", k, n)
    assert_exact(circuits, z, expected.item(), torch.autograd.grad(expected, z)[0], single=False)


@pytest.mark.parametrize(
    ("text", "accepts"),
    [
        ("span(4) all", lambda used: used <= 4),
        ("not span(3..7) all", lambda used: not 3 <= used <= 7),
    ],
)
def test_eight_points_at_a_hundred_clusters(text, accepts):
    z = (3 * normal(8, 100)).float().double().requires_grad_()
    expected = few_points_loss(z, accepts)
    assert_exact(
        dclk.compile(text, 100, 8), z, expected.item(), torch.autograd.grad(expected, z)[0]
    )


def test_apart_on_ten_points_at_a_hundred_clusters():
    """With equal rows (a, b, b, ...) it is 99!/89! b^10 + 10 a 99!/90! b^9."""
    z = torch.zeros(10, 100, dtype=torch.float64)
    z[:, 0] = 500
    circuits = dclk.compile("Apart(all)\nnot Apart(all)", 100, 10, check=False)
    expert, falling = (
        dclk.ExpertLoss(circuits, "none"),
        torch.arange(91.0, 100).double().log().sum(),
    )
    expected = [9 * 500 - falling.item() - torch.tensor(10.0).double().log().item(), 0]
    assert expert(logits=z).tolist() == pytest.approx(expected, rel=1e-12, abs=1e-12)
    apart = (torch.arange(91.0, 101).double() / 100).prod().item()
    assert (-expert(logits=0 * z)).exp().tolist() == pytest.approx([apart, 1 - apart], rel=1e-12)


def test_together_on_a_hundred_thousand_points():
    n = 100_000
    z = (normal(n, 10) + 14 * (torch.arange(10) == 3)).requires_grad_()
    together = z.log_softmax(1).sum(0).logsumexp(0)
    for text, expected in (
        ("Together(all)", -together),
        ("not Together(all)", -(-together.expm1()).log()),
    ):
        gradient = torch.autograd.grad(expected, z, retain_graph=True)[0]
        assert_exact(dclk.compile(text, 10, n), z, expected.item(), gradient, single=False)


def test_a_sweep_finds_constants():
    assert "can never hold" in refusal(dclk.compile, "span(2) all and span(3..) all", 10, 100)
    with pytest.warns(dclk.DclkWarning, match="always holds"):
        dclk.compile("span(3) all or not Together(all)", 10, 100)


@pytest.mark.parametrize(
    ("text", "k", "cost", "advice"),
    [
        ("span(50) {0..999}", 100, "about 10^33 steps", "name the clusters"),
        ("span(3) {0..999}", 100, "670,000,000 steps or more", "name the clusters"),
        ("span(5) {0..999999}", 10, "about 4,500,000,000 steps", "name the clusters"),
        ("span(2) {0..999} iff span(2) {500..1499}", 300, "10^13 steps", "a statement of its own"),
        ("Apart({0..29})", 100, "about 10^27 steps", "`size(1) g`"),
    ],
)
def test_a_refusal_gives_the_cost_and_a_way_out(text, k, cost, advice):
    first, *_, last = refusal(dclk.compile, text, k).splitlines()
    assert first.startswith("<text>:1:1: error: this statement is too large")
    assert cost in first
    assert advice in last
