"""Changes the points' odds so that a weighted sum is likely to be near its limit.

A tilt t >= 0 takes t times its term from each point's log odds. The *room* is what a sum lacks of
the limit. An event's probability is then a known factor, Chernoff's bound, times its *weight*: the
mean of e^(-t room) over it, under the tilt. That holds for any t, so the search needs no precision.
"""

import torch
from torch import Tensor

from dclk_runtime.backends.portable.tallies.log_odds import Sides, Tilted

_TILTS = 1e-8, 1e14  # between which one is sought
_SEARCH_ROUNDS = 16  # each of which leaves a quarter


class TiltedSum(Tilted):
    """`terms` are (items, points). `limit`, `tilt` and the usual sides' `room` are (items, 1)."""

    def __init__(self, sides: Sides, terms: Tensor, limit: Tensor) -> None:
        odds = sides.odds
        self.tilt = _find_tilt(odds, terms.to(odds.dtype), limit)
        super().__init__(sides, odds.sub_(self.tilt * terms))
        self.room = limit - (terms * self.is_inside).sum(-1, keepdim=True)

    def log_bound(self) -> Tensor:
        """Chernoff's, (items,)."""
        return self.log_factor() + (self.tilt * self.room)[:, 0]


def tighter(sides: Sides, terms: Tensor, limits: Tensor) -> Tensor:
    """Which of each item's two inequalities is likelier to fail, (items, 1)."""
    chances = sides.inside.exp()[:, None]
    means = (chances * terms).sum(-1)
    spreads = (chances * (1 - chances) * terms * terms).sum(-1).sqrt() + terms.abs().amax(-1) + 1
    return ((limits - means + 0.5) / spreads).argmin(1, keepdim=True)


def pick(pairs: Tensor, which: Tensor) -> Tensor:
    """One row of each item's two: from (items, 2, n) to (items, n)."""
    return torch.where(which == 0, pairs[:, 0], pairs[:, 1])


def _find_tilt(odds: Tensor, terms: Tensor, limit: Tensor) -> Tensor:
    """About the least t, (items, 1), at which the mean is within the limit."""
    limit = limit.to(odds.dtype) + 0.05  # at the very least sum, the mean never gets there
    least, most = _TILTS
    tilt = torch.full_like(limit, least)
    rounds = torch.arange(1, _SEARCH_ROUNDS + 1, device=odds.device, dtype=odds.dtype)
    ratios = (most / least) ** (0.25**rounds)
    candidates = ratios[:, None] ** torch.arange(1, 4, device=odds.device)
    for ratio, factors in zip(ratios, candidates, strict=True):
        tilts = (tilt * factors)[:, :, None]
        chances = torch.addcmul(odds[:, None], tilts, terms[:, None], value=-1).sigmoid_()
        too_low = (chances @ terms[:, :, None])[..., 0] > limit
        tilt = tilt * ratio ** too_low.sum(1, keepdim=True)
    return tilt * ((odds.sigmoid() * terms).sum(1, keepdim=True) > limit)
