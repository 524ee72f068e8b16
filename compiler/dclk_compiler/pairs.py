"""Circuits straight from arrays of pairs, with no source text in between."""

import warnings
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from dclk_compiler.form_choice import build_shape
from dclk_compiler.joint import with_joint
from dclk_compiler.pipeline import checked_count, checked_rows
from dclk_compiler.point_arrays import checked_points, checked_scores, shown
from dclk_compiler.sdd.isolation import SddWorker
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.formula import Apart, Together
from dclk_runtime.errors import DclkError, DclkWarning, counted
from dclk_runtime.strings import Strings

_MUST, _CANNOT, _SELF = range(3)
_FORMULAS = (Together((0, 1)), Apart((0, 1)), Together((0,)))


def from_pairs(
    must_link: ArrayLike | None = None,
    cannot_link: ArrayLike | None = None,
    n_clusters: int | None = None,
    confidence: ArrayLike = 1.0,
    *,
    weight: ArrayLike = 1.0,
    n_points: int | None = None,
    ids: Iterable[object] | None = None,
    joint: bool = False,
) -> Circuits:
    """Make circuits straight from arrays of pairs.

    It takes any number of pairs, and runs no Python for each. It does not look for conflicts:
    `fit` and `find_conflict` do.

    Parameters
    ----------
    must_link, cannot_link : array-like of shape (m, 2), optional
        Pairs that are together, and apart. A number is a row's position, and text is an id.
    n_clusters : int
        The number of clusters, k. It must be given.
    confidence : float or array-like, default=1.0
        Above 0.5 and at most 1: one number, or one for each pair, must-links first.
    weight : float or array-like, default=1.0
        Above 0: one number, or one for each pair, must-links first.
    n_points : int, optional
        The number of rows.
    ids : iterable, optional
        A name for each row. Give numeric ids in the points as text, since a number is a row.
    joint : bool, default=False
        Whether connected hard statements are scored jointly, as in `dclk.compile`.

    Returns
    -------
    Circuits
        `Together` for each must-link, then `Apart` for each cannot-link.

    Raises
    ------
    DclkError
        For a pair that can never hold, and for an unknown id, with the nearest known one.

    Warns
    -----
    DclkWarning
        For a pair that always holds, and for numbers that could all be the ids of other rows.

    Examples
    --------
    >>> import dclk
    >>> dclk.from_pairs([(0, 1)], [(1, 2), (0, 3)], n_clusters=4)
    <Circuits: 3 statements in 2 shapes, 4 clusters>
    >>> dclk.from_pairs([("007", "b")], n_clusters=2, ids=["007", "a", "b"]).statement(0).points
    (0, 2)
    """
    k = checked_count(n_clusters, "clusters")
    n, row_of = checked_rows(n_points, ids)
    if k is None:
        raise DclkError("from_pairs needs n_clusters")
    must = checked_points(must_link, "must_link", 2, n, row_of)
    cannot = checked_points(cannot_link, "cannot_link", 2, n, row_of)
    with_k = f"with {counted(k, 'cluster')}"
    if len(never := np.flatnonzero((cannot[:, 0] == cannot[:, 1]) | (k == 1))):
        raise DclkError(f"{shown(cannot, 'cannot_link', never[0])}, which can never hold {with_k}")
    looped = must[:, 0] == must[:, 1]
    if len(always := np.flatnonzero(looped | (k == 1))):
        message = f"{shown(must, 'must_link', always[0])}, which always holds {with_k}"
        warnings.warn(message, DclkWarning, stacklevel=2)

    count = len(must) + len(cannot)
    weights, confidences = checked_scores(weight, confidence, count, "pair")
    loops = np.flatnonzero(looped)
    present = np.array([len(must) - len(loops), len(cannot), len(loops)]) > 0
    with SddWorker() as worker:
        shapes = tuple(build_shape(_FORMULAS[kind], k, worker) for kind in np.flatnonzero(present))
    numbers = np.cumsum(present, dtype=np.int32) - 1
    shape_of = np.repeat(numbers[[_MUST, _CANNOT]], [len(must), len(cannot)])
    shape_of[loops] = numbers[_SELF]
    rows = np.concatenate([must, cannot], dtype=np.int32, casting="unsafe").ravel()
    blank = Strings.blank(count)
    circuits = Circuits(
        n_clusters=k,
        n_points=n,
        ids=None if row_of is None else Strings.pack(list(row_of)),
        shapes=shapes,
        rows=np.delete(rows, 2 * loops) if len(loops) else rows,
        shape_of=shape_of,
        weights=weights,
        confidences=confidences,
        lines=np.zeros(count, np.int32),
        names=blank,
        texts=blank,
    )
    return with_joint(circuits) if joint else circuits
