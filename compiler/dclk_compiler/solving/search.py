"""Chooses a method for each connected part of a problem."""

from dataclasses import replace

import numpy as np

from dclk_compiler.solving.branching import by_cases, next_medium, next_wide, prune_choices
from dclk_compiler.solving.budget import Budget
from dclk_compiler.solving.moves import descend
from dclk_compiler.solving.ownership import solve_with_owners
from dclk_compiler.solving.problem import Flags, Ints, Outcome, Problem
from dclk_compiler.solving.solvers.elimination import eliminate
from dclk_compiler.solving.solvers.general import search
from dclk_runtime.circuits.formula import ApartSets, Size, Span, Sum

_SMALL_SUM = 8  # points in a sum that is treated like any other factor
_FEW_SPANS = 3  # whose cases are each worth a linear program
_LAZY_ROUNDS = 25
_DESCENT_ENTRIES = 5e7  # slots x clusters x rounds


def troubled(problem: Problem, labels: Ints) -> Flags:
    """The variables that cannot simply keep these labels."""
    return problem.touched(problem.broken(labels)) | np.isinf(problem.costs).all(1)


def solve(problem: Problem, budget: Budget) -> Outcome:
    """Labels of least value, as far as the budget goes. Exact methods run whatever it is."""
    labels = problem.costs.argmin(1)
    proven = True
    for variables, part, last in problem.parts(troubled(problem, labels)):
        found = solve_connected(part, budget if last else budget.share(1 / 2))
        if found.labels is None:
            return found
        labels[variables] = found.labels
        proven = proven and found.proven
    return Outcome(labels, proven)


def solve_connected(problem: Problem, budget: Budget) -> Outcome:
    if np.isinf(problem.costs).all(1).any():
        return Outcome(None, True)
    if (exact := eliminate(problem)) is not None:
        return exact
    if any(flags.any() for flags in problem.hard(ApartSets)):
        return solve_with_owners(problem, budget, solve)
    spans = sum(len(t) for t in problem.factors if isinstance(t.formula, Span))
    if spans > _FEW_SPANS and any(flags.any() for flags in _large_sums(problem)):
        # Prices take the spans apart. Their cases may still find labels where prices do not.
        found = _without_cases(problem, budget.share(1 / 2))
        if found.labels is not None or found.proven:
            return found
    if next_wide(problem) is not None:
        return by_cases(problem, budget, solve, next_wide)
    if next_medium(problem) is None:
        return _without_cases(problem, budget)
    if (first := by_cases(problem, budget.share(1 / 3), solve, next_medium)).proven:
        return first
    if first.labels is not None and not budget.left:
        return first
    second = _without_cases(problem, budget)
    return Outcome(min(second.labels, first.labels, key=problem.value), second.proven)


def _large_sums(problem: Problem) -> list[Flags]:
    return [
        np.isinf(table.penalties) & (isinstance(table.formula, Sum) and table.width > _SMALL_SUM)
        for table in problem.factors
    ]


def _without_cases(problem: Problem, budget: Budget) -> Outcome:
    large = _large_sums(problem)
    sizes = problem.where(large).factors
    if not all(isinstance(table.formula, Size) for table in sizes):
        from dclk_compiler.solving.packing.sums import solve_with_sums

        return solve_with_sums(problem, budget, solve)
    if sizes:
        from dclk_compiler.solving.capacities import solve_with_sizes

        rest = problem.where([~flags for flags in large])
        return solve_with_sizes(problem, list(sizes), rest, budget, solve)
    return _solve_dense(problem, budget)


def satisfy(problem: Problem, budget: Budget, hint: Ints | None = None) -> Outcome:
    """Any labels under which the hard factors hold."""
    hard = problem.where([np.isinf(table.penalties) for table in problem.factors])
    free = replace(hard, costs=np.where(np.isinf(problem.costs), np.inf, 0.0))
    return eliminate(free) or search(free, budget, hint)


def improved(problem: Problem, labels: Ints, budget: Budget, most_rounds: int = 200) -> Ints:
    rounds = int(_DESCENT_ENTRIES / max(problem.n_slots * problem.k, 1))
    return descend(problem, labels, min(max(rounds, 20), most_rounds), budget)


def _solve_dense(problem: Problem, budget: Budget) -> Outcome:
    labels, proven = _solve_lazily(problem, budget.share(1 / 2))
    if labels is None or proven:
        return Outcome(labels, proven)
    labels = improved(problem, labels, budget)
    if problem.value(labels) == np.inf:
        if (found := satisfy(problem, budget.reserve or budget, labels)).labels is None:
            return found
        labels = improved(problem, found.labels, budget)
    found = search(prune_choices(problem), budget, labels)
    return Outcome(min(found.labels, labels, key=problem.value), found.proven)


def _solve_lazily(problem: Problem, budget: Budget) -> Outcome:
    """Solve with just the factors that were ever violated, which fall into much smaller parts.

    Labels that are best for those, and violate no other, are best for all. Unproven labels are
    only a start, and may violate anything.
    """
    labels = problem.costs.argmin(1)
    active = [np.zeros(len(table), np.bool_) for table in problem.factors]
    for _ in range(_LAZY_ROUNDS):
        new = [bad & ~old for bad, old in zip(problem.broken(labels), active, strict=True)]
        if not any(flags.any() for flags in new):
            return Outcome(labels, True)
        active = [old | flags for old, flags in zip(active, new, strict=True)]
        for variables, part, _ in problem.where(active).parts(problem.touched(new)):
            found = eliminate(part) or search(prune_choices(part), budget, labels[variables])
            if found.labels is None and found.proven:
                return found
            labels[variables] = labels[variables] if found.labels is None else found.labels
            if not found.proven:
                return Outcome(labels, False)
    return Outcome(labels, False)
