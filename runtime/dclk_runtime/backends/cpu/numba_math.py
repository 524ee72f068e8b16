"""`exp`, `log` and `split` for vectors, to within a few units in the last place."""

import math

from dclk_runtime.backends.cpu.numba_vectors import Vector, filled, shift_left, where, with_bits
from dclk_runtime.backends.numba_support import inline

_LN2 = math.log(2)
# A short first part, whose product with an exponent is exact, and the rest of ln 2.
_LN2_HIGH = 0.6931471803691238
_LN2_LOW = 1.9082149292705877e-10
# A whole number that is added to this lands in the low bits, with the exponent's bias.
_ROUNDER = 2.0**52 + 1023
_EXP_SERIES = tuple(1 / math.factorial(n) for n in range(12, -1, -1))
_ATANH_SERIES = tuple(2 / n for n in range(19, 0, -2))


@inline
def exp(x: Vector) -> Vector:
    """For x <= 0. Below -708, where the result would be subnormal, it is 0. NaN is kept."""
    vanishes = x < -708.0
    x = where(vanishes, 0.0, x)
    rounded = x * (1 / _LN2) + _ROUNDER
    n = rounded - _ROUNDER
    rest = x - n * _LN2_HIGH - n * _LN2_LOW
    total = filled(_EXP_SERIES[0])
    for term in _EXP_SERIES[1:]:
        total = total * rest + term
    return where(vanishes, 0.0, total * shift_left(rounded, 52))


@inline
def split(x: Vector) -> tuple[Vector, Vector]:
    """m from 1 to 2 and a whole n, with x = m 2^n exactly. For x from 1e-300 to 1e300."""
    n = _exponent(x)
    return x * shift_left(_ROUNDER - n, 52), n


@inline
def _exponent(x: Vector) -> Vector:
    return with_bits(shift_left(x, -52), 2.0**52) - _ROUNDER


@inline
def log(x: Vector) -> Vector:
    """For x from 1e-300 to 1e300. It is n ln 2 + 2 atanh((m - 1) / (m + 1)), with m near 1."""
    n = _exponent(x * math.sqrt(2))
    m = x * shift_left(_ROUNDER - n, 52)
    ratio = (m - 1.0) / (m + 1.0)
    square, total = ratio * ratio, filled(_ATANH_SERIES[0])
    for term in _ATANH_SERIES[1:]:
        total = total * square + term
    return n * _LN2 + total * ratio
