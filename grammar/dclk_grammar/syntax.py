"""The syntax tree. Names are not yet resolved, and every node knows where it stands."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

Extent = tuple[int, int]  # start and stop, as offsets into the source text


@dataclass(frozen=True, slots=True)
class Integer:
    value: int
    at: Extent


@dataclass(frozen=True, slots=True)
class Id:
    value: str
    at: Extent


@dataclass(frozen=True, slots=True)
class Name:
    value: str
    at: Extent


@dataclass(frozen=True, slots=True)
class Range:
    low: Integer
    high: Integer
    at: Extent


@dataclass(frozen=True, slots=True)
class All:
    at: Extent


@dataclass(frozen=True, slots=True)
class Braces:
    members: tuple[Term, ...]
    at: Extent


@dataclass(frozen=True, slots=True)
class Column:
    name: str
    at: Extent


@dataclass(frozen=True, slots=True)
class Number:
    value: Fraction
    text: str  # as written, with any `%`
    at: Extent


@dataclass(frozen=True, slots=True)
class Text:
    value: str
    at: Extent


@dataclass(frozen=True, slots=True)
class Truth:
    value: bool
    at: Extent


Value = Number | Text | Truth


@dataclass(frozen=True, slots=True)
class Comparison:
    column: Column
    operator: str  # one of == != < <= > >=
    other: Column | Value
    at: Extent


@dataclass(frozen=True, slots=True)
class Membership:
    column: Column
    values: tuple[Value, ...]
    at: Extent


@dataclass(frozen=True, slots=True)
class Missing:
    column: Column
    at: Extent


@dataclass(frozen=True, slots=True)
class Logic:
    """Joins conditions, as a `Connective` joins formulas."""

    word: Literal["not", "and", "or"]
    operands: tuple[Condition, ...]
    at: Extent


Condition = Comparison | Membership | Missing | Logic


@dataclass(frozen=True, slots=True)
class Selection:
    """The rows of the members, or with no member all rows, that meet a condition."""

    members: tuple[Term, ...]
    condition: Condition
    at: Extent


Term = Integer | Id | Name | Range | All | Braces | Selection


@dataclass(frozen=True, slots=True)
class Bounds:
    low: int
    high: int | None  # None is open above
    at: Extent


@dataclass(frozen=True, slots=True)
class Call:
    """A built-in predicate, its name in lower case, or a def."""

    name: Name
    built_in: bool
    arguments: tuple[Term, ...]
    at: Extent


@dataclass(frozen=True, slots=True)
class Span:
    bounds: Bounds
    points: Term
    at: Extent


@dataclass(frozen=True, slots=True)
class Size:
    bounds: Bounds
    points: Term
    cluster: Integer | Id | None
    at: Extent


@dataclass(frozen=True, slots=True)
class Interval:
    """Without dots, the one number is `high`."""

    low: Number | None
    high: Number | None
    has_dots: bool
    at: Extent


@dataclass(frozen=True, slots=True)
class Measure:
    """`total`, `share` or `mean`. The word decides whether a bare name is a column or a group."""

    word: str
    bounds: Interval
    subject: Column | Term
    points: Term | None
    cluster: Integer | Id | None
    at: Extent


@dataclass(frozen=True, slots=True)
class Connective:
    """`not` with one operand, or a chain such as `a implies b implies c`."""

    word: Literal["not", "and", "or", "implies", "iff"]
    operands: tuple[Expression, ...]
    at: Extent


Expression = Call | Span | Size | Measure | Connective


@dataclass(frozen=True, slots=True)
class Modifier:
    word: str  # "weight" or "confidence"
    value: float
    at: Extent


@dataclass(frozen=True, slots=True)
class HeaderLine:
    word: str  # "clusters" or "points"
    value: Integer
    at: Extent


@dataclass(frozen=True, slots=True)
class OpenClusters:
    """`clusters 5..30`, or with no ends, `clusters auto`."""

    ends: Range | None
    at: Extent


@dataclass(frozen=True, slots=True)
class NamedCluster:
    name: Text
    number: Integer | None


@dataclass(frozen=True, slots=True)
class NamesLine:
    clusters: tuple[NamedCluster, ...]
    at: Extent


@dataclass(frozen=True, slots=True)
class Group:
    name: Name
    points: Term


@dataclass(frozen=True, slots=True)
class Definition:
    name: Name
    parameters: tuple[Name, ...]
    body: Expression


@dataclass(frozen=True, slots=True)
class BrokenDefinition:
    """A group, def or header with a syntax error. Its uses need no message of their own."""

    name: str


@dataclass(frozen=True, slots=True)
class BrokenNames:
    """The same for a `names` line."""


@dataclass(frozen=True, slots=True)
class Loop:
    variable: Name
    keys: tuple[Column, ...]
    points: Term | None
    at: Extent  # of `for each`


@dataclass(frozen=True, slots=True)
class Statement:
    name: str
    loop: Loop | None
    formula: Expression
    modifiers: tuple[Modifier, ...]
    line: int
    text: str  # on one line, without comments or `for each ...:`, every run of white space as one
    at: Extent


Header = HeaderLine | OpenClusters | NamesLine
Item = Header | Group | Definition | BrokenDefinition | BrokenNames | Statement
Node = Expression | Term | Condition | Column


def walk(root: Node) -> Iterator[Node]:
    """The node and all within it, from left to right, at any depth. Clusters are left out."""
    pending = [root]
    while pending:
        node = pending.pop()
        yield node
        pending += reversed(_parts(node))


def _parts(node: Node) -> Sequence[Node]:
    match node:
        case Connective(operands=parts) | Logic(operands=parts) | Braces(members=parts):
            return parts
        case Selection(members, condition):
            return (*members, condition)
        case Call(Name("in"), built_in=True):
            return node.arguments[:1]
        case Call():
            return node.arguments
        case Span() | Size():
            return (node.points,)
        case Measure():
            return (node.subject, node.points) if node.points else (node.subject,)
        case Comparison(column, _, Column() as other):
            return (column, other)
        case Comparison() | Membership() | Missing():
            return (node.column,)
    return ()
