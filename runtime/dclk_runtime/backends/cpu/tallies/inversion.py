"""An event's weight from the characteristic function of one sum, for many uncertain points.

That function is a product with a factor for each point. Where few frequencies matter, it is
multiplied out at those. Elsewhere its logarithm, whose factors are quick power series, takes one
fast transform, and all the slopes take another. `tilting` has the terms.
"""

import math

import numpy as np

from dclk_runtime.backends.cpu.tallies.fourier import (
    TURN,
    Complexes,
    root,
    root_less_one,
    transform,
)
from dclk_runtime.backends.cpu.tallies.tilting import DEPTH
from dclk_runtime.backends.numba_support import Floats, Ints, inner, reordering

# For each point: its odds of flipping, which are at most 1, and what that adds to the sum.
Flips = tuple[Floats, Ints]

_EVEN = 1 - 2.0**-43  # the most that the odds may be, so that no point's factor is 0
_QUICK = 0.95  # the odds up to which a series is summed
_LAST_TERM = 1e-19
_LONGEST_TRANSFORM = 2**22


@inner
def invert(
    tilted: Floats,
    tilt: float,
    terms: Ints,
    order: Ints,
    room: int,
    width: int,
    tables: Complexes,
    slopes: Floats,
) -> tuple[float, float]:
    """The weight of the `width` sums up to the limit, and an estimate of its error.

    If the weight is the greater, what the event adds to the tilt's `slopes` is added to them.
    `order` has the points by falling size of their terms.
    """
    n = len(tilted)
    largest = abs(terms[order[0]])
    odds = np.empty(n)
    shifts = np.empty(n, np.int64)
    chances = np.zeros(2 * largest + 1)  # of the flips, summed by shift
    variances = np.zeros(largest + 1)  # by size of shift
    for i in range(n):
        odds[i] = min(math.exp(-abs(tilted[i])), _EVEN)
        shifts[i] = -terms[i] if tilted[i] > 0 else terms[i]
        chance = odds[i] / (1 + odds[i])
        chances[largest + shifts[i]] += chance
        variances[abs(shifts[i])] += chance * (1 - chance)
    flips = odds, shifts

    first, last = _likely_sums(chances, shifts)
    period = 2
    while period <= last - first:
        period *= 2
    if period > TURN:
        return 0.0, math.inf
    frequencies = _frequencies_that_matter(variances, period, tables)
    count = len(frequencies)
    by_series = period <= _LONGEST_TRANSFORM and count * n > 40 * period + 30 * n
    most_odds = _QUICK if by_series else -1.0
    spectrum = _spectrum_of_weights(
        frequencies, period, tilt, room, max(first, room - width + 1), min(last, room), tables
    )
    noise = 16 + math.sqrt(n)
    if by_series:
        noise += _multiply_by_series(spectrum, frequencies, period, flips, tables) / 4
    _multiply_out(spectrum, frequencies, period, flips, order, most_odds, tables)

    weight = size = 0.0
    for w in range(count):
        weight += spectrum[0, w]
        size += abs(spectrum[0, w]) + abs(spectrum[1, w])
    error = 2e-16 * noise * size + 8 * math.exp(-DEPTH)
    if slopes.size and weight > error:
        for w in range(count):
            spectrum[0, w] /= weight
            spectrum[1, w] /= weight
        gains = np.zeros(n)
        if by_series:
            _gains_by_series(spectrum, frequencies, period, flips, tables, gains)
        _gains_by_division(spectrum, frequencies, period, flips, order, most_odds, tables, gains)
        for i in range(n):
            slopes[i] += -gains[i] if tilted[i] > 0 else gains[i]
    return weight, error


@inner
def _likely_sums(chances: Floats, shifts: Ints) -> tuple[int, int]:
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


@inner
def _frequencies_that_matter(variances: Floats, period: int, tables: Complexes) -> Ints:
    """The function's size is at most exp(-sum variance (1 - cos w shift)), read here on a grid."""
    total = curvature = 0.0
    for size in range(1, len(variances)):
        total += variances[size]
        curvature += variances[size] * size * size
    cells = 2
    while total > DEPTH and cells < min(8 * len(variances), period):
        cells *= 2
    cosines = np.zeros(cells, np.complex128)
    for size in range(1, len(variances)):
        cosines[size & (cells - 1)] += variances[size]
    cosines = transform(tables, cosines)
    most = total - DEPTH - 1 - curvature * (2 * math.pi / cells) ** 2 / 8

    frequencies = np.empty(period // 2 + 1, np.int64)
    count = 0
    in_a_cell = period // cells
    for cell in range(cells // 2):
        if max(cosines[cell].real, cosines[cell + 1].real) > most:
            is_last = cell == cells // 2 - 1
            for frequency in range(cell * in_a_cell, (cell + 1) * in_a_cell + is_last):
                frequencies[count] = frequency
                count += 1
    return frequencies[:count]


@inner
def _spectrum_of_weights(
    frequencies: Ints, period: int, tilt: float, room: int, low: int, high: int, tables: Complexes
) -> Floats:
    """Real and imaginary parts, (2, frequencies), for e^(-tilt (room - sum)) from low to high."""
    spectrum = np.zeros((2, len(frequencies)))
    if low > high:
        return spectrum
    length = high - low + 1
    scale = math.exp(-tilt * (room - high)) / period
    step_lost = -math.expm1(-tilt)
    all_lost = -math.expm1(-tilt * length)
    for w, frequency in enumerate(frequencies):
        angle = frequency * (TURN // period)
        above = all_lost - (1 - all_lost) * root_less_one(tables, angle * length)
        below = step_lost - (1 - step_lost) * root_less_one(tables, angle)
        size = below.real * below.real + below.imag * below.imag
        series = above * below.conjugate() * (1 / size) if size > 1e-200 else complex(length, 0.0)
        mirrored = 2 if 0 < 2 * frequency < period else 1
        value = series * root(tables, -angle * high) * (scale * mirrored)
        spectrum[0, w], spectrum[1, w] = value.real, value.imag
    return spectrum


@inner
def _multiply_by_series(
    spectrum: Floats, frequencies: Ints, period: int, flips: Flips, tables: Complexes
) -> float:
    """By log(1 + x) = x - x^2 / 2 + ... Returns the size of what the transform was given."""
    odds, shifts = flips
    logs = np.zeros(period, np.complex128)
    for i in range(len(odds)):
        power = odds[i] if odds[i] <= _QUICK and shifts[i] else 0.0
        degree = 1
        while abs(power) > _LAST_TERM:
            logs[degree * shifts[i] & (period - 1)] += power / degree
            power *= -odds[i]
            degree += 1
    logs = transform(tables, logs)
    for w, frequency in enumerate(frequencies):
        size = math.exp(logs[frequency].real - logs[0].real)
        phase = logs[frequency].imag
        factor = complex(size * math.cos(phase), size * math.sin(phase))
        value = complex(spectrum[0, w], spectrum[1, w]) * factor
        spectrum[0, w], spectrum[1, w] = value.real, value.imag
    return float(logs[0].real)


@inner
def _gains_by_series(
    spectrum: Floats, frequencies: Ints, period: int, flips: Flips, tables: Complexes, gains: Floats
) -> None:
    """How much the event raises each chance of a flip, by x / (1 + x) = x - x^2 + ..."""
    odds, shifts = flips
    shifted = np.zeros(period, np.complex128)  # the weight, had the sum been greater by so much
    for w, frequency in enumerate(frequencies):
        shifted[frequency] = complex(spectrum[0, w], spectrum[1, w])
    shifted = transform(tables, shifted)
    for i in range(len(odds)):
        power = odds[i] if odds[i] <= _QUICK else 0.0
        degree = 1
        while abs(power) > _LAST_TERM * odds[i]:
            gains[i] += power * (shifted[degree * shifts[i] & (period - 1)].real - 1)
            power *= -odds[i]
            degree += 1


@inner
def _write_steps(frequencies: Ints, angle: int, tables: Complexes, steps: Floats) -> None:
    for w, frequency in enumerate(frequencies):
        step = root_less_one(tables, frequency * angle)
        steps[0, w], steps[1, w] = step.real, step.imag


@inner
def _multiply_out(
    spectrum: Floats,
    frequencies: Ints,
    period: int,
    flips: Flips,
    order: Ints,
    least_odds: float,
    tables: Complexes,
) -> None:
    odds, shifts = flips
    steps = np.empty(spectrum.shape)
    real, imaginary = spectrum[0], spectrum[1]
    along, across = steps[0], steps[1]
    size = 0
    for i in order:
        if odds[i] <= max(least_odds, 1e-30) or not shifts[i]:
            continue
        if abs(shifts[i]) != size:
            size = abs(shifts[i])
            _write_steps(frequencies, size * (TURN // period), tables, steps)
        chance = odds[i] / (1 + odds[i])
        signed = chance if shifts[i] > 0 else -chance
        for w in range(len(real)):
            x = 1 + chance * along[w]
            y = signed * across[w]
            was = real[w]
            real[w] = was * x - imaginary[w] * y
            imaginary[w] = was * y + imaginary[w] * x


@reordering
def _gains_by_division(
    spectrum: Floats,
    frequencies: Ints,
    period: int,
    flips: Flips,
    order: Ints,
    least_odds: float,
    tables: Complexes,
    gains: Floats,
) -> None:
    """As `_gains_by_series`, by taking each point's own factor out again."""
    odds, shifts = flips
    steps = np.empty(spectrum.shape)
    real, imaginary = spectrum[0], spectrum[1]
    along, across = steps[0], steps[1]
    size = 0
    for i in order:
        if odds[i] <= max(least_odds, 0.0) or not shifts[i]:
            continue
        if abs(shifts[i]) != size:
            size = abs(shifts[i])
            _write_steps(frequencies, size * (TURN // period), tables, steps)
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
