"""How many threads an estimator's work runs on. That depends on its size, and never on the load."""

import ctypes
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache

import torch
from threadpoolctl import ThreadpoolController

from dclk_runtime.backends.spinning import WATCH, team_cores
from dclk_runtime.cpu_cores import within_quota


@contextmanager
def limited_threads(small: bool = False) -> Iterator[None]:
    """One thread for small work. Otherwise torch's number, within the affinity and the quota.

    NumPy's and SciPy's BLAS get one thread, since theirs would spin against torch's.
    """
    threads = torch.get_num_threads()
    if threads > 1:
        threads = 1 if small else within_quota(min(threads, len(team_cores())))
    with _ONE_BLAS_THREAD.held(), _openmp_threads(threads), WATCH.holding():
        yield


@contextmanager
def _openmp_threads(threads: int) -> Iterator[None]:
    """For the calling thread alone. `torch.set_num_threads` would also bind later threads."""
    with ExitStack() as stack:
        for library in _libraries().select(user_api="openmp").lib_controllers:
            if (earlier := library.get_num_threads()) > threads:
                stack.callback(library.set_num_threads, earlier)
                library.set_num_threads(threads)
        if (set_mkl_threads := _mkl_setter()) is not None:
            stack.callback(set_mkl_threads, set_mkl_threads(threads))
        yield


class _BlasLimit:
    """OpenBLAS has one pool for the process. The first holder limits it, and the last frees it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._earlier: list[int] = []

    @contextmanager
    def held(self) -> Iterator[None]:
        pools = _libraries().select(internal_api="openblas").select(threading_layer="pthreads")
        with self._lock:
            if not self._holders:
                self._earlier = [pool.get_num_threads() for pool in pools.lib_controllers]
                _resize(pools, [1] * len(self._earlier))
            self._holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                if not self._holders:
                    _resize(pools, self._earlier)


def _resize(pools: ThreadpoolController, sizes: list[int]) -> None:
    for pool, size in zip(pools.lib_controllers, sizes, strict=True):
        pool.set_num_threads(size)
    # threadpoolctl ignores other threads' calls until this one has left a block.
    with pools.limit(limits=None):
        pass


@cache
def _libraries() -> ThreadpoolController:
    import sklearn.cluster  # noqa: F401  # it loads the last of the libraries that have threads

    return ThreadpoolController()


@cache
def _mkl_setter() -> Callable[[int], int] | None:
    """For the MKL inside torch, which threadpoolctl cannot see. It returns the earlier count."""
    with suppress(OSError, AttributeError):
        return ctypes.CDLL(torch._C.__file__).MKL_Set_Num_Threads_Local
    return None


_ONE_BLAS_THREAD = _BlasLimit()
