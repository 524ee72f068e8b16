"""What the statements already say about pairs of rows, so that nobody is asked it again."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.formula import (
    And,
    Apart,
    ApartSets,
    Formula,
    Implies,
    In,
    Not,
    Or,
    Size,
    Span,
    Together,
)

Rows = NDArray[np.int64]
Claim = Together | Apart | ApartSets | In

_LEADING_ROWS = 8  # of each set of a wide statement, that stand for the others


class Knowledge:
    """The outright claims of the statements, hard or soft, and what follows by transitivity.

    Rows that must share a cluster are one group. Cluster j takes part as one more row, n + j.
    """

    def __init__(self, circuits: Circuits | None, n_rows: int, k: int) -> None:
        self.k = k
        n_nodes = n_rows + k
        joined: list[Rows] = []  # each (sets, members), as are the next
        parted = [n_rows + np.arange(k)[None]]
        separated: list[tuple[Rows, Rows]] = []  # the same, and each member's own set
        self._confined: list[tuple[Rows, tuple[int, ...]]] = []
        self._latest = np.full(n_rows, -1)  # a late statement with a claim on it; more if it leads
        for shape, statements, table in circuits.tables() if circuits else ():
            for claim in _claims(shape.formula, k):
                rows = table[:, list(claim.slots)].astype(np.int64)
                ranks = statements[:, None] + len(circuits or ()) * _leads(claim)
                self._latest[rows] = np.maximum(self._latest[rows], ranks)
                if isinstance(claim, ApartSets):
                    separated.append((rows, np.repeat(np.arange(len(claim.sizes)), claim.sizes)))
                elif not isinstance(claim, In):
                    (joined if isinstance(claim, Together) else parted).append(rows)
                elif len(claim.clusters) == 1:
                    joined.append(np.insert(rows, 0, n_rows + claim.clusters[0], axis=1))
                else:
                    self._confined.append((rows.ravel(), claim.clusters))
        links = _links(joined)
        if k == 2:  # rows that are apart from the same row are together, along any path
            crossed = _links(parted)
            over = np.array([0, n_nodes])
            links = np.concatenate([links, links + n_nodes, crossed + over, crossed + over[::-1]])
        self.group_of = _components(links, 2 * n_nodes if k == 2 else n_nodes)[:n_nodes]
        self._clusters = self.group_of[n_rows:]
        self._count = int(self.group_of.max()) + 1
        self._sets = self._incidence([(sets, _one_set(sets)) for sets in parted])
        self._sides = self._incidence(separated)
        self._rivalries = self._incidence([(sets, _one_set(sets)) for sets, _ in separated])

    def latest_rows(self, most: int) -> Rows:
        """At most `most` of the rows that something is known about, the last statements' first."""
        rows = np.flatnonzero(self._latest >= 0)
        return rows[np.argsort(-self._latest[rows], kind="stable")[:most]]

    def relations(self, rows: Rows) -> NDArray[np.int8]:
        """(rows, rows): 1 where two are known to be together, -1 apart, and 0 where it is open."""
        groups = self.group_of[rows]
        apart = self._are_apart(groups, groups)
        if self._confined:
            allowed = ~self._are_apart(groups, self._clusters) | (groups[:, None] == self._clusters)
            for members, clusters in self._confined:
                bound = np.isin(groups, self.group_of[members])
                allowed[bound] &= np.isin(np.arange(self.k), clusters)
            choices = allowed.astype(np.float32)
            apart |= choices @ choices.T == 0
        relations: NDArray[np.int8] = -apart.astype(np.int8)
        relations[(groups[:, None] == groups) | (self.k == 1)] = 1
        return relations

    def _are_apart(self, groups: Rows, others: Rows) -> NDArray[np.bool_]:
        """By one `Apart`: of rows, or of sets where the two are not on the same side."""
        shared, rivalries, sides = (
            (table[groups] @ table[others].T).toarray()
            for table in (self._sets, self._rivalries, self._sides)
        )
        apart: NDArray[np.bool_] = (shared > 0) | (rivalries > sides)
        return apart

    def _incidence(self, tables: list[tuple[Rows, Rows]]) -> sparse.csr_array:
        """(groups, sets): 1 where a set reaches a group. Each table has its columns' sets."""
        groups = [np.zeros(0, np.int64)]
        sets = [np.zeros(0, np.int64)]
        count = 0
        for rows, set_of in tables:
            in_a_row = int(set_of[-1]) + 1
            groups.append(self.group_of[rows].ravel())
            sets.append((count + in_a_row * np.arange(len(rows))[:, None] + set_of).ravel())
            count += in_a_row * len(rows)
        places = np.concatenate(groups), np.concatenate(sets)
        reached = sparse.csr_array(
            (np.ones(len(places[0]), np.bool_), places), (self._count, count)
        )
        return reached.astype(np.float32)


def _one_set(rows: Rows) -> Rows:
    return np.zeros(rows.shape[1], np.int64)


def _leads(claim: Claim) -> NDArray[np.bool_]:
    """For each slot. Otherwise the last class of some labels would crowd out all the others."""
    sizes = claim.sizes if isinstance(claim, ApartSets) else [len(claim.slots)]
    return np.concatenate([np.arange(size) < _LEADING_ROWS for size in sizes])


def _claims(formula: Formula, k: int, true: bool = True) -> Iterator[Claim]:
    """The atoms that must hold if the formula does, or with `true` unset, if it does not."""
    match formula:
        case Together() | Apart() | In() if true:
            yield formula
        case ApartSets(sizes) if len(sizes) == k:  # no set has a second cluster to go to
            yield from (Together(tuple(slots)) for slots in formula.sets)
            yield Apart(tuple(slots[0] for slots in formula.sets))
        case ApartSets():
            yield formula
        case Size(high=1, cluster=None):
            yield Apart(tuple(formula.slots))
        case Together((a, b)):
            yield Apart((a, b))
        case Apart((a, b)):
            yield Together((a, b))
        case In((a,), clusters):
            yield In((a,), tuple(j for j in range(k) if j not in clusters))
        case Span(slots, _, 1) if true:
            yield Together(slots)
        case Span(slots, low, _) if true and low == len(slots):
            yield Apart(slots)
        case Not((operand,)):
            yield from _claims(operand, k, not true)
        case And(operands) | Or(operands) if true == isinstance(formula, And):
            for operand in operands:
                yield from _claims(operand, k, true)
        case Implies((premise, conclusion)) if not true:
            yield from _claims(premise, k)
            yield from _claims(conclusion, k, False)


def _links(tables: list[Rows]) -> Rows:
    """(links, 2): from the first row of each set to its others."""
    stars = [np.stack(np.broadcast_arrays(sets[:, :1], sets[:, 1:]), 2) for sets in tables]
    return np.concatenate([np.zeros((0, 2), np.int64), *(star.reshape(-1, 2) for star in stars)])


def _components(links: Rows, n_nodes: int) -> Rows:
    graph = sparse.coo_array((np.ones(len(links), np.bool_), tuple(links.T)), (n_nodes, n_nodes))
    return np.asarray(connected_components(graph, directed=False)[1], np.int64)
