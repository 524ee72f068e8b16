"""Reads the binary formats of arrays: `.npy`, `.npz`, sparse `.npz` and idx."""

import io
import math
import struct
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dclk.core.matrix import Matrix
from dclk.data import memory_maps
from dclk.data.formats.content import is_workbook, read_bytes, reporting_damage
from dclk_runtime.errors import DclkError
from dclk_runtime.files import PathLike

_NPY = b"\x93NUMPY"
_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def read_array(path: PathLike, name: str | None = None, *, optional: bool = False) -> Any:
    """The array of a binary file, in its own shape. None if it is `optional` and not there."""
    try:
        values = decode_array(read_bytes(path), path, name)
    except _NoSuchArray as error:
        if optional:
            return None
        raise DclkError(f"{path} has no array named {name}") from error
    if values is None:
        raise DclkError(f"{path} is not an .npy, .npz or idx file")
    return values


class _NoSuchArray(DclkError):
    pass


def decode_array(content: bytes, path: PathLike, name: str | None) -> Matrix | None:
    """The array in `content`, or None if that may be a table."""
    zipped = content.startswith((b"PK\x03\x04", b"PK\x05\x06")) and not is_workbook(content)
    if name and not zipped:
        raise DclkError(f"{path} is not an .npz file, so it has no array named {name}")
    with reporting_damage(path):
        if zipped:
            values = _from_npz(content, path, name)
        elif content.startswith(_NPY):
            values = np.load(io.BytesIO(content), allow_pickle=False)
        elif len(content) >= 4 and content[:2] == b"\0\0" and content[2] in _IDX_TYPES:
            values = _from_idx(content, path)
        else:
            return None
    _require_numbers(values, path)
    return values.astype(values.dtype.newbyteorder("="), copy=False)


def map_npy(path: PathLike) -> NDArray[Any] | None:
    """None for a small file, another format, a pipe, or a file system that has no maps."""
    with reporting_damage(path), suppress(OSError):
        if Path(path).is_file() and Path(path).stat().st_size > memory_maps.BLOCK_ENTRIES:
            with Path(path).open("rb") as file:
                if file.read(len(_NPY)) != _NPY:
                    return None
            values: NDArray[Any] = np.load(path, mmap_mode="r", allow_pickle=False)
            _require_numbers(values, path)
            return values
    return None


def _require_numbers(values: Matrix, path: PathLike) -> None:
    if values.dtype.kind not in "biuf" or values.ndim == 0 or 0 in values.shape:
        raise DclkError(
            f"{path} must hold numbers, one row for each point, "
            f"but its array has shape {values.shape} and type {values.dtype}"
        )


def _from_npz(content: bytes, path: PathLike, name: str | None) -> Matrix:
    with np.load(io.BytesIO(content), allow_pickle=False) as archive:
        names = archive.files
        if not names or not all(member.endswith(".npy") for member in archive.zip.namelist()):
            raise DclkError(f"{path} is a zip file but not an .npz; unzip it first")
        if {"format", "shape", "data"} <= set(names):
            if name:
                raise _NoSuchArray(f"{path} holds one sparse matrix, and no array named {name}")
            return _sparse(content)
        chosen = name or (names[0] if len(names) == 1 else "X")
        if chosen not in names:
            raise _NoSuchArray(
                f"{path} has no array named {chosen}; pick one of {', '.join(names)} with --array"
            )
        return archive[chosen]


def _sparse(content: bytes) -> Matrix:
    from scipy import sparse

    matrix = sparse.load_npz(io.BytesIO(content))
    if hasattr(matrix, "check_format"):  # SciPy's own loops trust the indices
        matrix.check_format(full_check=True)
    return sparse.csr_array(matrix)


def _from_idx(content: bytes, path: PathLike) -> NDArray[Any]:
    dtype = np.dtype(_IDX_TYPES[content[2]])
    n_dims = content[3]
    shape = struct.unpack_from(f">{n_dims}I", content, 4)
    start = 4 + 4 * n_dims
    if (size := start + math.prod(shape) * dtype.itemsize) != len(content):
        raise DclkError(
            f"{path} is truncated or damaged: an idx file of shape {shape} has {size:,} bytes, "
            f"and this one has {len(content):,}"
        )
    return np.frombuffer(content, dtype, offset=start).reshape(shape)
