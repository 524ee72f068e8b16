"""An inequality on many points, as the methods read it. Its terms are short, by `sums.rounded`."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dclk_runtime.backends.cpu.fused.sizes.log_odds import Floats
from dclk_runtime.backends.cpu.tallies.items import Ints

DEPTH = 40.0  # what is under e^-40 of the whole is left out
ENDLESS = 2**61  # the width of a window that has only one end


@dataclass(frozen=True, eq=False)
class Bound:
    terms: Ints
    limit: int

    @cached_property
    def reals(self) -> Floats:
        """The terms."""
        return self.terms.astype(np.float64)

    @cached_property
    def sizes(self) -> Ints:
        return np.abs(self.terms)

    @cached_property
    def largest(self) -> int:
        return int(self.sizes.max())

    @cached_property
    def order(self) -> Ints:
        """The points, by falling size of their terms."""
        return np.argsort(-self.sizes, kind="stable")

    @cached_property
    def ordered(self) -> Floats:
        """The terms, in that order."""
        return self.reals[self.order]

    @cached_property
    def spread(self) -> int:
        """The most that two likely sums differ under any chances, by Bernstein's inequality."""
        reach = DEPTH * self.largest + 1.1 * math.sqrt(DEPTH * np.square(self.reals).sum())
        return min(int(2 * reach), int(self.sizes.sum()))

    @cached_property
    def is_impossible(self) -> bool:
        return bool(self.terms.clip(max=0).sum() > self.limit)

    @cached_property
    def opposite(self) -> "Bound":
        """It holds just where this one fails."""
        return Bound(-self.terms, -self.limit - 1)

    @cached_property
    def nothing(self) -> "Bound":
        """One that always holds."""
        return Bound(np.zeros_like(self.terms), 0)


class Event(NamedTuple):
    """That the points in one cluster meet both bounds. The tilt is that of the first."""

    odds: Floats  # their log odds of being there
    bound: Bound
    other: Bound
    width: int  # of the bounds' window on one sum, or 0 if they are none
    floor: float = -math.inf  # a log probability that is negligible

    def swapped(self) -> "Event":
        return Event(self.odds, self.other, self.bound, self.width, self.floor)
