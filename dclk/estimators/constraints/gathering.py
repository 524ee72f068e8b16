"""Compiles or matches each of the constraints to the data, and combines them."""

import warnings
from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from dclk.core.classes import Classes
from dclk.data.names import listed, loose_spelling
from dclk.estimators.constraints.opening import (
    Constraints,
    Opened,
    Source,
    open_all,
    shared_clusters,
    title_of,
    wants_joint,
)
from dclk.estimators.constraints.row_numbers import (
    FOLDS,
    Index,
    refuse_ambiguous_numbers,
    refuse_ambiguous_rows,
    refuse_ambiguous_source,
)
from dclk_runtime.circuits.by_row import CircuitsByRow
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.errors import DclkError, DclkWarning, counted
from dclk_runtime.ids import check_numbers, index_ids

if TYPE_CHECKING:
    import pyarrow as pa


def gather(
    constraints: Constraints | None,
    must_link: ArrayLike | None,
    cannot_link: ArrayLike | None,
    ids: Iterable[object] | None,
    n_rows: int,
    n_clusters: int | None,
    default_clusters: int | None = None,
    index: Index | None = None,
    classes: Classes | None = None,
    *,
    table: "pa.Table | None" = None,
    open_up_to: int | None = None,
    rename: Callable[[Circuits, Opened], Circuits] | None = None,
) -> Circuits | None:
    """The circuits for data of `n_rows` rows: `constraints` in order, the pairs, the classes.

    `default_clusters` counts if nothing else names a number. `index` holds the labels of a
    DataFrame's rows, and `table` is from `tables.table_for`. The compiler is imported only if it is
    needed. With `open_up_to`, the most that k may be, it gives an outline, which must be rebuilt
    for a k before it scores anything. `rename` gives the names of each part other numbers.
    """
    outline = open_up_to is not None
    names = None if ids is None else list(index_ids(ids))
    if names is not None and len(names) != n_rows:
        raise DclkError(f"the data has {counted(n_rows, 'row')} but {counted(len(names), 'id')}")
    given = open_all(constraints)
    k = (shared_clusters(given) or default_clusters) if n_clusters is None else n_clusters
    parts = [
        _compile_for_data(each, names, n_rows, k, index, table, outline)
        if isinstance(each, Source)
        else _match_to_data(each, names, n_rows, k, index)
        for each in given
    ]
    _warn_of_near_names(
        [*(part.named_clusters for part in parts), classes.names if classes else ()]
    )
    if rename is not None:
        parts = list(map(rename, parts, given))
    if must_link is not None or cannot_link is not None:
        parts.append(_pairs(must_link, cannot_link, names, n_rows, k, index))
    if classes:
        from dclk.estimators.partial_labels import compile_classes

        assert k is not None
        parts.append(compile_classes(classes, k, names, parts))
    joint = wants_joint(given) and not outline
    if len(parts) < 2 and not joint:
        return parts[0] if parts else None
    from dclk_compiler.combining import combine, combine_outlines

    if open_up_to is not None:
        return combine_outlines(parts, open_up_to)
    return combine(*parts, joint=joint or None)


def _warn_of_near_names(declared: list[Collection[str]]) -> None:
    """Each file declares its own names, so a slip in one would quietly make another cluster."""
    earlier: dict[str, list[str]] = {}
    for names in declared:
        stems = {name: loose_spelling(name).removesuffix("s") for name in names}
        for name, stem in stems.items():
            if name not in (alike := earlier.get(stem, [name])) and alike[0] not in stems:
                warnings.warn(
                    f"the names {listed(alike[:1])} and {listed([name])} are read as different "
                    "clusters\nhelp: if they are one, spell them alike",
                    DclkWarning,
                    stacklevel=2,
                )
        for name, stem in stems.items():
            earlier.setdefault(stem, []).append(name)


def _match_to_data(
    given: Circuits | CircuitsByRow[Circuits],
    ids: list[str] | None,
    n_rows: int,
    k: int | None,
    index: Index | None,
) -> Circuits:
    circuits = given if isinstance(given, Circuits) else given.whole
    title = title_of(circuits)
    if k != circuits.n_clusters:
        raise DclkError(
            f"{k} clusters were asked for, but {title} were compiled for "
            f"{circuits.n_clusters}\nhelp: compile them again, or give the `.dclk` source"
        )
    if isinstance(given, CircuitsByRow):
        return _within(given, ids, n_rows)
    if ids is not None and circuits.ids is not None:
        return circuits.match_ids(ids)
    if index is not None and not circuits.columns:  # those were compiled for a table's positions
        refuse_ambiguous_rows(circuits, index, title, declared=circuits.n_points == n_rows)
    try:
        circuits.check_rows(n_rows, "the data")
    except DclkError as error:
        error.add_note(f"help: {FOLDS}")  # a traceback shows it, and `dclkc` does not
        raise
    if ids is not None and not circuits.columns:
        check_numbers(circuits.rows, title, index_ids(ids))
    elif ids is None and circuits.ids is not None and len(circuits):
        warnings.warn(
            f"the data has no ids, so its rows are taken to be in the order of those of {title}, "
            f"which start with {circuits.ids[0]!r}"
            "\nhelp: to match them by id, give the rows' ids with --ids, or with ids= in Python",
            DclkWarning,
            stacklevel=2,
        )
    return circuits


def _compile_for_data(
    source: Source,
    ids: list[str] | None,
    n_rows: int,
    k: int | None,
    index: Index | None,
    table: "pa.Table | None",
    outline: bool,
) -> Circuits:
    from dclk_compiler.pipeline import compile_source

    check = None
    if index is not None:
        declared = "points" in source.headers
        check = partial(refuse_ambiguous_source, index=index, title=source.file, declared=declared)
    return compile_source(
        *(source.text, source.file, k, n_rows, ids),
        data=table if source.columns else None,
        exact_points=True,
        outline=outline,
        check_written=check,
    )


def _within(by_row: CircuitsByRow[Circuits], ids: list[str] | None, n_rows: int) -> Circuits:
    """The statements of a fold. Where both sides have ids, those say which rows it holds."""
    whole = by_row.whole
    if len(by_row) != n_rows:
        raise DclkError(
            f"the data has {counted(n_rows, 'row')}, but by_row() has {len(by_row):,}"
            "\nhelp: cut both alike, as scikit-learn does unless by_row() is inside a list"
        )
    if ids is not None and whole.ids is not None:
        row_of = index_ids(whole.ids)
        if unknown := [name for name in ids if name not in row_of]:
            raise DclkError(f"the data has the id {unknown[0]!r}, which {title_of(whole)} lack")
        by_row = whole.by_row()[np.array([row_of[name] for name in ids])]
    on_all = np.flatnonzero(np.diff(whole.offsets) == by_row.n_rows).tolist()
    if on_all and len(np.unique(by_row.rows)) < by_row.n_rows:
        warnings.warn(
            f"these are about all {by_row.n_rows:,} rows, so they are left out of a fit on "
            f"{n_rows:,}:\n{whole.describe(on_all, most=5)}",
            DclkWarning,
            stacklevel=2,
        )
    if whole.joint is None:
        return by_row.within()
    from dclk_compiler.joint import with_joint

    return with_joint(by_row.within())


def _pairs(
    must_link: ArrayLike | None,
    cannot_link: ArrayLike | None,
    ids: list[str] | None,
    n_rows: int,
    k: int | None,
    index: Index | None,
) -> Circuits:
    from dclk_compiler.pairs import from_pairs
    from dclk_compiler.point_arrays import as_array

    if k is None:
        raise DclkError("must_link= and cannot_link= need n_clusters")
    given = {"must_link": must_link, "cannot_link": cannot_link}
    pairs = {name: as_array(each, name, 2) for name, each in given.items()}
    for name, points in pairs.items():
        if index is not None and points.dtype.kind in "iuf":
            refuse_ambiguous_numbers(points.ravel(), index, name)
    return from_pairs(pairs["must_link"], pairs["cannot_link"], k, n_points=n_rows, ids=ids)
