"""An estimator's labels: the most probable ones, but for two cases in which those are of no use.

An empty cluster meets any `share` or `mean`, which is no reason to empty one. And a capacity that
cannot be kept should be passed by little, where the most probable labels would ignore it.
"""

from dataclasses import replace

import numpy as np

from dclk_compiler.solving.budget import Budget
from dclk_compiler.solving.decoding import (
    Decoding,
    best_labels,
    network_problem,
    violation_penalties,
)
from dclk_compiler.solving.judgements import Suspects
from dclk_compiler.solving.network import Networks
from dclk_compiler.solving.problem import Flags, Floats, Ints
from dclk_compiler.solving.search import solve
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.formula import Size, Sum, has_values
from dclk_runtime.circuits.measures import MEASURES
from dclk_runtime.circuits.shapes import Shape, whole_form
from dclk_runtime.circuits.sums import cluster_measures
from dclk_runtime.strings import Strings

# A missed bound gives way by 2^-x of its violation, and x is found by halving an interval.
_MOST_HALVINGS = 8.0
_EASING_TRIES = 5
_EASING_WORK = 0.1  # for each


def averaged_rows(circuits: Circuits) -> Ints:
    """The rows of the `share` and `mean` statements, sorted."""
    formulas = (shape.formula for shape in circuits.shapes)
    averages = [isinstance(each, Sum) and MEASURES[each.word].is_average for each in formulas]
    chosen = np.array(averages, np.bool_)[circuits.shape_of]
    return np.unique(circuits.rows[np.repeat(chosen, np.diff(circuits.offsets))]).astype(np.int64)


def fitted_labels(
    suspects: Suspects, costs: Floats, budget: Budget, *, fills_all: bool = False
) -> tuple[Decoding, str]:
    """As `best_labels`, with the same warning.

    A cluster that some averaged row likes best keeps a row, if it can. With `fills_all` every
    cluster does, since training on an average may already have emptied one.
    """
    best, trouble = _with_clusters_filled(suspects, costs, budget, fills_all)
    return _nearer_to_bounds(suspects.circuits, costs, best), trouble


def _with_clusters_filled(
    suspects: Suspects, costs: Floats, budget: Budget, fills_all: bool
) -> tuple[Decoding, str]:
    circuits = suspects.circuits
    reserve = budget.reserve
    work = budget.work
    best, trouble = best_labels(circuits, costs, budget, suspects)
    rows = averaged_rows(circuits)
    if not len(rows):
        return best, trouble
    wanted = np.arange(circuits.n_clusters) if fills_all else np.unique(costs[rows].argmin(1))
    fills = _has_a_preference(costs)
    if np.isin(wanted, best.labels[fills]).all():
        return best, trouble

    # Filling just those might empty others. A cluster that holds other rows needs none of these.
    fills[rows] = False
    at_risk = np.setdiff1d(wanted, best.labels[fills])
    filled = replace(circuits, joint=None) + _one_row_in_each(circuits, rows, at_risk)
    flags = np.pad(suspects.flags, (0, len(at_risk)))
    again = Budget(budget.deadline, work, reserve=reserve)
    found, other = best_labels(filled, costs, again, Suspects(filled, flags, suspects.cause))
    is_hard = filled.confidences == 1
    broken = {each for each in found.violated if is_hard[each] and not flags[each]}
    if not broken <= set(best.violated):
        return best, trouble
    return replace(found, optimal=False), other


def _has_a_preference(costs: Floats) -> Flags:
    """Any other row, such as an outlier, has a label only as a matter of form."""
    return np.asarray(costs.min(1) < costs.max(1))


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


def _nearer_to_bounds(circuits: Circuits, costs: Floats, best: Decoding) -> Decoding:
    """Under the tightest wider bounds that are found to fit, with no other statement given up."""
    violated = np.isin(np.arange(len(circuits)), best.violated)
    is_weighted = np.array([has_values(shape.formula) for shape in circuits.shapes])
    is_hard = circuits.confidences == 1
    missed = violated & is_hard & is_weighted[circuits.shape_of]
    if not missed.any():
        return best
    kept = np.flatnonzero(missed | ~violated | ~is_hard)
    penalties = violation_penalties(circuits, costs)
    fills = _has_a_preference(costs)
    nearest = best.labels
    fits = 0.0
    fails = _MOST_HALVINGS
    for _ in range(_EASING_TRIES):
        halvings = (fits + fails) / 2
        eased = _eased(circuits, np.flatnonzero(missed), best.labels, 2**-halvings)
        network = Networks(eased).of(kept, penalties)
        found = solve(network_problem(network, costs), Budget(work=_EASING_WORK)).labels
        if found is None:
            fails = halvings
            continue
        fits = halvings
        labels = best.labels.copy()
        labels[network.points] = found[network.variable_of]
        nearest = labels if np.isin(best.labels[fills], labels[fills]).all() else nearest
    broken = np.flatnonzero(~circuits.satisfied(nearest)).tolist()
    overruled = sorted({*best.overruled} & {*broken})
    return replace(best, labels=nearest, optimal=False, violated=broken, overruled=overruled)


def _eased(circuits: Circuits, statements: Ints, labels: Ints, easing: float) -> Circuits:
    """For solving alone: these sums' bounds move so far towards the labels' worst clusters."""
    shapes = list(circuits.shapes)
    shape_of = circuits.shape_of.copy()
    for statement in statements.tolist():
        shape = shapes[shape_of[statement]]
        formula = shape.formula
        assert isinstance(formula, Sum)
        own = labels[circuits.rows[slice(*circuits.offsets[statement : statement + 2])]]
        measures = cluster_measures(formula, own, circuits.n_clusters)
        measures = measures if formula.cluster is None else measures[[formula.cluster]]
        low = formula.low - easing * max(formula.low - np.nanmin(measures), 0)
        high = formula.high + easing * max(np.nanmax(measures) - formula.high, 0)
        shape_of[statement] = len(shapes)
        shapes.append(replace(shape, formula=replace(formula, low=low, high=high)))
    return replace(circuits, shapes=tuple(shapes), shape_of=shape_of)
