"""The envelope of dclk's binary files: safetensors with a kind, a version and a checksum."""

import hashlib
import json
import re
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
from numpy.typing import NDArray

from dclk_runtime.errors import DclkError
from dclk_runtime.files import PathLike, reporting, write_atomically

Header = dict[str, Any]
Tensors = Mapping[str, NDArray[Any]]

# One key, because safetensors writes several in random order.
_KEY = "dclk"
# In the order in which safetensors lays tensors out, so that each is aligned.
_DTYPES = {
    "uint64": "U64",
    "int64": "I64",
    "float64": "F64",
    "float32": "F32",
    "uint32": "U32",
    "int32": "I32",
    "float16": "F16",
    "uint16": "U16",
    "int16": "I16",
    "int8": "I8",
    "uint8": "U8",
    "bool": "BOOL",
}
_OPENERS = {
    "circuit": "dclk.load",
    "autoencoder": "dclk.Autoencoder.load",
    "model": "dclk.load_model",
}
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)


def write(path: PathLike, kind: str, version: int, header: Header, tensors: Tensors) -> None:
    """Write the bytes that safetensors would, straight from the tensors' own memory.

    The library's `save` copies all the tensors twice. Its `save_file` takes only a path and renames
    a private file of its own over it, so it cannot write to a pipe or into `write_atomically`'s
    draft, and a kill leaves that file behind for good.
    """
    arrays = {name: np.asarray(tensor, order="C") for name, tensor in tensors.items()}
    header = {**header, "kind": kind, "version": version}
    header["checksum"] = _checksum(header, arrays)
    index: Header = {"__metadata__": {_KEY: json.dumps(header, sort_keys=True)}}
    names = sorted(arrays, key=lambda name: (list(_DTYPES).index(arrays[name].dtype.name), name))
    start = 0
    for name in names:
        dtype = arrays[name].dtype
        shape = arrays[name].shape
        end = start + arrays[name].nbytes
        index[name] = {"dtype": _DTYPES[dtype.name], "shape": shape, "data_offsets": (start, end)}
        start = end
    text = json.dumps(index, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    opening = len(text).to_bytes(8, "little") + text
    write_atomically(path, [opening, *(_bytes(arrays[name]) for name in names)])


def can_hold(array: NDArray[np.generic]) -> bool:
    return array.dtype.name in _DTYPES and array.dtype.isnative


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
        raise DclkError(f"{path} is not a dclk {kind} file{_guess(Path(path))}")
    try:
        with reporting("read", path), safetensors.safe_open(path, "numpy") as archive:
            header = json.loads(archive.metadata()[_KEY])
            if header["kind"] != kind:
                opener = _OPENERS.get(header["kind"])
                raise DclkError(
                    f"{path} is a dclk {header['kind']} file, not a dclk {kind} file"
                    + (f"\nhelp: `{opener}` opens it" if opener else "")
                )
            if type(header["version"]) is not int or header["version"] < 1:
                raise ValueError("its version is not valid")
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
    except _MALFORMED as error:
        raise DclkError(f"{path} is damaged: {error}") from error


def _guess(path: Path) -> str:
    """The end of the message about a file that is no container."""
    if path.suffix == ".dclk":
        return "\nhelp: this looks like source; use `dclkc compile` or `dclk.compile_file`"
    opening = b""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                opening = file.read(256)
    is_pickle = re.match(rb"\x80[\x02-\x05][^\0]{2}|\x80[\x04\x05]\x95", opening)
    if is_pickle or (opening.startswith(b"PK\3\4") and b"data.pkl" in opening):
        return (
            ": it is a pickle, which can run any code when it is opened\n"
            "help: if you trust it, open it in Python and call the object's `save`"
        )
    if opening.startswith((b"\x93NUMPY", b"PK\3\4", b"PAR1")) or (
        len(opening) > 8 and b"\0" not in opening and b"\n" in opening
    ):
        return ": it looks like data\nhelp: check the order of the arguments"
    return ", or it is truncated or damaged"


def _bytes(array: NDArray[np.generic]) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


def _checksum(header: Header, tensors: Tensors) -> str:
    names = sorted(tensors)
    layout = [(name, tensors[name].dtype.name, tensors[name].shape) for name in names]
    digest = hashlib.sha256(json.dumps([header, layout], sort_keys=True).encode())
    for name in names:
        digest.update(_bytes(tensors[name]))
    return digest.hexdigest()
