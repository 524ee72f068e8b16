"""The inner loops of packing: choices at given prices, and exchanges between two clusters.

They have loops where NumPy has functions, since Numba takes seconds to compile each of those.
"""

from typing import NamedTuple

import numpy as np

from dclk_compiler.solving.problem import Flags, Floats, Ints
from dclk_runtime.backends.numba_support import kernel, uncounted

_NOBODY = -1  # as one side of an exchange, which is then a plain move
_LISTED = 16  # of a cluster's variables, by each of two measures, that may go to another
_EDGE = 1e-9  # the share of the sums involved that an exchange must save, to be beyond rounding


class Board(NamedTuple):
    """A packing in progress. A knapsack's arrays are (k, bounds)."""

    costs: Floats  # (variables, k), with the fines for sharing a cluster with a partner
    labels: Ints
    # As in `Knapsacks`:
    starts: Ints
    bounds: Ints
    terms: Ints
    limits: Ints
    loads: Ints
    prices: Floats  # for a unit of load
    penalties: Floats  # for a unit beyond the limit
    # Variable v's partners, and the fines for sharing their clusters, are from links[v] on.
    links: Ints
    partners: Ints
    fines: Floats
    # Each cluster's variables, as a list that is linked both ways. Node `variables + j` heads it.
    after: Ints
    before: Ints
    near: Flags  # (k, k), symmetric: the pairs of clusters that may exchange variables
    stale: Flags  # (k,): the clusters that have changed since their exchanges were tried
    net: Ints  # (bounds,): scratch, which is all zero between uses


@kernel
def choose_at_prices(
    costs: Floats,
    starts: Ints,
    bounds: Ints,
    terms: Ints,
    prices: Floats,
    labels: Ints,
    loads: Ints,
) -> float:
    """Write each variable's cheapest cluster, and add up the loads. Returns what all pay.

    `prices` is (bounds, k).
    """
    k = costs.shape[1]
    priced = np.empty(k)
    paid = 0.0
    for variable in range(len(costs)):
        for j in range(k):
            priced[j] = costs[variable, j]
        for entry in range(starts[variable], starts[variable + 1]):
            term = float(terms[entry])
            bound = bounds[entry]
            for j in range(k):
                priced[j] += term * prices[bound, j]
        best = 0
        least = priced[0]
        for j in range(1, k):
            if priced[j] < least:
                best = j
                least = priced[j]
        labels[variable] = best
        paid += least
        for entry in range(starts[variable], starts[variable + 1]):
            loads[best, bounds[entry]] += terms[entry]
    return paid


@kernel
def descend(board: Board, most_steps: int) -> int:
    """Exchange variables between stale and near clusters while that pays. Returns the steps."""
    listed = np.empty((2, 2 * _LISTED + 1), np.int64)
    floors = np.empty(listed.shape)
    ranks = np.empty((2, _LISTED))
    ranked = np.empty(ranks.shape, np.int64)
    return _descend(board, most_steps, listed, floors, ranks, ranked)


@uncounted
def _descend(
    board: Board, most_steps: int, listed: Ints, floors: Floats, ranks: Floats, ranked: Ints
) -> int:
    k = len(board.stale)
    steps = 0
    goes_on = True
    while goes_on:
        goes_on = False
        for a in range(k):
            if not board.stale[a]:
                continue
            if steps >= most_steps:
                return steps
            board.stale[a] = False
            steps += k // 4
            for b in range(k):
                if b == a or not board.near[a, b] or (board.stale[b] and b > a):
                    continue
                lowest_a, seen_a = _lowest_floor(board, a, b)
                lowest_b, seen_b = _lowest_floor(board, b, a)
                steps += seen_a + seen_b
                if lowest_a + lowest_b >= 0:
                    continue
                n_a = _shortlist(board, a, b, -lowest_b, listed[0], floors[0], ranks, ranked)
                n_b = _shortlist(board, b, a, -lowest_a, listed[1], floors[1], ranks, ranked)
                steps += 2 * (seen_a + seen_b)
                moved = True
                while moved:
                    moved, tried = _exchange_best(board, a, b, listed, floors, n_a, n_b)
                    steps += tried
                    goes_on |= moved
    return steps


@uncounted
def _floor(board: Board, variable: int, source: int, target: int) -> float:
    """No more than the variable's move adds, alone or as its part of an exchange."""
    floor = board.costs[variable, target] - board.costs[variable, source]
    for entry in range(board.starts[variable], board.starts[variable + 1]):
        bound = board.bounds[entry]
        if board.loads[source, bound] > board.limits[source, bound]:
            floor -= board.terms[entry] * board.penalties[source, bound]
        if board.loads[target, bound] > board.limits[target, bound]:
            floor += board.terms[entry] * board.penalties[target, bound]
    for link in range(board.links[variable], board.links[variable + 1]):
        if board.labels[board.partners[link]] == target and board.fines[link] > 0:
            floor -= board.fines[link]  # the partner may be the one that leaves
    return float(floor)


@uncounted
def _lowest_floor(board: Board, source: int, target: int) -> tuple[float, int]:
    """Among the source's variables and nobody; and the steps that this took."""
    lowest = 0.0
    steps = 1
    variable = board.after[len(board.labels) + source]
    while variable < len(board.labels):
        lowest = min(lowest, _floor(board, variable, source, target))
        steps += 1 + board.starts[variable + 1] - board.starts[variable]
        variable = board.after[variable]
    return lowest, steps


@uncounted
def _shortlist(
    board: Board,
    source: int,
    target: int,
    ceiling: float,
    listed: Ints,
    floors: Floats,
    ranks: Floats,
    ranked: Ints,
) -> int:
    """List nobody, the variables on the border at the prices, and those that might gain most."""
    count = 0
    variable = board.after[len(board.labels) + source]
    while variable < len(board.labels):
        floor = _floor(board, variable, source, target)
        if floor < ceiling:
            regret = board.costs[variable, target] - board.costs[variable, source]
            for entry in range(board.starts[variable], board.starts[variable + 1]):
                bound = board.bounds[entry]
                rise = board.prices[target, bound] - board.prices[source, bound]
                regret += board.terms[entry] * rise
            for measure in range(2):
                _rank(ranks, ranked, measure, count, floor if measure else regret, variable)
            count += 1
        variable = board.after[variable]

    listed[0] = _NOBODY
    floors[0] = 0.0
    length = 1
    for place in range(min(count, _LISTED)):
        for measure in range(2):
            candidate = ranked[measure, place]
            is_new = True
            for earlier in range(1, length):
                is_new &= listed[earlier] != candidate
            if is_new:
                listed[length] = candidate
                floors[length] = _floor(board, candidate, source, target)
                length += 1
    return length


@uncounted
def _rank(ranks: Floats, ranked: Ints, row: int, count: int, rank: float, variable: int) -> None:
    """Insert it among the lowest of the `count` that came before."""
    place = min(count, _LISTED)
    while place > 0 and ranks[row, place - 1] > rank:
        if place < _LISTED:
            ranks[row, place] = ranks[row, place - 1]
            ranked[row, place] = ranked[row, place - 1]
        place -= 1
    if place < _LISTED:
        ranks[row, place] = rank
        ranked[row, place] = variable


@uncounted
def _exchange_best(
    board: Board, a: int, b: int, listed: Ints, floors: Floats, n_a: int, n_b: int
) -> tuple[bool, int]:
    """Whether an exchange among those listed paid, and the steps. Who moves leaves the lists."""
    best = 0.0
    best_a = 0
    best_b = 0
    steps = n_a * n_b // 2
    for from_a in range(n_a):
        for from_b in range(n_b):
            if floors[0, from_a] + floors[1, from_b] < best:
                change, taken = _change(board, a, b, listed[0, from_a], listed[1, from_b])
                steps += taken
                if change < best:
                    best = change
                    best_a = from_a
                    best_b = from_b
    if best_a:
        _move(board, listed[0, best_a], b)
        floors[0, best_a] = np.inf
    if best_b:
        _move(board, listed[1, best_b], a)
        floors[1, best_b] = np.inf
    return best < 0, steps


@uncounted
def _change(board: Board, a: int, b: int, from_a: int, from_b: int) -> tuple[float, int]:
    """What the exchange adds to the costs and the penalties, and the steps that this took."""
    change = 0.0
    involved = 0.0
    steps = 2
    for variable, source, target, sign in ((from_a, a, b, 1), (from_b, b, a, -1)):
        if variable != _NOBODY:
            change += board.costs[variable, target] - board.costs[variable, source]
            involved += abs(board.costs[variable, source])
            for entry in range(board.starts[variable], board.starts[variable + 1]):
                board.net[board.bounds[entry]] += sign * board.terms[entry]
                steps += 2
    for variable in (from_a, from_b):
        if variable != _NOBODY:
            for entry in range(board.starts[variable], board.starts[variable + 1]):
                bound = board.bounds[entry]
                for cluster, added in ((a, -board.net[bound]), (b, board.net[bound])):
                    excess = board.loads[cluster, bound] - board.limits[cluster, bound]
                    rise = max(excess + added, 0) - max(excess, 0)
                    change += rise * board.penalties[cluster, bound]
                    involved += abs(rise) * board.penalties[cluster, bound]
                board.net[bound] = 0
    if from_a != _NOBODY:
        for link in range(board.links[from_a], board.links[from_a + 1]):
            if board.partners[link] == from_b:  # each was charged for meeting the other
                change -= 2 * board.fines[link]
                involved += abs(board.fines[link])
    return change + _EDGE * involved, steps


@uncounted
def _move(board: Board, variable: int, target: int) -> None:
    source = board.labels[variable]
    board.labels[variable] = target
    for entry in range(board.starts[variable], board.starts[variable + 1]):
        board.loads[source, board.bounds[entry]] -= board.terms[entry]
        board.loads[target, board.bounds[entry]] += board.terms[entry]
    for link in range(board.links[variable], board.links[variable + 1]):
        board.costs[board.partners[link], source] -= board.fines[link]
        board.costs[board.partners[link], target] += board.fines[link]
    board.stale[source] = True
    board.stale[target] = True

    board.after[board.before[variable]] = board.after[variable]
    board.before[board.after[variable]] = board.before[variable]
    _join(board.after, board.before, variable, len(board.labels) + target)


@kernel
def link_members(labels: Ints, movable: Ints, after: Ints, before: Ints) -> None:
    """Fill in a board's lists. A variable that is in none of them stays where it is."""
    for head in range(len(labels), len(after)):
        after[head] = head
        before[head] = head
    for variable in movable:
        _join(after, before, variable, len(labels) + labels[variable])


@uncounted
def _join(after: Ints, before: Ints, variable: int, head: int) -> None:
    after[variable] = head
    before[variable] = before[head]
    after[before[head]] = variable
    before[head] = variable
