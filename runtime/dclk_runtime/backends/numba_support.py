"""How the CPU kernels are compiled.

The kernels of programs and rules use no array methods such as `sum`: to load one from the cache,
Numba imports SciPy's BLAS, which takes longer than all the rest.
"""

import contextlib
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

from dclk_runtime.backends.kernel_cache import KernelCache

Floats = NDArray[np.floating]
Ints = NDArray[np.integer]
F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}, "no_cfunc_wrapper": True}


def kernel(function: F) -> F:
    return _cached(function, _OPTIONS)


def reordering_kernel(function: F) -> F:
    """`kernel`, for one whose sums may be taken in any order, and so in vectors."""
    return _cached(function, _OPTIONS | {"fastmath": {"contract", "reassoc"}})


def _cached(function: F, options: dict[str, object]) -> F:
    compiled = numba.njit(nogil=True, **options)(function)
    with contextlib.suppress(RuntimeError):  # there is no writable folder for the cache
        compiled._cache = KernelCache(function)
    return cast(F, compiled)


def inner(function: F) -> F:
    """A function that only kernels call. It is cached as a part of them."""
    return cast(F, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def inline(function: F) -> F:
    """`inner`, for one that is always merged into its caller."""
    return cast(F, numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function))


def uncounted(function: F) -> F:
    """`inline`, for one that makes no array. It then need not count references to its own.

    With a tuple of many arrays as an argument, that counting costs more than the work.
    """
    options = {"_nrt": False, "forceinline": True, "no_cpython_wrapper": True, **_OPTIONS}
    return cast(F, numba.njit(**options)(function))


@inline
def unsigned(value: Any) -> Any:
    """As an index, this spares Numba's test for a negative one."""
    return np.uint64(value)
