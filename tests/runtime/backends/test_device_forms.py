"""Plans and closed forms, as tensor operations and in Triton, against the CPU's kernels."""

import numpy as np
import pytest
import torch

import dclk
from conftest import HAS_TRITON
from dclk_runtime.backends.library import Library
from dclk_runtime.backends.portable.plans import stages
from dclk_runtime.backends.portable.plans.catalogue import Catalogue
from dclk_runtime.backends.statement_tables import stored_tables
from helpers import normal

needs_triton = pytest.mark.skipif(not HAS_TRITON, reason="Triton is built for Linux only")
both = pytest.mark.parametrize("backend", ["torch", pytest.param("triton", marks=needs_triton)])


def assert_like_the_cpu(circuits, z, backend, device, reduction="sum"):
    results = []
    for name, place in ((backend, device), ("numba", "cpu")):
        leaf = z.clone().requires_grad_()
        losses = dclk.ExpertLoss(circuits, reduction, name)(logits=leaf.to(place)).cpu()
        results.append((losses, *torch.autograd.grad(losses, leaf, normal(*losses.shape, seed=1))))
    (losses, gradient), (wanted, slopes) = results
    torch.testing.assert_close(losses, wanted, rtol=1e-11, atol=1e-11)
    torch.testing.assert_close(gradient, slopes, rtol=0, atol=1e-10)


def hard_rows(n, k):
    """Four heads: diffuse; one cluster; gaps of 1e4 in four clusters; the same with exact ties."""
    favourite = torch.nn.functional.one_hot(torch.arange(n) * 4 // n, k).double()
    one = 1e3 * (torch.arange(k) == 0)
    z = normal(n, k)
    return torch.stack([z, z + one, z + 1e4 * favourite, 9999.37 * favourite])


@pytest.mark.parametrize("text", ["not span(2) all", "span(2..3) all"])
def test_a_long_plan_keeps_its_accuracy(text):
    assert_like_the_cpu(dclk.compile(text, 6, 600), hard_rows(600, 6), "torch", "cpu")


@both
def test_closed_forms_of_many_pieces_and_terms_keep_their_accuracy(backend, device):
    text = "span(2) all\nTogether(all) weight 2\nIn(all, {0, 3, 4})\nIn({0..40}, 1)"
    circuits = dclk.compile(text, 12, 300, check=False)
    assert_like_the_cpu(circuits, hard_rows(300, 12)[2:], backend, device)


@pytest.fixture(scope="module")
def forest():
    """Joint groups: a star, whose leaves do not wait for each other, a cycle, and short chains."""
    star = [(0, leaf) for leaf in range(1, 6)]
    cycle = [(6, 7), (7, 8), (8, 9), (9, 6)]
    chains = [(first + step, first + step + 1) for first in range(10, 22, 3) for step in (0, 1)]
    return dclk.from_pairs(None, star + cycle + chains, 3, joint=True)


@both
def test_plans_in_several_chunks_and_bundles(forest, backend, device, monkeypatch):
    monkeypatch.setattr(stages, "MAX_VALUES", 130)
    monkeypatch.setattr(stages, "_LEAST_BUNDLE", 100)
    if backend == "triton":
        monkeypatch.setattr("dclk_runtime.backends.cuda.triton_backend.MAX_PROGRAMS", 1)
    assert_like_the_cpu(forest, hard_rows(22, 4)[1:3, :, :3], backend, device)


@needs_triton
def test_triton_gives_closed_forms_in_order_and_in_chunks(monkeypatch):
    monkeypatch.setattr("dclk_runtime.backends.cuda.triton_backend.MAX_SCRATCH_BYTES", 3000)
    monkeypatch.setattr(torch, "are_deterministic_algorithms_enabled", lambda: True)
    circuits = dclk.compile("\n".join(f"Together({{0..{n}}})" for n in range(40, 45)), 3)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    assert_like_the_cpu(circuits, normal(2, 45, 3), "triton", device, "none")


def test_calls_that_do_not_wait_for_each_other_share_a_stage(forest):
    tables = stored_tables(Library(forest), np.arange(len(forest)), None)

    def calls_in_stages(room):
        interpreter = stages.Interpreter(None, 1, room)
        (chunk,) = stages.lay_out(tables, tables.other_runs, torch.device("cpu"), interpreter)
        return chunk.stages[:, 1]

    assert calls_in_stages(1).tolist() == [1] * len(forest.joint.plans.calls)
    assert calls_in_stages(10**6).max() >= 8  # four of the star's leaves, and one of each chain


def test_sweeps_of_any_length_share_their_routines_and_have_few_levels():
    one, many = (
        Catalogue(dclk.compile("\n".join(f"not span(2) {{1..{n}}}" for n in sizes), 10))
        for sizes in ([100], range(100, 140, 8))
    )
    assert len(many.routines) == len(one.routines)
    assert max(len(routine.forward.ends) for routine in one.routines) < 20


@needs_triton
def test_groups_of_many_sizes_take_no_more_launches_than_one(monkeypatch):
    from dclk_runtime.backends.cuda import triton_rows

    launches = []
    monkeypatch.setattr("dclk_runtime.backends.choice.choose", lambda *_: "triton")
    monkeypatch.setattr(
        type(triton_rows.spread), "__getitem__", lambda *_: lambda *a, **_: launches.append(a)
    )
    forms = "Together(%s)", "span(2) %s", "In(%s, {0, 1})", "not Together(%s)"
    text = "\n".join(form % f"{{0..{n}}}" for form in forms for n in range(40, 60))
    z = torch.ones(5, 60, 4, device="meta", requires_grad=True)
    dclk.ExpertLoss(dclk.compile(text, 4, check=False))(logits=z).sum().backward()
    assert len(launches) == 2 + 3 * 3 + 1  # to normalise and spread; each closed form; the plans
