"""The CPU's back end. It runs the kernels of `fused`, on as many threads as torch uses."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dclk_runtime.backends.cpu import host_forms
from dclk_runtime.backends.cpu.fused.arguments import Trouble
from dclk_runtime.backends.cpu.fused.launches import Launches
from dclk_runtime.backends.job import Job, Kept
from dclk_runtime.backends.portable.tensor_math import log_probabilities

Floats = NDArray[np.floating]


def forward(
    job: Job, each: bool, gradient: bool, scales: Tensor | None, divisor: int
) -> tuple[Tensor, Kept]:
    """See `Passes`."""
    x = _array(job.x)
    launches = Launches(job, x)
    launches.score(each, gradient, None if scales is None else _array(scales))
    if launches.trouble[Trouble.BAD_ROW]:
        log_probabilities(job.with_one_axis_of_heads())  # which raises for the first
    is_pending = launches.trouble[Trouble.PENDING]
    if is_pending and job.tables.program_runs.size:
        launches.score_pending_programs()
    totals = launches.totals()
    if launches.layout.has_host_forms or (is_pending and launches.pending.any()):
        totals = totals + _score_the_rest(job, launches, gradient, scales)
    heads = x.shape[:-2]
    result = launches.losses.reshape(*heads, -1) if each else (totals / divisor).reshape(heads)
    kept = (torch.from_numpy(launches.saved), torch.from_numpy(launches.summed)) if gradient else ()
    return torch.from_numpy(result.astype(x.dtype)), kept


def backward(job: Job, kept: Kept, upstream: Tensor, divisor: int) -> Tensor:
    """See `Passes`."""
    saved, summed = map(_array, kept)
    launches = Launches(job, _array(job.x))
    return torch.from_numpy(launches.spread(saved, summed, _array(upstream), divisor))


def _score_the_rest(job: Job, launches: Launches, gradient: bool, scales: Tensor | None) -> Floats:
    """Score what the kernels have left, and give each head's sum of those losses."""
    places = job.tables.places
    is_left = (launches.pending | launches.layout.is_host_form).view(np.bool_)
    losses = launches.losses if launches.losses.size else np.zeros(is_left.shape)
    factors = is_left * (1.0 if scales is None else _array(scales)[:, places])
    summed = launches.summed_to_add_to()[0] if gradient else None
    host_forms.score(job.with_one_axis_of_heads(), is_left, factors, losses, summed)
    return np.asarray(losses[:, places].sum(1, where=is_left))


def _array(values: Tensor) -> Floats:
    """For use while autograd is off, as it is in a function's forward and backward."""
    array: Floats = values.contiguous().numpy()
    return array
