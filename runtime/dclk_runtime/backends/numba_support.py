"""How the search and the estimators compile their loops with Numba.

A kernel should use no array methods such as `sum`: to load one from the cache, Numba imports
SciPy's BLAS, which takes longer than all the rest.
"""

import contextlib
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from dclk_runtime.backends.kernel_cache import KernelCache

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}, "no_cfunc_wrapper": True}


def kernel(function: F) -> F:
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # there is no writable folder for the cache
        compiled._cache = KernelCache(function)
    return cast(F, compiled)


def inner(function: F) -> F:
    """A function that only kernels call. It is cached as a part of them."""
    return cast(F, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def uncounted(function: F) -> F:
    """`inner`, for one that makes no array. It is merged into its caller, and counts no references.

    With a tuple of many arrays as an argument, that counting costs more than the work.
    """
    options = {"_nrt": False, "forceinline": True, "no_cpython_wrapper": True, **_OPTIONS}
    return cast(F, numba.njit(**options)(function))
