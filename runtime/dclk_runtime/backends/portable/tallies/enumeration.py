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
        return int(3 * 2**width + 8 * width * 2 ** (width / 2))

    def score(self, sides: Sides, owners: Tensor, gradient: bool) -> Scored:
        sides = sides.floored()
        points = Tilted(sides, sides.odds)
        terms = self.terms[owners]
        is_inside = points.is_inside[:, None]
        rooms = self.limits[owners] - (terms * is_inside).sum(-1)
        found, flips = enumerate_flips(points.costs, torch.where(is_inside, -terms, terms), rooms)
        log_scores = found + points.chances.neg().log1p().sum(-1)
        return Scored(log_scores, points.slopes(flips) if gradient else None)


def enumerate_flips(costs: Tensor, shifts: Tensor, rooms: Tensor) -> tuple[Tensor, Tensor]:
    """The log odds of all the sets of flips that fit both rooms, and each point's share in those.

    `costs` is (items, points), `shifts` is (items, 2, points) and `rooms` is (items, 2).
    """
    half = costs.shape[-1] // 2
    left, left_costs, left_sums = _subsets(costs[:, :half], shifts[..., :half])
    right, right_costs, right_sums = _subsets(costs[:, half:], shifts[..., half:])
    left_rooms = (rooms[..., None] - left_sums)[..., None]
    overflows = (right_sums[:, :, None] > left_rooms).any(1)
    logs = (-left_costs[:, :, None] - right_costs[:, None]).masked_fill_(
        overflows, log_zero(costs.dtype)
    )
    top = logs.amax((1, 2), keepdim=True)
    weights = logs.sub_(top).exp_()
    by_left = weights.sum(2)
    total = by_left.sum(1, keepdim=True)
    flips = [(by_left[..., None] * left).sum(1), (weights.sum(1)[..., None] * right).sum(1)]
    return top[:, 0, 0] + total[:, 0].log(), torch.cat(flips, 1) / total


def _subsets(costs: Tensor, shifts: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """All of them as bits, (subsets, points), with their costs and their sums."""
    n = costs.shape[-1]
    bits = torch.arange(2**n, device=costs.device)[:, None] >> torch.arange(n, device=costs.device)
    bits &= 1
    return bits, (costs[:, None] * bits).sum(-1), (shifts[:, :, None] * bits).sum(-1)
