"""From rows to their odds of being in each cluster, and from slopes by those back to the logits.

These are the first and last stage of every form that is scored one cluster at a time. They know
only *mentions*, the statements' rows end to end, so statements of any lengths share a launch.
"""

import math
from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray

from dclk_runtime.backends.cpu.fused.arguments import LINE, TILE, Variant
from dclk_runtime.backends.cpu.fused.scattered.tiles import Mover, Tile, has_bad_row, take_logs
from dclk_runtime.backends.cpu.fused.sizes.counts import MOST_ODDS
from dclk_runtime.backends.jit.control import loop, when
from dclk_runtime.backends.jit.elementary import exp, log
from dclk_runtime.backends.jit.kernels import Kernel, Task
from dclk_runtime.backends.jit.memory import INDEX, Pointer, Variable
from dclk_runtime.backends.jit.records import Array, Number, Packed, Record
from dclk_runtime.backends.jit.values import (
    REAL,
    WHOLE,
    Value,
    first_lanes,
    maximum,
    minimum,
    where,
)

Floats = NDArray[np.floating]
Rows = NDArray[np.int32]

_ENTRIES_PER_THREAD = 2000
_HUGE = 1e290  # beyond which an entry needs care


def count_threads(entries: int) -> int:
    """How many are worth waking for so many log odds."""
    return max(min(torch.get_num_threads(), entries // _ENTRIES_PER_THREAD), 1)


class Scratch(Record):
    words = Number(WHOLE)  # for each thread
    memory = Array(REAL)

    @classmethod
    def of(cls, words: int, threads: int) -> Packed:
        team = torch.get_num_threads() if threads > 1 else 1
        return cls.pack(words + LINE, np.empty(team * (words + LINE)))

    def own(self, task: Task) -> Pointer:
        return (self.memory + task.thread * self.words).aligned()


class Input(Record):
    heads = Number(WHOLE)
    n_rows = Number(WHOLE)
    k = Number(WHOLE)
    n_mentions = Number(WHOLE)
    tiny = Number(REAL)
    x = Array()  # (heads, n_rows, k)
    rows = Array(INDEX)  # (mentions,)
    odds = Array(REAL)  # (heads, k, mentions)
    saw_bad_row = Array(WHOLE)


class Pulls(Record):
    n_points = Number(WHOLE)
    points = Array(INDEX)  # like `Input.rows`, as rows of `summed`
    pulls = Array(REAL)  # (heads, mentions)
    slopes = Array(REAL)  # like `Input.odds`
    summed = Array(REAL)  # (heads, points, k)


class LogOdds:
    """`values`, (heads, k, mentions), are those of `rows`, (mentions,), of x, (heads, n, k)."""

    def __init__(self, x: Floats, logits: bool, tiny: float, rows: Rows) -> None:
        self._heads, _, k = x.shape
        self._variant = Variant(x.itemsize == 4, logits)
        self.values = np.empty((self._heads, k, len(rows)))
        self.threads = threads = count_threads(self.values.size)
        saw_bad_row = np.zeros(1, np.int64)
        self._input = Input.pack(*x.shape, len(rows), tiny, x, rows, self.values, saw_bad_row)
        self._scratch = Scratch.of(2 * k * TILE, threads)
        _read_odds(self._variant, self._heads * threads, threads, self._input, self._scratch)
        self.has_bad_row = bool(saw_bad_row[0])

    def add_gradient(self, slopes: Floats, pulls: Floats, points: Rows, summed: Floats) -> None:
        """Take from `summed` the gradient by the logits that `slopes` stand for, times `pulls`."""
        # Threads may share a head only if no two mentions share a row.
        splits = self._heads % self.threads > 0 and np.bincount(points).max() == 1
        tasks = self._heads * (self.threads if splits else 1)
        given = Pulls.pack(summed.shape[1], points, pulls, slopes, summed)
        _add_gradient(self._variant, tasks, self.threads, self._input, self._scratch, given)


class _Rows:
    """A tile of mentions' rows. A row's *leader* is a cluster with its largest logit.

    The others' `masses` are taken from the largest of them, so that they cannot all underflow.
    """

    def __init__(self, logits: Tile, k: Value) -> None:
        self.logits = logits
        self.masses = logits + k  # the leader's is 0
        top = Variable(logits[0])
        second = Variable(-math.inf, TILE)
        leader = Variable(0, TILE)
        for j in loop(1, k):
            leader.value = where(logits[j] > top.value, j, leader.value)
            second.value = maximum(second.value, minimum(logits[j], top.value))
            top.value = maximum(top.value, logits[j])
        self._leader = leader.value
        self.top = top.value
        self.lead = top.value - second.value
        rest = Variable(0.0, TILE)
        for j in loop(k):
            self.masses[j] = where(self.is_leader(j), 0.0, exp(logits[j] - second.value))
            rest.value += self.masses[j]
        self.rest = maximum(rest.value, 1.0)  # their sum
        self.unit = exp(-self.lead)  # what a mass of 1 is, if the leader has 1

    def is_leader(self, j: Value) -> Value:
        return self._leader.equals(j)

    def all_but(self, j: Value) -> Value:
        """The whole row but for this cluster's mass, if the leader has 1."""
        return 1.0 + self.unit * (self.rest - self.masses[j])


class _Part:
    """A task's stretch of one head's mentions."""

    def __init__(self, variant: Variant, task: Task, given: Input, scratch: Scratch) -> None:
        self._given = given
        self._logits = variant.logits
        self._count = task.total // given.heads
        self._number = task.number % self._count
        self.head = task.number // self._count
        x = given.x.to(variant.element) + self.head * given.n_rows * given.k
        self.mover = Mover(variant, x, given.k, given.tiny)
        self._tile = Tile(scratch.own(task))

    def tiles(self) -> Iterator[tuple[Value, Value, _Rows]]:
        """Each one's first mention, its number of them, and their rows."""
        given = self._given
        n_tiles = (given.n_mentions + (TILE - 1)) // TILE
        start = n_tiles * self._number // self._count
        stop = n_tiles * (self._number + 1) // self._count
        for first in loop(start * TILE, stop * TILE, TILE):
            count = minimum(given.n_mentions - first, TILE)
            self.mover.gather(given.rows + first, 1, count, self._tile)
            self._make_finite_logits()
            yield first, count, _Rows(self._tile, given.k)

    def entry(self, j: Value, mention: Value) -> Value:
        """In `Input.odds`."""
        return (self.head * self._given.k + j) * self._given.n_mentions + mention

    def _make_finite_logits(self) -> None:
        given = self._given
        tile = self._tile
        is_plain = Variable(True, TILE)
        for j in loop(given.k):
            size = abs(tile[j]) if self._logits else tile[j]
            is_plain.value &= (size < _HUGE) & (self._logits or size >= given.tiny)
        has_edge = (~is_plain.value).any()
        with when(has_edge):
            with when(has_bad_row(tile, given.k, self._logits)):
                given.saw_bad_row[0] = 1
            take_logs(tile, given.k, self._logits, given.tiny)
        if not self._logits:
            with when(~has_edge):
                for j in loop(given.k):
                    tile[j] = log(tile[j])


@Kernel
def _read_odds(variant: Variant, task: Task, given: Input, scratch: Scratch) -> None:
    part = _Part(variant, task, given, scratch)
    for first, count, rows in part.tiles():
        for j in loop(given.k):
            inside = where(rows.is_leader(j), rows.lead, rows.logits[j] - rows.top)
            outside = log(where(rows.is_leader(j), rows.rest, rows.all_but(j)))
            odds = minimum(maximum(inside - outside, -MOST_ODDS), MOST_ODDS)
            (given.odds + part.entry(j, first)).store(odds, first_lanes(count, TILE))


@Kernel
def _add_gradient(
    variant: Variant, task: Task, given: Input, scratch: Scratch, wanted: Pulls
) -> None:
    """Log odds j fall with another logit by that one's share in all the clusters but j."""
    part = _Part(variant, task, given, scratch)
    k = given.k
    for first, count, rows in part.tiles():
        is_used = first_lanes(count, TILE)
        out = rows.logits  # which are no longer needed
        leaders = Variable(0.0, TILE)
        shared = Variable(0.0, TILE)
        for j in loop(k):
            slopes = (wanted.slopes + part.entry(j, first)).load(TILE, is_used)
            share = where(rows.is_leader(j), 0.0, slopes / rows.all_but(j))
            leaders.value += where(rows.is_leader(j), slopes, 0.0)
            shared.value += share
            out[j] = slopes + rows.unit * rows.masses[j] * share  # `shared` takes that off again
        by_mass = rows.unit * shared.value + leaders.value / rows.rest
        pulls = (wanted.pulls + (part.head * given.n_mentions + first)).load(TILE, is_used)
        for j in loop(k):
            falls = where(rows.is_leader(j), shared.value, rows.masses[j] * by_mass)
            out[j] = pulls * (falls - out[j])
        summed = wanted.summed + part.head * wanted.n_points * k
        part.mover.add(out, wanted.points + first, 1, count, summed)
