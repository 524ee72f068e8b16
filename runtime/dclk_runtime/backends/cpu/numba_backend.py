"""Runs the CPU kernels, on as many threads as torch uses."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dclk_runtime.backends.cpu import numba_kernels, numba_spread
from dclk_runtime.backends.cpu.numba_vectors import LANES
from dclk_runtime.backends.job import Job
from dclk_runtime.backends.library import Library
from dclk_runtime.backends.numba_support import Floats
from dclk_runtime.backends.portable.tensor_math import log_probabilities
from dclk_runtime.backends.schedules import schedules_of
from dclk_runtime.backends.statement_tables import Tables
from dclk_runtime.backends.threads import run_parts

# Below these, waking a thread costs more than it saves.
_STEPS_PER_THREAD = 4_000
_ENTRIES_PER_THREAD = 30_000
# Threads that share a head each sum into their own copy of its gradient, so a run repeats exactly.
_MAX_COPY_BYTES = 2**29
_ENTRIES_PER_STEP = 8  # of a copy, that are cleared and added up in the time of one step
_NONE = np.zeros((0, 0))


def score(job: Job, each: bool, gradient: bool, scales: Tensor | None) -> tuple[Tensor, Tensor]:
    heads = len(job.x)
    losses = np.empty((heads, len(job.tables))) if each else _NONE
    factors = _NONE if scales is None else _array(scales)
    unused = _empty_like(job.x, (heads,))
    sums, summed = _run(job, gradient, factors, losses, unused, 1)
    return torch.from_numpy(losses if each else sums.sum(0)), summed


def spread(job: Job, summed: Tensor, scales: Tensor) -> Tensor:
    return spread_total(job, summed, scales.to(job.x.dtype), 1)


def total(job: Job, gradient: bool, divisor: int) -> tuple[Tensor, Tensor]:
    """`score` for an x of any number of axes, with the sums divided and ready to be returned.

    It spares a small call the tensor operations around `score`, which cost more than its kernels.
    """
    loss = _empty_like(job.x, job.x.shape[:-2])
    _, summed = _run(job, gradient, _NONE, _NONE, loss.reshape(-1), divisor)
    return torch.from_numpy(loss), summed


def spread_total(job: Job, summed: Tensor, scales: Tensor, divisor: int) -> Tensor:
    """`spread` for `total`."""
    given = _array(job.x)
    copies = summed.numpy()
    limits = job.limits
    x = given.reshape(-1, *given.shape[-2:])
    out = np.empty(given.shape, given.dtype)
    parts = (x.size // 4 + copies.size) // _ENTRIES_PER_THREAD
    parts = min(parts, torch.get_num_threads()) if parts > 1 else 1
    settings = job.logits, limits.tiny, limits.max, divisor, parts
    arrays = job.tables.used, copies, _array(scales).reshape(-1), out.reshape(x.shape)
    run_parts(numba_spread.spread, parts, x, settings, *arrays)
    return torch.from_numpy(out)


def _run(
    job: Job, gradient: bool, scales: Floats, losses: Floats, totals: Floats, divisor: int
) -> tuple[Floats, Tensor]:
    """Each part's sums of losses, (parts, heads), and its gradient."""
    tables = job.tables
    x = _array(job.x)
    x = x.reshape(-1, *x.shape[-2:])
    heads, _, k = x.shape
    statements, steps = tables.derived("cpu", lambda: _statements(tables))
    points = len(tables.used) if gradient else 0
    groups, parts = _divide_work(heads, steps, points * k)
    sums = np.empty((parts, heads))
    summed = np.empty((parts, heads, points, k))
    given = x, (job.logits, job.limits.tiny, groups, divisor), statements, scales
    if not run_parts(
        numba_kernels.run_blocks, groups * parts, *given, losses, summed, sums, totals
    ):
        # This raises for the first bad row.
        log_probabilities(Job(torch.from_numpy(x), job.logits, job.limits, tables))
    return sums, torch.from_numpy(summed)


def _statements(tables: Tables) -> tuple[tuple[NDArray[np.number], ...], int]:
    """The kernel's argument, and its work for one head."""
    library = tables.library
    runs = tables.program_runs
    programs = library.derived("cpu", lambda: _programs(library))
    costs = numba_kernels.block_costs(runs, programs[2], library.k)
    own = runs, costs, tables.named, tables.slots, tables.places
    return (*programs, *own, tables.weights, tables.confidences), int(costs[-1])


def _programs(library: Library) -> tuple[NDArray[np.integer], ...]:
    """The schedules' places become offsets, which spares each step four shifts."""
    shapes, steps, slopes = schedules_of(library)
    return library.code, library.programs, shapes, steps * LANES, slopes * LANES


def _empty_like(x: Tensor, shape: tuple[int, ...]) -> Floats:
    return np.empty(shape, np.float32 if x.itemsize == 4 else np.float64)


def _array(values: Tensor) -> Floats:
    """For use while autograd is off, as it is in a function's forward and backward."""
    array: Floats = (values if values.is_contiguous() else values.contiguous()).numpy()
    return array


def _divide_work(heads: int, steps: int, entries: int) -> tuple[int, int]:
    """Into how many groups to cut the heads, and into how many parts each head's statements."""
    if (threads := heads * steps // _STEPS_PER_THREAD) <= 1:
        return 1, 1
    threads = min(threads, torch.get_num_threads())
    groups = threads if heads >= 4 * threads else math.gcd(heads, threads)
    affordable = 2 + _MAX_COPY_BYTES // (8 * heads * entries + 1)
    worthwhile = 1 + steps * _ENTRIES_PER_STEP // (entries + 1)
    return groups, min(threads // groups, affordable, worthwhile)
