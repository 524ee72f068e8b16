"""A problem as clauses and linear bounds on whole numbers, which any general solver can take."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Generic, Protocol, Self, TypeVar

import numpy as np

from dclk_compiler.solving.problem import (
    WIDE,
    Ints,
    Problem,
    bundles,
    gathered,
    labels_from_counts,
    likenesses,
)
from dclk_runtime.circuits import formula as f
from dclk_runtime.circuits.sums import inequalities


class Negatable(Protocol):
    def __invert__(self) -> Self: ...


T = TypeVar("T", bound=Negatable)  # a solver's variable, or the negation of a Boolean one


class Model(Protocol[T]):
    """What a solver lets one say."""

    def flag(self) -> T: ...

    def number(self, low: int, high: int) -> T: ...

    def require_any(self, literals: Sequence[T]) -> None: ...

    def require_all(self, literals: Sequence[T], condition: T) -> None: ...

    def require_one(self, flags: Sequence[T]) -> None: ...

    def require_sum(self, terms: Sequence[T], total: int) -> None: ...

    def require_at_most(
        self, terms: Sequence[T], times: Sequence[int], limit: int, condition: T | None
    ) -> None: ...

    def between(self, terms: Sequence[T], low: int, high: int) -> T:
        """A flag that is true just when the sum lies within these bounds."""


class Bundles:
    """Variables that differ in no large atom, and are in no small one, are counted together."""

    def __init__(self, problem: Problem) -> None:
        traits: list[tuple[Ints, Ints]] = []
        alone = np.zeros(len(problem), np.bool_)
        for table in problem.factors:
            for atom in f.atoms(table.formula):
                if isinstance(atom, f.Whole) or len(atom.slots) > WIDE:
                    traits += _traits(atom, table.variables)
                else:
                    alone[table.variables[:, atom.slots]] = True
        kinds = np.where(alone, -1 - np.arange(len(problem)), likenesses(len(problem), traits))
        self.firsts, self.bundle_of, self.sizes = bundles(problem.costs, kinds)
        # The size of the encoding: an entry is a bundle, or a slot of a factor, in one cluster.
        choices = np.isfinite(problem.costs).sum(1)
        narrow = sum(choices[t.variables].sum() for t in problem.factors if t.width <= WIDE)
        self.entries = int(narrow + choices[self.firsts].sum())


def _traits(atom: f.Atom, table: Ints) -> Iterator[tuple[Ints, Ints]]:
    """All that the atom asks of its variables, on each row of the table."""
    for row in table:
        if isinstance(atom, f.Sum):
            yield from (gathered(row, inequality.terms) for inequality in inequalities(atom))
        else:
            sets = atom.sets if isinstance(atom, f.ApartSets) else [atom.slots]
            yield from (np.unique(row[list(slots)], return_counts=True) for slots in sets)


class Encoding(Generic[T]):
    """Writes the problem into `model`, whose variables count a bundle's members in a cluster."""

    def __init__(self, problem: Problem, bundled: Bundles, model: Model[T]) -> None:
        self.model = model
        self.k = problem.k
        self.bundle_of = bundled.bundle_of
        self.sizes = bundled.sizes
        self.true = model.flag()
        model.require_any([self.true])
        self.counts: list[dict[int, T]] = []
        self.present: list[dict[int, T]] = []  # whether the count is above 0
        self.pairs: dict[tuple[int, int], T] = {}
        # Each is a variable, its cost, and its largest value. Every row's least cost is left out.
        self.objective: list[tuple[T, float, int]] = []
        for costs, size in zip(problem.costs[bundled.firsts], self.sizes.tolist(), strict=True):
            counts = self._add_bundle(np.flatnonzero(np.isfinite(costs)).tolist(), size)
            extras = costs - costs.min()
            self.objective += [(count, extras[j], size) for j, count in counts.items() if extras[j]]
        for table in problem.factors:
            for row, penalty in zip(self.bundle_of[table.variables], table.penalties, strict=True):
                if penalty == np.inf:
                    self._require(table.formula, row, None)
                else:
                    excused = model.flag()
                    self.objective.append((excused, penalty, 1))
                    self._require(table.formula, row, ~excused)

    def labels(self, value_of: Callable[[T], int]) -> Ints:
        """Those of a solution."""
        counts = np.zeros((len(self.counts), self.k), np.int64)
        for bundle, row in enumerate(self.counts):
            for cluster, count in row.items():
                counts[bundle, cluster] = value_of(count)
        return labels_from_counts(counts, self.bundle_of)

    def values(self, labels: Ints) -> list[tuple[T, int]]:
        """The counts that are open, with their values under these labels."""
        counts = np.zeros((len(self.counts), self.k), np.int64)
        np.add.at(counts, (self.bundle_of, labels), 1)
        rows = zip(self.counts, counts.tolist(), strict=True)
        return [(row[j], wanted[j]) for row, wanted in rows if len(row) > 1 for j in row]

    def _add_bundle(self, clusters: list[int], size: int) -> dict[int, T]:
        model = self.model
        if len(clusters) == 1:
            counts = {clusters[0]: model.number(size, size)}
            present = {clusters[0]: self.true}
        elif size == 1:
            counts = {cluster: model.flag() for cluster in clusters}
            present = counts
            model.require_one(list(counts.values()))
        else:
            counts = {cluster: model.number(0, size) for cluster in clusters}
            model.require_sum(list(counts.values()), size)
            present = {j: model.between([count], 1, size) for j, count in counts.items()}
        self.counts.append(counts)
        self.present.append(present)
        return counts

    def _require(self, formula: f.Formula, row: Ints, condition: T | None) -> None:
        """The formula holds on these bundles, if any condition does."""
        match formula:
            case f.Apart((a, b)) if condition is None:
                first = self.present[row[a]]
                second = self.present[row[b]]
                for cluster in sorted(first.keys() & second.keys()):
                    self.model.require_any([~first[cluster], ~second[cluster]])
            case f.Sum():
                self._require_within_bounds(formula, row, condition)
            case f.ApartSets():
                uses = [self._usage_literals(row[slots], range(self.k)) for slots in formula.sets]
                for used in zip(*uses, strict=True):
                    self.model.require_at_most(used, [1] * len(used), 1, condition)
            case _:
                unless = [] if condition is None else [~condition]
                self.model.require_any([*unless, self._literal(formula, row)])

    def _require_within_bounds(self, formula: f.Sum, row: Ints, condition: T | None) -> None:
        for inequality in inequalities(formula):
            members, sums = gathered(row, inequality.terms)
            terms = sums // self.sizes[members]  # a bundle's variables have equal ones
            for j in range(self.k) if formula.cluster is None else [formula.cluster]:
                allowed = np.array([j in self.counts[member] for member in members])
                counts = [self.counts[member][j] for member in members[allowed]]
                factors = terms[allowed].tolist()
                self.model.require_at_most(counts, factors, inequality.limit, condition)

    def _literal(self, formula: f.Formula, row: Ints) -> T:
        """True just when the formula holds on these bundles."""
        match formula:
            case f.Together((a, b)):
                return self._same(int(row[a]), int(row[b]))
            case f.Apart((a, b)):
                return ~self._same(int(row[a]), int(row[b]))
            case f.Together() | f.Apart() | f.Span():
                used = self._usage_literals(row[list(formula.slots)], range(self.k))
                return self.model.between(used, *f.span_of(formula))
            case f.In(slots, clusters):
                outside = sorted(set(range(self.k)).difference(clusters))
                return ~self._any(self._usage_literals(row[list(slots)], outside))
            case f.Not((operand,)):
                return ~self._literal(operand, row)
            case f.Or(operands):
                return self._any([self._literal(operand, row) for operand in operands])
            case f.And(operands):
                return ~self._any([~self._literal(operand, row) for operand in operands])
            case f.Iff((left, right)):
                x = self._literal(left, row)
                y = self._literal(right, row)
                return self._any([~self._any([x, y]), ~self._any([~x, ~y])])
        raise TypeError(f"`{formula.word}` is not part of a simplified formula")

    def _usage_literals(self, members: Ints, clusters: Iterable[int]) -> list[T]:
        rows = [self.present[member] for member in np.unique(members)]
        return [self._any([row[j] for row in rows if j in row]) for j in clusters]

    def _same(self, a: int, b: int) -> T:
        if a == b:
            return self.true
        if (key := (min(a, b), max(a, b))) not in self.pairs:
            same = self.model.flag()
            self.pairs[key] = same
            first = self.present[a]
            second = self.present[b]
            no = ~self.true
            for cluster in sorted(first.keys() | second.keys()):
                x = first.get(cluster, no)
                y = second.get(cluster, no)
                for clause in ([~x, ~y, same], [~x, y, ~same], [x, ~y, ~same]):
                    self.model.require_any(clause)
        return self.pairs[key]

    def _any(self, literals: Sequence[T]) -> T:
        if len(literals) < 2:
            return literals[0] if literals else ~self.true
        result = self.model.flag()
        self.model.require_any([~result, *literals])
        self.model.require_all([~literal for literal in literals], ~result)
        return result
