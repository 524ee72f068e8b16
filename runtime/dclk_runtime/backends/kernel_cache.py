"""Keeps Numba's kernels on disk. A cache that is damaged or cannot be written is a miss."""

import pickle
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import cache
from pathlib import Path

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from dclk_runtime.backends.sealed_files import digest, hash_of_sources, read_sealed, write_sealed


class KernelCache(FunctionCache):  # type: ignore[misc]
    """Numba's cache, on other files. pyproject.toml caps Numba, since these are its internals."""

    def __init__(self, function: Callable[..., object]) -> None:
        super().__init__(function)
        stem = Path(self.cache_path) / self._impl.filename_base
        self._cache_file = SealedFiles(stem, self._impl.locator.get_source_stamp())

    def load_overload(self, signature: object, context: object) -> object:
        """Numba would first load all that it could compile with, SciPy's BLAS included."""
        rtsys.initialize(context)
        return self._load_overload(signature, context)

    def save_overload(self, signature: object, compiled: object) -> None:
        with suppress(OSError):  # the disk is full or read-only
            super().save_overload(signature, compiled)


class SealedFiles:
    """A file for each signature of one kernel.

    Numba's own files have no checksum, so damaged machine code would run. They also share an
    index, which names another signature's code if a write fails or two processes race.
    """

    def __init__(self, stem: Path, source_stamp: object) -> None:
        self._stem = stem
        self._source_stamp = source_stamp

    def load(self, key: tuple[Hashable, ...]) -> object:
        code = read_sealed(self._path(key), self._origin(key))
        return code and pickle.loads(code)

    def save(self, key: tuple[Hashable, ...], compiled: object) -> None:
        write_sealed(self._path(key), self._origin(key), dumps(compiled))

    def flush(self) -> None:
        for path in self._stem.parent.glob(f"{self._stem.name}.*.nbc"):
            path.unlink(missing_ok=True)

    def _path(self, key: tuple[Hashable, ...]) -> Path:
        """It does not depend on the sources, so that new code replaces old."""
        signature_and_processor = digest(repr(key[:2]))
        return self._stem.with_name(f"{self._stem.name}.{signature_and_processor}.nbc")

    def _origin(self, key: tuple[Hashable, ...]) -> str:
        return repr((numba.__version__, self._source_stamp, _sources(), key))


@cache
def _sources() -> str:
    """Numba watches a kernel's own file, and not the one that has its options."""
    return hash_of_sources(Path(__file__).parent.glob("numba_support.py"))
