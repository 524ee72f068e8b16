"""The CUDA kernel for plans. It is `portable/plans/interpreter.py` in one launch.

A program takes a head and a bundle, and its lanes share out a level's sums over a stage's calls.
They read each other's values, so a barrier follows each level, and each pass over the memory.
"""

from functools import partial

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from dclk_runtime.backends.cuda import triton_backend
from dclk_runtime.backends.job import LOG_ZERO
from dclk_runtime.backends.portable.plans import levels
from dclk_runtime.backends.portable.plans.catalogue import Catalogue
from dclk_runtime.backends.portable.plans.stages import Chunk, Interpreter
from dclk_runtime.circuits import value_numbers
from dclk_runtime.devices import all_to_device
from dclk_runtime.ragged import starts_of

LANES = tl.constexpr(128)
FAN_IN = tl.constexpr(levels.FAN_IN)
ZERO = tl.constexpr(value_numbers.ZERO)
ONE = tl.constexpr(value_numbers.ONE)
FIRST_INPUT = tl.constexpr(value_numbers.FIRST_INPUT)
LOWEST = tl.constexpr(LOG_ZERO / 4)  # log 0, such that a product of two zeros is finite

# A routine has a header for each direction. The first four columns are places in `code`.
INPUTS, TERMS, ENDS, OUTPUTS, N_LEVELS, FIRST, N_SUMS, WIDTH, HEADER = map(tl.constexpr, range(9))


def run(catalogue: Catalogue, chunk: Chunk, memory: Tensor, flows: Tensor | None) -> None:
    device = memory.device
    routines = catalogue.derived(device, partial(_routines, catalogue, device))
    stages = chunk.derived("stages", partial(all_to_device, [chunk.stages, chunk.bundles], device))
    n_bundles = len(chunk.bundles) - 1
    n_tasks = len(memory) * n_bundles
    fitting = triton_backend.MAX_SCRATCH_BYTES // (8 * chunk.room)
    n_programs = max(1, min(n_tasks, triton_backend.MAX_PROGRAMS, fitting))
    scratch = memory.new_empty(n_programs, chunk.room)
    with triton_backend.current(device):
        run_bundles[(n_programs,)](
            *(*routines, *stages, chunk.addresses, memory, memory if flows is None else flows),
            *(scratch, n_bundles, n_tasks, chunk.n_values, chunk.room, flows is not None),
            num_warps=8,
        )


INTERPRETER = Interpreter(run, most_bundles=1024, room=2**15)


def _routines(catalogue: Catalogue, device: torch.device) -> list[Tensor]:
    """The headers, and the code that they point into."""
    tables = []
    sizes = []
    for routine in catalogue.routines:
        for own in (routine.forward, routine.backward):
            inputs = routine.inputs if own is routine.forward else routine.inputs[:0]
            tables += [inputs.ravel(), own.terms.ravel(), own.ends, own.outputs]
            sizes.append([len(own.ends), own.first, own.n_sums, routine.n_arguments + 1])
    places = starts_of(np.array([len(table) for table in tables]))[:-1].reshape(len(sizes), -1)
    code = np.concatenate(tables, dtype=np.int32)
    return all_to_device([np.hstack([places, sizes]), code], device)


@triton.jit(do_not_specialize=["n_bundles", "n_tasks", "n_values", "room"])
def run_bundles(
    headers: tl.tensor,
    code: tl.tensor,
    stages: tl.tensor,
    bundles: tl.tensor,
    addresses: tl.tensor,
    memory: tl.tensor,
    flows: tl.tensor,
    scratch: tl.tensor,
    n_bundles: tl.tensor,
    n_tasks: tl.tensor,
    n_values: tl.tensor,
    room: tl.tensor,
    GRADIENT: tl.constexpr,
) -> None:
    """Each program takes every so-many-th task.

    Its scratch holds the forward values, (values, calls, 2), and then the backward ones.
    """
    task = tl.program_id(0).to(tl.int64)
    values = scratch + task * room
    while task < n_tasks:
        base = task // n_bundles * n_values
        first = tl.load(bundles + task % n_bundles)
        last = tl.load(bundles + task % n_bundles + 1)
        number = first
        while number < last:
            stage = _stage(headers, code, stages + number * 3, addresses)
            _forward(stage, memory + base * 2, values)
            number += 1
        if GRADIENT:
            while number > first:
                number -= 1
                stage = _stage(headers, code, stages + number * 3, addresses)
                _backward(stage, memory + base * 2, flows + base, values)
        task += tl.num_programs(0)


@triton.jit
def _stage(headers: tl.tensor, code: tl.tensor, row: tl.tensor, addresses: tl.tensor) -> tl.tuple:
    """The header, the code, the number of calls, their addresses, and the inputs and outputs."""
    header = headers + tl.load(row) * 2 * HEADER
    n_inputs = tl.load(header + FIRST) - FIRST_INPUT
    n_outputs = tl.load(header + HEADER + FIRST) - FIRST_INPUT - tl.load(header + N_SUMS) * FAN_IN
    return header, code, tl.load(row + 1), addresses + tl.load(row + 2), n_inputs, n_outputs


@triton.jit
def _forward(stage: tl.tuple, memory: tl.tensor, values: tl.tensor) -> None:
    header, code, count, _, _, n_outputs = stage
    _read_inputs(stage, memory, values)
    tl.debug_barrier()
    _run_levels(header, code, count, values, values, IN_LOGS=True, SHARES=False)
    outputs = code + tl.load(header + OUTPUTS)
    done = count * 0
    while done < n_outputs * count:
        output, call, live = _lanes(done, n_outputs * count, count)
        value = values + (tl.load(outputs + output) * count + call) * 2
        target = memory + _target(stage, output, call) * 2
        tl.store(target, tl.load(value), mask=live)
        tl.store(target + 1, tl.load(value + 1), mask=live)
        done += LANES
    tl.debug_barrier()


@triton.jit
def _backward(stage: tl.tuple, memory: tl.tensor, flows: tl.tensor, values: tl.tensor) -> None:
    header, code, count, _, n_inputs, n_outputs = stage
    own = values + (n_inputs + FIRST_INPUT + tl.load(header + N_SUMS)) * count * 2
    n_given = (n_outputs + FIRST_INPUT) * count
    _read_inputs(stage, memory, values)
    done = count * 0
    while done < n_given:
        value, call, live = _lanes(done, n_given, count)
        is_output = value >= FIRST_INPUT
        given = tl.load(flows + _target(stage, value - FIRST_INPUT, call), mask=is_output)
        given = tl.where(is_output, given, (value == ONE).to(tl.float64))
        tl.store(own + value * count + call, given, mask=live)
        done += LANES
    tl.debug_barrier()
    _run_levels(header, code, count, values, own + n_given, IN_LOGS=True, SHARES=True)
    _run_levels(header + HEADER, code, count, own, own, IN_LOGS=False, SHARES=False)
    results = code + tl.load(header + HEADER + OUTPUTS)
    done = count * 0
    while done < n_inputs * count:
        entry, call, live = _lanes(done, n_inputs * count, count)
        flow = tl.load(own + tl.load(results + entry) * count + call)
        # The compiler's plans read each address once, so the order of arrival changes nothing.
        tl.atomic_add(flows + _source(stage, entry, call, live), flow, mask=live, sem="relaxed")
        done += LANES
    tl.debug_barrier()


@triton.jit
def _read_inputs(stage: tl.tuple, memory: tl.tensor, values: tl.tensor) -> None:
    """Write the values before the first sum: 0, 1 and the inputs."""
    _, _, count, _, n_inputs, _ = stage
    done = count * 0
    while done < (n_inputs + FIRST_INPUT) * count:
        value, call, live = _lanes(done, (n_inputs + FIRST_INPUT) * count, count)
        is_input = value >= FIRST_INPUT
        source = memory + _source(stage, value - FIRST_INPUT, call, is_input) * 2
        whole = tl.load(source, mask=is_input, other=0)
        whole = tl.where(value == ZERO, tl.full((), LOWEST, tl.float64), whole)
        target = values + (value * count + call) * 2
        tl.store(target, whole, mask=live)
        tl.store(target + 1, tl.load(source + 1, mask=is_input, other=0), mask=live)
        done += LANES


@triton.jit
def _run_levels(
    header: tl.tensor,
    code: tl.tensor,
    count: tl.tensor,
    values: tl.tensor,
    shares: tl.tensor,
    IN_LOGS: tl.constexpr,
    SHARES: tl.constexpr,
) -> None:
    """With `SHARES`, `shares`, (FAN_IN, sums, calls), gets each term's share of its sum."""
    first, n_sums = tl.load(header + FIRST), tl.load(header + N_SUMS)
    ends, n_levels = code + tl.load(header + ENDS), tl.load(header + N_LEVELS)
    places = tl.arange(0, FAN_IN)[:, None] * n_sums
    lefts = code + tl.load(header + TERMS) + places
    rights = lefts + n_sums * FAN_IN
    done = count * 0
    level = count * 0
    while level < n_levels:
        end = tl.load(ends + level) * count
        while done < end:
            number, call, live = _lanes(done, end, count)
            left = tl.load(lefts + number[None, :]) * count + call[None, :]  # (FAN_IN, LANES)
            right = tl.load(rights + number[None, :]) * count + call[None, :]
            result = (first + number) * count + call
            if IN_LOGS:
                terms = _add_in_logs(
                    values + left * 2, values + right * 2, values + result * 2, live
                )
                if SHARES:
                    own = (places + number[None, :]) * count + call[None, :]
                    tl.store(shares + own, terms, mask=live[None, :])
            else:
                total = tl.sum(tl.load(values + left) * tl.load(values + right), 0)
                tl.store(values + result, total, mask=live)
            done = tl.minimum(done + LANES, end)
        tl.debug_barrier()
        level += 1


@triton.jit
def _add_in_logs(
    left: tl.tensor, right: tl.tensor, result: tl.tensor, live: tl.tensor
) -> tl.tensor:
    """Store the sums of these products, and return each product's share."""
    wholes = tl.load(left) + tl.load(right)
    top = tl.max(wholes, 0)
    terms = tl.exp(wholes - top[None, :] + (tl.load(left + 1) + tl.load(right + 1)))
    total = tl.sum(terms, 0)
    rest = tl.log(total)
    carry = tl.floor(rest + 0.5)
    tl.store(result, tl.maximum(top + carry, tl.full((), LOWEST, tl.float64)), mask=live)
    tl.store(result + 1, rest - carry, mask=live)
    return terms / total[None, :]


@triton.jit
def _lanes(done: tl.tensor, end: tl.tensor, count: tl.tensor) -> tl.tuple:
    """Each lane's value and call, and whether it has one. Idle lanes repeat the last."""
    item = done + tl.arange(0, LANES)
    own = tl.minimum(item, end - 1)
    return own // count, own % count, item < end


@triton.jit
def _source(stage: tl.tuple, entry: tl.tensor, call: tl.tensor, mask: tl.tensor) -> tl.tensor:
    """The address of a call's input."""
    header, code, _, addresses, n_inputs, _ = stage
    at = code + tl.load(header + INPUTS) + entry
    argument = addresses + call * tl.load(header + WIDTH) + tl.load(at, mask=mask, other=0)
    return tl.load(argument) + tl.load(at + n_inputs, mask=mask, other=0)


@triton.jit
def _target(stage: tl.tuple, output: tl.tensor, call: tl.tensor) -> tl.tensor:
    """The address of a call's output."""
    header, _, _, addresses, _, _ = stage
    return tl.load(addresses + (call + 1) * tl.load(header + WIDTH) - 1) + output
