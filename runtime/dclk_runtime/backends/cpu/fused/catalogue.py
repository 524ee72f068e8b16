"""Which kernel scores each shape of a library, and what that kernel must know of it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dclk_runtime.backends import schedules
from dclk_runtime.backends.cpu.fused.arguments import (
    ROW_BUFFERS,
    TILE,
    Column,
    Forms,
    Kind,
    Variant,
)
from dclk_runtime.backends.cpu.fused.gathered import groups
from dclk_runtime.backends.cpu.fused.scattered import programs, subsets
from dclk_runtime.backends.cpu.fused.sizes import cumulants
from dclk_runtime.backends.cpu.recycling import Recycler
from dclk_runtime.backends.jit.records import Packed
from dclk_runtime.backends.library import Library
from dclk_runtime.circuits.formula import Apart, In, Together
from dclk_runtime.circuits.shapes import Program, Shape, SubsetSum, Tally

# Costs, in about a cycle.
_PER_STATEMENT = 30
_PER_ROW = 20
_PER_ENTRY = 1
_PER_STEP = 3  # for a whole tile, as is the next
_PER_TILE_ENTRY = 30


class Entry(NamedTuple):
    """What the host must know of one statement of a shape."""

    kind: Kind
    work: int
    saved_words: int


class Catalogue:
    def __init__(self, library: Library) -> None:
        self._library = library
        self.k = k = library.k
        self._lanes = 16 if 8 < k <= 16 else 8
        self._padded = k + -k % self._lanes
        self._shapes = np.zeros((len(library.circuits.shapes), len(Column)), np.int64)
        self.scratch_words = (ROW_BUFFERS + 1) * (self._padded + TILE)
        self.recycler = Recycler()  # kept here, so that its memory ends with the loss
        self._masks = bytearray()
        self._terms: dict[tuple[bytes, bytes], tuple[int, int]] = {}
        self._clusters: list[int] = []
        self._coefficients: list[float] = []
        self.entries = [self._enter(*each) for each in enumerate(_kinds(library))]
        self.forms = self._pack()

    def row_variant(self, is_single: bool, logits: bool) -> Variant:
        return Variant(is_single, logits, self._lanes, self.k > self._lanes)

    def _pack(self) -> Packed:
        library = self._library
        shapes = np.zeros(0, np.int64)
        steps = slopes = np.zeros(0, np.int32)
        if any(entry.kind == Kind.PROGRAM for entry in self.entries):
            shapes, steps, slopes = schedules.schedules_of(library)
        return Forms.pack(
            *(self.k, self._shapes, np.frombuffer(self._masks, np.int8)),
            *(np.array(self._clusters, np.int32), np.array(self._coefficients, np.float64)),
            *(library.programs, library.code, shapes, steps * TILE, slopes * TILE),
        )

    def _enter(self, number: int, kind: Kind) -> Entry:
        shape = self._library.circuits.shapes[number]
        row = self._shapes[number]
        row[Column.KIND] = kind
        width = shape.n_slots
        row[Column.COST] = _PER_STATEMENT + width * (_PER_ROW + _PER_ENTRY * self.k)
        if kind in groups.KINDS:
            row[Column.SAVED] = groups.saved_words(kind, width, self._padded)
        if kind == Kind.WITHIN:
            row[Column.FORM] = self._add_mask(shape)
        elif kind == Kind.SIZE:
            assert isinstance(shape.form, Tally)
            row[Column.FORM] = len(self._clusters)
            self._clusters += shape.form.lows.tolist() + shape.form.highs.tolist()
        elif kind == Kind.SUBSET_SUM:
            self._add_terms(shape, row)
        elif kind == Kind.PROGRAM:
            self._add_program(number, row)
        work = row[Column.COST] // (TILE if kind == Kind.PROGRAM else 1)
        return Entry(kind, int(work), int(row[Column.SAVED]))

    def _add_mask(self, shape: Shape) -> int:
        is_allowed = np.isin(np.arange(self._padded), _allowed_clusters(shape))
        start = len(self._masks)
        self._masks += np.packbits(is_allowed, bitorder="little").tobytes()
        return start

    def _add_terms(self, shape: Shape, row: NDArray[np.int64]) -> None:
        """Groups of different sizes have equal terms, which are stored once."""
        form = shape.form
        assert isinstance(form, SubsetSum)
        key = form.clusters.tobytes(), form.coefficients.tobytes()
        if key not in self._terms:
            self._terms[key] = len(self._clusters), len(self._coefficients)
            self._clusters += form.clusters.ravel().tolist()
            self._coefficients += form.coefficients.tolist()
        row[Column.FORM], row[Column.FIRST_TERM] = self._terms[key]
        row[Column.TERMS], row[Column.TERM_WIDTH] = form.clusters.shape
        row[Column.COST] += shape.cost // 8
        self._need(subsets.scratch_words(self.k, len(form.clusters), shape.n_slots))

    def _add_program(self, number: int, row: NDArray[np.int64]) -> None:
        shapes = schedules.schedules_of(self._library).shapes
        entries = self._library.widths[number] * self.k
        row[Column.COST] = _PER_STEP * shapes[number, schedules.STEPS] + _PER_TILE_ENTRY * entries
        row[Column.COST] += TILE * _PER_STATEMENT
        self._need(programs.scratch_words(self.k, int(shapes[number, schedules.PLACES])))

    def _need(self, words: int) -> None:
        self.scratch_words = max(self.scratch_words, words + 8 * TILE)  # with room for alignment


def _kinds(library: Library) -> list[Kind]:
    """Beside larger groups that have most of the rows, a must-link is one more group."""
    circuits = library.circuits
    kinds = [_kind_of(shape, library.k) for shape in circuits.shapes]
    if Kind.TOGETHER in kinds and Kind.CANNOT_LINK not in kinds:
        counts = np.bincount(circuits.shape_of, minlength=len(kinds))
        mentions = np.bincount(kinds, counts * library.widths)
        if mentions[Kind.MUST_LINK] < mentions[Kind.TOGETHER]:
            return [Kind.TOGETHER if kind == Kind.MUST_LINK else kind for kind in kinds]
    return kinds


def _kind_of(shape: Shape, k: int) -> Kind:
    form = shape.form
    if isinstance(form, SubsetSum):
        is_plain = bool((form.coefficients == 1).all())
        if is_plain and len(form.clusters) == 1:
            return Kind.WITHIN
        is_together = is_plain and np.array_equal(form.clusters, np.arange(k)[:, None])
        return Kind.TOGETHER if is_together else Kind.SUBSET_SUM
    if isinstance(form, Tally) and shape.n_slots >= cumulants.FEWEST_ROWS:
        return Kind.SIZE
    if not isinstance(form, Program):
        return Kind.OTHER
    formula = shape.formula
    is_lone = isinstance(formula, Together | Apart | In) and formula.slots == tuple(
        range(shape.n_slots)
    )
    if is_lone and form.n_slots == shape.n_slots:  # or it always holds, or never
        if isinstance(formula, In):
            return Kind.WITHIN
        if isinstance(formula, Together):
            return Kind.MUST_LINK if shape.n_slots == 2 else Kind.TOGETHER
        if shape.n_slots == 2:
            return Kind.CANNOT_LINK
    return Kind.PROGRAM


def _allowed_clusters(shape: Shape) -> NDArray[np.integer]:
    if isinstance(shape.form, SubsetSum):
        return np.asarray(shape.form.clusters[0])
    assert isinstance(shape.formula, In)
    return np.array(shape.formula.clusters)
