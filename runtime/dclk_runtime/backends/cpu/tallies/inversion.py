"""An event's weight from the characteristic function of one sum, for many uncertain points.

That function is a product with a factor for each point. Where few frequencies matter, it is
multiplied out at those. Elsewhere its logarithm, whose factors are quick power series, takes one
fast transform, and all the slopes take another. `tilting` has the terms.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dclk_runtime.backends.cpu.fused.arguments import TILE
from dclk_runtime.backends.cpu.fused.sizes.log_odds import Floats, Scratch
from dclk_runtime.backends.cpu.tallies.bounds import DEPTH, Bound
from dclk_runtime.backends.cpu.tallies.flips import QUICK_ODDS, Flips, Memory, Points
from dclk_runtime.backends.cpu.tallies.spectra import Factors, Spectrum
from dclk_runtime.backends.cpu.tallies.tilting import Results
from dclk_runtime.backends.jit import fourier
from dclk_runtime.backends.jit.control import loop, when
from dclk_runtime.backends.jit.elementary import exp
from dclk_runtime.backends.jit.kernels import Kernel, Task
from dclk_runtime.backends.jit.memory import Pointer, Variable
from dclk_runtime.backends.jit.records import Array, Number, Record, RecordList
from dclk_runtime.backends.jit.values import REAL, WHOLE, Value, maximum, minimum, where

_LONGEST_TRANSFORM = 2**22
_LEFT_OUT = 8 * math.exp(-DEPTH)
# Costs, in factors that are multiplied out at one frequency.
_COST_OF_A_SIZE = 2  # of the terms, at one frequency
_COST_OF_A_SUM = 20  # for the series, as is the next
_COST_OF_A_POWER = 12


class Window(NamedTuple):
    """The `width` sums of a bound's terms that are nearest to its limit."""

    tilted: Floats
    tilt: float
    bound: Bound
    room: int
    width: int


class Inverted(NamedTuple):
    weight: float
    noise: float  # an estimate of its error
    # Only if the weight is the greater: what the event adds to each tilted chance of being inside.
    gains: Floats


class Inversion(Record):
    longest = Number(WHOLE)  # of the transforms that the scratch holds
    room = Number(WHOLE)
    width = Number(WHOLE)
    tilt = Number(REAL)
    wants_gains = Number(WHOLE)
    gains = Array(REAL)


def invert_all(windows: Sequence[Window], gradient: bool, threads: int) -> list[Inverted]:
    points = []
    inversions = []
    gains = []
    words = 0
    for tilted, tilt, bound, room, width in windows:
        n = len(tilted)
        longest = min(max(2 ** bound.spread.bit_length(), fourier.SHORTEST), _LONGEST_TRANSFORM)
        gains.append(np.empty(n * gradient))
        points.append(Points.pack(n, bound.largest, bound.order, bound.ordered, tilted))
        inversions.append(Inversion.pack(longest, room, width, tilt, gradient, gains[-1]))
        own = Flips.words(n, bound.largest) + Spectrum.words(longest) + Factors.words(n)
        words = max(words, own + (n + TILE) + fourier.WORDS_PER_ENTRY * longest)
    weights, noises = found = np.empty((2, len(windows)))
    lists = RecordList.of(points), RecordList.of(inversions)
    _invert(None, len(windows), threads, *lists, Results.pack(found), Scratch.of(words, threads))
    return list(map(Inverted, weights.tolist(), noises.tolist(), gains))


@Kernel
def _invert(
    variant: None,
    task: Task,
    all_points: RecordList,
    inversions: RecordList,
    results: Results,
    scratch: Scratch,
) -> None:
    points = all_points.at(task.number, Points)
    item = inversions.at(task.number, Inversion)
    memory = Memory(scratch.own(task))
    gains = memory.take(points.n)  # in the order of the flips
    flips = Flips(points, memory)
    first, last = flips.likely_sums()
    low = maximum(first, item.room - item.width + 1)
    high = minimum(last, item.room)
    weight = Variable(0.0)
    noise = Variable(where(low > high, _LEFT_OUT, math.inf))
    with when(low <= high):
        spectrum = Spectrum(flips, last - first, item.longest, memory)
        with when(spectrum.fits):
            spectrum.fill_with_window(item.tilt, low, high)
            product = _Product(flips, spectrum, item.longest, memory)
            scale = exp(-item.tilt * (item.room - high).real()) / spectrum.period.real()
            weight.value = scale * product.total
            noise.value = scale * product.noise + _LEFT_OUT
            with when((item.wants_gains > 0) & (weight.value > noise.value)):
                product.write_gains(gains)
                for index in loop(points.n):
                    is_outside = flips.shifts[index].equals(points.terms[index])
                    factor = where(is_outside, 1.0, -1.0) * (1.0 / product.total)
                    item.gains[points.order[index]] = gains[index] * factor
    results.numbers[task.number] = weight.value
    results.numbers[task.total + task.number] = noise.value


class _Product:
    """Multiplies the window's spectrum by the points' factors, in the cheaper way."""

    def __init__(self, flips: Flips, spectrum: Spectrum, longest: Value, memory: Memory) -> None:
        self._n = flips.n
        self._spectrum = spectrum
        steps = _COST_OF_A_SIZE * minimum(flips.n_quick, flips.largest)
        plain_cost = spectrum.count * (flips.n_quick + steps)
        series_cost = _COST_OF_A_SUM * spectrum.period + _COST_OF_A_POWER * flips.n_powers
        self._by_series = (spectrum.period <= longest) & (plain_cost > series_cost)
        self._factors = Factors(flips, where(self._by_series, QUICK_ODDS, 0.0), memory)
        self._transform = fourier.Transform(memory.rest, spectrum.period)
        roundings = Variable(16.0 + flips.n.real().sqrt())
        with when(self._by_series):
            self._transform.prepare()
            roundings.value += spectrum.multiply_by_series(self._transform) / 4.0
        spectrum.multiply_out(self._factors)
        self.total, size = spectrum.sums()
        self.noise = 2e-16 * roundings.value * size

    def write_gains(self, gains: Pointer) -> None:
        """How much the event raises each chance of a flip, times the total."""
        gains.clear(self._n)
        with when(self._by_series):
            self._spectrum.gains_by_series(self._transform, gains)
        self._spectrum.gains_by_division(self._factors, gains)
