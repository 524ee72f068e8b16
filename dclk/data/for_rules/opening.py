"""Finds the table behind whatever is given as the rules' data."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from dclk.core.rule_column import RuleColumn
from dclk.data.for_rules.typed_table import typed_table
from dclk.data.formats.columnar import from_columns, from_frame, is_frame
from dclk.data.formats.opening import open_table
from dclk.data.id_columns import find_ids
from dclk.data.options import Options
from dclk.data.reading import Data, Origin, file_stamp
from dclk.data.tables import Table
from dclk_runtime.errors import DclkError, DclkWarning, counted


def read_for_rules(
    data: object, ids: Iterable[object] | None, options: Options
) -> tuple[pa.Table, Iterable[object] | None]:
    """The typed table, and the rows' ids. `ids` may name their column."""
    if isinstance(ids, str):
        options = replace(options, id_column=ids)
        ids = None
    if isinstance(data, Data):
        table = _table_of(data, options.rule_columns, options.id_column)
        if ids is None and not options.id_column:
            ids = data.ids
        if data.origin is not None:
            options = replace(options, decimal=data.origin.options.decimal, layout=data.layout)
    else:
        table = _open(data, options, whole=ids is None and not options.id_column)
    if ids is None:
        ids, _ = find_ids(table, options, needs_ids=False)
    return typed_table(table, options.rule_columns, options), ids


def table_for_rules(data: Data, rules: Sequence[RuleColumn]) -> pa.Table:
    """The typed table of the rows that an estimator is given."""
    return read_for_rules(data, (), Options(rule_columns=rules))[0]


def _table_of(data: Data, rules: Sequence[RuleColumn], id_column: str | None) -> Table:
    n_rows = data.X.shape[0] if hasattr(data.X, "shape") else len(data.X)
    if not (rules or id_column):
        return Table("the data", ["1"], [pa.chunked_array([pa.nulls(n_rows)])], named=False)
    if data.origin is None:
        name = rules[0].name if rules else id_column
        raise DclkError(f"the data is an array, and has no column {name!r}")
    options = replace(data.origin.options, rule_columns=rules)
    table = _reopen(data.origin, replace(options, id_column=id_column or options.id_column))
    if len(table) != n_rows:
        raise DclkError(
            f"the data has {counted(n_rows, 'row')}, but {table.title} has {len(table):,}"
        )
    return table


def _reopen(origin: Origin, options: Options) -> Table:
    """The matrix will not do: it has filled the empty cells, and made floats of the keys."""
    source = origin.source
    if isinstance(source, Table):
        return source
    if not isinstance(source, Path):
        return _open(source, options)
    if origin.stamp is None:
        raise DclkError(
            f"the rules need columns of {source}, which is a pipe, and read_data has used it up"
            "\nhelp: save it as a file first, or read it into a DataFrame"
        )
    if file_stamp(source) != origin.stamp:
        raise DclkError(
            f"the rules need columns of {source}, which has changed or gone since read_data read it"
            "\nhelp: read it again"
        )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DclkWarning)  # the first reading gave them
        return open_table(source, options)


def _open(data: object, options: Options, *, whole: bool = False) -> Table:
    """Any column may hold the ids, so finding them takes the `whole` table."""
    if isinstance(data, str | os.PathLike):
        return open_table(data, options)
    wanted = [rule.name for rule in options.rule_columns] + [options.id_column or ""]
    if is_frame(data):
        return from_frame(data, None if whole else wanted)
    if isinstance(data, Mapping):
        return from_columns(data, list(map(str, data)) if whole else wanted)
    raise DclkError(
        "data= takes a DataFrame, a dict of columns, the result of read_data, or the path of a "
        f"CSV or Parquet file, not {type(data).__name__}"
    )
