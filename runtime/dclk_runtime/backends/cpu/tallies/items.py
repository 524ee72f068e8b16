"""The statements that the methods are given, and a statement's items side by side in a vector."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from dclk_runtime.backends.cpu.fused.arguments import TILE
from dclk_runtime.backends.cpu.fused.sizes.log_odds import Floats, count_threads
from dclk_runtime.backends.jit.control import loop
from dclk_runtime.backends.jit.kernels import Task
from dclk_runtime.backends.jit.memory import local_array
from dclk_runtime.backends.jit.records import Array, Number, Packed, Record
from dclk_runtime.backends.jit.values import REAL, WHOLE, Operand, Value, filled, minimum

Ints = NDArray[np.int64]


class Items:
    """A method fills in `log_scores` and `slopes` for the items that are not certain to hold."""

    def __init__(self, odds: Floats, shapes: Ints, starts: Ints, gradient: bool) -> None:
        self.odds = odds  # (heads, k, mentions)
        self.shapes = shapes  # each statement's
        self.starts = starts  # each statement's first mention, and then their number
        self.gradient = gradient
        self.threads = count_threads(odds.size)
        self.log_scores = np.zeros((*odds.shape[:2], len(shapes)))
        self.slopes = np.zeros(odds.shape if gradient else 0)

    def pack(self, chosen: Ints) -> Packed:
        return Statements.pack(
            *(*self.odds.shape, len(self.shapes), self.gradient, chosen, self.shapes, self.starts),
            *(self.odds, self.log_scores, self.slopes),
        )


class Statements(Record):
    """`Items`, for a kernel whose tasks are the `chosen` statements."""

    heads = Number(WHOLE)
    k = Number(WHOLE)
    n_mentions = Number(WHOLE)
    count = Number(WHOLE)
    wants_slopes = Number(WHOLE)
    chosen = Array(WHOLE)
    shapes = Array(WHOLE)
    starts = Array(WHOLE)
    odds = Array(REAL)
    log_scores = Array(REAL)
    slopes = Array(REAL)


class Statement:
    """A task's statement. Its reads and writes are those of the latest of its `tiles`."""

    def __init__(self, task: Task, given: Statements) -> None:
        self._given = given
        self._number = given.chosen[task.number]
        self._start = given.starts[self._number]
        self.width = given.starts[self._number + 1] - self._start
        self.shape = given.shapes[self._number]
        self.wants_slopes = given.wants_slopes > 0
        self._rows = local_array(WHOLE, TILE)  # of the log odds, for each lane
        self._lanes = local_array(REAL, TILE)
        self._lanes.store(filled(0.0, TILE))

    def tiles(self, first_cluster: Operand, n_clusters: Value) -> Iterator[None]:
        """Goes through these clusters in every head, TILE items at a time."""
        total = self._given.heads * n_clusters
        for first in loop(0, total, TILE):
            self._count = minimum(total - first, TILE)
            for lane in loop(self._count):
                head = (first + lane) // n_clusters
                cluster = first_cluster + (first + lane) % n_clusters
                self._rows[lane] = head * self._given.k + cluster
            yield

    def odds(self, slot: Value) -> Value:
        """Idle lanes have some finite number."""
        for lane in loop(self._count):
            self._lanes[lane] = self._given.odds[self._entry(lane, slot)]
        return self._lanes.load(TILE)

    def write_slopes(self, slot: Value, slopes: Value) -> None:
        for lane, slope in self._each(slopes):
            self._given.slopes[self._entry(lane, slot)] = slope

    def write_log_scores(self, log_scores: Value) -> None:
        for lane, log_score in self._each(log_scores):
            self._given.log_scores[self._rows[lane] * self._given.count + self._number] = log_score

    def _entry(self, lane: Value, slot: Value) -> Value:
        return self._rows[lane] * self._given.n_mentions + self._start + slot

    def _each(self, vector: Value) -> Iterator[tuple[Value, Value]]:
        lanes = local_array(REAL, TILE)
        lanes.store(vector)
        for lane in loop(self._count):
            yield lane, lanes[lane]
