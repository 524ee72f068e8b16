"""What a person reads after a mistake."""

import math
import random
import warnings
from datetime import date
from pathlib import Path

import pyarrow as pa
import pytest

import dclk
from dclk_compiler.pipeline import compile_source
from helpers import refusal

GOLDEN = Path(__file__).parent / "golden"


def test_one_run_reports_each_mistake_once(request, monkeypatch):
    monkeypatch.chdir(GOLDEN)
    report = refusal(dclk.compile_file, "mistakes.dclk") + "\n"
    if request.config.getoption("--refresh-golden"):
        Path("mistakes.txt").write_text(report)
    assert report == Path("mistakes.txt").read_text()


def test_diagnostics_are_data_too():
    with pytest.raises(ValueError, match="2 errors") as caught:
        dclk.compile("Together(1, 4)\n\n\tApart(0, x)", 2, 4)
    first, second = caught.value.diagnostics
    assert (first.line, first.column, second.line, second.column) == (1, 13, 3, 11)
    assert "count from 0" in first.help


def test_a_mistake_in_a_def_is_reported_at_the_def_alone():
    text = "def F(a) = In(a, 9)\nF(0)\nF(1)\ndef G(a) = F(a)\nG(2)"
    assert refusal(dclk.compile, text, 3).count("error") == 1


def test_a_long_line_is_shown_around_the_mistake():
    report = refusal(dclk.compile, f"Together({'1, ' * 5000}oops, {'2, ' * 5000}3)", 2)
    _, shown, carets, _ = report.splitlines()
    assert len(shown) < 130
    assert shown[carets.index("^") :].startswith("oops")


def test_a_flood_of_messages_is_cut_short():
    assert refusal(dclk.compile, "oops\n" * 100_000, 2).endswith("stopped after 100 errors")
    with pytest.warns(dclk.DclkWarning, match="and 980 more warnings"):
        dclk.compile("Together(1, 1)\n" * 1000, 2)


def test_unreadable_files(tmp_path):
    assert "No such file" in refusal(dclk.compile_file, tmp_path / "missing.dclk")
    assert "cannot read" in refusal(dclk.compile_file, tmp_path)
    (tmp_path / "koi.dclk").write_bytes("group покупатели = {1}".encode("koi8_r"))
    assert "save it as UTF-8" in refusal(dclk.compile_file, tmp_path / "koi.dclk", 2)
    dclk.compile("", 2).save(tmp_path / "done.dclkc")
    assert "already compiled" in refusal(dclk.compile_file, tmp_path / "done.dclkc", 2)
    assert "use compile_file" in refusal(dclk.compile, tmp_path / "done.dclkc")


def test_mangled_source_raises_nothing_else():
    """Without k only the front end runs, so thousands of tries fit in seconds."""
    rng = random.Random(0)
    lines = (GOLDEN / "mistakes.dclk").read_text().splitlines()[1:]
    pieces = [*'(){},:="\n#.- \0\ud800', "..", "all", "in", "not", "def", "span", "9" * 30, "1e999"]
    reports = set()
    for _ in range(2500):
        text = "\n".join(lines[:3] + rng.sample(lines, 2))
        for _ in range(rng.randint(1, 4)):
            at = rng.randrange(len(text))
            text = text[:at] + rng.choice(pieces) + text[at + rng.randint(0, 3) :]
        with warnings.catch_warnings(action="ignore"):
            reports.add(refusal(dclk.compile, text.replace("clusters", "points")))
    assert len(reports) > 1000  # each names its own mistakes


@pytest.mark.parametrize(
    "text",
    [
        "clusters ten\nApart(0, 1)",
        "clusters 2\npoints 60,000\nTogether(all)\nspan(1) all",
        "clusters 2\ngroup a = {1}\ngroup c = {\n0 5,\na,\na,\n}\nTogether(c)",
        "clusters 2\n(Together(0, 1) and\nApart(1, 2) Apart(2, 3) and\nApart(3, 4))",
        "clusters 2\ng = {1, 2}\nTogether(g)",
        "clusters 2\ngrup g = {1, 2}\nTogether(g)",
    ],
)
def test_one_mistake_gives_one_message(text):
    assert refusal(dclk.compile, text).count("error") == 1


@pytest.mark.parametrize(
    ("wrong", "advice", "mended"),
    [
        ("size(30%) all", "30% of 200 is 60", "size(60) all"),
        ("size(20..30%) all", "multiply the share", "size(40..60) all"),
        ("size(12.5%..) all", "multiply the share", "size(25..) all"),
        ("size(0.3) all in 1", "multiply the share", "size(60) all in 1"),
        ("span(50%) {0..9}", "`span(7)` is at most 7", "span(2) {0..9}"),
        ("size(..70) all", "`size(7)` is at most 7", "size(70) all"),
        ("size(>=3) all", "`size(3..)` is at least 3", "size(3..) all"),
        ("size(30, 70) all", "`size(3..7)`", "size(30..70) all"),
        ("size(2) {0..5} in {0, 1}", "a statement for each", "size(2) {0..5} in 0"),
        ("Apart(0, 1) confidence 95%", "`confidence 0.95`", "Apart(0, 1) confidence 0.95"),
        ("Apart(0, 1) confidence 0,8", "take a point", "Apart(0, 1) confidence 0.8"),
        ("Apart(0, 1) confidence 0.2", "(...) confidence 0.8", "not (Apart(0, 1)) confidence 0.8"),
        ("Apart(0, 1) confidence 0.5", "remove the statement", ""),
        ("size(9) all in 0 confidence 0.2", "the bounds", "size(10..) all in 0 confidence 0.8"),
        ("Apart(0, 1) % why", "comments start", "Apart(0, 1) # why"),
        ("Apart(doc-17, 3)", "double quotes", 'Apart("doc-17", 3)'),
        ("group new-rows = {1}", "digits and `_`", "group new_rows = {1}"),
        ("- Apart(0, 1)", "delete it", "Apart(0, 1)"),
        ("Together({1:5})", "two dots", "Together({1..5})"),
        ("k = 4", "`clusters 10`", "clusters 4"),
    ],
)
def test_following_a_hint_mends_the_line(wrong, advice, mended):
    ids = [f"doc-{row}" for row in range(200)]
    assert advice in refusal(dclk.compile, wrong, 4, ids=ids).partition("help:")[2]
    dclk.compile(mended, 4, ids=ids)


def test_a_suggestion_is_found_among_many_ids():
    ids = [f"sample-{row * 7919:09}" for row in range(15_000)]
    assert f"mean `{ids[9000]}`" in refusal(dclk.compile, f'In("{ids[9000]}x", 0)', 2, ids=ids)


TABLE = pa.table(
    {
        "age": [10, 20, 70, 80, None, 35],
        "home town": ["Lyon", "Nice", "Lyon", "Pau", None, "Pau"],
        "household": [1, 1, 2, 2, 2, 3],
        "demand": [1, 2.5, math.nan, 4, 5, 6],
        "ratio": [1, 2, math.inf, 1, 1, 1],
        "load": [100, 200, 300, 400, 210, 100],
        "active": [True, False] * 3,
        "day": [date(2024, 1, day) for day in range(1, 7)],
        "zip": ["1", "2", "n/a", "4", "5", "6"],
        **{name: [1] * 6 for name in ("weight", "size", "twice")},
    }
).append_column("twice", [[2] * 6])


def test_each_mistake_about_columns_has_its_fix(request):
    text = (GOLDEN / "column_mistakes.dclk").read_text()
    with pytest.raises(dclk.DclkError) as caught:
        compile_source(text, "rules.dclk", None, None, None, data=TABLE)
    found = caught.value.diagnostics
    assert [each.line for each in found] == list(range(3, text.count("\n") + 1))
    assert all(each.help for each in found)
    if request.config.getoption("--refresh-golden"):
        (GOLDEN / "column_mistakes.txt").write_text(f"{caught.value}\n")
    assert f"{caught.value}\n" == (GOLDEN / "column_mistakes.txt").read_text()


@pytest.mark.parametrize(
    ("text", "column", "words"),
    [
        ("Together({where age > 3})", 17, "help: give the table with --data"),
        ("total(3) load", 10, "help: give the table with --data"),
        ("for each g by household: Together(g)", 1, "help: give the table with --data"),
        ('names "a", "a"', 12, "declared twice"),
        ('names "a" = 1, "b" = 1', 22, "already called `a`"),
        ('names " "', 7, "cannot be empty"),
        ('names "a" = 3', 13, "out of range"),
        ('names "a", "b" = 0, "c"\nIn(0, 1)', 21, "help: allow 4 clusters"),
        ('names "a", "b" = 0, "c"\nIn(0, 1)', 21, '`names "c" = 1`'),
        ('names "a", "b", "c", "d"', 22, "allow 4 clusters, or remove a name"),
        ("clusters 30..5", 10, "help: write `5..30`"),
        ("clusters 0..5", 10, "between 1 and 10,000"),
        ("clusters 5..", 13, "`clusters 5..30` or `clusters auto`"),
    ],
)
def test_mistakes_without_data(text, column, words):
    report = refusal(dclk.compile, text, 3)
    assert report.startswith(f"<text>:1:{column}: error")
    assert words in report
