"""The front end of `dclk.Rule`: a statement with variables, filled in with rows."""

import itertools
import pickle
import re
import warnings

import numpy as np
import pytest

import dclk
from dclk_compiler.form_choice import constant_value
from dclk_compiler.rules import parse_rule
from helpers import refusal


@pytest.mark.parametrize(
    ("text", "variables"),
    [
        ("Together(a, b) implies Apart(a, c)", "abc"),
        ("Triplet(c, a, b) confidence 0.9 weight 2", "cab"),
        ("span(2) {d, b, c, a}", "dbca"),
        ("hunch: In(b, {0, 2}) or Apart({a, b, c})", "bac"),
        ("size(1) {a, b, c}", "abc"),
        ("size(2..3) {a, b, c} in 1", "abc"),
        ("def F(x, y) = Apart(y, x)\nF(b, a) and not F(a, c)  # one of each", "bac"),
    ],
)
def test_each_row_is_the_text_written_out(text, variables, tmp_path):
    template = pickle.loads(pickle.dumps(parse_rule(text)))
    assert template.variables == tuple(variables)
    rows = [row for row in itertools.product((3, 0, 2, 1), repeat=len(variables)) if row[0] == 3]
    template.compile(3, rows).save(tmp_path / "rule.dclkc")
    circuits = dclk.load(tmp_path / "rule.dclkc")
    assert len(circuits) == len(rows)
    checked = set()
    for index, row in enumerate(rows):
        if (pattern := tuple(map(row.index, row))) in checked:
            continue
        checked.add(pattern)
        written, got = text, circuits.statement(index)
        for name, point in zip(variables, row, strict=True):
            written = re.sub(rf"\b{name}\b", str(point), written)
        shape = circuits.shapes[got.shape]
        if constant_value(shape) is False:
            assert "can never hold" in refusal(dclk.compile, written, 3)
            continue
        with warnings.catch_warnings(action="ignore"):
            expected = dclk.compile(written, 3)
        want = expected.statement(0)
        assert (got.points, got.name) == (want.points, want.name)
        assert (got.weight, got.confidence) == (want.weight, want.confidence)
        assert shape.formula == expected.shapes[0].formula


def test_only_a_row_without_repeats_is_reported_as_constant():
    rows = np.array([(0, 1), (1, 1), (1, 0)])
    assert parse_rule("Apart(a, b)").compile(2, rows).satisfied([0, 1]).tolist() == [1, 0, 1]
    assert parse_rule("Together(a, b)").compile(2, rows).satisfied([0, 1]).tolist() == [0, 1, 0]
    report = refusal(parse_rule("Apart(a, b, c)").compile, 2, [(0, 1, 2), (3, 4, 5)])
    assert report.startswith("<rule>:1:1: error: this statement can never hold with 2 clusters")
    assert report.count("error") == 1
    with pytest.warns(dclk.DclkWarning, match="always holds"):
        parse_rule("span(2) {a, b, c}").compile(2, [(0, 1, 2)])


@pytest.mark.parametrize(
    ("text", "place", "words"),
    [
        ("Together(a, 3)", "1:13", "not a row number"),
        ("span(2) {a, 1..4}", "1:13", "not a range of rows"),
        ('Apart(a, "x")', "1:10", "not an id"),
        ("Together(all)", "1:10", "not `all`"),
        ("def F(x) = Apart(x, 0)\nF(a)", "1:21", "not a row number"),
        ("def F(x) = Apart(x, y)\nF(y)", "1:21", "unknown name `y`"),
        ("group g = {1}\nTogether(g)", "1:7", "cannot define a group"),
        ("clusters 3\nApart(a, b)", "1:1", "no `clusters` line"),
        ("# nothing", "1:10", "no statement"),
        ("Apart(a, b)\r\nApart(b, c)", "2:1", "one statement"),
        ("Apart(a, b)\ndef F(x) = In(x, 0)", "2:5", "follows the statement"),
        ("Apart(a, b) &&", "1:13", "write `and`"),
        ("Togther(a, b)", "1:1", "did you mean `Together`"),
        ("Triplet(a, b)", "1:1", "takes 3 points"),
        ("In(a, b)", "1:7", "expected a cluster number"),
        ("span(2) a", "1:9", "takes a set"),
        ("Apart(a, b) weight 0", "1:13", "above 0"),
        ("not " * 5000 + "Apart(a, b)", "1:1", "nested more than"),
    ],
    ids=range(18),
)
def test_mistakes_are_located(text, place, words):
    report = refusal(parse_rule, text)
    assert report.startswith(f"<rule>:{place}: error:")
    assert words in report
    assert report.count("error:") == 1


def test_mistakes_that_depend_on_k_or_on_the_rows():
    assert ":1:7: error: cluster 3 is out" in refusal(parse_rule("In(a, 3)").compile, 3, [(0,)])
    assert "can take 2" in refusal(parse_rule("size(1) {a, b, c}").compile, 2, [(0, 1, 2)])
    pair = parse_rule("Apart(a, b)")
    assert "2 variables (a, b), but a row has 1 point" in refusal(pair.compile, 2, [(0,)])
    assert "not -1" in refusal(pair.compile, 2, [(0, -1)])
    assert "from 1 to 10,000" in refusal(pair.compile, 0, [(0, 1)])
    assert "not int" in refusal(parse_rule, 3)
