"""Trains on sums and on `Apart` of sets, a sample of their rows at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from dclk.training.run import require_finite
from dclk.training.surrogates.ownership import Ownership
from dclk.training.surrogates.sum_table import (
    Floats,
    Ints,
    SumTable,
    doubted,
    tail_losses,
    times,
    with_entries,
)
from dclk_runtime.backends.cpu.host_forms import Host, tallies
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.formula import ApartSets
from dclk_runtime.circuits.shapes import Tally
from dclk_runtime.ragged import ranges, starts_of

Lookup = Callable[[Tensor], Tensor]  # from rows to their logits, (rows, k, heads)

_SAMPLES_IN_A_STEP = 4  # of full size. Smaller sets come in greater numbers.


@dataclass(frozen=True)
class Draw:
    rows: Tensor  # on the CPU
    # From those rows' logits, (rows, k, heads), and each head's weights of the statements, to a
    # term for each head. Its gradient is the one to follow. Its value only estimates the loss.
    loss: Callable[[Tensor, Tensor | None], Tensor]


@dataclass(frozen=True)
class Sampling:
    count: int  # the most rows in a sample
    generator: torch.Generator
    sharpness: float  # multiplies the logits
    most_sets: float  # that a step's loss stands for


class _Sampled:
    """Sets of rows take turns. Each statement weighs as one on only its sample would."""

    def __init__(
        self, circuits: Circuits, statements: Ints, widths: Ints, sampling: Sampling
    ) -> None:
        """`widths` are those of the sets."""
        self.circuits = circuits
        self.statements = statements
        self.widths = widths
        self.sampling = sampling
        self.turn = 0
        self.share = min(sampling.most_sets / len(widths), 1)

    def _next_sets(self) -> Ints:
        room = _SAMPLES_IN_A_STEP * self.sampling.count
        sets = (self.turn + np.arange(min(len(self.widths), room))) % len(self.widths)
        sets = sets[np.minimum(self.widths[sets], self.sampling.count).cumsum() <= room]
        self.turn = (self.turn + len(sets)) % len(self.widths)
        return sets

    def _sample(self, sets: Ints) -> tuple[Ints, Ints]:
        """The places drawn within each set, end to end, and how many each set has."""
        widths = self.widths[sets]
        counts = np.minimum(widths, self.sampling.count)
        places = ranges(np.zeros_like(counts), counts)
        starts = starts_of(counts)
        for wide in np.flatnonzero(widths > counts):
            drawn = sample(int(widths[wide]), self.sampling.count, self.sampling.generator)
            places[starts[wide] : starts[wide + 1]] = drawn.numpy()
        return places, counts

    def _samples(self, per_row: bool) -> Iterator[tuple[int, Ints, float]]:
        """Each of a step's sets, with the places drawn within it and the factor of its loss."""
        sets = self._next_sets()
        places, counts = self._sample(sets)
        for number, own in zip(sets.tolist(), np.split(places, counts.cumsum()[:-1]), strict=True):
            yield number, own, self._scale(counts, per_row)

    def _scale(self, counts: Ints, per_row: bool) -> float:
        return 1 / counts.sum() if per_row else self.share * len(self.widths) / len(counts)

    def _weigh(
        self, numbers: Ints, losses: Floats, seen: Tensor | None, raw: bool
    ) -> tuple[Floats, Floats]:
        """From hard losses, (statements, heads), each head's term and its slopes by those."""
        losses, slopes = doubted(losses, self.circuits.confidences[numbers])
        weights = self.circuits.weights[numbers, None]
        if seen is not None:
            weights = weights * seen[:, numbers].T.cpu().numpy()
        if raw:
            losses = -np.exp(-losses)
            slopes = -losses * slopes
        return (weights * losses).sum(0), weights * slopes

    def _weighted(self, losses: Floats) -> Floats:
        """The hard losses of all statements, (statements, heads), as `ExpertLoss` gives them."""
        soft = doubted(losses, self.circuits.confidences[self.statements])[0]
        return self.circuits.weights[self.statements, None] * soft


class Sums(_Sampled):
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
        self.chances = _array((self.sampling.sharpness * logits_of(self.rows)).softmax(1))
        self.sums = times(table.terms, self.chances)
        # A mean is not to be mended by emptying its cluster, so a row counts by how far it lies
        # from the cluster's own.
        self.centres = np.zeros_like(self.sums)
        sizes = times(table.members[table.is_average], self.chances)
        self.centres[table.is_average] = self.sums[table.is_average] / sizes.clip(min=1e-6)

    def losses(self, logits_of: Lookup) -> Floats:
        """(statements, heads), on all rows."""
        chances = _array(logits_of(self.rows).softmax(1))
        sums = times(self.table.terms, chances)
        variances = times(self.table.squares, chances * (1 - chances))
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
        parts = (lengths / np.repeat(self.widths[sets], n_inequalities))[:, None, None]
        shifts = parts * (self.sums[chosen] - self.table.limits[chosen, None, None])
        shifts -= times(terms, self.chances[drawn]) + self.table.margins[chosen, None, None]
        scale = self._scale(counts, per_row)
        loss = partial(self._loss, chosen, terms, shifts, scale, raw_scores)
        yield Draw(self.rows[drawn], loss)

    def _loss(
        self,
        chosen: Ints,
        terms: sparse.csr_array,
        shifts: Floats,
        scale: float,
        raw: bool,
        logits: Tensor,
        seen: Tensor | None,
    ) -> Tensor:
        """`terms` are the `chosen` inequalities' in the sample, and `shifts` make excesses."""
        require_finite(logits, "training")
        sharpness = self.sampling.sharpness
        assignments = (sharpness * logits).softmax(1)
        chances = _array(assignments)
        variances = times(with_entries(terms, np.square(terms.data)), chances * (1 - chances))
        losses, slopes = tail_losses(times(terms, chances) + shifts, variances)
        applies = self.table.applies[chosen, :, None]
        owners, owner_of = np.unique(self.table.owners[chosen], return_inverse=True)
        totals = np.zeros((len(owners), losses.shape[2]))
        np.add.at(totals, owner_of, (losses * applies).sum(1))
        value, factors = self._weigh(self.statements[owners], totals, seen, raw)
        slopes = (slopes * applies * factors[owner_of, None]).astype(chances.dtype)
        gradient = times(terms.T, slopes)
        if self.table.is_average.any():
            members = with_entries(terms, np.ones_like(terms.data))
            gradient -= times(members.T, slopes * self.centres[chosen])
        total = (assignments * logits.new_tensor(gradient)).sum((0, 1)) / sharpness
        return scale * (total - total.detach() + logits.new_tensor(value))


class Sizes(_Sampled):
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
        self.chances = (self.sampling.sharpness * logits_of(self.rows)).softmax(1)
        whole = len(self.rows)
        self.means = [
            (self.chances if len(p) == whole else self.chances[p]).mean(0) for p in self.places
        ]

    def draws(self, per_row: bool, raw_scores: bool) -> Iterator[Draw]:
        for number, places, scale in self._samples(per_row):
            drawn = self.places[number][places]
            yield Draw(self.rows[drawn], partial(self._loss, number, drawn, scale, raw_scores))

    def _loss(
        self, number: int, drawn: Ints, scale: float, raw: bool, logits: Tensor, seen: Tensor | None
    ) -> Tensor:
        n = len(self.places[number])
        count = len(drawn)
        shifts = _array((self.chances[drawn].sum(0) - count * self.means[number]).T)
        logs = (self.sampling.sharpness * logits.detach()).permute(2, 0, 1).cpu().double()
        logs = logs.log_softmax(2)
        require_finite(logs, "training")
        total = value = logits.new_zeros(logits.shape[2])
        for statement in self.statements_of[number]:
            form = self.circuits.shapes[self.circuits.shape_of[statement]].form
            assert isinstance(form, Tally)
            lows, highs = (
                np.where(bound == edge, edge * count // n, np.rint(bound * (count / n) + shifts))
                .clip(0, count)
                .astype(np.int32, order="C")
                for bound, edge in ((form.lows, 0), (form.highs, n))
            )
            host = Host(logs, gradient := logs.new_zeros(logs.shape))
            kernel = tallies(np.arange(count)[None], lows, highs)
            losses = -host.run(kernel, 32 * logs[0].numel(), np.ones(1), np.ones((len(logs), 1))).T
            own, factors = self._weigh(np.array([statement]), losses, seen, raw)
            followed = (logits * gradient.permute(1, 2, 0).to(logits)).sum((0, 1))
            total = total + logits.new_tensor(factors[0]) * followed
            value = value + logits.new_tensor(own)
        return scale * (total - total.detach() + value)


class Separations(_Sampled):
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
            ownership.choose(_array(logits_of(rows[ownership.voters]).softmax(1)))
            for ownership, rows in zip(self.ownerships, self.rows_of, strict=True)
        ]

    def losses(self, logits_of: Lookup) -> Floats:
        """(statements, heads), on all rows."""
        losses = [
            ownership.losses(_array(logits_of(rows).softmax(1)))
            for ownership, rows in zip(self.ownerships, self.rows_of, strict=True)
        ]
        return self._weighted(np.array(losses))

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
        own = logs.masked_fill(torch.from_numpy(~allowed).to(logs.device), -torch.inf)
        losses = -own.logsumexp(1).sum(0)
        value, factors = self._weigh(self.statements[[number]], _array(losses)[None], seen, raw)
        total = losses * logits.new_tensor(factors[0]) / sharpness
        return scale * (total - total.detach() + logits.new_tensor(value))


def sample(bound: int, count: int, generator: torch.Generator) -> Tensor:
    if bound <= 8 * count:
        return torch.randperm(bound, generator=generator, device="cpu")[:count]
    return torch.randint(bound, (count,), generator=generator, device="cpu")


def _array(values: Tensor) -> Floats:
    return values.detach().cpu().numpy()
