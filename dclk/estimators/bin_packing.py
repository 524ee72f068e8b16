"""Whether rows fit into k clusters under a capacity. Their sum alone may promise too much."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from dclk.training.surrogates.choice import is_of_kind
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.formula import Sum, Together
from dclk_runtime.circuits.sums import inequalities

Ints = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Capacity:
    loads: Ints  # of the rows, or of the groups that must stay together. Each is positive and fits.
    limit: int

    def packs_into(self, k: int) -> bool:
        """By first fit, largest first. A cleverer packing may succeed where it fails."""
        # A load is only refused once every cluster is too full for it.
        if int(self.loads.sum()) <= k * (self.limit - int(self.loads.max()) + 1):
            return True
        room = np.full(k, self.limit)
        loads, counts = np.unique(self.loads, return_counts=True)
        for load, count in zip(loads[::-1].tolist(), counts[::-1].tolist(), strict=True):
            placed = (room // load).clip(max=count).cumsum().clip(max=count)
            if placed[-1] < count:
                return False
            room -= load * np.diff(placed, prepend=0)
        return True


def find_capacities(circuits: Circuits) -> list[Capacity]:
    """The hard upper bounds on every cluster that enough clusters would meet."""
    is_hard = circuits.confidences == 1
    is_sum = is_of_kind(circuits, lambda shape: isinstance(shape.formula, Sum))
    if not len(sums := np.flatnonzero(is_hard & is_sum)):
        return []
    group_of = _group_rows(circuits, is_hard)
    found = []
    for shape, _, table in circuits.tables(sums):
        assert isinstance(shape.formula, Sum)
        bounds = inequalities(shape.formula) if shape.formula.cluster is None else ()
        for bound in (each for each in bounds if each.terms.min() >= 0):
            for rows in table:
                loads = _add_up(bound.terms, group_of[rows])
                if 1 < loads.max() <= bound.limit:  # for loads of 1, the sum does say all
                    found.append(Capacity(loads[loads > 0], bound.limit))
    return found


def _group_rows(circuits: Circuits, is_hard: NDArray[np.bool_]) -> Ints:
    """A number for each row, which those that hard must-links join share."""
    joins = is_hard & is_of_kind(circuits, lambda shape: isinstance(shape.formula, Together))
    widths = np.diff(circuits.offsets)
    rows = circuits.rows[np.repeat(joins, widths)]
    firsts = np.repeat(circuits.rows[circuits.offsets[:-1][joins]], widths[joins])
    graph = sparse.csr_array((np.ones(len(rows)), (rows, firsts)), (circuits.min_rows,) * 2)
    return np.asarray(connected_components(graph, directed=False)[1], np.int64)


def _add_up(terms: Ints, groups: Ints) -> Ints:
    present, places = np.unique(groups, return_inverse=True)
    sums = np.zeros(len(present), np.int64)
    np.add.at(sums, places, terms)
    return sums
