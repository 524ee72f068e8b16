"""Joins the kernels to torch's autograd."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

import torch
from torch import Tensor

from dclk_runtime.backends import choice, large_forms
from dclk_runtime.backends.job import DirectBackend, GpuTables, Job, limits_of
from dclk_runtime.backends.spinning import WATCH
from dclk_runtime.backends.statement_tables import Tables
from dclk_runtime.errors import DclkError


def kernel_dtype(dtype: torch.dtype) -> torch.dtype:
    """What the kernels read and the loss is returned in: half precision is widened."""
    return torch.float64 if dtype == torch.float64 else torch.float32


@dataclass(slots=True)
class LossCall:
    """One use of a loss: from x, (..., n, k), to a loss for each head, or each head and statement.

    A sum's gradient is known up to one factor for each head, so `forward` computes it in the same
    pass as the loss. For separate losses `backward` runs the circuits again. Neither keeps a
    circuit's values.
    """

    tables: Tables
    logits: bool
    reduction: str
    wanted: str  # the back end, or "auto"
    resident: GpuTables | None = None
    _direct: DirectBackend | None = None  # the back end, if it does all of this call by itself

    def __len__(self) -> int:
        return len((self.resident or self.tables).places)

    def forward(self, x: Tensor, gradient: bool) -> tuple[Tensor, Tensor | None]:
        """The loss, and what `backward` needs."""
        if x.is_cpu:
            WATCH.renew()
        each = self.reduction == "none"
        count = len(self)
        if not count or not x.numel():
            shape = (*x.shape[:-2], count) if each else x.shape[:-2]
            return x.new_zeros(shape, dtype=kernel_dtype(x.dtype)), None
        plain = not each and x.itemsize >= 4 and not self.tables.has_large_forms
        if plain and choice.choose(self.wanted, x.device, x.dtype) == "numba":
            self._direct = cast(DirectBackend, choice.load("numba"))
            return self._direct.total(self._job(x), gradient, self._divisor)
        job = self._job(_as_heads(x), x.dtype)
        heads = x.shape[:-2]
        losses, summed = self._score(job, each, gradient and not each, None)
        if self.reduction == "mean":
            losses = losses / count
        losses = losses.view((*heads, count) if each else heads)
        return losses.to(job.x.dtype, copy=True), summed  # not a view, so it may change in place

    def backward(self, x: Tensor, summed: Tensor | None, upstream: Tensor) -> Tensor:
        """The gradient, in `kernel_dtype`."""
        if summed is None:
            return x.new_zeros(x.shape, dtype=kernel_dtype(x.dtype))
        if self._direct:
            return self._direct.spread_total(self._job(x), summed, upstream, self._divisor)
        job = self._job(_as_heads(x), x.dtype)
        scales = upstream.to(summed.dtype)
        gain = None
        if self.logits and x.dtype == torch.float16:
            # A GradScaler's factor goes on after the saturation, for it must see its overflows.
            gain = scales.abs().amax().clamp(min=1)
            scales = scales / gain
        if self.reduction == "none":
            _, summed = self._score(job, False, True, scales.reshape(len(job.x), -1))
            scales = summed.new_ones(len(job.x))
        elif self.reduction == "mean":
            scales = scales / len(self)
        backend = choice.load(choice.choose(self.wanted, x.device, job.x.dtype))
        result = backend.spread(job, summed, scales.contiguous().view(-1)).view(x.shape)
        return result if gain is None else result.mul_(gain)

    @property
    def _divisor(self) -> int:
        return len(self) if self.reduction == "mean" else 1

    def _job(self, x: Tensor, given: torch.dtype | None = None) -> Job:
        return Job(x, self.logits, limits_of(given or x.dtype), self.tables, self.resident)

    def _score(
        self, job: Job, each: bool, gradient: bool, scales: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        name = choice.choose(self.wanted, job.x.device, job.x.dtype)
        backend = choice.load(name)
        if not self.tables.has_large_forms:
            return backend.score(job, each, gradient, scales)
        losses, summed = backend.score(job, True, gradient, scales)
        large_forms.score(job, losses, summed[0] if gradient else None, scales, name)
        return losses if each else losses.sum(-1), summed


def _as_heads(x: Tensor) -> Tensor:
    x = x.detach().contiguous().view(-1, *x.shape[-2:])
    return x.float() if x.itemsize < 4 else x


def evaluate(call: LossCall, x: Tensor) -> Tensor:
    if x.requires_grad and torch.is_grad_enabled():
        return _apply(x, call)
    return call.forward(x, False)[0]


class _Loss(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, call: LossCall) -> Tensor:
        loss, summed = call.forward(x, True)
        ctx.save_for_backward(x, summed)
        ctx.call = call
        return loss

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        # Autograd itself narrows the result to a half-precision x's dtype.
        x, summed = ctx.saved_tensors
        if not torch.is_grad_enabled():
            return ctx.call.backward(x, summed, upstream), None
        with torch.no_grad():
            result = ctx.call.backward(x, summed, upstream)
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
