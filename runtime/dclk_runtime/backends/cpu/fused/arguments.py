"""What the kernels are given."""

from enum import IntEnum
from typing import NamedTuple

from dclk_runtime.backends.jit.memory import BYTE, INDEX, SINGLE
from dclk_runtime.backends.jit.records import Array, Number, Record
from dclk_runtime.backends.jit.values import REAL, WHOLE

TILE = 16  # the statements or rows that are worked on side by side
LINE = 8  # words in a cache line. A word is the 8 bytes of a float64.
ROW_BUFFERS = 24  # the most rows that a kernel holds at once


class Kind(IntEnum):
    """How a shape is scored. Those up to SIZE are gathered."""

    MUST_LINK = 0
    CANNOT_LINK = 1
    TOGETHER = 2
    WITHIN = 3
    SIZE = 4
    PROGRAM = 5
    SUBSET_SUM = 6
    OTHER = 7  # left to `host_forms`


class Column(IntEnum):
    """Of `Forms.shapes`."""

    KIND = 0
    COST = 1  # of one statement, in about a cycle
    SAVED = 2  # the words that one statement saves
    FORM = 3  # where its clusters or bounds begin, in `Forms.masks` or `Forms.clusters`
    FIRST_TERM = 4  # of a subset sum, as are the next two
    TERMS = 5
    TERM_WIDTH = 6


class Outcome(IntEnum):
    """The places in `Call.outcome`."""

    HAS_TROUBLE = 0  # a statement is pending, or a row is bad
    HAS_BAD_ROW = 1
    SUMS = 2  # from here on: (parts, heads), to which the losses are added


class Variant(NamedTuple):
    """What a kernel is compiled for."""

    is_single: bool  # the input is float32
    logits: bool
    lanes: int = 0  # of the vectors in which a row is read
    is_wide: bool = False  # a row takes several vectors

    @property
    def element(self) -> str:
        return SINGLE if self.is_single else REAL


class Call(Record):
    """What is new at each call. An array that a call has no use for is empty."""

    heads = Number(WHOLE)
    n_rows = Number(WHOLE)
    scratch_words = Number(WHOLE)  # for each thread
    copies = Number(WHOLE)  # in `summed`
    has_losses = Number(WHOLE)
    has_scales = Number(WHOLE)
    tiny = Number(REAL)
    x = Array()  # (heads, n_rows, k)
    scratch = Array(REAL)
    saved = Array(REAL)  # (heads, saved words)
    summed = Array(REAL)  # (copies, heads, points, k): the scattered gradient by the logits
    outcome = Array(REAL)
    pending = Array(BYTE)  # (heads, statements): 1 for those that are left to a slower way
    losses = Array(REAL)  # (heads, statements) in the caller's order, as is the next
    scales = Array(REAL)


class Statements(Record):
    """Most are the arrays of `Tables`, by the same names."""

    count = Number(WHOLE)
    n_points = Number(WHOLE)
    n_paired = Number(WHOLE)
    n_named = Number(WHOLE)
    n_runs = Number(WHOLE)
    # A head's saved words are a *pull* for each statement, which multiplies its gradient; then a
    # `Reader`'s note of each point; the table of rows that pairs read; and each statement's own.
    table_at = Number(WHOLE)
    table_stride = Number(WHOLE)
    own_at = Number(WHOLE)
    saved_words = Number(WHOLE)
    runs = Array(WHOLE)
    used = Array(WHOLE)
    paired = Array(WHOLE)  # the points that pairs mention
    named = Array(INDEX)
    slots = Array(INDEX)
    places = Array(WHOLE)
    weights = Array(REAL)
    confidences = Array(REAL)


class Forms(Record):
    """What a `Catalogue` knows of the shapes."""

    k = Number(WHOLE)
    shapes = Array(WHOLE)
    masks = Array(BYTE)
    clusters = Array(INDEX)
    coefficients = Array(REAL)
    programs = Array(WHOLE)  # the library's, as is the next
    code = Array(INDEX)
    # The arrays of `Schedules`, with offsets for places, which spares each step four shifts.
    schedules = Array(WHOLE)
    steps = Array(INDEX)
    slopes = Array(INDEX)
