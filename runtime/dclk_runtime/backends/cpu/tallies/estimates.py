"""The probabilities of events on many points.

Each method runs under a tilt and bounds its own error. The inversion is tried first, on all the
events in one launch. The sweep takes over, event by event, where sharp odds leave gaps among the
sums. Where both give up, the result is Chernoff's bound, with its slopes.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dclk_runtime.backends.cpu.fused.sizes.log_odds import Floats
from dclk_runtime.backends.cpu.tallies.bounds import Event
from dclk_runtime.backends.cpu.tallies.inversion import Inverted, Window, invert_all
from dclk_runtime.backends.cpu.tallies.sweep import States, Sweeper
from dclk_runtime.backends.cpu.tallies.tilting import Tilted, tilt_all
from dclk_runtime.backends.threads import run_all

GOOD_ERROR = 2e-10  # relative, of one cluster's probability

_FEW_UNCERTAIN = 10  # points, which a sweep takes sooner than a transform
_SWEPT_PER_THREAD = 300  # uncertain points of an event. With fewer, threads would wait for Python.


class Estimate(NamedTuple):
    """A log probability, in two parts so that it can be taken from another."""

    whole: float
    rest: float
    error: float  # relative, of the probability
    slopes: Floats  # they mean nothing unless a gradient was asked for

    @property
    def log(self) -> float:
        return self.whole + self.rest


NEGLIGIBLE = Estimate(-math.inf, 0.0, 0.0, np.zeros(1))


def estimate_all(events: Sequence[Event], gradient: bool, threads: int) -> list[Estimate]:
    """One is `NEGLIGIBLE` if its log is surely at most its event's floor."""
    possible = [event for event in events if not event.bound.is_impossible]
    weights = list(map(_Weight, possible, tilt_all(possible, threads))) if possible else []

    if smooth := [weight for weight in weights if weight.may_be_inverted]:
        inverted = invert_all([weight.window() for weight in smooth], gradient, threads)
        for weight, found in zip(smooth, inverted, strict=True):
            weight.take(found)

    if rough := [weight for weight in weights if weight.is_open]:
        waiting = iter(rough)

        def sweep(thread: int) -> None:
            states = States()
            for weight in waiting:
                weight.sweep(states, gradient)

        worthwhile = sum(weight.tilted.uncertain > _SWEPT_PER_THREAD for weight in rough)
        run_all(sweep, min(threads, worthwhile))

    estimates = (weight.estimate() for weight in weights)
    return [NEGLIGIBLE if event.bound.is_impossible else next(estimates) for event in events]


class _Weight:
    """The best that is known of an event's weight."""

    def __init__(self, event: Event, tilted: Tilted) -> None:
        self._event = event
        self.tilted = tilted
        self._least = event.floor - tilted.whole - tilted.rest  # the log weight that is negligible
        self._is_negligible = self._least >= 0
        self._log = 0.0
        self._log_error = math.inf
        self._slopes = tilted.slopes

    @property
    def is_open(self) -> bool:
        return not self._is_negligible and self._log_error > math.log(GOOD_ERROR)

    @property
    def may_be_inverted(self) -> bool:
        return self.is_open and self._event.width > 0 and self.tilted.uncertain > _FEW_UNCERTAIN

    def window(self) -> Window:
        tilted = self.tilted
        return Window(
            tilted.odds, tilted.tilt, self._event.bound, int(tilted.room), self._event.width
        )

    def take(self, inverted: Inverted) -> None:
        weight, noise, gains = inverted
        self._is_negligible = math.log(abs(weight) + noise) <= self._least
        if weight > noise:
            self._log = math.log(weight)
            self._log_error = math.log(noise / weight)
            if gains.size:
                self._slopes = np.add(gains, self.tilted.slopes, out=gains)

    def sweep(self, states: States, gradient: bool) -> None:
        sweeper = Sweeper(self._event, self.tilted, states)
        if (swept := sweeper.deepen(math.log(GOOD_ERROR), self._least)) is None:
            return
        self._is_negligible = max(swept.found, swept.doubt) <= self._least
        if not self._is_negligible and swept.log_error < self._log_error:
            self._log = swept.found
            self._log_error = swept.log_error
            if gradient:
                self._slopes = sweeper.slopes(swept)

    def estimate(self) -> Estimate:
        if self._is_negligible:
            return NEGLIGIBLE
        tilted = self.tilted
        reach = tilted.tilt * (abs(tilted.room) + self._event.bound.largest)
        rounding = 4e-16 * (1 + abs(self._log) + reach)
        error = math.exp(self._log_error) + rounding if self._log_error < 700 else math.inf
        return Estimate(tilted.whole, tilted.rest + self._log, error, self._slopes)
