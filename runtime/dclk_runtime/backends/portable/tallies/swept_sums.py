"""Weighted sums with so few values that a sweep follows them all. It is exact at any odds.

A sweep adds up one whole number, to which each point inside the cluster gives its *step*. A total
is that number itself. The two sums of a mean with both ends follow from a count and a sum of
grades, which are the number's two digits.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dclk_runtime.backends.portable.tallies.log_odds import Scored, Sides
from dclk_runtime.backends.portable.tallies.sweep import Sweep, states_of
from dclk_runtime.backends.portable.tallies.tilts import TiltedSum, pick, tighter
from dclk_runtime.backends.portable.tensor_math import log_zero

Ints = NDArray[np.int64]

MOST_WORK = 2**24  # the points that have a step, times the number's range


class Digits(NamedTuple):
    steps: Ints  # (points,)
    base: int
    lines: Ints  # (2, 2): each sum of terms, from the high digit and the low one

    @classmethod
    def of(cls, terms: Ints) -> Self | None:
        """For two sums, (2, points). None if no sweep can follow them."""
        first, second = terms
        if np.array_equal(first, second) or np.array_equal(first, -second):
            sign = 1 if np.array_equal(first, second) else -1
            digits = cls(first, 1, np.array([[1, 0], [sign, 0]]))
        else:
            grades = first - first.min()
            grades //= np.gcd.reduce(grades) or 1
            lowest = terms[:, grades.argmin()]
            rises = (terms[:, grades.argmax()] - lowest) // max(grades.max(), 1)
            if not np.array_equal(rises[:, None] * grades + lowest[:, None], terms):
                return None  # they were rounded
            base = len(grades) + 1
            digits = cls(grades * base + 1, base, np.column_stack([rises, lowest]))
        work = int(np.count_nonzero(digits.steps)) * int(np.abs(digits.steps).sum())
        return digits if work <= MOST_WORK else None


@dataclass(frozen=True)
class SweptSums:
    terms: Tensor  # (owners, 2, points): each end's inequality, or a lone one twice
    limits: Tensor  # (owners, 2)
    # The owners' digits:
    steps: Tensor
    bases: Tensor
    lines: Tensor
    caps: tuple[int, ...]  # on the sizes of the steps that are not 0, in rising order
    sweep: type[Sweep]

    def scratch(self, width: int) -> int:
        return self.sweep.KEPT * states_of(self.caps) + 12 * sum(self.caps) + 16 * width

    def score(self, sides: Sides, owners: Tensor, gradient: bool) -> Scored:
        sides = sides.floored()
        terms = self.terms[owners]
        limits = self.limits[owners]
        steps = self.steps[owners]
        # The tilt keeps the logs that matter small, and so their rounding.
        which = tighter(sides, terms, limits)
        tilted = TiltedSum(sides, pick(terms, which), limits.gather(1, which))
        points = steps.abs().argsort(dim=1)[:, -len(self.caps) :]
        shifts = tilted.shifts(steps).gather(1, points)
        sweep = self.sweep(tilted.costs.gather(1, points), shifts, self.caps)

        least = steps.clamp(max=0).sum(1, keepdim=True)
        numbers = least + torch.arange(sweep.logs.shape[1], device=steps.device)
        rooms = limits[..., None] - self._sums(numbers, owners)
        zero = log_zero(sweep.logs.dtype)
        endings = sweep.logs - tilted.tilt * pick(rooms, which)
        endings.masked_fill_((rooms < 0).any(1), zero).clamp_(min=zero)
        log_weights = endings.logsumexp(1)
        log_scores = tilted.log_bound() + log_weights
        if not gradient:
            return Scored(log_scores, None)
        flips = tilted.chances.scatter(1, points, sweep.flips(endings.softmax(1)))
        is_impossible = log_weights[:, None] < zero / 2
        return Scored(log_scores, tilted.slopes(flips).masked_fill_(is_impossible, 0))

    def _sums(self, numbers: Tensor, owners: Tensor) -> Tensor:
        """Both sums of terms, (items, 2, numbers)."""
        bases = self.bases[owners, None]
        lines = self.lines[owners]
        high = numbers // bases
        low = numbers % bases
        return lines[..., :1] * high[:, None] + lines[..., 1:] * low[:, None]
