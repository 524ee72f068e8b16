"""Scores what the fused kernels leave: plans, tallies, joint groups and pending closed forms."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
import torch
from numpy.typing import NDArray

from dclk_runtime.backends.cpu.fused.sizes.kernels import ExactSizes
from dclk_runtime.backends.cpu.plan_kernels import run_plans
from dclk_runtime.backends.job import Job
from dclk_runtime.backends.library import Library
from dclk_runtime.backends.portable import subset_families, subset_sums
from dclk_runtime.backends.portable.tensor_math import log_probabilities, write_losses
from dclk_runtime.backends.threads import run_all
from dclk_runtime.circuits.plans import Plans
from dclk_runtime.circuits.shapes import Separation, Tally, WeightedTally
from dclk_runtime.ragged import starts_of

Floats = NDArray[np.floating]
Indices = NDArray[np.int64]
Kernel = Callable[..., None]  # takes the last five arguments of `run_plans`

_STEPS_PER_THREAD = 200_000  # below this, waking a thread costs more than it saves
_MOST_SIZE_ENTRIES = 2**22  # of the statements that `ExactSizes` takes at once, if it has several


def score(
    job: Job, is_left: NDArray[np.bool_], factors: Floats, losses: Floats, summed: Floats | None
) -> None:
    """Fill in the losses of each run with a statement left, and add their gradient to `summed`.

    `factors` multiply the gradients. They and `is_left` are (heads, statements in table order).
    """
    tables = job.tables
    runs = tables.other_runs
    before = starts_of(np.count_nonzero(is_left, axis=0))
    runs = runs[before[runs[:, 1] + runs[:, 2]] > before[runs[:, 1]]]
    is_closed = tables.library.is_subset_sum[runs[:, 0]]
    scorer = _Scorer(job, factors, losses, summed)
    if is_closed.any():
        scorer.score_closed_forms(runs[is_closed])
    scorer.score_runs(runs[~is_closed])
    if len(tables.grouped):
        scorer.score_joint_groups()


class _Scorer:
    def __init__(self, job: Job, factors: Floats, losses: Floats, summed: Floats | None) -> None:
        self._job = job
        self._tables = job.tables
        self._factors = factors
        self._losses = losses
        self._summed = np.zeros((len(factors), 0, 0)) if summed is None else summed

    def score_closed_forms(self, runs: Indices) -> None:
        scales = np.empty(self._factors.shape)
        scales[:, self._tables.places] = self._factors
        summed = torch.from_numpy(self._summed) if self._summed.size else None
        logs, losses, factors = map(torch.from_numpy, (self._logs, self._losses, scales))
        for family in subset_families.lay_out(self._tables, runs, logs.device):
            subset_sums.score(family, logs, losses, summed, factors)

    def score_runs(self, runs: Indices) -> None:
        tables = self._tables
        log_scores = np.empty(self._losses.shape)
        stretches: list[
            slice
        ] = []  # written at once, since a loop may make a shape for each statement
        for number, first, count, start, width in runs.tolist():
            shape = tables.library.circuits.shapes[number]
            span = slice(first, first + count)
            mentions = slice(start, start + count * width)
            weights = self._factors[:, span] * tables.weights[span]
            doubts = _doubts(tables.confidences[span])
            if isinstance(shape.form, Tally):
                log_scores[:, span] = self._score_sizes(shape.form, mentions, doubts, weights)
            else:
                table = tables.slots[mentions].reshape(count, width).astype(np.int64)
                kernel = _kernel(tables.library, number, table)
                log_scores[:, span] = self._run(kernel, count * shape.cost, doubts, weights)
            joins = stretches and stretches[-1].stop == first
            stretches.append(slice(stretches.pop().start, span.stop) if joins else span)
        for span in stretches:
            own = torch.from_numpy(log_scores[:, span])
            write_losses(self._job, span.start, own, torch.from_numpy(self._losses), None)

    def score_joint_groups(self) -> None:
        """A group's loss has its statements' mean weight, and is split evenly among them."""
        tables = self._tables
        circuits = tables.library.circuits
        joint = circuits.joint
        first = len(tables) - len(tables.grouped)
        assert joint is not None
        groups, member_of = np.unique(
            joint.group_of[tables.grouped].astype(np.int64), return_inverse=True
        )
        sizes = joint.sizes[groups]
        owners = np.repeat(np.arange(len(groups)), sizes)
        shares = np.bincount(owners, circuits.weights[joint.members(groups)]) / sizes**2
        scales = np.zeros((len(self._factors), len(groups)))
        np.add.at(scales.T, member_of, self._factors[:, first:].T)

        slots = tables.slots_of(joint.points(groups))
        kernel = partial(run_plans, joint.plans, groups, slots)
        steps = int(joint.plans.costs[groups].sum())
        log_scores = self._run(kernel, steps, _doubts(np.ones(len(groups))), scales * shares)
        each = np.maximum(0 - log_scores, 0) * shares
        self._losses[:, tables.places[first:]] = each[:, member_of]

    @cached_property
    def _logs(self) -> Floats:
        """(heads, points, k)."""
        return np.ascontiguousarray(log_probabilities(self._job).numpy())

    def _score_sizes(self, form: Tally, mentions: slice, doubts: Floats, weights: Floats) -> Floats:
        job = self._job
        heads, count = weights.shape
        rows = self._tables.named[mentions].reshape(count, -1)
        points = self._tables.slots[mentions].reshape(count, -1)
        bounds = np.tile(form.lows, (heads, 1)), np.tile(form.highs, (heads, 1))
        gradient = bool(self._summed.size)
        log_scores = np.empty(weights.shape)
        step = max(_MOST_SIZE_ENTRIES // (rows.shape[1] * bounds[0].size), 1)
        for first in range(0, count, step):
            own = slice(first, first + step)
            sizes = ExactSizes(
                job.x.numpy(), job.logits, job.limits.tiny, rows[own], *bounds, gradient
            )
            if np.isnan(sizes.log_scores).any():
                log_probabilities(job)  # which raises for the first bad row
            log_scores[:, own] = sizes.log_scores
            if gradient:
                beliefs = np.exp(-np.logaddexp(0, doubts[own] - sizes.log_scores))
                sizes.add_gradient(
                    np.ascontiguousarray(weights[:, own] * beliefs), points[own], self._summed
                )
        return log_scores

    def _run(self, kernel: Kernel, steps: int, doubts: Floats, scales: Floats) -> Floats:
        """The log scores, (heads, statements). Threads share out the heads."""
        heads = len(scales)
        logs = self._logs
        scales = np.ascontiguousarray(scales)
        log_scores = np.empty(scales.shape)
        threads = max(min(torch.get_num_threads(), heads, heads * steps // _STEPS_PER_THREAD), 1)

        def work(thread: int) -> None:
            part = slice(heads * thread // threads, heads * (thread + 1) // threads)
            kernel(logs[part], doubts, scales[part], log_scores[part], self._summed[part])

        run_all(work, threads)
        return log_scores


def _doubts(confidences: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.log((1 - confidences) / (2 * confidences - 1))


def _kernel(library: Library, number: int, table: Indices) -> Kernel:
    """For statements of the shape with this number."""
    match form := library.circuits.shapes[number].form:
        case WeightedTally():
            from dclk_runtime.backends.cpu.tallies.weighted_tallies import WeightedScorer

            make = partial(WeightedScorer, form, table.shape[1])
            return partial(library.derived((number, "scorer"), make).run, table)
        case Separation(starts):
            from dclk_runtime.backends.cpu.tallies.separation_kernels import run_separations

            return partial(run_separations, table, starts)
    assert isinstance(form, Plans)
    return partial(run_plans, form, np.zeros(len(table), np.int64), table.ravel())
