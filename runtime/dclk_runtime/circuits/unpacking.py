"""Reads the `.dclkc` file, as docs/file-format.md describes it.

Kernels index memory without bounds checks, so `load` checks every index first.
"""

import json
import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dclk_runtime import container
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.cluster_names import ClusterName
from dclk_runtime.circuits.formula import Size, Sum, Whole, clusters_named, count_slots, from_json
from dclk_runtime.circuits.measures import MEASURES
from dclk_runtime.circuits.packing import COLUMNS, KIND, VERSION
from dclk_runtime.circuits.plans import WIDTHS, Plans
from dclk_runtime.circuits.shapes import Form, Program, Shape, SubsetSum, whole_form
from dclk_runtime.circuits.statement_table import MAX_CLUSTERS, MAX_ROWS, ROLES, ColumnUse, Joint
from dclk_runtime.circuits.sums import MAX_VALUE
from dclk_runtime.container import Header, Tensors
from dclk_runtime.files import PathLike
from dclk_runtime.strings import Strings


def load(path: PathLike) -> Circuits:
    r"""Open the circuits that `dclkc compile` or `Circuits.save` wrote. It loads no Lark or PySDD.

    Parameters
    ----------
    path : path
        The `.dclkc` file.

    Returns
    -------
    Circuits
        The statements as they were saved.

    Raises
    ------
    DclkError
        If the file is damaged, of another kind, or newer than this dclk.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import dclk
    >>> circuits = dclk.compile("Together(0, 1)\nApart(1, 2)", n_clusters=3)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     circuits.save(pathlib.Path(folder, "rules.dclkc"))
    ...     dclk.load(pathlib.Path(folder, "rules.dclkc"))
    <Circuits: 2 statements in 2 shapes, 3 clusters>
    """
    with container.read(path, KIND, VERSION) as (header, tensors):
        return replace(unpack(header, tensors), origins=((str(path), 0),))


def unpack(header: Header, tensors: Tensors) -> Circuits:
    """The inverse of `pack`. Call it inside `container.read`, which reports faults as damage."""
    k = header["k"]
    n = header["n"]
    circuits = Circuits(
        n_clusters=_integer(k, 1, MAX_CLUSTERS, "k"),
        n_points=None if n is None else _integer(n, 1, MAX_ROWS, "n"),
        ids=_strings(tensors, "ids") if "ids.ends" in tensors else None,
        shapes=_shapes(tensors, k),
        rows=_vector(tensors, "rows", np.int32),
        names=_strings(tensors, "names"),
        texts=_strings(tensors, "texts"),
        joint=_joint(header["joint"], tensors, k) if "joint" in header else None,
        cluster_names=_cluster_names(header.get("cluster names", []), k),
        columns=_columns(header.get("columns", [])),
        checksums=_checksums(header.get("checksums", [])),
        **{name: _vector(tensors, name, dtype) for name, dtype in COLUMNS.items()},
    )
    _check_statements(circuits)
    if circuits.joint is not None:
        _check_groups(circuits, circuits.joint)
    return circuits


class _Reader:
    """Hands out a tensor's entries in order."""

    def __init__(self, tensors: Tensors, name: str, dtype: type) -> None:
        self.name = name
        self.unread = _vector(tensors, name, dtype)

    def take(self, count: object, *row: int) -> NDArray[Any]:
        width = math.prod(row)
        size = width * _integer(count, 0, len(self.unread) // width, f"a length in `{self.name}`")
        taken: NDArray[Any] = self.unread[:size]
        self.unread = self.unread[size:]
        return taken.reshape(-1, *row)

    def plans(self, lengths: list[object], k: int) -> Plans:
        tables = zip(lengths, WIDTHS.values(), strict=True)
        plans = Plans(*(self.take(length, *row) for length, row in tables))
        fault = plans.fault(k)
        _require(fault is None, str(fault))
        return plans


def _shapes(tensors: Tensors, k: int) -> tuple[Shape, ...]:
    # Version 1 has no plans, and version 2 no values.
    tensors = {"plans": np.zeros(0, np.int32), "values": np.zeros(0), **tensors}
    values = _Reader(tensors, "values", np.float64)
    code, clusters, plans = (_Reader(tensors, n, np.int32) for n in ("code", "clusters", "plans"))
    coefficients = _Reader(tensors, "coefficients", np.float64)
    shapes = []
    for entry in json.loads(_vector(tensors, "shapes", np.uint8).tobytes()):
        formula = from_json(entry["formula"])
        n_slots = _integer(count_slots(formula), 1, len(tensors["rows"]), "a slot")
        _integer(max(map(max, clusters_named(formula)), default=0), 0, k - 1, "a cluster")
        if isinstance(formula, Sum):
            ends = map(abs, (formula.low, formula.high))
            _require(all(end <= MAX_VALUE or end == math.inf for end in ends), "a bound")
        if isinstance(formula, Sum) and not isinstance(formula, Size):
            own = values.take(n_slots)
            is_set = MEASURES[formula.word].subject == "set"
            _require(
                np.isin(own, (0, 1)).all() if is_set else _within(np.abs(own), 0, MAX_VALUE),
                "a value",
            )
            formula = replace(formula, values=own.astype("<f8").tobytes())
        form: Form
        if entry["form"] == "program":
            slots = _integer(entry["slots"], 0, n_slots, "a program's slot count")
            form = Program(slots, code.take(entry["steps"], 3), entry["root"])
            _integer(form.root, 0, form.n_values(k) - 1, "a program's root")
            known = np.arange(form.first_result(k), form.n_values(k))
            _require(_within(form.code, 0, known[:, None] - 1), "a program's operand")
        elif entry["form"] == "plan":
            form = plans.plans(entry["lengths"], k)
            _require(form.plans[:, 0].tolist() == [n_slots], "a plan's slot count")
        elif entry["form"] == "tally" and isinstance(formula, Whole) and k > 1:
            form = whole_form(formula, k)
        else:
            _require(entry["form"] == "subset sum" and entry["terms"] > 0, "a shape's form")
            terms = clusters.take(entry["terms"], _integer(entry["width"], 1, k, "a term's width"))
            form = SubsetSum(terms, coefficients.take(entry["terms"]))
            _require(_within(terms, 0, k) and _within(terms[:, 0], 0, k - 1), "a cluster")
            _require(np.isfinite(form.coefficients).all(), "a coefficient")
        size = _integer(entry["sdd"], 0, MAX_ROWS, "an SDD's size")
        shapes.append(Shape(formula, n_slots, form, str(entry["order"]), size))
    return tuple(shapes)


def _cluster_names(entries: list[list[Any]], k: int) -> tuple[ClusterName, ...]:
    names = tuple(ClusterName(*entry) for entry in entries)
    for name, number, is_fixed in names:
        _require(isinstance(name, str) and name and isinstance(is_fixed, bool), "a cluster's name")
        _integer(number, 0, k - 1, "a named cluster")
    distinct = {each.name for each in names}, {each.number for each in names}
    _require(all(len(found) == len(names) for found in distinct), "the list of cluster names")
    return names


def _columns(entries: list[list[Any]]) -> tuple[ColumnUse, ...]:
    columns = tuple(ColumnUse(*entry) for entry in entries)
    _require(all(isinstance(name, str) and role in ROLES for name, role in columns), "a column")
    return columns


def _checksums(entries: list[list[Any]]) -> tuple[tuple[str, int], ...]:
    _require(all(isinstance(name, str) for name, _ in entries), "a column's checksum")
    return tuple((name, _integer(value, 0, 2**32 - 1, "a checksum")) for name, value in entries)


def _joint(entry: dict[str, Any], tensors: Tensors, k: int) -> Joint:
    return Joint(
        _vector(tensors, "joint.group_of", np.int32),
        _vector(tensors, "joint.rows", np.int32),
        _Reader(tensors, "joint.plans", np.int32).plans(entry["lengths"], k),
        *(_integer(entry[name], 0, MAX_ROWS, name) for name in ("too wide", "contradictory")),
    )


def _check_groups(circuits: Circuits, joint: Joint) -> None:
    _require(len(joint.group_of) == len(circuits), "the length of `joint.group_of`")
    _require(_within(joint.group_of, -1, len(joint) - 1) and joint.sizes.all(), "a joint group")
    _require(joint.plans.starts.slots[-1] == len(joint.rows), "the length of `joint.rows`")
    # A batch gathers its statements' rows, so a group may read no others.
    named = np.repeat(joint.group_of.astype(np.int64), np.diff(circuits.offsets)) << 32
    read = np.repeat(np.arange(len(joint)), joint.plans.plans[:, 0]) << 32
    _require(np.isin(read + joint.rows, named + circuits.rows).all(), "a joint group's row")


def _check_statements(circuits: Circuits) -> None:
    lengths = {len(getattr(circuits, name)) for name in (*COLUMNS, "names", "texts")}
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


def _within(values: NDArray[Any], low: int, high: float | NDArray[Any]) -> bool:
    return bool(((low <= values) & (values <= high)).all())


def _integer(value: object, low: int, high: int, what: str) -> int:
    if type(value) is not int or not low <= value <= high:
        raise ValueError(f"{what} is not valid")
    return value


def _require(condition: object, what: str) -> None:
    if not condition:
        raise ValueError(f"{what} is not valid")
