"""One dynamic program for every size of group, where each atom of a formula names the whole group.

Once a few points are read, no new state of the automaton can be reached, and every later point but
the last goes through the same routine. So a loop's groups share all the work of compiling: a size
only says how often that routine is called.
"""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from dclk_compiler import limits
from dclk_compiler.counting.automata import TRUE, State
from dclk_compiler.counting.layers import (
    Kind,
    OverBudget,
    PointReader,
    States,
    Sweep,
    over_cost,
    points_in_a_call,
)
from dclk_compiler.counting.routines import Routine
from dclk_compiler.counting.sweeps import count_states, prepare
from dclk_compiler.shapes.simplify import rewrite
from dclk_runtime.circuits.formula import Atom, Formula, In, Span, Together, atoms
from dclk_runtime.circuits.plans import Plans
from dclk_runtime.circuits.shapes import Program
from dclk_runtime.circuits.value_numbers import FIRST_INPUT, ONE, ZERO

_MOST_STATES = 6_000  # beyond them, a sweep weighs its cost for the one size


@dataclass(frozen=True, eq=False)
class Chain:
    opening: list[Routine]  # one for each of the first points
    steady: Routine
    closing: Routine  # for the last point; its one output is the score
    states: States  # before and after `steady`
    kind: Kind
    reader: PointReader

    def program(self, n_slots: int) -> Program:
        """Unrolled, for the fused kernels."""
        k = self.reader.automaton.k
        steadies = [self.steady] * (n_slots - 1 - len(self.opening))
        first_result = FIRST_INPUT + n_slots * k
        values = np.array([ONE])  # of the states
        blocks = []
        for slot, routine in enumerate([*self.opening, *steadies, self.closing]):
            code = np.frombuffer(routine.code, np.int32).reshape(-1, 3)
            row = FIRST_INPUT + slot * k + np.arange(k)
            moved = np.concatenate([[ZERO, ONE], values, row, first_result + np.arange(len(code))])
            blocks.append(moved[code])
            values = moved[routine.outputs]
            first_result += len(code)
        return Program(n_slots, np.concatenate(blocks).astype(np.int32), int(values[0]))

    def plan(self, n_slots: int) -> Plans:
        """Raises `TooLarge`."""
        k = self.reader.automaton.k
        if (cost := self.steady.cost * (n_slots - 1 - len(self.opening))) > limits.MAX_PLAN_STEPS:
            raise over_cost(cost)
        strides, singles = divmod(n_slots - 1 - len(self.opening), points_in_a_call(self.steady))
        middle = [self._stride] * strides if strides else []
        sweep = Sweep(self.states)
        start = 0
        for routine in [*self.opening, *middle, *[self.steady] * singles, self.closing]:
            stop = start + (routine.n_arguments - 1) * k
            sweep.add(routine, list(range(start, stop, k)), self.states)
            start = stop
        return sweep.plan(n_slots, k)

    @cached_property
    def _stride(self) -> Routine:
        return self.reader.routine(self.states, self.kind, points_in_a_call(self.steady))[0]


def find_chain(formula: Formula, n_slots: int, k: int) -> Chain | None:
    """That of a simplified formula, if it has one, and cluster by cluster is not likely cheaper."""
    if not all(
        isinstance(atom, Together | In | Span) and len(atom.slots) == n_slots
        for atom in atoms(formula)
    ):
        return None

    def of_any_size(atom: Atom) -> Atom:
        assert isinstance(atom, Together | In | Span)
        if isinstance(atom, Span) and atom.high == n_slots:  # it is open above
            atom = replace(atom, high=k)
        return replace(atom, slots=tuple(range(k)))

    general = rewrite(formula, of_any_size)
    assert not isinstance(general, bool)
    if _most_states(general, k) > min(_MOST_STATES, (k << min(n_slots, 20)) // 4):
        return None
    chain = _chain(general, k)
    return chain if chain and len(chain.opening) < n_slots else None


def _most_states(formula: Formula, k: int) -> int:
    return max(count_states(test, k) for test in prepare(formula, k)[0].tests)


@lru_cache(maxsize=16)
def _chain(formula: Formula, k: int) -> Chain | None:
    """None too for a constant. Its atoms have k slots, which is as many as they can tell apart."""
    automaton, _ = prepare(formula, k)
    numbers = range(len(automaton.tests))
    kind = tuple((atom, k) for atom in numbers)
    states: States = (State(automaton.residuals.whole),)
    sweep = Sweep(states, most_work=limits.MAX_PLAN_WORK)
    reader = PointReader(automaton, sweep)
    opening = []
    try:
        while (step := reader.routine(states, kind))[1] != states:
            opening.append(step[0])
            states = step[1]
        closing, last = reader.routine(states, tuple((atom, 0) for atom in numbers))
    except OverBudget:
        return None
    if State(TRUE) not in last or not sweep.rejects:
        return None
    sweep.most_work = 2**62  # what is left to make only repeats the steady routine
    return Chain(opening, step[0], closing, states, kind, reader)
