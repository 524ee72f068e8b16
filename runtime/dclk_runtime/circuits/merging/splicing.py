"""Puts new statements in the place of some of a table's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dclk_runtime.circuits.formula import Formula, In, Together, Whole, count_slots
from dclk_runtime.circuits.merging.renumbering import Build
from dclk_runtime.circuits.shapes import Form, Program, Shape, SubsetSum, whole_form
from dclk_runtime.circuits.statement_table import TableT
from dclk_runtime.circuits.value_numbers import FIRST_INPUT, ONE
from dclk_runtime.ragged import ranges, starts_of
from dclk_runtime.strings import Strings


@dataclass(frozen=True, eq=False)
class Addition:
    """Statements of one shape. They follow their parent, and have its file, line and weight."""

    parent: int
    formula: Formula
    rows: ArrayLike  # (statements, slots)
    name: str = ""
    text: str = ""
    confidence: float = 1.0


def splice(
    table: TableT, dropped: ArrayLike, additions: Sequence[Addition], build: Build
) -> TableT:
    """Without the `dropped` statements and any joint scores, and with the additions."""
    kept = np.setdiff1d(np.arange(len(table)), dropped)
    old = table.take(kept)
    blocks = [np.asarray(each.rows, np.int32) for each in additions]
    counts = list(map(len, blocks))
    number_of = {shape.formula: number for number, shape in enumerate(old.shapes)}
    shapes = list(old.shapes)
    for each, count in zip(additions, counts, strict=True):
        if count and number_of.setdefault(each.formula, len(shapes)) == len(shapes):
            shapes.append(build(each.formula))

    def column(earlier: NDArray[Any], added: list[float]) -> NDArray[Any]:
        return np.concatenate([earlier, np.array(added, earlier.dtype).repeat(counts)])

    def strings(earlier: Strings, added: list[str]) -> Strings:
        repeats = np.arange(len(added)).repeat(counts)
        return Strings.join([earlier, Strings.pack(added).take(repeats)]).take(order)

    parents = column(kept, [each.parent for each in additions])
    order = np.argsort(parents, kind="stable")
    parents = parents[order]
    shape_of = column(old.shape_of, [number_of.get(each.formula, 0) for each in additions])
    widths = np.array([shape.n_slots for shape in shapes], np.int64)[shape_of]
    rows = np.concatenate([old.rows, *(block.ravel() for block in blocks)])
    return replace(
        old,
        shapes=tuple(shapes),
        shape_of=shape_of[order],
        rows=rows[ranges(starts_of(widths)[order], widths[order])],
        weights=table.weights[parents],
        confidences=column(old.confidences, [each.confidence for each in additions])[order],
        lines=table.lines[parents],
        names=strings(old.names, [each.name for each in additions]),
        texts=strings(old.texts, [each.text for each in additions]),
        origins=tuple((file, int(parents.searchsorted(first))) for file, first in table.origins),
    )


def plain_shape(formula: Formula, k: int) -> Shape | None:
    """The shape of a formula whose form needs no compiler."""
    n_slots = count_slots(formula)
    no_code = np.zeros((0, 3), np.int32)
    form: Form
    match formula:
        case Together((_,)):
            form = Program(0, no_code, ONE)
        case Together():
            form = SubsetSum(np.arange(k, dtype=np.int32)[:, None], np.ones(k))
        case In((_,), (cluster,)):
            form = Program(1, no_code, FIRST_INPUT + cluster)
        case In(_, clusters):
            form = SubsetSum(np.array([clusters], np.int32), np.ones(1))
        case _ if isinstance(formula, Whole):
            form = whole_form(formula, k)
        case _:
            return None
    return Shape(formula, n_slots, form)
