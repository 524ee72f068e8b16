"""Sets the constraints against the data's table: the columns that they read, and their slips."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import pyarrow as pa

from dclk.core.rule_column import RuleColumn
from dclk.data.for_rules.opening import table_for_rules
from dclk.data.for_rules.typed_table import typed_table
from dclk.data.formats.columnar import Frame, from_frame
from dclk.data.names import listed
from dclk.data.reading import ColumnError, Data
from dclk.data.tables import warn
from dclk.estimators.constraints.opening import Opened, Source, source_columns, title_of
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.errors import DclkError, DclkWarning
from dclk_runtime.ids import index_ids


def table_for(given: Sequence[Opened], data: Data) -> pa.Table | None:
    """The columns that the source reads. None if it reads none, and for an array.

    Compiled rules are only checked against theirs. The data's caution is given here, unless it is
    only due to a slip in a rule that was meant to read the column.
    """
    table = None
    if data.origin is not None:
        warn_of_other_table(given, partial(table_for_rules, data), data.ids)
        if columns := source_columns(given):
            table = table_for_rules(data, columns)
    if data.caution:
        _check_sources(given, lambda: table, data.ids)
        warn(data.caution)
    return table


def warn_of_other_table(
    given: Sequence[Opened],
    read: Callable[[Sequence[RuleColumn]], pa.Table],
    ids: Sequence[str] | None,
) -> None:
    """Compiled rules hold the rows and values of the table that they had. `read` gives this one."""
    for each in given:
        if isinstance(each, Circuits) and (changed := _changed_columns(each, read, ids)):
            order = ", or another order of rows" if each.ids is None or ids is None else ""
            warn(
                f"{title_of(each)} were compiled for a table with other cells in "
                f"{listed(changed)}{order}, and still speak of that one"
                "\nhelp: give the `.dclk` source, or compile it again for this table"
            )


def _changed_columns(
    circuits: Circuits, read: Callable[[Sequence[RuleColumn]], pa.Table], ids: Sequence[str] | None
) -> list[str]:
    if not circuits.checksums:
        return []
    from dclk_compiler.frontend.columns.checksums import changed_columns

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DclkWarning)
        try:
            table = read([RuleColumn(name, is_ordered=True) for name in dict(circuits.checksums)])
        except DclkError:  # compiled rules do not need the table
            return []
    if len(table) != circuits.n_points:
        return []
    if circuits.ids is not None and ids is not None:
        row_of = index_ids(ids)
        if len(ids) != len(table) or not all(name in row_of for name in circuits.ids):
            return []
        table = table.take([row_of[name] for name in circuits.ids])
    return changed_columns(table, circuits.checksums)


@contextmanager
def source_errors_first(
    given: Sequence[Opened], ids: Iterable[object] | None, whole: Frame | None = None
) -> Iterator[None]:
    """A faulty column is left to the rules only if they parse, and spell its name rightly.

    `ids` are those that do not come from the table. `whole` is the frame that the rules read, if
    the features are made from only a part of it.
    """
    try:
        yield
    except ColumnError as error:
        table = error.table if whole is None else from_frame(whole)
        names = error.ids if ids is None or isinstance(ids, str) else ids
        try:
            read = partial(typed_table, table, source_columns(given), error.options)
            _check_sources(given, read, names)
        except DclkError as slip:
            raise slip from None
        raise


def _check_sources(
    given: Sequence[Opened], read: Callable[[], pa.Table | None], ids: Iterable[object] | None
) -> None:
    if not (sources := [each for each in given if isinstance(each, Source)]):
        return
    from dclk_compiler.pipeline import compile_source

    names = None if ids is None else list(ids)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DclkWarning)
        typed = read()
        for source in sources:
            compile_source(source.text, source.file, 2, None, names, data=typed, outline=True)
