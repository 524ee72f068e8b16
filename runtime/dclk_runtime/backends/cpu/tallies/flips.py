"""What `inversion` must know of the points under a tilt: their odds of a flip, and its shift."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from dclk_runtime.backends.cpu.fused.arguments import LINE, TILE
from dclk_runtime.backends.cpu.fused.parts import rounded_up
from dclk_runtime.backends.cpu.fused.sizes.strips import strips
from dclk_runtime.backends.cpu.tallies.bounds import DEPTH
from dclk_runtime.backends.jit.control import loop, repeat
from dclk_runtime.backends.jit.elementary import exp, log
from dclk_runtime.backends.jit.memory import Pointer, Variable
from dclk_runtime.backends.jit.records import Array, Number, Record
from dclk_runtime.backends.jit.values import (
    REAL,
    WHOLE,
    Value,
    first_lanes,
    lane_numbers,
    maximum,
    minimum,
    where,
)

QUICK_ODDS = 0.95  # up to which a series is summed
RUN = 16  # the most points in one

_EVEN_ODDS = 1 - 2.0**-43  # the most that they may be, so that no point's factor is 0
_LAST_POWER = 1e-17  # over the first
_RATES = 8  # that are tried in Chernoff's bounds


class Memory:
    """Hands out a thread's scratch. After taking some in a branch, take none outside."""

    def __init__(self, start: Pointer) -> None:
        self.rest = start

    def take(self, words: Value) -> Pointer:
        taken = self.rest
        self.rest = taken + rounded_up(words, LINE)
        return taken


class Points(Record):
    n = Number(WHOLE)
    largest = Number(WHOLE)  # of the terms' sizes
    order = Array(WHOLE)  # as `Bound.order`
    terms = Array(REAL)  # in that order
    tilted = Array(REAL)


class Run(NamedTuple):
    """A few neighbours whose shifts have one size. Other lanes have odds of 0."""

    first: Value
    size: Value
    is_used: Value
    odds: Value
    falls: Value

    def by_sign(self, values: Value) -> tuple[Value, Value]:
        """Their sums over the flips that raise the sum, and over those that lower it."""
        return where(self.falls, 0.0, values).sum(), where(self.falls, values, 0.0).sum()

    def degrees(self) -> Value:
        """How many terms each point's series needs, if its odds are quick, and otherwise 0."""
        is_quick = (self.odds > 0.0) & (self.odds <= QUICK_ODDS)
        return where(is_quick, 1.0 + math.log(_LAST_POWER) / log(self.odds), 0.0)

    def powers(self) -> Iterator[tuple[Value, Value]]:
        """Each degree and term of the series x - x^2 + ... in the odds that are quick."""
        degrees = self.degrees()
        power = Variable(-1.0, RUN)
        for degree in loop(1, degrees.max().whole() + 1):
            power.value *= where(degrees >= degree.real(), -self.odds, 0.0)
            yield degree, power.value


class Flips:
    """The points by falling size of their terms.

    Their `odds` of a flip are at most 1, and 0 if the term is. `variances` has those of the flips,
    summed by the size of their `shifts`.
    """

    @staticmethod
    def words(n: int, largest: int) -> int:
        return 2 * (n + 2 * TILE) + 3 * (largest + 2 * TILE)

    def __init__(self, points: Points, memory: Memory) -> None:
        self.n = points.n
        self.largest = points.largest
        self.odds = memory.take(self.n + TILE)
        self.shifts = memory.take(self.n + TILE)
        self._length = self.largest + (1 + TILE)
        self.variances = memory.take(3 * self._length)
        self._chances = self.variances + self._length  # the same, for rises and then for falls
        self._least, self._most = self._read(points)
        self.n_quick, self.n_powers = self._sum_by_size()

    def runs(self) -> Iterator[Run]:
        first = Variable(0)
        for _ in repeat(lambda: first.value < self.n):
            is_point = first_lanes(self.n - first.value, RUN)
            shifts = (self.shifts + first.value).load(RUN, is_point)
            size = abs(shifts[0])
            is_used = is_point & abs(shifts).equals(size)
            odds = (self.odds + first.value).load(RUN, is_used)
            yield Run(first.value, size.whole(), is_used, odds, shifts < 0.0)
            first.value += is_used.bits().count_ones()

    def sizes(self) -> Iterator[tuple[Value, Value]]:
        """From 1, in vectors: the first, and all as reals. Beyond the largest, the sums are 0."""
        for first in loop(1, self.largest + 1, TILE):
            yield first, (first + lane_numbers(TILE)).real()

    def likely_sums(self) -> tuple[Value, Value]:
        """Chernoff's bounds on the flips' sum, and one flip more, for the slopes of rare ones."""
        largest = self.largest.real()
        spread = Variable(0.0, TILE)
        for first, sizes in self.sizes():
            rises, falls = self._chances_from(first)
            spread.value += (rises + falls) * sizes * sizes
        rate = Variable(minimum((2 * DEPTH / spread.value.sum()).sqrt(), 32.0 / largest))
        least = Variable(self._least)
        most = Variable(self._most)
        for _ in loop(_RATES):
            upward = Variable(0.0, TILE)
            downward = Variable(0.0, TILE)
            for first, sizes in self.sizes():
                rises, falls = self._chances_from(first)
                growth = exp(rate.value * sizes)
                decay = 1.0 / growth
                upward.value += rises * (growth - 1.0) + falls * (decay - 1.0)
                downward.value += rises * (decay - 1.0) + falls * (growth - 1.0)
            up, down = ((DEPTH + each.value.sum()) / rate.value for each in (upward, downward))
            most.value = minimum(most.value, up + largest + 1.0)
            least.value = maximum(least.value, -down - largest - 1.0)
            rate.value *= 0.6
        return least.value.whole(), most.value.whole()

    def _read(self, points: Points) -> tuple[Value, Value]:
        """Returns the least and the most that the flips can add."""
        for index in loop(self.n):
            self.odds[index] = points.tilted[points.order[index]]
        least = Variable(0.0, TILE)
        most = Variable(0.0, TILE)
        for strip in strips(self.n):
            tilted = strip.load(self.odds)
            shifts = where(tilted > 0.0, -1.0, 1.0) * strip.load(points.terms)
            odds = minimum(exp(-abs(tilted)), _EVEN_ODDS)
            strip.store(self.odds, where(shifts.equals(0.0), 0.0, odds))
            strip.store(self.shifts, shifts)
            least.value += minimum(shifts, 0.0)
            most.value += maximum(shifts, 0.0)
        return least.value.sum(), most.value.sum()

    def _sum_by_size(self) -> tuple[Value, Value]:
        """Returns the number of points with quick odds, and of the degrees in all runs."""
        self.variances.clear(3 * self._length)
        quick = Variable(0)
        powers = Variable(0.0)
        for run in self.runs():
            chances = run.odds / (1.0 + run.odds)
            rises, falls = run.by_sign(chances)
            self._chances[run.size] += rises
            self._chances[run.size + self._length] += falls
            self.variances[run.size] += (chances * (1.0 - chances)).sum()
            degrees = run.degrees()
            quick.value += (degrees > 0.0).bits().count_ones()
            powers.value += degrees.max()
        return quick.value, powers.value.whole()

    def _chances_from(self, size: Value) -> tuple[Value, Value]:
        rises = self._chances + size
        return rises.load(TILE), (rises + self._length).load(TILE)
