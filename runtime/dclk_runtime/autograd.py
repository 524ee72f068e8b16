"""Joins the kernels to torch's autograd."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from dclk_runtime.backends import choice, large_forms
from dclk_runtime.backends.job import Backend, Job
from dclk_runtime.batches import Batch
from dclk_runtime.errors import DclkError


def kernel_dtype(dtype: torch.dtype) -> torch.dtype:
    """What the kernels read and the loss is returned in: half precision is widened."""
    return torch.float64 if dtype == torch.float64 else torch.float32


class Loss(torch.autograd.Function):
    """From x, (..., n, k), to a loss for each head, or for each head and statement.

    A sum's gradient is known up to one factor for each head, so the forward call computes it in
    the same pass as the loss. For separate losses the backward call runs the circuits again.
    Neither keeps a circuit's values.
    """

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        logits: bool,
        batch: Batch,
        rows: str,
        wanted: str,
        reduction: str,
        gradient: bool,
    ) -> Tensor:
        job = Job(_as_heads(x), logits, torch.finfo(x.dtype), batch, rows)
        backend = choice.load(choice.choose(wanted, x.device, job.x.dtype))
        losses, summed = _score(backend, job, gradient and reduction != "none", None)
        if gradient:
            ctx.save_for_backward(x, summed)
            ctx.call = logits, batch, rows, backend, reduction
        losses = losses.view(*x.shape[:-2], len(batch))
        if reduction == "none":
            return losses.to(job.x.dtype, copy=True)  # not a view, so it may be changed in place
        return (losses.sum(-1) if reduction == "sum" else losses.mean(-1)).to(job.x.dtype)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        x, summed = ctx.saved_tensors
        logits, batch, rows, backend, reduction = ctx.call
        job = Job(_as_heads(x), logits, torch.finfo(x.dtype), batch, rows)
        scales = upstream.detach().to(summed.dtype)
        gain = None
        if logits and x.dtype == torch.float16:
            # A GradScaler's factor goes on after the saturation, for it must see its overflows.
            gain = scales.abs().amax().clamp(min=1)
            scales = scales / gain
        if reduction == "none":
            _, summed = _score(backend, job, True, scales.reshape(len(job.x), -1))
            scales = summed.new_ones(len(job.x))
        elif reduction == "mean":
            scales = scales / len(batch)
        # Autograd itself narrows this to a half-precision x's dtype.
        result = backend.spread(job, summed, scales.reshape(-1)).view(x.shape)
        if gain is not None:
            result = result * gain
        if torch.is_grad_enabled():
            result = _last_derivative(result, x, upstream)
        return result, *[None] * 6


class _LastDerivative(torch.autograd.Function):
    """With `once_differentiable`, a second derivative would leave this term out in silence."""

    @staticmethod
    def forward(ctx: Any, gradient: Tensor, *_: Tensor) -> Tensor:
        return gradient.clone()

    @staticmethod
    def backward(ctx: Any, *_: Tensor) -> None:
        raise DclkError("the expert loss has first derivatives only")


_last_derivative: Callable[..., Tensor] = _LastDerivative.apply


def _as_heads(x: Tensor) -> Tensor:
    x = x.detach().contiguous().view(-1, *x.shape[-2:])
    return x.float() if x.element_size() < 4 else x


def _score(
    backend: Backend, job: Job, gradient: bool, scales: Tensor | None
) -> tuple[Tensor, Tensor]:
    losses, summed = backend.score(job, gradient, scales)
    if len(job.batch.other_runs) or len(job.batch.grouped):
        large_forms.score(job, losses, summed if gradient else None, scales)
    return losses, summed
