"""What source text means."""

import codecs

import numpy as np
import pytest

import dclk
from helpers import refusal, saved_bytes
from oracle import assignments

SAMPLE = """\
# Café notes
clusters 4
points 60
group loops = {3, 17,
    40..42}   # inside brackets
def Rivals(a, b, c) =
    Apart(a, b) and
    Apart(a, c)
Together(0, 9) implies Together(0, 2)
span(2) loops
naïve:
    Rivals(11, 12, 13) confidence 0.8 weight 2
"""


def meaning(text, n=4, k=3):
    circuits = dclk.compile(text, n_clusters=k, n_points=n)
    return np.array([circuits.satisfied(world) for world in assignments(n, k)])


A, B, C = "In(0, 0)", "In(1, 0)", "In(2, 0)"


@pytest.mark.parametrize(
    ("text", "same", "different"),
    [
        (f"not {A} and {B}", f"(not {A}) and {B}", f"not ({A} and {B})"),
        (f"{A} or {B} and {C}", f"{A} or ({B} and {C})", f"({A} or {B}) and {C}"),
        (f"{A} or {B} implies {C}", f"({A} or {B}) implies {C}", f"{A} or ({B} implies {C})"),
        (
            f"{A} implies {B} implies {C}",
            f"{A} implies ({B} implies {C})",
            f"({A} implies {B}) implies {C}",
        ),
        (f"{A} iff {B} implies {C}", f"{A} iff ({B} implies {C})", f"({A} iff {B}) implies {C}"),
        ("Triplet(0, 1, 2)", "Together(0, 2) implies Together(0, 1)", "Triplet(0, 2, 1)"),
        ("Apart(0, 1, 2)", "Apart({0..2})", "not Together(0, 1, 2)"),
        ("Apart({0, 1, 1})", "Apart(0, 1)", "Apart(0, 2)"),
        ("Together(0, {1, 2}, 2)", "span(1) {0..2}", "span(2) {0..2}"),
        ("span(2) all", "span(0..2) {0..3}", "span(2..2) all"),
        ("span(2..) all", "not Together(all)", "span(3..) all"),
        ("In({0, 1}, {0..1})", "not In(0, 2) and not In(1, 2)", "In({0, 1}, 0)"),
        ("TOGETHER(0, 1) AND iN(2, 1)", "Together(0, 1) and In(2, 1)", "Together(0, 1)"),
        ("group g = {0}\ngroup G = {g, 2}\nApart(G)", "Apart(0, 2)", "Apart(0, 1)"),
        (
            "def P(a, b) = Apart(a, b)\ndef Q(b, a) = P(a, 3) and In(b, 0)\nQ(0, 1)",
            "Apart(1, 3) and In(0, 0)",
            "Apart(0, 3) and In(1, 0)",
        ),
        ("def F(a, b) = Apart({a, b, 3})\nF(0, 0)", "Apart(0, 3)", "Apart(0, 1, 3)"),
        ("group a = {2, 3}\ndef F(a) = In(a, 0)\nF(1)", "In(1, 0)", "In({2, 3}, 0)"),
    ],
)
def test_meaning(text, same, different):
    assert (meaning(text) == meaning(same)).all()
    assert (meaning(text) != meaning(different)).any()


def test_statements_keep_their_details():
    circuits = dclk.compile(SAMPLE)
    assert (len(circuits), circuits.n_clusters, circuits.n_points) == (3, 4, 60)
    assert circuits.statement(1).points == (3, 17, 40, 41, 42)
    assert circuits.statement(-1) == dclk.Statement(
        "naïve: Rivals(11, 12, 13) confidence 0.8 weight 2", "naïve", 11, (11, 12, 13), 2, 0.8, 2
    )


@pytest.mark.parametrize(
    "content",
    [
        codecs.BOM_UTF8 + SAMPLE.encode(),
        SAMPLE.replace("\n", "\r\n").encode(),
        SAMPLE.replace("\n", "\r").encode(),
        SAMPLE.replace("\n", "\r\n").encode("utf-16"),
        codecs.BOM_UTF16_BE + SAMPLE.encode("utf-16-be"),
        SAMPLE.encode("utf-16-le"),
        SAMPLE.replace(" ", "\t").encode(),
        SAMPLE.replace(" ", "\N{NO-BREAK SPACE}").encode(),
        SAMPLE.replace("\n", "  \n").encode(),
        SAMPLE.rstrip().encode(),
        SAMPLE.encode().replace("é".encode(), b"\xe9"),  # Windows-1252 in a comment
    ],
    ids=range(11),
)
def test_ways_of_saving_give_the_same_bytes(content, tmp_path):
    (tmp_path / "rules.dclk").write_bytes(content)
    expected = saved_bytes(dclk.compile(SAMPLE), tmp_path)
    assert saved_bytes(dclk.compile_file(tmp_path / "rules.dclk"), tmp_path) == expected


def test_names_may_contain_keywords():
    text = "group index = {0}\ngroup format = {1}\nandy: Together(index, format)\niffy: In(0, 1)"
    assert list(dclk.compile(text, 2).names) == ["andy", "iffy"]


@pytest.mark.parametrize(
    "word",
    [
        "clusters",
        "Points",
        "group",
        "def",
        "ALL",
        "together",
        "apart",
        "triplet",
        "In",
        "span",
        "size",
        "not",
        "and",
        "or",
        "implies",
        "iff",
        "weight",
        "confidence",
        "true",
        "false",
        "xor",
        "for",
        "each",
        "exists",
        "forall",
        "if",
        "then",
        "else",
        "Import",
    ],
)
def test_keywords_are_never_names(word):
    for text in (f"group {word} = {{1}}", f"def F({word}) = In(0, 0)", f"{word}: In(0, 0)"):
        assert ":1:" in refusal(dclk.compile, text, 2)


def test_arguments_override_headers_wherever_they_stand():
    text = "Together(all)\npoints 3\nclusters 5"
    assert dclk.compile(text).statement(0).points == (0, 1, 2)
    circuits = dclk.compile(text, n_clusters=2, n_points=4)
    assert (circuits.n_clusters, circuits.statement(0).points) == (2, (0, 1, 2, 3))
    assert "number of clusters is not given" in refusal(dclk.compile, "Together(0, 1)")
    assert "`all` needs" in refusal(dclk.compile, "Together(all)", 2)
    assert "given twice" in refusal(dclk.compile, "clusters 2\nclusters 2")


@pytest.mark.parametrize("text", ["", "\n\n", "# nothing", "group g = {1}"])
def test_a_file_needs_no_statement(text):
    circuits = dclk.compile(text, 3)
    assert len(circuits) == 0
    assert circuits.satisfied([0, 1]).shape == (0,)


def test_ids():
    ids = ["doc-17", "7", 'say "#1"', "é"]
    circuits = dclk.compile(
        'Together("doc-17", "7", 3)\nApart("say \\"#1\\"", "\\u00e9")', 2, ids=ids
    )
    assert [circuits.statement(i).points for i in range(2)] == [(0, 1, 3), (2, 3)]
    assert circuits.match_ids(ids[::-1]).statement(0).points == (3, 2, 0)
    assert "no id '7', which line 1" in refusal(circuits.match_ids, ["doc-17", "8", *ids[2:]])
    assert "did you mean `doc-17`" in refusal(dclk.compile, 'In("doc17", 0)', 2, ids=ids)
    assert 'for the id, write "7"' in refusal(dclk.compile, "In(7, 0)", 2, ids=ids)
    assert "both row 0 and row 2" in refusal(dclk.compile, "", 2, ids=["a", "b", "a"])
    assert "5 points but 4 ids" in refusal(dclk.compile, "", 2, 5, ids)
    assert "declares 9 points, but the data has 4" in refusal(dclk.compile, "points 9", 2, ids=ids)


@pytest.mark.parametrize(
    "text",
    [
        "Apart(3, 3)",
        "Apart(0, 1, 2)",
        "span(0) {0, 1}",
        "span(3..) {0..99}",
        "Together(0, 1) and Together(1, 2) and Apart(0, 2)",
        "Apart(0, 1) and Apart(1, 2) and Apart(0, 2) confidence 0.9",
    ],
)
def test_a_statement_that_cannot_hold_is_an_error(text):
    assert ":2:1: error: this statement can never hold" in refusal(dclk.compile, f"\n{text}", 2)


@pytest.mark.parametrize(
    "text",
    ["Together(3, 3)", "span(2) {0..99999}", "In(0, {0, 1})", "Apart(0, 1) or span(1) {0, 1}"],
)
def test_a_statement_that_always_holds_is_a_warning(text):
    with pytest.warns(dclk.DclkWarning, match=":2:1: warning: this statement always holds"):
        assert len(dclk.compile(f"In(0, 0)\n{text}\nIn(1, 1)", 2)) == 3


def test_ids_and_comments_are_not_mistaken_for_other_lines():
    ids = [f"points-{row}" for row in range(120)]
    members = "".join(f'  "{name}",\n' for name in ids)
    text = f"In({{\n{members}}}, 0)  # old:\u2028Apart(0, 1)\nclusters 3"
    assert len(dclk.compile(text, ids=ids)) == 1
