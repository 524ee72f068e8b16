"""Runs `counts` on statements of one length: from rows to log odds, to slopes, to the logits."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from dclk_runtime.backends.cpu.fused.arguments import LINE, TILE, Variant
from dclk_runtime.backends.cpu.fused.scattered.tiles import Mover, Tile, has_bad_row, take_logs
from dclk_runtime.backends.cpu.fused.sizes.counts import MOST_ODDS, Count
from dclk_runtime.backends.cpu.fused.sizes.windows import Bounds
from dclk_runtime.backends.jit.control import loop, when
from dclk_runtime.backends.jit.elementary import exp, log
from dclk_runtime.backends.jit.kernels import Kernel, Task
from dclk_runtime.backends.jit.memory import INDEX, Pointer, Variable
from dclk_runtime.backends.jit.records import Array, Number, Record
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


class Sizes(Record):
    heads = Number(WHOLE)
    n_rows = Number(WHOLE)
    k = Number(WHOLE)
    count = Number(WHOLE)  # of statements
    width = Number(WHOLE)
    n_tiles = Number(WHOLE)  # for each statement
    scratch_words = Number(WHOLE)
    wants_slopes = Number(WHOLE)
    tiny = Number(REAL)
    x = Array()  # (heads, n_rows, k)
    rows = Array(INDEX)  # (statements, width)
    lows = Array(INDEX)  # (heads, k), as is the next
    highs = Array(INDEX)
    odds = Array(REAL)  # (heads, statements, k, tiles, TILE); later the slopes by them
    log_scores = Array(REAL)  # (heads, statements, k)
    scratch = Array(REAL)
    saw_bad_row = Array(WHOLE)


class Pulls(Record):
    n_points = Number(WHOLE)
    points = Array(INDEX)  # like `Sizes.rows`, as rows of `summed`
    pulls = Array(REAL)  # (heads, statements)
    summed = Array(REAL)  # (heads, points, k)


class ExactSizes:
    """Scores statements on `rows`, (statements, width), of x, (heads, n, k).

    The bounds are (heads, k). If a row is bad, all the log scores are NaN.
    """

    def __init__(
        self,
        x: Floats,
        logits: bool,
        tiny: float,
        rows: Rows,
        lows: Rows,
        highs: Rows,
        gradient: bool,
    ) -> None:
        self._heads, n_rows, k = x.shape
        self._count, width = rows.shape
        self._variant = Variant(x.itemsize == 4, logits)
        n_tiles = -(-width // TILE)
        odds = np.empty(self._heads * self._count * k * n_tiles * TILE)
        self._threads = max(min(torch.get_num_threads(), odds.size // _ENTRIES_PER_THREAD), 1)
        words = max(n_tiles, 2 * k) * TILE + LINE
        scratch = np.empty(words * (torch.get_num_threads() if self._threads > 1 else 1))
        by_cluster = np.full((self._heads, self._count, k), np.nan)
        saw_bad_row = np.zeros(1, np.int64)
        self._sizes = Sizes.pack(
            *(self._heads, n_rows, k, self._count, width, n_tiles, words, gradient, tiny),
            *(x, rows, lows, highs, odds, by_cluster, scratch, saw_bad_row),
        )
        _read_odds(self._variant, self._heads * self._threads, self._threads, self._sizes)
        if not saw_bad_row[0]:
            _score_clusters(None, by_cluster.size, self._threads, self._sizes)
        self.log_scores: Floats = by_cluster.sum(-1)  # (heads, statements)

    def add_gradient(self, pulls: Floats, points: Rows, summed: Floats) -> None:
        """That of `-pulls * log_scores` by the logits."""
        parts = self._threads if self._count == 1 else 1  # two statements may share a row
        given = Pulls.pack(summed.shape[1], points, pulls, summed)
        _add_gradient(self._variant, self._heads * parts, self._threads, self._sizes, given)


class _Place(NamedTuple):
    """A tile of one statement's rows."""

    statement: Value  # counted over all heads
    mention: Value  # its first entry in `Sizes.rows`
    n_lanes: Value
    odds: Tile  # the first cluster's. The next is `n_tiles` on.


class _Rows:
    """Goes through a task's tiles. A row's *leader* is a cluster that has most of its chance."""

    def __init__(self, variant: Variant, task: Task, sizes: Sizes) -> None:
        self._sizes = sizes
        self._logits = variant.logits
        self._parts = task.total // sizes.heads
        self._part = task.number % self._parts
        self.head = task.number // self._parts
        x = sizes.x.to(variant.element) + self.head * sizes.n_rows * sizes.k
        self.mover = Mover(variant, x, sizes.k, sizes.tiny)
        self.logs = Tile(_scratch(task, sizes))

    def __iter__(self) -> Iterator[_Place]:
        sizes = self._sizes
        total = sizes.count * sizes.n_tiles
        for item in loop(
            total * self._part // self._parts, total * (self._part + 1) // self._parts
        ):
            index = item % sizes.n_tiles
            own = item // sizes.n_tiles
            statement = self.head * sizes.count + own
            odds = Tile(sizes.odds) + (statement * sizes.k * sizes.n_tiles + index)
            n_lanes = minimum(sizes.width - index * TILE, TILE)
            place = _Place(statement, own * sizes.width + index * TILE, n_lanes, odds)
            self.mover.gather(sizes.rows + place.mention, 1, n_lanes, self.logs)
            with when(has_bad_row(self.logs, sizes.k, self._logits)):
                sizes.saw_bad_row[0] = 1
            take_logs(self.logs, sizes.k, self._logits, sizes.tiny)
            yield place

    def is_leader(self, j: Value) -> Value:
        return self.logs[j] > _LOG_OF_MOST

    def log_of_rest(self) -> Value:
        """Of the chances but the leader's."""
        top = Variable(LOG_FLOOR, TILE)
        for j in loop(self._sizes.k):
            top.value = maximum(top.value, where(self.is_leader(j), LOG_FLOOR, self.logs[j]))
        total = Variable(0.0, TILE)
        for j in loop(self._sizes.k):
            total.value += where(self.is_leader(j), 0.0, exp(self.logs[j] - top.value))
        return top.value + log(maximum(total.value, 1.0))


def _scratch(task: Task, sizes: Sizes) -> Pointer:
    return (sizes.scratch + task.thread * sizes.scratch_words).aligned()


@Kernel
def _read_odds(variant: Variant, task: Task, sizes: Sizes) -> None:
    rows = _Rows(variant, task, sizes)
    for place in rows:
        log_of_rest = rows.log_of_rest()
        for j in loop(sizes.k):
            inside = rows.logs[j]
            outside = where(rows.is_leader(j), log_of_rest, log(1.0 - exp(inside)))
            place.odds[j * sizes.n_tiles] = minimum(
                maximum(inside - outside, -MOST_ODDS), MOST_ODDS
            )


@Kernel
def _score_clusters(variant: None, task: Task, sizes: Sizes) -> None:
    """A task is one cluster of one statement."""
    entry = task.number // (sizes.count * sizes.k) * sizes.k + task.number % sizes.k
    bounds = Bounds(sizes.lows[entry], sizes.highs[entry], sizes.width)
    odds = sizes.odds + task.number * sizes.n_tiles * TILE
    is_bounded = (bounds.low > 0) | (bounds.high < bounds.n)
    with when(is_bounded):
        count = Count(bounds, odds, _scratch(task, sizes))
        sizes.log_scores[task.number] = count.score(sizes.wants_slopes > 0)
    with when(~is_bounded):
        sizes.log_scores[task.number] = 0.0
        odds.clear(sizes.n_tiles * TILE)


@Kernel
def _add_gradient(variant: Variant, task: Task, sizes: Sizes, given: Pulls) -> None:
    """Log odds j fall by `chance m / (1 - chance j)` with another logit m."""
    rows = _Rows(variant, task, sizes)
    k = sizes.k
    out = rows.logs + k
    for place in rows:
        log_of_rest = rows.log_of_rest()
        shared = Variable(0.0, TILE)
        leaders = Variable(0.0, TILE)
        for j in loop(k):
            slopes = place.odds[j * sizes.n_tiles]
            out[j] = where(rows.is_leader(j), slopes, slopes / (1.0 - exp(rows.logs[j])))
            shared.value += where(rows.is_leader(j), 0.0, out[j])
            leaders.value += where(rows.is_leader(j), slopes, 0.0)
        for j in loop(k):
            part_of_rest = where(rows.is_leader(j), 0.0, exp(rows.logs[j] - log_of_rest))
            slopes = out[j] - exp(rows.logs[j]) * shared.value - part_of_rest * leaders.value
            is_used = first_lanes(place.n_lanes, TILE)
            out[j] = where(is_used, -given.pulls[place.statement] * slopes, 0.0)
        summed = given.summed + rows.head * given.n_points * k
        rows.mover.add(out, given.points + place.mention, 1, place.n_lanes, summed)
