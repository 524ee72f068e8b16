"""Brings the rules and the labels of `dclkc check` into one order of rows."""

import argparse
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import dclk
from dclk.cli.source_options import Rows
from dclk.data.id_columns import find_id_column
from dclk.data.labels import Labels, in_order, read_labels, read_named_clusters
from dclk.data.tables import Table
from dclk.estimators.constraints import Source, known_ids, shared_clusters
from dclk_compiler.combining import as_named_by, with_loose_classes
from dclk_compiler.pipeline import compile_source
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.formula import atoms
from dclk_runtime.errors import DclkError, DclkWarning


def match_rules(
    given: list[Circuits | Source], rows: Rows, options: argparse.Namespace
) -> tuple[Circuits, NDArray[np.float64] | None]:
    """All the statements, and each row's cluster if there is --labels."""
    k = shared_clusters(given) if options.clusters is None else options.clusters
    ids = rows.ids
    labels = _read_labels(given, ids, options)
    if labels is not None and labels.ids is not None and ids is None and rows.table is not None:
        ids = _ids_like(labels.ids, rows.table, options.labels)
    if labels is not None and labels.ids is not None and ids is not None:
        labels = in_order(labels, ids, options.labels)
    listed = labels.ids if labels else None
    counts_rows = (
        labels is not None and options.points is None and ids is None and rows.table is None
    )
    n = len(labels.clusters) if labels and counts_rows else options.points

    def fitted(rules: Circuits | Source, order: list[str] | None) -> Circuits:
        if isinstance(rules, Source):
            return compile_source(
                rules.text, rules.file, k, n, order, data=rows.typed, exact_points=counts_rows
            )
        if order and rules.ids is not None:
            return rules.match_ids(order)
        if rows.table is not None:
            rules.check_rows(len(rows.table), rows.table.title)
        return rules

    if listed is None:
        parts = [fitted(rules, ids) for rules in given]
    else:
        parts = [_by_id_alone(partial(fitted, rules), listed, options.labels) for rules in given]
    if labels is not None:
        parts = _with_names_of(labels, parts, given, options)
    circuits = dclk.combine(*parts) if len(parts) > 1 else parts[0]
    if labels is not None and labels.unused and circuits.ids is not None and ids is None:
        raise DclkError(
            f"the points have ids, but {options.labels} has no column that is clearly theirs"
            f"\nhelp: if {labels.unused[0]!r} holds the ids, give it as --id-column"
        )
    return circuits, labels.clusters if labels else None


def _with_names_of(
    labels: Labels,
    parts: list[Circuits],
    given: list[Circuits | Source],
    options: argparse.Namespace,
) -> list[Circuits]:
    """Each name stands for the cluster that bears it in the labels, or else for an empty one."""
    declared = [name for part in parts for name in part.named_clusters]
    k = parts[0].n_clusters
    if not declared or labels.clusters.max() >= k:
        return parts
    from dclk.estimators.cluster_names import match_names

    if not (numbers := match_names(read_named_clusters(options.labels, options.encoding))):
        # An import's numbers say nothing, and only its classes count.
        imported = [isinstance(each, Source) and each.is_import for each in given]
        return [with_loose_classes(p) if own else p for p, own in zip(parts, imported, strict=True)]
    fixed = {n.name: n.number for part in parts for n in part.cluster_names if n.is_fixed}
    absent = [name for name in dict.fromkeys(declared) if name not in numbers and name not in fixed]
    empty = np.setdiff1d(np.arange(k), [*np.unique(labels.clusters), *fixed.values()]).tolist()
    numbers |= zip(absent, empty, strict=False)
    return [as_named_by(part, numbers, str(options.labels)) for part in parts]


def _read_labels(
    given: Sequence[Circuits | Source], ids: list[str] | None, options: argparse.Namespace
) -> Labels | None:
    if not options.labels:
        return None
    known = ids or known_ids(given)
    labels = read_labels(options.labels, options.id_column, known, options.encoding)
    if options.id_column and ids is None and labels.ids is None:
        raise DclkError(f"{options.labels} has no column {options.id_column!r}")
    return labels


def _ids_like(listed: list[str], table: Table, path: Path) -> list[str]:
    """The data's column that holds the labels' ids."""
    if (place := find_id_column(table, listed)) is None:
        raise DclkError(
            f"{path} names its rows by id, from {listed[0][:40]!r} on, but no column of "
            f"{table.title} clearly holds those\nhelp: name it with --id-column, or give the "
            "data's ids in order with --ids FILE"
        )
    return table.ids(place)


def _by_id_alone(fitted: Callable[[list[str]], Circuits], ids: list[str], path: Path) -> Circuits:
    """A table of ids may have been sorted since, so its order does not say which row is which.

    What is named by row changes with the order of the ids, and what is named by id does not.
    """
    own = _attempt(fitted, ids)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DclkWarning)  # the first order gave them
        turned = _attempt(fitted, [*ids[1:], ids[0]])
    if isinstance(own, DclkError):
        if isinstance(turned, DclkError):
            raise own
    elif isinstance(turned, Circuits) and not _names_rows(own, turned, ids):
        return own
    raise DclkError(
        f"{path} names its rows by id, from {ids[0][:40]!r} on, but a statement names them by "
        "number\nhelp: say which row each id is: give the data with --ids TABLE --id-column NAME, "
        "or its ids in order with --ids FILE"
    )


def _attempt(fitted: Callable[[list[str]], Circuits], ids: list[str]) -> Circuits | DclkError:
    """`Apart("b", 2)` can never hold in the one order in which "b" is row 2."""
    try:
        return fitted(ids)
    except DclkError as error:
        return error


def _names_rows(own: Circuits, turned: Circuits, ids: list[str]) -> bool:
    """Whether the order matters. It does not to a statement about all rows alike."""
    if len(own.rows) != len(turned.rows):
        return True
    moved = np.ones(len(own.rows), bool)
    if own.ids is not None:
        moved = turned.match_ids(ids).rows != own.rows
    statements = np.searchsorted(own.offsets, np.flatnonzero(moved), side="right") - 1
    return any(
        len(set(atom.slots)) < len(ids)
        for shape in np.unique(own.shape_of[statements])
        for atom in atoms(own.shapes[shape].formula)
    )
