"""Builds shapes on every core, and hands them back in order."""

import os
import queue
import sys
import time
from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from dclk_compiler import limits
from dclk_compiler.form_choice import build_shape, entries_of
from dclk_compiler.sdd.isolation import SddWorker
from dclk_runtime.circuits.formula import Formula
from dclk_runtime.circuits.plans import Plans
from dclk_runtime.circuits.shapes import Shape
from dclk_runtime.cpu_cores import allowed_cores, within_quota

# One worker serves until the shapes so far suggest that this much work is left: about a second's.
_WORTH_SHARING = 100_000  # elements
_SHAPE_OVERHEAD = 1_000  # the time that any shape takes, in elements
_AHEAD = 8  # results for each worker that may wait behind a slow shape
_BYTES_PER_WORKER = 2**30


class BuildResult(NamedTuple):
    shape: Shape | limits.TooLarge
    elements: int  # that count against the file's limit
    seconds: float


def build_all(formulas: Sequence[Formula], k: int) -> Generator[BuildResult, None, None]:
    """Close the generator to end the workers, whatever they are doing."""
    with ExitStack() as stack:
        first = stack.enter_context(SddWorker())
        work = 0
        for done, formula in enumerate(formulas):
            left = len(formulas) - done
            busy = work * left > _WORTH_SHARING * done
            if busy and (count := min(left, usable_cores())) > 1:
                others = [stack.enter_context(SddWorker()) for _ in range(count - 1)]
                yield from _in_parallel(formulas[done:], k, [first, *others])
                return
            made = first.elements_made
            built = _build(formula, k, first, remote=False)
            if first.elements_made > made or _was_swept(built):
                work += built.elements + _SHAPE_OVERHEAD
            yield built


def usable_cores() -> int:
    """The cores that this process may run on, within its container's quota and the memory."""
    bounds = [within_quota(len(allowed_cores()))]
    with suppress(OSError, ValueError):  # "max" is no limit
        bounds.append(int(Path("/sys/fs/cgroup/memory.max").read_bytes()) // _BYTES_PER_WORKER)
    if sys.platform != "win32":
        with suppress(AttributeError, OSError, ValueError):
            memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
            bounds.append(memory // _BYTES_PER_WORKER)
    return max(min(bounds), 1)


def _in_parallel(
    formulas: Sequence[Formula], k: int, workers: list[SddWorker]
) -> Generator[BuildResult, None, None]:
    """A thread for each worker, which does little but wait for it."""
    free: queue.SimpleQueue[SddWorker] = queue.SimpleQueue()
    for worker in workers:
        free.put(worker)

    def build(formula: Formula) -> BuildResult:
        worker = free.get()
        try:
            return _build(formula, k, worker, remote=True)
        finally:
            free.put(worker)

    threads = ThreadPoolExecutor(len(workers))
    waiting: deque[Future[BuildResult]] = deque()
    try:
        for formula in formulas:
            waiting.append(threads.submit(build, formula))
            if len(waiting) > _AHEAD * len(workers):
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        for worker in workers:
            worker.cancel()
        threads.shutdown(cancel_futures=True)


def _build(formula: Formula, k: int, worker: SddWorker, remote: bool) -> BuildResult:
    started = time.monotonic()
    made = worker.elements_made
    try:
        shape = build_shape(formula, k, worker, remote)
    except limits.TooLarge as error:
        return BuildResult(error.with_traceback(None), 0, time.monotonic() - started)
    elements = worker.elements_made - made or entries_of(shape)
    return BuildResult(shape, elements, time.monotonic() - started)


def _was_swept(built: BuildResult) -> bool:
    """As a plan or a refusal is. The other forms that need no SDD are written at once."""
    return not isinstance(built.shape, Shape) or isinstance(built.shape.form, Plans)
