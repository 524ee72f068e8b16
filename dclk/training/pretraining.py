"""Trains an autoencoder to undo masking noise, optionally one layer at a time first."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from dclk.data.lazy_rows import Table, derived, taken
from dclk.networks.autoencoder import Autoencoder
from dclk.training.loops import Loop, steps_in
from dclk.training.parallel import Learner
from dclk.training.run import Losses, Run, pretraining_optimizer

_SGD_EPOCHS_PER_DROP = 100


@dataclass(frozen=True)
class Pretraining:
    epochs: int
    layerwise_epochs: int
    noise: float
    optimizer: str
    learning_rate: float
    batch_size: int


def pretrain(autoencoder: Autoencoder, data: Table, plan: Pretraining, run: Run) -> None:
    """`data` is scaled, and on the same device as `autoencoder`."""
    if plan.layerwise_epochs:
        inputs = data
        for depth in range(len(autoencoder.dims)):
            encode, decode = autoencoder.level(depth)
            title = f"pretraining layer {depth + 1}"
            _denoise(nn.Sequential(encode, decode), inputs, plan.layerwise_epochs, title, plan, run)
            inputs = derived(inputs, torch.no_grad()(encode.forward))
    _denoise(autoencoder, data, plan.epochs, "pretraining", plan, run)


def _denoise(
    network: nn.Module, data: Table, epochs: int, title: str, plan: Pretraining, run: Run
) -> None:
    steps_per_epoch = steps_in(len(data), plan.batch_size)
    optimizer = pretraining_optimizer(plan.optimizer, network, plan.learning_rate)
    learner = Learner(optimizer, run.team, network)

    def part(rows: Tensor) -> Tensor:
        clean = taken(data, rows[run.team.share(len(rows))])
        rebuilt = network(run.masked(clean, len(rows), plan.noise))
        return run.team.part(nn.functional.mse_loss(rebuilt, clean), len(clean), len(rows))

    total = epochs * steps_per_epoch
    loop = Loop(run, epochs, title, {"network": network, "optimizer": optimizer})
    for epoch in loop:
        losses = Losses(run.device)
        for within, rows in loop.batches(len(data), plan.batch_size, losses):
            step = epoch * steps_per_epoch + within
            if plan.optimizer == "sgd":
                factor = 0.1 ** (epoch // _SGD_EPOCHS_PER_DROP)
            else:
                factor = min(1, (step + 1) / (0.02 * total), (total - step) / (0.2 * total))
            optimizer.param_groups[0]["lr"] = plan.learning_rate * factor
            losses.append(learner.step(part(rows)))
        loop.show({"loss": run.epoch_mean(losses, title)})
