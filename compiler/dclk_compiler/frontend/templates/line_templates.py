"""Resolves a line from an earlier one that differs only in its literals, without parsing it.

A template comes from a line that the parser and `resolve` took as one whole statement, with no
mistake, or from such a line with a longer or shorter list of points. Whatever is new or doubtful
about a later line sends it the same way, so every message, and every decision about syntax, is
made there.
"""

from collections.abc import Iterable
from math import inf
from typing import NamedTuple

from dclk_compiler.frontend.scope import Scope, Trace
from dclk_compiler.frontend.statement_columns import Statements
from dclk_compiler.frontend.templates.point_lists import expand_list, find_list, with_variable
from dclk_compiler.frontend.templates.template import Instance, Template, getter
from dclk_grammar import skeletons, syntax
from dclk_grammar.builder import id_value
from dclk_grammar.skeletons import Skeleton, dissect
from dclk_runtime.circuits.statement_table import MAX_ROWS

MAX_LINE = 2_000  # characters; a longer line is always parsed
_MAX_FIXED = 1_000  # rows that a line takes from groups, ranges and defs
_MAX_KEPT = 2_000_000  # characters and rows in all templates; then they are forgotten
_ENTRY_SIZE = 50  # what each counts beside those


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


class _Model(NamedTuple):
    """A template whose points are one list, from which those of other lengths are made."""

    template: Template
    length: int
    statements: dict[object, syntax.Statement]  # `with_variable`, by the template's key


class LineTemplates:
    def __init__(self, scope: Scope, statements: Statements) -> None:
        self.scope = scope
        self.statements = statements
        self.n_rows = scope.n_points or MAX_ROWS
        self.by_skeleton: dict[Skeleton, Template] = {}
        self.models: dict[Skeleton, _Model] = {}  # by the short skeleton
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

    def stretch(self, line: str, number: int, start: int) -> bool:
        """As `follow`, for a line like an earlier one but for the length of its list of points."""
        if len(line) > MAX_LINE or not self.models:
            return False
        skeleton, literals = dissect(line)
        if (found := find_list(skeleton)) is None or found.short not in self.models:
            return False
        model = self.models[found.short]
        template = self.by_skeleton.get(skeleton) or model.template.stretched(
            found.first, model.length, found.length
        )
        key = template.key(literals, [])
        statement = model.statements.get(key)
        if statement is None or key in template.instances:
            return False
        if (made := expand_list(statement, found.length, self.scope)) is None:
            return False
        # The shape gets its number only with a statement, so that the numbers are the full path's.
        shapes = self.statements.shapes
        shape = shapes.get(made.formula, len(shapes))
        self._make_room(len(line))
        self.by_skeleton[skeleton] = template
        template.instances[key] = Instance(shape, None, (), made.nodes, made.points)
        if not self.follow(line, number, start):
            del template.instances[key]
            return False
        self.statements.shape_number(made.formula)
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
        rows = None if not fixed and places == list(range(len(points))) else getter(places)
        instance = Instance(resolved.shape, rows, fixed or (), resolved.nodes, resolved.points)
        template.instances[template.key(literals, points)] = instance
        self.by_skeleton[skeleton] = template
        self.kept += len(place_of)

        found = find_list(skeleton)
        if not found or named != set(range(found.first, found.first + found.length)):
            return
        if general := with_variable(resolved.statement, found.length):
            model = self.models.setdefault(found.short, _Model(template, found.length, {}))
            model.statements[template.key(literals, [])] = general

    def _make_room(self, size: int) -> None:
        size += _ENTRY_SIZE
        self.kept += size
        if self.kept > _MAX_KEPT:
            self.by_skeleton.clear()
            self.models.clear()
            self.blanks.clear()
            self.kept = size

    def _make_template(
        self, line: str, start: int, resolved: ResolvedStatement, points: list[int]
    ) -> Template | None:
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
        return Template(
            points=getter(points),
            row_of=self._row_or_id if skeletons.ID in kinds else int,
            setting_places=settings,
            weight_at=modifiers.get("weight"),
            confidence_at=modifiers.get("confidence"),
            weight=resolved.weight,
            confidence=resolved.confidence,
            name=None if skeletons.NAME in kinds else statement.name,
            commented=commented,
            pieces=None if statement.text == line else skeletons.pieces(text_skeleton),
            before=statement.at[0] - start,
            after=(extents[-1][0] if commented else start + len(line)) - statement.at[1],
        )

    def _row_or_id(self, literal: str) -> int:
        if literal[0] != skeletons.ID:
            return int(literal)
        return (self.scope.ids or {})[id_value(literal)]
