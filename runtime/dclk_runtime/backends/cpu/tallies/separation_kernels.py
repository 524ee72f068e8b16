"""The probability that a cluster holds points of at most one set.

With e^-L for the chance that a set has no point there, it is e^-sum(L) (1 + sum(e^L - 1)). The
largest L is taken out of both factors, so that nothing overflows or cancels.
"""

import math

import numpy as np

from dclk_runtime.backends.cpu.tallies.log_odds import (
    Rows,
    add_exactly,
    add_gradient,
    empty_rows,
    log_outside,
    pull_of,
    read_rows,
)
from dclk_runtime.backends.numba_support import Floats, Ints, inner, kernel


@kernel
def run_separations(
    table: Ints,
    starts: Ints,
    logs: Floats,
    doubts: Floats,
    scales: Floats,
    log_scores: Floats,
    summed: Floats,
) -> None:
    """As `run_tallies`, for sets that start at these slots. The last start is the end."""
    heads, _, k = logs.shape
    n = table.shape[1]
    rows = empty_rows(n, k)
    slopes = np.empty((k, n if summed.size else 0))
    for head in range(heads):
        for item, points in enumerate(table):
            read_rows(logs[head], points, rows)
            log_score = 0.0
            for j in range(k):
                log_score += _one_cluster(rows, j, starts, slopes[j])
            log_scores[head, item] = log_score
            if summed.size:
                pull = pull_of(scales[head, item], doubts[item], log_score)
                add_gradient(logs[head], points, rows, slopes, pull, summed[head])


@inner
def _one_cluster(rows: Rows, cluster: int, starts: Ints, slopes: Floats) -> float:
    n_sets = len(starts) - 1
    costs = np.empty((n_sets, 2))  # each L, and what rounding took from it
    top = 0
    for number in range(n_sets):
        cost = remainder = 0.0
        for i in range(starts[number], starts[number + 1]):
            cost, remainder = add_exactly(cost, remainder, -log_outside(rows, i, cluster))
        costs[number, 0], costs[number, 1] = add_exactly(cost, 0.0, remainder)
        top = number if costs[number, 0] > costs[top, 0] else top

    leads = np.empty(n_sets)  # e^L, over the largest
    log_absent = rivals = 0.0
    for number in range(n_sets):
        lead = (costs[number, 0] - costs[top, 0]) + (costs[number, 1] - costs[top, 1])
        leads[number] = math.exp(min(lead, 0.0))
        if number != top:
            log_absent -= costs[number, 0]
            rivals -= leads[number] * math.expm1(-costs[number, 0])
    if slopes.size:
        for number in range(n_sets):
            slope = -rivals / (1 + rivals) if number == top else leads[number] / (1 + rivals) - 1
            for i in range(starts[number], starts[number + 1]):
                slopes[i] = slope * rows[0][i, cluster]
    return float(log_absent + math.log1p(rivals))
