"""Many linear softmax heads on fixed features, each with its own loss, trained side by side."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dclk.data.lazy_rows import Table, collected, derived, placed, taken
from dclk.features.joined_views import Features
from dclk.training.fingerprint import checksum_of_state
from dclk.training.loops import Loop
from dclk.training.objectives import Balance, confidence, neighbour_loss
from dclk.training.run import Run, adam, check_step, descend, require_finite
from dclk.training.starts.warm_start import Labels
from dclk.training.wide.samples import Lookup
from dclk.training.wide.statements import Statements
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.devices import move_tensor, to_device_of
from dclk_runtime.loss.batches import Batch, cut
from dclk_runtime.loss.expert_loss import ExpertLoss

_LEARNING_RATE = 0.3  # for features whose mean square length is 1
_ROWS = 512  # in a step
_STATEMENTS = 512  # in a step
_STATEMENT_ROWS = 512  # of the wide statements, in a step
_SCORED_ROWS = 16_384
_LOOKUP_ROWS = 16_384
_SCORED_ENTRIES = 2**22
_CHECKED_ROWS = 256
_RECORDS = 50  # in a history
_CLEARLY = 1.0  # a lower loss, where a statement has 1


@dataclass(frozen=True)
class Recipe:
    """The views that a head sees, and the weights of its loss's terms, where a statement has 1."""

    views: tuple[str, ...]
    smoothness: float = 0.0  # of `neighbour_loss`
    balance: float = 0.0  # of `imbalance`
    decay: float = 0.0  # of the squared weights
    confidence: float = 0.0  # of minus `confidence`


class Problem:
    """The training rows' features and neighbours, and the statements.

    With `raw_scores`, a statement's loss is minus its score, and not minus the logarithm of that.
    Sizes cost nothing until their `imbalance` exceeds `free_imbalance`.
    """

    def __init__(
        self,
        features: Features,
        circuits: Circuits | None,
        k: int,
        run: Run,
        *,
        neighbours: Tensor | None = None,
        raw_scores: bool = False,
        init: Labels | None = None,
        free_imbalance: float = 0.0,
    ) -> None:
        self.features = placed(features.table, run.device)  # (n, d)
        self.view_of = np.repeat(["", *features.widths], [1, *features.widths.values()])
        self.circuits = circuits
        self.k = k
        self.run = run
        self.init = init
        self.neighbours = neighbours
        self.raw_scores = raw_scores
        self.free_imbalance = free_imbalance
        self.expert = None if circuits is None else ExpertLoss(circuits, "none")
        self.n_statements = len(circuits or ())
        # About how many rows a step asks for: a sample, its neighbours and a batch's points.
        self.step_rows = 2 * _ROWS + min(len(circuits.rows) if circuits else 0, 2 * _STATEMENTS)
        self.statements: Statements | None = None
        if self.expert is not None:
            self.statements = Statements(self.expert, _STATEMENT_ROWS, run.generator)
        self.balance = Balance.of(circuits, len(self.features), run.device)

    def view(self, name: str, most: int | None = None) -> Table:
        """The view's columns, or the first `most` of them."""
        columns = np.flatnonzero(self.view_of == name)[:most]
        return derived(self.features, lambda rows: rows[:, columns[0] : columns[-1] + 1])

    def logits(self, linear_map: Tensor) -> Tensor:
        """Those of all rows, (n, k)."""
        return collected(self.features, lambda rows: rows @ linear_map)

    def scales(self, recipes: Sequence[Recipe]) -> Tensor:
        """(d, 1, heads): how much each head sees of each feature."""
        seen = [np.isin(self.view_of, r.views) / math.sqrt(len(r.views)) for r in recipes]
        scales = np.where(self.view_of == "", 1, seen).T[:, None]
        return torch.tensor(scales, dtype=self.features.dtype, device=self.features.device)

    def random_weights(self, n_heads: int) -> Tensor:
        return 0.3 * self.run.normal(len(self.view_of), self.k, n_heads)

    def imitate(self, starts: Sequence[Tensor], recipes: Sequence[Recipe]) -> Tensor:
        """The weights, (d, k, heads), that come closest to each head's start: logits, (n, k)."""
        step = math.ceil(len(self.features) / _SCORED_ROWS)
        sample = self.features[::step]
        gram = (sample.T @ sample).cpu().double() / len(sample)
        ridge = 1e-3 * torch.eye(len(gram), dtype=gram.dtype, device="cpu")
        weights = []
        for start, scale in zip(starts, self.scales(recipes).cpu().double().unbind(2), strict=True):
            centred = start[::step] - start[::step].mean(1, keepdim=True)
            targets = (sample.T @ centred).cpu().double() / len(sample)
            weights.append(torch.linalg.solve(scale * gram * scale.T + ridge, scale * targets))
        return torch.stack(weights, 2).to(sample)

    def statement_batches(self) -> Callable[[int], Batch | None]:
        """For each step, a batch of the narrow statements. They are of nearly equal size."""
        if (statements := self.statements) is None or not (count := len(statements.narrow)):
            return lambda _: None
        size = math.ceil(count / math.ceil(count / _STATEMENTS))
        parts = list(statements.stretches(size, statements.narrow))
        batch = cache(lambda number: statements.expert.batch(parts[number]))
        return lambda step: batch(step % len(parts))


def favouring(losses: Tensor, head: int | None) -> Tensor:
    """The losses, such that this head has the least unless another is clearly better."""
    if head is None:
        return losses
    return losses - _CLEARLY * (torch.arange(len(losses), device=losses.device) == head)


class Heads:
    def __init__(
        self,
        problem: Problem,
        recipes: Sequence[Recipe],
        weights: Tensor,
        seen: Tensor | None = None,
    ) -> None:
        """`weights` is (d, k, heads). `seen`, (heads, statements), weighs each one's statements."""
        self.problem = problem
        self.seen = weights.new_ones(len(recipes), problem.n_statements) if seen is None else seen
        scales = problem.scales(recipes)
        # Later views, which no head sees, cost nothing.
        width = int(scales.nonzero()[:, 0].max()) + 1
        self.features = derived(problem.features, lambda rows: rows[:, :width])
        self.scales = scales[:width]
        self.weights = (weights[:width] * (self.scales > 0)).requires_grad_()
        terms = [(r.smoothness, r.balance, r.decay, r.confidence) for r in recipes]
        self.smoothness, self.balance, self.decay, self.confidence = weights.new_tensor(terms).T

    def train(self, steps: int, title: str, melt: float = 1.0) -> None:
        """The decay starts `melt` times as strong, which smooths poor local optima away."""
        optimizer = adam([self.weights], _LEARNING_RATE, memory=0.99)
        batch_of = self.problem.statement_batches()
        statements = self.problem.statements
        self.curves = self.weights.new_zeros(steps, 2, len(self.seen))
        refreshed = self.weights.detach().clone()  # as the wide statements last saw them
        changed = {
            "weights": self.weights,
            "optimizer": optimizer,
            "curves": self.curves,
            "statements": statements,
            "refreshed": refreshed,
        }
        loop = Loop(self.problem.run, steps, title, changed, unit="step", inputs=self._checksum())
        if loop.resumed and statements is not None:
            statements.refresh(self._lookup(weights=refreshed))
        for step in loop:
            left = 1 - step / steps
            optimizer.param_groups[0]["lr"] = _LEARNING_RATE * min(1, 2 * left)
            logits_of = self._lookup()
            loss = prior = self._prior(logits_of, _ROWS, melt ** max(2 * left - 1, 0))
            if statements is not None:
                if (batch := batch_of(step)) is not None:
                    seen = self.seen[:, move_tensor(batch.statements, self.seen.device)]
                    losses = self._statement_losses(logits_of, batch) * seen
                    loss = loss + losses.mean(1) * len(statements.narrow)
                if statements.parts and step % statements.period == 0:
                    statements.refresh(logits_of)
                    refreshed.copy_(self.weights.detach())
                for draw in statements.draws(raw_scores=self.problem.raw_scores):
                    loss = loss + draw.loss(logits_of(draw.rows), self.seen)
            check_step(descend(optimizer, loss.sum()), title)
            self.curves[step, 0] = loss.detach()
            self.curves[step, 1] = prior.detach()
        require_finite(self.curves, title)

    def history(self, head: int) -> list[dict[str, float]]:
        """The last `train` in stretches of steps, each with its last step and its mean losses."""
        records = []
        step = 0
        for part in self.curves[..., head].cpu().split(math.ceil(len(self.curves) / _RECORDS)):
            loss, prior = part.double().mean(0).tolist()
            expert = {"expert": loss - prior} if self.problem.circuits else {}
            records.append({"step": (step := step + len(part)), "loss": loss, **expert})
        return records

    @torch.no_grad()
    def statement_losses(self) -> Tensor:
        """(heads, statements), each weighed as in training."""
        if (statements := self.problem.statements) is None:
            return self.seen
        logits_of = self._lookup()
        losses = torch.empty_like(self.seen)
        for numbers in cut(statements.expert.circuits, statements.exact, 4 * _STATEMENTS):
            batch = statements.expert.batch(numbers)
            # A batch on all rows is scored a few heads at a time.
            count = max(_SCORED_ENTRIES // (len(batch.points) * self.problem.k), 1)
            for first in range(0, len(losses), count):
                heads = slice(first, first + count)
                own = logits_of if count >= len(losses) else self._lookup(heads)
                losses[heads, batch.statements] = self._statement_losses(own, batch).to(losses)
        for part in statements.surrogates:
            estimates = losses.new_tensor(part.losses(logits_of).T)
            losses[:, part.statements] = self._as_trained(estimates, part.statements)
        return losses * losses.new_tensor(statements.factors)

    @torch.no_grad()
    def losses(self) -> Tensor:
        prior = self._prior(self._lookup(), _SCORED_ROWS, 1)
        return prior + (self.statement_losses() * self.seen).sum(1)

    def best(self, favoured: int | None = None) -> int:
        """The head with the least loss, among those that leave the fewest clusters empty."""
        filled = [self._count_filled(head) for head in range(len(self.seen))]
        losses = favouring(self.losses(), favoured)
        return int(np.lexsort((losses.cpu().numpy(), -np.array(filled)))[0])

    def linear_map(self, head: int) -> Tensor:
        """(d, k): takes the features of `joined` to this head's logits."""
        missing = len(self.problem.view_of) - len(self.weights)
        weights = self.weights.detach()[..., head] * self.scales[..., head]
        return torch.nn.functional.pad(weights, (0, 0, 0, missing))

    def logits(self, head: int) -> Tensor:
        return self.problem.logits(self.linear_map(head))

    def _count_filled(self, head: int) -> int:
        """A sample of the rows mostly shows that every cluster has some."""
        features = self.problem.features
        sample = features[:: math.ceil(len(features) / _SCORED_ROWS)]
        if len((sample @ self.linear_map(head)).argmax(1).unique()) == self.problem.k:
            return self.problem.k
        return len(self.logits(head).argmax(1).unique())

    def _checksum(self) -> str:
        """Other rounding can turn a view's axes, and so rob saved weights of their meaning."""
        if self.problem.run.checkpoint is None:
            return ""
        sample = self.features[:: math.ceil(len(self.features) / _CHECKED_ROWS)]
        return checksum_of_state((sample, self.scales, self.smoothness, self.decay))

    def _lookup(self, heads: slice = slice(None), weights: Tensor | None = None) -> Lookup:
        """From rows to their logits, (rows, k, heads), under these weights or the present ones.

        With the heads last, a softmax over few clusters is still SIMD work.
        """
        weights = ((self.weights if weights is None else weights) * self.scales)[..., heads]
        if len(self.features) <= self.problem.step_rows:
            table = torch.tensordot(self.features[:], weights, 1)
            return lambda rows: taken(table, rows)

        def logits_of(rows: Tensor) -> Tensor:
            # A wide statement asks for all its rows, whose features are not copied at once.
            return torch.cat(
                [
                    torch.tensordot(taken(self.features, part), weights, 1)
                    for part in rows.split(_LOOKUP_ROWS)
                ]
            )

        return logits_of

    def _prior(self, logits_of: Lookup, most_rows: int, melt: float) -> Tensor:
        """Each head's loss without the statements, on all rows or on a sample."""
        n = len(self.features)
        neighbours = self.problem.neighbours
        rows = torch.arange(n, device="cpu") if n <= most_rows else self._draw(n, most_rows)
        own = logits_of(rows).softmax(1)
        excess = self.problem.balance.imbalance(own, rows) - self.problem.free_imbalance
        loss: Tensor = self.balance * excess.relu()
        loss = loss + melt * self.decay * self.weights[1:].square().sum((0, 1))
        if neighbours is None:
            return loss.sub(self.confidence * confidence(own))
        others = neighbours[rows, self._draw(neighbours.shape[1], len(rows))]
        near = taken(own, others) if n <= most_rows else logits_of(others).softmax(1)
        return loss.add(self.smoothness * neighbour_loss(own, near))

    def _draw(self, bound: int, count: int) -> Tensor:
        return torch.randint(bound, (count,), generator=self.problem.run.generator, device="cpu")

    def _statement_losses(self, logits_of: Lookup, batch: Batch) -> Tensor:
        assert self.problem.expert is not None
        logits = logits_of(batch.points).permute(2, 0, 1)
        losses: Tensor = self.problem.expert(logits=logits, batch=batch)
        return self._as_trained(losses, batch.statements.numpy())

    def _as_trained(self, losses: Tensor, statements: NDArray[np.int64]) -> Tensor:
        assert self.problem.circuits is not None
        if not self.problem.raw_scores:
            return losses
        weights = to_device_of(self.problem.circuits.weights[statements], losses)
        return -weights * (-losses / weights).exp()
