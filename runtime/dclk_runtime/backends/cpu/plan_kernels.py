"""Runs `Plans` on the CPU, forward and backward. Heads and statements with one plan share vectors.

A value is a mantissa and a power of two. So nothing underflows, and each step keeps float64's
relative accuracy, which a logarithm of -1e7 would not. The backward pass runs each call again, so
only the calls' outputs are kept.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from dclk_runtime.backends.jit.control import loop, repeat, when
from dclk_runtime.backends.jit.elementary import (
    LEAST_EXPONENT,
    LN2,
    exp,
    log,
    power_of_two,
    scaled_exp,
    split,
    to_real,
    to_whole,
)
from dclk_runtime.backends.jit.kernels import Kernel, Task
from dclk_runtime.backends.jit.memory import INDEX, Pointer, Variable, local_array
from dclk_runtime.backends.jit.records import Array, Number, Record
from dclk_runtime.backends.jit.values import (
    REAL,
    WHOLE,
    Operand,
    Value,
    filled,
    maximum,
    minimum,
    where,
)
from dclk_runtime.backends.job import LOG_ZERO
from dclk_runtime.circuits.plans import Plans
from dclk_runtime.circuits.value_numbers import FIRST_INPUT, ONE, ZERO

Floats = NDArray[np.floating]
Indices = NDArray[np.int64]

_LANES = 8
_FEWEST_SHARERS = 2  # of a plan, on average, for which vectors pay
_MOST_VALUES_IN_LANES = 2**20
_LEAST_SHIFT = -500.0  # an addend this many powers of two below the other one is dropped
_NO_FLOW = 1e-150  # a smaller share of the score would only bring slow subnormal arithmetic


def run_plans(
    plans: Plans,
    numbers: Indices,
    slots: Indices,
    logs: Floats,
    doubts: Floats,
    scales: Floats,
    log_scores: Floats,
    summed: Floats,
) -> None:
    """Write the `log_scores`, (heads, statements), of the plans with these `numbers`.

    `slots` holds their points end to end, as indices into `logs`, (heads, points, k). The losses'
    gradient, times `scales`, is added to `summed` unless that is empty. A doubt is the
    log of (1 - p) / (2p - 1), for the confidence p.
    """
    heads, n_points, k = logs.shape
    n_values = int(plans.n_values(k)[numbers].max())
    longest = FIRST_INPUT + int(plans.routines[:, 1:3].sum(1).max())
    is_shared = heads * len(numbers) >= _FEWEST_SHARERS * (1 + np.count_nonzero(np.diff(numbers)))
    lanes = _LANES if is_shared and n_values + longest <= _MOST_VALUES_IN_LANES else 1
    scratch = np.empty((3 * n_values + 5 * longest + 1) * lanes + _LANES)
    tables = map(np.ascontiguousarray, (*plans.tables, *plans.starts))
    given = _Given.pack(
        *(heads, n_points, k, len(numbers), n_values, longest, summed.size > 0),
        *(*tables, numbers, slots, logs, doubts, scales, log_scores, summed, scratch),
    )
    _run(lanes, 1, 1, given)


class _Given(Record):
    heads = Number(WHOLE)
    n_points = Number(WHOLE)
    k = Number(WHOLE)
    count = Number(WHOLE)
    n_values = Number(WHOLE)
    longest = Number(WHOLE)  # the most values of a routine
    wants_gradient = Number(WHOLE)
    routines = Array(INDEX)
    inputs = Array(INDEX)
    code = Array(INDEX)
    outputs = Array(INDEX)
    plans = Array(INDEX)
    calls = Array(INDEX)
    arguments = Array(INDEX)
    first_input = Array(WHOLE)
    first_step = Array(WHOLE)
    first_output = Array(WHOLE)
    first_argument = Array(WHOLE)
    first_result = Array(WHOLE)
    first_slot = Array(WHOLE)
    first_call = Array(WHOLE)
    numbers = Array(WHOLE)
    slots = Array(WHOLE)
    logs = Array(REAL)
    doubts = Array(REAL)
    scales = Array(REAL)
    log_scores = Array(REAL)
    summed = Array(REAL)
    scratch = Array(REAL)


@Kernel
def _run(lanes: int, task: Task, given: _Given) -> None:
    machine = _Machine(lanes, given)
    first = Variable(0)  # of some statements that have one plan
    taken = Variable(0)  # of the slots
    for _ in repeat(lambda: first.value < given.count):
        plan = given.numbers[first.value]
        stop = Variable(first.value + 1)
        last = given.count - 1
        for _ in repeat(
            lambda: (stop.value <= last) & given.numbers[minimum(stop.value, last)].equals(plan)
        ):
            stop.value += 1
        machine.score(plan, first.value, stop.value - first.value, given.slots + taken.value)
        taken.value += (stop.value - first.value) * given.plans[2 * plan]
        first.value = stop.value


class _Vectors:
    """A vector for each value, or several side by side."""

    def __init__(self, start: Pointer, lanes: int, fields: int = 1) -> None:
        self._start = start
        self._lanes = lanes
        self._fields = fields

    def at(self, index: Operand, field: int = 0) -> Pointer:
        return self._start + (index * self._fields + field) * self._lanes

    def __getitem__(self, index: Operand) -> list[Value]:
        return [self.at(index, field).load(self._lanes) for field in range(self._fields)]

    def __setitem__(self, index: Operand, values: Sequence[Operand]) -> None:
        for field, value in enumerate(values):
            self.at(index, field).store(filled(value, self._lanes))

    def add(self, index: Operand, value: Value) -> None:
        self[index] = [self[index][0] + value]


class _Machine:
    """A value's power is real here, since the powers of absurd logits would overflow int64."""

    def __init__(self, lanes: int, given: _Given) -> None:
        self._lanes = lanes
        self._given = given
        self._memory = _Vectors(given.scratch.aligned(), lanes, 2)
        self._flows = _Vectors(self._memory.at(given.n_values), lanes)  # shares of the score
        # The same for the routine at work, and the parts of each sum that its two terms make.
        self._values = _Vectors(self._flows.at(given.n_values), lanes, 2)
        self._own_flows = _Vectors(self._values.at(given.longest), lanes)
        self._shares = _Vectors(self._own_flows.at(given.longest), lanes, 2)
        self._notes = local_array(REAL, lanes)
        self._values[ZERO] = [1.0, LOG_ZERO]
        self._values[ONE] = [1.0, 0.0]

    def score(self, plan: Value, first: Value, count: Value, slots: Pointer) -> None:
        """`count` statements from `first` on, in every head."""
        given = self._given
        k = given.k
        n_slots = given.plans[2 * plan]
        for done in loop(0, given.heads * count, self._lanes):
            n_lanes = minimum(given.heads * count - done, self._lanes)

            def each_entry(lane: Value) -> Iterator[tuple[Value, Value]]:
                """The lane's entries, as places in the memory and in `logs`."""
                case = done + minimum(lane, n_lanes - 1)
                for slot in loop(n_slots):
                    row = case // count * given.n_points + slots[case % count * n_slots + slot]
                    for j in loop(k):
                        yield slot * k + j, row * k + j

            for lane in loop(self._lanes):
                for place, entry in each_entry(lane):
                    self._memory.at(place)[lane] = given.logs[entry]
            end = self._forward(plan, n_slots * k)
            mantissa, power = self._memory[end - 1]
            self._notes.store(log(mantissa) + LN2 * power)
            with when(given.wants_gradient > 0):
                self._backward(plan, n_slots, end)
            for lane in loop(n_lanes):
                statement = first + (done + lane) % count
                case = (done + lane) // count * given.count + statement
                log_score = given.log_scores[case] = self._notes[lane]
                doubt = exp(minimum(given.doubts[statement] - log_score, 700.0))
                pull = given.scales[case] / (1.0 + doubt)
                with when(given.wants_gradient > 0):
                    for place, entry in each_entry(lane):
                        given.summed[entry] += pull * self._flows.at(place)[lane]

    def _forward(self, plan: Value, n_inputs: Value) -> Value:
        """From the logs that open the memory. Returns how much of it is written."""
        given = self._given
        for place in loop(n_inputs):
            logs = self._memory[place][0]
            mantissa, power = scaled_exp(logs)
            self._memory[place] = [
                mantissa,
                where(logs > LEAST_EXPONENT, to_real(power), logs / LN2),
            ]
        end = Variable(n_inputs)
        for call in loop(given.first_call[plan], given.first_call[plan + 1]):
            routine = self._call(call, keeps_shares=False)
            for at in loop(given.first_output[routine], given.first_output[routine + 1]):
                self._memory[end.value] = self._values[given.outputs[at]]
                end.value += 1
        return end.value

    def _backward(self, plan: Value, n_slots: Value, end: Value) -> None:
        """The inputs' flows become the gradient of minus the log score by their logits."""
        given = self._given
        self._flows.at(0).clear(end * self._lanes)
        self._flows[end - 1] = [1.0]
        written = Variable(end)
        for done in loop(given.plans[2 * plan + 1]):
            call = given.first_call[plan + 1] - 1 - done
            routine = self._call(call, keeps_shares=True)
            written.value -= given.routines[4 * routine + 3]
            self._pass_back(call, routine, written.value)
        for first in loop(0, n_slots * given.k, given.k):
            through = Variable(0.0, self._lanes)
            for place in loop(first, first + given.k):
                through.value += self._flows[place][0]
            for place in loop(first, first + given.k):
                mantissa, power = self._memory[place]
                chance = mantissa * power_of_two(to_whole(maximum(power, -2000.0)))
                self._flows[place] = [chance * through.value - self._flows[place][0]]

    def _sources(self, call: Value, routine: Value) -> Iterator[tuple[Value, Value]]:
        """Each input of the routine, with its place in the memory."""
        given = self._given
        arguments = given.arguments + given.first_argument[call]
        inputs = given.inputs + 2 * given.first_input[routine]
        for number in loop(given.routines[4 * routine + 1]):
            yield FIRST_INPUT + number, arguments[inputs[2 * number]] + inputs[2 * number + 1]

    def _call(self, call: Value, keeps_shares: bool) -> Value:
        """Run the call's routine, and give its number."""
        given = self._given
        values = self._values
        routine = given.calls[call]
        for value, place in self._sources(call, routine):
            values[value] = self._memory[place]
        base = FIRST_INPUT + given.routines[4 * routine + 1]
        code = given.code + 3 * given.first_step[routine]
        for step in loop(given.routines[4 * routine + 2]):
            a, b, c = (values[code[3 * step + column]] for column in range(3))
            power = maximum(a[1] + b[1], LOG_ZERO)
            top = maximum(power, c[1])
            product = _shifted(a[0] * b[0], power - top)
            addend = _shifted(c[0], c[1] - top)
            total = product + addend
            if keeps_shares:
                inverse = 1.0 / total
                self._shares[base + step] = [product * inverse, addend * inverse]
            mantissa, carried = split(total)
            values[base + step] = [mantissa, top + to_real(carried)]
        return routine

    def _pass_back(self, call: Value, routine: Value, written: Value) -> None:
        """Pass the shares of the score from the call's outputs, at `written`, to its inputs."""
        given = self._given
        own = self._own_flows
        base = FIRST_INPUT + given.routines[4 * routine + 1]
        n_steps = given.routines[4 * routine + 2]
        own.at(0).clear((base + n_steps) * self._lanes)
        for number in loop(given.routines[4 * routine + 3]):
            output = given.outputs[given.first_output[routine] + number]
            own.add(output, self._flows[written + number][0])
        for done in loop(n_steps):
            step = n_steps - 1 - done
            (flow,) = own[base + step]
            flow = where(flow > _NO_FLOW, flow, 0.0)
            product, addend = self._shares[base + step]
            operands = given.code + 3 * (given.first_step[routine] + step)
            for column, share in enumerate((product, product, addend)):
                own.add(operands[column], flow * share)
        for value, place in self._sources(call, routine):
            self._flows.add(place, own[value][0])


def _shifted(mantissa: Value, shift: Value) -> Value:
    return where(shift > _LEAST_SHIFT, mantissa * power_of_two(to_whole(shift)), 0.0)
