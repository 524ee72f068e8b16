"""The CPU's vector kernels, against the tensor operations in log space."""

from functools import cache

import numpy as np
import pytest
import torch

import dclk
from dclk_runtime.backends import threads
from dclk_runtime.backends.cpu import host_forms
from dclk_runtime.backends.cpu.fused.launches import Launches
from dclk_runtime.backends.portable import subset_sums
from helpers import normal, refusal

ROWS = 1300  # a group of them has several pieces
KINDS = {
    "pairs": "Together(0, 1)\nApart(1, 2) weight 2\nApart(5, 9) confidence 0.8\n"
    "Together(2, 9) confidence 0.7\nApart(1299, 1)",
    "together": "Together({3..1299}) weight 0.5\nTogether(0, 5, 7)\nTogether({20..531})\n"
    "Together({40..72}) confidence 0.8",
    "in": "In({3..1299}, {0, 2}) weight 0.5\nIn(7, 1)\nIn({20..60}, {1, 2}) confidence 0.8",
    "programs": "Triplet(0, 1, 2)\nTriplet(5, 1, 1299) confidence 0.9\nApart(1, 2, 3)",
    "spans": "span(2) {10..1299}\nspan(2) {400..440} confidence 0.99",
    "sizes": "size(115..150) all\nsize(1..2) {1290..1299} in 1 confidence 0.9",
}
KINDS["all"] = "\n".join(KINDS.values())
TOLERANCES = {torch.float32: 3e-7, torch.float64: 1e-12}


@cache
def compiled(kind, k):
    text = KINDS[kind].replace("115..150", f"{ROWS // k - 15}..{ROWS // k + 20}")
    return dclk.compile(text, k, ROWS, check=False)


def run(circuits, x, backend, reduction, logits):
    """The losses, and the gradient by the logits or by the logs of S."""
    x = x.clone().requires_grad_()
    expert = dclk.ExpertLoss(circuits, reduction, backend)
    losses = expert(logits=x) if logits else expert(x)
    upstream = normal(losses.shape, seed=1).to(x.dtype).clamp(-1, 1)
    (gradient,) = torch.autograd.grad(losses, x, upstream)
    return losses, gradient if logits else gradient * x.clamp(min=torch.finfo(x.dtype).tiny)


def assert_exact(circuits, x, reduction, logits):
    got, wanted = (run(circuits, x, name, reduction, logits) for name in ("numba", "torch"))
    torch.testing.assert_close(got, wanted, rtol=TOLERANCES[x.dtype], atol=TOLERANCES[x.dtype])


@pytest.fixture
def fallbacks(monkeypatch):
    """The slower ways that the CPU's back end has taken."""
    taken = set()

    def spy(module, name):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *given: taken.add(name) or real(*given))

    spy(Launches, "score_pending_programs")
    spy(subset_sums, "score")
    spy(host_forms, "ExactSizes")
    return taken


@pytest.mark.parametrize("dtype", TOLERANCES, ids=str)
@pytest.mark.parametrize("logits", [True, False])
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_is_exact_from_flat_rows_to_underflow(kind, logits, dtype):
    circuits = compiled(kind, 10)
    for gap, reduction in [(1, "sum"), (30, "none"), (3000, "mean")]:
        z = gap * normal(2, ROWS, 10)
        if gap == 30:
            z[:, ::3, 1] = -torch.inf
        assert_exact(circuits, (z if logits else 3 * z.softmax(-1)).to(dtype), reduction, logits)


@pytest.mark.parametrize("k", [3, 4, 5, 6, 7, 8, 9, 16, 17, 24, 33])
def test_rows_of_every_length_are_read_whole(k):
    z = 2 * normal(ROWS, k, dtype=torch.float32)
    assert_exact(compiled("all", k), z, "sum", True)
    assert_exact(compiled("pairs", k), z.double().exp(), "sum", False)


@pytest.mark.parametrize("logits", [True, False])
@pytest.mark.parametrize("statement", ["Together(g)", "In(g, {1, 2})", "size(1040..1100) g"])
def test_groups_that_part_all_the_rows_among_threads(statement, logits, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    monkeypatch.setattr(threads, "_openmp", lambda: None)
    lengths = [10_500] if "size" in statement else [4000, 4000, 2500, 2, 3, 3, 40]
    homes = np.random.default_rng(0).permutation(np.repeat(range(len(lengths)), lengths))
    circuits = dclk.compile(f"for each g by home: {statement}", 10, data={"home": homes})
    z = normal(len(homes), 10, dtype=torch.float32)
    assert_exact(circuits, z if logits else z.exp(), "sum", logits)


def test_confident_rows_stay_in_the_vector_kernels(fallbacks):
    z = normal(ROWS, 10, dtype=torch.float32) + 60 * (torch.arange(10) == 3)
    for kind in KINDS.keys() - {"sizes", "all"}:
        run(compiled(kind, 10), z, "numba", "sum", True)
    run(compiled("together", 10), 1000 * z, "numba", "sum", True)
    assert not fallbacks
    run(compiled("all", 10), 1000 * z, "numba", "sum", True)
    assert fallbacks == {"score_pending_programs", "score", "ExactSizes"}


@pytest.mark.parametrize("dtype", TOLERANCES, ids=str)
@pytest.mark.parametrize("k", [4, 17])
def test_a_size_leaves_its_series_before_an_error_shows(k, dtype, fallbacks):
    """The bounds move away from the mean count of 1,000, until they need too much tilt."""
    z = normal(1000 * k, k, dtype=dtype)
    is_series = []
    for low in (900, 1000, 1030, 1060, 1100, 1130, 1160, 1300):
        fallbacks.clear()
        text = f"size({low}..{low + 200}) all in 1\nsize({2000 - low}) all in 2"
        assert_exact(dclk.compile(text, k, len(z), check=False), z, "sum", True)
        is_series.append(not fallbacks)
    assert is_series[1]
    assert not is_series[-1]


def test_a_loss_near_zero_keeps_its_digits():
    """With masses rounded to float32, a sum of 1 and a little would not."""
    z = normal(ROWS, 10, dtype=torch.float32) + 20 * torch.eye(10)[torch.arange(ROWS) // 2 % 10]
    circuits = dclk.from_pairs([(0, 1), (2, 3)], [(1, 2)], 10)
    got, wanted = (run(circuits, z, name, "none", True) for name in ("numba", "torch"))
    assert wanted[0].max() < 1e-6
    torch.testing.assert_close(got[0], wanted[0], rtol=1e-6, atol=0)
    torch.testing.assert_close(got[1], wanted[1], rtol=1e-6, atol=1e-15)


def test_a_huge_weight_overflows_nothing():
    text = """
        Together(0, 1) weight 1e200
        In({0..40}, 1) weight 1e250
        Apart(0, 1) or Together(0, 1) weight 1e250 confidence 0.9
    """
    with pytest.warns(dclk.DclkWarning, match="always holds"):
        circuits = dclk.compile(text, 10)
    z = normal(41, 10) + 400 * torch.eye(10)[torch.arange(41) % 2]
    got, wanted = (run(circuits, z, name, "none", True) for name in ("numba", "torch"))
    torch.testing.assert_close(got, wanted, rtol=1e-12, atol=1e238)


@pytest.mark.parametrize("text", ["Together(0, 1)", "Together(0, 1, 2)", "In(0, 1)"])
def test_a_gradient_at_zeros_is_scaled_before_it_saturates(text):
    circuits = dclk.compile(f"{text} weight 100", 10)
    S = torch.eye(10, dtype=torch.float64).repeat(2, 1, 1).requires_grad_()
    upstream = torch.tensor([0, 1e-3], dtype=torch.float64)
    got, wanted = (
        torch.autograd.grad(dclk.ExpertLoss(circuits, backend=name)(S), S, upstream)[0]
        for name in ("numba", "torch")
    )
    assert not got[0].any()
    torch.testing.assert_close(got * 1e-308, wanted * 1e-308, rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize(
    "text", ["Together(all)", "In(all, {0, 1})", "span(2) all", "span(3) {0..9}", "size(9000) all"]
)
@pytest.mark.parametrize("mask", [-1e9, torch.finfo(torch.float32).min])
def test_a_cluster_that_is_masked_in_every_row_counts_for_nothing(text, mask):
    z = normal(14_000, 5, dtype=torch.float32)
    circuits = dclk.compile(text, 5, len(z), check=False)
    mildly, wholly = (
        run(circuits, z.index_fill(1, torch.tensor(1), value), "numba", "sum", True)
        for value in (-100, mask)
    )
    torch.testing.assert_close(wholly, mildly)


def test_a_second_backward_call_gives_the_same():
    z = normal(ROWS, 10).requires_grad_()
    loss = dclk.ExpertLoss(compiled("all", 10))(logits=z)
    first, second = (torch.autograd.grad(loss, z, retain_graph=True)[0] for _ in range(2))
    assert first.any()
    assert torch.equal(first, second)


def test_a_hook_may_round_saved_floats_and_change_their_layout():
    def pack(tensor):
        rounded = tensor.bfloat16().float() if tensor.is_floating_point() else tensor
        return torch.stack([rounded, rounded], -1)[..., 0]

    z = normal(ROWS, 10).bfloat16().float()
    wanted = run(compiled("all", 10), z, "numba", "sum", True)
    with torch.autograd.graph.saved_tensors_hooks(pack, lambda tensor: tensor):
        got = run(compiled("all", 10), z, "numba", "sum", True)
    torch.testing.assert_close(got, wanted, rtol=0, atol=0.01)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("name", "row", "words"),
    [
        ("S", [1] * 9 + [torch.nan], "holds NaN"),
        ("S", [1] * 9 + [-1], "has a negative"),
        ("S", [0] * 10, "is all zero"),
        ("logits", [1] * 9 + [torch.inf], "holds +inf"),
        ("logits", [-torch.inf] * 10, "is all -inf"),
    ],
)
def test_every_kernel_names_a_bad_row(kind, name, row, words):
    x = torch.ones(ROWS, 10)
    x[-1] = torch.tensor(row)
    expert = dclk.ExpertLoss(compiled(kind, 10), backend="numba")
    assert f"row {ROWS - 1} of {name} {words}" in refusal(lambda: expert(**{name: x}))


def test_memory_is_used_again_only_once_nothing_refers_to_it():
    expert = dclk.ExpertLoss(dclk.compile("Together(all)", 10, 9000))

    def gradient(seed):
        z = normal(9000, 10, seed=seed).requires_grad_()
        return torch.autograd.grad(expert(logits=z), z)[0]

    first = gradient(0)
    address = first.data_ptr()
    row, copy = first.numpy()[5], first[5].clone()
    del first
    second = gradient(1)
    assert second.data_ptr() != address
    assert row.tolist() == copy.tolist()
    del row
    assert gradient(2).data_ptr() == address
