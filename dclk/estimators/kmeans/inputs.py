"""Checks what only `ConstrainedKMeans` takes: the rows' weights, and distances to take means of."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from dclk.core.matrix import Matrix
from dclk.data.frames import places_by_id
from dclk.features.row_distances import MOST_COMPLETED
from dclk_compiler.solving.problem import Floats
from dclk_runtime.errors import DclkError, counted

_LARGEST = 1e100
_LEAST_WEIGHT = 1e-12  # of the mean


def checked_weights(
    given: ArrayLike, n_rows: int, ids: list[str] | None, id_column: str | None
) -> Floats:
    """A pandas Series with ids as its index is matched by them."""
    wanted = "the sample weights must be a number of at least 0 for each row"
    try:
        weights = np.array(given, np.float64)
    except (ValueError, TypeError, OverflowError, RuntimeError) as error:
        raise DclkError(f"{wanted}: {error}\nhelp: give an array of shape (n,)") from None
    if not weights.ndim:
        weights = np.full(n_rows, weights)
    if weights.ndim == 1 and ids and (places := places_by_id(given, ids, id_column)):
        weights = np.append(weights, np.nan)[places]
    if weights.shape != (n_rows,):
        raise DclkError(
            f"the data has {counted(n_rows, 'row')}, but sample_weight has shape {weights.shape}"
            "\nhelp: give one number for each row"
        )
    if not (usable := (weights >= 0) & (weights < _LARGEST)).all():
        raise DclkError(
            f"{wanted}, but row {usable.argmin()} has {weights[~usable][0]:g}"
            "\nhelp: give 0 to a row that should have no say in the centres"
        )
    if not weights.any():
        raise DclkError("all sample weights are zero\nhelp: leave them out, to weigh rows alike")
    return weights


def relative_weights(weights: Floats) -> Floats:
    """With a mean of 1. None is quite 0, so such rows still take their nearest centre."""
    return np.maximum(weights / float(weights.mean()), _LEAST_WEIGHT)


def check_means_of_distances(X: Matrix) -> None:
    if sparse.issparse(X) and X.shape[0] > MOST_COMPLETED:
        raise DclkError(
            "means need the distance between every two rows, and sparse distances are completed "
            f"for at most {MOST_COMPLETED:,} rows, not {X.shape[0]:,}"
            '\nhelp: use centers="medoid", or --method kmedoids'
        )
