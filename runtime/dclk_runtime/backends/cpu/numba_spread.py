"""The CPU kernel of the backward call: from the summed gradient to the input's."""

from typing import Any

from dclk_runtime.backends.cpu.numba_teams import in_team
from dclk_runtime.backends.cpu.numba_vectors import (
    LANES,
    after,
    load_some,
    pointer,
    store_some,
    where,
)
from dclk_runtime.backends.numba_support import Floats, Ints, inner, kernel


@kernel
def spread(
    start: int,
    size: int,
    first: int,
    last: int,
    x: Floats,
    settings: tuple[bool, float, float, int, int],
    used: Ints,
    summed: Floats,
    scales: Floats,
    out: Floats,
) -> None:
    """Write all of `out`, like x, from the sum of the copies in `summed`. See `threads.run_parts`.

    `settings` holds: logits, tiny, the largest value, the divisor of `scales`, and the parts.
    """
    in_team(start, size, first, last, _spread_part, (x, settings, used, summed, scales, out))


@inner
def _spread_part(part: int, arguments: tuple[Any, ...]) -> None:
    x, (logits, tiny, largest, divisor, parts), used, summed, scales, out = arguments
    copies, heads, n_points, k = summed.shape
    top, bottom = x.shape[1] * part // parts, x.shape[1] * (part + 1) // parts
    low, high = _count_below(used, top), _count_below(used, bottom)
    given, result, rows = pointer(x), pointer(out), pointer(used)
    for head in range(heads):
        start, scale = head * x.shape[1], scales[head] / divisor
        written, end = (start + top) * k, (start + bottom) * k
        if 2 * (high - low) < bottom - top:  # one long fill is faster than one for each gap
            for entry in range(written, end):
                result[entry] = 0.0
            written = end
        point = low
        while point < high:  # over stretches of neighbouring rows
            first = point
            point += 1
            while point < high and rows[point] == rows[point - 1] + 1:
                point += 1
            at, length = (start + rows[first]) * k, (point - first) * k
            for entry in range(written, at):
                result[entry] = 0.0
            written = max(written, at + length)
            sums = after(pointer(summed), (head * n_points + first) * k)
            for done in range(0, length, LANES):
                count = min(length - done, LANES)
                value = load_some(sums, done, count)
                for copy in range(1, copies):
                    value = value + load_some(sums, copy * heads * n_points * k + done, count)
                value = value * scale
                if not logits:
                    entries = load_some(given, at + done, count)
                    value = value / where(entries < tiny, tiny, entries)
                # Comparisons, so that a NaN from above is kept.
                value = where(value > largest, largest, where(value < -largest, -largest, value))
                store_some(result, at + done, count, value)
        for entry in range(written, end):
            result[entry] = 0.0


@inner
def _count_below(rising: Ints, bound: int) -> int:
    """`searchsorted`, which takes Numba a second to compile."""
    low, high = 0, len(rising)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if rising[middle] < bound else (low, middle)
    return low
