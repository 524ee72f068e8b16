"""Every kind of statement on a second device: the CPU's values, and no wait for the host."""

import itertools
import math
from contextlib import contextmanager

import pytest
import torch
from every_kind import ROWS, every_kind

import dclk
from conftest import HAS_TRITON
from dclk_runtime.circuits.shapes import Form
from helpers import normal, refusal

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, in the interpreter
needs_triton = pytest.mark.skipif(not HAS_TRITON, reason="Triton is built for Linux only")

NAMES = ", ".join(f"p{i}" for i in range(34))


class RealCard:
    device = torch.device("cuda")
    uploads = ()

    @contextmanager
    def no_waits(self):
        torch.cuda.set_sync_debug_mode("error")
        try:
            yield
        finally:
            torch.cuda.set_sync_debug_mode("default")


@pytest.fixture(params=["torch", pytest.param("triton", marks=needs_triton)])
def backend(request):
    return request.param


@pytest.fixture
def second(request, backend, monkeypatch):
    """A card if there is one. On the stand-in, Triton's launches are watched for races."""
    if torch.cuda.is_available():
        return RealCard()
    if backend == "triton":
        from watched_launches import watch_launches

        watch_launches(monkeypatch)
    return request.getfixturevalue("card")


@pytest.fixture(scope="module")
def circuits():
    return every_kind()


def step(loss, x, upstream):
    leaf = x.detach().requires_grad_()
    losses = loss(leaf)
    return losses.detach(), torch.autograd.grad(losses, leaf, upstream)[0]


def assert_like_the_cpu(second, on_device, on_cpu, x):
    """Both losses take x. Returns the step on the device."""
    upstream = normal(on_cpu(x).shape, seed=1)
    given = x.to(second.device), upstream.to(second.device)
    with second.no_waits():
        got = step(on_device, *given)
    wanted = step(on_cpu, x, upstream)
    torch.testing.assert_close([part.cpu() for part in got], wanted, rtol=1e-9, atol=1e-9)
    return lambda: step(on_device, *given)


def test_every_form_is_among_the_statements(circuits):
    assert {type(shape.form) for shape in circuits.shapes} == set(Form.__args__)
    assert len(circuits.joint) == 2


def test_every_kind_of_statement(circuits, backend, second):
    here, there = (dclk.ExpertLoss(circuits, "none", name) for name in ("numba", backend))
    z = normal(2, ROWS, 3) + torch.tensor([[4, 0, 0], [0, 0, 0]])[:, None]
    z[1, :40] *= 1000
    again = assert_like_the_cpu(second, lambda z: there(logits=z), lambda z: here(logits=z), z)
    if backend == "torch":  # Triton's tables are kept in the same way, and its interpreter is slow
        sent = len(second.uploads)
        again()
        assert len(second.uploads) == sent  # so a CUDA graph can hold the step


@pytest.mark.skipif(torch.cuda.is_available(), reason="the interpreter is not in use")
@pytest.mark.parametrize("backend", [pytest.param("triton", marks=needs_triton)])
def test_a_missing_barrier_would_be_found(backend, second, monkeypatch):
    from triton.runtime import interpreter

    monkeypatch.setattr(interpreter.interpreter_builder, "create_barrier", lambda: None)
    expert = dclk.ExpertLoss(dclk.compile("not Together(all)", 2, 40), backend=backend)
    with pytest.raises(interpreter.InterpreterError, match="it needs a barrier"):
        expert(torch.ones(40, 2, device=second.device))


def test_a_batch_of_probabilities(circuits, backend, second):
    here, there = (dclk.ExpertLoss(circuits, "mean", name) for name in ("numba", backend))
    own, other = (expert.batch([10, 4, 0, 7, 4]) for expert in (here, there))
    S = (normal(len(own.points), 3) + torch.tensor([4, 0, 0])).exp()
    assert_like_the_cpu(second, lambda S: there(S, other), lambda S: here(S, own), S)


def test_a_bad_row_gives_nan_to_the_statements_that_name_it(circuits, backend, second):
    z = normal(ROWS, 3)
    z[[36, 42]] = math.nan
    with torch.no_grad():
        losses = dclk.ExpertLoss(circuits, "none", backend)(logits=z.to(second.device))
    assert losses.isnan().cpu().nonzero().ravel().tolist() == [1, 2, 6, 8, 9, 10, 11, 12]


@pytest.mark.parametrize(
    ("text", "reduction"),
    [
        ("Triplet(a, b, c) confidence 0.9", "mean"),
        ("size(1..2) {a, b, c} confidence 0.9", "none"),
        (f"span(2) {{{NAMES}}}", "sum"),
    ],
    ids=["program", "tally", "closed form"],
)
def test_a_rule_whose_tensors_are_on_the_device(text, reduction, backend, second):
    """Short rows repeat their points in every way, and those of the closed form in some."""
    here, there = (dclk.Rule(text, reduction, name) for name in ("numba", backend))
    if len(here.variables) == 3:
        points = torch.tensor(list(itertools.product([4, 0, 2], repeat=3)))
    else:
        points = torch.arange(34) + torch.arange(3)[:, None]
        points[1] %= 20
        points[2] = 7
    weight = torch.linspace(0, 2, len(points)).roll(1)
    sent = {"points": points.to(second.device), "weight": weight.to(second.device)}
    S = normal(2, 38, 3).exp()
    S[:, 37] = math.nan  # no statement reads it
    assert_like_the_cpu(
        second, lambda S: there(S, **sent), lambda S: here(S, points, weight=weight), S
    )


@pytest.mark.parametrize(
    ("text", "backend"),
    [
        ("Together(a, b, c) implies Together(d, e, f, g)", "torch"),
        (f"not Together({{{NAMES}}})", "torch"),
        pytest.param("size(1..4) {a, b, c, d, e, f, g}", "triton", marks=needs_triton),
    ],
    ids=["program", "plan", "tally"],
)
def test_a_wide_rule_may_repeat_a_point(text, backend, second):
    """The host looks at the rows, which is no wait if they are given there."""
    here, there = (dclk.Rule(text, "none", name) for name in ("numba", backend))
    points = torch.arange(len(here.variables)).repeat(2, 1)
    points[1, 0] = 4
    S = normal(34, 3).exp()
    assert_like_the_cpu(second, lambda S: there(S, points), lambda S: here(S, points), S)
    found = there(S.to(second.device), points.to(second.device))
    torch.testing.assert_close(found.cpu(), here(S, points))


@pytest.mark.parametrize("backend", ["torch"])
def test_a_rule_of_many_shapes_is_laid_out_by_the_host(backend, second):
    """Or each row would be scored once for each shape."""
    rule = dclk.Rule("Together(a, b) and Together(b, c) implies Apart(d, e)", backend=backend)
    S = torch.ones(4, 2, device=second.device)
    assert "has 4 rows" in refusal(rule, S, torch.arange(5, device=second.device)[None])


@pytest.mark.parametrize("text", ["Apart(a, b)", "size(2..2) {a, b} in 0"], ids=["pair", "tally"])
def test_a_faulty_row_of_a_rule_is_nan_there(text, backend, second):
    rule = dclk.Rule(text, "none", backend)
    points = torch.arange(len(rule.variables)).repeat(6, 1)
    points[1, 0], points[2, 0], points[3, 0] = -1, 40, 1
    given = {
        "points": points,
        "weight": torch.tensor([1, 1, 1, 1, -1, 1]),
        "confidence": torch.tensor([1, 1, 1, 1, 1, 0.5]),
    }
    given = {name: values.to(second.device) for name, values in given.items()}
    S = torch.ones(40, 3, device=second.device)
    with second.no_waits():
        losses = rule(S, **given)
        none = rule(S, given["points"][:0], weight=given["weight"][0])
    assert losses.isnan().tolist() == [False, *[True] * 5]
    assert none.shape == (0,)
