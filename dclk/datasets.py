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
    """A data set's rows and classes, as each loader returns them.

    Attributes
    ----------
    X : ndarray
        The training rows.
    y : ndarray of shape (n,)
        Their classes, from 0.
    X_test, y_test : ndarray or None
        The test part, or `None` if its files are absent.

    Examples
    --------
    >>> import numpy as np
    >>> import dclk
    >>> dclk.datasets.Dataset(np.eye(2), np.array([0, 1])).X_test is None
    True
    """

    X: NDArray[Any]
    y: NDArray[np.int64]
    X_test: NDArray[Any] | None = None
    y_test: NDArray[np.int64] | None = None


def load_mnist(folder: PathLike) -> Dataset:
    """Read MNIST or Fashion-MNIST.

    Parameters
    ----------
    folder : path
        Holds the idx files, plain or gzipped.

    Returns
    -------
    Dataset
        X is (n, 784) bytes.

    Examples
    --------
    With a tiny stand-in for the real files:

    >>> import pathlib, tempfile
    >>> import dclk
    >>> import struct
    >>> images = struct.pack(">4i", 2051, 2, 28, 28) + bytes(2 * 784)
    >>> labels = struct.pack(">2i", 2049, 2) + bytes([5, 0])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = pathlib.Path(folder, "train-images-idx3-ubyte").write_bytes(images)
    ...     _ = pathlib.Path(folder, "train-labels-idx1-ubyte").write_bytes(labels)
    ...     dclk.datasets.load_mnist(folder).X.shape
    (2, 784)
    """

    def names(stem: str, kind: str) -> list[str]:
        return [f"{stem}{mark}{kind}-ubyte{end}" for mark in "-." for end in (".gz", "")]

    def part(prefix: str) -> Part:
        images = _find(folder, *names(f"{prefix}-images", "idx3"))
        X = read_array(images)
        y = read_array(_find(folder, *names(f"{prefix}-labels", "idx1")))
        return _check_labels(X.reshape(len(X), -1), y, images)

    return Dataset(*part("train"), *_if_present(part, "t10k"))


def load_cifar10(folder: PathLike) -> Dataset:
    """Read CIFAR-10.

    Parameters
    ----------
    folder : path
        Holds the batches of the binary version, not the pickled one, or their unpacked folder.

    Returns
    -------
    Dataset
        X is (n, 3, 32, 32) bytes.

    Examples
    --------
    With a tiny stand-in for the real files:

    >>> import pathlib, tempfile
    >>> import dclk
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     for number in range(1, 6):
    ...         _ = pathlib.Path(folder, f"data_batch_{number}.bin").write_bytes(bytes(3073))
    ...     dclk.datasets.load_cifar10(folder).X.shape
    (5, 3, 32, 32)
    """

    def part(*names: str) -> Part:
        paths = [_find(folder, name, f"cifar-10-batches-bin/{name}") for name in names]
        records = np.concatenate([_records(path, (1 + 3 * 32 * 32,)) for path in paths])
        return _check_labels(records[:, 1:].reshape(-1, 3, 32, 32), records[:, 0], paths[0], 10)

    train = part(*(f"data_batch_{number}.bin" for number in range(1, 6)))
    return Dataset(*train, *_if_present(part, "test_batch.bin"))


def load_stl10(folder: PathLike) -> Dataset:
    """Read the labelled images of STL-10.

    Parameters
    ----------
    folder : path
        Holds the files of the binary version, or their unpacked folder.

    Returns
    -------
    Dataset
        X is (n, 3, 96, 96) bytes.

    Examples
    --------
    With a tiny stand-in for the real files:

    >>> import pathlib, tempfile
    >>> import dclk
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = pathlib.Path(folder, "train_X.bin").write_bytes(bytes(3 * 96 * 96))
    ...     _ = pathlib.Path(folder, "train_y.bin").write_bytes(bytes([1]))
    ...     dclk.datasets.load_stl10(folder).X.shape
    (1, 3, 96, 96)
    """

    def part(prefix: str) -> Part:
        images, labels = (
            _find(folder, f"{prefix}_{kind}.bin", f"stl10_binary/{prefix}_{kind}.bin")
            for kind in "Xy"
        )
        X = _records(images, (3, 96, 96)).swapaxes(2, 3).copy()  # stored column by column
        return _check_labels(X, _records(labels, ()).astype(np.int64) - 1, labels, 10)

    return Dataset(*part("train"), *_if_present(part, "test"))


def load_features(path: PathLike) -> Dataset:
    """Read a data set that is stored as arrays.

    Parameters
    ----------
    path : path
        An `.npz` file with the arrays `X` and `y`, and perhaps `X_test` and `y_test`.

    Returns
    -------
    Dataset
        X is as it was stored.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import numpy as np
    >>> import dclk
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     np.savez(pathlib.Path(folder, "features.npz"), X=np.eye(3), y=[0, 1, 1])
    ...     dclk.datasets.load_features(pathlib.Path(folder, "features.npz")).y
    array([0, 1, 1])
    """
    train = _check_labels(read_array(path, "X"), read_array(path, "y"), path)
    if (X_test := read_array(path, "X_test", optional=True)) is None:
        return Dataset(*train)
    return Dataset(*train, *_check_labels(X_test, read_array(path, "y_test"), path))


def load_seeds(path: PathLike) -> Dataset:
    r"""Read UCI's Seeds.

    Parameters
    ----------
    path : path
        `seeds_dataset.txt`, or a CSV file of it with a header or without: 7 measures, and then the
        variety.

    Returns
    -------
    Dataset
        X is (n, 7).

    Examples
    --------
    With a tiny stand-in for the real files:

    >>> import pathlib, tempfile
    >>> import dclk
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "seeds.csv")
    ...     _ = path.write_text("15,14,0.8,5.7,3.3,2.2,5.2,1\n17,15,0.9,6.1,3.5,4.0,6.0,2\n")
    ...     dclk.datasets.load_seeds(path).X.shape
    (2, 7)
    """
    content = re.sub(b"\t+", b"\t", _read_utf8(path))  # UCI's file has runs of tabs
    return _table(content, path, 7, class_column=7, n_classes=3)


def load_letter(path: PathLike) -> Dataset:
    r"""Read UCI's Letter Recognition.

    Parameters
    ----------
    path : path
        `letter-recognition.data`, with a header or without: the letter, and then 16 measures.

    Returns
    -------
    Dataset
        X is (n, 16).

    Examples
    --------
    With a tiny stand-in for the real files:

    >>> import pathlib, tempfile
    >>> import dclk
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "letter-recognition.data")
    ...     _ = path.write_text("T" + ",2" * 16 + "\nI" + ",5" * 16 + "\n")
    ...     dclk.datasets.load_letter(path).y
    array([1, 0])
    """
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
    content = read_bytes(path, unzip=False)
    size = math.prod(shape)
    if not content or len(content) % size:
        raise DclkError(
            f"{path} is truncated or damaged: it has {counted(len(content), 'byte')}, "
            f"and each record has {size:,}"
        )
    return np.frombuffer(content, np.uint8).reshape(-1, *shape)


def _check_labels(X: NDArray[Any], y: NDArray[Any], path: PathLike, k: float = math.inf) -> Part:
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
    X = to_matrix(table, Options(columns=measures, missing="error"))[0]
    if "" in (names := table.text(class_column).to_pylist()):
        raise DclkError(f"{table.where(names.index(''))}: no class here")
    found, y, counts = np.unique(names, return_inverse=True, return_counts=True)
    if len(found) > n_classes:
        rarest = str(found[counts.argmin()])
        raise DclkError(
            f"{path} has {len(found)} classes, not {n_classes}; is {rarest!r} misspelt?"
        )
    return Dataset(X, y)
