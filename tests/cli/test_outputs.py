"""No command writes over a person's work, and a part that fails costs no finished fit."""

import json
import re
import tempfile
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import make_blobs

import dclk
from helpers import quick, refusal

X, _ = make_blobs(30, 2, centers=3, random_state=1)
FIT = "fit data.npy rules.dclk --n-init 1 --n-steps 12"
IDEC = "fit data.npy rules.dclk --method idec --hidden-dims 8 --pretrain-epochs 9 --max-epochs 1"
MINE = "# Asked of Ann in May.\nTogether(4, 5)\n"
WRITERS = [
    "import pairs.txt -o out",
    "compile rules.dclk -o out",
    "inspect rules.dclkc --line 2 --sdd out",
    "inspect rules.dclkc --line 2 --vtree out",
    "inspect rules.dclkc --line 2 --dot out",
    "predict m data.npy -o out",
    "suggest m data.npy -n 3 -o out",
    f"{FIT} -o out",
    f"{FIT} -o l.csv --model out",
    f"{FIT} -o l.csv --report out",
    f"{IDEC} -o l.csv --save-autoencoder out",
]


@pytest.fixture(scope="module")
def model():
    return quick("default").fit(X)


@pytest.fixture(autouse=True)
def files(dclkc, model, tmp_path, monkeypatch):
    np.save("data.npy", X)
    Path("rules.dclk").write_text("clusters 3\nApart(0, 1) confidence 0.9\n")
    Path("pairs.txt").write_text("ML 0 1\nCL 1 2\n")
    model.save("m")
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))


def assert_kept(dclkc, line, name):
    before = Path(name).read_bytes()
    status, _, errors = dclkc(line)
    assert (status, Path(name).read_bytes()) == (1, before)
    assert f"cannot write {name}: it is not " in errors
    assert "--force" in errors


@pytest.mark.parametrize("line", WRITERS)
def test_an_output_replaces_its_own_kind_and_no_other_file(dclkc, monkeypatch, line):
    if "rules.dclkc" in line:
        dclkc("compile rules.dclk")
    for content in (MINE.encode(), Path("data.npy").read_bytes()):
        Path("out").write_bytes(content)
        with monkeypatch.context() as patch:
            patch.setattr("dclk.estimators.base.Estimator.fit", None)
            assert_kept(dclkc, line, "out")
    assert dclkc(f"{line} --force")[0] == 0
    assert Path("out").read_bytes() != content
    assert dclkc(line)[0] == 0


def test_an_empty_file_is_written(dclkc):
    for name in ("l.csv", "l.csv.checkpoint", "m2"):
        Path(name).touch()
    assert dclkc(f"{FIT} -o l.csv --model m2")[0] == 0
    assert len(dclk.load_model("m2").labels_) == len(X)


def test_one_output_of_dclk_does_not_replace_another_kind(dclkc):
    assert_kept(dclkc, "compile rules.dclk -o m", "m")
    dclkc("suggest m data.npy -o q.csv")
    assert_kept(dclkc, "predict m data.npy -o q.csv", "q.csv")


def test_force_replaces_no_input_and_no_checkpoint(dclkc):
    assert "also an input" in dclkc("import pairs.txt -o pairs.txt --force")[2]
    Path("notes").write_text(MINE)
    assert_kept(dclkc, f"{FIT} -o l.csv --checkpoint notes", "notes")
    assert dclkc(f"{FIT} -o l.csv --checkpoint notes --force")[0] == 0
    quick("default").fit(X, checkpoint="c", checkpoint_every=0, keep_checkpoint=True)
    assert "checkpoint of another fit" in dclkc(f"{FIT} -o l.csv --checkpoint c --force")[2]


@pytest.mark.parametrize(
    ("line", "old", "new"),
    [
        ("import pairs.txt -o out", "line 2\n", "line 2\nApart(7, 8)\n"),
        ("import pairs.txt -o out", "Apart(1, 2)", "Apart(1, 3)"),
        ("import pairs.txt -o out", "Together(", "# Together("),
        ("import pairs.txt -o out", '"pairs.txt".', '"pairs.txt". Ann doubts these.'),
        ("suggest m data.npy -o out", ",\n", ",same\n"),
        ("suggest m data.npy -o out", ",\n", ",,ask Ann\n"),
        ("suggest m data.npy -o out", "answer\n", "answer\nAnn has the rest\n"),
        ("predict m data.npy -o out", "\n", ",checked\n"),
        ("predict m data.npy -o out", "\n", "\r\n"),  # a spreadsheet saved it
        ("predict m data.npy -o out", "\n3,", "\n3,not "),
    ],
)
def test_an_output_that_was_edited_is_kept(dclkc, line, old, new):
    dclkc(line)
    Path("out").write_bytes(Path("out").read_bytes().replace(old.encode(), new.encode()))
    assert_kept(dclkc, line, "out")


def test_predict_keeps_an_answered_sheet(dclkc):
    Path("q.csv").write_text("row_a,row_b,answer\n1,2,same\n")
    assert_kept(dclkc, "predict m data.npy -o q.csv", "q.csv")


def test_an_import_is_known_after_its_input_or_its_line_breaks_changed(dclkc):
    dclkc("import pairs.txt")
    Path("pairs.dclk").write_bytes(Path("pairs.dclk").read_bytes().replace(b"\n", b"\r\n"))
    Path("pairs.txt").write_text("ML 5 6\n")
    assert dclkc("import pairs.txt")[0] == 0
    assert "Together(5, 6)" in Path("pairs.dclk").read_text()
    Path("pairs.csv").write_text("ML 7 8\n")
    assert_kept(dclkc, "import pairs.csv", "pairs.dclk")


def test_outputs_with_odd_text_are_known_again(dclkc):
    ids = ['a "b"', "c,d", "e\nf", "=1", "Zoë", *map(str, range(25))]
    questions = quick("default").fit(X, ids=ids).suggest(X, 400)
    for _ in range(2):
        questions.save("q.csv", {'say, "so"': ids, "plain": ids})
    Path("q.csv").write_text("id_a,id_b,answer\nx,y,same\n")
    assert "force=True" in refusal(questions.save, "q.csv")
    questions.save("q.csv", force=True)
    quoted = ('"' + name.replace('"', '""') + '"' for name in ["the, id", *ids])
    Path("t.csv").write_text("".join(f"{name},x\n" for name in quoted), "utf-8")
    from dclk.cli.main import main

    line = ["predict", "m", "data.npy", "--ids", "t.csv", "--id-column", "the, id", "-o", "l.csv"]
    assert [main(line), main(line)] == [0, 0]


@pytest.mark.parametrize("name", ["digits.npy", "digits.dclk", "digits.dclkc", "report.html"])
def test_the_demo_keeps_a_folders_files(dclkc, monkeypatch, name):
    def stop(*_, **__):
        raise dclk.DclkError("the fit began")

    monkeypatch.setattr(dclk.ConstrainedClustering, "fit", stop)
    Path(name).write_text(MINE)
    assert_kept(dclkc, "demo --keep .", name)
    if name == "digits.dclk":
        assert "the fit began" in dclkc("demo --keep . --force")[2]
        assert "the fit began" in dclkc("demo --keep . --seed 1")[2]


def fail(*_, **__):
    raise ZeroDivisionError("a fault")


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("l.csv", "dclk.cli.labels_file.write_table"),
        ("m2", "dclk.IDECLK.save"),
        ("ae", "dclk.Autoencoder.save"),
        ("r.html", "dclk.review.report.page.write_report"),
    ],
)
def test_the_other_parts_are_written_and_a_resume_adds_the_last(dclkc, monkeypatch, name, target):
    names = ["l.csv", "m2", "ae", "r.html"]
    line = f"{IDEC} -o l.csv --model m2 --save-autoencoder ae --report r.html --checkpoint-every 0"
    with monkeypatch.context() as patch:
        patch.setattr(target, fail)
        status, output, errors = dclkc(line)
    assert [each for each in names if not Path(each).exists()] == [name]
    assert (status, "30 rows in" in output, name in output) == (1, True, False)
    assert re.search(f"error: {name} .* was not written: ZeroDivisionError: a fault\n", errors)
    assert "the same command with --resume" in errors
    monkeypatch.setattr("torch.optim.Adam.step", fail)
    assert dclkc(f"{line} --resume")[0] == 0
    assert (Path(name).exists(), Path("l.csv.checkpoint").exists()) == (True, False)


def test_what_a_short_fit_cannot_write_is_saved_elsewhere(dclkc, monkeypatch):
    real = dclk.ConstrainedClustering.fit

    def fit(*arguments, **keywords):
        Path("gone").rmdir()
        Path("l.csv").write_text(MINE)
        return real(*arguments, **keywords)

    Path("gone").mkdir()
    monkeypatch.setattr(dclk.ConstrainedClustering, "fit", fit)
    status, output, errors = dclkc(f"{FIT} -o l.csv --model gone/m --report r.html --json")
    facts = json.loads(output)
    assert (status, facts["output"], facts["model"], facts["report"]) == (1, None, None, "r.html")
    assert (Path("l.csv").read_text(), facts["error"] in errors) == (MINE, True)
    labels, model = re.findall(r"it is saved as (\S+) instead", errors)
    assert facts["missing"] == {"labels": labels, "model": model}
    written = np.loadtxt(labels, delimiter=",", skiprows=1)[:, 1]
    np.testing.assert_array_equal(written, dclk.load_model(model).labels_)


@pytest.mark.parametrize("flags", ["", "--model m2"])
def test_without_a_checkpoint_the_report_comes_from_a_saved_model(dclkc, monkeypatch, flags):
    with monkeypatch.context() as patch:
        patch.setattr("dclk.review.report.page.write_report", fail)
        status, _, errors = dclkc(f"{FIT} -o l.csv --report r.html --no-checkpoint {flags}")
    assert (status, "--resume" in errors) == (1, False)
    (path,) = re.findall(r"the fit is kept in (\S+), ", errors)
    dclk.load_model(path).report(X, "r.html")
    assert "<h1" in Path("r.html").read_text("utf-8")


def test_a_lack_of_memory_names_what_to_lower(dclkc, monkeypatch):
    def refuse(*_, **__):
        raise RuntimeError("DefaultCPUAllocator: can't allocate memory")

    monkeypatch.setattr(dclk.IDECLK, "_train", refuse)
    status, _, errors = dclkc(f"{IDEC} -o l.csv")
    assert status == 1
    assert "not enough memory for this input\nhelp: lower batch_size" in errors
    monkeypatch.setattr(dclk.ConstrainedClustering, "_logits", refuse)
    assert dclkc("predict m data.npy -o l.csv")[2].endswith("input\n")
