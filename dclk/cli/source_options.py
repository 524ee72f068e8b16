"""The flags of `dclkc compile` and `check` that say what the rules are compiled for."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from dclk.cli.data_options import add_dialect, check_id_count, dialect, read_ids_and_columns
from dclk.cli.output import fixed_clusters

if TYPE_CHECKING:
    import pyarrow as pa

    from dclk.data.tables import Table
    from dclk.estimators.constraints import Opened


class Rows(NamedTuple):
    ids: list[str] | None
    table: "Table | None" = None  # of --data
    typed: "pa.Table | None" = None  # the same, for the compiler


def add_source_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--clusters", type=fixed_clusters, metavar="K", help="overrides the `clusters` line")
    add("--points", type=int, metavar="N", help="overrides the `points` line")
    add("--data", type=Path, metavar="FILE", help="the table that the rules read")
    add("--ids", type=Path, metavar="FILE", help="the rows' ids, one on each line, in row order")
    add("--id-column", metavar="NAME", help="holds the ids: in the table of --ids, or else --data")
    add_dialect(parser, "--data, or else the table of --ids,")


def read_rows(options: argparse.Namespace, rules: "Sequence[Opened]") -> Rows:
    """What --data and --ids say. As in `fit`, a column that has the circuits' ids needs no flag."""
    if options.decimal and not options.data:
        options.parser.error("--decimal needs --data")
    if options.sheet and not (options.data or options.ids):
        options.parser.error("--sheet needs --data or --ids")
    ids = read_ids_and_columns(options)[0] if options.ids else None
    if not options.data:
        return Rows(ids)
    from dclk.data.for_rules.typed_table import typed_table
    from dclk.data.formats.opening import open_table
    from dclk.data.id_columns import find_ids
    from dclk.data.options import Options
    from dclk.estimators.constraints import known_ids, source_columns
    from dclk.estimators.constraints.tables import warn_of_other_table

    reading = Options(
        id_column=None if options.ids else options.id_column,
        decimal=options.decimal,
        rule_columns=source_columns(rules),
        **dialect(options, options.data),
    )
    table = open_table(options.data, reading)
    if ids is None:
        ids, _ = find_ids(table, reading, known_ids(rules), needs_ids=True)
    else:
        check_id_count(options, ids, len(table))
    warn_of_other_table(rules, lambda columns: typed_table(table, columns, reading), ids)
    return Rows(ids, table, typed_table(table, reading.rule_columns, reading))
