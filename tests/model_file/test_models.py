"""Saving and loading fitted estimators."""

import copy
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.base import clone
from torch import nn

import dclk
from dclk.estimators.constraints import Source
from dclk.features.nearest import hnsw
from dclk.model_file.format_version import KIND, VERSION
from dclk_runtime import container
from dclk_runtime.circuits import packing
from helpers import quick, refusal
from model_variants import IDS, IMAGES, RULES, VARIANTS, X, fitted, own_module

pytestmark = pytest.mark.filterwarnings("ignore:only . of the:dclk.DclkWarning")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.dclkm"


def reloaded(model, path, **given):
    model.save(path)
    return dclk.load_model(path, **given)


def assert_same(first, second, where):
    """All the way down, so that nothing that an object gains can be lost unnoticed."""
    if isinstance(first, np.generic):
        first = first.item()
    assert type(first) is type(second), where
    if isinstance(first, torch.Tensor | np.ndarray):
        assert first.dtype == second.dtype, where
        assert getattr(first, "requires_grad", None) == getattr(second, "requires_grad", None)
        assert first.flatten().tolist() == second.flatten().tolist(), where
    elif isinstance(first, dict):
        assert set(first) == set(second), where
        for key in first:
            assert_same(first[key], second[key], f"{where}.{key}")
    elif isinstance(first, list | tuple):
        assert len(first) == len(second), where
        for at, pair in enumerate(zip(first, second, strict=True)):
            assert_same(*pair, f"{where}[{at}]")
    elif isinstance(first, np.random.RandomState):
        assert_same(first.get_state(), second.get_state(), where)
    elif isinstance(first, dclk.Circuits):
        assert first.origins == second.origins
        assert_same(*map(packing.pack, (first, second)), where)
    elif isinstance(first, hnsw.SmallWorld):
        assert_same((first.reach, first.parts()), (second.reach, second.parts()), where)
    elif isinstance(first, Source):
        assert first == second, where
    elif hasattr(first, "__dict__") and first is not second and not isinstance(first, Path):
        mode = {"training": None} if isinstance(first, nn.Module) else {}
        assert_same(vars(first) | mode, vars(second) | mode, where)
    else:
        assert first == second or (first != first and second != second), where


@pytest.mark.parametrize("variant", [*VARIANTS, "columns", "edited"])
def test_a_loaded_model_is_the_saved_one(variant, path):
    model, data, given = fitted(variant)
    loaded = reloaded(model, path, **given)
    for rows in (data, data[3:4], data[::2] * 1.1):
        assert np.array_equal(loaded.predict_proba(rows), model.predict_proba(rows))
        if hasattr(model, "transform"):
            assert np.array_equal(loaded.transform(rows), model.transform(rows))
    assert_same(model, loaded, variant)
    first = path.read_bytes()
    loaded.save(path)
    assert path.read_bytes() == first


@pytest.mark.parametrize("variant", ["idec", "scan", "resnet", "own"])
def test_a_warm_start_goes_on_as_it_would_have(variant, path):
    model, data, given = fitted(variant)
    with torch.inference_mode():
        loaded = reloaded(model, path, **given)
    first, second = (
        each.set_params(warm_start=True).fit(data, must_link=[(4, 5)])
        for each in (copy.deepcopy(model), loaded)
    )
    assert np.array_equal(first.predict_proba(data), second.predict_proba(data))
    assert not np.array_equal(first.predict_proba(data), model.predict_proba(data))


@pytest.mark.parametrize("variant", ["default", "head", "rbf", "idec", "resnet", "columns"])
def test_questions_and_the_report_are_the_same(variant, path):
    model, data, _ = fitted(variant)
    results = []
    for each in (model, reloaded(model, path)):
        each.report(data, page := path.with_suffix(".html"))
        results.append((copy.deepcopy(each).suggest(data, 5).pairs.tolist(), page.read_bytes()))
    assert results[0][0]
    assert results[0] == results[1]


def test_a_table_is_read_as_it_was_in_training(path):
    model, table, _ = fitted("table")
    loaded = reloaded(model, path)
    assert_same(model, loaded, "table")
    assert (loaded.layout_.id_column, loaded.feature_names_in_[0]) == ("sku", "größe")
    new = table.select(["embedding", "kind", "größe"])
    assert np.array_equal(loaded.predict_proba(new), model.predict_proba(table))
    assert "größe" in refusal(loaded.predict, new.drop_columns("größe"))


def test_a_fit_with_size_bounds_predicts_one_row(make, path):
    circuits = dclk.compile("size(15..25) all", 3, n_points=len(X))
    model = make(enforce=True).fit(X, constraints=circuits)
    loaded = reloaded(model, path)
    assert loaded.predict(X[7:8]).tolist() == [model.predict(X)[7]]
    assert loaded.circuits_.satisfied(loaded.labels_).all()


@pytest.mark.parametrize("variant", ["default", "rbf", "idec", "scan"])
def test_a_memory_map_and_an_earlier_round_change_nothing(variant, path, tmp_path, monkeypatch):
    monkeypatch.setattr("dclk.data.memory_maps.BLOCK_ENTRIES", 200)
    np.save(tmp_path / "X.npy", X)
    mapped, model = np.load(tmp_path / "X.npy", mmap_mode="r"), fitted(variant)[0]
    model = clone(model).fit(mapped, init=(model.labels_ + 1) % 3)
    assert np.array_equal(reloaded(model, path).predict_proba(mapped), model.predict_proba(mapped))
    assert_same(model, dclk.load_model(path), variant)


def test_the_files_of_the_statements_are_kept(path, tmp_path):
    (source := tmp_path / "rules.dclk").write_text(RULES, "utf-8")
    loaded = reloaded(quick("linear").fit(X, constraints=source, must_link=[(7, 8)]), path)
    assert [loaded.circuits_.statement(at).file for at in (3, 4)] == [str(source), ""]


def test_one_cluster_and_no_constraints(make, path):
    model = make(1).fit(X[:4])
    assert_same(model, reloaded(model, path), "model")


@pytest.mark.parametrize(
    "value",
    [
        *(np.float32(0.5), float("inf"), float("nan"), 2**80, "é\n", Path("a/b"), (1, [2.0, None])),
        *(list(range(1000)), [0.5] * 100, IDS * 2, [2**70] * 100, {"a": (1,), 2: {}}, []),
        *(np.eye(2), np.array(["a", None]), torch.device("cuda", 3)),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_any_plain_parameter_comes_back(value, path):
    model = copy.copy(fitted("linear")[0]).set_params(device=value)
    loaded = reloaded(model, path)
    assert_same(value, loaded.device, "device")
    assert np.array_equal(loaded.predict(X), model.predict(X))
    with container.read(path, KIND, VERSION) as (header, _):
        assert len(str(header["parameters"]["device"])) < 3000


def test_an_autoencoder_comes_back_as_it_was_given(path, tmp_path):
    model = fitted("idec")[0]
    model.autoencoder_.save(file := tmp_path / "pretrained")
    for given in (model.autoencoder_, file, str(file)):
        again = clone(model).set_params(autoencoder=given).fit(X)
        assert_same(again, reloaded(again, path), "model")
    assert_same(again.set_params(autoencoder=model.network_), reloaded(again, path), "model")
    again.set_params(autoencoder=file).save(path)
    file.unlink()
    assert np.array_equal(dclk.load_model(path).transform(X), again.transform(X))


def test_an_own_backbone_is_asked_for_and_checked(path):
    model = fitted("own")[0]
    model.save(path)
    report = refusal(dclk.load_model, path)
    assert "'Sequential'" in report
    assert "dclk.load_model(path, backbone=module)" in report
    wide = own_module()
    wide[3] = nn.Linear(8, 5)
    for module, words in [
        (own_module()[:3], "lacks `3.bias`"),
        (own_module().append(nn.Linear(4, 4)), "has an extra `4.bias`"),
        (wide, "size mismatch for 3.weight"),
        (
            own_module().append(nn.ZeroPad1d(1)),
            "6 numbers for a row, but the fitted one gave 4",
        ),
        (own_module().append(nn.Unflatten(1, (3, 3))), "fails on float32 input of shape (n, 6)"),
        (own_module(nn.Tanh), "computes something else"),
        ("resnet18", "must be a torch.nn.Module"),
    ]:
        assert words in refusal(dclk.load_model, path, backbone=module)
    loaded = dclk.load_model(path, backbone=(given := own_module().double()))
    assert np.array_equal(loaded.transform(X), model.transform(X))
    assert_same(given.state_dict(), own_module().double().state_dict(), "the caller's module")
    assert "load_model(path, augment=function)" in refusal(
        loaded.set_params(warm_start=True).fit, X
    )


def test_a_pretrained_resnet_needs_no_module_back(path):
    frozen = copy.deepcopy(fitted("resnet")[0].backbone_).requires_grad_(False)
    model = quick("scan", backbone=frozen, max_epochs=1).fit(IMAGES)
    loaded = reloaded(model, path)
    assert np.array_equal(loaded.predict_proba(IMAGES), model.predict_proba(IMAGES))
    assert_same(model.network_, loaded.network_, "network")


def test_what_cannot_be_saved_is_named_and_nothing_is_written(path):
    class Mine(dclk.DiscriminativeClustering):
        pass

    model, own = copy.copy(fitted("linear")[0]), copy.deepcopy(fitted("own")[0])
    assert "parameter scale: a model file holds no object" in refusal(
        model.set_params(scale=object()).save, path
    )
    model.__class__ = Mine
    assert "cannot save a Mine" in refusal(model.save, path)
    own.backbone_.register_buffer("phase", torch.ones(1, dtype=torch.complex64))
    assert "its `phase` is not a dense tensor of real numbers" in refusal(own.save, path)
    assert not path.exists()


def test_other_files_are_refused_by_name(path):
    model = fitted("linear")[0]
    for write, words in [
        *((lambda p=p: path.write_bytes(pickle.dumps(model, p)), "a pickle") for p in (2, 4, 5)),
        (lambda: torch.save(model.weights_, path), "it is a pickle"),
        (lambda: path.write_bytes(b"id,height\na,1.8\n"), "it looks like data"),
        (lambda: path.write_bytes(b""), "truncated"),
        (lambda: model.circuits_.save(path), "dclk circuit file, not a dclk model file"),
        (lambda: container.write(path, KIND, VERSION + 1, {}, {}), "help: upgrade dclk"),
        (path.unlink, "No such file"),
    ]:
        write()
        assert words in (report := refusal(dclk.load_model, path))
        assert str(path) in report
    assert "takes a file's path, not NoneType" in refusal(dclk.load_model, None)
    model.save(path)
    assert "`dclk.load_model` opens it" in refusal(dclk.load, path)
    assert "leave backbone= out" in refusal(dclk.load_model, path, backbone=own_module())


def test_parameters_of_other_releases(path):
    fitted("rbf")[0].save(path)
    with container.read(path, KIND, VERSION) as (header, tensors):
        del header["parameters"]["n_landmarks"]
    container.write(path, KIND, VERSION, header, tensors)
    assert dclk.load_model(path).n_landmarks == dclk.DiscriminativeClustering().n_landmarks
    header["parameters"]["later"] = 1
    container.write(path, KIND, VERSION, header, tensors)
    assert "has no parameter 'later'\nhelp: upgrade dclk" in refusal(dclk.load_model, path)


def test_the_small_world_comes_back_link_for_link():
    points = torch.randn(3000, 8, generator=torch.Generator().manual_seed(0))
    world = hnsw.SmallWorld(points, torch.Generator().manual_seed(1))
    stored, links = world.parts()
    assert np.array_equal(stored, points)
    assert links.levels.max() > 1
    assert hnsw.SmallWorld.from_parts(stored, links, 1.0)._index.save() == world._index.save()


def test_under_another_usearch_the_index_is_built_again(path, monkeypatch):
    model = fitted("hnsw")[0]
    model.save(path)
    monkeypatch.setattr(hnsw, "_layout_is_known", lambda: False)
    for loaded in (dclk.load_model(path), reloaded(model, path)):
        assert loaded.predict_proba(X) == pytest.approx(model.predict_proba(X), abs=1e-5)


def test_predicting_needs_no_parser_and_no_sdd(tmp_path):
    for variant in ("default", "head", "rbf", "idec", "scan"):
        fitted(variant)[0].save(tmp_path / variant)
    code = (
        "import sys; sys.modules.update(lark=None, pysdd=None, ortools=None)\n"
        "import dclk, os\n"
        "print([len(dclk.load_model(name).predict([[0] * 6])) for name in os.listdir()])"
    )
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True)
    assert done.stdout.strip() == b"[1, 1, 1, 1, 1]", done.stderr
