"""Chooses how a shape is scored, and builds that form."""

from math import comb

import numpy as np

from dclk_compiler import limits
from dclk_compiler.closed_forms import closed_form
from dclk_compiler.isolation import SddWorker
from dclk_compiler.simplify import simplify
from dclk_compiler.worker import Exported
from dclk_runtime.errors import DclkError
from dclk_runtime.formula import Apart, Formula, In, Span, Together, atoms, count_slots
from dclk_runtime.layout import ONE, ZERO
from dclk_runtime.shapes import Program, Shape

# A whole statement that has a closed form keeps its SDD up to here, for the fused kernels' sake.
_SMALL_GROUP = 32
_SMALL_SDD = 20_000


def build_shape(formula: Formula, k: int, worker: SddWorker) -> Shape:
    """Raises `TooLarge` for a shape that is over a limit."""
    n_slots = count_slots(formula)
    simple = simplify(formula, k)
    if isinstance(simple, bool):
        return Shape(
            formula, n_slots, Program(0, np.zeros((0, 3), np.int32), ONE if simple else ZERO)
        )
    nodes = max(_estimated_nodes(atom, k) for atom in atoms(simple))
    hopeless = nodes > limits.MAX_SDD_ELEMENTS
    if n_slots > _SMALL_GROUP or nodes > _SMALL_SDD:
        try:
            if form := closed_form(simple, n_slots, k):
                return Shape(formula, n_slots, form)
        except limits.TooLarge:
            if hopeless or n_slots > _SMALL_GROUP:
                raise
    if hopeless:
        raise limits.TooLarge(
            f"one of its atoms alone passes the limit of {limits.MAX_SDD_ELEMENTS:,} SDD elements"
        )
    (slots, steps, root), order, sdd_size, _ = worker.compile(simple, k)
    code = np.array(steps, np.int32).reshape(-1, 3)
    return Shape(formula, n_slots, Program(slots, code, root), order, sdd_size)


def constant_value(shape: Shape) -> bool | None:
    """True if the shape always holds, False if it never does."""
    if isinstance(shape.form, Program) and shape.form.root in (ZERO, ONE):
        return shape.form.root == ONE
    return None


def export_sdd(shape: Shape, k: int) -> Exported:
    """The SDD behind a shape, built again from its formula. B_ij is variable i(k - 1) + j + 1."""
    simple = simplify(shape.formula, k)
    if isinstance(simple, bool) or not shape.order:
        reason = "it always holds" if isinstance(simple, bool) else "it is scored by a closed form"
        raise DclkError(f"this statement has no SDD: {reason}")
    try:
        with SddWorker() as worker:
            return worker.export(simple, k)
    except limits.TooLarge as error:
        raise DclkError(f"this statement is too large to export: {error}") from None


def _estimated_nodes(atom: Together | Apart | In | Span, k: int) -> int:
    """The rough size of one atom's SDD in its better order, to refuse the hopeless at once."""
    n = len(atom.slots)
    match atom:
        case In():
            return n * k
        case Together():
            return 2 * n * k
        case Apart():
            return (1 << min(n, 64)) * max(k - n, 1) * n // 2
        case Span(_, low, high):
            counted = low - 1 if high == min(n, k) else high
            by_cluster = (1 << min(n, 64)) * max(counted - 1, 1) * k * n // 2
            subsets = sum(comb(k, size) for size in range(1, min(counted, 24) + 1))
            return min(by_cluster, max(n - counted, 1) * subsets * k // 2)
