"""The probability that a cluster's rows meet one or two linear inequalities.

Few points are swept whole. For more, each method runs under a tilt and bounds its own error.
The inversion is tried first, and the sweep takes over where sharp odds leave gaps among the sums.
Two inequalities that are not a window on one sum give P(the first holds) - P(the second fails),
since no cluster fails both. Where those cancel, the sweep follows both sums at once.
"""

import math

import numpy as np

from dclk_runtime.backends.cpu.tallies.fourier import Complexes
from dclk_runtime.backends.cpu.tallies.inversion import invert
from dclk_runtime.backends.cpu.tallies.log_odds import (
    add_gradient,
    empty_rows,
    log_outside,
    read_rows,
)
from dclk_runtime.backends.cpu.tallies.sweep import Event, Tape, sweep
from dclk_runtime.backends.cpu.tallies.tilting import (
    DEPTH,
    find_tilt,
    log_bound,
    usual_room,
    write_tilt_slopes,
)
from dclk_runtime.backends.job import LOG_FLOOR
from dclk_runtime.backends.numba_support import Floats, Ints, inner, kernel
from dclk_runtime.circuits.sums import FEW_ROWS

# Each point's log chance of being inside the cluster and outside it, and their difference.
Sides = tuple[Floats, Floats, Floats]
# The terms, (2, points); their limits; and for each, the points by falling size of their terms.
Bounds = tuple[Ints, Ints, Ints]
Scratch = tuple[Tape, Complexes]
# A log probability in two parts that add up to it, and the log of its relative error.
Estimate = tuple[float, float, float]

_GOOD_ERROR = math.log(2e-10)
_FEW_UNCERTAIN = 10  # points, which a sweep takes sooner than a transform
_LEAST_LOG = -1e12  # of a chance, so that no tilt overflows
_ENDLESS = 2**61  # the width of a window that has only one end


@kernel
def run_weighted_tallies(
    table: Ints,
    bounds: Bounds,
    clusters: Ints,
    scratch: Scratch,
    logs: Floats,
    doubts: Floats,
    scales: Floats,
    log_scores: Floats,
    summed: Floats,
) -> None:
    """As `run_tallies`. A missing inequality has terms and a limit of 0."""
    heads, _, k = logs.shape
    n = table.shape[1]
    terms, limits, _ = bounds
    rows = empty_rows(n, k)
    sides = inside, outside, odds = np.empty(n), np.empty(n), np.empty(n)
    slopes = np.zeros((k, n if summed.size else 0))
    for head in range(heads):
        for item, points in enumerate(table):
            read_rows(logs[head], points, rows)
            log_score = 0.0
            for j in clusters:
                slopes[j] = 0.0
                first = _margin(rows[0], j, terms[0], limits[0])
                second = _margin(rows[0], j, terms[1], limits[1])
                if min(first, second) > 1:
                    continue
                for i in range(n):
                    inside[i] = max(logs[head, points[i], j], _LEAST_LOG)
                    outside[i] = max(log_outside(rows, i, j), _LEAST_LOG)
                    odds[i] = inside[i] - outside[i]
                log_score += _one_cluster(sides, bounds, int(second < first), scratch, slopes[j])
            log_scores[head, item] = log_score
            if summed.size:
                pull = scales[head, item] / (1 + math.exp(doubts[item] - log_score))
                add_gradient(logs[head], points, rows, slopes, pull, summed[head])


@inner
def _margin(chances: Floats, cluster: int, terms: Ints, limit: int) -> float:
    """From the mean sum up to the limit, over the farthest that Bernstein's inequality allows."""
    mean = variance = largest = 0.0
    for i in range(len(terms)):
        chance = chances[i, cluster]
        term = float(terms[i])
        mean += chance * term
        variance += chance * (1 - chance) * term * term
        largest = max(largest, abs(term))
    if not largest:
        return math.inf if limit >= 0 else -math.inf
    jump = DEPTH * largest / 3
    return (limit - mean) / (largest + jump + math.sqrt(jump * jump + 2 * DEPTH * variance))


@inner
def _one_cluster(
    sides: Sides, bounds: Bounds, tighter: int, scratch: Scratch, slopes: Floats
) -> float:
    terms, limits, orders = bounds
    n = terms.shape[1]
    other = 1 - tighter
    both = terms[tighter], terms[other], limits[tighter], limits[other]
    order = orders[tighter]
    opposite = np.empty(n, np.int64)
    is_window = True
    for i in range(n):
        opposite[i] = -terms[other, i]
        is_window &= opposite[i] == terms[tighter, i]
    if n <= FEW_ROWS or is_window:
        width = limits[0] + limits[1] + 1
        whole, rest, _ = _estimate(sides, both, width, order, -math.inf, math.inf, scratch, slopes)
        return max(whole + rest, LOG_FLOOR)

    zeros = np.zeros(n, np.int64)
    zero = np.int64(0)
    endless = np.int64(_ENDLESS)
    holds = terms[tighter], zeros, limits[tighter], zero
    whole, rest, error = _estimate(
        sides, holds, endless, order, -math.inf, math.inf, scratch, slopes
    )
    if whole + rest == -math.inf:
        return LOG_FLOOR
    fails = opposite, zeros, -limits[other] - 1, zero
    other_slopes = np.zeros(len(slopes))
    floor = whole + rest - DEPTH
    other_whole, other_rest, other_error = _estimate(
        sides, fails, endless, orders[other], floor, math.inf, scratch, other_slopes
    )
    ratio = math.exp((other_whole - whole) + (other_rest - rest))
    if not ratio:
        return whole + rest

    error = math.log(math.exp(error) + math.exp(math.log(ratio) + other_error))
    error = error - math.log1p(-ratio) if ratio < 1 else math.inf
    if error < 0:
        rest += math.log1p(-ratio)
        for i in range(len(slopes)):
            slopes[i] = (slopes[i] - ratio * other_slopes[i]) / (1 - ratio)
    if error > _GOOD_ERROR:
        swept = _estimate(sides, both, zero, order, -math.inf, error, scratch, other_slopes)
        if swept[2] < error:
            whole, rest, _ = swept
            for i in range(len(slopes)):
                slopes[i] = other_slopes[i]
    return max(whole + rest, LOG_FLOOR)


@inner
def _estimate(
    sides: Sides,
    event: Event,
    width: int,
    order: Ints,
    floor: float,
    to_beat: float,
    scratch: Scratch,
    slopes: Floats,
) -> Estimate:
    """The event's log probability, or minus infinity if that is surely under `floor`.

    `width` is that of its window on the first sum, or 0 if it is no window. Where every method
    gives up, the result is Chernoff's bound, with its slopes.
    """
    inside, outside, odds = sides
    terms, _, limit, _ = event
    tape, tables = scratch
    n = len(odds)
    least = 0
    for term in terms:
        least += min(term, 0)
    if least > limit:
        return -math.inf, 0.0, -math.inf

    tilt = find_tilt(odds, terms, limit) if n > FEW_ROWS else 0.0
    tilted = np.empty(n)
    uncertain = 0
    for i in range(n):
        tilted[i] = odds[i] - tilt * terms[i]
        uncertain += terms[i] != 0 and abs(tilted[i]) < DEPTH
    room = usual_room(tilted, terms, limit)
    whole, rest = log_bound(inside, outside, tilted, tilt, room)
    if whole + rest < floor:
        return -math.inf, 0.0, -math.inf

    write_tilt_slopes(odds, tilted, slopes)
    log_weight = 0.0
    error = to_beat
    if width > 0 and n > FEW_ROWS and uncertain > _FEW_UNCERTAIN:
        weight, noise = invert(tilted, tilt, terms, order, room, width, tables, slopes)
        if weight > noise:
            log_weight = math.log(weight)
            error = math.log(noise / weight)
        if whole + rest + math.log(abs(weight) + noise) < floor + 10:
            return -math.inf, 0.0, -math.inf

    depth = 1.5 * DEPTH if n > FEW_ROWS else math.inf
    while error > _GOOD_ERROR:
        found, lack = sweep(odds, tilted, tilt, event, order, depth, error, tape, slopes)
        if lack == math.inf:
            break
        if max(found, lack) == -math.inf or whole + rest + max(found, lack) < floor:
            return -math.inf, 0.0, -math.inf
        if lack - found < error:
            log_weight = found
            error = lack - found
        depth = min(3 * depth, max(1.1 * depth, depth + lack - found + 30))
    rounding = 4e-16 * (1 + abs(log_weight) + tilt * (abs(room) + abs(terms[order[0]])))
    if error < to_beat:
        error = max(error, math.log(rounding))
    return whole, rest + log_weight, error
