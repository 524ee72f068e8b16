"""Scores what is not a program, on the input's device: closed forms, plans, tallies, joint groups.

The host waits only where there is a long sum, to learn whether the CPU must score it.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from torch import Tensor

from dclk_runtime.backends.job import Job, Passes
from dclk_runtime.backends.portable import subset_families, subset_sums
from dclk_runtime.backends.portable.plans import interpreter as tensor_plans
from dclk_runtime.backends.portable.plans import scoring as plans
from dclk_runtime.backends.portable.tallies import referrals
from dclk_runtime.backends.portable.tallies import scoring as tallies
from dclk_runtime.backends.portable.tallies.sweep import Sweep
from dclk_runtime.backends.portable.tensor_math import log_probabilities
from dclk_runtime.backends.statement_tables import Indices, Tables
from dclk_runtime.circuits.plans import Plans
from dclk_runtime.circuits.shapes import Form, Separation, SubsetSum, Tally, WeightedTally


def score(
    job: Job,
    losses: Tensor,
    summed: Tensor | None,
    scales: Tensor | None,
    backend: str,
    load_host: Callable[[], Passes],
) -> None:
    """Fill in these statements' losses, and add their gradient to `summed`."""
    if backend == "triton":
        from dclk_runtime.backends.cuda import (
            triton_backend,
            triton_plans,
            triton_subsets,
            triton_tallies,
        )

        _, logs = triton_backend.normalise(job)
        score_family = triton_subsets.score
        interpreter = triton_plans.INTERPRETER
        sweep: type[Sweep] = triton_tallies.FusedSweep
    else:
        logs = log_probabilities(job)
        score_family = subset_sums.score
        interpreter = tensor_plans.INTERPRETER
        sweep = Sweep

    tables = job.tables
    if len(runs := _runs_of(tables, SubsetSum)):
        lay_out = partial(subset_families.lay_out, tables, runs, logs.device)
        for family in tables.derived((SubsetSum, logs.device), lay_out):
            score_family(family, logs, losses, summed, scales)
    if len(runs := _runs_of(tables, Plans)) or len(tables.grouped):
        plans.score(tables, runs, interpreter, logs, losses, summed, scales)
    if len(runs := _runs_of(tables, Tally, WeightedTally, Separation)):
        is_referred = tallies.score(job, runs, sweep, logs, losses, summed, scales)
        if is_referred is not None:
            referrals.score(tables, is_referred, load_host, logs, losses, summed, scales)


def _runs_of(tables: Tables, *forms: type[Form]) -> Indices:
    def find() -> Indices:
        shapes = tables.library.circuits.shapes
        runs = tables.other_runs
        is_wanted = [isinstance(shapes[number].form, forms) for number in runs[:, 0].tolist()]
        return runs[np.flatnonzero(is_wanted)]

    return tables.derived(tuple(form.__name__ for form in forms), find)
