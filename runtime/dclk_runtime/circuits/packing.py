"""What a `.dclkc` file holds of some statements. `unpacking` is the way back."""

import json
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from dclk_runtime.circuits.formula import Sum, to_json
from dclk_runtime.circuits.plans import Plans
from dclk_runtime.circuits.shapes import Program, Shape, SubsetSum
from dclk_runtime.circuits.statement_table import StatementTable
from dclk_runtime.container import Header, Tensors

KIND = "circuit"
VERSION = 3

COLUMNS = {
    "shape_of": np.int32,
    "weights": np.float64,
    "confidences": np.float64,
    "lines": np.int32,
}


def pack(circuits: StatementTable) -> tuple[Header, Tensors]:
    """What a container holds of these circuits, in format `VERSION`."""
    programs = [shape.form for shape in circuits.shapes if isinstance(shape.form, Program)]
    sums = [shape.form for shape in circuits.shapes if isinstance(shape.form, SubsetSum)]
    plans = [shape.form for shape in circuits.shapes if isinstance(shape.form, Plans)]
    values = [s.formula.values for s in circuits.shapes if isinstance(s.formula, Sum)]
    shapes = json.dumps(list(map(_describe, circuits.shapes)), sort_keys=True).encode()
    tensors = {
        "shapes": np.frombuffer(shapes, np.uint8),
        "code": _concatenate([program.code for program in programs], np.int32),
        "clusters": _concatenate([form.clusters for form in sums], np.int32),
        "coefficients": _concatenate([form.coefficients for form in sums], np.float64),
        "plans": _concatenate([table for form in plans for table in form.tables], np.int32),
        "values": np.frombuffer(b"".join(values), "<f8"),
        "rows": circuits.rows,
        **{name: getattr(circuits, name) for name in COLUMNS},
    }
    for name in ("names", "texts", "ids"):
        if (strings := getattr(circuits, name)) is not None:
            tensors |= {f"{name}.data": strings.data, f"{name}.ends": strings.ends}
    header: Header = {"k": circuits.n_clusters, "n": circuits.n_points}
    for key, entries in (
        ("cluster names", circuits.cluster_names),
        ("columns", circuits.columns),
        ("checksums", circuits.checksums),
    ):
        if entries:
            header[key] = list(map(list, entries))
    if (joint := circuits.joint) is not None:
        left = {"too wide": joint.too_wide, "contradictory": joint.contradictory}
        header["joint"] = {"lengths": list(map(len, joint.plans.tables)), **left}
        tensors["joint.plans"] = _concatenate(joint.plans.tables, np.int32)
        tensors |= {"joint.group_of": joint.group_of, "joint.rows": joint.rows}
    return header, tensors


def _describe(shape: Shape) -> dict[str, object]:
    form: dict[str, object]
    match shape.form:
        case Program(slots, code, root):
            form = {"form": "program", "slots": slots, "root": root, "steps": len(code)}
        case SubsetSum(clusters):
            form = {"form": "subset sum", "terms": len(clusters), "width": clusters.shape[1]}
        case Plans():
            form = {"form": "plan", "lengths": list(map(len, shape.form.tables))}
        case _:
            form = {"form": "tally"}
    return {"formula": to_json(shape.formula), "order": shape.order, "sdd": shape.sdd_size, **form}


def _concatenate(arrays: Sequence[NDArray[np.generic]], dtype: type) -> NDArray[np.generic]:
    return np.concatenate([np.zeros(0, dtype), *(array.ravel() for array in arrays)])
