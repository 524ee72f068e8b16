"""Machines as they are: a GPU that does not work, too little memory, global settings."""

import numpy as np
import pandas as pd
import pytest
import sklearn
import torch
from sklearn.datasets import make_blobs
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch.overrides import TorchFunctionMode

import dclk
from helpers import quick, refusal, teaching

X = make_blobs(60, 4, centers=3, random_state=0)[0]
IMAGES = np.random.default_rng(0).integers(0, 255, (24, 8, 8), np.uint8)
TINY_RESNET = {"backbone_width": 4, "pretrain_epochs": 1, "max_epochs": 1}


class BrokenCuda(TorchFunctionMode):
    """A card that is present, on which every allocation fails."""

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        if "cuda" in str((keywords or {}).get("device")):
            self.fail()
        return function(*arguments, **(keywords or {}))

    @staticmethod
    def fail(*_):
        raise RuntimeError("CUDA error: CUDA-capable device(s) is/are busy or unavailable\nmore")


@pytest.fixture
def broken_cuda(monkeypatch):
    quick("linear").fit(X)  # torch imports some parts late, and those ask about the card
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("cuda"))
    monkeypatch.setattr(torch.accelerator, "current_stream", BrokenCuda.fail)
    with BrokenCuda():
        yield


def test_auto_takes_the_cpu_where_cuda_is_unusable(make, broken_cuda):
    with pytest.warns(dclk.DclkWarning, match="runs on the CPU: .* busy or unavailable$") as caught:
        model = make(device="auto").fit(X, must_link=[(0, 1)])
    assert [warning.filename for warning in caught] == [__file__]
    np.testing.assert_array_equal(model.labels_, make().fit(X, must_link=[(0, 1)]).labels_)


def test_cuda_by_name_is_never_replaced(broken_cuda):
    message = refusal(quick("default", device="cuda").fit, X)
    assert "'cuda' cannot be used: CUDA error" in message
    assert 'help: device="cpu"' in message


def failing_steps(monkeypatch, fail):
    monkeypatch.setattr(torch.Tensor, "backward", lambda *_: fail())


@pytest.mark.parametrize(
    ("name", "settings", "data", "lowered"),
    [
        ("default", {"n_init": 2}, X, "n_init (now 2)"),
        ("linear", {}, X, "n_init (now 2)"),
        ("rbf", {}, X, "n_landmarks (now 500), or n_init (now 2)"),
        ("idec", {}, X, "batch_size (now 256), or hidden_dims (now (32,))"),
        ("scan", {}, X, "batch_size (now 256), or n_heads (now 4), or n_neighbors (now 20)"),
        (
            "scan",
            {**TINY_RESNET, "n_heads": 1, "n_neighbors": 1},
            IMAGES,
            "batch_size (now 256), or pretrain_batch_size (now 128), or backbone_width (now 4)",
        ),
    ],
)
def test_a_lack_of_memory_names_what_to_lower(name, settings, data, lowered, monkeypatch):
    failing_steps(monkeypatch, lambda: torch.empty(2**60, dtype=torch.uint8))
    with pytest.raises(RuntimeError, match="memory") as caught, teaching():
        quick(name, **settings).fit(data, must_link=[(0, 1)] if name == "default" else None)
    first, second = caught.value.__notes__
    assert first == f"help: lower {lowered}"
    assert "memory-mapped" in second


@pytest.mark.parametrize(
    ("error", "notes"),
    [
        (torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB"), 2),
        (RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate`"), 2),
        (MemoryError(), 1),
        (RuntimeError("the shapes do not match"), 0),
    ],
)
def test_the_error_stays_itself_and_only_a_gpu_is_told_of_the_cpu(error, notes, monkeypatch):
    def fail():
        raise error

    failing_steps(monkeypatch, fail)
    with pytest.raises(type(error)) as caught, teaching():
        quick("default", n_init=1).fit(X, must_link=[(0, 1)])
    assert caught.value is error
    advice = getattr(error, "__notes__", [])
    assert len(advice) == notes
    assert any('device="cpu"' in note for note in advice) == (notes == 2)


def test_a_lack_of_memory_on_resuming_does_not_blame_the_checkpoint(tmp_path, monkeypatch):
    quick("default").fit(X, checkpoint=tmp_path / "fit", checkpoint_every=0, keep_checkpoint=True)
    monkeypatch.setattr("dclk.training.run.unpack", lambda *_: torch.empty(2**58))
    with pytest.raises(RuntimeError, match="memory"):
        quick("default").fit(X, checkpoint=tmp_path / "fit", resume=True)


@pytest.mark.parametrize(("name", "width"), [("idec", 10), ("scan", 4)])
def test_codes_have_names_in_pipelines_and_once_loaded(name, width, tmp_path):
    frame = pd.DataFrame(X, columns=list("abcd"))
    names = [f"{name}lk{column}" for column in range(width)]
    with pytest.raises(NotFittedError):
        quick(name).get_feature_names_out()
    pipeline = make_pipeline(StandardScaler(), quick(name)).set_output(transform="pandas")
    codes = pipeline.fit_transform(frame)
    assert list(codes.columns) == list(pipeline.get_feature_names_out()) == names

    pipeline[-1].save(tmp_path / "model.dclkm")
    loaded = dclk.load_model(tmp_path / "model.dclkm").set_output(transform="pandas")
    pd.testing.assert_frame_equal(loaded.transform(pipeline[0].transform(frame)), codes)
    with pytest.raises(ValueError, match="input_features"):
        loaded.get_feature_names_out(list("abcx"))


def test_names_are_given_for_a_table_with_a_column_that_is_no_feature():
    frame = pd.DataFrame(X, columns=list("abcd")).assign(id=[f"row{row}" for row in range(60)])
    model = quick("idec", code_dim=2).fit(frame, ids=frame["id"])
    assert list(model.get_feature_names_out(frame.columns)) == ["ideclk0", "ideclk1"]


@pytest.mark.parametrize("name", ["default", "idec", "scan", "rbf", "images"])
def test_scikit_learns_output_setting_changes_no_result(name, tmp_path):
    data = IMAGES if name == "images" else X[:30]

    def results(output):
        model = quick("scan", 2, **TINY_RESNET) if name == "images" else quick(name)
        with sklearn.config_context(transform_output=output):
            model.fit(data, cannot_link=[(0, 1)])
            model.report(data, tmp_path / "report.html")
            found = [model.labels_, model.predict_proba(data), model.suggest(data, 5).pairs]
            if hasattr(model, "transform"):
                codes = model.transform(data)
                assert type(codes).__module__.startswith(output.replace("default", "numpy"))
                found.append(np.asarray(codes))
        return [*found, (tmp_path / "report.html").read_text("utf-8")]

    expected = results("default")
    for output in ("pandas", "polars"):
        np.testing.assert_equal(results(output), expected)
