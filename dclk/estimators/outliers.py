"""Which rows get the label -1, and how the others are decoded without them."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from dclk.core.classes import Classes
from dclk_compiler.solving.decoding import Decoding
from dclk_compiler.solving.judgements import Suspects
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.formula import Formula, Size
from dclk_runtime.circuits.shapes import Shape, Tally
from dclk_runtime.circuits.truth import OUTLIER
from dclk_runtime.errors import counted

Flags = NDArray[np.bool_]
Floats = NDArray[np.float64]

_THRESHOLD = 0.5


def find_outliers(
    scores: Floats, circuits: Circuits | None = None, classes: Classes | None = None
) -> Flags:
    """The rows with a high score, unless they have a class or a hard statement places them."""
    outliers = scores > _THRESHOLD
    if circuits:
        placing = (circuits.confidences == 1) & ~_is_size(circuits)
        outliers[circuits.rows[np.repeat(placing, np.diff(circuits.offsets))]] = False
    if classes is not None:
        outliers[classes.known] = False
    return outliers


def label_probabilities(S: Floats, labels: NDArray[np.int64]) -> Floats:
    """Each row's probability of its own cluster. An outlier has none, and gets 0."""
    return np.where(labels == OUTLIER, 0.0, S[np.arange(len(labels)), labels])


def decode_without(
    outliers: Flags,
    suspects: Suspects,
    costs: Floats,
    search: Callable[[Suspects, Floats], tuple[Decoding, str]],
) -> tuple[Decoding, str]:
    """What `search` finds when the outliers count in no `size`, with -1 as their label."""
    if not outliers.any():
        return search(suspects, costs)
    circuits = suspects.circuits
    # With no cluster of its own to prefer, an outlier draws no row there by a soft statement.
    indifferent = np.where(outliers[:, None], 0.0, costs)
    found, trouble = search(replace(suspects, circuits=_leave_out(outliers, circuits)), indifferent)
    labels = np.where(outliers, OUTLIER, found.labels)
    violated = np.flatnonzero(~circuits.satisfied(labels))
    unmet = np.setdiff1d(violated[circuits.confidences[violated] == 1], found.violated).tolist()
    if unmet:
        trouble += (
            f"\nwithout {counted(int(outliers.sum()), 'outlier')}, too few rows are left for:"
            f"\n{circuits.describe(unmet, most=5)}"
            "\nhelp: lower the bound, or fit without outliers=True (--outliers)"
        )
    return replace(found, labels=labels, violated=violated.tolist()), trouble.lstrip("\n")


def _is_size(circuits: Circuits) -> Flags:
    shapes = np.array([isinstance(shape.formula, Size) for shape in circuits.shapes], np.bool_)
    return shapes[circuits.shape_of]


def _leave_out(outliers: Flags, circuits: Circuits) -> Circuits:
    """The same statements, each `size` on its other rows. A bound that those cannot fill is cut."""
    k = circuits.n_clusters
    widths = np.diff(circuits.offsets)
    dropped = outliers[circuits.rows] & np.repeat(_is_size(circuits), widths)
    losses = np.add.reduceat(dropped.astype(np.int64), circuits.offsets[:-1])
    shapes = list(circuits.shapes)
    number_of: dict[Formula, int] = {shape.formula: place for place, shape in enumerate(shapes)}
    shape_of = circuits.shape_of.copy()
    for statement in np.flatnonzero(losses).tolist():
        size = shapes[shape_of[statement]].formula
        assert isinstance(size, Size)
        if left := size.count - int(losses[statement]):
            fillable = left // k if size.cluster is None else left
            size = replace(size, count=left, low=min(size.low, fillable))
        else:  # a statement needs a row, so one stays, under a bound that always holds
            dropped[circuits.offsets[statement]] = False
            size = Size(1, 0, 1, size.cluster)
        if size not in number_of:
            number_of[size] = len(shapes)
            shapes.append(Shape(size, size.count, Tally.of(size, k)))
        shape_of[statement] = number_of[size]
    rows = circuits.rows[~dropped]
    return replace(circuits, shapes=tuple(shapes), shape_of=shape_of, rows=rows, joint=None)
