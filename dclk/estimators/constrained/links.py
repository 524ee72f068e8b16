"""The pairs of rows that statements put together or apart."""

import math

import numpy as np
from numpy.typing import NDArray

from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.formula import ApartSets, Formula, In, Size
from dclk_runtime.circuits.kinds import kind_of, triplet_slots

Ints = NDArray[np.int64]

_TRIPLET = 0.25  # of a pair's weight, since a triplet may hold with neither of its pairs
_MOST_RIVALS = 300  # rows of one statement, of which each two are linked
_ROWS_OF_SETS = 64  # about, that stand for sets that are apart


def linked_rows(circuits: Circuits) -> tuple[Ints, NDArray[np.float64]]:
    """Pairs of rows, (m, 2), that are said to be together or apart, with signed weights.

    They only guide where to look. Every statement is then judged by its circuit.
    """
    pairs = [np.zeros((0, 2), np.int64)]
    signs = [np.zeros(0)]
    strengths = circuits.weights * (2 * circuits.confidences - 1)
    placed: dict[int, list[Ints]] = {}  # the rows that `In` puts in each cluster

    def link(rows: Ints, weights: NDArray[np.float64]) -> None:
        pairs.append(np.stack([rows[:, :-1], rows[:, 1:]], 2).reshape(-1, 2))
        signs.append(np.repeat(weights, rows.shape[1] - 1))

    for shape, statements, table in circuits.tables():
        rows = table.astype(np.int64)
        formula = shape.formula
        if (slots := triplet_slots(formula)) is not None:
            anchor, positive, negative = slots
            link(rows[:, [anchor, positive]], _TRIPLET * strengths[statements])
            link(rows[:, [anchor, negative]], -_TRIPLET * strengths[statements])
        elif isinstance(formula, In) and len(formula.clusters) == 1:
            placed.setdefault(formula.clusters[0], []).append(rows.ravel())
        elif kind_of(formula) == "must-link":
            link(rows, strengths[statements])
        elif isinstance(formula, ApartSets) or _keeps_apart(formula):
            first, second = _rival_slots(formula, rows.shape[1])
            each_two = np.stack([rows[:, first], rows[:, second]], 2).reshape(-1, 2)
            link(each_two, -np.repeat(strengths[statements], len(first)))
    groups = [np.concatenate(parts) for parts in placed.values()]
    for group in groups:
        link(group[None], np.ones(1))
    firsts = np.array([group[0] for group in groups], np.int64)
    rivals = firsts[np.column_stack(np.triu_indices(len(firsts), 1))]
    link(rivals, -np.ones(len(rivals)))
    return np.concatenate(pairs), np.concatenate(signs)


def _rival_slots(formula: Formula, width: int) -> tuple[Ints, Ints]:
    """Pairs of the slots that it keeps apart: all of them, unless they are very many."""
    if not isinstance(formula, ApartSets):
        first, second = np.triu_indices(min(width, _MOST_RIVALS), 1)
        return first, second
    most = width if width <= _ROWS_OF_SETS else math.ceil(_ROWS_OF_SETS / len(formula.sizes))
    samples = [own[:: math.ceil(len(own) / most)] for own in formula.sets[:_MOST_RIVALS]]
    set_of = np.repeat(np.arange(len(samples)), [len(own) for own in samples])
    first, second = np.concatenate(samples)[np.argwhere(set_of[:, None] < set_of).T]
    return first, second


def _keeps_apart(formula: Formula) -> bool:
    if isinstance(formula, Size):
        return formula.high == 1 and formula.cluster is None
    return kind_of(formula) == "cannot-link"
