"""The classes of partial labels, as statements hold them.

A class is *pinned* by `In(rows, name)`, and its name has a number. That may leave no room for
other statements, so it can be made *loose*: its rows are `Together`, and `Apart` from the other
classes. Its name is then that of its statements, and goes to the cluster that holds its rows.
"""

import json
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np
from numpy.typing import NDArray

from dclk_runtime.circuits.formula import ApartSets, Formula, In, Together, clusters_named
from dclk_runtime.circuits.merging.class_links import link_classes
from dclk_runtime.circuits.merging.renumbering import Build
from dclk_runtime.circuits.merging.splicing import Addition, plain_shape, splice
from dclk_runtime.circuits.statement_table import StatementTable, TableT
from dclk_runtime.ragged import ranges

Ints = NDArray[np.int64]

_TITLE = "class: "  # no source can give a statement such a name
_CLASSES_SHOWN = 4


def pinned_to(formula: Formula) -> int | None:
    """The one cluster in which the formula puts all its points, if that is all that it says."""
    return formula.clusters[0] if isinstance(formula, In) and not formula.clusters[1:] else None


def pins(table: StatementTable) -> dict[int, Ints]:
    """For each cluster that has any, the statements that put their rows there."""
    targets = [pinned_to(shape.formula) for shape in table.shapes]
    clusters = np.array([-1 if j is None else j for j in targets], np.int64)[table.shape_of]
    statements = np.flatnonzero(clusters >= 0)
    statements = statements[np.argsort(clusters[statements], kind="stable")]
    present, firsts = np.unique(clusters[statements], return_index=True)
    return dict(zip(present.tolist(), np.split(statements, firsts)[1:], strict=True))


def rows_of(table: StatementTable, statements: Ints) -> NDArray[np.int32]:
    """Each once, in order of first appearance."""
    starts = table.offsets[statements]
    rows = table.rows[ranges(starts, table.offsets[statements + 1] - starts)]
    return rows[np.sort(np.unique(rows, return_index=True)[1])]


def loose_classes(table: StatementTable) -> dict[str, Ints]:
    """Each one's statements."""
    if _TITLE.encode() not in table.names.data.tobytes():
        return {}
    found: dict[str, list[int]] = {}
    for statement, title in enumerate(table.names):
        if title.startswith(_TITLE):
            found.setdefault(title.removeprefix(_TITLE), []).append(statement)
    return {name: np.array(statements) for name, statements in found.items()}


def pinned_classes(table: StatementTable) -> set[str]:
    """The names that could be made loose. There are none unless every name has rows of its own."""
    pinned = pins(table)
    if not table.cluster_names or any(each.number not in pinned for each in table.cluster_names):
        return set()
    rows = np.concatenate([rows_of(table, pinned[each.number]) for each in table.cluster_names])
    if len(np.unique(rows)) < len(rows):
        return set()
    others = [shape.formula for shape in table.shapes if pinned_to(shape.formula) is None]
    needed = {j for formula in others for clusters in clusters_named(formula) for j in clusters}
    return {n.name for n in table.cluster_names if not n.is_fixed and n.number not in needed}


def loosen(table: TableT, names: Collection[str], build: Build) -> TableT:
    """With these of its `pinned_classes` loose."""
    if not any(each.name in names for each in table.cluster_names):
        return table
    pinned = pins(table)
    classes = {each.name: pinned[each.number] for each in table.cluster_names}
    titles = {name: _TITLE + name for name in classes if name in names}
    hard = {name: own[table.confidences[own] == 1] for name, own in classes.items()}
    additions = _hard_statements(table, {n: own for n, own in hard.items() if len(own)}, titles)
    if (confidence := min(table.confidences[own].min() for own in classes.values())) < 1:
        # A wide soft statement is all or nothing, so it would not do.
        additions += link_classes(
            [rows_of(table, own).tolist() for own in classes.values()],
            [(int(own[0]), titles.get(name, "")) for name, own in classes.items()],
            max(int(own[-1]) for own in classes.values()),
            confidence,
        )
    dropped = np.concatenate([classes[name] for name in titles])
    numbered = tuple(each for each in table.cluster_names if each.name not in names)
    return replace(splice(table, dropped, additions, build), cluster_names=numbered)


def _hard_statements(
    table: StatementTable, classes: dict[str, Ints], titles: dict[str, str]
) -> list[Addition]:
    rows = {name: rows_of(table, own) for name, own in classes.items()}
    additions = [
        Addition(
            int(own[0]),
            Together(tuple(range(len(rows[name])))),
            rows[name][None],
            titles[name],
            "" if len(own) > 1 else table.texts[own[0]],
        )
        for name, own in classes.items()
        if name in titles
    ]
    if len(classes) > 1:
        shown = [f"class {quote(name)}" for name in list(classes)[:_CLASSES_SHOWN]]
        more = f", ... {len(classes) - len(shown):,} more" if len(shown) < len(classes) else ""
        additions.append(
            Addition(
                max(int(own[-1]) for own in classes.values()),
                ApartSets(tuple(map(len, rows.values()))),
                np.concatenate(list(rows.values()))[None],
                text=f"Apart({', '.join(shown)}{more})",
            )
        )
    return additions


def cut_classes(table: TableT, present: NDArray[np.bool_]) -> TableT:
    """With the hard statements of classes on just the rows that are `present`."""
    loose = loose_classes(table)
    pinned = pins(table) if table.cluster_names else {}
    own = [*loose.values(), *(pinned.get(each.number, ()) for each in table.cluster_names)]
    if loose:
        apart = [n for n, shape in enumerate(table.shapes) if isinstance(shape.formula, ApartSets)]
        own.append(np.flatnonzero(np.isin(table.shape_of, apart)))
    wide = (np.diff(table.offsets) > 1) & (table.confidences == 1)
    cuts = [
        _cut(table, int(statement), present)
        for each in own
        for statement in each
        if wide[statement]
    ]
    if not (additions := [cut for cut in cuts if cut is not None]):
        return table
    build = cast(Build, partial(plain_shape, k=table.n_clusters))
    return splice(table, [each.parent for each in additions], additions, build)


def _cut(table: StatementTable, index: int, present: NDArray[np.bool_]) -> Addition | None:
    """None if it loses no row, or too many to say anything."""
    statement = table.statement(index)
    rows = np.array(statement.points)
    kept = present[rows]
    formula = table.shapes[statement.shape].formula
    if isinstance(formula, ApartSets):
        sizes = [int(kept[slots.start : slots.stop].sum()) for slots in formula.sets]
        if np.count_nonzero(sizes) < 2:
            return None
        formula = ApartSets(tuple(filter(None, sizes)))
    else:
        assert isinstance(formula, In | Together)
        formula = replace(formula, slots=tuple(range(kept.sum())))
    if kept.all() or not kept.any():
        return None
    return Addition(index, formula, rows[kept][None], statement.name, statement.text)


def quote(name: str) -> str:
    """As the language writes it."""
    return json.dumps(name, ensure_ascii=False)
