"""The least that any loss must do: read its statements' rows, and add to their gradients."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

import dclk
from dclk_runtime.backends.jit.control import loop
from dclk_runtime.backends.jit.kernels import Kernel, Task
from dclk_runtime.backends.jit.memory import INDEX, SINGLE
from dclk_runtime.backends.jit.records import Array, Number, Record
from dclk_runtime.backends.jit.values import WHOLE, first_lanes, minimum

_LANES = 16
_AHEAD = 16  # rows
_ROWS_PER_PART = 5_000


class _Arguments(Record):
    k = Number(WHOLE)
    count = Number(WHOLE)
    rows = Array(INDEX)
    x = Array(SINGLE)
    out = Array(SINGLE)


@Kernel
def _move(variant: None, task: Task, given: _Arguments) -> None:
    k = given.k
    first = task.number * _ROWS_PER_PART
    stop = minimum(first + _ROWS_PER_PART, given.count)
    for at in loop(first, stop):
        coming = given.rows[minimum(at + _AHEAD, stop - 1)] * k
        for j in loop(0, k + (_LANES - 1), _LANES):
            (given.x + coming + minimum(j, k - 1)).prefetch()
            (given.out + coming + minimum(j, k - 1)).prefetch()
        for j in loop(0, k, _LANES):
            entry = given.rows[at] * k + j
            mask = first_lanes(k - j, _LANES)
            total = (given.x + entry).load(_LANES, mask) + (given.out + entry).load(_LANES, mask)
            (given.out + entry).store(total, mask)


class _Moved(torch.autograd.Function):
    """Threads add to one gradient and may lose each other's sums, which only lowers the floor."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, rows: NDArray[np.int32] | Tensor) -> Tensor:
        ctx.given = x.detach(), rows
        return x.new_zeros(())

    @staticmethod
    def backward(ctx: Any, *_: Tensor) -> tuple[Tensor, None]:
        x, rows = ctx.given
        out = torch.zeros_like(x)
        if not x.is_cpu:
            return out.index_add_(0, rows, x.index_select(0, rows)), None
        parts = -(-len(rows) // _ROWS_PER_PART)
        arguments = _Arguments.pack(x.shape[1], len(rows), rows, x.numpy(), out.numpy())
        _move(None, parts, min(parts, torch.get_num_threads()), arguments)
        return out, None


def floor_loss(circuits: dclk.Circuits, device: torch.device) -> Callable[[Tensor], Tensor]:
    rows = circuits.rows if device.type == "cpu" else torch.tensor(circuits.rows, device=device)
    apply: Callable[..., Tensor] = _Moved.apply
    return lambda x: apply(x, rows)
