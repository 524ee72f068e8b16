"""Takes columns out of a matrix that was made before its rules or its metric were known."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from dclk.core.layout import Layout
from dclk.data.columns.assembly import to_matrix
from dclk.data.names import listed, match_column, split_lists
from dclk.data.options import Options
from dclk.data.reading import Data
from dclk.data.tables import Table
from dclk_runtime.errors import DclkError, counted

_EXACT_METRICS = ("haversine", "precomputed")  # under which no similar row can stand in for a cell


def without_columns(data: Data, names: Collection[str]) -> Data:
    layout, table = data.layout, data.table
    assert layout is not None
    kept = tuple(column for column in layout.columns if column.name not in names)
    narrow = replace(layout, columns=kept)
    # The columns that go have had a say in the filled cells, and in which rows have no value.
    had_say = any(column.typical and column.n_empty for column in kept)
    if table is not None and (had_say or all(column.n_empty for column in kept)):
        X, _, blank_rows = to_matrix(table, Options(layout=narrow, decimal=layout.decimal))
        return replace(data, X=X, layout=narrow, blank_rows=blank_rows)
    is_kept = [column.name not in names for column in layout.columns]
    features = np.repeat(is_kept, [column.width for column in layout.columns])
    return replace(data, X=np.compress(features, data.X, axis=1), layout=narrow)


def named_in(items: Collection[str], layout: Layout) -> set[str]:
    """The layout's columns that an option such as `columns` lists."""
    names = [column.name for column in layout.columns]
    places = (match_column(name, names) for name in split_lists(list(items), names))
    return {names[place] for place in places if place is not None}


def suit_metric(data: Data, metric: str) -> Data:
    """Any metric but "auto" takes the columns as given, so it cannot mix kinds that nobody chose.

    Numbers stay, or else sentences, categories or dates, whichever come first. The data's `caution`
    tells of the others.
    """
    layout, table, options = data.layout, data.table, data.options
    if metric == "auto" or layout is None or table is None or options.known:
        return data
    chosen = named_in([*options.columns, *options.categories], layout)
    kinds = {
        column.name: "number" if column.kind == "list" else column.kind
        for column in layout.columns
        if column.name not in chosen
    }
    present = [kind for kind in ("number", "text", "category", "date") if kind in kinds.values()]
    if left_out := [name for name, kind in kinds.items() if kind != present[0]]:
        caution = (
            f"{table.title}: the metric {metric!r} takes columns as given, and cannot weigh "
            f"{listed(left_out)} against the others, so it leaves them out"
            f"\nhelp: choose the columns with {table.spell('columns', ['...'])}, or use "
            "ConstrainedClustering (--method default) with the metric 'auto'"
        )
        data = replace(without_columns(data, left_out), caution=caution)
    if metric in _EXACT_METRICS and options.missing == "auto":
        assert data.layout is not None
        data = replace(data, layout=_without_fills(data.layout, table, metric))
    return data


def _without_fills(layout: Layout, table: Table, metric: str) -> Layout:
    for column in layout.columns:
        if column.n_empty:
            raise DclkError(
                f"{table.title}: column {column.name!r} has "
                f"{counted(column.n_empty, 'empty cell')}, and the metric {metric!r} needs each"
                f"\nhelp: fill them in, or delete their rows; {table.spell('missing', 'error')} "
                "shows the first"
            )
    columns = (replace(each, fill=None, typical=None, spread=None) for each in layout.columns)
    return replace(layout, columns=tuple(columns))
