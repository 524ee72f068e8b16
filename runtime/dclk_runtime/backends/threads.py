"""Runs a kernel on several threads, which are torch's own where it has GNU OpenMP's interface.

After each parallel operation torch's threads spin for some milliseconds, so other threads must
fight them for the cores. Numba's are either not safe to call from two threads, or abort after a
fork. Python's serve where there is nothing better.
"""

import ctypes
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import Any, TypeVar

import torch

T = TypeVar("T")

_PROCESS = os.getpid()  # in a forked child, OpenMP would wait for its parent's threads


def run_parts(kernel: Callable[..., T], parts: int, *arguments: Any) -> T:
    """Run a kernel whose first four arguments are those of `numba_teams.in_team`.

    What it does after `in_team` must bear being done more than once.
    """
    if parts == 1:
        return kernel(0, 1, 0, 1, *arguments)
    if os.getpid() == _PROCESS and (start := _openmp()):
        # The size of torch's teams, since OpenMP ends the threads that a smaller team leaves over.
        return kernel(start, torch.get_num_threads(), 0, parts, *arguments)
    run_all(lambda part: kernel(0, 1, part, part + 1, *arguments), parts)
    return kernel(0, 1, 0, 0, *arguments)


def run_all(work: Callable[[int], object], count: int) -> None:
    """Call `work(0)` to `work(count - 1)` on Python's threads. `work` must release the GIL."""
    pending = [_pool(os.getpid()).submit(work, part) for part in range(1, count)]
    try:
        work(0)
    finally:
        wait(pending)
    for future in pending:
        future.result()


@cache
def _openmp() -> int:
    """The address of the function that starts a team, or 0."""
    try:
        return ctypes.cast(ctypes.CDLL(torch._C.__file__).GOMP_parallel, ctypes.c_void_p).value or 0
    except (OSError, AttributeError):
        return 0


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Keyed by process, because a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(thread_name_prefix="dclk")
