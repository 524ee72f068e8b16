"""The steps of `inversion`, at the frequencies that matter.

A frequency is a whole number of turns in a period, which is a power of two, so that its multiples
are exact. Each also stands for its mirror.
"""

import math
from collections.abc import Iterator

from dclk_runtime.backends.cpu.fused.arguments import TILE
from dclk_runtime.backends.cpu.fused.sizes.counts import NO_EFFECT, own_factor
from dclk_runtime.backends.cpu.fused.sizes.windows import ComplexVariable
from dclk_runtime.backends.cpu.tallies.bounds import DEPTH
from dclk_runtime.backends.cpu.tallies.flips import RUN, Flips, Memory, Run
from dclk_runtime.backends.jit.complex_numbers import Complex, chord, rotation
from dclk_runtime.backends.jit.control import loop, repeat, when
from dclk_runtime.backends.jit.elementary import exp, expm1
from dclk_runtime.backends.jit.fourier import SHORTEST, Complexes, Transform
from dclk_runtime.backends.jit.memory import Pointer, Variable, local_array
from dclk_runtime.backends.jit.values import (
    REAL,
    WHOLE,
    Value,
    filled,
    first_lanes,
    maximum,
    minimum,
    where,
)

FREQUENCIES = 32  # in one vector

_LANES = 8  # for the steps that are taken once for each frequency


class Factors:
    """The points whose odds of a flip are above `least_odds`, and are multiplied out."""

    @staticmethod
    def words(n: int) -> int:
        return 3 * (n + TILE)

    def __init__(self, flips: Flips, least_odds: Value, memory: Memory) -> None:
        self.numbers = memory.take(flips.n).to(WHOLE)
        self.sizes = memory.take(flips.n).to(WHOLE)
        self.chances = memory.take(flips.n)  # of a flip, negative where that lowers the sum
        count = Variable(0)
        for number in loop(flips.n):
            odds = flips.odds[number]
            with when(odds > least_odds):
                shift = flips.shifts[number]
                self.numbers[count.value] = number
                self.sizes[count.value] = abs(shift).whole()
                self.chances[count.value] = where(shift < 0.0, -odds, odds) / (1.0 + odds)
                count.value += 1
        self.count = count.value


class Spectrum:
    """Its real parts add up to the weight, but for a factor. It `fits` unless they are too many."""

    @staticmethod
    def words(longest: int) -> int:
        return 3 * (longest // 2 + 2 * FREQUENCIES)

    def __init__(self, flips: Flips, spread: Value, longest: Value, memory: Memory) -> None:
        self._flips = flips
        self.period = _power_of_two_above(spread)
        self._most = (longest >> 1) + 1
        self._frequencies = memory.take(minimum(self._most, self.period) + FREQUENCIES).to(WHOLE)
        self._count = Variable(0)
        self._find_frequencies(memory.rest, longest)
        self.count = self._count.value
        self.fits = self.count <= self._most
        padded = minimum(self.count, self._most) + FREQUENCIES
        (self._frequencies + (padded - FREQUENCIES)).store(filled(0, FREQUENCIES))
        self._values = Complexes(memory.take(padded), memory.take(padded))

    def fill_with_window(self, tilt: Value, low: Value, high: Value) -> None:
        """That of e^(-tilt (high - sum)) from low to high, which is a geometric sum."""
        length = high - low + 1
        step_lost = -expm1(-tilt)
        all_lost = -expm1(-tilt * length.real())
        for first in loop(0, self.count + (FREQUENCIES - _LANES), _LANES):
            numbers = (self._frequencies + first).load(_LANES)
            above = chord(self._turns(numbers * length)) * (all_lost - 1.0) + all_lost
            below = chord(self._turns(numbers)) * (step_lost - 1.0) + step_lost
            size = below.squared_size()
            flat = Complex(length.real(), filled(0.0))
            series = (above * below.conjugate() * (1.0 / size)).where(size > 1e-200, flat)
            copies = where((numbers > 0) & (2 * numbers < self.period), 2.0, 1.0)
            copies = where(first_lanes(self.count - first, _LANES), copies, 0.0)
            self._values.store(first, series * rotation(self._turns(-numbers * high)) * copies)

    def multiply_by_series(self, transform: Transform) -> Value:
        """By the quick points' factors, through log(1 + x) = x - x^2 / 2 + ...

        Returns the sum of their logs at frequency 0, before they are divided by that.
        """
        coefficients = transform.blank().real
        for run in self._flips.runs():
            for degree, power in run.powers():
                for place, total in zip(self._places(run, degree), run.by_sign(power), strict=True):
                    coefficients[place] += total / degree.real()
        logs = transform.run()
        log_total = logs.real[0]
        chosen = Complexes(local_array(REAL, _LANES), local_array(REAL, _LANES))
        for first in loop(0, self.count, _LANES):
            for lane in loop(_LANES):
                chosen.store(lane, logs.load(self._frequencies[first + lane]))
            own = chosen.load(0, _LANES)
            exponent = own.real - log_total
            size = where(exponent > -1.2 * DEPTH, exp(exponent), 0.0)
            factor = rotation(own.imaginary * (0.5 / math.pi)) * size
            self._values.store(first, self._values.load(first, _LANES) * factor)
        return log_total

    def multiply_out(self, points: Factors) -> None:
        for first in loop(0, self.count, FREQUENCIES):
            product = ComplexVariable(0.0, FREQUENCIES)
            product.value = self._values.load(first, FREQUENCIES)
            for index, step in self._steps(points, first):
                with when(abs(points.chances[index]) > NO_EFFECT):
                    product.value *= own_factor(step, points.chances[index])
            self._values.store(first, product.value)

    def sums(self) -> tuple[Value, Value]:
        """Of the real parts, and of the sizes of all parts."""
        total = Variable(0.0, FREQUENCIES)
        size = Variable(0.0, FREQUENCIES)
        for first in loop(0, self.count, FREQUENCIES):
            values = self._values.load(first, FREQUENCIES)
            total.value += values.real
            size.value += abs(values.real) + abs(values.imaginary)
        return total.value.sum(), size.value.sum()

    def gains_by_series(self, transform: Transform, gains: Pointer) -> None:
        """How much the event raises each quick point's chance of a flip, times the total.

        That follows from x / (1 + x) = x - x^2 + ...
        """
        spectrum = transform.blank()
        for index in loop(self.count):
            spectrum.store(self._frequencies[index], self._values.load(index))
        shifted = transform.run().real  # the total, had the sum been greater by 0, 1, 2 and so on
        total = shifted[0]
        for run in self._flips.runs():
            gain = Variable(0.0, RUN)
            for degree, power in run.powers():
                risen, fallen = (shifted[place] - total for place in self._places(run, degree))
                gain.value += power * where(run.falls, fallen, risen)
            (gains + run.first).store(gain.value, run.is_used)

    def gains_by_division(self, points: Factors, gains: Pointer) -> None:
        """As `gains_by_series`, by taking each point's own factor out again."""
        for first in loop(0, self.count, FREQUENCIES):
            values = self._values.load(first, FREQUENCIES)
            for index, step in self._steps(points, first):
                chance = points.chances[index]
                own = own_factor(step, chance)
                sign = where(chance < 0.0, -1.0, 1.0)
                top = values * Complex(step.real, sign * step.imaginary) * own.conjugate()
                gain = (top.real / own.squared_size()).sum()
                gains[points.numbers[index]] += abs(chance) * (1.0 - abs(chance)) * gain

    def _places(self, run: Run, count: Value) -> tuple[Value, Value]:
        """In the period, of so many flips upwards and downwards."""
        return count * run.size & self.period - 1, -count * run.size & self.period - 1

    def _steps(self, points: Factors, first: Value) -> Iterator[tuple[Value, Complex]]:
        """Each point's index, and the chords of its size at a vector of frequencies."""
        step = ComplexVariable(0.0, FREQUENCIES)
        size = Variable(0)
        for index in loop(points.count):
            with when(~points.sizes[index].equals(size.value)):
                size.value = points.sizes[index]
                numbers = (self._frequencies + first).load(FREQUENCIES)
                step.value = chord(self._turns(numbers * size.value))
            yield index, step.value

    def _turns(self, numbers: Value) -> Value:
        return (numbers & self.period - 1).real() * (1.0 / self.period.real())

    def _find_frequencies(self, memory: Pointer, longest: Value) -> None:
        """The function's size is at most exp(-sum variance (1 - cos w size)), read on a grid."""
        flips = self._flips
        totals = Variable(0.0, TILE)
        spreads = Variable(0.0, TILE)
        for first, sizes in flips.sizes():
            variances = (flips.variances + first).load(TILE)
            totals.value += variances
            spreads.value += variances * sizes * sizes
        total = totals.value.sum()
        spread = spreads.value.sum()

        with when(total <= DEPTH):
            for number in loop((self.period >> 1) + 1):
                self._add(number)
        with when(total > DEPTH):
            cells = minimum(minimum(_power_of_two_above(8 * flips.largest), self.period), longest)
            transform = Transform(memory, cells)
            transform.prepare()
            folded = transform.blank().real
            for size in loop(1, flips.largest + 1):
                folded[size & cells - 1] += flips.variances[size]
            cosines = transform.run().real
            sag = spread * (math.pi**2 / 2) / (cells * cells).real()  # within a cell
            least = total - sag - (DEPTH + 1)
            in_a_cell = self.period // cells
            for cell in loop(cells >> 1):
                with when(maximum(cosines[cell], cosines[cell + 1]) > least):
                    for number in loop(cell * in_a_cell, (cell + 1) * in_a_cell):
                        with when(self._least_exponent(number, spread) < DEPTH + 1):
                            self._add(number)
            with when(cosines[cells >> 1] > least):
                self._add(self.period >> 1)

    def _least_exponent(self, number: Value, spread: Value) -> Value:
        """It is close for the lowest frequencies, by 1 - cos x > x^2 / 2 - x^4 / 24."""
        angle = 2 * math.pi * self._turns(number)
        widest = angle * self._flips.largest.real()
        return spread * angle * angle * (0.5 - widest * widest / 24.0)

    def _add(self, number: Value) -> None:
        self._frequencies[minimum(self._count.value, self._most)] = number
        self._count.value += 1


def _power_of_two_above(number: Value) -> Value:
    power = Variable(SHORTEST)
    for _ in repeat(lambda: power.value <= number):
        power.value <<= 1
    return power.value
