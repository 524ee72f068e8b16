"""`ExpertLoss` as a torch module: shapes, batches, edge values and refusals."""

import copy
import io
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import dclk
from helpers import loss_and_gradient, normal, refusal

TEXT = (
    "Apart(7, 2)\nTogether(2, 5) weight 2\nTriplet(9, 5, 2)\nApart(0, 9) confidence 0.7\nIn(4, 1)"
)
DTYPES = [torch.float16, torch.bfloat16, torch.float32, torch.float64]


@pytest.fixture(scope="module")
def circuits():
    return dclk.compile(TEXT, 3)


@pytest.fixture(scope="module")
def pair():
    return dclk.compile("Together(0, 1)", 3)


def test_reductions_and_heads(circuits, backend, device):
    S = normal(2, 3, 10, 3).softmax(-1).to(device)
    each, total, mean = (dclk.ExpertLoss(circuits, r, backend)(S) for r in ("none", "sum", "mean"))
    assert each.shape == (2, 3, 5)
    torch.testing.assert_close(total, each.sum(-1))
    torch.testing.assert_close(mean, each.mean(-1))
    torch.testing.assert_close(each[1, 2], dclk.ExpertLoss(circuits, "none", backend)(S[1, 2]))


@pytest.mark.parametrize("reduction", ["sum", "mean", "none"])
def test_gradients_match_finite_differences_through_a_strided_view(circuits, reduction):
    expert = dclk.ExpertLoss(circuits, reduction)
    x = (normal(10, 2, 3).abs() + 0.1).requires_grad_()
    assert torch.autograd.gradcheck(lambda x: expert(x.transpose(0, 1)), x)
    assert torch.autograd.gradcheck(lambda x: expert(logits=x.transpose(0, 1)), x)


def test_batches_cover_the_statements(circuits, backend, device):
    expert = dclk.ExpertLoss(circuits, "none", backend)
    S = normal(10, 3).softmax(1).to(device).requires_grad_()
    whole = expert(S)
    batches = list(expert.batches(2, shuffle=True, generator=torch.Generator().manual_seed(3)))
    order = torch.cat([batch.statements for batch in batches])
    assert [len(batch) for batch in batches] == [2, 2, 1]
    assert sorted(order.tolist()) == list(range(5)) != order.tolist()
    for batch in batches:
        named = {row for i in batch.statements.tolist() for row in circuits.statement(i).points}
        assert batch.points.tolist() == sorted(named)
        assert (batch.points.dtype, batch.points.device.type) == (torch.int64, "cpu")
    parts = torch.cat([expert(S[batch.points], batch) for batch in batches])
    torch.testing.assert_close(parts, whole[order])
    torch.testing.assert_close(*(torch.autograd.grad(y.sum(), S) for y in (parts, whole)))


def test_shuffling_follows_torchs_seed(circuits):
    def order(seed):
        torch.manual_seed(seed)
        return next(dclk.ExpertLoss(circuits).batches(5, shuffle=True)).statements.tolist()

    assert order(0) == order(0) != order(1)


@pytest.mark.parametrize(("reduction", "shape"), [("sum", (2,)), ("mean", (2,)), ("none", (2, 0))])
def test_no_statements_give_a_differentiable_zero(reduction, shape):
    expert = dclk.ExpertLoss(dclk.compile("", 3), reduction)
    loss, gradient = loss_and_gradient(expert, torch.full((2, 4, 3), -math.inf), logits=True)
    assert loss.shape == shape
    assert not loss.any()
    assert not gradient.any()
    assert list(expert.batches(8)) == []


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_a_zero_counts_as_the_smallest_normal_number(pair, dtype, backend, device):
    expert = dclk.ExpertLoss(pair, backend=backend)
    tiny = torch.finfo(dtype).tiny
    S = torch.eye(3, dtype=dtype)[:2]
    loss, gradient = loss_and_gradient(expert, S, device=device)
    assert loss.dtype == (torch.float64 if dtype == torch.float64 else torch.float32)
    assert float(loss) == pytest.approx(
        -math.log((2 * tiny + tiny**2) / (1 + 2 * tiny) ** 2), rel=1e-6
    )
    assert gradient.dtype == dtype
    assert float(gradient[0, 1]) == pytest.approx(-0.5 / tiny, rel=1e-2)

    from_logits, pull = loss_and_gradient(expert, S.log(), logits=True, device=device)
    torch.testing.assert_close(from_logits, loss)
    assert pull[0].tolist() == pytest.approx([0.5, -0.5, 0], abs=1e-3)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_a_summed_gradient_saturates(dtype, backend, device):
    expert = dclk.ExpertLoss(dclk.from_pairs([(0, 1)] * 40, None, 2), backend=backend)
    loss, gradient = loss_and_gradient(expert, torch.eye(2, dtype=dtype), device=device)
    assert loss.isfinite()
    assert gradient[0].tolist() == pytest.approx([20, -torch.finfo(dtype).max], rel=1e-2)


def test_extreme_but_valid_input(pair, backend, device):
    expert = dclk.ExpertLoss(pair, backend=backend)
    huge = torch.full((2, 3), 1.7e308, dtype=torch.float64)
    assert float(expert(huge.to(device))) == pytest.approx(math.log(3))
    masked = torch.tensor([[0, -1e30, -1e30], [-1e30, 0, -1e30]])
    loss, gradient = loss_and_gradient(expert, masked, logits=True, device=device)
    assert float(loss) == pytest.approx(1e30)
    assert gradient[0].tolist() == pytest.approx([0.5, -0.5, 0])


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_autocast(circuits, dtype, backend, device):
    torch.manual_seed(0)
    net = torch.nn.Linear(4, 3).to(device)
    expert = dclk.ExpertLoss(circuits, backend=backend)
    with torch.autocast(device, dtype):
        logits = net(torch.randn(10, 4, device=device))
        loss = expert(logits=logits)
    logits.retain_grad()
    loss.backward()
    expected, wanted = loss_and_gradient(expert, logits.float(), logits=True)
    assert (logits.dtype, loss.dtype) == (dtype, torch.float32)
    torch.testing.assert_close(loss.cpu(), expected)
    torch.testing.assert_close(logits.grad, wanted.to(dtype))
    assert net.weight.grad.abs().sum() > 0


BAD_ROWS = [
    ([0.2, math.nan, 0.1], False, "holds NaN"),
    ([0.2, math.inf, 0.1], False, "holds +inf"),
    ([0.2, -0.5, 0.1], False, "pass `logits=`"),
    ([0.0, 0.0, 0.0], False, "is all zero"),
    ([math.nan, 1.0, 0.1], True, "holds NaN"),
    ([0.2, math.inf, 0.1], True, "holds +inf"),
    ([-math.inf] * 3, True, "is all -inf"),
]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, inside Triton's interpreter
@pytest.mark.parametrize(("row", "logits", "words"), BAD_ROWS)
def test_a_bad_row_never_gives_a_number(circuits, row, logits, words, backend, device, monkeypatch):
    expert = dclk.ExpertLoss(circuits, "none", backend)
    x = torch.ones(2, 10, 3)
    x[1, 3] = torch.tensor(row)  # no statement uses row 3
    assert loss_and_gradient(expert, x, logits=logits, device=device)[1].isfinite().all()
    x[1, 9] = x[1, 4] = torch.tensor(row)
    if device == "cpu":
        report = refusal(loss_and_gradient, expert, x, logits=logits)
        assert report.startswith(f"row 4 of {'logits' if logits else 'S'} in head 1")
        assert words in report
    if backend != "numba":
        monkeypatch.setattr(torch.Tensor, "is_cpu", False)  # as on a GPU, which is not made to wait
        losses, _ = loss_and_gradient(expert, x, logits=logits, device=device)
        assert losses.isnan().tolist() == [[False] * 5, [False, False, True, True, True]]


def test_wrong_shapes_name_both_sizes(circuits):
    expert = dclk.ExpertLoss(circuits)
    assert "shape (10, 4), but the circuits were compiled for 3" in refusal(
        expert, torch.ones(10, 4)
    )
    assert "shape (3,)" in refusal(expert, torch.ones(3))
    report = refusal(expert, torch.ones(9, 3))
    assert "S has 9 rows, but the constraints need 10: line 3, `Triplet(9, 5, 2)`" in report
    assert "count from 0" in report
    declared = dclk.ExpertLoss(dclk.compile(TEXT, 3, 12))
    assert "13 rows, but the constraints declare 12" in refusal(declared, torch.ones(13, 3))
    batch = expert.batch([0])
    assert "10 rows, but the batch has 2 points" in refusal(expert, torch.ones(10, 3), batch)
    assert "on these circuits" in refusal(declared, torch.ones(2, 3), batch)


def test_other_wrong_calls(circuits):
    expert, S = dclk.ExpertLoss(circuits), torch.ones(10, 3)
    assert "either S or logits=" in refusal(expert)
    assert "either S or logits=" in refusal(expert, S, logits=S)
    assert "not ndarray" in refusal(expert, S.numpy())
    assert "torch.int64" in refusal(expert, S.long())
    assert "not 0" in refusal(expert.batches, 0)
    assert "no statement 5 among 5" in refusal(expert.batch, [5])
    assert "'total'" in refusal(dclk.ExpertLoss, circuits, "total")
    assert "'cuda'" in refusal(dclk.ExpertLoss, circuits, backend="cuda")
    assert "dclk.load" in refusal(dclk.ExpertLoss, "rules.dclkc")
    assert "label 3, but clusters are numbered 0 to 2" in refusal(circuits.satisfied, [3] * 10)
    assert "labels has 2 rows" in refusal(circuits.satisfied, [0, 1])
    assert "shape (10, 3)" in refusal(circuits.satisfied, S)


def test_it_is_a_module_without_state(circuits):
    expert, S = dclk.ExpertLoss(circuits), normal(10, 3).softmax(1)
    with torch.inference_mode():
        expected = expert(S).item()
    model = torch.nn.Sequential(expert).half().to("cpu")
    assert not model.state_dict()
    assert not list(model.buffers())  # which is what DDP broadcasts
    torch.save(model, stored := io.BytesIO())
    stored.seek(0)
    for twin in (model, copy.deepcopy(model), torch.load(stored, weights_only=False)):
        assert loss_and_gradient(twin, S)[0] == expected


def test_tables_follow_the_input_to_another_device(circuits):
    expert = dclk.ExpertLoss(circuits).to("meta")
    S = torch.ones(2, 10, 3, device="meta", requires_grad=True)
    expert(S).sum().backward()
    assert (expert.backend_for(S), S.grad.device.type, S.grad.shape) == ("torch", "meta", S.shape)


def test_threads_repeat_exactly_and_agree_with_one_thread():
    rows = np.random.default_rng(0).integers(0, 50, (60_000, 2)) + np.array([0, 50])
    pairs = dclk.from_pairs(rows[:20_000], rows[20_000:], 10)
    triplets = "\n".join(f"Triplet({a}, {b}, {(a + 1) % 50})" for a, b in rows[:3000])
    circuits = pairs + dclk.compile(triplets, 10, check=False)
    expert = dclk.ExpertLoss(circuits, "none")
    S = normal(100, 10).softmax(1)
    before = torch.get_num_threads()
    try:
        torch.set_num_threads(1)
        alone = loss_and_gradient(expert, S)
        torch.set_num_threads(3)
        with ThreadPoolExecutor(3) as callers:
            runs = list(callers.map(lambda _: loss_and_gradient(expert, S), range(4)))
    finally:
        torch.set_num_threads(before)
    for losses, gradient in runs:
        assert torch.equal(losses, alone[0])
        assert torch.equal(gradient, runs[0][1])
    assert not torch.equal(runs[0][1], alone[1])  # the sum was split, so it rounded differently
    torch.testing.assert_close(runs[0][1], alone[1], rtol=1e-9, atol=1e-9)


def test_a_second_derivative_is_refused_not_left_out(circuits):
    z = normal(10, 3).requires_grad_()
    expert = dclk.ExpertLoss(circuits)
    (gradient,) = torch.autograd.grad(expert(z.softmax(1)), z, create_graph=True)
    torch.testing.assert_close(gradient, loss_and_gradient(expert, z, logits=True)[1])
    assert "first derivatives only" in refusal(gradient.square().sum().backward)


@pytest.mark.parametrize("reduction", ["sum", "none"])
def test_a_grad_scaler_sees_its_overflow(reduction):
    def gradient(weight, factor):
        expert = dclk.ExpertLoss(dclk.compile(f"In(0, 0) weight {weight}", 2), reduction)
        z = torch.zeros(1, 2, dtype=torch.float16, requires_grad=True)
        (factor * expert(logits=z)).sum().backward()
        return z.grad[0, 1].item()

    assert gradient(30, 1024) == 15 * 1024
    assert gradient(30, 65536) == math.inf
    assert gradient(1e6, 1) == 65504
