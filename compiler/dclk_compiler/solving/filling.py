"""An empty cluster meets any `share` or `mean`. That is no reason for an estimator to empty one."""

from dataclasses import replace

import numpy as np

from dclk_compiler.solving.budget import Budget
from dclk_compiler.solving.decoding import Decoding, best_labels
from dclk_compiler.solving.judgements import Suspects
from dclk_compiler.solving.problem import Floats, Ints
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.formula import Size, Sum
from dclk_runtime.circuits.measures import MEASURES
from dclk_runtime.circuits.shapes import Shape, whole_form
from dclk_runtime.strings import Strings


def averaged_rows(circuits: Circuits) -> Ints:
    """The rows of the `share` and `mean` statements, sorted."""
    formulas = (shape.formula for shape in circuits.shapes)
    averages = [isinstance(each, Sum) and MEASURES[each.word].is_average for each in formulas]
    chosen = np.array(averages, np.bool_)[circuits.shape_of]
    return np.unique(circuits.rows[np.repeat(chosen, np.diff(circuits.offsets))]).astype(np.int64)


def best_filled_labels(suspects: Suspects, costs: Floats, budget: Budget) -> tuple[Decoding, str]:
    """As `best_labels`, but a cluster that some averaged row likes best keeps a row, if it can."""
    circuits = suspects.circuits
    reserve = budget.reserve
    work = budget.work
    best, trouble = best_labels(circuits, costs, budget, suspects)
    rows = averaged_rows(circuits)
    liked = np.unique(costs[rows].argmin(1))
    emptied = np.setdiff1d(liked, best.labels)
    if not len(emptied):
        return best, trouble

    # Filling just those might empty others. A cluster that holds other rows needs none of these.
    at_risk = np.setdiff1d(liked, np.delete(best.labels, rows))
    filled = replace(circuits, joint=None) + _one_row_in_each(circuits, rows, at_risk)
    flags = np.pad(suspects.flags, (0, len(at_risk)))
    again = Budget(budget.deadline, work, reserve=reserve)
    found, other = best_labels(filled, costs, again, Suspects(filled, flags, suspects.cause))
    is_hard = filled.confidences == 1
    broken = {each for each in found.violated if is_hard[each] and not flags[each]}
    if not broken <= set(best.violated):
        return best, trouble
    return replace(found, optimal=False), other


def _one_row_in_each(circuits: Circuits, rows: Ints, clusters: Ints) -> Circuits:
    count = len(clusters)
    sizes = [Size(len(rows), 1, len(rows), cluster) for cluster in clusters.tolist()]
    k = circuits.n_clusters
    return Circuits(
        n_clusters=k,
        n_points=circuits.n_points,
        ids=circuits.ids,
        shapes=tuple(Shape(size, len(rows), whole_form(size, k)) for size in sizes),
        rows=np.tile(rows.astype(np.int32), count),
        shape_of=np.arange(count, dtype=np.int32),
        weights=np.ones(count),
        confidences=np.ones(count),
        lines=np.zeros(count, np.int32),
        names=Strings.blank(count),
        texts=Strings.blank(count),
    )
