"""An analyst's whole job on the command line: files in, rounds of questions, results out."""

import csv
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import make_blobs

import dclk
from dclk.metrics import accuracy

X, CLASSES = make_blobs(90, 3, centers=3, random_state=1)
IDS = ["=1+1", "Zoë; <b>", *(f"{row:03}" for row in range(2, 90))]
QUICK = "--n-steps 20 --n-init 1"
FIT = f"fit shop.csv --id-column id --ignore-columns note,kind {QUICK}"


@pytest.fixture(autouse=True)
def files(dclkc):
    """A table as a German Excel saves it, in which two rows of each kind are labelled."""
    known = {row for c in range(3) for row in np.flatnonzero(c == CLASSES)[:2]}
    with Path("shop.csv").open("w", encoding="cp1252", newline="") as file:
        file.write("Ware im März\r\n\r\n")
        writer = csv.writer(file, delimiter=";")
        writer.writerow(["id", "x", "y", "z", "note", "kind"])
        for row, values in enumerate(X):
            kind = ["tea", "jam", "oil"][CLASSES[row]] if row in known else ""
            cells = [f"{value:.4f}".replace(".", ",") for value in values]
            writer.writerow([IDS[row], *cells, f"item {row}\nof the shop", kind])
    np.save("data.npy", X)
    Path("rules.dclk").write_text("clusters 3\nApart(0, 1) confidence 0.8\nodd: Triplet(4, 5, 6)\n")


def records(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def clusters(path):
    return [int(record["cluster"]) for record in records(path)]


@pytest.fixture
def facts(dclkc):
    def run(line):
        status, output, _ = dclkc(f"{line} --json")
        found = json.loads(output)
        assert (found["command"], found["status"]) == (line.split()[0], status)
        return found

    return run


def test_two_rounds(dclkc, facts):
    assert dclkc("import shop.csv --id-column id --label-column kind -o known.dclk")[0] == 0
    first = facts(f"{FIT} known.dclk --clusters 3 -o one.csv --model m --report r.html")
    assert (first["status"], first["violated"], first["sizes"]) == (0, 0, [30, 30, 30])
    assert accuracy(CLASSES, clusters("one.csv")) == 1
    assert [record["id"] for record in records("one.csv")] == ["'=1+1", *IDS[1:]]
    page = Path("r.html").read_text("utf-8")
    assert ("known.dclk" in page, "; <b>" in page) == (True, False)
    assert dclkc("check known.dclk --clusters 3 --labels one.csv")[0] == 0

    assert facts("suggest m shop.csv -o ask.csv -n 12 --show note")["questions"] == 12
    questions = records("ask.csv")
    for question in questions[:10]:
        a, b = (int(question[f"note_{side}"].split()[1]) for side in "ab")
        question["answer"] = "Same" if CLASSES[a] == CLASSES[b] else "no"
    with Path("ask.csv").open("w", encoding="utf-16", newline="") as file:
        writer = csv.DictWriter(file, list(questions[0]), delimiter="\t")
        writer.writeheader()
        writer.writerows(questions)
    assert "not a sheet of unanswered questions" in dclkc("suggest m shop.csv -o ask.csv")[2]
    assert dclkc("import ask.csv")[0] == 0

    second = facts(f"{FIT} known.dclk ask.dclk --init one.csv -o two.csv --model m --seed 5")
    # Beside --init, the three classes keep their numbers, and one more statement parts them.
    assert (first["statements"], second["statements"], second["violated"]) == (3, 4 + 10, 0)
    assert clusters("two.csv") == clusters("one.csv")
    assert dclkc("suggest m shop.csv -o again.csv -n 200 --asked ask.csv")[0] == 0
    asked, again = (
        {frozenset(list(q.values())[:2]) for q in sheet}
        for sheet in (questions, records("again.csv"))
    )
    assert again
    assert not asked & again


@pytest.mark.parametrize("flag", ["", "--joint"])
def test_init_gives_the_number_of_clusters_unless_the_rules_do(facts, flag):
    Path("one.csv").write_text("\n".join(map(str, ["cluster", *CLASSES])))
    for header, k in (("", 3), ("clusters 4\n", 4)):
        Path("more.dclk").write_text(f"{header}Apart(0, 1) or Apart(1, 2)")
        found = facts(f"fit data.npy more.dclk --init one.csv -o two.csv {QUICK} {flag}")
        assert len(found["sizes"]) == k


def test_new_rows_are_read_as_the_model_was_fitted(dclkc, facts):
    dclkc(f"{FIT} --clusters 3 -o one.csv --model m")
    lines = [f"{X[row, 2]},new-{row},{X[row, 0]},{X[row, 1]},other" for row in (7, 3)]
    Path("new.csv").write_text("\n".join(["z,id,x,y,extra", *lines]))
    assert facts("predict m new.csv -o new-labels.csv")["rows"] == 2
    assert [record["id"] for record in records("new-labels.csv")] == ["new-7", "new-3"]
    assert clusters("new-labels.csv") == [clusters("one.csv")[row] for row in (7, 3)]

    Path("short.csv").write_text("id,x,y,zz\na,1,2,3\n")
    status, _, errors = dclkc("predict m short.csv -o none.csv")
    assert (status, "'z'" in errors, "'zz'" in errors) == (1, True, True)
    assert dclkc("suggest m new.csv -o none.csv")[0] == 1
    assert not Path("none.csv").exists()


def test_every_command_speaks_json(facts):
    compiled = facts("compile rules.dclk")
    assert (compiled["statements"], compiled["soft"], compiled["clusters"]) == (2, 1, 3)
    assert compiled["steps"] == sum(s["steps"] * s["statements"] for s in compiled["shapes"])
    assert facts("inspect rules.dclkc")["shapes"] == compiled["shapes"]
    one = facts("inspect rules.dclkc --line 3 --dot a.dot")
    assert (one["name"], one["points"], one["exports"]) == ("odd", [4, 6, 5], {"dot": "a.dot"})

    fitted = facts(f"fit data.npy rules.dclkc -o a.csv {QUICK}")
    assert (fitted["rows"], fitted["enforced"], fitted["model"]) == (90, True, None)
    assert len(fitted["kinds"]) == 2
    Path("bad.dclk").write_text("clusters 3\nTogether(0, 1)\nApart(1, 0)\n")
    checked = facts("check bad.dclk --labels a.csv")
    assert (checked["status"], checked["verdict"]) == (1, "conflict")
    assert [statement["line"] for statement in checked["conflict"]] == [2, 3]
    assert len(checked["violated"]) == 1
    assert facts("check rules.dclk")["violated"] is None
    assert "cannot all hold" in facts("compile bad.dclk")["warnings"][0]


def test_errors_are_json_too(facts):
    Path("bad.dclk").write_text("clusters 3\nTogther(0, 1)\n")
    (found,) = facts("compile bad.dclk")["diagnostics"]
    assert (found["file"], found["line"], found["column"]) == ("bad.dclk", 2, 1)
    assert "cannot read gone.dclk" in facts("check gone.dclk")["error"]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("fit data.npy rules.dclk -o a.csv --model rules.dclk", "also an input"),
        ("fit data.npy rules.dclk -o a.csv --report a.csv", "also another output"),
        ("fit data.npy rules.dclk -o a.csv --checkpoint data.npy", "also an input"),
        ("fit data.npy rules.dclk -o shop.csv --init shop.csv", "also an input"),
        ("fit data.npy rules.dclk -o linked.npy", "also an input"),
        ("fit data.npy rules.dclk -o a.csv --model gone/m", "cannot write gone/m"),
        ("fit data.npy rules.dclk -o a.csv --report .", "cannot write ."),
        ("predict rules.dclk data.npy -o rules.dclk", "also an input"),
        ("suggest m data.npy --asked shop.csv -o shop.csv", "also an input"),
        ("import shop.csv -o shop.csv", "also an input"),
    ],
)
def test_a_bad_output_is_found_before_any_work(dclkc, monkeypatch, line, words):
    os.link("data.npy", "linked.npy")
    monkeypatch.setattr(dclk.ConstrainedClustering, "fit", None)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    status, _, errors = dclkc(line)
    assert (status, words in errors) == (1, True)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_full_disk_after_training_loses_no_training(dclkc, monkeypatch):
    def full(*_):
        raise dclk.DclkError("cannot write m: No space left on device")

    line = f"fit data.npy rules.dclk -o a.csv --model m --checkpoint-every 0 {QUICK}"
    with monkeypatch.context() as patch:
        patch.setattr(dclk.ConstrainedClustering, "save", full)
        assert dclkc(line)[0] == 1
    labels = Path("a.csv").read_bytes()
    assert "--resume" in dclkc(line)[2]
    monkeypatch.setattr("dclk.training.heads.descend", None)
    assert dclkc(f"{line} --resume")[0] == 0
    assert Path("a.csv").read_bytes() == labels
    assert not Path("a.csv.checkpoint").exists()


@pytest.mark.skipif(sys.platform == "win32", reason="sends Ctrl-C as a POSIX signal")
def test_ctrl_c_and_resume(dclkc):
    line = "fit data.npy rules.dclk --n-steps 80 --n-init 1"
    earlier = "row,cluster,probability\n0,0,1\n"
    Path("a.csv").write_text(earlier, newline="")
    command = [sys.executable, "-m", "dclk", *f"{line} -o a.csv --checkpoint-every 0".split()]
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        # A background job inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and not Path("a.csv.checkpoint").exists():
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        errors = process.communicate()[1]
    assert process.returncode == 130
    assert errors.split("\n") == [
        *("", "dclkc: interrupted"),
        *("help: the same command with --resume goes on from a.csv.checkpoint", ""),
    ]
    assert Path("a.csv").read_text() == earlier
    assert dclkc(f"{line} -o a.csv --resume")[::2] == (0, "")
    assert dclkc(f"{line} -o b.csv")[0] == 0
    assert records("a.csv") == records("b.csv")
    assert not list(Path().glob("*.checkpoint"))


def test_an_array_takes_its_ids_from_another_file(dclkc):
    Path("known.dclk").write_text('Apart("002", "003")\n')
    given = "data.npy --ids shop.csv --id-column id"
    assert dclkc("fit data.npy known.dclk --clusters 3 -o l.csv --id-column id")[2].count("--ids")
    fit = given.replace("npy", "npy known.dclk")
    assert dclkc(f"fit {fit} --clusters 3 {QUICK} -o l.csv --model m")[0] == 0
    assert [record["id"] for record in records("l.csv")][2:] == IDS[2:]
    assert clusters("l.csv")[2] != clusters("l.csv")[3]
    assert dclkc(f"suggest m {given} --show note -n 3 -o q.csv")[0] == 0
    assert list(records("q.csv")[0]) == ["id_a", "id_b", "answer", "note_a", "note_b"]
    assert dclkc("suggest m data.npy --asked q.csv -n 3 -o r.csv")[0] == 0
    assert dclkc("predict m shop.csv --columns x,y,z -o p.csv")[0] == 0
    Path("ids.txt").write_text("a\nb\n")
    assert (
        "2 ids, but data.npy has 90 rows" in dclkc("predict m data.npy --ids ids.txt -o p.csv")[2]
    )


@pytest.mark.parametrize(
    "sheet",
    [
        "id_a,id_b,answer\n1,2,same\n3,4,\n5,6,same, I think\n",
        'id_a,id_b,answer\n1,2,"same\n3,4,\n',
        "Round,1,Ann\nid_a,id_b,answer\n1,2,same\n",
        "id_a,id_b,relation\n1,2,same\n",
        "id_a,id_b,answer,mine\n1,2,,same\n",
    ],
)
def test_no_sheet_that_may_hold_answers_is_replaced(dclkc, sheet):
    Path("q.csv").write_text(sheet)
    status, _, errors = dclkc("suggest m data.npy -o q.csv")
    assert (status, Path("q.csv").read_text()) == (1, sheet)
    assert "choose another name" in errors


@pytest.mark.parametrize("name", ["id", "cluster", "row"])
@pytest.mark.filterwarnings("default::dclk.DclkWarning")
def test_numbered_ids_are_not_taken_for_rows_in_silence(dclkc, name):
    lines = [f"{row + 1},{x},{y}" for row, (x, y, _) in enumerate(X)]
    Path("t.csv").write_text("\n".join([f"{name},x,y", *lines]))
    Path("p.csv").write_text("a,b,relation\n1,2,different\n")
    fit = f"fit t.csv p.dclk --id-column {name} --clusters 3 {QUICK}"
    assert "--by id" in dclkc("import p.csv")[1]
    status, _, errors = dclkc(f"{fit} -o l.csv")
    assert (status, "the id 1 is row 0" in errors) == (1, True)
    dclkc("import p.csv -o p.dclk --by row")
    assert dclkc(f"{fit} -o l.csv")[0] == 0
    dclkc("import p.csv -o p.dclk --by id")
    assert dclkc(f"{fit} -o l.csv")[::2] == (0, "")
    assert dclkc(f"{fit} --init l.csv -o m.csv")[::2] == (0, "")


def test_earlier_labels_that_count_from_1_make_no_extra_cluster(dclkc):
    np.save("from1.npy", CLASSES + 1)
    fit = f"fit data.npy --init from1.npy {QUICK} -o l.csv"
    status, _, errors = dclkc(fit)
    assert (status, "init has no cluster 0" in errors) == (1, True)
    assert dclkc(f"{fit} --clusters 4")[0] == 0


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("fit rules.dclk data.npy -o l.csv", 2, "give the data first"),
        ("fit data.npy shop.csv -o l.csv", 1, "dclkc import shop.csv"),
        ("fit data.npy --clusters 3 -o l.csv --model rules.dclk", 1, "is not a .dclk file"),
        ("fit data.npy --clusters 3 -o l.ods", 1, "name it .csv or .xlsx"),
        ("fit data.npy --clusters 3 -o out/", 2, "out/ is a folder"),
    ],
)
def test_slips_in_a_call_are_named(dclkc, line, status, words):
    found, _, errors = dclkc(line)
    assert (found, words in errors) == (status, True)


def test_a_conflict_between_two_rounds_is_found(dclkc):
    Path("one.dclk").write_text("clusters 3\nTogether(0, 1)\n")
    Path("two.dclk").write_text("Apart(2, 3)\nApart(0, 1)\n")
    status, output, _ = dclkc("check one.dclk two.dclk --json")
    places = [(each["file"], each["line"]) for each in json.loads(output)["conflict"]]
    assert (status, places) == (1, [("one.dclk", 2), ("two.dclk", 2)])


def test_a_dash_is_standard_output():
    command = [sys.executable, "-m", "dclk", "compile", "rules.dclk", "-o", "-"]
    Path("piped.dclkc").write_bytes(subprocess.run(command, check=True, capture_output=True).stdout)
    assert len(dclk.load("piped.dclkc")) == 2
