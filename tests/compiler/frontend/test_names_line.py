"""`names`, and a `clusters` line that leaves k open."""

import pytest

import dclk
from dclk_compiler.pipeline import compile_source
from dclk_grammar.parser import headers, open_clusters
from helpers import refusal


def formulas(circuits):
    return [circuits.shapes[number].formula for number in circuits.shape_of]


def test_a_name_stands_wherever_a_number_does():
    text = """In(0, {a})
    def F(p) = not In(p, {{{b}, 2, {c}}})
    F(1)
    size(1) {{0, 1}} in {b}
    share(..50%) {{0}} of {{0..3}} in {a}
    In(2, {{4, {c}}})
    In(3, 4)
    In(3, 0)
    """
    named = text.format(a='"a"', b='"b"', c='"c"') + 'names "b", "c" = 4\nNAMES "a",'
    circuits = dclk.compile(named, 5, check=False)
    assert circuits.cluster_names == (("b", 1, False), ("c", 4, True), ("a", 3, False))
    numbered = dclk.compile(text.format(a=3, b=1, c=4), 5, check=False)
    assert formulas(circuits) == formulas(numbered)
    assert len(circuits.shapes) == len(numbered.shapes) == 6


def test_a_name_is_no_id():
    text = 'names "a", "b"\nIn("a", "b")\nIn("b", "a")\nIn("c", "a")'
    circuits = dclk.compile(text, 2, ids=["a", "b", "c"])
    assert circuits.satisfied([1, 0, 0]).all()


def test_names_in_an_outline_meet_no_k():
    text = 'names "a", "b", "c", "d" = 7\nIn(0, 1)'
    outline = compile_source(text, "", 2, None, None, outline=True)
    assert [each.number for each in outline.cluster_names] == [0, 2, 3, 7]


@pytest.mark.parametrize("line", ['names "a" "b"', 'names "a", "a", "b"', 'names "a" = 9, "b"'])
def test_a_broken_line_of_names_gives_one_message(line):
    assert refusal(dclk.compile, f'{line}\nIn(0, "b")', 3).count("error") == 1


@pytest.mark.parametrize(
    ("line", "left_open"),
    [
        ("clusters auto", "auto"),
        ("\ufeff CLUSTERS 5 .. 30 # any", (5, 30)),
        ("clusters 4..4", (4, 4)),
    ],
)
def test_an_open_k_needs_one_from_the_caller(line, left_open):
    text = f"{line}\r\nApart(0, 1)"
    assert open_clusters(text) == left_open
    assert headers(line) == {}
    assert "help: give --clusters" in refusal(dclk.compile, text)
    assert dclk.compile(text, 2).n_clusters == 2


@pytest.mark.parametrize(
    "text", ["", "clusters 5", "# clusters auto", "clusters 9..5", "clusters 5.."]
)
def test_other_lines_leave_no_k_open(text):
    assert open_clusters(text) is None
