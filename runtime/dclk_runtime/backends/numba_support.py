"""How the CPU kernels are compiled, and kept on disk.

The kernels of programs and rules use no array methods such as `sum`: to load one from the cache,
Numba imports SciPy's BLAS, which takes longer than all the rest.
"""

import contextlib
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}, "no_cfunc_wrapper": True}


class _Cache(FunctionCache):  # type: ignore[misc]
    """Numba's cache, with two changes. If Numba drops what they override, it is Numba's again."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba first loads all that it could compile with, SciPy's BLAS included."""
        with contextlib.suppress(AttributeError, OSError):
            rtsys.initialize(context)
            return self._load_overload(signature, context)
        return super().load_overload(signature, context)

    def _index_key(self, *arguments: Any) -> Any:
        """Numba watches a kernel's own file, and not those that it imports."""
        return super()._index_key(*arguments), _sources()


@cache
def _sources() -> int:
    folder = Path(__file__).parent
    paths = [*sorted(folder.glob("numba_*.py")), folder / "schedules.py", folder / "job.py"]
    return zlib.crc32(b"".join(path.read_bytes() for path in paths if path.is_file()))


def kernel(function: F) -> F:
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # there is no writable folder for the cache
        compiled._cache = _Cache(function)
    return cast(F, compiled)


def inner(function: F) -> F:
    """A function that only kernels call. It is cached as a part of them."""
    return cast(F, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def inline(function: F) -> F:
    """`inner`, for one that is always merged into its caller."""
    return cast(F, numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function))


@inline
def unsigned(value: Any) -> Any:
    """As an index, this spares Numba's test for a negative one."""
    return np.uint64(value)
