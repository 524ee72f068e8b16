"""Runs the sweep at greater depths, until what it has pruned no longer matters.

Sharp rows with equal odds leave a *core*: a great many uncertain points whose terms have one size.
Their sum is a count, without gaps, so the sweep stops before them and the inversion ends it.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dclk_runtime.backends.cpu.tallies.inversion import invert
from dclk_runtime.backends.cpu.tallies.sweep_kernels import (
    NO_CORE,
    SIZE,
    START,
    Event,
    Steps,
    Tape,
    go_back,
    go_forward,
    plan_steps,
)
from dclk_runtime.backends.cpu.tallies.tilting import DEPTH, write_tilt_slopes
from dclk_runtime.backends.job import LOG_FLOOR
from dclk_runtime.backends.numba_support import Floats, Ints

_LEAST_CORE = 256  # points, from which that is worth while
_MOST_INVERSIONS = 400  # at the end of one sweep


class Ending(NamedTuple):
    """What the states of the last layer come to."""

    weights: Floats  # each one's log weight in the end
    error: float  # the log of the error in their sum
    gains: Floats  # of the core's points, as `invert` gives them


class Swept(NamedTuple):
    found: float  # the log weight
    doubt: float  # the log of the most that it may be off
    depth: float
    core: int
    steps: Steps
    layers: Ints
    ending: Ending

    @property
    def log_error(self) -> float:
        return self.doubt - self.found if self.found > -math.inf else math.inf


_NO_ENDING = Ending(np.zeros(0), -math.inf, np.zeros(0))


@dataclass(frozen=True)
class Sweeper:
    odds: Floats
    tilted: Floats
    tilt: float
    event: Event
    order: Ints
    width: int  # of the event's window on its first sum, or 0 if it is none
    tape: Tape

    def deepen(self, good_error: float, negligible: float) -> Swept | None:
        """The deepest sweep that was needed and could be afforded. Both arguments are logs."""
        core = self._find_core()
        depth = 1.5 * DEPTH
        best = None
        while (swept := self._run(depth, core)) is not None:
            if swept.log_error <= good_error or max(swept.found, swept.doubt) <= negligible:
                return swept
            if swept.ending.error > max(swept.doubt - 1, swept.found + good_error - 1):
                core = NO_CORE
            else:
                depth = min(2 * depth, depth + swept.log_error + 0.75 * DEPTH)
            best = swept
        return best and self._run(best.depth, best.core)  # the tape has been written over

    def write_slopes(self, swept: Swept, slopes: Floats) -> None:
        """For the latest sweep."""
        if not slopes.size:
            return
        write_tilt_slopes(self.odds, self.tilted, slopes)
        flows = np.exp(swept.ending.weights - swept.found)
        if swept.core != NO_CORE:
            in_core = np.abs(self.event[0]) == swept.core
            slopes[in_core] = flows.sum() * (slopes[in_core] + swept.ending.gains)
        way = swept.steps, swept.layers, (self.odds, self.tilted), self.tilt, swept.depth
        go_back(*way, swept.found, flows, self.tape, slopes)

    def _find_core(self) -> int:
        """The size of its terms."""
        if self.width <= 0 or len(self.odds) < _LEAST_CORE:
            return NO_CORE
        odds = np.exp(-np.abs(self.tilted))
        sizes = np.abs(self.event[0])
        variances = np.bincount(sizes, odds / (1 + odds) ** 2)
        variances[0] = 0
        core = int(variances.argmax())
        is_large = variances[core] > 1 and np.count_nonzero(sizes == core) >= _LEAST_CORE
        return core if is_large else NO_CORE

    def _run(self, depth: float, core: int) -> Swept | None:
        steps, skipped = plan_steps(self.tilted, self.tilt, self.event, self.order, depth, core)
        count = len(steps[0]) - int(np.count_nonzero(np.abs(self.event[0]) == core))
        layers, met, cut = go_forward(
            steps, count, self.tilted, self.tilt, self.event, depth, self.tape
        )
        if not len(layers):
            return None
        ending = _NO_ENDING if core == NO_CORE else self._end(core, layers[-1])
        found = float(np.logaddexp.reduce(ending.weights, initial=met))
        lack = math.log(skipped + cut) - depth if skipped + cut else -math.inf
        doubt = float(np.logaddexp(lack, ending.error))
        return Swept(found, doubt, depth, core, steps, layers, ending)

    def _end(self, core: int, layer: Ints) -> Ending:
        """One inversion for each window that states leave to the core, the weightiest first."""
        states = slice(layer[START], layer[START] + layer[SIZE])
        rooms, wasted = np.divmod(self.tape[0][states, 0], core)
        widths = np.minimum((self.width - 1 - wasted) // core + 1, 2**40)
        weights = np.where(widths > 0, self.tape[1][states] - self.tilt * wasted, -math.inf)
        in_core = np.abs(self.event[0]) == core
        tilted = self.tilted[in_core]
        signs = np.sign(self.event[0][in_core])
        order = np.arange(len(signs))
        top = weights.max(initial=LOG_FLOOR)
        left = np.exp(weights - top)
        chances = np.zeros(len(left))
        gains = np.zeros(len(signs))
        total = error = 0.0
        for _ in range(_MOST_INVERSIONS):
            if left.sum() <= 1e-14 * total:
                break
            state = left.argmax()
            alike = (rooms == rooms[state]) & (widths == widths[state])
            share = left[alike].sum()
            left[alike] = 0
            own = np.zeros(len(signs))
            window = int(rooms[state]), int(widths[state])
            chance, noise = invert(tilted, self.tilt * core, signs, order, *window, own)
            error += share * noise
            if chance > noise:
                chances[alike] = chance
                gains += share * chance * own
                total += share * chance
        with np.errstate(divide="ignore"):
            log_error = float(top + np.log(error + left.sum()))
            return Ending(weights + np.log(chances), log_error, gains / (total or 1))
