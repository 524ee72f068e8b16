"""Lends large arrays, and takes their memory back once nothing refers to it.

A training step frees what the next one needs again. The C library returns such memory to the
system, and faulting it back in takes longer than the kernels do.
"""

import math
import weakref
from collections import deque
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dclk_runtime.backends.jit.memory import CACHE_LINE

_LEAST_BYTES = 2**17  # below this, the C library keeps freed memory itself
_MOST_BYTES = 2**27  # of a block that is kept
_MOST_BLOCKS = 4


class Recycler:
    def __init__(self) -> None:
        self._idle: deque[NDArray[np.uint8]] = deque(maxlen=_MOST_BLOCKS)

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
        """As `np.empty`. A large array starts on a cache line."""
        size = math.prod(shape) * dtype.itemsize
        if size < _LEAST_BYTES:
            return np.empty(shape, dtype)
        block = self._take(size)
        # Through a memoryview, so that every view of the array keeps the array alive.
        array = np.frombuffer(block.data[:size], dtype)
        if size <= _MOST_BYTES:
            weakref.finalize(array, self._idle.append, block).atexit = False
        return array.reshape(shape)

    def _take(self, size: int) -> NDArray[np.uint8]:
        with suppress(IndexError):  # another thread has taken the last
            for _ in range(len(self._idle)):
                block = self._idle.pop()
                if size <= len(block) <= 1.25 * size:
                    return block
                self._idle.appendleft(block)
        memory = np.empty(size + CACHE_LINE, np.uint8)
        start = -memory.ctypes.data % CACHE_LINE
        return memory[start : start + size]
