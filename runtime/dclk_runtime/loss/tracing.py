"""The losses as two opaque operators, so that `torch.compile` keeps a step in one graph.

An operator takes tensors and numbers only, and a number that changes would compile the step again.
So Python objects pass as tickets: small tensors whose memory keeps the object alive.
"""

import itertools
from collections.abc import Sequence
from typing import Any, Protocol
from weakref import WeakValueDictionary

import numpy as np
import torch
from torch import Tensor

from dclk_runtime.errors import DclkError
from dclk_runtime.loss.autograd import LossCall, kernel_dtype


class Source(Protocol):
    """Where a loss's statements come from."""

    def prepare(
        self, x: Tensor, logits: bool, reduction: str, backend: str, given: Sequence[Tensor | None]
    ) -> LossCall:
        """Check the input, and lay out the statements that `given` describes."""


class _TicketArray(np.ndarray[Any, Any]):
    target: object


_alive: WeakValueDictionary[int, _TicketArray] = WeakValueDictionary()
_numbers = itertools.count()


def _ticket(target: object) -> Tensor:
    number = next(_numbers)
    _alive[number] = memory = np.array([number], np.int64).view(_TicketArray)
    memory.target = target
    return torch.from_numpy(memory)


def target_of(ticket: Tensor) -> Any:
    if (memory := _alive.get(int(ticket))) is None:
        raise DclkError(
            "a compiled loss has lost the tables of its forward call\nhelp: leave it outside "
            "hooks that copy saved tensors, such as `save_on_cpu`, or do not compile it"
        )
    return memory.target


class Handle:
    """Holds a ticket. The target must not refer back to it: the collector cannot see that cycle."""

    def __init__(self, target: object) -> None:
        self.ticket = _ticket(target)

    def __reduce__(self) -> tuple[type, tuple[object]]:
        return Handle, (target_of(self.ticket),)


def traced(
    source: Handle,
    x: Tensor,
    logits: bool,
    reduction: str,
    backend: str,
    given: list[Tensor | None],
    count: int,
) -> Tensor:
    """The loss of `count` statements."""
    gradient = x.requires_grad and torch.is_grad_enabled()
    three = (*given, None, None)[:3]  # autograd does not take a list that may hold None
    loss: Tensor = _loss(x, source.ticket, *three, count, logits, reduction, backend, gradient)[0]
    return loss


# Inductor's own CUDA graphs would replay a call without the objects that its tickets stand for.
_TAGS = (torch.Tag.cudagraph_unsafe,)


@torch.library.custom_op("dclk::loss", mutates_args=(), tags=_TAGS)
def _loss(
    x: Tensor,
    source: Tensor,
    first: Tensor | None,
    second: Tensor | None,
    third: Tensor | None,
    count: int,
    logits: bool,
    reduction: str,
    backend: str,
    gradient: bool,
) -> tuple[Tensor, Tensor]:
    call = target_of(source).prepare(x, logits, reduction, backend, (first, second, third))
    loss, kept = call.forward(x.detach(), gradient)
    return loss, _ticket((call, kept))


@torch.library.custom_op("dclk::gradient", mutates_args=(), tags=_TAGS)
def _gradient(x: Tensor, ticket: Tensor, upstream: Tensor) -> Tensor:
    call, kept = target_of(ticket)
    result: Tensor = call.backward(x.detach(), kept, upstream.detach())
    return result


@_loss.register_fake
def _(x: Tensor, *arguments: Any) -> tuple[Tensor, Tensor]:
    source, *_, count, _, reduction, _, _ = arguments
    shape = (*x.shape[:-2], count) if reduction == "none" else x.shape[:-2]
    return x.new_empty(shape, dtype=kernel_dtype(x.dtype)), source.new_empty(1)


@_gradient.register_fake
def _(x: Tensor, ticket: Tensor, upstream: Tensor) -> Tensor:
    return x.new_empty(x.shape, dtype=kernel_dtype(x.dtype))


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.save_for_backward(inputs[0], output[1])


def _backward(ctx: Any, upstream: Tensor, _: None) -> tuple[object, ...]:
    return _gradient(*ctx.saved_tensors, upstream), *[None] * 9


_loss.register_autograd(_backward, setup_context=_save)
