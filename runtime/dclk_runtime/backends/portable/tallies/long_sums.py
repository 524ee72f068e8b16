"""Weighted sums with too many values for a sweep. Each score comes with a bound on its error.

Under a tilt, an inversion finds the weight of a window on one sum. A mean's two ends are on two
sums. No cluster fails both, so there it is P(the first holds) - P(the second fails).

The inversion's error is absolute. Sharp odds can leave a weight that is lost in it, and so can
that difference. The bound shows it, and the statement is then referred to the CPU.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dclk_runtime.backends.portable.tallies.inversion import DEPTH, Inversion
from dclk_runtime.backends.portable.tallies.log_odds import Scored, Sides, Tilted
from dclk_runtime.backends.portable.tallies.sweep import Sweep, states_of
from dclk_runtime.backends.portable.tallies.tilts import TiltedSum, pick, tighter

ENDLESS = 2**62  # the width of a window that has only one end


def period_of(terms: NDArray[np.int64]) -> int:
    """For all these sums, (..., points): by Hoeffding's bound, with one flip more for a slope."""
    sizes = np.abs(terms)
    reach = np.sqrt(DEPTH / 2 * np.square(sizes, dtype=np.float64).sum(-1)) + sizes.max(-1)
    longest = int(np.minimum(2 * reach + 2, sizes.sum(-1)).max())
    return 1 << max(longest.bit_length(), 1)


class _Event(NamedTuple):
    """Its probability is e^log_factor times its weight. All but the pulls are (items, 1)."""

    log_factor: Tensor
    rounding: Tensor  # of that log
    weight: Tensor
    noise: Tensor  # the most that the weight is off, and half the most that a pull is
    pulls: Tensor | None  # the weight times its log's slopes, (items, points)

    def without(self, part: "_Event") -> "_Event":
        ratio = (part.log_factor - self.log_factor).exp()
        slip = (self.rounding + part.rounding).expm1() * (part.weight.abs() + part.noise)
        noise = self.noise + ratio * (part.noise + slip)
        pulls = None
        if self.pulls is not None and part.pulls is not None:
            pulls = self.pulls - ratio * part.pulls
        return self._replace(weight=self.weight - ratio * part.weight, noise=noise, pulls=pulls)

    def scored(self) -> Scored:
        slopes = None if self.pulls is None else self.pulls / self.weight
        errors = 3 * self.noise / (self.weight - self.noise).clamp(min=0)
        return Scored((self.log_factor + self.weight.log())[:, 0], slopes, errors[:, 0])


@dataclass(frozen=True)
class LongSums:
    terms: Tensor  # (owners, 2, points): each end's inequality, or a lone one twice
    limits: Tensor  # (owners, 2)
    widths: Tensor | None  # how many sums each window has, (owners,); None if there are two sums
    caps: tuple[int, ...]  # on the sizes of the core's terms, in rising order
    period: int
    sweep: type[Sweep]

    def scratch(self, width: int) -> int:
        swept = self.sweep.KEPT * states_of(self.caps) + 8 * sum(self.caps)
        return swept + 16 * (self.period + width)

    def score(self, sides: Sides, owners: Tensor, gradient: bool) -> Scored:
        sides = sides.floored()
        terms = self.terms[owners]
        limits = self.limits[owners]
        which = tighter(sides, terms, limits)
        width = ENDLESS if self.widths is None else self.widths[owners, None]
        event = self._window(sides, pick(terms, which), limits.gather(1, which), width, gradient)
        if self.widths is None:
            other = 1 - which
            opposite = -pick(terms, other), -limits.gather(1, other) - 1
            event = event.without(self._window(sides, *opposite, ENDLESS, gradient))
        return event.scored()

    def _window(
        self, sides: Sides, terms: Tensor, limit: Tensor, width: Tensor | int, gradient: bool
    ) -> _Event:
        """That the sum is one of `width` that end at the limit."""
        tilted = TiltedSum(sides, terms, limit)
        shifts = tilted.shifts(terms)
        rooms = tilted.room - _likely_totals(tilted, shifts, self.period)
        window = (-tilted.tilt * rooms).exp_().masked_fill_((rooms < 0) | (rooms >= width), 0)

        is_idle = terms == 0
        costs = tilted.costs.masked_fill(is_idle, math.inf)
        # The series is poor for even odds, and a long term meets its worst angle most often.
        urgency = terms.abs().to(costs.dtype).log1p() / 4 - costs
        core = urgency.topk(len(self.caps)).indices
        core = core.gather(1, terms.gather(1, core).abs().argsort(dim=1))
        sweep = self.sweep(tilted.costs.gather(1, core), shifts.gather(1, core), self.caps)
        inversion = Inversion(costs, shifts, core, sweep, window)
        weight = inversion.weight

        pulls = None
        if gradient:
            flips = torch.where(is_idle, tilted.chances * weight, inversion.flips())
            pulls = tilted.slopes(flips, weight)
        log_factor = tilted.log_bound()[:, None]
        # The parts of that log, and the tilt of each flip that is likely.
        moved = tilted.room.abs() + (tilted.chances * terms.abs()).sum(1, keepdim=True)
        parts = log_factor.abs() + 2 * (tilted.tilt * moved + tilted.chances.sum(1, keepdim=True))
        rounding = torch.finfo(parts.dtype).eps * (4 + math.log2(terms.shape[1])) * parts
        return _Event(log_factor, rounding, weight, inversion.noise, pulls)


def _likely_totals(tilted: Tilted, shifts: Tensor, period: int) -> Tensor:
    """A period of the flips' sums around their mean, each at its remainder: (items, period)."""
    mean = (tilted.chances * shifts).sum(1, keepdim=True).round().long()
    least = shifts.clamp(max=0).sum(1, keepdim=True)
    most = shifts.clamp(min=0).sum(1, keepdim=True)
    first = (mean - period // 2).minimum(most - period + 1).maximum(least)
    return first + ((torch.arange(period, device=shifts.device) - first) & (period - 1))
