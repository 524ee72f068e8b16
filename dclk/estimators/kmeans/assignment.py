"""The assignment step: given each row's cost in each cluster, cheap labels under the statements.

`Relaxation` is quick enough for thousands of steps, and is exact for the commonest statements.
`Decoder` takes all of them, and finishes the search where the relaxation's labels violate any.
"""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from scipy import sparse

from dclk.estimators.kmeans.flow import assign_within
from dclk.estimators.kmeans.pairs import Pairs
from dclk_compiler.solving.budget import Budget
from dclk_compiler.solving.decoding import Decoding, violation_penalties
from dclk_compiler.solving.fitted_labels import fitted_labels
from dclk_compiler.solving.judgements import Suspects
from dclk_compiler.solving.network import Network, Networks
from dclk_compiler.solving.problem import Floats, Ints
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.formula import Size
from dclk_runtime.circuits.truth import holds

# Counts of work and not a clock, so that a seed repeats. A unit takes a few seconds.
_STEP_WORK = 0.02  # for cheaper labels, in one step
_SATISFYING_WORK = 20.0  # for any labels that violate nothing, in all steps together
_STRUGGLING_WORK = 0.5  # of that
_OVERRULING_PENALTY = np.log(9)  # as for a confidence of 0.9


@dataclass(frozen=True, eq=False)
class Assigned:
    labels: Ints
    fines: float = 0.0  # for the statements, in the units of the costs
    broken_rules: int = 0  # hard statements that are violated, other than overruled judgements
    decoding: Decoding | None = None
    warning: str = ""


class Assignment(Protocol):
    def assign(self, costs: Floats) -> Assigned:
        """`costs` is (n, k), and is left as it is."""


class Nearest:
    """With no statements."""

    def assign(self, costs: Floats) -> Assigned:
        return Assigned(costs.argmin(1))


@dataclass(frozen=True, eq=False)
class _Bounds:
    """On the number of these rows in each cluster."""

    rows: Ints
    lows: Ints
    highs: Ints
    prices: Floats  # of the last step


class _Links:
    """The rows that must-links join are one *variable*.

    Those of them that a bound counts, or else the first, bear its cost in equal parts and so tend
    to choose alike. The others follow.
    """

    def __init__(self, network: Network, bounds: list[_Bounds], n: int) -> None:
        points = network.points
        variable_of = network.variable_of
        entries = np.ones(len(points)), (variable_of, points)
        self.members = sparse.csr_array(entries, (len(network), n))

        is_counted = np.zeros(n, np.bool_)
        for each in bounds:
            is_counted[each.rows] = True
        bears = is_counted[points]
        order = np.argsort(~bears, kind="stable")
        firsts = order[np.unique(variable_of[order], return_index=True)[1]]
        bears[firsts] = True
        self.followers = points[~bears]
        self.leaders = points[firsts[variable_of[~bears]]]

        is_linked = np.bincount(variable_of)[variable_of] > 1
        parts = bears / np.bincount(variable_of, bears)[variable_of]
        self.rows = points[is_linked]
        variables, places = np.unique(variable_of[is_linked], return_inverse=True)
        self.groups = self.members[variables]
        where = np.arange(len(places)), places
        self.shares = sparse.csr_array((parts[is_linked], where), (len(places), len(variables)))
        self.shares.eliminate_zeros()  # 0 times an infinite cost would be NaN

    def pooled(self, costs: Floats) -> Floats:
        if not len(self.rows):
            return costs
        pooled = costs.copy()
        pooled[self.rows] = self.shares @ (self.groups @ costs)
        return pooled


class Relaxation:
    """`In`, hard must-links, hard `size` of sets that do not overlap, and pairs as fines.

    A bound may part a few linked rows, and a pair may take a size a little past its bound. Other
    statements are left out. `temperature` is the cost that is worth one unit of log-probability.
    """

    def __init__(self, circuits: Circuits, costs: Floats, temperature: float) -> None:
        n, k = costs.shape
        penalties = violation_penalties(circuits, costs / temperature)
        network = Networks(circuits).of(np.arange(len(circuits)), penalties)
        self.bounds = _disjoint_bounds(circuits, n)
        self.fines = _fines_of_rows(network, n, temperature)
        self.links = _Links(network, self.bounds, n)
        hard_fine = temperature + k * np.max(self.links.members @ costs, initial=0)
        self.pairs = Pairs.of(network.factors, temperature, hard_fine)

    def assign(self, costs: Floats) -> Assigned:
        costs = self.links.pooled(costs if self.fines is None else costs + self.fines)
        labels = self._within_bounds(costs)
        labels[self.links.followers] = labels[self.links.leaders]
        paid = 0.0 if self.pairs is None else self._settle(self.pairs, costs, labels)
        if self.fines is not None:
            paid += self.fines[np.arange(len(labels)), labels].sum()
        return Assigned(labels, paid)

    def _within_bounds(self, costs: Floats) -> Ints:
        if len(self.bounds) == 1 and len((only := self.bounds[0]).rows) == len(costs):
            return assign_within(costs, only.lows, only.highs, only.prices)
        labels: Ints = costs.argmin(1)
        for each in self.bounds:
            labels[each.rows] = assign_within(costs[each.rows], each.lows, each.highs, each.prices)
        return labels

    def _settle(self, pairs: Pairs, costs: Floats, labels: Ints) -> float:
        """Change the labels for the pairs' sake, and return the fines.

        The prices stand in for the bounds: a row that moves pays for the one that it displaces.
        """
        charges = np.zeros(costs.shape)
        for each in self.bounds:
            charges[each.rows] = each.prices
        members = self.links.members[pairs.variables]
        chosen, fines = pairs.settle(members @ (costs + charges))
        rows = members.indices
        earlier = labels[rows]
        labels[rows] = np.repeat(chosen, np.diff(members.indptr))
        displaced = charges[rows, labels[rows]] - charges[rows, earlier]
        return float(fines + displaced.sum())


class Decoder:
    """Every kind of statement, as `dclk.decode` takes them."""

    def __init__(self, suspects: Suspects, temperature: float) -> None:
        self.suspects = suspects
        self.temperature = temperature
        self.reserve = Budget(work=_SATISFYING_WORK)

    @property
    def has_struggled(self) -> bool:
        """Whether its steps so far were long in finding any labels."""
        return self.reserve.work < _SATISFYING_WORK - _STRUGGLING_WORK

    def assign(self, costs: Floats) -> Assigned:
        scaled = costs / self.temperature
        budget = Budget(work=_STEP_WORK, reserve=self.reserve)
        return self._priced(*fitted_labels(self.suspects, scaled, budget), scaled)

    def adopt(self, labels: Ints, costs: Floats) -> Assigned | None:
        """Labels that were found in another way, if they call for no warning."""
        circuits = self.suspects.circuits
        violated = np.flatnonzero(~circuits.satisfied(labels))
        if self.suspects or (circuits.confidences[violated] == 1).any():
            return None
        decoding = Decoding(labels, optimal=False, violated=violated.tolist())
        return self._priced(decoding, "", costs / self.temperature)

    def _priced(self, decoding: Decoding, warning: str, scaled: Floats) -> Assigned:
        circuits = self.suspects.circuits
        penalties = violation_penalties(circuits, scaled)
        penalties[decoding.overruled] = _OVERRULING_PENALTY * circuits.weights[decoding.overruled]
        due = penalties[decoding.violated]
        fines = self.temperature * due[np.isfinite(due)].sum()
        unproven = replace(decoding, optimal=False)  # other centres may be better
        return Assigned(decoding.labels, fines, int(np.isinf(due).sum()), unproven, warning)


def _disjoint_bounds(circuits: Circuits, n: int) -> list[_Bounds]:
    """Those of the hard `size` statements. Of two sets that overlap, the larger is kept."""
    k = circuits.n_clusters
    by_set: dict[bytes, _Bounds] = {}
    for shape, statements, table in circuits.tables(np.flatnonzero(circuits.confidences == 1)):
        if not isinstance(shape.formula, Size) or not len(statements):
            continue
        lows, highs = shape.formula.bounds(k)
        for rows in np.sort(table).astype(np.int64):
            loose = _Bounds(rows, np.zeros(k, np.int64), np.full(k, len(rows)), np.zeros(k))
            bounds = by_set.setdefault(rows.tobytes(), loose)
            np.maximum(bounds.lows, lows, out=bounds.lows)
            np.minimum(bounds.highs, highs, out=bounds.highs)

    taken = np.zeros(n, np.bool_)
    kept = []
    for bounds in sorted(by_set.values(), key=lambda bounds: -len(bounds.rows)):
        has_room = bounds.lows.sum() <= len(bounds.rows) <= bounds.highs.sum()
        if has_room and (bounds.lows <= bounds.highs).all() and not taken[bounds.rows].any():
            taken[bounds.rows] = True
            kept.append(bounds)
    return kept


def fines_of_variables(network: Network, temperature: float) -> Floats:
    """(variables, k), for statements on one row. Hard ones that clash are left to the decoder."""
    allowed = network.allowed()
    allowed[~allowed.any(1)] = True
    fines = np.where(allowed, 0, np.inf)
    for table in network.factors:
        if table.width == 1:
            soft = table[np.isfinite(table.penalties)]
            fails = ~holds(table.formula, np.arange(network.k)[:, None], network.k)
            np.add.at(fines, soft.variables[:, 0], temperature * np.outer(soft.penalties, fails))
    return fines


def _fines_of_rows(network: Network, n: int, temperature: float) -> Floats | None:
    """(n, k): linked rows share their variable's fines."""
    if not network.pins and all(table.width > 1 for table in network.factors):
        return None
    fines = np.zeros((n, network.k))
    sizes = np.bincount(network.variable_of)[:, None]
    fines[network.points] = (fines_of_variables(network, temperature) / sizes)[network.variable_of]
    return fines
