"""Checks the arrays that stand in for source text: points, weights and confidences."""

import numbers
from collections.abc import Iterator, Mapping
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dclk_runtime.circuits.statement_table import MAX_ROWS
from dclk_runtime.errors import DclkError, counted
from dclk_runtime.ids import Suggestions, clash_with_ids

Ids = Mapping[str, int] | None

_AS_TEXT = "a number is always a row; give ids as text, as with `.astype(str)`"


def as_array(given: object, name: str, width: int) -> NDArray[Any]:
    """(m, width): numbers, or else objects that are no numbers. An array is not copied."""
    shape = f"{name} must have shape (m, {width})"
    given = list(given) if isinstance(given, set | Iterator) else _on_cpu(given)
    try:
        points = np.asarray(given)
    except ValueError:
        raise DclkError(f"{shape}, but its rows differ in length") from None
    if given is None or points.size == 0:
        return np.zeros((0, width), np.int32)
    if points.dtype.kind in "UT":
        points = np.asarray(given, object)  # as text, a row among ids would pass for an id
    if points.ndim == width == 1:
        points = points[:, None]
    if points.ndim != 2 or points.shape[1] != width:
        raise DclkError(f"{shape}, not {points.shape}")
    if points.dtype == object:
        numeric = {issubclass(kind, numbers.Real) for kind in set(map(type, points.flat))}
        if numeric == {False}:
            return points
        if False in numeric:
            raise DclkError(f"{name} mixes numbers with other values\nhelp: {_AS_TEXT}")
        points = np.array(points.tolist())
    if points.dtype.kind not in "iuf":
        raise DclkError(f"{name} must hold row numbers, not values of type {points.dtype}")
    return points


def checked_points(
    given: object, name: str, width: int, n_points: int | None, row_of: Ids
) -> NDArray[Any]:
    """(m, width) row numbers. An array of them keeps its own type, and is not copied."""
    points = as_array(given, name, width)
    if points.dtype == object:
        return _rows_of_ids(points, name, row_of)
    if points.size:
        _require_rows(points, name, n_points or MAX_ROWS, row_of)
    if row_of is not None and (clash := clash_with_ids(points, row_of)):
        raise DclkError(
            f"{clash[0]} in {name} could be row {clash[0]}, or the id of row {clash[1]}"
            "\nhelp: if the numbers are ids, give them as text: np.array(numbers).astype(str)"
            "\nhelp: if they are rows, give those rows' ids: np.take(ids, numbers).astype(str)"
        )
    return points


def checked_scores(
    weight: object, confidence: object, count: int, noun: str
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """A weight and a confidence for each of `count` statements, which messages call `noun`."""
    weights = _column(weight, "weight", count, noun)
    confidences = _column(confidence, "confidence", count, noun)
    if len(bad := weights[~(np.isfinite(weights) & (weights > 0))]):
        raise DclkError(f"a weight must be finite and above 0, not {bad[0]:g}")
    if len(bad := confidences[~((confidences > 0.5) & (confidences <= 1))]):
        raise DclkError(f"a confidence must be above 0.5 and at most 1, not {bad[0]:g}")
    return np.full(count, weights), np.full(count, confidences)


def shown(points: NDArray[Any], name: str, index: int) -> str:
    return f"{name}[{index}] is {points[index].astype(int).tolist()}"


def _on_cpu(given: object) -> object:
    return given.detach().cpu() if hasattr(given, "detach") else given


def _rows_of_ids(points: NDArray[Any], name: str, row_of: Ids) -> NDArray[np.int32]:
    if row_of is None:
        raise DclkError(
            f"{name} must hold row numbers, not {points.flat[0]!r}"
            "\nhelp: to name rows by id, give the data's ids with ids="
        )
    found = map(row_of.get, map(str, points.flat), repeat(-1))
    rows = np.fromiter(found, np.int32, points.size)
    if rows.min() < 0:
        place = int(rows.argmin())
        unknown = str(points.flat[place])
        raise DclkError(
            f"{name}[{place // points.shape[1]}] has the unknown id {unknown!r}"
            f"\nhelp: {Suggestions(row_of).advice(unknown)}"
        )
    return rows.reshape(points.shape)


def _require_rows(points: NDArray[Any], name: str, limit: int, row_of: Ids) -> None:
    # In Python's numbers, since the array's type may not hold the limit exactly.
    within = points.min().item() >= 0 and points.max().item() < limit
    if within and not (points.dtype.kind == "f" and (points != np.floor(points)).any()):
        return
    valid = (points >= 0) & (points < np.float64(limit)) & (points == np.floor(points))
    index = int(valid.all(axis=1).argmin())
    row = points[index].tolist()
    message = f"{name}[{index}] is {row}, but rows are whole numbers from 0 to {limit - 1}"
    if row_of is not None and all(str(point) in row_of for point in row):
        message += f"\nhelp: {_AS_TEXT}"
    elif points.max().item() == limit and points.min().item() > 0:
        message += "\nhelp: if these count from 1, subtract 1 from each"
    raise DclkError(message)


def _column(given: object, name: str, count: int, noun: str) -> NDArray[np.float64]:
    try:
        values = np.asarray(_on_cpu(given), np.float64)
    except (TypeError, ValueError):
        raise DclkError(f"{name} must be a number or an array of numbers") from None
    if values.shape not in ((), (count,)):
        raise DclkError(f"{name} has shape {values.shape}, but there are {counted(count, noun)}")
    return np.atleast_1d(values)[:count]
