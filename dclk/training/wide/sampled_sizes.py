"""Trains on `size`, by its exact score on a sample of rows."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dclk.training.run import check_step
from dclk.training.surrogates.sum_table import Ints
from dclk.training.wide.samples import Draw, Lookup, Sampled, Sampling, for_doubles
from dclk_runtime.backends.cpu.fused.sizes.kernels import ExactSizes
from dclk_runtime.backends.portable.tallies.scoring import size_losses
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.shapes import Tally
from dclk_runtime.devices import to_device


class Sizes(Sampled):
    """As `Sums`, but a count on a sample is cheap to score exactly, and that trains better."""

    def __init__(self, circuits: Circuits, statements: Ints, sampling: Sampling) -> None:
        by_set: dict[bytes, list[int]] = {}
        for _, numbers, table in circuits.tables(statements):
            for number, rows in zip(numbers.tolist(), np.sort(table.astype(np.int64)), strict=True):
                by_set.setdefault(rows.tobytes(), []).append(number)
        sets = [np.frombuffer(key, np.int64) for key in by_set]
        self.rows = torch.from_numpy(np.unique(np.concatenate(sets)))
        self.places = [self.rows.numpy().searchsorted(rows) for rows in sets]
        self.statements_of = list(by_set.values())
        super().__init__(circuits, statements, np.array(list(map(len, self.places))), sampling)

    def refresh(self, logits_of: Lookup) -> None:
        self.chances = for_doubles((self.sampling.sharpness * logits_of(self.rows)).softmax(1))
        whole = len(self.rows)
        self.means = [
            (self.chances if len(places) == whole else self._chances_at(places)).mean(0)
            for places in self.places
        ]

    def _chances_at(self, places: Ints) -> Tensor:
        return self.chances[to_device(places, self.chances.device)]

    def draws(self, per_row: bool, raw_scores: bool) -> Iterator[Draw]:
        for number, places, scale in self._samples(per_row):
            drawn = self.places[number][places]
            yield Draw(self.rows[drawn], partial(self._loss, number, drawn, scale, raw_scores))

    def _loss(
        self, number: int, drawn: Ints, scale: float, raw: bool, logits: Tensor, seen: Tensor | None
    ) -> Tensor:
        n = len(self.places[number])
        count = len(drawn)
        shifts = (self._chances_at(drawn).sum(0) - count * self.means[number]).T
        logs = for_doubles(self.sampling.sharpness * logits).permute(2, 0, 1).double()
        logs = logs.log_softmax(2)
        check_step(logs, "training")
        total = value = logits.new_zeros(logits.shape[2])
        for statement in self.statements_of[number]:
            form = self.circuits.shapes[self.circuits.shape_of[statement]].form
            assert isinstance(form, Tally)
            lows = _scaled(form.lows, 0, n, count, shifts)
            highs = _scaled(form.highs, n, n, count, shifts)
            losses, gradient = _score(logs, lows, highs)
            own, factors = self._weigh(np.array([statement]), losses[None], seen, raw)
            followed = (logits * gradient.permute(1, 2, 0).to(logits)).sum((0, 1))
            total = total + factors[0].to(logits) * followed
            value = value + own.to(logits)
        return scale * (total - total.detach() + value)


def _scaled(bounds: NDArray[np.int32], edge: int, n: int, count: int, shifts: Tensor) -> Tensor:
    """(heads, k): from bounds on n rows, those on `count`. One at the `edge` bounds nothing."""
    moved = (to_device(bounds * (count / n), shifts.device) + shifts).nan_to_num().round()
    kept = moved.masked_fill(to_device(bounds == edge, shifts.device), edge * count // n)
    return kept.clamp(0, count).int().contiguous()


def _score(logs: Tensor, lows: Tensor, highs: Tensor) -> tuple[Tensor, Tensor]:
    """From (heads, rows, k), each head's loss, and its gradient by the logits."""
    if not logs.is_cpu:
        return size_losses(logs, lows, highs)
    x = logs.contiguous().numpy()
    rows = np.arange(x.shape[1], dtype=np.int32)[None]
    sizes = ExactSizes(
        x, True, torch.finfo(logs.dtype).tiny, rows, lows.numpy(), highs.numpy(), True
    )
    gradient = np.zeros(x.shape)
    sizes.add_gradient(np.ones((len(x), 1)), rows, gradient)
    return torch.from_numpy(-sizes.log_scores[:, 0]), torch.from_numpy(gradient)
