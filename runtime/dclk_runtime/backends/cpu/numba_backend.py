"""The CPU's back end, as `Passes`. Both are called while autograd is off."""

import numpy as np
import torch
from torch import Tensor

from dclk_runtime.backends.cpu import host_forms
from dclk_runtime.backends.cpu.fused.arguments import Outcome
from dclk_runtime.backends.cpu.fused.launches import NONE, Floats, Launches
from dclk_runtime.backends.job import Job, Kept
from dclk_runtime.backends.portable.tensor_math import log_probabilities

_HAS_TROUBLE = int(Outcome.HAS_TROUBLE)


def forward(
    job: Job, each: bool, gradient: bool, scales: Tensor | None, divisor: int
) -> tuple[Tensor, Kept]:
    x = job.x.contiguous().numpy()
    launches = Launches(job, x)
    if scales is not None:
        launches.scales = scales.contiguous().numpy()
    launches.score(each, gradient)
    if launches.outcome[_HAS_TROUBLE] or launches.layout.has_host_forms:
        totals = _finish(job, launches, gradient)
    else:
        totals = launches.totals()
    if each:
        result = launches.losses.reshape(*x.shape[:-2], -1)
    else:
        result = (totals / divisor if divisor > 1 else totals).reshape(x.shape[:-2])
    kept: Kept = (torch.from_numpy(launches.saved),) if gradient else ()
    if launches.summed is not NONE:
        kept += (torch.from_numpy(launches.summed),)
    return torch.from_numpy(result).to(job.x.dtype), kept


def backward(job: Job, kept: Kept, upstream: Tensor, divisor: int) -> Tensor:
    launches = Launches(job, job.x.contiguous().numpy())
    launches.saved = kept[0].contiguous().numpy()  # a saved-tensor hook may have changed its layout
    if len(kept) > 1:
        launches.summed = kept[1].double().contiguous().numpy()
    return torch.from_numpy(launches.spread(upstream.contiguous().numpy(), divisor))


def _finish(job: Job, launches: Launches, gradient: bool) -> Floats:
    """Score what the first kernels have left, and give each head's sum of all losses."""
    job = job.with_one_axis_of_heads()
    if launches.outcome[Outcome.HAS_BAD_ROW]:
        log_probabilities(job)  # which raises for the first
    if launches.outcome[Outcome.HAS_TROUBLE] and len(job.tables.program_runs):
        launches.score_pending_programs(gradient)
    is_left = (launches.pending | launches.layout.host_forms).view(np.bool_)
    if not is_left.any():
        return launches.totals()
    places = job.tables.places
    losses = np.zeros(is_left.shape) if launches.losses is NONE else launches.losses
    factors = is_left * (1.0 if launches.scales is NONE else launches.scales[:, places])
    summed = launches.summed_to_add_to() if gradient else None
    host_forms.score(job, is_left, factors, losses, summed)
    return np.asarray(launches.totals() + losses[:, places].sum(1, where=is_left))
