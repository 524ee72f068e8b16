"""Sums that plainly cannot hold, found by counting, with the reason in the user's terms."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from dclk_compiler.solving.network import Network
from dclk_compiler.solving.packing.knapsacks import NO_LIMIT, Bound, bounds_of
from dclk_compiler.solving.problem import Factors, Flags, Floats, Ints
from dclk_runtime.circuits.formula import Size, Sum
from dclk_runtime.circuits.measures import MEASURES
from dclk_runtime.circuits.summaries.bounds import spell_bounds, spell_measure
from dclk_runtime.circuits.sums import measure_of, values_of
from dclk_runtime.errors import counted

_MOST_SUMS = 2000  # that are looked at, the widest first


class Clash(NamedTuple):
    statements: Ints
    reason: str


class _Stated(NamedTuple):
    formula: Sum
    slots: Ints  # the variable of each
    statement: int
    bound: Bound

    @property
    def measure(self) -> str:
        formula = self.formula
        return "size" if isinstance(formula, Size) else f"{formula.word} of {formula.subject}"

    def values(self, variables: Ints) -> Floats:
        return values_of(self.formula)[np.isin(self.slots, variables)]

    def measured(self, variables: Ints) -> str:
        """Such as "3 rows, whose total of demand is 130"."""
        values = self.values(variables)
        word = self.formula.word
        rows = counted(len(values), "row")
        if isinstance(self.formula, Size):
            return f"{rows} of the set"
        return f"{rows}, whose {self.measure} is {spell_measure(word, measure_of(word, values))}"


def find_clash(
    network: Network, sums: list[Factors], name_of: Callable[[int], str] = str
) -> Clash | None:
    """Bounds on one sum that leave no room, or that its merged and pinned rows cannot keep.

    `name_of` spells a cluster in the reason.
    """
    alike: dict[tuple[bytes, bytes], list[_Stated]] = defaultdict(list)
    for stated in islice(_each_bound(sums, network.k), _MOST_SUMS):
        alike[stated.bound.variables.tobytes(), stated.bound.terms.tobytes()].append(stated)
    for (variables, _), group in alike.items():
        opposite = alike.get((variables, (-group[0].bound.terms).tobytes()), [])
        if (clash := _Count(network, group, opposite, name_of).clash()) is not None:
            return clash
    return None


def _each_bound(sums: list[Factors], k: int) -> Iterator[_Stated]:
    for table in sorted(sums, key=lambda table: -table.width):
        assert isinstance(table.formula, Sum)
        for slots, statement in zip(table.variables, table.statements, strict=True):
            for bound in bounds_of(table.formula, slots, k):
                yield _Stated(table.formula, slots, statement, bound)


@dataclass(frozen=True, eq=False)
class _Count:
    network: Network
    group: list[_Stated]  # with the same terms, though they may measure other columns or units
    opposite: list[_Stated]  # with those terms negated
    name_of: Callable[[int], str]

    def clash(self) -> Clash | None:
        variables, terms, _ = self.group[0].bound
        limits = _lowest_limits(self.group, self.network.k)
        floors = -_lowest_limits(self.opposite, self.network.k)
        if (crossed := floors > limits).any():
            name = self.name_of(int(crossed.argmax()))
            reason = f"in cluster {name}, no {self.group[0].measure} meets all their bounds"
            return self._clash(reason, variables[:0], self.opposite)
        if Bound(variables, terms, limits).lacks_room:
            return self._clash(self._explain_all(), variables[:0])

        _, firsts, kinds = np.unique(self.network.domain_of[variables], True, True)
        allowed = self.network.allowed(variables[firsts])
        is_pinned = (allowed.sum(1) == 1)[kinds]
        certain = np.where(is_pinned, terms, terms.clip(max=0))
        by_kind = np.zeros(len(firsts), np.int64)
        np.add.at(by_kind, kinds, certain)
        room = limits - by_kind @ allowed  # beside the least that each cluster can hold
        if (room < 0).any():
            cluster = int(room.argmin())
            there = allowed[kinds, cluster] & (is_pinned | (terms < 0))
            return self._clash(self._explain_cluster(cluster, there, is_pinned), variables)
        most_room = np.where(allowed, room, -1).max(1)[kinds]
        if (too_large := terms - certain > most_room).any():
            variable = variables[[too_large.argmax()]]
            confined = variables[self.network.domain_of[variables] > 0]
            return self._clash(self._explain_variable(variable), np.union1d(variable, confined))
        return self._crowding(limits)

    def _crowding(self, limits: Ints) -> Clash | None:
        """Of the q k + 1 largest terms, some cluster takes q + 1."""
        variables, terms, _ = self.group[0].bound
        k = self.network.k
        if terms.min() < 0 or len(terms) <= k:
            return None
        order = np.argsort(-terms, kind="stable")
        sums = np.concatenate([[0], np.cumsum(terms[order])])
        shares = np.arange(1, (len(terms) - 1) // k + 1)
        counts = shares * k + 1
        overfull = sums[counts] - sums[counts - shares - 1] > limits.max()
        if not overfull.any():
            return None
        first = overfull.argmax()
        stated = self.group[0]
        crowd = variables[order[: counts[first]]]
        noun = "rows" if len(stated.values(crowd)) == len(crowd) else "groups of linked rows"
        reason = (
            f"of the {len(crowd):,} largest {noun}, some cluster must take {shares[first] + 1:,}, "
            f"and no {shares[first] + 1:,} of them keep the {stated.measure} within its bound"
        )
        return self._clash(reason, crowd)

    def _clash(self, reason: str, variables: Ints, more: list[_Stated] | None = None) -> Clash:
        statements = [stated.statement for stated in self.group + (more or [])]
        return Clash(np.union1d(statements, self.network.behind(variables)), reason)

    def _explain_all(self) -> str:
        first = self.group[0]
        formula = first.formula
        are_alike = all(stated.measure == first.measure for stated in self.group)
        if MEASURES[formula.word].is_average or not are_alike:
            return f"the clusters must share {first.measured(first.bound.variables)}"
        k = self.network.k
        values = values_of(formula)
        lows = np.full(k, math.fsum(values.clip(max=0)))
        highs = np.full(k, math.fsum(values.clip(min=0)))
        for stated in self.group:
            own = stated.bound.limits < NO_LIMIT
            lows[own] = np.maximum(lows[own], stated.formula.low)
            highs[own] = np.minimum(highs[own], stated.formula.high)
        total = measure_of(formula.word, values)
        if lows.sum() <= total <= highs.sum():
            return f"{formula.subject} comes in steps that cannot fill the clusters to their bounds"
        verb, ends = ("hold", highs) if total > highs.sum() else ("need", lows)
        has = f"{formula.subject} sums to" if formula.subject else "the set has"
        return (
            f"{has} {spell_measure(formula.word, total)}, "
            f"and the {k:,} clusters {verb} {spell_measure(formula.word, math.fsum(ends))}"
        )

    def _explain_cluster(self, cluster: int, there: Flags, is_pinned: Flags) -> str:
        stated = min(self.group, key=lambda stated: stated.bound.limits[cluster])
        rows = stated.measured(stated.bound.variables[there])
        verb = "must hold" if there.any() and is_pinned[there].all() else "can at best hold"
        return (
            f"cluster {self.name_of(cluster)} {verb} {rows}, "
            f"but its {stated.formula.word} must be {spell_bounds(stated.formula)}"
        )

    def _explain_variable(self, variable: Ints) -> str:
        rows = self.group[0].measured(variable)
        return f"one cluster must take {rows}, and none has room for that"


def _lowest_limits(group: list[_Stated], k: int) -> Ints:
    return np.asarray(np.min([np.full(k, NO_LIMIT), *(each.bound.limits for each in group)], 0))
