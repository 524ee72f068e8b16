"""Model files of earlier releases, beside what those models gave before they were saved."""

import json

import numpy as np
import pyarrow
import pytest
from torch import nn

import dclk
from helpers import STORED, chosen_method, refusal

EXPECTED = json.loads((STORED / "version1-models.json").read_text("utf-8"))


@pytest.mark.parametrize("name", EXPECTED["models"])
def test_version_1_models_predict_as_they_did(name):
    expected, given = EXPECTED["models"][name], {}
    if name == "own":
        layers = nn.Linear(6, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Linear(8, 4)
        given["backbone"] = nn.Sequential(*layers)
    model = dclk.load_model(STORED / f"version1-{name}.dclkm", **given)
    assert type(model) is getattr(dclk, expected["class"])
    assert (model.labels_.tolist(), len(model.history_)) == (
        expected["labels"],
        expected["history"],
    )
    read = pyarrow.table if expected["input"] == "table" else np.array
    rows = read(EXPECTED["inputs"][expected["input"]])
    np.testing.assert_allclose(model.predict_proba(rows), expected["probabilities"], atol=2e-4)
    if "codes" in expected:
        np.testing.assert_allclose(model.transform(rows), expected["codes"], atol=2e-4)


def test_a_version_1_model_keeps_its_table_and_its_constraints():
    model = dclk.load_model(STORED / "version1-default.dclkm")
    assert (model.n_steps, model.n_clusters_, model.ids_[39]) == (12, 3, "é039")
    assert isinstance(model.random_state, np.random.RandomState)
    assert model.layout_.id_column == "sku"
    assert model.feature_names_in_[:3].tolist() == ["größe", "kind=jam", "kind=oil"]
    hunch = model.circuits_.statement(1)
    assert (hunch.name, hunch.file, hunch.line, hunch.points) == ("hunch", "rules.dclk", 2, (1, 2))
    assert model.circuits_.satisfied(model.decoding_.labels)[[0, 2]].all()
    assert sum(candidate["chosen"] for candidate in model.candidates_) == 1
    assert (model.decoding_.overruled, model.decoding_.wrong_share) == ([], 0)


def test_a_version_2_model_keeps_what_was_overruled():
    model = dclk.load_model(STORED / "version2-linear.dclkm")
    assert model.circuits_.describe(model.decoding_.overruled) == "  statement 2: Apart(0, 2)"
    assert model.decoding_.wrong_share == pytest.approx(2 / 14)
    assert model.labels_.tolist() == [0, 0, 0, 1, 1, 1]
    assert model.predict([[0.5, 0.5], [9.5, 9.5]]).tolist() == [0, 1]


def test_a_version_1_default_model_has_no_centres_and_can_be_saved_again(tmp_path):
    model = dclk.load_model(STORED / "version1-cells.dclkm")
    rows = np.array(EXPECTED["inputs"][EXPECTED["models"]["cells"]["input"]])
    assert (model.cluster_centers_, model.exemplars_, model.outlier_scores_) == (None, None, None)
    assert "holds no centres\nhelp: fit it again" in refusal(model.transform, rows)
    model.save(tmp_path / "again.dclkm")
    again = dclk.load_model(tmp_path / "again.dclkm")
    np.testing.assert_array_equal(again.predict_proba(rows), model.predict_proba(rows))


@pytest.mark.parametrize("rule", ["memberships", "head"])
def test_version_2_default_models_predict_as_they_did(rule):
    stored = json.loads((STORED / "version2-default.json").read_text("utf-8"))
    rows = stored["rows"]
    expected = stored["models"][rule]
    model = dclk.load_model(STORED / f"version2-{rule}.dclkm")
    assert (chosen_method(model) == "head") == (rule == "head")
    assert [record["k"] for record in model.k_evidence_] == [2, 3, 4]
    assert model.predict(rows).tolist() == expected["labels"]
    assert model.exemplars_.tolist() == expected["exemplars"]
    np.testing.assert_allclose(model.predict_proba(rows), expected["probabilities"], atol=2e-4)
    np.testing.assert_allclose(model.transform(rows), expected["distances"], atol=2e-4)
    np.testing.assert_allclose(model.cluster_centers_, expected["centres"], atol=2e-4)


def test_a_version_3_model_keeps_its_edits_its_changes_and_its_rules():
    model = dclk.load_model(STORED / "version3-edits.dclkm")
    moved = {"row": 6, "before": 0, "after": 1, "reason": "moved by edits.dclk:9", "id": "t-6"}
    assert model.changes_.to_pylist() == [moved]
    edits = dclk.Edits(model)
    assert repr(edits) == "<Edits: 1 move, 1 lock>"
    data = STORED / "version3-edits.csv"
    assert edits.refit(data).inertia_ == pytest.approx(4092.886)  # with its sample weights
    reasons = edits.move("t-3", "far").refit(data).changes_["reason"].to_pylist()
    assert "to keep total(..14) load" in reasons
