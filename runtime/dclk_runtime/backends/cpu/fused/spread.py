"""The kernel of the backward call. It writes each row of the input's gradient once."""

from collections.abc import Iterator
from typing import NamedTuple

from dclk_runtime.backends.cpu.fused.arguments import LINE, Call, Forms, Kind, Statements, Variant
from dclk_runtime.backends.cpu.fused.gathered import groups, pairs
from dclk_runtime.backends.cpu.fused.gathered.mentions import (
    Mention,
    Mentions,
    entry_size,
)
from dclk_runtime.backends.cpu.fused.parts import Part
from dclk_runtime.backends.cpu.fused.rows import Buffer, Chunk, Columns, Reader, prefetch
from dclk_runtime.backends.cpu.fused.sizes import cumulants
from dclk_runtime.backends.jit.control import loop, when
from dclk_runtime.backends.jit.kernels import Kernel, Task
from dclk_runtime.backends.jit.memory import Pointer, Variable
from dclk_runtime.backends.jit.records import Array, Number, Record
from dclk_runtime.backends.jit.values import REAL, WHOLE, Value, maximum, minimum, where

_AHEAD = 16  # rows


class SpreadVariant(NamedTuple):
    rows: Variant
    gathered: tuple[Kind, ...]
    has_summed: bool
    is_tabled: bool  # the rows' masses are taken from the pairs' table


class Gradient(Record):
    largest = Number(REAL)  # at which an entry saturates
    divisor = Number(WHOLE)
    upstream = Array()  # (heads,), like the input, as is the next
    values = Array()


@Kernel
def spread(
    variant: SpreadVariant,
    task: Task,
    call: Call,
    statements: Statements,
    forms: Forms,
    mentions: Mentions,
    gradient: Gradient,
) -> None:
    part = Part(variant.rows, task, call, statements, forms)
    row = _RowGradient(part, variant, gradient)
    size = entry_size(variant.gathered)
    for point, number in _points_after_zeros(part, row.out):
        if variant.is_tabled and variant.rows.is_wide:  # the partners' rows hide these two streams
            prefetch(row.out + (number + _AHEAD) * part.k, part.k)
            pairs.TableRow(part, point + _AHEAD).prefetch()
        row.start(point, number)
        for own_list, kind in enumerate(variant.gathered):
            starts = mentions.starts + (point * len(variant.gathered) + own_list)
            for index in loop(starts[0], starts[1]):
                entry = mentions.entries + size * index
                if kind in pairs.KINDS:
                    coming = Mention.at(entry + size * pairs.prefetch_distance(part.variant))
                    (part.saved + coming.statement).prefetch()
                    pairs.TableRow(part, coming.detail).prefetch()
                row.add_mention(kind, Mention.at(entry))
        if variant.has_summed:
            for copy in loop(call.copies):
                row.add_to_logits(part.summed(copy) + point * part.k)
        row.write(number)


def _points_after_zeros(part: Part, out: Pointer) -> Iterator[tuple[Value, Value]]:
    """This part's points with their rows. The rows between them are cleared."""
    used = part.statements.used
    n_points = part.statements.n_points
    low, high = part.share(n_points)
    top = where(low > 0, used[maximum(low - 1, 0)] + 1, 0)
    bottom = where(high > 0, used[maximum(high - 1, 0)] + 1, 0)
    bottom = where(high.equals(n_points), part.call.n_rows, bottom)
    written = Variable(top)

    def clear_up_to(row: Value) -> None:
        with when(row > written.value):
            (out + written.value * part.k).clear((row - written.value) * part.k)
        written.value = maximum(written.value, row)

    with when(2 * (high - low) < bottom - top):  # one long fill is faster than one for each gap
        clear_up_to(bottom)
    for point in loop(low, high):
        row = used[point]
        clear_up_to(row)
        yield point, row
        written.value = maximum(written.value, row + 1)
    clear_up_to(bottom)


class _RowGradient:
    """By the logits it is `masses * ((masses · slopes + pulls) / total - slopes) + direct`.

    `slopes` are those of the log scores by the masses. Where one may overflow, its product with the
    mass is subtracted from `direct`, and the sum of those products is added to `pulls`.
    """

    def __init__(self, part: Part, variant: SpreadVariant, gradient: Gradient) -> None:
        self._part = part
        element = variant.rows.element
        self.out = gradient.values.to(element) + part.head * part.call.n_rows * part.k
        self._scale = gradient.upstream.to(element)[part.head] / gradient.divisor.real()
        self._largest = gradient.largest
        self._kinds = set(variant.gathered)
        self._has_slopes = bool(self._kinds - {Kind.TOGETHER})
        self._has_direct = variant.has_summed or Kind.TOGETHER in self._kinds
        self._is_tabled = variant.is_tabled
        self._columns = Columns(part)
        has_pairs = Kind.MUST_LINK in self._kinds
        # Only the kernels of groups leave notes, so every point must be in a group.
        self._is_noted = bool(self._kinds) and not has_pairs and not variant.has_summed
        self._is_centred = self._kinds <= {Kind.TOGETHER, Kind.WITHIN}  # `pulls` has it all
        is_plain = variant.rows.is_single and not variant.rows.logits
        self._needs_no_masses = is_plain and self._kinds == {Kind.WITHIN}
        self._reader = Reader(self._columns, is_top_one=has_pairs)
        self._slopes = Buffer(self._columns)
        self._direct = Buffer(self._columns)
        self._pulls = Variable(0.0)

    def start(self, point: Value, number: Value) -> None:
        reader = self._reader
        given = self._part.x + number * self._part.k
        if self._is_tabled:
            row = pairs.TableRow(self._part, point)
            reader.adopt(row.masses, row.total)
        elif self._is_noted and self._needs_no_masses:
            reader.recall_inverse(self._part.notes[point])
        elif self._is_noted:
            reader.recall(given, self._part.notes[point])
        elif self._kinds:
            reader.read(given)
        if self._has_slopes:
            self._slopes.fill(0.0)
        if self._has_direct:
            self._direct.fill(0.0)
        self._pulls.value = 0.0

    def add_mention(self, kind: Kind, mention: Mention) -> None:
        part = self._part
        pull = part.saved[mention.statement]
        detail = mention.detail
        if kind in pairs.KINDS:
            other = pairs.TableRow(part, detail)
            if not self._is_tabled:
                pull *= pairs.table_factor(part.variant)
            for chunk in self._columns:
                self._slopes[chunk] += pull * other.partner(kind, chunk)
        elif kind == Kind.TOGETHER:
            self._pulls.value += pull
            for chunk in self._columns:
                self._direct[chunk] -= chunk.load_padded(part.saved + detail * LINE)
        elif kind == Kind.SIZE:
            inverse = self._reader.inverse
            for chunk in self._columns:
                chances = self._reader.masses[chunk] * inverse
                slopes = cumulants.slopes(self._reader, part.saved + detail * LINE, chunk, chances)
                self._slopes[chunk] += slopes * (pull * inverse)
        else:
            if self._is_centred:
                self._pulls.value += pull
            slope = pull * part.saved[detail * LINE + mention.slot] * self._reader.inverse
            for chunk in self._columns:
                is_allowed = groups.cluster_mask(part, mention.form, chunk)
                self._slopes[chunk] += where(is_allowed, slope, 0.0)

    def add_to_logits(self, row: Pointer) -> None:
        for chunk in self._columns:
            self._direct[chunk] += chunk.load(row)

    def write(self, number: Value) -> None:
        start = number * self._part.k
        for chunk, values in self._result(self._part.x + start):
            values = maximum(minimum(values, self._largest), -self._largest)
            chunk.store(self.out + start, values)

    def _result(self, given: Pointer) -> Iterator[tuple[Chunk, Value]]:
        """By the input, a chunk at a time. It is scaled before a small S can make it overflow."""
        masses = self._reader.masses
        mean = self._pulls.value
        if not self._is_centred:
            mean += self._columns.sum(lambda chunk: masses[chunk] * self._slopes[chunk])
        if self._kinds:
            mean *= self._reader.inverse
        for chunk in self._columns:
            by_masses = mean - self._slopes[chunk] if self._has_slopes else mean
            if not (self._part.variant.logits or self._has_direct):
                yield chunk, by_masses * self._scale * self._reader.unit
                continue
            values = masses[chunk] * by_masses if self._kinds else self._direct[chunk]
            if self._kinds and self._has_direct:
                values += self._direct[chunk]
            values *= self._scale
            if not self._part.variant.logits:
                values /= maximum(chunk.load(given), self._part.call.tiny)
            yield chunk, values
