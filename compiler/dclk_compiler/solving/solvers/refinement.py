"""Gives the general solver the moves that are cheapest at some prices, and ever more of them."""

import numpy as np

from dclk_compiler.solving.budget import Budget
from dclk_compiler.solving.problem import Floats, Ints, Outcome, Problem
from dclk_compiler.solving.solvers.general import search

GAP = 1e-6  # labels this close to a lower bound are optimal

_NEIGHBOURHOOD = 1000  # moves that it gets at first


def refine(problem: Problem, priced: Floats, labels: Ints, floor: float, budget: Budget) -> Outcome:
    """`priced` is the costs with the prices. `labels` may violate anything. `floor` is a bound."""
    best = labels if problem.value(labels) < np.inf else None
    if problem.value(best) <= floor + GAP:
        return Outcome(best, True)
    regrets = priced - priced.min(1, keepdims=True)
    ordered = np.sort(regrets[regrets > 0])
    count = _NEIGHBOURHOOD
    while budget.left:
        reach = ordered[count] if count < len(ordered) else np.inf
        allowed = (regrets <= reach) | (np.arange(problem.k) == labels[:, None])
        found = search(problem.within(allowed), budget, labels)
        if (best := min(best, found.labels, key=problem.value)) is not None:
            labels = best
        if not found.proven:
            break
        if reach == np.inf or problem.value(best) <= floor + GAP:
            return Outcome(best, True)
        count *= 4
    return Outcome(best, False)
