"""Circuits straight from arrays of pairs, with no source text in between."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dclk_compiler.isolation import SddWorker
from dclk_compiler.joint import with_joint
from dclk_compiler.pipeline import checked_count
from dclk_compiler.shapes import build_shape
from dclk_runtime.circuits import MAX_ROWS, Circuits
from dclk_runtime.errors import DclkError, DclkWarning, counted
from dclk_runtime.formula import Apart, Together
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
    joint: bool = False,
) -> Circuits:
    """`Together` for each must-link, then `Apart` for each cannot-link.

    >>> from_pairs([(0, 1)], [(1, 2), (0, 3)], n_clusters=4)
    <Circuits: 3 statements in 2 shapes, 4 clusters>

    The pairs are (m, 2) arrays of row numbers. `confidence` and `weight` are each one number,
    or one for each pair, must-links first. `joint` is that of `compile`.
    """
    k, n = checked_count(n_clusters, "clusters"), checked_count(n_points, "points")
    if k is None:
        raise DclkError("from_pairs needs n_clusters")
    must, cannot = _pairs(must_link, "must_link", n), _pairs(cannot_link, "cannot_link", n)
    if len(never := np.flatnonzero((cannot[:, 0] == cannot[:, 1]) | (k == 1))):
        raise DclkError(
            f"cannot_link[{never[0]}] is {cannot[never[0]].astype(int).tolist()}, "
            f"which can never hold with {counted(k, 'cluster')}"
        )
    looped = must[:, 0] == must[:, 1]
    if len(always := np.flatnonzero(looped | (k == 1))):
        pair = must[always[0]].astype(int).tolist()
        message = f"must_link[{always[0]}] is {pair}, which always holds"
        warnings.warn(f"{message} with {counted(k, 'cluster')}", DclkWarning, stacklevel=2)

    count = len(must) + len(cannot)
    weights = _column(weight, "weight", count)
    confidences = _column(confidence, "confidence", count)
    if len(bad := weights[~(np.isfinite(weights) & (weights > 0))]):
        raise DclkError(f"a weight must be finite and above 0, not {bad[0]:g}")
    if len(bad := confidences[~((confidences > 0.5) & (confidences <= 1))]):
        raise DclkError(f"a confidence must be above 0.5 and at most 1, not {bad[0]:g}")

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
        ids=None,
        shapes=shapes,
        rows=np.delete(rows, 2 * loops) if len(loops) else rows,
        shape_of=shape_of,
        weights=np.full(count, weights),
        confidences=np.full(count, confidences),
        lines=np.zeros(count, np.int32),
        names=blank,
        texts=blank,
    )
    return with_joint(circuits) if joint else circuits


def _pairs(given: ArrayLike | None, name: str, n_points: int | None) -> NDArray[Any]:
    """The checked pairs, in their own type and not copied."""
    try:
        pairs = np.asarray(list(given) if isinstance(given, set | zip) else given)
    except ValueError:
        raise DclkError(f"{name} must have shape (m, 2), but its rows differ in length") from None
    if given is None or pairs.size == 0:
        return np.zeros((0, 2), np.int32)
    if pairs.ndim != 2 or pairs.shape[1] != 2:
        raise DclkError(f"{name} must have shape (m, 2), not {pairs.shape}")
    if pairs.dtype.kind not in "iuf":
        raise DclkError(f"{name} must hold row numbers, not values of type {pairs.dtype}")
    limit = n_points or MAX_ROWS
    # In Python's numbers, since the array's type may not hold the limit exactly.
    within = pairs.min().item() >= 0 and pairs.max().item() < limit
    if not within or (pairs.dtype.kind == "f" and (pairs != np.floor(pairs)).any()):
        valid = (pairs >= 0) & (pairs < np.float64(limit)) & (pairs == np.floor(pairs))
        index = int(valid.all(axis=1).argmin())
        raise DclkError(
            f"{name}[{index}] is {pairs[index].tolist()}, "
            f"but rows are whole numbers from 0 to {limit - 1}"
        )
    return pairs


def _column(given: ArrayLike, name: str, count: int) -> NDArray[np.float64]:
    try:
        values = np.asarray(given, np.float64)
    except (TypeError, ValueError):
        raise DclkError(f"{name} must be a number or an array of numbers") from None
    if values.shape not in ((), (count,)):
        raise DclkError(f"{name} has shape {values.shape}, but there are {counted(count, 'pair')}")
    return np.atleast_1d(values)[:count]
