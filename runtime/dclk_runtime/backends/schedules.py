"""Turns programs into schedules, which compute a score and all its slopes in one forward run.

The slopes of a multiply-add are multiply-adds again, so the backward pass is more code of the same
kind. Written out, it needs no zeroed memory, copies cost nothing, and a value's place is used again
once its last reader has run. A must-link's backward pass has no steps at all.

A library may have millions of steps, so this is done in a kernel.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dclk_runtime.backends.jit.control import loop, when
from dclk_runtime.backends.jit.kernels import Kernel, Task
from dclk_runtime.backends.jit.memory import INDEX, Pointer, Variable
from dclk_runtime.backends.jit.records import Array, Number, Record
from dclk_runtime.backends.jit.values import WHOLE, Value, filled, where
from dclk_runtime.backends.library import Library
from dclk_runtime.circuits.value_numbers import FIRST_INPUT, ONE, ZERO

# The columns of `Schedules.shapes`.
COLUMNS = 7
START, FORWARD, STEPS, SLOPES, SLOTS, ROOT, PLACES = range(COLUMNS)

_GROWTH = 4  # a step has three slopes
_KEPT = -1  # as the last reader of a value whose place is never freed


class Schedules(NamedTuple):
    """Places open as a program's values do: 0, 1, and the inputs, which are never overwritten."""

    # For each shape: its first step; how many give the score; how many there are in all; its first
    # entry in `slopes`; the slots read; the score's place; and the number of places.
    shapes: NDArray[np.int64]
    steps: NDArray[np.int32]  # (steps, 4): `v[d] = v[a] * v[b] + v[c]` as a, b, c, d
    slopes: NDArray[np.int32]  # for each input, the place of the score's slope by it


def schedules_of(library: Library) -> Schedules:
    return library.derived("schedules", lambda: _make(library))


def _make(library: Library) -> Schedules:
    shapes = np.empty((len(library.programs), COLUMNS), np.int64)
    steps = np.empty((_GROWTH * len(library.code), 4), np.int32)
    slopes = np.empty(library.programs[:, 2].sum() * library.k, np.int32)
    scratch = np.empty(3 * _GROWTH * (FIRST_INPUT + library.n_values.max(initial=0)), np.int32)
    given = library.k, len(shapes), library.programs, library.code
    _schedule_all(None, 1, 1, _Arguments.pack(*given, shapes, steps, slopes, scratch))
    return Schedules(shapes, steps[: shapes[:, STEPS].sum()].copy(), slopes)


class _Arguments(Record):
    k = Number(WHOLE)
    n_shapes = Number(WHOLE)
    programs = Array(WHOLE)
    code = Array(INDEX)
    shapes = Array(WHOLE)
    steps = Array(INDEX)
    slopes = Array(INDEX)
    scratch = Array(INDEX)


@Kernel
def _schedule_all(variant: None, task: Task, given: _Arguments) -> None:
    n_steps = Variable(0)
    n_inputs = Variable(0)
    for shape in loop(given.n_shapes):
        start, count, n_slots, root = (given.programs[4 * shape + column] for column in range(4))
        steps = given.steps + 4 * n_steps.value
        for step in loop(count):
            for column in range(3):
                steps[4 * step + column] = given.code[3 * (start + step) + column]
        base = FIRST_INPUT + n_slots * given.k
        schedule = _Schedule(steps, count, base, root, given.slopes + n_inputs.value, given.scratch)
        schedule.differentiate()
        place_of_root, n_places = schedule.allocate()
        total = schedule.length.value
        row = n_steps.value, count, total, n_inputs.value, n_slots, place_of_root, n_places
        for column, value in enumerate(row):
            given.shapes[shape * COLUMNS + column] = value
        n_steps.value += total
        n_inputs.value += base - FIRST_INPUT


class _Schedule:
    """One shape's. `base` is the first value that a step computes."""

    def __init__(
        self,
        steps: Pointer,
        count: Value,
        base: Value,
        root: Value,
        slopes: Pointer,
        scratch: Pointer,
    ) -> None:
        self._steps = steps
        self._base = base
        self._root = root
        self._slopes = slopes
        self._scratch = scratch
        self.length = Variable(count)

    def differentiate(self) -> None:
        """Append the backward pass.

        A value's slope so far is `left * right + added`, as three entries of the scratch. A step is
        spent on it only when a second product or addend arrives, or when it is read.
        """
        n_values = self._base + self.length.value
        self._scratch.clear(3 * n_values)
        self._scratch[3 * self._root + 2] = ONE
        for done in loop(n_values - FIRST_INPUT):
            value = n_values - 1 - done
            self._settle(value)
            slope = self._scratch[3 * value + 2]
            with when(value < self._base):
                self._slopes[value - FIRST_INPUT] = slope
            with when((value >= self._base) & ~slope.equals(ZERO)):
                a, b, c = (self._steps[4 * (value - self._base) + column] for column in range(3))
                for target, other in ((c, filled(ONE)), (a, b), (b, a)):
                    with when(target >= FIRST_INPUT):
                        self._add_product(target, slope, other)

    def allocate(self) -> tuple[Value, Value]:
        """Rewrite the steps' and slopes' values as places. Gives the root's, and their number."""
        base = self._base
        n_values = base + self.length.value
        last_reader, place, free = (self._scratch + i * n_values for i in range(3))
        last_reader.clear(n_values)
        for step in loop(self.length.value):
            for column in range(3):
                last_reader[self._steps[4 * step + column]] = step
        last_reader[self._root] = _KEPT
        for entry in loop(base - FIRST_INPUT):
            last_reader[self._slopes[entry]] = _KEPT
        for value in loop(base):
            place[value] = value
        n_places = Variable(base)
        n_free = Variable(0)
        for step in loop(self.length.value):
            for entry in loop(4 * step, 4 * step + 3):
                value = self._steps[entry]
                self._steps[entry] = place[value]
                with when((value >= base) & last_reader[value].equals(step)):
                    last_reader[value] = _KEPT
                    free[n_free.value] = place[value]
                    n_free.value += 1
            with when(n_free.value.equals(0)):
                free[0] = n_places.value
                n_places.value += 1
                n_free.value = 1
            n_free.value -= 1
            place[base + step] = self._steps[4 * step + 3] = free[n_free.value]
        for entry in loop(base - FIRST_INPUT):
            self._slopes[entry] = place[self._slopes[entry]]
        return place[self._root], n_places.value

    def _add_product(self, value: Value, left: Value, right: Value) -> None:
        sums = self._scratch + 3 * value
        is_copy = sums[2].equals(ZERO) & (left.equals(ONE) | right.equals(ONE))
        with when(is_copy):
            sums[2] = where(right.equals(ONE), left, right)
        with when(~is_copy):
            self._settle(value)
            sums[0] = left
            sums[1] = right

    def _settle(self, value: Value) -> None:
        sums = self._scratch + 3 * value
        with when(~sums[0].equals(ZERO)):
            for column in range(3):
                self._steps[4 * self.length.value + column] = sums[column]
            sums[0] = ZERO
            sums[2] = self._base + self.length.value
            self.length.value += 1
