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

import torch

Member = Callable[[int], None]  # machine code that takes an address

_PROCESS = os.getpid()  # in a forked child, OpenMP would wait for its parent's threads
_START = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint)


def run_team(member: Member, frame: int, threads: int) -> None:
    """Call `member(frame)` on that many threads, or on all of torch's."""
    if os.getpid() == _PROCESS and (start := _openmp()):
        # The size of torch's teams, since OpenMP ends the threads that a smaller team leaves over.
        start(member, frame, torch.get_num_threads(), 0)
    else:
        run_all(lambda _: member(frame), threads)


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
def _openmp() -> Callable[[Member, int, int, int], None] | None:
    """The function that starts a team."""
    try:
        return ctypes.cast(ctypes.CDLL(torch._C.__file__).GOMP_parallel, _START)
    except (OSError, AttributeError):
        return None


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Keyed by process, because a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(thread_name_prefix="dclk")
