"""Hands a problem to OR-Tools' CP-SAT."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from ortools.sat.python import cp_model

from dclk_compiler.solving.budget import Budget
from dclk_compiler.solving.problem import WIDE, Ints, Outcome, Problem, bundles, dealt, memberships
from dclk_runtime import formula as f

Literal = Any  # one of CP-SAT's Boolean variables, or its negation

_SECONDS_FOR_AN_ENTRY = 2e-5  # to build and presolve: one slot of a factor, in one cluster
_FINEST = 2**30  # costs become whole numbers of at least 1 / _FINEST
_LARGEST = 2**52  # for the whole objective


def search(problem: Problem, budget: Budget, hint: Ints | None = None) -> Outcome:
    allowed = np.isfinite(problem.costs)
    if not allowed.any(1).all():
        return Outcome(None, True)
    firsts, bundle_of, sizes = bundles(problem.costs, _kinds(problem))
    choices = allowed.sum(1)
    narrow = sum(choices[t.variables].sum() for t in problem.factors if t.width <= WIDE)
    work = _SECONDS_FOR_AN_ENTRY * float(narrow + choices[firsts].sum())
    if work >= budget.left:
        return Outcome(None, False)
    budget.spend(work)

    model = _Model(problem, firsts, bundle_of, sizes)
    if hint is not None:
        model.suggest(hint)
    solver = cp_model.CpSolver()
    solver.parameters.num_workers = 1  # so that a result repeats
    solver.parameters.max_time_in_seconds = budget.seconds
    solver.parameters.max_deterministic_time = max(budget.work, 0.0)
    solver.parameters.catch_sigint_signal = False
    if model.has_objective:
        solver.parameters.linearization_level = 2
    status = _interruptible(solver, model.model)
    budget.spend(solver.response_proto.deterministic_time)
    if status not in (cp_model.OPTIMAL, cp_model.FEASIBLE):
        return Outcome(None, status == cp_model.INFEASIBLE)
    counts = np.zeros((len(firsts), problem.k), np.int64)
    for bundle, row in enumerate(model.counts):
        for cluster, count in row.items():
            counts[bundle, cluster] = solver.value(count)
    return Outcome(dealt(counts, bundle_of), status == cp_model.OPTIMAL)


def _interruptible(solver: cp_model.CpSolver, model: cp_model.CpModel) -> Any:
    """CP-SAT's own handler would turn Ctrl-C into a search that merely ended early."""
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(solver.solve, model)
        try:
            return running.result()
        finally:
            if not running.done():
                solver.stop_search()


def _kinds(problem: Problem) -> Ints:
    """Variables that differ in no large atom, and are in no small one, can be counted together."""
    large, alone = [], np.zeros(len(problem), np.bool_)
    for table in problem.factors:
        for atom in f.atoms(table.formula):
            if isinstance(atom, f.Size) or len(atom.slots) > WIDE:
                large += list(table.variables[:, atom.slots])
            else:
                alone[table.variables[:, atom.slots]] = True
    return np.where(alone, -1 - np.arange(len(problem)), memberships(len(problem), large))


class _Model:
    """Its variables count each bundle's members in each cluster."""

    def __init__(self, problem: Problem, firsts: Ints, bundle_of: Ints, sizes: Ints) -> None:
        self.model = model = cp_model.CpModel()
        self.k, self.bundle_of, self.sizes = problem.k, bundle_of, sizes
        self.true = model.new_bool_var("")
        model.add_bool_or([self.true])
        self.counts: list[dict[int, Any]] = []
        self.present: list[dict[int, Literal]] = []  # whether the count is above 0
        self.pairs: dict[tuple[int, int], Literal] = {}
        terms: list[tuple[Any, float, int]] = []  # a variable, its cost, and its largest value
        for costs, size in zip(problem.costs[firsts], sizes.tolist(), strict=True):
            counts = self._add_bundle(np.flatnonzero(np.isfinite(costs)).tolist(), size)
            extras = costs - costs.min()
            terms += [(count, extras[j], size) for j, count in counts.items() if extras[j]]
        for table in problem.factors:
            for row, penalty in zip(bundle_of[table.variables], table.penalties, strict=True):
                if penalty == np.inf:
                    self._require(table.formula, row, self.true)
                else:
                    terms.append((excused := model.new_bool_var(""), penalty, 1))
                    self._require(table.formula, row, ~excused)
        self.has_objective = bool(terms)
        if terms:
            variables, costs, most = zip(*terms, strict=True)
            scale = min(_FINEST, _LARGEST / np.dot(costs, most))
            whole = [round(scale * cost) for cost in costs]
            model.minimize(cp_model.LinearExpr.weighted_sum(variables, whole))

    def suggest(self, labels: Ints) -> None:
        counts = np.zeros((len(self.counts), self.k), np.int64)
        np.add.at(counts, (self.bundle_of, labels), 1)
        for row, wanted in zip(self.counts, counts.tolist(), strict=True):
            for cluster, count in row.items() if len(row) > 1 else ():
                self.model.add_hint(count, wanted[cluster])

    def _add_bundle(self, clusters: list[int], size: int) -> dict[int, Any]:
        model = self.model
        counts: dict[int, Any]
        if len(clusters) == 1:
            counts, present = {clusters[0]: size}, {clusters[0]: self.true}
        elif size == 1:
            counts = present = {cluster: model.new_bool_var("") for cluster in clusters}
            model.add_exactly_one(counts.values())
        else:
            counts = {cluster: model.new_int_var(0, size, "") for cluster in clusters}
            model.add(sum(counts.values()) == size)
            present = {j: self._between(count, 1, size) for j, count in counts.items()}
        self.counts.append(counts)
        self.present.append(present)
        return counts

    def _require(self, formula: f.Formula, row: Ints, condition: Literal) -> None:
        """The formula holds on these bundles, if the condition does."""
        model, unless = self.model, [] if condition is self.true else [~condition]
        match formula:
            case f.Apart((a, b)) if not unless:
                first, second = self.present[row[a]], self.present[row[b]]
                for cluster in sorted(first.keys() & second.keys()):
                    model.add_bool_or([~first[cluster], ~second[cluster]])
            case f.Size(count):
                members, slots = np.unique(row, return_counts=True)
                times = (slots // self.sizes[members]).tolist()
                for j, (low, high) in enumerate(zip(*formula.bounds(self.k), strict=True)):
                    if low > 0 or high < count:
                        counts = [self.counts[member].get(j, 0) for member in members]
                        total = cp_model.LinearExpr.weighted_sum(counts, times)
                        bound = model.add_linear_constraint(total, low, high)
                        bound.only_enforce_if([condition] if unless else [])
            case _:
                model.add_bool_or([*unless, self._literal(formula, row)])

    def _literal(self, formula: f.Formula, row: Ints) -> Literal:
        """True just when the formula holds on these bundles."""
        match formula:
            case f.Together((a, b)):
                return self._same(int(row[a]), int(row[b]))
            case f.Apart((a, b)):
                return ~self._same(int(row[a]), int(row[b]))
            case f.Together() | f.Apart() | f.Span():
                used = self._used(row[list(formula.slots)], range(self.k))
                return self._between(sum(used), *f.span_of(formula))
            case f.In(slots, clusters):
                outside = sorted(set(range(self.k)).difference(clusters))
                return ~self._any(self._used(row[list(slots)], outside))
            case f.Not((operand,)):
                return ~self._literal(operand, row)
            case f.Or(operands):
                return self._any([self._literal(operand, row) for operand in operands])
            case f.And(operands):
                return ~self._any([~self._literal(operand, row) for operand in operands])
            case f.Iff((left, right)):
                a, b = self._literal(left, row), self._literal(right, row)
                return self._any([~self._any([a, b]), ~self._any([~a, ~b])])
        raise TypeError(f"`{formula.word}` is not part of a simplified formula")

    def _used(self, members: Ints, clusters: Iterable[int]) -> list[Literal]:
        rows = [self.present[member] for member in np.unique(members)]
        return [self._any([row[j] for row in rows if j in row]) for j in clusters]

    def _same(self, a: int, b: int) -> Literal:
        if a == b:
            return self.true
        if (key := (min(a, b), max(a, b))) not in self.pairs:
            self.pairs[key] = same = self.model.new_bool_var("")
            first, second, no = self.present[a], self.present[b], ~self.true
            for cluster in sorted(first.keys() | second.keys()):
                x, y = first.get(cluster, no), second.get(cluster, no)
                for clause in ([~x, ~y, same], [~x, y, ~same], [x, ~y, ~same]):
                    self.model.add_bool_or(clause)
        return self.pairs[key]

    def _any(self, literals: Sequence[Literal]) -> Literal:
        if len(literals) < 2:
            return literals[0] if literals else ~self.true
        result = self.model.new_bool_var("")
        self.model.add_bool_or([~result, *literals])
        self.model.add_bool_and([~literal for literal in literals]).only_enforce_if(~result)
        return result

    def _between(self, total: Any, low: int, high: int) -> Literal:
        result, domain = self.model.new_bool_var(""), cp_model.Domain(low, high)
        self.model.add_linear_expression_in_domain(total, domain).only_enforce_if(result)
        self.model.add_linear_expression_in_domain(total, domain.complement()).only_enforce_if(
            ~result
        )
        return result
