"""`Rule`, against the same statements written out with their points."""

import copy
import itertools
import math
import pickle
import re
import warnings

import numpy as np
import pytest
import torch

import dclk
from conftest import HAS_TRITON
from dclk_compiler.rules import Template
from dclk_runtime.backends import patterns
from helpers import loss_and_gradient, normal, refusal

IMPLICATION = "Together(a, b) implies Apart(a, c)"


def written_out(rule, rows, k, endings=None):
    lines = []
    for row, ending in zip(rows, endings or [""] * len(rows), strict=True):
        point = dict(zip(rule.variables, row, strict=True))
        lines.append(re.sub(r"\b[a-z]\b", lambda m: str(point[m[0]]), rule.text) + ending)  # noqa: B023
    with warnings.catch_warnings(action="ignore"):  # some always hold
        return dclk.ExpertLoss(dclk.compile("\n".join(lines), k, check=False), rule.reduction)


def called(rule, rows, device, **others):
    index = torch.as_tensor(rows, device=device)
    return lambda S=None, logits=None: rule(S, index, logits=logits, **others)


@pytest.mark.parametrize(
    ("text", "reduction"),
    [
        ("Together(a, b) implies Together(a, c)", "none"),
        ("Triplet(c, a, b) weight 2 confidence 0.9", "mean"),
        ("span(2) {a, b, c} iff In(b, 1)", "sum"),
    ],
)
def test_every_way_to_repeat_a_point_is_exact(text, reduction, backend, device):
    rule, rows = dclk.Rule(text, reduction, backend), list(itertools.product([4, 0, 2], repeat=3))
    rows = [*rows, *rows[:9]]  # past the end of a block
    z = normal(2, 6, 3) * torch.tensor([1, 900])[:, None, None]
    z[:, 5] = math.nan  # no statement reads it
    for x, logits in [(z, True), (z[0].exp(), False)]:
        got = loss_and_gradient(called(rule, rows, device), x, logits=logits, device=device)
        wanted = loss_and_gradient(written_out(rule, rows, 3), x, logits=logits)
        torch.testing.assert_close(got, wanted, rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("learned", [False, True])
def test_a_row_that_can_never_hold_may_be_soft_or_without_weight(learned, backend, device):
    rule = dclk.Rule("Apart(a, b)", "none", backend)
    z, rows = normal(3, 2), [[0, 1], [2, 2], [2, 2]]
    weight = torch.tensor([1.0, 0, 1], requires_grad=learned)
    loss = called(rule, rows, device, weight=weight, confidence=[1, 1, 0.75])
    losses, gradient = loss_and_gradient(loss, z, logits=True, device=device)
    assert losses[1:].tolist() == pytest.approx([0, math.log(4)])
    assert gradient[:2].all()
    assert not gradient[2].any()


def test_weights_and_confidences_for_each_row(backend, device):
    rule, rows = dclk.Rule(IMPLICATION, "none", backend), [[0, 1, 2], [3, 3, 1], [2, 0, 3]]
    weight, confidence, z = torch.tensor([2.0, 0.5, 3.0]), [0.75, 1, 0.625], normal(4, 3)
    endings = [f" weight {w} confidence {p}" for w, p in zip(weight, confidence, strict=True)]
    wanted = loss_and_gradient(written_out(rule, rows, 3, endings), z, logits=True)
    for given in (weight, weight.bfloat16(), weight.clone().requires_grad_()):
        loss = called(rule, rows, device, weight=given, confidence=confidence)
        torch.testing.assert_close(loss_and_gradient(loss, z, logits=True, device=device), wanted)
    torch.testing.assert_close(given.grad, wanted[0].float() / weight)


def test_numbers_replace_the_texts_own():
    z, rows = normal(3, 4), [[0, 1], [1, 2]]
    plain, marked = dclk.Rule("Apart(a, b)"), dclk.Rule("Apart(a, b) weight 3 confidence 0.6")
    assert plain(z.exp(), rows, weight=3, confidence=0.6) == marked(z.exp(), rows)
    assert plain(z.exp(), rows) != marked(z.exp(), rows)
    assert marked(z.exp(), rows, weight=1, confidence=1) == plain(z.exp(), np.array(rows, "u8"))


def test_it_compiles_once_for_each_k_and_pattern(monkeypatch):
    seen, compile_rows = [], Template.compile
    monkeypatch.setattr(
        Template, "compile", lambda *given: seen.append(given[1:]) or compile_rows(*given)
    )
    rule = dclk.Rule("Together(a, b)")
    for k, rows in [(2, [[0, 1]]), (2, [[3, 2], [1, 1]]), (5, [[1, 0]]), (2, [[2, 2], [0, 3]])]:
        assert rule(torch.ones(4, k), rows).item() == pytest.approx(math.log(k))
    assert seen == [(2, [[0, 1]]), (2, [[0, 0]]), (5, [[0, 1]])]


@pytest.mark.skipif(not HAS_TRITON, reason="Triton is built for Linux only")
def test_triton_takes_a_repeat_among_seven_variables_for_a_fault():
    rule = dclk.Rule("Together(a, b) and Together(c, d) and Together(e, f, g)", "none", "numba")
    rows, S = [[0, 0, 1, 2, 3, 4, 5], [0, 1, 2, 2, 3, 4, 5], list(range(7))], torch.ones(7, 2)
    assert rule(S, rows[:1]).item() == pytest.approx(math.log(8))  # the CPU now knows one pattern
    rule.backend = "triton"
    losses = rule(S.cuda() if torch.cuda.is_available() else S, rows)
    assert losses.tolist() == pytest.approx([math.nan, math.nan, math.log(16)], nan_ok=True)


def test_the_callers_points_can_still_be_resized():
    points = torch.tensor([[0, 1]])
    dclk.Rule("Apart(a, b)")(torch.ones(2, 2), points)
    assert points.resize_(50, 2).shape == (50, 2)


@pytest.mark.parametrize("backend", ["numba", "torch"])
def test_large_atoms_and_size(backend):
    names = [f"p{i}" for i in range(40)]
    rows, z = np.array([np.arange(40), np.arange(40) % 35 + 3]), normal(41, 3)
    for text in ("span(2) {%s}", "not Together({%s})", "size(5..15) {%s}"):
        rule = dclk.Rule(text % ", ".join(names), "none", backend)
        lines = "\n".join(text % ", ".join(map(str, row)) for row in rows)
        expert = dclk.ExpertLoss(dclk.compile(lines, 3, check=False), "none")
        got = loss_and_gradient(called(rule, rows, "cpu"), z, logits=True)
        torch.testing.assert_close(got, loss_and_gradient(expert, z, logits=True))


@pytest.mark.parametrize(("reduction", "shape"), [("sum", ()), ("mean", ()), ("none", (0,))])
def test_no_rows_give_a_differentiable_zero(reduction, shape, backend, device):
    rule = called(dclk.Rule("Apart(a, b)", reduction, backend), [], device)
    loss, gradient = loss_and_gradient(rule, torch.ones(2, 2), device=device)
    assert (loss.shape, loss.sum(), gradient.any()) == (shape, 0, False)


def test_it_is_a_module_that_copies_and_pickles():
    rule, S = dclk.Rule("In(a, 1)"), torch.tensor([[1.0, 3.0]])
    assert rule(S, torch.tensor([0])).item() == pytest.approx(math.log(4 / 3))
    assert (rule.variables, rule.state_dict(), list(rule.buffers())) == (("a",), {}, [])
    for twin in (copy.deepcopy(rule), pickle.loads(pickle.dumps(rule))):
        assert twin(S, [[0]]) == rule(S, [[0]])


FAULTS = [
    ({"points": [[0, 1, 2], [0, 1, 3]]}, "points[1] is [0, 1, 3], but S has 3 rows"),
    ({"points": [[0, 1, 2], [0, -1, -1]]}, "points[1] is [0, -1, -1]"),
    ({"points": [[0, 1, 2], [1, 1, 1]]}, "[1, 1, 1], for which the rule can never hold"),
    ({"weight": [1, -2]}, "finite and at least 0, not -2"),
    ({"weight": torch.tensor([1, math.nan], requires_grad=True)}, "at least 0, not nan"),
    ({"confidence": [1, 0.5]}, "above 0.5 and at most 1, not 0.5"),
]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, inside Triton's interpreter
@pytest.mark.parametrize(("given", "words"), FAULTS)
def test_a_faulty_row_never_gives_a_number(given, words, backend, device):
    rule, S = dclk.Rule(IMPLICATION, "none", backend), torch.ones(3, 2, device=device)
    given = {"points": [[0, 1, 2]] * 2, **given}
    if backend == "triton":  # which does not look at the values
        assert rule(S, **given).isnan().tolist() == [False, True]
    else:
        assert words in refusal(rule, S, **given)


def test_wrong_calls(monkeypatch):
    rule, S, rows = dclk.Rule(IMPLICATION), torch.ones(3, 2), [[0, 1, 2]]
    assert "(m, 3), with the columns a, b, c, but it has shape (1, 2)" in refusal(rule, S, [[0, 1]])
    assert "it is missing" in refusal(rule, S)
    assert "write points= by name" in refusal(rule, rows, logits=S)
    assert "not values of type torch.float32" in refusal(rule, S, torch.ones(1, 3))
    assert "must be a tensor, or an array" in refusal(rule, S, [[0, 1, 2], [0]])
    assert "weight has shape (2,), but points has 1 row" in refusal(rule, S, rows, weight=[1, 2])
    learned = torch.ones(1, requires_grad=True)
    assert "confidence.detach()" in refusal(rule, S, rows, confidence=learned)
    assert "S has shape (2,)" in refusal(rule, S[0], rows)
    assert "row 0 of S is all zero" in refusal(rule, 0 * S, rows)
    assert "can never hold with 2 clusters" in refusal(dclk.Rule("Apart(a, b, c)"), S, rows)
    assert "not a row number" in refusal(dclk.Rule, "Together(a, 3)")
    monkeypatch.setattr(patterns, "MAX_PATTERNS", 2)
    assert "over 2 different ways" in refusal(rule, S, [[0, 0, 1], [0, 1, 1]])


def test_every_pattern_is_listed_once():
    rows = np.array(list(itertools.product(range(4), repeat=4)))
    listed = patterns.every_pattern(4).tolist()
    assert len(listed) == 15  # the ways to part four things
    assert listed[0] == [0, 1, 2, 3]
    assert sorted(listed) == patterns.patterns_in(rows).tolist()
