"""A price for each knapsack, at which the variables' own choices nearly fit: the Lagrangian dual.

A price rises while its knapsack is overfull. Its step grows as long as it keeps its direction, and
halves when it turns (Rprop), so no scale has to be known.
"""

import numpy as np

from dclk_compiler.solving.packing.kernels import choose_at_prices
from dclk_compiler.solving.packing.knapsacks import Knapsacks
from dclk_compiler.solving.problem import Floats, Ints

_GROWTH = 1.3
_ROUNDS_IN_A_RUN = 30
_LONGEST = 1e8  # step, over the first


def choices(costs: Floats, knapsacks: Knapsacks, prices: Floats) -> tuple[Ints, Ints, float]:
    """The cheapest labels at these prices, their loads, and a lower bound on any packing's cost."""
    labels = np.empty(len(costs), np.int64)
    loads = np.zeros(prices.shape, np.int64)
    table = knapsacks.starts, knapsacks.bounds, knapsacks.terms
    paid = choose_at_prices(costs, *table, prices.T.copy(), labels, loads)
    return labels, loads, paid - knapsacks.refund(prices)


def find_prices(
    costs: Floats, knapsacks: Knapsacks, start: Floats, first_step: float, rounds: int
) -> Floats:
    """(k, bounds). `first_step` is a cost, for a typical term."""
    first = first_step / knapsacks.typical
    steps = np.broadcast_to(first, start.shape)
    prices = start
    earlier = np.zeros(start.shape)
    best = np.zeros(start.shape)
    highest = choices(costs, knapsacks, best)[2]
    for number in range(1, rounds + 1):
        if number % _ROUNDS_IN_A_RUN == 0:  # steps die away on a ridge, long before its top
            steps = np.maximum(steps, first * 0.5 ** (number // _ROUNDS_IN_A_RUN))
        _, loads, bound = choices(costs, knapsacks, prices)
        if bound >= highest:
            best = prices
            highest = bound
        directions = np.sign(loads - knapsacks.limits)
        directions[(prices == 0) & (directions < 0)] = 0
        if not directions.any():
            break
        turns = directions * earlier
        steps = steps * np.where(turns > 0, _GROWTH, np.where(turns < 0, 0.5, 1.0))
        steps = np.minimum(steps, _LONGEST * first)
        prices = np.maximum(prices + directions * steps, 0)
        earlier = np.where(turns < 0, 0, directions)
    return best
