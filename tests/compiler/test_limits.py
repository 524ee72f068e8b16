"""Oversized input is refused at its line, and the interpreter survives."""

import subprocess
import sys

import pytest

import dclk
from dclk_compiler import limits
from dclk_compiler.sdd import isolation
from dclk_compiler.sdd.isolation import SddWorker
from dclk_runtime.circuits.formula import Together
from helpers import refusal

pytestmark = pytest.mark.own_sdd_processes

ATOM = "Apart(0, 1)"
DOUBLING = "def F0(a) = In(a, 0)\n" + "".join(
    f"def F{i + 1}(a) = F{i}(a) and F{i}(a)\n" for i in range(60)
)
CHAINED = "def F0(a) = In(a, 0)\n" + "".join(f"def F{i + 1}(a) = F{i}(a)\n" for i in range(2000))
DENSE = " and ".join(f"Apart({i}, {j})" for i in range(14) for j in range(i) if (i * j + i) % 3)


@pytest.mark.parametrize(
    ("text", "k", "line", "words"),
    [
        ("(" * 100_000 + ATOM + ")" * 100_000, 2, 1, "nested more than 100 deep"),
        ("Together(" + "{" * 5000 + "1" + "}" * 5000 + ")", 2, 1, "nested more than 100 deep"),
        ("not " * 100_000 + ATOM, 2, 1, "nested more than 100 deep"),
        (" implies ".join([ATOM] * 5000), 2, 1, "nested more than 100 deep"),
        (" iff ".join([ATOM] * 5000), 2, 1, "nested more than 100 deep"),
        (CHAINED + "F2000(1)", 2, 101, "nested more than 100 deep"),
        (DOUBLING + "F60(1)", 2, 13, "expands to more than 10,000"),
        (f"def F(a) = In(a, {{{'0, ' * 9000}}})\n" + "F(1)\n" * 999, 2, 1, "passes its limit of"),
        ("(" * 5_000_000, 2, 1, "nested more than 100 deep"),
        ("=" * 1_000_000, 2, 1, "does not belong here"),
        ("Together({0..2000000000})", 2, 1, "the limit is 2,000,000"),
        ("points 2000000000\nTogether(all)", 2, 2, "the limit is 2,000,000"),
        ("".join(f"group g{i} = all\n" for i in range(99)) + "points 2000000", 2, 16, "30,000,000"),
        (f"Together(0, {'9' * 5000})", 2, 1, "is too large"),
        ("Together(0, 3000000000)", 2, 1, "out of range"),
        ("clusters 1000000\n" + ATOM, None, 1, "between 1 and 10,000"),
        ("clusters 0\n" + ATOM, None, 1, "between 1 and 10,000"),
        (" or ".join(f"Apart({i}, {i + 1})" for i in range(400)), 100, 1, "SDD variables"),
        ("Apart({0..29})", 100, 1, "steps to score"),
        ("not span(5) {0..99}", 100, 1, "steps to score"),
        ("span(50) {0..999}", 100, 1, "steps to score"),
        ("span(5) {0..999999}", 10, 1, "steps to score"),
        ("span(5) {0..999} or span(5) {500..1499} or span(4) {200..700}", 10, 1, "steps to score"),
        ("span(3) {0..999}", 100, 1, "400,000 distinct transitions"),
    ],
    ids=range(24),
)
def test_refusals_name_the_line(text, k, line, words):
    first = refusal(dclk.compile, text, k).splitlines()[0]
    assert first.startswith(f"<text>:{line}:")
    assert words in first


def test_what_is_just_inside_the_limits_compiles_and_loads(tmp_path):
    nested = "(" * 99 + "not " * 98 + ATOM + ")" * 99
    text = "\n".join(
        [nested, " or ".join([ATOM] * 5000), " implies ".join([ATOM] * 98 + ["In(0, 0)"])]
    )
    dclk.compile(text, 3).save(tmp_path / "deep.dclkc")
    assert dclk.load(tmp_path / "deep.dclkc").satisfied([1, 2]).tolist() == [True, True, False]


@pytest.mark.parametrize("k", [0, -1, 10_001, 2.5, "3", True])
def test_bad_cluster_counts(k):
    assert "from 1 to 10,000" in refusal(dclk.compile, ATOM, k)


def test_file_size(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 2**20)
    (tmp_path / "big.dclk").write_bytes(b"#" * (2**20 + 1))
    assert "larger than the limit of 1 MiB" in refusal(dclk.compile_file, tmp_path / "big.dclk", 2)


def test_an_sdd_that_grows_too_large_is_stopped(monkeypatch):
    lower_limit = "import dclk_compiler.limits as limits; limits.MAX_SDD_ELEMENTS = 50_000; "
    start = isolation._START.replace("from dclk_compiler", lower_limit + "from dclk_compiler")
    monkeypatch.setattr(isolation, "_START", start)
    report = refusal(dclk.compile, f"{ATOM}\n{DENSE}", 60)
    assert "the limit of 50,000 elements" in report
    assert report.startswith("<text>:2:1: error: this statement is too large: building its SDD")


def test_the_clock_stops_a_build_and_the_next_shape_still_builds(monkeypatch):
    monkeypatch.setattr(limits, "MAX_SDD_SECONDS", 1.0)
    report = refusal(dclk.compile, f"{DENSE}\nTogether(0, 1) and Apart(0, 1)", 60)
    assert (
        ":1:1: error: this statement is too large: building its SDD passes the limit of 1 s"
        in report
    )
    assert ":2:1: error: this statement can never hold" in report


def test_a_worker_that_dies_is_a_refusal():
    with SddWorker() as worker:
        worker.compile(Together((0, 1)), 3)
        worker._process.kill()
        with pytest.raises(limits.TooLarge, match="ran out of memory"):
            worker.compile(Together((0, 1)), 3)
        assert worker.compile(Together((0, 1)), 10).sdd_size == 34


def test_the_files_circuits_are_bounded_together(monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_ELEMENTS", 150)
    report = refusal(dclk.compile, f"{ATOM}\n{ATOM}\nTriplet(0, 1, 2)", 10)
    assert ":3:1: error: this statement is too large: with it, the file's circuits" in report
    assert "the file's circuits" in refusal(dclk.compile, "span(3) {0..99}", 10)


def test_an_unguarded_script_runs_once(tmp_path):
    (tmp_path / "script.py").write_text(f"import dclk\nprint(len(dclk.compile('{ATOM}', 100)))")
    done = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "1\n", "")


def test_many_quick_requests_do_not_exhaust_the_worker():
    """Each starts a watchdog thread, and several of those can be alive at once."""
    with SddWorker() as worker:
        assert {worker.compile(Together((0, 1)), 2).sdd_size for _ in range(2000)} == {2}
