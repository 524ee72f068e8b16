"""Trains on statements that are wider than a step, a sample of their points at a time.

Now and then the trainer shows all their points' logits to `refresh`. Between those times, the
rows that a step does not draw keep the values that they had then.
"""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dclk.training.surrogates.choice import is_of_kind, is_weighted_sum, is_wide_separation
from dclk.training.wide.sampled_separations import Separations
from dclk.training.wide.sampled_sizes import Sizes
from dclk.training.wide.sampled_sums import Sums
from dclk.training.wide.samples import Draw, Lookup, Sampling, sample
from dclk_runtime.circuits.shapes import Tally
from dclk_runtime.devices import move_tensor, to_device_of, working_dtype
from dclk_runtime.loss.batches import Batch, cut
from dclk_runtime.loss.expert_loss import ExpertLoss

_MOST_STEPS = 50_000  # of arithmetic, in a statement that is scored at each step of training
_REFRESH_STEPS = 2000  # statements that take p² times this many are refreshed every p steps
_SAMPLED_ROWS = 256  # of a sum, or of `Apart` of sets
_CHUNK_ENTRIES = 2**22


class Statements:
    """Splits statements into the narrow, which go in batches, and the wide, which are sampled."""

    def __init__(
        self,
        expert: ExpertLoss,
        step_rows: int,
        generator: torch.Generator,
        sharpness: float = 1,
        most_sets: float = math.inf,
    ) -> None:
        """`sharpness` multiplies the logits that sums and wide sets see.

        A step's samples of those stand for the statements on at most `most_sets` sets of rows.
        """
        self.expert = expert
        self.generator = generator
        circuits = expert.circuits
        widths = np.diff(circuits.offsets)
        costs = np.array([shape.cost for shape in circuits.shapes], np.int64)[circuits.shape_of]
        self.is_size = is_of_kind(circuits, lambda shape: isinstance(shape.form, Tally))
        if joint := circuits.joint:
            grouped = joint.group_of >= 0
            widths[grouped] = joint.plans.plans[joint.group_of[grouped], 0]
            costs[grouped] = joint.plans.costs[joint.group_of[grouped]]
            self.is_size &= ~grouped
        is_sum = is_of_kind(circuits, is_weighted_sum)
        is_separation = is_of_kind(circuits, is_wide_separation)
        is_exact = ~is_sum & ~is_separation
        is_wide_size = self.is_size & (widths > step_rows)
        is_wide = is_exact & ~self.is_size & ((widths > step_rows) | (costs > _MOST_STEPS))
        self.exact = np.flatnonzero(is_exact)  # all that have no surrogate
        self.narrow = np.flatnonzero(is_exact & ~is_wide & ~is_wide_size)

        sampling = Sampling(min(step_rows, _SAMPLED_ROWS), generator, sharpness, most_sets)
        self.surrogates: list[Sums | Separations] = []
        if is_sum.any():
            self.surrogates.append(Sums(circuits, np.flatnonzero(is_sum), sampling))
        if is_separation.any():
            self.surrogates.append(Separations(circuits, np.flatnonzero(is_separation), sampling))
        sampled: list[Sizes | Sums | Separations] = [*self.surrogates]
        if is_wide_size.any():
            sampled.append(Sizes(circuits, np.flatnonzero(is_wide_size), sampling))
        self.parts: list[Messages | Sizes | Sums | Separations] = [*sampled]
        if is_wide.any():
            self.parts.insert(0, Messages(expert, np.flatnonzero(is_wide), step_rows, generator))
        # What each statement's loss should be multiplied by, to weigh as it does in training.
        self.factors = np.ones(len(circuits))
        for part in sampled:
            drawn = np.minimum(sampling.count / widths[part.statements], 1)
            self.factors[part.statements] = part.share * drawn
        # Steps between refreshes: one pass over the rows, or more if the scores are costly.
        leading = is_wide & (circuits.leaders == np.arange(len(circuits)))
        by_cost = math.sqrt(costs[leading].sum() / _REFRESH_STEPS)
        by_rows = sum(len(part.rows) for part in self.parts) / step_rows
        self.period = math.ceil(max(by_rows, by_cost, 1))

    @torch.no_grad()
    def losses(self, logits: Tensor) -> Tensor:
        """(heads, statements), from all rows' logits, (n, k, heads). Surrogates stand in."""
        losses = logits.new_empty(logits.shape[2], len(self.factors))
        batch = self._exact_batch
        exact = self._unreduced(logits=logits[batch.points].permute(2, 0, 1), batch=batch)
        losses[:, batch.statements] = exact.to(losses)
        for part in self.surrogates:
            losses[:, part.statements] = losses.new_tensor(part.losses(logits.__getitem__).T)
        return losses

    @cached_property
    def _unreduced(self) -> ExpertLoss:
        if self.expert.reduction == "none":
            return self.expert
        return ExpertLoss(self.expert.circuits, "none", self.expert.backend)

    @cached_property
    def _exact_batch(self) -> Batch:
        return self._unreduced.batch(self.exact)

    def stretches(self, size: int, among: NDArray[np.intp]) -> Iterator[NDArray[np.int64]]:
        """One pass over these statements in random order, a batch's worth at a time."""
        order = torch.randperm(len(among), generator=self.generator, device="cpu").numpy()
        return cut(self.expert.circuits, among[order], size)

    def state_dict(self) -> list[int]:
        """Without what `refresh` sets, which is large: a resumed trainer calls that again."""
        return [part.turn for part in self.parts]

    def load_state_dict(self, turns: list[int]) -> None:
        for part, turn in zip(self.parts, turns, strict=True):
            part.turn = turn

    @torch.no_grad()
    def refresh(self, logits_of: Lookup) -> None:
        for part in self.parts:
            part.refresh(logits_of)

    def draws(self, per_row: bool = False, raw_scores: bool = False) -> list[Draw]:
        """One step's samples. `per_row` makes their losses means over the rows, and not totals."""
        return [draw for part in self.parts for draw in part.draws(per_row, raw_scores)]


class Messages:
    """With the other rows fixed, a score is linear in one row: S_i times a message to that row.

    So a row's term has the exact gradient at the refresh. It may gain no more than twice its
    share of what the statement then lost, or every row would make up for the whole.
    """

    turn = 0  # all rows are one set

    def __init__(
        self,
        expert: ExpertLoss,
        statements: NDArray[np.int64],
        count: int,
        generator: torch.Generator,
    ) -> None:
        self.expert = ExpertLoss(expert.circuits, "sum", expert.backend)
        self.count = count
        self.generator = generator
        leaders = np.unique(expert.circuits.leaders[statements])
        self.units = [self.expert.batch([leader]) for leader in leaders]
        weights = expert.circuits.weights
        self.leaders = torch.from_numpy(leaders)
        self.weights = np.array([weights[unit.statements.numpy()].mean() for unit in self.units])
        self.rows = torch.cat([unit.points for unit in self.units])
        lengths = [len(unit.points) for unit in self.units]
        self.owners = torch.from_numpy(np.repeat(np.arange(len(lengths)), lengths))

    def refresh(self, logits_of: Lookup) -> None:
        messages = []
        gains = []
        losses = []
        for unit, weight in zip(self.units, self.weights.tolist(), strict=True):
            logits = logits_of(unit.points)
            heads = max(_CHUNK_ENTRIES // logits[..., 0].numel(), 1)
            found = [self._messages(unit, weight, part) for part in logits.split(heads, 2)]
            message, loss = (torch.cat(parts, -1) for parts in zip(*found, strict=True))
            best = message.amax(1).clamp(min=0)
            gains.append(2 * loss * best / best.sum(0).clamp(min=1e-30))
            messages.append(message)
            losses.append(loss)
        self.messages = torch.cat(messages)
        self.gains = torch.cat(gains)
        self.losses = torch.stack(losses)

    def _messages(self, unit: Batch, weight: float, logits: Tensor) -> tuple[Tensor, Tensor]:
        leaf = logits.permute(2, 0, 1).to(working_dtype(logits.device), copy=True).requires_grad_()
        with torch.enable_grad():
            loss = self.expert(logits=leaf, batch=unit) / weight
            (gradient,) = torch.autograd.grad(loss.sum(), leaf)
        logs = leaf.log_softmax(2)
        conditioned = (logs.exp() - gradient).clamp(min=0).log()
        return (conditioned - logs).clamp(min=-25).permute(1, 2, 0).to(logits), loss.detach().to(
            logits
        )

    def draws(self, per_row: bool, raw_scores: bool) -> Iterator[Draw]:
        drawn = sample(len(self.rows), self.count, self.generator)

        def loss(logits: Tensor, seen: Tensor | None) -> Tensor:
            places, owners = move_tensor(torch.stack([drawn, self.owners[drawn]]), logits.device)
            changes = (logits.log_softmax(1) + self.messages[places]).logsumexp(1)
            of_units = to_device_of(self.weights, logits)
            weights = of_units[owners, None]
            scored = -(-self.losses).exp() if raw_scores else self.losses
            if seen is not None:
                seen = seen[:, move_tensor(self.leaders, seen.device)].T
                weights = weights * seen[owners]
                scored = scored * seen
            if raw_scores:
                weights = weights * (-self.losses[owners]).exp()
            mean = -(weights * changes.clamp(max=self.gains[places] + 1e-5)).mean(0)
            value = of_units @ scored
            if per_row:
                return mean - mean.detach() + value / len(self.rows)
            return (mean - mean.detach()) * len(self.rows) + value

        yield Draw(self.rows[drawn], loss)
