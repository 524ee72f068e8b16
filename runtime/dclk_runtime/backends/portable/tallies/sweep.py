"""The distribution of the sum of a few points' terms, by a dynamic program over all its values.

All is in logs and nothing is subtracted, so no odds are too sharp.
"""

from collections.abc import Sequence
from itertools import accumulate

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from dclk_runtime.backends.portable.tensor_math import log_zero


def tape_length(caps: Sequence[int]) -> int:
    """The numbers that the sweep of one item keeps."""
    return 2 * sum(accumulate(caps, initial=1))


class Sweep:
    """`logs`, (items, sums), has the probability of each sum from `least`, (items, 1), upwards."""

    def __init__(self, costs: Tensor, shifts: Tensor, caps: Sequence[int], keep: bool) -> None:
        """The flips are (items, points), and no shift in a column is longer than its cap.

        It is quickest where the caps rise. `flips` needs `keep`.
        """
        self._items = torch.arange(len(costs), device=costs.device)
        self._sizes = shifts.abs()
        self._falls = shifts < 0
        self._tape: list[Tensor] = []
        self.least = shifts.clamp(max=0).sum(-1, keepdim=True)

        # Each point leaves the sum as it is, or raises it.
        margin = max(caps)
        rising = torch.where(self._falls, costs, -costs)
        chances = logsigmoid(torch.stack([-rising, rising], 1))[..., None]
        starts = margin - torch.stack([torch.zeros_like(shifts), self._sizes], 1)
        items = self._items[:, None]
        layer = costs.new_full((len(costs), margin + sum(caps) + 1), log_zero(costs.dtype))
        layer[:, margin].zero_()
        width = 1
        for cap, start, chance in zip(caps, starts.unbind(2), chances.unbind(2), strict=True):
            width += cap
            ways = layer.unfold(1, width, 1)[items, start].add_(chance)  # (items, 2, width)
            torch.logaddexp(*ways.unbind(1), out=layer[:, margin : margin + width])
            if keep:
                self._tape.append(ways)
        self._caps = caps
        self.logs = layer[:, margin:]

    def flips(self, flows: Tensor) -> Tensor:
        """Each point's chance of a flip, from each sum's share in an event. It runs only once."""
        totals = []
        for cap, size in zip(self._caps[::-1], self._sizes.unbind(1)[::-1], strict=True):
            ways = self._tape.pop().softmax(1).mul_(flows[:, None])
            totals.append(ways.sum(-1))
            width = flows.shape[1] - cap
            flows = ways[:, 1].unfold(1, width, 1)[self._items, size].add_(ways[:, 0, :width])
        stays, rises = torch.stack(totals[::-1], -1).unbind(1)
        return torch.where(self._falls, stays, rises)
