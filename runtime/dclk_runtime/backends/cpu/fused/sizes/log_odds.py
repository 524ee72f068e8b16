"""From rows to their odds of being in each cluster, and from slopes by those back to the logits.

These are the first and last stage of every form that is scored one cluster at a time. They know
only *mentions*, the statements' rows end to end, so statements of any lengths share a launch.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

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
from dclk_runtime.backends.job import LOG_FLOOR

Floats = NDArray[np.floating]
Rows = NDArray[np.int32]

_ENTRIES_PER_THREAD = 2000
_LOG_OF_MOST = math.log(0.75)  # at most one chance of a row is above it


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


class _Place(NamedTuple):
    """A tile of mentions."""

    first: Value
    n_lanes: Value
    is_used: Value


class _Rows:
    """Goes through a task's tiles. A row's *leader* is a cluster that has most of its chance."""

    def __init__(self, variant: Variant, task: Task, given: Input, scratch: Scratch) -> None:
        self._given = given
        self._logits = variant.logits
        self._parts = task.total // given.heads
        self._part = task.number % self._parts
        self.head = task.number // self._parts
        x = given.x.to(variant.element) + self.head * given.n_rows * given.k
        self.mover = Mover(variant, x, given.k, given.tiny)
        self.logs = Tile(scratch.own(task))

    def __iter__(self) -> Iterator[_Place]:
        given = self._given
        n_tiles = (given.n_mentions + (TILE - 1)) // TILE
        start = n_tiles * self._part // self._parts
        stop = n_tiles * (self._part + 1) // self._parts
        for first in loop(start * TILE, stop * TILE, TILE):
            n_lanes = minimum(given.n_mentions - first, TILE)
            self.mover.gather(given.rows + first, 1, n_lanes, self.logs)
            with when(has_bad_row(self.logs, given.k, self._logits)):
                given.saw_bad_row[0] = 1
            take_logs(self.logs, given.k, self._logits, given.tiny)
            yield _Place(first, n_lanes, first_lanes(n_lanes, TILE))

    def entry(self, place: _Place, j: Value) -> Value:
        """Where the tile's log odds of a cluster begin."""
        return (self.head * self._given.k + j) * self._given.n_mentions + place.first

    def is_leader(self, j: Value) -> Value:
        return self.logs[j] > _LOG_OF_MOST

    def log_of_rest(self) -> Value:
        """Of the chances but the leader's."""
        top = Variable(LOG_FLOOR, TILE)
        for j in loop(self._given.k):
            top.value = maximum(top.value, where(self.is_leader(j), LOG_FLOOR, self.logs[j]))
        total = Variable(0.0, TILE)
        for j in loop(self._given.k):
            total.value += where(self.is_leader(j), 0.0, exp(self.logs[j] - top.value))
        return top.value + log(maximum(total.value, 1.0))


@Kernel
def _read_odds(variant: Variant, task: Task, given: Input, scratch: Scratch) -> None:
    rows = _Rows(variant, task, given, scratch)
    for place in rows:
        log_of_rest = rows.log_of_rest()
        for j in loop(given.k):
            inside = rows.logs[j]
            outside = where(rows.is_leader(j), log_of_rest, log(1.0 - exp(inside)))
            odds = minimum(maximum(inside - outside, -MOST_ODDS), MOST_ODDS)
            (given.odds + rows.entry(place, j)).store(odds, place.is_used)


@Kernel
def _add_gradient(
    variant: Variant, task: Task, given: Input, scratch: Scratch, wanted: Pulls
) -> None:
    """Log odds j fall by `chance m / (1 - chance j)` with another logit m."""
    rows = _Rows(variant, task, given, scratch)
    k = given.k
    out = rows.logs + k
    for place in rows:
        log_of_rest = rows.log_of_rest()
        shared = Variable(0.0, TILE)
        leaders = Variable(0.0, TILE)
        for j in loop(k):
            slopes = (wanted.slopes + rows.entry(place, j)).load(TILE, place.is_used)
            out[j] = where(rows.is_leader(j), slopes, slopes / (1.0 - exp(rows.logs[j])))
            shared.value += where(rows.is_leader(j), 0.0, out[j])
            leaders.value += where(rows.is_leader(j), slopes, 0.0)
        own_pulls = wanted.pulls + rows.head * given.n_mentions
        pulls = (own_pulls + place.first).load(TILE, place.is_used)
        for j in loop(k):
            part_of_rest = where(rows.is_leader(j), 0.0, exp(rows.logs[j] - log_of_rest))
            slopes = out[j] - exp(rows.logs[j]) * shared.value - part_of_rest * leaders.value
            out[j] = -pulls * slopes
        summed = wanted.summed + rows.head * wanted.n_points * k
        rows.mover.add(out, wanted.points + place.first, 1, place.n_lanes, summed)
