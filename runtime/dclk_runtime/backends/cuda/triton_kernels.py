"""The CUDA kernel for the circuits. Like the CPU's it interprets them, so one launch runs all.

It works in float64 linear space. A block in which a score underflows runs once more, in log space.

A statement stays on one thread, and a thread reads only scratch that it wrote itself, so no barrier
is needed. That holds while LANES equals the number of threads.

Loops are `while`, since Triton's interpreter cannot run `for` over a bound known only at run time.
"""

import triton
import triton.language as tl

from dclk_runtime.backends import schedules
from dclk_runtime.backends.cuda.triton_rows import LOG_ZERO, SAFE_SCORE
from dclk_runtime.circuits import value_numbers

WARPS = 1  # so that a block's votes need no barrier either
LANES = tl.constexpr(32 * WARPS)

ZERO = tl.constexpr(value_numbers.ZERO)
ONE = tl.constexpr(value_numbers.ONE)
FIRST_INPUT = tl.constexpr(value_numbers.FIRST_INPUT)
START, FORWARD, STEPS, SLOPES, SLOTS, ROOT, _ = map(tl.constexpr, range(schedules.COLUMNS))
COLUMNS = tl.constexpr(schedules.COLUMNS)
DONE = tl.constexpr(2**31 - 1)  # in place of a lane's shape

_COUNTS = ["first_task", "last_task", "n_blocks", "n_points", "n_statements", "room", "most_slots"]


@triton.jit(do_not_specialize=_COUNTS)
def run_blocks(
    probs: tl.tensor,
    logs: tl.tensor,
    constants: tl.tensor,
    code: tl.tensor,
    programs: tl.tensor,
    shapes: tl.tensor,
    steps: tl.tensor,
    slopes: tl.tensor,
    slots: tl.tensor,
    blocks: tl.tensor,
    shape_of: tl.tensor,
    places: tl.tensor,
    weights: tl.tensor,
    confidences: tl.tensor,
    scales: tl.tensor,
    scratch: tl.tensor,
    losses: tl.tensor,
    out: tl.tensor,
    keys: tl.tensor,
    first_task: tl.tensor,
    last_task: tl.tensor,
    n_blocks: tl.tensor,
    n_points: tl.tensor,
    n_statements: tl.tensor,
    room: tl.tensor,
    most_slots: tl.tensor,
    K: tl.constexpr,
    GRADIENT: tl.constexpr,
    SCALED: tl.constexpr,
    ORDERED: tl.constexpr,
) -> None:
    """A task is a head and a block. Each program takes every so-many-th, in `room` values a lane.

    The gradient is added to `out`, (heads, points, k). If `ORDERED`, `out` is instead
    (tasks, lanes, most_slots, k), and `keys` takes the row that each of its rows belongs to.
    """
    lane = tl.arange(0, LANES)
    values = scratch + tl.program_id(0).to(tl.int64) * room * LANES + lane  # (room, LANES)
    task = first_task.to(tl.int64) + tl.program_id(0)
    while task < last_task:
        head, block = task // n_blocks, blocks + task % n_blocks * 4
        count, width = tl.load(block + 1), tl.load(block + 3)
        own = tl.minimum(lane, count - 1)  # idle lanes repeat the last statement
        i, points = tl.load(block) + own, slots + tl.load(block + 2) + own * width
        place = head * n_statements + tl.load(places + i)
        weight, confidence = tl.load(weights + i), tl.load(confidences + i)
        pull = weight
        if SCALED:
            pull *= tl.load(scales + place)
        base = head * n_points
        outlet = out, keys, ((task - first_task) * LANES + lane) * most_slots, points, base

        poison = weight * 0  # 0, or NaN if a row is bad, whether or not the circuit reads it
        slot = width * 0
        while slot < width:
            poison += 0 * tl.load(probs + (base + tl.load(points + slot)) * K)
            slot += 1

        # Stored statements come sorted by shape. A rule's may have several in one block.
        pending = tl.where(lane < count, tl.load(shape_of + i), DONE)
        number = tl.min(pending, 0)
        while number < DONE:
            active, shape = pending == number, shapes + number * COLUMNS
            n_slots = tl.load(shape + SLOTS)
            _gather(values, probs, points, base, n_slots, K)
            tl.store(values + ZERO * LANES, tl.zeros((LANES,), tl.float64))
            tl.store(values + ONE * LANES, tl.full((LANES,), 1, tl.float64))
            step = steps + tl.load(shape + START) * 4
            _run(values, step, tl.load(shape + (STEPS if GRADIENT else FORWARD)))

            # p s + (1 - p)(1 - s), regrouped so that nothing is subtracted from the score.
            trust = 2 * confidence - 1
            score = (1 - confidence) + trust * tl.load(values + tl.load(shape + ROOT) * LANES)
            unsafe = active & (score < tl.load(constants + SAFE_SCORE))  # never a soft statement
            score = tl.where(score < tl.load(constants + SAFE_SCORE), 1.0, score)
            log_score, safe = tl.log(score), active & ~unsafe
            if GRADIENT:
                slope, slot = slopes + tl.load(shape + SLOPES), n_slots * 0
                while slot < n_slots:
                    row, target = _row(values, slot, K), _target(outlet, slot, safe, K, ORDERED)
                    mean = poison
                    for j in range(K):
                        mean += tl.load(row + j * LANES) * _at(values, slope + slot * K + j)
                    for j in range(K):
                        # In this order, no intermediate product underflows or overflows.
                        ratio = (mean - _at(values, slope + slot * K + j)) * (trust / score)
                        _add(target + j, ratio * tl.load(row + j * LANES) * pull, safe, ORDERED)
                    slot += 1

            if tl.max(unsafe.to(tl.int32), 0) > 0:
                _gather(values, logs, points, base, n_slots, K)
                redone = _run_in_logs(
                    values,
                    constants,
                    code,
                    programs + number * 4,
                    outlet,
                    pull,
                    unsafe,
                    K,
                    GRADIENT,
                    ORDERED,
                )
                log_score = tl.where(unsafe, redone, log_score)
            loss = weight * tl.where(log_score < 0, -log_score, 0.0) + poison
            tl.store(losses + place, loss, mask=active)
            pending = tl.where(active, DONE, pending)
            number = tl.min(pending, 0)
        task += tl.num_programs(0)


@triton.jit
def _gather(
    values: tl.tensor,
    matrix: tl.tensor,
    points: tl.tensor,
    base: tl.tensor,
    n_slots: tl.tensor,
    K: tl.constexpr,
) -> None:
    slot = n_slots * 0
    while slot < n_slots:
        source, row = matrix + (base + tl.load(points + slot)) * K, _row(values, slot, K)
        for j in range(K):
            tl.store(row + j * LANES, tl.load(source + j))
        slot += 1


@triton.jit
def _run(values: tl.tensor, step: tl.tensor, count: tl.tensor) -> None:
    while count > 0:
        result = _at(values, step) * _at(values, step + 1) + _at(values, step + 2)
        tl.store(values + tl.load(step + 3).to(tl.int64) * LANES, result)
        step += 4
        count -= 1


@triton.jit
def _run_in_logs(
    values: tl.tensor,
    constants: tl.tensor,
    code: tl.tensor,
    program: tl.tensor,
    outlet: tl.tuple,
    pull: tl.tensor,
    wanted: tl.tensor,
    K: tl.constexpr,
    GRADIENT: tl.constexpr,
    ORDERED: tl.constexpr,
) -> tl.tensor:
    """The log scores, from inputs that are logs. The `wanted` lanes give their gradient."""
    steps, n_steps = code + tl.load(program) * 3, tl.load(program + 1)
    n_slots, root = tl.load(program + 2), tl.load(program + 3)
    first, nothing = n_slots * K + FIRST_INPUT, tl.zeros((LANES,), tl.float64)
    tl.store(values + ZERO * LANES, nothing + tl.load(constants + LOG_ZERO))
    tl.store(values + ONE * LANES, nothing)
    step = n_steps * 0
    while step < n_steps:
        at = steps + step * 3
        product, addend = _at(values, at) + _at(values, at + 1), _at(values, at + 2)
        total = tl.maximum(product, addend) + tl.log(1 + tl.exp(-tl.abs(product - addend)))
        tl.store(values + (first + step) * LANES, total)
        step += 1

    if GRADIENT:
        flows = values + (first + n_steps) * LANES  # the share of the score through each value
        value = n_steps * 0
        while value < first + n_steps:
            tl.store(flows + value * LANES, nothing + (value == root).to(tl.float64))
            value += 1
        while step > 0:
            step -= 1
            at = steps + step * 3
            lead = _at(values, at) + _at(values, at + 1) - _at(values, at + 2)
            ratio = tl.exp(-tl.abs(lead))
            larger = tl.load(flows + (first + step) * LANES) / (1 + ratio)
            for operand in tl.static_range(3):
                leads = lead >= 0 if operand < 2 else lead < 0
                flow = flows + tl.load(at + operand).to(tl.int64) * LANES
                tl.store(flow, tl.load(flow) + tl.where(leads, larger, larger * ratio))
        slot = n_slots * 0
        while slot < n_slots:
            row, own, through = _row(values, slot, K), _row(flows, slot, K), nothing
            target = _target(outlet, slot, wanted, K, ORDERED)
            for j in range(K):
                through += tl.load(own + j * LANES)
            for j in range(K):
                part = tl.exp(tl.load(row + j * LANES)) * through - tl.load(own + j * LANES)
                _add(target + j, pull * part, wanted, ORDERED)
            slot += 1
    return tl.load(values + root * LANES)


@triton.jit
def _at(values: tl.tensor, place: tl.tensor) -> tl.tensor:
    """The value whose place stands at this pointer."""
    return tl.load(values + tl.load(place).to(tl.int64) * LANES)


@triton.jit
def _row(values: tl.tensor, slot: tl.tensor, K: tl.constexpr) -> tl.tensor:
    return values + (slot * K + FIRST_INPUT) * LANES


@triton.jit
def _target(
    outlet: tl.tuple, slot: tl.tensor, mask: tl.tensor, K: tl.constexpr, ORDERED: tl.constexpr
) -> tl.tensor:
    """Where each lane's gradient for this slot goes."""
    out, keys, own, points, base = outlet
    row = base + tl.load(points + slot)
    if ORDERED:
        tl.store(keys + own + slot, row, mask=mask)
        row = own + slot
    return out + row * K


@triton.jit
def _add(target: tl.tensor, value: tl.tensor, mask: tl.tensor, ORDERED: tl.constexpr) -> None:
    if ORDERED:
        tl.store(target, value, mask=mask)
    else:
        tl.atomic_add(target, value, mask=mask, sem="relaxed")
