"""What the statements already say about pairs of rows, so that nobody is asked it again."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.formula import And, Apart, Formula, Implies, In, Not, Or, Span, Together

Rows = NDArray[np.int64]


class Knowledge:
    """The outright claims of the statements, hard or soft, and what follows by transitivity.

    Rows that must share a cluster are one group. Cluster j takes part as one more row, n + j.
    """

    def __init__(self, circuits: Circuits | None, n_rows: int, k: int) -> None:
        self.k = k
        n_nodes = n_rows + k
        joined: list[Rows] = []  # each (sets, members), as are the next
        parted = [n_rows + np.arange(k)[None]]
        self._confined: list[tuple[Rows, tuple[int, ...]]] = []
        self._latest = np.full(n_rows, -1)  # for each row, a late statement with a claim on it
        for shape, statements, table in circuits.tables() if circuits else ():
            for claim in _claims(shape.formula, k):
                rows = table[:, list(claim.slots)].astype(np.int64)
                self._latest[rows] = np.maximum(self._latest[rows], statements[:, None])
                if not isinstance(claim, In):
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
        self._sets = sparse.hstack([self._incidence(sets) for sets in parted], format="csr")

    def latest_rows(self, most: int) -> Rows:
        """At most `most` of the rows that something is known about, the last statements' first."""
        rows = np.flatnonzero(self._latest >= 0)
        return rows[np.argsort(-self._latest[rows], kind="stable")[:most]]

    def relations(self, rows: Rows) -> NDArray[np.int8]:
        """(rows, rows): 1 where two are known to be together, -1 apart, and 0 where it is open."""
        groups = self.group_of[rows]
        sets = self._sets[groups]
        apart = (sets @ sets.T).toarray() > 0
        if self._confined:
            allowed = ((sets @ self._sets[self._clusters].T).toarray() == 0) | (
                groups[:, None] == self._clusters
            )
            for members, clusters in self._confined:
                bound = np.isin(groups, self.group_of[members])
                allowed[bound] &= np.isin(np.arange(self.k), clusters)
            choices = allowed.astype(np.float32)
            apart |= choices @ choices.T == 0
        relations: NDArray[np.int8] = -apart.astype(np.int8)
        relations[(groups[:, None] == groups) | (self.k == 1)] = 1
        return relations

    def _incidence(self, sets: Rows) -> sparse.csr_array:
        """(groups, sets): which groups each set of rows reaches."""
        places = self.group_of[sets].ravel(), np.repeat(np.arange(len(sets)), sets.shape[1])
        return sparse.csr_array((np.ones(sets.size, np.float32), places), (self._count, len(sets)))


def _claims(formula: Formula, k: int, true: bool = True) -> Iterator[Together | Apart | In]:
    """The atoms that must hold if the formula does, or with `true` unset, if it does not."""
    match formula:
        case Together() | Apart() | In() if true:
            yield formula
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
