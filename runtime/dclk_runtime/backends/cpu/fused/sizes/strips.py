"""Goes through an array of any length in whole vectors."""

from collections.abc import Iterator
from typing import NamedTuple

from dclk_runtime.backends.cpu.fused.arguments import TILE
from dclk_runtime.backends.jit.control import loop
from dclk_runtime.backends.jit.memory import Pointer
from dclk_runtime.backends.jit.values import Value, first_lanes


class Strip(NamedTuple):
    """TILE entries. Those beyond the last are read as `other`, and not written."""

    first: Value
    is_used: Value

    def load(self, array: Pointer, other: float = 0.0) -> Value:
        return (array + self.first).load(TILE, self.is_used, other)

    def store(self, array: Pointer, values: Value) -> None:
        (array + self.first).store(values, self.is_used)


def strips(length: Value) -> Iterator[Strip]:
    for first in loop(0, length, TILE):
        yield Strip(first, first_lanes(length - first, TILE))
