"""The kernels of `inversion`.

A spectrum is (2, frequencies): real and imaginary parts. Its frequencies are `angles`, in whole
numbers, so that their multiples are exact.
"""

import math
from functools import cache

import numpy as np
from numpy.typing import NDArray

from dclk_runtime.backends.cpu.tallies.tilting import DEPTH
from dclk_runtime.backends.numba_support import Floats, Ints, inline, kernel, reordering_kernel

Complexes = NDArray[np.complex128]
# For each point: its odds of flipping, which are at most 1, and what that adds to the sum.
Flips = tuple[Floats, Ints]

_BITS = 13
TURN = 2 ** (2 * _BITS)  # as an angle
QUICK_ODDS = 0.95  # up to which a series is summed
_EVEN_ODDS = 1 - 2.0**-43  # the most that they may be, so that no point's factor is 0
_LAST_TERM = 1e-19


@cache
def root_tables() -> Complexes:
    """Coarse and fine steps, of which any root is one product."""
    count = 2**_BITS
    turns = np.stack([np.fft.fftfreq(count), np.arange(count) / TURN])
    tables: Complexes = np.exp(2j * np.pi * turns)
    tables[0, count // 2] = -1
    return tables


@inline
def _root(tables: Complexes, angle: int) -> complex:
    mask = 2**_BITS - 1
    coarse: complex = tables[0, np.uint64(angle >> _BITS & mask)]
    fine: complex = tables[1, np.uint64(angle & mask)]
    return coarse * fine


@inline
def _root_less_one(tables: Complexes, angle: int) -> complex:
    """It is accurate relative to its own size."""
    z = _root(tables, angle)
    return complex(-z.imag * z.imag / (1 + z.real) if z.real > 0 else z.real - 1, z.imag)


@kernel
def describe_flips(tilted: Floats, terms: Ints, largest: int) -> tuple[Flips, Floats, Floats]:
    """Also their chances, summed by shift from `-largest`, and their variances, by its size."""
    odds = np.empty(len(tilted))
    shifts = np.empty(len(tilted), np.int64)
    chances = np.zeros(2 * largest + 1)
    variances = np.zeros(largest + 1)
    for i in range(len(tilted)):
        odds[i] = min(math.exp(-abs(tilted[i])), _EVEN_ODDS)
        shifts[i] = -terms[i] if tilted[i] > 0 else terms[i]
        chance = odds[i] / (1 + odds[i])
        chances[largest + shifts[i]] += chance
        variances[abs(shifts[i])] += chance * (1 - chance)
    return (odds, shifts), chances, variances


@kernel
def likely_sums(chances: Floats, shifts: Ints) -> tuple[int, int]:
    """Chernoff's bounds on the flips' sum, and one flip more, for the slopes of rare ones."""
    largest = len(chances) // 2
    least = most = 0
    for shift in shifts:
        least += min(shift, 0)
        most += max(shift, 0)
    spread = 0.0
    for size in range(1, largest + 1):
        spread += (chances[largest + size] + chances[largest - size]) * size * size
    rate = min(math.sqrt(2 * DEPTH / spread), 32 / largest)
    for _ in range(8):
        step = math.exp(rate)
        back = 1 / step
        rise = fall = 1.0
        upward = downward = DEPTH
        for size in range(1, largest + 1):
            rise *= step
            fall *= back
            upward += chances[largest + size] * (rise - 1) + chances[largest - size] * (fall - 1)
            downward += chances[largest + size] * (fall - 1) + chances[largest - size] * (rise - 1)
        most = int(min(upward / rate + largest + 1, most))
        least = int(max(-downward / rate - largest - 1, least))
        rate *= 0.6
    return least, most


@kernel
def spectrum_of_window(angles: Ints, tilt: float, low: int, high: int, tables: Complexes) -> Floats:
    """Of e^(-tilt (high - sum)) from low to high. Each frequency also stands for its mirror."""
    spectrum = np.empty((2, len(angles)))
    length = high - low + 1
    step_lost = -math.expm1(-tilt)
    all_lost = -math.expm1(-tilt * length)
    for w, angle in enumerate(angles):
        above = all_lost - (1 - all_lost) * _root_less_one(tables, angle * length)
        below = step_lost - (1 - step_lost) * _root_less_one(tables, angle)
        size = below.real * below.real + below.imag * below.imag
        series = above * below.conjugate() * (1 / size) if size > 1e-200 else complex(length, 0.0)
        value = series * _root(tables, -angle * high) * (2 if 0 < 2 * angle < TURN else 1)
        spectrum[0, w], spectrum[1, w] = value.real, value.imag
    return spectrum


@kernel
def log_series(flips: Flips, period: int) -> Floats:
    """The coefficients of the quick points' log factors, by log(1 + x) = x - x^2 / 2 + ..."""
    odds, shifts = flips
    coefficients = np.zeros(period)
    for i in range(len(odds)):
        power = odds[i] if odds[i] <= QUICK_ODDS and shifts[i] else 0.0
        degree = 1
        while abs(power) > _LAST_TERM:
            coefficients[degree * shifts[i] & (period - 1)] += power / degree
            power *= -odds[i]
            degree += 1
    return coefficients


@kernel
def multiply_by_exponentials(spectrum: Floats, logs: Complexes) -> None:
    """`logs` are conjugate, as NumPy's transform gives them, and too great by the first."""
    for w in range(len(logs)):
        exponent = logs[w].real - logs[0].real
        factor = 0j
        if exponent > -1.2 * DEPTH:
            size = math.exp(exponent)
            factor = complex(size * math.cos(logs[w].imag), -size * math.sin(logs[w].imag))
        value = complex(spectrum[0, w], spectrum[1, w]) * factor
        spectrum[0, w], spectrum[1, w] = value.real, value.imag


@kernel
def gains_by_series(flips: Flips, shifted: Floats, gains: Floats) -> None:
    """How much the event raises each quick point's chance of a flip, by x / (1 + x) = x - ...

    `shifted` has the weight, over the true one, had the sum been greater by so much.
    """
    odds, shifts = flips
    for i in range(len(odds)):
        power = odds[i] if odds[i] <= QUICK_ODDS else 0.0
        degree = 1
        while abs(power) > _LAST_TERM * odds[i]:
            gains[i] += power * (shifted[degree * shifts[i] & (len(shifted) - 1)] - 1)
            power *= -odds[i]
            degree += 1


@inline
def _write_steps(angles: Ints, size: int, tables: Complexes, steps: Floats) -> None:
    for w, angle in enumerate(angles):
        step = _root_less_one(tables, angle * size)
        steps[0, w], steps[1, w] = step.real, step.imag


@kernel
def multiply_out(
    spectrum: Floats,
    angles: Ints,
    flips: Flips,
    points: Ints,
    tables: Complexes,
) -> None:
    """Multiply by these points' factors. It is quickest where equal terms lie together."""
    odds, shifts = flips
    steps = np.empty(spectrum.shape)
    real, imaginary = spectrum[0], spectrum[1]
    along, across = steps[0], steps[1]
    size = 0
    for i in points:
        if odds[i] < 1e-30 or not shifts[i]:
            continue
        if abs(shifts[i]) != size:
            size = abs(shifts[i])
            _write_steps(angles, size, tables, steps)
        chance = odds[i] / (1 + odds[i])
        signed = chance if shifts[i] > 0 else -chance
        for w in range(len(real)):
            x = 1 + chance * along[w]
            y = signed * across[w]
            was = real[w]
            real[w] = was * x - imaginary[w] * y
            imaginary[w] = was * y + imaginary[w] * x


@reordering_kernel
def gains_by_division(
    spectrum: Floats,
    angles: Ints,
    flips: Flips,
    points: Ints,
    tables: Complexes,
    gains: Floats,
) -> None:
    """As `gains_by_series`, by taking each point's own factor out again."""
    odds, shifts = flips
    steps = np.empty(spectrum.shape)
    real, imaginary = spectrum[0], spectrum[1]
    along, across = steps[0], steps[1]
    size = 0
    for i in points:
        if not odds[i] or not shifts[i]:
            continue
        if abs(shifts[i]) != size:
            size = abs(shifts[i])
            _write_steps(angles, size, tables, steps)
        chance = odds[i] / (1 + odds[i])
        sign = 1.0 if shifts[i] > 0 else -1.0
        gain = 0.0
        for w in range(len(real)):
            signed = sign * across[w]
            x = 1 + chance * along[w]
            y = chance * signed
            parts = real[w] * (along[w] * x + signed * y)
            parts -= imaginary[w] * (signed * x - along[w] * y)
            gain += parts / (x * x + y * y)
        gains[i] = chance * (1 - chance) * gain
