"""The solvers where OR-Tools cannot be imported."""

import itertools
import random
import re
import sys
import warnings

import numpy as np
import pytest
from scipy.special import softmax

import dclk
from dclk_compiler.solving.budget import Budget
from dclk_compiler.solving.decoding import best_labels
from dclk_compiler.solving.solvers import general
from helpers import quick, seeds
from oracle import assignments, mixed_cases, source, truth_table


class Clash:
    def find_spec(self, name, *_):
        if name == "ortools":
            raise OSError("libortools.so.9: undefined symbol")


def test_a_fit_keeps_its_statements_and_warns_once(monkeypatch, request):
    for name in [name for name in sys.modules if re.match(r"ortools|.*cp_sat$", name)]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setattr(sys, "meta_path", [Clash(), *sys.meta_path])
    general._solver.cache_clear()
    request.addfinalizer(general._solver.cache_clear)
    X = np.random.default_rng(0).normal(size=(30, 4))
    X[:10] = 0  # so the model cannot part them, and they are too many to eliminate
    circuits = dclk.from_pairs(None, np.transpose(np.triu_indices(10, 1)), 10)
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = quick("default", 10).fit(X, constraints=circuits)
        assert dclk.find_conflict(circuits).status == "consistent"
    assert circuits.satisfied(model.labels_).all()
    (warning,) = (str(each.message) for each in caught if "OR-Tools" in str(each.message))
    assert warning.startswith("OR-Tools cannot be imported")
    assert "undefined symbol" in warning


@pytest.fixture
def without_ortools(monkeypatch):
    general._solver.cache_clear()
    with monkeypatch.context() as patch, pytest.warns(dclk.DclkWarning, match="OR-Tools"):  # noqa: PT031
        patch.setitem(sys.modules, "dclk_compiler.solving.solvers.cp_sat", None)
        general._solver()
    yield
    general._solver.cache_clear()


@pytest.mark.parametrize("seed", seeds(8))
def test_against_enumeration(seed, every_method, without_ortools, monkeypatch):
    rng = random.Random(seed)
    n, k = rng.choice([(8, 2), (6, 3), (5, 4)])
    cases = mixed_cases(rng, n, k, rng.randint(2, 9))
    S = softmax(np.random.default_rng(seed).normal(size=(n, k)), 1)
    worlds, broken = assignments(n, k), ~truth_table(cases, n, k)
    confidences = np.array([case.confidence for case in cases])
    soft = confidences < 1
    odds = np.log(confidences[soft] / (1 - confidences[soft]))
    penalties = np.array([case.weight for case in cases])[soft] * odds
    costs = penalties @ broken[soft] - np.log(S)[np.arange(n), worlds].sum(1)
    costs[broken[~soft].any(0)] = np.inf
    circuits = dclk.compile(source(cases), k, n, check=False)
    for method in every_method:
        if "wide" in method:
            monkeypatch.setattr("dclk_compiler.solving.solvers.clauses.WIDE", 2)
        found = dclk.find_conflict(circuits)
        assert found.status == ("conflict" if costs.min() == np.inf else "consistent")
        if found.status == "conflict":
            assert found.minimal
            assert broken[found.statements].any(0).all()
            continue
        best = dclk.decode(circuits, S, time_limit=None)
        assert best.optimal
        assert costs[worlds.index(tuple(best.labels))] == pytest.approx(costs.min(), abs=1e-6)


def test_a_conflict_too_wide_to_eliminate_is_still_proven(without_ortools):
    pairs = list(itertools.combinations(range(11), 2))
    found = dclk.find_conflict(dclk.from_pairs(None, pairs, 10), time_limit=None)
    assert (found.status, len(found.statements), found.minimal) == ("conflict", len(pairs), True)


def test_a_search_that_is_cut_short_proves_nothing_and_repeats(without_ortools):
    classes = np.arange(200) % 5
    circuits = dclk.simulate.pairs(classes, 2000, must_share=0, random_state=0)
    costs = np.random.default_rng(0).normal(size=(200, 5)) - np.eye(5)[classes]
    with warnings.catch_warnings(action="error"):
        first, second = (
            best_labels(circuits, costs, Budget(work=0.1, reserve=Budget(work=20)))[0]
            for _ in range(2)
        )
    assert (first.optimal, first.violated) == (False, [])
    np.testing.assert_array_equal(first.labels, second.labels)
