"""A shape's formula: a statement whose points are renumbered 0, 1, 2, ... and called slots.

This module uses the standard library alone, which keeps the SDD worker quick to start.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

MAX_DEPTH = 100


def _word(word: str) -> str:
    """A field, because a dataclass's hash ignores its class, and shapes are dictionary keys."""
    return field(default=word, init=False, repr=False)


@dataclass(frozen=True, slots=True)
class Together:
    slots: tuple[int, ...]
    word: str = _word("together")


@dataclass(frozen=True, slots=True)
class Apart:
    """All different. A slot that is listed twice makes it false."""

    slots: tuple[int, ...]
    word: str = _word("apart")


@dataclass(frozen=True, slots=True)
class In:
    slots: tuple[int, ...]
    clusters: tuple[int, ...]
    word: str = _word("in")


@dataclass(frozen=True, slots=True)
class Span:
    """The slots use between `low` and `high` clusters, both included."""

    slots: tuple[int, ...]
    low: int
    high: int
    word: str = _word("span")


@dataclass(frozen=True, slots=True)
class Size:
    """Between `low` and `high` of the slots are in `cluster`, or if that is None, in each cluster.

    It is always a whole formula.
    """

    count: int
    low: int
    high: int
    cluster: int | None
    word: str = _word("size")

    @property
    def slots(self) -> range:
        return range(self.count)

    def bounds(self, k: int) -> tuple[list[int], list[int]]:
        """The fewest and the most slots that each cluster may hold."""
        bound = [self.cluster in (None, j) for j in range(k)]
        high = min(self.high, self.count)
        return [self.low * b for b in bound], [high if b else self.count for b in bound]


@dataclass(frozen=True, slots=True)
class Not:
    operands: tuple[Formula]
    word: str = _word("not")


@dataclass(frozen=True, slots=True)
class And:
    operands: tuple[Formula, ...]
    word: str = _word("and")


@dataclass(frozen=True, slots=True)
class Or:
    operands: tuple[Formula, ...]
    word: str = _word("or")


@dataclass(frozen=True, slots=True)
class Implies:
    operands: tuple[Formula, Formula]
    word: str = _word("implies")


@dataclass(frozen=True, slots=True)
class Iff:
    operands: tuple[Formula, Formula]
    word: str = _word("iff")


Atom = Together | Apart | In | Span | Size
Compound = Not | And | Or | Implies | Iff
Formula = Atom | Compound


def atoms(formula: Formula) -> Iterator[Atom]:
    """The formula's atoms, from left to right."""
    if isinstance(formula, Atom):
        yield formula
    else:
        for operand in formula.operands:
            yield from atoms(operand)


def count_slots(formula: Formula) -> int:
    if isinstance(formula, Size):
        return formula.count
    return 1 + max(max(atom.slots) for atom in atoms(formula))


def span_of(atom: Together | Apart | Span) -> tuple[int, int]:
    """The atom as bounds on the number of clusters that its slots use."""
    if isinstance(atom, Span):
        return atom.low, atom.high
    return (1, 1) if isinstance(atom, Together) else (len(atom.slots), len(atom.slots))


def slot_name(slot: int) -> str:
    return chr(ord("a") + slot) if slot < 26 else f"p{slot}"


def render(formula: Formula, name: Callable[[int], str] = slot_name) -> str:
    """The formula in the language's syntax, with long lists cut short."""

    def listed(items: Sequence[int], show: Callable[[int], str] = name) -> str:
        if len(items) <= 8:
            return ", ".join(map(show, items))
        return f"{show(items[0])}, {show(items[1])}, ... {len(items) - 2:,} more"

    def nested(operand: Formula) -> str:
        text = render(operand, name)
        return text if isinstance(operand, Atom | Not) else f"({text})"

    match formula:
        case Together(slots) | Apart(slots):
            return f"{type(formula).__name__}({listed(slots)})"
        case In(slots, clusters):
            who = listed(slots) if len(slots) == 1 else f"{{{listed(slots)}}}"
            where = str(clusters[0]) if len(clusters) == 1 else f"{{{listed(clusters, str)}}}"
            return f"In({who}, {where})"
        case Span(slots, low, high):
            return f"span({f'{low}..' if low else ''}{high}) {{{listed(slots)}}}"
        case Size(_, low, high, cluster):
            where = "" if cluster is None else f" in {cluster}"
            return f"size({f'{low}..' if low else ''}{high}) {{{listed(formula.slots)}}}{where}"
        case Not((operand,)):
            return f"not {nested(operand)}"
        case _:
            return f" {formula.word} ".join(map(nested, formula.operands))


def to_json(formula: Formula) -> list[object]:
    """Nested lists that open with the node's name, such as `["not", ["apart", [0, 1]]]`."""
    match formula:
        case Together(slots) | Apart(slots):
            return [formula.word, slots]
        case In(slots, clusters):
            return [formula.word, slots, clusters]
        case Span(slots, low, high):
            return [formula.word, slots, low, high]
        case Size(count, low, high, cluster):
            return [formula.word, count, low, high, cluster]
        case _:
            return [formula.word, *map(to_json, formula.operands)]


def from_json(data: object, depth: int = 0) -> Formula:
    """The inverse of `to_json`. Raises `ValueError` for anything that it cannot have written."""
    if depth > MAX_DEPTH:
        raise ValueError("a formula is nested too deeply")

    def child(item: object) -> Formula:
        return from_json(item, depth + 1)

    match data:
        case ["together", slots]:
            return Together(_indices(slots))
        case ["apart", slots]:
            return Apart(_indices(slots))
        case ["in", slots, clusters]:
            return In(_indices(slots), _indices(clusters))
        case ["span", slots, int(low), int(high)]:
            return Span(_indices(slots), low, high)
        case ["size", int(count), int(low), int(high), int() | None as cluster] if depth == 0:
            if 0 <= low <= min(high, count) and (cluster or 0) >= 0:
                return Size(count, low, high, cluster)
        case ["not", operand]:
            return Not((child(operand),))
        case ["and", *operands] if operands:
            return And(tuple(map(child, operands)))
        case ["or", *operands] if operands:
            return Or(tuple(map(child, operands)))
        case ["implies", premise, conclusion]:
            return Implies((child(premise), child(conclusion)))
        case ["iff", left, right]:
            return Iff((child(left), child(right)))
    raise ValueError("a formula has an unknown form")


def _indices(data: object) -> tuple[int, ...]:
    if not (isinstance(data, list) and data and all(type(i) is int and i >= 0 for i in data)):
        raise ValueError("a formula has a bad list of indices")
    return tuple(data)
