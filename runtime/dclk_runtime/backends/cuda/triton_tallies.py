"""The CUDA kernels for the sweep of a weighted sum: a launch for each direction, and not hundreds.

A program takes an item, and its lanes share out a layer's sums. They read each other's values in
the layer before, so a barrier follows each. The layers lie end to end on the item's tape.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from dclk_runtime.backends import job
from dclk_runtime.backends.cuda import triton_backend
from dclk_runtime.backends.portable.tallies.sweep import Sweep, states_of

LANES = tl.constexpr(1024)
LOG_ZERO = tl.constexpr(job.LOG_ZERO)

_COUNTS = ["n_points", "n_sums", "n_states"]


class FusedSweep(Sweep):
    """Its work follows the items' own terms and not the caps."""

    KEPT = 1

    def forward(self) -> Tensor:
        count = len(self.sizes)
        self._layers = self.chances.new_empty(count, states_of(self.caps))
        logs = self.chances.new_full((count, sum(self.caps) + 1), job.LOG_ZERO)
        self._launch(sweep_forward, logs)
        return logs

    def backward(self, flows: Tensor) -> Tensor:
        totals = torch.zeros_like(self.chances)
        self._launch(sweep_backward, flows.repeat(1, 2), totals)
        return totals

    def _launch(self, kernel: triton.JITFunction, *tensors: Tensor) -> None:
        given = self.sizes, self.chances, self._layers
        counts = len(self.caps), sum(self.caps) + 1, self._layers.shape[1]
        with triton_backend.current(self.sizes.device):
            launch = kernel[(len(self.sizes),)]
            launch(*(each.contiguous() for each in given), *tensors, *counts, num_warps=16)


@triton.jit(do_not_specialize=_COUNTS)
def sweep_forward(
    sizes: tl.tensor,
    chances: tl.tensor,
    layers: tl.tensor,
    logs: tl.tensor,
    n_points: tl.tensor,
    n_sums: tl.tensor,
    n_states: tl.tensor,
) -> None:
    """The last layer goes to `logs`, and not to the tape."""
    item = tl.program_id(0).to(tl.int64)
    layer = layers + item * n_states
    tl.store(layer, 0.0)
    width = item * 0 + 1
    point = item * 0
    while point < n_points:
        tl.debug_barrier()
        size, stay, rise = _read_point(sizes, chances, item, point, n_points)
        following = layer + width
        if point == n_points - 1:
            following = logs + item * n_sums
        done = item * 0
        while done < width + size:
            sums = done + tl.arange(0, LANES)
            stays = _read_sums(layer, sums, width) + stay
            rises = _read_sums(layer, sums - size, width) + rise
            total = tl.maximum(stays, rises) + tl.log(1 + tl.exp(-tl.abs(stays - rises)))
            tl.store(following + sums, total, mask=sums < width + size)
            done += LANES
        layer += width
        width += size
        point += 1


@triton.jit(do_not_specialize=_COUNTS)
def sweep_backward(
    sizes: tl.tensor,
    chances: tl.tensor,
    layers: tl.tensor,
    flows: tl.tensor,
    totals: tl.tensor,
    n_points: tl.tensor,
    n_sums: tl.tensor,
    n_states: tl.tensor,
) -> None:
    """`flows`, (items, 2, sums), has the last layer's twice. The layers take its halves in turn."""
    item = tl.program_id(0).to(tl.int64)
    layer = layers + item * n_states
    width = item * 0 + 1
    point = item * 0
    while point < n_points:
        layer += width
        width += tl.load(sizes + item * n_points + point)
        point += 1
    while point > 0:
        point -= 1
        size, stay, rise = _read_point(sizes, chances, item, point, n_points)
        width -= size
        layer -= width
        later = flows + (2 * item + point % 2) * n_sums
        earlier = flows + (2 * item + 1 - point % 2) * n_sums
        stayed = tl.zeros((LANES,), tl.float64)
        risen = tl.zeros((LANES,), tl.float64)
        done = item * 0
        while done < width:
            sums = done + tl.arange(0, LANES)
            live = sums < width
            own = _read_sums(layer, sums, width)
            # Each way's share is taken against its rival's, so that the two add up to 1.
            from_below = (_read_sums(layer, sums - size, width) + rise) - (own + stay)
            from_above = (_read_sums(layer, sums + size, width) + stay) - (own + rise)
            stays = tl.load(later + sums, mask=live, other=0) * _share(from_below)
            rises = tl.load(later + sums + size, mask=live, other=0) * _share(from_above)
            tl.store(earlier + sums, stays + rises, mask=live)
            stayed += stays
            risen += rises
            done += LANES
        tl.store(totals + 2 * item * n_points + point, tl.sum(stayed, 0))
        tl.store(totals + (2 * item + 1) * n_points + point, tl.sum(risen, 0))
        tl.debug_barrier()


@triton.jit
def _read_point(
    sizes: tl.tensor, chances: tl.tensor, item: tl.tensor, point: tl.tensor, n_points: tl.tensor
) -> tl.tuple:
    """Its term's size, and the log chances that it leaves the sum and that it raises it."""
    own = chances + 2 * item * n_points + point
    return tl.load(sizes + item * n_points + point), tl.load(own), tl.load(own + n_points)


@triton.jit
def _read_sums(layer: tl.tensor, sums: tl.tensor, width: tl.tensor) -> tl.tensor:
    live = (sums >= 0) & (sums < width)
    return tl.where(live, tl.load(layer + sums, mask=live), tl.full((), LOG_ZERO, tl.float64))


@triton.jit
def _share(lead: tl.tensor) -> tl.tensor:
    """Of a way whose rival has this lead, in logs."""
    odds = tl.exp(-tl.abs(lead))
    return tl.where(lead > 0, odds, 1.0) / (1 + odds)
