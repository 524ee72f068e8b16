"""`size`, sums and `Apart` of sets off the CPU's kernels, which are the reference for long ones.

tests/runtime/loss/test_sums.py checks short ones by enumeration, and test_long_sums.py those that
no sweep can take. All tables are generated.
"""

import math

import numpy as np
import pytest
import torch
from tally_cases import SPREAD, TIED, assert_as_on_the_cpu, compiled, leaning, scored
from torch.utils._python_dispatch import TorchDispatchMode

import dclk
from dclk_runtime.backends.portable.tallies import counts, scoring
from helpers import loss_and_gradient, normal
from recursions import needs_extended_precision, size_reference


class Work(TorchDispatchMode):
    """Counts the operations that a card would launch, and finds their largest result."""

    launches = largest = 0

    def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
        result = operator(*arguments, **(keywords or {}))
        if not operator.is_view and isinstance(result, torch.Tensor):
            self.launches += 1
            self.largest = max(self.largest, result.nbytes)
        return result


@needs_extended_precision
@pytest.mark.parametrize("n", [9, 68, 69, 150])
def test_sampled_sizes_against_a_recursion(n):
    """Each head and cluster has its own bounds. From 69 rows on, the period follows the spread."""
    logits = leaning(n, 3, SPREAD + TIED)
    lows = torch.tensor([[0, n // 3, n], [n // 2, 0, 1]]).repeat(4, 1)[:7]
    highs = torch.tensor([[0, n // 3, n], [n, n // 9, n - 1]]).repeat(4, 1)[:7]
    losses, gradient = scoring.size_losses(logits.log_softmax(-1), lows, highs)
    for head, own in enumerate(logits):
        bounds = zip(lows[head].tolist(), highs[head].tolist(), range(3), strict=True)
        parts = [size_reference(own, *each) for each in bounds]
        wanted, wanted_gradient = map(sum, zip(*parts, strict=True))
        assert losses[head].item() == pytest.approx(wanted, rel=1e-10, abs=1e-10)
        torch.testing.assert_close(gradient[head], wanted_gradient, rtol=0, atol=1e-9)


def test_counts_and_sets_are_exact_on_many_rows():
    text = """size(999..1001) all
        size(0..0) all in 1
        size(3000..) all in 2
        size(1400..1600) all in 0 confidence 0.9
        Apart({0..1499}, {1500..2997}, {2998, 2999})"""
    assert_as_on_the_cpu(compiled(text, 3000, 3), leaning(3000, 3, SPREAD + TIED))


def sums_on(n):
    return f"""total(..{4 * n}) load in 0
        total({6 * n}..{6 * n + 2}) load in 1 weight 2
        share(41%..43%) {{where flag == 1}} in 0
        mean(1..3) grade
        share(80%..) {{where flag == 1}} in 1 confidence 0.8
        mean(2.5..3) grade in 2"""


@pytest.mark.parametrize(("n", "k"), [(45, 3), (70, 2)])
def test_swept_sums_are_exact_at_any_gap(n, k):
    circuits = compiled(sums_on(n).replace("in 2", "in 1"), n, k)
    assert_as_on_the_cpu(circuits, leaning(n, k, SPREAD + TIED))


def test_three_giant_values_in_a_total_with_one_value():
    values = np.append([9000, 8000, 7001], np.arange(97) % 9 + 1)
    circuits = compiled("total(8203..8203) giant in 0", 100, 3, giant=values)
    assert_as_on_the_cpu(circuits, leaning(100, 3, [(10, 2), (30, 2)]))


@pytest.mark.parametrize("column", ["grade", "real"])
@pytest.mark.parametrize("n", [18, 90])
def test_a_mean_whose_likeliest_mending_overshoots(column, n):
    """Cluster 0 has row 0, which is too high. With row 1, its mean is too low. Row 2 mends it."""
    values = np.append([4, 0, 2], np.arange(n - 3) % 5) + (column == "real") * 1.23e-5 * np.arange(
        n
    )
    circuits = compiled(f"mean(2.9..3.1) {column} in 0", n, 2, **{column: values})
    logits = torch.zeros(1, n, 2, dtype=torch.float64)
    logits[..., 0] = torch.tensor([300, -10, -90] + [-200] * (n - 3))
    losses, gradient = loss_and_gradient(
        dclk.ExpertLoss(circuits, backend="torch"), logits, logits=True
    )
    assert losses.item() == pytest.approx(90 + math.log1p(math.exp(-10)), abs=1e-9)
    assert gradient[0, 2, 0].item() == pytest.approx(-1, abs=1e-9)


@pytest.mark.parametrize("backend", ["triton"], indirect=True)
def test_the_fused_sweep(backend, device):
    """Layers longer than the lanes, and terms of both signs and 0."""
    text = "total(..1000) long in 0\nshare(49%..51%) {where flag == 1} in 2"
    circuits = compiled(text, 21, 3, long=np.append([-700, 0, 900, 1100], np.arange(17)))
    logits = leaning(21, 3, [(1, 1), (200, 60)])
    logits[1, 6:, 2] -= 300
    assert_as_on_the_cpu(circuits, logits, backend, device)


def test_the_gradient_by_tiny_probabilities():
    """One such row would break a bound, so the slope is not tiny, though the loss is."""
    text = "size(0) all in 1\ntotal(..20) load in 1\nmean(..3) grade in 1\nApart({0..9}, {10..99})"
    S = (leaning(100, 3, [(0, 1)]) - torch.tensor([0, 50, 0])).softmax(-1)
    circuits = compiled(text, 100, 3)
    (_, got), (_, wanted) = (
        loss_and_gradient(dclk.ExpertLoss(circuits, backend=name), S) for name in ("torch", "numba")
    )
    assert wanted[..., 1].abs().median() > 0.5
    torch.testing.assert_close(got, wanted, rtol=1e-7, atol=1e-7)


@pytest.mark.parametrize("low", [-math.inf, -1e30])
@pytest.mark.parametrize("n", [12, 100])
def test_masked_logits_give_no_nan(low, n):
    text = f"""total({n}) grade in 0
        mean(3.5..3.6) grade in 0
        size({n // 2}) all
        Apart({{0..4}}, {{5..9}})"""
    logits = torch.tensor([0, low, low], dtype=torch.float64).repeat(1, n, 1)
    losses, gradient = scored(compiled(text, n, 3), logits, "torch")
    assert ((losses > 100) & (losses < math.inf)).all()
    assert gradient.isfinite().all()


LOOPS = """for each g by team: size(1..24) g
    for each g by team: size(2) g in 1 weight 3
    for each g by team: total(..150) load of g in 2 confidence 0.9
    for each g by team: share(30%..60%) {where flag == 1} of g in 0
    Apart({0..2}, {3..5})
    Apart({0}, {7..30}, {31, 32})"""


def teams_of(sizes, text=LOOPS):
    team = np.repeat(np.arange(len(sizes)), sizes)
    return compiled(text, len(team), 3, team=team)


@pytest.fixture(scope="module")
def teams():
    return teams_of([4, 5, 5, 9, 17, 18, 70])


def test_statements_of_many_sizes_in_any_chunks(teams, monkeypatch):
    logits = leaning(teams.min_rows, 3, [(1, 1), (30, 10)])
    assert_as_on_the_cpu(teams, logits)
    for module in scoring, counts:
        monkeypatch.setattr(module, "SCRATCH_ELEMENTS", 2**16)
    assert_as_on_the_cpu(teams, logits)


def test_more_sizes_cost_no_more_launches():
    launches = []
    for sizes in [17, 24], range(17, 25):
        circuits = teams_of(sizes)
        with Work() as work:
            scored(circuits, normal(1, circuits.min_rows, 3), "torch")
        launches.append(work.launches)
    assert launches[1] <= launches[0]


def test_on_a_card_nothing_waits_and_a_bad_row_spoils_only_its_statements(teams, card):
    logits = leaning(teams.min_rows, 3, [(1, 1), (1, 1)])
    logits[1, 25, 0] = math.nan
    expert = dclk.ExpertLoss(teams, "none")
    leaf = logits.to(card.device).requires_grad_()
    with card.no_waits():
        expert(logits=leaf).sum().backward()
        card.uploads.clear()
        losses = expert(logits=leaf)
    assert not card.uploads
    rows = np.split(teams.rows, teams.offsets[1:-1])
    assert losses.cpu().isnan().tolist() == [[False] * len(rows), [25 in own for own in rows]]
    gradient = leaf.grad.cpu()
    assert gradient[0].isfinite().all()
    assert gradient[1, 25].isnan().all()
    assert gradient[1, 40:].isfinite().all()


def test_a_million_rows_on_meta_tensors_in_bounded_memory():
    n = 10**6
    circuits = compiled(f"size({n // 2}) all\ntotal(..{n}) load in 0", n, 4)
    logits = torch.empty(n, 4, device="meta", requires_grad=True)
    with Work() as work:
        dclk.ExpertLoss(circuits, backend="torch")(logits=logits).backward()
    assert logits.grad.shape == (n, 4)
    assert work.largest <= 2**27
