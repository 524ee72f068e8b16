"""Must-links and cannot-links. Each row is read once, into a table, however many pairs it is in.

A must-link's score is the dot product of two rows. A cannot-link's is that of one row with the
other's *complement*, its total less each mass.
"""

from dclk_runtime.backends.cpu.fused.arguments import (
    LINE,
    TILE,
    Call,
    Forms,
    Kind,
    Statements,
    Variant,
)
from dclk_runtime.backends.cpu.fused.ledger import LEAST_SCORE, Ledger, report_bad_row
from dclk_runtime.backends.cpu.fused.parts import Part
from dclk_runtime.backends.cpu.fused.rows import Chunk, Columns, Reader, prefetch
from dclk_runtime.backends.jit.control import loop
from dclk_runtime.backends.jit.kernels import Kernel, Task
from dclk_runtime.backends.jit.memory import local_array
from dclk_runtime.backends.jit.values import REAL, Value, first_lanes, minimum, where

KINDS = Kind.MUST_LINK, Kind.CANNOT_LINK

# A row of the table has its masses, in the input's dtype, and ends with these words.
_NOTES = _TOTAL, _REST = range(2)
# From float32 logits, the masses are raised by this, so that they are kept down to 1e-68.
_RAISE = 2.0**100
_LEAST_RAISED_SCORE = 1e-58
_AHEAD = 16  # rows
_STRETCH = 8 * TILE  # pairs whose dot products are taken before their logarithms


def table_stride(k: int, itemsize: int) -> int:
    """The words of a row of the table, such that it lies in the fewest cache lines."""
    words = len(_NOTES) + -(-k * itemsize // 8)
    return words + -words % (LINE // 2)


class TableRow:
    def __init__(self, part: Part, point: Value) -> None:
        statements = part.statements
        self._stride = statements.table_stride
        self._is_wide = part.variant.is_wide
        self.words = part.saved + statements.table_at + point * self._stride
        self.masses = self.words.to(part.variant.element)
        self.notes = self.words + (self._stride - len(_NOTES))

    @property
    def total(self) -> Value:
        return self.notes[_TOTAL]

    def partner(self, kind: Kind, chunk: Chunk) -> Value:
        """What the other row is multiplied by."""
        masses = chunk.load(self.masses)
        if kind == Kind.MUST_LINK:
            return masses
        # Subtracting the largest mass would cancel, so the rest were added up without it.
        return where(_is_most(masses, self.total), self.notes[_REST], self.total - masses)

    def prefetch(self) -> None:
        if self._is_wide:
            prefetch(self.words, self._stride)
        else:
            self.words.prefetch()
            (self.words + (self._stride - 1)).prefetch()


def prefetch_distance(variant: Variant) -> int:
    """In rows of the table."""
    return 16 if variant.is_wide else 96


def _is_most(masses: Value, total: Value) -> Value:
    return masses > 0.75 * total


def table_factor(variant: Variant) -> float:
    """The table's masses over a `Reader`'s."""
    return _RAISE if variant.is_single and variant.logits else 1.0


@Kernel
def fill_table(
    variant: Variant, task: Task, call: Call, statements: Statements, forms: Forms
) -> None:
    part = Part(variant, task, call, statements, forms)
    columns = Columns(part)
    reader = Reader(columns, is_top_one=True)
    factor = table_factor(variant)
    for index in loop(*part.share(statements.n_paired)):
        point = statements.paired[index]
        coming = statements.paired[minimum(index + _AHEAD, statements.n_paired - 1)]
        prefetch(part.x + statements.used[coming] * part.k, part.k)
        TableRow(part, coming).prefetch()
        reader.read(part.x + statements.used[point] * part.k)
        row = TableRow(part, point)

        def lesser_masses(chunk: Chunk) -> Value:
            masses = reader.masses[chunk]
            chunk.store(row.masses, masses * factor)
            return where(_is_most(masses, reader.total), 0.0, masses)

        row.notes[_REST] = columns.sum(lesser_masses) * factor
        row.notes[_TOTAL] = reader.total * factor
    report_bad_row(call, reader.saw_bad_row)


@Kernel
def score_pairs(
    variant: Variant, task: Task, call: Call, statements: Statements, forms: Forms
) -> None:
    """What it saves for a pair is the pull over the dot product."""
    part = Part(variant, task, call, statements, forms)
    columns = Columns(part)
    ledger = Ledger(part)
    products = local_array(REAL, _STRETCH)
    totals = local_array(REAL, _STRETCH)
    least = _LEAST_RAISED_SCORE if table_factor(variant) > 1 else LEAST_SCORE
    for kind in KINDS:
        for run, low, high in part.runs(kind):
            for done in loop(low, high, _STRETCH):
                length = minimum(high - done, _STRETCH)
                for numbers in (statements.weights, statements.confidences, part.saved):
                    prefetch(numbers + (run.first + done), length)
                for index in loop(length):
                    start = run.start + 2 * (done + index)
                    products[index], totals[index] = _multiply(columns, kind, start)
                for index in loop(0, length, TILE):
                    first = run.first + done + index
                    count = minimum(length - index, TILE)
                    is_used = first_lanes(count, TILE)
                    inverses = 1.0 / (totals + index).load(TILE, is_used, 1.0)
                    scores = (products + index).load(TILE, is_used) * inverses
                    weights, slopes = ledger.enter_tile(first, count, scores, least)
                    (part.saved + first).store(weights * slopes * inverses, is_used)
    ledger.close()


def _multiply(columns: Columns, kind: Kind, start: Value) -> tuple[Value, Value]:
    """A pair's dot product, and the product of its totals."""
    part = columns.part
    slots = part.statements.slots
    coming = part.later(start + 1, prefetch_distance(part.variant))
    TableRow(part, slots[coming - 1]).prefetch()
    TableRow(part, slots[coming]).prefetch()
    one = TableRow(part, slots[start])
    other = TableRow(part, slots[start + 1])
    product = columns.sum(lambda chunk: chunk.load(one.masses) * other.partner(kind, chunk))
    return product, one.total * other.total
