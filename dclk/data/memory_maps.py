"""Recognises memory-mapped arrays, and walks any array a stretch of rows at a time."""

import math
import mmap
from collections.abc import Iterator
from typing import Any

import numpy as np

BLOCK_ENTRIES = 2**20


def is_mapped(X: object) -> bool:
    """Whether X is a memory map, or a view of one, that is too large to read at once."""
    if not isinstance(X, np.ndarray) or X.size <= BLOCK_ENTRIES:
        return False
    owner: object = X
    while isinstance(owner, np.ndarray):
        owner = owner.base
    return isinstance(owner, mmap.mmap)


def block_rows(X: Any) -> int:
    """How many of X's rows make a block."""
    return max(BLOCK_ENTRIES // max(math.prod(map(int, X.shape[1:])), 1), 1)


def stretches(X: Any) -> Iterator[slice]:
    step = block_rows(X)
    return (slice(start, start + step) for start in range(0, X.shape[0], step))
