"""Steps of training that a team takes together, with the gradients of a single process."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from dclk.training.run import descend, parameters_of
from dclk.training.torchrun.team import Team


class Learner:
    """An optimizer of `module`, on gradients that are summed over the team.

    DistributedDataParallel would make the host wait at each step that leaves a parameter out. A
    step on statements leaves out the decoder, and a user's module may have spare parts.
    """

    def __init__(self, optimizer: torch.optim.Optimizer, team: Team, module: nn.Module) -> None:
        self.optimizer = optimizer
        self.team = team
        self._module = module
        team.synchronise(module)

    def step(self, part: Tensor) -> Tensor:
        """Descend the sum of the ranks' parts of a loss, and return this one's."""
        if self.team.size == 1:
            return descend(self.optimizer, part)
        self.optimizer.zero_grad()
        part.backward()
        self.team.sum_gradients(parameters_of(self.optimizer))
        self.optimizer.step()
        self.team.copy_from_first(self._module.buffers())
        return part.detach()


def spread(team: Team, forward: Callable[[Tensor], Tensor], rows: Tensor) -> Tensor:
    """`forward(rows)` on every rank, each of which passes only its share through the network."""
    if team.size == 1:
        return forward(rows)
    own = rows[team.share(len(rows))]
    # Few networks take an empty batch, so a rank without rows passes one that counts for nothing.
    with _SharedNorms(team, counts=len(own) > 0):
        outputs = forward(own if len(own) else rows[:1])
    return team.stacked(outputs[: len(own)], len(rows))


class _SharedNorms(TorchFunctionMode):
    """Batch normalisation over all ranks' rows. torch's SyncBatchNorm does not run on a CPU."""

    def __init__(self, team: Team, counts: bool) -> None:
        super().__init__()
        self.team = team
        self.counts = counts

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func is nn.functional.batch_norm and kwargs and kwargs["training"]:
            return self._normalised(*args, **kwargs)
        return func(*args, **(kwargs or {}))

    def _normalised(
        self,
        values: Tensor,
        running_mean: Tensor | None,
        running_var: Tensor | None,
        *,
        weight: Tensor | None,
        bias: Tensor | None,
        training: bool,
        momentum: float,
        eps: float,
    ) -> Tensor:
        axes = [0, *range(2, values.ndim)]
        variance, mean = (part.double() for part in torch.var_mean(values, axes, correction=0))
        # In float64, the mean square less the squared mean keeps the digits that float32 has.
        moments = torch.stack([torch.ones_like(mean), mean, variance + mean.square()])
        count, sums, squares = self.team.total(moments * (self.counts * values[:, 0].numel()))
        mean = sums / count
        variance = (squares / count - mean.square()).clamp(min=0)
        if running_mean is not None and running_var is not None:
            with torch.no_grad():
                unbiased = variance * count / (count - 1).clamp(min=1)
                running_mean.lerp_(mean.to(running_mean), momentum)
                running_var.lerp_(unbiased.to(running_var), momentum)
        shape = -1, *[1] * (values.ndim - 2)
        scale = (variance + eps).rsqrt().to(values) * (1 if weight is None else weight)
        normalised: Tensor = (values - mean.to(values).view(shape)) * scale.view(shape)
        return normalised if bias is None else normalised + bias.view(shape)
