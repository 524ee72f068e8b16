"""Takes the data and the ids from whatever an estimator is given."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dclk.core.layout import Layout
from dclk.core.matrix import Matrix
from dclk.core.rule_column import RuleColumn
from dclk.data.columns.assembly import to_matrix
from dclk.data.columns.kinds import place_rule_columns
from dclk.data.for_rules.narrowing import suit_metric
from dclk.data.for_rules.withholding import withhold
from dclk.data.formats.columnar import Frame, as_frame, from_frame, is_bare, is_frame
from dclk.data.id_columns import find_id_column, refuse_other_ids
from dclk.data.names import find_columns, tidy
from dclk.data.options import Options
from dclk.data.reading import Data, Origin, from_table, integer_index, read_with
from dclk_runtime.errors import DclkError
from dclk_runtime.ids import index_ids

_AS_BEFORE = (
    "\nhelp: read it as the training data was, with dclk.read_data(..., layout=model.layout_)"
)


def unpack(
    X: object,
    ids: Iterable[object] | None,
    layout: Layout | None,
    known_ids: Sequence[str] | None = None,
    rules: Sequence[RuleColumn] = (),
    *,
    metric: str = "auto",
    verbose: bool | None = None,
) -> Data:
    """`layout` is that of an earlier fit, which X must follow. `ids` may name a frame's column.

    Without `ids`, a column that holds the `known_ids` names the rows. Without a layout, the
    `rules` and the `metric` keep some columns from being features.
    """
    if ids is not None:
        known_ids = None
    X = as_frame(X)
    options = Options(layout=layout, rule_columns=rules, verbose=verbose, ids_given=ids is not None)
    if isinstance(X, str | os.PathLike):
        options = replace(options, id_column=ids if isinstance(ids, str) else None)
        given = read_with(X, options, known_ids=known_ids, needs_ids=False)
    elif is_frame(X):
        given = replace(_from_frame(X, ids, options, known_ids), index=integer_index(X))
    else:
        given = X if isinstance(X, Data) else Data(X)
        if rules and not (layout and layout.columns):
            given = withhold(given, rules)
    if known_ids and given.ids is None:
        given = _with_known_ids(given, known_ids)
    if layout and layout.columns and given.layout and given.layout.columns:
        given = replace(given, X=_align(given, given.layout, options))
    else:
        given = suit_metric(given, metric)
    named = isinstance(ids, str) and given.layout and tidy(ids) == given.layout.id_column
    found = given.ids if ids is None or named else list(index_ids(ids))
    return replace(given, ids=found, layout=layout or given.layout, left_out=None)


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


def _with_known_ids(data: Data, known_ids: Sequence[str]) -> Data:
    """Data that has been read without ids, with those among its index or its other columns."""
    if data.index is not None and set(labels := list(map(str, data.index))) == set(known_ids):
        return replace(data, ids=labels)
    if (table := data.left_out) is None or data.layout is None:
        return data
    if (place := find_id_column(table, known_ids)) is None:
        refuse_other_ids(table, known_ids)
        return data
    layout = replace(data.layout, id_column=table.names[place])
    return replace(data, ids=table.ids(place), layout=layout)


def _from_frame(
    frame: Frame,
    ids: Iterable[object] | None,
    options: Options,
    known_ids: Sequence[str] | None,
) -> Data:
    if is_bare(frame) and not _goes_by_name(frame, ids, options.layout, options.rule_columns):
        numbers = list(frame.columns)
        index = frame.index
        if set(numbers) == set(range(len(numbers))) and numbers != sorted(numbers):
            raise DclkError(
                "the frame's columns are numbered out of order, so their order is not clear"
                "\nhelp: sort them with frame.sort_index(axis=1), or to take them as they stand, "
                "give frame.to_numpy()"
            )
        usable = index.inferred_type == "string" and index.is_unique and not index.hasnans
        return Data(frame, list(index) if usable else None, origin=Origin(frame, Options()))
    table = from_frame(frame)
    # ids=frame["sku"] says as much about that column as ids="sku" does.
    name = ids if isinstance(ids, str) else getattr(ids, "name", None)
    if not isinstance(ids, str) and name not in table.names:
        name = None
    return from_table(table, replace(options, id_column=name), known_ids, needs_ids=False)


def _goes_by_name(
    frame: Frame, ids: Iterable[object] | None, layout: Layout | None, rules: Sequence[RuleColumn]
) -> bool:
    """Whether the ids, the rules or the layout name columns of a frame that is a bare matrix."""
    names = [*map(str, frame.columns), str(frame.index.name)]
    if isinstance(ids, str) or place_rule_columns(rules, names):
        return True
    if not layout or not layout.columns or layout.unnamed:
        return False
    return {column.name for column in layout.columns} <= set(names)


def _align(data: Data, own: Layout, options: Options) -> Matrix:
    """The matrix that was read on its `own` terms, with the columns of the options' layout."""
    X = data.X
    if (wanted := options.known) is None or own.columns == wanted.columns:
        return X
    # Categories, words and the values for empty cells all depend on which rows were read.
    is_filled = data.options.missing == "auto" and any(column.n_empty for column in own.columns)
    if data.table and (is_filled or not all(map(_has_only_numbers, (own, wanted)))):
        return to_matrix(data.table, replace(options, decimal=own.decimal))[0]
    if own.features == wanted.features or ((own.unnamed or wanted.unnamed) and _alike(own, wanted)):
        return X
    try:
        places = find_columns(wanted.features, own.features, "the data")
    except DclkError as error:
        raise DclkError(f"{error}{_AS_BEFORE}") from None
    return np.take(X, places, axis=1)


def _has_only_numbers(layout: Layout) -> bool:
    return all(column.kind in ("number", "list") for column in layout.columns)


def _alike(own: Layout, wanted: Layout) -> bool:
    kinds = ([(c.length, c.categories) for c in layout.columns] for layout in (own, wanted))
    return next(kinds) == next(kinds)
