"""An event's weight by a dynamic program over the points, in the states of `layers`.

States that cannot meet a limit are dropped, and those that must meet both are summed at once. All
is in logs and nothing is subtracted, so no odds are too sharp. As in a knapsack's core algorithm,
a state is pruned if its flips cost more than some depth. Side 1 of a point is its flip.
"""

import math

from dclk_runtime.backends.cpu.fused.sizes.strips import strips
from dclk_runtime.backends.cpu.tallies.bounds import DEPTH
from dclk_runtime.backends.cpu.tallies.layers import DROPPED, MET, NextLayer, Step, pair_at
from dclk_runtime.backends.jit.control import loop, repeat, when
from dclk_runtime.backends.jit.elementary import exp, log
from dclk_runtime.backends.jit.kernels import Kernel, Task
from dclk_runtime.backends.jit.memory import INDEX, Pointer, Variable
from dclk_runtime.backends.jit.records import Array, Number, Record
from dclk_runtime.backends.jit.values import REAL, WHOLE, Value, maximum, minimum, where

# The columns of `Sweep.layers`. The last is the latest layer that stays on the tape.
LAYER = START, SIZE, _SAVED = range(3)
# The entries of `Sweep.outcome`: the log weight that has met the limits, the number of ways
# pruned, and 1 unless the states were too many.
OUTCOME = LOG_MET, PRUNED, IS_DONE = range(3)

_MOST_WORK = 2**27  # states in all layers: a few seconds


class Tape(Record):
    length = Number(WHOLE)
    rooms = Array(WHOLE)  # (states, 2)
    weights = Array(REAL)  # as logs
    children = Array(INDEX)  # (states, 2): where each side leads
    seconds = Array(REAL)  # for the layer being made: the log weight of a second way into a state


class Sweep(Record):
    count = Number(WHOLE)  # of the steps to take
    tilt = Number(REAL)  # of the first sum
    depth = Number(REAL)
    steps = Array(WHOLE)  # (steps, 3, 2), as `Step`
    # (steps, 3): of staying, of flipping, and of the later points' weight where there is no room.
    logs = Array(REAL)
    layers = Array(WHOLE)
    outcome = Array(REAL)


class Flows(Record):
    """Shares in the whole weight."""

    log_total = Number(REAL)
    widest = Number(WHOLE)
    # (2, widest): through the states of a layer, by its parity. The last one's are given.
    by_state = Array(REAL)
    by_side = Array(REAL)  # (steps, 2), which is filled in


@Kernel
def go_forward(variant: None, task: Task, sweep: Sweep, tape: Tape) -> None:
    """From the tape's first state."""
    step, start, saved, work = (Variable(0) for _ in range(4))
    size = Variable(1)
    fits = Variable(True)
    for _ in repeat(lambda: fits.value & (step.value < sweep.count)):
        work.value += size.value
        with when((start.value + 3 * size.value >= tape.length) & (step.value > 0)):
            # The layers since the last saved one are given up. The way back makes them again.
            kept = _layer(sweep, saved.value)
            free = kept[START] + kept[SIZE]
            for state in loop(size.value):
                for side in (0, 1):
                    room = tape.rooms[2 * (start.value + state) + side]
                    tape.rooms[2 * (free + state) + side] = room
                tape.weights[free + state] = tape.weights[start.value + state]
            start.value = free
            saved.value = step.value
        fits.value = (start.value + 3 * size.value < tape.length) & (work.value <= _MOST_WORK)
        with when(fits.value):
            layer = _layer(sweep, step.value)
            layer[START], layer[SIZE], layer[_SAVED] = start.value, size.value, saved.value
            start.value += size.value
            size.value, met, pruned = _advance(sweep, tape, step.value)
            sweep.outcome[LOG_MET] = _add_logs(sweep.outcome[LOG_MET], met)
            sweep.outcome[PRUNED] += pruned.real()
            step.value += 1
    last = _layer(sweep, sweep.count)
    last[START], last[SIZE], last[_SAVED] = start.value, size.value, -1
    sweep.outcome[IS_DONE] = where(fits.value, 1.0, 0.0)


@Kernel
def go_back(variant: None, task: Task, sweep: Sweep, tape: Tape, flows: Flows) -> None:
    for done in loop(sweep.count):
        step = sweep.count - 1 - done
        layer = _layer(sweep, step)
        with when(_layer(sweep, step + 1)[_SAVED].equals(step + 1)):
            for again in loop(layer[_SAVED], step + 1):
                _advance(sweep, tape, again)
        start = layer[START]
        end = start + layer[SIZE]
        own = flows.by_state + (step & 1) * flows.widest
        later = flows.by_state + (step + 1 & 1) * flows.widest
        own.clear(layer[SIZE])
        logs = sweep.logs + 3 * step
        for side in loop(2):
            shift = side * _step(sweep, step).shifts[0]
            total = Variable(0.0)
            for parent in loop(start, end):
                child = tape.children[2 * parent + side]
                with when(~child.equals(DROPPED)):
                    weight = tape.weights[parent] + logs[side]
                    room = tape.rooms[2 * parent] - shift
                    met = weight + (logs[2] - sweep.tilt * room.real()) - flows.log_total
                    is_met = child.equals(MET)
                    state = maximum(child, 0)
                    log_share = where(is_met, minimum(met, 0.0), weight - tape.weights[end + state])
                    flow = where(is_met, 1.0, later[state]) * exp(log_share)
                    own[parent - start] += flow
                    total.value += flow
            flows.by_side[2 * step + side] = total.value


def _layer(sweep: Sweep, step: Value) -> Pointer:
    return sweep.layers + len(LAYER) * step


def _step(sweep: Sweep, step: Value) -> Step:
    row = sweep.steps + 2 * len(Step._fields) * step
    return Step(pair_at(row), pair_at(row + 2), pair_at(row + 4))


def _advance(sweep: Sweep, tape: Tape, number: Value) -> tuple[Value, Value, Value]:
    """Append the layer after this one.

    Returns its size, the log weight that has met the limits, and the number of ways pruned.
    """
    step = _step(sweep, number)
    logs = sweep.logs + 3 * number
    start = _layer(sweep, number)[START]
    end = start + _layer(sweep, number)[SIZE]
    layer = NextLayer(tape.rooms, start, end)
    met = Variable(-math.inf)
    pruned = Variable(0)
    for way in layer.ways(step):
        weight = tape.weights[way.parent] + logs[way.side]
        wasted = maximum(way.rooms[0] - step.most[0], 0).real()
        is_pruned = ~way.is_dropped & ~way.is_met & (weight - sweep.tilt * wasted < -sweep.depth)
        pruned.value += is_pruned.whole()
        # These are always written, if only beyond the layer, since a branch would be mispredicted.
        tape.weights[end + layer.size] = weight
        tape.seconds[layer.size] = -math.inf
        child, is_new = layer.enter(way._replace(is_dropped=way.is_dropped | is_pruned))
        tape.children[2 * way.parent + way.side] = child
        tape.seconds[where(~is_new & (child >= 0), child, layer.size)] = weight
        with when(way.is_met):
            met.value = _add_logs(met.value, weight + (logs[2] - sweep.tilt * way.rooms[0].real()))
    for strip in strips(layer.size):
        first = strip.load(tape.weights + end)
        strip.store(tape.weights + end, _add_logs(first, strip.load(tape.seconds)))
    return layer.size, met.value, pruned.value


def _add_logs(first: Value, second: Value) -> Value:
    gap = abs(first - second)
    return maximum(first, second) + where(gap < DEPTH, log(1.0 + exp(-gap)), 0.0)
