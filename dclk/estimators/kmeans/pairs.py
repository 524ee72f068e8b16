"""Statements on two rows, as fines that a quick descent lowers. It proves nothing."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from dclk_compiler.solving.problem import Factors, Floats, Ints
from dclk_runtime.backends.numba_support import kernel
from dclk_runtime.circuits.kinds import kind_of

_MOST_SWEEPS = 10


@dataclass(frozen=True, eq=False)
class Pairs:
    variables: Ints  # those that are in any pair
    # Between those, both ways: what sharing a cluster costs. For a must-link it is negative.
    fines: sparse.csr_array
    all_apart: float  # the fines if no two share a cluster

    @classmethod
    def of(cls, factors: list[Factors], temperature: float, hard_fine: float) -> Self | None:
        """The must-links and cannot-links among these, with their fines in the costs' units."""
        ends = []
        fines = []
        for table in factors:
            kind = kind_of(table.formula)
            if table.width == 2 and kind in ("must-link", "cannot-link"):
                table = table[table.variables[:, 0] != table.variables[:, 1]]
                sizes = np.minimum(temperature * table.penalties, hard_fine)
                ends.append(table.variables)
                fines.append(-sizes if kind == "must-link" else sizes)
        if not sum(map(len, ends)):
            return None
        variables, places = np.unique(np.concatenate(ends), return_inverse=True)
        signed = np.concatenate(fines)
        one_way = sparse.csr_array((signed, places.reshape(-1, 2).T), (len(variables),) * 2)
        return cls(variables, one_way + one_way.T, -signed[signed < 0].sum())

    def settle(self, costs: Floats) -> tuple[Ints, float]:
        """Labels for the `costs` of `variables`, and the fines that are left to pay."""
        labels = costs.argmin(1)
        # Of two that clash, the one that loses less by leaving gets the first chance to.
        cheapest = np.partition(costs, min(1, costs.shape[1] - 1), axis=1)[:, :2]
        order = np.argsort(cheapest[:, -1] - cheapest[:, 0], kind="stable")
        starts = self.fines.indptr.astype(np.int64)
        partners = self.fines.indices.astype(np.int64)
        _sweep(costs, labels, order, starts, partners, self.fines.data)
        together = np.repeat(labels, np.diff(starts)) == labels[partners]
        return labels, self.all_apart + self.fines.data[together].sum() / 2


@kernel
def _sweep(
    costs: Floats, labels: Ints, order: Ints, starts: Ints, partners: Ints, fines: Floats
) -> None:
    """Give each variable in turn its cheapest cluster, while the others stay."""
    totals = np.empty(costs.shape[1])
    for _ in range(_MOST_SWEEPS):
        moved = False
        for variable in order:
            for cluster in range(len(totals)):
                totals[cluster] = costs[variable, cluster]
            for entry in range(starts[variable], starts[variable + 1]):
                totals[labels[partners[entry]]] += fines[entry]
            for cluster in range(len(totals)):
                if totals[cluster] < totals[labels[variable]]:
                    labels[variable] = cluster
                    moved = True
        if not moved:
            break
