"""The cheapest labels under size bounds alone: a linear program, solved by SciPy's HiGHS.

Where the sets are disjoint or nested it is a flow, and its optimum is whole. Its dual is a price
for each set in each cluster. At nearly right prices few variables are in doubt, so the program
holds only their moves, and takes in more until no other would help.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from dclk_compiler.solving.problem import (
    Factors,
    Flags,
    Floats,
    Ints,
    bundles,
    labels_from_counts,
    memberships,
)
from dclk_runtime.circuits.formula import Size

_FEW = 1500  # variables whose prices need no first guess from a sample
_MOVES = 2000  # in the first program; each later one may take in twice as many
_MOST_PROGRAMS = 24


@dataclass(frozen=True)
class SizeBounds:
    members: sparse.csr_array  # (variables, sets): how many of the set's points each stands for
    kinds: Ints  # equal for variables whose rows of `members` are
    lows: Floats  # (sets, k)
    highs: Floats

    @classmethod
    def of(cls, tables: list[Factors], count: int, k: int) -> Self:
        sets = [row for table in tables for row in table.variables]
        owners = np.repeat(np.arange(len(sets)), list(map(len, sets)))
        entries = np.ones(len(owners)), (np.concatenate(sets), owners)
        formulas = [t.formula for t in tables if isinstance(t.formula, Size)]
        limits = np.repeat([size.bounds(k) for size in formulas], list(map(len, tables)), axis=0)
        members = sparse.csr_array(entries, shape=(count, len(sets)))
        return cls(members, memberships(count, sets), *limits.astype(np.float64).swapaxes(0, 1))

    def charges(self, prices: Floats) -> Floats:
        """(variables, k): what these prices add to the costs."""
        return np.asarray(self.members @ prices)

    def refund(self, prices: Floats) -> float:
        """The most that labels within the bounds can be charged."""
        return float((prices * np.where(prices > 0, self.highs, self.lows)).sum())

    def rule_out(self, costs: Floats) -> bool:
        """Whether some prices charge all labels of finite cost more than the bounds allow."""
        free = np.where(np.isinf(costs), np.inf, 0.0)
        prices = transport(free, self)[1]
        return bool((free + self.charges(prices)).min(1).sum() > self.refund(prices) + 1e-3)


def transport(
    costs: Floats, bounds: SizeBounds, prices: Floats | None = None
) -> tuple[Ints, Floats]:
    """Labels and prices. The labels pass the bounds as little as may be, up to rounding."""
    prices = _guess(costs, bounds) if prices is None else prices
    firsts, bundle_of, sizes = bundles(costs, bounds.kinds)
    costs = costs[firsts]
    members = bounds.members[firsts]
    costs -= costs.min(1, keepdims=True)
    priced = costs + members @ prices
    base = priced.argmin(1)
    everyone = np.arange(len(costs))
    included = np.zeros(costs.shape, np.bool_)
    included[everyone, base] = True
    counts: Floats = np.where(included, sizes[:, None], 0.0)
    doubts = priced - priced.min(1, keepdims=True)
    doubts[included] = np.inf
    for number in range(_MOST_PROGRAMS):
        room = min(_MOVES << number, int(np.isfinite(doubts).sum()))
        if number and not room:
            break
        included.ravel()[np.argpartition(doubts, room - 1, axis=None)[:room]] = True
        if (solved := _program(costs, members, sizes, base, included, bounds)) is None:
            break
        counts, prices = solved
        priced = costs + members @ prices
        doubts = priced - np.where(included, priced, np.inf).min(1, keepdims=True)
        doubts[doubts > -1e-9] = np.inf
    whole = np.floor(counts + 1e-6).astype(np.int64)
    whole[everyone, (counts - whole).argmax(1)] += sizes - whole.sum(1)
    return labels_from_counts(whole, bundle_of), prices


def _guess(costs: Floats, bounds: SizeBounds) -> Floats:
    """The prices of a quarter of the variables, under bounds scaled to match."""
    if len(costs) <= _FEW:
        return np.zeros(bounds.lows.shape)
    sample = np.random.default_rng(0).permutation(len(costs))[: len(costs) // 4]
    members = bounds.members[sample]
    share = (members.sum(0) / np.maximum(bounds.members.sum(0), 1))[:, None]
    scaled = SizeBounds(members, bounds.kinds[sample], share * bounds.lows, share * bounds.highs)
    return transport(costs[sample], scaled)[1]


def _program(
    costs: Floats,
    members: sparse.csr_array,
    sizes: Ints,
    base: Ints,
    included: Flags,
    bounds: SizeBounds,
) -> tuple[Floats, Floats] | None:
    """Each bundle's count in each cluster, and the prices, if only these moves are made."""
    k = costs.shape[1]
    n_rows = bounds.lows.size
    movers, targets = np.nonzero(included & (np.arange(k) != base[:, None]))
    counts = np.zeros(costs.shape)
    counts[np.arange(len(base)), base] = sizes

    # The columns: the moves; each count, within its bounds; and its excess and its shortfall.
    own = members[movers].tocoo()
    arrivals, departures = (
        sparse.csr_array((own.data, (own.col * k + to[own.row], own.row)), (n_rows, len(movers)))
        for to in (targets, base[movers])
    )
    one = sparse.eye_array(n_rows)
    fine = 4 * k * (1 + costs[np.isfinite(costs)].max())  # more than any chain of moves costs
    prices = costs[movers, targets] - costs[movers, base[movers]]
    present, mover_of = np.unique(movers, return_inverse=True)
    places = np.ones(len(movers)), (mover_of, np.arange(len(movers)))
    result = linprog(
        np.concatenate([prices, np.zeros(n_rows), np.full(2 * n_rows, fine)]),
        A_ub=sparse.csr_array(places, (len(present), len(movers) + 3 * n_rows)),
        b_ub=sizes[present],
        A_eq=sparse.hstack([arrivals - departures, -one, -one, one]),
        b_eq=-(members.T @ counts).ravel(),
        bounds=np.column_stack(
            [
                np.concatenate([np.zeros(len(movers)), bounds.lows.ravel(), np.zeros(2 * n_rows)]),
                np.concatenate([sizes[movers], bounds.highs.ravel(), np.full(2 * n_rows, np.inf)]),
            ]
        ),
        method="highs-ds",
        options={"presolve": False, "dual_feasibility_tolerance": 1e-9},
    )
    if not result.success:
        return None
    counts[movers, targets] = result.x[: len(movers)]
    np.subtract.at(counts, (movers, base[movers]), result.x[: len(movers)])
    return np.maximum(counts, 0), -result.eqlin.marginals.reshape(-1, k)
