"""`ConstrainedClustering` through a model file, under each metric and with each kind of rule."""

from contextlib import nullcontext

import numpy as np
import pytest

import dclk
from dclk.model_file.format_version import KIND, VERSION
from dclk_runtime import container
from helpers import chosen_method, quick, refusal, teaching
from metric_cases import CASES, CLASSES, PAIRS
from model_variants import fitted


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.dclkm"


def results(model, rows):
    return {
        "labels": model.predict(rows),
        "probabilities": model.predict_proba(rows),
        "distances": model.transform(rows),
        "outlier scores": model._outlier_scores(model._new_rows(rows)),
        "score": model.score(rows),
        "fitted outlier scores": model.outlier_scores_,
        "centres": model.cluster_centers_,
        "exemplars": model.exemplars_,
        "candidates": model.candidates_,
    }


@pytest.mark.parametrize("rule", ["memberships", "head"])
@pytest.mark.parametrize("name", CASES)
def test_a_loaded_model_gives_what_the_saved_one_did(name, rule, path):
    case = CASES[name]
    with teaching() if rule == "head" else nullcontext():
        model = quick("default", metric=case.metric, outliers=True).fit(case.X, **PAIRS)
    assert (chosen_method(model) == "head") == (rule == "head")
    assert dclk.metrics.accuracy(CLASSES, model.labels_) == 1
    model.save(path)
    first = path.read_bytes()
    loaded = dclk.load_model(path)
    for rows in (case.X, case.new):
        np.testing.assert_equal(results(loaded, rows), results(model, rows))
    assert loaded.predict(case.new).tolist() == [*model.labels_[[0, 20, 40]], -1]
    loaded.save(path)
    assert path.read_bytes() == first


@pytest.mark.parametrize(
    ("variant", "place", "value"),
    [
        ("default", "outlier scale.width", 0),
        ("default", "plain", 7),
        ("default", "projection.metric", "manhattan"),
        ("default", "graph.neighbours", 61),
        ("cosine", "projection.unit", -1.0),
        ("precomputed", "projection.unit", 0),
    ],
)
def test_a_bad_setting_is_named(variant, place, value, path):
    fitted(variant)[0].save(path)
    with container.read(path, KIND, VERSION) as (header, tensors):
        *owners, key = f"fitted.{place}".split(".")
    part = header
    for owner in owners:
        part = part[owner]
    assert key in part
    part[key] = value
    container.write(path, KIND, VERSION, header, tensors)
    report = refusal(dclk.load_model, path)
    assert f"{path} is damaged" in report
    assert key in report


@pytest.mark.parametrize("variant", ["default", "head", "haversine", "precomputed"])
def test_no_tensor_of_the_fitted_rule_may_be_missing_or_longer(variant, path):
    fitted(variant)[0].save(path)
    with container.read(path, KIND, VERSION) as (header, tensors):
        names = [name for name in tensors if name.startswith("fitted.")]
    assert len(names) > 10
    for name in names:
        tensor = np.atleast_1d(tensors[name])
        others = {key: value for key, value in tensors.items() if key != name}
        longer = np.concatenate([tensor, np.ones((1, *tensor.shape[1:]), tensor.dtype)])
        if name.endswith("crowds"):  # there may be any number, but only of the graph's nodes
            longer[-1] = 60
        for damaged in (others, others | {name: longer}):
            container.write(path, KIND, VERSION, header, damaged)
            assert f"{path} is damaged" in refusal(dclk.load_model, path), name


def test_a_new_metric_takes_effect_only_with_the_next_fit(path):
    case = CASES["haversine"]
    model = quick("default", metric="haversine").fit(case.X)
    expected = results(model, case.new)
    model.set_params(metric="precomputed").save(path)
    np.testing.assert_equal(results(dclk.load_model(path), case.new), expected)
