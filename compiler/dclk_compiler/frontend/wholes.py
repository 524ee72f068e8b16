"""The statements that stand alone: `size`, `total`, `share`, `mean` and `Apart` of sets.

Each function gives the formula, and its rows in the order of its slots.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from dclk_compiler.frontend.column_uses import summed_column
from dclk_compiler.frontend.intervals import count_bounds, measure_bounds
from dclk_compiler.frontend.refusals import NEVER, Impossible, RowsDemanded
from dclk_compiler.frontend.row_sets import Rows, require_set_size, to_array, to_sequence
from dclk_compiler.frontend.scope import Arguments, Scope, uses_group
from dclk_grammar import syntax
from dclk_grammar.diagnostics import Mistake, quoted
from dclk_grammar.explain_columns import MEASURE_EXAMPLES
from dclk_grammar.parser import spell_column
from dclk_grammar.source import one_line
from dclk_runtime.circuits.formula import ApartSets, Size, Sum
from dclk_runtime.circuits.measures import MEASURES
from dclk_runtime.circuits.statement_table import MAX_CLUSTERS
from dclk_runtime.circuits.summaries.bounds import why_impossible
from dclk_runtime.circuits.sums import MAX_VALUE, pack_values
from dclk_runtime.errors import counted

_LONGEST_SUBJECT = 60  # characters of a set's source that a formula keeps


def expand_size(
    size: syntax.Size, scope: Scope, arguments: Arguments
) -> tuple[Size, Sequence[int]]:
    low, high = count_bounds(size.bounds, "points")
    rows = counted_rows(size.points, "size", low > 0, scope, arguments)
    n = len(rows)
    high = max(low, n) if high is None else high
    cluster = None if size.cluster is None else scope.clusters(size.cluster)[0]
    formula = Size(n, low, high, cluster)
    if not scope.is_probing:
        _require_room(formula, scope.n_clusters, size.bounds.at)
    return formula, rows


def expand_measure(
    measure: syntax.Measure, scope: Scope, arguments: Arguments
) -> tuple[Sum, Sequence[int]]:
    word = measure.word
    low, high = measure_bounds(measure)
    column = summed_column(measure)
    if column is not None:
        every_value = scope.require_data(column.at, f"`{word}`").table.values(column, word)
    demands_rows = not MEASURES[word].is_average and not low <= 0 <= high
    if column is None:
        members = _subject_rows(measure, scope, arguments)
    points = measure.points or _every_row(measure, scope)
    rows = to_array(counted_rows(points, word, demands_rows, scope, arguments))
    cluster = None if measure.cluster is None else scope.clusters(measure.cluster)[0]
    if rows.min() < 0:  # a placeholder, which has no value
        return Sum(len(rows), low, high, cluster, word), to_sequence(rows)

    if column is None:
        values = _is_among(rows, members).astype(np.float64)
        subject = _shorten(scope.text[slice(*measure.subject.at)])
    else:
        values = every_value[rows]
        subject = column.name
        _require_values(values, rows, column, scope)
    order = np.argsort(values, kind="stable")  # so that equal multisets are one shape
    formula = Sum(len(rows), low, high, cluster, word, pack_values(values[order]), subject)
    if not scope.is_probing and (reason := _why_never(formula, scope.n_clusters)):
        advice = "widen the bounds" + ", or change the number of clusters" * (word == "total")
        raise Impossible(measure.bounds.at, f"{NEVER}: {reason}", advice)
    return formula, to_sequence(rows[order])


def expand_apart_sets(
    call: syntax.Call, scope: Scope, arguments: Arguments
) -> tuple[ApartSets, Sequence[int]]:
    sets = [to_array(scope.rows(term, arguments)) for term in call.arguments]
    formula = ApartSets(tuple(map(len, sets)))
    require_set_size(formula.count, call.at)
    rows = np.concatenate(sets)
    if scope.is_probing:
        return formula, to_sequence(rows)
    order = np.argsort(rows, kind="stable")
    repeats = order[1:][np.diff(rows[order]) == 0]
    if len(repeats):
        place = repeats.min()
        term = call.arguments[np.searchsorted(np.cumsum(formula.sizes), place, side="right")]
        raise Impossible(
            term.at,
            f"the sets of `Apart` overlap: {scope.spell_row(rows[place])} is in an earlier one too",
            "no row can be apart from itself: leave it out of one of them",
        )
    if (k := scope.n_clusters) is not None and len(sets) > k:
        message = f"{NEVER}: {len(sets):,} sets cannot be apart in {counted(k, 'cluster')}"
        raise Impossible(call.at, message, "allow more clusters, or join some of the sets")
    return formula, to_sequence(rows)


def counted_rows(
    points: syntax.Term, word: str, demands_rows: bool, scope: Scope, arguments: Arguments
) -> Sequence[int]:
    """The set of an atom that counts. If it `demands_rows`, no empty set meets its bounds."""
    if scope.is_point(points, arguments):
        raise Mistake(points.at, f"`{word}` takes a set", "put the points in braces: `{a, b, c}`")
    if not demands_rows:
        return scope.rows(points, arguments)
    if rows := scope.rows(points, arguments, may_be_empty=True):
        return rows
    raise RowsDemanded(
        points.at,
        f"{NEVER}: this selection is empty, and `{word}` demands rows of it",
        "lower the bound, or leave such groups out with `for each ... in {where ...}`",
    )


def _every_row(measure: syntax.Measure, scope: Scope) -> syntax.All:
    if scope.n_points is None and "points" not in scope.broken:
        message = f"without `of`, `{measure.word}` needs the number of points"
        raise Mistake(measure.at, message, "add `points N`, or give the table with --data or data=")
    return syntax.All(measure.at)


def _require_room(size: Size, k: int | None, at: syntax.Extent) -> None:
    n = size.count
    sharing = (k or 0) if size.cluster is None or k == 1 else 0  # the clusters that must share all
    has = f"the set has {counted(n, 'point')}"
    advice = f"{n // sharing}..{-(-n // sharing)} is the most even range" if sharing else ""
    each = f"{counted(sharing or 1, 'cluster')} of at"
    if (need := max(sharing, 1) * size.low) > n:
        message = f"{NEVER}: {has}, and {each} least {size.low:,} would need {need:,}"
        raise Impossible(at, message, advice)
    if sharing and sharing * size.high < n:
        message = f"{NEVER}: {has}, and {each} most {size.high:,} can take {sharing * size.high:,}"
        raise Impossible(at, message, advice)


def _subject_rows(measure: syntax.Measure, scope: Scope, arguments: Arguments) -> Rows:
    """The set whose share is taken, sorted. A loop's groups may all have the same one."""
    subject = measure.subject
    word = measure.word
    example = f"it looks like {MEASURE_EXAMPLES[word]}"
    if MEASURES[word].subject == "column":
        advice = f"{example}; a set follows `of`, and `size` counts rows"
        raise Mistake(subject.at, f"`{word}` takes a column, not a set", advice)
    if isinstance(subject, syntax.Column):
        raise Mistake(subject.at, f"`{word}` takes a set, not a column", example)
    if scope.is_point(subject, arguments):
        raise Mistake(subject.at, f"`{word}` takes a set", "put the points in braces: `{a, b, c}`")
    if uses_group(subject, arguments):
        return np.sort(to_array(scope.rows(subject, arguments, may_be_empty=True)))
    return scope.sorted_rows(subject, arguments)


def _is_among(rows: Rows, members: Rows) -> NDArray[np.bool_]:
    """`members` are sorted, so the time hardly grows with them."""
    return np.searchsorted(members, rows) < np.searchsorted(members, rows, side="right")


def _shorten(source: str) -> str:
    text = one_line(source)
    return text if len(text) <= _LONGEST_SUBJECT else f"{text[: _LONGEST_SUBJECT - 4]}...}}"


def _require_values(
    values: NDArray[np.float64], rows: Rows, column: syntax.Column, scope: Scope
) -> None:
    bad = np.flatnonzero(~(np.abs(values) <= MAX_VALUE))
    if not len(bad):
        return
    value = values[bad[0]]
    is_alike = np.isnan(values[bad]) == math.isnan(value)
    others = int(is_alike.sum()) - 1
    place = scope.spell_row(rows[bad[0]]) + f" and {others:,} more" * bool(others)
    name = spell_column(column.name)
    if math.isnan(value):
        advice = f"fill it in, or leave such rows out: of {{where {name} is not missing}}"
        raise Mistake(column.at, f"{quoted(column.name)} is missing in {place}", advice)
    raise Mistake(
        column.at,
        f"{quoted(column.name)} is {value:g} in {place}, and cannot be summed",
        f"a value lies within {MAX_VALUE:g} of 0: correct it, or leave the row out with `of`",
    )


def _why_never(formula: Sum, k: int | None) -> str:
    """With no k, only a reason that holds for every k."""
    if k is not None:
        return why_impossible(formula, k)
    if formula.cluster is None and not MEASURES[formula.word].is_average:
        if formula.high <= 0:
            return ""
        formula = replace(formula, low=-math.inf)  # what is left only gets easier as k grows
    return why_impossible(formula, MAX_CLUSTERS)
