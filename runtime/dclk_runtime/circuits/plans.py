"""Plans: circuits too long to write out, stored as calls of a few routines."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dclk_runtime.circuits.value_numbers import FIRST_INPUT
from dclk_runtime.ragged import places_within, ranges, starts_of

PlanTable = NDArray[np.int32]
Offsets = NDArray[np.int64]

MAX_VALUES = 2**27  # in one plan's memory
# The tables of `Plans` in order, with the shape of one row.
WIDTHS = {
    "routines": (4,),
    "inputs": (2,),
    "code": (3,),
    "outputs": (),
    "plans": (2,),
    "calls": (),
    "arguments": (),
}


class Starts(NamedTuple):
    """Where each item begins in the tables of `Plans`, with one more entry for the end."""

    inputs: Offsets  # of each routine, as are the next two
    code: Offsets
    outputs: Offsets
    arguments: Offsets  # of each call
    results: Offsets  # of each call, among the outputs of all calls
    slots: Offsets  # of each plan, as is the next
    calls: Offsets


@dataclass(frozen=True, eq=False)
class Plans:
    """One plan or more, and the routines that they share.

    A routine is straight-line code, like a `Program`: its values are 0, 1, its inputs, and then
    `v[a] * v[b] + v[c]` for each step. A plan's memory opens with its slots' normalised rows.
    Each call reads its inputs at fixed offsets from its arguments, which are addresses, and
    appends its outputs. The last value is the score.
    """

    routines: PlanTable  # (routines, 4): how many arguments, inputs, steps and outputs
    inputs: PlanTable  # (inputs, 2): an argument's number, and an offset from it
    code: PlanTable  # (steps, 3)
    outputs: PlanTable  # (outputs,): the routine's values that it returns
    plans: PlanTable  # (plans, 2): how many slots and calls
    calls: PlanTable  # (calls,): routines
    arguments: PlanTable  # (arguments,)

    def __len__(self) -> int:
        return len(self.plans)

    @property
    def tables(self) -> tuple[PlanTable, ...]:
        return tuple(getattr(self, name) for name in WIDTHS)

    @cached_property
    def starts(self) -> Starts:
        called = self.routines[self.calls]
        counts = (*self.routines.T[1:], called[:, 0], called[:, 3], *self.plans.T)
        return Starts(*map(starts_of, counts))

    @cached_property
    def costs(self) -> Offsets:
        """Each plan's steps, with one for each value that a call reads."""
        return np.diff(starts_of(self.routines[self.calls, 1:3].sum(1))[self.starts.calls])

    @property
    def n_entries(self) -> int:
        """The size of the tables, in rows."""
        return sum(map(len, self.tables))

    def n_values(self, k: int) -> Offsets:
        """The length of each plan's memory."""
        return np.diff(self.starts.slots * k + self.starts.results[self.starts.calls])

    def fault(self, k: int) -> str | None:
        """What keeps a kernel, which checks no index, from running these safely."""
        if any((table < 0).any() for table in self.tables):
            return "a number in a plan"
        if (self.calls >= len(self.routines)).any() or not self.routines[:, 3].all():
            return "a routine"
        starts = self.starts
        ends = starts.inputs, starts.code, starts.outputs, starts.arguments, starts.calls
        tables = self.inputs, self.code, self.outputs, self.arguments, self.calls
        if any(end[-1] != len(table) for end, table in zip(ends, tables, strict=True)):
            return "the length of a plan's table"
        if not self.plans.all() or (self.n_values(k) > MAX_VALUES).any():
            return "a plan's size"

        n_arguments, n_inputs, n_steps, n_outputs = self.routines.astype(np.int64).T
        known = np.repeat(FIRST_INPUT + n_inputs, n_steps) + places_within(n_steps)
        if (
            (self.code >= known[:, None]).any()
            or (self.outputs >= np.repeat(FIRST_INPUT + n_inputs + n_steps, n_outputs)).any()
            or (self.inputs[:, 0] >= np.repeat(n_arguments, n_inputs)).any()
            or (n_arguments > n_inputs).any()
        ):
            return "a routine's operand"

        first = starts_of(n_arguments)
        reach = np.zeros(first[-1], np.int64)  # of each routine from each of its arguments
        np.maximum.at(reach, np.repeat(first[:-1], n_inputs) + self.inputs[:, 0], self.inputs[:, 1])
        opening = self.plans[:, 0].astype(np.int64) * k - starts.results[starts.calls[:-1]]
        written = np.repeat(opening, self.plans[:, 1]) + starts.results[:-1]
        counts = n_arguments[self.calls]
        last_read = self.arguments + reach[ranges(first[self.calls], counts)]
        return "a call's argument" if (last_read >= np.repeat(written, counts)).any() else None
