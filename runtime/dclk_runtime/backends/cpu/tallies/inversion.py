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
from dclk_runtime.backends.cpu.tallies.spectra import FREQUENCIES, Spectrum
from dclk_runtime.backends.cpu.tallies.tilting import Results, stretches
from dclk_runtime.backends.jit import fourier
from dclk_runtime.backends.jit.control import when
from dclk_runtime.backends.jit.elementary import exp
from dclk_runtime.backends.jit.kernels import Kernel, Task
from dclk_runtime.backends.jit.memory import Variable
from dclk_runtime.backends.jit.records import Array, Number, Record, RecordList
from dclk_runtime.backends.jit.values import REAL, WHOLE, Value, maximum, minimum, where

_LONGEST_TRANSFORM = 2**22
_LEFT_OUT = 8 * math.exp(-DEPTH)
# Costs, in factors that are multiplied out at one frequency.
_COST_OF_A_SIZE = 2  # of the terms, at one frequency
_COST_OF_A_SUM = 20  # for the series, as is the next
_COST_OF_A_POWER = 8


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
    # If the weight is the greater: what the event adds to each tilted chance of being inside.
    gains: Floats


class Inversion(Record):
    n = Number(WHOLE)
    largest = Number(WHOLE)  # of the terms' sizes
    longest = Number(WHOLE)  # of the transforms that the scratch holds
    room = Number(WHOLE)
    width = Number(WHOLE)
    wants_gains = Number(WHOLE)
    tilt = Number(REAL)
    tilted = Array(REAL)
    terms = Array(REAL)
    order = Array(WHOLE)
    gains = Array(REAL)


def invert_all(windows: Sequence[Window], gradient: bool, threads: int) -> list[Inverted]:
    records = []
    gains = []
    words = 0
    for tilted, tilt, bound, room, width in windows:
        n = len(tilted)
        longest = min(max(2 ** bound.spread.bit_length(), fourier.SHORTEST), _LONGEST_TRANSFORM)
        gains.append(np.zeros(n * gradient))
        numbers = n, bound.largest, longest, room, width, gradient, tilt
        records.append(Inversion.pack(*numbers, tilted, bound.reals, bound.order, gains[-1]))
        own = Flips.words(n, bound.largest) + Spectrum.words(longest) + Points.words(n)
        words = max(words, own + fourier.WORDS_PER_ENTRY * longest + 2 * FREQUENCIES + TILE)
    found = np.empty((len(windows), 2))
    arguments = RecordList.of(records), Results.pack(found), Scratch.of(words, threads)
    _invert(None, len(windows), threads, *arguments)
    return list(map(Inverted, found[:, 0].tolist(), found[:, 1].tolist(), gains))


@Kernel
def _invert(variant: None, task: Task, items: RecordList, out: Results, scratch: Scratch) -> None:
    item = items.at(task.number, Inversion)
    memory = Memory(scratch.own(task))
    flips = Flips(item.tilted, item.terms, item.n, item.largest, memory)
    first, last = flips.likely_sums()
    low = maximum(first, item.room - item.width + 1)
    high = minimum(last, item.room)
    weight = Variable(0.0)
    noise = Variable(where(low > high, _LEFT_OUT, math.inf))
    with when(low <= high):
        spectrum = Spectrum(flips, last - first, item.longest, memory)
        with when(spectrum.fits):
            spectrum.fill_with_window(item.tilt, low, high)
            scale = exp(-item.tilt * (item.room - high).real()) / spectrum.period.real()
            weight.value, noise.value = _weigh(item, flips, spectrum, scale, memory)
    out.numbers[2 * task.number] = weight.value
    out.numbers[2 * task.number + 1] = noise.value


def _weigh(
    item: Inversion, flips: Flips, spectrum: Spectrum, scale: Value, memory: Memory
) -> tuple[Value, Value]:
    """From the window's spectrum to the weight and its noise."""
    factors = spectrum.count * (flips.n_quick + _COST_OF_A_SIZE * minimum(item.n, item.largest))
    series_cost = _COST_OF_A_SUM * spectrum.period + _COST_OF_A_POWER * flips.n_powers
    by_series = (spectrum.period <= item.longest) & (factors > series_cost)
    points = Points(flips, item.order, where(by_series, QUICK_ODDS, 0.0), memory)
    transform = fourier.Transform(memory.rest, spectrum.period)
    roundings = Variable(16.0 + item.n.real().sqrt())
    with when(by_series):
        transform.prepare()
        roundings.value += spectrum.multiply_by_series(transform) / 4.0
    spectrum.multiply_out(points)

    total, size = spectrum.sums()
    weight = scale * total
    noise = scale * 2e-16 * roundings.value * size + _LEFT_OUT
    with when((item.wants_gains > 0) & (weight > noise)):
        with when(by_series):
            spectrum.gains_by_series(transform, item.gains)
        spectrum.gains_by_division(points, item.gains)
        for stretch in stretches(item.n):
            factor = where(stretch.load(item.tilted) > 0.0, -1.0, 1.0) * (1.0 / total)
            stretch.store(item.gains, stretch.load(item.gains) * factor)
    return weight, noise
