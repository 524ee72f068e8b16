"""What the solvers work on: variables that each take a cluster at a cost, and factors on them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dclk_compiler.solving.budget import Budget
from dclk_runtime.circuits.formula import Formula
from dclk_runtime.circuits.truth import holds

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

WIDE = 32  # a factor on more variables is never tried one variable at a time


class Outcome(NamedTuple):
    """Proven labels are optimal. Where there are none, `proven` says that none can exist."""

    labels: Ints | None
    proven: bool


@dataclass(frozen=True)
class Factors:
    """One formula on several lists of variables. A list may name a variable more than once."""

    formula: Formula
    variables: Ints  # (factors, slots)
    penalties: Floats  # for a violation; infinite if it must hold
    statements: Ints  # where each came from

    def __len__(self) -> int:
        return len(self.penalties)

    def __getitem__(self, which: Ints | Flags | np.bool_ | list[int] | slice) -> Factors:
        return Factors(
            self.formula, self.variables[which], self.penalties[which], self.statements[which]
        )

    @property
    def width(self) -> int:
        return int(self.variables.shape[1])


@dataclass(frozen=True)
class Problem:
    costs: Floats  # (variables, k); infinite where a cluster is ruled out
    factors: Sequence[Factors]
    # The penalty that stands for a hard statement's where they cannot all hold.
    dire: float = np.inf

    def __len__(self) -> int:
        return len(self.costs)

    @property
    def k(self) -> int:
        return int(self.costs.shape[1])

    @property
    def n_slots(self) -> int:
        return sum(table.variables.size for table in self.factors)

    def broken(self, labels: Ints) -> list[Flags]:
        return [~holds(t.formula, labels[t.variables], self.k) for t in self.factors]

    def value(self, labels: Ints | None) -> float:
        if labels is None:
            return np.inf
        paid = (
            t.penalties[bad].sum() for t, bad in zip(self.factors, self.broken(labels), strict=True)
        )
        return float(self.costs[np.arange(len(self)), labels].sum() + sum(paid))

    def hard(self, kind: type) -> list[Flags]:
        """The factors that must hold, and whose formula is of this kind."""
        return [np.isinf(t.penalties) & isinstance(t.formula, kind) for t in self.factors]

    def having(self, factors: Iterable[Factors]) -> Problem:
        return replace(self, factors=[table for table in factors if len(table)])

    def where(self, kept: Sequence[Flags]) -> Problem:
        return self.having(table[flags] for table, flags in zip(self.factors, kept, strict=True))

    def within(self, allowed: Flags) -> Problem:
        """With only these clusters left to each variable."""
        return replace(self, costs=np.where(allowed, self.costs, np.inf))

    def touched(self, chosen: Sequence[Flags] | None = None) -> Flags:
        """The variables of these factors, or of any."""
        found = np.zeros(len(self), np.bool_)
        for table in (self if chosen is None else self.where(chosen)).factors:
            found[table.variables] = True
        return found

    def parts(self, wanted: Flags) -> Iterator[tuple[Ints, Problem, bool]]:
        """The connected parts that hold a wanted variable, the smallest first.

        Each comes with its variables' numbers here, and with whether it is the last.
        """
        roots = components(len(self), (table.variables for table in self.factors))
        chosen = np.unique(roots[wanted])
        sizes = np.bincount(roots, minlength=len(self))[chosen]
        rank = np.full(len(self), len(chosen))
        rank[chosen[np.argsort(sizes, kind="stable")]] = np.arange(len(chosen))
        part_of = rank[roots]
        order = np.argsort(part_of, kind="stable")
        starts = np.searchsorted(part_of[order], np.arange(len(chosen) + 1))
        local = np.empty(len(self), np.int64)
        local[order] = np.arange(len(self)) - starts[part_of[order]]

        pieces: dict[int, list[tuple[Factors, slice]]] = defaultdict(list)
        for table in self.factors:
            owners = part_of[table.variables[:, 0]]
            by_part = np.argsort(owners, kind="stable")[: np.count_nonzero(owners < len(chosen))]
            renamed = replace(table[by_part], variables=local[table.variables[by_part]])
            for part, *span in zip(*np.unique(owners[by_part], True, False, True), strict=True):
                pieces[int(part)].append((renamed, slice(span[0], span[0] + span[1])))
        for part in range(len(chosen)):
            variables = order[starts[part] : starts[part + 1]]
            own = [table[span] for table, span in pieces.pop(part, ())]
            yield variables, Problem(self.costs[variables], own, self.dire), part == len(chosen) - 1


Solver = Callable[[Problem, Budget], Outcome]


def components(count: int, tables: Iterable[NDArray[np.integer]]) -> Ints:
    """For each item, the least item that the tables' rows connect it to.

    SciPy has this, but importing it would take longer than compiling a small file does.
    """
    stars = [(np.repeat(t[:, 0], t.shape[1] - 1), t[:, 1:].ravel()) for t in tables]
    roots = np.arange(count)
    first, second = (np.concatenate([roots[:0], *(s[side] for s in stars)]) for side in (0, 1))
    while (apart := first != second).any():
        first = first[apart]
        second = second[apart]
        np.minimum.at(roots, np.maximum(first, second), np.minimum(first, second))
        while not np.array_equal(further := roots[roots], roots):
            roots = further
        first = roots[first]
        second = roots[second]
    return roots


def gathered(variables: Ints, terms: Ints) -> tuple[Ints, Ints]:
    """The distinct variables, sorted, and the sum of each one's terms."""
    distinct, places = np.unique(variables, return_inverse=True)
    sums = np.zeros(len(distinct), np.int64)
    np.add.at(sums, places, terms)
    return distinct, sums


def memberships(count: int, sets: Iterable[Ints]) -> Ints:
    """Numbers that are equal for the items that each of these lists names equally often."""
    return likenesses(count, (np.unique(listed, return_counts=True) for listed in sets))


def likenesses(count: int, traits: Iterable[tuple[Ints, Ints]]) -> Ints:
    """Numbers that are equal for the items that no trait tells apart.

    A trait is some distinct items, and a value for each.
    """
    kinds = np.zeros(count, np.int64)
    fresh = 1
    for members, values in traits:
        ranks = np.unique(values, return_inverse=True)[1]
        found, inverse = np.unique(kinds[members] * len(members) + ranks, return_inverse=True)
        kinds[members] = fresh + inverse
        fresh += len(found)
    return kinds


def bundles(costs: Floats, kinds: Ints) -> tuple[Ints, Ints, Ints]:
    """Gather interchangeable variables: each bundle's first, each one's bundle, and the sizes."""
    keys = np.column_stack([kinds, costs - costs.min(1, keepdims=True)])
    rows = np.ascontiguousarray(keys).view(np.dtype((np.void, keys[0].nbytes)))[:, 0]
    return np.unique(rows, return_index=True, return_inverse=True, return_counts=True)[1:]


def labels_from_counts(counts: Ints, bundle_of: Ints) -> Ints:
    """Labels that put `counts[b, j]` of bundle b's variables in cluster j."""
    labels = np.empty(len(bundle_of), np.int64)
    bundle, cluster = np.nonzero(counts)
    labels[np.argsort(bundle_of, kind="stable")] = np.repeat(cluster, counts[bundle, cluster])
    return labels
