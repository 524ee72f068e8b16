"""Sets of rows as sequences, which are quick when small, and as arrays, which are when large."""

from array import array
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from dclk_compiler import limits
from dclk_grammar.diagnostics import Mistake
from dclk_grammar.syntax import Extent

Rows = NDArray[np.int32]

_LARGE = 1_000  # rows, from which NumPy is quicker than a dictionary


def to_array(rows: Sequence[int]) -> Rows:
    if isinstance(rows, range):
        return np.arange(rows.start, rows.stop, dtype=np.int32)
    return np.asarray(rows, np.int32)


def to_sequence(rows: NDArray[np.integer]) -> Sequence[int]:
    return array("i", rows.astype(np.int32, copy=False).tobytes())


def union(parts: Iterable[Sequence[int]], at: Extent) -> Sequence[int]:
    """Each row once, in order of first appearance. No part repeats a row."""
    joined = array("i")
    n_parts = 0
    checked = 0
    for part in parts:
        joined.extend(part if len(part) < _LARGE else to_sequence(to_array(part)))
        n_parts += 1
        if len(joined) > checked + limits.MAX_SET_POINTS:
            joined = array("i", _distinct(joined))
            checked = len(joined)
            require_set_size(checked, at)
    rows = _distinct(joined) if n_parts > 1 else joined
    require_set_size(len(rows), at)
    return rows


def require_set_size(size: int, at: Extent) -> None:
    if size > limits.MAX_SET_POINTS:
        raise Mistake(
            at,
            f"this holds {size:,} points or more; the limit is {limits.MAX_SET_POINTS:,}",
            "split it over several statements",
        )


def _distinct(rows: Sequence[int]) -> Sequence[int]:
    if len(rows) < _LARGE:
        return array("i", dict.fromkeys(rows))
    every = to_array(rows)
    _, firsts = np.unique(every, return_index=True)
    return to_sequence(every[np.sort(firsts)])


class Slots:
    """Numbers a statement's points in order of first appearance, so equal formulas are one shape.

    A statement of one atom, however large, needs no dictionary.
    """

    def __init__(self, at: Extent) -> None:
        self._at = at
        self._first: Sequence[int] = ()
        self._slot_of: dict[int, int] = {}

    @property
    def rows(self) -> Sequence[int]:
        return list(self._slot_of) if self._slot_of else self._first

    def of_set(self, rows: Sequence[int]) -> Sequence[int]:
        """For rows that are all different."""
        if self._first or self._slot_of:
            return self.of_points(rows)
        self._first = rows
        return range(len(rows))

    def of_points(self, rows: Sequence[int]) -> Sequence[int]:
        """Sorted, since no atom depends on the order of its points."""
        slot_of = self._slot_of
        if not slot_of:
            slot_of.update(zip(self._first, range(len(self._first)), strict=True))
        slots = sorted([slot_of.setdefault(row, len(slot_of)) for row in rows])
        require_set_size(len(slot_of), self._at)
        return slots
