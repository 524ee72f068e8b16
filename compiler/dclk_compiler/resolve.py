"""Reads a file's items in order, and gathers its statements by shape."""

import math
from array import array
from dataclasses import dataclass, field

from dclk_compiler.expand import check_definition, expand_statement
from dclk_compiler.report import Report
from dclk_compiler.scope import AlreadyReported, FileTooLarge, Scope
from dclk_grammar import syntax
from dclk_grammar.diagnostics import Mistake
from dclk_grammar.parser import parse
from dclk_runtime.circuits import MAX_CLUSTERS, MAX_ROWS
from dclk_runtime.formula import Formula

HEADER_LIMITS = {"clusters": MAX_CLUSTERS, "points": MAX_ROWS}


@dataclass
class Statements:
    """Columns, not objects: a file may hold millions."""

    shapes: dict[Formula, int] = field(default_factory=dict)
    rows: "array[int]" = field(default_factory=lambda: array("i"))
    shape_of: list[int] = field(default_factory=list)
    weights: list[float] = field(default_factory=list)
    confidences: list[float] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    extents: list[syntax.Extent] = field(default_factory=list)


def resolve(text: str, scope: Scope, report: Report, exact_points: bool) -> Statements:
    """With `exact_points`, `scope.n_points` is a fact that a `points` line may not contradict."""
    statements = Statements()
    seen_headers: set[str] = set()
    for item in parse(text):
        try:
            match item:
                case Mistake():
                    report.error(item)
                case syntax.BrokenDefinition(name):
                    scope.broken.add(name)
                case syntax.Header():
                    _check_header(item, seen_headers, scope, exact_points)
                case syntax.Group() | syntax.Definition():
                    define(item, scope)
                case syntax.Statement():
                    _add(item, scope, statements)
        except AlreadyReported:
            pass
        except Mistake as mistake:
            report.error(mistake)
            report.stopped_early |= isinstance(mistake, FileTooLarge)
        if report.stopped_early:
            break
    return statements


def _check_header(header: syntax.Header, seen: set[str], scope: Scope, exact_points: bool) -> None:
    word, value = header.word, header.value.value
    if word in seen:
        raise Mistake(header.at, f"`{word}` is given twice", "keep one of the two lines")
    seen.add(word)
    if not 1 <= value <= HEADER_LIMITS[word]:
        scope.broken.add(word)
        message = f"`{word}` must be between 1 and {HEADER_LIMITS[word]:,}, not {value}"
        raise Mistake(header.value.at, message)
    if word == "points" and exact_points and scope.n_points != value:
        raise Mistake(
            header.value.at,
            f"the file declares {value} points, but the data has {scope.n_points} rows",
            "check that these constraints belong to this data, or remove the line",
        )


def define(item: syntax.Group | syntax.Definition, scope: Scope) -> None:
    name = item.name.value
    scope.require_new(item.name)
    try:
        if isinstance(item, syntax.Group):
            scope.groups[name] = scope.rows(item.points, {})
        else:
            check_definition(item, scope)
            scope.defs[name] = item
    except (Mistake, AlreadyReported):
        scope.broken.add(name)
        raise


def _add(statement: syntax.Statement, scope: Scope, statements: Statements) -> None:
    formula, rows = expand_statement(statement, scope)
    modifiers = modifiers_of(statement)
    statements.shape_of.append(statements.shapes.setdefault(formula, len(statements.shapes)))
    statements.rows.extend(rows)
    statements.weights.append(modifiers.get("weight", 1.0))
    statements.confidences.append(modifiers.get("confidence", 1.0))
    statements.lines.append(statement.line)
    statements.names.append(statement.name)
    statements.texts.append(statement.text)
    statements.extents.append(statement.at)


def modifiers_of(statement: syntax.Statement) -> dict[str, float]:
    values: dict[str, float] = {}
    for modifier in statement.modifiers:
        word, value = modifier.word, modifier.value
        if word in values:
            raise Mistake(modifier.at, f"`{word}` is given twice", "keep one")
        if word == "weight" and not 0 < value < math.inf:
            message = f"a weight must be finite and above 0, not {value:.15g}"
            raise Mistake(modifier.at, message, "to turn a statement off, start its line with `#`")
        if word == "confidence" and not 0.5 < value <= 1:
            advice = "for something that is more likely false, write `not` before it"
            if value > 1:
                advice = "it is a probability: 80% is `confidence 0.8`"
            message = f"a confidence must be above 0.5 and at most 1, not {value:.15g}"
            raise Mistake(modifier.at, message, advice)
        values[word] = value
    return values
