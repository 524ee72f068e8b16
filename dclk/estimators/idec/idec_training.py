"""Algorithm 1 of Nghiem, Vrain and Dao: IDEC and the expert loss, back-propagated separately."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from dclk.data.lazy_rows import Table, taken
from dclk.estimators.idec.stopwatch import Stopwatch
from dclk.metrics import violations
from dclk.networks.autoencoder import Autoencoder
from dclk.training.loops import Loop
from dclk.training.parallel import Learner, spread
from dclk.training.run import Losses, Run, adam, require_finite, settled
from dclk.training.starts.k_means import first_centres
from dclk.training.wide.statements import Statements
from dclk_runtime.loss.batches import Batch

_STAGE = "IDEC training"

# Student's kernel is so flat that its soft counts are far nearer to equal than the true sizes.
# So sums, and `Apart` of wide sets, see the logits times this.
SIZE_SHARPNESS = 8.0


@dataclass(frozen=True)
class Schedule:
    max_epochs: int
    tol: float
    batch_size: int
    statement_batch_size: int
    learning_rate: float
    clustering_weight: float
    expert_weight: float
    statement_passes: int = 1
    wide_weight: float = 1.0


@dataclass
class _Epoch:
    """What an epoch's pass over the data starts from."""

    assignments: Tensor
    labels: NDArray[np.int64]  # at the end of the last epoch
    record: dict[str, float]


def student_logits(codes: Tensor, centres: Tensor) -> Tensor:
    """(n, k). Their softmax is the soft assignment of Eq. 10."""
    distances = torch.cdist(codes, centres, compute_mode="donot_use_mm_for_euclid_dist")
    return -distances.square().log1p()


class Training:
    def __init__(
        self,
        autoencoder: Autoencoder,
        centres: Tensor,
        data: Table,
        statements: Statements | None,
        schedule: Schedule,
        run: Run,
    ) -> None:
        self.autoencoder = autoencoder
        self.data = data
        self.statements = statements
        self.expert = None if statements is None else statements.expert
        self.schedule = schedule
        self.run = run
        self.team = run.team
        self.centres = nn.Parameter(centres)
        optimizer = adam([*autoencoder.parameters(), self.centres], schedule.learning_rate)
        self.trained = nn.ModuleList([autoencoder, nn.ParameterList([self.centres])])
        self.learner = Learner(optimizer, run.team, self.trained)
        self.expert_time = Stopwatch(run.device)

    def train(self) -> list[dict[str, float]]:
        """Stops after `max_epochs`, or when under `tol` of the labels change in an epoch."""
        history: list[dict[str, float]] = []
        now = _Epoch(assignments := self._assignments(), _labels(assignments), {})
        changed = {
            "network": self.trained,
            "optimizer": self.learner.optimizer,
            "statements": self.statements,
            "history": history,
            "epoch": now,
        }
        loop = Loop(self.run, self.schedule.max_epochs, "clustering", changed)
        for epoch in loop:
            if not loop.midway:
                now.record = {}
                if self.statements is not None and len(self.statements.narrow):
                    for _ in range(self.schedule.statement_passes):
                        losses = self._expert_pass(self.statements)
                    now.record["expert"] = self.run.epoch_mean(losses, _STAGE)
                    now.assignments = self._assignments()
            record = now.record
            earlier = now.labels
            if self.statements is not None and self.statements.parts:
                record["expert"] = self._refresh(self.statements, now.assignments)
            target = _target(now.assignments)
            record["reconstruction"], record["clustering"] = self._data_pass(target, loop)
            labels = _labels(assignments := self._assignments())
            # A split may break statements, so the last quarter is left for them to settle.
            in_time = self.expert is None or epoch < 0.75 * self.schedule.max_epochs
            if in_time and len(np.unique(labels)) < len(self.centres):
                self._revive_a_cluster(labels)
                labels = _labels(assignments := self._assignments())
            now.assignments = assignments
            now.labels = labels
            record["changed"] = float(np.mean(labels != earlier))
            if self.expert is not None:
                record["violated"] = violations(self.expert.circuits, labels)
            history.append(self.team.decided(record.copy))
            loop.show(record)
            if settled(history, self.schedule.tol):
                loop.stop()
        self.team.synchronise(self.trained)
        return history

    def _refresh(self, statements: Statements, assignments: Tensor) -> float:
        """Returns the mean loss of all statements."""
        with self.expert_time.running():
            logs = assignments.log()
            statements.refresh(lambda rows: logs[rows, :, None])
            return float(statements.losses(logs[..., None]).mean())

    def _wide_loss(self, statements: Statements) -> Tensor:
        total = self.centres.new_zeros(())
        for draw in statements.draws(per_row=True):
            # A count is no sum over rows, so every rank scores the whole sample.
            logits = spread(self.team, self._logits, draw.rows)
            total = total + draw.loss(logits[..., None], None)[0]
        return self.schedule.wide_weight / self.team.size * total

    def _logits(self, rows: Tensor) -> Tensor:
        return student_logits(self.autoencoder.encoder(taken(self.data, rows)), self.centres)

    def _batches(self, statements: Statements) -> Iterator[tuple[Batch, int, float]]:
        """This rank's share of each, the number of statements in the whole, and its sharpness."""
        narrow = statements.narrow
        is_size = statements.is_size[statements.narrow]
        for among, sharpness in ((narrow[~is_size], 1), (narrow[is_size], SIZE_SHARPNESS)):
            if len(among):
                for numbers in statements.stretches(self.schedule.statement_batch_size, among):
                    with self.expert_time.running():
                        batch = self.team.shard(whole := statements.expert.batch(numbers))
                    yield batch, len(whole), sharpness

    def _expert_pass(self, statements: Statements) -> Losses:
        losses = Losses(self.run.device)
        for batch, count, sharpness in self._batches(statements):
            logits = self._logits(batch.points)
            self.run.check_step_everywhere(logits, _STAGE)
            # The gradient is taken in two legs, so that the expert loss's own time is known.
            with self.expert_time.running():
                mean = statements.expert(logits=sharpness * logits, batch=batch)
                loss = self.team.part(mean, len(batch), count)
                (gradient,) = torch.autograd.grad(loss / sharpness, logits)
            losses.append(loss)
            self.learner.step(self.schedule.expert_weight * (logits * gradient).sum())
        return losses

    def _data_pass(self, target: Tensor, loop: Loop) -> tuple[float, float]:
        reconstructions = Losses(self.run.device)
        divergences = Losses(self.run.device)

        def part(rows: Tensor) -> Tensor:
            clean = taken(self.data, own := rows[self.team.share(len(rows))])
            codes = self.autoencoder.encoder(clean)
            logs = student_logits(codes, self.centres).log_softmax(1)
            means = (
                nn.functional.mse_loss(self.autoencoder.decoder(codes), clean),
                nn.functional.kl_div(logs, taken(target, own), reduction="batchmean"),
            )
            reconstruction, divergence = (self.team.part(m, len(own), len(rows)) for m in means)
            reconstructions.append(reconstruction)
            divergences.append(divergence)
            loss = reconstruction + self.schedule.clustering_weight * divergence
            if self.statements is not None and self.statements.parts:
                loss = loss + self._wide_loss(self.statements)
            return loss

        size = self.schedule.batch_size
        for _, rows in loop.batches(len(self.data), size, reconstructions, divergences):
            self.learner.step(part(rows))
        mean = partial(self.run.epoch_mean, stage=_STAGE)
        return mean(reconstructions), mean(divergences)

    @torch.no_grad()
    def _revive_a_cluster(self, labels: NDArray[np.int64]) -> None:
        """Give an empty cluster half of the one that breaks most statements, or of the largest.

        Must-links empty a cluster when they join the two halves of a class, and no gradient
        reaches its centre afterwards.
        """
        k = len(self.centres)
        sizes = np.bincount(labels, minlength=k)
        blame = np.zeros(k, np.int64)
        if self.expert is not None:
            circuits = self.expert.circuits
            broken = np.repeat(~circuits.satisfied(labels), np.diff(circuits.offsets))
            blame = np.bincount(labels[circuits.rows[broken]], minlength=k)
        donor = int(np.lexsort((sizes, blame, sizes > 1))[-1])
        codes = self.team.over_rows(self.data, self.autoencoder.encode).cpu().numpy()
        halves = self.team.decided(
            partial(first_centres, codes[labels == donor], 2, None, 3, False, self.run.reseed())
        )
        self.centres[[donor, int(sizes.argmin())]] = self.centres.new_tensor(halves)

    @torch.no_grad()
    def _assignments(self) -> Tensor:
        """Those of all rows on every rank, so the clusters' frequencies are those of all rows."""

        def assign(rows: Table) -> Tensor:
            return student_logits(self.autoencoder.encode(rows), self.centres).softmax(1)

        assignments = self.team.over_rows(self.data, assign)
        require_finite(assignments, _STAGE)
        return assignments


def _labels(assignments: Tensor) -> NDArray[np.int64]:
    return assignments.argmax(1).cpu().numpy()


def _target(assignments: Tensor) -> Tensor:
    """P of Eq. 12: S sharpened, with large clusters held back."""
    sharpened = assignments.square() / assignments.sum(0)
    return sharpened / sharpened.sum(1, keepdim=True)
