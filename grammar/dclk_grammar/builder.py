"""Builds syntax-tree nodes as the parser reduces. One method for each rule of dclk.lark."""

import json
from typing import Any, Literal

from lark import Token, Transformer

from dclk_grammar import syntax
from dclk_grammar.diagnostics import Mistake, quoted

MAX_DIGITS = 18

Children = list[Any]
StatementParts = tuple[str, syntax.Expression, tuple[syntax.Modifier, ...]]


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


def _chain(word: Literal["and", "or", "implies", "iff"], operands: Children) -> syntax.Connective:
    return syntax.Connective(word, tuple(operands), (operands[0].at[0], operands[-1].at[1]))


class TreeBuilder(Transformer[Token, Any]):
    def header(self, children: Children) -> syntax.HeaderLine:
        word, value = children
        return syntax.HeaderLine(
            word.type.lower(), _integer(value), (word.start_pos, value.end_pos)
        )

    def group(self, children: Children) -> syntax.Group:
        return syntax.Group(_name(children[0]), children[1])

    def definition(self, children: Children) -> syntax.Definition:
        name, parameters, _, body = children
        return syntax.Definition(_name(name), parameters or (), body)

    def statement(self, children: Children) -> StatementParts:
        """The parser adds the line and the text, for which it needs the tokens."""
        name, formula, *modifiers = children
        return str(name or ""), formula, tuple(modifiers)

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
        return syntax.Size(bounds, points, cluster and _integer(cluster), extent(word))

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
        try:
            return syntax.Id(id_value(token), extent(token))
        except ValueError:
            raise Mistake(
                extent(token),
                "this id has an unknown escape",
                r"escapes are those of JSON: write \\ for a backslash and \" for a quote",
            ) from None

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
