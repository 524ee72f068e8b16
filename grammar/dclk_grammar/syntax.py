"""The syntax tree. Names are not yet resolved, and every node knows where it stands."""

from __future__ import annotations

from dataclasses import dataclass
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


Term = Integer | Id | Name | Range | All | Braces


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
    cluster: Integer | None
    at: Extent


@dataclass(frozen=True, slots=True)
class Connective:
    """`not` with one operand, or a chain such as `a implies b implies c`."""

    word: Literal["not", "and", "or", "implies", "iff"]
    operands: tuple[Expression, ...]
    at: Extent


Expression = Call | Span | Size | Connective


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
class Statement:
    name: str
    formula: Expression
    modifiers: tuple[Modifier, ...]
    line: int
    text: str  # on one line, without comments, every run of white space as one space
    at: Extent


Item = HeaderLine | Group | Definition | BrokenDefinition | Statement
