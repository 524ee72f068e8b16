"""The probability that a weighted sum lies in a window that ends at a limit.

A tilt t takes t times its term from each point's log odds, and brings the mean to the limit. The
*room* is what a sum lacks of the limit. The probability is then a known factor, Chernoff's bound,
times the event's *weight*: its mean of e^(-t room) under the tilt.

The likeliest points to flip, the *core*, are swept exactly. The others join them by the inversion,
whose rounding is absolute. Sharp odds can leave a weight so small that it is lost in that. Then
the core alone is used, as in a knapsack's core algorithm.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dclk_runtime.backends.portable.tallies.cores import affordable, by_size, choose_core, favour
from dclk_runtime.backends.portable.tallies.inversion import DEPTH, Inversion
from dclk_runtime.backends.portable.tallies.log_odds import Scored, Sides, Tilted
from dclk_runtime.backends.portable.tallies.sweep import Sweep, states_of
from dclk_runtime.backends.portable.tensor_math import log_zero

ENDLESS = 2**62  # the width of a window that has only one end
GOOD_ERROR = 1e-11  # relative, of one cluster's probability

_MOST_STATES = 2**23  # of one sweep
_TILTS = 1e-8, 1e14  # between which one is sought
_SEARCH_ROUNDS = 16  # each of which leaves a quarter


@dataclass(frozen=True)
class Layout:
    """What follows from the back end and the terms alone."""

    sweep: type[Sweep]
    caps: tuple[int, ...]  # on the sizes of the core's terms, in rising order
    period: int  # 0 if the core has every point

    @classmethod
    def of(cls, terms: NDArray[np.int64], sweep: type[Sweep]) -> Self:
        """For all these sums, (..., points)."""
        sizes = np.sort(np.abs(terms).reshape(-1, terms.shape[-1]), axis=1)
        caps = affordable(sizes.max(axis=0).tolist(), _MOST_STATES)
        if len(caps) == terms.shape[-1]:
            return cls(sweep, caps, 0)
        # Hoeffding's bound, and one flip more for the slopes of rare ones.
        reach = np.sqrt(DEPTH / 2 * np.square(sizes, dtype=np.float64).sum(axis=1)) + sizes[:, -1]
        longest = int(np.minimum(2 * reach + 2, sizes.sum(axis=1)).max())
        return cls(sweep, caps, 2 ** max(longest.bit_length(), 1))

    def scratch(self, width: int) -> int:
        return (
            self.sweep.KEPT * states_of(self.caps) + 8 * (sum(self.caps) + self.period) + 16 * width
        )


class Window(NamedTuple):
    terms: Tensor  # (items, points)
    limit: Tensor  # (items, 1)
    width: Tensor  # how many sums it has, (items, 1)


class Estimate(NamedTuple):
    """Log probabilities, in two parts so that one can be taken from another."""

    factor: Tensor  # (items,)
    log_weight: Tensor
    error: Tensor  # relative, of the probability
    odds: Tensor  # under the tilt, (items, points)
    slopes: Tensor | None

    def halves(self) -> tuple["Estimate", "Estimate"]:
        parts = zip(*(each.chunk(2) for each in self[:-1]), strict=True)
        slopes = (None, None) if self.slopes is None else self.slopes.chunk(2)
        first, second = (
            Estimate._make([*own, last]) for own, last in zip(parts, slopes, strict=True)
        )
        return first, second


@dataclass(frozen=True)
class Windows:
    terms: Tensor  # (owners, 2, points): each end's inequality, or a lone one twice
    limits: Tensor  # (owners, 2)
    widths: Tensor  # (owners,)
    layout: Layout

    def scratch(self, width: int) -> int:
        return self.layout.scratch(width)

    def score(self, sides: Sides, owners: Tensor, gradient: bool) -> Scored:
        sides = sides.floored()
        terms, limits = tighter_first(sides, self.terms[owners], self.limits[owners])
        window = Window(terms[:, 0], limits[:, :1], self.widths[owners, None])
        found = estimate(sides, window, self.layout, gradient)
        return Scored(found.factor + found.log_weight, found.slopes)


def tighter_first(sides: Sides, terms: Tensor, limits: Tensor) -> tuple[Tensor, Tensor]:
    """Each item's two inequalities, with the one that is likelier to fail in front."""
    chances = sides.inside.exp()[:, None]
    means = (chances * terms).sum(-1)
    spreads = (chances * (1 - chances) * terms * terms).sum(-1).sqrt() + terms.abs().amax(-1) + 1
    swaps = ((limits - means + 0.5) / spreads).diff() < 0
    terms = torch.where(swaps[..., None], terms.flip(1), terms)
    return terms, torch.where(swaps, limits.flip(1), limits)


def estimate(sides: Sides, window: Window, layout: Layout, gradient: bool) -> Estimate:
    terms = window.terms
    odds = sides.odds
    tilt = _find_tilt(odds, terms.to(odds.dtype), window.limit)
    odds -= tilt * terms
    tilted = Tilted(sides, odds)
    shifts = tilted.shifts(terms)
    room = window.limit - (terms * tilted.is_inside).sum(-1, keepdim=True)
    factor = tilted.log_factor() + (tilt * room)[:, 0]

    def log_weights(sums: Tensor) -> Tensor:
        rooms = room - sums
        return (-tilt * rooms).masked_fill_((rooms < 0) | (rooms >= window.width), -math.inf)

    sizes = terms.abs()
    core = torch.arange(terms.shape[1], device=odds.device).expand_as(terms)
    if layout.period:
        count = len(layout.caps)
        finishes = _finishing_costs(tilted.costs, shifts, room, tilt, window.width)
        core = choose_core(favour(tilted.costs, finishes, count // 4), sizes, count)
    core = by_size(core, sizes)
    sweep = layout.sweep(tilted.costs.gather(1, core), shifts.gather(1, core), layout.caps)
    sums = sweep.least + torch.arange(sweep.logs.shape[1], device=odds.device)
    drift = _drift(tilted, shifts, core)
    endings = (sweep.logs + log_weights(sums + drift)).clamp_(min=log_zero(odds.dtype))
    log_weight = endings.logsumexp(1)
    is_lost = log_weight < log_zero(odds.dtype) / 2
    error = torch.finfo(odds.dtype).eps * (len(layout.caps) + 4 * log_weight.abs())
    flows = endings.softmax(1)
    flips = tilted.chances

    if layout.period:
        totals = _likely_totals(tilted, shifts, layout.period)
        others = tilted.costs.scatter(1, core, math.inf)
        inversion = Inversion(others, shifts, sweep.logs.exp(), sums, log_weights(totals).exp_())
        weight, noise = inversion.weight, inversion.noise
        sees_more = (weight > 4 * noise) & ((weight - log_weight.exp()).abs() > noise)
        is_inverted = sees_more | (noise < GOOD_ERROR * weight)
        # Where the core finds nothing either, the bound stands for the score, with its slopes.
        is_lost &= ~is_inverted
        most = (weight.abs() + 4 * noise).log()
        log_weight = torch.where(is_lost, most, log_weight.minimum(most))
        log_weight = torch.where(is_inverted, weight.log(), log_weight)
        missed = others.neg().exp_().masked_fill_(sizes == 0, 0).sum(1).log().minimum(noise.log())
        error = torch.where(is_inverted, noise / weight, error + (missed - log_weight).exp())
        if gradient:
            flows = torch.where(is_inverted[:, None], inversion.flows(), flows)
            flips = torch.where(is_inverted[:, None], flips + inversion.gains(), flips)
    if not gradient:
        return Estimate(factor, log_weight, error, odds, None)
    flips = flips.scatter(1, core, sweep.flips(flows))
    flips = torch.where(is_lost[:, None], tilted.chances, flips)
    return Estimate(factor, log_weight, error, odds, tilted.slopes(flips))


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


def _finishing_costs(
    costs: Tensor, shifts: Tensor, room: Tensor, tilt: Tensor, width: Tensor
) -> Tensor:
    """Of each flip and the room that it leaves, after any number of flips like the cheapest."""
    costs = costs.masked_fill(shifts == 0, math.inf)
    step = shifts.gather(1, costs.argmin(1, keepdim=True)).abs().clamp(min=1)
    left = (room - shifts) % step
    return (costs + tilt * left).masked_fill_(left >= width, math.inf)


def _drift(tilted: Tilted, shifts: Tensor, core: Tensor) -> Tensor:
    """About what the points outside the core add, in steps that the likeliest of them can take."""
    chances = tilted.chances.masked_fill(shifts == 0, 0).scatter_(1, core, 0)
    step = shifts.gather(1, chances.argmax(1, keepdim=True)).abs().clamp(min=1)
    return step * ((chances * shifts).sum(1, keepdim=True) / step).round().long()


def _likely_totals(tilted: Tilted, shifts: Tensor, period: int) -> Tensor:
    """A period of the flips' sums around their mean, each at its remainder: (items, period)."""
    mean = (tilted.chances * shifts).sum(1, keepdim=True).round().long()
    least = shifts.clamp(max=0).sum(1, keepdim=True)
    most = shifts.clamp(min=0).sum(1, keepdim=True)
    first = (mean - period // 2).minimum(most - period + 1).maximum(least)
    return first + ((torch.arange(period, device=shifts.device) - first) & (period - 1))
