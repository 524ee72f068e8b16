"""Writes straight-line code of multiply-adds. It uses the standard library alone."""

from array import array
from collections.abc import Iterable, Iterator, Sequence

from dclk_runtime.circuits.value_numbers import FIRST_INPUT, ONE, ZERO


class Emitter:
    """Appends steps, and reuses any that it already has."""

    def __init__(self, n_inputs: int) -> None:
        self.first = FIRST_INPUT + n_inputs
        self.steps: dict[tuple[int, int, int], int] = {}

    def step(self, a: int, b: int, c: int) -> int:
        """The value `a * b + c`."""
        a, b = (a, b) if a < b else (b, a)
        if a == ZERO:
            return c
        if a == ONE and c == ZERO:
            return b
        return self.steps.setdefault((a, b, c), self.first + len(self.steps))

    def sum_of_products(self, terms: Iterable[Sequence[int]]) -> int:
        total = ZERO
        for factors in sorted(terms, key=len):
            product = ONE
            for factor in factors[:-1]:
                product = self.step(product, factor, ZERO)
            total = self.step(product, factors[-1] if factors else ONE, total)
        return total

    def finish(self, roots: Iterable[int]) -> tuple["array[int]", list[int]]:
        """The steps as a, b, c, a, b, c, ..., and the values that `roots` have become.

        They are sorted by depth: neighbouring steps are then independent, and can run together.
        """
        steps = list(self.steps)
        depth = [0] * self.first
        for a, b, c in steps:
            depth.append(1 + max(depth[a], depth[b], depth[c]))
        order = sorted(range(len(depth)), key=depth.__getitem__)
        moved = [0] * len(order)
        for new, old in enumerate(order):
            moved[old] = new
        flat = (moved[value] for old in order[self.first :] for value in steps[old - self.first])
        return array("i", flat), [moved[root] for root in roots]


class Sums:
    """Sums over subsets of some values, which share their prefixes, suffixes and stretches.

    Nothing is subtracted: the whole minus one value would cancel when that value dominates.
    """

    def __init__(self, emitter: Emitter, values: Sequence[int]) -> None:
        self.emitter = emitter
        self.values = values
        self.from_start: dict[int, list[int]] = {}
        self.to_end = [ZERO]

    def of(self, mask: int) -> int:
        """The sum of the values whose bits are set."""
        total = ZERO
        while mask:
            lowest = mask & -mask
            stretch = mask & ~(mask + lowest)
            mask ^= stretch
            part = self._stretch(lowest.bit_length() - 1, stretch.bit_length())
            total = self.emitter.step(part, ONE, total)
        return total

    def _stretch(self, start: int, stop: int) -> int:
        backwards = stop == len(self.values) and start > 0
        sums = self.to_end if backwards else self.from_start.setdefault(start, [ZERO])
        while len(sums) <= stop - start:
            value = self.values[-len(sums) if backwards else start + len(sums) - 1]
            sums.append(self.emitter.step(value, ONE, sums[-1]))
        return sums[stop - start]


def bits(mask: int) -> Iterator[int]:
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest
