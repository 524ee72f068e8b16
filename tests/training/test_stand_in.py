"""The stand-in device catches what it is meant to, or the tests that use it would prove nothing."""

import copy

import numpy as np
import pytest
import torch

from dclk_runtime.devices import move_tensor
from helpers import normal
from stand_in import DEVICE, StandIn

VALUES = normal(4, 4, dtype=torch.float32)
ROWS = torch.tensor([2, 0])

# Each takes a matrix and some of its rows' numbers, both on the device.
WAITING = {
    "item": lambda x, rows: x.sum().item(),
    "bool": lambda x, rows: bool(x.isfinite().all()),
    "float": lambda x, rows: float(x[0, 0]),
    "a slice's bound": lambda x, rows: x[: rows[0]],
    "cpu": lambda x, rows: x.cpu(),
    "tolist": lambda x, rows: x.tolist(),
    "copy_ to the host": lambda x, rows: torch.empty(4, 4).copy_(x),
    "equal": lambda x, rows: torch.equal(x, x),
    "nonzero": lambda x, rows: x.nonzero(),
    "where": lambda x, rows: torch.where(x > 0),
    "mask": lambda x, rows: x[x > 0],
    "mask, written": lambda x, rows: x.__setitem__(x > 9, x.new_ones(1)),
    "masked_select": lambda x, rows: x.masked_select(x > 0),
    "masked_fill by a tensor": lambda x, rows: x.masked_fill(x > 0, x[0, 0]),
    "unique": lambda x, rows: rows.unique(),
    "unique_consecutive": lambda x, rows: rows.unique_consecutive(),
    "bincount": lambda x, rows: rows.bincount(),
    "repeat_interleave": lambda x, rows: rows.repeat_interleave(rows),
    "solve": lambda x, rows: torch.linalg.solve(x, x),
    "prod's gradient": lambda x, rows: x.requires_grad_().prod().backward(),
    "to": lambda x, rows: VALUES.to(DEVICE),
    "pageable memory": lambda x, rows: VALUES.to(DEVICE, non_blocking=True),
    "pinned, but blocking": lambda x, rows: VALUES.pin_memory().to(DEVICE),
    "copy_ from the host": lambda x, rows: x.copy_(VALUES),
    "tensor": lambda x, rows: torch.tensor([1.0], device=DEVICE),
    "new_tensor": lambda x, rows: x.new_tensor(1.0),
    "rows on the CPU": lambda x, rows: x[ROWS],
    "rows in NumPy": lambda x, rows: x[np.array([1, 2])],
    "rows in a list": lambda x, rows: x[[1, 2]],
    "a number for some rows": lambda x, rows: x.__setitem__(rows, 0.0),
}
MIXING = {
    "add": lambda x, rows: x + VALUES,
    "matmul": lambda x, rows: VALUES @ x,
    "cat": lambda x, rows: torch.cat([x, VALUES]),
    "stack of numbers": lambda x, rows: torch.stack([x[0, 0], VALUES[0, 0]]),
    "index_select": lambda x, rows: x.index_select(0, ROWS),
    "rows of a CPU tensor": lambda x, rows: VALUES[rows],
    "index_put": lambda x, rows: x.__setitem__(rows, VALUES[:2]),
    "into a number on the CPU": lambda x, rows: torch.zeros(()).add_(x.sum()),
    "generator": lambda x, rows: x.uniform_(generator=torch.Generator()),
    "numpy": lambda x, rows: x.numpy(),
}


@pytest.mark.parametrize("name", WAITING)
def test_a_wait_is_recorded_with_its_place(card, name):
    x, rows = VALUES.to(DEVICE), ROWS.to(DEVICE)
    with pytest.raises(AssertionError, match=r"test_stand_in\.py:\d+"), card.no_waits():
        WAITING[name](x, rows)


@pytest.mark.parametrize("name", MIXING)
def test_the_cpu_is_refused_in_the_devices_work(card, name):
    with pytest.raises((RuntimeError, TypeError), match=r"device|numpy"):
        MIXING[name](VALUES.to(DEVICE), ROWS.to(DEVICE))


def test_a_step_has_the_cpus_values_and_no_wait():
    def step(network, device):
        x, rows = move_tensor(VALUES.clone(), device), move_tensor(ROWS, device)
        x[0] = 1.0
        x[x > 1] = 0.0
        x += torch.rand(4, generator=torch.Generator(device).manual_seed(0), device=device)
        repeated = rows.repeat_interleave(rows, output_size=2)
        (network(x)[repeated].unsqueeze_(0) * torch.tensor(2.0)).square().sum().backward()
        return network.weight.grad

    network = torch.nn.Linear(4, 2)
    with StandIn() as card:
        moved = copy.deepcopy(copy.deepcopy(network).to(DEVICE))
        with card.no_waits():
            gradient = step(moved, DEVICE)
        assert (gradient.device, len(card.uploads)) == (DEVICE, 2)
        gradient = gradient.cpu()
    assert torch.allclose(gradient, step(network, torch.device("cpu")))


def test_torch_is_left_as_it_was():
    before = torch.accelerator.current_accelerator(), torch.Generator
    with StandIn():
        torch.ones(2, device=DEVICE)
    assert (torch.accelerator.current_accelerator(), torch.Generator) == before


def test_a_callers_pinned_tensor_is_not_read_in_flight(card, monkeypatch):
    """The caller may refill it at once, as a loader does."""
    sources = []
    monkeypatch.setattr(card, "_note_copy", lambda source, *_: sources.append(source))
    pinned = ROWS.pin_memory()
    move_tensor(pinned, DEVICE)
    assert [source.data_ptr() == pinned.data_ptr() for source in sources] == [False]
