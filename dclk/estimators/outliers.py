"""Which rows get the label -1, and how the others are decoded without them."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from dclk.core.classes import Classes
from dclk.training.surrogates.choice import is_of_kind
from dclk_compiler.solving.decoding import Decoding
from dclk_compiler.solving.judgements import Suspects
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.formula import Formula, Size, Sum
from dclk_runtime.circuits.shapes import Shape, whole_form
from dclk_runtime.circuits.summaries.bounds import why_impossible
from dclk_runtime.circuits.sums import inequalities, pack_values, values_of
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
        outliers[placed_rows(circuits)] = False
    if classes is not None:
        outliers[classes.known] = False
    return outliers


def placed_rows(circuits: Circuits) -> NDArray[np.int32]:
    """Those that a hard statement names, other than a sum."""
    placing = (circuits.confidences == 1) & ~is_sum(circuits)
    return np.asarray(circuits.rows[np.repeat(placing, np.diff(circuits.offsets))])


def label_probabilities(S: Floats, labels: NDArray[np.int64]) -> Floats:
    """Each row's probability of its own cluster. An outlier has none, and gets 0."""
    return np.where(labels == OUTLIER, 0.0, S[np.arange(len(labels)), labels])


def decode_without(
    outliers: Flags,
    suspects: Suspects,
    costs: Floats,
    search: Callable[[Suspects, Floats], tuple[Decoding, str]],
) -> tuple[Decoding, str]:
    """What `search` finds when the outliers count in no sum, with -1 as their label."""
    if not outliers.any():
        return search(suspects, costs)
    circuits = suspects.circuits
    rest, reasons = _leave_out(outliers, circuits)
    # With no cluster of its own to prefer, an outlier draws no row there by a soft statement.
    indifferent = np.where(outliers[:, None], 0.0, costs)
    found, trouble = search(replace(suspects, circuits=rest), indifferent)
    labels = np.where(outliers, OUTLIER, found.labels)
    violated = np.flatnonzero(~circuits.satisfied(labels))
    unmet = np.setdiff1d(violated[circuits.confidences[violated] == 1], found.violated).tolist()
    if unmet:
        reason = reasons.get(unmet[0])
        fault = f"{reason}; the other rows cannot meet" if reason else "too few rows are left for"
        trouble += (
            f"\nwithout {counted(int(outliers.sum()), 'outlier')}, {fault}:"
            f"\n{circuits.describe(unmet, most=5)}"
            "\nhelp: loosen the bound, or fit without outliers=True (--outliers)"
        )
    return replace(found, labels=labels, violated=violated.tolist()), trouble.lstrip("\n")


def is_sum(circuits: Circuits) -> Flags:
    return is_of_kind(circuits, lambda shape: isinstance(shape.formula, Sum))


def _leave_out(outliers: Flags, circuits: Circuits) -> tuple[Circuits, dict[int, str]]:
    """The same statements, each sum on its other rows. A bound that those cannot meet is cut.

    The second result says why, for each such statement on a column or a set.
    """
    k = circuits.n_clusters
    widths = np.diff(circuits.offsets)
    dropped = outliers[circuits.rows] & np.repeat(is_sum(circuits), widths)
    shapes = list(circuits.shapes)
    number_of: dict[Formula, int] = {shape.formula: place for place, shape in enumerate(shapes)}
    shape_of = circuits.shape_of.copy()
    reasons = {}
    for statement in np.flatnonzero(np.logical_or.reduceat(dropped, circuits.offsets[:-1])):
        own = dropped[circuits.offsets[statement] : circuits.offsets[statement + 1]]
        whole = shapes[shape_of[statement]].formula
        assert isinstance(whole, Sum)
        formula, reasons[int(statement)] = _on_the_rest(whole, ~own, k)
        if formula is None:  # a statement needs a row, so one stays, under a bound that holds
            own[:] = np.arange(len(own)) > 0
            formula = Size(1, 0, 1, whole.cluster)
        if formula not in number_of:
            number_of[formula] = len(shapes)
            shapes.append(Shape(formula, formula.count, whole_form(formula, k)))
        shape_of[statement] = number_of[formula]
    rows = circuits.rows[~dropped]
    rest = replace(circuits, shapes=tuple(shapes), shape_of=shape_of, rows=rows, joint=None)
    return rest, reasons


def _on_the_rest(formula: Sum, kept: Flags, k: int) -> tuple[Sum | None, str]:
    """What the kept slots can meet of it, if that bounds anything, and why they cannot meet all."""
    if not (left := int(kept.sum())):
        return None, ""
    if isinstance(formula, Size):
        fillable = left // k if formula.cluster is None else left
        return replace(formula, count=left, low=min(formula.low, fillable)), ""
    rest = replace(formula, count=left, values=pack_values(values_of(formula)[kept]))
    options = rest, replace(rest, low=-math.inf), replace(rest, high=math.inf)
    possible = (each for each in options if inequalities(each) and not why_impossible(each, k))
    return next(possible, None), why_impossible(rest, k)
