"""An event's weight from the characteristic function of a sum of many flips, and its error.

At a frequency, a flip with odds r <= 1 has the factor (1 + x) / (1 + r), where |x| = r. The *core*,
the points with the most even odds, is swept. For the others, 1 / (1 + x) is replaced by Euler's
tapered series, (1 - R) / (1 + x) with R = x^16 ((1 - x) / 2)^28, and log(1 + x) by its integral.
Those are polynomials, so all the points take one fast transform, and all the slopes another.

The bound holds for the weight, and for its part in which any one point flips:

1. A factor's size is at most e^-(pq (1 - cos)), for the chances p and q of the flip. Let B be the
   product of those. The spectrum is at most B. So is that of a part, which has p <= 1/2 in place
   of a factor whose bound is at least e^-1/2.
2. Let H be the sum of |R| + 1.5e-14 r^16 over the points. A frequency with H > 1e-3 is left out,
   which costs at most B. In the others, |1 + tx| >= 0.2 for all t in [0, 1], since otherwise
   r >= 0.8 and |1 - x| >= 1.8, and so |R| > 1e-3.
3. With b = max(|1 - x| / 2, 0.32), |R(tx)| <= (rt)^16 (tb + (1 - t) / 2)^28, which rises with t.
   As 0.32^28 < 1.5e-14, the integrals are off by at most 5 H in all. With the one R in a part, the
   relative error is at most e^(6 H) - 1.
4. The window's weights are at most 1, so sums beyond the period cost at most 2 e^-DEPTH.
5. Rounding is taken at its worst, to first order. A transform is off by at most 4 eps for each
   halving of the period: in each entry against its input's 1-norm, and in the 2-norm against its
   result's (Higham, Accuracy and Stability of Numerical Algorithms, section 24.1).
"""

import math
from collections.abc import Iterator

import torch
from torch import Tensor
from torch.fft import irfft, rfft

from dclk_runtime.backends.portable.tallies.method import SCRATCH_ELEMENTS
from dclk_runtime.backends.portable.tallies.sweep import Sweep

DEPTH = 38.0
CORE = 32  # points

_PLAIN_TERMS = 16
_TAPERED_TERMS = 28
_TERMS = _PLAIN_TERMS + _TAPERED_TERMS
_LEAST_REMAINDER = 1.5e-14
_MOST_REMAINDER = 1e-3


class Inversion:
    """`weight` is the event's, and `noise` the most that it or `flips` is off: (items, 1)."""

    def __init__(
        self, costs: Tensor, shifts: Tensor, core: Tensor, sweep: Sweep, window: Tensor
    ) -> None:
        """The flips are (items, points), and `sweep` is of the points `core`.

        `window`, (items, period), has the weight of each total, at its remainder by the period,
        which is a power of 2.
        """
        self._costs = costs.scatter(1, core, math.inf)
        self._shifts = shifts
        self._core = core
        self._sweep = sweep
        self._period = period = window.shape[1]
        self._degrees = torch.arange(1, _TERMS + 1, device=costs.device)
        self._signs = _tapered_signs(self._degrees, costs.dtype)
        self._swept = sweep.logs.exp()
        sums = sweep.least + torch.arange(self._swept.shape[1], device=costs.device)
        self._places = sums & (period - 1)

        logs, remainders, slips = self._expand(window)
        is_dropped = remainders > _MOST_REMAINDER
        of_window = rfft(window)
        self._by_swept = of_window * logs.exp_().masked_fill_(is_dropped, 0).conj_physical_()
        folded = torch.zeros_like(window).scatter_add_(1, self._places, self._swept)
        # The weight, had the sum been greater by 0, 1, 2 and so on.
        self._shifted: Tensor = irfft(self._by_swept * rfft(folded).conj_physical_())
        self.weight = self._shifted[:, :1]

        relative = (6 * remainders + slips).expm1_().masked_fill_(is_dropped, 1)
        errors = of_window.abs() * _envelope(costs, shifts, window) * relative
        # A step of the sweep loses 25 eps of the core's chances, whose entropy is under 23. The
        # slopes' series multiply that and the core's transform by 5, and the last one by _TERMS.
        rounding = _rounding(window)
        of_core = 25 * CORE * torch.finfo(costs.dtype).eps + rounding
        errors += (5 * of_core + _TERMS * rounding) * self._by_swept.abs()
        self.noise: Tensor = (
            errors.sum(1, keepdim=True) * (2 / period)  # each frequency has a mirror
            + 2 * rounding * window.square().sum(1, keepdim=True).sqrt()
            + 2 * math.exp(-DEPTH)
        )

    def flips(self) -> Tensor:
        """The part of the weight in which each point flips, by x / (1 + x) = x - x^2 + ..."""
        parts = []
        for powers, places in self._powers():
            powers *= self._shifted.gather(1, places.flatten(1)).view_as(powers)
            parts.append(powers.mul_(self._signs[:, None]).sum(1))
        flows = self._swept * irfft(self._by_swept).gather(1, self._places)
        return torch.cat(parts, 1).scatter_(1, self._core, self._sweep.flips(flows))

    def _expand(self, window: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """At each frequency, the log of the others' product, and H; and that log's rounding."""
        n = self._costs.shape[1]
        series = _Series(window, n)
        remainders = _Series(window, n)
        cosines = _remainder_cosines(self._degrees, window.dtype)
        for powers, places in self._powers():
            own = cosines @ powers
            remainders.add(own[:, 1:], places[:, : len(cosines) - 1])
            remainders.add(own[:, :1], torch.zeros_like(places[:, :1]))
            series.add(powers.mul_((self._signs / self._degrees)[:, None]), places)
        logs = series.transform()
        most = remainders.transform().real + remainders.error()
        return logs - logs[:, :1].real, most, 2 * series.error()

    def _powers(self) -> Iterator[tuple[Tensor, Tensor]]:
        """Of the odds, and where they fall in the period: (items, degrees, some points)."""
        degrees = self._degrees[:, None]
        chunk = max(SCRATCH_ELEMENTS // (32 * _TERMS * len(self._costs)), 1)
        parts = self._costs.split(chunk, 1), self._shifts.split(chunk, 1)
        for costs, shifts in zip(*parts, strict=True):
            powers = (costs[:, None] * -degrees).exp_()
            yield powers, (shifts[:, None] * degrees).bitwise_and_(self._period - 1)


class _Series:
    """The sum of n points' polynomials, in each of which the terms' sizes add up to under 5.

    A card adds in any order, and the rounding of that could grow as n^2. So most of each term is
    put on a grid, where it is added exactly.
    """

    def __init__(self, like: Tensor, n: int) -> None:
        self._eps = torch.finfo(like.dtype).eps
        self._count = _TERMS * n
        self._grid = self._eps * 2.0 ** (5 * n).bit_length()
        self._wholes = torch.zeros_like(like)
        self._rests = torch.zeros_like(like)
        self._norm = torch.ones_like(like[:, :1])

    def add(self, terms: Tensor, places: Tensor) -> None:
        terms = terms.flatten(1)
        wholes = (terms / self._grid).round_().mul_(self._grid)
        self._wholes.scatter_add_(1, places.flatten(1), wholes)
        self._rests.scatter_add_(1, places.flatten(1), terms - wholes)
        self._norm += terms.abs().sum(1, keepdim=True)

    def transform(self) -> Tensor:
        spectrum: Tensor = rfft(self._wholes + self._rests)
        return spectrum

    def error(self) -> Tensor:
        """Of any entry of the transform, (items, 1)."""
        return _rounding(self._wholes) * self._norm + self._eps * self._count**2 * self._grid


def _rounding(series: Tensor) -> float:
    """Of a transform, and of the few steps that make its input."""
    return torch.finfo(series.dtype).eps * (4 * math.log2(series.shape[1]) + 16)


def _envelope(costs: Tensor, shifts: Tensor, window: Tensor) -> Tensor:
    """B at each frequency."""
    variances = costs.sigmoid() * costs.neg().sigmoid()
    places = shifts & (window.shape[1] - 1)
    cosines: Tensor = rfft(torch.zeros_like(window).scatter_add_(1, places, variances)).real
    return (cosines - cosines[:, :1]).exp_()


def _binomials(n: int, counts: Tensor) -> Tensor:
    """The chances of so many heads among n coins, or 0 beyond them."""
    logs = (counts + 1).lgamma() + (-counts + n + 1).lgamma()
    return logs.neg_().exp_() * math.ldexp(math.factorial(n), -n)


def _tapered_signs(degrees: Tensor, dtype: torch.dtype) -> Tensor:
    """1, -1, 1 and so on, times a binomial distribution's tail."""
    counts = torch.arange(_TAPERED_TERMS + 1, device=degrees.device, dtype=dtype)
    chances = _binomials(_TAPERED_TERMS, counts)
    lost = (chances * (counts < (degrees - _PLAIN_TERMS)[:, None])).sum(1)
    return (1 - lost) * (2 * (degrees & 1) - 1)


def _remainder_cosines(degrees: Tensor, dtype: torch.dtype) -> Tensor:
    """A point's term of H, by the cosines of its angle's multiples: (multiples, powers of r).

    |R| is r^16 w(x) times its conjugate, for w = ((1 - x) / 2)^14.
    """
    half = _TAPERED_TERMS // 2
    multiples = torch.arange(half + 1, device=degrees.device)[:, None]
    twice = degrees - _PLAIN_TERMS - multiples
    lower = (twice // 2).to(dtype)
    products = _binomials(half, lower) * _binomials(half, lower + multiples) * (twice & 1 == 0)
    products += _LEAST_REMAINDER * ((multiples == 0) & (twice == 0)).to(dtype)
    return products * (1 + multiples.sign()) * (1 - 2 * (multiples & 1))
