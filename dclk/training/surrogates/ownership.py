"""`Apart` of wide sets, as a choice of the set that owns each cluster.

Its exact gradient only drives the smaller set out of every cluster, which leaves that set nowhere
to go. Once each cluster has an owner, a row just has to be in one of its own set's.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from dclk.training.surrogates.sum_table import Floats, Ints
from dclk_runtime.ragged import starts_of

_VOTERS = 512  # rows, about, by which the owners are chosen
_LEAST_CHANCE = 1e-9
_LEAST_GAIN = 1e-3  # nats


class Ownership:
    def __init__(self, sizes: Sequence[int]) -> None:
        """The sets' slots lie end to end."""
        starts = starts_of(np.array(sizes))
        self.set_of = np.repeat(np.arange(len(sizes)), sizes)
        step = math.ceil(len(self.set_of) / _VOTERS)
        self.voters = np.flatnonzero((np.arange(starts[-1]) - starts[self.set_of]) % step == 0)
        counts = np.bincount(self.set_of[self.voters])
        self._firsts = starts_of(counts)[:-1]
        self._weights = (np.array(sizes) / counts)[:, None, None]

    def choose(self, chances: Floats) -> Ints:
        """Each cluster's owner, (k, heads), from the `voters`' probabilities, (voters, k, heads).

        Each set owns a cluster. Clusters change hands while that makes the rows' own likelier.
        """
        chances = chances.astype(np.float64).clip(min=_LEAST_CHANCE)
        counts = self._by_set(chances)
        n_sets, k, n_heads = counts.shape
        owners = np.stack([_by_majority(counts[..., head]) for head in range(n_heads)], 1)
        heads = np.arange(n_heads)
        for _ in range(k if k > n_sets else 0):
            gains = self._gains(chances, owners).reshape(-1, n_heads)
            takers, clusters = np.divmod(gains.argmax(0), k)
            if not (better := gains.max(0) > _LEAST_GAIN).any():
                break
            owners[clusters[better], heads[better]] = takers[better]
        return owners

    def allowed(self, owners: Ints, slots: Ints | slice = slice(None)) -> NDArray[np.bool_]:
        """(slots, k, heads): whether a slot's set owns a cluster."""
        return np.asarray(self.set_of[slots, None, None] == owners)

    def losses(self, chances: Floats) -> Floats:
        """(heads,): of all slots being in their own clusters. `chances` is (slots, k, heads)."""
        allowed = self.allowed(self.choose(chances[self.voters]))
        masses = (chances * allowed).sum(1, dtype=np.float64)
        return np.asarray(-np.log(masses.clip(_LEAST_CHANCE, 1)).sum(0))

    def _gains(self, chances: Floats, owners: Ints) -> Floats:
        """(sets, k, heads): in nats, if that set took that cluster."""
        allowed = self.allowed(owners, self.voters)
        masses = (chances * allowed).sum(1, keepdims=True)
        changed = np.where(allowed, masses - chances, masses + chances)
        changes = self._by_set(np.log(changed.clip(min=_LEAST_CHANCE) / masses))
        owns = np.arange(len(changes))[:, None, None] == owners
        is_only = np.take_along_axis(owns.sum(1), owners, 0) == 1
        return np.where(owns | is_only, -np.inf, changes + (changes * owns).sum(0))

    def _by_set(self, values: Floats) -> Floats:
        return np.asarray(self._weights * np.add.reduceat(values, self._firsts))


def _by_majority(counts: Floats) -> Ints:
    """From (sets, k), the owners under which the most rows can stay, and each set has a cluster."""
    owners: Ints = counts.argmax(0)
    sets, clusters = linear_sum_assignment(counts.max(0) - counts)
    owners[clusters] = sets
    return owners
