"""Reads a row of the input, with its clusters in the lanes of one vector or several."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from dclk_runtime.backends.cpu.fused.parts import Part, rounded_up
from dclk_runtime.backends.jit.control import loop, when
from dclk_runtime.backends.jit.elementary import (
    Scaled,
    exp,
    log,
    moderate_exp,
    power_of_two,
    scaled_exp,
    split,
)
from dclk_runtime.backends.jit.memory import BYTES, CACHE_LINE, Pointer, Variable
from dclk_runtime.backends.jit.values import (
    REAL,
    Operand,
    Value,
    filled,
    first_lanes,
    maximum,
    minimum,
    where,
)

_HIGHEST_POWER = 1022
_MOST_PLAIN_LOGIT = 128.0


class Chunk(NamedTuple):
    """One vector's worth of clusters."""

    start: Operand
    lanes: int
    mask: Value | None  # the lanes that are clusters, if not all may be

    def load(self, row: Pointer, other: float = 0.0) -> Value:
        return (row + self.start).load(self.lanes, self.mask, other)

    def store(self, row: Pointer, value: Value) -> None:
        (row + self.start).store(value, self.mask)

    def load_padded(self, row: Pointer) -> Value:
        """From a row that has room for whole vectors."""
        return (row + self.start).load(self.lanes)

    def store_padded(self, row: Pointer, value: Value) -> None:
        (row + self.start).store(value)

    def only(self, value: Value, other: Operand) -> Value:
        """With `other` in the lanes beyond the last cluster."""
        return value if self.mask is None else where(self.mask, value, other)


class Buffer:
    """A number for each cluster. It stays in registers where one vector holds them all."""

    def __init__(self, columns: "Columns", element: str = REAL) -> None:
        self._columns = columns
        self._element = element
        self._place: Pointer | Variable
        if columns.part.variant.is_wide:
            self._place = columns.part.scratch(columns.padded).to(element)
        else:
            self._place = Variable(filled(0, columns.lanes, element))

    def __getitem__(self, chunk: Chunk) -> Value:
        if isinstance(self._place, Variable):
            return self._place.value
        return chunk.load_padded(self._place)

    def __setitem__(self, chunk: Chunk, value: Operand) -> None:
        value = filled(value, chunk.lanes, self._element)
        if isinstance(self._place, Variable):
            self._place.value = value
        else:
            chunk.store_padded(self._place, value)

    def fill(self, number: float) -> None:
        for chunk in self._columns:
            self[chunk] = number


class Columns:
    """Iterating over it writes a loop over a row's chunks."""

    def __init__(self, part: Part) -> None:
        self.part = part
        self.lanes = part.variant.lanes
        self.padded = rounded_up(part.k, self.lanes)
        self._last = self.padded - self.lanes
        self._last_mask = first_lanes(part.k - self._last, self.lanes)

    def __iter__(self) -> Iterator[Chunk]:
        if not self.part.variant.is_wide:
            yield Chunk(0, self.lanes, self._last_mask)
            return
        for start in loop(0, self._last, self.lanes):
            yield Chunk(start, self.lanes, None)
        yield Chunk(self._last, self.lanes, self._last_mask)

    def sum(self, term: Callable[[Chunk], Value]) -> Value:
        """`term` must be 0 beyond the last cluster."""
        total = Variable(-0.0, self.lanes)  # adding to -0 is no operation, unlike adding to 0
        for chunk in self:
            total.value += term(chunk)
        return total.value.sum()

    def max(self, term: Callable[[Chunk], Value], least: float) -> Value:
        """`term` must be `least` beyond the last cluster."""
        largest = Variable(least, self.lanes)
        for chunk in self:
            largest.value = maximum(term(chunk), largest.value)
        return largest.value.max()


def prefetch(row: Pointer, count: Value) -> None:
    for start in loop(0, count - 1, CACHE_LINE // BYTES[row.element]):
        (row + start).prefetch()
    (row + (count - 1)).prefetch()


Listener = Callable[[Chunk, Scaled], None]


class Reader:
    """Reads a row as *masses*, which are in proportion to its chances, and their total.

    A row is *plain* if its masses are its entries of S, or the exponentials of its logits as they
    stand. Those are read faster, unless `is_top_one` asks for the largest logit to be taken off.
    """

    def __init__(self, columns: Columns, is_top_one: bool = False) -> None:
        self.columns = columns
        self.masses = Buffer(columns)  # 0 beyond the last cluster
        self.unit = filled(1.0)  # what S was multiplied by
        self._variant = columns.part.variant
        self._is_top_one = is_top_one
        self._tiny = columns.part.call.tiny
        self._total = Variable(0.0)
        self._inverse = Variable(0.0)
        self._is_negative = Variable(False, columns.lanes)
        self._is_plain = Variable(self._variant.is_single and not self._variant.logits)
        self._is_bad = Variable(False)

    @property
    def total(self) -> Value:
        return self._total.value

    @property
    def inverse(self) -> Value:
        """Of the total."""
        return self._inverse.value

    @property
    def note(self) -> Value:
        """What spares `recall` the sums over the row: a plain one's inverse, and otherwise 0."""
        return where(self._is_plain.value, self.inverse, 0.0)

    @property
    def saw_bad_row(self) -> Value:
        return self._is_bad.value | self._is_negative.value.any()

    def read(self, row: Pointer, listener: Listener | None = None) -> None:
        """`listener` hears of each chunk's masses in a form that has not underflowed."""
        if not self._variant.logits:
            self._read_chances(row, listener)
        elif self._is_top_one:
            self._read_logits(row, listener)
        else:
            is_extreme = Variable(False, self.columns.lanes)
            for chunk in self.columns:
                is_extreme.value |= ~(abs(chunk.load(row)) < _MOST_PLAIN_LOGIT)
            self._is_plain.value = ~is_extreme.value.any()
            with when(self._is_plain.value):
                self._set_total(self.columns.sum(lambda c: self._take_plain(row, c, listener)))
            with when(~self._is_plain.value):
                self._read_logits(row, listener)

    def recall(self, row: Pointer, note: Value) -> None:
        """Read a valid row again, for its masses and their inverse."""
        if not self._variant.logits:
            self.read(row)  # LLVM drops what is not used
            if self._variant.is_single:
                self._inverse.value = note
            return
        self._inverse.value = note
        with when(note > 0.0):
            for chunk in self.columns:
                self._take_plain(row, chunk, None)
        with when(~(note > 0.0)):
            self._read_logits(row, None)

    def recall_inverse(self, note: Value) -> None:
        """Of a row of float32 S, whose masses are not needed."""
        self._inverse.value = note

    def adopt(self, masses: Pointer, total: Value) -> None:
        """Take a row that was read before."""
        self._set_total(total)
        for chunk in self.columns:
            self.masses[chunk] = chunk.load(masses)

    def _take_plain(self, row: Pointer, chunk: Chunk, listener: Listener | None) -> Value:
        scaled = moderate_exp(chunk.load(row), self._variant.is_single)
        if listener:
            listener(chunk, scaled)
        self.masses[chunk] = chunk.only(scaled.moderate(), 0.0)
        return self.masses[chunk]

    def _set_total(self, total: Value) -> None:
        self._total.value = total
        self._inverse.value = 1.0 / total

    def _read_logits(self, row: Pointer, listener: Listener | None) -> None:
        columns = self.columns
        is_short = self._variant.is_single
        is_ruled_out = Variable(False, columns.lanes)

        def logits(chunk: Chunk) -> Value:
            values = chunk.load(row, -math.inf)
            is_ruled_out.value |= chunk.only(values.equals(-math.inf), False)
            return values

        top = columns.max(logits, -math.inf)
        stand_in = Variable(0.0)  # for a logit of -inf, which counts as a chance of `tiny`
        with when(is_ruled_out.value.any()):
            others = columns.sum(lambda chunk: exp(chunk.load(row, -math.inf) - top, is_short))
            stand_in.value = log(self._tiny * others)
            self._is_bad.value |= top.equals(-math.inf)

        def masses(chunk: Chunk) -> Value:
            values = chunk.load(row, -math.inf)
            gaps = where(values.equals(-math.inf), stand_in.value, values - top)
            scaled = scaled_exp(chunk.only(gaps, 0.0), is_short)
            if listener:
                listener(chunk, scaled)
            self.masses[chunk] = chunk.only(scaled.plain(), 0.0)
            return self.masses[chunk]

        self._set_total(columns.sum(masses))
        self._is_bad.value |= ~(self.total < math.inf)

    def _read_chances(self, row: Pointer, listener: Listener | None) -> None:
        columns = self.columns
        shift = filled(0)
        if not self._variant.is_single:  # float32 entries leave room for any product
            top = columns.max(lambda chunk: chunk.load(row), 0.0)
            shift = minimum(split(maximum(top, self._tiny)).power, _HIGHEST_POWER)
        self.unit = power_of_two(-shift)

        def masses(chunk: Chunk) -> Value:
            values = chunk.load(row)
            self._is_negative.value |= values < 0.0
            values = maximum(values, self._tiny)
            if listener:
                mantissa, power = split(values)
                listener(chunk, Scaled(mantissa, power - shift))
            self.masses[chunk] = chunk.only(values * self.unit, 0.0)
            return self.masses[chunk]

        self._set_total(columns.sum(masses))
        self._is_bad.value |= ~(self.total < math.inf)
        with when(self.total < 2.0 * self._tiny * self.unit * columns.part.k.real()):
            self._is_bad.value |= columns.max(lambda chunk: chunk.load(row), 0.0).equals(0.0)
