"""The cheapest labels under bounds on the clusters' sizes, by successive shortest paths.

Each cluster has a price, and each row takes the cluster that is cheapest with it. Rows then pass
from overfull clusters to others along shortest paths, in a graph with a node for each cluster and
one more, the *pool*, which lends room within the bounds. The prices of one step of k-means nearly
suit the next, so few rows have to move. The decoder's linear program takes sets that overlap too,
but it is far too slow for the thousands of steps of a search.
"""

import math

import numpy as np

from dclk_compiler.solving.problem import Floats, Ints
from dclk_runtime.backends.numba_support import inner, kernel

_SAMPLING = 8  # rows for each that is drawn, where the prices are far off


def assign_within(costs: Floats, lows: Ints, highs: Ints, prices: Floats) -> Ints:
    """Labels for `costs`, (n, k). They miss the bounds only if no labels of finite cost meet them.

    `prices`, (k,), may start as anything, and are updated in place.
    """
    n, k = costs.shape
    block = math.isqrt(n * k)
    labels, quotas, surplus = _at_prices(costs, lows, highs, prices)
    # A sample's prices leave about `block` rows to move.
    if surplus.clip(0).sum() > 2 * block:
        sample = np.random.default_rng(0).integers(n, size=n // _SAMPLING)
        assign_within(costs[sample], lows // _SAMPLING, -(-highs // _SAMPLING), prices)
        labels, quotas, surplus = _at_prices(costs, lows, highs, prices)
    if not surplus.any():
        return labels

    # The cheapest move from each cluster to each other is kept for each block of rows, and for
    # all rows in the last table. So a row that leaves costs a pass over one block.
    gaps = np.full((math.ceil(n / block) + 1, k, k), np.inf)
    movers = np.full(gaps.shape, -1)
    potentials = np.append(prices, 0.0)
    _balance(costs, labels, lows, highs, quotas, surplus, potentials, gaps, movers, block)
    prices[:] = potentials[:k] - potentials[k]
    prices[(lows < quotas) & (quotas < highs)] = 0  # but for rounding, they are already
    return labels


def _at_prices(costs: Floats, lows: Ints, highs: Ints, prices: Floats) -> tuple[Ints, Ints, Ints]:
    """The rows' own choices, the size that each cluster should have, and each node's surplus."""
    labels = np.empty(len(costs), np.int64)
    counts = np.zeros(len(prices), np.int64)
    _take_cheapest(costs, prices, labels, counts)
    # A cluster that charges must be full, and one that pays must be at its least.
    quotas = np.where(prices > 0, highs, np.where(prices < 0, lows, counts.clip(lows, highs)))
    return labels, quotas, np.append(counts - quotas, quotas.sum() - len(costs))


@kernel
def _take_cheapest(costs: Floats, prices: Floats, labels: Ints, counts: Ints) -> None:
    for row in range(len(costs)):
        best = 0
        least = np.inf
        for cluster in range(len(prices)):
            cost = costs[row, cluster] + prices[cluster]
            if cost < least:
                best = cluster
                least = cost
        labels[row] = best
        counts[best] += 1


@kernel
def _balance(
    costs: Floats,
    labels: Ints,
    lows: Ints,
    highs: Ints,
    quotas: Ints,
    surplus: Ints,
    prices: Floats,
    gaps: Floats,
    movers: Ints,
    block: int,
) -> None:
    """Pass each node's surplus to nodes that lack rows, one row at a time."""
    pool = len(quotas)
    for row in range(len(costs)):
        _offer(costs, row, labels[row], gaps[row // block], movers[row // block])
    for source in range(pool):
        for target in range(pool):
            _find_cheapest_move(gaps, movers, source, target)

    previous = np.empty(pool + 1, np.int64)
    for start in range(pool + 1):
        while surplus[start] > 0:
            node = _shortest_path(start, gaps[-1], lows, highs, quotas, surplus, prices, previous)
            if node < 0:
                break
            surplus[start] -= 1
            surplus[node] += 1
            while node != start:
                source = previous[node]
                if node == pool:
                    quotas[source] += 1
                elif source == pool:
                    quotas[node] -= 1
                else:
                    _move(costs, labels, movers[-1, source, node], node, gaps, movers, block)
                node = source


@inner
def _shortest_path(
    start: int,
    gaps: Floats,
    lows: Ints,
    highs: Ints,
    quotas: Ints,
    surplus: Ints,
    prices: Floats,
    previous: Ints,
) -> int:
    """Dijkstra's search for a node that lacks rows, or -1. The prices rise to make it free."""
    pool = len(quotas)
    lengths = np.empty(pool + 1)
    settled = np.empty(pool + 1, np.bool_)
    for node in range(pool + 1):
        lengths[node] = np.inf
        settled[node] = False
    lengths[start] = 0.0
    node = start
    while surplus[node] >= 0:
        settled[node] = True
        nearest = -1
        least = np.inf
        for target in range(pool + 1):
            if settled[target]:
                continue
            if node == pool:
                gap = 0.0 if quotas[target] > lows[target] else np.inf
            elif target == pool:
                gap = 0.0 if quotas[node] < highs[node] else np.inf
            else:
                gap = gaps[node, target]
            length = lengths[node] + gap + prices[target] - prices[node]
            if length < lengths[target]:
                lengths[target] = length
                previous[target] = node
            if lengths[target] < least:
                nearest = target
                least = lengths[target]
        if nearest < 0:
            return -1
        node = nearest
    for passed in range(pool + 1):
        if settled[passed]:
            prices[passed] += lengths[node] - lengths[passed]
    return node


@inner
def _move(
    costs: Floats, labels: Ints, row: int, target: int, gaps: Floats, movers: Ints, block: int
) -> None:
    source = labels[row]
    labels[row] = target
    own = row // block
    _offer(costs, row, target, gaps[own], movers[own])
    _offer(costs, row, target, gaps[-1], movers[-1])

    for cluster in range(costs.shape[1]):
        gaps[own, source, cluster] = np.inf
    for other in range(own * block, min((own + 1) * block, len(costs))):
        if labels[other] == source:
            _offer(costs, other, source, gaps[own], movers[own])
    for cluster in range(costs.shape[1]):
        if movers[-1, source, cluster] == row:
            _find_cheapest_move(gaps, movers, source, cluster)


@inner
def _offer(costs: Floats, row: int, source: int, gaps: Floats, movers: Ints) -> None:
    """Enter the row's moves out of its cluster, wherever they are the cheapest so far."""
    present = costs[row, source]
    for target in range(costs.shape[1]):
        gap = costs[row, target] - present
        cheaper = gap < gaps[source, target]
        gaps[source, target] = gap if cheaper else gaps[source, target]
        movers[source, target] = row if cheaper else movers[source, target]


@inner
def _find_cheapest_move(gaps: Floats, movers: Ints, source: int, target: int) -> None:
    best = 0
    for block in range(1, len(gaps) - 1):
        if gaps[block, source, target] < gaps[best, source, target]:
            best = block
    gaps[-1, source, target] = gaps[best, source, target]
    movers[-1, source, target] = movers[best, source, target]
