"""A fast Fourier transform in a kernel, by Stockham's method, which needs no reordering."""

from collections.abc import Sequence
from typing import NamedTuple

from dclk_runtime.backends.jit.complex_numbers import Complex, rotation
from dclk_runtime.backends.jit.control import loop, repeat
from dclk_runtime.backends.jit.memory import Pointer, Variable
from dclk_runtime.backends.jit.values import Operand, Value, lane_numbers, shuffle

_LANES = 8
SHORTEST = 2 * _LANES
WORDS_PER_ENTRY = 5


class Complexes(NamedTuple):
    """Complex numbers in memory."""

    real: Pointer
    imaginary: Pointer

    def load(self, index: Operand, lanes: int = 1) -> Complex:
        return Complex((self.real + index).load(lanes), (self.imaginary + index).load(lanes))

    def store(self, index: Operand, value: Complex) -> None:
        (self.real + index).store(value.real)
        (self.imaginary + index).store(value.imaginary)


class Transform:
    """Its length is a power of two, from `SHORTEST`. `memory` has `WORDS_PER_ENTRY` for each."""

    def __init__(self, memory: Pointer, length: Value) -> None:
        self._memory = memory
        self._length = length
        self._half = length >> 1
        self._roots = Complexes(memory + 4 * length, memory + (4 * length + self._half))

    def prepare(self) -> None:
        """Once, before any `run`."""
        for first in loop(0, self._half, _LANES):
            turns = (first + lane_numbers(_LANES)).real() * (1.0 / self._length.real())
            self._roots.store(first, rotation(turns))

    def blank(self) -> Complexes:
        """The next input, all 0. The last result is lost."""
        self._memory.clear(2 * self._length)
        return self._side(0)

    def run(self) -> Complexes:
        """At each f, the sum over j of `input[j] exp(2 pi i f j / length)`."""
        for stage in range(_LANES.bit_length() - 1):
            self._within_vectors(self._side(stage & 1), self._side(~stage & 1), 2**stage)
        side = Variable(_LANES.bit_length() - 1 & 1)
        stride = Variable(_LANES)
        for _ in repeat(lambda: stride.value < self._length):
            self._across_vectors(self._side(side.value), self._side(side.value ^ 1), stride.value)
            side.value ^= 1
            stride.value <<= 1
        return self._side(side.value)

    def _side(self, number: Operand) -> Complexes:
        start = self._memory + self._length * (2 * number)
        return Complexes(start, start + self._length)

    def _pair(self, source: Complexes, first: Value, root: Complex) -> tuple[Complex, Complex]:
        lower = source.load(first, _LANES)
        upper = source.load(first + self._half, _LANES)
        return lower + upper, (lower - upper) * root

    def _within_vectors(self, source: Complexes, target: Complexes, stride: int) -> None:
        repeated = [lane - lane % stride for lane in range(_LANES)]
        interleaved = [
            at // (2 * stride) * stride + at % stride + at // stride % 2 * _LANES
            for at in range(2 * _LANES)
        ]
        for first in loop(0, self._half, _LANES):
            roots = self._roots.load(first, _LANES)
            pair = self._pair(source, first, _shuffled(roots, roots, repeated))
            target.store(2 * first, _shuffled(*pair, interleaved))

    def _across_vectors(self, source: Complexes, target: Complexes, stride: Value) -> None:
        for first in loop(0, self._half, _LANES):
            block = first & -stride
            total, difference = self._pair(source, first, self._roots.load(block))
            target.store(first + block, total)
            target.store(first + block + stride, difference)


def _shuffled(first: Complex, second: Complex, picks: Sequence[int]) -> Complex:
    real = shuffle(first.real, second.real, picks)
    return Complex(real, shuffle(first.imaginary, second.imaginary, picks))
