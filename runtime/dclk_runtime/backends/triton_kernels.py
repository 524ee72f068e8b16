"""The CUDA kernels. Like the CPU's they interpret programs, so one launch runs every shape.

They work in float64 log space throughout: a redo for the few lanes that underflow would stall
all their neighbours.

`run_blocks` keeps one statement on each thread, and a thread reads only scratch that it wrote
itself, so it needs no barrier. That holds while LANES equals the number of threads.

Loops are `while`, since Triton's interpreter cannot run `for` over a bound known only at run time.
"""

import triton
import triton.language as tl

from dclk_runtime import layout

WARPS = 2
LANES = 32 * WARPS

ZERO = tl.constexpr(layout.ZERO)
ONE = tl.constexpr(layout.ONE)
FIRST_INPUT = tl.constexpr(layout.FIRST_INPUT)

# Triton passes Python floats as float32, so these come in a float64 tensor, `constants`.
TINY, LARGEST, LOG_FLOOR, LOG_ZERO = map(tl.constexpr, range(4))


@triton.jit(do_not_specialize=["n_rows", "n_points", "total"])
def normalise(
    x: tl.tensor,
    rows: tl.tensor,
    constants: tl.tensor,
    logs: tl.tensor,
    n_rows: tl.tensor,
    n_points: tl.tensor,
    total: tl.tensor,
    K: tl.constexpr,
    LOGITS: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """Fill `logs`, (heads, points, k), with log-probabilities, and a bad row with NaN."""
    item = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    j = tl.arange(0, COLUMNS)[None, :]
    inside = (item < total)[:, None] & (j < K)
    row = item // n_points * n_rows + tl.load(rows + item % n_points)
    values = tl.load(x + row[:, None] * K + j, mask=inside, other=1).to(tl.float64)
    tiny, lowest = tl.load(constants + TINY), tl.load(constants + LOG_ZERO)

    faulty = (values != values) | (values == float("inf"))
    if LOGITS:
        zero = values == -float("inf")
    else:
        faulty = faulty | (values < 0)
        zero = values == 0
    present = (j < K) & ~zero & ~faulty
    bad = (tl.max(faulty.to(tl.int32), 1) > 0) | (tl.max(present.to(tl.int32), 1) == 0)
    values = tl.where(bad[:, None], 1.0, values)
    if LOGITS:
        values = tl.where((j < K) & (~zero | bad[:, None]), values, -float("inf"))
        values = tl.maximum(values - tl.max(values, 1)[:, None], tl.load(constants + LOG_FLOOR))
        values -= tl.log(tl.sum(tl.exp(values), 1))[:, None]
        values = tl.where(zero, tl.log(tiny), values)
    else:
        values = tl.log(tl.maximum(values, tiny))
    values = tl.where(j < K, values, lowest)
    values -= tl.max(values, 1)[:, None]
    values -= tl.log(tl.sum(tl.exp(values), 1))[:, None]
    values = tl.where(bad[:, None], float("nan"), values)
    tl.store(logs + item[:, None] * K + j, values, mask=inside)


@triton.jit(do_not_specialize=["n_blocks", "n_tasks", "n_points", "n_statements", "most_values"])
def run_blocks(
    logs: tl.tensor,
    code: tl.tensor,
    programs: tl.tensor,
    blocks: tl.tensor,
    slots: tl.tensor,
    starts: tl.tensor,
    places: tl.tensor,
    weights: tl.tensor,
    confidences: tl.tensor,
    scales: tl.tensor,
    constants: tl.tensor,
    scratch: tl.tensor,
    losses: tl.tensor,
    summed: tl.tensor,
    n_blocks: tl.tensor,
    n_tasks: tl.tensor,
    n_points: tl.tensor,
    n_statements: tl.tensor,
    most_values: tl.tensor,
    K: tl.constexpr,
    GRADIENT: tl.constexpr,
    SCALED: tl.constexpr,
    LANES: tl.constexpr,
) -> None:
    """Each program takes every so-many-th (head, block), which bounds the scratch."""
    lane = tl.arange(0, LANES)
    task = tl.program_id(0).to(tl.int64)
    values = scratch + task * most_values * (2 * LANES) + lane  # (most_values, LANES), then
    flows = values + most_values.to(tl.int64) * LANES  # the share of the score through each
    nothing = tl.zeros((LANES,), tl.float64)
    tl.store(values + ZERO * LANES, nothing + tl.load(constants + LOG_ZERO))
    tl.store(values + ONE * LANES, nothing)
    while task < n_tasks:
        head, block = task // n_blocks, blocks + task % n_blocks * 3
        program, count = programs + tl.load(block) * 4, tl.load(block + 2)
        steps, n_steps = code + tl.load(program) * 3, tl.load(program + 1)
        n_slots, root = tl.load(program + 2), tl.load(program + 3)
        base = FIRST_INPUT + n_slots * K
        active = lane < count
        i = tl.load(block + 1) + tl.minimum(lane, count - 1)  # idle lanes repeat the last
        points = slots + tl.load(starts + i)

        poison = nothing  # 0, or NaN if a row is bad, whether or not the circuit reads it
        slot = n_slots * 0
        while slot < n_slots:
            row = logs + (head * n_points + tl.load(points + slot)) * K
            poison += 0 * tl.load(row)
            for j in range(K):
                entry = (FIRST_INPUT + slot * K + j) * LANES
                tl.store(values + entry, tl.load(row + j))
                if GRADIENT:
                    tl.store(flows + entry, nothing)
            slot += 1
        step = n_steps * 0
        while step < n_steps:
            a, b, c = _operands(steps, step, LANES)
            product = tl.load(values + a) + tl.load(values + b)
            tl.store(values + (base + step) * LANES, _log_add(product, tl.load(values + c)))
            if GRADIENT:
                tl.store(flows + (base + step) * LANES, nothing)
            step += 1

        # p s + (1 - p)(1 - s), regrouped so that nothing is subtracted from the score.
        weight, confidence = tl.load(weights + i), tl.load(confidences + i)
        believed = tl.load(values + root * LANES) + tl.log(2 * confidence - 1)
        doubt = tl.log(tl.where(confidence < 1, 1 - confidence, 1.0))
        total = tl.where(confidence < 1, _log_add(believed, doubt), believed)
        place = head * n_statements + tl.load(places + i)
        tl.store(losses + place, weight * tl.where(total < 0, -total, 0.0) + poison, mask=active)

        if GRADIENT:
            pull = weight * tl.exp(believed - total) + poison
            if SCALED:
                pull *= tl.load(scales + place)
            tl.store(flows + ZERO * LANES, nothing)
            tl.store(flows + ONE * LANES, nothing)
            tl.store(flows + root * LANES, nothing + 1)
            while step > 0:
                step -= 1
                a, b, c = _operands(steps, step, LANES)
                lead = tl.load(values + a) + tl.load(values + b) - tl.load(values + c)
                ratio = tl.exp(-tl.abs(lead))
                larger = tl.load(flows + (base + step) * LANES) / (1 + ratio)
                to_product = tl.where(lead >= 0, larger, larger * ratio)
                to_addend = tl.where(lead >= 0, larger * ratio, larger)
                tl.store(flows + a, tl.load(flows + a) + to_product)
                tl.store(flows + b, tl.load(flows + b) + to_product)
                tl.store(flows + c, tl.load(flows + c) + to_addend)
            while slot > 0:
                slot -= 1
                first = (FIRST_INPUT + slot * K) * LANES
                through = nothing
                for j in range(K):
                    through += tl.load(flows + first + j * LANES)
                target = summed + (head * n_points + tl.load(points + slot)) * K
                for j in range(K):
                    entry = first + j * LANES
                    part = tl.exp(tl.load(values + entry)) * through - tl.load(flows + entry)
                    tl.atomic_add(target + j, pull * part, mask=active, sem="relaxed")
        task += tl.num_programs(0)


@triton.jit(do_not_specialize=["n_rows", "n_points", "total"])
def spread(
    x: tl.tensor,
    rows: tl.tensor,
    constants: tl.tensor,
    summed: tl.tensor,
    scales: tl.tensor,
    out: tl.tensor,
    n_rows: tl.tensor,
    n_points: tl.tensor,
    total: tl.tensor,
    K: tl.constexpr,
    LOGITS: tl.constexpr,
    SIZE: tl.constexpr,
) -> None:
    item = tl.program_id(0).to(tl.int64) * SIZE + tl.arange(0, SIZE)
    inside = item < total
    head = item // K // n_points
    entry = (head * n_rows + tl.load(rows + item // K % n_points)) * K + item % K
    values = tl.load(summed + item, mask=inside) * tl.load(scales + head, mask=inside)
    if not LOGITS:
        given = tl.load(x + entry, mask=inside, other=1).to(tl.float64)
        values /= tl.maximum(given, tl.load(constants + TINY))
    # Comparisons, not minimum and maximum, so that NaN is kept.
    largest = tl.load(constants + LARGEST)
    values = tl.where(values > largest, largest, tl.where(values < -largest, -largest, values))
    tl.store(out + entry, values.to(out.dtype.element_ty), mask=inside)


@triton.jit
def _operands(steps: tl.tensor, step: tl.tensor, LANES: tl.constexpr) -> tl.tuple:
    at = steps + step * 3
    a, b, c = tl.load(at).to(tl.int64), tl.load(at + 1).to(tl.int64), tl.load(at + 2).to(tl.int64)
    return a * LANES, b * LANES, c * LANES


@triton.jit
def _log_add(first: tl.tensor, second: tl.tensor) -> tl.tensor:
    return tl.maximum(first, second) + tl.log(1 + tl.exp(-tl.abs(first - second)))
