"""Reads a file's items in order, and gathers its statements by shape."""

import math
from collections.abc import Iterable

from dclk_compiler.frontend.diagnostic_log import Report
from dclk_compiler.frontend.expand import check_definition, expand_statement
from dclk_compiler.frontend.progress import progress_bar
from dclk_compiler.frontend.refusals import AlreadyReported, FileTooLarge
from dclk_compiler.frontend.scope import Scope, require_rising
from dclk_compiler.frontend.statement_columns import Statements
from dclk_compiler.frontend.templates import line_templates
from dclk_compiler.frontend.templates.line_templates import LineTemplates, ResolvedStatement
from dclk_grammar import syntax
from dclk_grammar.diagnostics import Mistake
from dclk_grammar.parser import LineParser, blocks
from dclk_runtime.circuits.formula import Size, Sum
from dclk_runtime.circuits.statement_table import MAX_CLUSTERS, MAX_ROWS

HEADER_LIMITS = {"clusters": MAX_CLUSTERS, "points": MAX_ROWS}


def resolve(text: str, scope: Scope, report: Report, exact_points: bool) -> Statements:
    """With `exact_points`, `scope.n_points` is a fact that a `points` line may not contradict."""
    resolver = _Resolver(scope, report, exact_points)
    parser = resolver.parser
    follow = resolver.templates.follow
    number = 1
    start = 0
    with progress_bar("reading", text.count("\n") + 1, "line") as advance:
        for block in blocks(text):
            for line in block:
                if not (parser.idle and follow(line, number, start)):
                    resolver.read(line, number, start)
                    if report.stopped_early or parser.gave_up:
                        break
                number += 1
                start += len(line) + 1
            if report.stopped_early or parser.gave_up:
                break
            resolver.statements.pack()
            advance(len(block))
    if not report.stopped_early:
        resolver.take(parser.finish())
    resolver.statements.pack()
    if scope.selector is not None:
        for misspelling in scope.selector.misspellings.found:
            report.warn(misspelling)
    return resolver.statements


class _Resolver:
    """The full path, for every line that has no template."""

    def __init__(self, scope: Scope, report: Report, exact_points: bool) -> None:
        self.scope = scope
        self.report = report
        self.exact_points = exact_points
        self.parser = LineParser()
        self.statements = Statements()
        self.templates = LineTemplates(scope, self.statements)
        self.seen_headers: set[str] = set()

    def read(self, line: str, number: int, start: int) -> None:
        if self.parser.idle and self.templates.stretch(line, number, start):
            return
        learns = self.parser.idle and len(line) <= line_templates.MAX_LINE
        items = list(self.parser.read(line, number, start))
        resolved = self.take(items, traced=learns)
        if learns and self.parser.idle:
            if resolved:
                self.templates.learn(line, start, resolved)
            elif not items:
                self.templates.learn_blank(line)

    def take(
        self, items: Iterable[syntax.Item | Mistake], traced: bool = False
    ) -> ResolvedStatement | None:
        """Returns the last statement that had no mistake, if its text alone decides its shape."""
        scope = self.scope
        report = self.report
        resolved = None
        for item in items:
            scope.trace = [] if traced else None
            scope.has_read_data = False
            if scope.selector is not None:
                scope.column_uses.note(item)
            try:
                match item:
                    case Mistake():
                        report.error(item)
                    case syntax.BrokenNames():
                        scope.names.is_broken = True
                    case syntax.BrokenDefinition(name):
                        scope.broken.add(name)
                    case syntax.HeaderLine():
                        _check_header(item, self.seen_headers, scope, self.exact_points)
                    case syntax.OpenClusters():
                        _check_open_clusters(item, self.seen_headers, scope)
                    case syntax.NamesLine():
                        _declare_names(item, scope)
                    case syntax.Statement(loop=syntax.Loop() as loop):
                        report.loops.add(item.at)
                        _add_loop(item, loop, scope, self.statements)
                    case syntax.Group() | syntax.Definition():
                        define(item, scope)
                    case syntax.Statement():
                        resolved = _add(item, scope, self.statements)
            except AlreadyReported:
                pass
            except Mistake as mistake:
                report.error(mistake)
                report.stopped_early |= isinstance(mistake, FileTooLarge)
            if report.stopped_early:
                break
        return resolved


def _check_header(
    header: syntax.HeaderLine, seen: set[str], scope: Scope, exact_points: bool
) -> None:
    word = header.word
    value = header.value.value
    _require_once(word, header.at, seen)
    _require_within_limit(word, header.value, scope)
    if word == "points" and exact_points and scope.n_points != value:
        raise Mistake(
            header.value.at,
            f"the file declares {value} points, but the data has {scope.n_points} rows",
            "a row more or less shifts all below it: delete the data's lines that are no rows, and "
            "make the constraints again; change this number only if the rows differ at the end",
        )


def _check_open_clusters(header: syntax.OpenClusters, seen: set[str], scope: Scope) -> None:
    _require_once("clusters", header.at, seen)
    scope.broken.add("clusters")  # so that its lack gets no other message
    if header.ends is not None:
        _require_within_limit("clusters", header.ends.low, scope)
        _require_within_limit("clusters", header.ends.high, scope)
        require_rising(header.ends)
    scope.open_clusters = header


def _require_once(word: str, at: syntax.Extent, seen: set[str]) -> None:
    if word in seen:
        raise Mistake(at, f"`{word}` is given twice", "keep one of the two lines")
    seen.add(word)


def _require_within_limit(word: str, number: syntax.Integer, scope: Scope) -> None:
    if not 1 <= number.value <= HEADER_LIMITS[word]:
        scope.broken.add(word)
        message = f"`{word}` must be between 1 and {HEADER_LIMITS[word]:,}, not {number.value}"
        raise Mistake(number.at, message)


def _declare_names(line: syntax.NamesLine, scope: Scope) -> None:
    try:
        for cluster in line.clusters:
            if cluster.number is not None:
                scope.cluster(cluster.number)
            scope.names.declare(cluster)
    except Mistake:
        scope.names.is_broken = True
        raise


def define(item: syntax.Group | syntax.Definition, scope: Scope) -> None:
    name = item.name.value
    scope.require_new(item.name)
    try:
        if isinstance(item, syntax.Group):
            scope.groups[name] = scope.rows(item.points, {})
            if scope.has_read_data:
                scope.selecting.add(name)
        else:
            check_definition(item, scope)
            scope.defs[name] = item
    except (Mistake, AlreadyReported):
        scope.broken.add(name)
        raise


def _add(
    statement: syntax.Statement, scope: Scope, statements: Statements
) -> ResolvedStatement | None:
    nodes = scope.nodes
    points = scope.points
    formula, rows = expand_statement(statement, scope)
    modifiers = modifiers_of(statement)
    shape = statements.shape_number(formula)
    scored = shape, modifiers.get("weight", 1.0), modifiers.get("confidence", 1.0)
    statements.rows.extend(rows)
    statements.records.append(
        (*scored, statement.line, *statement.at, statement.name, statement.text)
    )
    if scope.has_read_data or (isinstance(formula, Sum) and not isinstance(formula, Size)):
        statements.selected.append(slice(len(statements.rows) - len(rows), len(statements.rows)))
        return None
    spent = scope.nodes - nodes, scope.points - points
    return ResolvedStatement(statement, *scored, rows, scope.trace or [], *spent)


def _add_loop(
    statement: syntax.Statement, loop: syntax.Loop, scope: Scope, statements: Statements
) -> None:
    selector = scope.require_data(loop.at, "`for each`")
    from dclk_compiler.frontend.loops import expand_loop  # only now, since it needs Arrow

    modifiers = modifiers_of(statement)
    made = expand_loop(statement, loop, selector, scope)
    first = len(statements.rows)
    statements.add_loop(
        made, statement, modifiers.get("weight", 1.0), modifiers.get("confidence", 1.0)
    )
    statements.selected.append(slice(first, len(statements.rows)))


def modifiers_of(statement: syntax.Statement) -> dict[str, float]:
    values: dict[str, float] = {}
    for modifier in statement.modifiers:
        word = modifier.word
        value = modifier.value
        if word in values:
            raise Mistake(modifier.at, f"`{word}` is given twice", "keep one")
        if word == "weight" and not 0 < value < math.inf:
            message = f"a weight must be finite and above 0, not {value:.15g}"
            raise Mistake(modifier.at, message, "to turn a statement off, start its line with `#`")
        if word == "confidence" and not 0.5 < value <= 1:
            message = f"a confidence must be above 0.5 and at most 1, not {value:.15g}"
            raise Mistake(modifier.at, message, _confidence_advice(value, statement))
        values[word] = value
    return values


def _confidence_advice(value: float, statement: syntax.Statement) -> str:
    if not 0 <= value <= 1:
        return "it is a probability: 80% is `confidence 0.8`"
    if value == 0.5:
        return "what is as likely false as true says nothing, so remove the statement"
    if isinstance(statement.formula, syntax.Size | syntax.Measure):
        return "give the bounds that are likely to hold, or remove the statement"
    return f"it is more likely false, so write `not (...) confidence {1 - value:.15g}`"
