"""Refuses row numbers beside a DataFrame whose index gives those numbers to other rows."""

import numpy as np
from numpy.typing import NDArray

from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.formula import Apart, In, Size, Span, Together
from dclk_runtime.errors import DclkError

Index = NDArray[np.int64]

FOLDS = "in cross-validation, give constraints=circuits.by_row(len(X)), which is cut with X"

_POSITIONS = "if the numbers are positions, counted from 0, fit on frame.reset_index(drop=True)"
_PAIRS_BY_LABEL = "give ids=frame.index, and the pairs as text: np.array(pairs).astype(str)"
_CIRCUITS_BY_LABEL = (
    "compile the constraints for the whole table, and give "
    "constraints=circuits.by_row(len(whole))[frame.index], which keeps those within the frame"
)


def refuse_ambiguous_rows(circuits: Circuits, index: Index, title: str, *, declared: bool) -> None:
    """`declared` says that the statements were written for a table of just this many rows."""
    if declared and index.max() >= len(index):
        return  # the labels are those of a longer table, which the statements are not for
    rows = circuits.take(_naming_rows(circuits, len(index))).rows
    refuse_ambiguous_numbers(rows, index, title, _CIRCUITS_BY_LABEL)


def refuse_ambiguous_source(
    circuits: Circuits, written: NDArray[np.int32], index: Index, title: str, *, declared: bool
) -> None:
    """Only the `written` rows count. Those that a condition selects are positions."""
    if not circuits.columns:
        refuse_ambiguous_rows(circuits, index, title, declared=declared)
    elif not (declared and index.max() >= len(index)):
        refuse_ambiguous_numbers(written, index, title, _CIRCUITS_BY_LABEL)


def refuse_ambiguous_numbers(
    numbers: NDArray[np.number], index: Index, title: str, by_label: str = _PAIRS_BY_LABEL
) -> None:
    """Filtering, shuffling and splitting all keep a frame's labels, and change its positions."""
    unmoved = np.flatnonzero(index == np.arange(len(index)))
    is_either = np.isin(numbers, index) | np.isin(numbers, np.arange(len(index)))
    ambiguous = is_either & ~np.isin(numbers, unmoved)
    if not ambiguous.any():
        return
    number = int(numbers[ambiguous.argmax()])
    there = f"it has no position {number}"
    if 0 <= number < len(index):
        there = f"the row at position {number} has the label {index[number]}"
    raise DclkError(
        f"{number} in {title} could be a position or a label of the DataFrame's index, and {there}"
        f"\nhelp: {_POSITIONS}\nhelp: if they are labels, {by_label}\nhelp: {FOLDS}"
    )


def _naming_rows(circuits: Circuits, n_rows: int) -> NDArray[np.int64]:
    """All statements but those like `size(50) all`, which mean the same in any order of rows."""
    on_all_alike = [
        shape.n_slots == n_rows and isinstance(shape.formula, Size | Span | In | Together | Apart)
        for shape in circuits.shapes
    ]
    return np.flatnonzero(~np.array(on_all_alike, np.bool_)[circuits.shape_of])
