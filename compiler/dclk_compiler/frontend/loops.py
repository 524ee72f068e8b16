"""`for each`: a statement for each group, with work in Python only for each *pattern* of group.

A row's *mark* is all that the body can tell about it: which of the conditions it meets, its value
in a summed column, and, if the body also names it outside the group, which row it is. Groups with
the same marks have one pattern. The body is expanded for the first of them, and the rest take the
rows that stand in the same places.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from dclk_compiler import limits
from dclk_compiler.frontend.column_uses import summed_column
from dclk_compiler.frontend.columns.conditions import Selector
from dclk_compiler.frontend.columns.grouping import Grouping, combine_codes
from dclk_compiler.frontend.expand import expand_statement
from dclk_compiler.frontend.refusals import EmptyInGroup
from dclk_compiler.frontend.row_sets import Rows, to_array, to_sequence
from dclk_compiler.frontend.scope import Arguments, Scope, uses_group
from dclk_compiler.frontend.statement_columns import LoopStatements
from dclk_grammar import syntax
from dclk_grammar.diagnostics import Mistake, quoted
from dclk_runtime.circuits.formula import Formula, Sum
from dclk_runtime.circuits.measures import MEASURES
from dclk_runtime.circuits.sums import MAX_VALUE
from dclk_runtime.ragged import ranges, starts_of
from dclk_runtime.strings import Strings

Indices = NDArray[np.int64]

_PLACEHOLDER = (-1,)  # a group of one row, which meets every condition
_LONGEST_BODY = 120  # characters of it in each statement's text
_NAME_PER_NODE = 20  # characters of a statement's name that count as one part of the file
_MARGIN = 1e-6  # relative; far more than a sum of floats can be off


@dataclass(frozen=True, eq=False)
class _Groups:
    rows: Rows  # group by group, and within each by mark
    starts: Indices  # of each group, and then the end
    marks: NDArray[np.int32] | None  # of those rows, unless the body tells none apart

    @cached_property
    def sizes(self) -> Indices:
        return np.diff(self.starts)

    def of(self, group: int) -> Rows:
        return self.rows[self.starts[group] : self.starts[group + 1]]


def expand_loop(
    statement: syntax.Statement, loop: syntax.Loop, selector: Selector, scope: Scope
) -> LoopStatements:
    """Groups for which the statement always holds are still among them."""
    grouping = _group(loop, selector, scope)
    probed, named = _probe(statement, loop, scope)
    marks = _marks(statement.formula, loop, grouping.rows, named, selector, scope)
    groups = _sort(grouping, marks)
    chosen = np.arange(len(groups.sizes))
    if isinstance(body := statement.formula, syntax.Measure) and not named.any():
        assert isinstance(probed, Sum)
        chosen = chosen[~_within_bounds(body, probed, groups, selector)]
    pattern_of = _patterns(groups, chosen)
    _, firsts = np.unique(pattern_of, return_index=True)
    _count_patterns(len(firsts), loop, scope)

    formulas: list[Formula | None] = []
    places = []
    for group in chosen[firsts].tolist():
        members = groups.of(group)
        try:
            formula, rows = _expand_group(statement, loop, members, scope)
        except Mistake as mistake:
            label = grouping.labels("for ", members[:1])[0]
            raise replace(mistake, message=f"{label}, {mistake.message}") from None
        formulas.append(formula)
        places.append(_places(to_array(rows), members))

    widths = np.array([len(each) for each in places], np.int64)
    is_made = widths[pattern_of] > 0
    chosen = chosen[is_made]
    pattern_of = pattern_of[is_made]
    scope.nodes += len(chosen) * (1 + len(statement.name) // _NAME_PER_NODE)
    scope.spend(loop.at, int(widths[pattern_of].sum()))
    body_text = f"{_shorten(statement.text)} "
    texts = Strings.blank(0)
    if len(chosen):
        texts = grouping.labels(f"{body_text}for ", groups.rows[groups.starts[chosen]])
    rows = to_sequence(_fill(places, widths, pattern_of, groups, chosen))
    return LoopStatements(formulas, pattern_of, rows, texts, len(body_text))


def _group(loop: syntax.Loop, selector: Selector, scope: Scope) -> Grouping:
    table = selector.table
    if len(loop.keys) > limits.MAX_LOOP_KEYS:
        message = f"a loop takes at most {limits.MAX_LOOP_KEYS} columns"
        raise Mistake(loop.keys[-1].at, message, "join them into one column of the data")
    if loop.points is None or isinstance(loop.points, syntax.All):
        rows = np.arange(table.n_rows, dtype=np.int32)
    else:
        rows = np.sort(to_array(scope.rows(loop.points, {})))
    scope.spend(loop.at, len(rows))
    grouping = Grouping(table, loop.keys, rows)
    if not len(grouping.rows):
        message = "each of this loop's rows has a missing key, so there is no group"
        raise Mistake(loop.keys[0].at, message, "fill the keys in, or remove the statement")
    return grouping


def _probe(
    statement: syntax.Statement, loop: syntax.Loop, scope: Scope
) -> tuple[Formula, NDArray[np.bool_]]:
    """Finds the mistakes that are no group's own, and the rows that the body names by itself."""
    variable = loop.variable
    arguments = {variable.value: _PLACEHOLDER}
    with scope.probing() as trace:
        formula, _ = expand_statement(statement, scope, arguments)
    if not uses_group(statement.formula, arguments):
        is_measure = isinstance(statement.formula, syntax.Measure)
        raise Mistake(
            variable.at,
            f"the statement does not use {quoted(variable.value)}, so every group makes the same",
            f"add `of {variable.value}`" if is_measure else "use it as a set, or remove the loop",
        )
    named = np.zeros(scope.n_points or 0, np.bool_)
    for _, rows in trace:
        named[to_array(rows)] = True
    return formula, named


def _marks(
    body: syntax.Expression,
    loop: syntax.Loop,
    rows: Rows,
    named: NDArray[np.bool_],
    selector: Selector,
    scope: Scope,
) -> NDArray[np.int32] | None:
    arguments: Arguments = {loop.variable.value: _PLACEHOLDER}
    traits: list[NDArray[np.generic]] = [
        selector.mask(node.condition)[rows]
        for node in syntax.walk(body)
        if isinstance(node, syntax.Selection) and uses_group(node, arguments)
    ]
    if isinstance(body, syntax.Measure):
        if column := summed_column(body):
            traits.append(selector.table.values(column, body.word)[rows])
        elif not isinstance(body.subject, syntax.Column) and not uses_group(
            body.subject, arguments
        ):
            traits.append(np.isin(rows, scope.sorted_rows(body.subject, {})))
    if named.any():
        traits.append(np.where(named[rows], rows, -1))
    scope.spend(loop.at, len(traits) * len(rows))
    return combine_codes(traits) if traits else None


def _sort(grouping: Grouping, marks: NDArray[np.int32] | None) -> _Groups:
    keys = grouping.group_of.astype(np.int64) << 32
    # With its place in the low bits, each key is sorted as a plain number, which is far quicker.
    by_mark = np.arange(len(keys)) if marks is None else np.argsort(marks, kind="stable")
    order = by_mark[np.sort(keys[by_mark] | np.arange(len(keys))) & 2**32 - 1]
    starts = starts_of(np.bincount(grouping.group_of))
    return _Groups(grouping.rows[order], starts, None if marks is None else marks[order])


def _within_bounds(
    body: syntax.Measure, bounds: Sum, groups: _Groups, selector: Selector
) -> NDArray[np.bool_]:
    """The groups of which no rows could break the bounds. Each might be a pattern of its own."""
    if (column := summed_column(body)) is None:
        return np.zeros(len(groups.sizes), np.bool_)
    values = selector.table.values(column, body.word)[groups.rows]
    values[np.abs(values) > MAX_VALUE] = np.nan
    starts = groups.starts[:-1]
    if MEASURES[body.word].is_average:
        least = np.minimum.reduceat(values, starts)
        most = np.maximum.reduceat(values, starts)
    else:
        least = np.add.reduceat(values.clip(max=0), starts) * (1 + _MARGIN)
        most = np.add.reduceat(values.clip(min=0), starts) * (1 + _MARGIN)
    return np.asarray((bounds.low <= least) & (most <= bounds.high))


def _patterns(groups: _Groups, chosen: Indices) -> NDArray[np.int32]:
    """For each of the chosen groups, a number from 0, in order of first appearance."""
    sizes = groups.sizes[chosen]
    if groups.marks is None or not len(chosen):
        return combine_codes([sizes])
    among_equals = np.zeros(len(chosen), np.int64)
    order = np.argsort(sizes, kind="stable")
    for equals in np.split(order, np.flatnonzero(np.diff(sizes[order])) + 1):
        marks = groups.marks[groups.starts[chosen[equals], None] + np.arange(sizes[equals[0]])]
        as_bytes = marks.view(f"V{marks[0].nbytes}").ravel()
        among_equals[equals] = np.unique(as_bytes, return_inverse=True)[1]
    return combine_codes([sizes, among_equals])


def _count_patterns(count: int, loop: syntax.Loop, scope: Scope) -> None:
    if scope.patterns + count > limits.MAX_LOOP_PATTERNS:
        raise Mistake(
            loop.at,
            f"this loop has {count:,} groups that differ in their sizes, selections or values; "
            f"the limit for a file's loops is {limits.MAX_LOOP_PATTERNS:,}",
            "round the summed column, use fewer conditions, or take fewer groups with `in`",
        )
    scope.patterns += count


def _expand_group(
    statement: syntax.Statement, loop: syntax.Loop, members: Rows, scope: Scope
) -> tuple[Formula | None, Sequence[int]]:
    """None, with no rows, where a selection is empty."""
    try:
        formula, rows = expand_statement(
            statement, scope, {loop.variable.value: to_sequence(members)}
        )
    except EmptyInGroup:
        return None, ()
    return formula, rows


def _places(rows: Rows, members: Rows) -> Indices:
    """Each row's place among the members. One that is not there is given as `~row`."""
    order = np.argsort(members)
    nearest = order[np.searchsorted(members, rows, sorter=order).clip(max=len(members) - 1)]
    return np.where(members[nearest] == rows, nearest, ~rows)


def _fill(
    places: list[Indices],
    widths: Indices,
    pattern_of: NDArray[np.int32],
    groups: _Groups,
    chosen: Indices,
) -> Rows:
    """The rows of the chosen groups' statements, end to end."""
    counts = widths[pattern_of]
    every = np.concatenate([np.zeros(0, np.int64), *places])
    own = every[ranges(starts_of(widths)[pattern_of], counts)]
    rows: Rows = groups.rows[np.repeat(groups.starts[chosen], counts) + own.clip(min=0)]
    is_fixed = own < 0
    rows[is_fixed] = ~own[is_fixed]
    return rows


def _shorten(body: str) -> str:
    return body if len(body) <= _LONGEST_BODY else f"{body[: _LONGEST_BODY - 3]}..."
