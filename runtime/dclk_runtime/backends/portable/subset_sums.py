"""Scores the closed form `SubsetSum`. On the CPU it takes only what the kernel leaves."""

import math
from functools import partial

import torch
from torch import Tensor

from dclk_runtime.backends.job import Job
from dclk_runtime.backends.portable.tensor_math import CHUNK_ELEMENTS, write_losses
from dclk_runtime.circuits.shapes import SubsetSum
from dclk_runtime.devices import to_device


def score(
    job: Job,
    logs: Tensor,
    run: list[int],
    losses: Tensor,
    summed: Tensor | None,
    scales: Tensor | None,
) -> None:
    """Fill in the losses of one run of the tables, and add their gradient to `summed`."""
    library = job.tables.library
    device = job.x.device
    number, first = run[:2]
    shape = library.circuits.shapes[number]
    assert isinstance(shape.form, SubsetSum)
    clusters, coefficients = library.derived((number, device), partial(_tables, shape.form, device))
    # Cut by statements, and where one statement is too much, by its points as well.
    points = max(1, CHUNK_ELEMENTS // (len(logs) * max(clusters.numel(), logs.shape[-1])))
    chunk = max(1, points // shape.n_slots)
    for named in job.tables.slot_table(run, device).split(chunk):
        tables = named.split(points, dim=1)
        log_scores, shares = _terms(logs, tables, clusters, coefficients)
        pull = write_losses(job, first, log_scores, losses, scales)
        first += len(named)
        if summed is None:
            continue
        for table in tables:
            rows = _pad(logs, table)
            parts = rows[..., clusters].softmax(-2) * shares[:, :, None, None]
            given = torch.zeros_like(rows).index_add_(-1, clusters.flatten(), parts.flatten(-2))
            part = (rows.exp() - given)[..., :-1] * pull[..., None, None]
            summed.index_add_(1, table.flatten(), part.flatten(1, 2))


def _pad(logs: Tensor, table: Tensor) -> Tensor:
    """(heads, statements, points, k + 1). Short terms point at the last entry."""
    return torch.nn.functional.pad(logs[:, table], (0, 1), value=-math.inf)


def _terms(
    logs: Tensor, tables: tuple[Tensor, ...], clusters: Tensor, coefficients: Tensor
) -> tuple[Tensor, Tensor]:
    """The log scores, (heads, statements), and each term's signed share of its score.

    A product's log may be -1e7, where float64 resolves only 1e-9, and terms cancel. So the
    whole numbers in it are summed apart, which is exact, and what remains stays small.
    """
    whole = rest = logs.new_zeros(())
    for table in tables:
        members = _pad(logs, table)[..., clusters]  # (heads, statements, points, width, terms)
        rounded = members.amax(-2).round()
        whole = whole + rounded.sum(-2)
        rest = rest + (members - rounded.unsqueeze(-2)).exp().sum(-2).log().sum(-2)
    base = whole.amax(-1, keepdim=True)
    relative = (whole - base) + rest
    top = relative.amax(-1, keepdim=True)
    terms = coefficients * (relative - top).exp()
    total = terms.sum(-1, keepdim=True)
    return (base + top + total.log())[..., 0], terms / total


def _tables(form: SubsetSum, device: torch.device) -> tuple[Tensor, Tensor]:
    """Clusters as (width, terms): reductions over a short last axis are slow."""
    clusters = to_device(form.clusters, device).long().T.contiguous()
    return clusters, to_device(form.coefficients, device)
