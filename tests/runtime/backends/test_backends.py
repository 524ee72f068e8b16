"""Choosing a back end, and what can be checked of the kernels without their hardware."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import dclk
from conftest import HAS_TRITON
from dclk_runtime.backends import choice
from dclk_runtime.backends.cpu import numba_backend
from dclk_runtime.backends.cpu.fused.scattered import programs
from helpers import loss_and_gradient, normal, refusal

needs_triton = pytest.mark.skipif(not HAS_TRITON, reason="Triton is built for Linux only")


@pytest.fixture
def expert():
    choice._check_backend.cache_clear()
    yield dclk.ExpertLoss(dclk.compile("Together(0, 1)", 2))
    choice._check_backend.cache_clear()


def test_auto_is_numba_on_the_cpu(expert):
    assert expert.backend_for(torch.ones(2, 2)) == "numba"


@pytest.mark.parametrize("fault", [lambda *_: 1 / 0, lambda job, *_: torch.zeros_like(job.x)])
def test_auto_falls_back_from_a_kernel_that_fails_or_is_wrong(expert, fault, monkeypatch):
    monkeypatch.setattr(numba_backend, "backward", fault)
    S = torch.tensor([[0.9, 0.1], [0.5, 0.5]])
    with pytest.warns(dclk.DclkWarning, match="numba back end failed its check"):
        assert expert.backend_for(S) == "torch"
    assert loss_and_gradient(expert, S)[1][1].tolist() == pytest.approx([-0.8, 0.8])


def test_a_named_back_end_refuses_the_wrong_device(expert, monkeypatch):
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    triton, numba = (dclk.ExpertLoss(expert.circuits, backend=name) for name in ("triton", "numba"))
    assert "runs on CUDA, and the input is on cpu" in refusal(triton, torch.ones(2, 2))
    assert "runs on the CPU" in refusal(numba, torch.ones(2, 2, device="meta"))


def test_new_shapes_compile_no_new_kernel():
    def run(text, k):
        loss_and_gradient(dclk.ExpertLoss(dclk.compile(text, k)), normal(30, k), logits=True)
        return len(programs.score_programs.compiled)

    many = "\n".join(f"Together({{0..{n}}}) or In(0, 1)" for n in range(1, 12))
    assert run("Triplet(0, 1, 2)", 2) == run(many, 21) > 0


@needs_triton
def test_triton_programs_reuse_their_scratch(monkeypatch):
    from dclk_runtime.backends.cuda import triton_backend

    monkeypatch.setattr(triton_backend, "MAX_PROGRAMS", 2)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    circuits = dclk.compile("Triplet(0, 1, 2)\nApart(1, 2)\n" * 70 + "In(0, 1)", 3)
    got, wanted = (
        loss_and_gradient(
            dclk.ExpertLoss(circuits, "none", name), normal(2, 3, 3).exp(), device=device
        )
        for name in ("triton", "torch")
    )
    torch.testing.assert_close(got, wanted, rtol=1e-12, atol=1e-12)


@needs_triton
def test_triton_passes_the_check_that_auto_makes():
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    got, wanted = (choice._probe(name, device, torch.float32) for name in ("triton", "torch"))
    torch.testing.assert_close(got, wanted, rtol=1e-6, atol=1e-6)


@needs_triton
def test_triton_sums_in_a_fixed_order_when_asked(monkeypatch):
    from dclk_runtime.backends.cuda import triton_backend

    device = "cuda" if torch.cuda.is_available() else "cpu"
    lines = (f"Triplet(0, 1, 2) weight {1.3**i}\nApart(1, 2) weight {i + 1}" for i in range(40))
    circuits = dclk.compile("\n".join([*lines, "In(0, 1)"]), 3)
    z = normal(2, 4, 3) * torch.tensor([1, 2000])[:, None, None]

    def run(backend, programs):
        monkeypatch.setattr(triton_backend, "MAX_PROGRAMS", programs)
        expert = dclk.ExpertLoss(circuits, "sum", backend)
        return loss_and_gradient(expert, z, logits=True, device=device)[1]

    wanted = run("torch", 1)
    if device == "cpu":  # on a card, two programs may well keep the order of one
        assert not torch.equal(run("triton", 1), run("triton", 2))
    torch.use_deterministic_algorithms(True)
    try:
        assert torch.equal(run("triton", 1), run("triton", 2))
        monkeypatch.setattr(triton_backend, "MAX_SCRATCH_BYTES", 15_000)  # two blocks at a time
        torch.testing.assert_close(run("triton", 3), wanted, rtol=1e-12, atol=1e-9)
    finally:
        torch.use_deterministic_algorithms(False)


@needs_triton
@pytest.mark.parametrize("ordered", [False, True])
def test_a_triton_step_reads_no_value_and_has_few_launches(ordered, monkeypatch):
    """Meta tensors have no values, so whatever would make a GPU's host wait raises."""
    from dclk_runtime.backends.cuda import triton_rows

    launches = []
    monkeypatch.setattr(choice, "choose", lambda *_: "triton")
    monkeypatch.setattr(torch, "are_deterministic_algorithms_enabled", lambda: ordered)
    monkeypatch.setattr(
        type(triton_rows.spread), "__getitem__", lambda *_: lambda *a, **_: launches.append(a)
    )
    text = "\n".join(f"Together({{0..{n}}})" for n in range(1, 30))
    expert, rule = dclk.ExpertLoss(dclk.compile(text, 3)), dclk.Rule("Triplet(a, b, c)")
    z = torch.ones(5, 10**5, 3, device="meta", requires_grad=True)
    batch, points = expert.select(range(10**5)), z.new_zeros(999, 3, dtype=torch.int64)
    for loss, count in [
        (lambda: expert(logits=z), 3),
        (lambda: expert(logits=z, batch=batch), 3),
        (lambda: rule(logits=z, points=points, weight=z.new_ones(999), confidence=0.9), 4),
    ]:
        launches.clear()
        loss().sum().backward()
        assert len(launches) == count + ordered


@needs_triton
def test_every_triton_kernel_compiles_for_ampere_and_hopper(tmp_path):
    """In a process of its own, since this one may have chosen the interpreter."""
    environment = {**os.environ, "TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    script = Path(__file__).with_name("compile_for_cards.py")
    command = [sys.executable, script]
    # A tile with a poor layout can keep LLVM busy for hours.
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert {"run_blocks:sm_80", "run_bundles:sm_90"} < set(done.stdout.split())
