"""`dclkc check`."""

from pathlib import Path

import numpy as np
import pytest

RULES = """clusters 3
Together(0, 1)
far: Apart(1, 2)
size(2) {0..3}
Apart(0, 3) confidence 0.8
"""
CYCLE = ["Together(0, 1)", "Together(1, 2)", "odd: Apart(0, 2)"]


@pytest.fixture(autouse=True)
def rules(dclkc):
    Path("rules.dclk").write_text(RULES)


def test_statements_that_can_hold(dclkc):
    assert dclkc("check rules.dclk") == (
        0,
        "rules.dclk: the hard statements can all hold with 3 clusters\n",
        "",
    )


def test_three_lines_among_a_thousand_are_named_from_source_and_from_circuits(dclkc):
    lines = [f"{('Together', 'Apart')[row % 2]}({row}, {row + 1})" for row in range(2, 1002)]
    for place, line in zip((9, 499, 899), CYCLE, strict=True):
        lines.insert(place, line)
    Path("rules.dclk").write_text("\n".join(lines))
    named = "  line 10: Together(0, 1)\n  line 500: Together(1, 2)\n  line 900: odd: Apart(0, 2)\n"
    report = f": these 3 hard statements cannot all hold with 4 clusters:\n{named}"
    assert dclkc("check rules.dclk --clusters 4") == (1, f"rules.dclk{report}", "")
    status, _, errors = dclkc("compile rules.dclk --clusters 4")
    assert (status, errors.startswith("dclkc: warning: these 3"), named in errors) == (0, 1, 1)
    assert dclkc("check rules.dclkc") == (1, f"rules.dclkc{report}", "")


def test_the_verdict_depends_on_k(dclkc):
    Path("rules.dclk").write_text("Apart(0, 1)\nApart(1, 2)\nApart(0, 2)")
    status, output, _ = dclkc("check rules.dclk --clusters 2")
    assert (status, output.count("  line ")) == (1, 3)
    assert dclkc("check rules.dclk --clusters 3")[0] == 0


def test_no_time_gives_unknown(dclkc):
    clique = (f"Apart({a}, {b})" for a in range(9) for b in range(a))
    Path("rules.dclk").write_text("\n".join(clique))
    status, output, _ = dclkc("check rules.dclk --clusters 8 --time-limit 0")
    assert status == 3
    assert "time ran out" in output
    assert "--time-limit" in output


def test_errors_in_the_source_are_reported(dclkc):
    Path("rules.dclk").write_text("clusters 3\nsize(1) {0..3}\nApart(1, 1)")
    status, output, errors = dclkc("check rules.dclk")
    assert (status, output, errors.count("error: this statement can never hold")) == (1, "", 2)


@pytest.mark.parametrize(
    "content",
    [
        "0\n0\n0\n0\n",
        "cluster\r\n0\r\n0\r\n0\r\n0",
        "row,cluster,probability\n0,0,0.9\n1,0,0.9\n2,0,0.9\n3,0,0.9\n",
        "\ufeffRow;Cluster;probability\n0;0;0,9\n1;0;0,9\n2;0;0,9\n3;0;0,9\n",
        ",label\n0,0\n1,0\n2,0\n3,0\n",
    ],
)
def test_violated_statements_are_listed(dclkc, content):
    Path("labels.csv").write_text(content, "utf-8", newline="")
    assert dclkc("check rules.dclk --labels labels.csv") == (
        1,
        "labels.csv violates 2 of 3 hard statements:\n"
        "  line 3: far: Apart(1, 2)\n  line 4: size(2) {0..3}\n"
        "labels.csv violates 1 of 1 soft statement:\n  line 5: Apart(0, 3) confidence 0.8\n"
        "rules.dclk: the hard statements can all hold with 3 clusters\n",
        "",
    )


def test_only_a_hard_violation_fails(dclkc):
    Path("rules.dclk").write_text(RULES.replace("size(2)", "size(3)"))
    np.save("labels.npy", [0, 0, 1, 0])
    status, output, _ = dclkc("check rules.dclk --labels labels.npy")
    assert (status, "violates 1 of 1 soft statement" in output) == (0, True)


def test_sorted_labels_keep_their_rows(dclkc):
    Path("labels.csv").write_text("row,cluster\n2,0\n0,1\n3,2\n1,1\n")
    status, output, _ = dclkc("check rules.dclk --labels labels.csv")
    assert (status, "violates none of 4 statements" in output) == (0, True)


def test_labels_are_matched_by_id(dclkc):
    Path("rules.dclk").write_text('clusters 2\nIn("007", 1)\nIn("7", 0)')
    Path("labels.csv").write_text("name,cluster,probability\n7,0,1\n007,1,1\n")
    Path("ids.txt").write_text("007\n7\n")
    dclkc("compile rules.dclk --ids ids.txt")
    for rules in ("rules.dclk", "rules.dclk --ids ids.txt", "rules.dclkc"):
        assert dclkc(f"check {rules} --labels labels.csv")[0] == 0
    Path("labels.csv").write_text("cluster,name\n0,7\n1,007\n")
    assert "if 'name' holds the ids" in dclkc("check rules.dclkc --labels labels.csv")[2]
    assert dclkc("check rules.dclkc --labels labels.csv --id-column name")[0] == 0


@pytest.mark.parametrize(
    ("content", "flags", "status", "words"),
    [
        ("0\n0\n1\n", "", 1, "point 3 is out of range: the data has 3 rows"),
        ("1\n1\n2\n3\n", "", 1, "labels.csv: row 3 has the label 3"),
        ("0\n0\nx\n1\n", "", 1, "labels.csv:3:"),
        ("a,b\n0,0\n", "", 1, "no column named `cluster`"),
        ("row,cluster\n1,0\n2,0\n3,0\n4,0\n", "", 1, "none for row 0"),
        ("0\n0\n1\n2\n", "--id-column id", 1, "no column 'id'"),
        ("0\n0\n1\n2\n", "--time-limit -1", 2, "not a number of seconds"),
    ],
)
def test_mistakes(dclkc, content, flags, status, words):
    Path("labels.csv").write_text(content)
    found, _, errors = dclkc(f"check rules.dclk --labels labels.csv {flags}")
    assert found == status
    assert words in errors
