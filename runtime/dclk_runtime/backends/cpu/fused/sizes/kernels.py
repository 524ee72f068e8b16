"""Runs `counts` on statements of one length."""

import numpy as np

from dclk_runtime.backends.cpu.fused.arguments import TILE
from dclk_runtime.backends.cpu.fused.parts import rounded_up
from dclk_runtime.backends.cpu.fused.sizes.counts import Count
from dclk_runtime.backends.cpu.fused.sizes.log_odds import Floats, LogOdds, Rows, Scratch
from dclk_runtime.backends.cpu.fused.sizes.strips import strips
from dclk_runtime.backends.cpu.fused.sizes.windows import Bounds
from dclk_runtime.backends.jit.control import when
from dclk_runtime.backends.jit.kernels import Kernel, Task
from dclk_runtime.backends.jit.memory import INDEX, Pointer
from dclk_runtime.backends.jit.records import Array, Number, Record
from dclk_runtime.backends.jit.values import REAL, WHOLE, Value, filled


class Sizes(Record):
    count = Number(WHOLE)  # of statements
    width = Number(WHOLE)
    wants_slopes = Number(WHOLE)
    lows = Array(INDEX)  # (heads, k), as is the next
    highs = Array(INDEX)
    odds = Array(REAL)  # (heads, k, statements, width); later the slopes by them
    log_scores = Array(REAL)  # (heads, k, statements)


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
        count, self._width = rows.shape
        self._odds = odds = LogOdds(x, logits, tiny, rows.ravel())
        by_cluster = np.full((*lows.shape, count), np.nan)
        if not odds.has_bad_row:
            sizes = Sizes.pack(count, self._width, gradient, lows, highs, odds.values, by_cluster)
            scratch = Scratch.of(2 * (self._width + TILE), odds.threads)
            _score_clusters(None, by_cluster.size, odds.threads, sizes, scratch)
        self.log_scores: Floats = by_cluster.sum(1)  # (heads, statements)

    def add_gradient(self, pulls: Floats, points: Rows, summed: Floats) -> None:
        """That of `-pulls * log_scores` by the logits."""
        odds = self._odds
        odds.add_gradient(odds.values, pulls.repeat(self._width, 1), points.ravel(), summed)


@Kernel
def _score_clusters(variant: None, task: Task, sizes: Sizes, scratch: Scratch) -> None:
    """A task is one cluster of one statement."""
    entry = task.number // sizes.count
    bounds = Bounds(sizes.lows[entry], sizes.highs[entry], sizes.width)
    odds = sizes.odds + task.number * sizes.width
    is_bounded = (bounds.low > 0) | (bounds.high < bounds.n)
    with when(is_bounded):
        own = scratch.own(task)  # since a `Count` writes whole tiles
        rare = own + rounded_up(sizes.width, TILE)
        (rare + -TILE).store(filled(0.0, TILE))
        _copy(odds, own, sizes.width)
        count = Count(bounds, own, rare)
        sizes.log_scores[task.number] = count.score(sizes.wants_slopes > 0)
        _copy(own, odds, sizes.width)
    with when(~is_bounded):
        sizes.log_scores[task.number] = 0.0
        odds.clear(sizes.width)


def _copy(source: Pointer, target: Pointer, count: Value) -> None:
    for strip in strips(count):
        strip.store(target, strip.load(source))
