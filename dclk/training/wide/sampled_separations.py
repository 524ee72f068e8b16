"""Trains on `Apart` of wide sets, by the clusters that each set owns."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor

from dclk.training.surrogates.ownership import Ownership
from dclk.training.surrogates.sum_table import Floats, Ints
from dclk.training.wide.samples import Draw, Lookup, Sampled, Sampling, for_doubles
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.formula import ApartSets
from dclk_runtime.ragged import ranges


class Separations(Sampled):
    """The clusters get their owners at each refresh, and a sample of rows is drawn to its own."""

    def __init__(self, circuits: Circuits, statements: Ints, sampling: Sampling) -> None:
        widths = np.diff(circuits.offsets)[statements]
        super().__init__(circuits, statements, widths, sampling)
        slots = ranges(circuits.offsets[statements], widths)
        self.rows = torch.from_numpy(circuits.rows[slots].astype(np.int64))
        self.rows_of = self.rows.split(widths.tolist())
        formulas = (circuits.shapes[shape].formula for shape in circuits.shape_of[statements])
        self.ownerships = [Ownership(f.sizes) for f in formulas if isinstance(f, ApartSets)]

    def refresh(self, logits_of: Lookup) -> None:
        self.owners = [
            ownership.choose(for_doubles(logits_of(rows[ownership.voters]).softmax(1)))
            for ownership, rows in zip(self.ownerships, self.rows_of, strict=True)
        ]

    def losses(self, logits_of: Lookup) -> Floats:
        """(statements, heads), on all rows."""
        losses = [
            ownership.losses(for_doubles(logits_of(rows).softmax(1)))
            for ownership, rows in zip(self.ownerships, self.rows_of, strict=True)
        ]
        return self._weighted(torch.stack(losses).cpu().numpy())

    def draws(self, per_row: bool, raw_scores: bool) -> Iterator[Draw]:
        for number, slots, scale in self._samples(per_row):
            loss = partial(self._loss, number, slots, scale, raw_scores)
            yield Draw(self.rows_of[number][slots], loss)

    def _loss(
        self, number: int, slots: Ints, scale: float, raw: bool, logits: Tensor, seen: Tensor | None
    ) -> Tensor:
        sharpness = self.sampling.sharpness
        allowed = self.ownerships[number].allowed(self.owners[number], slots)
        logs = (sharpness * logits).log_softmax(1)
        own = logs.masked_fill(~allowed.to(logs.device), -torch.inf)
        losses = -own.logsumexp(1).sum(0)
        hard = for_doubles(losses)[None]
        value, factors = self._weigh(self.statements[[number]], hard, seen, raw)
        total = losses * factors[0].to(logits) / sharpness
        return scale * (total - total.detach() + value.to(logits))
