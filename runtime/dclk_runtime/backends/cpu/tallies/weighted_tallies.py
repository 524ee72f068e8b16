"""The probability that a cluster's rows meet one or two linear inequalities.

For many points, each method runs under a tilt and bounds its own error. The inversion is tried
first, and the sweep takes over where sharp odds leave gaps among the sums. Two inequalities that
are not a window on one sum give P(the first holds) - P(the second fails), since no cluster fails
both. Where those cancel, the sweep follows both sums at once.

The choosing is plain Python. As one kernel it took three times as long to compile.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from dclk_runtime.backends.cpu.tallies import log_odds, tilting
from dclk_runtime.backends.cpu.tallies.inversion import invert
from dclk_runtime.backends.cpu.tallies.short_tallies import run_short_tallies
from dclk_runtime.backends.cpu.tallies.sweep import Sweeper
from dclk_runtime.backends.cpu.tallies.sweep_kernels import Event, Tape, empty_tape
from dclk_runtime.backends.cpu.tallies.tilting import DEPTH
from dclk_runtime.backends.job import LOG_FLOOR
from dclk_runtime.backends.numba_support import Floats, Ints
from dclk_runtime.circuits.shapes import WeightedTally
from dclk_runtime.circuits.sums import FEW_ROWS

_GOOD_ERROR = 2e-10  # relative, of one cluster's probability
_FEW_UNCERTAIN = 10  # points, which a sweep takes sooner than a transform
_ENDLESS = 2**61  # the width of a window that has only one end
_NO_SLOPES = np.zeros(0)


@dataclass(frozen=True, eq=False)
class Bound:
    """An inequality, as the methods read it."""

    terms: Ints
    limit: int

    @cached_property
    def order(self) -> Ints:
        """The points, by falling size of their terms."""
        return np.argsort(-np.abs(self.terms), kind="stable")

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

    def event_with(self, other: "Bound") -> Event:
        return self.terms, other.terms, self.limit, other.limit


class Estimate(NamedTuple):
    """A log probability, in two parts so that it can be taken from another."""

    whole: float
    rest: float
    error: float  # relative, of the probability
    slopes: Floats

    @property
    def log(self) -> float:
        return self.whole + self.rest


_NEGLIGIBLE = Estimate(-math.inf, 0.0, 0.0, _NO_SLOPES)


class WeightedScorer:
    """Scores the statements of one shape. Threads may share it."""

    def __init__(self, form: WeightedTally, n: int) -> None:
        bounds = [Bound(each.terms, each.limit) for each in form.inequalities]
        nothing = Bound(np.zeros(n, np.int64), 0)
        self._bounds = upper, lower = [*bounds, nothing, nothing][:2]
        self._clusters = np.array(form.clusters, np.int64)
        self._width = 0 if len(bounds) == 2 else _ENDLESS  # of a window on one sum, if it is one
        if np.array_equal(upper.terms, -lower.terms):
            self._width = upper.limit + lower.limit + 1

    def run(
        self,
        table: Ints,
        logs: Floats,
        doubts: Floats,
        scales: Floats,
        log_scores: Floats,
        summed: Floats,
    ) -> None:
        """As `run_tallies`."""
        n = table.shape[1]
        tape = empty_tape(n)
        if n <= FEW_ROWS:
            upper, lower = self._bounds
            settings = self._clusters, upper.event_with(lower), upper.order, tape
            run_short_tallies(table, *settings, logs, doubts, scales, log_scores, summed)
            return
        k = logs.shape[2]
        rows = log_odds.empty_rows(n, k)
        cluster = _Cluster(np.empty((3, n)), tape, bool(summed.size))
        for head, item in product(range(len(logs)), range(len(table))):
            points = table[item]
            log_odds.read_rows(logs[head], points, rows)
            slopes = np.zeros((k, n if summed.size else 0))
            log_score = 0.0
            for j, tighter, other in self._clusters_at_risk(rows[0]):
                log_odds.read_cluster(logs[head], points, rows, j, cluster.sides)
                estimate = cluster.meets(tighter, other, self._width)
                log_score += max(estimate.log, LOG_FLOOR)
                if estimate.slopes.size:
                    slopes[j] = estimate.slopes
            log_scores[head, item] = log_score
            if summed.size:
                pull = log_odds.pull_of(scales[head, item], doubts[item], log_score)
                log_odds.add_gradient(logs[head], points, rows, slopes, pull, summed[head])

    def _clusters_at_risk(self, chances: Floats) -> list[tuple[int, Bound, Bound]]:
        """Those that may break a bound, with the likelier one first."""
        upper, lower = self._bounds
        margins = (
            tilting.margins(chances, self._clusters, bound.terms, bound.limit).tolist()
            for bound in self._bounds
        )
        return [
            (j, upper, lower) if to_upper <= to_lower else (j, lower, upper)
            for j, to_upper, to_lower in zip(self._clusters.tolist(), *margins, strict=True)
            if min(to_upper, to_lower) < 1
        ]


@dataclass(frozen=True)
class _Cluster:
    sides: Floats  # as `read_cluster` fills them
    tape: Tape
    gradient: bool

    def meets(self, tighter: Bound, other: Bound, width: int) -> Estimate:
        if width:
            return self._estimate(tighter, other, width)
        holds = self._estimate(tighter, tighter.nothing, _ENDLESS)
        if holds is _NEGLIGIBLE:
            return holds
        fails = self._estimate(other.opposite, other.nothing, _ENDLESS, holds.log - 0.75 * DEPTH)
        if fails is _NEGLIGIBLE:
            return holds
        best = _difference(holds, fails)
        if best.error <= _GOOD_ERROR:
            return best
        swept = self._estimate(tighter, other, 0)
        return swept if swept.error < best.error else best

    def _estimate(
        self, bound: Bound, other: Bound, width: int, floor: float = -math.inf
    ) -> Estimate:
        """That both hold. It is `_NEGLIGIBLE` if its log is surely at most `floor`.

        `width` is that of their window on one sum, or 0 if they are none. Where every method
        gives up, the result is Chernoff's bound, with its slopes.
        """
        if bound.is_impossible:
            return _NEGLIGIBLE
        terms = bound.terms
        odds = self.sides[2]
        tilt = tilting.find_tilt(odds, terms, bound.limit)
        tilted = np.empty(len(odds))
        room, uncertain, whole, rest = tilting.apply_tilt(
            self.sides, terms, bound.limit, tilt, tilted
        )
        least = floor - whole - rest  # the log weight that is negligible
        if least >= 0:
            return _NEGLIGIBLE

        slopes = np.empty(len(odds) * self.gradient)
        tilting.write_tilt_slopes(odds, tilted, slopes)
        log_weight = 0.0
        log_error = math.inf
        if width > 0 and uncertain > _FEW_UNCERTAIN:
            weight, noise = invert(tilted, tilt, terms, bound.order, room, width, slopes)
            if math.log(abs(weight) + noise) <= least:
                return _NEGLIGIBLE
            if weight > noise:
                log_weight = math.log(weight)
                log_error = math.log(noise / weight)

        if log_error > math.log(_GOOD_ERROR):
            sweeper = Sweeper(
                odds, tilted, tilt, bound.event_with(other), bound.order, width, self.tape
            )
            swept = sweeper.deepen(math.log(_GOOD_ERROR), least)
            if swept is not None and max(swept.found, swept.doubt) <= least:
                return _NEGLIGIBLE
            if swept is not None and swept.log_error < log_error:
                log_weight = swept.found
                log_error = swept.log_error
                sweeper.write_slopes(swept, slopes)
        rounding = 4e-16 * (1 + abs(log_weight) + tilt * (abs(room) + abs(terms[bound.order[0]])))
        error = math.exp(log_error) + rounding if log_error < 700 else math.inf
        return Estimate(whole, rest + log_weight, error, slopes)


def _difference(holds: Estimate, fails: Estimate) -> Estimate:
    """Where nothing of it can be trusted, `holds` stands for it: that is an upper bound."""
    ratio = math.exp(min((fails.whole - holds.whole) + (fails.rest - holds.rest), 0.0))
    error = holds.error + (ratio * fails.error if ratio else 0.0)
    if error >= 1 - ratio:
        return holds._replace(error=math.inf)
    slopes = (holds.slopes - ratio * fails.slopes) / (1 - ratio)
    return Estimate(holds.whole, holds.rest + math.log1p(-ratio), error / (1 - ratio), slopes)
