"""Scores plans and joint groups, by an interpreter that runs their calls.

A value is held as its logarithm, in two parts: a whole number, and a rest of at most 1/2. Whole
numbers add exactly, so each step keeps float64's relative accuracy, which one logarithm of -1e7
would not. The backward pass runs each call again, so only the calls' outputs are kept.
"""

from functools import partial

import torch
from torch import Tensor

from dclk_runtime.backends.portable.plans import stages
from dclk_runtime.backends.portable.plans.catalogue import catalogue_of
from dclk_runtime.backends.portable.plans.stages import Chunk, Interpreter
from dclk_runtime.backends.statement_tables import Indices, Tables


def score(
    tables: Tables,
    runs: Indices,
    interpreter: Interpreter,
    logs: Tensor,
    losses: Tensor,
    summed: Tensor | None,
    scales: Tensor | None,
) -> None:
    """Fill in their losses, and add their gradient to `summed`. `runs` is all that are plans."""
    lay_out = partial(stages.lay_out, tables, runs, logs.device, interpreter)
    for chunk in tables.derived((interpreter, logs.device), lay_out):
        step = max(1, stages.MAX_VALUES // max(chunk.n_values, chunk.room))
        for first in range(0, len(logs), step):
            heads = slice(first, first + step)
            rows = logs[heads, chunk.slots]  # (heads, slots, k)
            log_scores, flows = _run(tables, chunk, interpreter, rows, summed is not None)
            own_scales = None if scales is None else scales[heads]
            pulls = chunk.statements.write(log_scores[:, chunk.plan_of], losses[heads], own_scales)
            if summed is not None and flows is not None:
                pulls = torch.zeros_like(log_scores).index_add_(1, chunk.plan_of, pulls)
                slopes = rows.exp() * flows.sum(-1, keepdim=True) - flows
                summed[heads].index_add_(1, chunk.slots, slopes * pulls[:, chunk.owners, None])


def _run(
    tables: Tables, chunk: Chunk, interpreter: Interpreter, rows: Tensor, gradient: bool
) -> tuple[Tensor, Tensor | None]:
    """The log scores, (heads, plans), and the share of its score that each entry of `rows` has."""
    heads, _, k = rows.shape
    entries = chunk.entries[:, None] + torch.arange(k, device=rows.device)
    wholes = rows.round()
    memory = rows.new_empty(heads, chunk.n_values, 2)
    memory[:, entries] = torch.stack([wholes, rows - wholes], dim=-1)
    flows = None
    if gradient:
        flows = rows.new_zeros(heads, chunk.n_values).index_fill_(1, chunk.roots, 1)
    interpreter.run(catalogue_of(tables.library), chunk, memory, flows)
    # Adding 0 or NaN: a bad row shows even where the plan does not read it.
    log_scores = memory[:, chunk.roots].sum(-1).index_add_(1, chunk.owners, 0 * rows[..., 0])
    return log_scores, None if flows is None else flows[:, entries]
