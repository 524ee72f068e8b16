"""How much each kind of column counts, where numbers, categories, dates and sentences meet.

Numbers and sentences can show clusters by themselves. The gaps between categories are made by their
coding, and dates are spread however the rows came in. So those count as far as other columns go
with them, or if nothing else shows anything.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from dclk.core.layout import Layout
from dclk.core.matrix import Matrix
from dclk.estimators.constrained import relevance
from dclk.estimators.constrained.association import (
    Evidence,
    Weights,
    bunching,
    neighbour_agreement,
    neighbour_distance,
)
from dclk.estimators.constrained.search.cloud import Floats, Ints
from dclk.features.column_units import Columns
from dclk.features.projection import WIDE, ScaledRows
from dclk.features.scaling import Scaling
from dclk_runtime.circuits.circuits import Circuits

Kind = Literal["number", "category", "days", "cycle", "embedding"]

_UNITS = {"category": math.sqrt(0.5), "cycle": 0.35}  # to a gap of 1, and to a number's variance
_EMBEDDING_VARIANCE = 0.15  # at least; a number with two peaks has about 0.1
_TESTED_ROWS = 3000
_UNTESTED = 0.2  # the weight of a column where too few rows can show whether it is idle
_EMPTY = 0.02  # of the mean square distance from the mean vector, which an empty cell has
_WIDEST_ECHO = 2.0  # distances between neighbours, for a category that the measures foretell
_BESIDE_EMBEDDING = 0.4  # the most for a category
_PARTLY_FILLED = 2  # the power of the share of the rows that have a sentence
_ASIDE = 0.75  # of their weight, which sentences lose beside unrelated clusters of numbers
_FULL_GROUP = 4  # columns that go together, which then count fully beside an embedding


@dataclass(frozen=True, eq=False)
class Variable:
    kind: Kind
    columns: Ints  # of the scaled matrix


def is_mixed(X: Matrix, layout: Layout | None) -> bool:
    """Whether the layout tells more of X than a matrix of numbers would."""
    if layout is None or layout.width != X.shape[1] or not isinstance(X, np.ndarray):
        return False
    is_array = len(layout.columns) == 1 and layout.columns[0].kind == "list"
    return not is_array and any(kind != "number" for kind, _ in _parts(layout))


def scale_table(X: Matrix, layout: Layout) -> tuple[Columns, list[Variable]]:
    as_given = np.zeros(layout.width, np.bool_)
    for column, block in layout.blocks():
        as_given[block] = column.kind in ("category", "date", "text")
        as_given[block.start] &= column.kind != "date"  # the days are a measure
    columns = Columns(X, as_given)
    sources = columns.sources
    variables = [
        Variable(kind, np.flatnonzero((block.start <= sources) & (sources < block.stop)))
        for kind, block in _parts(layout)
    ]
    variables = [variable for variable in variables if len(variable.columns)]
    numbers = [variable.columns for variable in variables if variable.kind == "number"]
    if len(numbers) > relevance.MOST_COLUMNS:
        variables = [variable for variable in variables if variable.kind != "number"]
        variables.append(Variable("embedding", np.concatenate(numbers)))
    return columns, variables


def weighted_columns(X: Matrix, layout: Layout | None) -> Columns | None:
    """The scaling with its weights, for a method without a projection. None unless X is mixed."""
    if layout is None or not is_mixed(X, layout):
        return None
    columns, variables = scale_table(X, layout)
    sample = columns.apply(X[:: math.ceil(len(X) / _TESTED_ROWS)])
    columns.weigh(weigh_variables(variables, None, sample, lambda rows: columns.apply(X[rows])))
    return columns


def linear_scaling(X: Matrix, layout: Layout | None, scale: str | float) -> Scaling:
    """For a network. Each column of a mixed table varies as much as in `weighted_columns`."""
    if not isinstance(scale, str) or (columns := weighted_columns(X, layout)) is None:
        return Scaling.fit(X, scale)
    sample = X[:: math.ceil(len(X) / _TESTED_ROWS)]
    deviations = sample[:, columns.sources].std(0, dtype=np.float64)
    weights = np.zeros(X.shape[1])
    weights[columns.sources] = columns.apply(sample).std(0) / np.where(deviations, deviations, 1)
    return Scaling.fit(X, scale, weights)


def _parts(layout: Layout) -> list[tuple[Kind, slice]]:
    parts: list[tuple[Kind, slice]] = []
    for column, block in layout.blocks():
        start, stop = block.start, block.stop
        if column.kind == "category":
            parts.append(("category", block))
        elif column.kind == "date":
            parts.append(("days", slice(start, start + 1)))
            parts += [("cycle", slice(at, at + 2)) for at in range(start + 1, stop, 2)]
        elif column.kind == "text" or column.width > WIDE:
            parts.append(("embedding", block))
        else:
            parts += [("number", slice(at, at + 1)) for at in range(start, stop)]
    return parts


def weigh_variables(
    variables: list[Variable], circuits: Circuits | None, sample: Floats, scale: ScaledRows
) -> Floats:
    """A factor for each scaled column. `scale` gives the rows that are not in the `sample`."""
    kinds = np.array([variable.kind for variable in variables])
    tested = sample[:: math.ceil(len(sample) / _TESTED_ROWS)]
    blocks = [tested[:, variable.columns] for variable in variables]
    weights = np.ones(len(variables))
    if len(sample) < relevance.FEWEST_ROWS:
        weights[np.isin(kinds, ("category", "days", "cycle"))] = _UNTESTED
    elif len(variables) > 1:
        if (is_number := kinds == "number").any():
            numbers = [variable.columns[0] for variable in variables if variable.kind == "number"]
            weights[is_number] = relevance.weigh_columns(None, sample[:, numbers], scale)
        evidence = Evidence.gather(kinds, blocks)
        weights = _beside_numbers(evidence, weights, kinds, blocks)
        if (kinds == "embedding").any():
            weights = _beside_embeddings(evidence, weights, kinds, blocks)

    owners = np.empty(sample.shape[1], np.int64)
    for place, variable in enumerate(variables):
        owners[variable.columns] = place
    if circuits and len(sample) >= relevance.FEWEST_ROWS and len(variables) > 1:
        weights = relevance.by_statements(weights, sample, circuits, scale, owners)
    factors = (weights * _units(weights, kinds, blocks))[owners]
    return np.asarray(factors / factors.max(), np.float32)


def _units(weights: Weights, kinds: NDArray[np.str_], blocks: list[Floats]) -> Weights:
    """An embedding varies half as much as the numbers that count, however many columns it has."""
    variances = np.array([block.var(0).sum() for block in blocks], np.float64)
    of_numbers = (variances * weights**2)[kinds == "number"].sum()
    of_embeddings = np.sqrt(max(of_numbers / 2, _EMBEDDING_VARIANCE) / variances.clip(min=1e-6))
    return np.where(kinds == "embedding", of_embeddings, [_UNITS.get(kind, 1) for kind in kinds])


def _beside_numbers(
    evidence: Evidence, own: Weights, kinds: NDArray[np.str_], blocks: list[Floats]
) -> Weights:
    """`own` are the weights that the numbers would have alone."""
    is_number = kinds == "number"
    is_measure = evidence.is_measure
    has_bursts = (kinds == "cycle") | (evidence.is_date & evidence.has_valley)
    found = evidence.support()
    if not (found[~is_number].any() or evidence.echoes()[~is_number].any()):
        if not is_measure.any() and not found.any():
            return np.where(has_bursts | ~has_bursts.any(), 1, relevance.LEAST)
        found[is_number] = own[is_number]
        if not evidence.is_telling.any():
            found[has_bursts] = 1
    elif is_measure.any():
        found[is_measure] = found[is_measure].clip(min=relevance.IDLE)
        measures = np.hstack([blocks[at] * found[at] for at in np.flatnonzero(is_measure)])
        # A wider gap than that between neighbours would pass for one between clusters.
        gaps = _WIDEST_ECHO * neighbour_distance(measures) * np.square(evidence.echoes())
        found = np.maximum(found, gaps)
    else:
        found = np.maximum(found, evidence.echoes())
    # Without any measure, the idle columns must still tell the rows apart.
    return found.clip(0 if is_measure.any() else relevance.LEAST, 1)


def _beside_embeddings(
    evidence: Evidence, without: Weights, kinds: NDArray[np.str_], blocks: list[Floats]
) -> Weights:
    """The others would have the weights `without` them, and keep some for rows with no sentence."""
    is_embedding = kinds == "embedding"
    found = evidence.support()
    telling = [blocks[at] for at in np.flatnonzero(evidence.is_telling)]
    in_bunches = bunching(np.hstack(telling)) if len(telling) > 1 else 0.0
    second_view = in_bunches * _as_a_group(len(telling))
    if not (evidence.has_valley & evidence.is_measure).any():
        found[evidence.is_measure] *= in_bunches
        found *= _as_a_group(found.sum())
    found[evidence.is_coded] *= _BESIDE_EMBEDDING
    if len(blocks[0]) < relevance.FEWEST_TESTED:
        found[evidence.is_measure] = found[evidence.is_measure].clip(min=_UNTESTED)
    others = [block for block, kind in zip(blocks, kinds, strict=True) if kind != "embedding"]
    most = np.where(evidence.is_coded, 1, 2) * _BESIDE_EMBEDDING
    filled = np.zeros(len(kinds))
    relevant = np.ones(len(kinds))
    for place in np.flatnonzero(is_embedding):
        rows = _filled_rows(blocks[place])
        filled[place] = len(rows) / len(blocks[place])
        if len(rows) >= relevance.FEWEST_ROWS:
            agreement = np.zeros(len(kinds))
            own = [block[rows] for block in others]
            agreement[~is_embedding] = np.sqrt(neighbour_agreement(blocks[place][rows], own))
            found = np.maximum(found, agreement * most)
            if not agreement.any():
                relevant[place] -= _ASIDE * second_view
    found = np.maximum(found, (1 - filled.max()) * without)
    # Or the rows without a sentence, which are all alike in it, would be a cluster.
    return np.where(is_embedding, relevant * filled**_PARTLY_FILLED, found)


def _as_a_group(n_columns: float) -> float:
    """Two columns that go together may just be a price and its tax. Several are a second view."""
    return min(n_columns / _FULL_GROUP, 1) ** 3


def _filled_rows(embedding: Floats) -> Ints:
    squares = np.square(embedding - embedding.mean(0)).sum(1)
    return np.flatnonzero(squares >= _EMPTY * squares.mean())
