"""Takes columns out of a matrix that was made before its rules or its metric were known."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from dclk.core.layout import Layout
from dclk.core.matrix import Matrix
from dclk.data.columns.assembly import to_matrix
from dclk.data.names import listed, match_column, split_lists
from dclk.data.options import Options
from dclk.data.tables import Table
from dclk_runtime.errors import DclkError, counted

_EXACT_METRICS = ("haversine", "precomputed")  # under which no similar row can stand in for a cell


def without_columns(
    X: Matrix, layout: Layout, table: Table | None, names: Collection[str]
) -> tuple[Matrix, Layout]:
    kept = tuple(column for column in layout.columns if column.name not in names)
    narrow = replace(layout, columns=kept)
    if table is not None and any(column.typical and column.n_empty for column in kept):
        # The columns that go have had a say in the filled cells.
        return to_matrix(table, Options(layout=narrow, decimal=layout.decimal))[:2]
    is_kept = [column.name not in names for column in layout.columns]
    features = np.repeat(is_kept, [column.width for column in layout.columns])
    return np.compress(features, X, axis=1), narrow


def named_in(items: Collection[str], layout: Layout) -> set[str]:
    """The layout's columns that an option such as `columns` lists."""
    names = [column.name for column in layout.columns]
    places = (match_column(name, names) for name in split_lists(list(items), names))
    return {names[place] for place in places if place is not None}


def suit_metric(
    X: Matrix, layout: Layout, table: Table, options: Options, metric: str
) -> tuple[Matrix, Layout, str]:
    """Any metric but "auto" takes the columns as given, so it cannot mix kinds that nobody chose.

    Numbers stay, or else sentences, categories or dates, whichever come first. The text is a
    warning about the others, and may be empty.
    """
    chosen = named_in([*options.columns, *options.categories], layout)
    kinds = {
        column.name: "number" if column.kind == "list" else column.kind
        for column in layout.columns
        if column.name not in chosen
    }
    present = [kind for kind in ("number", "text", "category", "date") if kind in kinds.values()]
    caution = ""
    if left_out := [name for name, kind in kinds.items() if kind != present[0]]:
        caution = (
            f"{table.title}: the metric {metric!r} takes columns as given, and cannot weigh "
            f"{listed(left_out)} against the others, so it leaves them out"
            f"\nhelp: choose the columns with {table.spell('columns', ['...'])}, or use "
            "ConstrainedClustering (--method default) with the metric 'auto'"
        )
        X, layout = without_columns(X, layout, table, left_out)
    if metric in _EXACT_METRICS and options.missing == "auto":
        layout = _without_fills(layout, table, metric)
    return X, layout, caution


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
