"""Sets the constraints against the data's table: the columns that they read, and their slips."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import pyarrow as pa

from dclk.core.rule_column import RuleColumn
from dclk.data.for_rules.opening import table_for_rules
from dclk.data.for_rules.typed_table import typed_table
from dclk.data.names import listed
from dclk.data.reading import ColumnError, Data
from dclk.data.tables import warn
from dclk.estimators.constraints.opening import Opened, Source, source_columns, title_of
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.errors import DclkError, DclkWarning


def table_for(given: Sequence[Opened], data: Data) -> pa.Table | None:
    """The columns that the source reads. None if it reads none, and for an array.

    Compiled rules are only checked against theirs.
    """
    for each in given:
        if isinstance(each, Circuits):
            _warn_of_other_table(each, data)
    if data.origin is None or not (columns := source_columns(given)):
        return None
    return table_for_rules(data, columns)


def _warn_of_other_table(circuits: Circuits, data: Data) -> None:
    """Without ids, compiled rules hold the positions and values of the table that they had."""
    if not circuits.checksums or circuits.ids is not None or data.origin is None:
        return
    from dclk_compiler.frontend.columns.checksums import changed_columns

    columns = [RuleColumn(name, is_ordered=True) for name in dict(circuits.checksums)]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DclkWarning)
        try:
            table = table_for_rules(data, columns)
        except DclkError:  # compiled rules do not need the table
            return
    if len(table) == circuits.n_points and (changed := changed_columns(table, circuits.checksums)):
        warn(
            f"{title_of(circuits)} were compiled for a table with other cells in "
            f"{listed(changed)}, or another order of rows, and still speak of that one"
            "\nhelp: give the `.dclk` source, or compile it again for this table"
        )


@contextmanager
def source_errors_first(given: Sequence[Opened], ids: Iterable[object] | None) -> Iterator[None]:
    """A column of text is left to the rules only if they parse, and spell its name rightly.

    `ids` are those that do not come from the table.
    """
    try:
        yield
    except ColumnError as error:
        try:
            _check_sources(given, error, error.ids if ids is None or isinstance(ids, str) else ids)
        except DclkError as slip:
            raise slip from None
        raise


def _check_sources(
    given: Sequence[Opened], found: ColumnError, ids: Iterable[object] | None
) -> None:
    if not (sources := [each for each in given if isinstance(each, Source)]):
        return
    from dclk_compiler.pipeline import compile_source

    names = None if ids is None else list(ids)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DclkWarning)
        table = typed_table(found.table, source_columns(given), found.options)
        for source in sources:
            compile_source(source.text, source.file, 2, None, names, data=table, outline=True)
