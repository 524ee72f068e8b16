"""The probability that a cluster holds points of at most one set.

With e^-L for the chance that a set has no point there, it is e^-sum(L) (1 + sum(e^L - 1)). The
largest L is taken out of both factors, so that nothing overflows or cancels.
"""

import numpy as np

from dclk_runtime.backends.cpu.fused.arguments import TILE
from dclk_runtime.backends.cpu.fused.scattered.tiles import Tile
from dclk_runtime.backends.cpu.fused.sizes.log_odds import Scratch
from dclk_runtime.backends.cpu.tallies.exact_sums import ExactSum
from dclk_runtime.backends.cpu.tallies.items import Items, Lanes, Statement, Statements
from dclk_runtime.backends.jit.control import loop, when
from dclk_runtime.backends.jit.elementary import exp, expm1, log1p
from dclk_runtime.backends.jit.kernels import Kernel, Task
from dclk_runtime.backends.jit.memory import Pointer, Variable
from dclk_runtime.backends.jit.records import Array, Record
from dclk_runtime.backends.jit.values import WHOLE, Value, maximum, minimum, where
from dclk_runtime.backends.library import Library
from dclk_runtime.circuits.shapes import Separation
from dclk_runtime.ragged import starts_of


class Sets(Record):
    places = Array(WHOLE)  # where each shape's `starts` begin, and then their number
    starts = Array(WHOLE)  # every `Separation.starts`, end to end


class Separations:
    """Scores the statements whose form is a `Separation`."""

    def __init__(self, library: Library) -> None:
        forms = [shape.form for shape in library.circuits.shapes]
        none = np.zeros(0, np.int64)
        starts = [form.starts if isinstance(form, Separation) else none for form in forms]
        self._lengths = np.array([len(each) for each in starts])
        self._sets = Sets.pack(starts_of(self._lengths), np.concatenate(starts))
        self._words = 2 * TILE * int(self._lengths.max())

    def score(self, items: Items) -> None:
        if len(chosen := np.flatnonzero(self._lengths[items.shapes])):
            scratch = Scratch.of(self._words, items.threads)
            _score(None, len(chosen), items.threads, items.pack(chosen), self._sets, scratch)


class _Costs:
    """Each set's L, and what rounding took from it."""

    def __init__(self, lanes: Lanes, starts: Pointer, count: Value, memory: Tile) -> None:
        self.costs = memory
        self._remainders = memory + count
        self.top = Variable(0, TILE)  # the set with the largest
        self._most = Variable(-1.0, TILE), Variable(0.0, TILE)
        for number in loop(count):
            cost = ExactSum(TILE)
            for slot in loop(starts[number], starts[number + 1]):
                odds = lanes.odds(slot)
                cost.add(maximum(odds, 0.0) + log1p(exp(-abs(odds))))
            tidied = ExactSum(TILE)
            tidied.add(cost.total.value)
            tidied.add(cost.remainder.value)
            self.costs[number] = tidied.total.value
            self._remainders[number] = tidied.remainder.value
            is_top = self.costs[number] > self._most[0].value
            self.top.value = where(is_top, number, self.top.value)
            for most, own in zip(self._most, (self.costs, self._remainders), strict=True):
                most.value = where(is_top, own[number], most.value)

    def lead(self, number: Value) -> Value:
        """A set's e^L, over the largest."""
        cost, remainder = (each.value for each in self._most)
        gap = (self.costs[number] - cost) + (self._remainders[number] - remainder)
        return exp(minimum(gap, 0.0))


@Kernel
def _score(variant: None, task: Task, given: Statements, sets: Sets, scratch: Scratch) -> None:
    statement = Statement(task, given)
    starts = sets.starts + sets.places[statement.shape]
    n_sets = sets.places[statement.shape + 1] - sets.places[statement.shape] - 1
    for lanes in statement.items(0, given.k):
        found = _Costs(lanes, starts, n_sets, Tile(scratch.own(task)))
        log_absent = Variable(0.0, TILE)
        rivals = Variable(0.0, TILE)
        for number in loop(n_sets):
            cost = where(found.top.value.equals(number), 0.0, found.costs[number])
            log_absent.value -= cost
            rivals.value -= found.lead(number) * expm1(-cost)
        lanes.write_log_scores(log_absent.value + log1p(rivals.value))

        with when(given.wants_slopes > 0):
            for number in loop(n_sets):
                lag = where(found.top.value.equals(number), 0.0, 1.0 - found.lead(number))
                slope = -(lag + rivals.value) / (1.0 + rivals.value)
                for slot in loop(starts[number], starts[number + 1]):
                    odds = lanes.odds(slot)
                    ratio = exp(-abs(odds))
                    chance = where(odds > 0.0, 1.0, ratio) / (1.0 + ratio)
                    lanes.write_slopes(slot, slope * chance)
