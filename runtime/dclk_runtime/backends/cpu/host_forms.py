"""Scores what the fused kernels leave: plans, tallies, joint groups and pending closed forms."""

from collections.abc import Callable
from enum import IntEnum
from functools import cached_property, partial

import numpy as np
import torch
from numpy.typing import NDArray

from dclk_runtime.backends.cpu.fused.sizes.kernels import ExactSizes
from dclk_runtime.backends.cpu.fused.sizes.log_odds import LogOdds
from dclk_runtime.backends.cpu.plan_kernels import run_plans
from dclk_runtime.backends.cpu.tallies import diagrams, weighted_tallies
from dclk_runtime.backends.cpu.tallies.items import Items
from dclk_runtime.backends.cpu.tallies.separations import Separations
from dclk_runtime.backends.job import Job
from dclk_runtime.backends.portable import subset_families, subset_sums
from dclk_runtime.backends.portable.tensor_math import (
    log_probabilities,
    statements_on,
    stretches,
)
from dclk_runtime.backends.threads import run_all
from dclk_runtime.circuits.plans import Plans
from dclk_runtime.circuits.shapes import Shape, SubsetSum, Tally
from dclk_runtime.ragged import ranges, starts_of

Floats = NDArray[np.floating]
Indices = NDArray[np.int64]
Kernel = Callable[..., None]  # takes the last five arguments of `run_plans`

_STEPS_PER_THREAD = 200_000  # below this, waking a thread costs more than it saves
_MOST_ODDS = 2**22  # of the statements that are taken at once, if there are several


class _Way(IntEnum):
    CLOSED_FORM = 0
    PLAN = 1
    LONG_SIZE = 2
    TALLY = 3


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
    library = tables.library
    ways = library.derived(_way_of, lambda: np.array(list(map(_way_of, library.circuits.shapes))))
    scorer = _Scorer(job, factors, losses, summed)
    methods = {
        _Way.CLOSED_FORM: scorer.score_closed_forms,
        _Way.PLAN: scorer.score_plans,
        _Way.LONG_SIZE: scorer.score_long_sizes,
        _Way.TALLY: scorer.score_tallies,
    }
    for way, method in methods.items():
        if len(own := runs[ways[runs[:, 0]] == way]):
            method(own)
    if len(tables.grouped):
        scorer.score_joint_groups()


def _way_of(shape: Shape) -> _Way:
    """No program comes here."""
    match shape.form:
        case SubsetSum():
            return _Way.CLOSED_FORM
        case Plans():
            return _Way.PLAN
        case Tally() if shape.n_slots > diagrams.LONGEST:
            return _Way.LONG_SIZE
    return _Way.TALLY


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

    def score_tallies(self, runs: Indices) -> None:
        """Statements of all shapes together, since a loop may make a shape for each."""
        numbers, firsts, counts, starts, widths = runs.T
        statements = ranges(firsts, counts)
        shapes = numbers.repeat(counts)
        mentions = ranges(starts, counts * widths)
        starts = starts_of(widths.repeat(counts))
        heads, _, k = self._job.x.shape
        for first, stop in stretches(starts, max(_MOST_ODDS // (heads * k), 1)):
            own = starts[first : stop + 1]
            chosen = slice(first, stop)
            self._score_items(
                statements[chosen], shapes[chosen], own - own[0], mentions[own[0] : own[-1]]
            )

    def score_long_sizes(self, runs: Indices) -> None:
        job = self._job
        tables = self._tables
        heads, _, k = job.x.shape
        gradient = bool(self._summed.size)
        for number, first, count, start, width in runs.tolist():
            form = tables.library.circuits.shapes[number].form
            assert isinstance(form, Tally)
            bounds = np.tile(form.lows, (heads, 1)), np.tile(form.highs, (heads, 1))
            rows = tables.named[start : start + count * width].reshape(count, width)
            points = tables.slots[start : start + count * width].reshape(count, width)
            statements = np.arange(first, first + count)
            step = max(_MOST_ODDS // (heads * k * width), 1)
            for index in range(0, count, step):
                own = slice(index, index + step)
                sizes = ExactSizes(
                    job.x.numpy(), job.logits, job.limits.tiny, rows[own], *bounds, gradient
                )
                if np.isnan(sizes.log_scores).any():
                    log_probabilities(job)  # which raises for the first bad row
                pulls = self._write(statements[own], sizes.log_scores)
                if gradient:
                    sizes.add_gradient(pulls, points[own], self._summed)

    def score_plans(self, runs: Indices) -> None:
        tables = self._tables
        log_scores = []
        for number, first, count, start, width in runs.tolist():
            shape = tables.library.circuits.shapes[number]
            assert isinstance(shape.form, Plans)
            span = slice(first, first + count)
            slots = tables.slots[start : start + count * width].astype(np.int64)
            kernel = partial(run_plans, shape.form, np.zeros(count, np.int64), slots)
            weights = self._factors[:, span] * tables.weights[span]
            doubts = _doubts(tables.confidences[span])
            log_scores.append(self._run(kernel, count * shape.cost, doubts, weights))
        self._write(ranges(runs[:, 1], runs[:, 2]), np.hstack(log_scores))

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

    def _score_items(
        self, statements: Indices, shapes: Indices, starts: Indices, mentions: Indices
    ) -> None:
        job = self._job
        tables = self._tables
        odds = LogOdds(job.x.numpy(), job.logits, job.limits.tiny, tables.named[mentions])
        if odds.has_bad_row:
            log_probabilities(job)  # which raises for the first
        items = Items(odds.values, shapes, starts, gradient=bool(self._summed.size))
        library = tables.library
        library.derived(Separations, partial(Separations, library)).score(items)
        left = library.derived(diagrams.Diagrams, partial(diagrams.Diagrams, library)).score(items)
        if len(left):
            weighted_tallies.score(library, items, left)
        pulls = self._write(statements, items.log_scores.sum(1)).repeat(np.diff(starts), 1)
        if items.gradient:
            odds.add_gradient(items.slopes, pulls, tables.slots[mentions], self._summed)

    def _write(self, statements: Indices, log_scores: Floats) -> Floats:
        """Write their losses. Returns what multiplies the gradients of their log scores."""
        own = statements_on(self._tables, self._job.x.device).at(torch.from_numpy(statements))
        pulls = own.write(torch.from_numpy(log_scores), torch.from_numpy(self._losses), None)
        return np.asarray(pulls.numpy() * self._factors[:, statements])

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
