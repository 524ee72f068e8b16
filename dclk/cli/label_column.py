"""`dclkc fit --label-column`: partial labels in a column of the table."""

import argparse
from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING

from dclk.cli.side_columns import check_column, read_cells
from dclk_runtime.errors import counted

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
    if options.label_column is not None:
        check_column(options, "label")
    elif options.unknown is not None:
        options.parser.error("--unknown needs --label-column")


def read_label_column(options: argparse.Namespace, data: "Data") -> LabelColumn | None:
    if options.label_column is None:
        return None
    from dclk.core.classes import Classes
    from dclk.importing.forms.unknowns import spelling, unknown_cells

    name, cells = read_cells(options, data, "label")
    unknown = unknown_cells(cells, options.unknown)
    class_of = {cell: "" if cell in unknown else spelling(cell) for cell in set(cells)}
    classes = Classes.from_names([class_of[cell] for cell in cells])
    return LabelColumn(name, classes, Counter(spelling(c) for c in cells if c and c in unknown))
