"""Compiles a formula with large atoms to a plan that sweeps its automaton over the rows.

The plan holds each state's probability, and only adds and multiplies. So a complement such as
`not span` is as accurate as the atom itself. Points that the same atoms name share one routine.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from math import comb, prod

from dclk_compiler import limits
from dclk_compiler.counting.automata import FALSE, TRUE, Automaton, State, Test, placeholder
from dclk_compiler.counting.routines import Draft, PlanWriter, Routine
from dclk_compiler.shapes.emitter import Sums
from dclk_compiler.shapes.simplify import rewrite
from dclk_runtime.circuits.formula import And, Atom, Formula, In, Whole, atoms, span_of
from dclk_runtime.circuits.plans import MAX_VALUES, Plans
from dclk_runtime.circuits.value_numbers import ONE, ZERO

States = tuple[State, ...]
Runs = dict[tuple[int, ...], list[int]]  # for each set of atoms, the slots in exactly those
StateValues = dict[State, int]

_MOST_BY_CLUSTER = 14  # points
# Only a call's outputs are kept for the backward pass, so a call takes several points.
_POINTS_IN_A_CALL = 8
_STEPS_IN_A_CALL = 400_000


def sweep(formula: Formula, n_slots: int, k: int) -> Plans | bool:
    """The plan of a simplified formula, or the constant that it is. Raises `TooLarge`."""
    automaton, parts = _prepare(formula, k)
    done = Sweep((State(automaton.residuals.whole),))
    for runs in parts:
        done = _best_sweep(automaton, runs, done)
    if State(TRUE) not in done.states or not done.rejects:
        return not done.rejects
    if done.cost > limits.MAX_PLAN_STEPS:
        raise _over_cost(done.cost)
    if (values := n_slots * k + sum(len(r.outputs) for r, _ in done.calls)) > MAX_VALUES:
        raise limits.TooLarge(
            f"scoring it keeps {values:,} values, and the limit is {MAX_VALUES:,}"
        )
    writer = PlanWriter(k)
    writer.open(n_slots)
    address = writer.call(Draft([]).returning([ONE]), [])
    for routine, arguments in done.calls:
        address = writer.call(routine, [address, *arguments])
    return writer.finish()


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
            raise _OverBudget


class _OverBudget(Exception):
    pass


def _prepare(formula: Formula, k: int) -> tuple[Automaton, list[Runs]]:
    """The automaton, and the runs of each set of points that atoms link, the widest set first."""
    distinct = list(dict.fromkeys(atoms(formula)))
    pieces: dict[Atom, list[tuple[int, ...]]] = defaultdict(list)
    for owners, slots in _runs([atom.slots for atom in distinct]).items():
        for owner in owners:
            pieces[distinct[owner]].append(tuple(slots))
    tests: dict[Test, int] = {}

    def number_atom(atom: Atom) -> Formula:
        assert not isinstance(atom, Whole)
        if isinstance(atom, In):  # in pieces, since it holds for each point alone and links none
            within = sum(1 << cluster for cluster in atom.clusters)
            own = [Test(slots, 0, 0, within) for slots in pieces[atom]]
        else:
            own = [Test(atom.slots, *span_of(atom))]
        return And(tuple(placeholder(tests.setdefault(test, len(tests))) for test in own))

    shell = rewrite(formula, number_atom)
    assert not isinstance(shell, bool)
    automaton = Automaton(shell, list(tests), k)
    parts: list[tuple[set[int], Runs]] = []
    for owners, slots in _runs([test.slots for test in tests]).items():
        linked = [part for part in parts if not part[0].isdisjoint(owners)]
        parts = [part for part in parts if part[0].isdisjoint(owners)]
        runs = {key: run for _, own in linked for key, run in own.items()} | {owners: slots}
        parts.append((set(owners).union(*(members for members, _ in linked)), runs))
    return automaton, sorted((runs for _, runs in parts), key=_width, reverse=True)


def _runs(sets: Sequence[Iterable[int]]) -> Runs:
    if len(sets) > limits.MAX_PLAN_ATOMS:
        raise limits.TooLarge(
            f"beside a large atom it may have {limits.MAX_PLAN_ATOMS:,} others, "
            f"and it has {len(sets) - 1:,}"
        )
    owners: dict[int, tuple[int, ...]] = {}
    for number, slots in enumerate(sets):
        for slot in slots:
            owners[slot] = (*owners.get(slot, ()), number)
    runs: Runs = defaultdict(list)
    for slot, own in owners.items():
        runs[own].append(slot)
    return runs


def _width(runs: Runs) -> int:
    return sum(map(len, runs.values()))


def _best_sweep(automaton: Automaton, runs: Runs, before: Sweep) -> Sweep:
    """Go on from `before` over these points, in the cheaper of the two directions."""
    n = _width(runs)
    k = automaton.k
    tests = [automaton.tests[atom] for atom in sorted({atom for own in runs for atom in own})]
    # Rough costs. They order the attempts, refuse the hopeless at once, and go in the message.
    states = [_subsets(test, k) for test in tests]
    large = {
        t.slots: count for count, t in sorted(zip(states, tests, strict=True)) if len(t.slots) > 8
    }
    guesses = {
        _by_point: n * 4 * max(prod(large.values()), *states),
        _by_cluster: (n * k) << min(n, 1000),
    }
    if n > _MOST_BY_CLUSTER:
        guesses = {_by_point: guesses[_by_point]}
    found: list[Sweep] = []
    spent = before.work
    for direction in sorted(guesses, key=guesses.__getitem__):
        crowded = direction is _by_point and 3 * max(states) > limits.MAX_PLAN_WORK
        if crowded or guesses[direction] > 50 * limits.MAX_PLAN_STEPS:
            continue
        if found and guesses[direction] > 4 * found[0].cost:
            break
        attempt = replace(before, calls=list(before.calls), work=spent)
        attempt.most_work = min(limits.MAX_PLAN_WORK, 2 * spent + 1000 if found else 2**62)
        try:
            direction(automaton, runs, attempt)
            found.append(attempt)
            spent = attempt.work
        except _OverBudget:
            continue
    if not found:
        if (guess := min(guesses.values())) > limits.MAX_PLAN_STEPS:
            raise _over_cost(guess)
        raise limits.TooLarge(
            f"its dynamic program, of {_approximate(guess)} steps or more, has more than "
            f"{limits.MAX_PLAN_WORK:,} distinct transitions, which is the limit"
        )
    return min(found, key=lambda attempt: attempt.cost)


def _subsets(test: Test, k: int) -> int:
    """The sets of clusters that the atom must tell apart."""
    if test.within:
        return 1
    most = test.low - 1 if test.high >= min(k, len(test.slots)) else test.high
    return sum(comb(k, size) for size in range(min(most, 64) + 1))


def _approximate(number: int) -> str:
    digits = len(f"{number:b}") * 0.30103
    return f"{int(float(f'{number:.2g}')):,}" if digits < 13 else f"10^{int(digits)}"


def _over_cost(cost: int) -> limits.TooLarge:
    return limits.TooLarge(
        f"it takes about {_approximate(cost)} steps to score, "
        f"and the limit is {limits.MAX_PLAN_STEPS:,}"
    )


def _by_point(automaton: Automaton, runs: Runs, sweep: Sweep) -> None:
    k = automaton.k
    tests = automaton.tests
    left = {atom: len(tests[atom].slots) for own in runs for atom in own}

    @cache
    def moves(state: State, kind: tuple[tuple[int, int], ...]) -> dict[State, int]:
        masks: dict[State, int] = defaultdict(int)
        before = automaton.residuals.work
        for after, clusters in automaton.read_point(state, kind):
            masks[after] |= clusters
            sweep.spend(1 + len(state.memory) // 4)
        sweep.spend(automaton.residuals.work - before)
        return masks

    @cache
    def routine(states: States, kind: Hashable, count: int) -> tuple[Routine, States]:
        def read(draft: Draft, values: StateValues) -> StateValues:
            for row in draft.blocks[1:]:
                sums = Sums(draft, row)
                after: StateValues = defaultdict(int)
                for state, value in values.items():
                    for target, mask in moves(state, kind).items():
                        if target.residual == FALSE:
                            sweep.rejects = True
                        else:
                            mass = ONE if mask.bit_count() == k else sums.of(mask)
                            after[target] = draft.step(value, mass, after[target])
                values = after
            return values

        return _layer(states, [range(k)] * count, read, sweep)

    def advance(kind: Hashable, slots: Sequence[int]) -> Routine:
        made, states = routine(sweep.states, kind, len(slots))
        sweep.add(made, [slot * k for slot in slots], states)
        return made

    # Small atoms are settled first, so that the long runs see few states.
    for own in sorted(runs, key=lambda own: sorted((len(tests[a].slots) > 8, a) for a in own)):
        slots = runs[own]
        looped = slots[:-1] if len(slots) > 2 * _POINTS_IN_A_CALL else []
        kind = tuple((atom, k) for atom in own)
        done = 0
        while done < len(looped) and sweep.states:
            earlier = sweep.states
            single = advance(kind, looped[done : (done := done + 1)])
            if sweep.states == earlier:
                if (
                    cost := sweep.cost + single.cost * (len(looped) - done)
                ) > limits.MAX_PLAN_STEPS:
                    raise _over_cost(cost)
                count = max(min(_POINTS_IN_A_CALL, _STEPS_IN_A_CALL // single.cost), 1)
                for size in (count, 1):
                    made = routine(earlier, kind, size)[0] if len(looped) - done >= size else single
                    while len(looped) - done >= size:
                        sweep.add(made, [k * slot for slot in looped[done : done + size]], earlier)
                        done += size
        for number, slot in enumerate(slots[len(looped) :], len(looped) + 1):
            if sweep.states:
                advance(tuple((atom, min(left[atom] - number, k)) for atom in own), [slot])
        for atom in own:
            left[atom] -= len(slots)


def _by_cluster(automaton: Automaton, runs: Runs, sweep: Sweep) -> None:
    k = automaton.k
    tests = automaton.tests
    owners = {slot: own for own, slots in runs.items() for slot in slots}
    bit_of = {slot: 1 << number for number, slot in enumerate(owners)}
    points_of = {a: sum(map(bit_of.__getitem__, tests[a].slots)) for own in runs for a in own}
    # Clusters that no `In` tells apart share the routine of the first among them.
    firsts: dict[tuple[int, ...], int] = {}
    kinds = [tuple(tests[atom].within >> j & 1 for atom in points_of) for j in range(k)]

    @cache
    def place(state: State, slot: int, cluster: int) -> State:
        before = automaton.residuals.work
        after = automaton.place(
            state, bit_of[slot], {a: points_of[a] for a in owners[slot]}, cluster
        )
        sweep.spend(1 + len(state.memory) // 4 + automaton.residuals.work - before)
        return after

    @cache
    def routine(states: States, cluster: int, last: bool) -> tuple[Routine, States]:
        def read(draft: Draft, values: StateValues) -> StateValues:
            for slot, entry in zip(owners, draft.blocks[1], strict=True):
                after = {s: v for s, v in values.items() if not last or s.placed & bit_of[slot]}
                for state, value in values.items():
                    if not state.placed & bit_of[slot]:
                        if (target := place(state, slot, cluster)).residual == FALSE:
                            sweep.rejects = True
                        else:
                            after[target] = draft.step(value, entry, after.get(target, ZERO))
                values = after
            after = {}
            for state, value in values.items():
                if (target := automaton.close(state, points_of)).residual == FALSE:
                    sweep.rejects = True
                else:
                    target = target._replace(placed=0) if last else target
                    after[target] = draft.step(value, ONE, after.get(target, ZERO))
            return after

        return _layer(states, [[slot * k for slot in owners]], read, sweep)

    for j, kind in enumerate(kinds):
        if sweep.states:
            made, states = routine(sweep.states, firsts.setdefault(kind, j), j == k - 1)
            sweep.add(made, [j], states)


def _layer(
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
