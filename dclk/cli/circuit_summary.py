"""Circuits described in text and as plain data, for the commands' summaries."""

from dataclasses import asdict
from typing import Any

import numpy as np

from dclk.cli.output import table
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.formula import In, Together, render
from dclk_runtime.circuits.plans import Plans
from dclk_runtime.circuits.shapes import Separation, Shape, SubsetSum, Tally, WeightedTally
from dclk_runtime.circuits.summaries.wording import cluster_namer, cut, notes, rounding_unit
from dclk_runtime.errors import counted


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


def overview(circuits: Circuits, most: int | None = None) -> str:
    """The headline, then one row for each shape, the costliest first, and then the total."""
    if not len(circuits):
        return "\n".join([headline(circuits), *notes(circuits, most)])
    shapes = _shapes(circuits)
    rows = [
        (
            *(shape["statements"], shape["first_line"] or "-"),
            *("-" if shape["sdd_size"] is None else shape["sdd_size"], shape["steps"]),
            shape["form"],
            cut(shape["formula"], 100),
        )
        for shape in shapes[:most]
    ]
    header = "statements", "first line", "SDD size", "steps", "form", "shape"
    lines = [headline(circuits), table(header, rows)]
    if hidden := len(shapes) - len(rows):
        lines.append(f"and {counted(hidden, 'more shape')}; `dclkc inspect` lists them all")
    lines += notes(circuits, most)
    if circuits.joint is not None:
        lines.append(str(circuits.joint))
    lines.append(f"one pass over all statements takes {counted(_steps(circuits), 'step')}")
    return "\n".join(lines)


def circuit_facts(circuits: Circuits) -> dict[str, Any]:
    joint = None
    if (groups := circuits.joint) is not None:
        joint = {
            "groups": len(groups),
            "statements": int(groups.sizes.sum()),
            "too_wide": groups.too_wide,
            "contradictory": groups.contradictory,
        }
    return {
        "statements": len(circuits),
        "soft": int((circuits.confidences < 1).sum()),
        "clusters": circuits.n_clusters,
        "points": circuits.n_points,
        "has_ids": circuits.ids is not None,
        "cluster_names": {each.name: each.number for each in circuits.cluster_names},
        "rule_columns": [use._asdict() for use in circuits.columns],
        "steps": _steps(circuits),
        "joint": joint,
        "shapes": _shapes(circuits),
    }


def statement_facts(circuits: Circuits, index: int) -> dict[str, Any]:
    return {"statement": index % len(circuits), **asdict(circuits.statement(index))}


def _shapes(circuits: Circuits) -> list[dict[str, Any]]:
    uses = np.unique(circuits.shape_of, return_index=True, return_counts=True)
    cluster_name = cluster_namer(circuits)
    found: list[dict[str, Any]] = [
        {
            "shape": int(number),
            "formula": render(
                (shape := circuits.shapes[number]).formula, cluster_name=cluster_name
            ),
            "statements": int(count),
            "first_line": int(circuits.lines[first]),
            **form_facts(shape),
        }
        for number, first, count in zip(*uses, strict=True)
    ]
    return sorted(found, key=lambda shape: -shape["statements"] * shape["steps"])


def _steps(circuits: Circuits) -> int:
    joint = circuits.joint
    alone = circuits.shape_of if joint is None else circuits.shape_of[joint.group_of < 0]
    counts = np.bincount(alone, minlength=len(circuits.shapes)).tolist()
    total = sum(count * shape.cost for count, shape in zip(counts, circuits.shapes, strict=True))
    return int(total + (0 if joint is None else joint.plans.costs.sum()))


def form_facts(shape: Shape) -> dict[str, Any]:
    size = int(shape.sdd_size) if shape.order else None
    return {
        "form": _form(shape),
        "sdd_size": size,
        "steps": int(shape.cost),
        "unit": rounding_unit(shape),
    }


def _form(shape: Shape) -> str:
    if isinstance(shape.form, SubsetSum):
        return f"closed form, {counted(len(shape.form.coefficients), 'term')}"
    if isinstance(shape.form, Plans):
        return "dynamic program"
    if isinstance(shape.form, Tally):
        return "Poisson-binomial"
    if isinstance(shape.form, WeightedTally):
        return "weighted sum" if shape.form.unit is None else "weighted sum, rounded"
    if isinstance(shape.form, Separation):
        return "closed form, by set"
    if shape.order:
        return f"SDD, {shape.order}"
    if not shape.form.n_slots:
        return "constant"
    return "closed form" if isinstance(shape.formula, Together | In) else "dynamic program"
