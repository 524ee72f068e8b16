"""Faults that users of other tools have reported, met from a file with the default settings.

The wide sparse matrix is in test_default.py. Partial labels, and one pair of each kind through each
reader, are in test_importing.py.
"""

from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.datasets import make_blobs

import dclk
from dclk import simulate
from dclk.metrics import accuracy
from helpers import loss_and_gradient

X, CLASSES = make_blobs(90, 2, centers=[[0, 0], [9, 0], [0, 9]], random_state=0)


@pytest.fixture
def fit(dclkc):
    """Gives the labels, or None, and the errors and warnings."""

    def run(data, lines=(), flags="--clusters 3"):
        np.savetxt("data.csv", data, delimiter=",")
        Path("rules.dclk").write_text("\n".join(lines))
        status, _, errors = dclkc(f"fit data.csv rules.dclk -o labels.csv {flags}")
        return None if status else labels_in("labels.csv"), errors

    return run


def labels_in(path):
    return np.loadtxt(path, int, delimiter=",", skiprows=1, usecols=1, ndmin=1)


@pytest.mark.parametrize("seed", [0, 7])
def test_three_points_on_a_line(fit, seed):
    lines = ["Apart(0,2)", "Apart(1,2)"]
    (first, second, middle), _ = fit([0, 10, 5], lines, f"--clusters 2 --seed {seed}")
    assert first == second != middle


def test_three_contradictory_lines_among_a_thousand(fit, dclkc):
    must, cannot = simulate.pair_arrays(CLASSES[3:], 1000, random_state=0)
    lines = [f"Together({a},{b})" for a, b in must + 3] + [f"Apart({a},{b})" for a, b in cannot + 3]
    for place, line in [(9, "Together(0,1)"), (499, "Together(1,2)"), (899, "Apart(0,2)")]:
        lines.insert(place, line)
    labels, errors = fit(X, lines, "--clusters 3 --n-steps 20")
    assert (len(lines), len(labels), "cannot all hold" in errors) == (1003, 90, True)
    status, output, _ = dclkc("check rules.dclk --clusters 3")
    named = [line.split(":")[0] for line in output.splitlines()[1:]]
    assert (status, named) == (1, ["  line 10", "  line 500", "  line 900"])


def test_three_points_apart_need_three_clusters(dclkc):
    Path("rules.dclk").write_text("Apart(0,1)\nApart(1,2)\nApart(0,2)")
    assert "these 3 hard statements" in dclkc("check rules.dclk --clusters 2")[1]
    assert dclkc("check rules.dclk --clusters 3")[0] == 0


def test_fewer_rows_than_clusters(fit):
    assert "2 rows, too few for 3 clusters" in fit(X[:2])[1]


def test_rows_counted_from_one(fit):
    _, errors = fit(X[:4], ["Together(1,4)"])
    assert errors.startswith("rules.dclk:1:12: error:")
    assert "rows count from 0" in errors


def test_must_links_alone(fit):
    lines = [f"Together({a}, {b})" for a, b in simulate.pair_arrays(CLASSES, 60, random_state=0)[0]]
    assert accuracy(CLASSES, fit(X, lines)[0]) == 1


def test_very_unequal_blobs(fit):
    rows, classes = make_blobs([900, 80, 20], centers=[[0, 0], [8, 0], [0, 8]], random_state=1)
    lines = simulate.pair_lines(classes, 100, np.random.default_rng(1))
    assert accuracy(classes, fit(rows, lines)[0]) > 0.995


def test_fifteen_rows_and_the_same_seed_twice(fit):
    labels, _ = fit(X[:15])
    written = Path("labels.csv").read_bytes()
    Path("labels.csv").unlink()
    fit(X[:15])
    assert (len(labels), Path("labels.csv").read_bytes()) == (15, written)


def test_a_constant_column_and_a_huge_one(fit):
    plain, _ = fit(X)
    odd, _ = fit(np.c_[np.full(90, 7.0), X * [1, 1e6]])
    assert accuracy(plain, odd) == 1
    assert "nan" not in Path("labels.csv").read_text()


def test_a_one_hot_assignment_that_violates_a_statement():
    expert = dclk.ExpertLoss(dclk.compile("Together(0, 1)", 2))
    loss, gradient = loss_and_gradient(expert, torch.eye(2))
    assert 50 < loss < torch.inf
    assert gradient.isfinite().all()
    assert gradient.any()


def test_a_model_with_size_bounds_predicts_one_row(fit, dclkc):
    labels, _ = fit(X, ["size(28..32) all"], "--clusters 3 --n-steps 40 --model m")
    for name in ("rules.dclk", "labels.csv", "data.csv"):
        Path(name).unlink()
    np.savetxt("one.csv", X[5:6], delimiter=",")
    assert dclkc("predict m one.csv -o one-label.csv")[0] == 0
    assert labels_in("one-label.csv").tolist() == [labels[5]]


def test_sixty_overlapping_clusters(fit):
    rows, classes = make_blobs(600, 32, centers=60, cluster_std=7, random_state=0)
    labels, errors = fit(rows, flags="--clusters 60 --n-init 1 --n-steps 60")
    assert (len(set(labels)), errors) == (60, "")
    assert accuracy(classes, labels) > 0.8  # 0.76 with the weights that suit ten clusters
