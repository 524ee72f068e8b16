"""Joins the kernels to torch's autograd."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from dclk_runtime.backends import subset_sums
from dclk_runtime.backends.job import Backend, Job
from dclk_runtime.batches import Batch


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
        backend: Backend,
        reduction: str,
        gradient: bool,
    ) -> Tensor:
        job = Job(_as_heads(x), logits, torch.finfo(x.dtype), batch, rows)
        losses, summed = _score(backend, job, gradient and reduction != "none", None)
        if gradient:
            ctx.save_for_backward(x, summed)
            ctx.call = logits, batch, rows, backend, reduction
        losses = losses.view(*x.shape[:-2], len(batch))
        if reduction == "none":
            return losses.to(job.x.dtype, copy=True)  # not a view, so it may be changed in place
        return (losses.sum(-1) if reduction == "sum" else losses.mean(-1)).to(job.x.dtype)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        x, summed = ctx.saved_tensors
        logits, batch, rows, backend, reduction = ctx.call
        job = Job(_as_heads(x), logits, torch.finfo(x.dtype), batch, rows)
        upstream = upstream.detach().to(summed.dtype)
        if reduction == "none":
            _, summed = _score(backend, job, True, upstream.reshape(len(job.x), -1))
            scales = summed.new_ones(len(job.x))
        else:
            scales = upstream.reshape(-1)
            if reduction == "mean":
                scales = scales / len(batch)
        # Autograd itself narrows the result to a half-precision x's dtype.
        return backend.spread(job, summed, scales).view(x.shape), *[None] * 6


def _as_heads(x: Tensor) -> Tensor:
    x = x.detach().contiguous().view(-1, *x.shape[-2:])
    return x.float() if x.element_size() < 4 else x


def _score(
    backend: Backend, job: Job, gradient: bool, scales: Tensor | None
) -> tuple[Tensor, Tensor]:
    losses, summed = backend.score(job, gradient, scales)
    if len(job.batch.closed_runs):
        subset_sums.score(job, losses, summed if gradient else None, scales)
    return losses, summed
