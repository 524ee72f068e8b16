"""`exp` and `log` in a kernel, and numbers kept as a mantissa and a power of two."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from dclk_runtime.backends.jit.values import REAL, Operand, Value, filled, maximum, where

LN2 = math.log(2)
LEAST_EXPONENT = -1e15  # `scaled_exp` takes anything lower for this

# A short first part, whose product with an exponent is exact, and the rest of ln 2.
_LN2_HIGH = 0.6931471803691238
_LN2_LOW = 1.9082149292705877e-10
_ROUNDER = 1.5 * 2.0**52  # a number that is added to this is rounded, and lands in the low bits
_BIAS = 1023
_FRACTION_BITS = 52
_EXP_SERIES = tuple(1 / math.factorial(n) for n in range(12, -1, -1))
# Within 3e-12 of exp from -ln 2 / 2 to ln 2 / 2: Chebyshev's interpolant of (exp(r) - 1) / r.
_SHORT_EXP_SERIES = (
    2.4867870179687727e-05,
    0.00019907569310848288,
    0.0013888839110572009,
    0.008333283538708528,
    0.04166666678626573,
    0.16666666786308587,
    0.4999999999995511,
    0.999999999995509,
    1.0,
)
_ATANH_SERIES = tuple(2 / n for n in range(19, 0, -2))


class Scaled(NamedTuple):
    """`mantissa * 2 ** power`, which cannot underflow. Powers are whole, and add up exactly."""

    mantissa: Value
    power: Value

    def plain(self) -> Value:
        """For a power up to 1023. Where the result would be subnormal, it is 0."""
        return self.mantissa * power_of_two(self.power)

    def moderate(self) -> Value:
        """`plain`, for a result that is known to be a normal number."""
        return (self.mantissa.reread() + (self.power << _FRACTION_BITS)).reread()

    def tidied(self) -> "Scaled":
        """The same number, with a mantissa from 1 to 2."""
        mantissa, power = split(self.mantissa)
        return Scaled(mantissa, self.power + power)

    def log(self) -> Value:
        """The powers are added first, so that a number near 1 loses no digit."""
        near_one, power = _centred(self.mantissa)
        return to_real(self.power + power) * LN2 + _log_near_one(near_one)


def power_of_two(power: Value) -> Value:
    return ((maximum(power, -_BIAS) + _BIAS) << _FRACTION_BITS).reread()


def split(x: Value) -> Scaled:
    """A positive normal number, with a mantissa from 1 to 2."""
    bits = x.reread()
    mantissa = bits & (2**_FRACTION_BITS - 1) | _BIAS << _FRACTION_BITS
    return Scaled(mantissa.reread(), (bits >> _FRACTION_BITS) - _BIAS)


def scaled_exp(x: Value, is_short: bool = False) -> Scaled:
    """The mantissa is within a factor of about 1.42 from 1, or NaN if x is.

    It is right to a few last places, or with `is_short` to 11 digits.
    """
    return moderate_exp(maximum(x, LEAST_EXPONENT), is_short)


def moderate_exp(x: Value, is_short: bool) -> Scaled:
    """`scaled_exp`, for an x that is known not to be huge."""
    shifted = x * (1 / LN2) + _ROUNDER
    power = shifted - _ROUNDER
    rest = x - power * LN2 if is_short else x - power * _LN2_HIGH - power * _LN2_LOW
    mantissa = polynomial(_SHORT_EXP_SERIES if is_short else _EXP_SERIES, rest)
    return Scaled(mantissa, shifted.reread() - filled(_ROUNDER).reread())


def exp(x: Value, is_short: bool = False) -> Value:
    """For x up to 709."""
    return scaled_exp(x, is_short).plain()


def log(x: Value) -> Value:
    """For a positive normal number below 1e308."""
    near_one, power = _centred(x)
    return to_real(power) * LN2 + _log_near_one(near_one)


def expm1(x: Value) -> Value:
    """`exp(x) - 1`, which keeps its digits for a small x."""
    return where(abs(x) < LN2 / 2, polynomial(_EXP_SERIES[:-1], x) * x, exp(x) - 1.0)


def log1p(x: Value) -> Value:
    """`log(1 + x)`, which keeps its digits for a small x."""
    total = 1.0 + x
    return log(total) + (x - (total - 1.0)) / total


def rounded(x: Value) -> Value:
    """The nearest whole number, as a real. For x within ±2e15."""
    return (x + _ROUNDER) - _ROUNDER


def polynomial(coefficients: Sequence[Operand], x: Value) -> Value:
    """The highest coefficient comes first. Estrin's scheme has a shorter chain than Horner's."""
    *higher, last = (filled(coefficient, x.lanes, REAL) for coefficient in coefficients)
    terms = higher[::-1]
    power = x
    while len(terms) > 1:
        pairs = zip(terms[::2], terms[1::2], strict=False)
        terms = [low + high * power for low, high in pairs] + terms[len(terms) // 2 * 2 :]
        power = power * power
    return last + terms[0] * x  # the largest term is added last, which keeps the rounding small


def _centred(x: Value) -> Scaled:
    """With a mantissa within a factor of √2 from 1."""
    power = split(x * math.sqrt(2)).power
    return Scaled((x.reread() - (power << _FRACTION_BITS)).reread(), power)


def _log_near_one(x: Value) -> Value:
    ratio = (x - 1.0) / (x + 1.0)
    return polynomial(_ATANH_SERIES, ratio * ratio) * ratio


def to_whole(x: Value) -> Value:
    """The nearest whole number, for x within ±2e15."""
    return (x + _ROUNDER).reread() - filled(_ROUNDER).reread()


def to_real(power: Value) -> Value:
    """For a number within ±2e15. Only the newest processors convert vectors of int64."""
    if power.lanes == 1:
        return power.real()
    return (power + filled(_ROUNDER).reread()).reread() - _ROUNDER
