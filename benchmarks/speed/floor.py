"""The least that any loss must do: read its statements' rows, and add to their gradients."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

import dclk
from dclk_runtime.backends.cpu.numba_teams import in_team
from dclk_runtime.backends.cpu.numba_vectors import LANES, load_some, pointer, prefetch, store_some
from dclk_runtime.backends.numba_support import Floats, Ints, inner, kernel
from dclk_runtime.backends.threads import run_parts

_AHEAD = 16  # rows
_ROWS_PER_PART = 5_000


@kernel
def _move(start: int, size: int, first: int, last: int, x: Floats, rows: Ints, out: Floats) -> None:
    in_team(start, size, first, last, _move_part, (x, rows, out))


@inner
def _move_part(part: int, arguments: tuple[Floats, Ints, Floats]) -> None:
    x, rows, out = arguments
    rows = rows[part * _ROWS_PER_PART : (part + 1) * _ROWS_PER_PART]
    k = x.shape[1]
    given = pointer(x)
    result = pointer(out)
    for at in range(len(rows)):
        coming = rows[min(at + _AHEAD, len(rows) - 1)] * k
        for j in range(0, k + LANES - 1, LANES):
            prefetch(given, coming + min(j, k - 1))
            prefetch(result, coming + min(j, k - 1))
        for j in range(0, k, LANES):
            entry = rows[at] * k + j
            total = load_some(given, entry, k - j) + load_some(result, entry, k - j)
            store_some(result, entry, k - j, total)


class _Moved(torch.autograd.Function):
    """Threads add to one gradient and may lose each other's sums, which only lowers the floor."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, rows: Ints) -> Tensor:
        ctx.given = x.detach(), rows
        return x.new_zeros(())

    @staticmethod
    def backward(ctx: Any, *_: Tensor) -> tuple[Tensor, None]:
        x, rows = ctx.given
        out = torch.zeros_like(x)
        if not x.is_cpu:
            return out.index_add_(0, rows, x.index_select(0, rows)), None
        run_parts(_move, -(-len(rows) // _ROWS_PER_PART), x.numpy(), rows, out.numpy())
        return out, None


def floor_loss(circuits: dclk.Circuits, device: torch.device) -> Callable[[Tensor], Tensor]:
    rows = circuits.rows if device.type == "cpu" else torch.tensor(circuits.rows, device=device)
    apply: Callable[..., Tensor] = _Moved.apply
    return lambda x: apply(x, rows)
