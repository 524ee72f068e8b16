"""One statement in log space, for the few whose score underflows in the vector kernel."""

import math

import numpy as np

from dclk_runtime.backends.job import LOG_FLOOR, LOG_ZERO
from dclk_runtime.backends.numba_support import Floats, Ints, inner
from dclk_runtime.circuits.value_numbers import FIRST_INPUT, ONE, ZERO


@inner
def run_in_logs(
    place: tuple[Floats, Ints, Ints, Floats],
    logits: bool,
    tiny: float,
    steps: Ints,
    root: int,
    scale: float,
) -> float:
    """One statement's log score. Its gradient, times `scale`, is added to `summed`.

    Its slots are the `rows` of x, (n, k), and the `points` of `summed`, (points, k).
    """
    x, rows, points, summed = place
    k = x.shape[1]
    base = FIRST_INPUT + len(points) * k
    logs = np.empty(base + len(steps))
    leads = np.empty(len(steps))  # the smaller of a step's two terms over the larger
    logs[ZERO], logs[ONE] = LOG_ZERO, 0.0
    for slot in range(len(points)):
        entry = FIRST_INPUT + slot * k
        _row_logs(x[rows[slot]], logits, tiny, logs[entry : entry + k])
    for step in range(len(steps)):
        product, addend = logs[steps[step, 0]] + logs[steps[step, 1]], logs[steps[step, 2]]
        gap = abs(product - addend)
        leads[step] = lead = math.exp(-gap) if gap < 746 else 0.0
        logs[base + step] = max(product, addend) + math.log1p(lead)
    if summed.size == 0:
        return float(logs[root])

    flows = np.zeros(len(logs))  # the share of the score that passes through each value
    flows[root] = 1.0
    for step in range(len(steps) - 1, -1, -1):
        a, b, c = steps[step, 0], steps[step, 1], steps[step, 2]
        larger = flows[base + step] / (1 + leads[step])
        smaller = larger * leads[step]
        product_leads = logs[a] + logs[b] >= logs[c]
        flows[a] += larger if product_leads else smaller
        flows[b] += larger if product_leads else smaller
        flows[c] += smaller if product_leads else larger
    for slot in range(len(points)):
        entry = FIRST_INPUT + slot * k
        through = sum(flows[entry : entry + k])
        for j in range(k):
            part = math.exp(logs[entry + j]) * through - flows[entry + j]
            summed[points[slot], j] += scale * part
    return float(logs[root])


@inner
def _row_logs(row: Floats, logits: bool, tiny: float, out: Floats) -> None:
    for j in range(len(row)):
        out[j] = row[j] if logits else math.log(max(np.float64(row[j]), tiny))
    _log_softmax(out)
    if logits and min(row) == -math.inf:
        for j in range(len(row)):
            if row[j] == -math.inf:
                out[j] = math.log(tiny)
        _log_softmax(out)


@inner
def _log_softmax(row: Floats) -> None:
    top, total = max(row), 0.0
    for j in range(len(row)):
        row[j] = max(row[j] - top, LOG_FLOOR)
        total += math.exp(row[j])
    shift = math.log(total)
    for j in range(len(row)):
        row[j] -= shift
