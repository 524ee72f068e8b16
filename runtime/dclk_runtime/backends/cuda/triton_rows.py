"""The CUDA kernels that work row by row, before and after the circuits."""

import triton
import triton.language as tl

# Triton passes Python floats as float32, so these come in a float64 tensor, `constants`.
TINY, LARGEST, LOG_FLOOR, LOG_ZERO, SAFE_SCORE = map(tl.constexpr, range(5))


@triton.jit(do_not_specialize=["n_rows", "n_points", "total"])
def normalise(
    x: tl.tensor,
    rows: tl.tensor,
    constants: tl.tensor,
    probs: tl.tensor,
    logs: tl.tensor,
    n_rows: tl.tensor,
    n_points: tl.tensor,
    total: tl.tensor,
    K: tl.constexpr,
    LOGITS: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """Fill `probs`, (heads, points, k), with distributions, and a bad row with NaN."""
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
    tl.store(probs + item[:, None] * K + j, tl.exp(values), mask=inside)


@triton.jit(do_not_specialize=["total", "nowhere"])
def collect(
    parts: tl.tensor,
    keys: tl.tensor,
    order: tl.tensor,
    summed: tl.tensor,
    total: tl.tensor,
    nowhere: tl.tensor,
    K: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """Add each `parts[order[i]]` to `summed[keys[i]]`, in order. The keys are sorted.

    The first place of a key does all of its places, so no two threads write one entry.
    """
    at = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    j = tl.arange(0, COLUMNS)[None, :]
    key = tl.load(keys + at, mask=at < total, other=nowhere)
    before = tl.load(keys + at - 1, mask=(at > 0) & (at < total), other=-1)
    leads = (key != before) & (key != nowhere)
    going, sums = leads, tl.zeros((ROWS, COLUMNS), tl.float64)
    while tl.max(going.to(tl.int32), 0) > 0:
        source = parts + tl.load(order + at, mask=going, other=0)[:, None] * K + j
        sums += tl.load(source, mask=going[:, None] & (j < K), other=0)
        at += 1
        going = going & (tl.load(keys + at, mask=going & (at < total), other=-1) == key)
    tl.atomic_add(summed + key[:, None] * K + j, sums, mask=leads[:, None] & (j < K), sem="relaxed")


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
        # A rule takes in every row, so one that nothing reads may be bad.
        values = tl.where(
            values == 0, values, values / tl.maximum(given, tl.load(constants + TINY))
        )
    # Comparisons, not minimum and maximum, so that NaN is kept.
    largest = tl.load(constants + LARGEST)
    values = tl.where(values > largest, largest, tl.where(values < -largest, -largest, values))
    tl.store(out + entry, values.to(out.dtype.element_ty), mask=inside)
