"""The Poisson-binomial probability that a cluster's count is within bounds.

Every point's odds are multiplied by one factor e^t, which brings the mean count to the nearest
allowed one. There a discrete Fourier transform is accurate. Its period follows the count's spread,
so the same few frequencies are enough for any number of points.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from dclk_runtime.backends.portable.tallies.log_odds import Scored, Sides, Tilted
from dclk_runtime.backends.portable.tallies.method import SCRATCH_ELEMENTS

_FREQUENCIES = 36  # the others are under e^-26, and so are the counts beyond the period
_NEWTON_STEPS = 4  # 3 can leave the mean of ten million points several deviations off
_STEEPEST = 100.0  # a tilt at which only one count has any weight


@dataclass(frozen=True)
class Counts:
    lows: Tensor  # (owners,)
    highs: Tensor

    def scratch(self, width: int) -> int:
        return 12 * width + 16 * _frequencies(width)

    def score(self, sides: Sides, owners: Tensor, gradient: bool) -> Scored:
        low = self.lows[owners].to(sides.inside.dtype)
        high = self.highs[owners].to(sides.inside.dtype)
        mean = sides.inside.exp().sum(-1)
        target = mean.round().clamp(low, high)
        odds = sides.odds
        centre, shift = _find_tilt(odds, target)
        is_needed = ((mean < low) & (centre + shift > 0)) | ((mean > high) & (centre + shift < 0))
        centre = centre * is_needed
        shift = shift * is_needed
        # In two steps, since the centre may be so great that the shift would be lost in it.
        tilted = Tilted(sides, odds.add_(centre[:, None]).add_(shift[:, None]))
        tilt = centre + shift

        usual = tilted.is_inside.sum(-1)
        chances = torch.where(tilted.is_inside, 1 - tilted.chances, tilted.chances)
        angles, spectrum = _spectrum_of_bounds(tilted, chances.sum(-1), low, high, tilt)
        steps = torch.expm1(1j * angles)[:, :, None]
        parts = chances.split(max(SCRATCH_ELEMENTS // (16 * angles.numel()), 1), dim=-1)
        for part in parts:
            spectrum *= _factors(part, steps).prod(-1)
        weight = spectrum.real.sum(-1)
        log_scores = tilted.log_factor() + tilt * (usual - target) + weight.log()
        if not gradient:
            return Scored(log_scores, None)

        # What a point adds by being inside: its own factor is taken out, and a step put in.
        pulls = (spectrum / weight[:, None])[:, None] * steps.mT
        gains = torch.cat([(pulls @ _factors(part, steps).reciprocal_()) for part in parts], -1)
        gains = torch.where(tilted.is_inside, -gains.real[:, 0], gains.real[:, 0])
        flips = tilted.chances * (1 + (1 - tilted.chances) * gains)
        return Scored(log_scores, tilted.slopes(flips))


def _frequencies(width: int) -> int:
    return min((width + 1) // 2 + 1, _FREQUENCIES)


def _factors(chances: Tensor, steps: Tensor) -> Tensor:
    """The points' characteristic functions, (items, frequencies, points)."""
    return torch.addcmul(steps.new_ones(()), steps, chances[:, None])


def _find_tilt(odds: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    """The shift of the log odds that brings the mean count to the target, in two parts.

    The `target` likeliest points are to lose as much as the others gain. The logs of both amounts
    are nearly straight in the shift, so that Newton's method needs only a few steps.
    """
    n = odds.shape[-1]
    ordered = odds.sort(descending=True).values
    taken = target.long()[:, None]
    last = ordered.gather(-1, (taken - 1).clamp(min=0))
    first = ordered.gather(-1, taken.clamp(max=n - 1))
    takes_none = taken == 0
    takes_all = (taken == n) | first.isneginf()  # the rest is padding
    centre = -torch.where(takes_all, last, torch.where(takes_none, first, (last + first) / 2))
    is_taken = torch.arange(n, device=odds.device) < taken
    signs = torch.stack([is_taken, ~is_taken], -1).to(odds.dtype)  # (items, points, 2)
    ordered += centre
    shift = torch.zeros_like(centre)
    for _ in range(_NEWTON_STEPS):
        tilted = ordered + shift
        strays = torch.where(is_taken, -tilted, tilted).sigmoid_()
        sums = torch.stack([strays, strays * (1 - strays)], 1) @ signs + 1e-30
        amounts, rates = sums.unbind(1)
        shift -= amounts.log().diff() / (rates / amounts).sum(-1, keepdim=True)
    margin = math.log(4 * n)
    shift = torch.where(takes_all, margin, torch.where(takes_none, -margin, shift))
    return centre[:, 0], shift[:, 0]


def _spectrum_of_bounds(
    tilted: Tilted, mean: Tensor, low: Tensor, high: Tensor, tilt: Tensor
) -> tuple[Tensor, Tensor]:
    """The frequencies, and the transform of the allowed counts' weights, which undo the tilt.

    Both are (items, frequencies). Each frequency also stands for its mirror.
    """
    n = tilted.costs.shape[-1]
    count = _frequencies(n)
    if count < _FREQUENCIES:
        reach = torch.full_like(mean, count - 1)
        first = torch.zeros_like(mean)
    else:
        spread = (tilted.chances * (1 - tilted.chances)).sum(-1).sqrt()
        reach = (7.3 * spread + 8).ceil().clamp(min=count - 1)
        first = mean.round() - reach
    period = (2 * reach + 1)[:, None]  # odd, so that no point's factor can be 0
    begin = low.maximum(first)
    end = high.minimum(first + 2 * reach)
    length = (end - begin + 1)[:, None]
    numbers = torch.arange(count, device=mean.device)
    angles = numbers * (2 * math.pi / period)

    # A geometric series, from the end where the weight is 1.
    falls = (tilt < 0)[:, None]
    rate = torch.complex(
        -tilt.abs().clamp(max=_STEEPEST)[:, None].expand_as(angles),
        torch.where(falls, angles, -angles),
    )
    series = torch.where(rate == 0, length, (rate * length).expm1() / rate.expm1())
    turns = (numbers * torch.where(falls, end[:, None], begin[:, None])) % period / period
    sizes = (1 + numbers.sign()) / period
    return angles, series * torch.polar(sizes, -2 * math.pi * turns)
