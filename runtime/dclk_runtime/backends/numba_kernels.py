"""The CPU kernels. They interpret programs, so one compilation serves every shape.

A block of LANES statements of one shape is gathered, run forward and backward in linear
space, and scattered, all within a scratch area that stays in the cache. A statement whose score
underflows is done again in log space.

Numba's cache watches this file alone: after editing what it imports, touch it.
"""

import math

import numpy as np

from dclk_runtime.backends.job import LOG_FLOOR, LOG_ZERO
from dclk_runtime.backends.numba_lanes import LANES, prefetch, step_backward, step_forward
from dclk_runtime.backends.numba_support import Floats, Ints, kernel, unsigned
from dclk_runtime.layout import FIRST_INPUT, ONE, ZERO

# Every value and slope is at most 1, so each step loses less than 1e-307 to underflow. Above
# this score, no program is long enough for that to show.
_SAFE_SCORE = 1e-280


@kernel
def normalise(x: Floats, rows: Ints, logits: bool, tiny: float, out: Floats) -> int:
    """Fill `out`, (heads, points, k), with distributions. Returns the first bad one, or -1."""
    heads, points, k = out.shape
    for head in range(heads):
        for point in range(points):
            row = rows[point]
            top, low, nan = -math.inf, math.inf, False
            for j in range(k):
                value: float = np.float64(x[head, row, j])
                top, low, nan = max(top, value), min(low, value), nan | (value != value)
            if nan or math.isinf(top) or (not logits and (low < 0 or top == 0)):
                return int(head * points + point)
            total = 0.0
            if logits:
                for j in range(k):
                    value = math.exp(x[head, row, j] - top)
                    out[head, point, j] = value
                    total += value
                if low == -math.inf:
                    zero = tiny * total
                    for j in range(k):
                        if x[head, row, j] == -math.inf:
                            out[head, point, j] = zero
                            total += zero
            else:
                shrink = 1.0 if top < 1e290 else 1e-10  # so that the sum stays finite
                for j in range(k):
                    value = max(np.float64(x[head, row, j]), tiny) * shrink
                    out[head, point, j] = value
                    total += value
            inverse = 1 / total
            for j in range(k):
                out[head, point, j] *= inverse
    return -1


@kernel
def run_blocks(
    x: Floats,
    rows: Ints,
    logits: bool,
    tiny: float,
    probs: Floats,
    code: Ints,
    programs: Ints,
    blocks: Ints,
    slots: Ints,
    starts: Ints,
    places: Ints,
    weights: Floats,
    confidences: Floats,
    scales: Floats,
    most_values: int,
    losses: Floats,
    summed: Floats,
) -> None:
    """Write `losses` and add to `summed`. An empty `summed` or `scales` stands for none."""
    heads, n_points, k = probs.shape
    gradient = summed.size > 0
    values = _aligned(most_values)
    slopes = _aligned(most_values if gradient else 0)
    values[ZERO], values[ONE] = 0.0, 1.0
    means, inverses, pulls = np.empty(LANES), np.empty(LANES), np.empty(LANES)
    for head in range(heads):
        for block in range(len(blocks)):
            shape, first, count = blocks[block, 0], blocks[block, 1], blocks[block, 2]
            start, n_steps = programs[shape, 0], programs[shape, 1]
            n_slots, root = programs[shape, 2], programs[shape, 3]
            base = FIRST_INPUT + n_slots * k

            # Rows lie anywhere in S, and waiting for them costs more than a small circuit does.
            # So the next block's are fetched while this one runs.
            following = starts[min(first + count, len(starts) - 1)]
            for at in range(following, min(following + LANES * n_slots, len(slots))):
                offset = (head * n_points + slots[at]) * k
                for j in (0, k // 2, k - 1):
                    prefetch(probs, offset + j)
                    if gradient:
                        prefetch(summed, offset + j)

            for lane in range(LANES):
                at = starts[first + min(lane, count - 1)]  # idle lanes repeat the last statement
                for slot in range(n_slots):
                    point, entry = unsigned(slots[at + slot]), unsigned(FIRST_INPUT + slot * k)
                    for j in range(unsigned(k)):
                        values[entry + j, lane] = probs[head, point, j]
            for step in range(n_steps):
                at = unsigned(start + step)
                step_forward(values, base + step, code[at, 0], code[at, 1], code[at, 2])

            for lane in range(count):
                i = first + lane
                confidence = confidences[i]
                scale = weights[i] * (scales[head, places[i]] if scales.size else 1.0)
                # p s + (1 - p)(1 - s), regrouped so that nothing is subtracted from the score.
                total = (1 - confidence) + (2 * confidence - 1) * values[root, lane]
                if total >= _SAFE_SCORE:
                    log_score = math.log(total)
                    inverses[lane], pulls[lane] = (2 * confidence - 1) / total, scale
                else:  # only a hard statement gets here, since 1 - p is at least 1e-16
                    points = slots[starts[i] : starts[i] + n_slots]
                    steps = code[start : start + n_steps]
                    log_score = _run_in_logs(
                        x, head, rows, logits, tiny, points, steps, root, scale, summed
                    )
                    inverses[lane] = pulls[lane] = 0.0
                losses[head, places[i]] = weights[i] * (-log_score if log_score < 0 else 0.0)
            if not gradient:
                continue

            slopes[: base + n_steps] = 0.0
            slopes[root] = 1.0
            for step in range(n_steps - 1, -1, -1):
                at = unsigned(start + step)
                step_backward(values, slopes, base + step, code[at, 0], code[at, 1], code[at, 2])
            for slot in range(n_slots):
                entry = unsigned(FIRST_INPUT + slot * k)
                means[:] = 0.0
                for j in range(unsigned(k)):
                    for lane in range(LANES):
                        means[lane] += values[entry + j, lane] * slopes[entry + j, lane]
                for lane in range(count):
                    point = unsigned(slots[starts[first + lane] + slot])
                    mean, inverse, pull = means[lane], inverses[lane], pulls[lane]
                    for j in range(unsigned(k)):
                        # In this order, no intermediate product underflows or overflows.
                        ratio = (mean - slopes[entry + j, lane]) * inverse
                        summed[head, point, j] += ratio * values[entry + j, lane] * pull


@kernel
def spread(
    x: Floats,
    rows: Ints,
    logits: bool,
    tiny: float,
    largest: float,
    summed: Floats,
    scales: Floats,
    out: Floats,
) -> None:
    heads, points, k = summed.shape
    for head in range(heads):
        scale = scales[head]
        for point in range(points):
            row = unsigned(rows[point])
            for j in range(k):
                value = summed[head, point, j] * scale
                if not logits:
                    value /= max(np.float64(x[head, row, j]), tiny)
                # Comparisons, not min and max, so that a NaN from above is kept.
                value = largest if value > largest else value
                out[head, row, j] = -largest if value < -largest else value


@kernel
def _run_in_logs(
    x: Floats,
    head: int,
    rows: Ints,
    logits: bool,
    tiny: float,
    points: Ints,
    steps: Ints,
    root: int,
    scale: float,
    summed: Floats,
) -> float:
    """One statement's log score. Its gradient, times `scale`, is added to `summed`."""
    k = x.shape[2]
    base = FIRST_INPUT + len(points) * k
    logs = np.empty(base + len(steps))
    leads = np.empty(len(steps))  # the smaller of a step's two terms over the larger
    logs[ZERO], logs[ONE] = LOG_ZERO, 0.0
    for slot in range(len(points)):
        entry = FIRST_INPUT + slot * k
        _row_logs(x[head, rows[points[slot]]], logits, tiny, logs[entry : entry + k])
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
        through = flows[entry : entry + k].sum()
        for j in range(k):
            part = math.exp(logs[entry + j]) * through - flows[entry + j]
            summed[head, points[slot], j] += scale * part
    return float(logs[root])


@kernel
def _row_logs(row: Floats, logits: bool, tiny: float, out: Floats) -> None:
    for j in range(len(row)):
        out[j] = row[j] if logits else math.log(max(np.float64(row[j]), tiny))
    _log_softmax(out)
    if logits and row.min() == -math.inf:
        for j in range(len(row)):
            if row[j] == -math.inf:
                out[j] = math.log(tiny)
        _log_softmax(out)


@kernel
def _log_softmax(row: Floats) -> None:
    top, total = row.max(), 0.0
    for j in range(len(row)):
        row[j] = max(row[j] - top, LOG_FLOOR)
        total += math.exp(row[j])
    shift = math.log(total)
    for j in range(len(row)):
        row[j] -= shift


@kernel
def _aligned(n_values: int) -> Floats:
    """Scratch whose rows start on cache lines."""
    room = np.empty(n_values * LANES + 8)
    skip = (-np.int64(room.ctypes.data) % 64) // 8
    return room[skip : skip + n_values * LANES].reshape(n_values, LANES)
