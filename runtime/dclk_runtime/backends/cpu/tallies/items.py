"""The statements that the methods are given, and a statement's items side by side in a vector."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dclk_runtime.backends.cpu.fused.arguments import TILE
from dclk_runtime.backends.cpu.fused.sizes.log_odds import Floats, count_threads
from dclk_runtime.backends.jit.control import loop
from dclk_runtime.backends.jit.kernels import Task
from dclk_runtime.backends.jit.records import Array, Number, Packed, Record
from dclk_runtime.backends.jit.values import REAL, WHOLE, Operand, Value, lane_numbers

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


class Lanes(NamedTuple):
    """Up to TILE items of one statement."""

    given: Statements
    statement: Value
    rows: Value  # of the log odds
    is_used: Value

    def odds(self, slot: Value) -> Value:
        return (self.given.odds + self._mention(slot)).gather(self._entries, self.is_used)

    def write_slopes(self, slot: Value, slopes: Value) -> None:
        (self.given.slopes + self._mention(slot)).scatter(self._entries, slopes, self.is_used)

    def write_log_scores(self, log_scores: Value) -> None:
        own = self.given.log_scores + self.statement
        own.scatter(self.rows * self.given.count, log_scores, self.is_used)

    @property
    def _entries(self) -> Value:
        return self.rows * self.given.n_mentions

    def _mention(self, slot: Value) -> Value:
        return self.given.starts[self.statement] + slot


class Statement:
    """A task's."""

    def __init__(self, task: Task, given: Statements) -> None:
        self._given = given
        self._number = given.chosen[task.number]
        self.width = given.starts[self._number + 1] - given.starts[self._number]
        self.shape = given.shapes[self._number]

    def items(self, first_cluster: Operand, n_clusters: Value) -> Iterator[Lanes]:
        """These clusters in every head."""
        total = self._given.heads * n_clusters
        for first in loop(0, total, TILE):
            numbers = first + lane_numbers(TILE)
            heads = (numbers.real() / n_clusters.real()).whole()  # no vector divides whole numbers
            rows = numbers + heads * (self._given.k - n_clusters) + first_cluster
            yield Lanes(self._given, self._number, rows, numbers < total)
