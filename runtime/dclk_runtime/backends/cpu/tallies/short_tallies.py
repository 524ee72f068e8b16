"""Weighted tallies of so few points that every state is swept, whatever the terms."""

import math

import numpy as np

from dclk_runtime.backends.cpu.tallies.log_odds import (
    add_gradient,
    empty_rows,
    pull_of,
    read_cluster,
    read_rows,
)
from dclk_runtime.backends.cpu.tallies.sweep_kernels import (
    NO_CORE,
    Event,
    Tape,
    go_back,
    go_forward,
    plan_steps,
)
from dclk_runtime.backends.job import LOG_FLOOR
from dclk_runtime.backends.numba_support import Floats, Ints, kernel


@kernel
def run_short_tallies(
    table: Ints,
    clusters: Ints,
    event: Event,
    order: Ints,
    tape: Tape,
    logs: Floats,
    doubts: Floats,
    scales: Floats,
    log_scores: Floats,
    summed: Floats,
) -> None:
    """As `run_tallies`, for the event in each of these clusters."""
    heads, _, k = logs.shape
    n = table.shape[1]
    rows = empty_rows(n, k)
    sides = np.empty((3, n))
    odds = sides[2]
    none = np.empty(0)
    no_core = int(np.int64(NO_CORE))  # not a constant, for which Numba would compile anew
    slopes = np.zeros((k, n if summed.size else 0))
    for head in range(heads):
        for item, points in enumerate(table):
            read_rows(logs[head], points, rows)
            log_score = 0.0
            for j in clusters:
                read_cluster(logs[head], points, rows, j, sides)
                steps, _ = plan_steps(odds, 0.0, event, order, math.inf, no_core)
                layers, met, _ = go_forward(steps, len(steps[0]), odds, 0.0, event, math.inf, tape)
                log_score += max(met, LOG_FLOOR)
                if summed.size and met > -math.inf:
                    go_back(steps, layers, (odds, odds), 0.0, math.inf, met, none, tape, slopes[j])
            log_scores[head, item] = log_score
            if summed.size:
                pull = pull_of(scales[head, item], doubts[item], log_score)
                add_gradient(logs[head], points, rows, slopes, pull, summed[head])
