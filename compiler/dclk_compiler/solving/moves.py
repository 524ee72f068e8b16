"""Moves of single variables: what each would cost, and a descent that takes the best of them."""

import numpy as np

from dclk_compiler.solving.budget import Budget
from dclk_compiler.solving.network import APART
from dclk_compiler.solving.problem import WIDE, Factors, Flags, Floats, Ints, Problem
from dclk_runtime.circuits import formula as f
from dclk_runtime.circuits.truth import holds

_CHUNK = 2**16  # labels that are judged at once
# What a descent may take past its deadline, while hard factors are violated.
_LATE_ROUNDS = 10
_LATE_ENTRIES = 1e7  # slots x clusters x rounds


def is_existential(formula: f.Formula, k: int) -> bool:
    """Whether a few points can make it hold, whatever the others do."""
    match formula:
        case f.Not((f.In() | f.Together(),)):
            return True
        case f.Span(slots, _, high):
            return high >= min(len(slots), k)
    return False


def move_costs(problem: Problem, labels: Ints, weights: list[Floats] | None = None) -> Floats:
    """(variables, k): each one's share of the value in each cluster, if the others stay.

    `weights` stand in for the penalties. Wide factors are not scored: any move that might change
    one of them, alone or with other moves, is ruled out.
    """
    costs = problem.costs.copy()
    k = problem.k
    for number, table in enumerate(problem.factors):
        if table.width > WIDE:
            for variables in table.variables:
                _confine(costs, table.formula, variables, labels)
            continue
        penalties = table.penalties if weights is None else weights[number]
        present = labels[table.variables]
        if table.formula == APART and np.not_equal(*table.variables.T).all():
            ruled_out = (table.variables * k + present[:, ::-1]).ravel()
            costs += np.bincount(ruled_out, penalties.repeat(2), costs.size).reshape(-1, k)
            continue
        for slot, variables in enumerate(table.variables.T):
            same = table.variables == variables[:, None]
            once = same.argmax(1) == slot
            for clusters in np.array_split(np.arange(k), min(1 + k * same.size // _CHUNK, k)):
                moved = np.where(same, clusters[:, None, None], present).reshape(-1, table.width)
                bad = once & ~holds(table.formula, moved, k).reshape(len(clusters), -1)
                targets, factors = np.nonzero(bad)
                np.add.at(costs, (variables[factors], clusters[targets]), penalties[factors])
    return costs


def _confine(costs: Floats, formula: f.Formula, variables: Ints, labels: Ints) -> None:
    """An atom's value depends on the clusters in use alone. One variable stays in each of them."""
    for atom in f.atoms(formula):
        members = staying = variables[list(atom.slots)]
        if len(members) > WIDE and not isinstance(atom, f.Whole):
            used, firsts = np.unique(labels[members], return_index=True)
            staying = members[firsts]
            if not is_existential(formula, costs.shape[1]):
                costs[np.ix_(members, np.setdiff1d(np.arange(costs.shape[1]), used))] = np.inf
        kept = costs[staying, labels[staying]]
        costs[staying] = np.inf
        costs[staying, labels[staying]] = kept


def independent(factors: list[Factors], priorities: Floats, wanted: Flags, rounds: int) -> Flags:
    """Wanted variables of which no two share a narrow factor, the highest priorities first."""
    tables = [table.variables for table in factors if table.width <= WIDE]
    ranks = np.where(wanted, np.argsort(np.argsort(priorities, kind="stable")), -1)
    chosen = np.zeros(len(ranks), np.bool_)
    for _ in range(rounds):
        winners = ranks >= 0
        for table in tables:
            seen = ranks[table]
            winners[table[seen < seen.max(1, keepdims=True)]] = False
        chosen |= winners
        ranks[winners] = -1
        for table in tables:
            ranks[table[winners[table].any(1)]] = -1
    return chosen


def descend(problem: Problem, labels: Ints, most_rounds: int, budget: Budget) -> Ints:
    """The best labels met on the way down. They may still violate hard factors.

    Where no move helps and some are violated, those weigh more from then on, which frees the
    descent. This only finds a start: proofs are left to elimination and to CP-SAT.
    """
    labels = labels.copy()
    everyone = np.arange(len(problem))
    finite = np.where(np.isfinite(problem.costs), problem.costs, 0)
    hard = [table.penalties >= problem.dire for table in problem.factors]
    soft = [np.where(own, 0, t.penalties) for t, own in zip(problem.factors, hard, strict=True)]
    heavy = 1 + np.ptp(finite) + sum(penalties.sum() for penalties in soft)
    weights = [penalties + heavy * own for penalties, own in zip(soft, hard, strict=True)]
    rng = np.random.default_rng(0)
    best = labels.copy()
    least = (np.inf, np.inf)
    stale = 0
    late_rounds = min(_LATE_ROUNDS, _LATE_ENTRIES / max(problem.n_slots * problem.k, 1))
    for number in range(most_rounds + 1):
        broken = problem.broken(labels)
        failing = [bad & own for bad, own in zip(broken, hard, strict=True)]
        paid = sum(penalties[bad].sum() for penalties, bad in zip(soft, broken, strict=True))
        mark = sum(map(np.count_nonzero, failing)), paid + problem.costs[everyone, labels].sum()
        stale += 1
        if mark < least:
            best = labels.copy()
            least = mark
            stale = 0
        late = not budget.seconds and (not least[0] or number >= late_rounds)
        if late or stale > most_rounds // 4:
            break
        costs = move_costs(problem, labels, weights)
        choices = (costs + 1e-10 * rng.random(costs.shape)).argmin(1)
        gains = costs[everyone, labels] - costs[everyone, choices]
        if (gains > 1e-9).any():
            movers = independent(list(problem.factors), gains, gains > 1e-9, 3)
            labels[movers] = choices[movers]
        elif mark[0]:
            for own, bad in zip(weights, failing, strict=True):
                own[bad] += heavy
        else:
            break
    return best
