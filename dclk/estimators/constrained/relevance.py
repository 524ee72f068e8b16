"""How much each column of a table counts. One that carries no structure must not swamp the rest."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import chi2

from dclk.estimators.constrained.links import linked_rows
from dclk.estimators.constrained.search.cloud import Floats
from dclk.features.projection import WIDE, ScaledRows
from dclk_runtime.circuits.circuits import Circuits

MOST_COLUMNS = 256  # above which the rows are pixels, words or an embedding
FEW_VALUES = 5
FEWEST_ROWS = 40
_ECHO = 0.15  # the weight of a category that only repeats what the measures say
LEAST = 0.02
FEWEST_TESTED = 100  # rows
_TESTED_ROWS = 3000
_QUANTILES = 5
_BARS = 12
_LEVEL = 0.1  # the chance that any idle column passes for a dependent one
IDLE = 0.1
_FEWEST_LINKS = 8
_MOST_LINKS = 5000
_SURE = 3.5  # standard errors


def weigh_columns(circuits: Circuits | None, sample: Floats, scale: ScaledRows) -> Floats:
    """A factor for each column. `sample` holds scaled rows, and `scale` gives any others."""
    n, width = sample.shape
    weights = np.ones(width, np.float32)
    if n < FEWEST_ROWS or not 1 < width <= MOST_COLUMNS:
        return weights
    weights = _by_dependence(sample) * _by_structure(sample[:: math.ceil(n / _TESTED_ROWS)])
    if circuits:
        weights = by_statements(weights, sample, circuits, scale)
    return np.asarray(weights / weights.max())


def _by_dependence(sample: Floats) -> Floats:
    """The gap between two categories is made by their coding, and is no sign of clusters.

    So beside measures, a category counts as far as other categories go with it, and a little if the
    measures do.
    """
    n, width = sample.shape
    counts = 1 + np.count_nonzero(np.diff(np.sort(sample, axis=0), axis=0), axis=0)
    is_coded = counts <= FEW_VALUES
    is_measure = counts > 2 * FEW_VALUES
    weights = np.ones(width, np.float32)
    if not is_coded.any() or not is_measure.any():
        return weights
    correlations = np.nan_to_num(np.corrcoef(sample.T))
    # Less what chance alone gives the largest of so many.
    beyond_chance = (np.abs(correlations) - np.sqrt(2 * np.log(2 * width) / n)).clip(min=0)
    variables = _variables(sample, counts == 2)
    beyond_chance[variables[:, None] == variables] = 0
    with_coded = (beyond_chance * is_coded).max(1)
    with_measures = (beyond_chance * ~is_coded).max(1)
    found = np.maximum(2 * with_coded, 2 * _ECHO * with_measures.clip(max=0.5)).clip(LEAST, 1)
    weights[is_coded] = found[is_coded]
    return weights


def _by_structure(sample: Floats) -> Floats:
    """A column with one peak, which is independent of every other, shows no clusters."""
    n, width = sample.shape
    if n < FEWEST_TESTED or width <= 2:  # in a plane, the tests would miss more than they gain
        return np.ones(width, np.float32)
    shows = _depends_on_another(sample) | np.array([has_valley(column) for column in sample.T])
    # Among many telling columns, those that fail the tests are more likely weak than idle.
    is_moot = not shows.any() or shows.sum() > max(WIDE, width // 2)
    return np.where(shows | is_moot, 1, IDLE).astype(np.float32)


def _depends_on_another(sample: Floats) -> NDArray[np.bool_]:
    """By Pearson's test on the columns' quantile bins, which finds rings as well as slopes."""
    n, width = sample.shape
    edges = np.quantile(sample, np.arange(1, _QUANTILES) / _QUANTILES, axis=0)
    bins = (sample[None] > edges[:, None]).sum(0, dtype=np.int8)
    marks = (bins[..., None] == np.arange(_QUANTILES)).reshape(n, -1).astype(np.float32)
    expected = np.outer(marks.sum(0), marks.sum(0)) / n
    terms = np.square(marks.T @ marks - expected) / expected.clip(min=1e-6)
    statistics = terms.reshape(width, _QUANTILES, width, _QUANTILES).sum((1, 3))
    np.fill_diagonal(statistics, 0)
    return np.asarray(statistics.max(1) > chi2.isf(_LEVEL / width**2, (_QUANTILES - 1) ** 2))


def has_valley(column: Floats) -> bool:
    counts = np.histogram(column, _BARS)[0]
    peaks = np.minimum(np.maximum.accumulate(counts), np.maximum.accumulate(counts[::-1])[::-1])
    return bool((peaks - counts > _SURE * np.sqrt(peaks + counts)).any())


def _variables(sample: Floats, is_binary: NDArray[np.bool_]) -> NDArray[np.int64]:
    """A number for each column, which the adjacent columns of one category's values share."""
    variables = np.arange(sample.shape[1])
    taken = np.ones(len(sample), np.bool_)  # the rows that the present category has placed
    for column, values in enumerate(sample.T):
        is_set = values > values.min() if is_binary[column] else np.ones_like(taken)
        if (taken & is_set).any():
            taken = is_set
        else:
            variables[column] = variables[column - 1]
            taken = taken | is_set
    return variables


def by_statements(
    weights: NDArray[Any],
    sample: Floats,
    circuits: Circuits,
    scale: ScaledRows,
    owners: NDArray[np.int64] | None = None,
) -> NDArray[Any]:
    """A column matters as far as rows that belong together differ less in it than others do.

    With `owners`, that is each column's place in the `weights`, which several may share.
    """
    pairs, signs = linked_rows(circuits)
    together = pairs[signs > 0][:_MOST_LINKS]
    if len(together) < _FEWEST_LINKS:
        return weights
    gaps = np.square(scale(together[:, 0]) - scale(together[:, 1]))
    others = np.square(sample - np.random.default_rng(0).permutation(sample))
    if owners is not None:
        shares = np.eye(len(weights), dtype=np.float32)[owners]
        gaps, others = gaps @ shares, others @ shares
    usual = others.mean(0).clip(min=1e-12)
    explained = 1 - gaps.mean(0) / usual
    error = (others.std(0) / usual / np.sqrt(len(gaps))).clip(min=1e-6)
    # No column loses its weight unless some other clearly explains more than it could.
    best = (explained - _SURE * error).max()
    if best <= 0:
        return weights
    at_most = ((explained + error) / best).clip(LEAST, 1)
    at_least = ((explained - _SURE * error) / best).clip(0, 1)
    return np.asarray(np.clip(weights, np.sqrt(at_least), np.sqrt(at_most)), np.float32)
