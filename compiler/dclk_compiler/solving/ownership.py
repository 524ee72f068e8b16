"""`Apart` of large sets. Once each cluster has one set as its *owner*, it only confines variables.

A local search chooses the owners, and the general solver has the last word.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from dclk_compiler.solving.budget import Budget
from dclk_compiler.solving.packing.knapsacks import Bound, hard_bounds
from dclk_compiler.solving.problem import Flags, Floats, Ints, Outcome, Problem, Solver
from dclk_compiler.solving.solvers.refinement import refine
from dclk_runtime.circuits.formula import ApartSets

_SWAPS_TRIED = 8  # in one step: those that promise most
_MOST_STEPS = 200
_MOST_RESTARTS = 12
_RESTARTED_COSTS = 500_000  # in all the restarts


def solve_with_owners(problem: Problem, budget: Budget, solve: Solver) -> Outcome:
    """`solve` is for what has no hard `Apart` of sets."""
    rest = problem.where([~flags for flags in problem.hard(ApartSets)])
    free = solve(rest, budget.share(1 / 4))
    if free.labels is None or problem.value(free.labels) < np.inf:
        return free
    owners = Owners(problem)
    guides = [problem.costs]
    if rest.factors:  # these labels know what the other factors want
        spread = 1 + np.ptp(problem.costs[np.isfinite(problem.costs)])
        guides.append(problem.costs + spread * (np.arange(problem.k) != free.labels[:, None]))
    best = free.labels
    restarts = min(_RESTARTED_COSTS // problem.costs.size, _MOST_RESTARTS)
    for guide in guides:
        found = solve(rest.within(owners.allowed(guide, restarts)), budget.share(1 / 2)).labels
        best = best if found is None else min(best, found, key=problem.value)
    floor = rest.value(free.labels) if free.proven else -np.inf
    return refine(problem, problem.costs, best, floor, budget)


class Owners:
    """For the hard `Apart` of sets in one problem."""

    def __init__(self, problem: Problem) -> None:
        bounds = hard_bounds(problem)
        capacities = [each for each in bounds if each.terms.min() >= 0 and each.limits.max() > 0]
        self.separations = [
            (sets, np.array([_clusters_needed(members, capacities) for members in sets]))
            for sets in _each_separation(problem)
        ]

    def allowed(self, costs: Floats, restarts: int = 0) -> Flags:
        """(variables, k), under owners that suit these costs. It may leave a variable nothing."""
        allowed: Flags = np.isfinite(costs)
        barred = len(costs) * (1 + np.ptp(costs[allowed])) + costs[allowed].max()
        for sets, needs in self.separations:
            tables = [np.where(allowed[members], costs[members], barred) for members in sets]
            owners = _choose_owners(tables, needs, restarts)
            for number, members in enumerate(sets):
                allowed[members] &= owners == number
        return allowed


def _choose_owners(tables: Sequence[Floats], needs: Ints, restarts: int) -> Ints:
    """Each cluster's set, given the finite costs of each set's variables.

    A set gets the number of clusters that it `needs`, if there are enough for all.
    """
    from scipy.optimize import linear_sum_assignment

    k = tables[0].shape[1]
    needs = needs if needs.sum() <= k else np.ones_like(needs)
    start = np.full(k, -1)
    sets, clusters = linear_sum_assignment(np.array([table.sum(0) for table in tables]))
    start[clusters] = sets
    best = _descend(tables, needs, start)
    rng = np.random.default_rng(0)
    found = [best, *(_descend(tables, needs, rng.permutation(start)) for _ in range(restarts))]
    return min(found, key=lambda owners: _cost(tables, owners, range(len(tables))))


def _descend(tables: Sequence[Floats], needs: Ints, start: Ints) -> Ints:
    """From one cluster for each set. The others, -1 in `start`, go to those that gain most."""
    k = len(start)
    owners = start.copy()
    # What each set's cost would fall by with each cluster, and rise by without each of its own.
    gains = np.empty((len(tables), k))
    losses = np.zeros(k)

    def reckon(*numbers: int) -> None:
        for number in numbers:
            own = owners == number
            gains[number], losses[own] = _gains_and_losses(tables[number], own)

    reckon(*range(len(tables)))
    for _ in range(k - len(tables)):
        is_short = np.bincount(owners + 1, minlength=len(tables) + 1)[1:] < needs
        may_take = (is_short | ~is_short.any())[:, None] & (owners < 0)
        taker, cluster = divmod(int(np.where(may_take, gains, -1).argmax()), k)
        owners[cluster] = taker
        reckon(taker)
    for _ in range(_MOST_STEPS):
        if (better := _improve(tables, needs, owners, gains - losses)) is None:
            break
        changed = np.union1d(owners[better != owners], better[better != owners])
        owners[:] = better
        reckon(*changed.tolist())
    return owners


def _cost(tables: Sequence[Floats], owners: Ints, sets: Iterable[int]) -> float:
    return float(sum(tables[number][:, owners == number].min(1).sum() for number in sets))


def _gains_and_losses(costs: Floats, own: Flags) -> tuple[Floats, Floats]:
    """A set that loses its only cluster is taken to go to the best other one."""
    held = costs[:, own]
    least = held.min(1)
    gains = (least[:, None] - costs).clip(min=0).sum(0)
    if held.shape[1] == 1:
        return gains, np.array([costs.sum(0)[~own].min() - least.sum()])
    second = np.partition(held, 1, axis=1)[:, 1]
    return gains, np.bincount(held.argmin(1), second - least, held.shape[1]).astype(np.float64)


def _improve(tables: Sequence[Floats], needs: Ints, owners: Ints, savings: Floats) -> Ints | None:
    """Better owners, after one cluster changes hands or two swap. `savings` is (sets, k)."""
    k = len(owners)
    savings[owners, np.arange(k)] = -np.inf
    handed = np.where((np.bincount(owners) > needs)[owners], savings, -np.inf)
    if handed.max() > 1e-9:
        taker, cluster = divmod(int(handed.argmax()), k)
        return np.where(np.arange(k) == cluster, taker, owners)

    promises = np.where(np.tri(k, dtype=np.bool_), -np.inf, savings[owners] + savings[owners].T)
    for place in np.argsort(-promises, axis=None)[:_SWAPS_TRIED]:
        pair = np.array(divmod(place, k))
        swapped = owners.copy()
        swapped[pair] = owners[pair[::-1]]
        if _cost(tables, swapped, owners[pair]) < _cost(tables, owners, owners[pair]) - 1e-9:
            return swapped
    return None


def _each_separation(problem: Problem) -> Iterator[list[Ints]]:
    for table in problem.where(problem.hard(ApartSets)).factors:
        assert isinstance(table.formula, ApartSets)
        for row in table.variables:
            yield [np.unique(row[slots.start : slots.stop]) for slots in table.formula.sets]


def _clusters_needed(members: Ints, capacities: list[Bound]) -> int:
    needed = 1
    for variables, terms, limits in capacities:
        load = int(terms[np.isin(variables, members)].sum())
        needed = max(needed, -(-load // int(limits.max())))
    return needed
