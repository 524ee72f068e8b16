"""`decode`."""

import itertools
import random
import re
import warnings

import numpy as np
import pytest
import torch
from scipy.optimize import linear_sum_assignment
from scipy.special import softmax

import dclk
from dclk_compiler.solving.budget import Budget
from dclk_compiler.solving.decoding import best_labels
from dclk_compiler.solving.judgements import is_judgement
from helpers import refusal, seeds
from oracle import assignments, mixed_cases, source, truth_table


def noisy(classes, k, signal, seed=0):
    """Logits that favour these classes."""
    return np.random.default_rng(seed).normal(size=(len(classes), k)) + signal * np.eye(k)[classes]


def score(z, labels):
    return z[np.arange(len(z)), labels].sum()


@pytest.mark.parametrize("seed", seeds(20))
def test_against_enumeration(seed, every_method):
    rng = random.Random(seed)
    n, k = rng.choice([(8, 2), (6, 3), (5, 4)])
    cases = mixed_cases(rng, n, k, rng.randint(2, 9))
    S = softmax(noisy([0] * n, k, 1, seed), 1)
    worlds, broken = assignments(n, k), ~truth_table(cases, n, k)
    odds = [
        c.weight * np.log(c.confidence / (1 - c.confidence)) if c.confidence < 1 else 0
        for c in cases
    ]
    costs = odds @ broken - np.log(S)[np.arange(n), worlds].sum(1)
    circuits = dclk.compile(source(cases), k, n, check=False)
    hard = circuits.confidences == 1
    failures = broken[hard].sum(0)
    broken_rules = broken[hard & ~is_judgement(circuits)].sum(0)
    for _ in every_method:
        with warnings.catch_warnings(record=True, action="always") as caught:
            best = dclk.decode(circuits, S, time_limit=None)
        world = worlds.index(tuple(best.labels))
        assert best.optimal
        assert broken_rules[world] == broken_rules.min()
        if best.wrong_share:  # no labels are better that give up no other hard statement
            rivals = (broken[hard] <= broken[hard, world, None]).all(0)
            assert failures.min() > 0
        else:
            rivals = (broken_rules == broken_rules.min()) & (failures <= failures[world])
            assert failures[world] == failures[rivals].min()
        assert costs[world] == pytest.approx(costs[rivals].min(), abs=1e-6)
        assert best.violated == np.flatnonzero(broken[:, world]).tolist()
        proofs = [re.search("contradict|cannot all hold with", str(w.message)) for w in caught]
        assert list(map(bool, proofs)) == [True] * bool(failures.min())


def test_a_chain_of_ten_thousand_is_optimal_with_no_time_at_all():
    n, k = 10_001, 4
    z, best = noisy([0] * n, k, 1), np.zeros(k)
    for row in z:
        best = row + np.where(np.eye(k), -np.inf, best).max(1)
    chain = dclk.from_pairs(None, np.column_stack([np.arange(n - 1), np.arange(1, n)]), k)
    found = dclk.decode(chain, logits=z, time_limit=0)
    assert (found.optimal, found.violated) == (True, [])
    assert score(z, found.labels) == pytest.approx(best.max())


@pytest.mark.parametrize("rows", ["skewed", "repeated", "uniform"])
def test_capacities_against_an_assignment(rows):
    n, k = 2000, 4
    z = noisy(np.arange(n) % 5 // 3, k, 2)
    z = {"skewed": z, "repeated": z[np.arange(n) % 7], "uniform": 0 * z}[rows]
    found = dclk.decode(dclk.compile("size(500) all", k, n), logits=z, time_limit=0)
    seats = linear_sum_assignment(z.repeat(500, 1), maximize=True)[1]
    assert (found.optimal, found.violated) == (True, [])
    assert score(z, found.labels) == pytest.approx(score(z, seats // 500), abs=1e-6)


def test_crossing_bounds_beside_pairs():
    n, k = 6000, 5
    classes = np.arange(n) % k
    must, cannot = dclk.simulate.pair_arrays(classes, 1500, random_state=0)
    lines = [f"Together({a}, {b})" for a, b in must] + [f"Apart({a}, {b})" for a, b in cannot]
    lines += ["size(1200) all", "size(600) {0..2999}", "size(390..410) {2000..3999}"]
    z = noisy(classes, k, 2) + np.arange(k) / 2
    found = dclk.decode(dclk.compile("\n".join(lines), k, n), logits=z, time_limit=0)
    assert found.violated == []
    assert score(z, found.labels) > score(z, classes)


def test_wide_spans():
    n, k = 10_000, 10
    z = noisy(np.arange(n) % 3, k, 2)
    found = dclk.decode(dclk.compile("span(2) all", k, n), logits=z)
    best = max(z[:, pair].max(1).sum() for pair in itertools.combinations(range(k), 2))
    assert (found.optimal, score(z, found.labels)) == (True, pytest.approx(best))

    z[:, 0] += 20
    found = dclk.decode(
        dclk.compile("not Together(all)\nApart(0, 1) or span(3..) all", k, n), logits=z
    )
    losses = z[:, :1] - z[:, 1:]
    assert (found.optimal, found.violated) == (True, [])
    assert z[:, 0].sum() - score(z, found.labels) == pytest.approx(losses[:2].min())


def test_a_dense_group_is_consistent_but_not_called_optimal_and_a_count_of_work_repeats():
    classes = np.arange(200) % 5
    _, cannot = dclk.simulate.pair_arrays(classes, 2500, random_state=0)
    circuits, z = dclk.from_pairs(None, cannot, 5), noisy(classes, 5, 1)
    runs = [
        best_labels(circuits, -z, Budget(work=0.1, reserve=Budget(work=20)))[0] for _ in range(2)
    ]
    assert (runs[0].optimal, runs[0].violated) == (False, [])
    np.testing.assert_array_equal(runs[0].labels, runs[1].labels)


def test_wrong_judgements_among_dense_ones():
    classes = np.arange(200) % 4
    circuits = dclk.simulate.pairs(classes, 2000, flipped=0.05, random_state=0)
    with pytest.warns(dclk.ConflictWarning, match="cannot all hold"):
        found = dclk.decode(circuits, logits=noisy(classes, 4, 1.5), time_limit=0)
    assert 0 < len(found.violated) <= dclk.metrics.violations(circuits, classes)


def test_many_spans_of_medium_width_are_optimal_with_no_time_at_all():
    text = "".join(f"span(2) {{{first}..{first + 29}}}\n" for first in range(0, 600, 30))
    z = noisy([0] * 600, 10, 0)
    found = dclk.decode(dclk.compile(text, 10), logits=z, time_limit=0)
    pairs = list(itertools.combinations(range(10), 2))
    best = z.reshape(20, 30, 10)[..., pairs].max(3).sum(1).max(1).sum()
    assert (found.optimal, found.violated) == (True, [])
    assert score(z, found.labels) == pytest.approx(best)


@pytest.mark.parametrize("other", ["size(300..) all in 0", "span(2) {0..499}"])
def test_of_two_wide_statements_that_clash_one_is_kept_with_no_time_at_all(other):
    circuits = dclk.compile(f"size(190..210) all\n{other}", 5, 1000, check=False)
    with pytest.warns(dclk.ConflictWarning, match="violate 1 hard statement"):
        dclk.decode(circuits, logits=noisy([0] * 1000, 5, 1), time_limit=0)


def test_tensors_zeros_and_rows_that_no_statement_names():
    circuits = dclk.compile("Apart(0, 1)", 2)
    S = torch.tensor([[1, 0], [0.75, 0.25], [0, 1]], dtype=torch.bfloat16, requires_grad=True)
    assert dclk.decode(circuits, S).labels.tolist() == [0, 1, 1]
    assert dclk.decode(circuits, [[1, 0], [1, 0]]).violated == []
    assert dclk.decode(circuits, logits=[[0, -np.inf], [3, 0]]).labels.tolist() == [0, 1]
    gaps = np.float32([[0, -np.inf], [0, -100]])
    assert dclk.decode(circuits, logits=gaps, time_limit=10**400).labels.tolist() == [0, 1]
    assert dclk.decode(dclk.compile("", 2), S).labels.tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    ("S", "words"),
    [
        ([[1, 0], [np.nan, 1]], "row 1 of S holds NaN"),
        ([[1, -1], [0, 1]], "pass `logits=`"),
        ([[1, 0], [0, 0]], "row 1 of S is all zero"),
        ([[1, 0]], "the constraints need 2"),
        ([0, 1], "shape (n, 2)"),
        ([[1, 0], [1]], "a dense array of numbers"),
        (list(torch.ones(2, 2, requires_grad=True)), "a dense array of numbers"),
        (None, "either S or logits="),
    ],
)
def test_bad_input(S, words):
    assert words in refusal(dclk.decode, dclk.compile("Apart(0, 1)", 2), S)
