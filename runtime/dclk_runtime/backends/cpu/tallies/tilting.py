"""Moves the peak of a weighted sum's distribution to its limit, however far out that was.

A tilt t takes t times its term from each point's log odds. Each point then has a usual side of
the cluster, and *flips* if it takes the other. The *room* is what the sum lacks of the limit.
The probability of an event within the limit is a known factor, Chernoff's bound, times the
event's *weight*: its mean of e^(-t room) under the tilt, which is at most 1.
"""

import math

import numpy as np

from dclk_runtime.backends.cpu.tallies.log_odds import add_exactly, sigmoid
from dclk_runtime.backends.numba_support import Floats, Ints, inner, kernel

DEPTH = 40.0  # what is under e^-40 of the whole is left out


@kernel
def margins(chances: Floats, clusters: Ints, terms: Ints, limit: int) -> Floats:
    """From each mean sum up to the limit, over the farthest that Bernstein's inequality allows.

    That includes one flip more, since the slope by a tiny chance need not be tiny.
    """
    found = np.zeros(len(clusters))
    variances = np.zeros(len(clusters))
    largest = 0.0
    for i in range(len(terms)):
        term = float(terms[i])
        largest = max(largest, abs(term))
        for place, cluster in enumerate(clusters):
            chance = chances[i, cluster]
            found[place] += chance * term
            variances[place] += chance * (1 - chance) * term * term
    jump = DEPTH * largest / 3
    for place in range(len(clusters)):
        reach = largest + jump + math.sqrt(jump * jump + 2 * DEPTH * variances[place])
        found[place] = (limit + 0.5 - found[place]) / reach
    return found


@kernel
def find_tilt(odds: Floats, terms: Ints, limit: int) -> float:
    """The t of at least 0 that makes the bound least, nearly: the mean is then at the limit."""
    above = 0.0
    for i in range(len(odds)):
        if terms[i]:
            above = max(above, odds[i] / terms[i] + DEPTH)
    below = tilt = 0.0
    for attempt in range(200):
        usual = -limit
        excess = variance = 0.0
        for i in range(len(odds)):
            tilted = odds[i] - tilt * terms[i]
            usual += terms[i] * (tilted > 0)
            if abs(tilted) < DEPTH:
                rare = sigmoid(-abs(tilted))
                excess -= math.copysign(rare, tilted) * terms[i]
                variance += rare * (1 - rare) * terms[i] * terms[i]
        excess += usual
        below, above = (tilt, above) if excess > 0 else (below, tilt)
        if excess * excess <= 1e-3 * variance or abs(excess) * (above - below) <= 0.1:
            break
        newton = tilt + excess / variance
        crawls = attempt > 5 and attempt % 2 == 0
        tilt = newton if below < newton < above and not crawls else (below + above) / 2
    return tilt


@kernel
def apply_tilt(
    sides: Floats, terms: Ints, limit: int, tilt: float, tilted: Floats
) -> tuple[int, int, float, float]:
    """Fill in the `tilted` log odds. Returns the usual room, and how many points may flip.

    Last comes the log of the factor, as a sum and its remainder: two of them may nearly cancel.
    """
    uncertain = 0
    total = remainder = 0.0
    for i in range(len(tilted)):
        tilted[i] = sides[2, i] - tilt * terms[i]
        is_uncertain = abs(tilted[i]) < DEPTH
        uncertain += is_uncertain and terms[i] != 0
        if tilt:
            usual = sides[0 if tilted[i] > 0 else 1, i]
            if is_uncertain:
                usual += math.log1p(math.exp(-abs(tilted[i])))
            total, remainder = add_exactly(total, remainder, usual)
    room = usual_room(tilted, terms, limit)
    total, remainder = add_exactly(total, remainder, tilt * room)
    return room, uncertain, total, remainder


@inner
def usual_room(tilted: Floats, terms: Ints, limit: int) -> int:
    """The room while no point flips."""
    for i in range(len(tilted)):
        limit -= terms[i] * (tilted[i] > 0)
    return limit


@kernel
def write_tilt_slopes(odds: Floats, tilted: Floats, slopes: Floats) -> None:
    """Each point's tilted chance of being inside, less its true one: the bound's slopes."""
    for i in range(len(slopes)):
        slopes[i] = 0.0
        if tilted[i] != odds[i]:
            sign = -1.0 if tilted[i] > 0 else 1.0
            slopes[i] = sign * (sigmoid(sign * tilted[i]) - sigmoid(sign * odds[i]))
