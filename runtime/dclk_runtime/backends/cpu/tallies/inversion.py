"""An event's weight from the characteristic function of one sum, for many uncertain points.

That function is a product with a factor for each point. Where few frequencies matter, it is
multiplied out at those. Elsewhere its logarithm, whose factors are quick power series, takes one
fast transform, and all the slopes take another. `tilting` has the terms.
"""

import math

import numpy as np

from dclk_runtime.backends.cpu.tallies import spectra
from dclk_runtime.backends.cpu.tallies.tilting import DEPTH
from dclk_runtime.backends.numba_support import Floats, Ints

_LONGEST_TRANSFORM = 2**22
# What the series cost for each sum and for each point, in factors that are multiplied out.
_COST_OF_A_SUM = 25
_COST_OF_A_POINT = 20


def invert(
    tilted: Floats, tilt: float, terms: Ints, order: Ints, room: int, width: int, slopes: Floats
) -> tuple[float, float]:
    """The weight of the `width` sums up to the limit, and an estimate of its error.

    If the weight is the greater, what the event adds to the tilt's `slopes` is added to them.
    `order` has the points by falling size of their terms.
    """
    n = len(tilted)
    flips, chances, variances = spectra.describe_flips(tilted, terms, abs(int(terms[order[0]])))
    first, last = spectra.likely_sums(chances, flips[1])
    low = max(first, room - width + 1)
    high = min(last, room)
    period = 2 ** max((last - first).bit_length(), 1)
    left_out = 8 * math.exp(-DEPTH)
    if low > high or period > spectra.TURN:
        return 0.0, left_out if low > high else math.inf

    frequencies = _frequencies_that_matter(variances, period)
    series_cost = _COST_OF_A_SUM * period + _COST_OF_A_POINT * n
    by_series = period <= _LONGEST_TRANSFORM and len(frequencies) * n > series_cost
    noise = 16 + math.sqrt(n)  # in units of rounding
    tables = spectra.root_tables()
    angles = frequencies * (spectra.TURN // period)
    spectrum = spectra.spectrum_of_window(angles, tilt, low, high, tables)
    if by_series:
        logs = np.fft.rfft(spectra.log_series(flips, period))[frequencies]
        spectra.multiply_by_exponentials(spectrum, logs)
        noise += logs[0].real / 4
        order = order[flips[0][order] > spectra.QUICK_ODDS]
    spectra.multiply_out(spectrum, angles, flips, order, tables)

    total = float(spectrum[0].sum())
    scale = math.exp(-tilt * (room - high)) / period
    weight = scale * total
    error = scale * 2e-16 * noise * float(np.abs(spectrum).sum()) + left_out
    if slopes.size and weight > error:
        spectrum /= total
        gains = np.zeros(n)
        if by_series:
            spectra.gains_by_series(flips, _shifted_weights(spectrum, frequencies, period), gains)
        spectra.gains_by_division(spectrum, angles, flips, order, tables, gains)
        slopes += np.where(tilted > 0, -gains, gains)
    return weight, error


def _frequencies_that_matter(variances: Floats, period: int) -> Ints:
    """The function's size is at most exp(-sum variance (1 - cos w shift)), read here on a grid."""
    total = variances[1:].sum()
    if total <= DEPTH:
        return np.arange(period // 2 + 1)
    sizes = np.arange(1, len(variances))
    cells = min(2 ** (8 * len(sizes)).bit_length(), period)
    exponents = total - np.fft.rfft(np.bincount(sizes % cells, variances[1:], cells)).real
    sag = (variances[1:] * sizes**2).sum() * (2 * math.pi / cells) ** 2 / 8  # within a cell
    live = np.flatnonzero(np.minimum(exponents[:-1], exponents[1:]) - sag < DEPTH + 1)
    in_a_cell = period // cells
    frequencies = (live[:, None] * in_a_cell + np.arange(in_a_cell)).ravel()
    return np.append(frequencies, period // 2)


def _shifted_weights(spectrum: Floats, frequencies: Ints, period: int) -> Floats:
    """The weight, had the sum been greater by 0, 1, 2 and so on."""
    half = np.zeros(period // 2 + 1, np.complex128)
    half.real[frequencies], half.imag[frequencies] = spectrum
    half[1:-1] /= 2
    return np.fft.irfft(half, period, norm="forward")
