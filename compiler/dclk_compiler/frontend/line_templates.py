"""Resolves a line from an earlier one that differs only in its literals, without parsing it.

A template comes from a line that the parser and `resolve` took as one whole statement, with no
mistake. Whatever is new or doubtful about a later line sends it the same way, so every message,
and every decision about syntax, is made there.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from math import inf
from operator import itemgetter
from typing import Any, NamedTuple

from dclk_compiler.frontend.scope import Scope, Trace
from dclk_compiler.frontend.statement_columns import Statements
from dclk_grammar import skeletons, syntax
from dclk_grammar.builder import id_value
from dclk_grammar.skeletons import Skeleton, dissect
from dclk_runtime.circuits.statement_table import MAX_ROWS

MAX_LINE = 2_000  # characters; a longer line is always parsed
_MAX_FIXED = 1_000  # rows that a line takes from groups, ranges and defs
_MAX_KEPT = 2_000_000  # characters and rows in all templates; then they are forgotten
_ENTRY_SIZE = 50  # what each counts beside those

Getter = Callable[[Sequence[Any]], Any]


class ResolvedStatement(NamedTuple):
    """What the full path made of a statement, and what it spent of the file's limits."""

    statement: syntax.Statement
    shape: int
    weight: float
    confidence: float
    rows: Iterable[int]
    trace: Trace
    nodes: int
    points: int


class _Instance(NamedTuple):
    shape: int
    rows: Getter | None  # from the points, then the fixed rows; None is the points as they are
    fixed: Collection[int]  # the rows that no literal names by itself, as an ordered set
    nodes: int
    points: int


@dataclass(slots=True)
class _LineTemplate:
    """What each literal of a skeleton is for."""

    points: Getter
    row_of: Callable[[str], int]
    settings: Getter | None  # clusters, bounds and the ends of ranges
    # The place of each among the literals, or None where it is the same on every line.
    weight_at: int | None
    confidence_at: int | None
    weight: float
    confidence: float
    name: str | None  # None where it is the first literal
    commented: bool
    text: str | None  # a % format; None where the statement's text is the line
    before: int  # characters around the statement, without the comment
    after: int
    # By the settings, and by which points are equal.
    instances: dict[object, _Instance] = field(default_factory=dict)

    def key(self, literals: Sequence[str], points: list[int]) -> object:
        repeats = tuple(map(points.index, points)) if len(set(points)) < len(points) else None
        return (self.settings(literals), repeats) if self.settings else repeats


class LineTemplates:
    def __init__(self, scope: Scope, statements: Statements) -> None:
        self.scope = scope
        self.statements = statements
        self.n_rows = scope.n_points or MAX_ROWS
        self.by_skeleton: dict[Skeleton, _LineTemplate] = {}
        self.blanks: set[Skeleton] = set()
        self.kept = 0

    def follow(self, line: str, number: int, start: int) -> bool:
        """Add the statement on this line, or change nothing and return False."""
        if len(line) > MAX_LINE:
            return False
        skeleton, literals = dissect(line)
        if (template := self.by_skeleton.get(skeleton)) is None:
            return skeleton in self.blanks
        try:
            points = list(map(template.row_of, template.points(literals)))
            shape, rows, fixed, nodes, named = template.instances[template.key(literals, points)]
        except (KeyError, ValueError):
            return False
        weight = template.weight if (at := template.weight_at) is None else float(literals[at])
        confidence = (
            template.confidence if (at := template.confidence_at) is None else float(literals[at])
        )
        scope = self.scope
        nodes += scope.nodes
        named += scope.points
        if (
            (points and max(points) >= self.n_rows)
            or not (0 < weight < inf and 0.5 < confidence <= 1)
            or nodes > scope.max_nodes
            or named > scope.max_points
            or (fixed and any(point in fixed for point in points))
        ):
            return False
        scope.nodes = nodes
        scope.points = named
        stop = start + len(line) - template.after - (len(literals[-1]) if template.commented else 0)
        name = literals[0] if template.name is None else template.name
        text = line if template.text is None else template.text % literals
        statements = self.statements
        statements.rows.extend(rows((*points, *fixed)) if rows else points)
        statements.records.append(
            (shape, weight, confidence, number, start + template.before, stop, name, text)
        )
        return True

    def learn_blank(self, line: str) -> None:
        """The parser found no token on this line."""
        self._make_room(len(line))
        self.blanks.add(dissect(line)[0])

    def learn(self, line: str, start: int, resolved: ResolvedStatement) -> None:
        """The statement lies wholly on this line, which starts at offset `start`."""
        self._make_room(len(line))
        skeleton, literals = dissect(line)
        extents = skeletons.extents(skeleton, literals, start)
        literal_at = {extent: place for place, extent in enumerate(extents)}
        named: set[int] = set()
        fixed: dict[int, None] = {}
        # A literal's part is that of the node which the parser put at just its place.
        for term, its_rows in resolved.trace:
            if isinstance(term, syntax.Integer | syntax.Id) and term.at in literal_at:
                named.add(literal_at[term.at])
            elif len(fixed) + len(its_rows) > _MAX_FIXED:
                return
            else:
                fixed.update(dict.fromkeys(its_rows))
        template = self.by_skeleton.get(skeleton) or self._make_template(
            line, start, resolved, sorted(named)
        )
        if template is None:
            return
        points = list(map(template.row_of, template.points(literals)))
        if any(point in fixed for point in points):
            return
        place_of = {row: place for place, row in enumerate((*points, *fixed))}
        places = [place_of[row] for row in resolved.rows]
        rows = None if not fixed and places == list(range(len(points))) else _getter(places)
        instance = _Instance(resolved.shape, rows, fixed or (), resolved.nodes, resolved.points)
        template.instances[template.key(literals, points)] = instance
        self.by_skeleton[skeleton] = template
        self.kept += len(place_of)

    def _make_room(self, size: int) -> None:
        size += _ENTRY_SIZE
        self.kept += size
        if self.kept > _MAX_KEPT:
            self.by_skeleton.clear()
            self.blanks.clear()
            self.kept = size

    def _make_template(
        self, line: str, start: int, resolved: ResolvedStatement, points: list[int]
    ) -> _LineTemplate | None:
        """`points` lists the literals that are points."""
        statement = resolved.statement
        skeleton, literals = dissect(line)
        kinds = skeletons.kinds(skeleton)
        commented = skeletons.COMMENT in kinds
        text_skeleton, text_literals = dissect(statement.text)
        if text_literals != literals[: len(literals) - commented]:
            return None
        extents = skeletons.extents(skeleton, literals, start)
        ending_at = {stop: place for place, (_, stop) in enumerate(extents)}
        modifiers = {each.word: ending_at.get(each.at[1]) for each in statement.modifiers}
        settings = [
            place
            for place, kind in enumerate(kinds)
            if kind in (skeletons.NUMBER, skeletons.ID)
            and place not in points
            and place not in modifiers.values()
        ]
        text = "%s".join(piece.replace("%", "%%") for piece in skeletons.pieces(text_skeleton))
        return _LineTemplate(
            points=_getter(points),
            row_of=self._row_or_id if skeletons.ID in kinds else int,
            settings=_getter(settings) if settings else None,
            weight_at=modifiers.get("weight"),
            confidence_at=modifiers.get("confidence"),
            weight=resolved.weight,
            confidence=resolved.confidence,
            name=None if skeletons.NAME in kinds else statement.name,
            commented=commented,
            text=None if statement.text == line else text + "%.0s" * commented,
            before=statement.at[0] - start,
            after=(extents[-1][0] if commented else start + len(line)) - statement.at[1],
        )

    def _row_or_id(self, literal: str) -> int:
        if literal[0] != skeletons.ID:
            return int(literal)
        return (self.scope.ids or {})[id_value(literal)]


def _getter(places: Sequence[int]) -> Getter:
    """Takes these places from a tuple, and gives a tuple however many they are."""
    if len(places) > 1:
        return itemgetter(*places)
    return itemgetter(slice(places[0], places[0] + 1) if places else slice(0))
