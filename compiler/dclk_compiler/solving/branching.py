"""Wide factors are taken apart by cases, until what is left of them only confines variables.

`span(2)` on 10,000 points is too much for a general solver, but it is only a choice of 2 clusters.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import combinations
from math import comb

import numpy as np

from dclk_compiler.shapes.simplify import rewrite
from dclk_compiler.solving.budget import Budget
from dclk_compiler.solving.moves import is_existential
from dclk_compiler.solving.network import localise
from dclk_compiler.solving.problem import (
    WIDE,
    Factors,
    Floats,
    Outcome,
    Problem,
    Solver,
    memberships,
)
from dclk_runtime.circuits import formula as f

CasePicker = Callable[[Problem], tuple[int, int] | None]
Case = tuple[float, float, Problem]  # a lower bound, the penalties paid so far, and what is left

_MEDIUM = 6  # variables, above which a `span` is worth trying by cases
_MOST_CHOICES = 200_000  # of clusters
_MOST_HELD = 2**26  # costs, in all the cases that wait
_WORK_FOR_A_COST = 5e-8  # in one case


def next_wide(problem: Problem) -> tuple[int, int] | None:
    """The table and row of a factor to take apart, if there is one."""
    for number, table in enumerate(problem.factors):
        if table.width <= WIDE:
            continue
        if len(soft := np.flatnonzero(np.isfinite(table.penalties))):
            return number, int(soft[0])
        formula = table.formula
        if isinstance(formula, f.Whole) or is_existential(formula, problem.k):
            continue
        if isinstance(formula, f.Together | f.Apart | f.Span):
            if comb(problem.k, f.span_of(formula)[1]) <= _MOST_CHOICES:
                return number, 0
        elif any(len(atom.slots) > WIDE for atom in f.atoms(formula)):
            return number, 0
    return None


def next_medium(problem: Problem) -> tuple[int, int] | None:
    """The same for a `span` that CP-SAT could also take."""
    for number, table in enumerate(problem.factors):
        span = table.formula
        k = problem.k
        if not isinstance(span, f.Span) or is_existential(span, k):
            continue
        if table.width > _MEDIUM and comb(k, span.high) <= _MOST_CHOICES:
            return number, 0
    return None


def by_cases(problem: Problem, budget: Budget, solve: Solver, pick: CasePicker) -> Outcome:
    """Branch and bound, depth first and the lowest bound first. A descent runs to its end."""
    best = None
    least = np.inf
    proven = True
    descending = True
    last_paid = 0.0
    stack: list[Iterator[Case]] = [iter([(-np.inf, 0.0, problem)])]
    while stack:
        bound, paid, case = next(stack[-1], (np.inf, 0.0, problem))
        if bound >= least - 1e-9:
            stack.pop()
            descending = False
            continue
        if not descending and not budget.left:
            if best is not None:
                return Outcome(best, False)
            # With no labels yet, the cases that give up one more factor still get a descent.
            proven = False
            descending = paid > last_paid
            if not descending:
                stack.pop()
                continue
        last_paid = paid
        budget.spend(1e-3 + _WORK_FOR_A_COST * problem.costs.size)
        if (picked := pick(case)) is not None:
            if len(stack) > max(_MOST_HELD // problem.costs.size, 8):
                stack = stack[1:]
                proven = False
            stack.append(_cases(case, *picked, paid, budget, solve))
            continue
        found = solve(case, budget.share(1 / 2))
        proven = proven and found.proven
        descending = False
        if (value := problem.value(found.labels)) < least:
            best = found.labels
            least = value
    return Outcome(best, proven)


def _cases(
    problem: Problem, number: int, row: int, paid: float, budget: Budget, solve: Solver
) -> Iterator[Case]:
    table = problem.factors[number]
    factor = table[[row]]
    formula = table.formula
    k = problem.k
    others = [*problem.factors[:number], table[np.arange(len(table)) != row]]
    others += problem.factors[number + 1 :]
    if np.isfinite(penalty := float(factor.penalties[0])):
        options = [([replace(factor, penalties=np.full(1, np.inf))], 0.0), ([], penalty)]
    elif isinstance(formula, f.Atom):
        yield from _confinements(problem.having(others), factor, paid)
        return
    else:
        options = [
            ([_restrict(factor, part) for part in parts], 0.0) for parts in _split(formula, k)
        ]
    # What an option costs alone bounds what it costs among the others.
    ranked = []
    for added, extra in options:
        alone = problem.having(added)
        found = solve(alone, budget.share(1 / 8))
        estimate = paid + extra + alone.value(found.labels)
        bound = estimate if found.proven else paid + extra + problem.costs.min(1).sum()
        ranked.append((bound, paid + extra, problem.having(added + others)))
    yield from sorted(ranked, key=lambda case: case[0])


def _split(formula: f.Formula, k: int) -> Iterator[list[f.Formula]]:
    """For each way that its widest atom can turn out, what must then hold."""
    atom = max(f.atoms(formula), key=lambda atom: len(atom.slots))
    assert not isinstance(atom, f.Whole)
    ways: list[tuple[f.Formula, bool]] = [(atom, True), (f.Not((atom,)), False)]
    if not isinstance(atom, f.In):
        low, high = f.span_of(atom)
        most = min(len(atom.slots), k)
        ranges = (low, high, True), (1, low - 1, False), (high + 1, most, False)
        ways = [(f.Span(atom.slots, a, b), verdict) for a, b, verdict in ranges if a <= b]
    for way, verdict in ways:
        rest = rewrite(formula, lambda other, v=verdict: v if other == atom else other)  # type: ignore[misc]
        if rest is not False:
            yield [way] if rest is True else [way, rest]


def _restrict(factor: Factors, formula: f.Formula) -> Factors:
    local, slots = localise(formula)
    return replace(factor, formula=local, variables=factor.variables[:, slots])


def _confinements(rest: Problem, factor: Factors, paid: float) -> Iterator[Case]:
    """Each set of clusters that an atom's variables could keep to, the cheapest first."""
    atom = factor.formula
    members = np.unique(factor.variables)
    k = rest.k
    if isinstance(atom, f.In):
        choices = np.array([atom.clusters])
    else:
        assert isinstance(atom, f.Together | f.Apart | f.Span)
        low, high = f.span_of(atom)
        choices = np.array(list(combinations(range(k), high)))
        if low > 1:
            rest = rest.having([*rest.factors, _restrict(factor, f.Span(atom.slots, low, k))])
    columns = rest.costs[members].T.copy()
    elsewhere = np.delete(rest.costs, members, axis=0).min(1).sum()
    chunks = np.array_split(choices, 1 + choices.size * len(members) // 2**22)
    bounds: Floats = np.concatenate([columns[chunk].min(1).sum(1) for chunk in chunks])
    for choice in np.argsort(bounds, kind="stable"):
        allowed = np.ones(rest.costs.shape, np.bool_)
        allowed[members] = np.isin(np.arange(k), choices[choice])
        yield paid + elsewhere + bounds[choice], paid, rest.within(allowed)


def prune_choices(problem: Problem) -> Problem:
    """With the same optimum, and few choices left to variables that only wide lower bounds name.

    Those need a few witnesses, and the cheapest variables for each cluster will do.
    """
    spare = [
        np.isinf(t.penalties) & (t.width > WIDE and is_existential(t.formula, problem.k))
        for t in problem.factors
    ]
    if not (tables := problem.where(spare).factors):
        return problem
    witnesses = sum(len(table) * getattr(table.formula, "low", 2) for table in tables)
    kinds = memberships(len(problem), (row for table in tables for row in table.variables))
    kinds[problem.touched([~flags for flags in spare])] = 0
    regrets = problem.costs - problem.costs.min(1, keepdims=True)
    allowed = (kinds == 0)[:, None] | (np.arange(problem.k) == regrets.argmin(1)[:, None])
    for kind in np.unique(kinds[kinds > 0]):
        members = np.flatnonzero(kinds == kind)
        cheapest = np.argsort(regrets[members], axis=0, kind="stable")[:witnesses]
        allowed[members[cheapest], np.arange(problem.k)] = True
    return problem.within(allowed)
