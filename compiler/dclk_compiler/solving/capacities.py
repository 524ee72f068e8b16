"""Size bounds beside other factors. Prices stand in for the bounds while the others are solved."""

from dataclasses import replace

import numpy as np

from dclk_compiler.solving.budget import Budget
from dclk_compiler.solving.moves import independent, move_costs
from dclk_compiler.solving.problem import Factors, Floats, Ints, Outcome, Problem, Solver
from dclk_compiler.solving.solvers.refinement import GAP, refine
from dclk_compiler.solving.solvers.transport import SizeBounds, transport

_ROUNDS = 3
_WORK_FOR_A_COST = 3e-7  # in one round


def solve_with_sizes(
    problem: Problem, sizes: list[Factors], rest: Problem, budget: Budget, solve: Solver
) -> Outcome:
    """`problem` is `rest` with the hard `sizes`, and `solve` is for what has none of those."""
    any_will_do = bool(rest.factors) and not budget.left
    free = solve(rest, budget.share(1 / 4))
    if free.labels is None or problem.value(free.labels) < np.inf:
        return free
    bounds = SizeBounds.of(sizes, len(problem), problem.k)
    labels, prices = transport(problem.costs, bounds)
    if problem.having(sizes).value(labels) == np.inf and bounds.rule_out(problem.costs):
        return Outcome(None, True)
    best = None
    floor = rest.value(free.labels) if free.proven else -np.inf
    for number in range(_ROUNDS + 1):
        budget.spend(_WORK_FOR_A_COST * problem.costs.size)
        priced = replace(rest, costs=rest.costs + bounds.charges(prices))
        if (found := solve(priced, budget.share(1 / 4))).labels is None:
            return Outcome(best, False)
        start = found.labels
        if found.proven:  # no labels within the bounds can cost less
            floor = max(floor, priced.value(start) - bounds.refund(prices))
        best = min(best, labels, start, key=problem.value)
        if problem.value(best) <= floor + GAP or number == (_ROUNDS if rest.factors else 1):
            break
        labels, prices = _repair(problem, rest, bounds, start, prices)
        if any_will_do and problem.value(labels) < np.inf:
            return Outcome(labels, False)
    if best is None:  # linked rows make sizes a packing, which no linear program solves
        from dclk_compiler.solving.packing.sums import pack, packer_for

        best = pack(problem, packer_for(problem), start, budget.share(1 / 2))
    return refine(problem, priced.costs, best, floor, budget)


def _repair(
    problem: Problem, rest: Problem, bounds: SizeBounds, labels: Ints, prices: Floats
) -> tuple[Ints, Floats]:
    """Bring the labels within the bounds by moving variables that share no other factor."""
    clusters = np.arange(problem.k)
    everyone = np.arange(len(problem))
    costs = move_costs(rest, labels)
    costs[costs - costs[everyone, labels, None] > problem.dire / 2] = np.inf
    others = np.where(clusters == labels[:, None], np.inf, costs + bounds.charges(prices))
    regrets = others.min(1) - (costs + bounds.charges(prices))[everyone, labels]
    movable = independent(list(rest.factors), -regrets, np.isfinite(regrets), 4)
    costs[~movable[:, None] & (clusters != labels[:, None])] = np.inf
    labels, prices = transport(costs, bounds, prices)
    if problem.value(labels) == np.inf:  # a merged variable was split; single points make up
        merged = bounds.members.max(axis=1).toarray().ravel() > 1
        costs[merged[:, None] & (clusters != labels[:, None])] = np.inf
        labels = transport(costs, bounds, prices)[0]
    return labels, prices
