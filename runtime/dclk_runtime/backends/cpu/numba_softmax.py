"""Turns LANES rows into distributions, and takes a gradient back to their logits.

A row is k vectors: entry j of all the lanes is at `row[j * LANES]`.
"""

import math

from dclk_runtime.backends.cpu.numba_math import exp
from dclk_runtime.backends.cpu.numba_vectors import (
    LANES,
    Pointer,
    Vector,
    bits,
    filled,
    load,
    store,
    where,
)
from dclk_runtime.backends.numba_support import inline

_ALL_LANES = 2**LANES - 1


@inline
def normalise(row: Pointer, k: int, tiny: float) -> int:
    """Turn rows of S into distributions. Returns a bit for each lane whose row is bad."""
    low = top = load(row, 0)
    total = filled(0.0)
    for j in range(k):
        value = load(row, j * LANES)
        low, top = where(value < low, value, low), where(value > top, value, top)
        total = total + where(value < tiny, tiny, value)
    shrink = where(top > 1e290, 1e-10, 1.0)  # so that the sum stays finite
    if bits(top > 1e290):
        total = filled(0.0)
        for j in range(k):
            value = load(row, j * LANES)
            total = total + where(value < tiny, tiny, value) * shrink
    inverse = 1.0 / total
    for j in range(k):
        value = load(row, j * LANES)
        store(row, j * LANES, where(value < tiny, tiny, value) * shrink * inverse)
    return int(bits(low < 0.0) | bits(top == 0.0) | bits(total < math.inf) ^ _ALL_LANES)


@inline
def softmax(row: Pointer, k: int, tiny: float) -> int:
    """The same for logits."""
    top = load(row, 0)
    for j in range(1, k):
        value = load(row, j * LANES)
        top = where(value > top, value, top)
    total, zeros = filled(0.0), filled(0.0)
    for j in range(k):
        value = load(row, j * LANES)
        power = exp(value - top)
        total, zeros = total + power, where(value == -math.inf, zeros + 1.0, zeros)
        store(row, j * LANES, where(value == -math.inf, -1.0, power))
    zero = tiny * total
    inverse = 1.0 / where(zeros > 0.0, total + zeros * zero, total)
    for j in range(k):
        value = load(row, j * LANES)
        store(row, j * LANES, where(value < 0.0, zero, value) * inverse)
    return int(bits(total < math.inf) ^ _ALL_LANES)


@inline
def through_softmax(
    values: Pointer,
    row: Pointer,
    slopes: Pointer,
    k: int,
    inverse: Vector,
    pull: Vector,
    out: Pointer,
) -> None:
    """The gradient of `-pull * log(score)` by a slot's logits, from the score's by its row."""
    mean = filled(0.0)
    for j in range(k):
        mean = mean + load(row, j * LANES) * load(values, slopes[j])
    for j in range(k):
        # In this order, no intermediate product underflows or overflows.
        ratio = (mean - load(values, slopes[j])) * inverse
        store(out, j * LANES, ratio * load(row, j * LANES) * pull)
