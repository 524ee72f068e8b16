"""SimCLR (Chen et al.): a backbone learns to tell two views of one row from all other rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from dclk.training.loops import Loop, steps_in
from dclk.training.parallel import Learner, spread
from dclk.training.run import Losses, Run, pretraining_optimizer, set_training

_PROJECTION = 128
_WEIGHT_DECAY = 1e-4


@dataclass(frozen=True)
class Contrast:
    epochs: int
    batch_size: int
    optimizer: str
    learning_rate: float
    temperature: float


def contrastive_loss(first: Tensor, second: Tensor, temperature: float) -> Tensor:
    """NT-Xent. Row i of `first` and row i of `second` are views of one row."""
    views = nn.functional.normalize(torch.cat([first, second]))
    similarities = (views @ views.T / temperature).fill_diagonal_(-math.inf)
    partners = torch.arange(len(views), device=views.device).roll(len(first))
    return nn.functional.cross_entropy(similarities, partners)


def pretrain(
    backbone: nn.Module,
    width: int,
    view: Callable[[Tensor], Tensor],
    n_rows: int,
    plan: Contrast,
    run: Run,
) -> list[float]:
    """Each epoch's loss. `view` augments the rows that it is given. `width` is the output's."""
    hidden = max(width, _PROJECTION)
    projector = nn.Sequential(
        nn.Linear(width, hidden, bias=False),
        nn.BatchNorm1d(hidden),
        nn.ReLU(),
        nn.Linear(hidden, _PROJECTION),
    )
    network = nn.Sequential(backbone, nn.Flatten(), projector.to(run.device, torch.float32))
    set_training(network)
    optimizer = pretraining_optimizer(plan.optimizer, network, plan.learning_rate, _WEIGHT_DECAY)
    learner = Learner(optimizer, run.team, network)

    def part(rows: Tensor) -> Tensor:
        # Every rank sees all projections, so the negatives are those of the global batch.
        first, second = spread(run.team, lambda own: network(view(own)), rows.repeat(2)).chunk(2)
        return contrastive_loss(first, second, plan.temperature) / run.team.size

    history: list[float] = []
    changed = {"network": network, "optimizer": optimizer, "history": history}
    loop = Loop(run, plan.epochs, "SimCLR", changed)
    for epoch in loop:
        losses = Losses(run.device)
        for step, rows in loop.batches(n_rows, plan.batch_size, losses):
            done = (epoch + (step + 0.5) / steps_in(n_rows, plan.batch_size)) / plan.epochs
            factor = min(done / 0.02, (1 + math.cos(math.pi * done)) / 2)
            optimizer.param_groups[0]["lr"] = plan.learning_rate * factor
            losses.append(learner.step(part(rows)))
        history.append(run.epoch_mean(losses, "SimCLR"))
        loop.show({"loss": history[-1]})
    return history
