"""Takes the data and the ids from whatever an estimator is given."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dclk.data.columnar import from_frame, is_bare, is_frame
from dclk.data.layout import Layout
from dclk.data.names import find_columns, tidy
from dclk.data.options import Options
from dclk.data.reading import Data, from_table
from dclk.data.tables import warn
from dclk_runtime.errors import DclkError
from dclk_runtime.ids import index_ids

_AS_BEFORE = (
    "\nhelp: read it as the training data was, with dclk.read_data(..., layout=model.layout_)"
)


def unpack(X: object, ids: Iterable[object] | None, layout: Layout | None) -> Data:
    """`layout` is that of an earlier fit, which X must follow. `ids` may name a frame's column."""
    if isinstance(X, str | os.PathLike):
        raise DclkError(f"X is a path; read it first, with dclk.read_data({os.fspath(X)!r})")
    given = _from_frame(X, ids, layout) if is_frame(X) else X if isinstance(X, Data) else Data(X)
    if layout and layout.columns and given.layout and given.layout.columns:
        given = replace(given, X=_aligned(given.X, given.layout, layout))
    named = isinstance(ids, str) and given.layout and tidy(ids) == given.layout.id_column
    found = given.ids if ids is None or named else list(index_ids(ids))
    return Data(given.X, found, layout or given.layout)


def places_by_id(column: Any, ids: Sequence[str], id_column: str | None = None) -> list[int] | None:
    """Each id's place in a pandas Series, or -1. None unless its index holds ids."""
    if not hasattr(column, "iloc"):
        return None
    index = column.index
    if index.inferred_type != "string" and (id_column is None or index.name != id_column):
        return None
    if set(ids).isdisjoint(map(str, index)):
        return None
    place_of = index_ids(index)
    return [place_of.get(name, -1) for name in ids]


def _from_frame(frame: Any, ids: Iterable[object] | None, layout: Layout | None) -> Data:
    if is_bare(frame) and not isinstance(ids, str) and not _names_all(frame, layout):
        numbers, index = list(frame.columns), frame.index
        if set(numbers) == set(range(len(numbers))) and numbers != sorted(numbers):
            warn(
                "the frame's columns are numbered out of order, and are taken as they stand"
                "\nhelp: sort them with frame.sort_index(axis=1), or give them names"
            )
        usable = index.inferred_type == "string" and index.is_unique and not index.hasnans
        return Data(frame, list(index) if usable else None)
    table = from_frame(frame)
    # ids=frame["sku"] says as much about that column as ids="sku" does.
    name = ids if isinstance(ids, str) else getattr(ids, "name", None)
    if not isinstance(ids, str) and name not in table.names:
        name = None
    return from_table(table, Options(id_column=name, layout=layout), needs_ids=False)


def _names_all(frame: Any, layout: Layout | None) -> bool:
    """Whether the layout's columns are among the frame's, which are numbered."""
    if not layout or not layout.columns or layout.unnamed:
        return False
    return {column.name for column in layout.columns} <= set(map(str, frame.columns))


def _aligned(X: Any, own: Layout, wanted: Layout) -> Any:
    """X, which was read on its own terms, with the columns that the model was fitted on."""
    if own.features == wanted.features or ((own.unnamed or wanted.unnamed) and _alike(own, wanted)):
        return X
    try:
        places = find_columns(wanted.features, own.features, "the data")
    except DclkError as error:
        raise DclkError(f"{error}{_AS_BEFORE}") from None
    return np.take(X, places, axis=1)


def _alike(own: Layout, wanted: Layout) -> bool:
    kinds = ([(c.length, c.categories) for c in layout.columns] for layout in (own, wanted))
    return next(kinds) == next(kinds)
