"""Whole statements on the paper's groups of 100 and 1,000 points."""

import numpy as np
import pytest
import torch

import dclk
from dclk_runtime.backends.portable import subset_sums
from helpers import loss_and_gradient, normal
from oracle import span_loss


def scenario(name, n, k):
    noise = normal(n, k)
    favourite = torch.nn.functional.one_hot(torch.arange(n) % 4, k).double()
    return {
        "diffuse": noise,  # a score far below the smallest float
        "two clusters": noise + 12 * torch.nn.functional.one_hot(torch.arange(n) % 2, k),
        "one cluster": noise + 12 * (torch.arange(k) == 0),  # where the terms cancel most
        "huge gaps": noise + 1e4 * favourite,
        "huge ties": 9999.37 * favourite,  # several sets of clusters are equally good
    }[name]


@pytest.mark.parametrize(
    "name", ["diffuse", "two clusters", "one cluster", "huge gaps", "huge ties"]
)
@pytest.mark.parametrize(("n", "k", "m"), [(100, 10, 2), (1000, 5, 2), (40, 8, 5), (100, 10, 1)])
def test_span_against_a_dynamic_program(n, k, m, name):
    expert = dclk.ExpertLoss(dclk.compile(f"span({m}) all", k, n))
    logits = scenario(name, n, k).float()
    expected, wanted = span_loss(logits, m)
    for dtype, tolerance in ((torch.float64, 1e-9), (torch.float32, 1e-4)):
        loss, gradient = loss_and_gradient(expert, logits.to(dtype), logits=True)
        assert abs(float(loss) - expected) <= tolerance * max(1, expected)
        assert (gradient - wanted).abs().max() <= tolerance


def test_span_on_a_thousand_points_at_ten_clusters():
    logits = scenario("diffuse", 1000, 10)
    expected, wanted = span_loss(logits, 2)
    expert = dclk.ExpertLoss(dclk.compile("span(2) all", 10, 1000))
    loss, gradient = loss_and_gradient(expert, logits, logits=True)
    assert expected > 745  # the score itself is not a float
    assert float(loss) == pytest.approx(expected, rel=1e-12)
    assert (gradient - wanted).abs().max() <= 1e-9


def test_closed_forms_beside_circuits_in_chunks(backend, device, monkeypatch):
    monkeypatch.setattr(subset_sums, "CHUNK_ELEMENTS", 600)
    text = """
        Together({0..39}) weight 2
        Apart(0, 1)
        In({10..49}, {0, 2}) confidence 0.9
        Together({5..44})
        span(2) {0..39}
    """
    z = (normal(2, 50, 3) + torch.tensor([5, 0, 0])).requires_grad_()
    S = z.softmax(-1)
    inside = S[:, 10:, [0, 2]].sum(-1).prod(-1)
    within_two = (1 - S[:, :40]).prod(1).sum(-1) - S[:, :40].prod(1).sum(-1)
    scores = [
        S[:, :40].prod(1).sum(-1) ** 2,
        1 - (S[:, 0] * S[:, 1]).sum(-1),
        0.9 * inside + 0.1 * (1 - inside),
        S[:, 5:45].prod(1).sum(-1),
        within_two,
    ]
    expected = -torch.stack(scores, -1).log()
    expert = dclk.ExpertLoss(dclk.compile(text, 3, check=False), "none", backend)
    losses = expert(S.to(device)).cpu()
    torch.testing.assert_close(losses, expected, rtol=1e-10, atol=0)
    upstream = normal(2, 5, seed=1)
    got, wanted = (
        torch.autograd.grad(y, z, upstream, retain_graph=True) for y in (losses, expected)
    )
    torch.testing.assert_close(got, wanted, rtol=0, atol=1e-10)


def test_satisfied_on_a_large_group():
    circuits = dclk.compile("span(2) all\nspan(3) all\nIn(all, {0..2})\nTogether(all)", 10, 60_000)
    assert circuits.satisfied(np.arange(60_000) % 3).tolist() == [False, True, True, False]
