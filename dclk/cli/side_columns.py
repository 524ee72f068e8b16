"""Reads a column that `dclkc fit` uses for something other than a feature."""

import argparse
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

from dclk.cli.data_options import dialect, is_array
from dclk_runtime.errors import DclkError, DclkWarning
from dclk_runtime.files import is_stream

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from dclk.data.reading import Data
    from dclk.data.tables import Table


def check_column(options: argparse.Namespace, role: str) -> None:
    """`role` is "label" for --label-column, or "weight". It checks a flag that was given."""
    name = getattr(options, f"{role}_column")
    if not name.strip():
        options.parser.error(f"--{role}-column needs a column's name")
    if name == options.id_column:
        options.parser.error(f"--{role}-column and --id-column must name different columns")
    if (table := _table(options, role)) != options.data and is_stream(table):
        raise DclkError(
            f"--{role}-column reads {table} twice, which a pipe does not allow"
            "\nhelp: save it as a file first"
        )


def read_cells(options: argparse.Namespace, data: "Data", role: str) -> tuple[str, list[str]]:
    """The column's name as the table spells it, and a cell for each row of the data."""
    from dclk.data.formats.workbooks.sheet import RECALCULATE, UNSOLVED

    table, place = _find(options, data, role)
    if UNSOLVED in (cells := table.cells(place)):
        where = table.where(cells.index(UNSOLVED))
        raise DclkError(f"{where}: {table.mention(place)} has a {UNSOLVED}\nhelp: {RECALCULATE}")
    return table.names[place], cells


def read_weights(options: argparse.Namespace, data: "Data") -> "NDArray[np.float64]":
    """The numbers of --weight-column, as the table's other numbers are written."""
    import numpy as np

    from dclk.data import numbers
    from dclk.data.columns.conversion import is_numeric

    table, place = _find(options, data, "weight")
    text = table.text(place)
    decimal = options.decimal or table.decimal or (data.layout.decimal if data.layout else None)
    decimal = decimal or numbers.shown_decimal([text]) or "point"
    if is_numeric(table.columns[place].type):
        decimal = "point"
    weights = np.asarray(numbers.parse(text, decimal)[0].to_numpy(), np.float64)
    if not (usable := np.isfinite(weights) & (weights >= 0)).all():
        row = int(usable.argmin())
        raise DclkError(
            f"{table.where(row)}: {table.mention(place)} holds {text[row].as_py()[:40]!r} at row "
            f"{row}, which is not a number of at least 0"
            "\nhelp: mend the cell; a row with the weight 0 has no say in the centres"
        )
    return weights


def _find(options: argparse.Namespace, data: "Data", role: str) -> "tuple[Table, int]":
    from dclk.data.formats.opening import open_table
    from dclk.data.options import Options

    wanted = getattr(options, f"{role}_column")
    if (table := data.table) is None:
        path = _table(options, role)
        reading = Options(
            id_column=options.id_column, ignore_columns=[wanted], **dialect(options, path)
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DclkWarning)  # reading the ids gave them
            table = open_table(path, reading)
    return table, table.place(wanted)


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
