"""The report doubts few right judgements, however the clusters overlap."""

import numpy as np
import pytest
from sklearn.datasets import make_blobs

import dclk
from dclk.review.report.findings import examine, strongly_doubted
from helpers import quick


def judged(spread, flipped):
    """Which of 150 simulated pairs are wrong, and the report's doubts about them."""
    centres = [(0, 0), (6, 0), (0, 6)]
    X, classes = make_blobs([100] * 3, centers=centres, cluster_std=spread, random_state=0)
    pairs = dclk.simulate.pairs(classes, 150, flipped=flipped, confidence=0.9, random_state=0)
    model = quick("default", n_clusters=3).fit(X, constraints=pairs)
    return ~pairs.satisfied(classes), examine(model, X).doubts


@pytest.mark.parametrize("flipped", [0, 0.1])
def test_overlapping_clusters_are_blamed_before_right_judgements(flipped):
    is_wrong, doubts = judged(2.5, flipped)
    right = [doubt for doubt in doubts.narrow if not is_wrong[doubt.statement]]
    assert sum(doubt.probability < 0.5 for doubt in right) > 10
    assert sum(doubt.doubted for doubt in right) <= 0.02 * np.count_nonzero(~is_wrong)


def test_among_clear_clusters_just_the_wrong_judgements_are_doubted_and_come_first():
    is_wrong, doubts = judged(0.7, 0.1)
    first = doubts.narrow[: is_wrong.sum()]
    assert {doubt.statement for doubt in first} == set(np.flatnonzero(is_wrong))
    assert all(doubt.doubted for doubt in first)
    assert doubts.doubted == len(first) > 5


def test_right_labels_between_clusters_are_listed_but_not_doubted():
    centres = [(0, 0), (6, 0), (0, 6)]
    X, classes = make_blobs([100] * 3, centers=centres, cluster_std=2.5, random_state=0)
    model = quick("default", n_clusters=3).fit(X, labels=np.where(np.arange(300) % 3, -1, classes))
    found = examine(model, X)
    assert len(found.misplaced.listed) > 2 >= found.misplaced.count
    assert not found.doubts.wide
    assert sum(map(len, strongly_doubted(found).values())) <= found.misplaced.count


def test_a_wide_statement_that_drags_a_row_from_a_clear_cluster_is_doubted():
    X, _ = make_blobs([30] * 3, centers=[(0, 0), (12, 0), (0, 12)], shuffle=False, random_state=0)
    circuits = dclk.compile("span(2) {0..59}\nspan(2) {0..59, 70}", 3, 90)
    model = quick("linear", enforce=True).fit(X, constraints=circuits)
    (doubt,) = examine(model, X).doubts.wide
    assert (doubt.line, doubt.held, doubt.doubted, doubt.rows[-1].row) == (2, True, True, 70)
