"""Training from a memory map. Blocks and samples are shrunk, so that small files count as large."""

import tracemalloc
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from sklearn.datasets import make_blobs
from torch.overrides import TorchFunctionMode

import dclk
from dclk.data import lazy_rows
from dclk.data.memory_maps import is_mapped
from dclk.data.reading import Data, read_data
from dclk.estimators.checks import check_data
from dclk.features.column_units import Columns
from dclk.features.nearest.neighbours import Index
from dclk.metrics import accuracy
from helpers import normal, quick, refusal

X, CLASSES = make_blobs(90, 4, centers=3, center_box=(20, 40), random_state=1)


@pytest.fixture
def mapped(tmp_path, monkeypatch):
    def save(array, block=128):
        monkeypatch.setattr("dclk.data.memory_maps.BLOCK_ENTRIES", block)
        np.save(path := tmp_path / f"{len(list(tmp_path.iterdir()))}.npy", array)
        found = np.load(path, mmap_mode="r")
        assert is_mapped(found)
        return found

    return save


@pytest.fixture
def small_samples(monkeypatch):
    for name, value in {
        "features.column_units._SAMPLE_ENTRIES": 2**16,
        "features.projection._SAMPLE_ROWS": 200,
        "features.projection._CHUNK_ENTRIES": 2**16,
        "estimators.constrained.centres._SAMPLE_ROWS": 200,
        "estimators.constrained.search.criterion._SCORED_POINTS": 200,
        "estimators.constrained.search.proposals._LEAVES": 200,
        "features.embedding._COMPONENTS": 8,
        "features.embedding.MOST_NODES": 2000,
        "features.views._LANDMARKS": 8,
        "features.views._EIGENVECTORS": 8,
        "training.starts.k_means._SAMPLE_ROWS": 200,
        "estimators.scan.inputs._SAMPLE_IMAGES": 50,
        "training.heads._SCORED_ROWS": 200,
        "training.heads._LOOKUP_ROWS": 600,
        "features.nearest.neighbours._BLOCK": 2**18,
        "estimators.discriminative._MAPPED_NODES": 200,
    }.items():
        monkeypatch.setattr(f"dclk.{name}", value)


@contextmanager
def traced():
    """NumPy's peak in bytes, and the entries of the largest tensor, which tracemalloc misses."""
    found = SimpleNamespace(entries=0)

    class Watch(TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            if isinstance(result := func(*args, **(kwargs or {})), torch.Tensor):
                found.entries = max(found.entries, result.numel())
            return result

    tracemalloc.start()
    try:
        with Watch():
            yield found
        found.bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.filterwarnings("ignore:only .* clusters hold any row")
@pytest.mark.parametrize(
    ("name", "dtype", "settings"),
    [
        ("default", np.float64, {"n_steps": 5}),
        ("idec", np.float16, {"pretrain_epochs": 1, "layerwise_epochs": 1, "max_epochs": 1}),
        ("scan", np.float32, {"max_epochs": 1}),
        ("linear", np.float32, {"n_steps": 6}),
        ("rbf", np.uint8, {"n_steps": 6, "n_landmarks": 20}),
    ],
)
def test_no_fit_or_prediction_holds_the_whole_data(name, dtype, settings, mapped, small_samples):
    data, classes = make_blobs(4000, 500, centers=3, center_box=(20, 40), random_state=0)
    data, model = mapped(data.astype(dtype), 2**16), quick(name, **settings)
    circuits = dclk.compile("size(1000..) all", 3, 4000)
    # So that neither an import nor the compiling of a kernel is counted.
    model.fit(X, must_link=[(0, 1)], constraints=dclk.compile("size(20..) all", 3, len(X)))
    with traced() as peak:
        labels = model.set_params(enforce=False).fit(data, constraints=circuits).predict(data)
    assert accuracy(classes, labels) > 0.99
    assert peak.entries < data.size / 2
    assert peak.bytes < max(2 * data.size, data.nbytes / 2)


def test_the_checks_and_the_columns_make_no_mask_of_the_data(mapped, small_samples):
    data = mapped(np.random.default_rng(0).random((40_000, 200), np.float32), 2**14)
    with traced() as peak:
        Columns(check_data(dclk.IDECLK(), Data(data), reset=True, sparse=False))
    assert peak.bytes < data.size / 2


def test_images_and_the_command_line_hold_no_copy(mapped, small_samples, dclkc):
    images = mapped(np.random.default_rng(0).random((2000, 32, 32), np.float32), 2**16)
    line = "fit 0.npy --clusters 1 -o labels.csv --method idec --hidden-dims 4 --n-init 1"
    line += " --pretrain-epochs 1 --max-epochs 1"
    quick("idec", pretrain_epochs=1, max_epochs=1).fit(X)  # so that no import is counted
    with traced() as peak:
        assert dclkc(line)[0] == 0
        backbone = torch.nn.AvgPool2d(16)
        quick("scan", 1, backbone=backbone, augment=None, max_epochs=1).fit(images)
    assert peak.entries < images.size / 2
    assert peak.bytes < images.nbytes / 2


def test_a_map_in_any_layout_gives_the_model_that_its_array_does(make, mapped):
    array = np.asfortranarray(X.astype(">f8"))
    expected = make().fit(array, must_link=[(0, 1)]).predict_proba(array)
    data = mapped(array)
    found = make().fit(data, must_link=[(0, 1)]).predict_proba(data)
    np.testing.assert_allclose(found, expected, atol=0.01)


def test_faults_far_into_a_map_are_located(mapped):
    spoilt = X.copy()
    spoilt[77, 2] = 1e30
    assert "row 77, column 2 is too large" in refusal(quick("idec", scale=1).fit, mapped(spoilt))
    spoilt[70, 3] = np.inf
    assert "infinity at row 70, column 3" in refusal(quick("default").fit, mapped(spoilt))


@pytest.mark.parametrize("exact_rows", [1000, 100], ids=["exhaustive", "cells"])
def test_neighbours_in_a_map_are_those_in_memory(exact_rows, mapped, monkeypatch):
    monkeypatch.setattr("dclk.features.nearest.neighbours.EXACT_ROWS", exact_rows)
    points = normal(300, 5)
    found = [
        Index(table, torch.Generator().manual_seed(0)).query(table, 30)
        for table in (points, lazy_rows.converted(mapped(points.numpy()), torch.from_numpy))
    ]
    torch.testing.assert_close(*found)


@pytest.mark.parametrize("room", [True, False])
def test_a_large_table_from_a_map_goes_to_disk_if_there_is_room(room, mapped, monkeypatch):
    monkeypatch.setattr(lazy_rows, "_MOST_HELD_BYTES", 100)
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=room * 2**30))
    table = lazy_rows.collected(lazy_rows.converted(mapped(X), torch.from_numpy), torch.neg)
    assert table.untyped_storage().resizable() != room  # only memory that torch owns is
    np.testing.assert_array_equal(table, -X)


def test_a_large_npy_file_is_mapped_and_still_checked(mapped, tmp_path):
    assert is_mapped(read_data(mapped(X).filename).X)
    np.save(path := tmp_path / "bad.npy", X)
    path.write_bytes(path.read_bytes()[:-8])
    assert "truncated" in refusal(read_data, path)
    np.save(path, X.astype(object))
    assert "holds Python objects" in refusal(read_data, path)
    np.save(path, X.astype(complex))
    assert "must hold numbers" in refusal(read_data, path)
