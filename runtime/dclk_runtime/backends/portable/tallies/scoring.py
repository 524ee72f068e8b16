"""Scores `Tally`, `WeightedTally` and `Separation` on the input's device."""

import math
from functools import partial
from itertools import product

import torch
from torch import Tensor

from dclk_runtime.backends.job import LOG_FLOOR, Job
from dclk_runtime.backends.portable.tallies.counts import Counts
from dclk_runtime.backends.portable.tallies.groups import Group, groups_of
from dclk_runtime.backends.portable.tallies.log_odds import Rows, Scored, Sides
from dclk_runtime.backends.portable.tallies.method import SCRATCH_ELEMENTS, Method
from dclk_runtime.backends.portable.tallies.sweep import Sweep
from dclk_runtime.backends.portable.tensor_math import log_zero, statements_on
from dclk_runtime.backends.statement_tables import Indices

# By the input's dtype, the error that a statement may keep. The manual promises 1e-9 and 1e-4.
_TOLERANCES = {torch.float64: 5e-10, torch.float32: 1e-5}


def score(
    job: Job,
    runs: Indices,
    sweep: type[Sweep],
    logs: Tensor,
    losses: Tensor,
    summed: Tensor | None,
    scales: Tensor | None,
) -> Tensor | None:
    """Fill in the losses of these runs, and add their gradient to `summed`.

    `runs` are all the tables' runs of these three forms. Where some are long sums, it returns
    which statements it has left to `referrals`, (heads, the tables' statements).
    """
    tables = job.tables
    device = logs.device
    n_heads, _, k = logs.shape
    slots = tables.on(device, "slots")
    statements = statements_on(tables, device)
    lay_out = partial(groups_of, tables, runs, sweep, device)
    is_referred = None
    for group in tables.derived((sweep.__name__, device), lay_out):
        count, width = group.entries.shape
        fitting = max(SCRATCH_ELEMENTS // (32 * width * k), 1)  # statements, each in one head
        cuts = _cuts(n_heads, fitting), _cuts(count, max(fitting // n_heads, 1))
        for heads, part in product(*cuts):
            table = slots[group.entries[part]].long()
            found = _score_part(logs[heads, table], group, part, summed is not None)
            log_scores, gradient, errors = found
            own = group.statements[part]
            own_scales = None if scales is None else scales[heads]
            pull = statements.at(own).write(log_scores, losses[heads], own_scales)
            if gradient is not None:
                gradient *= pull[..., None, None]
            if errors is not None:
                if is_referred is None:
                    is_referred = logs.new_zeros(n_heads, len(tables), dtype=torch.bool)
                is_doubtful = errors > _TOLERANCES[job.x.dtype]
                is_referred[heads, own] = is_doubtful
                if gradient is not None:
                    gradient.masked_fill_(is_doubtful[..., None, None], 0)
            if summed is not None and gradient is not None:
                summed[heads].index_add_(1, table.flatten(), gradient.flatten(1, 2))
    return is_referred


def size_losses(logs: Tensor, lows: Tensor, highs: Tensor) -> tuple[Tensor, Tensor]:
    """The losses, (heads,), of bounds on each cluster's size, and their gradient by the logits.

    `logs` are normalised rows, (heads, points, k), and the bounds are (heads, k).
    """
    rows = _read(logs)
    owners = torch.arange(lows.numel(), device=logs.device).view(lows.shape)
    method = Counts(lows.flatten(), highs.flatten())
    log_scores, slopes, _ = _score_items(method, rows.logs, rows.outside(), owners, True)
    assert slopes is not None
    poison = _poison(logs)
    return poison - log_scores.sum(-1), rows.loss_gradient(slopes).mT + poison[:, None, None]


def _score_part(
    logs: Tensor, group: Group, part: slice, gradient: bool
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    """From (heads, statements, points, k): the log scores, their losses' gradient, and errors.

    A statement with a bad row is NaN, and so is its error.
    """
    rows = _read(logs)
    inside = rows.logs
    outside = rows.outside()
    if group.clusters is not None:
        clusters = group.clusters[part, None, None].expand_as(rows.tops)
        inside = inside.gather(-2, clusters)
        outside = outside.gather(-2, clusters)
    is_padding = group.is_padding[part, None]
    inside = inside.masked_fill(is_padding, -math.inf)
    outside.masked_fill_(is_padding, 0)
    owners = group.owners[part, None].expand(inside.shape[:-1])
    log_scores, slopes, errors = _score_items(group.method, inside, outside, owners, gradient)
    floor = max(LOG_FLOOR, log_zero(logs.dtype) / 1e8)  # an impossible cluster's
    poison = _poison(logs)
    log_scores = log_scores.clamp(min=floor).sum(-1) + poison
    if errors is not None:
        errors = errors.nan_to_num(math.inf).sum(-1) + poison
    if slopes is None:
        return log_scores, None, errors
    slopes.masked_fill_(is_padding, 0)
    if group.clusters is not None:
        slopes = torch.zeros_like(rows.logs).scatter_(-2, clusters, slopes)
    return log_scores, rows.loss_gradient(slopes).mT, errors


def _score_items(
    method: Method, inside: Tensor, outside: Tensor, owners: Tensor, gradient: bool
) -> Scored:
    """The sides are (..., points), and `owners` is (...)."""
    chunk = max(SCRATCH_ELEMENTS // method.scratch(inside.shape[-1]), 1)
    parts = (each.split(chunk) for each in (inside.flatten(0, -2), outside.flatten(0, -2)))
    found = [
        method.score(Sides(*sides), own, gradient)
        for own, *sides in zip(owners.flatten().split(chunk), *parts, strict=True)
    ]
    log_scores = torch.cat([each.log_scores for each in found]).view(owners.shape)
    slopes = [each.slopes for each in found if each.slopes is not None]
    errors = [each.errors for each in found if each.errors is not None]
    return Scored(
        log_scores,
        torch.cat(slopes).view(inside.shape) if slopes else None,
        torch.cat(errors).view(owners.shape) if errors else None,
    )


def _read(logs: Tensor) -> Rows:
    """A bad row is NaN, which must not become an index. It is read as an even one."""
    even = -math.log(logs.shape[-1])
    return Rows(logs.mT.contiguous().nan_to_num(even))


def _poison(logs: Tensor) -> Tensor:
    """NaN where a row of (..., points, k) is bad, and otherwise 0."""
    return 0 * logs[..., 0].amax(-1)


def _cuts(count: int, chunk: int) -> list[slice]:
    return [slice(start, start + chunk) for start in range(0, count, chunk)]
