"""The closed form `SubsetSum` with several terms, such as `span(2)`, on groups of any sizes.

The lanes are rows of one statement. Each term's product is kept as a mantissa and a power of two.
On a large group nearly all terms are negligible beside the largest, and the gradient skips them.
"""

from collections.abc import Iterator

from dclk_runtime.backends.cpu.fused.arguments import (
    TILE,
    Call,
    Column,
    Forms,
    Kind,
    Statements,
    Variant,
)
from dclk_runtime.backends.cpu.fused.ledger import Ledger, report_bad_row
from dclk_runtime.backends.cpu.fused.parts import Part, Run
from dclk_runtime.backends.cpu.fused.scattered.tiles import Mover, Tile
from dclk_runtime.backends.jit.control import loop, when
from dclk_runtime.backends.jit.elementary import Scaled, split
from dclk_runtime.backends.jit.kernels import Kernel, Task
from dclk_runtime.backends.jit.memory import Variable
from dclk_runtime.backends.jit.values import (
    WHOLE,
    Value,
    filled,
    first_lanes,
    maximum,
    minimum,
    where,
)
from dclk_runtime.backends.job import SAFE_SCORE

_STACK = 4  # tiles that are multiplied together before a product is tidied
_LEAST_STACKED = SAFE_SCORE ** (1 / _STACK)  # a chance at which that cannot underflow
_KEPT_WORDS = 2**17  # a statement's distributions are computed again if they would be more
_NO_POWER = -(2**62)
_NEGLIGIBLE = 1e-18  # times the least chance, a share that changes no digit of any slope


def scratch_words(k: int, terms: int, width: int) -> int:
    tile = (k + 1) * TILE
    stacks = -(-width // (_STACK * TILE))
    kept = min(stacks * _STACK * tile, max(_KEPT_WORDS, _STACK * tile))
    return tile + terms * (2 * TILE + 3) + 3 * TILE + kept


@Kernel
def score_subset_sums(
    variant: Variant, task: Task, call: Call, statements: Statements, forms: Forms
) -> None:
    """Each part adds to its own copy of the gradient."""
    part = Part(variant, task, call, statements, forms)
    mover = Mover(variant, part.x, part.k, call.tiny)
    ledger = Ledger(part)
    for run, low, high in part.runs(Kind.SUBSET_SUM):
        terms = _Terms(part, run, mover)
        for index in loop(low, high):
            start = run.start_of(index)
            least = terms.multiply(start)
            score = terms.add_up()
            is_sound = (least > SAFE_SCORE) & (score.mantissa > 0.0)
            pull = ledger.enter(run.first + index, score.log(), is_sound)
            with when((call.copies > 0) & ~pull.equals(0.0)):
                terms.choose(score.mantissa, least * _NEGLIGIBLE)
                for done, slopes in terms.gradients(start, pull):
                    sums = part.summed(part.number)
                    mover.add(slopes, statements.slots + start + done, 1, run.width - done, sums)
    ledger.close()
    report_bad_row(call, mover.saw_bad_row)


class _Terms:
    def __init__(self, part: Part, run: Run, mover: Mover) -> None:
        self._part = part
        self._mover = mover
        self._n_rows = run.width
        self._count = count = run.shape[Column.TERMS]
        self._width = run.shape[Column.TERM_WIDTH]
        self._clusters = part.forms.clusters + run.shape[Column.FORM]
        self._coefficients = part.forms.coefficients + run.shape[Column.FIRST_TERM]
        self._columns = part.k + 1  # a tile's last column is 0, for short terms to point at
        self._slopes = Tile(part.scratch(self._columns * TILE))
        self._mantissas = Tile(part.scratch(count * TILE))
        self._powers = Tile(part.scratch(count * TILE).to(WHOLE))
        self._shares = part.scratch(count)
        self._whole_powers = part.scratch(count).to(WHOLE)
        self._chosen = part.scratch(count).to(WHOLE)
        self._n_chosen = Variable(0)
        self._kept = Tile(part.scratch(filled(0)))
        stacks = (run.width + (_STACK * TILE - 1)) // (_STACK * TILE)
        self._is_kept = stacks * _STACK * self._columns * TILE <= _KEPT_WORDS

    def multiply(self, start: Value) -> Value:
        """Multiply each term over the rows. Returns a lower bound on the terms' masses."""
        for term in loop(self._count):
            self._mantissas[term] = 1.0
            self._powers[term] = 0
        least = Variable(1.0, TILE)
        for first in loop(0, self._n_rows, _STACK * TILE):
            stack = self._tile_at(first)
            lowest = Variable(1.0, TILE)
            for layer in loop(_STACK):
                tile = stack + layer * self._columns
                done = first + layer * TILE
                self._read(start, done, tile)
                for j in loop(self._part.k):
                    lowest.value = minimum(lowest.value, tile[j])
            least.value = minimum(least.value, lowest.value)
            is_quick = ~(lowest.value < _LEAST_STACKED).any() & self._width.equals(2)
            is_quick &= first + _STACK * TILE <= self._n_rows
            with when(is_quick):
                self._multiply_stack(stack)
            with when(~is_quick):
                for done in loop(first, minimum(first + _STACK * TILE, self._n_rows), TILE):
                    tile = stack + (done - first) // TILE * self._columns
                    is_used = first_lanes(self._n_rows - done, TILE)
                    for term in loop(self._count):
                        self._scale(term, where(is_used, self._mass(tile, term), 1.0))
        return -(-least.value).max()

    def add_up(self) -> Scaled:
        """The score. Each term's signed part of its mantissa is left in the shares."""
        top = Variable(_NO_POWER)
        for term in loop(self._count):
            self._shares[term] = self._coefficients[term] * self._mantissas[term].product()
            self._whole_powers[term] = self._powers[term].sum()
            top.value = maximum(top.value, self._whole_powers[term])
        total = Variable(0.0)
        for term in loop(self._count):
            relative = Scaled(self._shares[term], self._whole_powers[term] - top.value)
            self._shares[term] = relative.plain()
            total.value += self._shares[term]
        return Scaled(total.value, top.value)

    def choose(self, total: Value, negligible: Value) -> None:
        """List the terms whose shares of the score matter."""
        self._n_chosen.value = 0
        for term in loop(self._count):
            self._shares[term] /= total
            self._chosen[self._n_chosen.value] = term
            self._n_chosen.value += (abs(self._shares[term]) > negligible).whole()

    def gradients(self, start: Value, pull: Value) -> Iterator[tuple[Value, Tile]]:
        """For each tile, the rows before it, and the loss's gradient by its logits."""
        slopes = self._slopes
        for done in loop(0, self._n_rows, TILE):
            tile = self._tile_at(done)
            with when(~self._is_kept):
                self._read(start, done, tile)
            for j in loop(self._columns):
                slopes[j] = 0.0
            for choice in loop(self._n_chosen.value):
                term = self._chosen[choice]
                slope = self._shares[term] / self._mass(tile, term)
                for member in loop(self._width):
                    slopes[self._clusters[term * self._width + member]] += slope
            pulls = where(first_lanes(self._n_rows - done, TILE), pull, 0.0)
            for j in loop(self._part.k):
                slopes[j] = tile[j] * (1.0 - slopes[j]) * pulls
            yield done, slopes

    def _multiply_stack(self, stack: Tile) -> None:
        layers = [stack + layer * self._columns for layer in range(_STACK)]
        for term in loop(self._count):
            one = self._clusters[2 * term]
            other = self._clusters[2 * term + 1]
            product = layers[0][one] + layers[0][other]
            for layer in layers[1:]:
                product *= layer[one] + layer[other]
            self._scale(term, product)

    def _scale(self, term: Value, factor: Value) -> None:
        self._mantissas[term], power = split(self._mantissas[term] * factor)
        self._powers[term] += power

    def _mass(self, tile: Tile, term: Value) -> Value:
        mass = Variable(0.0, TILE)
        for member in loop(self._width):
            mass.value += tile[self._clusters[term * self._width + member]]
        return mass.value

    def _tile_at(self, done: Value) -> Tile:
        return self._kept + where(self._is_kept, done // TILE * self._columns, 0)

    def _read(self, start: Value, done: Value, tile: Tile) -> None:
        """Beyond the statement's end, its last row is read again."""
        done = minimum(done, self._n_rows - 1)
        rows = self._part.statements.named + start + done
        self._mover.read(rows, 1, self._n_rows - done, tile)
        tile[self._part.k] = 0.0
