"""The direct meaning of a formula on hard labels, with no circuit involved."""

import numpy as np
from numpy.typing import NDArray

from dclk_runtime.circuits import formula as f
from dclk_runtime.circuits.sums import inequalities

OUTLIER = -1  # the label of a row that is in no cluster


def holds(formula: f.Formula, labels: NDArray[np.integer], k: int) -> NDArray[np.bool_]:
    """Whether the formula holds for each row of `labels`, which is (statements, slots)."""
    result: NDArray[np.bool_]
    match formula:
        case f.Together((a, b)):
            result = labels[:, a] == labels[:, b]
        case f.Apart((a, b)):
            result = labels[:, a] != labels[:, b]
        case f.Together() | f.Apart() | f.Span():
            low, high = f.span_of(formula)
            used = _distinct(labels[:, formula.slots])
            result = (low <= used) & (used <= high)
        case f.In(slots, clusters):
            result = np.all(np.isin(labels[:, slots], clusters), axis=1)
        case f.Sum():
            result = ~np.any(out_of_bounds(formula, labels, k), axis=1)
        case f.ApartSets():
            result = ~np.any(mixed_clusters(formula, labels, k), axis=1)
        case f.Not((operand,)):
            result = ~holds(operand, labels, k)
        case f.And(operands):
            result = np.all([holds(operand, labels, k) for operand in operands], axis=0)
        case f.Or(operands):
            result = np.any([holds(operand, labels, k) for operand in operands], axis=0)
        case f.Implies((premise, conclusion)):
            result = ~holds(premise, labels, k) | holds(conclusion, labels, k)
        case f.Iff((left, right)):
            result = holds(left, labels, k) == holds(right, labels, k)
    return result


def holds_with_outliers(formula: f.Formula, labels: NDArray[np.int64], k: int) -> NDArray[np.bool_]:
    """As `holds`, where an outlier counts in no sum, and is alone to every other atom."""
    return holds(formula, labels if isinstance(formula, f.Whole) else as_singletons(labels, k), k)


def out_of_bounds(formula: f.Sum, labels: NDArray[np.integer], k: int) -> NDArray[np.bool_]:
    """(statements, k): the clusters that break the bounds. A label may be `OUTLIER`."""
    broken = np.zeros((len(labels), k), np.bool_)
    for inequality in inequalities(formula):
        broken |= cluster_sums(inequality.terms, labels, k) > inequality.limit
    if formula.cluster is not None:
        broken &= np.arange(k) == formula.cluster
    return broken


def mixed_clusters(formula: f.ApartSets, labels: NDArray[np.integer], k: int) -> NDArray[np.bool_]:
    """(statements, k): the clusters that hold slots of two sets. A label may be `OUTLIER`."""
    set_of = np.repeat(np.arange(len(formula.sizes)), formula.sizes)
    cells = _cells(labels, k)
    owners = np.zeros(len(labels) * (k + 1), np.int64)
    owners[cells] = set_of  # any one of the sets that are there
    mixed = np.zeros(len(owners), np.bool_)
    mixed[cells[owners[cells] != set_of]] = True
    return mixed.reshape(-1, k + 1)[:, 1:]


def cluster_sums(
    terms: NDArray[np.int64], labels: NDArray[np.integer], k: int
) -> NDArray[np.int64]:
    """(statements, k): the exact sum of the slots' terms in each cluster."""
    sums = np.zeros(len(labels) * (k + 1), np.int64)
    np.add.at(sums, _cells(labels, k).ravel(), np.tile(terms, len(labels)))
    return sums.reshape(-1, k + 1)[:, 1:]


def _cells(labels: NDArray[np.integer], k: int) -> NDArray[np.int64]:
    """Each label's place in a table of (statements, k + 1), whose first column is the outliers'."""
    return labels - OUTLIER + (k + 1) * np.arange(len(labels))[:, None]


def as_singletons(labels: NDArray[np.int64], k: int) -> NDArray[np.int64]:
    """With a number from k up for each outlier, which no other along the last axis has."""
    return np.where(labels == OUTLIER, k + np.arange(labels.shape[-1]), labels)


def _distinct(labels: NDArray[np.integer]) -> NDArray[np.int64]:
    changes: NDArray[np.int64] = np.count_nonzero(np.diff(np.sort(labels, axis=1), axis=1), axis=1)
    return changes + 1
