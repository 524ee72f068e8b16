"""The passes of the "torch" and "triton" back ends, whose results are finished as tensors."""

from collections.abc import Callable

from torch import Tensor

from dclk_runtime.backends import large_forms
from dclk_runtime.backends.job import Backend, Job, Kept, Passes


class TensorPasses:
    def __init__(self, name: str, backend: Backend, load_host: Callable[[], Passes]) -> None:
        """`load_host` gives the CPU's passes, which few calls need."""
        self._name = name
        self._backend = backend
        self._load_host = load_host

    def forward(
        self, job: Job, each: bool, gradient: bool, scales: Tensor | None, divisor: int
    ) -> tuple[Tensor, Kept]:
        heads = job.x.shape[:-2]
        job = job.with_one_axis_of_heads()
        has_large_forms = job.tables.has_large_forms
        losses, summed = self._backend.score(job, each or has_large_forms, gradient, scales)
        if has_large_forms:
            part = summed[0] if gradient else None
            large_forms.score(job, losses, part, scales, self._name, self._load_host)
            losses = losses if each else losses.sum(-1)
        if divisor > 1:
            losses = losses / divisor
        losses = losses.view((*heads, -1) if each else heads)
        return losses.to(job.x.dtype, copy=True), (summed,)  # not a view, so it may change in place

    def backward(self, job: Job, kept: Kept, upstream: Tensor, divisor: int) -> Tensor:
        (summed,) = kept
        scales = upstream.to(summed.dtype).contiguous().view(-1)
        if divisor > 1:
            scales = scales / divisor
        return self._backend.spread(job.with_one_axis_of_heads(), summed, scales).view(job.x.shape)
