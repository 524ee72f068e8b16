"""Compiles a formula with large atoms to a plan that sweeps its automaton over the rows.

The plan holds each state's probability, and only adds and multiplies. So a complement such as
`not span` is as accurate as the atom itself. Points that the same atoms name share one routine.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from math import comb, prod

from dclk_compiler import limits
from dclk_compiler.counting.automata import FALSE, TRUE, Automaton, State, Test, placeholder
from dclk_compiler.counting.layers import (
    POINTS_IN_A_CALL,
    Kind,
    OverBudget,
    PointReader,
    States,
    StateValues,
    Sweep,
    approximate,
    layer,
    over_cost,
    points_in_a_call,
)
from dclk_compiler.counting.routines import Draft, Routine
from dclk_compiler.shapes.simplify import rewrite
from dclk_runtime.circuits.formula import And, Atom, Formula, In, Whole, atoms, span_of
from dclk_runtime.circuits.plans import Plans
from dclk_runtime.circuits.value_numbers import ONE, ZERO

Runs = dict[tuple[int, ...], list[int]]  # for each set of atoms, the slots in exactly those

_MOST_BY_CLUSTER = 14  # points


def sweep(formula: Formula, n_slots: int, k: int) -> Plans | bool:
    """The plan of a simplified formula, or the constant that it is. Raises `TooLarge`."""
    automaton, parts = prepare(formula, k)
    done = Sweep((State(automaton.residuals.whole),))
    for runs in parts:
        done = _best_sweep(automaton, runs, done)
    if State(TRUE) not in done.states or not done.rejects:
        return not done.rejects
    return done.plan(n_slots, k)


def prepare(formula: Formula, k: int) -> tuple[Automaton, list[Runs]]:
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
    states = [count_states(test, k) for test in tests]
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
        except OverBudget:
            continue
    if not found:
        if (guess := min(guesses.values())) > limits.MAX_PLAN_STEPS:
            raise over_cost(guess)
        raise limits.TooLarge(
            f"its dynamic program, of {approximate(guess)} steps or more, has more than "
            f"{limits.MAX_PLAN_WORK:,} distinct transitions, which is the limit"
        )
    return min(found, key=lambda attempt: attempt.cost)


def count_states(test: Test, k: int) -> int:
    """The sets of clusters that the atom must tell apart."""
    if test.within:
        return 1
    most = test.low - 1 if test.high >= min(k, len(test.slots)) else test.high
    return sum(comb(k, size) for size in range(min(most, 64) + 1))


def _by_point(automaton: Automaton, runs: Runs, sweep: Sweep) -> None:
    k = automaton.k
    tests = automaton.tests
    left = {atom: len(tests[atom].slots) for own in runs for atom in own}

    routine = PointReader(automaton, sweep).routine

    def advance(kind: Kind, slots: Sequence[int]) -> Routine:
        made, states = routine(sweep.states, kind, len(slots))
        sweep.add(made, [slot * k for slot in slots], states)
        return made

    # Small atoms are settled first, so that the long runs see few states.
    for own in sorted(runs, key=lambda own: sorted((len(tests[a].slots) > 8, a) for a in own)):
        slots = runs[own]
        looped = slots[:-1] if len(slots) > 2 * POINTS_IN_A_CALL else []
        kind = tuple((atom, k) for atom in own)
        done = 0
        while done < len(looped) and sweep.states:
            earlier = sweep.states
            single = advance(kind, looped[done : (done := done + 1)])
            if sweep.states == earlier:
                if (
                    cost := sweep.cost + single.cost * (len(looped) - done)
                ) > limits.MAX_PLAN_STEPS:
                    raise over_cost(cost)
                count = points_in_a_call(single)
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

        return layer(states, [[slot * k for slot in owners]], read, sweep)

    for j, kind in enumerate(kinds):
        if sweep.states:
            made, states = routine(sweep.states, firsts.setdefault(kind, j), j == k - 1)
            sweep.add(made, [j], states)
