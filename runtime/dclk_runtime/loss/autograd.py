"""Joins the kernels to torch's autograd."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from dclk_runtime.backends import choice
from dclk_runtime.backends.job import GpuTables, Job, Kept, Passes, limits_of
from dclk_runtime.backends.spinning import WATCH
from dclk_runtime.backends.statement_tables import Tables
from dclk_runtime.devices import working_dtype
from dclk_runtime.errors import DclkError


def kernel_dtype(dtype: torch.dtype) -> torch.dtype:
    """What the kernels read and the loss is returned in: half precision is widened."""
    return torch.float64 if dtype == torch.float64 else torch.float32


@dataclass(slots=True)
class LossCall:
    """One use of a loss: from x, (..., n, k), to a loss for each head, or each head and statement.

    A sum's gradient is known up to one factor for each head, so `forward` prepares it in the same
    pass as the loss. For separate losses `backward` runs the circuits again. Neither keeps a
    circuit's values.
    """

    tables: Tables
    logits: bool
    reduction: str
    wanted: str  # the back end, or "auto"
    resident: GpuTables | None = None
    _passes: Passes | None = None  # that `forward` has taken, if there was anything to do
    _divisor: int = 1

    def forward(self, x: Tensor, gradient: bool) -> tuple[Tensor, Kept]:
        """The loss, and what `backward` needs."""
        each = self.reduction == "none"
        count = len((self.resident or self.tables).places)
        if not count or not x.numel():
            shape = (*x.shape[:-2], count) if each else x.shape[:-2]
            return x.new_zeros(shape, dtype=kernel_dtype(x.dtype)), ()
        if x.is_cpu:
            WATCH.renew()
        job = self._job(x)
        self._passes = choice.load(choice.choose(self.wanted, x.device, job.x.dtype))
        self._divisor = count if self.reduction == "mean" else 1
        return self._passes.forward(job, each, gradient and not each, None, self._divisor)

    def backward(self, x: Tensor, kept: Kept, upstream: Tensor) -> Tensor:
        """The gradient, in `kernel_dtype`."""
        if (backend := self._passes) is None:
            return x.new_zeros(x.shape, dtype=kernel_dtype(x.dtype))
        job = self._job(x)
        gain = None
        if self.logits and x.dtype == torch.float16:
            # A GradScaler's factor goes on after the saturation, for it must see its overflows.
            gain = upstream.abs().amax().clamp(min=1)
            upstream = upstream / gain
        if self.reduction == "none":
            scales = upstream.to(working_dtype(x.device)).reshape(-1, upstream.shape[-1])
            _, kept = backend.forward(job, False, True, scales, 1)
            upstream = upstream.new_ones(len(scales))
        result = backend.backward(job, kept, upstream, self._divisor)
        return result if gain is None else result.mul_(gain)

    def _job(self, x: Tensor) -> Job:
        widened = x.detach().float() if x.itemsize < 4 else x
        return Job(widened, self.logits, limits_of(x.dtype), self.tables, self.resident)


def evaluate(call: LossCall, x: Tensor) -> Tensor:
    if x.requires_grad and torch.is_grad_enabled():
        return _apply(x, call)
    return call.forward(x, False)[0]


class _Loss(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, call: LossCall) -> Tensor:
        loss, kept = call.forward(x, True)
        ctx.save_for_backward(x, *kept)
        ctx.call = call
        return loss

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        # Autograd itself narrows the result to a half-precision x's dtype.
        saved = ctx.saved_tensors
        x = saved[0]
        if not torch.is_grad_enabled():
            return ctx.call.backward(x, saved[1:], upstream), None
        with torch.no_grad():
            result = ctx.call.backward(x, saved[1:], upstream)
        return _last_derivative(result, x, upstream), None


class _LastDerivative(torch.autograd.Function):
    """With `once_differentiable`, a second derivative would leave this term out in silence."""

    @staticmethod
    def forward(ctx: Any, gradient: Tensor, *_: Tensor) -> Tensor:
        return gradient.clone()

    @staticmethod
    def backward(ctx: Any, *_: Tensor) -> None:
        raise DclkError("the expert loss has first derivatives only")


_apply: Callable[..., Tensor] = _Loss.apply
_last_derivative: Callable[..., Tensor] = _LastDerivative.apply
