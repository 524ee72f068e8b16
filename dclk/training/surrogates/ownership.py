"""`Apart` of wide sets, as a choice of the set that owns each cluster.

Its exact gradient only drives the smaller set out of every cluster, which leaves that set nowhere
to go. Once each cluster has an owner, a row just has to be in one of its own set's.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from dclk.training.surrogates.sum_table import Ints
from dclk_runtime.devices import Cached, to_device
from dclk_runtime.ragged import starts_of

_VOTERS = 512  # rows, about, by which the owners are chosen
_LEAST_CHANCE = 1e-9
_LEAST_GAIN = 1e-3  # nats
_FEW_SETS = 16  # Matching more on a card takes thousands of launches, which cost more than a wait.
_ROUNDING = 1e-6  # of a count of rows


class Ownership(Cached):
    def __init__(self, sizes: Sequence[int]) -> None:
        """The sets' slots lie end to end."""
        starts = starts_of(np.array(sizes))
        self.set_of = np.repeat(np.arange(len(sizes)), sizes)
        step = math.ceil(len(self.set_of) / _VOTERS)
        self.voters = np.flatnonzero((np.arange(starts[-1]) - starts[self.set_of]) % step == 0)
        self._set_of_voter = self.set_of[self.voters]
        self._weights = (np.array(sizes) / np.bincount(self._set_of_voter))[:, None, None]

    def choose(self, chances: Tensor) -> Tensor:
        """Each cluster's owner, (k, heads), from the `voters`' probabilities, (voters, k, heads).

        Each set owns a cluster. Clusters change hands while that makes the rows' own likelier.
        """
        chances = chances.double().clamp(min=_LEAST_CHANCE)
        counts = self._by_set(chances)
        n_sets, k, _ = counts.shape
        owners = _by_majority(counts)
        clusters = torch.arange(k, device=chances.device)[:, None]
        for _ in range(k if k > n_sets else 0):
            gains, best = self._gains(chances, owners).flatten(0, 1).max(0)
            changes_hands = (gains > _LEAST_GAIN) & (clusters == best % k)
            if chances.is_cpu and not changes_hands.any():
                break
            owners = torch.where(changes_hands, best // k, owners)
        return owners

    def allowed(self, owners: Tensor, slots: Ints | slice = slice(None)) -> Tensor:
        """(slots, k, heads): whether a slot's set owns a cluster."""
        return to_device(self.set_of[slots, None, None], owners.device) == owners

    def losses(self, chances: Tensor) -> Tensor:
        """(heads,): of all slots being in their own clusters. `chances` is (slots, k, heads)."""
        owners = self.choose(chances[self.on(chances.device, "voters")])
        masses = (chances * self.allowed(owners)).sum(1, dtype=torch.float64)
        return -masses.clamp(_LEAST_CHANCE, 1).log().sum(0)

    def _gains(self, chances: Tensor, owners: Tensor) -> Tensor:
        """(sets, k, heads): in nats, if that set took that cluster."""
        allowed = self.on(owners.device, "_set_of_voter")[:, None, None] == owners
        masses = (chances * allowed).sum(1, keepdim=True)
        changed = torch.where(allowed, masses - chances, masses + chances)
        changes = self._by_set((changed.clamp(min=_LEAST_CHANCE) / masses).log())
        owns = torch.arange(len(changes), device=owners.device)[:, None, None] == owners
        is_only = owns.sum(1).gather(0, owners) == 1
        return (changes + (changes * owns).sum(0)).masked_fill(owns | is_only, -math.inf)

    def _by_set(self, values: Tensor) -> Tensor:
        sums = values.new_zeros(len(self._weights), *values.shape[1:])
        sums.index_add_(0, self.on(values.device, "_set_of_voter"), values)
        return self.on(values.device, "_weights") * sums


def _by_majority(counts: Tensor) -> Tensor:
    """From (sets, k, heads), the owners under which the most rows stay, and each set has one."""
    most, owners = counts.max(0)
    costs = (most - counts).nan_to_num().permute(2, 0, 1)
    on_host = counts.is_cpu or len(counts) > _FEW_SETS
    holders = (_match_on_host(costs) if on_host else match_on_device(costs)).T
    return torch.where(holders < 0, owners, holders)


def _match_on_host(costs: Tensor) -> Tensor:
    holders = np.full((len(costs), costs.shape[2]), -1)
    for own, table in zip(holders, costs.cpu().numpy(), strict=True):
        sets, clusters = linear_sum_assignment(table)
        own[clusters] = sets
    return to_device(holders, costs.device)


def match_on_device(costs: Tensor) -> Tensor:
    """From (heads, sets, k), the set that holds each cluster, or -1, at the least total cost.

    Sets join one by one. Each takes a cluster, whose holder takes another, and so on to a free one.
    Bellman and Ford's rounds find the cheapest such chain, and read no value.
    """
    n_heads, n_sets, k = costs.shape
    is_end = torch.eye(k, dtype=torch.bool, device=costs.device)
    holders = torch.full((n_heads, k), -1, device=costs.device)
    for newcomer in range(n_sets):
        of_holders = costs.take_along_dim(holders.clamp(min=0)[..., None], 1)
        moves = of_holders - of_holders.diagonal(0, 1, 2)[..., None]  # (heads, from, to)
        moves = moves.masked_fill(holders[..., None] < 0, math.inf)
        # For the cheapest chain that ends in each cluster: its cost, and the holders after it.
        totals = costs[:, newcomer]
        outcomes = torch.where(is_end, newcomer, holders[:, None])
        for _ in range(newcomer):
            extended, last = (totals[..., None] + moves).min(1)
            before = outcomes.take_along_dim(last[..., None], 1)
            after = torch.where(is_end, holders.gather(1, last)[..., None], before)
            is_cheaper = extended < totals - _ROUNDING
            totals = torch.where(is_cheaper, extended, totals)
            outcomes = torch.where(is_cheaper[..., None], after, outcomes)
        end = totals.masked_fill(holders >= 0, math.inf).argmin(1)
        holders = outcomes.take_along_dim(end[:, None, None], 1)[:, 0]
    return holders
