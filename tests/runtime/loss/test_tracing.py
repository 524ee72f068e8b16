"""Steps that hold a loss, under `torch.compile` and in a CUDA graph."""

import gc
import shutil
import weakref

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend

import dclk
from helpers import loss_and_gradient, normal, refusal

TEXT = "\n".join(f"Apart({i}, {i + 1})\nTriplet({i}, {i + 2}, {i + 5})" for i in range(20))


@pytest.fixture(autouse=True)
def fresh():
    torch.compiler.reset()


@pytest.mark.parametrize(
    ("reduction", "dtype"), [("mean", torch.float64), ("none", torch.bfloat16)]
)
def test_a_step_is_one_graph(reduction, dtype):
    expert = dclk.ExpertLoss(dclk.compile(TEXT + "\nspan(2) {0..39}", 3), reduction)

    def step(logits):
        return 3 * expert(logits=2 * logits.transpose(0, 1))

    z, compiled = (
        normal(40, 2, 3).to(dtype),
        torch.compile(step, backend="aot_eager", fullgraph=True),
    )
    torch.testing.assert_close(loss_and_gradient(compiled, z), loss_and_gradient(step, z))
    assert "logits has 9 rows, but the constraints need 40" in refusal(compiled, z[:9])


def test_a_hook_that_copies_saved_tensors_is_named():
    expert = torch.compile(dclk.ExpertLoss(dclk.compile(TEXT, 3)), backend="aot_eager")
    with torch.autograd.graph.saved_tensors_hooks(torch.clone, lambda saved: saved):
        loss = expert(logits=normal(40, 3).requires_grad_())
    assert "hooks that copy saved tensors" in refusal(loss.backward)


def test_new_batches_and_rows_compile_nothing_new(monkeypatch):
    # Inductor would first build and load a trial program for each set of vector instructions.
    monkeypatch.setattr("torch._inductor.config.cpp.vec_isa_ok", False)
    monkeypatch.setattr("torch._inductor.config.cpp_cache_precompile_headers", False)
    expert, rule = dclk.ExpertLoss(dclk.compile(TEXT, 3), "none"), dclk.Rule("Triplet(a, b, c)")

    def step(z, batch, points):
        return expert(logits=z, batch=batch), rule(logits=z, points=points, confidence=0.9)

    counter = CompileCounterWithBackend("inductor" if shutil.which("g++") else "aot_eager")
    compiled = torch.compile(step, backend=counter, fullgraph=True, dynamic=True)
    tables = []
    for count in (10, 13, 17, 22):
        z, points = normal(count, 3).requires_grad_(), torch.randint(count, (count + 20, 3))
        results = []
        for run in (compiled, step):
            batch = expert.select(range(count))
            tables.append(weakref.ref(batch.tables))
            losses = run(z, batch, points)
            del batch  # the backward call needs its tables all the same
            results.append((*losses, torch.autograd.grad(losses[0].sum() + losses[1], z)[0]))
            results[-1] = [value.detach() for value in results[-1]]
            del losses
        torch.testing.assert_close(*results)
    assert counter.frame_count == 1
    gc.collect()
    assert [each() is None for each in tables] == [True] * 8


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
@pytest.mark.parametrize("reduction", ["sum", "none"])
def test_a_cuda_graph_replays_a_step(reduction):
    expert, rule = dclk.ExpertLoss(dclk.compile(TEXT, 3), reduction), dclk.Rule("Triplet(a, b, c)")
    z, points = normal(40, 3).cuda().requires_grad_(), torch.randint(40, (99, 3), device="cuda")

    def step():
        loss = expert(logits=z).sum() + rule(logits=z, points=points)
        return loss.detach(), torch.autograd.grad(loss, z)[0]

    with torch.cuda.stream(torch.cuda.Stream()):
        step()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        replayed = step()
    z.detach().normal_()
    points.random_(40)
    graph.replay()
    torch.testing.assert_close(replayed, step())
