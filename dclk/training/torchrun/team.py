"""The processes that share one fit, and what they tell each other.

Every rank draws the same global batch, and works on its own share of it. A rank's loss is its
*part*: the parts add up to the loss that a single process would have. A team of one says nothing,
and its arithmetic is that of code without a team.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor, nn

from dclk.data.lazy_rows import Rows, Table, allocate, subset
from dclk.training.torchrun.launch import host_group
from dclk_runtime.errors import DclkError
from dclk_runtime.loss.batches import Batch

T = TypeVar("T")


@dataclass(frozen=True)
class Team:
    """Every rank must call the same methods in the same order."""

    rank: int
    size: int
    device: torch.device

    def share(self, count: int) -> slice:
        """This rank's stretch of `count` things. It may be empty."""
        return slice(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def shard(self, batch: Batch) -> Batch:
        return batch if self.size == 1 else batch.shard(self.rank, self.size)

    @staticmethod
    def part(mean: Tensor, count: int, total: int) -> Tensor:
        """From a mean over `count` of `total` things, their part of the mean over all."""
        return mean * (count / total) if count else mean.nan_to_num(0.0)

    def total(self, part: Tensor) -> Tensor:
        """The sum over the ranks. A gradient passes back to every rank's `part`."""
        if self.size == 1:
            return part
        summed: Tensor = _Sum.apply(part.to(self.device))  # type: ignore[no-untyped-call]
        return summed.to(part.device)

    def stacked(self, own: Tensor, count: int) -> Tensor:
        """All `count` rows, from each rank's `share` of them. Gradients pass back."""
        if self.size == 1:
            return own
        share = self.share(count)
        before, after = (
            own.new_zeros(n, *own.shape[1:]) for n in (share.start, count - share.stop)
        )
        return self.total(torch.cat([before, own, after]))

    @torch.no_grad()
    def over_rows(self, table: Table, compute: Callable[[Table], Tensor]) -> Tensor:
        """`compute(table)`, which has a row for each of the table's, with the work shared."""
        if self.size == 1:
            return compute(table)
        share = self.share(len(table))
        rows = slice(share.start, max(share.stop, share.start + 1))  # never empty
        if lazy := isinstance(table, Rows):
            own = compute(subset(table, torch.arange(rows.start, rows.stop, device="cpu")))
        else:
            own = compute(table[rows])
        whole = allocate((len(table), *own.shape[1:]), own, spill=lazy).zero_()
        whole[share] = own[: share.stop - share.start]
        dist.all_reduce(whole, group=host_group() if whole.is_cpu else None)
        return whole

    def everywhere(self, holds: Tensor) -> bool:
        """Whether this Boolean is true on every rank."""
        return not self.total(holds.logical_not().int())

    def sum_gradients(self, parameters: Sequence[Tensor]) -> None:
        """A parameter that no rank has used keeps None, so that Adam leaves it alone."""
        has_gradient = [parameter.grad is not None for parameter in parameters]
        users = torch.tensor(has_gradient, dtype=torch.int32, device="cpu")
        dist.all_reduce(users, group=host_group())
        gradients = []
        for parameter in compress(parameters, users.tolist()):
            if parameter.grad is None:
                parameter.grad = torch.zeros_like(parameter)
            gradients.append(parameter.grad)
        _exchange(gradients, dist.all_reduce)

    def synchronise(self, module: nn.Module) -> None:
        """Give every rank the first one's parameters and buffers."""
        self.copy_from_first([*module.parameters(), *module.buffers()])

    def copy_from_first(self, tensors: Iterable[Tensor]) -> None:
        if self.size > 1:
            _exchange(tensors, partial(dist.broadcast, src=0))

    def decided(self, decide: Callable[[], T]) -> T:
        """What the first rank decides, on every rank. Rounding then never parts their ways."""
        if self.size == 1:
            return decide()
        own, failure = _attempt(decide) if self.rank == 0 else (None, None)
        message: list[Any] = [own, failure]
        dist.broadcast_object_list(message, 0, host_group())
        result, failure = (own, failure) if self.rank == 0 else message
        if failure is not None:
            raise failure
        return result  # type: ignore[return-value]

    def gathered(self, own: object) -> list[Any]:
        """Every rank's value, on every rank."""
        values = [own] * self.size
        if self.size > 1:
            dist.all_gather_object(values, own, host_group())
        return values

    def agreed(self, prepare: Callable[[], T], describe: Callable[[T], Mapping[str, object]]) -> T:
        """`prepare()`. Every rank raises if it fails on any, or if their descriptions differ."""
        if self.size == 1:
            return prepare()
        result, failure = _attempt(prepare)
        reports = self.gathered(str(failure) if failure else describe(result))
        if failure is not None:
            raise failure
        for rank, report in enumerate(reports):
            if isinstance(report, str):
                raise DclkError(f"on rank {rank}: {report}")
        for rank, report in enumerate(reports):
            for name, value in reports[0].items():
                if report.get(name) != value:
                    raise DclkError(
                        f"the ranks differ in {name}: {value} on rank 0, "
                        f"but {report.get(name)} on rank {rank}"
                        "\nhelp: give every rank the whole data, and the same constraints and "
                        "settings; for a separate fit on each, use distributed=False"
                    )
        return result  # type: ignore[no-any-return]


@torch.no_grad()
def _exchange(tensors: Iterable[Tensor], collective: Callable[[Tensor], object]) -> None:
    """Run it on these tensors in place, with one message for each dtype."""
    by_dtype: dict[torch.dtype, list[Tensor]] = {}
    for tensor in tensors:
        by_dtype.setdefault(tensor.dtype, []).append(tensor)
    for alike in by_dtype.values():
        collective(message := torch.cat([tensor.flatten() for tensor in alike]))
        parts = message.split([tensor.numel() for tensor in alike])
        for tensor, part in zip(alike, parts, strict=True):
            tensor.copy_(part.view(tensor.shape))


def _attempt(work: Callable[[], Any]) -> tuple[Any, DclkError | None]:
    try:
        return work(), None
    except DclkError as error:
        return None, error


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, part: Tensor) -> Tensor:
        dist.all_reduce(summed := part.clone(memory_format=torch.contiguous_format))
        return summed

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return _Sum.forward(ctx, gradient)
