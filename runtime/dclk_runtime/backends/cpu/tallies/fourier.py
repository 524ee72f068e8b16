"""Roots of unity, and the discrete Fourier transform, which Numba lacks."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from dclk_runtime.backends.numba_support import inline, inner

Complexes = NDArray[np.complex128]

_BITS = 13
TURN = 2 ** (2 * _BITS)  # angles are whole numbers, of which these make a full turn


@cache
def root_tables() -> Complexes:
    """Coarse and fine steps, of which any root is one product."""
    count = 2**_BITS
    turns = np.stack([np.fft.fftfreq(count), np.arange(count) / TURN])
    tables: Complexes = np.exp(2j * np.pi * turns)
    tables[0, count // 2] = -1
    return tables


@inline
def root(tables: Complexes, angle: int) -> complex:
    mask = 2**_BITS - 1
    coarse: complex = tables[0, np.uint64(angle >> _BITS & mask)]
    fine: complex = tables[1, np.uint64(angle & mask)]
    return coarse * fine


@inline
def root_less_one(tables: Complexes, angle: int) -> complex:
    """It is accurate relative to its own size."""
    z = root(tables, angle)
    return complex(-z.imag * z.imag / (1 + z.real) if z.real > 0 else z.real - 1, z.imag)


@inner
def transform(tables: Complexes, values: Complexes) -> Complexes:
    """`sum_s values[s] e^(2 pi i w s / n)` for each w, by Stockham's method. It spoils `values`.

    n is a power of 2.
    """
    n = len(values)
    half = np.uint64(n // 2)
    spare = np.empty(n, np.complex128)
    stride = 1
    while stride < n:
        for first in range(0, n // 2, stride):
            turn = root(tables, first * (TURN // n))
            source = np.uint64(first)
            sums = np.uint64(2 * first)
            differences = np.uint64(2 * first + stride)
            for offset in range(np.uint64(stride)):
                a = values[source + offset]
                b = values[source + offset + half]
                spare[sums + offset] = a + b
                spare[differences + offset] = (a - b) * turn
        values, spare = spare, values
        stride *= 2
    return values
