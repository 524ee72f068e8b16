"""Turns programs into schedules, which compute a score and all its slopes in one forward run.

The slopes of a multiply-add are multiply-adds again, so the backward pass is more code of the same
kind. Written out, it needs no zeroed memory, copies cost nothing, and a value's place is used again
once its last reader has run. A must-link's backward pass has no steps at all.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dclk_runtime.backends.library import Library
from dclk_runtime.backends.numba_support import Ints, inner, kernel
from dclk_runtime.circuits.value_numbers import FIRST_INPUT, ONE, ZERO

# The columns of `Schedules.shapes`.
COLUMNS = 7
START, FORWARD, STEPS, SLOPES, SLOTS, ROOT, PLACES = range(COLUMNS)


class Schedules(NamedTuple):
    """Places open as a program's values do: 0, 1, and the inputs, which are never overwritten."""

    # For each shape: its first step; how many give the score; how many there are in all; its first
    # entry in `slopes`; the slots read; the score's place; and the number of places.
    shapes: NDArray[np.int64]
    steps: NDArray[np.int32]  # (steps, 4): `v[d] = v[a] * v[b] + v[c]` as a, b, c, d
    slopes: NDArray[np.int32]  # for each input, the place of the score's slope by it


def schedules_of(library: Library) -> Schedules:
    def make() -> Schedules:
        return Schedules(*_schedule_all(library.code, library.programs, library.k))

    return library.derived("schedules", make)


@kernel
def _schedule_all(
    code: Ints, programs: Ints, k: int
) -> tuple[NDArray[np.int64], NDArray[np.int32], NDArray[np.int32]]:
    shapes = np.empty((len(programs), COLUMNS), np.int64)
    steps = np.empty((4 * len(code), 4), np.int32)  # a step has three slopes
    n_inputs = 0
    for shape in range(len(programs)):
        n_inputs += programs[shape, 2] * k
    slopes = np.empty(n_inputs, np.int32)
    n_steps = n_inputs = 0
    for shape in range(len(programs)):
        start, count, n_slots, root = programs[shape]
        base, own = FIRST_INPUT + n_slots * k, steps[n_steps:]
        for step in range(count):
            for column in range(3):
                own[step, column] = code[start + step, column]
        own_slopes = slopes[n_inputs : n_inputs + n_slots * k]
        total = _differentiate(own, count, base, root, own_slopes)
        root, n_places = _allocate(own[:total], base, root, own_slopes)
        for column, value in enumerate((n_steps, count, total, n_inputs, n_slots, root, n_places)):
            shapes[shape, column] = value
        n_steps, n_inputs = n_steps + total, n_inputs + n_slots * k
    return shapes, steps[:n_steps].copy(), slopes


@inner
def _differentiate(steps: Ints, count: int, base: int, root: int, slopes: Ints) -> int:
    """Append the backward pass to the first `count` steps. Returns the new number of steps."""
    # A value's slope so far is `left * right + added`. A step is spent on it only when a second
    # product or addend arrives, or when it is read.
    sums = np.zeros((base + count, 3), np.int32)
    sums[root, 2] = ONE
    total = count
    for value in range(base + count - 1, FIRST_INPUT - 1, -1):
        total = _settle(sums, value, steps, total, base)
        slope = sums[value, 2]
        if value < base:
            slopes[value - FIRST_INPUT] = slope
        elif slope != ZERO:
            a, b, c = steps[value - base, 0], steps[value - base, 1], steps[value - base, 2]
            for target, other in ((c, np.int32(ONE)), (a, b), (b, a)):
                if target < FIRST_INPUT:
                    continue
                if sums[target, 2] == ZERO and (other == ONE or slope == ONE):
                    sums[target, 2] = slope if other == ONE else other
                else:
                    total = _settle(sums, target, steps, total, base)
                    sums[target, 0], sums[target, 1] = slope, other
    return total


@inner
def _settle(sums: Ints, value: int, steps: Ints, total: int, base: int) -> int:
    if sums[value, 0] == ZERO:
        return total
    for column in range(3):
        steps[total, column] = sums[value, column]
    sums[value, 0], sums[value, 2] = ZERO, base + total
    return total + 1


@inner
def _allocate(steps: Ints, base: int, root: int, slopes: Ints) -> tuple[int, int]:
    """Rewrite values as places, in `steps` and `slopes`. Returns the root's, and their number."""
    last_read = np.zeros(base + len(steps), np.int64)
    for step in range(len(steps)):
        for column in range(3):
            last_read[steps[step, column]] = step
    last_read[root] = -1
    for value in slopes:
        last_read[value] = -1
    place, free = np.zeros(len(last_read), np.int64), np.zeros(len(last_read), np.int64)
    for value in range(base):
        place[value] = value
    n_places, n_free = base, 0
    for step in range(len(steps)):
        for column in range(3):
            value = steps[step, column]
            steps[step, column] = place[value]
            if value >= base and last_read[value] == step:
                last_read[value], free[n_free] = -1, place[value]
                n_free += 1
        if n_free:
            n_free -= 1
            place[base + step] = free[n_free]
        else:
            place[base + step] = n_places
            n_places += 1
        steps[step, 3] = place[base + step]
    for entry in range(len(slopes)):
        slopes[entry] = place[slopes[entry]]
    return place[root], n_places
