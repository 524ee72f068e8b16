"""The constraint generators, and the metrics."""

import re

import numpy as np
import pytest

import dclk
from dclk import metrics, simulate
from helpers import refusal

CLASSES = np.arange(600) % 5


def texts(circuits):
    return [circuits.statement(number).text for number in range(len(circuits))]


def test_pairs_are_true_distinct_and_uniform():
    must, cannot = simulate.pair_arrays(CLASSES, 3000, random_state=0)
    assert (np.ptp(CLASSES[must], axis=1) == 0).all()
    assert (np.ptp(CLASSES[cannot], axis=1) > 0).all()
    assert len({frozenset(pair) for pair in [*must, *cannot]}) == 3000
    assert len(must) == pytest.approx(600, abs=70)
    assert np.mean([*must, *cannot]) == pytest.approx(300, abs=8)


def test_every_pair_can_be_drawn():
    must, cannot = simulate.pair_arrays(["a", "a", "b", "b"], 6)
    assert (sorted(must.tolist()), len(cannot)) == ([[0, 1], [2, 3]], 4)


def test_the_share_of_must_links_and_of_wrong_pairs():
    circuits = simulate.pairs(CLASSES, 200, must_share=0.5, random_state=0)
    assert [text.startswith("Together") for text in texts(circuits)] == [True] * 100 + [False] * 100
    noisy = simulate.pairs(CLASSES, 200, flipped=0.1, confidence=0.9, n_clusters=7, random_state=0)
    assert metrics.violations(noisy, CLASSES) == 20
    assert (noisy.n_clusters, noisy.statement(0).confidence) == (7, 0.9)


def test_half_of_the_triplets_hold_three_classes():
    circuits = simulate.triplets(CLASSES, 100, random_state=0)
    kinds = [len(set(CLASSES[list(circuits.statement(i).points)])) for i in range(100)]
    assert (kinds.count(2), kinds.count(3)) == (50, 50)
    assert circuits.satisfied(CLASSES).all()


def test_a_fifth_of_the_implications_have_a_false_premise():
    circuits = simulate.implications(CLASSES, 50, random_state=0)
    assert circuits.satisfied(CLASSES).all()
    premises = [text.partition(" implies ")[0] for text in texts(circuits)]
    assert {len(re.findall("Together|Apart", premise)) for premise in premises} == {3}
    assert metrics.violations(dclk.compile("\n".join(premises), 5), CLASSES) == 10


def test_span_groups_start_with_a_quarter_astray():
    start = np.where(np.arange(600) < 100, 4, CLASSES)
    circuits = simulate.span_groups(CLASSES, [(0, 1), (2, 3)], 40, start=start, random_state=0)
    groups = [circuits.statement(number).points for number in range(2)]
    assert [(len(g), set(CLASSES[list(g)])) for g in groups] == [(40, {0, 1}), (40, {2, 3})]
    assert [int((start[list(group)] == 4).sum()) for group in groups] == [10, 10]
    assert circuits.satisfied(CLASSES).all()


@pytest.mark.parametrize("generator", [simulate.pairs, simulate.triplets, simulate.implications])
def test_a_seed_repeats(generator):
    first, again, other = (texts(generator(CLASSES, 3, random_state=s)) for s in (1, 1, 2))
    assert first == again != other


def test_metrics():
    classes, labels = list("aabbcc"), [2, 2, 0, 0, 0, 1]
    assert metrics.accuracy(classes, labels) == pytest.approx(5 / 6)
    assert metrics.ari(classes, labels) == pytest.approx(4 / 9)
    assert metrics.nmi([0, 0, 1, 1], [0, 1, 2, 3]) == pytest.approx(2 / 3)
    assert metrics.span_strays(labels, [np.arange(6) > 0, [0, 1], []], 1) == 2
    circuits = dclk.compile("Together(0, 1) weight 9\nApart(0, 2) confidence 0.6", 2)
    assert metrics.mean_score(circuits, [[0.9, 0.1], [0.8, 0.2], [1, 0]]) == pytest.approx(0.42)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (
            lambda: simulate.pairs([0, 1, 2], 4),
            "4 pairs were asked for, but these classes have only 3",
        ),
        (lambda: simulate.pairs([0, 1, 2], 2, must_share=0.5), "must-links were asked for"),
        (lambda: simulate.pairs(CLASSES, 0.5), "a count must be"),
        (lambda: simulate.pairs(CLASSES, 5, flipped=10), "flipped must be a number from 0 to 1"),
        (lambda: simulate.pairs(np.eye(3), 1), "one value for each"),
        (lambda: simulate.triplets([0, 0, 0], 1), "two classes"),
        (lambda: simulate.implications([0, 1], 1), "6 rows"),
        (lambda: simulate.span_groups(CLASSES, [(0, 9)], 5), "no class 9"),
        (lambda: simulate.span_groups(CLASSES, [(0, 1)], 241), "has 240 rows"),
        (lambda: simulate.span_groups(CLASSES, (0, 1), 5), "lists of classes"),
        (lambda: simulate.triplets(CLASSES, 1, random_state=-1), "random_state cannot be -1"),
        (lambda: metrics.nmi([0, 1], [0]), "shapes are (2,) and (1,)"),
        (lambda: metrics.span_strays([0, 1], [[5]]), "does not fit"),
        (lambda: metrics.mean_score(dclk.compile("", 2), [[1, 0]]), "no statement"),
    ],
)
def test_refusals(call, words):
    assert words in refusal(call)
