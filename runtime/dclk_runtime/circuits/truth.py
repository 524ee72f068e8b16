"""The direct meaning of a formula on hard labels, with no circuit involved."""

import numpy as np
from numpy.typing import NDArray

from dclk_runtime.circuits import formula as f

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
        case f.Size():
            lows, highs = formula.bounds(k)
            sizes = cluster_sizes(labels, k)
            result = np.all((lows <= sizes) & (sizes <= highs), axis=1)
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
    """As `holds`, where an outlier counts in no `size`, and is alone to every other atom."""
    if not isinstance(formula, f.Size):
        return holds(formula, as_singletons(labels, k), k)
    lows, highs = formula.bounds(k)
    sizes = cluster_sizes(labels - OUTLIER, k + 1)[:, 1:]
    within: NDArray[np.bool_] = np.all((lows <= sizes) & (sizes <= highs), axis=1)
    return within


def as_singletons(labels: NDArray[np.int64], k: int) -> NDArray[np.int64]:
    """With a number from k up for each outlier, which no other along the last axis has."""
    return np.where(labels == OUTLIER, k + np.arange(labels.shape[-1]), labels)


def cluster_sizes(labels: NDArray[np.integer], k: int) -> NDArray[np.int64]:
    """(statements, k): how many of each row's labels name each cluster."""
    keys = labels + k * np.arange(len(labels))[:, None]
    return np.bincount(keys.ravel(), minlength=k * len(labels)).reshape(-1, k)


def _distinct(labels: NDArray[np.integer]) -> NDArray[np.int64]:
    changes: NDArray[np.int64] = np.count_nonzero(np.diff(np.sort(labels, axis=1), axis=1), axis=1)
    return changes + 1
