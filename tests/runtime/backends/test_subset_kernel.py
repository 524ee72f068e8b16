"""The CPU kernel of closed forms, against the tensor operations in log space."""

import pytest
import torch

import dclk
from dclk_runtime.backends.portable import subset_sums
from helpers import normal, refusal

ROWS = 5000  # too many for the kernel to keep their distributions
TEXT = """
    Together(all) weight 0.5
    Together({0..32})
    Together({40..72}) confidence 0.8
    Together({20..67})
    Apart(0, 1)
    In({100..148}, {0, 6}) weight 3
    span(2) {10..90}
    span(2) {4000..4080} confidence 0.99
"""


@pytest.fixture(scope="module")
def circuits():
    return dclk.compile(TEXT, 7, ROWS, check=False)


@pytest.fixture
def runs_in_logs(monkeypatch):
    """The widths of the runs that the tensor operations were given."""
    widths = []
    score = subset_sums.score

    def note(family, *others):
        widths.extend(family.starts[1:] - family.starts[:-1])
        score(family, *others)

    monkeypatch.setattr(subset_sums, "score", note)
    return widths


def run(circuits, x, backend, reduction, logits):
    x = x.clone().requires_grad_()
    expert = dclk.ExpertLoss(circuits, reduction, backend)
    losses = expert(logits=x) if logits else expert(x)
    return losses, torch.autograd.grad(losses, x, normal(*losses.shape, seed=1).to(x.dtype))[0]


@pytest.mark.parametrize("reduction", ["none", "mean"])
@pytest.mark.parametrize("logits", [True, False])
@pytest.mark.parametrize("lead", [0, 9, 60])
def test_groups_of_any_sizes_take_the_kernel_alone(circuits, runs_in_logs, lead, logits, reduction):
    z = normal(2, ROWS, 7) + lead * (torch.arange(7) == 0)
    x = z if logits else 3 * z.softmax(-1)
    losses, gradient = run(circuits, x, "numba", reduction, logits)
    assert not runs_in_logs
    wanted, slopes = run(circuits, x, "torch", reduction, logits)
    torch.testing.assert_close(losses, wanted, rtol=1e-12, atol=1e-11)
    scale = 1 if logits else x
    torch.testing.assert_close(gradient * scale, slopes * scale, rtol=0, atol=1e-10)


@pytest.mark.parametrize("reduction", ["none", "sum"])
def test_a_statement_that_underflows_is_done_in_logs_and_counts_once(
    circuits, runs_in_logs, reduction
):
    z = normal(2, ROWS, 7)
    z[1, 5, 3] = 5000  # of the two statements on 33 rows, the first, in one head
    got = run(circuits, z, "numba", reduction, True)
    assert set(runs_in_logs) == {33, ROWS}
    torch.testing.assert_close(
        got, run(circuits, z, "torch", reduction, True), rtol=1e-12, atol=1e-10
    )


@pytest.mark.parametrize(("value", "words"), [(torch.nan, "holds NaN"), (-1, "has a negative")])
def test_a_bad_row_of_a_large_group_is_named(circuits, value, words):
    S = torch.ones(ROWS, 7)
    S[ROWS - 1, 2] = value
    assert f"row {ROWS - 1} of S {words}" in refusal(dclk.ExpertLoss(circuits, backend="numba"), S)
