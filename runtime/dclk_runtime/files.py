"""File access that reports in the user's terms and never leaves half a file.

The atomic write is our own. `atomicwrites` and `boltons` replace a link, a pipe or a read-only file
with a new file. After a kill, the first leaves its draft for good, and the second refuses to write
again. `tempfile` makes files that only their owner can read, whatever the umask.
"""

import errno
import os
import secrets
import shutil
import sys
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from dclk_runtime.errors import DclkError

if sys.platform != "win32":
    import fcntl

PathLike = str | os.PathLike[str]

# Windows refuses a rename while a virus scanner or an indexer looks at either file.
_PAUSES = (0.05, 0.2, 0.5, 1.0) if sys.platform == "win32" else ()
# These may lead to a file that the shell opened, as with `>> log`, whose content must stay.
_STANDARD = {"/dev/stdout": 1, "/dev/fd/1": 1, "/dev/stderr": 2, "/dev/fd/2": 2}
_NO_ROOM = "make room, or write to another disk; an earlier file of this name is unchanged"
_ADVICE = {
    errno.ENOENT: "its folder does not exist; create that first",
    errno.EISDIR: "give the name of a file",
    errno.EACCES: "the file or its folder is read-only, or another program has the file open",
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT, errno.EFBIG), _NO_ROOM),
}


@contextmanager
def reporting(verb: str, path: PathLike) -> Iterator[None]:
    """Turn the system's errors into `cannot <verb> <path>: <reason>`."""
    if not isinstance(path, str | os.PathLike):
        raise DclkError(f"cannot {verb} {path!r:.60}: it is not a path")
    try:
        yield
    except OSError as error:
        advice = _ADVICE.get(error.errno or 0) if verb == "write" else None
        hint = f"\nhelp: {advice}" if advice else ""
        raise DclkError(f"cannot {verb} {path}: {error.strerror or error}{hint}") from error


def check_writable(path: PathLike) -> None:
    """Raise what `write_atomically` would, short of a disk that fills up. It changes no file."""
    with reporting("write", path):
        # Opening a pipe would wait for its reader, and closing it would end the reader's input.
        if not is_stream(path):
            with _draft(_target(path), [b"\0"]):
                pass


def write_atomically(path: PathLike, data: bytes | Iterable[bytes | memoryview]) -> None:
    """Afterwards `path` holds all of `data`, or what it held before. It may come in pieces."""
    pieces = [data] if isinstance(data, bytes | bytearray | memoryview) else data
    with reporting("write", path):
        if is_stream(path):
            own = _STANDARD.get(Path(path).as_posix())
            with Path(path).open("wb") if own is None else os.fdopen(os.dup(own), "wb") as stream:
                stream.writelines(pieces)
            return
        target = _target(path)
        with _draft(target, pieces) as draft:
            _rename(draft, target)
        _sync_folder(target.parent)


def is_stream(path: PathLike) -> bool:
    """A pipe or a device, which must not be renamed over."""
    if Path(path).as_posix() in _STANDARD:
        return True
    return Path(path).exists() and not Path(path).is_file() and not Path(path).is_dir()


def _target(path: PathLike) -> Path:
    """The file to replace, behind any links. A rename alone would not heed its protection."""
    target = Path(os.path.realpath(path))
    if target.is_dir() or os.fspath(path).endswith(("/", os.sep)):
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
    with suppress(FileNotFoundError):
        target.open("r+b").close()
    return target


@contextmanager
def _draft(target: Path, pieces: Iterable[bytes | memoryview]) -> Iterator[Path]:
    """A hidden file beside the target that holds the pieces, on disk, until the block ends."""
    # Not the target's own name, which may be as long as a name can be.
    stem = f".dclk-{zlib.crc32(os.fsencode(target.name)):08x}"
    for earlier in target.parent.glob(f"{stem}-*.tmp"):
        _remove_if_abandoned(earlier)
    draft = target.with_name(f"{stem}-{secrets.token_hex(6)}.tmp")
    with ExitStack() as stack:
        stack.callback(_remove, draft)
        with draft.open("xb") as file:
            _claim(file, stack)
            with suppress(OSError):  # there may be no target, or no modes on this disk
                shutil.copymode(target, draft)
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        yield draft


def _claim(file: BinaryIO, stack: ExitStack) -> None:
    """Mark a draft as in use until `stack` closes, or this process dies."""
    if sys.platform != "win32":  # which removes no open file anyway
        stack.callback(os.close, held := os.dup(file.fileno()))
        with suppress(OSError):
            fcntl.flock(held, fcntl.LOCK_EX)


def _remove_if_abandoned(draft: Path) -> None:
    with suppress(OSError):
        if not draft.stat().st_size:
            return  # its writer may be about to claim it
        if sys.platform != "win32":
            with draft.open("r+b") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        draft.unlink()


def _remove(draft: Path) -> None:
    with suppress(OSError):
        draft.unlink()


def _rename(draft: Path, target: Path) -> None:
    for pause in _PAUSES:
        with suppress(PermissionError):
            draft.replace(target)
            return
        time.sleep(pause)
    draft.replace(target)


def _sync_folder(folder: Path) -> None:
    """Make a rename outlast a power cut, on the systems that can open a folder."""
    with suppress(OSError):
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)
