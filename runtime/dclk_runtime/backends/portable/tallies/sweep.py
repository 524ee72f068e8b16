"""The distribution of the sum of some points' terms, by a dynamic program over all its values.

All is in logs and nothing is subtracted, so no odds are too sharp.
"""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import logsigmoid

from dclk_runtime.backends.portable.tensor_math import log_zero


def caps_of(shifts: NDArray[np.int64]) -> tuple[int, ...]:
    """Rising caps for all these rows, (..., points). Points that never shift need none."""
    sizes = np.sort(np.abs(shifts).reshape(-1, shifts.shape[-1]), axis=1).max(axis=0)
    return tuple(sizes[sizes > 0].tolist()) or (0,)


def states_of(caps: Sequence[int]) -> int:
    """How many sums one item has, before each point and after the last."""
    return sum(accumulate(caps, initial=1))


class Sweep:
    """`logs`, (items, sums), has the probability of each sum from `least`, (items, 1), upwards.

    The flips are (items, points), and no shift in a column is longer than its cap. It is quickest
    where the caps rise.
    """

    KEPT = 2  # numbers for each state

    def __init__(self, costs: Tensor, shifts: Tensor, caps: Sequence[int]) -> None:
        self.caps = caps
        self.sizes = shifts.abs()
        self.falls = shifts < 0
        # Each point leaves the sum as it is, or raises it: (items, 2, points).
        rising = torch.where(self.falls, costs, -costs)
        self.chances = logsigmoid(torch.stack([-rising, rising], 1))
        self.least = shifts.clamp(max=0).sum(-1, keepdim=True)
        self.logs = self.forward()

    def flips(self, flows: Tensor) -> Tensor:
        """Each point's chance of a flip, from each sum's share in an event. It runs only once."""
        stays, rises = self.backward(flows).unbind(1)
        return torch.where(self.falls, stays, rises)

    def forward(self) -> Tensor:
        count = len(self.sizes)
        items = torch.arange(count, device=self.sizes.device)[:, None]
        margin = max(self.caps)
        starts = margin - torch.stack([torch.zeros_like(self.sizes), self.sizes], 1)
        shape = count, margin + sum(self.caps) + 1
        layer = self.chances.new_full(shape, log_zero(self.chances.dtype))
        layer[:, margin].zero_()
        self._tape = []
        width = 1
        steps = zip(self.caps, starts.unbind(2), self.chances.split(1, 2), strict=True)
        for cap, start, chances in steps:
            width += cap
            ways = layer.unfold(1, width, 1)[items, start].add_(chances)  # (items, 2, width)
            torch.logaddexp(*ways.unbind(1), out=layer[:, margin : margin + width])
            self._tape.append(ways)
        return layer[:, margin:]

    def backward(self, flows: Tensor) -> Tensor:
        """How much of the flows takes each way, (items, 2, points)."""
        items = torch.arange(len(flows), device=flows.device)
        totals = []
        for cap, size in zip(self.caps[::-1], self.sizes.unbind(1)[::-1], strict=True):
            ways = self._tape.pop().softmax(1).mul_(flows[:, None])
            totals.append(ways.sum(-1))
            width = flows.shape[1] - cap
            flows = ways[:, 1].unfold(1, width, 1)[items, size].add_(ways[:, 0, :width])
        return torch.stack(totals[::-1], -1)
