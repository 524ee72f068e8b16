"""`dclkc`, as a person runs it."""

import csv
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import make_blobs

import dclk
from dclk.cli import method_options
from dclk.metrics import accuracy

X, CLASSES = make_blobs(60, 3, centers=3, random_state=1)
QUICK = "--method idec --hidden-dims 32 --pretrain-epochs 30 --max-epochs 5"


@pytest.fixture(autouse=True)
def files(dclkc):
    Path("rules.dclk").write_text(
        "clusters 3\nApart(0, 1)\nApart(2, 3)\nodd: Triplet(4, 5, 6) weight 2\n"
    )
    np.save("data.npy", X)


def rows(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def test_compile_and_inspect(dclkc):
    status, output, errors = dclkc("compile rules.dclk --clusters 10")
    assert (status, errors) == (0, "")
    assert output.startswith("rules.dclkc: 3 statements in 2 shapes, 10 clusters\n")
    assert re.search(r"2 +2 +34 +34 +SDD, cluster by cluster +Apart\(a, b\)", output)
    assert dclkc("inspect rules.dclkc") == (0, output, "")

    status, output, _ = dclkc(
        "inspect rules.dclkc --line 4 --sdd a.sdd --vtree a.vtree --dot a.dot"
    )
    assert status == 0
    assert re.search(r"name +odd\n.*rows +a=4, b=6, c=5\n", output, re.DOTALL)
    assert "\nsdd " in Path("a.sdd").read_text()
    assert "\nvtree 53" in Path("a.vtree").read_text()
    assert "digraph" in Path("a.dot").read_text()


def test_a_failed_compile_leaves_the_earlier_output(dclkc):
    dclkc("compile rules.dclk -o out.dclkc")
    earlier = Path("out.dclkc").read_bytes()
    Path("rules.dclk").write_text("clusters 3\nApart(0, 1) -> Apart(1, 2)\nTogther(1, 2)")
    status, output, errors = dclkc("compile rules.dclk -o out.dclkc")
    assert (status, output) == (1, "")
    assert re.findall(r"^rules.dclk:(\d+:\d+): error", errors, re.MULTILINE) == ["2:13", "3:1"]
    assert Path("out.dclkc").read_bytes() == earlier


def test_the_default_output_never_replaces_the_source(dclkc):
    Path("rules.dclkc").symlink_to("rules.dclk")
    assert "it is also an input" in dclkc("compile rules.dclk")[2]
    assert Path("rules.dclk").read_text().startswith("clusters")


@pytest.mark.skipif(sys.platform != "linux", reason="uses /dev/stdout and /dev/full")
def test_odd_standard_outputs(dclkc):
    command = [sys.executable, "-m", "dclk", "compile", "rules.dclk"]
    piped = subprocess.run([*command, "-o", "/dev/stdout"], check=True, capture_output=True)
    with Path("/dev/full").open("w") as full:
        failed = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert piped.stdout == Path("rules.dclkc").read_bytes()
    assert (failed.returncode, failed.stderr.count("\n")) == (1, 1)
    assert "No space left" in failed.stderr


def test_a_warning_goes_to_standard_error(dclkc):
    status, _, errors = dclkc("compile rules.dclk --clusters 2 --points 7")
    assert (status, errors) == (0, "")
    Path("rules.dclk").write_text("Together(1, 1)")
    status, _, errors = dclkc("compile rules.dclk --clusters 2")
    assert status == 0
    assert errors.startswith("rules.dclk:1:1: warning: this statement always holds")


def test_fit_from_source_and_from_circuits(dclkc):
    status, output, _ = dclkc(f"fit data.npy rules.dclk -o a.csv --save-autoencoder ae {QUICK}")
    assert status == 0
    header, *body = rows("a.csv")
    assert header == ["row", "cluster", "probability"]
    assert [int(row[0]) for row in body] == list(range(60))
    assert all(1 / 3 <= float(row[2]) <= 1 for row in body)
    labels = [int(row[1]) for row in body]
    assert accuracy(CLASSES, labels) > 0.9
    violated = (~dclk.compile_file("rules.dclk").satisfied(labels)).sum()
    assert f"violated: {violated} of 3 statements" in output

    dclkc("compile rules.dclk")
    assert (
        dclkc("fit data.npy rules.dclkc -o b.csv --method idec --autoencoder ae --max-epochs 5")[0]
        == 0
    )
    assert rows("b.csv") == rows("a.csv")


@pytest.mark.parametrize(
    ("flags", "model"),
    [
        ("--n-steps 20", dclk.ConstrainedClustering(n_steps=20)),
        ("--method scan --max-epochs 20", dclk.SCANLK(max_epochs=20)),
        ("--method discriminative --kernel rbf", dclk.DiscriminativeClustering(kernel="rbf")),
    ],
)
def test_fit_runs_the_estimator_that_the_method_names(dclkc, flags, model):
    assert dclkc(f"fit data.npy rules.dclk -o a.csv --seed 4 {flags}")[0] == 0
    model.set_params(random_state=4).fit(X, constraints="rules.dclk")
    written = np.array(rows("a.csv")[1:], float)
    np.testing.assert_array_equal(written[:, 1], model.labels_)
    np.testing.assert_allclose(written[:, 2], model.probabilities_, rtol=1e-5)


def test_fit_enforces_where_it_is_asked_to(dclkc):
    a, b = np.flatnonzero(CLASSES == 0)[:2]
    Path("rules.dclk").write_text(f"clusters 3\nApart({a}, {b}) weight 1e-6")
    for flags, enforced in [
        ("--n-steps 12", True),
        ("--n-steps 12 --no-enforce", False),
        (QUICK, False),
        (f"{QUICK} --enforce", True),
    ]:
        status, output, _ = dclkc(f"fit data.npy rules.dclk -o a.csv {flags}")
        assert status == 0
        assert ("enforced: the labels are the most probable" in output) == enforced
        assert f"violated: {1 - enforced} of 1 statement" in output
        assert (rows("a.csv")[a + 1][1] != rows("a.csv")[b + 1][1]) == enforced


def test_joint_groups_are_counted(dclkc):
    clique = "".join(f"Apart({a}, {b})\n" for a in range(10, 16) for b in range(10, a))
    chain, loop = "Apart(0, 1)\nApart(1, 2)\n", "Together(5, 6)\nApart(5, 6)\n"
    Path("rules.dclk").write_text(f"clusters 10\n{chain}{loop}{clique}")
    words = "1 group of 2 statements scored jointly; left in product form: 1 too wide, 1 contra"
    status, output, errors = dclkc("compile rules.dclk --joint")
    assert (status, words in output, "line 5: Apart(5, 6)" in errors) == (0, True, True)
    assert dclkc("inspect rules.dclkc")[1] == output
    assert words in dclkc("fit data.npy rules.dclk --joint --n-steps 5 -o a.csv")[1]
    status, output, _ = dclkc("compile rules.dclk")
    assert (status, "jointly" in output) == (0, False)


def test_inspect_names_each_form(dclkc):
    Path("rules.dclk").write_text("span(2) all\nnot span(2) all\nsize(30) all")
    output = dclkc("compile rules.dclk --clusters 3 --points 60")[1]
    for line, form in enumerate(["closed form", "dynamic program", "Poisson-binomial"], 1):
        assert form in output
        assert form in dclkc(f"inspect rules.dclkc --line {line}")[1]
        assert "has no SDD" in dclkc(f"inspect rules.dclkc --line {line} --dot a.dot")[2]


def test_each_flag_names_the_methods_that_have_its_parameter():
    for name, (_, _, takers, _) in method_options._SETTINGS.items():
        having = [
            m for m, kind in method_options._METHODS.items() if hasattr(getattr(dclk, kind)(), name)
        ]
        assert takers.split() == having


def test_fit_on_sparse_data_and_on_images(dclkc):
    sparse.save_npz("sparse.npz", sparse.csr_array(X))
    assert dclkc("fit sparse.npz --clusters 3 --n-steps 20 -o a.csv")[0] == 0
    assert accuracy(CLASSES, [row[1] for row in rows("a.csv")[1:]]) == 1
    np.save("images.npy", np.random.default_rng(0).integers(256, size=(12, 8, 8, 3), dtype="u1"))
    flags = "--method scan --backbone-width 2 --pretrain-epochs 1 --max-epochs 1"
    status, _, _ = dclkc(f"fit images.npy --clusters 1 {flags} -o a.csv")
    assert (status, len(rows("a.csv"))) == (0, 13)


def test_rows_are_matched_by_id(dclkc):
    ids = [f"{row:03}" for row in range(60)]
    lines = [f"{name},{x},{y},{z},text" for name, (x, y, z) in zip(ids, X, strict=True)]
    Path("table.csv").write_text("\n".join(["id,x,y,z,note", *lines]))
    Path("ids.txt").write_text("\n".join(reversed(ids)))
    Path("rules.dclk").write_text(
        "".join(f'In("{ids[np.argmax(c == CLASSES)]}", {c})\n' for c in range(3))
    )
    assert dclkc("compile rules.dclk --clusters 3 --ids table.csv --id-column id")[0] == 0
    assert list(dclk.load("rules.dclkc").ids) == ids
    assert dclkc("compile rules.dclk --clusters 3 --ids ids.txt")[0] == 0
    assert (
        dclkc(f"fit table.csv rules.dclkc -o a.csv --id-column id --ignore-columns note {QUICK}")[0]
        == 0
    )
    assert [row[:2] for row in rows("a.csv")] == [
        ["id", "cluster"],
        *map(list, zip(ids, map(str, CLASSES), strict=True)),
    ]


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("", 2, "COMMAND"),
        ("compile", 2, "RULES.dclk"),
        ("compile missing.dclk", 1, "cannot read missing.dclk: No such file"),
        ("compile rules.dclk -o rules.dclk", 1, "it is also an input"),
        ("compile rules.dclk -o nowhere/a.dclkc", 1, "its folder does not exist"),
        ("compile rules.dclk --clusters 0", 1, "from 1 to 10,000"),
        ("compile rules.dclk --points 6", 1, "rules.dclk:4:20: error: point 6 is out of range"),
        ("inspect rules.dclk", 1, "looks like source"),
        ("inspect rules.dclkc --statement 3", 1, "no statement 3 among 3"),
        ("inspect rules.dclkc --line 1", 1, "starts on line 1"),
        ("inspect rules.dclkc --dot a.dot", 2, "say which statement"),
        ("fit data.npy -o a.csv --method idec", 2, "--clusters"),
        ("fit data.npy --clusters 3 --joint -o a.csv", 2, "--joint needs RULES"),
        ("fit data.npy --clusters 3 -o data.npy", 1, "it is also an input"),
        ("fit data.npy --clusters 3 -o .", 1, "give the name of a file"),
        ("fit data.npy --clusters 61 -o a.csv", 1, "60 rows, too few for 61"),
        ("fit data.npy --clusters 3 --seed -1 -o a.csv", 1, "Seed must be between"),
        ("fit data.npy rules.dclkc --clusters 4 -o a.csv", 1, "compiled for 3"),
        ("fit data.npy declared.dclk -o a.csv", 1, "declares 70 points, but the data has 60"),
        ("fit data.npy rules.dclk --method idec --autoencoder rules.dclkc -o a.csv", 1, "circuit"),
        ("fit data.npy rules.dclk --max-epochs 3 -o a.csv", 2, "needs --method idec or scan"),
        ("fit data.npy rules.dclk --save-autoencoder ae -o a.csv", 2, "needs --method idec"),
        ("fit data.npy rules.dclk --preset paper -o a.csv", 2, "--preset paper needs --method"),
        ("fit data.npy rules.dclk --method discriminative --kernel poly -o a.csv", 1, "'rbf'"),
    ],
)
def test_mistakes(dclkc, line, status, words):
    if "rules.dclkc" in line:
        dclkc("compile rules.dclk")
    Path("declared.dclk").write_text("clusters 3\npoints 70")
    found, _, errors = dclkc(line)
    assert found == status
    assert words in errors
    assert not Path("a.csv").exists()


def test_the_command_is_installed():
    command = [Path(sys.executable).with_name("dclkc"), "--version"]
    assert subprocess.check_output(command, text=True) == f"dclkc {dclk.__version__}\n"
