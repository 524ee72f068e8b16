"""Files of machine code. Each starts with a hash of its code and of what it was compiled from.

Without that, damaged or outdated code would run.
"""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from dclk_runtime.errors import DclkError
from dclk_runtime.files import write_atomically

_SEAL_BYTES = hashlib.sha256().digest_size


def read_sealed(path: Path, origin: str) -> bytes | None:
    """None unless the file is whole and has this origin."""
    try:
        content = path.read_bytes()
    except OSError:
        return None
    code = content[_SEAL_BYTES:]
    return code if content[:_SEAL_BYTES] == _seal(origin, code) else None


def write_sealed(path: Path, origin: str, code: bytes) -> bool:
    """Says whether it could: the disk may be full or read-only."""
    with suppress(OSError, DclkError):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, [_seal(origin, code), code])
        return True
    return False


def digest(text: str) -> str:
    """Short enough for a file's name."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def hash_of_sources(paths: Iterable[Path]) -> str:
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(paths))).hexdigest()


def _seal(origin: str, code: bytes) -> bytes:
    return hashlib.sha256(origin.encode() + code).digest()
