"""Random formulas against the enumeration of all k^n assignments."""

import random
from functools import cache

import numpy as np
import pytest
import torch

import dclk
from oracle import assignments, enumerated_losses, random_cases, truth_table

SIZES = [(6, 2), (5, 3), (4, 4), (3, 7)]  # points, clusters
GAPS = [0.0, 1.0, 20.0, 150.0, 800.0, 1e4]
TOLERANCE = {torch.float32: 1e-4, torch.float64: 1e-9}


@cache
def problem(n, k, count):
    cases = random_cases(random.Random(100 * n + k), n, k, count)
    return cases, dclk.compile("\n".join(case.line for case in cases), k, check=False)


def sized(n, k, dtype, backend):
    """Triton's interpreter is slow, and the kernel that runs circuits never sees the dtype."""
    if backend != "triton":
        return problem(n, k, 60)
    return problem(n, k, (20 if dtype == torch.float64 else 8) // k)


def spread_logits(n, k, gaps, dtype):
    """One head for each gap: half of the entries lie that far below the rest."""
    generator = torch.Generator().manual_seed(n * k)
    noise = torch.randn(len(gaps), n, k, generator=generator, dtype=torch.float64)
    low = torch.rand(len(gaps), n, k, generator=generator).argsort(-1) > 0
    low &= torch.rand(len(gaps), n, k, generator=generator) < 0.8
    return (noise - low * torch.tensor(gaps)[:, None, None]).to(dtype)


def assert_losses_close(got, expected, tolerance):
    assert ((got.cpu() - expected).abs() <= tolerance * expected.clamp(min=1)).all()


@pytest.mark.parametrize("dtype", TOLERANCE, ids=str)
@pytest.mark.parametrize(("n", "k"), SIZES)
def test_logits(n, k, dtype, backend, device):
    cases, circuits = sized(n, k, dtype, backend)
    logits = spread_logits(n, k, GAPS, dtype)
    reference = logits.double().clone().requires_grad_()
    expected = enumerated_losses(cases, reference)
    expert = dclk.ExpertLoss(circuits, "none", backend)

    losses = expert(logits=logits.to(device))
    assert losses.dtype == dtype
    assert_losses_close(losses, expected.detach(), TOLERANCE[dtype])

    # One statement at a time, so that errors can neither cancel nor hide in a sum.
    alone = dclk.ExpertLoss(circuits, "sum", backend)
    for number, case in enumerate(cases):
        batch = alone.batch([number])
        z = logits.clone().requires_grad_()
        alone(logits=z[:, batch.points].to(device), batch=batch).sum().backward()
        (wanted,) = torch.autograd.grad(expected[:, number].sum(), reference, retain_graph=True)
        assert (z.grad - wanted).abs().max() <= TOLERANCE[dtype] * case.weight, case.line


@pytest.mark.parametrize("dtype", TOLERANCE, ids=str)
@pytest.mark.parametrize(("n", "k"), SIZES)
def test_unnormalised_probabilities(n, k, dtype, backend, device):
    cases, circuits = sized(n, k, dtype, backend)
    gaps = [1.0, 20.0, 75.0] + ([600.0] if dtype == torch.float64 else [])
    S = (spread_logits(n, k, gaps, torch.float64).exp() * 7).to(dtype).requires_grad_()
    reference = S.detach().double().log().requires_grad_()
    upstream = torch.rand(len(gaps), len(cases), generator=torch.Generator().manual_seed(0)) / 8
    expected = enumerated_losses(cases, reference)
    (expected * upstream).sum().backward()

    losses = dclk.ExpertLoss(circuits, "none", backend)(S.to(device))
    (losses.cpu() * upstream).sum().backward()

    assert_losses_close(losses.detach(), expected.detach(), TOLERANCE[dtype])
    assert (S.grad * S.detach() - reference.grad).abs().max() <= TOLERANCE[dtype]
    # An entry of 1e-30 hides any error in the line above, so compare S's own gradient too.
    wanted = reference.grad / S.detach()
    torch.testing.assert_close(S.grad.double(), wanted, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("n", "k"), SIZES)
def test_satisfied(n, k):
    cases, circuits = problem(n, k, 60)
    worlds, truth = assignments(n, k), truth_table(cases, n, k)
    for number in random.Random(0).sample(range(len(worlds)), min(len(worlds), 250)):
        np.testing.assert_array_equal(circuits.satisfied(worlds[number]), truth[:, number])


def test_full_blocks_with_shared_rows_and_mixed_underflow(backend, device):
    """Many statements of few shapes fill the lanes, and only some of the lanes underflow."""
    n, k = 5, 3
    rng = random.Random(1)
    cases = [case for case in random_cases(rng, n, k, 900) if "(" not in case.text[10:]]
    cases = [case for case in cases if case.text.startswith(("Together", "Apart", "Triplet"))]
    cases = rng.choices(cases, k=300)
    circuits = dclk.compile("\n".join(case.line for case in cases), k, check=False)
    assert np.bincount(circuits.shape_of).max() > 32
    z = spread_logits(n, k, [1.0, 2000.0], torch.float64).requires_grad_()
    expected = enumerated_losses(cases, z)
    assert 0 < (expected[1] > 1000).float().mean() < 1

    loss = dclk.ExpertLoss(circuits, "mean", backend)(logits=z.to(device)).cpu()

    torch.testing.assert_close(loss, expected.mean(-1), rtol=1e-12, atol=0)
    scales = torch.tensor([2.0, -3.0], dtype=torch.float64)
    got, wanted = (torch.autograd.grad(y, z, scales)[0] for y in (loss, expected.mean(-1)))
    torch.testing.assert_close(got, wanted, rtol=0, atol=1e-10)
