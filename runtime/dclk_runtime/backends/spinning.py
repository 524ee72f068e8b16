"""Lets torch's idle threads spin only while there are cores to spare.

After a parallel operation, GNU OpenMP's workers spin for milliseconds. On an idle machine that
starts the next one sooner. On a busy one they hold the very cores that their team is waiting for,
and work takes ten times as long. The wait policy is read once, from the environment. But OpenMP
also stops spinning whenever it manages more threads than there are cores, so a team that is
*parked*, asleep with nothing to do, switches spinning off until it ends.

No thread count changes, and so no result depends on the load.
"""

import ctypes
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import torch

from dclk_runtime.cpu_cores import allowed_cores, cpu_quota

_CORE_TIMES = Path("/proc/stat")
_BINDING = ("OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY")
_SAMPLE_SECONDS = 0.1
_PARKED_SECONDS = 0.5  # between two looks at a machine that was found busy
_LINGER_SECONDS = 2.0  # after the last call, since a loop will soon make the next
_SHORTFALL = 0.5  # cores that the threads may lack before the machine counts as busy


def team_cores() -> set[int]:
    """The cores that a team may run on. Where OpenMP binds threads, each one sees only its own."""
    if any(os.environ.get(name, "false").lower() != "false" for name in _BINDING):
        return set(range(os.cpu_count() or 1))
    return allowed_cores()


class Watch:
    """A thread that lives while dclk is at work, and parks a team while the machine is busy."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._running = False
        self._held: dict[int, int] = {}  # for each thread in `holding`, the size of its teams
        self._latest = 1  # the size of the last caller's teams
        self._until = 0.0

    def renew(self) -> None:
        """Watch for a little longer. It is cheap enough for every call of a loss."""
        if (threads := torch.get_num_threads()) > 1:
            self._latest = threads
            self._until = time.monotonic() + _LINGER_SECONDS
            if not self._running:
                self._start()

    @contextmanager
    def holding(self) -> Iterator[None]:
        """Watch until the block ends."""
        caller = threading.get_ident()
        if caller in self._held:
            yield
            return
        with self._lock:
            self._held[caller] = torch.get_num_threads()
        try:
            self.renew()
            yield
        finally:
            with self._lock:
                self._held.pop(caller, None)

    def _start(self) -> None:
        if _gnu_openmp() is None:
            return
        with self._lock, suppress(RuntimeError):  # no more threads can be started
            if not self._running:
                threading.Thread(target=self._run, name="dclk-watch", daemon=True).start()
                self._running = True

    def _run(self) -> None:
        parked = _ParkedTeam()
        try:
            parked.start()  # until the load is known
            pause = _SAMPLE_SECONDS
            while threads := self._threads_at_work():
                if _available_cores(pause) < threads - _SHORTFALL:
                    parked.start()
                    pause = _PARKED_SECONDS
                else:
                    parked.end()
                    pause = _SAMPLE_SECONDS
        finally:
            parked.end()

    def _threads_at_work(self) -> int:
        """0 ends the watch."""
        with self._lock:
            recent = self._latest if time.monotonic() < self._until else 0
            threads = max(sum(self._held.values()), recent)
            self._running = threads > 1
            return threads if self._running else 0


class _ParkedTeam:
    """OpenMP keeps a team's workers for as long as the thread that started it lives."""

    def __init__(self) -> None:
        self._release: threading.Event | None = None

    def start(self) -> None:
        if self._release is None:
            release = threading.Event()
            leader = threading.Thread(target=_park, args=[release], name="dclk-parked", daemon=True)
            with suppress(RuntimeError):
                leader.start()
                self._release = release

    def end(self) -> None:
        if self._release is not None:
            self._release.set()
            self._release = None


def _park(release: threading.Event) -> None:
    if (openmp := _gnu_openmp()) is not None:
        # In a new thread, the first is the number of cores that OpenMP found when it was loaded.
        cores = max(openmp.omp_get_max_threads(), openmp.omp_get_num_procs())
        nothing = ctypes.cast(openmp.omp_get_thread_num, ctypes.c_void_p)
        openmp.GOMP_parallel(nothing, None, cores + 1, 0)
        release.wait()


def _available_cores(seconds: float) -> float:
    """Wait, and say how many cores this process had meanwhile, or could have had."""
    cores = team_cores()
    started = time.monotonic()
    before = _idle_seconds(cores) + time.process_time()
    time.sleep(seconds)
    after = _idle_seconds(cores) + time.process_time()
    return min((after - before) / (time.monotonic() - started), cpu_quota())


def _idle_seconds(cores: set[int]) -> float:
    """Since the machine started. Where the system does not say, it is never idle."""
    names = {b"cpu%d" % core for core in cores}
    try:
        rows = [line.split(maxsplit=6) for line in _CORE_TIMES.read_bytes().splitlines()]
    except OSError:
        return 0.0
    ticks = sum(int(row[4]) + int(row[5]) for row in rows if row and row[0] in names)
    return ticks / 100  # those of idling, and of waiting for a disk


@cache
def _gnu_openmp() -> ctypes.CDLL | None:
    """torch's OpenMP, if it is GNU's. LLVM's and Intel's have its interface, but not its habits."""
    with suppress(OSError):
        library = ctypes.CDLL(torch._C.__file__)
        if hasattr(library, "GOMP_parallel") and not hasattr(library, "kmp_set_blocktime"):
            return library
    return None


WATCH = Watch()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=WATCH.reset)  # a child has none of its parent's threads
