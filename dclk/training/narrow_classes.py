"""Takes the wide statements of partial labels apart, into those on a few rows that train best.

The estimators hold statements out to choose their settings, and a wide one trains weakly. In a
conflict, a wrong row can then give way alone.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from dclk_compiler.combining import shape_builder
from dclk_compiler.joint import with_joint
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.formula import ApartSets, In, Size, Together
from dclk_runtime.circuits.merging.class_links import link_classes
from dclk_runtime.circuits.merging.classes import loose_classes, pinned_to, pins, rows_of
from dclk_runtime.circuits.merging.splicing import Addition, splice

Flags = NDArray[np.bool_]
Ints = NDArray[np.int64]

_PINS = 3  # rows that tie a class's chain to its cluster, so that one odd row is outvoted
_DOUBTED = 0.6  # the confidence of what remains of labels in conflict, beside their pairs


@dataclass(frozen=True, eq=False)
class _Labelling:
    """Statements by which the rows of each class are together, and the classes are apart."""

    statements: list[int]  # those that the narrow ones replace
    classes: list[list[int]]  # each one's rows
    parents: list[int]  # a statement of each class, and then one for all of them
    pins: list[Addition]  # of single rows, where the classes have their clusters
    confidence: float = 1.0

    def links(self, confidence: float) -> list[Addition]:
        owners = [(parent, "") for parent in self.parents[:-1]]
        return link_classes(self.classes, owners, self.parents[-1], confidence)


def narrow_classes(circuits: Circuits) -> Circuits:
    """The statements to train on. Their hard ones hold just when those of `circuits` do."""
    hard = circuits.confidences == 1
    named_rows = _pin_names(circuits) & (np.diff(circuits.offsets) == 1)
    labellings = [
        *_pinned(circuits, hard),
        *_loose(circuits, hard),
        *_pinned(circuits, ~hard & named_rows),
    ]
    additions = [new for each in labellings for new in (*each.links(each.confidence), *each.pins)]
    return _replace(circuits, labellings, additions)


def partial_labels(circuits: Circuits) -> Flags:
    """The hard statements of `labels=`, and of files that hold nothing but named classes."""
    labels = _pin_names(circuits)
    for statements in loose_classes(circuits).values():
        labels[statements] = True
    if labels.any():
        for each in _loose(circuits, circuits.confidences == 1):
            labels[each.statements] |= labels[each.parents].any()
    widths = np.diff(circuits.offsets)
    with_rules = np.unique(circuits.origin_of[~labels & (widths > 2)])
    with_sets = np.unique(circuits.origin_of[labels & (widths > 1)])
    only_labels = np.isin(circuits.origin_of, np.setdiff1d(with_sets, with_rules))
    found: Flags = labels & only_labels & (circuits.confidences == 1)
    return found


def as_judgements(circuits: Circuits, labels: Flags) -> Circuits:
    """With these `partial_labels` as hard pairs. What pairs cannot say of them is soft."""
    labellings = []
    for origin in np.unique(circuits.origin_of[labels]):
        own = labels & (circuits.origin_of == origin)
        labellings += [*_pinned(circuits, own), *_loose(circuits, own)]
    additions = [
        replace(new, confidence=_DOUBTED if isinstance(new.formula, In | Size) else 1.0)
        for each in labellings
        for new in (*each.links(_DOUBTED), *each.pins)
    ]
    return _replace(circuits.with_own_places(), labellings, additions)


def _replace(circuits: Circuits, labellings: list[_Labelling], new: list[Addition]) -> Circuits:
    if not labellings:
        return circuits
    dropped = [statement for each in labellings for statement in each.statements]
    with shape_builder(circuits.n_clusters) as build:
        narrow = splice(circuits, dropped, new, build)
    return narrow if circuits.joint is None else with_joint(narrow)


def _pin_names(circuits: Circuits) -> Flags:
    """The statements that put their rows in one cluster that has a name."""
    flags = np.zeros(len(circuits), np.bool_)
    named = set(circuits.named_clusters.values())
    for cluster, statements in pins(circuits).items():
        flags[statements] = cluster in named
    return flags


def _pinned(circuits: Circuits, among: Flags) -> Iterator[_Labelling]:
    """Single rows that are put in numbered clusters are no labels."""
    pinned = {j: own[among[own]] for j, own in pins(circuits).items() if among[own].any()}
    if not pinned:
        return
    statements = np.concatenate(list(pinned.values()))
    is_wide = np.diff(circuits.offsets) > 1
    if not is_wide[statements].any() and pinned.keys().isdisjoint(circuits.named_clusters.values()):
        return
    # The rows that other statements name are the likeliest to be in dispute.
    mentions = np.bincount(circuits.rows)
    single_rows = []
    for cluster, own in pinned.items():
        for statement in own[is_wide[own]].tolist():
            rows = rows_of(circuits, np.array([statement]))
            chosen = rows[np.argsort(mentions[rows], kind="stable")[:_PINS]]
            single_rows.append(Addition(statement, In((0,), (cluster,)), chosen[:, None]))
    yield _Labelling(
        statements[is_wide[statements]].tolist(),
        [rows_of(circuits, own).tolist() for own in pinned.values()],
        [*(int(own[0]) for own in pinned.values()), int(statements.max())],
        single_rows,
        float(circuits.confidences[statements].min()),
    )


def _loose(circuits: Circuits, among: Flags) -> Iterator[_Labelling]:
    """Each `Apart` of sets that are all kept together, and each class that has no other."""
    sets_apart = {
        number: shape.formula
        for number, shape in enumerate(circuits.shapes)
        if isinstance(shape.formula, ApartSets)
    }
    alone = {int(own[0]) for own in loose_classes(circuits).values() if among[own[0]]}
    keepers = _keepers(circuits, among, {n for each in sets_apart.values() for n in each.sizes})
    for apart in np.flatnonzero(among & np.isin(circuits.shape_of, list(sets_apart))).tolist():
        rows = circuits.statement(apart).points
        sets = sets_apart[circuits.shape_of[apart]].sets
        classes = [list(rows[slots.start : slots.stop]) for slots in sets]
        if all(len(own) == 1 or frozenset(own) in keepers for own in classes):
            parents = [*(keepers.get(frozenset(own), apart) for own in classes), apart]
            alone -= set(parents)
            replaced = [each for each in parents if not _is_pin(circuits, each)]
            yield _Labelling(replaced, classes, parents, [])
    for statement in sorted(alone):
        if len(rows := circuits.statement(statement).points) > 2:
            yield _Labelling([statement], [list(rows)], [statement, statement], [])


def _keepers(circuits: Circuits, among: Flags, sizes: set[int]) -> dict[frozenset[int], int]:
    """For each set of one of these sizes, a statement that keeps just its rows in one cluster."""
    keeps = [
        shape.n_slots in sizes
        and (isinstance(shape.formula, Together) or pinned_to(shape.formula) is not None)
        for shape in circuits.shapes
    ]
    chosen = np.flatnonzero(among & np.array(keeps, np.bool_)[circuits.shape_of])
    return {
        frozenset(rows): statement
        for _, statements, table in circuits.tables(chosen)
        for statement, rows in zip(statements.tolist(), table.tolist(), strict=True)
    }


def _is_pin(circuits: Circuits, statement: int) -> bool:
    return isinstance(circuits.shapes[circuits.shape_of[statement]].formula, In)
