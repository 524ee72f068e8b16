"""Launches the CUDA kernels: two forward and one backward, however many shapes there are."""

from contextlib import AbstractContextManager, nullcontext
from functools import cache

import torch
import triton
from torch import Tensor

from dclk_runtime.backends import triton_kernels as kernels
from dclk_runtime.backends.job import LOG_FLOOR, LOG_ZERO, Job
from dclk_runtime.batches import to_device

_MAX_SCRATCH_BYTES = 2**28
_MAX_PROGRAMS = 4096  # about the number that the largest cards keep resident
_TILE = 1024  # elements for each program of the two row-wise kernels


def score(job: Job, gradient: bool, scales: Tensor | None) -> tuple[Tensor, Tensor]:
    batch, library, x, device = job.batch, job.batch.library, job.x, job.x.device
    heads, n_rows, k = x.shape
    n_points = len(batch.used)
    constants = _constants(job.limits.tiny, job.limits.max, device)
    logs = x.new_empty((heads, n_points, k), dtype=torch.float64)
    losses = logs.new_empty(heads, len(batch))
    summed = torch.zeros_like(logs) if gradient else logs.new_empty(0, 0, 0)
    blocks = batch.derived(
        ("blocks", device), lambda: to_device(batch.blocks(kernels.LANES), device)
    )
    if not len(blocks):
        return losses, summed

    columns = triton.next_power_of_2(k)
    tile_rows = max(1, _TILE // columns)
    per_program = 2 * batch.most_values * kernels.LANES
    n_tasks = heads * len(blocks)
    n_programs = max(1, min(n_tasks, _MAX_PROGRAMS, _MAX_SCRATCH_BYTES // (8 * per_program)))
    with _current(device):
        kernels.normalise[(triton.cdiv(heads * n_points, tile_rows),)](
            *(x, batch.on(device, job.rows), constants, logs, n_rows, n_points, heads * n_points),
            *(k, job.logits, tile_rows, columns),
        )
        kernels.run_blocks[(n_programs,)](
            *(logs, library.on(device, "code"), library.on(device, "programs"), blocks),
            *(batch.on(device, name) for name in ("slots", "starts", "places")),
            *(batch.on(device, "weights"), batch.on(device, "confidences")),
            *(losses if scales is None else scales.contiguous(), constants),
            *(logs.new_empty(n_programs * per_program), losses, summed),
            *(len(blocks), n_tasks, n_points, len(batch), batch.most_values),
            *(k, gradient, scales is not None, kernels.LANES),
            num_warps=kernels.WARPS,
        )
    if x.is_cpu and len(bad := logs[..., 0].isnan().nonzero()):
        raise job.bad_row(*bad[0].tolist())
    return losses, summed


def spread(job: Job, summed: Tensor, scales: Tensor) -> Tensor:
    x, device = job.x, job.x.device
    constants = _constants(job.limits.tiny, job.limits.max, device)
    out = torch.zeros_like(x)
    with _current(device):
        kernels.spread[(triton.cdiv(summed.numel(), _TILE),)](
            *(x, job.batch.on(device, job.rows), constants, summed, scales.contiguous(), out),
            *(x.shape[1], summed.shape[1], summed.numel(), x.shape[2], job.logits, _TILE),
        )
    return out


@cache
def _constants(tiny: float, largest: float, device: torch.device) -> Tensor:
    return torch.tensor([tiny, largest, LOG_FLOOR, LOG_ZERO], dtype=torch.float64, device=device)


def _current(device: torch.device) -> AbstractContextManager[object]:
    """Triton launches on the current device, not on its arguments'."""
    return torch.cuda.device(device) if device.type == "cuda" else nullcontext()
