"""The probability that a cluster meets one or two linear inequalities, for many points.

Two that are not a window on one sum give P(the first holds) - P(the second fails), since no
cluster fails both.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from dclk_runtime.backends.portable.tallies.log_odds import Scored, Sides
from dclk_runtime.backends.portable.tallies.windows import Estimate, Layout, Window, estimate

ENDLESS = 2**62  # the width of a window that has only one end


@dataclass(frozen=True)
class LongSums:
    terms: Tensor  # (owners, 2, points); a lone inequality is there twice
    limits: Tensor  # (owners, 2)
    widths: Tensor  # of the windows, (owners,)
    are_windows: bool
    layout: Layout

    def scratch(self, width: int) -> int:
        return self.layout.scratch(width) * (1 if self.are_windows else 2)

    def score(self, sides: Sides, owners: Tensor, gradient: bool) -> Scored:
        sides = sides.floored()
        terms, limits = _tighter_first(sides, self.terms[owners], self.limits[owners])
        widths = self.widths[owners][:, None]
        if self.are_windows:
            window = Window(terms[:, 0], limits[:, :1], widths)
            found = estimate(sides, window, self.layout, gradient)
            return Scored(found.factor + found.log_weight, found.slopes)
        window = Window(
            torch.cat([terms[:, 0], -terms[:, 1]]),
            torch.cat([limits[:, :1], -limits[:, 1:] - 1]),
            widths.repeat(2, 1),
        )
        twice = Sides(sides.inside.repeat(2, 1), sides.outside.repeat(2, 1))
        return _difference(estimate(twice, window, self.layout, gradient))


def _tighter_first(sides: Sides, terms: Tensor, limits: Tensor) -> tuple[Tensor, Tensor]:
    chances = sides.inside.exp()[:, None]
    means = (chances * terms).sum(-1)
    spreads = (chances * (1 - chances) * terms * terms).sum(-1).sqrt() + terms.abs().amax(-1) + 1
    swaps = ((limits + 0.5 - means) / spreads).diff() < 0
    return (
        torch.where(swaps[..., None], terms.flip(1), terms),
        torch.where(swaps, limits.flip(1), limits),
    )


def _difference(both: Estimate) -> Scored:
    """The first half's probabilities less the second's."""
    factor, other_factor = both.factor.chunk(2)
    log_weight, other_weight = both.log_weight.chunk(2)
    error, other_error = both.error.chunk(2)
    ratio = ((other_factor - factor) + (other_weight - log_weight)).clamp(max=0).exp()
    error = error + (ratio * other_error).nan_to_num()
    # Where nothing of it can be trusted, the first stands for it: that is an upper bound.
    ratio = ratio.masked_fill(error >= 1 - ratio, 0)
    log_scores = factor + log_weight + ratio.neg().log1p()
    if both.slopes is None:
        return Scored(log_scores, None)
    slopes, other_slopes = both.slopes.chunk(2)
    return Scored(log_scores, (slopes - ratio[:, None] * other_slopes) / (1 - ratio[:, None]))
