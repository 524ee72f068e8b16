"""Algorithm 2 of Nghiem, Vrain and Dao: SCAN and the expert loss, back-propagated together."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from dclk.data.lazy_rows import Table, column_means, column_variances, taken
from dclk.metrics import violations
from dclk.training.loops import Loop, steps_in
from dclk.training.objectives import Balance, neighbour_loss
from dclk.training.parallel import Learner, spread
from dclk.training.run import Losses, Run, adam, check_step, require_finite, set_training, settled
from dclk.training.starts.numbering import Numbering
from dclk.training.starts.warm_start import Labels
from dclk.training.wide.statements import Statements
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.loss.expert_loss import ExpertLoss
from dclk_runtime.ragged import ranges

_STAGE = "SCAN training"
_FEWEST_STEPS = 100  # before standing labels count: at a small rate they have not begun to move
_IMITATED_ROWS = 16_384
_CLEARLY = 0.02  # a lower loss than that of the head that started from `init`


@dataclass(frozen=True)
class Schedule:
    max_epochs: int
    tol: float
    batch_size: int
    learning_rate: float
    head_learning_rate: float
    weight_decay: float
    head_decay: float
    entropy_weight: float
    expert_weight: float


@dataclass
class _Review:
    """What the heads made of all rows, between two epochs."""

    labels: Tensor  # (n, heads)
    head: int  # with the least loss
    logits: Tensor  # that head's, (n, k)
    refreshed: Tensor | None  # all heads' logits, if wide statements have seen them


class Network(nn.Module):
    """A backbone, a fixed standardisation of its output, and several linear heads."""

    mean: Tensor
    size: Tensor

    def __init__(self, backbone: nn.Module, codes: Table, k: int, n_heads: int, run: Run) -> None:
        """`codes` is the backbone's output for the training rows, (n, d)."""
        super().__init__()
        self.backbone = backbone
        self.register_buffer("mean", column_means(codes))
        self.register_buffer("size", column_variances(codes).mean().sqrt().clamp(min=1e-12))
        width = codes.shape[1]
        self.weights = nn.Parameter(0.3 / math.sqrt(width) * run.normal(width, k, n_heads))
        self.biases = nn.Parameter(self.mean.new_zeros(k, n_heads))

    def keep(self, count: int, first: int) -> None:
        """Drop all but `count` heads, of which the head `first` is one."""
        self.weights, self.biases = (
            nn.Parameter(values.detach().roll(-first, -1)[..., :count].contiguous())
            for values in (self.weights, self.biases)
        )

    @torch.no_grad()
    def imitate(self, codes: Table, logits: Tensor) -> None:
        """Bring the first head close to these logits, (n, k), by ridge regression."""
        step = math.ceil(len(codes) / _IMITATED_ROWS)
        sample = ((codes[::step] - self.mean) / self.size).cpu().double()
        targets = (logits[::step] - logits[::step].mean(1, keepdim=True)).cpu().double()
        centred = sample - sample.mean(0)
        gram = centred.T @ centred / len(sample)
        gram.diagonal().add_(0.1)
        weights = torch.linalg.solve(gram, centred.T @ targets / len(sample))
        self.weights[..., 0].copy_(weights)
        self.biases[..., 0].copy_((targets - sample @ weights).mean(0))

    def forward(self, inputs: Tensor) -> Tensor:
        """The logits, (n, k, heads)."""
        codes = (self.backbone(inputs).flatten(1) - self.mean) / self.size
        return torch.tensordot(codes, self.weights, 1) + self.biases  # type: ignore[no-any-return]


class Completion:
    """Chooses at random, for each row of a batch, one of the statements that name it."""

    def __init__(self, circuits: Circuits, n_rows: int, among: NDArray[np.int64]) -> None:
        widths = np.diff(circuits.offsets)[among]
        rows = circuits.rows[ranges(circuits.offsets[among], widths)]
        self.statements = np.repeat(among, widths)[np.argsort(rows, kind="stable")]
        self.counts = np.bincount(rows, minlength=n_rows)
        self.starts = np.cumsum(self.counts) - self.counts

    def choose(self, rows: NDArray[np.int64], rng: np.random.Generator) -> NDArray[np.int64]:
        """The statements' numbers, each once."""
        named = rows[self.counts[rows] > 0]
        return np.unique(self.statements[self.starts[named] + rng.integers(self.counts[named])])


class Training:
    def __init__(
        self,
        network: Network,
        view: Callable[[Tensor], Tensor],
        clean_logits: Callable[[], Tensor],
        neighbours: Tensor,
        circuits: Circuits | None,
        schedule: Schedule,
        run: Run,
        init: Labels | None = None,
    ) -> None:
        """`view` gives the network's input for some rows, and `clean_logits` its output for all.

        The first head is the one that started from any `init`.
        """
        self.network = network
        self.view = view
        self.clean_logits = clean_logits
        self.neighbours = neighbours
        self.schedule = schedule
        self.run = run
        self.rng = np.random.default_rng(run.reseed())
        self.expert = ExpertLoss(circuits, "none") if circuits and schedule.expert_weight else None
        if self.expert is not None:
            size = schedule.batch_size
            self.statements = Statements(self.expert, size, run.generator, most_sets=size)
            narrow = self.statements.narrow
            self.completion = Completion(self.expert.circuits, len(neighbours), narrow)
        self.balance = Balance.of(circuits, len(neighbours), run.device)
        self.numbering = Numbering(circuits, len(neighbours), len(network.biases), init=init)
        self.favour = 0.0 if init is None else _CLEARLY
        heads = [network.weights, network.biases]
        self.optimizer = adam(heads, schedule.head_learning_rate, decay=schedule.weight_decay)
        self.optimizer.add_param_group({"params": list(network.backbone.parameters())})
        self.team = run.team
        self.learner = Learner(self.optimizer, run.team, network)
        self.history: list[dict[str, float]] = []

    def train(self) -> tuple[Tensor, int]:
        """The last logits, (n, k), of the head with the least loss, and that head."""
        last = self._review(renumber=True)
        n_rows = len(self.neighbours)
        changed = {
            "network": self.network,
            "optimizer": self.optimizer,
            "generator": self.rng,
            "statements": None if self.expert is None else self.statements,
            "history": self.history,
            "review": last,
        }
        loop = Loop(self.run, self.schedule.max_epochs, "clustering", changed)
        if loop.resumed and last.refreshed is not None:
            self.statements.refresh(last.refreshed.__getitem__)
        for epoch in loop:
            earlier = last.labels
            done = epoch / self.schedule.max_epochs
            rates = self.schedule.head_learning_rate, self.schedule.learning_rate
            for group, rate in zip(self.optimizer.param_groups, rates, strict=True):
                group["lr"] = rate * min(1, 2 * (1 - done))
            set_training(self.network)
            losses = Losses(self.run.device)
            for _, rows in loop.batches(n_rows, self.schedule.batch_size, losses):
                losses.append(self.learner.step(self._batch_loss(rows)))
            record = {"loss": self.run.epoch_mean(losses, _STAGE) / earlier.shape[1]}
            vars(last).update(vars(self._review(renumber=done < 0.5)))
            labels = last.labels[:, last.head]
            record["changed"] = float((labels != earlier[:, last.head]).float().mean())
            if self.expert is not None:
                record["expert"] = float(self.statements.losses(last.logits[..., None]).sum())
                record["violated"] = violations(self.expert.circuits, labels)
            self.history.append(self.team.decided(record.copy))
            loop.show(record)
            begun = (epoch + 1) * steps_in(n_rows, self.schedule.batch_size) >= _FEWEST_STEPS
            filled = len(labels.unique()) == last.logits.shape[1]
            if begun and filled and settled(self.history, self.schedule.tol):
                loop.stop()
        return last.logits, last.head

    def _batch_loss(self, rows: Tensor) -> Tensor:
        """This rank's part of Eq. 15, summed over the heads.

        The backbone makes one pass over all the rows needed. Every rank gets all their logits, so
        the entropy is that of the global batch.
        """
        picks = torch.from_numpy(self.rng.integers(self.neighbours.shape[1], size=len(rows)))
        parts = [rows, self.neighbours[rows, picks]]
        batch = None
        draws = []
        if self.expert is not None:
            batch = self.expert.batch(self.completion.choose(rows.numpy(), self.rng))
            parts.append(batch.points[~torch.isin(batch.points, rows)])
            draws = self.statements.draws()
        needed = torch.cat(parts)
        passed = torch.cat([needed, *(draw.rows for draw in draws)])
        logits = spread(self.team, lambda own: self.network(self.view(own)), passed)
        check_step(logits, _STAGE)
        own, near = logits[: 2 * len(rows)].softmax(1).chunk(2)
        loss = (neighbour_loss(own, near) + self._regularisers(own, rows)) / self.team.size
        if self.expert is not None and batch and (batch := self.team.shard(batch)):
            first_places = np.unique(needed.numpy(), return_index=True)
            places = first_places[1][first_places[0].searchsorted(batch.points.numpy())]
            expert = self.expert(
                logits=taken(logits, torch.from_numpy(places)).permute(2, 0, 1), batch=batch
            )
            loss = loss + self.schedule.expert_weight * expert.sum(1)
        drawn = logits.split([len(needed), *(len(draw.rows) for draw in draws)])[1:]
        for draw, own in zip(draws, drawn, strict=True):
            loss = loss + self.schedule.expert_weight / self.team.size * draw.loss(own, None)
        return loss.sum()

    def _regularisers(self, assignments: Tensor, rows: Tensor | slice = slice(None)) -> Tensor:
        weights = self.network.weights
        decay = self.schedule.head_decay * len(weights) * weights.square().sum((0, 1))
        return self.schedule.entropy_weight * self.balance.imbalance(assignments, rows) + decay

    @torch.no_grad()
    def _review(self, renumber: bool) -> _Review:
        self.team.synchronise(self.network)
        logits = self.clean_logits()
        require_finite(logits, _STAGE)
        if renumber and self.numbering.matters:
            for head in range(logits.shape[2]):
                order = self.team.decided(partial(self.numbering.order, logits[..., head]))
                for values in (logits, self.network.weights, self.network.biases):
                    values[..., head] = values[..., order, head]
        assignments = logits.softmax(1)
        columns = self.neighbours.T[:: math.ceil(self.neighbours.shape[1] / 4)]
        losses = torch.stack([neighbour_loss(assignments, assignments[c]) for c in columns]).mean(0)
        losses += self._regularisers(assignments)
        if self.expert is not None:  # weighed as in a batch of the mean number of statements
            counts = self.completion.counts
            chosen = min(self.schedule.batch_size, len(counts)) * np.mean(counts > 0)
            factors = self.statements.factors.copy()
            narrow = self.statements.narrow
            factors[narrow] = min(chosen / max(len(narrow), 1), 1)
            expert = self.statements.losses(logits) @ logits.new_tensor(factors)
            losses += self.schedule.expert_weight * expert
            self.statements.refresh(logits.__getitem__)
        losses[0] -= self.favour
        head = self.team.decided(lambda: int(losses.argmin()))
        wide = self.expert is not None and self.statements.parts
        return _Review(logits.argmax(1), head, logits[..., head], logits if wide else None)
