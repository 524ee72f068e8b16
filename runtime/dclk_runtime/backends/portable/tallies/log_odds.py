"""From rows to their odds of being in one cluster, and from slopes by those back to the logits."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

LEAST_LOG = -1e12  # of a chance in a weighted sum, so that no tilt overflows


class Sides(NamedTuple):
    """Each point's log chances of being inside and outside a cluster, (items, points)."""

    inside: Tensor
    outside: Tensor

    @property
    def odds(self) -> Tensor:
        return self.inside - self.outside

    def floored(self) -> "Sides":
        return Sides(self.inside.clamp(min=LEAST_LOG), self.outside.clamp(min=LEAST_LOG))


class Scored(NamedTuple):
    """The items' log probabilities, and their slopes by each log odds, (items, points)."""

    log_scores: Tensor
    slopes: Tensor | None
    errors: Tensor | None = None  # the most that either is off, (items,), unless they are exact


class Rows:
    """Normalised rows in logs, (..., k, points)."""

    def __init__(self, logs: Tensor) -> None:
        self.logs = logs
        self.chances = logs.exp()
        self.tops = logs.argmax(-2, keepdim=True)
        # Only in the likeliest cluster does 1 - chance cancel. There the others are summed.
        self.others = logs.scatter(-2, self.tops, -math.inf).logsumexp(-2, keepdim=True)

    def outside(self) -> Tensor:
        """The log of the chance of being anywhere else."""
        return self.chances.neg().log1p_().scatter_(-2, self.tops, self.others)

    def loss_gradient(self, slopes: Tensor) -> Tensor:
        """By the logits, from the log score's slopes by each log odds."""
        own = (slopes / (1 - self.chances)).scatter_(-2, self.tops, 0)
        shared = own.sum(-2, keepdim=True)
        at_top = slopes.gather(-2, self.tops)
        shares = (self.logs - self.others).exp_().scatter_(-2, self.tops, -1)
        return shares.mul_(at_top).addcmul_(self.chances, shared).sub_(own)


class Tilted:
    """Points whose odds were changed. Each has a usual side, and *flips* if it takes the other."""

    def __init__(self, sides: Sides, odds: Tensor) -> None:
        self.sides = sides
        self.is_inside = odds > 0
        self.costs = odds.abs()  # minus the log odds of a flip
        self.chances = self.costs.neg().sigmoid_()  # of a flip

    def shifts(self, terms: Tensor) -> Tensor:
        """What each flip adds to the sum of these terms."""
        return torch.where(self.is_inside, -terms, terms)

    def log_factor(self) -> Tensor:
        """The log of the usual sides' true probability over their tilted one, (items,)."""
        usual = torch.where(self.is_inside, self.sides.inside, self.sides.outside)
        return usual.sub_(self.chances.neg().log1p_()).sum(-1)

    def slopes(self, flips: Tensor, weight: Tensor | float = 1.0) -> Tensor:
        """By each log odds, from each point's chance of a flip given the event.

        Both come multiplied by `weight`.
        """
        untilted = torch.where(self.is_inside, self.sides.outside, self.sides.inside).exp_()
        gains = flips - untilted.mul_(weight)
        return torch.where(self.is_inside, -gains, gains)
