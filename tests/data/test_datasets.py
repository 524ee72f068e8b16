"""The loaders, on small files in the data sets' standard layouts."""

import gzip
import struct

import numpy as np
import pytest

from dclk import datasets
from helpers import refusal

RNG = np.random.default_rng(0)


def idx(array):
    return struct.pack(f">4B{array.ndim}I", 0, 0, 8, array.ndim, *array.shape) + array.tobytes()


def pixels(*shape):
    return RNG.integers(256, size=shape, dtype=np.uint8)


def test_mnist(tmp_path):
    images, digits = pixels(3, 28, 28), np.array([7, 0, 9], np.uint8)
    assert "holds no train-images-idx3-ubyte.gz" in refusal(datasets.load_mnist, tmp_path)
    (tmp_path / "train-images-idx3-ubyte.gz").write_bytes(gzip.compress(idx(images)))
    (tmp_path / "train-labels.idx1-ubyte").write_bytes(idx(digits))
    found = datasets.load_mnist(tmp_path)
    np.testing.assert_array_equal(found.X, images.reshape(3, 784))
    assert (found.y.tolist(), found.X_test, found.X.flags.writeable) == ([7, 0, 9], None, True)
    (tmp_path / "t10k-images-idx3-ubyte").write_bytes(idx(images[:2]))
    (tmp_path / "t10k-labels-idx1-ubyte").write_bytes(idx(digits))
    assert "2 rows, but labels of shape (3,)" in refusal(datasets.load_mnist, tmp_path)
    (tmp_path / "t10k-labels-idx1-ubyte").write_bytes(idx(digits[:2]))
    assert datasets.load_mnist(tmp_path).y_test.tolist() == [7, 0]


def test_cifar10(tmp_path):
    (folder := tmp_path / "cifar-10-batches-bin").mkdir()
    images = pixels(6, 3, 32, 32)
    for number, name in enumerate([*(f"data_batch_{i}" for i in range(1, 6)), "test_batch"]):
        (folder / f"{name}.bin").write_bytes(bytes([number]) + images[number].tobytes())
    for found in map(datasets.load_cifar10, (tmp_path, folder)):
        np.testing.assert_array_equal([*found.X, *found.X_test], images)
        assert [*found.y, *found.y_test] == list(range(6))
    (folder / "data_batch_2.bin").write_bytes(bytes(3072))
    assert "data_batch_2.bin is truncated" in refusal(datasets.load_cifar10, folder)


def test_stl10_is_stored_by_column_and_counts_classes_from_1(tmp_path):
    images = pixels(2, 3, 96, 96)
    planes = (plane.tobytes("F") for image in images for plane in image)
    (tmp_path / "train_X.bin").write_bytes(b"".join(planes))
    (tmp_path / "train_y.bin").write_bytes(bytes([10, 1]))
    found = datasets.load_stl10(tmp_path)
    np.testing.assert_array_equal(found.X, images)
    assert found.y.tolist() == [9, 0]
    (tmp_path / "train_y.bin").write_bytes(bytes([10, 0]))
    assert "label of row 1" in refusal(datasets.load_stl10, tmp_path)


def test_features(tmp_path):
    np.savez(path := tmp_path / "a.npz", X=np.eye(2), y=[1, 0])
    assert (datasets.load_features(path).y.tolist(), datasets.load_features(path).X_test) == (
        [1, 0],
        None,
    )
    np.savez(path, X=np.eye(2), y=[1, 0], X_test=np.ones((1, 2)), y_test=[1])
    assert datasets.load_features(path).X_test.tolist() == [[1, 1]]
    np.savez(path, X=np.eye(2))
    assert "no array named y" in refusal(datasets.load_features, path)


@pytest.mark.parametrize(
    "text",
    [
        "1.5\t2\t3\t4\t5\t6\t7\t1\n8\t9\t\t10\t11\t12\t13\t14\t\t3\n",
        "\ufeff1.5\t2\t3\t4\t5\t6\t7\t1\r\n8\t9\t\t10\t11\t12\t13\t14\t\t3\r\n",
        "a,b,c,d,e,f,g,variety\n1.5,2,3,4,5,6,7,Kama\n8,9,10,11,12,13,14,Rosa\n",
        "1,5;2;3;4;5;6;7;Kama\n8;9;10;11;12;13;14;Rosa\n",
    ],
)
def test_seeds(text, tmp_path):
    (path := tmp_path / "seeds").write_text(text, "utf-8")
    found = datasets.load_seeds(path)
    assert (found.X.ravel().tolist(), found.y.tolist()) == ([1.5, *range(2, 15)], [0, 1])


def test_letter(tmp_path):
    (path := tmp_path / "letter").write_text(f"T{',2' * 16}\nA{',3' * 16}\n")
    found = datasets.load_letter(path)
    assert (found.X.tolist(), found.y.tolist()) == ([[2] * 16, [3] * 16], [1, 0])
    assert "17 columns, not 8" in refusal(datasets.load_seeds, path)
    assert "cannot read" in refusal(datasets.load_letter, tmp_path / "missing")


def test_a_misspelt_class_is_refused(tmp_path):
    names = ["Kama", "Rosa", "Canadian"] * 2 + ["rosa"]
    (path := tmp_path / "seeds").write_text("".join(f"1,2,3,4,5,6,7,{name}\n" for name in names))
    assert "4 classes, not 3; is 'rosa' misspelt?" in refusal(datasets.load_seeds, path)
