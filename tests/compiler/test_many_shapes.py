"""Files of many shapes: one SDD for symmetric ones, every core, and a progress bar."""

import itertools
import os
import random
import subprocess

import numpy as np
import pytest

import dclk
from dclk_compiler import pool
from dclk_compiler.frontend import progress
from dclk_compiler.sdd.isolation import SddWorker
from dclk_runtime.circuits.truth import holds
from helpers import normal, refusal, saved_bytes, seeds

pytestmark = pytest.mark.own_sdd_processes

# Each line has a shape of its own, and no twin. Some have no SDD.
DISTINCT = "\n".join(
    [f"In(0, {i}) or Apart(0, 1) and In(1, {j})" for i in range(5) for j in range(5)]
    + ["span(2) {0..39}", "not span(2) {0..39}", "size(2) {0..5}"]
)


@pytest.fixture
def processes(monkeypatch):
    """Every process that is started."""
    started = []

    class Recorded(subprocess.Popen):
        def __init__(self, *arguments, **keywords):
            super().__init__(*arguments, **keywords)
            started.append(self)

    monkeypatch.setattr(subprocess, "Popen", Recorded)
    return started


def use_cores(monkeypatch, count):
    """However little work there is."""
    monkeypatch.setattr(pool, "usable_cores", lambda: count)
    monkeypatch.setattr(pool, "_WORTH_SHARING", 0)


def test_the_number_of_cores_changes_no_byte_and_no_message(monkeypatch, processes, tmp_path):
    crowded = " or ".join(["span(2) {0..39}", *(f"In({i}, 0)" for i in range(201))])
    faulty = f"{DISTINCT}\n{crowded}\nIn(0, 1) and In(0, 2)"
    results = []
    for cores in (1, 3):
        use_cores(monkeypatch, cores)
        processes.clear()
        results.append([saved_bytes(dclk.compile(DISTINCT, 5, check=False), tmp_path)])
        assert len(processes) == cores
        results[-1].append(refusal(dclk.compile, faulty, 5))
        assert all(process.returncode is not None for process in processes)
    assert results[0] == results[1]
    assert ":29:1: error: this statement is too large" in results[0][1]
    assert ":30:1: error: this statement can never hold" in results[0][1]


def test_workers_start_only_where_there_is_work_for_them(monkeypatch, processes):
    monkeypatch.setattr(pool, "usable_cores", lambda: 3)
    dclk.compile("size(1) {0, 1}\nspan(2) {0..99}\nTogether(1, 2)\nIn(2, 0)", 5)
    assert not processes
    dclk.compile(DISTINCT, 5, check=False)
    assert len(processes) == 1
    dclk.compile(
        "\n".join(f"not In(0, {{{i}, {j}}})" for i in range(16) for j in range(i)), 16, check=False
    )
    assert len(processes) == 1 + 3


def test_an_interruption_leaves_no_worker(monkeypatch, processes):
    use_cores(monkeypatch, 2)

    steps = []

    def interrupt(bar, count):
        steps.append(bar.unit)
        if steps.count("shape") == 3:
            raise KeyboardInterrupt

    monkeypatch.setenv("DCLK_PROGRESS", "1")
    monkeypatch.setattr("tqdm.tqdm.update", interrupt)
    dense = " and ".join(f"Apart({i}, {j})" for i in range(14) for j in range(i) if (i * j + i) % 3)
    slow = [f"{dense} and In(0, {cluster})" for cluster in range(20)]
    with pytest.raises(KeyboardInterrupt):
        dclk.compile("\n".join(["Apart(0, 1)", "not In(0, 0)", "not In(1, 1)", *slow]), 60)
    assert [process.returncode is not None for process in processes] == [True, True]


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="no affinity on this system")
def test_the_affinity_bounds_the_cores(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {5})
    assert pool.usable_cores() == 1


@pytest.mark.parametrize(
    ("choice", "terminal", "delay", "shown"),
    [
        ("", True, 0, True),
        ("", True, 999, False),
        ("", False, 0, False),
        ("1", False, 0, True),
        ("0", True, 0, False),
    ],
)
def test_the_bar_waits_and_needs_a_watcher(choice, terminal, delay, shown, monkeypatch, capsys):
    monkeypatch.setenv("DCLK_PROGRESS", choice)
    monkeypatch.setattr("sys.stderr.isatty", lambda: terminal)
    monkeypatch.setattr(progress, "DELAY_SECONDS", delay)
    monkeypatch.setattr(progress, "REFRESH_SECONDS", 0)
    dclk.compile("size(1) {0, 1}\nsize(2) {0..3}", 5)
    output, errors = capsys.readouterr()
    assert not output
    assert (
        ("reading" in errors and "compiling" in errors and "1/2" in errors) if shown else not errors
    )


def random_formula(rng, depth=2):
    """Text with P0 to P4 for its points, written in a random one of its symmetric ways."""
    if depth and rng.random() < 0.8:
        word = rng.choice(["and", "or", "iff", "implies"])
        parts = [random_formula(rng, depth - 1) for _ in range(2)]
        opening = rng.choice(["(", "(", "not ("])
        return lambda mix: (
            opening
            + f" {word} ".join(
                p(mix) for p in (parts if word == "implies" else mix.sample(parts, 2))
            )
            + ")"
        )
    atom = rng.choice(["Together(%s)", "Apart(%s)", "Apart(%s)", "In({%s}, 1)", "span(2) {%s}"])
    points = rng.sample(["P0", "P1", "P2", "P3", "P4"], rng.choice([2, 2, 3]))
    return lambda mix: atom % ", ".join(mix.sample(points, len(points)))


@pytest.mark.filterwarnings("ignore:(?s).*always holds")
@pytest.mark.parametrize("seed", seeds(1))
def test_shapes_that_share_an_sdd_have_their_own_probabilities(seed, monkeypatch):
    rng, k, builds = random.Random(seed), 3, []
    formulas = [random_formula(rng) for _ in range(40)]
    lines = [f"{formula(rng)} or In(P4, 0)".replace("P", "") for formula in formulas * 5]
    build = SddWorker.compile
    monkeypatch.setattr(SddWorker, "compile", lambda *given: builds.append(1) or build(*given))
    circuits = dclk.compile("\n".join(lines), k, check=False)
    assert 0 < len(builds) <= len(formulas) < len(circuits.shapes) / 2
    S = normal(5, k).softmax(1)
    worlds = np.array(list(itertools.product(range(k), repeat=5)))
    chances = S.numpy()[np.arange(5), worlds].prod(1)
    scores = (-dclk.ExpertLoss(circuits, "none", "torch")(S)).exp()
    for number, score in enumerate(scores.tolist()):
        statement = circuits.statement(number)
        formula = circuits.shapes[statement.shape].formula
        expected = chances @ holds(formula, worlds[:, statement.points], k)
        assert score == pytest.approx(expected, rel=1e-9), statement.text
