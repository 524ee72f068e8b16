"""Runs the sweep at greater depths, until what it has pruned no longer matters.

Sharp rows with equal odds leave a *core*: a great many uncertain points whose terms have one size.
Their sum is a count, without gaps, so the sweep stops before them and the inversion ends it.
"""

import math
from typing import NamedTuple

import numpy as np

from dclk_runtime.backends.cpu.fused.sizes.log_odds import Floats
from dclk_runtime.backends.cpu.tallies.bounds import DEPTH, Bound, Event
from dclk_runtime.backends.cpu.tallies.inversion import Window, invert_all
from dclk_runtime.backends.cpu.tallies.items import Ints
from dclk_runtime.backends.cpu.tallies.sweep_kernels import (
    IS_DONE,
    LAYER,
    LOG_MET,
    PRUNED,
    SIZE,
    START,
    Flows,
    Sweep,
    Tape,
    go_back,
    go_forward,
)
from dclk_runtime.backends.cpu.tallies.tilting import Tilted
from dclk_runtime.backends.jit.records import Packed
from dclk_runtime.backends.job import LOG_FLOOR

_NO_CORE = -1
_LEAST_CORE = 256  # points, from which that is worth while
_MOST_INVERSIONS = 400  # at the end of one sweep
_TAPE_STATES = 2**22  # 160 MiB, of which only what is used is touched


class States:
    """The memory of one thread's sweeps."""

    def __init__(self) -> None:
        self.rooms = np.empty((_TAPE_STATES, 2), np.int64)
        self.weights = np.empty(_TAPE_STATES)
        children = np.empty((_TAPE_STATES, 2), np.int32)
        seconds = np.empty(_TAPE_STATES)
        self.tape = Tape.pack(_TAPE_STATES, self.rooms, self.weights, children, seconds)


class Ending(NamedTuple):
    """What the states of the last layer come to."""

    weights: Floats  # each one's log weight in the end
    error: float  # the log of the error in their sum
    gains: Floats  # of the core's points, as `Inverted` has them


class Swept(NamedTuple):
    found: float  # the log weight
    doubt: float  # the log of the most that it may be off
    depth: float
    core: int
    points: Ints  # one for each step
    layers: Ints
    sweep: Packed
    ending: Ending

    @property
    def log_error(self) -> float:
        return self.doubt - self.found if self.found > -math.inf else math.inf


_NO_ENDING = Ending(np.zeros(0), -math.inf, np.zeros(0))


class Sweeper:
    def __init__(self, event: Event, tilted: Tilted, states: States) -> None:
        self._event = event
        self._bound = event.bound
        self._tilted = tilted
        self._states = states
        self._costs = np.abs(tilted.odds)
        other = event.other
        self._matters = (self._bound.terms | other.terms) != 0
        self._rooms = tilted.room, other.limit - other.terms.sum(where=tilted.odds > 0)

    def deepen(self, good_error: float, negligible: float) -> Swept | None:
        """The deepest sweep that was needed and could be afforded. Both arguments are logs."""
        core = self._find_core()
        depth = 1.5 * DEPTH
        best = None
        while (swept := self._run(depth, core)) is not None:
            if swept.log_error <= good_error or max(swept.found, swept.doubt) <= negligible:
                return swept
            if swept.ending.error > max(swept.doubt - 1, swept.found + good_error - 1):
                core = _NO_CORE
            else:
                depth = min(2 * depth, depth + swept.log_error + 0.75 * DEPTH)
            best = swept
        return best and self._run(best.depth, best.core)  # the tape has been written over

    def slopes(self, swept: Swept) -> Floats:
        """For the latest sweep."""
        slopes = self._tilted.slopes.copy()
        points = swept.points
        widest = int(swept.layers[:, SIZE].max())
        by_state = np.zeros((2, widest))
        if swept.core != _NO_CORE:
            flows = np.exp(swept.ending.weights - swept.found)
            by_state[len(points) % 2, : len(flows)] = flows
            in_core = self._bound.sizes == swept.core
            slopes[in_core] = flows.sum() * (slopes[in_core] + swept.ending.gains)
        stays, flips = (by_side := np.empty((len(points), 2))).T
        wanted = Flows.pack(swept.found, widest, by_state, by_side)
        go_back(None, 1, 1, swept.sweep, self._states.tape, wanted)
        signs = np.where(self._tilted.odds[points] > 0, -1.0, 1.0)
        odds = signs * self._event.odds[points]  # of a flip, without the tilt
        usual, other = np.exp(-np.logaddexp(0, [odds, -odds]))
        slopes[points] = signs * (flips * usual - stays * other)
        return slopes

    def _find_core(self) -> int:
        """The size of its terms."""
        may_flip = self._costs < DEPTH
        if self._event.width <= 0 or len(may_flip) < _LEAST_CORE:
            return _NO_CORE
        odds = np.exp(-self._costs[may_flip])
        sizes = self._bound.sizes
        variances = np.bincount(sizes[may_flip], odds / (1 + odds) ** 2, minlength=1)
        variances[0] = 0
        core = int(variances.argmax())
        is_large = variances[core] > 1 and np.count_nonzero(sizes == core) >= _LEAST_CORE
        return core if is_large else _NO_CORE

    def _choose_points(self, depth: float, core: int) -> tuple[Ints, int]:
        """The dearest come first, while the states are few. Also how many are not in the core."""
        order = self._bound.order
        in_core = self._bound.sizes == core
        is_chosen = self._matters & (self._costs < depth) | in_core
        is_chosen[order[0]] = True  # so that there is a step
        points = order[is_chosen[order]]
        ranks = (np.maximum(1 - self._costs[points] / depth, 0) * (len(order) - 1)).astype(np.int64)
        ranks[in_core[points]] = len(order)
        return points[ranks.argsort(kind="stable")], len(points) - int(np.count_nonzero(in_core))

    def _plan(self, points: Ints) -> tuple[Ints, Floats]:
        """`Sweep.steps` and `Sweep.logs`."""
        steps = np.empty((len(points), 3, 2), np.int64)
        shifts = steps[:, 0]
        shifts[:, 0] = self._bound.terms[points]
        shifts[:, 1] = self._event.other.terms[points]
        shifts[self._tilted.odds[points] > 0] *= -1
        _sum_later(np.minimum(shifts, 0), steps[:, 1])
        _sum_later(np.maximum(shifts, 0), steps[:, 2])
        costs = self._costs[points]
        stays, flips, rests = (logs := np.empty((len(points), 3))).T
        stays[:] = -np.log1p(np.exp(-costs))
        flips[:] = stays - costs
        _sum_later(np.logaddexp(stays, flips + self._tilted.tilt * shifts[:, 0]), rests)
        return steps, logs

    def _run(self, depth: float, core: int) -> Swept | None:
        points, count = self._choose_points(depth, core)
        layers = np.empty((count + 1, len(LAYER)), np.int64)
        outcome = np.array([-math.inf, 0, 0])
        sweep = Sweep.pack(count, self._tilted.tilt, depth, *self._plan(points), layers, outcome)
        self._states.rooms[0] = self._rooms
        self._states.weights[0] = 0
        go_forward(None, 1, 1, sweep, self._states.tape)
        if not outcome[IS_DONE]:
            return None
        ending = _NO_ENDING if core == _NO_CORE else self._end(core, layers[-1])
        found = float(np.logaddexp.reduce(ending.weights, initial=outcome[LOG_MET]))
        skipped = np.count_nonzero(self._matters) - np.count_nonzero(self._matters[points])
        cut = skipped + outcome[PRUNED]
        lack = math.log(cut) - depth if cut else -math.inf
        doubt = float(np.logaddexp(lack, ending.error))
        return Swept(found, doubt, depth, core, points[:count], layers, sweep, ending)

    def _end(self, core: int, layer: Ints) -> Ending:
        """One inversion for each window that states leave to the core, the weightiest first."""
        tilt = self._tilted.tilt
        states = slice(layer[START], layer[START] + layer[SIZE])
        rooms, wasted = np.divmod(self._states.rooms[states, 0], core)
        widths = np.minimum((self._event.width - 1 - wasted) // core + 1, 2**40)
        weights = np.where(widths > 0, self._states.weights[states] - tilt * wasted, -math.inf)
        in_core = self._bound.sizes == core
        tilted = self._tilted.odds[in_core]
        signs = Bound(np.sign(self._bound.terms[in_core]), 0)
        top = weights.max(initial=LOG_FLOOR)
        left = np.exp(weights - top)
        chances = np.zeros(len(left))
        gains = np.zeros(len(tilted))
        total = error = 0.0
        for _ in range(_MOST_INVERSIONS):
            if left.sum() <= 1e-14 * total:
                break
            state = left.argmax()
            alike = (rooms == rooms[state]) & (widths == widths[state])
            share = left[alike].sum()
            left[alike] = 0
            window = Window(tilted, tilt * core, signs, int(rooms[state]), int(widths[state]))
            [(chance, noise, own)] = invert_all([window], gradient=True, threads=1)
            error += share * noise
            if chance > noise:
                chances[alike] = chance
                gains += share * chance * own
                total += share * chance
        with np.errstate(divide="ignore"):
            log_error = float(top + np.log(error + left.sum()))
            return Ending(weights + np.log(chances), log_error, gains / (total or 1))


def _sum_later(rows: Ints | Floats, out: Ints | Floats) -> None:
    """For each row, the sum of those after it."""
    out[-1] = 0
    out[-2::-1] = rows[:0:-1].cumsum(0)
