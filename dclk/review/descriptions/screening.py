"""Keeps the work bounded on wide data, by choosing the columns that deserve a close look."""

import numpy as np
from scipy import sparse

from dclk.core.matrix import Matrix
from dclk.review.sample import Ints

_CELLS = 10_000_000  # that are looked at closely
_FEWEST = 20  # columns
_MOST = 500


def most_telling(rows: Matrix, labels: Ints, n_rows: int) -> Ints:
    """The places of some columns of these sampled rows. The clusters choose in turn.

    A cluster's first choice is where its mean lies furthest from that of all rows.
    """
    count = int(np.clip(_CELLS // n_rows, _FEWEST, _MOST))
    if rows.shape[1] <= count:
        return np.arange(rows.shape[1])
    _, groups, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    averaging = sparse.csr_array((1 / sizes[groups], (groups, np.arange(len(groups)))))
    if sparse.issparse(rows):
        used = np.flatnonzero(np.bincount(rows.indices, minlength=rows.shape[1]))
        means = (averaging @ (rows[:, used] != 0)).toarray()
        gaps = means - sizes @ means / len(groups)
    else:
        used = np.arange(rows.shape[1])
        centred = np.ma.masked_invalid(rows).anom(0)
        gaps = np.abs(averaging @ (centred / centred.std(0)).filled(0))
    choices = np.argsort(-gaps, axis=1, kind="stable")[:, :count].T.ravel()
    firsts = np.sort(np.unique(choices, return_index=True)[1])
    return np.sort(used[choices[firsts[:count]]])
