"""Moves TILE rows of a matrix to and from a *tile*, whose vectors each hold one column.

Rows are read a few entries at a time and transposed in registers. A processor's own gather and
scatter instructions take an entry at a time, and a scatter cannot add.
"""

import math
from collections.abc import Iterator

from dclk_runtime.backends.cpu.fused.arguments import TILE, Variant
from dclk_runtime.backends.jit.control import loop, repeat, when
from dclk_runtime.backends.jit.elementary import exp, log
from dclk_runtime.backends.jit.memory import Pointer, Variable, local_array
from dclk_runtime.backends.jit.values import (
    WHOLE,
    Operand,
    Value,
    filled,
    maximum,
    minimum,
    shuffle,
    where,
)
from dclk_runtime.backends.job import LOG_FLOOR

_HUGE = 1e290  # a row of S with a larger entry is shrunk, so that its sum stays finite


class Tile:
    """Vectors of TILE lanes in memory."""

    def __init__(self, start: Pointer) -> None:
        self.start = start

    def __add__(self, count: Operand) -> "Tile":
        return Tile(self.start + count * TILE)

    def __getitem__(self, index: Operand) -> Value:
        return (self + index).start.load(TILE)

    def __setitem__(self, index: Operand, value: Operand) -> None:
        (self + index).start.store(filled(value, TILE))


class Mover:
    def __init__(self, variant: Variant, x: Pointer, k: Value, tiny: Value) -> None:
        self._variant = variant
        self._x = x
        self._k = k
        self._tiny = tiny
        self._offsets = local_array(WHOLE, TILE)
        self._is_bad = Variable(False, TILE)

    @property
    def saw_bad_row(self) -> Value:
        return self._is_bad.value.any()

    def read(self, rows: Pointer, step: Operand, count: Value, tile: Tile) -> None:
        """`gather`, and make distributions of the rows."""
        self.gather(rows, step, count, tile)
        if self._variant.logits:
            self._softmax(tile)
        else:
            self._normalise(tile)

    def gather(self, rows: Pointer, step: Operand, count: Value, tile: Tile) -> None:
        """`count` rows of the input, whose numbers are `step` apart."""
        self._locate(rows, step, count)
        for first, width in self._strips():
            matrix = self._x + first
            pieces = [(matrix + self._offsets[lane]).load_narrow(width) for lane in range(TILE)]
            squares = [_concatenate(pieces[i::width]) for i in range(width)]
            for j, column in enumerate(_transpose(squares)):
                tile[first + j] = matrix.widened(column)

    def add(self, tile: Tile, points: Pointer, step: Operand, count: Value, sums: Pointer) -> None:
        """Add the tile to those rows of `sums`. Its idle lanes must be 0."""
        self._locate(points, step, count)
        for first, width in self._strips():
            squares = _transpose([tile[first + j] for j in range(width)])
            for lane in range(TILE):  # in turn, since two lanes may have the same row
                square = squares[lane % width]
                start = lane // width * width
                piece = square[start] if width == 1 else _lanes_of(square, start, width)
                place = sums + first + self._offsets[lane]
                place.store(place.load(width) + piece)

    def _locate(self, rows: Pointer, step: Operand, count: Value) -> None:
        for lane in loop(TILE):
            row = rows[minimum(lane, count - 1) * step]  # idle lanes repeat the last
            self._offsets[lane] = row * self._k

    def _strips(self) -> Iterator[tuple[Value, int]]:
        """The first column and the width of each strip of columns."""
        k = self._k
        for first in loop(0, k - 3, 4):
            yield first, 4
        with when((k & 2) > 0):
            yield k & ~3, 2
        with when((k & 1) > 0):
            yield k - 1, 1

    def _normalise(self, tile: Tile) -> None:
        tiny = self._tiny
        top = Variable(tile[0])
        for j in loop(1, self._k):
            top.value = maximum(top.value, tile[j])
        shrink = 1.0 if self._variant.is_single else where(top.value > _HUGE, 1e-10, 1.0)
        total = Variable(0.0, TILE)
        for j in loop(self._k):
            self._is_bad.value |= tile[j] < 0.0
            tile[j] = maximum(tile[j], tiny) * shrink
            total.value += tile[j]
        self._divide(tile, total.value)
        self._is_bad.value |= top.value.equals(0.0)

    def _softmax(self, tile: Tile) -> None:
        top = Variable(tile[0])
        for j in loop(1, self._k):
            top.value = maximum(top.value, tile[j])
        total = Variable(0.0, TILE)
        has_zero = Variable(False, TILE)
        for j in loop(self._k):
            is_zero = tile[j].equals(-math.inf)
            mass = exp(tile[j] - top.value, self._variant.is_single)
            total.value += mass
            has_zero.value |= is_zero
            tile[j] = where(is_zero, -1.0, mass)
        with when(has_zero.value.any()):  # a logit of -inf counts as a chance of `tiny`
            stand_in = self._tiny * total.value
            for j in loop(self._k):
                total.value += where(tile[j] < 0.0, stand_in, 0.0)
                tile[j] = where(tile[j] < 0.0, stand_in, tile[j])
        self._divide(tile, total.value)

    def _divide(self, tile: Tile, total: Value) -> None:
        inverse = 1.0 / total
        for j in loop(self._k):
            tile[j] *= inverse
        self._is_bad.value |= ~(total < math.inf)


def has_bad_row(tile: Tile, k: Value, logits: bool) -> Value:
    impossible = -math.inf if logits else 0.0
    is_valid = Variable(True, TILE)
    is_possible = Variable(False, TILE)
    for j in loop(k):
        is_valid.value &= (tile[j] >= impossible) & (tile[j] < math.inf)
        is_possible.value |= tile[j] > impossible
    return (~(is_valid.value & is_possible.value)).any()


def take_logs(tile: Tile, k: Value, logits: bool, tiny: Value) -> None:
    """From valid rows of the input to the logs of their chances."""
    if not logits:
        for j in loop(k):
            tile[j] = log(maximum(tile[j], tiny))
    stand_in = log(tiny)  # for a logit of -inf, after which a second round is needed
    is_unfinished = Variable(True, TILE)
    for _ in repeat(lambda: is_unfinished.value.any()):
        top = Variable(tile[0])
        for j in loop(k):
            top.value = maximum(top.value, tile[j])
        total = Variable(0.0, TILE)
        for j in loop(k):
            total.value += exp(tile[j] - top.value)
        shift = log(total.value)
        is_unfinished.value = False
        for j in loop(k):
            is_zero = tile[j].equals(-math.inf)
            tile[j] = where(is_zero, stand_in, maximum(tile[j] - top.value, LOG_FLOOR) - shift)
            is_unfinished.value |= is_zero


def _lanes_of(vector: Value, start: int, count: int) -> Value:
    return shuffle(vector, vector, range(start, start + count))


def _concatenate(parts: list[Value]) -> Value:
    while len(parts) > 1:
        both = range(2 * parts[0].lanes)
        parts = [shuffle(a, b, both) for a, b in zip(parts[::2], parts[1::2], strict=True)]
    return parts[0]


def _transpose(vectors: list[Value]) -> list[Value]:
    """Transposes each square that n vectors form side by side, by rounds of interleaving."""
    n = len(vectors)
    half = n // 2
    for _ in range(n.bit_length() - 1):
        vectors = [
            shuffle(
                vectors[i],
                vectors[i + half],
                [at // n * n + side + at % n // 2 + at % 2 * TILE for at in range(TILE)],
            )
            for i in range(half)
            for side in (0, half)
        ]
    return vectors
