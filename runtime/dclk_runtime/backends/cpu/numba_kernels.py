"""The CPU kernel. It interprets schedules, so one compilation serves every shape.

A block of LANES statements of one shape is gathered, normalised, run in linear space and
scattered, all within a scratch area that stays in the cache.
"""

import math
from typing import Any

import numpy as np

from dclk_runtime.backends.cpu.numba_logs import run_in_logs
from dclk_runtime.backends.cpu.numba_math import log
from dclk_runtime.backends.cpu.numba_softmax import normalise, softmax, through_softmax
from dclk_runtime.backends.cpu.numba_teams import in_team
from dclk_runtime.backends.cpu.numba_tiles import add_to_rows, locate_rows, read_rows
from dclk_runtime.backends.cpu.numba_vectors import (
    LANES,
    Pointer,
    after,
    bits,
    filled,
    load,
    load_some,
    per_line,
    pointer,
    prefetch,
    store,
    store_some,
    where,
)
from dclk_runtime.backends.job import SAFE_SCORE
from dclk_runtime.backends.numba_support import Floats, Ints, inline, inner, kernel
from dclk_runtime.backends.schedules import FORWARD, PLACES, ROOT, SLOPES, SLOTS, START, STEPS
from dclk_runtime.circuits.value_numbers import FIRST_INPUT, ONE, ZERO

_STEPS_PER_ENTRY = 4  # what it costs to gather an entry and to scatter its gradient


@kernel
def block_costs(runs: Ints, shapes: Ints, k: int) -> Ints:
    """The work of all blocks up to each run, in steps, and then of them all."""
    ends = np.zeros(len(runs) + 1, np.int64)
    for run in range(len(runs)):
        each = shapes[runs[run, 0], STEPS] + _STEPS_PER_ENTRY * k * runs[run, 4]
        ends[run + 1] = ends[run] + each * -(-runs[run, 2] // LANES)
    return ends


@kernel
def run_blocks(
    start: int,
    size: int,
    first: int,
    last: int,
    x: Floats,
    settings: tuple[bool, float, int, int],
    statements: tuple[Any, ...],
    scales: Floats,
    losses: Floats,
    summed: Floats,
    sums: Floats,
    totals: Floats,
) -> bool:
    """Score x, (heads, n, k), and say whether all its rows were valid. See `threads.run_parts`.

    `settings` holds: logits, tiny, the number of groups of heads, and the divisor of `totals`,
    (heads,). `statements` holds the arrays of a library, its schedules and some tables. Each head's
    statements are cut into as many parts as `sums`, (parts, heads), has rows, and each part has its
    own gradient in `summed`, (parts, heads, points, k). `scales` and `losses` are
    (heads, statements). Where one of those three is empty, it stands for none.
    """
    given = x, settings, statements, scales, losses, summed, sums
    in_team(start, size, first, last, _run_part, given)
    valid = True
    for head in range(len(x)):
        total = 0.0
        for part in range(len(sums)):
            total += sums[part, head]
        totals[head], valid = total / settings[3], valid and not math.isnan(total)
    return valid


@inner
def _run_part(thread: int, given: tuple[Any, ...]) -> None:
    x, (logits, tiny, groups, _), statements, scales, losses, copies, sums = given
    shapes, steps, slopes = statements[2:5]
    runs, costs, named, slots, places, weights, confidences = statements[5:]
    parts, heads = sums.shape
    group, part = thread // parts, thread % parts
    summed, k, gradient, each = copies[part], x.shape[2], copies.size > 0, losses.size > 0
    n_places = 0
    for run in range(len(runs)):
        n_places = max(n_places, shapes[runs[run, 0], PLACES])
    scratch, offsets = np.empty((n_places + k + 2) * LANES), np.empty(LANES, np.int64)
    values = after(pointer(scratch), -np.int64(scratch.ctypes.data) % 64 // 8)  # on a cache line
    notes, spare = after(values, n_places * LANES), after(values, (n_places + 1) * LANES)
    at = pointer(offsets)

    for head in range(heads * group // groups, heads * (group + 1) // groups):
        matrix = after(pointer(x), head * x.shape[1] * k)
        target = after(pointer(summed), head * summed.shape[1] * k)
        for entry in range(summed.shape[1] * k):
            target[entry] = 0.0
        totals, bad, redone = filled(0.0), 0, 0.0
        for run in range(len(runs)):
            shape, width = after(pointer(shapes), runs[run, 0] * shapes.shape[1]), runs[run, 4]
            schedule, slope = after(pointer(steps), 4 * shape[START]), shape[SLOPES]
            store(values, ZERO * LANES, filled(0.0))
            store(values, ONE * LANES, filled(1.0))
            low, high = _cut(costs, run, runs[run, 2], part, parts)
            for done in range(low, high, LANES):
                first, count = runs[run, 1] + done, min(high - done, LANES)
                start = runs[run, 3] + done * width
                rows, points = after(pointer(named), start), after(pointer(slots), start)
                coming = min(len(named) - start, (count + LANES) * width)

                # Rows lie anywhere in x, and waiting for them costs more than a small circuit does.
                for slot in range(width):
                    _prefetch(matrix, rows, count * width + slot, coming, width, k)
                    inputs = after(values, (FIRST_INPUT + slot * k) * LANES)
                    inputs = inputs if slot < shape[SLOTS] else spare  # checked, though not read
                    locate_rows(at, after(rows, slot), width, count, k)
                    read_rows(matrix, at, k, inputs)
                    bad |= softmax(inputs, k, tiny) if logits else normalise(inputs, k, tiny)
                _run(values, schedule, shape[STEPS if gradient else FORWARD])

                # p s + (1 - p)(1 - s), regrouped so that nothing is subtracted from the score.
                confidence = load_some(pointer(confidences), first, count)
                trust = 2.0 * confidence - 1.0
                score = (1.0 - confidence) + trust * load(values, shape[ROOT] * LANES)
                safe = score > SAFE_SCORE  # true for soft statements: 1 - p is at least 1e-16
                score = where(safe, score, 1.0)
                store(notes, 0, filled(0.0))
                store_some(notes, 0, count, load_some(pointer(weights), first, count))
                pull = where(safe, load(notes, 0), 0.0)
                loss = pull * where(score < 1.0, 0.0 - log(score), 0.0)
                totals = totals + loss
                if each:
                    store(notes, 0, loss)
                    for lane in range(count):
                        losses[head, places[first + lane]] = notes[lane]

                if gradient:
                    if scales.size:
                        store(notes, 0, filled(0.0))
                        for lane in range(count):
                            notes[lane] = scales[head, places[first + lane]]
                        pull = pull * load(notes, 0)
                    inverse = trust / score
                    for slot in range(shape[SLOTS]):
                        _prefetch(target, points, count * width + slot, coming, width, k)
                        inputs = after(values, (FIRST_INPUT + slot * k) * LANES)
                        own = after(pointer(slopes), slope + slot * k)
                        through_softmax(values, inputs, own, k, inverse, pull, spare)
                        locate_rows(at, after(points, slot), width, count, k)
                        add_to_rows(target, at, k, spare)

                unsafe = 0 if bad else ~bits(safe) & (1 << count) - 1
                if unsafe:
                    redone += _redo(given, part, head, run, done, unsafe)
        store(notes, 0, totals)
        for lane in range(LANES):
            redone += notes[lane]
        sums[part, head] = math.nan if bad else redone
    scratch[0] = offsets[0] = 0  # the last use of an array frees it


@inner
def _redo(given: tuple[Any, ...], part: int, head: int, run: int, done: int, lanes: int) -> float:
    """Score these lanes of the block after `done` statements in log space, and sum their losses."""
    x, (logits, tiny, _, _), statements, scales, losses, copies, _ = given
    code, programs = statements[:2]
    runs, _, named, slots, places, weights, _ = statements[5:]
    first_step, n_steps, n_slots, root = programs[runs[run, 0]]
    steps, total = code[first_step : first_step + n_steps], 0.0
    for lane in range(LANES):
        if lanes >> lane & 1:
            i, start = runs[run, 1] + done + lane, runs[run, 3] + (done + lane) * runs[run, 4]
            own = slice(start, start + n_slots)
            place = x[head], named[own], slots[own], copies[part, head]
            scale = weights[i] * (scales[head, places[i]] if scales.size else 1.0)
            loss = -weights[i] * run_in_logs(place, logits, tiny, steps, root, scale)
            total += loss
            if losses.size:
                losses[head, places[i]] = loss
    return total


@inline
def _cut(costs: Ints, run: int, count: int, part: int, parts: int) -> tuple[int, int]:
    """The run's statements that fall to one of several parts of equal cost, in whole blocks."""
    blocks, cost = -(-count // LANES), costs[run + 1] - costs[run]
    low = (costs[-1] * part // parts - costs[run]) // (cost // blocks)
    high = (costs[-1] * (part + 1) // parts - costs[run]) // (cost // blocks)
    return max(low, 0) * LANES, min(high * LANES, count)


@inline
def _prefetch(matrix: Pointer, rows: Pointer, start: int, stop: int, step: int, k: int) -> None:
    while start < stop:
        row, j = after(matrix, rows[start] * k), 0
        while j < k - 1:
            prefetch(row, j)
            j += per_line(matrix)
        prefetch(row, k - 1)
        start += step


@inline
def _run(values: Pointer, steps: Pointer, count: int) -> None:
    for step in range(count):
        a, b, c, d = steps[4 * step], steps[4 * step + 1], steps[4 * step + 2], steps[4 * step + 3]
        store(values, d, load(values, a) * load(values, b) + load(values, c))
