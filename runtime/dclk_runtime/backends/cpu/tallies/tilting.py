"""Moves the peak of a weighted sum's distribution to its limit, however far out that was.

A tilt t takes t times its term from each point's log odds. Each point then has a usual side of
the cluster, and *flips* if it takes the other. The *room* is what the sum lacks of the limit.
The probability of an event within the limit is a known factor, Chernoff's bound, times the
event's *weight*: its mean of e^(-t room) under the tilt, which is at most 1.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dclk_runtime.backends.cpu.fused.arguments import TILE
from dclk_runtime.backends.cpu.fused.sizes.log_odds import Floats
from dclk_runtime.backends.cpu.fused.sizes.strips import strips
from dclk_runtime.backends.cpu.tallies.bounds import DEPTH, Event
from dclk_runtime.backends.cpu.tallies.exact_sums import ExactSum
from dclk_runtime.backends.jit.control import repeat, when
from dclk_runtime.backends.jit.elementary import exp, log1p
from dclk_runtime.backends.jit.kernels import Kernel, Task
from dclk_runtime.backends.jit.memory import Variable
from dclk_runtime.backends.jit.records import Array, Number, Record, RecordList
from dclk_runtime.backends.jit.values import REAL, WHOLE, Value, maximum, where

_MOST_PASSES = 200
_TRUSTED_PASSES = 6  # after these, every other step of the search is a bisection


class Tilted(NamedTuple):
    odds: Floats  # the log odds under the tilt
    slopes: Floats  # the bound's: each point's tilted chance of being inside, less its true one
    tilt: float
    room: float  # while no point flips
    uncertain: float  # how many points may flip
    # The log of the factor, as a sum and its remainder: two of them may nearly cancel.
    whole: float
    rest: float


class Moments(Record):
    n = Number(WHOLE)
    odds = Array(REAL)
    upper = Array(REAL)  # the terms of one sum
    lower = Array(REAL)


class Tilting(Record):
    n = Number(WHOLE)
    limit = Number(REAL)
    odds = Array(REAL)
    terms = Array(REAL)
    tilted = Array(REAL)
    slopes = Array(REAL)


class Results(Record):
    numbers = Array(REAL)  # a row for each task


def margins(events: Sequence[Event], threads: int) -> list[list[float]]:
    """From both mean sums up to their limits, over the farthest that Bernstein's inequality allows.

    That includes one flip more, since the slope by a tiny chance need not be tiny.
    """
    records = [Moments.pack(len(odds), odds, one.reals, two.reals) for odds, one, two, *_ in events]
    means, variances = moments = np.empty((2, len(events), 2))
    _sum_moments(None, len(events), threads, RecordList.of(records), Results.pack(moments))
    limits = np.array([(each.bound.limit, each.other.limit) for each in events])
    largest = np.array([(each.bound.largest, each.other.largest) for each in events])
    jumps = DEPTH * largest / 3
    reaches = largest + jumps + np.sqrt(jumps * jumps + 2 * DEPTH * variances)
    with np.errstate(divide="ignore"):
        found: list[list[float]] = ((limits + 0.5 - means) / reaches).tolist()
    return found


def tilt_all(events: Sequence[Event], threads: int) -> list[Tilted]:
    arrays = [(np.empty_like(each.odds), np.empty_like(each.odds)) for each in events]
    records = [
        Tilting.pack(len(each.odds), each.bound.limit, each.odds, each.bound.reals, *own)
        for each, own in zip(events, arrays, strict=True)
    ]
    numbers = np.empty((len(events), len(Tilted._fields) - 2))
    _tilt(None, len(events), threads, RecordList.of(records), Results.pack(numbers))
    return [Tilted._make([*own, *row]) for own, row in zip(arrays, numbers.tolist(), strict=True)]


@Kernel
def _sum_moments(variant: None, task: Task, items: RecordList, results: Results) -> None:
    item = items.at(task.number, Moments)
    sums = [(terms, Variable(0.0, TILE), Variable(0.0, TILE)) for terms in (item.upper, item.lower)]
    for strip in strips(item.n):
        odds = strip.load(item.odds)
        ratio = exp(-abs(odds), is_short=True)
        usual = 1.0 / (1.0 + ratio)
        for array, mean, variance in sums:
            terms = strip.load(array)
            mean.value += where(odds > 0.0, usual, ratio * usual) * terms
            variance.value += ratio * usual * usual * terms * terms
    for index, (_, mean, variance) in enumerate(sums):
        results.numbers[2 * task.number + index] = mean.value.sum()
        results.numbers[2 * (task.total + task.number) + index] = variance.value.sum()


@Kernel
def _tilt(variant: None, task: Task, items: RecordList, results: Results) -> None:
    item = items.at(task.number, Tilting)
    tilt = _find_tilt(item)
    numbers = tilt, *_apply_tilt(item, tilt)
    for index, number in enumerate(numbers):
        results.numbers[len(numbers) * task.number + index] = number


def _find_tilt(item: Tilting) -> Value:
    """The t of at least 0 that makes the bound least, nearly: the mean is then at the limit."""
    highest = Variable(0.0, TILE)
    for strip in strips(item.n):
        terms = strip.load(item.terms)
        turn = where(terms.equals(0.0), 0.0, strip.load(item.odds) / terms + DEPTH)
        highest.value = maximum(highest.value, turn)
    above = Variable(highest.value.max())
    below = Variable(0.0)
    tilt = Variable(0.0)
    passes = Variable(0)
    is_found = Variable(False)
    for _ in repeat(lambda: ~is_found.value & (passes.value < _MOST_PASSES)):
        excess, variance = _excess(item, tilt.value)
        below.value = where(excess > 0.0, tilt.value, below.value)
        above.value = where(excess > 0.0, above.value, tilt.value)
        is_found.value = excess * excess <= 1e-3 * variance
        is_found.value |= abs(excess) * (above.value - below.value) <= 0.1
        newton = tilt.value + excess / variance
        is_trusted = (passes.value < _TRUSTED_PASSES) | (passes.value & 1).equals(1)
        is_trusted &= (newton > below.value) & (newton < above.value)
        step = where(is_trusted, newton, (below.value + above.value) / 2.0)
        tilt.value = where(is_found.value, tilt.value, step)
        passes.value += 1
    return tilt.value


def _excess(item: Tilting, tilt: Value) -> tuple[Value, Value]:
    """Of the tilted mean over the limit; and the variance."""
    usual = Variable(0.0, TILE)
    drift = Variable(0.0, TILE)
    variance = Variable(0.0, TILE)
    for strip in strips(item.n):
        terms = strip.load(item.terms)
        tilted = strip.load(item.odds) - tilt * terms
        usual.value += where(tilted > 0.0, terms, 0.0)
        is_uncertain = abs(tilted) < DEPTH
        with when(is_uncertain.any()):
            ratio = where(is_uncertain, exp(-abs(tilted), is_short=True), 0.0)
            rare = ratio / (1.0 + ratio)
            drift.value += rare * where(tilted > 0.0, -terms, terms)
            variance.value += rare * (1.0 - rare) * terms * terms
    return (usual.value.sum() - item.limit) + drift.value.sum(), variance.value.sum()


def _apply_tilt(item: Tilting, tilt: Value) -> tuple[Value, Value, Value, Value]:
    """Fill in the arrays of `Tilted`, and give its numbers after the tilt."""
    usual_sum = Variable(0.0, TILE)
    uncertain = Variable(0.0, TILE)
    logs = ExactSum(TILE)
    for strip in strips(item.n):
        terms = strip.load(item.terms)
        odds = strip.load(item.odds, -math.inf)
        tilted = odds - tilt * terms
        strip.store(item.tilted, tilted)
        is_inside = tilted > 0.0
        usual_sum.value += where(is_inside, terms, 0.0)
        uncertain.value += where((abs(tilted) < DEPTH) & ~terms.equals(0.0), 1.0, 0.0)
        slopes = Variable(0.0, TILE)
        with when(tilt > 0.0):
            usual = where(is_inside, odds, -odds)  # that side's true log odds
            true_ratio = exp(-abs(odds))
            ratio = exp(-abs(tilted))
            share = 1.0 / (1.0 + true_ratio)
            logs.add(where(usual < 0.0, usual, 0.0) + log1p((ratio - true_ratio) * share))
            gain = ratio / (1.0 + ratio) - where(usual < 0.0, share, true_ratio * share)
            slopes.value = where(tilted.equals(odds), 0.0, where(is_inside, -gain, gain))
        strip.store(item.slopes, slopes.value)
    room = item.limit - usual_sum.value.sum()
    factor = logs.over_lanes()
    factor.add(tilt * room)
    return room, uncertain.value.sum(), factor.total.value, factor.remainder.value
