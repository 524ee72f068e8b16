"""Circuits described in text, for `compile` and `inspect`."""

import numpy as np

from dclk.cli.output import table
from dclk_runtime.circuits import Circuits
from dclk_runtime.errors import counted
from dclk_runtime.formula import render
from dclk_runtime.plans import Plans
from dclk_runtime.shapes import Shape, SubsetSum, Tally


def headline(circuits: Circuits) -> str:
    parts = [
        f"{counted(len(circuits), 'statement')} in {counted(len(circuits.shapes), 'shape')}",
        counted(circuits.n_clusters, "cluster"),
    ]
    if circuits.n_points is not None:
        parts.append(counted(circuits.n_points, "point") + (" with ids" if circuits.ids else ""))
    if soft := int((circuits.confidences < 1).sum()):
        parts.append(f"{soft:,} soft")
    return ", ".join(parts)


def shape_table(circuits: Circuits, most: int | None = None) -> str:
    """One row for each shape, the costliest first, and then the total."""
    counts = np.bincount(circuits.shape_of, minlength=len(circuits.shapes)).tolist()
    costs = [count * shape.cost for count, shape in zip(counts, circuits.shapes, strict=True)]
    first_uses = dict(zip(*np.unique(circuits.shape_of, return_index=True), strict=True))
    rows = []
    for number in sorted(first_uses, key=lambda number: -costs[number])[:most]:
        shape = circuits.shapes[number]
        formula = render(shape.formula)
        rows.append(
            (
                *(counts[number], int(circuits.lines[first_uses[number]]) or "-"),
                *(shape.sdd_size if shape.order else "-", shape.cost, form_of(shape)),
                formula if len(formula) <= 100 else formula[:97] + "...",
            )
        )
    lines = [table(("statements", "first line", "SDD size", "steps", "form", "shape"), rows)]
    if hidden := len(first_uses) - len(rows):
        lines.append(f"and {counted(hidden, 'more shape')}; `dclkc inspect` lists them all")
    total = sum(costs)
    if (joint := circuits.joint) is not None:
        lines.append(str(joint))
        alone = np.bincount(circuits.shape_of[joint.group_of < 0], minlength=len(counts)).tolist()
        total = sum(count * shape.cost for count, shape in zip(alone, circuits.shapes, strict=True))
        total += int(joint.plans.costs.sum())
    lines.append(f"one pass over all statements takes {counted(total, 'step')}")
    return "\n".join(lines)


def form_of(shape: Shape) -> str:
    if isinstance(shape.form, SubsetSum):
        return f"closed form, {counted(len(shape.form.coefficients), 'term')}"
    if isinstance(shape.form, Plans):
        return "dynamic program"
    if isinstance(shape.form, Tally):
        return "Poisson-binomial"
    return f"SDD, {shape.order}" if shape.order else "constant"
