"""`Together` and `In` on groups of any sizes. Their scores are products over the rows.

A product is kept as a mantissa and a power of two. That takes no logarithm for each row, and the
powers add up exactly. A large group is first multiplied in pieces, which threads share. The
power sums of a `size` are taken over the same pieces.
"""

from functools import partial
from typing import NamedTuple, Protocol

from dclk_runtime.backends.cpu.fused.arguments import (
    LINE,
    Call,
    Column,
    Forms,
    Kind,
    Statements,
    Variant,
)
from dclk_runtime.backends.cpu.fused.ledger import LEAST_SCORE, Ledger, report_bad_row
from dclk_runtime.backends.cpu.fused.parts import Part, Run, rounded_up
from dclk_runtime.backends.cpu.fused.rows import Buffer, Chunk, Columns, Reader, prefetch
from dclk_runtime.backends.cpu.fused.sizes import cumulants
from dclk_runtime.backends.jit.control import loop, when
from dclk_runtime.backends.jit.elementary import Scaled, split
from dclk_runtime.backends.jit.kernels import Kernel, Task
from dclk_runtime.backends.jit.memory import Pointer, Variable
from dclk_runtime.backends.jit.values import WHOLE, Operand, Value, filled, maximum, minimum, where

KINDS = Kind.TOGETHER, Kind.WITHIN, Kind.SIZE
PIECE = 512  # rows. So many mantissas cannot overflow.

_NO_POWER = -(2**61)
_LEAST_POWER = -(10**12)  # below it, a logit's gap may have been cut off
_AHEAD = 8  # rows


class GroupVariant(NamedTuple):
    rows: Variant
    kind: Kind


def saved_words(kind: Kind, width: int, padded: int) -> int:
    """A statement's words are what its gradient needs, and then each piece's product."""
    pieces = -(-width // PIECE) if width > PIECE else 0
    if kind == Kind.WITHIN:
        return width + -width % LINE + pieces * LINE
    if kind == Kind.SIZE:
        return (1 + pieces) * cumulants.MOST_ORDER * padded
    return padded + pieces * (2 * padded + LINE)


def cluster_mask(part: Part, form: Value, chunk: Chunk) -> Value:
    """The lanes that an `In` allows."""
    return (part.forms.masks + form + (filled(chunk.start) >> 3)).load_bits(chunk.lanes)


class _Product(Protocol):
    def piece_at(self, run: Run, own: Pointer, piece: Value) -> Pointer: ...
    def start(self) -> None: ...
    def take_row(self, run: Run, row: Pointer, kept: Pointer) -> None: ...
    def take_piece(self, piece: Pointer) -> None: ...
    def save_piece(self, piece: Pointer) -> None: ...
    def finish(self, ledger: Ledger, run: Run, statement: Value, own: Pointer) -> Value:
        """Enter the score, and give the pull."""


class _Number:
    """A product of positive numbers."""

    def __init__(self) -> None:
        self._mantissa = Variable(1.0)
        self._power = Variable(0)

    @property
    def value(self) -> Scaled:
        return Scaled(self._mantissa.value, self._power.value)

    def start(self) -> None:
        self._mantissa.value = 1.0
        self._power.value = 0

    def multiply(self, factor: Scaled) -> None:
        self._mantissa.value *= factor.mantissa
        self._power.value += factor.power

    def take_piece(self, piece: Pointer) -> None:
        self.multiply(Scaled(piece[0], piece.to(WHOLE)[1]))
        self._mantissa.value, self._power.value = self.value.tidied()

    def save_piece(self, piece: Pointer) -> None:
        piece[0], piece.to(WHOLE)[1] = self.value


class _Together:
    """Each cluster's product of masses, and the product of the rows' totals."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._columns = reader.columns
        self._mantissas = Buffer(self._columns)
        self._powers = Buffer(self._columns, WHOLE)
        self._totals = _Number()

    def piece_at(self, run: Run, own: Pointer, piece: Value) -> Pointer:
        padded = self._columns.padded
        return own + padded + piece * (2 * padded + LINE)

    def start(self) -> None:
        self._mantissas.fill(1.0)
        self._powers.fill(0)
        self._totals.start()

    def take_row(self, run: Run, row: Pointer, kept: Pointer) -> None:
        self._reader.read(row, self._multiply)
        self._totals.multiply(split(self._reader.total))

    def take_piece(self, piece: Pointer) -> None:
        self._totals.take_piece(piece)
        for chunk in self._columns:
            mantissas, powers = map(chunk.load_padded, self._places(piece))
            self._multiply(chunk, Scaled(mantissas, powers))
            self._tidy(chunk)

    def save_piece(self, piece: Pointer) -> None:
        self._totals.save_piece(piece)
        mantissas, powers = self._places(piece)
        for chunk in self._columns:
            chunk.store_padded(mantissas, self._mantissas[chunk])
            chunk.store_padded(powers, self._powers[chunk])

    def finish(self, ledger: Ledger, run: Run, statement: Value, own: Pointer) -> Value:
        """What it saves is each cluster's share of the score, times the pull."""
        columns = self._columns
        top = columns.max(lambda chunk: chunk.only(self._tidy(chunk), _NO_POWER), _NO_POWER)

        def terms(chunk: Chunk) -> Value:
            term = Scaled(self._mantissas[chunk], self._powers[chunk] - top).plain()
            self._mantissas[chunk] = chunk.only(term, 0.0)
            return self._mantissas[chunk]

        total = columns.sum(terms)
        divisor = self._totals.value
        score = Scaled(total / divisor.mantissa, top - divisor.power)
        pull = ledger.enter(statement, score.log(), top > _LEAST_POWER)
        factor = pull / total
        for chunk in columns:
            chunk.store_padded(own, self._mantissas[chunk] * factor)
        return pull

    def _multiply(self, chunk: Chunk, factor: Scaled) -> None:
        self._mantissas[chunk] *= factor.mantissa
        self._powers[chunk] += factor.power

    def _tidy(self, chunk: Chunk) -> Value:
        mantissas, powers = Scaled(self._mantissas[chunk], self._powers[chunk]).tidied()
        self._mantissas[chunk] = mantissas
        self._powers[chunk] = maximum(powers, _NO_POWER)  # or masked logits would overflow it
        return self._powers[chunk]

    def _places(self, piece: Pointer) -> tuple[Pointer, Pointer]:
        return piece + LINE, (piece + LINE + self._columns.padded).to(WHOLE)


class _Within:
    """The product of the rows' chances of the allowed clusters, and the least of those.

    What it saves is the inverse of each row's chance.
    """

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._chances = _Number()
        self._least = Variable(1.0)

    def piece_at(self, run: Run, own: Pointer, piece: Value) -> Pointer:
        return own + rounded_up(run.width, LINE) + piece * LINE

    def start(self) -> None:
        self._chances.start()
        self._least.value = 1.0

    def take_row(self, run: Run, row: Pointer, kept: Pointer) -> None:
        self._reader.read(row)
        columns = self._reader.columns
        allowed = partial(cluster_mask, columns.part, run.shape[Column.FORM])
        mass = columns.sum(lambda chunk: where(allowed(chunk), self._reader.masses[chunk], 0.0))
        chance = mass * self._reader.inverse
        kept[0] = 1.0 / maximum(chance, LEAST_SCORE)  # below which it is pending, and has no pull
        self._chances.multiply(split(chance))
        self._least.value = minimum(self._least.value, chance)

    def take_piece(self, piece: Pointer) -> None:
        self._chances.take_piece(piece)
        self._least.value = minimum(self._least.value, piece[2])

    def save_piece(self, piece: Pointer) -> None:
        self._chances.save_piece(piece)
        piece[2] = self._least.value

    def finish(self, ledger: Ledger, run: Run, statement: Value, own: Pointer) -> Value:
        return ledger.enter(statement, self._chances.value.log(), self._least.value > LEAST_SCORE)


def _product_for(kind: Kind, reader: Reader) -> _Product:
    if kind == Kind.SIZE:
        return cumulants.PowerSums(reader)
    return _Together(reader) if kind == Kind.TOGETHER else _Within(reader)


def count_pieces(run: Run) -> Value:
    """Of each of its statements. A small group has none."""
    return where(run.width > PIECE, (run.width + (PIECE - 1)) // PIECE, 0)


def _take_rows(
    product: _Product, reader: Reader, run: Run, index: Value, first: Operand, stop: Value
) -> None:
    """Those slots of the run's statement with this index."""
    part = reader.columns.part
    start = run.start_of(index)
    own = part.saved + run.saved_at(index)
    for slot in loop(first, stop):
        prefetch(part.row(part.later(start + slot, _AHEAD)), part.k)
        product.take_row(run, part.row(start + slot), own + slot)
        part.notes[part.statements.slots[start + slot]] = reader.note


@Kernel
def multiply_pieces(
    variant: GroupVariant, task: Task, call: Call, statements: Statements, forms: Forms
) -> None:
    part = Part(variant.rows, task, call, statements, forms)
    reader = Reader(Columns(part))
    product = _product_for(variant.kind, reader)
    for run, low, high in part.runs(
        variant.kind, lambda r: (r.length * count_pieces(r), filled(1))
    ):
        for item in loop(low, high):
            index = item // count_pieces(run)
            piece = item % count_pieces(run)
            done = piece * PIECE
            product.start()
            _take_rows(product, reader, run, index, done, minimum(done + PIECE, run.width))
            product.save_piece(product.piece_at(run, part.saved + run.saved_at(index), piece))
    report_bad_row(call, reader.saw_bad_row)


@Kernel
def score_groups(
    variant: GroupVariant, task: Task, call: Call, statements: Statements, forms: Forms
) -> None:
    part = Part(variant.rows, task, call, statements, forms)
    reader = Reader(Columns(part))
    product = _product_for(variant.kind, reader)
    ledger = Ledger(part)
    for run, low, high in part.runs(variant.kind):
        pieces = count_pieces(run)
        for index in loop(low, high):
            own = part.saved + run.saved_at(index)
            product.start()
            with when(pieces.equals(0)):
                _take_rows(product, reader, run, index, 0, run.width)
            for piece in loop(pieces):
                product.take_piece(product.piece_at(run, own, piece))
            part.saved[run.first + index] = product.finish(ledger, run, run.first + index, own)
    ledger.close()
    report_bad_row(call, reader.saw_bad_row)
