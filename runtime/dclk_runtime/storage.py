"""The `.dclkc` file, as docs/file-format.md describes it.

Kernels index memory without bounds checks, so `load` checks every index first.
"""

import json
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dclk_runtime import container
from dclk_runtime.circuits import MAX_CLUSTERS, MAX_ROWS, Circuits
from dclk_runtime.container import Tensors
from dclk_runtime.files import PathLike
from dclk_runtime.formula import In, atoms, count_slots, from_json, to_json
from dclk_runtime.shapes import Program, Shape, SubsetSum
from dclk_runtime.strings import Strings

KIND = "circuit"
VERSION = 1

_COLUMNS = {
    "shape_of": np.int32,
    "weights": np.float64,
    "confidences": np.float64,
    "lines": np.int32,
}


def save(circuits: Circuits, path: PathLike) -> None:
    programs = [shape.form for shape in circuits.shapes if isinstance(shape.form, Program)]
    sums = [shape.form for shape in circuits.shapes if isinstance(shape.form, SubsetSum)]
    shapes = json.dumps(list(map(_describe, circuits.shapes)), sort_keys=True).encode()
    tensors = {
        "shapes": np.frombuffer(shapes, np.uint8),
        "code": _joined([program.code for program in programs], np.int32),
        "clusters": _joined([form.clusters for form in sums], np.int32),
        "coefficients": _joined([form.coefficients for form in sums], np.float64),
        "rows": circuits.rows,
        **{name: getattr(circuits, name) for name in _COLUMNS},
    }
    for name in ("names", "texts", "ids"):
        if (strings := getattr(circuits, name)) is not None:
            tensors |= {f"{name}.data": strings.data, f"{name}.ends": strings.ends}
    header = {"k": circuits.n_clusters, "n": circuits.n_points}
    container.write(path, KIND, VERSION, header, tensors)


def load(path: PathLike) -> Circuits:
    """Open the circuits that `dclkc compile` or `Circuits.save` wrote."""
    with container.read(path, KIND, VERSION) as (header, tensors):
        k, n = header["k"], header["n"]
        circuits = Circuits(
            n_clusters=_integer(k, 1, MAX_CLUSTERS, "k"),
            n_points=None if n is None else _integer(n, 1, MAX_ROWS, "n"),
            ids=_strings(tensors, "ids") if "ids.ends" in tensors else None,
            shapes=_shapes(tensors, k),
            rows=_vector(tensors, "rows", np.int32),
            names=_strings(tensors, "names"),
            texts=_strings(tensors, "texts"),
            **{name: _vector(tensors, name, dtype) for name, dtype in _COLUMNS.items()},
        )
        _check_statements(circuits)
    return circuits


def _describe(shape: Shape) -> dict[str, Any]:
    form: dict[str, Any]
    if isinstance(shape.form, Program):
        program = shape.form
        form = {"form": "program", "slots": program.n_slots, "root": program.root}
        form["steps"] = len(program.code)
    else:
        terms, width = shape.form.clusters.shape
        form = {"form": "subset sum", "terms": terms, "width": width}
    return {"formula": to_json(shape.formula), "order": shape.order, "sdd": shape.sdd_size, **form}


def _joined(arrays: list[NDArray[Any]], dtype: type) -> NDArray[Any]:
    return np.concatenate([np.zeros(0, dtype), *(array.ravel() for array in arrays)])


def _shapes(tensors: Tensors, k: int) -> tuple[Shape, ...]:
    unread: dict[str, NDArray[Any]] = {
        "code": _vector(tensors, "code", np.int32),
        "clusters": _vector(tensors, "clusters", np.int32),
        "coefficients": _vector(tensors, "coefficients", np.float64),
    }

    def take(name: str, count: object, width: int) -> NDArray[Any]:
        size = width * _integer(count, 0, len(unread[name]) // width, f"a length in `{name}`")
        taken, unread[name] = unread[name][:size], unread[name][size:]
        return taken.reshape(-1, width)

    shapes = []
    for entry in json.loads(_vector(tensors, "shapes", np.uint8).tobytes()):
        formula = from_json(entry["formula"])
        n_slots = _integer(count_slots(formula), 1, len(tensors["rows"]), "a slot")
        named = (max(atom.clusters) for atom in atoms(formula) if isinstance(atom, In))
        _integer(max(named, default=0), 0, k - 1, "a cluster")
        form: Program | SubsetSum
        if entry["form"] == "program":
            slots = _integer(entry["slots"], 0, n_slots, "a program's slot count")
            form = Program(slots, take("code", entry["steps"], 3), entry["root"])
            _integer(form.root, 0, form.n_values(k) - 1, "a program's root")
            known = np.arange(form.first_result(k), form.n_values(k))
            _require(_within(form.code, 0, known[:, None] - 1), "a program's operand")
        else:
            _require(entry["form"] == "subset sum" and entry["terms"] > 0, "a shape's form")
            width = _integer(entry["width"], 1, k, "a closed form's width")
            clusters = take("clusters", entry["terms"], width)
            form = SubsetSum(clusters, take("coefficients", entry["terms"], 1).ravel())
            _require(_within(clusters, 0, k) and _within(clusters[:, 0], 0, k - 1), "a cluster")
            _require(np.isfinite(form.coefficients).all(), "a coefficient")
        size = _integer(entry["sdd"], 0, MAX_ROWS, "an SDD's size")
        shapes.append(Shape(formula, n_slots, form, str(entry["order"]), size))
    return tuple(shapes)


def _check_statements(circuits: Circuits) -> None:
    lengths = {len(getattr(circuits, name)) for name in (*_COLUMNS, "names", "texts")}
    _require(len(lengths) == 1, "the number of statements")
    _require(_within(circuits.shape_of, 0, len(circuits.shapes) - 1), "a shape number")
    _require(circuits.offsets[-1] == len(circuits.rows), "the length of `rows`")
    _require(_within(circuits.rows, 0, (circuits.n_points or MAX_ROWS) - 1), "a row")
    _require(circuits.ids is None or len(circuits.ids) == circuits.n_points, "the number of ids")
    _require((np.isfinite(circuits.weights) & (circuits.weights > 0)).all(), "a weight")
    _require(((circuits.confidences > 0.5) & (circuits.confidences <= 1)).all(), "a confidence")


def _strings(tensors: Tensors, name: str) -> Strings:
    data = _vector(tensors, f"{name}.data", np.uint8)
    ends = _vector(tensors, f"{name}.ends", np.int64)
    _require(_within(ends, 0, len(data)) and (np.diff(ends) >= 0).all(), f"an offset of `{name}`")
    return Strings(data, ends)


def _vector(tensors: Tensors, name: str, dtype: type) -> Any:
    tensor = tensors.get(name)
    _require(tensor is not None and tensor.dtype == dtype and tensor.ndim == 1, f"`{name}`")
    return tensor


def _within(values: NDArray[Any], low: int, high: int | NDArray[Any]) -> bool:
    return bool(((low <= values) & (values <= high)).all())


def _integer(value: Any, low: int, high: int, what: str) -> int:
    _require(type(value) is int and low <= value <= high, what)
    return int(value)


def _require(condition: object, what: str) -> None:
    if not condition:
        raise ValueError(f"{what} is not valid")
