"""An event's weight by a dynamic program over the points, for two sums at once.

A state is the room left in each sum. States that cannot meet a limit are dropped, and those that
must meet both are summed at once. All is in logs and nothing is subtracted, so no odds are too
sharp. As in a knapsack's core algorithm, a state is pruned if its flips cost more than some depth,
and the dearest points come first, while the states are few. `tilting` has the terms.
"""

import math

import numpy as np

from dclk_runtime.backends.cpu.tallies.log_odds import sigmoid
from dclk_runtime.backends.cpu.tallies.tilting import usual_room
from dclk_runtime.backends.numba_support import Floats, Ints, inline, inner, kernel

# Two sums' terms, and their limits. The tilt is that of the first.
Event = tuple[Ints, Ints, int, int]
# For each state: its two rooms, its log weight, and where it goes if the point stays and if it
# flips. The states before each point are a sorted layer, and the layers lie end to end.
Tape = tuple[Ints, Floats, Ints]
# For each point in turn: a table of whole numbers and one of logs, with the columns below.
Steps = tuple[Ints, Floats]

_POINT, _SHIFT, _LEAST, _MOST = 0, 1, 3, 5  # the last three have a column for each sum
_STAY, _FLIP, _REST = 0, 1, 2  # _LEAST, _MOST and _REST are of the later points together
START, SIZE, _SAVED = 0, 1, 2  # of a layer; the last is the latest layer that stays on the tape
_DROPPED, _MET = -1, -2
NO_CORE = -1

_TAPE_STATES = 2**22  # 128 MiB, of which only what is used is touched
_MOST_WORK = 2**27  # states in all layers: a few seconds


def empty_tape(n: int) -> Tape:
    states = min(4 * 2 ** min(n, 30), _TAPE_STATES)
    return np.empty((states, 2), np.int64), np.empty(states), np.empty((states, 2), np.int32)


@kernel
def plan_steps(
    tilted: Floats, tilt: float, event: Event, order: Ints, depth: float, core: int
) -> tuple[Steps, int]:
    """Also returns the number of points whose flips alone cost too much.

    The points whose first terms have the size `core` come last.
    """
    n = len(tilted)
    buckets = np.empty(n, np.int64)
    ends = np.zeros(n + 2, np.int64)
    pruned = 0
    for i in range(n):
        buckets[i] = -1
        matters = event[0][i] != 0 or event[1][i] != 0
        if abs(event[0][i]) == core:
            buckets[i] = n
        elif (matters and abs(tilted[i]) < depth) or i == order[0]:  # so that there is a step
            buckets[i] = int(max(1 - abs(tilted[i]) / depth, 0.0) * (n - 1))
        else:
            pruned += matters
        ends[buckets[i] + 1] += buckets[i] >= 0
    for bucket in range(n + 1):
        ends[bucket + 1] += ends[bucket]
    whole = np.empty((ends[n + 1], 7), np.int64)
    logs = np.empty((ends[n + 1], 3))
    for i in order:
        if buckets[i] >= 0:
            whole[ends[buckets[i]], _POINT] = i
            ends[buckets[i]] += 1

    for side in range(2):
        terms = event[1] if side else event[0]
        least = most = 0
        for step in range(len(whole) - 1, -1, -1):
            i = whole[step, _POINT]
            shift = -terms[i] if tilted[i] > 0 else terms[i]
            whole[step, _SHIFT + side] = shift
            whole[step, _LEAST + side] = least
            whole[step, _MOST + side] = most
            least += min(shift, 0)
            most += max(shift, 0)
    rest = 0.0
    for step in range(len(whole) - 1, -1, -1):
        cost = abs(tilted[whole[step, _POINT]])
        stay = -math.log1p(math.exp(-cost))
        logs[step, _STAY], logs[step, _FLIP], logs[step, _REST] = stay, stay - cost, rest
        rest += _add_logs(stay, stay - cost + tilt * whole[step, _SHIFT])
    return (whole, logs), pruned


@kernel
def go_forward(
    steps: Steps, count: int, tilted: Floats, tilt: float, event: Event, depth: float, tape: Tape
) -> tuple[Ints, float, int]:
    """The layers of `count` steps, the log weight that met the limits, and the ways pruned.

    There are no layers if the states were too many.
    """
    rooms, weights, _ = tape
    rooms[0, 0] = usual_room(tilted, event[0], event[2])
    rooms[0, 1] = usual_room(tilted, event[1], event[3])
    weights[0] = 0.0
    layers = np.empty((count + 1, 3), np.int64)
    # Numba would compile the callees once more for plain constants.
    start = saved = work = pruned = int(np.int64(0))
    size = start + 1
    total = -math.inf
    for step in range(count):
        work += size
        if start + 3 * size > len(weights):
            # The layers since the last saved one are given up. The way back makes them again.
            free = layers[saved, START] + layers[saved, SIZE]
            _move_layer(tape, start, size, free)
            start, saved = free, step
        if start + 3 * size > len(weights) or work > _MOST_WORK:
            return layers[:0], total, pruned
        layers[step, START], layers[step, SIZE], layers[step, _SAVED] = start, size, saved
        next_size, met, cut = _advance(tape, start, size, steps, step, tilt, depth)
        start, size = start + size, next_size
        total = _add_logs(total, met)
        pruned += cut
    layers[count, START], layers[count, SIZE], layers[count, _SAVED] = start, size, -1
    return layers, total, pruned


@inner
def _advance(
    tape: Tape, start: int, size: int, steps: Steps, step: int, tilt: float, depth: float
) -> tuple[int, float, int]:
    """Append the next layer, by merging this one with its shifted copy.

    Returns its size, the log weight that has met the limits, and the number of ways pruned.
    """
    rooms, weights, children = tape
    whole, logs = steps[0][step], steps[1][step]
    end = stop = start + size
    stayed = flipped = start
    met = -math.inf
    pruned = 0
    for _ in range(2 * size):
        flips = stayed == end
        if not flips and flipped < end:
            lead = rooms[flipped, 0] - rooms[stayed, 0] - whole[_SHIFT]
            flips = (lead or rooms[flipped, 1] - rooms[stayed, 1] - whole[_SHIFT + 1]) < 0
        side = 1 if flips else 0
        parent = flipped if flips else stayed
        flipped += side
        stayed += 1 - side
        first = rooms[parent, 0] - side * whole[_SHIFT]
        second = rooms[parent, 1] - side * whole[_SHIFT + 1]
        weight = weights[parent] + logs[side]
        if first < whole[_LEAST] or second < whole[_LEAST + 1]:
            children[parent, side] = _DROPPED
        elif first >= whole[_MOST] and second >= whole[_MOST + 1]:
            children[parent, side] = _MET
            met = _add_logs(met, weight + (logs[_REST] - tilt * first))
        elif weight - tilt * max(first - whole[_MOST], 0) < -depth:
            children[parent, side] = _DROPPED
            pruned += 1
        elif stop > end and rooms[stop - 1, 0] == first and rooms[stop - 1, 1] == second:
            children[parent, side] = stop - 1 - end
            weights[stop - 1] = _add_logs(weights[stop - 1], weight)
        else:
            children[parent, side] = stop - end
            rooms[stop, 0], rooms[stop, 1], weights[stop] = first, second, weight
            stop += 1
    return stop - end, met, pruned


@kernel
def go_back(
    steps: Steps,
    layers: Ints,
    sides: tuple[Floats, Floats],
    tilt: float,
    depth: float,
    total: float,
    later: Floats,
    tape: Tape,
    slopes: Floats,
) -> None:
    """Write how much the event raises each swept point's chance of being inside.

    `sides` are the true log odds and the tilted ones. `later` is the share of the `total` log
    weight that passes through each state of the last layer.
    """
    rooms, weights, children = tape
    whole, logs = steps
    odds, tilted = sides
    for step in range(len(layers) - 2, -1, -1):
        if layers[step + 1, _SAVED] == step + 1:
            for again in range(layers[step, _SAVED], step + 1):
                layer = layers[again]
                _advance(tape, layer[START], layer[SIZE], steps, again, tilt, depth)
        start, size = layers[step, START], layers[step, SIZE]
        flows = np.zeros(size)
        stays = flips = 0.0
        for parent in range(start, start + size):
            for side in range(2):
                child = children[parent, side]
                weight = weights[parent] + logs[step, side]
                flow = 0.0
                if child == _MET:
                    room = rooms[parent, 0] - side * whole[step, _SHIFT]
                    flow = math.exp(min(weight + (logs[step, _REST] - tilt * room) - total, 0.0))
                elif child != _DROPPED and later[child]:
                    flow = later[child] * math.exp(weight - weights[start + size + child])
                flows[parent - start] += flow
                stays += flow * (1 - side)
                flips += flow * side
        later = flows
        i = whole[step, _POINT]
        sign = -1.0 if tilted[i] > 0 else 1.0
        slopes[i] = sign * (flips * sigmoid(-sign * odds[i]) - stays * sigmoid(sign * odds[i]))


@inner
def _move_layer(tape: Tape, start: int, size: int, earlier: int) -> None:
    rooms, weights, _ = tape
    for state in range(size):
        rooms[earlier + state, 0] = rooms[start + state, 0]
        rooms[earlier + state, 1] = rooms[start + state, 1]
        weights[earlier + state] = weights[start + state]


@inline
def _add_logs(a: float, b: float) -> float:
    gap = abs(a - b)
    return max(a, b) + (math.log1p(math.exp(-gap)) if gap < 40 else 0.0)
