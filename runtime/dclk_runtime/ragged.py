"""Index arithmetic for stretches of different lengths that lie end to end in one array."""

import numpy as np
from numpy.typing import NDArray


def starts_of(counts: NDArray[np.integer]) -> NDArray[np.int64]:
    """Where stretches of these lengths begin when they lie end to end, and where they end."""
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])


def places_within(counts: NDArray[np.integer]) -> NDArray[np.int64]:
    """`range(count)` for each count, end to end."""
    return ranges(np.zeros(len(counts), np.int64), counts)


def ranges(firsts: NDArray[np.integer], counts: NDArray[np.integer]) -> NDArray[np.int64]:
    """`range(first, first + count)` for each pair, end to end."""
    starts = starts_of(counts)
    result: NDArray[np.int64] = np.repeat(firsts - starts[:-1], counts) + np.arange(starts[-1])
    return result
