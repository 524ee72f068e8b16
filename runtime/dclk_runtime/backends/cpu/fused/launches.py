"""One call of a loss: its memory, and which kernels run on how many threads."""

import math

import numpy as np
import torch
from numpy.typing import NDArray

from dclk_runtime.backends.cpu.fused.arguments import (
    LINE,
    Call,
    Kind,
    Results,
    Summed,
    Trouble,
    Variant,
)
from dclk_runtime.backends.cpu.fused.gathered import groups, pairs
from dclk_runtime.backends.cpu.fused.layout import Layout
from dclk_runtime.backends.cpu.fused.scattered import logarithms, programs, subsets
from dclk_runtime.backends.cpu.fused.spread import Gradient, SpreadVariant, spread
from dclk_runtime.backends.jit.kernels import Kernel
from dclk_runtime.backends.jit.records import Packed
from dclk_runtime.backends.job import Job

Floats = NDArray[np.floating]

_WORK_PER_THREAD = 60_000  # cycles. Below this, waking a thread costs more than it saves.
_PARTS_PER_THREAD = 4  # so that a thread that is held up delays the others little
# Threads that share a head each scatter into their own copy of its gradient, so a run repeats.
_MAX_COPY_BYTES = 2**29
_WORDS_WORTH_ALIGNING = 4096
_NONE = np.zeros(0)


class Launches:
    losses: Floats  # (heads, statements), or empty
    saved: Floats
    summed: Floats  # (copies, heads, points, k), or empty
    pending: NDArray[np.int8]  # (heads, statements), in the order of the tables
    trouble: NDArray[np.int64]

    def __init__(self, job: Job, x: Floats) -> None:
        self.x = x
        self._job = job
        tables = job.tables
        itemsize = x.itemsize
        self.layout = layout = tables.derived(itemsize, lambda: Layout(tables, itemsize))
        self._rows = layout.catalogue.row_variant(itemsize == 4, job.logits)
        self._heads = math.prod(x.shape[:-2])
        self._threads = 1
        self._parts = 1
        work = sum(layout.work) + x.size // self._heads // LINE
        if (threads := self._heads * work // _WORK_PER_THREAD) > 1:
            self._threads = min(threads, torch.get_num_threads())
        if self._threads > 1:
            self._parts = -(-self._threads * _PARTS_PER_THREAD // self._heads)

    def score(self, each: bool, gradient: bool, scales: Floats | None) -> None:
        """Run every kind's kernels. What they cannot do is left `pending`."""
        layout = self.layout
        work = layout.work
        shape = self._heads, layout.count
        self.losses = np.empty(shape) if each else _NONE
        self.pending = np.zeros(shape, np.int8)
        self.trouble = np.zeros(len(Trouble), np.int64)
        self.saved = _aligned(self._heads * layout.saved_words)
        self.summed = _NONE
        self._gradient = gradient
        self._sums = np.zeros((self._parts, self._heads))
        given = self.losses, _NONE if scales is None else scales
        self._results = Results.pack(
            each, scales is not None, *given, self._sums, self.pending, self.trouble
        )
        self._call = self._pack_call(self.saved, layout.catalogue.scratch_words)
        if layout.has_pairs:
            self._launch(pairs.fill_table, self._rows, self._parts, self._results)
            self._launch(pairs.score_pairs, self._rows, self._parts, self._results)
        for kind in layout.gathered:
            if kind in groups.KINDS:
                variant = groups.GroupVariant(self._rows, kind)
                if layout.has_pieces:
                    self._launch(groups.multiply_pieces, variant, self._parts, self._results)
                self._launch(groups.score_groups, variant, self._parts, self._results)
        if work[Kind.PROGRAM] or work[Kind.SUBSET_SUM]:
            self._scatter()

    def score_pending_programs(self) -> None:
        library = self._job.tables.library
        words = logarithms.scratch_words(int(library.n_values.max())) + 4 * LINE
        self._call = self._pack_call(self.saved, words)
        summed = self.summed_to_add_to() if self._gradient else _NONE
        code = logarithms.Code.pack(library.programs, library.code)
        records = self._results, Summed.pack(len(summed), summed), code
        self._launch(logarithms.score_in_logs, self._tiles, max(len(summed), 1), *records)

    def summed_to_add_to(self) -> Floats:
        if not self.summed.size:
            self.summed = np.zeros(self._summed_shape(1))
        return self.summed

    def totals(self) -> Floats:
        """Each head's sum of the losses that are not pending."""
        return np.asarray(self._sums[0] if self._parts == 1 else self._sums.sum(0))

    def spread(self, saved: Floats, summed: Floats, upstream: Floats, divisor: int) -> Floats:
        """The gradient by the input, from what `score` has left."""
        layout = self.layout
        out = np.empty(self.x.shape, self.x.dtype)
        assert upstream.dtype == out.dtype
        self._call = self._pack_call(saved, layout.catalogue.scratch_words)
        is_tabled = layout.tables_all_rows and self._rows.logits
        variant = SpreadVariant(self._rows, layout.gathered, summed.size > 0, is_tabled)
        gradient = Gradient.pack(self._job.limits.max, divisor, upstream, out)
        records = layout.mentions, Summed.pack(len(summed), summed), gradient
        self._launch(spread, variant, self._parts, *records)
        return out

    @property
    def _tiles(self) -> Variant:
        return Variant(self._rows.is_single, self._rows.logits)

    def _scatter(self) -> None:
        layout = self.layout
        parts = self._parts
        if self._gradient:
            parts = self._count_copies()
            allocate = np.empty if layout.work[Kind.PROGRAM] else np.zeros
            self.summed = allocate(self._summed_shape(parts))
        records = self._results, Summed.pack(len(self.summed), self.summed)
        if layout.work[Kind.PROGRAM]:
            assert layout.catalogue.programs
            schedules = layout.catalogue.programs
            self._launch(programs.score_programs, self._tiles, parts, *records, schedules)
        if layout.work[Kind.SUBSET_SUM]:
            self._launch(subsets.score_subset_sums, self._tiles, parts, *records)

    def _count_copies(self) -> int:
        if self._threads == 1 or self._heads >= _PARTS_PER_THREAD * self._threads:
            return 1
        work = self.layout.work[Kind.PROGRAM] + self.layout.work[Kind.SUBSET_SUM]
        entries = self.layout.n_points * self.layout.catalogue.k
        affordable = 2 + _MAX_COPY_BYTES // (8 * self._heads * entries)
        worthwhile = 1 + work // entries  # an entry of a copy is cleared and added in a cycle
        return min(self._threads // math.gcd(self._heads, self._threads), affordable, worthwhile)

    def _summed_shape(self, copies: int) -> tuple[int, ...]:
        return copies, self._heads, self.layout.n_points, self.layout.catalogue.k

    def _pack_call(self, saved: Floats, scratch_words: int) -> Packed:
        members = torch.get_num_threads() if self._threads > 1 else 1
        scratch = np.empty(members * scratch_words)
        numbers = self._heads, self.x.shape[-2], self._job.limits.tiny, scratch_words
        return Call.pack(*numbers, self.x, saved, scratch)

    def _launch(
        self, kernel: Kernel, variant: tuple[object, ...], parts: int, *records: Packed
    ) -> None:
        tasks = self._heads * parts
        threads = min(self._threads, tasks)
        kernel(variant, tasks, threads, self.layout.statements, self._call, *records)


def _aligned(words: int) -> Floats:
    """Memory that starts on a cache line."""
    if words < _WORDS_WORTH_ALIGNING:
        return np.empty(words)
    memory = np.empty(words + LINE)
    start = -memory.ctypes.data // 8 % LINE
    return memory[start : start + words]
