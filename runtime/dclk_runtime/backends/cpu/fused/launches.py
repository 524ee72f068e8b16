"""One call of a loss: its memory, and its kernels on as many threads as are worth waking.

On a small batch this Python costs more than the kernels, so it makes few calls and few arrays.
"""

import math

import numpy as np
import torch
from numpy.typing import NDArray

from dclk_runtime.backends.cpu.fused.arguments import LINE, Call, Outcome
from dclk_runtime.backends.cpu.fused.layout import Layout
from dclk_runtime.backends.cpu.fused.scattered import logarithms
from dclk_runtime.backends.cpu.fused.spread import Gradient
from dclk_runtime.backends.jit.kernels import launch
from dclk_runtime.backends.job import Job

Floats = NDArray[np.floating]

NONE = np.zeros(0)
# Saved words hold several types. As floats, they would invite a saved-tensor hook to round them.
_NO_WORDS = np.zeros(0, np.int64)

_WORK_PER_THREAD = 60_000  # cycles. Below this, waking a thread costs more than it saves.
_PARTS_PER_THREAD = 4  # so that a thread that is held up delays the others little
# Threads that share a head each scatter into their own copy of its gradient, so a run repeats.
_MAX_COPY_BYTES = 2**29
_SUMS = int(Outcome.SUMS)


class Launches:
    """Its arrays are those of `Call`. A call that has no use for one leaves it empty."""

    saved: NDArray[np.int64] = _NO_WORDS
    summed: Floats = NONE
    outcome: Floats = NONE
    pending: NDArray[np.int8] = np.zeros(0, np.int8)
    losses: Floats = NONE
    scales: Floats = NONE
    _threads = _team = _parts = 1

    def __init__(self, job: Job, x: Floats) -> None:
        self._job = job
        self._x = x
        key = x.itemsize == 4, job.logits
        self.layout = layout = job.tables.derived(key, lambda: Layout(job.tables, *key))
        self._heads = heads = math.prod(x.shape[:-2])
        if (threads := (heads * layout.work + x.size // LINE) // _WORK_PER_THREAD) > 1:
            self._team = torch.get_num_threads()
            self._threads = min(threads, self._team)
            if self._threads > 1:
                self._parts = -(-self._threads * _PARTS_PER_THREAD // heads)

    def score(self, each: bool, gradient: bool) -> None:
        """Run every kind's kernels. What they cannot do is left `pending`."""
        layout = self.layout
        route = layout.route
        heads = self._heads
        empty = layout.catalogue.recycler.empty
        self.saved = empty((heads, layout.saved_words), _NO_WORDS.dtype)
        self.outcome = np.zeros(_SUMS + self._parts * heads)
        self.pending = np.zeros((heads, layout.count), np.int8)
        if each:
            self.losses = np.empty((heads, layout.count))
        if gradient and layout.scattered_work:
            self.summed = empty(self._summed_shape(self._count_copies()), NONE.dtype)
            if not route.clears_summed:
                self.summed.fill(0.0)
        call = self._pack(layout.catalogue.scratch_words)
        for member in route.gathering:
            launch(member, heads * self._parts, self._threads, call)
        for member in route.scattering:
            launch(member, heads * (len(self.summed) or self._parts), self._threads, call)

    def score_pending_programs(self, gradient: bool) -> None:
        if gradient:
            self.summed_to_add_to()
        values = int(self._job.tables.library.n_values.max())
        call = self._pack(logarithms.scratch_words(values) + 4 * LINE)
        tasks = self._heads * max(len(self.summed), 1)
        launch(self.layout.route.in_logs, tasks, self._threads, call)

    def summed_to_add_to(self) -> Floats:
        """(heads, points, k)."""
        if self.summed is NONE:
            self.summed = np.zeros(self._summed_shape(1))
        first: Floats = self.summed[0]
        return first

    def totals(self) -> Floats:
        """Each head's sum of the losses that are not pending."""
        sums = self.outcome[_SUMS:]
        return sums if self._parts == 1 else sums.reshape(self._parts, -1).sum(0)

    def spread(self, upstream: Floats, divisor: int) -> Floats:
        """The gradient by the input, from what `score` has left in `saved` and `summed`."""
        layout = self.layout
        out = layout.catalogue.recycler.empty(self._x.shape, self._x.dtype)
        assert upstream.itemsize == out.itemsize
        assert self.saved.itemsize == 8
        gradient = Gradient.pack_words(self._job.limits.max, divisor, id(upstream), id(out))
        words = self._pack(layout.catalogue.scratch_words) + layout.mentions() + gradient
        member = layout.route.spread if self.summed is NONE else layout.route.spread_with_summed
        launch(member, self._heads * self._parts, self._threads, words)
        return out

    def _pack(self, scratch_words: int) -> bytes:
        """The words of `Call`, `Statements` and `Forms`."""
        self._scratch = np.empty(self._team * scratch_words)
        call = Call.pack_words(
            self._heads,
            self._x.shape[-2],
            scratch_words,
            len(self.summed),
            self.losses is not NONE,
            self.scales is not NONE,
            self._job.limits.tiny,
            id(self._x),
            id(self._scratch),
            id(self.saved),
            id(self.summed),
            id(self.outcome),
            id(self.pending),
            id(self.losses),
            id(self.scales),
        )
        return call + self.layout.words

    def _count_copies(self) -> int:
        if self._parts == 1:
            return 1
        entries = self.layout.n_points * self.layout.catalogue.k
        affordable = 2 + _MAX_COPY_BYTES // (8 * self._heads * entries)
        worthwhile = 1 + self.layout.scattered_work // entries  # an entry of a copy costs a cycle
        needed = min(self._threads // math.gcd(self._heads, self._threads), self._parts)
        return min(needed, affordable, worthwhile, self.layout.count)

    def _summed_shape(self, copies: int) -> tuple[int, ...]:
        return copies, self._heads, self.layout.n_points, self.layout.catalogue.k
