"""Lays out a rule's rows on the GPU, in one launch and without the host seeing them."""

from functools import partial

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from dclk_runtime.backends.cuda import triton_kernels
from dclk_runtime.backends.cuda.triton_backend import current, room_for
from dclk_runtime.backends.job import GpuTables
from dclk_runtime.backends.patterns import Patterns
from dclk_runtime.devices import all_to_device

LANES = triton_kernels.LANES


def lay_out(
    patterns: Patterns, x: Tensor, points: Tensor, weights: Tensor, confidences: Tensor
) -> GpuTables:
    """`patterns` holds every pattern, or else the first alone. A faulty row's weight is NaN."""
    count, width = points.shape
    n_rows = x.shape[-2]
    device = x.device
    shared, room = patterns.derived(device, partial(_tables, patterns, device))
    n_blocks = triton.cdiv(count, LANES.value)
    new = partial(torch.empty, device=device)
    resident = GpuTables(
        used=torch.arange(n_rows, device=device),
        slots=new(count * width, dtype=torch.int32),
        blocks=new(4 * n_blocks, dtype=torch.int64),
        shapes=new(count, dtype=torch.int32),
        places=new(count, dtype=torch.int64),
        weights=new(count, dtype=torch.float64),
        confidences=new(count, dtype=torch.float64),
        room=room,
        most_slots=width,
    )
    with current(device):
        _lay_out[(n_blocks,)](
            *(given.contiguous() for given in (points, weights, confidences)),
            *(*shared, *resident[1:7], count, n_rows),
            *(len(weights) > 1, len(confidences) > 1, width, len(patterns.table) > 1),
            num_warps=1,
        )
    return resident


def _tables(patterns: Patterns, device: torch.device) -> tuple[list[Tensor], int]:
    arrays = patterns.by_code.astype(np.int32), patterns.columns, patterns.impossible.view(np.int8)
    return all_to_device(arrays, device), room_for(patterns.library, slice(None))


@triton.jit(do_not_specialize=["count", "n_rows"])
def _lay_out(
    points: tl.tensor,
    given_weights: tl.tensor,
    given_confidences: tl.tensor,
    kinds: tl.tensor,
    columns: tl.tensor,
    impossible: tl.tensor,
    slots: tl.tensor,
    blocks: tl.tensor,
    shapes: tl.tensor,
    places: tl.tensor,
    weights: tl.tensor,
    confidences: tl.tensor,
    count: tl.tensor,
    n_rows: tl.tensor,
    EACH_WEIGHT: tl.constexpr,
    EACH_CONFIDENCE: tl.constexpr,
    WIDTH: tl.constexpr,
    REPEATS: tl.constexpr,
) -> None:
    first = tl.program_id(0).to(tl.int64) * LANES
    block = blocks + tl.program_id(0).to(tl.int64) * 4
    tl.store(block, first)
    tl.store(block + 1, tl.minimum(count - first, LANES))
    tl.store(block + 2, first * WIDTH)
    tl.store(block + 3, first * 0 + WIDTH)

    i = tl.minimum(first + tl.arange(0, LANES), count - 1)  # idle lanes repeat the last row
    row = points + i * WIDTH
    weight = tl.load(given_weights + (i if EACH_WEIGHT else i * 0))
    confidence = tl.load(given_confidences + (i if EACH_CONFIDENCE else i * 0))
    valid = (weight >= 0) & (weight < float("inf")) & (confidence > 0.5) & (confidence <= 1)
    code, digit = i * 0, i * 0 + 1
    for column in range(WIDTH):
        point, same = tl.load(row + column), i * 0 + column
        for earlier in range(WIDTH):
            same = tl.where(tl.load(row + earlier) == point, tl.minimum(same, earlier), same)
        valid = valid & (point >= 0) & (point < n_rows)
        if REPEATS:
            code += same * digit
            digit *= column + 1
        else:
            valid = valid & (same == column)

    kind = tl.load(kinds + code)
    valid = valid & ((tl.load(impossible + kind) == 0) | (weight == 0) | (confidence < 1))
    for slot in range(WIDTH):
        named = tl.load(row + tl.load(columns + kind * WIDTH + slot))
        named = tl.minimum(tl.maximum(named, 0), n_rows - 1)
        tl.store(slots + i * WIDTH + slot, named.to(tl.int32))
    tl.store(shapes + i, kind)
    tl.store(places + i, i)
    tl.store(weights + i, tl.where(valid, weight, float("nan")))
    tl.store(confidences + i, tl.where(valid, confidence, 1.0))
