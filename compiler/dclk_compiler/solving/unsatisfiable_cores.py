"""Decides whether some hard statements can all hold. If not, it finds those that cannot."""

from dataclasses import replace

import numpy as np

from dclk_compiler.solving.budget import Budget
from dclk_compiler.solving.moves import descend
from dclk_compiler.solving.network import APART, Network, statements_of
from dclk_compiler.solving.packing.counting import find_clash
from dclk_compiler.solving.problem import Factors, Flags, Ints, Outcome, Problem
from dclk_compiler.solving.search import improved, satisfy, solve, troubled
from dclk_compiler.solving.solvers.elimination import eliminate
from dclk_runtime.circuits.formula import Sum, Whole, has_values

_PEELING_ROUNDS = 100
_LONG_DESCENT = 100_000  # rounds
# What a glance may look at: slots x clusters, variables to eliminate, and cells in a table.
_GLANCE_ENTRIES = 300_000
_GLANCE_VARIABLES = 2000
_GLANCE_CELLS = 20_000
_FEW_TIED = 3000  # slots x clusters that CP-SAT takes beside size bounds with no try before it


class Undecided(Exception):
    """The budget ended first."""


def core(network: Network, budget: Budget | None) -> Ints | None:
    """Statements that cannot all hold, or None if all can. Raises `Undecided`.

    Without a budget this is a glance, which takes about linear time and calls no solver.
    """
    sums = [table for table in network.factors if isinstance(table.formula, Sum)]
    others = [table for table in network.factors if not isinstance(table.formula, Sum)]
    if (found := _inside_a_variable(network, others)) is not None:
        return found
    if clash := find_clash(network, sums):
        return clash.statements
    stages = [_peel(network, others)]
    if sums and budget is not None:  # alone, the bounds make a small problem
        stages += [sums, network.factors] if others else [sums]
    undecided = bool(sums) and budget is None
    for factors in filter(None, stages):
        try:
            if (found := _among(network, factors, budget)) is not None:
                return found
        except Undecided:
            undecided = True
    if undecided:
        raise Undecided
    return None


def _inside_a_variable(network: Network, factors: list[Factors]) -> Ints | None:
    """A cannot-link inside a chain of must-links, or a variable with no cluster left."""
    for table in factors:
        if table.formula == APART and len(loops := table[np.equal(*table.variables.T)]):
            statement = loops.statements.min()
            variable = loops.variables[loops.statements.argmin(), :1]
            return np.union1d(statement, network.behind(variable))
    empty = np.flatnonzero(network.domain_sizes == 0)
    return network.behind(empty[:1]) if len(empty) else None


def _peel(network: Network, factors: list[Factors]) -> list[Factors]:
    """Without the variables that have more clusters than cannot-links, and no other factor."""
    room = network.domain_sizes
    edges = None
    kept = []
    for table in factors:
        if table.formula == APART:
            edges = table
        else:
            room[table.variables] = 0
            kept.append(table)
    for _ in range(_PEELING_ROUNDS):
        if edges is None:
            break
        tight: Flags = np.bincount(edges.variables.ravel(), minlength=len(network)) >= room
        if (stays := tight[edges.variables].all(1)).all():
            break
        edges = edges[stays]
    return [edges, *kept] if edges else kept


def _among(network: Network, factors: list[Factors], budget: Budget | None) -> Ints | None:
    if budget is None and sum(t.variables.size for t in factors) * network.k > _GLANCE_ENTRIES:
        raise Undecided
    named = np.unique(np.concatenate([table.variables.ravel() for table in factors]))
    tables = [replace(t, variables=np.searchsorted(named, t.variables)) for t in factors]
    problem = Problem(np.where(network.allowed(named), 0.0, np.inf), tables)
    labels = problem.costs.argmin(1)
    if len(problem) > 100 and not any(isinstance(table.formula, Whole) for table in tables):
        labels = improved(problem, labels, budget or Budget(), 10 if budget is None else 200)
    undecided = False
    seen = 0
    for variables, part, last in problem.parts(troubled(problem, labels)):
        if budget is not None:
            found = _decide(part, labels[variables], budget if last else budget.share(1 / 2))
        elif (seen := seen + len(part)) > _GLANCE_VARIABLES:
            raise Undecided
        else:
            found = eliminate(part, _GLANCE_CELLS) or Outcome(None, False)
        if found.labels is None and found.proven:
            return np.union1d(statements_of(list(part.factors)), network.behind(named[variables]))
        undecided |= found.labels is None
    if undecided:
        raise Undecided
    return None


def _decide(problem: Problem, hint: Ints, budget: Budget) -> Outcome:
    tied = [table for table in problem.factors if not isinstance(table.formula, Whole)]
    # Rows with unlike values are not interchangeable, so they too make a search large.
    is_packing = any(has_values(table.formula) for table in problem.factors)
    unlike = problem if is_packing else problem.having(tied)
    if len(tied) < len(problem.factors) and unlike.n_slots * problem.k > _FEW_TIED:
        # Under made-up costs, prices spread the points over the clusters far sooner than a search.
        # The costs favour labels that suit the other factors, so that few parts need solving.
        costs = problem.costs + np.random.default_rng(0).random(problem.costs.shape)
        costs[np.arange(len(costs)), improved(problem.having(tied), costs.argmin(1), budget)] -= 1
        reserve = budget.share(1 / 2) if is_packing else None
        found = solve(replace(problem, costs=costs), Budget(budget.deadline, 0, reserve=reserve))
        if found.labels is not None or found.proven:
            return found
    if len(tied) < len(problem.factors):
        return satisfy(problem, budget, hint)
    if (found := satisfy(problem, budget.share(2 / 3), hint)).labels is not None or found.proven:
        return found
    # A long descent colours graphs that are too large for CP-SAT, though it can refute nothing.
    # It counts no work, so only a clock can end it.
    has_time = budget.left and budget.work == np.inf
    labels = descend(problem, hint, _LONG_DESCENT, budget) if has_time else hint
    return Outcome(labels if problem.value(labels) < np.inf else None, False)
