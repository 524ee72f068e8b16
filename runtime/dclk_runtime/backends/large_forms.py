"""Scores what is not a program, off the CPU kernels: closed forms, plans, tallies, joint groups."""

from torch import Tensor

from dclk_runtime.backends.cpu import host_forms
from dclk_runtime.backends.job import Job


def score(
    job: Job, losses: Tensor, summed: Tensor | None, scales: Tensor | None, backend: str
) -> None:
    """Fill in these statements' losses, and add their gradient to `summed`."""
    host_forms.score(job, losses, summed, scales, backend)
