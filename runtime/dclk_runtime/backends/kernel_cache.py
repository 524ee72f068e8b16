"""Keeps compiled CPU kernels on disk. A cache that is damaged or cannot be written is a miss."""

import hashlib
import pickle
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import cache
from pathlib import Path

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from dclk_runtime.errors import DclkError
from dclk_runtime.files import write_atomically

_SEAL_BYTES = hashlib.sha256().digest_size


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
        with suppress(OSError, DclkError):  # the disk is full or read-only
            super().save_overload(signature, compiled)


class SealedFiles:
    """A file for each signature of one kernel. It starts with a hash of its code and its sources.

    Numba's own files have no checksum, so damaged machine code would run. They also share an
    index, which names another signature's code if a write fails or two processes race.
    """

    def __init__(self, stem: Path, source_stamp: object) -> None:
        self._stem = stem
        self._source_stamp = source_stamp

    def load(self, key: tuple[Hashable, ...]) -> object:
        try:
            content = self._path(key).read_bytes()
        except OSError:
            return None
        seal = content[:_SEAL_BYTES]
        code = content[_SEAL_BYTES:]
        return pickle.loads(code) if seal == self._seal(key, code) else None

    def save(self, key: tuple[Hashable, ...], compiled: object) -> None:
        code = dumps(compiled)
        write_atomically(self._path(key), [self._seal(key, code), code])

    def flush(self) -> None:
        for path in self._stem.parent.glob(f"{self._stem.name}.*.nbc"):
            path.unlink(missing_ok=True)

    def _path(self, key: tuple[Hashable, ...]) -> Path:
        """It does not depend on the sources, so that new code replaces old."""
        signature, processor = key[:2]
        digest = hashlib.sha256(repr((signature, processor)).encode()).hexdigest()
        return self._stem.with_name(f"{self._stem.name}.{digest[:16]}.nbc")

    def _seal(self, key: tuple[Hashable, ...], code: bytes) -> bytes:
        origin = repr((numba.__version__, self._source_stamp, _sources(), key))
        return hashlib.sha256(origin.encode() + code).digest()


@cache
def _sources() -> str:
    """Numba watches a kernel's own file, and not those that it imports."""
    folder = Path(__file__).parent
    shared = [folder / name for name in ("numba_support.py", "schedules.py", "job.py")]
    paths = [*sorted([*folder.glob("cpu/numba_*.py"), *folder.glob("cpu/tallies/*.py")]), *shared]
    text = b"".join(path.read_bytes() for path in paths if path.is_file())
    return hashlib.sha256(text).hexdigest()
