"""What the CPU kernels share: how they are compiled, and the threads that they run on."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    options = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}
    try:
        return cast(F, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # there is no writable folder for the cache
        return cast(F, numba.njit(**options)(function))


@kernel
def unsigned(value: Any) -> Any:
    """As an index, this spares Numba's test for a negative one."""
    return np.uint64(value)


def pool() -> ThreadPoolExecutor:
    """Python's threads. Numba's are either not safe to call from two, or abort after a fork."""
    return _pool(os.getpid())


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Keyed by process, because a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(thread_name_prefix="dclk")
