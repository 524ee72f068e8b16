"""Runs `Plans` on the CPU, forward and backward.

A value is `m * e^(256 x)`, with m within e^±128 and x a whole number. So nothing underflows, and
each step keeps float64's relative accuracy, which a logarithm of -1e7 would not. The backward
pass runs each call again, so only the calls' outputs are kept.
"""

import math

import numpy as np

from dclk_runtime.backends.numba_support import Floats, Ints, inner, kernel, unsigned
from dclk_runtime.circuits.plans import Starts
from dclk_runtime.circuits.value_numbers import FIRST_INPUT, ONE, ZERO

_UNIT = 256.0
_UP = math.exp(_UNIT)
_DOWN = math.exp(-_UNIT)
_MOST = math.exp(_UNIT / 2)
_LEAST = math.exp(-_UNIT / 2)
_NO_FLOW = 1e-150  # a smaller share of the score would only bring slow subnormal arithmetic


@kernel
def run_plans(
    tables: tuple[Ints, ...],
    starts: Starts,
    numbers: Ints,
    slots: Ints,
    n_values: int,
    logs: Floats,
    doubts: Floats,
    scales: Floats,
    log_scores: Floats,
    summed: Floats,
) -> None:
    """Write the `log_scores`, (heads, plans), of the plans with these `numbers`.

    `slots` holds their points end to end, as indices into `logs`, (heads, points, k). The losses'
    gradient, times `scales`, is added to `summed` unless that is empty. A doubt is the
    log of (1 - p) / (2p - 1), for the confidence p.
    """
    routines, _, _, outputs, plans, calls, _ = tables
    heads, _, k = logs.shape
    longest = FIRST_INPUT
    for routine in range(len(routines)):
        longest = max(longest, FIRST_INPUT + routines[routine, 1] + routines[routine, 2])
    memory, values, shares = np.empty((n_values, 2)), np.empty((longest, 2)), np.empty((longest, 2))
    flows, own_flows = np.empty(n_values if summed.size else 0), np.empty(longest)
    values[ZERO, 0], values[ZERO, 1], values[ONE, 0], values[ONE, 1] = 1.0, -math.inf, 1.0, 0.0
    for head in range(heads):
        taken = 0
        for item, plan in enumerate(numbers):
            points = slots[taken : taken + plans[plan, 0]]
            taken += len(points)
            end = 0
            for point in points:
                for j in range(k):
                    whole = np.rint(logs[head, point, j] / _UNIT)
                    memory[end, 0] = math.exp(logs[head, point, j] - whole * _UNIT)
                    memory[end, 1] = whole
                    end += 1
            first_call, last_call = starts.calls[plan], starts.calls[plan + 1] - 1
            for call in range(first_call, last_call + 1):
                _forward(tables, starts, call, memory, values, shares, False)
                for at in range(starts.outputs[calls[call]], starts.outputs[calls[call] + 1]):
                    value = unsigned(outputs[at])
                    memory[end, 0], memory[end, 1] = values[value, 0], values[value, 1]
                    end += 1
            log_score = math.log(memory[end - 1, 0]) + _UNIT * memory[end - 1, 1]
            log_scores[head, item] = log_score
            if summed.size == 0 or scales[head, item] == 0:
                continue

            flows[:end] = 0.0
            flows[end - 1] = 1.0
            for call in range(last_call, first_call - 1, -1):
                end -= routines[calls[call], 3]
                _forward(tables, starts, call, memory, values, shares, True)
                _backward(tables, starts, call, end, shares, flows, own_flows)
            pull = scales[head, item] / (1 + math.exp(doubts[item] - log_score))
            for slot, point in enumerate(points):
                through = 0.0
                for j in range(k):
                    through += flows[slot * k + j]
                for j in range(k):
                    at = slot * k + j
                    chance = memory[at, 0] if memory[at, 1] == 0 else math.exp(logs[head, point, j])
                    summed[head, point, j] += pull * (chance * through - flows[at])


@inner
def _forward(
    tables: tuple[Ints, ...],
    starts: Starts,
    call: int,
    memory: Floats,
    values: Floats,
    shares: Floats,
    keep: bool,
) -> None:
    """With `keep`, `shares` gets the part of each sum that its product and its addend make."""
    _, inputs, code, _, _, calls, arguments = tables
    routine, given = calls[call], starts.arguments[call]
    out = unsigned(FIRST_INPUT)
    for at in range(unsigned(starts.inputs[routine]), unsigned(starts.inputs[routine + 1])):
        source = unsigned(arguments[unsigned(given + inputs[at, 0])] + inputs[at, 1])
        values[out, 0], values[out, 1] = memory[source, 0], memory[source, 1]
        out += unsigned(1)
    for at in range(unsigned(starts.code[routine]), unsigned(starts.code[routine + 1])):
        a, b, c = unsigned(code[at, 0]), unsigned(code[at, 1]), unsigned(code[at, 2])
        product, power = values[a, 0] * values[b, 0], values[a, 1] + values[b, 1]
        if product < _LEAST:
            product, power = product * _UP, power - 1
        elif product > _MOST:
            product, power = product * _DOWN, power + 1
        addend, other = values[c, 0], values[c, 1]
        if power > other:
            addend *= _DOWN if power == other + 1 else 0.0
        elif power < other:
            product *= _DOWN if other == power + 1 else 0.0
            power = other
        total = product + addend
        if keep:
            inverse = 1 / total
            shares[out, 0], shares[out, 1] = product * inverse, addend * inverse
        if total > _MOST:
            total, power = total * _DOWN, power + 1
        values[out, 0], values[out, 1] = total, power
        out += unsigned(1)


@inner
def _backward(
    tables: tuple[Ints, ...],
    starts: Starts,
    call: int,
    written: int,
    shares: Floats,
    flows: Floats,
    own: Floats,
) -> None:
    """Pass the shares of the score from the call's outputs, at `written`, to its inputs."""
    routines, inputs, code, outputs, _, calls, arguments = tables
    routine, given = calls[call], starts.arguments[call]
    base, n_steps = FIRST_INPUT + routines[routine, 1], routines[routine, 2]
    own[: base + n_steps] = 0.0
    for number in range(routines[routine, 3]):
        own[outputs[starts.outputs[routine] + number]] += flows[written + number]
    for step in range(n_steps - 1, -1, -1):
        out, at = unsigned(base + step), unsigned(starts.code[routine] + step)
        if own[out] > _NO_FLOW:
            product, addend = own[out] * shares[out, 0], own[out] * shares[out, 1]
            own[unsigned(code[at, 0])] += product
            own[unsigned(code[at, 1])] += product
            own[unsigned(code[at, 2])] += addend
    for number in range(routines[routine, 1]):
        at = unsigned(starts.inputs[routine] + number)
        source = unsigned(arguments[unsigned(given + inputs[at, 0])] + inputs[at, 1])
        flows[source] += own[unsigned(FIRST_INPUT + number)]
