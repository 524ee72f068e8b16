"""Variable elimination, which is exact, and takes linear time on a thin graph of factors."""

import heapq
import math
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

import numpy as np

from dclk_compiler.solving.problem import Factors, Flags, Floats, Ints, Outcome, Problem
from dclk_runtime.circuits.formula import Formula
from dclk_runtime.circuits.truth import holds

FactorScope = tuple[int, ...]
Factor = tuple[Formula, list[int], float]  # its formula, variables and penalty

_MOST_CELLS = 2**20  # in one table
_CELLS_FOR_A_VARIABLE = 20_000  # on average, beyond a few tables of the largest size


def widest(k: int, cells: int) -> int:
    """The most variables whose table fits."""
    return int(math.log(cells, max(k, 2)) + 1e-9)


def ordering(count: int, scopes: Iterable[Sequence[int]], most: int) -> list[FactorScope] | None:
    """Each variable in turn, followed by its neighbours then, or None if that passes `most`.

    The one with the fewest neighbours goes first, so a tree never has more than one.
    """
    near: list[set[int]] = [set() for _ in range(count)]
    for scope in scopes:
        for variable in scope:
            near[variable].update(scope)
    heap = [(len(own), variable) for variable, own in enumerate(near)]
    heapq.heapify(heap)
    gone = [False] * count
    order = []
    while heap:
        size, variable = heapq.heappop(heap)
        if gone[variable] or size != len(near[variable]):
            continue
        if size > most:
            return None
        gone[variable] = True
        others = near[variable] - {variable}
        order.append((variable, *others))
        for other in others:
            near[other] |= others
            near[other].remove(variable)
            heapq.heappush(heap, (len(near[other]), other))
    turn = {scope[0]: number for number, scope in enumerate(order)}
    return [tuple(sorted(scope, key=turn.__getitem__)) for scope in order]


def list_factors(tables: Iterable[Factors], most: int) -> list[Factor] | None:
    """The factors one by one, or None if one of them has more than `most` variables."""
    listed: list[Factor] = []
    for table in tables:
        if table.width > most:
            steps = np.count_nonzero(np.diff(np.sort(table.variables, axis=1), axis=1), axis=1)
            if steps.max() >= most:
                return None
        rows = zip(table.variables.tolist(), table.penalties.tolist(), strict=True)
        listed += [(table.formula, row, penalty) for row, penalty in rows]
    return listed


@lru_cache(maxsize=128)
def truth_table(formula: Formula, axes: FactorScope, k: int) -> Flags:
    """Where the formula holds, with slot i on axis `axes[i]`. Other axes are 1 long."""
    shape = [k if axis in axes else 1 for axis in range(max(axes) + 1)]
    worlds = np.indices(shape, np.int16).reshape(len(shape), -1).T
    chunks = np.array_split(worlds, 1 + len(worlds) * len(axes) // 2**23)
    return np.concatenate([holds(formula, chunk[:, axes], k) for chunk in chunks]).reshape(shape)


def eliminate(problem: Problem, cells: int = _MOST_CELLS) -> Outcome | None:
    """The optimum, or None if the problem is not narrow enough."""
    k = problem.k
    count = len(problem)
    most = widest(k, cells)
    if _is_dense(problem, most) or (factors := list_factors(problem.factors, most)) is None:
        return None
    if (order := ordering(count, (row for _, row, _ in factors), most)) is None:
        return None
    if sum(k ** len(scope) for scope in order) > 8 * cells + _CELLS_FOR_A_VARIABLE * count:
        return None
    return minimise(problem.costs, factors, order)


def _is_dense(problem: Problem, most: int) -> bool:
    """A quick refusal: no variable can take `most` edges with it when it goes."""
    count = len(problem)
    ends = [t.variables[:, :2] for t in problem.factors if t.width > 1]
    if sum(map(len, ends)) <= most * count:
        return False
    edges = np.sort(np.concatenate(ends), axis=1)
    return len(np.unique(edges[:, 0] * count + edges[:, 1])) > most * count


def by_turn(factors: list[Factor], turn: dict[int, int]) -> list[list[Factor]]:
    """The factors, each at the turn of the first of its variables to go."""
    own: list[list[Factor]] = [[] for _ in turn]
    for factor in factors:
        own[min(map(turn.__getitem__, factor[1]))].append(factor)
    return own


def minimise(costs: Floats, factors: list[Factor], order: list[FactorScope]) -> Outcome:
    count, k = costs.shape
    turn = {scope[0]: number for number, scope in enumerate(order)}
    own = by_turn(factors, turn)
    messages: list[list[tuple[FactorScope, Floats]]] = [[] for _ in order]
    choices: list[tuple[FactorScope, Ints]] = []
    for number, scope in enumerate(order):
        total = np.empty((k,) * len(scope))
        total.T[:] = costs[scope[0]]
        for part in _terms(scope, own[number], messages[number], k):
            total += part
        messages[number].clear()
        choices.append((scope, total.argmin(0).astype(np.int16)))
        if len(scope) > 1:
            messages[turn[scope[1]]].append((scope[1:], total.min(0)))
        elif total.min() == np.inf:
            return Outcome(None, True)
    labels = [0] * count
    for scope, best in reversed(choices):
        labels[scope[0]] = int(best[tuple(labels[variable] for variable in scope[1:])])
    return Outcome(np.array(labels, np.int64), True)


def _terms(
    scope: FactorScope,
    factors: list[Factor],
    messages: list[tuple[FactorScope, Floats]],
    k: int,
) -> Iterator[Floats]:
    """A bucket's tables, with an axis for each variable of its scope."""
    for formula, row, penalty in factors:
        truth = truth_table(formula, tuple(map(scope.index, row)), k)
        yield np.where(truth, 0.0, penalty)[(..., *[None] * (len(scope) - truth.ndim))]
    for variables, values in messages:
        yield values.reshape([k if variable in variables else 1 for variable in scope])
