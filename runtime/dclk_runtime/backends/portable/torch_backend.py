"""Plain tensor operations in log space, for any device and as the other kernels' reference."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from dclk_runtime.backends.job import Job
from dclk_runtime.backends.portable.tensor_math import (
    CHUNK_ELEMENTS,
    log_probabilities,
    log_zero,
    write_losses,
)
from dclk_runtime.backends.portable.tensor_math import spread as spread
from dclk_runtime.circuits.shapes import Program
from dclk_runtime.circuits.value_numbers import FIRST_INPUT, ONE, ZERO
from dclk_runtime.devices import to_device

Layer = tuple[slice, Tensor]  # the values written, and their operands as (3, steps)


def score(job: Job, each: bool, gradient: bool, scales: Tensor | None) -> tuple[Tensor, Tensor]:
    tables = job.tables
    device = job.x.device
    logs = log_probabilities(job)
    heads, _, k = logs.shape
    losses = logs.new_empty(heads, len(tables))
    summed = torch.zeros_like(logs) if gradient else logs.new_empty(0, 0, 0)
    for run in tables.program_runs.tolist():
        number, first = run[:2]
        program = tables.library.circuits.shapes[number].form
        layers = tables.library.derived((number, device), partial(_layers, program, k, device))
        inputs = slice(FIRST_INPUT, program.first_result(k))
        chunk = max(1, CHUNK_ELEMENTS // (heads * program.n_values(k)))
        for named in tables.slot_table(run, device).split(chunk):
            table = named[:, : program.n_slots]
            count = len(named)
            rows = logs[:, table]  # (heads, statements, slots, k)
            values = logs.new_empty(program.n_values(k), heads, count)
            values[ZERO] = log_zero(logs.dtype)
            values[ONE] = 0
            values[inputs] = rows.flatten(2).permute(2, 0, 1)
            for written, operands in layers:
                a, b, c = values[operands]
                values[written] = torch.logaddexp(a + b, c)
            # Adding 0 or NaN: a bad row shows even where the circuit does not read it.
            log_scores = values[program.root] + 0 * logs[:, named, 0].sum(-1)
            pull = write_losses(job, first, log_scores, losses, scales)
            first += count
            if gradient:
                flow = _flows(values, layers, program.root)[inputs].permute(1, 2, 0).view_as(rows)
                part = (rows.exp() * flow.sum(-1, keepdim=True) - flow) * pull[..., None, None]
                summed.index_add_(1, table.flatten(), part.flatten(1, 2))
    return losses if each else losses.sum(-1), summed[None]


def _flows(values: Tensor, layers: list[Layer], root: int) -> Tensor:
    """The share of the score that passes through each value: d log score / d log value."""
    flows = torch.zeros_like(values)
    flows[root] = 1
    for written, operands in reversed(layers):
        a, b, c = values[operands]
        lead = a + b - c
        product = flows[written] * lead.sigmoid()
        addend = flows[written] * (-lead).sigmoid()
        flows.index_add_(0, operands.flatten(), torch.cat([product, product, addend]))
    return flows


def _layers(program: Program, k: int, device: torch.device) -> list[Layer]:
    """The longest stretches of steps that do not read each other."""
    base = program.first_result(k)
    cuts = [0]
    for step, latest in enumerate(program.code.max(axis=1, initial=0).tolist()):
        if latest >= base + cuts[-1]:
            cuts.append(step)
    operands = to_device(program.code.T.astype(np.int64), device)
    return [
        (slice(base + start, base + stop), operands[:, start:stop].contiguous())
        for start, stop in zip(cuts, [*cuts[1:], len(program.code)], strict=True)
    ]
