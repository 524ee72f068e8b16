"""Statements that are one atom on a list of points, as `Together(4, 9, 7)`, at any length.

The grammar repeats a list's members freely, so a line that the parser took vouches for those whose
list is longer or shorter. Their shape is that of its tree with the list as a loop's variable.
"""

from dataclasses import replace
from typing import NamedTuple

from dclk_compiler.frontend.expand import expand_statement
from dclk_compiler.frontend.scope import Scope
from dclk_grammar import skeletons, syntax
from dclk_grammar.diagnostics import Mistake
from dclk_grammar.skeletons import Skeleton
from dclk_runtime.circuits.formula import Formula

_VARIABLE = ""  # which is no one's name


class PointList(NamedTuple):
    """A line's first run of literals of one kind with the same commas between them."""

    short: Skeleton  # the line's, if the run had two members
    first: int  # of its places among the literals
    length: int


class Expansion(NamedTuple):
    formula: Formula
    nodes: int  # that it spends of the file's limits, as are the next
    points: int


def find_list(skeleton: Skeleton) -> PointList | None:
    for start in range(1, len(skeleton) - 2, 2):
        kind, gap, following = skeleton[start : start + 3]
        if kind == following != skeletons.NAME and (gap or "").strip() == ",":
            stop = start + 3
            while skeleton[stop : stop + 2] == (gap, kind):
                stop += 2
            short = skeleton[: start + 3] + skeleton[stop:]
            return PointList(short, start // 2, (stop - start + 1) // 2)
    return None


def with_variable(statement: syntax.Statement, length: int) -> syntax.Statement | None:
    """The statement with a variable for its points, if they are one list of `length` literals."""
    variable = (syntax.Name(_VARIABLE, statement.at),)
    atom: syntax.Expression
    match statement.formula:
        case syntax.Call(syntax.Name("together" | "apart"), True, (_, _, *_) as members) as call:
            atom = replace(call, arguments=variable)
        case syntax.Call(_, True, (syntax.Braces(members) as braces, *clusters)) as call:
            atom = replace(call, arguments=(replace(braces, members=variable), *clusters))
        case syntax.Span(_, syntax.Braces(members) as braces) | syntax.Size(
            _, syntax.Braces(members) as braces
        ) as counting:
            atom = replace(counting, points=replace(braces, members=variable))
        case _:
            return None
    if len(members) != length or not all(
        isinstance(m, syntax.Integer | syntax.Id) for m in members
    ):
        return None
    return replace(statement, formula=atom)


def expand_list(statement: syntax.Statement, length: int, scope: Scope) -> Expansion | None:
    """For so many different points. None if that is a mistake, which the full path will report."""
    nodes = scope.nodes
    points = scope.points
    scope.trace = None
    try:
        formula, _ = expand_statement(statement, scope, {_VARIABLE: range(length)})
        # Each literal counts as a term, where the variable was one.
        return Expansion(formula, scope.nodes - nodes + length - 1, scope.points - points)
    except Mistake:
        return None
    finally:
        scope.nodes = nodes
        scope.points = points
