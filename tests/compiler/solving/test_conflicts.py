"""`find_conflict`, and the warning of `compile`."""

import itertools
import random

import numpy as np
import pytest

import dclk
from helpers import refusal, seeds
from oracle import mixed_cases, source, truth_table


def conflict(lines, k, n=None, **options):
    return dclk.find_conflict(dclk.compile("\n".join(lines), k, n, check=False), **options)


def pairwise_apart(points):
    return [f"Apart({a}, {b})" for a, b in itertools.combinations(points, 2)]


@pytest.mark.parametrize("seed", seeds(20))
def test_against_enumeration(seed, every_method):
    rng = random.Random(seed)
    n, k = rng.choice([(8, 2), (6, 3), (5, 4)])
    cases = mixed_cases(rng, n, k, rng.randint(4, 12), soft=0.1)
    truth = truth_table(cases, n, k)
    hard = [number for number, case in enumerate(cases) if case.confidence == 1]
    circuits = dclk.compile(source(cases), k, n, check=False)
    for _ in every_method:
        found = dclk.find_conflict(circuits)
        if truth[hard].all(0).any():
            assert (found.status, found.statements) == ("consistent", [])
            continue
        assert (found.status, found.minimal) == ("conflict", True)
        assert found.statements == sorted(set(found.statements) & set(hard))
        assert not truth[found.statements].all(0).any()
        for spared in itertools.combinations(found.statements, len(found.statements) - 1):
            assert truth[list(spared)].all(0).any()


def test_three_lines_among_a_thousand_harmless_ones():
    lines = [f"{('Together', 'Apart')[i % 2]}({i + 2}, {i + 3})" for i in range(1000)]
    lines[5:5], lines[500:500] = ["Together(0, 1)"], ["odd: Apart(0, 2)"]
    lines.append("Together(1, 2)")
    assert conflict(lines, 3).statements == [5, 500, 1002]
    with pytest.warns(dclk.ConflictWarning) as caught:
        assert len(dclk.compile("\n".join(lines), 3)) == 1003
    assert str(caught[0].message).splitlines()[:4] == [
        "these 3 hard statements cannot all hold with 3 clusters:",
        "  line 6: Together(0, 1)",
        "  line 501: odd: Apart(0, 2)",
        "  line 1003: Together(1, 2)",
    ]


@pytest.mark.parametrize("k", [2, 10])
def test_one_point_too_many_for_the_clusters(k):
    lines = pairwise_apart(range(k + 1))
    found = conflict([*lines, "Apart(0, 20)"], k)
    assert (found.statements, found.minimal) == (list(range(len(lines))), True)
    assert conflict(lines, k + 1).status == "consistent"
    assert conflict([*lines[1:], f"{lines[0]} confidence 0.99"], k).status == "consistent"


def test_long_cycles():
    chain = [f"Together({i}, {i + 1})" for i in range(10_000)]
    found = conflict([*chain, "Together(20, 20000)", "Apart(10000, 0)"], 5)
    assert (found.statements, found.minimal) == ([*range(10_000), 10_001], True)
    odd = [f"Apart({i}, {(i + 1) % 101})" for i in range(101)]
    assert (conflict(odd, 2).statements, conflict(odd, 3).status) == (
        list(range(101)),
        "consistent",
    )


@pytest.mark.parametrize(
    ("lines", "cheap"),
    [
        (["size(6000..) all in 0", "size(5000..) all in 1"], True),
        (["size(4000) all", "Together({0..2999})", "Together({2999..4100})"], True),
        (["size(10) {0..99} in 2", "In({5..15}, 2)"], True),
        (["In(0, 1)", "Together(0, 1)", "not In(1, {1, 2})"], True),
        (
            ["size(3000..) {0..4999} in 0", "size(3000..) {5000..9999} in 0", "size(5000) all"],
            False,
        ),
        (
            ["size(3500) all", *(f"Together({{{i}..{i + 1999}}})" for i in range(0, 8000, 2000))],
            False,
        ),
        (["span(2) all", *pairwise_apart([1, 500, 9000])], False),
        (["span(2) all", "size(1..) {0..99}"], False),
        (["Apart(0, 1) implies Together(all)", "In(0, 0)", "In(1, 2)"], False),
    ],
)
def test_conflicts_of_large_statements(lines, cheap):
    found = conflict(["Apart(9990, 9991) or In(9992, 0)", *lines], 3, 10_000)
    assert (found.statements, found.minimal) == (list(range(1, len(lines) + 1)), True)
    if cheap:
        with pytest.warns(dclk.ConflictWarning, match=f"these {len(lines)} hard statements"):
            dclk.compile("\n".join(lines), 3, 10_000)


def test_many_pairs_beside_tight_sizes():
    classes = np.arange(20_000) % 10
    must, cannot = dclk.simulate.pair_arrays(classes, 3000, random_state=0)
    lines = [f"Together({a}, {b})" for a, b in must] + [f"Apart({a}, {b})" for a, b in cannot]
    assert conflict([*lines, "size(2000) all"], 10, 20_000).status == "consistent"


def test_out_of_time_is_unknown_and_never_a_guess():
    found = conflict(pairwise_apart(range(13)), 12, time_limit=0)
    assert (found.status, found.statements, found.minimal) == ("unknown", [], False)
    assert "time ran out" in str(found)
    unshrunk = conflict([*pairwise_apart(range(3)), "Apart(0, 3)", "Apart(1, 3)"], 2, time_limit=0)
    assert (unshrunk.status, unshrunk.minimal) == ("conflict", False)
    assert "may play no part" in str(unshrunk)


def test_pairs_from_arrays_and_bad_arguments():
    found = dclk.find_conflict(dclk.from_pairs([(7, 3)], [(1, 2), (3, 7)], 4))
    assert str(found).endswith("statement 0: Together(7, 3)\n  statement 2: Apart(3, 7)")
    assert dclk.find_conflict(dclk.compile("", 2)).status == "consistent"
    assert "takes compiled circuits" in refusal(dclk.find_conflict, "rules.dclk")
    assert "from 0 up" in refusal(dclk.find_conflict, found.circuits, time_limit=-1)


def test_a_colouring_that_the_solver_leaves_open_is_still_found(monkeypatch):
    pairs = dclk.simulate.pair_arrays(np.arange(2000) % 5, 10_000, must_share=0, random_state=0)
    monkeypatch.setattr(
        "dclk_compiler.solving.unsatisfiable_cores.improved", lambda _, labels, *rest: labels
    )
    monkeypatch.setattr("dclk_compiler.solving.solvers.cp_sat._SECONDS_FOR_AN_ENTRY", 1.0)
    assert dclk.find_conflict(dclk.from_pairs(*pairs, 5), time_limit=600).status == "consistent"
    assert dclk.find_conflict(dclk.from_pairs(*pairs, 3), time_limit=0.5).status == "unknown"
