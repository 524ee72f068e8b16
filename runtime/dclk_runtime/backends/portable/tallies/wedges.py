"""The probability that a cluster meets two inequalities on different sums, as for a mean.

No cluster fails both, so it is P(the first holds) - P(the second fails). Those cancel where the
likeliest ways to meet one bound overshoot the other. Then a core is followed in both sums at once.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dclk_runtime.backends.portable.tallies import enumeration
from dclk_runtime.backends.portable.tallies.cores import CORE, affordable, by_size, choose_core
from dclk_runtime.backends.portable.tallies.log_odds import Scored, Sides, Tilted
from dclk_runtime.backends.portable.tallies.sweep import Sweep, tape_length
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

_ENUMERATED = 20  # points of a core that is not swept
_LONGEST_TAPE = 2**22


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
            if len(affordable(caps, _LONGEST_TAPE)) == count:
                digits = (ranks * (count + 1) + 1).clip(min=0)
                lines = np.stack([each for _, each in graded])
                return cls(to_device(digits, device), to_device(lines, device), tuple(caps))
        return None


@dataclass(frozen=True)
class Wedges:
    terms: Tensor  # (owners, 2, points)
    limits: Tensor  # (owners, 2)
    layout: Layout
    grades: Grades | None

    def scratch(self, width: int) -> int:
        joint = enumeration.scratch(min(width, _ENUMERATED))
        if self.grades:
            joint = tape_length(self.grades.caps) + 12 * sum(self.grades.caps)
        return joint if width <= self._core else max(joint, 2 * self.layout.scratch(width))

    @property
    def _core(self) -> int:
        return len(self.grades.caps) if self.grades else _ENUMERATED

    def score(self, sides: Sides, owners: Tensor, gradient: bool) -> Scored:
        sides = sides.floored()
        odds = sides.odds
        if odds.shape[1] <= self._core:
            every = torch.arange(odds.shape[1], device=odds.device).expand_as(odds)
            return self._follow_core(sides, owners, every, odds > 0, gradient)

        terms, limits = tighter_first(sides, self.terms[owners], self.limits[owners])
        ends = torch.cat([limits[:, :1], -limits[:, 1:] - 1])
        window = Window(
            torch.cat([terms[:, 0], -terms[:, 1]]), ends, torch.full_like(ends, ENDLESS)
        )
        twice = Sides(sides.inside.repeat(2, 1), sides.outside.repeat(2, 1))
        holds, fails = estimate(twice, window, self.layout, gradient).halves()

        is_inside = holds.odds > 0
        kinds = (1 + is_inside + 2 * (terms[:, 0] > 0)) * terms.any(1)
        core = choose_core(odds.abs().minimum(holds.odds.abs()), kinds, self._core)
        return _best(holds, fails, self._follow_core(sides, owners, core, is_inside, gradient))

    def _follow_core(
        self, sides: Sides, owners: Tensor, core: Tensor, is_inside: Tensor, gradient: bool
    ) -> Scored:
        """That both hold, and that each point outside the core is where `is_inside` has it."""
        terms = self.terms[owners]
        others = is_inside.scatter(1, core, False)
        rooms = self.limits[owners] - (terms * others[:, None]).sum(-1)
        if self.grades:
            digits = self.grades.digits[owners]
            core = by_size(core, digits)
        own = Sides(sides.inside.gather(1, core), sides.outside.gather(1, core))
        if self.grades:
            lines = self.grades.lines[owners]
            found = _sweep(own, digits.gather(1, core), lines, rooms, self.grades.caps, gradient)
        else:
            own_terms = terms.gather(2, core[:, None].expand(-1, 2, -1))
            found = enumeration.score(own, own_terms, rooms, gradient)
        held = torch.where(is_inside, sides.inside, sides.outside)
        log_scores = found.log_scores + held.scatter_(1, core, 0).sum(1)
        if found.slopes is None:
            return Scored(log_scores, None)
        slopes = torch.where(is_inside, sides.outside.exp(), -sides.inside.exp())
        return Scored(log_scores, slopes.scatter_(1, core, found.slopes))


def _sweep(
    sides: Sides, digits: Tensor, lines: Tensor, rooms: Tensor, caps: tuple[int, ...], keep: bool
) -> Scored:
    points = Tilted(sides, sides.odds)
    sweep = Sweep(points.costs, torch.where(points.is_inside, -digits, digits), caps, keep)
    numbers = torch.arange(sweep.logs.shape[1], device=digits.device)
    base = len(caps) + 1
    sums = lines[..., :1] * (numbers // base) + lines[..., 1:] * (numbers % base)
    endings = sweep.logs.masked_fill((sums > rooms[..., None]).any(1), log_zero(sweep.logs.dtype))
    slopes = points.slopes(sweep.flips(endings.softmax(1))) if keep else None
    return Scored(endings.logsumexp(1), slopes)


def _best(holds: Estimate, fails: Estimate, of_core: Scored) -> Scored:
    """The difference, unless it cancels and tells nothing that the core does not."""
    ratio = (fails.factor - holds.factor) + (fails.log_weight - holds.log_weight)
    ratio = ratio.clamp_(max=0).exp_()
    error = holds.error + (ratio * fails.error).nan_to_num()
    log_holds = holds.factor + holds.log_weight
    unseen = (1 - ratio) - (of_core.log_scores - log_holds).exp()
    is_blurred = (ratio > 0.5) & (error > GOOD_ERROR * (1 - ratio)) & (unseen < error)
    takes_core = is_blurred & (of_core.log_scores > log_zero(ratio.dtype) / 2)
    # Where neither tells anything, what the error could hide stands for the score.
    is_lost = is_blurred & (error >= 1 - ratio)
    left = torch.where(is_lost, error.clamp(max=1), 1 - ratio)
    log_scores = torch.where(takes_core, of_core.log_scores, log_holds + left.log())
    if holds.slopes is None or fails.slopes is None or of_core.slopes is None:
        return Scored(log_scores, None)
    ratio = ratio.masked_fill(is_lost, 0)[:, None]
    slopes = (holds.slopes - ratio * fails.slopes) / (1 - ratio)
    return Scored(log_scores, torch.where(takes_core[:, None], of_core.slopes, slopes))
