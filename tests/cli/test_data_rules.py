"""Rules over columns on the command line: --data, and the table of `fit` and `predict`."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

import dclk

FIT = "--method kmeans --n-init 1 --n-swaps 0 -o labels.csv"
TABLE = """stop;x;y;load;customer;goods
a;0,1;0,2;2,5;007;dry
b;0,3;0,1;2,5;7;dry
c;0,2;0,4;2,5;8;cold
d;5,1;5,2;1;007;dry
e;5,3;5,1;1;;cold
f;5,2;5,4;1;;dry
"""
RULES = """clusters 2
total(..6) load
for each g by customer: Together(g)
Together({where goods == "cold"})
"""


@pytest.fixture(autouse=True)
def files(dclkc):
    Path("t.csv").write_text(TABLE)
    Path("r.dclk").write_text(RULES)


def holds():
    labels = np.loadtxt("labels.csv", int, delimiter=",", skiprows=1, usecols=1)
    return dclk.compile(RULES, data="t.csv").satisfied(labels).all()


def test_compiled_rules_need_no_data_and_keep_their_columns_out(dclkc):
    assert "r.dclk:2:" in dclkc("compile r.dclk")[2]
    assert dclkc("compile r.dclk --data t.csv --id-column stop")[::2] == (0, "")
    assert dclkc("check r.dclkc")[0] == 0
    header, *rows = TABLE.splitlines()
    Path("turned.csv").write_text("\n".join([header, *rows[::-1]]))
    status, printed, errors = dclkc(f"fit turned.csv r.dclkc {FIT} --json")
    assert (status, errors) == (0, "")
    facts = json.loads(printed)
    assert facts["features"] == ["x", "y"]
    assert facts["left_to_rules"] == ["load", "customer", "goods"]
    assert dclkc("check r.dclk --data t.csv --labels labels.csv")[0] == 0


@pytest.mark.parametrize("named", ["", "--id-column stop"])
def test_check_notices_that_compiled_rules_had_another_table(dclkc, named):
    dclkc(f"compile r.dclk --data t.csv {named}")
    line = f"check r.dclkc --data t.csv {named}"
    assert dclkc(line)[::2] == (0, "")
    Path("t.csv").write_text(TABLE.replace("2,5;8", "9;8"))
    assert "compiled for a table with other cells in 'load'" in dclkc(line)[2]


def test_inspect_tells_each_form_that_was_built_without_pysdd(dclkc):
    lines = ["Apart({0, 1}, {2})", "size(1) {0..3}", "In(0, 7)", "span(2) {0..8}"]
    Path("wide.dclk").write_text("\n".join(lines))
    dclkc("compile wide.dclk --clusters 8")
    for line in 1, 2:
        errors = dclkc(f"inspect wide.dclkc --line {line} --dot a.dot")[2]
        assert "no SDD: sums and `Apart` of sets" in errors
    for line, form in (3, "SDD, cluster by cluster"), (4, "dynamic program"):
        status, printed, _ = dclkc(f"inspect wide.dclkc --line {line} --sdd a.sdd")
        assert (status, form in printed) == (0, True)


def test_a_misspelt_column_is_located(dclkc):
    Path("r.dclk").write_text(RULES.replace("goods", "good") + 'Apart("a", "f")')
    errors = dclkc(f"fit t.csv r.dclk --id-column stop {FIT}")[2]
    assert errors.startswith("r.dclk:4:17: error: unknown column `good`")
    assert errors.count("error:") == 1


def test_the_data_is_never_an_output(dclkc):
    assert "it is also an input" in dclkc("compile r.dclk --data t.csv -o t.csv --force")[2]


def test_the_dialect_flags_describe_the_data(dclkc):
    Path("w.csv").write_bytes("Длина;x\n1,234;1\n2;2\n".encode("cp1251"))
    Path("w.dclk").write_text("clusters 2\ntotal(..3) Длина", "utf-8")
    line = "check w.dclk --data w.csv --encoding cp1251"
    assert "--decimal comma" in dclkc(line)[2]
    assert [dclkc(f"{line} --decimal {mark}")[0] for mark in ("comma", "point")] == [0, 1]
    assert dclkc("check w.dclk --decimal comma")[0] == 2


def test_the_summary_says_what_became_of_each_column(dclkc):
    _, printed, errors = dclkc(f"fit t.csv r.dclk --id-column stop {FIT}")
    assert (
        "ids: 'stop'\nnumbers: 'x', 'y'\nleft to the rules: 'load', 'customer', 'goods';" in printed
    )
    assert holds()
    assert not errors
    printed = dclkc(f"fit t.csv r.dclk --columns x,load {FIT}")[1]
    assert "numbers: 'x', 'load'\nleft out: 'y'\nleft to the rules: 'customer', 'goods';" in printed


@pytest.mark.parametrize("named", ["", "--id-column stop"])
@pytest.mark.parametrize("key", ["stop", "row"])
def test_sorted_labels_are_matched_to_the_data(dclkc, key, named):
    line = f"check r.dclk --data t.csv --labels sorted.csv {named}"
    keys = "abcdef" if key == "stop" else range(6)
    for labels, status in ([0, 0, 1, 0, 1, 1], 0), ([0, 0, 0, 1, 1, 1], 1):
        rows = sorted(zip(labels, keys, strict=True), reverse=True)
        Path("sorted.csv").write_text(f"{key},cluster\n" + "".join(f"{k},{c}\n" for c, k in rows))
        assert dclkc(line)[::2] == (status, "")


def test_labels_for_another_table_are_refused(dclkc):
    line = "check r.dclk --data t.csv --labels other.csv"
    Path("other.csv").write_text("id,cluster\n" + "".join(f"z{i},0\n" for i in range(6)))
    assert "has no label for 6 ids of the data" in dclkc(line)[2]
    Path("other.csv").write_text("0\n1\n0\n")
    assert "has 3 rows, but the constraints declare 6" in dclkc(line)[2]


def test_beside_an_array_the_table_of_ids_serves(dclkc):
    np.save("X.npy", dclk.read_data("t.csv", columns=["x", "y"]).X)
    assert "--ids TABLE --id-column NAME" in dclkc(f"fit X.npy r.dclk {FIT}")[2]
    side = "X.npy r.dclk --ids t.csv --id-column stop --decimal comma"
    for command in f"fit {side} {FIT} --model m.dclkm", f"predict m.dclkm {side} -o labels.csv":
        assert dclkc(command)[::2] == (0, "")
        assert holds()


@pytest.mark.skipif(not Path("/dev/fd").is_dir(), reason="needs a pipe with a name")
def test_a_pipe_is_read_once(dclkc):
    def piped(run):
        reader, writer = os.pipe()
        os.write(writer, TABLE.encode())
        os.close(writer)
        with os.fdopen(reader):
            return run(f"/dev/fd/{reader}")

    for command in (
        f"fit {{}} r.dclk --id-column stop {FIT} --model m.dclkm",
        "predict m.dclkm {} r.dclk -o labels.csv",
        "check r.dclk --data {} --labels labels.csv",
    ):
        assert piped(lambda path, line=command: dclkc(line.format(path)))[::2] == (0, "")
        assert holds()
    with pytest.raises(dclk.DclkError, match="is a pipe"):
        dclk.compile(RULES, data=piped(lambda path: dclk.read_data(path, columns=["x"])))


def test_an_open_k_is_for_the_default_method_of_fit(dclkc):
    Path("open.dclk").write_text("clusters 2..3\ntotal(..9) load")
    line = "fit t.csv open.dclk --columns x,y -o labels.csv --n-init 1 --n-steps 5"
    assert "from 2 to 3" in dclkc(line)[1]
    assert "chose" not in dclkc(f"{line} --clusters 2")[1]
    assert "cannot choose" in dclkc(f"fit t.csv open.dclk --columns x,y {FIT}")[2]
    assert "--clusters" in dclkc("compile open.dclk --data t.csv")[2]
    assert dclkc("check open.dclk --data t.csv --clusters 2")[0] == 0
