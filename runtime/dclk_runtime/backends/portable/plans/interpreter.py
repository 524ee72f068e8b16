"""Runs a chunk of plans as tensor operations: a few for each level of each stage."""

from functools import partial
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from dclk_runtime.backends.portable.plans.catalogue import Catalogue, Routine
from dclk_runtime.backends.portable.plans.levels import FAN_IN, Levels
from dclk_runtime.backends.portable.plans.stages import Chunk, Interpreter
from dclk_runtime.backends.portable.tensor_math import CHUNK_ELEMENTS, log_zero
from dclk_runtime.circuits.value_numbers import FIRST_INPUT, ONE, ZERO
from dclk_runtime.devices import to_device


class _Code(NamedTuple):
    """`Levels` on a device."""

    levels: list[tuple[slice, Tensor]]  # the sums, and their terms as (2, FAN_IN, sums)
    outputs: Tensor


class _Stage(NamedTuple):
    routine: Routine
    forward: _Code
    backward: _Code
    sources: Tensor  # the addresses of the inputs, (inputs, calls)
    targets: Tensor  # and of the outputs, (outputs, calls)


def run(catalogue: Catalogue, chunk: Chunk, memory: Tensor, flows: Tensor | None) -> None:
    # With the heads last, as in every tensor below, one index picks a value for all of them.
    memory = memory.permute(1, 2, 0)
    stages = chunk.stages.tolist()
    for row in stages:
        stage = _stage(catalogue, chunk, *row)
        memory[stage.targets] = _forward(stage, memory, None)[stage.forward.outputs]
    if flows is not None:
        for row in reversed(stages):
            _backward(_stage(catalogue, chunk, *row), memory, flows.T)


INTERPRETER = Interpreter(run, most_bundles=1, room=CHUNK_ELEMENTS)


def _stage(catalogue: Catalogue, chunk: Chunk, number: int, count: int, start: int) -> _Stage:
    routine = catalogue.routines[number]
    device = chunk.addresses.device
    upload = partial(_upload, routine, device)
    arguments, offsets, forward, backward = catalogue.derived((number, device), upload)
    width = routine.n_arguments + 1
    addresses = chunk.addresses[start : start + count * width].view(count, width).T
    targets = addresses[-1] + torch.arange(len(forward.outputs), device=device)[:, None]
    return _Stage(routine, forward, backward, addresses[arguments] + offsets[:, None], targets)


def _forward(stage: _Stage, memory: Tensor, shares: Tensor | None) -> Tensor:
    """The values, (values, calls, 2, heads). `shares` gets each term's share of its sum."""
    levels = stage.routine.forward
    lowest = log_zero(memory.dtype) / 4  # so that a product of two zeros is finite
    values = memory.new_zeros(levels.n_values, stage.targets.shape[1], *memory.shape[1:])
    values[ZERO, :, 0].fill_(lowest)
    values[FIRST_INPUT : levels.first] = memory[stage.sources]
    sum_wholes, sum_rests = values[levels.first :].unbind(2)
    for sums, factors in stage.forward.levels:
        wholes, rests = values[factors].sum(0).unbind(3)  # (FAN_IN, sums, calls, heads)
        top = wholes.amax(0)
        terms = (wholes - top).add_(rests).exp_()
        total = terms.sum(0)
        if shares is not None:
            shares[:, sums] = terms / total
        rest = total.log()
        carry = rest.round()
        sum_wholes[sums] = (top + carry).clamp_(min=lowest)
        sum_rests[sums] = rest - carry
    return values


def _backward(stage: _Stage, memory: Tensor, flows: Tensor) -> None:
    levels = stage.routine.backward
    first_share = FIRST_INPUT + len(stage.targets)
    values = flows.new_zeros(levels.n_values, stage.targets.shape[1], flows.shape[1])
    values[ONE].fill_(1)
    values[FIRST_INPUT:first_share] = flows[stage.targets]
    shares = values[first_share : levels.first].unflatten(0, (FAN_IN, stage.routine.forward.n_sums))
    _forward(stage, memory, shares)
    results = values[levels.first :]
    for sums, factors in stage.backward.levels:
        left, right = values[factors]
        results[sums] = (left * right).sum(0)
    flows.index_add_(0, stage.sources.flatten(), values[stage.backward.outputs].flatten(0, 1))


def _upload(routine: Routine, device: torch.device) -> tuple[Tensor, Tensor, _Code, _Code]:
    arguments, offsets = to_device(routine.inputs, device)
    return arguments, offsets, _code(routine.forward, device), _code(routine.backward, device)


def _code(levels: Levels, device: torch.device) -> _Code:
    sums = [slice(*ends) for ends in pairwise([0, *levels.ends.tolist()])]
    terms = to_device(levels.terms, device)
    code = [(own, terms[..., own].contiguous()) for own in sums]
    return _Code(code, to_device(levels.outputs, device))
