"""What a person reads after a mistake."""

import contextlib
import random
import warnings
from pathlib import Path

import pytest

import dclk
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
    refused = 0
    for _ in range(2500):
        text = "\n".join(lines[:3] + rng.sample(lines, 2))
        for _ in range(rng.randint(1, 4)):
            at = rng.randrange(len(text))
            text = text[:at] + rng.choice(pieces) + text[at + rng.randint(0, 3) :]
        with warnings.catch_warnings(action="ignore"), contextlib.suppress(dclk.DclkError):
            dclk.compile(text.replace("clusters", "points"))
            continue
        refused += 1
    assert refused == 2500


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


def test_a_suggestion_is_found_among_many_ids():
    ids = [f"sample-{row * 7919:09}" for row in range(15_000)]
    assert f"mean `{ids[9000]}`" in refusal(dclk.compile, f'In("{ids[9000]}x", 0)', 2, ids=ids)
