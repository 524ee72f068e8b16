"""Trains on statements that are wider than a step, a sample of their points at a time.

Now and then the trainer shows all their points' logits to `refresh`. Between those times, the
rows that a step does not draw keep the values that they had then.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dclk.training.run import require_finite
from dclk_runtime.backends.large_forms import Host, tallies
from dclk_runtime.circuits.shapes import Tally
from dclk_runtime.devices import working_dtype
from dclk_runtime.loss.batches import Batch, cut
from dclk_runtime.loss.expert_loss import ExpertLoss

_MOST_STEPS = 50_000  # of arithmetic, in a statement that is scored at each step of training
_REFRESH_STEPS = 2000  # statements that take p² times this many are refreshed every p steps
_COUNTED_ROWS = 256  # in a sample of a `size` statement
_SETS_IN_A_STEP = 4
_CHUNK_ENTRIES = 2**22


@dataclass(frozen=True)
class Draw:
    rows: Tensor  # on the CPU
    # From those rows' logits, (rows, k, heads), and each head's weights of the statements, to a
    # term for each head. Its gradient is the one to follow. Its value only estimates the loss.
    loss: Callable[[Tensor, Tensor | None], Tensor]


class Statements:
    """Splits statements into the narrow, which go in batches, and the wide, which are sampled."""

    def __init__(
        self, expert: ExpertLoss, step_rows: int, generator: torch.Generator, sharpness: float = 1
    ) -> None:
        """`sharpness` multiplies the logits that a wide `size` statement counts."""
        self.expert = expert
        self.generator = generator
        circuits = expert.circuits
        widths = np.diff(circuits.offsets)
        costs = np.array([shape.cost for shape in circuits.shapes], np.int64)[circuits.shape_of]
        if joint := circuits.joint:
            grouped = joint.group_of >= 0
            widths[grouped] = joint.plans.plans[joint.group_of[grouped], 0]
            costs[grouped] = joint.plans.costs[joint.group_of[grouped]]
        is_size = np.array([isinstance(s.form, Tally) for s in circuits.shapes])[circuits.shape_of]
        if joint:
            is_size &= joint.group_of < 0
        is_wide = (widths > step_rows) | ((costs > _MOST_STEPS) & ~is_size)
        self.narrow = np.flatnonzero(~is_wide)
        self.is_size = is_size
        # What each statement's exact loss should be multiplied by, to weigh as it does in training.
        counted = min(step_rows, _COUNTED_ROWS)
        self.factors = np.where(is_wide & is_size, counted / widths, 1.0)
        self.parts: list[Messages | Counts] = []
        if len(others := np.flatnonzero(is_wide & ~is_size)):
            self.parts.append(Messages(expert, others, step_rows, generator))
        if len(sizes := np.flatnonzero(is_wide & is_size)):
            self.parts.append(Counts(expert, sizes, counted, generator, sharpness))
        # Steps between refreshes: one pass over the rows, or more if the scores are costly.
        leading = is_wide & (circuits.leaders == np.arange(len(circuits)))
        by_cost = math.sqrt(costs[leading & ~is_size].sum() / _REFRESH_STEPS)
        by_rows = sum(len(part.rows) for part in self.parts) / step_rows
        self.period = math.ceil(max(by_rows, by_cost, 1))

    def batches(self, size: int, among: NDArray[np.intp] | None = None) -> Iterator[Batch]:
        """One pass over the narrow statements, or those `among` them, in random order."""
        return map(self.expert.batch, self.stretches(size, self.narrow if among is None else among))

    def stretches(self, size: int, among: NDArray[np.intp]) -> Iterator[NDArray[np.int64]]:
        """The statements of each of `batches`."""
        order = torch.randperm(len(among), generator=self.generator, device="cpu").numpy()
        return cut(self.expert.circuits, among[order], size)

    def state_dict(self) -> list[int]:
        """Without what `refresh` sets, which is large: a resumed trainer calls that again."""
        return [part.turn for part in self.parts]

    def load_state_dict(self, turns: list[int]) -> None:
        for part, turn in zip(self.parts, turns, strict=True):
            part.turn = turn

    @torch.no_grad()
    def refresh(self, logits_of: Callable[[Tensor], Tensor]) -> None:
        """`logits_of` takes rows to their logits, (rows, k, heads)."""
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
        self.weights = torch.from_numpy(
            np.array([weights[u.statements.numpy()].mean() for u in self.units])
        )
        self.rows = torch.cat([unit.points for unit in self.units])
        lengths = [len(unit.points) for unit in self.units]
        self.owners = torch.from_numpy(np.repeat(np.arange(len(lengths)), lengths))

    def refresh(self, logits_of: Callable[[Tensor], Tensor]) -> None:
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
        drawn = _sample(len(self.rows), self.count, self.generator)
        owners = self.owners[drawn]

        def loss(logits: Tensor, seen: Tensor | None) -> Tensor:
            changes = (logits.log_softmax(1) + self.messages[drawn]).logsumexp(1)
            weights = self.weights[owners, None].to(logits)
            if seen is not None:
                weights = weights * seen[:, self.leaders[owners]].T
            if raw_scores:
                weights = weights * (-self.losses[owners]).exp()
            mean = -(weights * changes.clamp(max=self.gains[drawn] + 1e-5)).mean(0)
            scored = -(-self.losses).exp() if raw_scores else self.losses
            scored = scored if seen is None else scored * seen[:, self.leaders].T
            value = self.weights.to(logits) @ scored
            if per_row:
                return mean - mean.detach() + value / len(self.rows)
            return (mean - mean.detach()) * len(self.rows) + value

        yield Draw(self.rows[drawn], loss)


class Counts:
    """A `size` statement becomes one on a sample of its points, with its bounds scaled to match.

    The bounds also shift by how far that sample was from typical at the refresh, which removes
    most of the sampling noise. A gradient that was only refreshed would make the counts swing.
    """

    def __init__(
        self,
        expert: ExpertLoss,
        statements: NDArray[np.int64],
        count: int,
        generator: torch.Generator,
        sharpness: float,
    ) -> None:
        self.circuits = expert.circuits
        self.count = count
        self.generator = generator
        self.sharpness = sharpness
        by_set: dict[bytes, list[int]] = {}
        for _, numbers, table in self.circuits.tables(statements):
            for number, rows in zip(numbers.tolist(), np.sort(table.astype(np.int64)), strict=True):
                by_set.setdefault(rows.tobytes(), []).append(number)
        sets = [np.frombuffer(key, np.int64) for key in by_set]
        self.rows = torch.from_numpy(np.unique(np.concatenate(sets)))
        self.places = [torch.from_numpy(self.rows.numpy().searchsorted(rows)) for rows in sets]
        self.statements = list(by_set.values())
        self.turn = 0

    def refresh(self, logits_of: Callable[[Tensor], Tensor]) -> None:
        self.chances = (self.sharpness * logits_of(self.rows)).softmax(1)
        whole = len(self.rows)
        self.means = [
            (self.chances if len(p) == whole else self.chances[p]).mean(0) for p in self.places
        ]

    def draws(self, per_row: bool, raw_scores: bool) -> Iterator[Draw]:
        taken = min(len(self.places), _SETS_IN_A_STEP)
        scale = 1 / (taken * self.count) if per_row else len(self.places) / taken
        for _ in range(taken):
            number = self.turn
            self.turn = (self.turn + 1) % len(self.places)
            own = self.places[number]
            drawn = own[_sample(len(own), self.count, self.generator)]
            yield Draw(self.rows[drawn], partial(self._loss, number, drawn, scale, raw_scores))

    def _loss(
        self,
        number: int,
        drawn: Tensor,
        scale: float,
        raw: bool,
        logits: Tensor,
        seen: Tensor | None,
    ) -> Tensor:
        circuits = self.circuits
        n = len(self.places[number])
        count = len(drawn)
        shifts = (self.chances[drawn].sum(0) - count * self.means[number]).T.cpu().numpy()
        logs = (self.sharpness * logits.detach()).permute(2, 0, 1).cpu().double().log_softmax(2)
        require_finite(logs, "training")
        total = value = logits.new_zeros(logits.shape[2])
        for statement in self.statements[number]:
            form = circuits.shapes[circuits.shape_of[statement]].form
            assert isinstance(form, Tally)
            lows, highs = (
                np.where(bound == edge, edge * count // n, np.rint(bound * (count / n) + shifts))
                .clip(0, count)
                .astype(np.int32, order="C")
                for bound, edge in ((form.lows, 0), (form.highs, n))
            )
            host = Host(logs, gradient := torch.zeros(logs.shape, dtype=logs.dtype, device="cpu"))
            confidence = circuits.confidences[[statement]]
            kernel = tallies(np.arange(count)[None], lows, highs)
            log_scores = host.run(kernel, 32 * logs[0].numel(), confidence, np.ones((len(logs), 1)))
            scores = logits.new_tensor(np.exp(log_scores[:, 0]))
            weights = circuits.weights[statement] * scale * (scores if raw else 1)
            weights = weights if seen is None else weights * seen[:, statement]
            total = total + weights * (logits * gradient.permute(1, 2, 0).to(logits)).sum((0, 1))
            value = value - weights * (1 if raw else logits.new_tensor(log_scores[:, 0]))
        return total - total.detach() + value


def _sample(bound: int, count: int, generator: torch.Generator) -> Tensor:
    if bound <= 8 * count:
        return torch.randperm(bound, generator=generator, device="cpu")[:count]
    return torch.randint(bound, (count,), generator=generator, device="cpu")
