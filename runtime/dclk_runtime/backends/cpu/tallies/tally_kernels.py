"""The Poisson-binomial probability that a cluster's count is within bounds, in linear time.

Every point's odds are multiplied by one factor e^t, which brings the mean count to the nearest
allowed one. That changes the probability of a count c by a known factor, and puts the counts that
matter at the peak of the distribution, however far out they were. There a discrete Fourier
transform is accurate. Of any n, at most some 70 frequencies are above float64's rounding.
"""

import math

import numpy as np
from numpy.typing import NDArray

from dclk_runtime.backends.cpu.tallies.log_odds import (
    add_gradient,
    empty_rows,
    log_outside,
    pull_of,
    read_rows,
)
from dclk_runtime.backends.numba_support import Floats, Ints, inner, kernel

Complexes = NDArray[np.complex128]

_DEPTH = 45.0  # counts and frequencies are left out only where bounds put them under e^-45
_BLOCK = 1024  # points that are summed, or kept in the cache, together


@kernel
def run_tallies(
    table: Ints,
    lows: Ints,
    highs: Ints,
    logs: Floats,
    doubts: Floats,
    scales: Floats,
    log_scores: Floats,
    summed: Floats,
) -> None:
    """Write the `log_scores`, (heads, statements), of the statements in `table`.

    `lows` and `highs` are (heads, k). The other arguments are those of `run_plans`.
    """
    heads, _, k = logs.shape
    n = table.shape[1]
    rows = empty_rows(n, k)
    chances = rows[0]
    inside, outside = np.empty(n), np.empty(n)
    slopes = np.zeros((k, n if summed.size else 0))  # of the log score, by each log odds
    for head in range(heads):
        for item, points in enumerate(table):
            read_rows(logs[head], points, rows)
            log_score = 0.0
            for j in range(k):
                slopes[j] = 0.0
                low, high = lows[head, j], highs[head, j]
                mean = variance = 0.0
                if low > 0 or high < n:
                    for i in range(n):
                        mean += chances[i, j]
                        variance += chances[i, j] * (1 - chances[i, j])
                reach = _reach(variance)
                if low <= max(mean - reach, 0) and min(mean + reach, n) <= high:
                    continue
                for i in range(n):
                    inside[i] = logs[head, points[i], j]
                    outside[i] = log_outside(rows, i, j)
                log_score += _one_cluster(inside, outside, low, high, mean, variance, slopes[j])
            log_scores[head, item] = log_score
            if summed.size:
                pull = pull_of(scales[head, item], doubts[item], log_score)
                add_gradient(logs[head], points, rows, slopes, pull, summed[head])


@inner
def _reach(variance: float) -> float:
    """How far from its mean a count can be, by Bernstein's inequality."""
    return 2 + _DEPTH / 3 + math.sqrt(_DEPTH**2 / 9 + 2 * _DEPTH * variance)


@inner
def _is_near(distance: float, variance: float) -> bool:
    return abs(distance) <= 0.3 + 0.25 * math.sqrt(variance)


@inner
def _one_cluster(
    inside: Floats,
    outside: Floats,
    low: int,
    high: int,
    mean: float,
    variance: float,
    slopes: Floats,
) -> float:
    """The log probability, from each point's log chance of being inside and outside."""
    n = len(inside)
    target = min(max(round(mean), low), high)
    odds = np.empty(n)
    for i in range(n):
        odds[i] = inside[i] - outside[i]
    tilt = 0.0
    if not low <= mean <= high and not _is_near(target - mean, variance):
        tilt = _tilt(odds, target)
        if (tilt > 0) != (target > mean):
            tilt = 0.0

    # Under the tilt, each point has a usual side. `rare` is its chance of taking the other,
    # negative where that lowers the count.
    rare = np.empty(n)
    usual, mean, variance, log_factor = 0, 0.0, 0.0, 0.0
    for start in range(0, n, _BLOCK):
        part = 0.0
        for i in range(start, min(start + _BLOCK, n)):
            tilted = odds[i] + tilt
            ratio = math.exp(-abs(tilted))
            chance = ratio / (1 + ratio)
            rare[i] = -chance if tilted > 0 else chance
            usual += tilted > 0
            mean, variance = mean + rare[i], variance + chance * (1 - chance)
            if tilt:
                part += (inside[i] if tilted > 0 else outside[i]) + math.log1p(ratio)
            if slopes.size:  # the tilted chance of being inside, minus the true one
                untilted = math.exp(outside[i] if tilted > 0 else inside[i]) if tilt else chance
                slopes[i] = untilted - chance if tilted > 0 else chance - untilted
        log_factor += part
    log_factor += tilt * (usual - target)

    reach = _reach(variance)
    first, last = max(int(usual + mean - reach), 0), min(int(usual + mean + reach) + 1, n)
    period = (last - first + 1) | 1  # odd, so that no point's factor can be 0
    steps, terms = _transform(rare, variance, period)
    total = 0.0
    for number, step in enumerate(steps):
        # The allowed counts' weights, by Horner's rule from the side where they are least.
        begin, end = max(low, first), min(high, last)
        turn = (1 + step if tilt < 0 else 1 + step.conjugate()) * math.exp(-abs(tilt))
        weight = 0j
        for _ in range(end - begin + 1):
            weight = weight * turn + 1
        angle = 2 * math.pi * (number * (usual - (end if tilt < 0 else begin)) % period) / period
        weight *= complex(math.cos(angle), math.sin(angle))
        terms[number] *= weight * (2 if number else 1) / period
        total += terms[number].real
    if slopes.size:
        for number in range(len(terms)):
            terms[number] /= total
        _add_conditioning(rare, steps, terms, slopes)
    return float(log_factor + math.log(total))


@inner
def _tilt(odds: Floats, target: int) -> float:
    """The shift of the log odds that brings the mean count near `target`."""
    n = len(odds)
    margin = math.log(4 * n)
    if target == 0:
        return -_largest(odds) - margin
    ordered = odds.copy()
    _partition(ordered, n - target)
    if target == n:
        return float(-ordered[0] + margin)
    # Midway between the last point taken and the first one left, the root is within the margin.
    centre = -(ordered[n - target] + _largest(ordered[: n - target])) / 2
    ratios = np.empty(n)
    for i in range(n):
        ratios[i] = math.exp(min(odds[i] + centre, 300.0))
    below, shift, above = -margin, 0.0, margin
    for _ in range(100):
        factor, mean, variance = math.exp(shift), 0.0, 0.0
        for ratio in ratios:
            against = 1 / (1 + ratio * factor)
            mean, variance = mean + (1 - against), variance + against * (1 - against)
        if _is_near(target - mean, variance):
            break
        below, above = (shift, above) if mean < target else (below, shift)
        newton = shift + (target - mean) / variance
        shift = newton if below < newton < above else (below + above) / 2
    return float(centre + shift)


@inner
def _largest(values: Floats) -> float:
    largest = -math.inf
    for value in values:
        largest = max(largest, value)
    return largest


@inner
def _partition(values: Floats, rank: int) -> None:
    """Like `values.partition(rank)`, by Hoare's quickselect."""
    low = 0
    high = len(values) - 1
    draw = 1
    while low < high:
        draw = draw * 48271 % (2**31 - 1)  # a pivot at a fixed place is slow on some orders
        pivot = values[low + draw % (high - low + 1)]
        left = low
        right = high
        while left <= right:
            while values[left] < pivot:
                left += 1
            while values[right] > pivot:
                right -= 1
            if left <= right:
                values[left], values[right] = values[right], values[left]
                left += 1
                right -= 1
        if rank > right:
            low = left
        if rank < left:
            high = right


@inner
def _transform(rare: Floats, variance: float, period: int) -> tuple[Complexes, Complexes]:
    """`e^iw - 1` and the count's characteristic function, at the frequencies w that matter."""
    count = period // 2 + 1
    if variance > _DEPTH / 2 + 1:  # its size is at most exp(-variance * (1 - cos w))
        count = min(count, int(math.acos(1 - _DEPTH / (variance - 1)) * period / (2 * math.pi)) + 2)
    across = np.empty(count)
    along = np.empty(count)
    real = np.empty(count)
    imaginary = np.empty(count)
    for w in range(count):
        angle = 2 * math.pi / period * w
        across[w] = math.sin(angle)
        along[w] = -2 * math.sin(angle / 2) ** 2
        real[w] = 1.0
        imaginary[w] = 0.0
    for chance in rare:
        if abs(chance) > 1e-30:
            for w in range(count):
                x, y = abs(chance) * along[w], chance * across[w]
                was = real[w]
                real[w] += was * x - imaginary[w] * y
                imaginary[w] += was * y + imaginary[w] * x
    steps = np.empty(count, np.complex128)
    terms = np.empty(count, np.complex128)
    for w in range(count):
        steps[w] = complex(along[w], across[w])
        terms[w] = complex(real[w], imaginary[w])
    return steps, terms


@inner
def _add_conditioning(rare: Floats, steps: Complexes, terms: Complexes, slopes: Floats) -> None:
    """Add how much the event raises each point's tilted chance of being inside."""
    gains = np.empty(_BLOCK)
    for start in range(0, len(rare), _BLOCK):
        block = rare[start : start + _BLOCK]
        gains[:] = 0.0
        for w in range(1, len(steps)):
            along, across = steps[w].real, steps[w].imag
            real, imaginary = terms[w].real, terms[w].imag
            for i in range(len(block)):
                # The real part of the term, times the step, over the point's own factor.
                x, y = 1 + abs(block[i]) * along, block[i] * across
                signed = math.copysign(1.0, block[i]) * across
                parts = real * (along * x + signed * y) - imaginary * (signed * x - along * y)
                gains[i] += parts / (x * x + y * y)
        for i in range(len(block)):
            slopes[start + i] += block[i] * (1 - abs(block[i])) * gains[i]
