"""What `inversion` must know of the points under a tilt: their odds of a flip, and its shift."""

from collections.abc import Iterator

from dclk_runtime.backends.cpu.fused.arguments import LINE, TILE
from dclk_runtime.backends.cpu.fused.parts import rounded_up
from dclk_runtime.backends.cpu.tallies.bounds import DEPTH
from dclk_runtime.backends.cpu.tallies.tilting import stretches
from dclk_runtime.backends.jit.control import loop, repeat, when
from dclk_runtime.backends.jit.elementary import exp
from dclk_runtime.backends.jit.memory import Pointer, Variable
from dclk_runtime.backends.jit.values import WHOLE, Value, lane_numbers, maximum, minimum, where

QUICK_ODDS = 0.95  # up to which a series is summed

_EVEN_ODDS = 1 - 2.0**-43  # the most that they may be, so that no point's factor is 0
_LAST_POWER = 1e-19
_RATES = 8  # that are tried in Chernoff's bounds


class Memory:
    """Hands out a thread's scratch. After taking some in a branch, take none outside."""

    def __init__(self, start: Pointer) -> None:
        self.rest = start

    def take(self, words: Value) -> Pointer:
        taken = self.rest
        self.rest = taken + rounded_up(words, LINE)
        return taken


class Flips:
    """Each point's `odds` of a flip are at most 1, and 0 if its term is.

    `variances` has those of the flips, summed by the size of their shifts.
    """

    @staticmethod
    def words(n: int, largest: int) -> int:
        return 2 * (n + 2 * TILE) + 3 * (largest + 2 * TILE)

    def __init__(self, tilted: Pointer, terms: Pointer, n: Value, largest: Value, memory: Memory):
        self.n = n
        self.largest = largest
        self.odds = memory.take(n + TILE)
        self.shifts = memory.take(n + TILE).to(WHOLE)
        self._length = largest + (1 + TILE)
        self.variances = memory.take(3 * self._length)
        self._chances = self.variances + self._length  # the same, for rises and then for falls

        least, most, quick, powers = (Variable(0.0, TILE) for _ in range(4))
        for stretch in stretches(n):
            own = stretch.load(tilted)
            shifts = where(own > 0.0, -1.0, 1.0) * stretch.load(terms)
            odds = where(shifts.equals(0.0), 0.0, minimum(exp(-abs(own)), _EVEN_ODDS))
            (self.odds + stretch.first).store(odds)
            (self.shifts + stretch.first).store(shifts.whole())
            least.value += minimum(shifts, 0.0)
            most.value += maximum(shifts, 0.0)
            is_quick = (odds > 0.0) & (odds <= QUICK_ODDS)
            quick.value += where(is_quick, 1.0, 0.0)
            powers.value += where(is_quick, 1.0 + DEPTH / abs(own), 0.0)
        self._least = least.value.sum()
        self._most = most.value.sum()
        self.n_quick = quick.value.sum().whole()
        self.n_powers = powers.value.sum().whole()  # about how many their series have

        self.variances.clear(3 * self._length)
        for point in loop(n):
            shift = self.shifts[point]
            size = where(shift < 0, -shift, shift)
            chance = self.odds[point] / (1.0 + self.odds[point])
            self._chances[where(shift < 0, size + self._length, size)] += chance
            self.variances[size] += chance * (1.0 - chance)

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

    def powers(self, is_relative: bool) -> Iterator[tuple[Value, Value, Value, Value]]:
        """The series x - x^2 + ... in the odds of each quick point.

        Yields the point, a degree, its term, and the shift of so many flips. With `is_relative`,
        even the least odds have a term.
        """
        for point in loop(self.n):
            odds = self.odds[point]
            shift = self.shifts[point]
            last = _LAST_POWER * odds if is_relative else _LAST_POWER
            power = Variable(where(odds <= QUICK_ODDS, odds, 0.0))
            degree = Variable(1)
            for _ in repeat(lambda: abs(power.value) > last):
                yield point, degree.value, power.value, degree.value * shift
                power.value *= -odds
                degree.value += 1

    def _chances_from(self, size: Value) -> tuple[Value, Value]:
        rises = self._chances + size
        return rises.load(TILE), (rises + self._length).load(TILE)


class Points:
    """Those whose odds of a flip are above `least_odds`, in an order that groups equal sizes."""

    @staticmethod
    def words(n: int) -> int:
        return 3 * (n + LINE)

    def __init__(self, flips: Flips, order: Pointer, least_odds: Value, memory: Memory) -> None:
        self.numbers = memory.take(flips.n).to(WHOLE)
        self.sizes = memory.take(flips.n).to(WHOLE)
        self.chances = memory.take(flips.n)  # of a flip, negative where that lowers the sum
        count = Variable(0)
        for index in loop(flips.n):
            point = order[index]
            odds = flips.odds[point]
            with when(odds > least_odds):
                shift = flips.shifts[point]
                self.numbers[count.value] = point
                self.sizes[count.value] = where(shift < 0, -shift, shift)
                self.chances[count.value] = where(shift < 0, -odds, odds) / (1.0 + odds)
                count.value += 1
        self.count = count.value
