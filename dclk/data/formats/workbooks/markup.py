"""What python-calamine does not tell of a sheet, and is read from the file's own XML."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from dclk.data.formats.workbooks.sheet import Span, column_letters
from dclk.data.tables import NumberFormat
from dclk_runtime.errors import DclkError

Place = tuple[int, int]  # a row and a column, from 0

MOST_COLUMNS = 2**14

_VAST = 5_000_000  # cells
_SPARSE = 20  # cells for each that is filled


@dataclass(frozen=True)
class Markup:
    cells: dict[Place, object] = field(default_factory=dict)  # those that it reads otherwise
    hidden_rows: list[int] = field(default_factory=list)
    merged: list[Span] = field(default_factory=list)
    hidden_columns: list[int] = field(default_factory=list)
    number_formats: dict[int, NumberFormat] = field(default_factory=dict)  # by column


def is_too_sparse(n_cells: int, n_filled: int) -> bool:
    """Each cell from A1 to the last one takes memory, and the reader aborts if it gets none."""
    return n_cells > max(_VAST, _SPARSE * n_filled)


def refuse_stray(filled: Sequence[Place], title: str) -> None:
    places = np.array([(0, 0), *filled], np.float64) + 1
    if is_too_sparse(places.max(0).prod(), len(filled)):
        row, column = filled[(places[1:] / np.median(places, axis=0)).max(1).argmax()]
        raise stray_error(f"{title}: the cell {column_letters(column)}{row + 1}")


def stray_error(cell: str) -> DclkError:
    return DclkError(
        f"{cell} lies so far out that the sheet is too large to read"
        "\nhelp: if it is a stray one, delete it (Ctrl+End goes there); or save the table as CSV"
    )
