"""Circuits from a rule and an array of points, with work in Python only for each shape."""

import warnings
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from dclk_compiler.form_choice import constant_value
from dclk_compiler.pipeline import checked_rows
from dclk_compiler.point_arrays import checked_points, checked_scores, shown
from dclk_compiler.rules import Template
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.errors import DclkError, DclkWarning
from dclk_runtime.ragged import ranges
from dclk_runtime.strings import Strings


def fill(
    template: Template,
    given: object,
    k: int,
    weight: object,
    confidence: object,
    n_points: int | None,
    ids: Iterable[object] | None,
) -> Circuits:
    """The arguments are those of `Rule.circuits`."""
    n, row_of = checked_rows(n_points, ids)
    points = checked_points(given, "points", len(template.variables), n, row_of).astype(np.int32)
    count = len(points)
    weights, confidences = checked_scores(
        template.weight if weight is None else weight,
        template.confidence if confidence is None else confidence,
        count,
        "row",
    )
    patterns, pattern_of = _patterns(points)
    # A statement for each pattern, whose points are the columns that fill its slots.
    models = template.compile(k, patterns.tolist())
    shape_of = models.shape_of[pattern_of]
    _report_constants(models, shape_of, points)
    widths = np.diff(models.offsets)[pattern_of]
    columns = models.rows[ranges(models.offsets[pattern_of], widths)]
    used = np.bincount(shape_of, minlength=len(models.shapes)) > 0
    return replace(
        models,
        n_points=n,
        ids=None if row_of is None else Strings.pack(list(row_of)),
        shapes=tuple(models.shapes[number] for number in np.flatnonzero(used)),
        rows=points[np.repeat(np.arange(count), widths), columns],
        shape_of=(np.cumsum(used, dtype=np.int32) - 1)[shape_of],
        weights=weights,
        confidences=confidences,
        lines=np.zeros(count, np.int32),
        names=Strings.pack([models.names[0]]).repeated(count),
        texts=Strings.blank(count),
    )


def _patterns(points: NDArray[np.int32]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The ways in which rows repeat their own points, and each row's way. The first repeats none.

    A pattern gives each column the first column with its point.
    """
    repeating = np.flatnonzero((np.diff(np.sort(points, axis=1), axis=1) == 0).any(axis=1))
    some = points[repeating]
    firsts = np.stack([(some == column[:, None]).argmax(1) for column in some.T], axis=1)
    found, inverse = np.unique(firsts, axis=0, return_inverse=True)
    pattern_of = np.zeros(len(points), np.int64)
    pattern_of[repeating] = inverse.ravel() + 1
    return np.vstack([np.arange(points.shape[1]), found]), pattern_of


def _report_constants(
    models: Circuits, shape_of: NDArray[np.int32], points: NDArray[np.int32]
) -> None:
    """As in source, a statement that never holds is an error, and one that must is a warning."""
    values = [constant_value(shape) for shape in models.shapes]
    if values[models.shape_of[0]] is not None:
        return  # the rule itself is constant, which its compiler has said
    never, always = (
        np.flatnonzero(np.array([value is wanted for value in values])[shape_of])
        for wanted in (False, True)
    )
    if len(never):
        raise DclkError(
            f"{shown(points, 'points', never[0])}, for which the rule can never hold"
            "\nhelp: leave out the rows that repeat a point in this way"
        )
    if len(always):
        others = f", as it does for {len(always) - 1:,} more" if len(always) > 1 else ""
        message = f"{shown(points, 'points', always[0])}, for which the rule always holds{others}"
        warnings.warn(message, DclkWarning, stacklevel=4)
