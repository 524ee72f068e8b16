"""The direct meaning of a formula on hard labels, with no circuit involved."""

import numpy as np
from numpy.typing import NDArray

from dclk_runtime.formula import And, Apart, Formula, Iff, Implies, In, Not, Or, Span, Together


def holds(formula: Formula, labels: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Whether the formula holds for each row of `labels`, which is (statements, slots)."""
    result: NDArray[np.bool_]
    match formula:
        case Together(slots):
            result = _distinct(labels[:, slots]) == 1
        case Apart(slots):
            result = _distinct(labels[:, slots]) == len(slots)
        case In(slots, clusters):
            result = np.all(np.isin(labels[:, slots], clusters), axis=1)
        case Span(slots, low, high):
            used = _distinct(labels[:, slots])
            result = (low <= used) & (used <= high)
        case Not((operand,)):
            result = ~holds(operand, labels)
        case And(operands):
            result = np.all([holds(operand, labels) for operand in operands], axis=0)
        case Or(operands):
            result = np.any([holds(operand, labels) for operand in operands], axis=0)
        case Implies((premise, conclusion)):
            result = ~holds(premise, labels) | holds(conclusion, labels)
        case Iff((left, right)):
            result = holds(left, labels) == holds(right, labels)
    return result


def _distinct(labels: NDArray[np.int64]) -> NDArray[np.int64]:
    changes: NDArray[np.int64] = np.count_nonzero(np.diff(np.sort(labels, axis=1), axis=1), axis=1)
    return changes + 1
