"""Runs the CPU kernels, on as many threads as torch uses."""

from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dclk_runtime.backends import numba_kernels as kernels
from dclk_runtime.backends.job import Job
from dclk_runtime.backends.numba_lanes import LANES
from dclk_runtime.backends.numba_support import pool
from dclk_runtime.batches import Batch

# Values x blocks below which waking a thread costs more than it saves.
_WORK_PER_THREAD = 40_000
# Each extra thread sums into its own copy of the gradient, so a run repeats exactly.
_MAX_COPY_BYTES = 2**29
_NO_SCALES = np.zeros((0, 0))


def score(job: Job, gradient: bool, scales: Tensor | None) -> tuple[Tensor, Tensor]:
    batch, x, tiny = job.batch, job.x.numpy(), job.limits.tiny
    rows = getattr(batch, job.rows)
    heads, _, k = x.shape
    probs = np.empty((heads, len(rows), k))
    if (bad := kernels.normalise(x, rows, job.logits, tiny, probs)) >= 0:
        raise job.bad_row(*divmod(bad, len(rows)))
    losses = np.empty((heads, len(batch)))
    scaling = _NO_SCALES if scales is None else scales.contiguous().numpy()

    def run(blocks: "NDArray[np.int64]") -> "NDArray[np.float64]":  # quoted: this is a hot path
        summed = np.zeros(probs.shape if gradient else (0, 0, 0))
        if len(blocks):
            kernels.run_blocks(
                *(x, rows, job.logits, tiny, probs, batch.library.code, batch.library.programs),
                *(blocks, batch.slots, batch.starts, batch.places, batch.weights),
                *(batch.confidences, scaling, batch.most_values, losses, summed),
            )
        return summed

    threads = min(torch.get_num_threads(), 2 + _MAX_COPY_BYTES // probs.nbytes)
    own, *others = batch.derived(
        ("shares", threads, heads), partial(_shares, batch, threads, heads)
    )
    pending = [pool().submit(run, blocks) for blocks in others]
    summed = run(own)
    for future in pending:
        summed += future.result()
    return torch.from_numpy(losses), torch.from_numpy(summed)


def spread(job: Job, summed: Tensor, scales: Tensor) -> Tensor:
    out = torch.zeros_like(job.x)
    x, rows, limits = job.x.numpy(), getattr(job.batch, job.rows), job.limits
    arrays = summed.numpy(), scales.contiguous().numpy(), out.numpy()
    kernels.spread(x, rows, job.logits, limits.tiny, limits.max, *arrays)
    return out


def _shares(batch: Batch, threads: int, heads: int) -> list[NDArray[np.int64]]:
    """The batch's blocks, cut into one stretch of about equal work for each thread worth using."""
    blocks = batch.blocks(LANES)
    work = np.cumsum(batch.library.n_values[blocks[:, 0]])
    total = int(work[-1]) if len(work) else 0
    threads = min(threads, len(blocks), heads * total // _WORK_PER_THREAD)
    if threads <= 1:
        return [blocks]
    return np.split(blocks, np.searchsorted(work, total * np.arange(1, threads) / threads, "right"))
