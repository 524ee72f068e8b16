"""Builds syntax-tree nodes as the parser reduces. One method for each rule of dclk.lark."""

import json
from fractions import Fraction
from typing import Any, Literal

from lark import Token, Transformer

from dclk_grammar import syntax
from dclk_grammar.diagnostics import Mistake, quoted

MAX_DIGITS = 18
_MAX_NUMBER_LENGTH = 400  # in a condition or a bound
_MAX_EXPONENT = 400

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}

Children = list[Any]
StatementParts = tuple[str, syntax.Loop | None, syntax.Expression, tuple[syntax.Modifier, ...]]


def extent(token: Token) -> syntax.Extent:
    start = token.start_pos or 0
    return start, start + len(token)


def id_value(literal: str) -> str:
    """The id between the quotes. Raises `ValueError` if it cannot be read."""
    return str(json.loads(literal, strict=False)) if "\\" in literal else literal[1:-1]


def _name(token: Token) -> syntax.Name:
    return syntax.Name(str(token), extent(token))


def _integer(token: Token) -> syntax.Integer:
    if len(token) > MAX_DIGITS:
        raise Mistake(
            extent(token),
            f"the number {quoted(token)} is too large",
            "if it is an id, put it in double quotes",
        )
    return syntax.Integer(int(token), extent(token))


def _number(token: Token) -> syntax.Number:
    exponent = token.lower().partition("e")[2]
    if len(token) > _MAX_NUMBER_LENGTH or abs(int(exponent or 0)) > _MAX_EXPONENT:
        raise Mistake(
            extent(token),
            f"the number {quoted(token)} has too many digits",
            "if it is a text, put it in double quotes",
        )
    return syntax.Number(Fraction(str(token)), str(token), extent(token))


def _unquote(token: Token, kind: str) -> str:
    try:
        return id_value(token)
    except ValueError:
        raise Mistake(
            extent(token),
            f"this {kind} has an unknown escape",
            r"escapes are those of JSON: write \\ for a backslash and \" for a quote",
        ) from None


def _text(token: Token) -> syntax.Text:
    value = _unquote(token, "text")
    try:
        value.encode()
    except UnicodeEncodeError:
        message = "this text holds half of a surrogate pair"
        raise Mistake(extent(token), message, "write the whole character") from None
    return syntax.Text(value, extent(token))


def _negated_if(word: Token | None, test: syntax.Condition) -> syntax.Condition:
    return syntax.Logic("not", (test,), test.at) if word else test


def _chain(word: Literal["and", "or", "implies", "iff"], operands: Children) -> syntax.Connective:
    return syntax.Connective(word, tuple(operands), (operands[0].at[0], operands[-1].at[1]))


class TreeBuilder(Transformer[Token, Any]):
    def header(self, children: Children) -> syntax.HeaderLine:
        word, value = children
        return syntax.HeaderLine(
            word.type.lower(), _integer(value), (word.start_pos, value.end_pos)
        )

    def open_header(self, children: Children) -> syntax.OpenClusters:
        word, *rest = children
        ends = self.range(rest) if len(rest) > 1 else None
        return syntax.OpenClusters(ends, (word.start_pos, rest[-1].end_pos))

    def names(self, children: Children) -> syntax.NamesLine:
        word, *clusters = children
        return syntax.NamesLine(tuple(clusters), extent(word))

    def named(self, children: Children) -> syntax.NamedCluster:
        name, number = children
        return syntax.NamedCluster(_text(name), number and _integer(number))

    def group(self, children: Children) -> syntax.Group:
        return syntax.Group(_name(children[0]), children[1])

    def definition(self, children: Children) -> syntax.Definition:
        name, parameters, _, body = children
        return syntax.Definition(_name(name), parameters or (), body)

    def statement(self, children: Children) -> StatementParts:
        """The parser adds the line and the text, for which it needs the tokens."""
        name, loop, formula, *modifiers = children
        return str(name or ""), loop, formula, tuple(modifiers)

    def loop(self, children: Children) -> syntax.Loop:
        word, each, variable, _, keys, _, points = children
        return syntax.Loop(_name(variable), keys, points, (word.start_pos, each.end_pos))

    def keys(self, children: Children) -> tuple[syntax.Column, ...]:
        return tuple(children)

    def parameters(self, children: Children) -> tuple[syntax.Name, ...]:
        return tuple(map(_name, children))

    def modifier(self, children: Children) -> syntax.Modifier:
        word, value = children
        return syntax.Modifier(word.type.lower(), float(value), (word.start_pos, value.end_pos))

    def formula(self, children: Children) -> syntax.Connective:
        return _chain("iff", children)

    def implication(self, children: Children) -> syntax.Connective:
        return _chain("implies", children)

    def disjunction(self, children: Children) -> syntax.Connective:
        return _chain("or", children)

    def conjunction(self, children: Children) -> syntax.Connective:
        return _chain("and", children)

    def negation(self, children: Children) -> syntax.Connective:
        word, operand = children
        return syntax.Connective("not", (operand,), (word.start_pos, operand.at[1]))

    def parenthesised(self, children: Children) -> object:
        return children[0]

    def call(self, children: Children) -> syntax.Call:
        word, arguments, close = children
        built_in = word.type != "NAME"
        name = syntax.Name(word.type.lower() if built_in else str(word), extent(word))
        return syntax.Call(name, built_in, arguments or (), (word.start_pos, close.end_pos))

    def span(self, children: Children) -> syntax.Span:
        word, bounds, _, points = children
        return syntax.Span(bounds, points, (word.start_pos, points.at[1]))

    def size(self, children: Children) -> syntax.Size:
        word, bounds, _, points, _, cluster = children
        return syntax.Size(bounds, points, cluster, extent(word))

    def measure(self, children: Children) -> syntax.Measure:
        word, bounds, _, subject, _, points, _, cluster = children
        return syntax.Measure(word.lower(), bounds, subject, points, cluster, extent(word))

    def interval(self, children: Children) -> syntax.Interval:
        if len(children) == 1:
            return syntax.Interval(None, children[0], False, children[0].at)
        low, dots, high = children
        at = (low.at[0] if low else dots.start_pos, high.at[1] if high else dots.end_pos)
        return syntax.Interval(low, high, True, at)

    def bound(self, children: Children) -> syntax.Number:
        token, percent = children
        number = _number(token)
        if percent is None:
            return number
        return syntax.Number(number.value / 100, f"{token}%", (token.start_pos, percent.end_pos))

    def bounds(self, children: Children) -> syntax.Bounds:
        first, dots, second = children
        at = (first.start_pos, (second or dots or first).end_pos)
        if dots is None:
            return syntax.Bounds(0, _integer(first).value, at)
        return syntax.Bounds(_integer(first).value, second and _integer(second).value, at)

    def terms(self, children: Children) -> tuple[syntax.Term, ...]:
        return tuple(children)

    def integer(self, children: Children) -> syntax.Integer:
        return _integer(children[0])

    def id(self, children: Children) -> syntax.Id:
        (token,) = children
        return syntax.Id(_unquote(token, "id"), extent(token))

    def range(self, children: Children) -> syntax.Range:
        low, _, high = children
        return syntax.Range(_integer(low), _integer(high), (low.start_pos, high.end_pos))

    def braces(self, children: Children) -> syntax.Braces:
        opener, members, closer = children
        return syntax.Braces(members or (), (opener.start_pos, closer.end_pos))

    def name(self, children: Children) -> syntax.Name:
        return _name(children[0])

    def all(self, children: Children) -> syntax.All:
        return syntax.All(extent(children[0]))

    def selection(self, children: Children) -> syntax.Selection:
        opener, members, _, condition, closer = children
        return syntax.Selection(members or (), condition, (opener.start_pos, closer.end_pos))

    def condition(self, children: Children) -> syntax.Logic:
        return syntax.Logic("or", tuple(children), (children[0].at[0], children[-1].at[1]))

    def all_tests(self, children: Children) -> syntax.Logic:
        return syntax.Logic("and", tuple(children), (children[0].at[0], children[-1].at[1]))

    def negated_test(self, children: Children) -> syntax.Logic:
        word, operand = children
        return syntax.Logic("not", (operand,), (word.start_pos, operand.at[1]))

    def comparison(self, children: Children) -> syntax.Comparison:
        column, operator, other = children
        return syntax.Comparison(column, operator, other, (column.at[0], other.at[1]))

    def mirrored_comparison(self, children: Children) -> syntax.Comparison:
        value, operator, column = children
        mirrored = _MIRRORED[operator]
        return syntax.Comparison(column, mirrored, value, (value.at[0], column.at[1]))

    def membership(self, children: Children) -> syntax.Condition:
        column, negation, _, _, values, closer = children
        test = syntax.Membership(column, values, (column.at[0], closer.end_pos))
        return _negated_if(negation, test)

    def missing(self, children: Children) -> syntax.Condition:
        column, _, negation, word = children
        return _negated_if(negation, syntax.Missing(column, (column.at[0], word.end_pos)))

    def operator(self, children: Children) -> str:
        return str(children[0]) if children else "=="

    def column(self, children: Children) -> syntax.Column:
        (token,) = children
        name = token[1:-1].replace("``", "`") if token.type == "COLUMN" else str(token)
        return syntax.Column(name, extent(token))

    def values(self, children: Children) -> tuple[syntax.Value, ...]:
        return tuple(children)

    def number(self, children: Children) -> syntax.Number:
        return _number(children[0])

    def text(self, children: Children) -> syntax.Text:
        return _text(children[0])

    def truth(self, children: Children) -> syntax.Truth:
        return syntax.Truth(children[0].type == "TRUE", extent(children[0]))
