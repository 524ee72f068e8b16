"""`dclkc fit --label-column`: partial labels in a column of the table."""

import argparse
import warnings
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from dclk.cli.data_options import dialect, is_array
from dclk_runtime.errors import DclkError, DclkWarning, counted
from dclk_runtime.files import is_stream

if TYPE_CHECKING:
    from dclk.core.classes import Classes
    from dclk.data.reading import Data


@dataclass(frozen=True, eq=False)
class LabelColumn:
    name: str
    classes: "Classes"
    unknown: Counter[str]  # the rows of each value that names no class, but for empty cells

    def summary(self) -> list[str]:
        from dclk.data.names import listed

        rows = counted(len(self.classes.class_of), "row")
        line = f"labels: column {listed([self.name])} has {len(self.classes.known):,} of {rows}"
        if self.classes:
            line += f"; the classes are {listed(self.classes.names)}"
        if not self.unknown:
            return [line]
        values = ", ".join(f"{listed([v])} ({counted(n, 'row')})" for v, n in self.unknown.items())
        return [line, f"taken as unknown: {values}; to choose others, list them with --unknown"]

    def facts(self) -> dict[str, dict[str, int]]:
        sizes = map(len, self.classes.members())
        classes = dict(zip(self.classes.names, sizes, strict=True))
        return {"classes": classes, "unknown": dict(self.unknown)}


def add_label_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("partial labels").add_argument
    add("--label-column", metavar="NAME", help="holds the class of some rows, and is no feature")
    add(
        "--unknown",
        metavar="A,B",
        action="append",
        help="the labels that are no class, in place of -1, NA, unsure and the like; '' for none",
    )


def check_options(options: argparse.Namespace) -> None:
    if options.label_column is None:
        if options.unknown is not None:
            options.parser.error("--unknown needs --label-column")
    elif not options.label_column.strip():
        options.parser.error("--label-column needs a column's name")
    elif options.label_column == options.id_column:
        options.parser.error("--label-column and --id-column must name different columns")
    elif is_stream(table := _table(options)):
        raise DclkError(
            f"--label-column reads {table} twice, which a pipe does not allow"
            "\nhelp: save it as a file first"
        )


def read_label_column(options: argparse.Namespace, data: "Data") -> LabelColumn | None:
    if options.label_column is None:
        return None
    from dclk.core.classes import Classes
    from dclk.importing.forms.unknowns import spelling, unknown_cells

    name, cells = _read_cells(options, data)
    unknown = unknown_cells(cells, options.unknown)
    class_of = {cell: "" if cell in unknown else spelling(cell) for cell in set(cells)}
    classes = Classes.from_names([class_of[cell] for cell in cells])
    return LabelColumn(name, classes, Counter(spelling(c) for c in cells if c and c in unknown))


def _table(options: argparse.Namespace) -> Path:
    """DATA; or beside an array, the table of --ids."""
    if not is_array(options.data):
        return Path(options.data)
    if not (options.ids and options.id_column):
        raise DclkError(
            f"{options.data} is an array, and has no column for --label-column"
            "\nhelp: give a table of its rows' ids and labels with --ids TABLE --id-column NAME"
        )
    return Path(options.ids)


def _read_cells(options: argparse.Namespace, data: "Data") -> tuple[str, list[str]]:
    """The column's name as the table spells it, and a cell for each row of the data."""
    from dclk.data.cells import read_columns

    table = _table(options)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DclkWarning)  # the first reading gave them
        flags = dialect(options, table)
        columns = read_columns(table, [options.label_column], layout=data.layout, **flags)
    if len(columns) != 1:
        raise DclkError(f"{options.label_column!r} is not the name of one column of {table}")
    name, cells = columns.popitem()
    if len(cells) != data.X.shape[0]:
        raise DclkError(
            f"{table} has {counted(len(cells), 'label')} for {counted(data.X.shape[0], 'row')}"
            "\nhelp: delete any empty lines, or say where it starts with --header and --skip-lines"
        )
    return name, cells
