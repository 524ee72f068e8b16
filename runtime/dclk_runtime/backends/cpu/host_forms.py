"""Scores what the fused kernels leave: plans, tallies, joint groups and pending closed forms."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dclk_runtime.backends.job import Job
from dclk_runtime.backends.library import Library
from dclk_runtime.backends.portable import subset_families, subset_sums
from dclk_runtime.backends.portable.tensor_math import log_probabilities, write_losses
from dclk_runtime.backends.threads import run_all
from dclk_runtime.circuits.plans import Plans
from dclk_runtime.circuits.shapes import Separation, Tally, WeightedTally
from dclk_runtime.ragged import starts_of

Array = NDArray[np.float64]
Indices = NDArray[np.int64]
# Takes a stretch of heads, and for those the last five arguments of `run_plans`.
Kernel = Callable[[slice, Array, Array, Array, Array, Array], None]

_STEPS_PER_THREAD = 200_000  # below this, waking a thread costs more than it saves


def score(
    job: Job,
    pending: NDArray[np.int8],
    losses: Tensor,
    summed: Tensor | None,
    scales: Tensor | None,
) -> None:
    """Fill in these statements' losses, and add their gradient to `summed`.

    `pending`, (heads, statements) in the tables' order, has a 1 for each closed form to be done.
    """
    tables = job.tables
    runs = tables.other_runs
    is_closed = tables.library.is_subset_sum[runs[:, 0]]
    logs = log_probabilities(job)
    if pending.any():
        before = starts_of(np.count_nonzero(pending, axis=0))
        is_left = before[runs[:, 1] + runs[:, 2]] > before[runs[:, 1]]
        spared = losses.new_empty(losses.shape)
        spared.numpy()[:, tables.places] = pending
        if scales is not None:
            spared *= scales
        for family in subset_families.lay_out(tables, runs[is_left], logs.device):
            subset_sums.score(family, logs, losses, summed, spared)
    _score_on_host(job, logs, runs[~is_closed].tolist(), losses, summed, scales)


def _score_on_host(
    job: Job,
    logs: Tensor,
    on_cpu: list[list[int]],
    losses: Tensor,
    summed: Tensor | None,
    scales: Tensor | None,
) -> None:
    tables = job.tables
    circuits = tables.library.circuits
    host = Host(logs, summed)
    factors = np.ones(losses.shape) if scales is None else _array(scales)[:, tables.places]
    log_scores = np.empty(losses.shape)
    stretches: list[slice] = []  # written at once, since a loop may make a shape for each statement
    for number, first, count, start, width in on_cpu:
        shape = circuits.shapes[number]
        span = slice(first, first + count)
        table = tables.slots[start : start + count * width].reshape(count, width).astype(np.int64)
        kernel = _kernel(tables.library, number, table, len(logs))
        weights = factors[:, span] * tables.weights[span]
        log_scores[:, span] = host.run(
            kernel, count * shape.cost, tables.confidences[span], weights
        )
        if host.bad is not None:
            log_scores[:, span][host.bad[:, table].any(-1)] = np.nan
        joins = stretches and stretches[-1].stop == first
        stretches.append(slice(stretches.pop().start, span.stop) if joins else span)
    for span in stretches:
        write_losses(job, span.start, logs.new_tensor(log_scores[:, span]), losses, None)
    if len(tables.grouped):
        _score_groups(job, host, factors, losses)
    if summed is not None and not summed.is_cpu:
        summed += summed.new_tensor(host.summed) + 0 * logs


class Host:
    """The rows' logarithms and their gradient, as arrays for the kernels."""

    def __init__(self, logs: Tensor, summed: Tensor | None) -> None:
        # Off the CPU a bad row is NaN, which must not reach a kernel's loop bounds.
        self.logs = _array(logs if logs.is_cpu else logs.nan_to_num(0.0).log_softmax(-1))
        self.bad = None if logs.is_cpu else logs[..., 0].isnan().cpu().numpy()  # (heads, rows)
        self.summed: Array = np.zeros((len(logs), 0, 0))
        if summed is not None:
            self.summed = summed.numpy() if summed.is_cpu else np.zeros(logs.shape)

    def run(self, kernel: Kernel, steps: int, confidences: Array, scales: Array) -> Array:
        """The log scores, (heads, statements). Threads share out the heads."""
        with np.errstate(divide="ignore"):
            doubts = np.log((1 - confidences) / (2 * confidences - 1))
        heads = len(scales)
        scales = np.ascontiguousarray(scales)
        log_scores = np.empty(scales.shape)
        threads = max(min(torch.get_num_threads(), heads, heads * steps // _STEPS_PER_THREAD), 1)

        def work(thread: int) -> None:
            part = slice(heads * thread // threads, heads * (thread + 1) // threads)
            kernel(part, self.logs[part], doubts, scales[part], log_scores[part], self.summed[part])

        run_all(work, threads)
        return log_scores


def tallies(table: Indices, lows: NDArray[np.int32], highs: NDArray[np.int32]) -> Kernel:
    """`table` is (statements, points), and the bounds are (heads, k)."""
    from dclk_runtime.backends.cpu.tallies.tally_kernels import run_tallies

    return lambda heads, *arrays: run_tallies(table, lows[heads], highs[heads], *arrays)


def _kernel(library: Library, number: int, table: Indices, heads: int) -> Kernel:
    """For statements of the shape with this number."""
    match form := library.circuits.shapes[number].form:
        case Tally(lows, highs):
            return tallies(table, np.tile(lows, (heads, 1)), np.tile(highs, (heads, 1)))
        case WeightedTally():
            from dclk_runtime.backends.cpu.tallies.weighted_tallies import WeightedScorer

            make = partial(WeightedScorer, form, table.shape[1])
            scorer = library.derived((number, "scorer"), make)
            return lambda _, *arrays: scorer.run(table, *arrays)
        case Separation(starts):
            from dclk_runtime.backends.cpu.tallies.separation_kernels import run_separations

            return lambda _, *arrays: run_separations(table, starts, *arrays)
    assert isinstance(form, Plans)
    return _plans(form, np.zeros(len(table), np.int64), table.ravel(), library.k)


def _plans(plans: Plans, numbers: Indices, slots: Indices, k: int) -> Kernel:
    from dclk_runtime.backends.cpu.plan_kernels import run_plans

    n_values = int(plans.n_values(k)[numbers].max())
    run = partial(run_plans, plans.tables, plans.starts, numbers, slots, n_values)
    return lambda _, *arrays: run(*arrays)


def _score_groups(job: Job, host: Host, factors: Array, losses: Tensor) -> None:
    """A group's loss has its statements' mean weight, and is split evenly among them."""
    tables = job.tables
    circuits = job.tables.library.circuits
    joint = circuits.joint
    first = len(tables) - len(tables.grouped)
    assert joint is not None
    groups, member_of = np.unique(
        joint.group_of[tables.grouped].astype(np.int64), return_inverse=True
    )
    sizes = joint.sizes[groups]
    owners = np.repeat(np.arange(len(groups)), sizes)
    shares = np.bincount(owners, circuits.weights[joint.members(groups)]) / sizes**2
    scales = np.zeros((len(factors), len(groups)))
    np.add.at(scales.T, member_of, factors[:, first:].T)

    slots = tables.slots_of(joint.points(groups))
    kernel = _plans(joint.plans, groups, slots, circuits.n_clusters)
    steps = int(joint.plans.costs[groups].sum())
    log_scores = host.run(kernel, steps, np.ones(len(groups)), scales * shares)
    if host.bad is not None:
        owners = np.repeat(np.arange(len(groups)), joint.plans.plans[groups, 0])
        np.add.at(log_scores.T, owners, np.where(host.bad[:, slots], np.nan, 0).T)
    each = (np.maximum(0 - log_scores, 0) * shares)[:, member_of]
    losses[:, tables.on(losses.device, "places")[first:]] = losses.new_tensor(each)


def _array(values: Tensor) -> Array:
    return values.cpu().double().contiguous().numpy()
