"""Statements laid out for the kernels."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from dclk_runtime.backends.library import Library
from dclk_runtime.devices import Cached
from dclk_runtime.ragged import ranges

Indices = NDArray[np.int64]

_FEW_ROWS = 1024  # which are sorted faster than marked


@dataclass(eq=False, repr=False)
class Tables(Cached):
    """Statements sorted by shape. Those of joint groups come last, whatever their shapes.

    The input either has every point's row, or just those of `points`.
    """

    library: Library
    used: Indices  # the rows of the input that are read, in rising order
    named: NDArray[np.int32]  # every statement's rows of the input in slot order, end to end
    slots: NDArray[np.int32]  # the same, as indices into `used`
    # Stretches of one shape, as rows of: shape, first statement, statements, first slot, width.
    program_runs: Indices
    other_runs: Indices
    # One entry for each statement:
    places: Indices  # in the caller's order
    weights: NDArray[np.float64]
    confidences: NDArray[np.float64]
    grouped: Indices  # the numbers of the statements of joint groups
    points: Indices  # the point in each row of the input; empty if that is the row's number

    def __len__(self) -> int:
        return len(self.places)

    @property
    def has_large_forms(self) -> bool:
        return bool(len(self.other_runs) or len(self.grouped))

    def slot_table(self, run: list[int], device: torch.device) -> torch.Tensor:
        """A run's slots, as (statements, width)."""
        _, _, count, start, width = run
        return self.on(device, "slots")[start : start + count * width].view(count, width).long()

    def slots_of(self, points: NDArray[np.integer]) -> Indices:
        """The indices into `used` of points that the statements name."""
        rows = places_in(self.points, points) if len(self.points) else points
        return np.searchsorted(self.used, rows)


def stored_tables(
    library: Library, statements: Indices, points: Indices | None, whole: bool = False
) -> Tables:
    """For an input that has the rows `points`; by default, just those that the statements name.

    With `whole`, the input has every row.
    """
    circuits = library.circuits
    shapes = circuits.shape_of[statements]
    n_alone = len(statements)
    if circuits.joint:
        group_of = circuits.joint.group_of[statements]
        shapes = np.where(group_of < 0, shapes, len(circuits.shapes))
        n_alone = int((group_of < 0).sum())
    places = _by_shape(shapes, len(circuits.shapes))
    statements = statements[places]
    if library.common_width:
        named = circuits.rows.reshape(-1, library.common_width).take(statements, axis=0).ravel()
    else:
        widths = library.widths[circuits.shape_of[statements]]
        named = circuits.rows[ranges(circuits.offsets[statements], widths)]
    if points is not None:
        named = places_in(points, named).astype(np.int32)
    used, slots = _distinct(named)
    if whole:
        points = used[:0]
    elif points is None:
        points = used
        used = np.arange(len(used))
        named = slots
    counts = np.bincount(shapes)[: len(circuits.shapes)]
    return Tables(
        *(library, used, named, slots, *runs_of(library, counts), places),
        *(circuits.weights[statements], circuits.confidences[statements]),
        *(statements[n_alone:], points),
    )


def _by_shape(shapes: NDArray[np.integer], n_shapes: int) -> Indices:
    """The stable order. NumPy sorts 16-bit keys in linear time."""
    return (shapes.astype(np.uint16) if n_shapes < 2**16 else shapes).argsort(kind="stable")


def runs_of(library: Library, counts: Indices) -> tuple[Indices, Indices]:
    """`program_runs` and `other_runs`, for so many statements of each shape."""
    numbers = counts.nonzero()[0]
    programs: list[int] = []
    others: list[int] = []
    first = start = 0
    for number, count in zip(numbers.tolist(), counts[numbers].tolist(), strict=True):
        width = library.widths.item(number)
        (programs if library.n_values.item(number) else others).extend(
            (number, first, count, start, width)
        )
        first += count
        start += count * width
    return np.array(programs, np.int64).reshape(-1, 5), np.array(others, np.int64).reshape(-1, 5)


def places_in(points: Indices, wanted: NDArray[np.integer]) -> Indices:
    """Where each of `wanted` first stands in `points`, which holds them all."""
    order = np.argsort(points, kind="stable")
    return order[np.searchsorted(points[order], wanted)]


def _distinct(rows: NDArray[np.int32]) -> tuple[Indices, NDArray[np.int32]]:
    """The sorted distinct rows, and the index of each row among them."""
    if len(rows) <= _FEW_ROWS or (bound := int(rows.max()) + 1) > 200 * len(rows):
        order = rows.argsort()
        rising = rows.take(order)
        is_new = np.empty(len(rows), np.bool_)
        is_new[:1] = True
        np.not_equal(rising[1:], rising[:-1], out=is_new[1:])
        inverse = np.empty(len(rows), np.int32)
        inverse[order] = is_new.cumsum() - 1
        return rising[is_new].astype(np.int64), inverse
    seen = np.zeros(bound, np.bool_)
    numbers = np.empty(bound, np.int32)
    seen[rows] = True
    used = np.flatnonzero(seen)
    numbers[used] = np.arange(len(used))
    return used, numbers[rows]
