"""A formula as a finite automaton that reads an assignment, point by point or cluster by cluster.

A state is what is left of the formula, and what its undecided atoms remember. Point by point, a
counting atom remembers the clusters in use, so the states do not grow with the points. Cluster by
cluster, it remembers how many are in use, and the state holds the points already placed, so the
states do not grow with k.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dclk_compiler.shapes.emitter import bits
from dclk_compiler.shapes.simplify import rewrite
from dclk_runtime.circuits.formula import Atom, Formula, Together, atoms

FALSE, TRUE = 0, 1  # as residuals

Memory = tuple[tuple[int, int], ...]  # (atom, what it remembers), by atom


class State(NamedTuple):
    residual: int
    placed: int = 0
    memory: Memory = ()


class Test(NamedTuple):
    """An atom: its slots use `low` to `high` clusters, or if `within` has bits, only those."""

    slots: tuple[int, ...]
    low: int
    high: int
    within: int = 0


def placeholder(number: int) -> Atom:
    """What takes an atom's place in a residual, which is hashed often."""
    return Together((number,))


class Residuals:
    """Numbers the formulas that remain as atoms are decided."""

    def __init__(self, formula: Formula) -> None:
        self.numbers: dict[Formula | bool, int] = {False: FALSE, True: TRUE}
        self.formulas: list[Formula | bool] = [False, True]
        self.live: list[frozenset[int]] = [frozenset(), frozenset()]
        self.known: dict[tuple[int, int, bool], int] = {}
        self.work = 0
        self.whole = self._number(formula)

    def given(self, residual: int, atom: int, verdict: bool) -> int:
        if (key := (residual, atom, verdict)) not in self.known:
            formula = self.formulas[residual]
            decided = placeholder(atom)
            assert not isinstance(formula, bool)
            self.work += 1 + len(self.live[residual])
            self.known[key] = self._number(
                rewrite(formula, lambda a: verdict if a == decided else a)
            )
        return self.known[key]

    def _number(self, formula: Formula | bool) -> int:
        number = self.numbers.setdefault(formula, len(self.formulas))
        if number == len(self.formulas) and not isinstance(formula, bool):
            self.formulas.append(formula)
            self.live.append(frozenset(atom.slots[0] for atom in atoms(formula)))
        return number


class Automaton:
    def __init__(self, formula: Formula, tests: Sequence[Test], k: int) -> None:
        self.residuals = Residuals(formula)
        self.tests = tests
        self.k = k

    def read_point(
        self, state: State, left: Sequence[tuple[int, int]]
    ) -> Iterator[tuple[State, int]]:
        """Each next state, with the clusters that lead there as bits.

        `left` lists the point's atoms, each with a bound on its points that are still to come.
        """
        live = self.residuals.live[state.residual]
        memory = dict(state.memory)
        left = [pair for pair in left if pair[0] in live]
        # Clusters that no atom tells apart lead to one state, unless that state remembers them.
        cells = [(1 << self.k) - 1]
        for atom, _ in left:
            known = self.tests[atom].within or memory.get(atom, 0)
            cells = [part for cell in cells for part in (cell & known, cell & ~known) if part]
        for cell in cells:
            for cluster in bits(cell):
                after = self._after_point(state.residual, dict(memory), left, cluster)
                if all(memory.get(atom) == used for atom, used in after.memory):
                    yield after, cell
                    break
                yield after, 1 << cluster

    def place(self, state: State, bit: int, atoms: dict[int, int], cluster: int) -> State:
        """Put a point in the open cluster. `atoms` maps each of its atoms to their points' bits.

        An atom remembers twice its number of clusters, plus 1 if the open one is among them.
        """
        residual = state.residual
        placed = state.placed | bit
        memory = dict(state.memory)
        for atom, points in atoms.items():
            if atom in self.residuals.live[residual]:
                test = self.tests[atom]
                left = (points & ~placed).bit_count()
                if test.within:
                    verdict = self._inside(test, cluster, left)
                else:
                    used = (memory.get(atom, 0) >> 1) + 1 - (memory.get(atom, 0) & 1)
                    memory[atom] = 2 * used + 1
                    verdict = self._verdict_of_count(test, used, used + left)
                if verdict is not None:
                    residual = self.residuals.given(residual, atom, verdict)
        return self._state(residual, placed, memory)

    def close(self, state: State, points_of: dict[int, int]) -> State:
        """Leave the open cluster: a point that is not yet placed will use a later one."""
        residual = state.residual
        memory = {atom: value & ~1 for atom, value in state.memory}
        for atom, value in memory.items():
            if atom in self.residuals.live[residual]:
                left = (points_of[atom] & ~state.placed).bit_count()
                verdict = self._verdict_of_count(
                    self.tests[atom], value // 2 + 1, value // 2 + left
                )
                if verdict is not None:
                    residual = self.residuals.given(residual, atom, verdict)
        return self._state(residual, state.placed, memory)

    def _after_point(
        self, residual: int, memory: dict[int, int], left: Sequence[tuple[int, int]], cluster: int
    ) -> State:
        for atom, to_come in left:
            if atom in self.residuals.live[residual]:
                if (test := self.tests[atom]).within:
                    verdict = self._inside(test, cluster, to_come)
                else:
                    memory[atom] = memory.get(atom, 0) | 1 << cluster
                    used = memory[atom].bit_count()
                    verdict = self._verdict_of_count(test, used, used + to_come)
                if verdict is not None:
                    residual = self.residuals.given(residual, atom, verdict)
        return self._state(residual, 0, memory)

    def _inside(self, test: Test, cluster: int, left: int) -> bool | None:
        if not test.within >> cluster & 1:
            return False
        return None if left else True

    def _verdict_of_count(self, test: Test, least: int, most: int) -> bool | None:
        """The atom's value, if every number of clusters from `least` to `most` gives the same."""
        most = min(most, self.k, len(test.slots))
        if least > test.high or most < test.low:
            return False
        return True if test.low <= least and most <= test.high else None

    def _state(self, residual: int, placed: int, memory: dict[int, int]) -> State:
        live = self.residuals.live[residual]
        return State(residual, placed, tuple(sorted(i for i in memory.items() if i[0] in live)))
