"""The steps before and after a circuit, as tensor operations in log space."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dclk_runtime.backends.job import LOG_FLOOR, LOG_ZERO, Job
from dclk_runtime.backends.statement_tables import Indices, Tables
from dclk_runtime.devices import working_dtype

CHUNK_ELEMENTS = 2**21  # the size that temporary tensors are kept to


def log_zero(dtype: torch.dtype) -> float:
    return LOG_ZERO if dtype == torch.float64 else -1e38


def gather_rows(job: Job) -> Tensor:
    """The points' rows, (heads, points, k), in the working dtype."""
    device = job.x.device
    return job.x[:, job.tables.on(device, "used")].to(working_dtype(device))


def log_probabilities(job: Job) -> Tensor:
    """The points' normalised rows, (heads, points, k). A bad row raises, or off the CPU is NaN."""
    x = gather_rows(job)
    top = x.amax(-1, keepdim=True)
    if job.logits:
        valid = top.isfinite()
        shifted = (x - top).clamp(min=LOG_FLOOR if x.dtype == torch.float64 else -1e30)
        logs = torch.where(x.isneginf(), math.log(job.limits.tiny), shifted.log_softmax(-1))
    else:
        valid = top.isfinite() & (top > 0) & (x.amin(-1, keepdim=True) >= 0)
        logs = x.clamp(min=job.limits.tiny).log()
    if x.is_cpu and not valid.all():
        raise job.bad_row(*(~valid[..., 0]).nonzero()[0].tolist())
    return torch.where(valid, logs.log_softmax(-1), math.nan)


class Statements(NamedTuple):
    """What turns some statements' scores into losses. These are as in `Tables`, on a device."""

    places: Tensor
    weights: Tensor
    confidences: Tensor

    def at(self, chosen: slice | Tensor) -> "Statements":
        return Statements(*(column[chosen] for column in self))

    def write(self, log_scores: Tensor, losses: Tensor, scales: Tensor | None) -> Tensor:
        """Write their losses, given (heads, statements) log scores.

        Returns minus the derivative of each scaled loss by its log score.
        """
        places, weights, confidences = self
        # p s + (1 - p)(1 - s), regrouped so that nothing is subtracted from the score.
        believed = log_scores + (2 * confidences - 1).log()
        total = torch.logaddexp(believed, (1 - confidences).log())
        losses[:, places] = weights * (0 - total).clamp(min=0)
        pull = weights * (believed - total).exp()
        return pull if scales is None else pull * scales[:, places]


def statements_on(tables: Tables, device: torch.device) -> Statements:
    return Statements(*(tables.on(device, name) for name in Statements._fields))


def write_losses(
    job: Job, first: int, log_scores: Tensor, losses: Tensor, scales: Tensor | None
) -> Tensor:
    """`Statements.write`, for the job's statements from `first` on."""
    chosen = slice(first, first + log_scores.shape[1])
    return statements_on(job.tables, job.x.device).at(chosen).write(log_scores, losses, scales)


def stretches(starts: Indices, size: int) -> list[tuple[int, int]]:
    """Cut items with these `starts_of` into stretches of about `size`, as (first, last + 1).

    Without its last item, a stretch is smaller than that.
    """
    cuts = np.searchsorted(starts, np.arange(0, starts[-1], size))
    return list(pairwise(np.union1d(cuts, [len(starts) - 1]).tolist()))


def spread(job: Job, summed: Tensor, scales: Tensor) -> Tensor:
    values = summed.sum(0) * scales.to(summed.dtype)[:, None, None]
    if not job.logits:
        # A rule on a device takes in every row, so one that nothing reads may be bad.
        values = values.where(values == 0, values / gather_rows(job).clamp(min=job.limits.tiny))
    values = values.clamp(-job.limits.max, job.limits.max).to(job.x.dtype)
    return torch.zeros_like(job.x).index_copy_(1, job.tables.on(job.x.device, "used"), values)
