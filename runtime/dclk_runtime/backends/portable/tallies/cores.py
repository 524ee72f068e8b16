"""Picks the few points of a long sum whose flips are followed exactly, as for a knapsack."""

import math

import torch
from torch import Tensor

from dclk_runtime.backends.portable.tallies.sweep import states_of

CORE = 64  # points, at the most


def affordable(sizes: list[int], most_states: int) -> tuple[int, ...]:
    """The last of these rising sizes: as many as a sweep can take."""
    caps = sizes[-CORE:]
    while states_of(caps) > most_states:
        del caps[0]
    return tuple(caps)


def favour(costs: Tensor, finishes: Tensor, count: int) -> Tensor:
    """The costs, with -1 for the `count` points that finish an event most cheaply, if they can."""
    least, best = finishes.topk(count, largest=False)
    return costs.scatter(1, best, costs.gather(1, best).masked_fill_(least < math.inf, -1))


def choose_core(costs: Tensor, kinds: Tensor, count: int) -> Tensor:
    """Its points, (items, count). Those of kind 0 change nothing, and come last.

    Half are the cheapest. Those are often of one kind, which leaves gaps among their sums. So in
    the other half, the kinds take turns.
    """
    n = costs.shape[1]
    by_cost = costs.masked_fill(kinds == 0, math.inf).argsort(dim=1)
    ordered, places = kinds.gather(1, by_cost).sort(dim=1, stable=True)
    turns = torch.arange(1, n + 1, device=costs.device) - torch.searchsorted(ordered, ordered)
    turns.masked_fill_(places < count // 2, 0).masked_fill_(ordered == 0, n + 1)
    chosen = (turns * n + places).topk(count, largest=False).indices
    return by_cost.gather(1, places.gather(1, chosen))


def by_size(core: Tensor, sizes: Tensor) -> Tensor:
    return core.gather(1, sizes.gather(1, core).argsort(dim=1))
