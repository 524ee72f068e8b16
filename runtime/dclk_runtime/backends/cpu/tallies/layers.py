"""The states of a dynamic program over some points, for two sums at once.

A state is the *room* left in each sum, below its limit. A point leaves the rooms as they are, on
side 0, or takes its shifts from them, on side 1. The states before each point are a sorted layer,
and the layers lie end to end, so the next is made by merging the last with its shifted copy.
"""

from collections.abc import Iterator
from typing import NamedTuple

from dclk_runtime.backends.jit.control import loop
from dclk_runtime.backends.jit.memory import Pointer, Variable
from dclk_runtime.backends.jit.values import Value, where

Pair = tuple[Value, Value]  # a whole number for each sum

DROPPED, MET = -1, -2  # where a way leads, if not to a state


class Step(NamedTuple):
    """One point's shifts, and the least and the most that the later points can add."""

    shifts: Pair
    least: Pair
    most: Pair


class Way(NamedTuple):
    """From a state, by one side of a point."""

    parent: Value
    side: Value
    rooms: Pair
    is_dropped: Value  # it cannot meet both limits
    is_met: Value  # it must


def pair_at(place: Pointer) -> Pair:
    return place[0], place[1]


class NextLayer:
    """It is appended to `rooms`, (states, 2), after the layer from `start` to `end`."""

    def __init__(self, rooms: Pointer, start: Value, end: Value) -> None:
        self._rooms = rooms
        self._start = start
        self._end = end
        self._stop = Variable(end)
        self._last = Variable(2**63 - 1), Variable(0)  # the latest state's rooms

    @property
    def size(self) -> Value:
        return self._stop.value - self._end

    def ways(self, step: Step) -> Iterator[Way]:
        """Those from the last layer, in the order of their rooms."""
        stayed = Variable(self._start)
        shifted = Variable(self._start)
        for _ in loop(2 * (self._end - self._start)):
            same = pair_at(self._rooms + 2 * stayed.value)
            other = pair_at(self._rooms + 2 * shifted.value)
            other = other[0] - step.shifts[0], other[1] - step.shifts[1]
            is_less = (other[0] < same[0]) | other[0].equals(same[0]) & (other[1] < same[1])
            shifts = stayed.value.equals(self._end) | (shifted.value < self._end) & is_less
            first = where(shifts, other[0], same[0])
            second = where(shifts, other[1], same[1])
            is_dropped = (first < step.least[0]) | (second < step.least[1])
            is_met = (first >= step.most[0]) & (second >= step.most[1])
            parent = where(shifts, shifted.value, stayed.value)
            yield Way(parent, shifts.whole(), (first, second), is_dropped, is_met)
            shifted.value += shifts.whole()
            stayed.value += 1 - shifts.whole()

    def enter(self, way: Way) -> tuple[Value, Value]:
        """Its state's place in this layer, or `DROPPED` or `MET`; and whether the state is new."""
        is_open = ~(way.is_dropped | way.is_met)
        first, second = self._last
        is_new = is_open & ~(first.value.equals(way.rooms[0]) & second.value.equals(way.rooms[1]))
        for index, (last, room) in enumerate(zip(self._last, way.rooms, strict=True)):
            self._rooms[2 * self._stop.value + index] = room
            last.value = where(is_new, room, last.value)
        self._stop.value += is_new.whole()
        return where(is_open, self.size - 1, where(way.is_met, MET, DROPPED)), is_new
