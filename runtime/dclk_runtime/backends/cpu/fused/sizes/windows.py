"""The counts and the frequencies that matter, and what the allowed counts weigh at each."""

import math
from typing import NamedTuple

from dclk_runtime.backends.jit.complex_numbers import Complex, rotation
from dclk_runtime.backends.jit.control import repeat
from dclk_runtime.backends.jit.elementary import exp
from dclk_runtime.backends.jit.memory import Variable
from dclk_runtime.backends.jit.values import Value, maximum, minimum, where

FREQUENCIES = 32  # in one vector


class Bounds(NamedTuple):
    """On one cluster's count, among `n` points. All are whole."""

    low: Value
    high: Value
    n: Value

    def nearest(self, mean: Value) -> Value:
        return minimum(maximum((mean + 0.5).whole(), self.low), self.high)

    def are_missed(self, mean: Value, variance: Value) -> Value:
        """Whether the count needs a tilt."""
        is_within = (mean >= self.low.real()) & (mean <= self.high.real())
        return ~is_within & ~is_near(self.nearest(mean).real() - mean, variance)


def is_near(distance: Value, variance: Value) -> Value:
    return abs(distance) <= 0.3 + 0.25 * variance.sqrt()


class Window:
    """Counts and frequencies are left out only where a bound puts them under `exp(-depth)`."""

    def __init__(self, bounds: Bounds, mean: Value, variance: Value, depth: float) -> None:
        self._bounds = bounds
        # How far from its mean a count can be, by Bernstein's inequality.
        reach = 2 + depth / 3 + (depth**2 / 9 + 2 * depth * variance).sqrt()
        self._first = maximum((mean - reach).whole(), 0)
        self._last = minimum((mean + reach).whole() + 1, bounds.n)
        self.period = self._last - self._first + 1 | 1  # odd, so that no point's factor can be 0
        # The transform's size is at most exp(-variance * 2 sin²(w / 2)). The arcsine of x is less
        # than x + x³ (pi / 2 - 1).
        sine = minimum(depth / (2.0 * maximum(variance - 1.0, 1.0)), 1.0).sqrt()
        turns = (sine + sine * sine * sine * (math.pi / 2 - 1)) / math.pi
        highest = (turns * self.period.real()).whole() + 1
        self.n_frequencies = minimum(highest, self.period // 2) + 1

    def is_all_allowed(self) -> Value:
        return (self._bounds.low <= self._first) & (self._bounds.high >= self._last)

    def edge(self, tilt: Value) -> Value:
        """The allowed count that weighs the most."""
        return where(tilt < 0.0, self._end, self._begin)

    def weights(self, numbers: Value, tilt: Value) -> Complex:
        """By which to multiply the transform of the count less `edge`, at these frequencies.

        The real parts then add up to the tilted probability, in which each allowed count c has the
        factor `exp(-tilt * (c - edge))`.
        """
        turns = numbers.real() / self.period.real()
        ratio = rotation(where(tilt < 0.0, turns, -turns)) * exp(-abs(tilt))
        factor = where(numbers.equals(0), 1.0, 2.0) / self.period.real()
        factor = where(numbers < self.n_frequencies, factor, 0.0)
        return _geometric_sum(ratio, self._end - self._begin + 1) * factor

    @property
    def _begin(self) -> Value:
        return maximum(self._bounds.low, self._first)

    @property
    def _end(self) -> Value:
        return minimum(self._bounds.high, self._last)


class ComplexVariable:
    def __init__(self, real: float, lanes: int = FREQUENCIES) -> None:
        self._parts = Variable(real, lanes), Variable(0.0, lanes)

    @property
    def value(self) -> Complex:
        return Complex(self._parts[0].value, self._parts[1].value)

    @value.setter
    def value(self, new: Complex) -> None:
        self._parts[0].value = new.real
        self._parts[1].value = new.imaginary


def _geometric_sum(ratio: Complex, count: Value) -> Complex:
    """Of `count` terms from 1, by doubling. The closed form cancels for a ratio near 1."""
    total = ComplexVariable(0.0)
    block = ComplexVariable(1.0)  # the sum of the first 2^i terms
    power = ComplexVariable(0.0)  # the next term
    power.value = ratio
    left = Variable(count)
    for _ in repeat(lambda: left.value > 0):
        longer = block.value + power.value * total.value
        total.value = longer.where((left.value & 1) > 0, total.value)
        block.value += power.value * block.value
        power.value *= power.value
        left.value >>= 1
    return total.value
