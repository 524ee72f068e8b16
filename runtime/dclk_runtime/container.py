"""The envelope of dclk's binary files: safetensors with a kind, a version and a checksum."""

import hashlib
import json
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from dclk_runtime.errors import DclkError
from dclk_runtime.files import PathLike, reporting, write_atomically

Header = dict[str, Any]
Tensors = Mapping[str, NDArray[Any]]

# One key, because safetensors writes several in random order.
_KEY = "dclk"


def write(path: PathLike, kind: str, version: int, header: Header, tensors: Tensors) -> None:
    arrays = {name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()}
    header = {**header, "kind": kind, "version": version}
    header["checksum"] = _checksum(header, arrays)
    metadata = {_KEY: json.dumps(header, sort_keys=True)}
    write_atomically(path, safetensors.numpy.save(arrays, metadata))


def has_signature(opening: bytes) -> bool:
    """Whether these first bytes are those of a container."""
    return f'"{_KEY}":'.encode() in opening[8:64] and b"\0" in opening[:8]


def is_container(path: PathLike) -> bool:
    with reporting("read", path):
        if stat.S_ISFIFO(Path(path).stat().st_mode):
            return False  # looking would use up the pipe's first bytes
        with Path(path).open("rb") as file:
            return has_signature(file.read(64))


@contextmanager
def read(path: PathLike, kind: str, version: int) -> Iterator[tuple[Header, Tensors]]:
    """Open a file of this kind, of `version` or older.

    If the caller's block finds the contents malformed, that is reported as damage too.
    """
    if not is_container(path):
        hint = ", or it is truncated or damaged"
        if Path(path).suffix == ".dclk":
            hint = "\nhelp: this looks like source; use `dclkc compile` or `dclk.compile_file`"
        raise DclkError(f"{path} is not a dclk {kind} file{hint}")
    try:
        with reporting("read", path), safetensors.safe_open(path, "numpy") as archive:
            header = json.loads(archive.metadata()[_KEY])
            if header["kind"] != kind:
                raise DclkError(f"{path} is a dclk {header['kind']} file, not a {kind} file")
            if header["version"] > version:
                raise DclkError(
                    f"{path} is newer than this dclk: it has format version {header['version']}, "
                    f"and versions up to {version} can be read\nhelp: upgrade dclk"
                )
            tensors = {name: archive.get_tensor(name) for name in archive.keys()}  # noqa: SIM118
        if header.pop("checksum") != _checksum(header, tensors):
            raise DclkError(f"{path} was altered or damaged: its checksum does not match")
        yield header, tensors
    except DclkError:
        raise
    except safetensors.SafetensorError as error:
        raise DclkError(f"{path} is truncated or damaged: {error}") from error
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise DclkError(f"{path} is damaged: {error}") from error


def _checksum(header: Header, tensors: Tensors) -> str:
    names = sorted(tensors)
    layout = [(name, tensors[name].dtype.name, tensors[name].shape) for name in names]
    digest = hashlib.sha256(json.dumps([header, layout], sort_keys=True).encode())
    for name in names:
        digest.update(tensors[name].reshape(-1).view(np.uint8).data)
    return digest.hexdigest()
