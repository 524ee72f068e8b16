"""Launches the CUDA kernels: two forward and one backward, however many shapes there are.

Nothing here reads a tensor's values, so the host never waits, and a CUDA graph can hold a step.
"""

from contextlib import AbstractContextManager, nullcontext
from functools import cache, partial

import numpy as np
import torch
import triton
from torch import Tensor

from dclk_runtime.backends.cuda import triton_kernels, triton_rows
from dclk_runtime.backends.job import LOG_FLOOR, LOG_ZERO, SAFE_SCORE, GpuTables, Job
from dclk_runtime.backends.library import Library
from dclk_runtime.backends.portable.rule_tables import RuleTables
from dclk_runtime.backends.schedules import PLACES, schedules_of
from dclk_runtime.backends.statement_tables import Tables
from dclk_runtime.devices import all_to_device, to_device
from dclk_runtime.ragged import places_within, ranges

LANES: int = triton_kernels.LANES.value
MAX_SCRATCH_BYTES = 2**28  # for the circuits' values, and as much again for ordered sums
MAX_PROGRAMS = 4096  # about the number that the largest cards keep resident
_TILE = 1024  # elements for each program of the row-wise kernels


def score(job: Job, each: bool, gradient: bool, scales: Tensor | None) -> tuple[Tensor, Tensor]:
    x = job.x
    library = job.tables.library
    resident = _resident(job)
    heads, _, k = x.shape
    n_points = len(resident.used)
    count = len(resident.places)
    losses = x.new_empty((heads, count), dtype=torch.float64)
    summed = losses.new_zeros(1, heads, n_points if gradient else 0, k)
    if not (n_blocks := len(resident.blocks) // 4):
        return losses, summed

    probs, logs = normalise(job)
    constants = _constants(job.limits.tiny, job.limits.max, x.device)
    tile = k, *row_tile(k)
    n_tasks = heads * n_blocks
    n_programs = max(
        1, min(n_tasks, MAX_PROGRAMS, MAX_SCRATCH_BYTES // (8 * LANES * resident.room))
    )
    ordered = gradient and torch.are_deterministic_algorithms_enabled()
    given = (
        *(
            probs,
            logs,
            constants,
            *library.derived(x.device, partial(_programs, library, x.device)),
        ),
        *(resident.slots, resident.blocks, resident.shapes, resident.places, resident.weights),
        *(resident.confidences, losses if scales is None else scales.contiguous()),
        *(logs.new_empty(n_programs * LANES * resident.room), losses),
    )

    def run(out: Tensor, keys: Tensor, first: int, last: int) -> None:
        triton_kernels.run_blocks[(min(n_programs, last - first),)](
            *(*given, out, keys, first, last, n_blocks, n_points, count, resident.room),
            *(resident.most_slots, k, gradient, scales is not None, ordered),
            num_warps=triton_kernels.WARPS,
        )

    with current(x.device):
        if not ordered:
            run(summed, resident.used, 0, n_tasks)
        else:  # atomic sums round by the order of arrival, so the parts are sorted and then added
            rows = LANES * resident.most_slots
            nowhere = heads * n_points
            chunk = max(1, MAX_SCRATCH_BYTES // (8 * rows * (k + 6)))  # 6 for keys and the sort
            parts = logs.new_empty(min(chunk, n_tasks) * rows, k)
            for first in range(0, n_tasks, chunk):
                last = min(first + chunk, n_tasks)
                keys = resident.used.new_full(((last - first) * rows,), nowhere)
                run(parts, keys, first, last)
                triton_rows.collect[(triton.cdiv(len(keys), tile[1]),)](
                    parts, *keys.sort(stable=True), summed, len(keys), nowhere, *tile
                )
    return losses if each else losses.sum(-1), summed


def normalise(job: Job) -> tuple[Tensor, Tensor]:
    """The points' distributions and their logarithms, (heads, points, k). A bad row is NaN."""
    x = job.x
    used = _resident(job).used
    heads, n_rows, k = x.shape
    constants = _constants(job.limits.tiny, job.limits.max, x.device)
    logs = x.new_empty((heads, len(used), k), dtype=torch.float64)
    probs = torch.empty_like(logs)
    rows, columns = row_tile(k)
    with current(x.device):
        triton_rows.normalise[(triton.cdiv(heads * len(used), rows),)](
            *(x, used, constants, probs, logs, n_rows, len(used), heads * len(used)),
            *(k, job.logits, rows, columns),
        )
    if x.is_cpu and job.resident is None and len(bad := logs[..., 0].isnan().nonzero()):
        raise job.bad_row(*bad[0].tolist())
    return probs, logs


def row_tile(width: int) -> tuple[int, int]:
    """The rows and the columns that a program takes, of rows of this width."""
    columns = triton.next_power_of_2(width)
    return max(1, _TILE // columns), columns


def spread(job: Job, summed: Tensor, scales: Tensor) -> Tensor:
    x = job.x
    used = _resident(job).used
    constants = _constants(job.limits.tiny, job.limits.max, x.device)
    out = torch.empty_like(x) if len(used) == x.shape[1] else torch.zeros_like(x)
    with current(x.device):
        triton_rows.spread[(triton.cdiv(summed.numel(), _TILE),)](
            *(x, used, constants, summed, scales, out),
            *(x.shape[1], len(used), summed.numel(), x.shape[2], job.logits, _TILE),
        )
    return out


def current(device: torch.device) -> AbstractContextManager[object]:
    """Triton launches on the current device, not on its arguments'."""
    return torch.cuda.device(device) if device.type == "cuda" else nullcontext()


def room_for(library: Library, shapes: slice | np.ndarray) -> int:
    """The most values that a lane holds for these shapes, in linear space or in logs."""
    needs = np.maximum(schedules_of(library).shapes[shapes, PLACES], 2 * library.n_values[shapes])
    return int(needs.max(initial=0))


def _resident(job: Job) -> GpuTables:
    device = job.x.device
    return job.resident or job.tables.derived(device, partial(_upload, job.tables, device))


def _upload(tables: Tables, device: torch.device) -> GpuTables:
    shapes, firsts, counts, starts, widths = tables.program_runs.T
    pieces = -(-counts // LANES)
    run = np.repeat(np.arange(len(pieces)), pieces)
    skipped = places_within(pieces) * LANES
    lengths = np.minimum(counts[run] - skipped, LANES)
    blocks = firsts[run] + skipped, lengths, starts[run] + skipped * widths[run], widths[run]
    shape_of = np.zeros(len(tables), np.int32)
    shape_of[ranges(firsts, counts)] = np.repeat(shapes, counts)
    arrays = tables.used, tables.slots, np.stack(blocks, axis=1), shape_of, tables.places
    used, slots, *others = all_to_device([*arrays, tables.weights, tables.confidences], device)
    most_slots = int(tables.library.programs[shapes, 2].max(initial=1))
    sent = GpuTables._make([used, slots, *others, room_for(tables.library, shapes), most_slots])
    if isinstance(tables, RuleTables):
        return GpuTables._make((sent._asdict() | tables.resident).values())
    return sent


def _programs(library: Library, device: torch.device) -> list[Tensor]:
    return all_to_device([library.code, library.programs, *schedules_of(library)], device)


@cache
def _constants(tiny: float, largest: float, device: torch.device) -> Tensor:
    return to_device(np.array([tiny, largest, LOG_FLOOR, LOG_ZERO, SAFE_SCORE]), device)
