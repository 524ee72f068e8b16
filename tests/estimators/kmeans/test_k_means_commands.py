"""`ConstrainedKMeans` on the command line, in a stored file, and under review."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

import dclk
from helpers import STORED

PLACES = np.random.default_rng(0).uniform([45, 4], [46, 5], (60, 2)).round(4)
VISITS = pd.DataFrame(
    {
        "stop": [f"s{row}" for row in range(60)],
        "lat": PLACES[:, 0],
        "lon": PLACES[:, 1],
        "visits": np.arange(60) % 5 / 2,
    }
)
FIT = "fit stops.csv rules.dclk --id-column stop -o labels.csv --quiet"


@pytest.fixture
def stops(dclkc):
    VISITS.to_csv("stops.csv", index=False, sep=";", decimal=",")
    Path("rules.dclk").write_text("clusters 4\nsize(15..15) all")


@pytest.mark.usefixtures("stops")
@pytest.mark.parametrize(("method", "centers"), [("kmeans", "mean"), ("kmedoids", "medoid")])
def test_the_commands_give_what_python_does(dclkc, method, centers):
    flags = f"--method {method} --metric haversine --max-radius 45 --weight-column visits"
    status, output, _ = dclkc(f"{FIT} {flags} --model m.dclkm --report r.html --json")
    expected = dclk.ConstrainedKMeans(
        metric="haversine", centers=centers, max_radius=45, random_state=0
    )
    expected.fit(PLACES, sample_weight=VISITS["visits"], constraints="rules.dclk")
    facts = json.loads(output)
    assert (status, facts["warnings"], facts["sizes"]) == (0, [], [15] * 4)
    assert facts["inertia"] == pytest.approx(expected.inertia_)
    assert "ConstrainedKMeans" in Path("r.html").read_text("utf-8")

    assert dclkc("predict m.dclkm stops.csv -o new.csv")[0] == 0
    assert pd.read_csv("new.csv")["cluster"].tolist() == expected.predict(PLACES).tolist()
    assert dclkc("suggest m.dclkm stops.csv -o questions.csv")[0] == 0


@pytest.mark.usefixtures("stops")
@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("--max-radius 3", 2, "--max-radius needs --method kmeans or kmedoids"),
        ("--weight-column visits", 2, "--weight-column needs --method kmeans"),
        ("--method kmeans --no-enforce", 2, "--no-enforce needs --method default"),
        ("--method kmeans --metric taxi", 1, "metric must be"),
        ("--method kmeans --metric haversine", 1, "has 3 columns"),
        ("--method kmeans --weight-column visit", 1, "'visits'"),
    ],
)
def test_a_wrong_flag_is_refused(dclkc, flags, status, message):
    found, _, errors = dclkc(f"{FIT} {flags}")
    assert (found, message in errors, Path("labels.csv").exists()) == (status, True, False)


@pytest.mark.usefixtures("stops")
@pytest.mark.parametrize("cell", ["", "lots", "-1"])
def test_a_cell_that_is_no_weight_is_named(dclkc, cell):
    VISITS.assign(visits=["1", cell] * 30).to_csv("stops.csv", index=False)
    status, _, errors = dclkc(f"{FIT} --method kmeans --weight-column visits")
    assert (status, f"column 'visits' holds {cell!r} at row 1" in errors) == (1, True)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_fit_on_distances_has_a_report_and_questions(form, tmp_path):
    distances = form(cdist(PLACES, PLACES))
    model = dclk.ConstrainedKMeans(3, metric="precomputed", centers="medoid", random_state=0)
    model.fit(distances, cannot_link=[(0, 1)]).report(distances, tmp_path / "r.html")
    assert "precomputed" in (tmp_path / "r.html").read_text("utf-8")
    assert len(model.suggest(distances, 5).pairs) == 5


def test_a_stored_model_predicts_as_it_did():
    model = dclk.load_model(STORED / "version2-kmeans.dclkm")
    assert (model.metric, model.centers, model.max_radius) == ("haversine", "medoid", 500)
    assert model.labels_.tolist() == [0, 0, 0, 1, 1, 1]
    assert model.cluster_centers_.tolist() == [[0, 1], [0, 11]]
    assert model.exemplars_.tolist() == [1, 4]
    degree = 111.19508
    assert model.inertia_ == pytest.approx(4 * degree)
    np.testing.assert_allclose(model.transform([[0, 3]]), [[2 * degree, 8 * degree]], rtol=1e-6)
    assert model.predict([[1, 5], [1, 7]]).tolist() == [0, 1]
