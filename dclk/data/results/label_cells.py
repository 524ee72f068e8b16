"""Reads the columns of a file of labels: its ids, and its whole numbers."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dclk.data.columns import conversion
from dclk.data.columns.faults import Faults
from dclk.data.options import Options
from dclk.data.tables import Table
from dclk.data.writing import unguard
from dclk_runtime.circuits.truth import OUTLIER
from dclk_runtime.errors import DclkError

_LARGEST = 2**31


def texts_of(table: Table, place: int) -> list[str]:
    cells = table.cells(place)
    return cells if table.sheet_cells else list(map(unguard, cells))


def ids_of(table: Table, place: int) -> list[str]:
    ids = texts_of(table, place)
    table.check_ids(pa.array(ids, pa.large_string()), place)
    return ids


def counts_of(table: Table, place: int, partial: bool, least: int = OUTLIER) -> NDArray[np.float64]:
    """Whole numbers from `least`. If `partial`, also NaN for an empty cell."""
    faults = Faults(table, fitted=True)
    column = conversion.floats(
        table, place, conversion.decimal_mark(table, [place], Options()), faults
    )
    faults.raise_any()
    found = np.asarray(column, np.float64)
    if (wrong := not_counts(found, partial, least)).any():
        row = int(wrong.argmax())
        fault = "no value" if np.isnan(found[row]) else f"{found[row]:g}"
        if np.isnan(found[row]) and len(table.names) == 1:
            raise DclkError(
                f"{table.where(row)}: row {row} has no label"
                "\nhelp: write its cluster, or remove the line if it is no row"
            )
        faults.add(place, row, f"has {fault} at row {row}, and not a whole number from 0")
        faults.raise_any()
    return found


def not_counts(
    found: NDArray[np.float64], partial: bool, least: int = OUTLIER
) -> NDArray[np.bool_]:
    valid = (found >= least) & (found < _LARGEST) & (found == np.floor(found))
    wrong: NDArray[np.bool_] = ~(valid | (np.isnan(found) & partial))
    return wrong
