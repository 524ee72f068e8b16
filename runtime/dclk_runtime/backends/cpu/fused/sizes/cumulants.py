"""`size` from a few sums over the rows, for counts that vary widely and need little tilt.

The log of a count's transform is a series in the count's cumulants, and each of those is a sum of
powers of the chances. So one pass gives the score, and a slope is a polynomial in its chance.

The series converges within a radius of pi: from the seventh on, its term m is at most
`8 variance (z / pi)^m / m`. The z that matter shrink as the variance grows. A statement whose first
omitted term might show is left pending.
"""

import math
from functools import cache
from typing import NamedTuple

from dclk_runtime.backends.cpu.fused.arguments import Column, Variant
from dclk_runtime.backends.cpu.fused.ledger import Ledger
from dclk_runtime.backends.cpu.fused.parts import Run
from dclk_runtime.backends.cpu.fused.rows import Buffer, Chunk, Reader
from dclk_runtime.backends.cpu.fused.sizes.windows import FREQUENCIES, Bounds, Window
from dclk_runtime.backends.jit.complex_numbers import Complex, rotation
from dclk_runtime.backends.jit.control import loop, when
from dclk_runtime.backends.jit.elementary import exp, log, polynomial
from dclk_runtime.backends.jit.memory import Pointer, Variable
from dclk_runtime.backends.jit.values import Value, filled, lane_numbers, maximum, minimum, where

FEWEST_ROWS = 500  # fewer can hardly have the variance


class _Precision(NamedTuple):
    order: int  # the number of cumulants
    depth: float  # of a `Window`
    tolerance: float  # of the bound on a log score's error


_SINGLE = _Precision(8, 25.0, 1e-8)
_DOUBLE = _Precision(12, 36.0, 1e-13)
MOST_ORDER = _DOUBLE.order
_NEWTON_STEPS = 4


def _precision(variant: Variant) -> _Precision:
    return _SINGLE if variant.is_single else _DOUBLE


class PowerSums:
    """Each cluster's sums of the chances' powers. A statement saves its slopes' coefficients."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._columns = reader.columns
        self._precision = _precision(reader.columns.part.variant)
        self._sums = [Buffer(self._columns) for _ in range(self._precision.order)]

    def piece_at(self, run: Run, own: Pointer, piece: Value) -> Pointer:
        return own + (piece + 1) * MOST_ORDER * self._columns.padded

    def start(self) -> None:
        for sums in self._sums:
            sums.fill(0.0)

    def take_row(self, run: Run, row: Pointer, kept: Pointer) -> None:
        self._reader.read(row)
        for chunk in self._columns:
            powers = [self._reader.masses[chunk] * self._reader.inverse]
            for order in range(2, len(self._sums) + 1):
                powers.append(powers[order // 2 - 1] * powers[(order - 1) // 2])
            for sums, power in zip(self._sums, powers, strict=True):
                sums[chunk] += power

    def take_piece(self, piece: Pointer) -> None:
        for chunk in self._columns:
            for sums, row in zip(self._sums, self._rows(piece), strict=True):
                sums[chunk] += chunk.load_padded(row)

    def save_piece(self, piece: Pointer) -> None:
        for chunk in self._columns:
            for sums, row in zip(self._sums, self._rows(piece), strict=True):
                chunk.store_padded(row, sums[chunk])

    def finish(self, ledger: Ledger, run: Run, statement: Value, own: Pointer) -> Value:
        part = self._columns.part
        lows = part.forms.clusters + run.shape[Column.FORM]
        self.save_piece(own)
        rows = self._rows(own)
        log_score = Variable(0.0)
        is_sound = Variable(True)
        for j in loop(part.k):
            bounds = Bounds(lows[j], lows[part.k + j], run.width)
            series = _Series([row[j] for row in rows], self._precision)
            for row in rows:
                row[j] = 0.0
            with when(~series.window(bounds, filled(0.0)).is_all_allowed()):
                own_log, coefficients, is_close = series.score(bounds)
                log_score.value += own_log
                is_sound.value &= is_close
                for row, coefficient in zip(rows, coefficients, strict=True):
                    row[j] = where(is_close, coefficient, 0.0)
        return ledger.enter(statement, log_score.value, is_sound.value)

    def _rows(self, start: Pointer) -> list[Pointer]:
        return [start + order * self._columns.padded for order in range(len(self._sums))]


def slopes(reader: Reader, own: Pointer, chunk: Chunk, chances: Value) -> Value:
    """Of the log score by these chances, from what the statement has saved."""
    columns = reader.columns
    orders = reversed(range(_precision(columns.part.variant).order))
    return polynomial(
        [chunk.load_padded(own + order * columns.padded) for order in orders], chances
    )


class _Series:
    """One cluster's `log E exp(z count)`."""

    def __init__(self, power_sums: list[Value], precision: _Precision) -> None:
        self._precision = precision
        # The coefficients of z, z² and so on.
        self._terms = [_combine(row, power_sums) for row in _conversion(precision.order)]

    def window(self, bounds: Bounds, tilt: Value) -> Window:
        return Window(bounds, *self._moments(tilt), self._precision.depth)

    def score(self, bounds: Bounds) -> tuple[Value, list[Value], Value]:
        """The log probability, its slope's coefficients from the lowest, and whether they hold."""
        tilt = self._tilt(bounds)
        window = self.window(bounds, tilt)
        numbers = minimum(lane_numbers(FREQUENCIES), window.n_frequencies)
        turns = numbers.real() / window.period.real()
        z = Complex(filled(tilt, FREQUENCIES), 2 * math.pi * turns)

        # The series for the count less the window's edge, whose first term is small.
        terms = [self._terms[0] - window.edge(tilt).real(), *self._terms[1:]]
        log_factor = polynomial(terms[::-1], tilt) * tilt
        exponent = z * terms[-1]
        for term in reversed(terms[:-1]):
            exponent = (exponent + term) * z
        size = exp(minimum(exponent.real - log_factor, 0.0))
        parts = rotation(exponent.imaginary / (2 * math.pi)) * size * window.weights(numbers, tilt)
        total = parts.real.sum()

        by_terms = []
        for _ in terms:
            parts *= z
            by_terms.append(parts.real.sum() / total)
        columns = zip(*_conversion(len(terms)), strict=True)
        coefficients = [_combine(row, by_terms) * power for power, row in enumerate(columns, 1)]
        is_close = self._is_close(bounds, tilt) & (window.n_frequencies <= FREQUENCIES)
        return log_factor + log(total), coefficients, is_close & (total > 0.0)

    def _moments(self, tilt: Value) -> tuple[Value, Value]:
        """The tilted count's mean and variance."""
        orders = range(len(self._terms), 0, -1)
        mean = polynomial([m * self._terms[m - 1] for m in orders], tilt)
        variance = polynomial([m * (m - 1) * self._terms[m - 1] for m in orders[:-1]], tilt)
        return mean, maximum(variance, 0.0)

    def _tilt(self, bounds: Bounds) -> Value:
        mean, variance = self._moments(filled(0.0))
        target = bounds.nearest(mean).real()
        tilt = Variable(0.0)
        for _ in loop(where(bounds.are_missed(mean, variance), _NEWTON_STEPS, 0)):
            mean, variance = self._moments(tilt.value)
            step = (target - mean) / maximum(variance, 1.0)
            tilt.value = minimum(maximum(tilt.value + step, -1.0), 1.0)
        return tilt.value

    def _is_close(self, bounds: Bounds, tilt: Value) -> Value:
        """Under the transform's bell, term m is felt at frequencies up to sqrt(m / variance)."""
        omitted = len(self._terms) + 1
        variance = maximum(2.0 * self._terms[1], 1.0)
        radius = (abs(tilt) + (omitted / variance).sqrt()) / math.pi
        error = 8.0 * variance / omitted * exp(omitted * log(radius))
        return error < self._precision.tolerance


def _combine(factors: tuple[float, ...], values: list[Value]) -> Value:
    products = [factor * value for factor, value in zip(factors, values, strict=True) if factor]
    return sum(products[1:], products[0])


@cache
def _conversion(order: int) -> tuple[tuple[float, ...], ...]:
    """Row m has the coefficients of p, p² and so on in a point's cumulant m + 1, over (m + 1)!.

    Each cumulant is p (1 - p) times the derivative of the one before.
    """
    rows = [[1] + [0] * (order - 1)]
    for _ in range(order - 1):
        last = rows[-1]
        rows.append([(r + 1) * last[r] - (r * last[r - 1] if r else 0) for r in range(order)])
    return tuple(tuple(c / math.factorial(m) for c in row) for m, row in enumerate(rows, 1))
