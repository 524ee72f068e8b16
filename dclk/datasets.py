"""Loaders for the standard files of the data sets in the two papers. Nothing is downloaded."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dclk.data.columns.assembly import to_matrix
from dclk.data.formats.array_files import read_array
from dclk.data.formats.content import read_bytes
from dclk.data.formats.csv_table import read_sheet
from dclk.data.formats.delimited import Body
from dclk.data.options import Options
from dclk_runtime.errors import DclkError, counted
from dclk_runtime.files import PathLike
from dclk_runtime.text import to_utf8

Part = tuple[NDArray[Any], NDArray[np.int64]]


@dataclass(frozen=True, eq=False)
class Dataset:
    """`y` counts from 0. The test part is None where the files have none."""

    X: NDArray[Any]
    y: NDArray[np.int64]
    X_test: NDArray[Any] | None = None
    y_test: NDArray[np.int64] | None = None


def load_mnist(folder: PathLike) -> Dataset:
    """MNIST's or Fashion-MNIST's idx files, plain or gzipped, as (n, 784) bytes."""

    def names(stem: str, kind: str) -> list[str]:
        return [f"{stem}{mark}{kind}-ubyte{end}" for mark in "-." for end in (".gz", "")]

    def part(prefix: str) -> Part:
        images = _find(folder, *names(f"{prefix}-images", "idx3"))
        X, y = read_array(images), read_array(_find(folder, *names(f"{prefix}-labels", "idx1")))
        return _labelled(X.reshape(len(X), -1), y, images)

    return Dataset(*part("train"), *_if_present(part, "t10k"))


def load_cifar10(folder: PathLike) -> Dataset:
    """The binary version's batches, as (n, 3, 32, 32) bytes."""

    def part(*names: str) -> Part:
        paths = [_find(folder, name, f"cifar-10-batches-bin/{name}") for name in names]
        records = np.concatenate([_records(path, (1 + 3 * 32 * 32,)) for path in paths])
        return _labelled(records[:, 1:].reshape(-1, 3, 32, 32), records[:, 0], paths[0], 10)

    train = part(*(f"data_batch_{number}.bin" for number in range(1, 6)))
    return Dataset(*train, *_if_present(part, "test_batch.bin"))


def load_stl10(folder: PathLike) -> Dataset:
    """The binary version's labelled images, as (n, 3, 96, 96) bytes."""

    def part(prefix: str) -> Part:
        images, labels = (
            _find(folder, f"{prefix}_{kind}.bin", f"stl10_binary/{prefix}_{kind}.bin")
            for kind in "Xy"
        )
        X = _records(images, (3, 96, 96)).swapaxes(2, 3).copy()  # stored column by column
        return _labelled(X, _records(labels, ()).astype(np.int64) - 1, labels, 10)

    return Dataset(*part("train"), *_if_present(part, "test"))


def load_features(path: PathLike) -> Dataset:
    """An `.npz` file with the arrays X and y, and perhaps X_test and y_test."""
    train = _labelled(read_array(path, "X"), read_array(path, "y"), path)
    if (X_test := read_array(path, "X_test", optional=True)) is None:
        return Dataset(*train)
    return Dataset(*train, *_labelled(X_test, read_array(path, "y_test"), path))


def load_seeds(path: PathLike) -> Dataset:
    """UCI's `seeds_dataset.txt`, or a CSV file of it: 7 measures, and then the variety."""
    content = re.sub(b"\t+", b"\t", _read_utf8(path))  # UCI's file has runs of tabs
    return _table(content, path, 7, class_column=7, n_classes=3)


def load_letter(path: PathLike) -> Dataset:
    """UCI's `letter-recognition.data`, with a header or without: the letter, and 16 measures."""
    return _table(_read_utf8(path), path, 16, class_column=0, n_classes=26)


class _Missing(DclkError):
    pass


def _find(folder: PathLike, *names: str) -> Path:
    for name in names:
        if (path := Path(folder, name)).is_file():
            return path
    raise _Missing(
        f"{folder} holds no {names[0]}" if Path(folder).is_dir() else f"{folder} is not a folder"
    )


def _if_present(part: Callable[[str], Part], name: str) -> Part | tuple[None, None]:
    try:
        return part(name)
    except _Missing:
        return None, None


def _read_utf8(path: PathLike) -> bytes:
    return to_utf8(read_bytes(path), path, option=None)


def _records(path: Path, shape: tuple[int, ...]) -> NDArray[np.uint8]:
    content, size = read_bytes(path, unzip=False), math.prod(shape)
    if not content or len(content) % size:
        raise DclkError(
            f"{path} is truncated or damaged: it has {counted(len(content), 'byte')}, "
            f"and each record has {size:,}"
        )
    return np.frombuffer(content, np.uint8).reshape(-1, *shape)


def _labelled(X: NDArray[Any], y: NDArray[Any], path: PathLike, k: float = math.inf) -> Part:
    if y.shape != (len(X),):
        raise DclkError(f"{path} has {counted(len(X), 'row')}, but labels of shape {y.shape}")
    if not (valid := (y >= 0) & (y < k) & (y == np.floor(y))).all():
        raise DclkError(f"{path}: the label of row {valid.argmin()} is not a class number")
    return np.require(X, requirements=("C", "W")), y.astype(np.int64)


def _table(
    content: bytes, path: PathLike, n_measures: int, class_column: int, n_classes: int
) -> Dataset:
    table = read_sheet(Body(content, path, Options(encoding="utf-8")), Options())
    if (width := len(table.names)) != n_measures + 1:
        raise DclkError(f"{path} has {counted(width, 'column')}, not {n_measures + 1}")
    measures = [name for place, name in enumerate(table.names) if place != class_column]
    X, _ = to_matrix(table, Options(columns=measures))
    if "" in (names := table.text(class_column).to_pylist()):
        raise DclkError(f"{table.where(names.index(''))}: no class here")
    found, y, counts = np.unique(names, return_inverse=True, return_counts=True)
    if len(found) > n_classes:
        rarest = str(found[counts.argmin()])
        raise DclkError(
            f"{path} has {len(found)} classes, not {n_classes}; is {rarest!r} misspelt?"
        )
    return Dataset(X, y)
