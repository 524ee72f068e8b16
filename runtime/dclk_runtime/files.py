"""File access that reports in the user's terms and never leaves half a file."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dclk_runtime.errors import DclkError

PathLike = str | os.PathLike[str]


@contextmanager
def reporting(verb: str, path: PathLike) -> Iterator[None]:
    """Turn the system's errors into `cannot <verb> <path>: <reason>`."""
    try:
        yield
    except OSError as error:
        raise DclkError(f"cannot {verb} {path}: {error.strerror or error}") from error


def write_atomically(path: PathLike, data: bytes) -> None:
    """Afterwards `path` holds all of `data`, or what it held before."""
    with reporting("write", path):
        if Path(path).exists() and not Path(path).is_file():
            Path(path).write_bytes(data)  # a pipe or a device must not be renamed over
            return
        target = Path(os.path.realpath(path))
        draft = target.with_name(f".dclk-{secrets.token_hex(8)}.tmp")
        try:
            with draft.open("xb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
