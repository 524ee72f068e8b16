"""From rows to their odds of being in one cluster, and from slopes by those back to the logits."""

import math

import numpy as np

from dclk_runtime.backends.numba_support import Floats, Ints, inline, inner, kernel

# Of a statement's points: their chances, (points, k); each one's likeliest cluster; and the log of
# its chance of being anywhere else.
Rows = tuple[Floats, Ints, Floats]

_LEAST_LOG = -1e12  # of a chance, so that no tilt overflows


@kernel
def empty_rows(n: int, k: int) -> Rows:
    return np.empty((n, k)), np.empty(n, np.int64), np.empty(n)


@kernel
def read_rows(logs: Floats, points: Ints, rows: Rows) -> None:
    """Fill `rows` from one head's `logs`."""
    chances, tops, others = rows
    for i, point in enumerate(points):
        tops[i], others[i] = _read_row(logs[point], chances[i])


@inline
def log_outside(rows: Rows, i: int, cluster: int) -> float:
    """The log of the chance that point i is not in the cluster."""
    chances, tops, others = rows
    return float(others[i]) if cluster == tops[i] else math.log1p(-chances[i, cluster])


@kernel
def read_cluster(logs: Floats, points: Ints, rows: Rows, cluster: int, sides: Floats) -> None:
    """Fill `sides`, (3, points): the log chances of being inside and outside, and the log odds."""
    for i, point in enumerate(points):
        sides[0, i] = max(logs[point, cluster], _LEAST_LOG)
        sides[1, i] = max(log_outside(rows, i, cluster), _LEAST_LOG)
        sides[2, i] = sides[0, i] - sides[1, i]


@kernel
def add_gradient(
    logs: Floats, points: Ints, rows: Rows, slopes: Floats, pull: float, summed: Floats
) -> None:
    """`slopes`, (k, points), are those of the log score by each log odds."""
    chances, tops, others = rows
    k = len(slopes)
    for i, point in enumerate(points):
        top = tops[i]
        shared = 0.0
        for j in range(k):
            if j != top:
                shared += slopes[j, i] / (1 - chances[i, j])
        rest = math.exp(others[i])
        for j in range(k):
            own = slopes[j, i]
            chance = chances[i, j]
            if j == top:
                slope = own - chance * shared
            else:
                part = math.exp(logs[point, j] - others[i]) if rest < 1e-280 else chance / rest
                slope = own / (1 - chance) - chance * shared - part * slopes[top, i]
            summed[point, j] -= pull * slope


@kernel
def pull_of(scale: float, doubt: float, log_score: float) -> float:
    """What multiplies the log score's gradient, for a statement that may be wrong."""
    return scale / (1 + math.exp(doubt - log_score))


@inline
def add_exactly(total: float, remainder: float, term: float) -> tuple[float, float]:
    """A sum, and what rounding has taken from it, after one more term (Knuth's two-sum)."""
    rounded = total + term
    taken = rounded - total
    return rounded, remainder + ((total - (rounded - taken)) + (term - taken))


@inline
def sigmoid(odds: float) -> float:
    return 1 / (1 + math.exp(-odds))


@inner
def _read_row(logs: Floats, chances: Floats) -> tuple[int, float]:
    """Fill `chances`. Returns the likeliest cluster, and the log of the others' sum."""
    top = 0
    for j in range(len(logs)):
        chances[j] = math.exp(logs[j])
        top = j if logs[j] > logs[top] else top
    rest, second = 0.0, -math.inf
    for j in range(len(logs)):
        if j != top:
            rest, second = rest + chances[j], max(second, logs[j])
    if rest > 1e-280:
        return top, math.log(rest)
    rest = 0.0
    for j in range(len(logs)):
        if j != top:
            rest += math.exp(logs[j] - second)
    return top, second + math.log(rest)
