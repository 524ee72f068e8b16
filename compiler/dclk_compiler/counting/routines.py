"""Builds routines, and gathers calls of them into `Plans`."""

from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from dclk_compiler.shapes.emitter import Emitter
from dclk_runtime.circuits.plans import WIDTHS, Plans
from dclk_runtime.circuits.value_numbers import FIRST_INPUT


@dataclass(frozen=True, eq=False)
class Routine:
    n_arguments: int
    inputs: list[tuple[int, int]]
    code: "array[int]"
    outputs: list[int]

    @property
    def cost(self) -> int:
        return len(self.inputs) + len(self.code) // 3


class Draft(Emitter):
    """A routine in the making. `blocks[i]` holds the values read at argument i's `offsets`."""

    def __init__(self, offsets: Sequence[Sequence[int]]) -> None:
        self.inputs = [(number, at) for number, block in enumerate(offsets) for at in block]
        super().__init__(len(self.inputs))
        starts = accumulate(map(len, offsets), initial=FIRST_INPUT)
        self.blocks = [range(start, stop) for start, stop in pairwise(starts)]

    def returning(self, values: Iterable[int]) -> Routine:
        return Routine(len(self.blocks), self.inputs, *self.finish(values))


class PlanWriter:
    def __init__(self, k: int) -> None:
        self.k = k
        self.end = 0  # of the open plan's memory
        self.numbers: dict[Routine, int] = {}
        self.tables = {name: array("i") for name in WIDTHS}

    def open(self, n_slots: int) -> None:
        """Start a plan. Slot i's row is at the address i * k."""
        self.tables["plans"].extend((n_slots, 0))
        self.end = n_slots * self.k

    def call(self, routine: Routine, arguments: Iterable[int]) -> int:
        """Returns the address of the outputs."""
        tables = self.tables
        if routine not in self.numbers:
            self.numbers[routine] = len(self.numbers)
            sizes = len(routine.inputs), len(routine.code) // 3, len(routine.outputs)
            tables["routines"].extend((routine.n_arguments, *sizes))
            tables["inputs"].extend(number for pair in routine.inputs for number in pair)
            tables["code"].extend(routine.code)
            tables["outputs"].extend(routine.outputs)
        tables["calls"].append(self.numbers[routine])
        tables["arguments"].extend(arguments)
        tables["plans"][-1] += 1
        self.end += len(routine.outputs)
        return self.end - len(routine.outputs)

    def finish(self) -> Plans:
        return Plans(
            *(np.array(self.tables[n], np.int32).reshape(-1, *r) for n, r in WIDTHS.items())
        )
