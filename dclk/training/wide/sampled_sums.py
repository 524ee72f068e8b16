"""Trains on `total`, `share` and `mean`, by the saddlepoint approximation on a sample of rows."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from dclk.training.run import check_step
from dclk.training.surrogates.sum_table import (
    Floats,
    Ints,
    SumTable,
    tail_losses,
    times,
    with_entries,
)
from dclk.training.wide.samples import Draw, Lookup, Sampled, Sampling, for_doubles
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.devices import to_device, to_device_of
from dclk_runtime.ragged import ranges, starts_of


class Sums(Sampled):
    """A sum becomes one on a sample of its rows, with its bounds scaled to match.

    The bounds also shift by how far that sample was from typical at the refresh, which removes
    most of the sampling noise. A gradient that was only refreshed would make the sums swing.
    """

    def __init__(self, circuits: Circuits, statements: Ints, sampling: Sampling) -> None:
        self.table, rows = SumTable.of(circuits, statements, circuits.min_rows).on_used_rows()
        self.rows = torch.from_numpy(rows)
        terms = self.table.terms
        by_set: dict[bytes, list[int]] = {}
        for number, places in enumerate(np.split(terms.indices, terms.indptr[1:-1])):
            by_set.setdefault(places.tobytes(), []).append(number)
        # The inequalities of each set, end to end.
        self.inequalities = np.concatenate(list(by_set.values()))
        self.starts = starts_of(np.array([len(own) for own in by_set.values()]))
        self.first_entries = terms.indptr[self.inequalities[self.starts[:-1]]]
        widths = np.diff(terms.indptr)[self.inequalities[self.starts[:-1]]].astype(np.int64)
        super().__init__(circuits, statements, widths, sampling)

    def refresh(self, logits_of: Lookup) -> None:
        table = self.table
        self.chances = for_doubles((self.sampling.sharpness * logits_of(self.rows)).softmax(1))
        self.sums = _product(table.terms, self.chances)
        # A mean is not to be mended by emptying its cluster, so a row counts by how far it lies
        # from the cluster's own.
        self.centres = torch.zeros_like(self.sums)
        if len(averages := np.flatnonzero(table.is_average)):
            sizes = _product(table.members[averages], self.chances)
            places = to_device(averages, sizes.device)
            self.centres[places] = self.sums[places] / sizes.clamp(min=1e-6)

    def losses(self, logits_of: Lookup) -> Floats:
        """(statements, heads), on all rows."""
        chances = logits_of(self.rows).softmax(1).detach()
        sums = _product(self.table.terms, chances).cpu().numpy()
        variances = _product(self.table.squares, chances * (1 - chances)).cpu().numpy()
        return self._weighted(self.table.losses(sums, variances))

    def draws(self, per_row: bool, raw_scores: bool) -> Iterator[Draw]:
        whole = self.table.terms
        sets = self._next_sets()
        places, counts = self._sample(sets)
        drawn = whole.indices[np.repeat(self.first_entries[sets], counts) + places]
        n_inequalities = np.diff(self.starts)[sets]
        chosen = self.inequalities[ranges(self.starts[sets], n_inequalities)]
        lengths = np.repeat(counts, n_inequalities)
        columns = ranges(np.repeat(starts_of(counts)[:-1], n_inequalities), lengths)
        entries = whole.data[np.repeat(whole.indptr[chosen], lengths) + places[columns]]
        terms = sparse.csr_array((entries, columns, starts_of(lengths)), (len(chosen), len(drawn)))
        shifts = self._shifts(
            chosen, terms, drawn, lengths / np.repeat(self.widths[sets], n_inequalities)
        )
        scale = self._scale(counts, per_row)
        loss = partial(self._loss, chosen, terms, shifts, scale, raw_scores)
        yield Draw(self.rows[drawn], loss)

    def _shifts(self, chosen: Ints, terms: sparse.csr_array, drawn: Ints, shares: Floats) -> Tensor:
        """What turns the sums of a sample, which has these `shares` of the rows, into excesses."""
        facts = np.stack([shares, self.table.limits[chosen], self.table.margins[chosen]])
        parts, limits, margins = to_device(facts[..., None, None], self.sums.device)
        whole = self.sums[to_device(chosen, self.sums.device)]
        refreshed = _product(terms, self.chances[to_device(drawn, self.sums.device)])
        shifts: Tensor = parts * (whole - limits) - (refreshed + margins)
        return shifts

    def _loss(
        self,
        chosen: Ints,
        terms: sparse.csr_array,
        shifts: Tensor,
        scale: float,
        raw: bool,
        logits: Tensor,
        seen: Tensor | None,
    ) -> Tensor:
        """`terms` are the `chosen` inequalities' in the sample, and `shifts` make excesses."""
        check_step(logits, "training")
        sharpness = self.sampling.sharpness
        assignments = (sharpness * logits).softmax(1)
        chances = for_doubles(assignments)
        device = chances.device
        variances = _product(with_entries(terms, np.square(terms.data)), chances * (1 - chances))
        losses, slopes = tail_losses(_product(terms, chances) + shifts, variances)
        applies = to_device(self.table.applies[chosen, :, None], device)
        owners, places = np.unique(self.table.owners[chosen], return_inverse=True)
        owner_of = to_device(places, device)
        totals = losses.new_zeros(len(owners), losses.shape[2])
        totals.index_add_(0, owner_of, (losses * applies).sum(1))
        value, factors = self._weigh(self.statements[owners], totals, seen, raw)
        slopes = (slopes * applies * factors[owner_of, None]).to(chances)
        gradient = _product(terms.T, slopes)
        if self.table.is_average.any():
            members = with_entries(terms, np.ones_like(terms.data))
            gradient -= _product(members.T, slopes * self.centres[to_device(chosen, device)])
        total = (assignments * gradient.to(logits)).sum((0, 1)) / sharpness
        return scale * (total - total.detach() + value.to(logits))


def _product(matrix: sparse.sparray, values: Tensor) -> Tensor:
    """`times`, on the values' device."""
    if values.is_cpu:
        return torch.from_numpy(times(matrix, values.numpy()))
    rows = matrix.tocsr()
    flat = torch.nn.functional.embedding_bag(
        to_device(rows.indices.astype(np.int64), values.device),
        values.flatten(1),
        to_device(rows.indptr[:-1].astype(np.int64), values.device),
        mode="sum",
        per_sample_weights=to_device_of(rows.data, values),
    )
    return flat.view(len(flat), *values.shape[1:])
