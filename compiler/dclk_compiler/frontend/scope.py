"""What names, ids and sets stand for: the rows behind each term of the source."""

from array import array
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from dclk_compiler import limits
from dclk_compiler.frontend.column_uses import ColumnUses
from dclk_compiler.frontend.named_clusters import NamedClusters
from dclk_compiler.frontend.refusals import AlreadyReported, EmptyInGroup, FileTooLarge
from dclk_compiler.frontend.row_sets import Rows, require_set_size, to_array, to_sequence, union
from dclk_grammar import syntax
from dclk_grammar.diagnostics import Mistake, closest, quoted
from dclk_grammar.explain_columns import MEASURE_EXAMPLES
from dclk_runtime.circuits.statement_table import MAX_ROWS
from dclk_runtime.errors import counted
from dclk_runtime.ids import Suggestions

if TYPE_CHECKING:
    from dclk_compiler.frontend.columns.conditions import Selector

# A def's parameters with the row that each stands for, or a loop's variable with its group's rows.
Arguments = Mapping[str, int | Sequence[int]]
Trace = list[tuple[syntax.Term, Sequence[int]]]  # the terms that brought in rows, with those rows

_OTHER_WORDS = {
    **dict.fromkeys(("ml", "mustlink", "must_link", "same"), "Together"),
    **dict.fromkeys(("cl", "cannotlink", "cannot_link", "different", "alldifferent"), "Apart"),
}


@dataclass
class Scope:
    """The definitions so far, and what is known about the data."""

    n_clusters: int | None
    n_points: int | None
    ids: Mapping[str, int] | None
    max_nodes: int
    text: str = ""
    selector: "Selector | None" = None
    names: NamedClusters = field(default_factory=NamedClusters)
    column_uses: ColumnUses = field(default_factory=ColumnUses)
    open_clusters: syntax.OpenClusters | None = None
    groups: dict[str, Sequence[int]] = field(default_factory=dict)
    defs: dict[str, syntax.Definition] = field(default_factory=dict)
    broken: set[str] = field(default_factory=set)
    asked_for_ids: bool = False
    nodes: int = 0
    points: int = 0
    patterns: int = 0  # of all loops
    trace: Trace | None = None
    is_probing: bool = False
    has_read_data: bool = False  # in the item at hand, perhaps through a group
    selecting: set[str] = field(default_factory=set)  # the groups and defs that depend on the data
    numbered_rows: "array[int]" = field(default_factory=lambda: array("i"))  # on the full path
    _selected: dict[syntax.Extent, Sequence[int]] = field(default_factory=dict)
    _sorted: dict[syntax.Extent, Rows] = field(default_factory=dict)

    @cached_property
    def max_points(self) -> int:
        n_rows = self.selector.table.n_rows if self.selector else 0
        return limits.MAX_FILE_POINTS + limits.MAX_POINTS_PER_ROW * n_rows

    def spend(self, at: syntax.Extent, points: int = 0) -> None:
        """Count one atom, connective or term, and the points or clusters that it stands for."""
        self.nodes += 1
        self.points += points
        if self.nodes > self.max_nodes:
            message = f"when expanded, the file passes its limit of {self.max_nodes:,} parts"
            raise FileTooLarge(at, message, "make its defs smaller, or its loops fewer")
        if self.points > self.max_points:
            message = f"the file's sets pass the limit of {self.max_points:,} points in all"
            raise FileTooLarge(at, message, "give large sets to fewer statements")

    def require_new(self, name: syntax.Name) -> None:
        if name.value in self.groups or name.value in self.defs:
            kind = "group" if name.value in self.groups else "def"
            raise Mistake(
                name.at,
                f"{quoted(name.value)} is already defined, as a {kind}",
                "groups and defs share one namespace; choose another name",
            )

    def definition(self, name: syntax.Name) -> syntax.Definition:
        if name.value in self.groups:
            message = f"{quoted(name.value)} is a group, not a def"
            raise Mistake(name.at, message, f"to keep it in one cluster: `Together({name.value})`")
        if name.value not in self.defs:
            if example := MEASURE_EXAMPLES.get(name.value.lower()):
                if name.value in self.broken:
                    raise AlreadyReported
                message = f"{quoted(name.value)} has no subject, and no def has this name"
                raise Mistake(name.at, message, f"it looks like {example}")
            raise self._unknown(name, "def", ["Together", "Apart", "Triplet", "In", *self.defs])
        return self.defs[name.value]

    def is_point(self, term: syntax.Term, arguments: Arguments) -> bool:
        if isinstance(term, syntax.Name):
            if term.value not in arguments:
                self._group(term, arguments)
            return isinstance(arguments.get(term.value), int)
        return isinstance(term, syntax.Integer | syntax.Id)

    def rows(
        self, term: syntax.Term, arguments: Arguments, may_be_empty: bool = False
    ) -> Sequence[int]:
        """The rows of a point or a set, each once, in the order written.

        Only a selection from a loop's group can be empty. Unless it may be, that ends the group.
        """
        rows: Sequence[int]
        match term:
            case syntax.Integer():
                rows = (self._row(term),)
            case syntax.Id():
                rows = (self._row_of_id(term),)
            case syntax.Name(name) if name in arguments:
                rows = (value,) if isinstance(value := arguments[name], int) else value
            case syntax.Name():
                rows = self._group(term, arguments)
            case syntax.Selection():
                rows = self._select(term, arguments)
            case syntax.All():
                if self.n_points is None:
                    if "points" in self.broken:
                        raise AlreadyReported
                    message = "`all` needs the number of points"
                    raise Mistake(term.at, message, "add `points N`, or give --points or n_points=")
                rows = range(self.n_points)
            case syntax.Range():
                require_rising(term)
                rows = range(self._row(term.low), self._row(term.high) + 1)
            case syntax.Braces(members):
                _require_members(term)
                rows = union((self.rows(member, arguments, True) for member in members), term.at)
        if not rows and not may_be_empty:
            raise EmptyInGroup
        require_set_size(len(rows), term.at)
        self.spend(term.at, len(rows))
        if self.trace is not None and _brings_rows(term, arguments):
            self.trace.append((term, rows))
        return rows

    def sorted_rows(self, term: syntax.Term, arguments: Arguments) -> Rows:
        """A set that is only asked what it holds. Its rows are no points, and leave no trace."""
        if term.at in self._sorted:
            return self._sorted[term.at]
        trace = self.trace
        self.trace = None
        try:
            rows = np.sort(to_array(self.rows(term, arguments)))
        finally:
            self.trace = trace
        if not _arguments_in(term, arguments):
            self._sorted[term.at] = rows
        return rows

    def require_data(self, at: syntax.Extent, what: str) -> "Selector":
        self.has_read_data = True
        if self.selector is None:
            advice = (
                "give the table with --data FILE, or data=; `fit` and `predict` take a table or a "
                "DataFrame, or an array with --ids TABLE --id-column NAME"
            )
            raise Mistake(at, f"{what} reads the data's columns, but no data was given", advice)
        return self.selector

    @contextmanager
    def probing(self) -> Iterator[Trace]:
        """While placeholders stand for rows, whose number and values must not be judged."""
        trace = self.trace = []
        self.is_probing = True
        try:
            yield trace
        finally:
            self.is_probing = False
            self.trace = None

    def spell_row(self, row: int) -> str:
        """`row 7`, with its id if it has one."""
        if row < 0:
            return "a parameter"
        if self.ids is None:
            return f"row {row}"
        return f"row {row} (id {quoted(next(islice(self.ids, row, None)))})"

    def clusters(self, term: syntax.Term) -> Sequence[int]:
        """The clusters of `In`'s second argument or of `in`. A name is still a placeholder."""
        clusters: Sequence[int]
        match term:
            case syntax.Integer():
                clusters = (self.cluster(term),)
            case syntax.Id():
                clusters = (self.names.placeholder(term),)
            case syntax.Range(low, high):
                require_rising(term)
                clusters = range(self.cluster(low), self.cluster(high) + 1)
            case syntax.Braces(members):
                _require_members(term)
                clusters = union(map(self.clusters, members), term.at)
            case _:
                raise Mistake(
                    term.at,
                    "expected a cluster number here",
                    'write `In(7, 3)` or `In(7, {0, 3})`; a name has quotes: `In(7, "spam")`',
                )
        require_set_size(len(clusters), term.at)
        self.spend(term.at, len(clusters))
        return clusters

    def _select(self, selection: syntax.Selection, arguments: Arguments) -> Sequence[int]:
        condition = selection.condition
        selector = self.require_data(condition.at, "`where`")
        if selection.members:
            parts = (self.rows(member, arguments, True) for member in selection.members)
            base = to_array(union(parts, selection.at))
            is_placeholder = base < 0
            rows = to_sequence(base[is_placeholder | selector.selects(condition, base.clip(min=0))])
        elif (known := self._selected.get(selection.at)) is None:
            rows = to_sequence(np.flatnonzero(selector.mask(condition)))
            self._selected[selection.at] = rows
        else:
            rows = known
        if rows and not self.is_probing:
            return rows
        if not selector.selects_any(condition):
            message = "no row meets this condition, so the set is empty"
            raise Mistake(condition.at, message, selector.why_empty(condition))
        if not rows and not uses_group(selection, arguments):
            message = "no member meets this condition, so the set is empty"
            advice = "other rows do: loosen the condition, or put more before `where`"
            raise Mistake(condition.at, message, advice)
        return rows

    def _group(self, name: syntax.Name, arguments: Arguments) -> Sequence[int]:
        if name.value in self.defs:
            message = f"{quoted(name.value)} is a def, not a point or a group"
            raise Mistake(name.at, message, "a def is a formula: call it with its points")
        if name.value not in self.groups:
            raise self._unknown(name, "group", [*arguments, "all", *self.groups])
        self.has_read_data |= name.value in self.selecting
        return self.groups[name.value]

    def _unknown(self, name: syntax.Name, kind: str, known: list[str]) -> Exception:
        if name.value in self.broken:
            return AlreadyReported()
        guess = closest(name.value, known)
        if kind == "def":
            guess = guess or _OTHER_WORDS.get(name.value.lower())
        advice = f"did you mean `{guess}`?" if guess else f"a {kind} is defined before its use"
        if kind == "group" and not guess:
            advice += ", and an id goes in double quotes"
        if kind == "group" and self.ids is not None and name.value in self.ids:
            advice = f'an id goes in double quotes: "{name.value}"'
        if kind == "group" and name.value.lower() == "where":
            advice = "a condition follows it: `{where age >= 65}`"
        if kind == "group" and self.selector and name.value in self.selector.table.names:
            advice = f"a column selects rows through a condition: `{{where {name.value} == ...}}`"
        return Mistake(name.at, f"unknown name {quoted(name.value)}", advice)

    def _row(self, point: syntax.Integer) -> int:
        if 0 <= point.value < (self.n_points or MAX_ROWS):
            self.numbered_rows.append(point.value)
            return point.value
        reason = "rows count from 0"
        advice = ""
        if point.value > 0:
            reason = f"rows stop at {MAX_ROWS - 1}"
            if self.n_points is not None:
                reason = f"the data has {self.n_points} row{'s' * (self.n_points != 1)}"
            advice = f"rows count from 0 to {(self.n_points or MAX_ROWS) - 1}"
        if point.value == self.n_points:
            advice = "rows count from 0; if this file counts from 1, subtract 1 from each point"
        elif self.ids is not None and str(point.value) in self.ids:
            advice = f'an unquoted number is a row; for the id, write "{point.value}"'
        raise Mistake(point.at, f"point {point.value} is out of range: {reason}", advice)

    def _row_of_id(self, point: syntax.Id) -> int:
        again = self.asked_for_ids
        self.asked_for_ids = True
        if self.ids is None:
            if again:
                raise AlreadyReported
            raise Mistake(
                point.at,
                "this is an id, but no ids were given",
                "give them with --ids, --id-column or ids=; a row number takes no quotes",
            )
        if point.value not in self.ids:
            advice = self._suggestions.advice(point.value)
            raise Mistake(point.at, f"unknown id {quoted(point.value)}", advice)
        return self.ids[point.value]

    @cached_property
    def _suggestions(self) -> Suggestions:
        return Suggestions(self.ids or ())

    def cluster(self, cluster: syntax.Integer) -> int:
        k = self.n_clusters
        if 0 <= cluster.value < (k or MAX_ROWS):
            return cluster.value
        reason = f": there {'is' if k == 1 else 'are'} {counted(k, 'cluster')}" if k else ""
        raise Mistake(
            cluster.at,
            f"cluster {cluster.value} is out of range{reason}",
            "clusters count from 0" + (f" to {k - 1}" if k else ""),
        )


def uses_group(node: syntax.Node, arguments: Arguments) -> bool:
    """Whether a loop's variable stands anywhere in it."""
    return any(not isinstance(value, int) for value in _arguments_in(node, arguments))


def _arguments_in(root: syntax.Node, arguments: Arguments) -> list[int | Sequence[int]]:
    if not arguments:
        return []
    names = (node.value for node in syntax.walk(root) if isinstance(node, syntax.Name))
    return [arguments[name] for name in names if name in arguments]


def _brings_rows(term: syntax.Term, arguments: Arguments) -> bool:
    """Not if it only passes on those of an argument, or of its members."""
    if isinstance(term, syntax.Braces | syntax.Selection):
        return not term.members
    return not (isinstance(term, syntax.Name) and term.value in arguments)


def require_rising(term: syntax.Range) -> None:
    low = term.low.value
    high = term.high.value
    if low > high:
        raise Mistake(term.at, f"the range {low}..{high} is reversed", f"write `{high}..{low}`")


def _require_members(term: syntax.Braces) -> None:
    if not term.members:
        raise Mistake(term.at, "this set is empty", "a set holds at least one member")
