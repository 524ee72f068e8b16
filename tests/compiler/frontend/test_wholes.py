"""What `total`, `share`, `mean` and `Apart` of sets compile to."""

import math

import pyarrow as pa
import pytest

import dclk
from dclk_compiler.pipeline import compile_source
from dclk_runtime.circuits.formula import Apart, ApartSets
from dclk_runtime.circuits.sums import values_of
from helpers import refusal

TABLE = pa.table({"load": [0.3, 0.1, 0.2, 0.1], "ok": [True, False, True, False]})


@pytest.mark.parametrize(
    ("text", "bounds", "cluster", "subject", "rows", "values"),
    [
        ("total(1e-1..0.4) load", (0.1, 0.4), None, "load", (1, 3, 2, 0), [0.1, 0.1, 0.2, 0.3]),
        ("Total(1) `ok` of {2, 0} in 1", (-math.inf, 1), 1, "ok", (2, 0), [1, 1]),
        ("mean(-1..0.15) load of {0, 1} in 0", (-1, 0.15), 0, "load", (1, 0), [0.1, 0.3]),
        (
            "share(7%..) {0,  # first\n 3} of {0..2}",
            (0.07, math.inf),
            None,
            "{0, 3}",
            (1, 2, 0),
            [0, 0, 1],
        ),
    ],
)
def test_a_measure_holds_its_rows_by_value(text, bounds, cluster, subject, rows, values):
    circuits = dclk.compile(text, 2, data=TABLE)
    formula = circuits.shapes[0].formula
    assert ((formula.low, formula.high), formula.cluster) == (bounds, cluster)
    assert (formula.subject, values_of(formula).tolist()) == (subject, values)
    assert circuits.statement(0).points == rows


def test_equal_multisets_share_a_shape():
    text = "total(0.3) load of {0, 1}\ntotal(..0.3) load of {3, 0}"
    assert len(dclk.compile(text, 2, data=TABLE).shapes) == 1


def test_a_short_float_is_summed_by_its_digits():
    table = pa.table({"load": pa.array([0.1, 0.2, 0.3], pa.float32())})
    assert dclk.compile("total(0.3) load", 2, data=table).satisfied([0, 0, 1]).all()


def test_a_share_of_groups_needs_no_data():
    circuits = dclk.compile("points 4\ngroup few = {0, 1}\nshare(..50%) few", 2)
    assert [circuits.satisfied(labels)[0] for labels in ([0, 1, 0, 1], [0, 0, 0, 1])] == [1, 0]
    assert circuits.columns == ()


def test_a_def_may_hold_a_measure():
    text = "def Light(a, b) = total(0.2) load of {a, b}\nLight(2, 1)"
    assert dclk.compile(text, 2, data=TABLE).statement(0).points == (1, 2)
    assert "one row alone" in refusal(dclk.compile, f"{text}\nLight(0, 1)", 2, data=TABLE)


def test_a_missing_value_counts_only_in_the_set():
    table = pa.table({"load": [1, None, 1, None]})
    dclk.compile("total(1) load of {where load is not missing}", 2, data=table)
    report = refusal(dclk.compile, "total(1) load", 2, ids=list("abcd"), data=table)
    assert "`load` is missing in row 1 (id `b`) and 1 more" in report


def test_an_outline_is_refused_only_for_what_no_k_mends():
    def outline(text):
        return compile_source(text, "", 2, None, None, outline=True, data=TABLE)

    assert len(outline("total(0.1..0.3) load\nApart({0}, {1}, {2}, 3)")) == 2
    assert "one row alone has load 0.3" in refusal(outline, "total(0.2) load")
    assert "the mean of load is 0.175" in refusal(outline, "mean(0.2..) load")


@pytest.mark.parametrize(
    ("text", "formula"),
    [
        ("Apart(3, 1, 2)", Apart((0, 1, 2))),
        ("Apart({3, 1, 2})", Apart((0, 1, 2))),
        ("Apart(3, {1, 2})", ApartSets((1, 2))),
        ("Apart({3, 3}, {1}, 2)", ApartSets((1, 1, 1))),
    ],
)
def test_apart_of_points_of_one_set_and_of_sets(text, formula):
    circuits = dclk.compile(text, 3)
    assert (circuits.shapes[0].formula, circuits.statement(0).points) == (formula, (3, 1, 2))


def test_a_rule_parts_sets_of_variables():
    rule = dclk.Rule("Apart({a, b}, c)")
    circuits = rule.circuits([(0, 1, 2), (2, 2, 3)], n_clusters=2)
    assert circuits.satisfied([0, 0, 1, 1]).tolist() == [True, False]
    assert "can never hold" in refusal(rule.circuits, [(0, 1, 0)], n_clusters=2)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Together({a, b where x > 1})", "no data, so it cannot take `where`"),
        ("total(3) x of {a, b}", "no data, so it cannot take `total`"),
        ("for each g by x: Together(g)", "no data, so it cannot take `for each`"),
        ('In(a, {0, "spam"})', "have no names"),
        ('size(1) {a, b} in "spam"', "have no names"),
        ('names "spam"\nIn(a, 0)', "no `names` line"),
        ("clusters auto\nIn(a, 0)", "no `clusters` line"),
    ],
)
def test_a_rule_has_no_data_and_no_names(text, words):
    report = refusal(dclk.Rule, text)
    assert words in report
    assert "help:" in report


@pytest.mark.parametrize(("rule", "sign"), [("total(100..120)", 1), ("total(-120..-100)", -1)])
def test_the_row_that_is_blamed_is_the_one_that_fits_nowhere(rule, sign):
    table = pa.table({"load": [sign * load for load in (130, 1, 50, 40)]})
    report = refusal(dclk.compile, f"{rule} load", 2, data=table)
    assert f"one row alone has load {sign * 130}," in report


def test_a_value_of_many_digits_meets_a_bound_that_equals_it():
    for tenths in range(1, 40):
        value = tenths * 0.1  # such as 1.9000000000000001
        for rule in (f"total({value}..) load in 0", f"total(..{value}) load in 0"):
            circuits = dclk.compile(rule, 2, data={"load": [value, 1 / 3]}, check=False)
            assert circuits.satisfied([0, 1]).all()
