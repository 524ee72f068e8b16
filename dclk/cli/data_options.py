"""The flags that say how DATA is read."""

import argparse
import gzip
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dclk.core.layout import Layout
from dclk.core.rule_column import RuleColumn
from dclk.data.options import FILLS, Options
from dclk_runtime.errors import DclkError, counted
from dclk_runtime.files import reporting

if TYPE_CHECKING:
    from dclk.data.reading import Data, Origin
    from dclk.estimators.constraints import Opened

DATA_HELP = "CSV, .xlsx, .ods, Parquet, .npy, .npz (dense or sparse) or idx; a row for each point"
LABELS_HELP = "the labels, as CSV; or as .xlsx, beside the columns of DATA"
SHEET_HELP = "the sheet of a workbook; default: the one that plainly is the table"

_DIALECT = ("header", "delimiter", "skip_lines", "sheet")
_ARRAYS = (b"\x93NUMPY", b"PK\3\4", b"\0\0")  # the last is idx


def add_data_options(parser: argparse.ArgumentParser, *, fitting: bool) -> None:
    add = parser.add_argument_group("the rows of DATA").add_argument
    add("--id-column", metavar="NAME", help="names the rows, in constraints and in the output")
    add("--ids", type=Path, metavar="FILE", help="their ids, one on each line; or a table of them")
    add("--array", metavar="NAME", help="the array of an .npz; default: X, or the only one")

    # A model that was fitted on a table remembers these.
    condition = "" if fitting else ", if MODEL was fitted on an array"
    add = parser.add_argument_group(f"the columns of DATA{condition}").add_argument
    listed: dict[str, Any] = {"metavar": "A,B", "action": "append"}
    add("--ignore-columns", **listed, help="leave these out")
    add("--columns", **listed, help="cluster on these alone, even if a rule sums or groups by one")
    add("--categories", **listed, help="take these as categories, even if they hold numbers")
    add("--missing", choices=FILLS, help="what fills an empty cell; default: auto, from like rows")
    if fitting:
        add("--text-model", metavar="NAME", help="a sentence model for sentences; default: tf-idf")
    else:
        about = "MODEL's sentence model: its folder, or its name to allow a download"
        parser.add_argument("--text-model", metavar="NAME", help=about)

    add_dialect(parser, "DATA")


def add_dialect(parser: argparse.ArgumentParser, table: str) -> None:
    ambiguous = parser.add_argument_group(f"if {table} is ambiguous")
    add = ambiguous.add_argument
    add("--sheet", metavar="NAME", help=SHEET_HELP)
    add("--header", action=argparse.BooleanOptionalAction, help="the table starts with its names")
    add("--decimal", choices=["point", "comma"], help="the decimal mark")
    add("--delimiter", metavar="CHARACTER", help="what separates the cells")
    add_encoding(ambiguous)
    add("--skip-lines", type=int, metavar="N", help="the lines above the table")


def add_encoding(parser: "argparse._ActionsContainer") -> None:
    parser.add_argument(
        "--encoding",
        metavar="NAME",
        help="of each text file that is not Unicode, such as cp1251 or shift_jis",
    )


def dialect(options: argparse.Namespace, path: Path) -> dict[str, Any]:
    """The keywords for reading DATA or --ids. Beside an array, the flags describe --ids."""
    described = options.data or options.ids  # `compile` may have no data
    has_table = options.ids and (options.id_column or options.sheet)
    if has_table and (is_array(described) or _starts_with(described, (b"PAR1",))):
        described = options.ids
    flags = _given(options, *_DIALECT) if path == described else {}
    return {**flags, "encoding": options.encoding}


def read(
    options: argparse.Namespace,
    rules: "Sequence[Opened]" = (),
    *,
    layout: Layout | None = None,
    flatten: bool = True,
) -> "Data":
    """DATA with its ids, and with the columns that the `rules` read."""
    from dclk.data.reading import read_with
    from dclk.estimators.constraints import known_ids, rule_columns
    from dclk.estimators.constraints.tables import source_errors_first

    choice = _given(
        options,
        *("id_column", "ignore_columns", "columns", "categories", "missing", "decimal"),
        "text_model",
    )
    side_columns = _given(options, "label_column", "weight_column").values()
    if side_columns and not is_array(options.data):
        choice["ignore_columns"] = [*choice.get("ignore_columns", ()), *side_columns]
    columns = rule_columns(rules)
    ids = origin = None
    if options.ids:
        choice.pop("id_column", None)
        if columns and options.id_column and is_array(options.data):
            choice.pop("decimal", None)  # it is about the table of --ids
        ids, origin = read_ids_and_columns(options, columns)
    reading = Options(
        **choice,
        **dialect(options, options.data),
        layout=layout,
        rule_columns=columns,
        ids_given=bool(options.ids),
        verbose=False if getattr(options, "quiet", False) else None,
    )
    wanted = None if options.ids else known_ids(rules)
    with source_errors_first(rules, ids):
        data = read_with(options.data, reading, options.array, flatten=flatten, known_ids=wanted)
    if ids is not None:
        check_id_count(options, ids, data.X.shape[0])
        data = replace(data, ids=ids, origin=data.origin or origin)
    return data


def read_ids_and_columns(
    options: argparse.Namespace, columns: Sequence[RuleColumn] = ()
) -> "tuple[list[str], Origin | None]":
    """The ids of --ids. If that is a table, also its columns for the rules beside an array."""
    from dclk.data.formats.opening import open_table
    from dclk.data.id_files import read_ids
    from dclk.data.reading import kept_for_rules

    reading = Options(**dialect(options, options.ids))
    if not (columns and options.id_column):
        return read_ids(options.ids, options.id_column, reading), None
    reading = replace(
        reading, id_column=options.id_column, decimal=options.decimal, rule_columns=columns
    )
    table = open_table(options.ids, reading)
    return table.ids(table.place(options.id_column)), kept_for_rules(table, reading)


def check_id_count(options: argparse.Namespace, ids: Sequence[str], n_rows: int) -> None:
    if len(ids) != n_rows:
        raise DclkError(
            f"{options.ids} has {counted(len(ids), 'id')}, but {options.data} has "
            f"{counted(n_rows, 'row')}"
            "\nhelp: list one for each row, with no header; or for a table, give --id-column"
        )


def id_column(options: argparse.Namespace, data: "Data") -> str | None:
    """The name of the column that the ids came from, in DATA or in the table of --ids."""
    if options.ids and options.id_column:
        return str(options.id_column)
    return data.layout.id_column if data.layout else None


def add_model_and_data(parser: argparse.ArgumentParser, data_help: str) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="from `dclkc fit --model`")
    parser.add_argument("data", type=Path, metavar="DATA", help=data_help)


def model_and_data(
    options: argparse.Namespace, rules: "Sequence[Opened]" = ()
) -> tuple[Any, "Data"]:
    """The saved model, and DATA read as its training data was."""
    import dclk

    model = dclk.load_model(options.model)
    flatten = not isinstance(model, dclk.SCANLK)
    return model, read(options, rules, layout=model.layout_, flatten=flatten)


def is_array(path: Path) -> bool:
    """Whether the file holds bare numbers, with no named columns. A workbook is a zip file too."""
    from dclk.data.formats.content import is_workbook_file

    return _starts_with(path, _ARRAYS) and not is_workbook_file(path)


def _starts_with(path: Path, openings: tuple[bytes, ...]) -> bool:
    """Once it is unzipped. A pipe can be read only once, and is not asked."""
    from dclk.data.formats.content import reporting_damage

    if not path.is_file():
        return False
    with reporting("read", path), path.open("rb") as file:
        if not file.peek().startswith(b"\x1f\x8b"):
            return file.peek().startswith(openings)
        with reporting_damage(path), gzip.open(file) as unzipped:
            return unzipped.read(8).startswith(openings)


def _given(options: argparse.Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(options, name, None)) is not None}
