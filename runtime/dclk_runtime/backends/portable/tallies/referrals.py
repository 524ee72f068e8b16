"""Has the CPU's kernels score the long sums whose error a device could not bound well enough."""

from collections.abc import Callable

import numpy as np
from torch import Tensor

from dclk_runtime.backends.job import Job, Passes, limits_of
from dclk_runtime.backends.statement_tables import Indices, Tables, runs_of
from dclk_runtime.devices import is_capturing, move_tensor, to_device
from dclk_runtime.errors import DclkError
from dclk_runtime.ragged import ranges


def score(
    tables: Tables,
    is_referred: Tensor,
    load_host: Callable[[], Passes],
    logs: Tensor,
    losses: Tensor,
    summed: Tensor | None,
    scales: Tensor | None,
) -> None:
    """Write those losses anew, and add their gradient to `summed`.

    The host waits for `is_referred`, which is (heads, the tables' statements).
    """
    device = logs.device
    if is_capturing(device):
        raise DclkError(
            "a CUDA graph cannot hold a `total`, `share` or `mean` of so many rows, because the "
            "host checks its accuracy at each call"
            "\nhelp: give that statement a loss of its own, and call it outside the graph"
        )
    if logs.is_meta:
        return
    statements, heads = is_referred.cpu().numpy().T.nonzero()
    if not len(statements):
        return
    _, n_points, k = logs.shape
    rows, own = _tables_of(tables, statements, heads * n_points)
    sent_rows = to_device(rows, device)
    places = to_device(heads, device), to_device(tables.places[statements], device)
    x = logs.reshape(-1, k)[sent_rows].cpu().double()[None]
    own_scales = None if scales is None else scales[places].cpu().double()[None]

    host = load_host()
    job = Job(x, True, limits_of(x.dtype), own)
    found, kept = host.forward(job, True, summed is not None, own_scales, 1)
    losses[places] = move_tensor(found[0].to(losses.dtype), device)
    if summed is not None:
        gradient = host.backward(job, kept, x.new_ones(1), 1)[0].to(summed.dtype)
        summed.view(-1, k).index_add_(0, sent_rows, move_tensor(gradient, device))


def _tables_of(tables: Tables, statements: Indices, offsets: Indices) -> tuple[Indices, Tables]:
    """These rising statements, with an offset added to the slots of each, and the rows they read.

    So all the heads become one, which has only the rows that are needed.
    """
    runs = tables.other_runs
    shapes, firsts, _, starts, widths = runs[runs[:, 1].searchsorted(statements, "right") - 1].T
    mentions = ranges(starts + (statements - firsts) * widths, widths)
    rows, slots = np.unique(tables.slots[mentions] + offsets.repeat(widths), return_inverse=True)
    named = slots.astype(np.int32)
    nothing = statements[:0]
    return rows, Tables(
        tables.library,
        np.arange(len(rows)),
        named,
        named,
        *runs_of(tables.library, np.bincount(shapes)),
        places=np.arange(len(statements)),
        weights=tables.weights[statements],
        confidences=tables.confidences[statements],
        grouped=nothing,
        points=nothing,
    )
