"""A local search for cheap labels that fit the knapsacks and keep the hard cannot-links.

It starts from the variables' own choices at good prices. Overfilling a knapsack is allowed at a
penalty, and variables move and swap while that pays. Penalties rise where something is violated,
and all fall once nothing is. So the search crosses the border of the feasible again and again,
which makes the long chains of moves that tight limits need. It proves nothing.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from dclk_compiler.solving.budget import Budget
from dclk_compiler.solving.packing.kernels import Board, descend, link_members
from dclk_compiler.solving.packing.knapsacks import Knapsacks
from dclk_compiler.solving.packing.prices import choices, find_prices
from dclk_compiler.solving.problem import Factors, Flags, Floats, Ints
from dclk_runtime.circuits.kinds import kind_of
from dclk_runtime.ragged import starts_of

_STEPS_IN_A_UNIT = 4e8  # of work
_STEPS_IN_A_ROUND = 20_000  # that its part in Python is worth
_STEPS_IN_A_CALL = 10**8  # after which the clock and Ctrl-C get their turn
_FIRST_STEPS = 5e7  # towards any packing, past the budget: compiling the kernels may have used it
_COLD_ROUNDS = 150  # of pricing
_WARM_ROUNDS = 20
_NOISE = 1e-4  # of the typical regret: it lets prices part variables that are alike
_FIRST_PENALTY = 0.03  # of the typical regret, above the price
_HEAVIEST = 1e5  # penalty for the least violation, over the range of the costs
# Only the variables that are most in doubt may move, and more of them whenever it is stuck.
_FIRST_MOVABLE = 2000
_MOVABLE_FOR_A_CLUSTER = 30
_MOVABLE_FOR_AN_EXCESS = 8
_TRIES_FOR_A_VARIABLE = 10
_STUCK = 10  # tries, after which a cluster that is at fault may exchange with all
_FALL = 0.4


class Effort(NamedTuple):
    tries: int  # rounds in a row without coming nearer, while nothing has fitted
    patience: int  # packings in a row that are no cheaper
    choices: int  # a variable's cheapest clusters, which are near to its own
    rise: float  # of a penalty in a round, on average


class Packing(NamedTuple):
    labels: Ints
    excess: float  # beyond the limits, in typical terms, plus the hard cannot-links violated
    cost: float  # with the fines of soft pairs


def is_pair(table: Factors) -> bool:
    """Whether they are cannot-links, or soft must-links, of two variables."""
    kind = kind_of(table.formula) if table.width == 2 else ""
    return kind == "cannot-link" or (
        kind == "must-link" and bool(np.isfinite(table.penalties).all())
    )


@dataclass(frozen=True, eq=False)
class Links:
    """Each pair from both of its ends, sorted by the first."""

    ends: Ints
    partners: Ints
    fines: Floats  # for sharing a cluster: negative for a must-link, and 0 where it is hard
    is_hard: Flags

    @classmethod
    def of(cls, tables: list[Factors]) -> Self:
        """From tables that pass `is_pair`."""
        pairs = [np.zeros((0, 2), np.int64)]
        signed = [np.zeros(0)]
        for table in tables:
            table = table[table.variables[:, 0] != table.variables[:, 1]]
            pairs.append(table.variables)
            signed.append(table.penalties * (-1 if kind_of(table.formula) == "must-link" else 1))
        ends, partners = np.concatenate([*pairs, *(each[:, ::-1] for each in pairs)]).T
        order = np.argsort(ends, kind="stable")
        fines = np.concatenate(signed * 2)[order]
        return cls(ends[order], partners[order], np.nan_to_num(fines, posinf=0), np.isinf(fines))

    def within(self, variables: Ints) -> Self:
        """Among these, which are sorted, and are numbered anew."""
        kept = np.isin(self.ends, variables) & np.isin(self.partners, variables)
        ends = variables.searchsorted(self.ends[kept])
        partners = variables.searchsorted(self.partners[kept])
        return type(self)(ends, partners, self.fines[kept], self.is_hard[kept])

    def clashes(self, labels: Ints) -> Ints:
        """The entries of the hard cannot-links that these labels violate."""
        return np.flatnonzero(self.is_hard & (labels[self.ends] == labels[self.partners]))

    def paid(self, labels: Ints) -> float:
        """For the soft pairs that these labels violate."""
        violated = (labels[self.ends] == labels[self.partners]) == (self.fines > 0)
        return float(np.abs(self.fines[violated]).sum() / 2)


class Packer:
    """It keeps its prices, which nearly suit the next costs if those are alike."""

    def __init__(self, knapsacks: Knapsacks, links: Links) -> None:
        self.knapsacks = knapsacks
        self.links = links
        self.prices = np.zeros(knapsacks.limits.shape)
        self._noise: Floats | None = None
        self._rng = np.random.default_rng(0)

    def pack(self, costs: Floats, effort: Effort, budget: Budget) -> Packing:
        """The cheapest that fits, or else the nearest. Each variable needs a finite cost.

        Until something fits, it draws on the budget's reserve.
        """
        regret = _typical_regret(costs)
        noisy = self._price(costs, regret, budget)
        board, by_doubt = self._start(costs, noisy, regret, effort.choices)
        movable = _FIRST_MOVABLE + _MOVABLE_FOR_A_CLUSTER * costs.shape[1]
        movable += int(_MOVABLE_FOR_AN_EXCESS * self._judge(board, costs).excess)
        link_members(board.labels, np.sort(by_doubt[:movable]), board.after, board.before)
        scale = regret + float(np.ptp(costs[np.isfinite(costs)]) + np.abs(self.links.fines).sum())
        floors = _FIRST_PENALTY * regret / self.knapsacks.typical
        best = self._judge(board, costs)
        tries = 0
        failures = 0
        taken = 0
        most_tries = min(effort.tries, _TRIES_FOR_A_VARIABLE * len(costs))
        while tries < most_tries and failures <= effort.patience:
            purse = (budget.reserve or budget) if best.excess else budget
            steps = descend(board, _STEPS_IN_A_CALL)
            in_all = steps + _STEPS_IN_A_ROUND + len(costs)
            purse.spend(in_all / _STEPS_IN_A_UNIT)
            taken += in_all
            found = self._judge(board, costs)
            is_better = (found.excess, found.cost) < (best.excess, best.cost - 1e-9 * regret)
            best = found if is_better else best
            tries = 0 if is_better or not found.excess else tries + 1
            if not purse.left and (taken > _FIRST_STEPS or not best.excess):
                break
            if steps >= _STEPS_IN_A_CALL:
                continue
            if found.excess:
                at_fault = self._raise_penalties(board, effort.rise, _HEAVIEST * scale)
                if tries > _STUCK:
                    board.near[at_fault] = True
                    board.near[:, at_fault] = True
                if tries and tries % (3 * _STUCK) == 0 and movable < len(costs):
                    movable *= 4
                    link_members(
                        board.labels, np.sort(by_doubt[:movable]), board.after, board.before
                    )
            else:
                failures = 1 if is_better else failures + 1
                self._lower_penalties(board, floors)
        return best

    def set_prices(self, costs: Floats, budget: Budget) -> float:
        """Returns a lower bound on the cost of any packing."""
        self._price(costs, _typical_regret(costs), budget)
        return choices(costs, self.knapsacks, self.prices)[2]

    def _price(self, costs: Floats, regret: float, budget: Budget) -> Floats:
        """Returns the costs with the noise under which the prices were found."""
        rounds = _COLD_ROUNDS if self._noise is None else _WARM_ROUNDS
        if self._noise is None:
            self._noise = _NOISE * self._rng.random(costs.shape)
        noisy = costs + regret * self._noise
        self.prices = find_prices(noisy, self.knapsacks, self.prices, 0.05 * regret, rounds)
        steps = (len(costs) + len(self.knapsacks.terms)) * costs.shape[1] / 4 + _STEPS_IN_A_ROUND
        budget.spend(rounds * steps / _STEPS_IN_A_UNIT)
        return noisy

    def _start(
        self, costs: Floats, noisy: Floats, regret: float, n_choices: int
    ) -> tuple[Board, Ints]:
        """A board with empty lists, and the variables from the most doubtful to the surest."""
        knapsacks = self.knapsacks
        links = self.links
        count, k = costs.shape
        labels, loads, _ = choices(noisy, knapsacks, self.prices)
        priced = noisy + knapsacks.charges(self.prices)
        board = Board(
            *(costs.copy(), labels, knapsacks.starts, knapsacks.bounds, knapsacks.terms),
            *(knapsacks.limits, loads, self.prices),
            penalties=self.prices + _FIRST_PENALTY * regret / knapsacks.typical,
            links=starts_of(np.bincount(links.ends, minlength=count)),
            partners=links.partners,
            fines=np.zeros(len(links.ends)),
            after=np.empty(count + k, np.int64),
            before=np.empty(count + k, np.int64),
            near=_near_clusters(priced, labels, n_choices),
            stale=np.ones(k, np.bool_),
            net=np.zeros(len(knapsacks.typical), np.int64),
        )
        self._set_fines(board, np.arange(len(links.ends)), links.fines + regret * links.is_hard)
        if count <= _FIRST_MOVABLE:
            return board, np.arange(count)
        regrets = _regrets(priced)
        regrets[links.ends[(labels[links.ends] == labels[links.partners]) != (links.fines < 0)]] = 0
        return board, np.argsort(regrets, kind="stable")

    def _judge(self, board: Board, costs: Floats) -> Packing:
        labels = board.labels.copy()
        beyond = np.maximum(board.loads - board.limits, 0) / self.knapsacks.typical
        excess = beyond.sum() + len(self.links.clashes(labels)) / 2
        cost = costs[np.arange(len(labels)), labels].sum() + self.links.paid(labels)
        return Packing(labels, float(excess), float(cost))

    def _raise_penalties(self, board: Board, rise: float, heaviest: float) -> Flags:
        """Those of what is violated, whose clusters it returns. Once one is too heavy, all fall."""
        overfull = board.loads > board.limits
        board.penalties[overfull] *= rise ** self._rng.uniform(0.3, 1.7, overfull.sum())
        clashes = self.links.clashes(board.labels)
        self._set_fines(board, clashes, np.minimum(rise * board.fines[clashes], 2 * heaviest))
        at_fault = np.asarray(overfull.any(1))
        at_fault[board.labels[self.links.ends[clashes]]] = True
        board.stale[at_fault] = True
        if max(board.penalties.max(initial=0), board.fines[clashes].max(initial=0)) > heaviest:
            self._lower_penalties(board, np.zeros(1))
        return at_fault

    def _lower_penalties(self, board: Board, floors: Floats) -> None:
        falls = self._rng.uniform(_FALL / 2, 3 * _FALL / 2, board.penalties.shape)
        least = np.maximum(0.5 * self.prices + 0.1 * floors, 1e-100)
        board.penalties[:] = np.maximum(falls * board.penalties, least)
        hard = np.flatnonzero(self.links.is_hard)
        self._set_fines(board, hard, np.maximum(0.9 * board.fines[hard], 1e-100))
        board.stale[:] = True

    def _set_fines(self, board: Board, chosen: Ints, fines: Floats) -> None:
        if not len(chosen):
            return
        cells = self.links.ends[chosen], board.labels[self.links.partners[chosen]]
        np.add.at(board.costs, cells, fines - board.fines[chosen])
        board.fines[chosen] = fines


def _near_clusters(priced: Floats, labels: Ints, n_choices: int) -> Flags:
    k = priced.shape[1]
    near = np.full((k, k), k <= 2 * n_choices)
    if k > 2 * n_choices:
        near[labels[:, None], np.argpartition(priced, n_choices, axis=1)[:, :n_choices]] = True
    return np.asarray(near | near.T)


def _regrets(costs: Floats) -> Floats:
    """What each variable loses by its second choice."""
    cheapest = np.partition(costs, min(1, costs.shape[1] - 1), axis=1)[:, :2]
    return np.asarray(cheapest[:, -1] - cheapest[:, 0])


def _typical_regret(costs: Floats) -> float:
    """It is above 0."""
    regrets = _regrets(costs[:: len(costs) // 200 + 1])
    regrets = regrets[np.isfinite(regrets) & (regrets > 0)]
    return float(np.median(regrets)) if len(regrets) else 1.0
