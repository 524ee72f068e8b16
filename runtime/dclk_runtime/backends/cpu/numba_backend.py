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
    factors = None if scales is None else _array(scales)
    launches = Launches(job, x)
    has_host_forms = launches.layout.has_host_forms
    is_finished = _score(job, launches, each or has_host_forms, gradient, factors)
    if has_host_forms or not is_finished:
        if not launches.losses.size:  # `host_forms` writes separate losses
            _score(job, launches, True, gradient, factors)
        summed = torch.from_numpy(launches.summed_to_add_to()[0]) if gradient else None
        losses = torch.from_numpy(launches.losses)
        host_forms.score(job.with_one_axis_of_heads(), launches.pending, losses, summed, scales)
    heads = x.shape[:-2]
    if each:
        result = launches.losses.reshape(*heads, -1)
    else:
        result = (launches.totals() / divisor).reshape(heads)
    kept = (torch.from_numpy(launches.saved), torch.from_numpy(launches.summed)) if gradient else ()
    return torch.from_numpy(result.astype(x.dtype)), kept


def backward(job: Job, kept: Kept, upstream: Tensor, divisor: int) -> Tensor:
    """See `Passes`."""
    saved, summed = map(_array, kept)
    launches = Launches(job, _array(job.x))
    return torch.from_numpy(launches.spread(saved, summed, _array(upstream), divisor))


def _score(job: Job, launches: Launches, each: bool, gradient: bool, scales: Floats | None) -> bool:
    """Run the kernels, and say whether they have left no statement pending."""
    launches.score(each, gradient, scales)
    if launches.trouble[Trouble.BAD_ROW]:
        log_probabilities(job.with_one_axis_of_heads())  # which raises for the first
    if not launches.trouble[Trouble.PENDING]:
        return True
    launches.score_pending_programs()
    return not launches.pending.any()


def _array(values: Tensor) -> Floats:
    """For use while autograd is off, as it is in a function's forward and backward."""
    array: Floats = values.contiguous().numpy()
    return array
