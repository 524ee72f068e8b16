"""Hard sums of any values, beside other factors."""

from dataclasses import replace

import numpy as np

from dclk_compiler.solving.budget import Budget
from dclk_compiler.solving.moves import independent, move_costs
from dclk_compiler.solving.packing.knapsacks import Knapsacks, hard_bounds
from dclk_compiler.solving.packing.packer import Effort, Links, Packer, is_pair
from dclk_compiler.solving.problem import Ints, Outcome, Problem, Solver
from dclk_compiler.solving.solvers.refinement import refine
from dclk_runtime.circuits.formula import Sum

_EFFORT = Effort(tries=2000, patience=200, choices=20, rise=1.4)
_TURNS = 8  # with other variables held still for the other factors' sake


def solve_with_sums(problem: Problem, budget: Budget, solve: Solver) -> Outcome:
    """`solve` is for what has no hard sum."""
    rest = problem.where([~flags for flags in problem.hard(Sum)])
    free = solve(rest, budget.share(1 / 8))
    if free.labels is None or problem.value(free.labels) < np.inf:
        return free
    if any(bound.lacks_room for bound in hard_bounds(problem)):
        return Outcome(None, True)
    packer = packer_for(problem)
    floor = packer.set_prices(problem.costs, budget)
    costliest = problem.costs.max(1, where=np.isfinite(problem.costs), initial=-np.inf).sum()
    if floor > costliest + 1e-3 * (1 + abs(costliest)):
        return Outcome(None, True)
    priced = replace(rest, costs=rest.costs + packer.knapsacks.charges(packer.prices))
    start = free.labels
    if not all(map(is_pair, rest.factors)):
        found = solve(priced, budget.share(1 / 8)).labels
        start = start if found is None else found
    labels = pack(problem, packer, start, budget.share(2 / 3))
    floor = max(floor, rest.value(free.labels) if free.proven else -np.inf)
    return refine(problem, priced.costs, labels, floor, budget)


def packer_for(problem: Problem) -> Packer:
    """For its hard sums, of which it has some, and its pairs."""
    links = Links.of(list(filter(is_pair, problem.factors)))
    return Packer(Knapsacks.of(hard_bounds(problem), len(problem)), links)


def pack(problem: Problem, packer: Packer, start: Ints, budget: Budget) -> Ints:
    """The best labels found, or the nearest to holding. `start` meets the other hard factors.

    The packer knows only sums and pairs. So of each other factor, one variable at a time may move.
    """
    rest = problem.where([~flags for flags in problem.hard(Sum)])
    others = rest.having(table for table in rest.factors if not is_pair(table))
    if not others.factors:
        return packer.pack(problem.costs, _EFFORT, budget).labels
    rng = np.random.default_rng(0)
    everyone = np.ones(len(problem), np.bool_)
    labels = start
    best = start
    least = (np.inf, np.inf)
    for turn in range(_TURNS):
        costs = move_costs(others, labels)
        movable = independent(list(others.factors), rng.random(len(labels)), everyone, 4)
        stays = np.arange(problem.k) == labels[:, None]
        costs[~movable[:, None] & ~stays] = np.inf
        labels, excess, _ = packer.pack(costs, _EFFORT, budget.share(1 / (_TURNS - turn)))
        if (mark := (excess, rest.value(labels))) < least:
            best = labels
            least = mark
        if not (budget.reserve or budget if least[0] else budget).left:
            break
    return best
