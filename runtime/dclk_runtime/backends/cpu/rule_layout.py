"""Lays out a rule's rows on the CPU. They are new at each call, so this is done in kernels too."""

import math

import numpy as np
from numpy.typing import NDArray

from dclk_runtime.backends.jit.control import loop, repeat, when
from dclk_runtime.backends.jit.kernels import Kernel, Task
from dclk_runtime.backends.jit.memory import BYTE, INDEX, Pointer, Variable
from dclk_runtime.backends.jit.records import Array, Number, Record
from dclk_runtime.backends.jit.values import REAL, WHOLE, Value, filled, minimum, where
from dclk_runtime.backends.patterns import Patterns
from dclk_runtime.backends.statement_tables import Indices, Tables, runs_of

# What stands for a row's pattern if it has none, with the gravest last.
FAULTS = IMPOSSIBLE, UNKNOWN, INVALID = -1, -2, -3

Reals = NDArray[np.float64]

_NOTHING = np.zeros(0, np.int64)
_ROWS_PER_WORD = 64


class RuleRows:
    """`points` is (m, variables). The weights and confidences are (m,), or (1,) for all."""

    def __init__(
        self, patterns: Patterns, points: Indices, n_rows: int, weights: Reals, confidences: Reals
    ) -> None:
        self._patterns = patterns
        self._n_rows = n_rows
        self.kinds = np.empty(len(points), np.int32)  # each row's pattern, or a fault
        counts = np.zeros(len(patterns.table) + len(FAULTS), np.int64)  # the faults' come last
        self._given = _Given.pack(
            *(*points.shape, n_rows, len(patterns.table), len(weights), len(confidences)),
            *(points, weights, confidences, patterns.table, patterns.columns),
            *(patterns.impossible.view(np.int8), patterns.library.widths, self.kinds, counts),
        )
        _classify(None, 1, 1, self._given)
        self._counts = counts[: len(patterns.table)]
        self.fault = next((fault for fault in reversed(FAULTS) if counts[fault]), None)

    def tables(self) -> Tables:
        """If there is no fault."""
        library = self._patterns.library
        count = len(self.kinds)
        n_named = int(self._counts @ library.widths)
        places = np.empty(count, np.int64)
        weights = np.empty(count)
        confidences = np.empty(count)
        named = np.empty(n_named, np.int32)
        slots = np.empty(n_named, np.int32)
        used = np.empty(min(n_named, self._n_rows) + 1, np.int64)
        cursors = np.empty((len(self._counts), 2), np.int64)
        seen = np.zeros((self._n_rows // _ROWS_PER_WORD + 1, 2), np.int64)
        arrays = places, weights, confidences, named, slots, used, cursors, seen
        _arrange(None, 1, 1, self._given, _Arranged.pack(n_named, *arrays))
        programs, others = runs_of(library, self._counts)
        rows = used[: used[-1]], named, slots
        each = places, weights, confidences
        return Tables(library, *rows, programs, others, *each, _NOTHING, _NOTHING)


class _Given(Record):
    count = Number(WHOLE)
    width = Number(WHOLE)
    n_rows = Number(WHOLE)
    n_patterns = Number(WHOLE)
    n_weights = Number(WHOLE)
    n_confidences = Number(WHOLE)
    points = Array(WHOLE)
    weights = Array(REAL)
    confidences = Array(REAL)
    patterns = Array(WHOLE)
    columns = Array(WHOLE)
    impossible = Array(BYTE)
    widths = Array(WHOLE)  # of the patterns' shapes
    kinds = Array(INDEX)
    counts = Array(WHOLE)

    def weight(self, row: Value) -> Value:
        return self.weights[where(self.n_weights > 1, row, 0)]

    def confidence(self, row: Value) -> Value:
        return self.confidences[where(self.n_confidences > 1, row, 0)]


class _Arranged(Record):
    """Most are the arrays of `Tables`."""

    n_named = Number(WHOLE)
    places = Array(WHOLE)
    weights = Array(REAL)
    confidences = Array(REAL)
    named = Array(INDEX)
    slots = Array(INDEX)
    used = Array(WHOLE)  # its last entry gets their number
    cursors = Array(WHOLE)  # for each pattern: its next statement, and its next entry of `named`
    seen = Array(WHOLE)  # for each 64 rows: a bit for each that is used, and the used rows before


@Kernel
def _classify(variant: None, task: Task, given: _Given) -> None:
    end = given.counts + (given.n_patterns + len(FAULTS))
    for index in loop(given.n_weights):
        weight = given.weights[index]
        with when(~((weight >= 0.0) & (weight < math.inf))):
            end[INVALID] = 1
    for index in loop(given.n_confidences):
        confidence = given.confidences[index]
        with when(~((confidence > 0.5) & (confidence <= 1.0))):
            end[INVALID] = 1
    for row in loop(given.count):
        points = given.points + row * given.width
        is_outside = Variable(False)
        repeats = Variable(False)
        for column in loop(given.width):
            is_outside.value |= (points[column] < 0) | (points[column] >= given.n_rows)
            for earlier in loop(column):
                repeats.value |= points[earlier].equals(points[column])
        kind = Variable(0)  # the first pattern repeats nothing
        with when(repeats.value):
            kind.value = _find_pattern(given, points)
            # A hard row that has weight may not be of a pattern that can never hold.
            matters = (given.weight(row) > 0.0) & given.confidence(row).equals(1.0)
            with when((kind.value >= 0) & matters):
                kind.value = where(given.impossible[kind.value] > 0, IMPOSSIBLE, kind.value)
        kind.value = where(is_outside.value, INVALID, kind.value)
        given.kinds[row] = kind.value
        given.counts[where(kind.value < 0, given.n_patterns + len(FAULTS), 0) + kind.value] += 1


def _find_pattern(given: _Given, points: Pointer) -> Value:
    """A pattern fits if it gives each column the first column that has the same point."""
    found = Variable(UNKNOWN)
    number = Variable(0)
    for _ in repeat(lambda: (found.value < 0) & (number.value < given.n_patterns)):
        pattern = given.patterns + number.value * given.width
        fits = Variable(True)
        column = Variable(0)
        for _ in repeat(lambda: fits.value & (column.value < given.width)):
            first = Variable(0)
            for _ in repeat(lambda: ~points[first.value].equals(points[column.value])):
                first.value += 1
            fits.value = pattern[column.value].equals(first.value)
            column.value += 1
        found.value = where(fits.value, number.value, found.value)
        number.value += 1
    return found.value


@Kernel
def _arrange(variant: None, task: Task, given: _Given, out: _Arranged) -> None:
    first = Variable(0)
    start = Variable(0)
    for kind in loop(given.n_patterns):
        out.cursors[2 * kind] = first.value
        out.cursors[2 * kind + 1] = start.value
        first.value += given.counts[kind]
        start.value += given.counts[kind] * given.widths[kind]
    for row in loop(given.count):
        kind = given.kinds[row]
        cursor = out.cursors + 2 * kind
        statement = cursor[0]
        mention = cursor[1]
        width = given.widths[kind]
        cursor[0] = statement + 1
        cursor[1] = mention + width
        out.places[statement] = row
        out.weights[statement] = given.weight(row)
        out.confidences[statement] = given.confidence(row)
        for slot in loop(width):
            point = given.points[row * given.width + given.columns[kind * given.width + slot]]
            out.named[mention + slot] = point
            out.seen[2 * (point >> 6)] |= _bit_of(point)
    _number_rows(given, out)


def _number_rows(given: _Given, out: _Arranged) -> None:
    n_used = Variable(0)
    for word in loop(given.n_rows // _ROWS_PER_WORD + 1):
        out.seen[2 * word + 1] = n_used.value
        left = Variable(out.seen[2 * word])
        for _ in repeat(lambda: ~left.value.equals(0)):
            below_lowest = (left.value ^ -1) & (left.value - 1)
            out.used[n_used.value] = word * _ROWS_PER_WORD + below_lowest.count_ones()
            n_used.value += 1
            left.value &= left.value - 1
    for mention in loop(out.n_named):
        point = out.named[mention]
        entry = out.seen + 2 * (point >> 6)
        out.slots[mention] = entry[1] + (entry[0] & _bit_of(point) - 1).count_ones()
    out.used[minimum(out.n_named, given.n_rows)] = n_used.value


def _bit_of(row: Value) -> Value:
    return filled(1) << (row & _ROWS_PER_WORD - 1)
