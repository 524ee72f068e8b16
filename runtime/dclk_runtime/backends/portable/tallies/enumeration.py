"""Weighted sums of so few points that every subset is tried, whatever the terms."""

from dataclasses import dataclass

import torch
from torch import Tensor

from dclk_runtime.backends.portable.tallies.log_odds import Scored, Sides, Tilted
from dclk_runtime.backends.portable.tensor_math import log_zero


@dataclass(frozen=True)
class ShortSums:
    terms: Tensor  # (owners, 2, points)
    limits: Tensor  # (owners, 2)

    def scratch(self, width: int) -> int:
        return scratch(width)

    def score(self, sides: Sides, owners: Tensor, gradient: bool) -> Scored:
        return score(sides.floored(), self.terms[owners], self.limits[owners], gradient)


def scratch(width: int) -> int:
    return int(2 * 2**width + 8 * width * 2 ** (width / 2))


def score(sides: Sides, terms: Tensor, limits: Tensor, gradient: bool) -> Scored:
    """That two sums, with `terms` of (items, 2, points), are within their limits, (items, 2)."""
    points = Tilted(sides, sides.odds)
    is_inside = points.is_inside[:, None]
    rooms = limits - (terms * is_inside).sum(-1)
    shifts = torch.where(is_inside, -terms, terms)
    half = terms.shape[-1] // 2
    left, left_logs, left_sums = _subsets(points.costs[:, :half], shifts[..., :half])
    right, right_logs, right_sums = _subsets(points.costs[:, half:], shifts[..., half:])

    overflows = (right_sums[:, :, None] > (rooms[..., None] - left_sums)[..., None]).any(1)
    logs = left_logs[:, :, None] + right_logs[:, None]  # (items, left subsets, right subsets)
    top = logs.masked_fill_(overflows, log_zero(logs.dtype)).amax((1, 2), keepdim=True)
    weights = logs.sub_(top).exp_()
    by_left = weights.sum(2)
    total = by_left.sum(1)
    log_scores = top[:, 0, 0] + total.log() + points.chances.neg().log1p().sum(1)
    if not gradient:
        return Scored(log_scores, None)
    flips = [(by_left[..., None] * left).sum(1), (weights.sum(1)[..., None] * right).sum(1)]
    return Scored(log_scores, points.slopes(torch.cat(flips, 1) / total[:, None]))


def _subsets(costs: Tensor, shifts: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Every set of these flips as bits, (subsets, points), with its log odds and its sums."""
    n = costs.shape[-1]
    bits = torch.arange(2**n, device=costs.device)[:, None] >> torch.arange(n, device=costs.device)
    bits &= 1
    return bits, -(costs[:, None] * bits).sum(-1), (shifts[:, :, None] * bits).sum(-1)
