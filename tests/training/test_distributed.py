"""Training under torchrun. One pair of gloo processes on loopback, two_ranks.py, serves all."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import torch
from filelock import FileLock
from sklearn.datasets import make_blobs

import dclk
from dclk.metrics import accuracy
from dclk.training.fingerprint import Task, among_ranks
from helpers import quick, refusal

X, CLASSES = make_blobs(91, 4, centers=3, random_state=1)
RULES = """
Together(0, 1)\nApart(1, 2)\nApart(3, 4) weight 2\nApart(5, 6) confidence 0.9\nIn(7, 1)
Triplet(8, 9, 10)\nTogether(11, 12)\nsize(2) {13..17}
size(10..20) all in 0\nTogether({40..90}) confidence 0.99\nIn({20..60}, {0, 1}) confidence 0.99
total(..70) load\nshare(10%..) {where load == 0} in 1\nApart({18..39}, {41..90}) confidence 0.99
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """All of xdist's workers have the same one, since each may take some of these tests."""
    own = tmp_path_factory.getbasetemp()
    shared = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "ranks"
    shared.mkdir(exist_ok=True)
    return shared


@pytest.fixture(scope="module")
def ranks(folder):
    with FileLock(folder / "lock"):
        if not (folder / "done").exists():
            launch(folder)
            (folder / "done").touch()
    return [torch.load(folder / f"seen{rank}", weights_only=False) for rank in range(2)]


def launch(folder):
    np.save(folder / "X.npy", X)
    loads = pa.table({"load": np.arange(len(X)) % 5})
    dclk.compile(RULES, 3, joint=True, data=loads).save(folder / "rules.dclkc")
    loopback = {"linux": "lo", "darwin": "lo0"}.get(sys.platform)
    options = "--nproc-per-node 2 --rdzv-backend c10d --rdzv-endpoint 127.0.0.1:0"
    launcher = [sys.executable, "-m", "torch.distributed.run", *options.split()]
    script = Path(__file__).with_name("two_ranks.py")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}  # where helpers.py is
    if loopback:
        environment["GLOO_SOCKET_IFNAME"] = loopback
    with subprocess.Popen(
        [*launcher, "--local-addr", "127.0.0.1", script, folder],
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as torchrun:
        try:
            output = torchrun.communicate(timeout=900)[0]
        finally:
            torchrun.terminate()  # unlike a kill, this lets it end its workers
    assert torchrun.returncode == 0, output


@pytest.mark.parametrize(
    "case",
    [
        *("idec", "idec, one row a step", "idec, mapped"),
        *("scan", "scan, one statement", "scan, mapped"),
        *("one image", "own loop"),
    ],
)
def test_every_steps_gradients_are_those_of_one_process(ranks, case):
    (shared, alone), (other, _) = (seen["gradients"][case] for seen in ranks)
    assert len(shared) == len(alone) >= 2
    torch.testing.assert_close(shared, other, rtol=0, atol=0)
    for found, expected in zip(shared, alone, strict=True):
        largest = max(float(each.abs().max()) for each in expected if each is not None)
        torch.testing.assert_close(found, expected, rtol=0, atol=1e-4 * largest)


@pytest.mark.parametrize("case", ["idec", "idec, warm", "scan", "scan, warm", "images"])
def test_all_ranks_end_with_the_same_labels_history_and_model(ranks, case):
    np.testing.assert_equal(*(seen["fits"][case] for seen in ranks))


@pytest.mark.parametrize("name", ["idec", "scan"])
def test_a_shared_fit_learns_and_stops_early(ranks, name):
    labels, _, history, _ = ranks[1]["fits"][name]
    assert accuracy(CLASSES, labels) == 1
    assert len(history) < 100
    assert ranks[1]["fits"][f"{name}, warm"][0][0] == 2


@pytest.mark.parametrize("name", ["idec", "scan"])
def test_all_ranks_keep_the_numbers_of_init(ranks, name):
    for seen in ranks:
        np.testing.assert_array_equal(seen["fits"][f"{name}, init"][0], (CLASSES + 1) % 3)


@pytest.mark.parametrize("name", ["idec", "scan"])
def test_all_ranks_resume_exactly_from_the_first_ones_file(ranks, name):
    for rank, seen in enumerate(ranks):
        unbroken, resumed, had_file = seen["resumed"][name]
        np.testing.assert_equal(resumed, unbroken)
        assert len(had_file) >= 2
        assert set(had_file) == {rank == 0}


@pytest.mark.parametrize("name", ["idec", "scan"])
def test_no_rank_waits_for_its_device_within_a_pass(ranks, name):
    for seen in ranks:
        steps, (record,), (on_the_cpu,) = seen["device"][name]
        assert len(steps) >= 4
        assert not any(steps)
        assert record == pytest.approx(on_the_cpu, rel=1e-2)


def test_a_rank_passes_only_its_share_through_the_network(ranks):
    """A probe of two rows, the codes, the logits, a step with neighbours, and the logits."""
    assert [seen["rows"] for seen in ranks] == [[2, 45, 45, 91, 45], [2, 46, 46, 91, 46]]


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("data", "the data's shape: (46, 4) on rank 0, but (45, 4) on rank 1"),
        ("values", "the ranks differ in the data's checksum"),
        ("constraints", "the ranks differ in the statements' checksum"),
        ("settings", "max_epochs: 1 on rank 0, but 2 on rank 1"),
        ("init", "the ranks differ in init's checksum"),
        ("checkpoint", "X.npy exists, and is no checkpoint"),
        ("NaN", "the data holds NaN at row 0, column 0"),
        ("divergence", "SCAN training diverged"),
    ],
)
def test_a_fault_on_one_rank_is_raised_on_all(ranks, case, words):
    assert all(words in seen["refusals"][case] for seen in ranks)


@pytest.mark.parametrize("method", ["default", "scan"])
def test_only_the_first_rank_writes_and_reports(ranks, folder, method):
    assert ranks[0][method][0] == 0
    assert "91 rows in 3 clusters" in ranks[0][method][1]
    assert ranks[1][method] == (0, "", "")
    assert [path.name for path in folder.glob(f"{method}*")] == [f"{method}0.csv"]


def test_only_the_first_rank_shows_progress(ranks):
    assert ("%|" in ranks[0]["progress"], ranks[1]["progress"]) == (True, "")


def test_the_default_estimator_starts_no_process_group(ranks):
    assert not any(seen["connected by the default"] for seen in ranks)


def test_the_example_learns_its_pairs(ranks):
    assert int(ranks[0]["example"].split()[0]) >= 95
    assert not ranks[1]["example"]


def test_a_lone_process_refuses_to_be_distributed(monkeypatch):
    assert "start it with torchrun" in refusal(quick("idec", distributed=True).fit, X)
    assert "distributed must be True or False" in refusal(quick("scan", distributed=2).fit, X)
    for name in ("RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"):
        monkeypatch.setenv(name, "2")
    assert "RANK=2, but WORLD_SIZE=2" in refusal(quick("scan").fit, X)
    monkeypatch.setenv("RANK", "first")
    assert "RANK='first', not a whole number" in refusal(quick("scan").fit, X)


def test_ranks_compare_all_that_the_loss_depends_on():
    texts = ["Together(0, 1)", "Apart(0, 1)", "Apart(0, 1) confidence 0.6", "Apart(0, 1) weight 2"]
    variants = [dclk.compile(f"{text}\nApart(1, 2)", 3) for text in texts]
    variants.append(dclk.compile("Together(0, 1)\nApart(1, 2)", 3, joint=True))
    variants.append(dclk.compile("Apart(0, 1)\nTogether(1, 2)", 3))
    found = [among_ranks(dclk.IDECLK(3), Task(np.zeros((3, 2)), each, 3)) for each in variants]
    assert len(set(map(str, found))) == len(variants)
