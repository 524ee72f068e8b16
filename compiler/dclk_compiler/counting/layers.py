"""Routines that take an automaton's states one point, or one cluster, further."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from dclk_compiler import limits
from dclk_compiler.counting.automata import FALSE, Automaton, State
from dclk_compiler.counting.routines import Draft, PlanWriter, Routine
from dclk_compiler.shapes.emitter import Sums
from dclk_runtime.circuits.plans import MAX_VALUES, Plans
from dclk_runtime.circuits.value_numbers import ONE

States = tuple[State, ...]
StateValues = dict[State, int]
Kind = tuple[tuple[int, int], ...]  # a point's atoms, each with a bound on its points still to come

# Only a call's outputs are kept for the backward pass, so a call takes several points.
POINTS_IN_A_CALL = 8
_STEPS_IN_A_CALL = 400_000


class OverBudget(Exception):
    pass


@dataclass
class Sweep:
    """The calls so far. Each takes the one before's outputs, and then its own arguments."""

    states: States
    calls: list[tuple[Routine, list[int]]] = field(default_factory=list)
    rejects: bool = False  # whether some assignment fails
    cost: int = 0
    work: int = 0
    most_work: int = 0

    def add(self, routine: Routine, arguments: list[int], states: States) -> None:
        self.calls.append((routine, arguments))
        self.states = states
        self.cost += routine.cost

    def spend(self, work: int) -> None:
        self.work += work
        if self.work > self.most_work:
            raise OverBudget

    def plan(self, n_slots: int, k: int) -> Plans:
        """Raises `TooLarge`."""
        if self.cost > limits.MAX_PLAN_STEPS:
            raise over_cost(self.cost)
        if (values := n_slots * k + sum(len(r.outputs) for r, _ in self.calls)) > MAX_VALUES:
            raise limits.TooLarge(
                f"scoring it keeps {values:,} values, and the limit is {MAX_VALUES:,}"
            )
        writer = PlanWriter(k)
        writer.open(n_slots)
        address = writer.call(Draft([]).returning([ONE]), [])
        for routine, arguments in self.calls:
            address = writer.call(routine, [address, *arguments])
        return writer.finish()


class PointReader:
    """Makes the routines that read points, each once. `sweep` pays for them."""

    def __init__(self, automaton: Automaton, sweep: Sweep) -> None:
        self.automaton = automaton
        self.sweep = sweep
        self._known_moves: dict[tuple[State, Kind], dict[State, int]] = {}
        self._known_routines: dict[tuple[States, Kind, int], tuple[Routine, States]] = {}

    def routine(self, states: States, kind: Kind, count: int = 1) -> tuple[Routine, States]:
        """The one that reads `count` points of a kind, and the states after it."""

        def read(draft: Draft, values: StateValues) -> StateValues:
            for row in draft.blocks[1:]:
                values = self._read_row(draft, values, row, kind)
            return values

        if (key := (states, kind, count)) not in self._known_routines:
            rows: list[Sequence[int]] = [range(self.automaton.k)] * count
            self._known_routines[key] = layer(states, rows, read, self.sweep)
        return self._known_routines[key]

    def _read_row(self, draft: Draft, values: StateValues, row: range, kind: Kind) -> StateValues:
        sums = Sums(draft, row)
        after: StateValues = defaultdict(int)
        for state, value in values.items():
            for target, mask in self._moves(state, kind).items():
                if target.residual == FALSE:
                    self.sweep.rejects = True
                else:
                    mass = ONE if mask.bit_count() == len(row) else sums.of(mask)
                    after[target] = draft.step(value, mass, after[target])
        return after

    def _moves(self, state: State, kind: Kind) -> dict[State, int]:
        """Each next state, with the clusters that lead there as bits."""
        if (key := (state, kind)) not in self._known_moves:
            residuals = self.automaton.residuals
            masks: dict[State, int] = defaultdict(int)
            before = residuals.work
            for after, clusters in self.automaton.read_point(state, kind):
                masks[after] |= clusters
                self.sweep.spend(1 + len(state.memory) // 4)
            self.sweep.spend(residuals.work - before)
            self._known_moves[key] = masks
        return self._known_moves[key]


def layer(
    states: States,
    offsets: list[Sequence[int]],
    read: Callable[[Draft, StateValues], StateValues],
    sweep: Sweep,
) -> tuple[Routine, States]:
    """The routine that takes the probabilities of `states` through `read`, and its new states."""
    draft = Draft([range(len(states)), *offsets])
    values = read(draft, dict(zip(states, draft.blocks[0], strict=True)))
    sweep.spend(len(draft.steps) // 8)
    reached = tuple(sorted(values))
    return draft.returning(values[state] for state in reached), reached


def points_in_a_call(single: Routine) -> int:
    """How many one call should take of the points that `single` reads."""
    return max(min(POINTS_IN_A_CALL, _STEPS_IN_A_CALL // single.cost), 1)


def over_cost(cost: int) -> limits.TooLarge:
    return limits.TooLarge(
        f"it takes about {approximate(cost)} steps to score, "
        f"and the limit is {limits.MAX_PLAN_STEPS:,}"
    )


def approximate(number: int) -> str:
    digits = len(f"{number:b}") * 0.30103
    return f"{int(float(f'{number:.2g}')):,}" if digits < 13 else f"10^{int(digits)}"
