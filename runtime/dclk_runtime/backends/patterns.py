"""A rule's shapes at one k: one for each way in which a row of points can repeat itself.

`Together(3, 3)` is true, and not the chance that two points like point 3 meet. So a row that names
a point twice has a circuit of its own. A pattern gives each column the first column with its point.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from dclk_runtime.backends.library import Library
from dclk_runtime.backends.statement_tables import Indices
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.shapes import Shape
from dclk_runtime.circuits.value_numbers import ZERO
from dclk_runtime.devices import Cached
from dclk_runtime.errors import DclkError

# From k and rows of points to one statement for each row.
Compiler = Callable[[int, Sequence[Sequence[int]]], Circuits]

MAX_PATTERNS = 5_000  # eight variables have 4,140


@dataclass(eq=False)
class Patterns(Cached):
    """Pattern p has the library's shape p. The first pattern repeats nothing."""

    library: Library
    table: Indices  # (patterns, variables)
    columns: Indices  # the same size: for each of the shape's slots, the column that fills it

    @cached_property
    def impossible(self) -> NDArray[np.bool_]:
        """Whether each can never hold, as `Apart(a, b)` cannot with one point for both."""
        never: NDArray[np.bool_] = self.library.programs[:, 3] == ZERO
        return never & (self.library.n_values > 0)

    @cached_property
    def twins(self) -> Indices:
        """For each pattern, the first that has its shape."""
        firsts: dict[Shape, int] = {}
        shapes = self.library.circuits.shapes
        return np.array([firsts.setdefault(shape, at) for at, shape in enumerate(shapes)])

    @cached_property
    def distinct(self) -> Indices:
        """One pattern for each shape."""
        return np.unique(self.twins)

    @cached_property
    def digits(self) -> Indices:
        """A pattern's code is its product with these: its column i is a digit in base i + 1."""
        return np.array(list(map(math.factorial, range(self.table.shape[1]))), np.int64)

    @cached_property
    def by_code(self) -> Indices:
        """Each code's pattern, if every pattern is here. The first alone has the code 0."""
        codes = self.table @ self.digits if len(self.table) > 1 else np.zeros(1, np.int64)
        return np.bincount(codes, np.arange(len(codes))).astype(np.int64)

    @classmethod
    def of(cls, compiler: Compiler, k: int, table: Indices, known: Self | None = None) -> Self:
        """The `known` patterns, and then those of `table`."""
        if len(table) + (len(known.table) if known else 0) > MAX_PATTERNS:
            raise DclkError(
                f"the rows of `points` repeat their own points in over {MAX_PATTERNS:,} different "
                "ways, and each way needs a circuit\nhelp: give each row distinct points"
            )
        circuits = compiler(k, table.tolist())
        shapes = tuple(circuits.shapes[number] for number in circuits.shape_of)
        columns = np.zeros_like(table)
        columns[np.arange(table.shape[1]) < np.diff(circuits.offsets)[:, None]] = circuits.rows
        if known:
            shapes = known.library.circuits.shapes + shapes
            table = np.vstack([known.table, table])
            columns = np.vstack([known.columns, columns])
        shape_of = np.arange(len(shapes), dtype=np.int32)[-len(circuits) :]
        return cls(Library(replace(circuits, shapes=shapes, shape_of=shape_of)), table, columns)


def patterns_in(points: Indices) -> Indices:
    """The distinct patterns of these rows."""
    firsts = [(points == column[:, None]).argmax(1) for column in points.T]
    return np.unique(np.stack(firsts, axis=1), axis=0)


def every_pattern(width: int) -> Indices:
    """The one that repeats nothing is first."""
    found: list[list[int]] = [[]]
    for column in range(width):
        found = [[*start, first] for start in found for first in (column, *sorted(set(start)))]
    return np.array(found, np.int64)
