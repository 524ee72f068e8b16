"""Hands a problem to OR-Tools' CP-SAT."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from ortools.sat.python import cp_model

from dclk_compiler.solving.budget import Budget
from dclk_compiler.solving.problem import Ints, Outcome, Problem
from dclk_compiler.solving.solvers.clauses import Bundles, Encoding

Operand = Any  # one of CP-SAT's variables, the negation of a Boolean one, or a whole number

_SECONDS_FOR_AN_ENTRY = 2e-5  # to build and presolve
_FINEST = 2**30  # costs become whole numbers of at least 1 / _FINEST
_LARGEST = 2**52  # for the whole objective


def search(problem: Problem, budget: Budget, hint: Ints | None = None) -> Outcome:
    bundled = Bundles(problem)
    work = _SECONDS_FOR_AN_ENTRY * bundled.entries
    if work >= budget.left:
        return Outcome(None, False)
    budget.spend(work)

    model = cp_model.CpModel()
    encoding = Encoding(problem, bundled, _CpSatModel(model))
    solver = cp_model.CpSolver()
    solver.parameters.num_workers = 1  # so that a result repeats
    solver.parameters.max_deterministic_time = max(budget.work, 0.0)
    solver.parameters.catch_sigint_signal = False
    if encoding.objective:
        variables, costs, most = zip(*encoding.objective, strict=True)
        scale = min(_FINEST, _LARGEST / np.dot(costs, most))
        whole = [round(scale * cost) for cost in costs]
        model.minimize(cp_model.LinearExpr.weighted_sum(variables, whole))
        solver.parameters.linearization_level = 2
    if hint is not None:
        for variable, value in encoding.values(hint):
            model.add_hint(variable, value)
    solver.parameters.max_time_in_seconds = budget.seconds
    status = _solve_interruptibly(solver, model)
    budget.spend(solver.response_proto.deterministic_time)
    if status not in (cp_model.OPTIMAL, cp_model.FEASIBLE):
        return Outcome(None, status == cp_model.INFEASIBLE)
    return Outcome(encoding.labels(solver.value), status == cp_model.OPTIMAL)


def _solve_interruptibly(
    solver: cp_model.CpSolver, model: cp_model.CpModel
) -> "cp_model.CpSolverStatus":
    """CP-SAT's own handler would turn Ctrl-C into a search that merely ended early."""
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(solver.solve, model)
        try:
            return running.result()
        finally:
            if not running.done():
                solver.stop_search()


class _CpSatModel:
    """`clauses.Model`, in CP-SAT's words."""

    def __init__(self, model: cp_model.CpModel) -> None:
        self.model = model

    def flag(self) -> Operand:
        return self.model.new_bool_var("")

    def number(self, low: int, high: int) -> Operand:
        return low if low == high else self.model.new_int_var(low, high, "")

    def require_any(self, literals: Sequence[Operand]) -> None:
        self.model.add_bool_or(literals)

    def require_all(self, literals: Sequence[Operand], condition: Operand) -> None:
        self.model.add_bool_and(literals).only_enforce_if(condition)

    def require_one(self, flags: Sequence[Operand]) -> None:
        self.model.add_exactly_one(flags)

    def require_sum(self, terms: Sequence[Operand], total: int) -> None:
        self.model.add_linear_constraint(cp_model.LinearExpr.sum(terms), total, total)

    def require_at_most(
        self, terms: Sequence[Operand], times: Sequence[int], limit: int, condition: Operand
    ) -> None:
        total = cp_model.LinearExpr.weighted_sum(terms, times)
        bound = self.model.add_linear_constraint(total, cp_model.INT_MIN, limit)
        bound.only_enforce_if([] if condition is None else [condition])

    def between(self, terms: Sequence[Operand], low: int, high: int) -> Operand:
        result = self.flag()
        inside = cp_model.Domain(low, high)
        for domain, condition in ((inside, result), (inside.complement(), ~result)):
            bound = self.model.add_linear_expression_in_domain(sum(terms), domain)
            bound.only_enforce_if(condition)
        return result
