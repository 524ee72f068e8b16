"""Each kind of statement beside the few lines of PyTorch that a user would write for it.

Those lines guard against no underflow, and the one for `size` is only an approximation.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import torch
from torch import Tensor

import dclk
from benchmarks.workloads import workload

Loss = Callable[[Tensor], Tensor]

_SIZES_OF_HOUSEHOLDS = 109
_CHOSEN_CLUSTERS = 3  # of an `In`


@dataclass(frozen=True)
class Contest:
    circuits: dclk.Circuits
    n_rows: int
    of_chances: Loss
    of_logits: Loss
    is_exact: bool = True


def _by_chances(circuits: dclk.Circuits, n_rows: int, loss: Loss, is_exact: bool = True) -> Contest:
    return Contest(circuits, n_rows, loss, lambda z: loss(z.softmax(1)), is_exact)


def _by_logs(circuits: dclk.Circuits, n_rows: int, loss: Loss) -> Contest:
    return Contest(circuits, n_rows, lambda S: loss(S.log()), lambda z: loss(z.log_softmax(1)))


def pairs(count: int, k: int, device: torch.device) -> Contest:
    n_rows = min(2 * count, 60_000)
    circuits = workload("must-links", count, n_rows, k)
    a, b = torch.tensor(circuits.rows, device=device).long().view(-1, 2).T.contiguous()
    return _by_chances(circuits, n_rows, lambda S: -(S[a] * S[b]).sum(1).log().sum())


def together(n_rows: int, k: int, device: torch.device) -> Contest:
    circuits = dclk.compile("Together(all)", k, n_rows)
    return _by_logs(circuits, n_rows, lambda logs: -logs.sum(0).logsumexp(0))


def within(n_rows: int, k: int, device: torch.device) -> Contest:
    circuits = dclk.compile(f"In(all, {{0..{_CHOSEN_CLUSTERS - 1}}})", k, n_rows)
    return _by_chances(circuits, n_rows, lambda S: -S[:, :_CHOSEN_CLUSTERS].sum(1).log().sum())


def span(n_rows: int, k: int, device: torch.device) -> Contest:
    """All within some two clusters, less the k - 2 times that each single one is overcounted."""
    alone = torch.eye(k, device=device)
    twos = [alone[i] + alone[j] for i, j in combinations(range(k), 2)]
    members = torch.vstack([*twos, alone]).T.contiguous()  # (k, terms)
    coefficients = torch.where(members.sum(0) == 2, 1.0, 2.0 - k)

    def loss(S: Tensor) -> Tensor:
        logs = (S @ members).log().sum(0)
        top = logs.max().detach()
        return -top - (coefficients * (logs - top).exp()).sum().log()

    return _by_chances(dclk.compile("span(2) all", k, n_rows), n_rows, loss)


def households(count: int, k: int, device: torch.device) -> Contest:
    """Most are small, but each of many sizes occurs."""
    sizes = 1 + np.random.default_rng(0).geometric(0.3, count)
    sizes[:_SIZES_OF_HOUSEHOLDS] = 2 + np.arange(_SIZES_OF_HOUSEHOLDS)
    homes = np.repeat(np.arange(count), sizes)
    circuits = dclk.compile("for each g by home: Together(g)", k, data={"home": homes})
    home_of = torch.from_numpy(homes).to(device)

    def loss(logs: Tensor) -> Tensor:
        return -logs.new_zeros(count, k).index_add(0, home_of, logs).logsumexp(1).sum()

    return _by_logs(circuits, len(homes), loss)


def size(n_rows: int, k: int, device: torch.device) -> Contest:
    low = int(0.95 * n_rows / k)
    high = int(1.05 * n_rows / k)

    def loss(S: Tensor) -> Tensor:
        means = S.sum(0)
        deviations = (S * (1 - S)).sum(0).sqrt()
        below_high = torch.special.ndtr((high + 0.5 - means) / deviations)
        below_low = torch.special.ndtr((low - 0.5 - means) / deviations)
        return -torch.log(below_high - below_low).sum()

    circuits = dclk.compile(f"size({low}..{high}) all", k, n_rows)
    return _by_chances(circuits, n_rows, loss, is_exact=False)
