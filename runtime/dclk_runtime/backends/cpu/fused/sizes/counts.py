"""One cluster's log probability under any chances, and its slopes by the points' log odds."""

import math
from collections.abc import Iterator

from dclk_runtime.backends.cpu.fused.arguments import TILE
from dclk_runtime.backends.cpu.fused.scattered.tiles import Tile
from dclk_runtime.backends.cpu.fused.sizes.windows import (
    FREQUENCIES,
    Bounds,
    ComplexVariable,
    Window,
    is_near,
)
from dclk_runtime.backends.jit.complex_numbers import Complex, chord, rotation
from dclk_runtime.backends.jit.control import loop, repeat, when
from dclk_runtime.backends.jit.elementary import Scaled, exp, log
from dclk_runtime.backends.jit.memory import Pointer, Variable, local_array
from dclk_runtime.backends.jit.values import (
    REAL,
    Value,
    filled,
    first_lanes,
    lane_numbers,
    maximum,
    minimum,
    where,
)

MOST_ODDS = 1e12  # log odds are cut off here, so that no tilt overflows
NO_EFFECT = 1e-30  # a smaller chance would only bring slow subnormal arithmetic

_DEPTH = 45.0
_MOST_FREQUENCIES = 4 * FREQUENCIES  # at that depth there are under 80
_MOST_PASSES = 200
_TRUSTED_PASSES = 8  # after these, every other step of the search is a bisection


class Count:
    """`odds` holds the points' log odds, and gets the slopes. `rare` is scratch of the same length.

    Under the tilt, each point has a usual side. `rare` is its chance of taking the other, negative
    where that lowers the count.
    """

    def __init__(self, bounds: Bounds, odds: Pointer, rare: Pointer) -> None:
        self._bounds = bounds
        self._odds = Tile(odds)
        self._rare = Tile(rare)
        self._tilt = Variable(0.0)
        self._usual = Variable(0)  # the count if every point takes its usual side
        self._mean = Variable(0.0)
        self._variance = Variable(0.0)
        # The frequencies' chords, and their parts of the probability.
        self._tables = [local_array(REAL, _MOST_FREQUENCIES) for _ in range(4)]

    def score(self, wants_slopes: Value) -> Value:
        self._find_tilt()
        window = Window(self._bounds, self._mean.value, self._variance.value, _DEPTH)
        is_tilted = ~self._tilt.value.equals(0.0)
        is_certain = window.is_all_allowed() & ~is_tilted
        log_score = Variable(0.0)
        with when(is_tilted):
            log_score.value = self._undo_tilt(window)
        with when(~is_tilted):
            self._odds.start.clear(self._n_tiles * TILE)
        with when(~is_certain):
            total = self._transform(window)
            log_score.value += log(total)
            with when(wants_slopes):
                self._add_conditioning(window, total)
        return log_score.value

    @property
    def _n_tiles(self) -> Value:
        return (self._bounds.n + (TILE - 1)) // TILE

    def _tiles(self) -> Iterator[tuple[Value, Value]]:
        """Each tile's index, and the lanes that are points."""
        for index in loop(self._n_tiles):
            yield index, first_lanes(self._bounds.n - index * TILE, TILE)

    def _apply_tilt(self) -> None:
        usual = Variable(0, TILE)
        mean = Variable(0.0, TILE)
        variance = Variable(0.0, TILE)
        for index, is_used in self._tiles():
            tilted = self._odds[index] + self._tilt.value
            ratio = exp(-abs(tilted))
            chance = where(is_used, ratio / (1.0 + ratio), 0.0)
            self._rare[index] = where(tilted > 0.0, -chance, chance)
            usual.value += ((tilted > 0.0) & is_used).whole()
            mean.value += self._rare[index]
            variance.value += chance * (1.0 - chance)
        self._usual.value = usual.value.sum()
        self._mean.value = self._usual.value.real() + mean.value.sum()
        self._variance.value = variance.value.sum()

    def _find_tilt(self) -> None:
        """By Newton's method on the log odds of the mean share, within a shrinking bracket."""
        n = self._bounds.n.real()
        target = Variable(0.0)
        below = Variable(0.0)
        above = Variable(0.0)
        passes = Variable(0)
        is_missed = Variable(True)
        for _ in repeat(lambda: is_missed.value & (passes.value < _MOST_PASSES)):
            self._apply_tilt()
            mean = self._mean.value
            variance = self._variance.value
            is_missed.value = ~is_near(target.value - mean, variance)
            with when(passes.value.equals(0)):
                is_missed.value = self._bounds.are_missed(mean, variance)
                target.value = self._bounds.nearest(mean).real()
                with when(is_missed.value):
                    below.value, above.value = self._bracket()
            with when(is_missed.value):
                tilt = self._tilt.value
                below.value = where(mean < target.value, tilt, below.value)
                above.value = where(mean < target.value, above.value, tilt)
                distance = _log_odds(target.value, n) - _log_odds(mean, n)
                newton = tilt + distance * maximum(mean * (n - mean) / n, 0.1) / variance
                is_trusted = (passes.value < _TRUSTED_PASSES) | (passes.value & 1).equals(1)
                is_trusted &= (newton > below.value) & (newton < above.value)
                self._tilt.value = where(is_trusted, newton, (below.value + above.value) / 2.0)
            passes.value += 1

    def _bracket(self) -> tuple[Value, Value]:
        """Tilts that bring the mean within 1/4 of 0, and of n."""
        least = Variable(math.inf, TILE)
        most = Variable(-math.inf, TILE)
        for index, is_used in self._tiles():
            least.value = minimum(least.value, where(is_used, self._odds[index], math.inf))
            most.value = maximum(most.value, where(is_used, self._odds[index], -math.inf))
        margin = log(8.0 * self._bounds.n.real())
        return -most.value.max() - margin, (-least.value).max() + margin

    def _undo_tilt(self, window: Window) -> Value:
        """The log of the factor from the tilted probability to the true one.

        The odds become the tilted chances of being inside, less the true ones.
        """
        tilt = self._tilt.value
        exponents = Variable(0.0, TILE)
        mantissas = Variable(1.0, TILE)
        powers = Variable(0, TILE)
        for index, is_used in self._tiles():
            is_inside = self._odds[index] + tilt > 0.0
            usual = where(is_inside, self._odds[index], -self._odds[index])  # its log odds
            ratio = exp(-abs(usual))
            true = where(usual > 0.0, ratio, 1.0) / (1.0 + ratio)  # the other side's chance
            tilted = abs(self._rare[index])
            exponents.value += where(is_used, minimum(usual, 0.0), 0.0)
            factor = where(is_used, (1.0 + ratio) * (1.0 - tilted), 1.0)
            mantissas.value, powers.value = Scaled(mantissas.value * factor, powers.value).tidied()
            self._odds[index] = where(is_inside, true - tilted, tilted - true)
        divisor = Scaled(mantissas.value.product(), powers.value.sum())
        shift = tilt * (self._usual.value - window.edge(tilt)).real()
        return exponents.value.sum() - divisor.log() + shift

    def _transform(self, window: Window) -> Value:
        """Fill the tables, and give the tilted probability."""
        tilt = self._tilt.value
        period = window.period.real()
        offset = ((self._usual.value - window.edge(tilt)) % window.period).real()
        total = Variable(0.0)
        for first in loop(0, window.n_frequencies, FREQUENCIES):
            numbers = first + lane_numbers(FREQUENCIES)
            step = chord(numbers.real() / period)
            product = ComplexVariable(1.0)
            for point in loop(self._bounds.n):
                chance = self._rare.start[point]
                with when(abs(chance) > NO_EFFECT):
                    product.value *= own_factor(step, chance)
            phase = rotation(numbers.real() * offset / period)
            parts = product.value * phase * window.weights(numbers, tilt)
            total.value += parts.real.sum()
            entries = step.real, step.imaginary, parts.real, parts.imaginary
            for table, values in zip(self._tables, entries, strict=True):
                (table + first).store(values)
        return total.value

    def _add_conditioning(self, window: Window, total: Value) -> None:
        """Add how much the event raises each point's tilted chance of being inside."""
        for index, _ in self._tiles():
            chance = self._rare[index]
            sign = where(chance < 0.0, -1.0, 1.0)
            gains = Variable(0.0, TILE)
            for number in loop(1, window.n_frequencies):
                along, across, real, imaginary = (table[number] for table in self._tables)
                own = own_factor(Complex(along, across), chance)
                # The real part of the frequency's part, times the step, over the point's factor.
                top = Complex(real, imaginary) * Complex(filled(along, TILE), sign * across)
                size = own.squared_size()
                gains.value += (top.real * own.real + top.imaginary * own.imaginary) / size
            self._odds[index] += chance * (1.0 - abs(chance)) * gains.value / total


def own_factor(step: Complex, chance: Value) -> Complex:
    """A point's transform, counted from its usual side."""
    return Complex(1.0 + abs(chance) * step.real, chance * step.imaginary)


def _log_odds(count: Value, n: Value) -> Value:
    return log(maximum(count, 0.1) / maximum(n - count, 0.1))
