"""Complex numbers in a kernel."""

import math
from dataclasses import dataclass

from dclk_runtime.backends.jit.elementary import polynomial, rounded
from dclk_runtime.backends.jit.values import Operand, Value, where

# For angles up to a right one.
_SINE_SERIES = tuple((-1) ** n / math.factorial(2 * n + 1) for n in range(10, -1, -1))
_COSINE_SERIES = tuple((-1) ** n / math.factorial(2 * n) for n in range(11, -1, -1))


@dataclass(frozen=True)
class Complex:
    real: Value
    imaginary: Value

    def __add__(self, other: "Complex | Operand") -> "Complex":
        if isinstance(other, Complex):
            return Complex(self.real + other.real, self.imaginary + other.imaginary)
        return Complex(self.real + other, self.imaginary)

    def __sub__(self, other: "Complex") -> "Complex":
        return Complex(self.real - other.real, self.imaginary - other.imaginary)

    def __mul__(self, other: "Complex | Operand") -> "Complex":
        if not isinstance(other, Complex):
            return Complex(self.real * other, self.imaginary * other)
        real = self.real * other.real - self.imaginary * other.imaginary
        return Complex(real, self.real * other.imaginary + self.imaginary * other.real)

    def conjugate(self) -> "Complex":
        return Complex(self.real, -self.imaginary)

    def squared_size(self) -> Value:
        return self.real * self.real + self.imaginary * self.imaginary

    def where(self, condition: Value, other: "Complex") -> "Complex":
        real = where(condition, self.real, other.real)
        return Complex(real, where(condition, self.imaginary, other.imaginary))


def chord(turns: Value) -> Complex:
    """`exp(2 pi i turns) - 1`, which keeps its digits for a small angle."""
    half = math.pi * (turns - rounded(turns))
    sine = polynomial(_SINE_SERIES, half * half) * half
    cosine = polynomial(_COSINE_SERIES, half * half)
    return Complex(-2.0 * sine * sine, 2.0 * sine * cosine)


def rotation(turns: Value) -> Complex:
    return chord(turns) + 1.0
