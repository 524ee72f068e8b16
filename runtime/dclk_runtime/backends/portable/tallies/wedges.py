"""The probability that a cluster meets two inequalities on different sums, as for a mean.

No cluster fails both, so it is P(the first holds) - P(the second fails). Those cancel where the
likeliest ways to meet one bound overshoot the other. Then a core is followed in both sums at once.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dclk_runtime.backends.portable.tallies import enumeration
from dclk_runtime.backends.portable.tallies.cores import (
    CORE,
    affordable,
    by_size,
    choose_core,
    favour,
)
from dclk_runtime.backends.portable.tallies.log_odds import Scored, Sides, Tilted
from dclk_runtime.backends.portable.tallies.sweep import states_of
from dclk_runtime.backends.portable.tallies.windows import (
    ENDLESS,
    GOOD_ERROR,
    Estimate,
    Layout,
    Window,
    estimate,
    tighter_first,
)
from dclk_runtime.backends.portable.tensor_math import log_zero
from dclk_runtime.devices import to_device

Ints = NDArray[np.int64]

_ENUMERATED = 18  # points of a core that is not swept
_MOST_STATES = 2**21  # of one sweep


def grades_of(terms: Ints) -> tuple[Ints, Ints] | None:
    """Whole numbers from 0, (points,), and the two lines, (2, 2), that turn them into the terms.

    A mean's and a share's terms have those, unless they were rounded.
    """
    grades = terms[0] - terms[0].min()
    grades //= np.gcd.reduce(grades) or 1
    bases = terms[:, grades.argmin()]
    rises = (terms[:, grades.argmax()] - bases) // max(grades.max(), 1)
    if not np.array_equal(rises[:, None] * grades + bases[:, None], terms):
        return None
    return grades, np.column_stack([rises, bases])


class Grades(NamedTuple):
    """One sweep follows a count and a sum of grades as two digits of one number."""

    digits: Tensor  # what each point adds to it, (owners, points)
    lines: Tensor  # from the sum of grades and the count to each sum of terms, (owners, 2, 2)
    caps: tuple[int, ...]

    @classmethod
    def of(cls, graded: list[tuple[Ints, Ints]], width: int, device: torch.device) -> Self | None:
        """None if a sweep could take no more points than an enumeration."""
        ranks = np.full((len(graded), width), -1)
        for row, (grades, _) in zip(ranks, graded, strict=True):
            row[: len(grades)] = grades
        highest = np.sort(ranks, axis=1).max(axis=0)
        for count in range(min(width, CORE), min(width - 1, _ENUMERATED), -1):
            caps = (highest[-count:] * (count + 1) + 1).tolist()
            if len(affordable(caps, _MOST_STATES)) == count:
                digits = (ranks * (count + 1) + 1).clip(min=0)
                lines = np.stack([each for _, each in graded])
                return cls(to_device(digits, device), to_device(lines, device), tuple(caps))
        return None

    def fit(self, owners: Tensor, rooms: Tensor) -> Tensor:
        """Whether each number of a sweep has its sums within both rooms, (items, numbers)."""
        base = len(self.caps) + 1
        numbers = torch.arange(sum(self.caps) + 1, device=rooms.device)
        lines = self.lines[owners]
        sums = lines[..., :1] * (numbers // base) + lines[..., 1:] * (numbers % base)
        return (sums <= rooms[..., None]).all(1)


class _Core(NamedTuple):
    points: Tensor  # (items, points of the core)
    is_inside: Tensor  # where the others stay, (items, points)
    needed: Tensor | None  # (items,)


@dataclass(frozen=True)
class Wedges:
    terms: Tensor  # (owners, 2, points)
    limits: Tensor  # (owners, 2)
    layout: Layout
    grades: Grades | None

    def scratch(self, width: int) -> int:
        joint = enumeration.scratch(min(width, _ENUMERATED))
        if self.grades:
            joint = self.layout.sweep.KEPT * states_of(self.grades.caps) + 12 * sum(
                self.grades.caps
            )
        return joint if width <= self._core else max(joint, 2 * self.layout.scratch(width))

    @property
    def _core(self) -> int:
        return len(self.grades.caps) if self.grades else _ENUMERATED

    def score(self, sides: Sides, owners: Tensor, gradient: bool) -> Scored:
        sides = sides.floored()
        odds = sides.odds
        if odds.shape[1] <= self._core:
            every = torch.arange(odds.shape[1], device=odds.device).expand_as(odds)
            return self._follow(sides, owners, _Core(every, odds > 0, None), gradient)

        terms, limits = tighter_first(sides, self.terms[owners], self.limits[owners])
        ends = torch.cat([limits[:, :1], -limits[:, 1:] - 1])
        window = Window(
            torch.cat([terms[:, 0], -terms[:, 1]]), ends, torch.full_like(ends, ENDLESS)
        )
        twice = Sides(sides.inside.repeat(2, 1), sides.outside.repeat(2, 1))
        difference = _Difference(*estimate(twice, window, self.layout, gradient).halves())

        tilted = difference.holds.odds
        is_inside = tilted > 0
        kinds = (1 + is_inside + 2 * (terms[:, 0] > 0)) * terms.any(1)
        costs = odds.abs().minimum(tilted.abs())
        rooms = limits[..., None] - (terms * is_inside[:, None]).sum(-1, keepdim=True)
        overflows = (torch.where(is_inside[:, None], -terms, terms) > rooms).any(1)
        costs = favour(costs, odds.abs().masked_fill_(overflows, math.inf), self._core // 4)
        points = choose_core(costs, kinds, self._core)
        core = _Core(points, is_inside, difference.cancels)
        return difference.or_else(self._follow(sides, owners, core, gradient))

    def _follow(self, sides: Sides, owners: Tensor, core: _Core, gradient: bool) -> Scored:
        """That both inequalities hold, and that no point outside the core leaves its side."""
        points, is_inside, needed = core
        terms = self.terms[owners]
        others = is_inside.scatter(1, points, False)
        rooms = self.limits[owners] - (terms * others[:, None]).sum(-1)
        if self.grades:
            digits = self.grades.digits[owners]
            points = by_size(points, digits)
            own = sides.at(points)
            flips = Tilted(own, own.odds)
            shifts = flips.shifts(digits.gather(1, points))
            sweep = self.layout.sweep(flips.costs, shifts, self.grades.caps, needed)
            fits = self.grades.fit(owners, rooms)
            endings = sweep.logs.masked_fill(~fits, log_zero(sweep.logs.dtype))
            slopes = flips.slopes(sweep.flips(endings.softmax(1))) if gradient else None
            found = Scored(endings.logsumexp(1), slopes)
        else:
            own_terms = terms.gather(2, points[:, None].expand(-1, 2, -1))
            found = enumeration.score(sides.at(points), own_terms, rooms, gradient)
        held = torch.where(is_inside, sides.inside, sides.outside)
        log_scores = found.log_scores + held.scatter_(1, points, 0).sum(1)
        if found.slopes is None:
            return Scored(log_scores, None)
        slopes = torch.where(is_inside, sides.outside.exp(), -sides.inside.exp())
        return Scored(log_scores, slopes.scatter_(1, points, found.slopes))


class _Difference:
    def __init__(self, holds: Estimate, fails: Estimate) -> None:
        self.holds = holds
        self.fails = fails
        log_ratio = (fails.factor - holds.factor) + (fails.log_weight - holds.log_weight)
        self.ratio = log_ratio.clamp_(max=0).exp_()
        self.error = holds.error + (self.ratio * fails.error).nan_to_num()  # over P(it holds)
        self.cancels = (self.ratio > 0.5) & (self.error > GOOD_ERROR * (1 - self.ratio))

    def or_else(self, of_core: Scored) -> Scored:
        """It stands, unless it cancels and tells nothing that the core does not."""
        holds, fails = self.holds, self.fails
        left = 1 - self.ratio
        log_holds = holds.factor + holds.log_weight
        unseen = left - (of_core.log_scores - log_holds).exp()
        is_found = of_core.log_scores > log_zero(left.dtype) / 2
        takes_core = self.cancels & is_found & (unseen < self.error)
        # Where neither tells anything, what the error could hide stands for the score.
        is_lost = self.cancels & (self.error >= left)
        log_scores = log_holds + torch.where(is_lost, self.error.clamp(max=1), left).log()
        log_scores = torch.where(takes_core, of_core.log_scores, log_scores)
        if holds.slopes is None or fails.slopes is None or of_core.slopes is None:
            return Scored(log_scores, None)
        ratio = self.ratio.masked_fill(is_lost, 0)[:, None]
        slopes = (holds.slopes - ratio * fails.slopes) / (1 - ratio)
        return Scored(log_scores, torch.where(takes_core[:, None], of_core.slopes, slopes))
