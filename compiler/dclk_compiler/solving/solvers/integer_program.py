"""Stands in for CP-SAT where OR-Tools is broken: a descent, and SciPy's integer programming."""

import math
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, OptimizeResult, milp

from dclk_compiler.solving.budget import Budget
from dclk_compiler.solving.moves import descend
from dclk_compiler.solving.problem import Ints, Outcome, Problem
from dclk_compiler.solving.solvers.clauses import Bundles, Encoding

_WORK_FOR_AN_ENTRY = 3e-5  # to build the program and to solve its root
_WORK_IN_A_NODE = 1e-6  # for an entry
_WORK_IN_A_ROUND = 2e-8  # of a descent, for a slot in a cluster
_MOST_ROUNDS = 4000
_MOST_NODES = 2**30
# HiGHS counts no work at its root, so a clock ends a search that takes far more than its share.
_SECONDS_FOR_A_UNIT = 10.0
_FEWEST_SECONDS = 5.0
_GAP = 1e-6  # labels this close to a lower bound are optimal
_LARGEST_FACTOR = 1e5  # in a row. A scaled one is more lenient, and the labels are checked anyway.
_OPTIMAL, _INFEASIBLE = 0, 2


def search(problem: Problem, budget: Budget, hint: Ints | None = None) -> Outcome:
    floor = float(problem.costs.min(1).sum())
    labels = _find_feasible(problem, budget, problem.costs.argmin(1) if hint is None else hint)
    if problem.value(labels) <= floor + _GAP:
        return Outcome(labels, True)
    bundled = Bundles(problem)
    work = _WORK_FOR_AN_ENTRY * bundled.entries
    if work >= budget.left:
        return Outcome(labels, False)
    patience = max(_SECONDS_FOR_A_UNIT * budget.work, _FEWEST_SECONDS)
    budget.spend(work)

    model = _HighsModel()
    encoding = Encoding(problem, bundled, model)
    node = _WORK_IN_A_NODE * bundled.entries
    nodes = math.ceil(min(budget.work / node, _MOST_NODES))
    started = time.monotonic()
    result = model.minimise(encoding.objective, nodes, min(budget.seconds, patience))
    # What it has when our patience ends depends on the load, and so would not repeat.
    if result.x is None or time.monotonic() - started >= patience:
        if result.status != _INFEASIBLE:
            budget.spend(node * nodes)
        return Outcome(labels, labels is None and result.status == _INFEASIBLE)
    budget.spend(node * result.mip_node_count)
    # HiGHS rounds, so its labels and its proof are checked against the problem itself.
    labels = min(labels, encoding.labels(lambda term: round(result.x[term])), key=problem.value)
    reached = problem.value(labels) <= floor + result.mip_dual_bound + _GAP
    return Outcome(labels, result.status == _OPTIMAL and bool(reached))


def _find_feasible(problem: Problem, budget: Budget, start: Ints) -> Ints | None:
    """Labels that violate no hard factor. On a dense graph, HiGHS seldom finds any by itself."""
    work = 1e-4 + _WORK_IN_A_ROUND * problem.n_slots * problem.k
    labels = start
    rounds = 16
    while rounds <= _MOST_ROUNDS and rounds * work < budget.left / 2:
        budget.spend(rounds * work)
        labels = descend(problem, labels, rounds, budget)
        if problem.value(labels) < np.inf or problem.k ** min(len(problem), 64) < rounds**2:
            break
        rounds *= 4
    return labels if problem.value(labels) < np.inf else None


class _HighsModel:
    """`clauses.Model`, as rows of a matrix. A term is a column's number, and `~` negates it."""

    def __init__(self) -> None:
        self.ranges: list[tuple[int, int]] = []  # of the columns
        self.limits: list[tuple[float, float]] = []  # of the rows
        self.entries: list[tuple[int, int, float]] = []  # a row, a column and a factor

    def flag(self) -> int:
        return self.number(0, 1)

    def number(self, low: int, high: int) -> int:
        self.ranges.append((low, high))
        return len(self.ranges) - 1

    def require_any(self, literals: Sequence[int]) -> None:
        self._add_row(literals, [1] * len(literals), 1, np.inf)

    def require_all(self, literals: Sequence[int], condition: int) -> None:
        for literal in literals:
            self.require_any([~condition, literal])

    def require_one(self, flags: Sequence[int]) -> None:
        self._add_row(flags, [1] * len(flags), 1, 1)

    def require_sum(self, terms: Sequence[int], total: int) -> None:
        self._add_row(terms, [1] * len(terms), total, total)

    def require_at_most(
        self, terms: Sequence[int], times: Sequence[int], limit: int, condition: int | None
    ) -> None:
        if condition is not None:  # where it fails, the limit moves out of the sum's reach
            times = [*times, min(limit - self._most(terms, times), 0)]
            terms = [*terms, ~condition]
        scale = max(max(map(abs, times), default=0) / _LARGEST_FACTOR, 1)
        self._add_row(terms, [factor / scale for factor in times], -np.inf, limit / scale)

    def between(self, terms: Sequence[int], low: int, high: int) -> int:
        ones = [1] * len(terms)
        stretches = [(low, high), (0, low - 1), (high + 1, self._most(terms, ones))]
        flags = [self.number(0, int(first <= last)) for first, last in stretches]
        self.require_one(flags)
        self._add_row([*terms, *flags], [*ones, *(-first for first, _ in stretches)], 0, np.inf)
        self._add_row([*terms, *flags], [*ones, *(-last for _, last in stretches)], -np.inf, 0)
        return flags[0]

    def minimise(
        self, objective: Sequence[tuple[int, float, int]], nodes: int, seconds: float
    ) -> OptimizeResult:
        costs = np.zeros(len(self.ranges))
        for column, cost, _ in objective:
            costs[column] = cost
        entries = np.array(self.entries).T
        places = tuple(entries[:2].astype(np.int32))
        matrix = sparse.csc_array((entries[2], places), (len(self.limits), len(costs)))
        solve = partial(
            milp,
            costs,
            integrality=1,
            bounds=Bounds(*np.transpose(self.ranges)),
            constraints=LinearConstraint(matrix, *np.transpose(self.limits)),
            options={"node_limit": nodes, "time_limit": seconds, "mip_rel_gap": 0},
        )
        return _interruptible(solve)

    def _most(self, terms: Sequence[int], times: Sequence[int]) -> int:
        highs = (1 if term < 0 else self.ranges[term][1] for term in terms)
        return sum(high * max(factor, 0) for high, factor in zip(highs, times, strict=True))

    def _add_row(
        self, terms: Sequence[int], times: Sequence[float], low: float, high: float
    ) -> None:
        constant = 0.0
        for term, factor in zip(terms, times, strict=True):
            if term < 0:  # 1 minus the flag
                constant += factor
                self.entries.append((len(self.limits), ~term, -factor))
            else:
                self.entries.append((len(self.limits), term, factor))
        self.limits.append((low - constant, high - constant))


def _interruptible(solve: Callable[[], OptimizeResult]) -> OptimizeResult:
    """HiGHS cannot be stopped, so Ctrl-C leaves it to run out on a thread of its own."""
    future: Future[OptimizeResult] = Future()

    def run() -> None:
        try:
            future.set_result(solve())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name="dclk-highs", daemon=True).start()
    return future.result()
