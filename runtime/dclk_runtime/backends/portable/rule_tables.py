"""Lays out a rule's rows on a device, as tensor operations and without the host seeing them.

The host must know each statement's shape, and that depends on how a row repeats its points. So
every row gets a statement of each shape, and all but its own have the weight 0.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from dclk_runtime.backends.patterns import Patterns
from dclk_runtime.backends.statement_tables import Tables, runs_of
from dclk_runtime.circuits.shapes import SubsetSum

_MOST_SHAPES = 15  # which four variables may have. More cost far more than a wait.


@dataclass(eq=False, repr=False)
class RuleTables(Tables):
    """The tables in `resident` exist only there. On the host, all but `places` are empty."""

    resident: dict[str, Tensor]

    def on(self, device: torch.device, name: str) -> Tensor:
        return self.resident[name]


def suits(patterns: Patterns) -> bool:
    """Whether `lay_out` can score every row that repeats a point, and cheaply.

    `patterns` holds every pattern, or else the first alone.
    """
    count, width = patterns.table.shape
    if count > 1:
        return len(patterns.distinct) <= _MOST_SHAPES
    return width == 1 or _is_one_set(patterns)


def lay_out(
    patterns: Patterns, n_rows: int, points: Tensor, weights: Tensor, confidences: Tensor
) -> RuleTables:
    """For `patterns` that it `suits`. A faulty row's weight is NaN.

    The statements are (shapes, rows), in the order of `patterns.distinct`.
    """
    device = points.device
    library = patterns.library
    kinds = _kinds(patterns, points)
    named = points.clamp(0, n_rows - 1).gather(1, patterns.on(device, "columns")[kinds])

    valid = ((points >= 0) & (points < n_rows)).all(1)
    valid &= (weights >= 0) & (weights < math.inf) & (confidences > 0.5) & (confidences <= 1)
    valid &= ~patterns.on(device, "impossible")[kinds] | (weights == 0) | (confidences < 1)
    if _is_one_set(patterns):
        ordered = named[:, : library.widths[0]].sort(1).values
        repeats = ordered.diff(dim=1, prepend=ordered[:, :1] - 1) == 0
        named = ordered.masked_fill(repeats, -1)

    is_own = patterns.on(device, "twins")[kinds] == patterns.on(device, "distinct")[:, None]
    slots = [named[:, :width].flatten() for width in library.widths[patterns.distinct].tolist()]
    resident = {
        "used": torch.arange(n_rows, device=device),
        "slots": torch.cat(slots).int(),
        "places": torch.arange(is_own.numel(), device=device),
        "weights": weights.where(valid, math.nan).where(is_own, 0).flatten(),
        "confidences": confidences.where(valid & is_own, 1).flatten(),
    }
    runs = runs_of(library, np.bincount(patterns.distinct) * len(points))
    nothing = np.zeros(0, np.int64)
    no_slots = np.zeros(0, np.int32)
    return RuleTables(
        *(library, nothing, no_slots, no_slots, *runs, np.arange(is_own.numel())),
        *(np.zeros(0), np.zeros(0), nothing, nothing, resident),
    )


def _is_one_set(patterns: Patterns) -> bool:
    """Whether the only shape is a closed form, from which a repeated point can be left out."""
    shapes = patterns.library.circuits.shapes
    return len(shapes) == 1 and isinstance(shapes[0].form, SubsetSum)


def _kinds(patterns: Patterns, points: Tensor) -> Tensor:
    """Each row's pattern."""
    if len(patterns.table) == 1:
        return points.new_zeros(len(points))
    firsts = (points[:, :, None] == points[:, None]).byte().argmax(-1)
    codes = (firsts * patterns.on(points.device, "digits")).sum(1)
    return patterns.on(points.device, "by_code")[codes]
