"""An event's weight from the characteristic function of a sum of many flips.

That function is a product with a factor for each point. Its logarithm is a sum of power series,
log(1 + x) = x - x^2 / 2 + ..., which takes one fast transform. All the slopes take another.

At even odds that series is slow, so its end is tapered by Euler's method. It is then poor only at
frequencies where the factor is near 0, and there the swept points, which are the most even, have
left nothing.
"""

import math
from collections.abc import Iterator

import torch
from torch import Tensor
from torch.fft import irfft, rfft

from dclk_runtime.backends.portable.tallies.method import SCRATCH_ELEMENTS

DEPTH = 38.0  # sums beyond the period have a chance under e^-38

_PLAIN_TERMS = 16
_TAPERED_TERMS = 28


class Inversion:
    """`weight` is the event's, and `noise` the rounding in that. Both are (items,)."""

    def __init__(
        self, costs: Tensor, shifts: Tensor, swept: Tensor, sums: Tensor, window: Tensor
    ) -> None:
        """The flips of the points that were not swept are (items, points).

        `swept` has the chances of the others' `sums`. `window`, (items, period), has the weight of
        each total, at its remainder by the period, which is a power of 2.
        """
        self._costs = costs
        self._shifts = shifts
        self._swept = swept
        self._period = period = window.shape[1]
        self._places = sums & (period - 1)
        self._degrees = torch.arange(1, _PLAIN_TERMS + _TAPERED_TERMS + 1, device=costs.device)
        self._signs = _tapered_signs(self._degrees, costs.dtype)

        series = torch.zeros_like(window)
        for powers, places in self._powers():
            powers *= (self._signs / self._degrees)[:, None]
            series.scatter_add_(1, places.flatten(1), powers.flatten(1))
        logs = rfft(series)
        log_total = logs[:, :1].real
        self._by_swept = rfft(window) * (logs - log_total).exp_().conj_physical_()
        folded = torch.zeros_like(window).scatter_add_(1, self._places, swept)
        spectrum = self._by_swept * rfft(folded).conj_physical_()
        self._shifted = irfft(spectrum)  # the weight, had the sum been greater by 0, 1, 2 and so on
        self.weight: Tensor = self._shifted[:, 0]
        rounding = torch.finfo(costs.dtype).eps * (16 + log_total[:, 0])
        self.noise = rounding * spectrum.abs().mean(1) + math.exp(-DEPTH)

    def flows(self) -> Tensor:
        """The share in the weight of each sum of the swept points."""
        weights: Tensor = irfft(self._by_swept)
        return self._swept * weights.gather(1, self._places) / self.weight[:, None]

    def gains(self) -> Tensor:
        """What the event adds to each other point's chance of a flip, by x / (1 + x) = x - ..."""
        changes = self._shifted / self.weight[:, None] - 1
        gains = []
        for powers, places in self._powers():
            powers *= changes.gather(1, places.flatten(1)).view_as(powers)
            gains.append(powers.mul_(self._signs[:, None]).sum(1))
        return torch.cat(gains, 1)

    def _powers(self) -> Iterator[tuple[Tensor, Tensor]]:
        """Of the odds, and where they fall in the period: (items, degrees, some points)."""
        degrees = self._degrees[:, None]
        chunk = max(SCRATCH_ELEMENTS // (32 * len(degrees) * len(self._costs)), 1)
        parts = self._costs.split(chunk, 1), self._shifts.split(chunk, 1)
        for costs, shifts in zip(*parts, strict=True):
            powers = (costs[:, None] * -degrees).exp_()
            yield powers, (shifts[:, None] * degrees).bitwise_and_(self._period - 1)


def _tapered_signs(degrees: Tensor, dtype: torch.dtype) -> Tensor:
    """1, -1, 1 and so on, times a binomial distribution's tail."""
    counts = torch.arange(_TAPERED_TERMS + 1, device=degrees.device, dtype=dtype)
    chances = (-(counts + 1).lgamma() - (_TAPERED_TERMS - counts + 1).lgamma()).softmax(0)
    lost = (chances * (counts < (degrees - _PLAIN_TERMS)[:, None])).sum(1)
    return (1 - lost) * (2 * (degrees & 1) - 1)
