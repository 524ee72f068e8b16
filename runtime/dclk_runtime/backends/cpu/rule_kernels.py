"""Lays out a rule's rows on the CPU. They are new at each call, so this is a kernel too."""

import math

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from dclk_runtime.backends.numba_support import Floats, Ints, inner, kernel, unsigned

IMPOSSIBLE, UNKNOWN, INVALID = -1, -2, -3

Indices = NDArray[np.int64]
RowNumbers = NDArray[np.int32]
Reals = NDArray[np.float64]


@kernel
def classify(
    points: Ints,
    n_rows: int,
    weights: Floats,
    confidences: Floats,
    patterns: Ints,
    impossible: NDArray[np.bool_],
) -> tuple[RowNumbers, int]:
    """The number of each row's pattern, and the least of those numbers.

    A pattern gives each column the first column that has the same point, and pattern 0 repeats
    none. `weights` and `confidences` have an entry for each row, or one for all. A hard row that
    has weight may not be of an `impossible` pattern.
    """
    count, width = points.shape
    kinds, least = np.zeros(count, np.int32), 0
    pattern = np.empty(width, np.int64)
    for row in range(count):
        unusual = False
        for column in range(width):
            point = points[row, column]
            unusual |= unsigned(point) >= unsigned(n_rows)
            for earlier in range(column):
                unusual |= points[row, earlier] == point
        if not unusual:
            continue
        kind = UNKNOWN
        for column in range(width):
            pattern[column] = 0
            while points[row, pattern[column]] != points[row, column]:
                pattern[column] += 1
            kind = kind if 0 <= points[row, column] < n_rows else INVALID
        for known in range(len(patterns) if kind == UNKNOWN else 0):
            column = 0
            while column < width and patterns[known, column] == pattern[column]:
                column += 1
            if column == width:
                kind = known
                break
        if kind >= 0 and impossible[kind]:
            counts = weights[row % len(weights)] > 0 and confidences[row % len(confidences)] == 1
            kind = IMPOSSIBLE if counts else kind
        kinds[row], least = kind, min(least, kind)
    valid = True
    for weight in weights:
        valid &= (weight >= 0) & (weight < math.inf)
    for confidence in confidences:
        valid &= (confidence > 0.5) & (confidence <= 1)
    return kinds, least if valid else INVALID


@kernel
def lay_out(
    points: Ints,
    n_rows: int,
    weights: Floats,
    confidences: Floats,
    kinds: Ints,
    columns: Ints,
    widths: Ints,
) -> tuple[Indices, RowNumbers, RowNumbers, Indices, Indices, Reals, Reals]:
    """The arrays of `Tables`, with all runs in one. Pattern p's slots read `columns[p]`."""
    count = len(points)
    counts = np.zeros(len(widths), np.int64)
    for kind in kinds:
        if kind:
            counts[kind] += 1
    counts[0] = count - sum(counts)
    runs, run_of = np.empty((len(counts), 5), np.int64), np.empty_like(counts)
    run = first = start = 0
    for kind in range(len(counts)):
        if not counts[kind]:
            continue
        runs[run, 0], runs[run, 1], runs[run, 2] = kind, first, counts[kind]
        runs[run, 3], runs[run, 4] = start, widths[kind]
        run_of[kind], run = run, run + 1
        first, start = first + counts[kind], start + counts[kind] * widths[kind]
    runs = runs[:run]

    places, ends = np.empty(count, np.int64), runs[:, 1].copy()
    plain = 0  # nearly all rows have pattern 0, whose run is the first
    for row in range(count):
        if kinds[row]:
            places[ends[run_of[kinds[row]]]] = row
            ends[run_of[kinds[row]]] += 1
        else:
            places[unsigned(plain)] = row
            plain += 1
    named = np.empty(start, np.int32)
    for kind, first, length, start, width in runs:
        for slot in range(width):
            column = unsigned(columns[kind, slot])
            for i in range(length):
                point = points[unsigned(places[unsigned(first + i)]), column]
                named[unsigned(start + i * width + slot)] = point
    used, slots = _compact(named, n_rows)
    return used, named, slots, runs, places, _each(weights, places), _each(confidences, places)


@inner
def _compact(named: Ints, n_rows: int) -> tuple[Indices, RowNumbers]:
    """The distinct rows in order, and each row's index among them."""
    seen = np.zeros(n_rows // 64 + 1, np.int64)  # a bit for each row
    for row in named:
        seen[unsigned(row >> 6)] |= 1 << (row & 63)
    used, numbers = np.empty(min(len(named), n_rows), np.int64), np.empty(n_rows, np.int32)
    count = 0
    for at in range(len(seen)):
        word = seen[at]
        while word:
            row = 64 * at + trailing_zeros(word)
            used[unsigned(count)], numbers[unsigned(row)] = row, count
            word, count = word & word - 1, count + 1
    slots = np.empty(len(named), np.int32)
    for at in range(len(named)):
        slots[at] = numbers[unsigned(named[at])]
    return used[:count], slots


@inner
def _each(values: Floats, places: Ints) -> Reals:
    result = np.empty(len(places))
    if len(values) == 1:
        result[:] = values[0]
    else:
        for i in range(len(places)):
            result[i] = values[unsigned(places[i])]
    return result
