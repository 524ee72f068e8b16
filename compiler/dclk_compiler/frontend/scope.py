"""What names, ids and sets stand for: the rows behind each term of the source."""

from array import array
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from dclk_compiler import limits
from dclk_grammar import syntax
from dclk_grammar.diagnostics import Mistake, closest, quoted
from dclk_runtime.circuits.statement_table import MAX_ROWS
from dclk_runtime.errors import counted
from dclk_runtime.ids import Suggestions

Arguments = Mapping[str, int]  # a def's parameters, with the rows that they stand for
Trace = list[tuple[syntax.Term, Sequence[int]]]  # the terms that brought in rows, with those rows

_OTHER_WORDS = {
    **dict.fromkeys(("ml", "mustlink", "must_link", "same"), "Together"),
    **dict.fromkeys(("cl", "cannotlink", "cannot_link", "different", "alldifferent"), "Apart"),
}


class AlreadyReported(Exception):
    """The item fails only because of a mistake that already has its message."""


class FileTooLarge(Mistake):
    """Nothing after this is worth reading."""


@dataclass
class Scope:
    """The definitions so far, and what is known about the data."""

    n_clusters: int | None
    n_points: int | None
    ids: Mapping[str, int] | None
    max_nodes: int
    groups: dict[str, Sequence[int]] = field(default_factory=dict)
    defs: dict[str, syntax.Definition] = field(default_factory=dict)
    broken: set[str] = field(default_factory=set)
    asked_for_ids: bool = False
    nodes: int = 0
    points: int = 0
    trace: Trace | None = None

    def spend(self, at: syntax.Extent, points: int = 0) -> None:
        """Count one atom, connective or term, and the points or clusters that it stands for."""
        self.nodes += 1
        self.points += points
        if self.nodes > self.max_nodes:
            message = (
                f"with its defs expanded, the file passes its limit of {self.max_nodes:,} parts"
            )
            raise FileTooLarge(at, message, "make its defs smaller")
        if self.points > limits.MAX_FILE_POINTS:
            message = f"the file's sets pass the limit of {limits.MAX_FILE_POINTS:,} points in all"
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
            raise self._unknown(name, "def", ["Together", "Apart", "Triplet", "In", *self.defs])
        return self.defs[name.value]

    def is_point(self, term: syntax.Term, arguments: Arguments) -> bool:
        if isinstance(term, syntax.Name):
            if term.value not in arguments:
                self._group(term, arguments)
            return term.value in arguments
        return isinstance(term, syntax.Integer | syntax.Id)

    def rows(self, term: syntax.Term, arguments: Arguments) -> Sequence[int]:
        """The rows of a point or a set, each once, in the order written."""
        rows: Sequence[int]
        match term:
            case syntax.Integer():
                rows = (self._row(term),)
            case syntax.Id():
                rows = (self._row_of_id(term),)
            case syntax.Name(name):
                rows = (arguments[name],) if name in arguments else self._group(term, arguments)
            case syntax.All():
                if self.n_points is None:
                    if "points" in self.broken:
                        raise AlreadyReported
                    message = "`all` needs the number of points"
                    raise Mistake(term.at, message, "add `points N`, or give --points or n_points=")
                rows = range(self.n_points)
            case syntax.Range():
                _require_rising(term)
                rows = range(self._row(term.low), self._row(term.high) + 1)
            case syntax.Braces(members):
                _require_members(term)
                rows = self.union((self.rows(member, arguments) for member in members), term.at)
        require_set_size(len(rows), term.at)
        self.spend(term.at, len(rows))
        is_parameter = isinstance(term, syntax.Name) and term.value in arguments
        if self.trace is not None and not is_parameter and not isinstance(term, syntax.Braces):
            self.trace.append((term, rows))
        return rows

    def union(self, parts: Iterable[Sequence[int]], at: syntax.Extent) -> Sequence[int]:
        rows: dict[int, None] = {}
        for part in parts:
            rows.update(dict.fromkeys(part))
            require_set_size(len(rows), at)
        return array("i", rows)

    def clusters(self, term: syntax.Term) -> Sequence[int]:
        """The cluster numbers of `In`'s second argument."""
        clusters: Sequence[int]
        match term:
            case syntax.Integer():
                clusters = (self._cluster(term),)
            case syntax.Range(low, high):
                _require_rising(term)
                clusters = range(self._cluster(low), self._cluster(high) + 1)
            case syntax.Braces(members):
                _require_members(term)
                clusters = self.union(map(self.clusters, members), term.at)
            case _:
                raise Mistake(
                    term.at,
                    "expected a cluster number here",
                    "names and ids stand for points; write `In(7, 3)` or `In(7, {0, 3})`",
                )
        require_set_size(len(clusters), term.at)
        self.spend(term.at, len(clusters))
        return clusters

    def _group(self, name: syntax.Name, arguments: Arguments) -> Sequence[int]:
        if name.value in self.defs:
            message = f"{quoted(name.value)} is a def, not a point or a group"
            raise Mistake(name.at, message, "a def is a formula: call it with its points")
        if name.value not in self.groups:
            raise self._unknown(name, "group", [*arguments, "all", *self.groups])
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
        return Mistake(name.at, f"unknown name {quoted(name.value)}", advice)

    def _row(self, point: syntax.Integer) -> int:
        if 0 <= point.value < (self.n_points or MAX_ROWS):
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

    def _cluster(self, cluster: syntax.Integer) -> int:
        k = self.n_clusters
        if 0 <= cluster.value < (k or MAX_ROWS):
            return cluster.value
        reason = f": there {'is' if k == 1 else 'are'} {counted(k, 'cluster')}" if k else ""
        raise Mistake(
            cluster.at,
            f"cluster {cluster.value} is out of range{reason}",
            "clusters count from 0" + (f" to {k - 1}" if k else ""),
        )


def require_set_size(size: int, at: syntax.Extent) -> None:
    if size > limits.MAX_SET_POINTS:
        raise Mistake(
            at,
            f"this holds {size:,} points or more; the limit is {limits.MAX_SET_POINTS:,}",
            "split it over several statements",
        )


def _require_rising(term: syntax.Range) -> None:
    low = term.low.value
    high = term.high.value
    if low > high:
        raise Mistake(term.at, f"the range {low}..{high} is reversed", f"write `{high}..{low}`")


def _require_members(term: syntax.Braces) -> None:
    if not term.members:
        raise Mistake(term.at, "this set is empty", "a set holds at least one member")
