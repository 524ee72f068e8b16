"""Reads a column that `dclkc fit` uses for something other than a feature."""

import argparse
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

from dclk.cli.data_options import dialect, is_array
from dclk_runtime.errors import DclkError, DclkWarning, counted
from dclk_runtime.files import is_stream

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from dclk.data.reading import Data


def check_column(options: argparse.Namespace, role: str) -> None:
    """`role` is "label" for --label-column, or "weight". It checks a flag that was given."""
    name = getattr(options, f"{role}_column")
    if not name.strip():
        options.parser.error(f"--{role}-column needs a column's name")
    if name == options.id_column:
        options.parser.error(f"--{role}-column and --id-column must name different columns")
    if is_stream(table := _table(options, role)):
        raise DclkError(
            f"--{role}-column reads {table} twice, which a pipe does not allow"
            "\nhelp: save it as a file first"
        )


def read_cells(options: argparse.Namespace, data: "Data", role: str) -> tuple[str, list[str]]:
    """The column's name as the table spells it, and a cell for each row of the data."""
    from dclk.data.cells import read_columns

    wanted = getattr(options, f"{role}_column")
    table = _table(options, role)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DclkWarning)  # the first reading gave them
        columns = read_columns(table, [wanted], layout=data.layout, **dialect(options, table))
    if len(columns) != 1:
        raise DclkError(f"{wanted!r} is not the name of one column of {table}")
    name, cells = columns.popitem()
    if len(cells) != data.X.shape[0]:
        raise DclkError(
            f"{table} has {counted(len(cells), role)} for {counted(data.X.shape[0], 'row')}"
            "\nhelp: delete any empty lines, or say where it starts with --header and --skip-lines"
        )
    return name, cells


def read_weights(options: argparse.Namespace, data: "Data") -> "NDArray[np.float64]":
    """The numbers of --weight-column, as the table's other numbers are written."""
    import numpy as np
    import pyarrow

    from dclk.data import numbers

    name, cells = read_cells(options, data, "weight")
    column = pyarrow.chunked_array([cells], pyarrow.string())
    decimal = options.decimal or (data.layout.decimal if data.layout else None)
    decimal = decimal or numbers.shown_decimal([column]) or "point"
    weights = np.asarray(numbers.parse(column, decimal)[0].to_numpy(), np.float64)
    if not (usable := np.isfinite(weights) & (weights >= 0)).all():
        row = int(usable.argmin())
        raise DclkError(
            f"{_table(options, 'weight')}: column {name!r} holds {cells[row][:40]!r} at row {row}, "
            "which is not a number of at least 0"
            "\nhelp: mend the cell; a row with the weight 0 has no say in the centres"
        )
    return weights


def _table(options: argparse.Namespace, role: str) -> Path:
    """DATA; or beside an array, the table of --ids."""
    if not is_array(options.data):
        return Path(options.data)
    if not (options.ids and options.id_column):
        raise DclkError(
            f"{options.data} is an array, and has no column for --{role}-column"
            f"\nhelp: give a table of its rows' ids and {role}s with --ids TABLE --id-column NAME"
        )
    return Path(options.ids)
