"""A shape's formula: a statement whose points are renumbered 0, 1, 2, ... and called slots.

This module uses the standard library alone, which keeps the SDD worker quick to start.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise

from dclk_runtime.circuits.measures import MEASURES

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
class ApartSets:
    """No cluster holds slots of two sets. The sets lie end to end. It is always a whole formula."""

    sizes: tuple[int, ...]
    word: str = _word("apart sets")

    @property
    def count(self) -> int:
        return sum(self.sizes)

    @property
    def slots(self) -> range:
        return range(self.count)

    @property
    def sets(self) -> list[range]:
        return [range(*ends) for ends in pairwise(accumulate(self.sizes, initial=0))]


@dataclass(frozen=True, slots=True)
class Sum:
    """Bounds on a measure of the slots that are in `cluster`, or if that is None, in each cluster.

    `word` is a key of `MEASURES`, and `sums.py` gives the meaning. It is always a whole formula.
    """

    count: int
    low: float  # infinite where it is open, as is the next
    high: float
    cluster: int | None
    word: str
    values: bytes = b""  # a little-endian float64 for each slot; none where each counts 1
    subject: str = ""  # the column or the set, as the source names it

    @property
    def slots(self) -> range:
        return range(self.count)


@dataclass(frozen=True, slots=True)
class Size(Sum):
    """The sum in which each slot counts 1. That allows quicker ways to score and to solve it."""

    low: int
    high: int
    word: str = "size"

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


Whole = Sum | ApartSets  # never inside a connective, and scored cluster by cluster
Atom = Together | Apart | In | Span | Whole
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
    if isinstance(formula, Whole):
        return formula.count
    return 1 + max(max(atom.slots) for atom in atoms(formula))


def has_values(formula: Formula) -> bool:
    """Whether it is a sum other than a `size`."""
    return isinstance(formula, Sum) and not isinstance(formula, Size)


def clusters_named(formula: Formula) -> list[tuple[int, ...]]:
    """The sets of cluster numbers that it speaks of."""
    if isinstance(formula, Sum):
        return [] if formula.cluster is None else [(formula.cluster,)]
    return [atom.clusters for atom in atoms(formula) if isinstance(atom, In)]


def renumber(formula: Formula, numbers: Mapping[int, int]) -> Formula:
    """With these clusters under new numbers. The others keep theirs."""
    match formula:
        case In(slots, clusters):
            return In(slots, tuple(sorted({numbers.get(j, j) for j in clusters})))
        case Sum(cluster=int(cluster)):
            return replace(formula, cluster=numbers.get(cluster, cluster))
        case Not((operand,)):
            return Not((renumber(operand, numbers),))
        case And(operands) | Or(operands):
            return type(formula)(tuple(renumber(operand, numbers) for operand in operands))
        case Implies((left, right)) | Iff((left, right)):
            return type(formula)((renumber(left, numbers), renumber(right, numbers)))
    return formula


def span_of(atom: Together | Apart | Span) -> tuple[int, int]:
    """The atom as bounds on the number of clusters that its slots use."""
    if isinstance(atom, Span):
        return atom.low, atom.high
    return (1, 1) if isinstance(atom, Together) else (len(atom.slots), len(atom.slots))


def slot_name(slot: int) -> str:
    return chr(ord("a") + slot) if slot < 26 else f"p{slot}"


def render(
    formula: Formula,
    name: Callable[[int], str] = slot_name,
    cluster_name: Callable[[int], str] = str,
) -> str:
    """The formula in the language's syntax, with long lists cut short."""

    def listed(items: Sequence[int], show: Callable[[int], str] = name) -> str:
        if len(items) <= 8:
            return ", ".join(map(show, items))
        return f"{show(items[0])}, {show(items[1])}, ... {len(items) - 2:,} more"

    def nested(operand: Formula) -> str:
        text = render(operand, name, cluster_name)
        return text if isinstance(operand, Atom | Not) else f"({text})"

    match formula:
        case Together(slots) | Apart(slots):
            return f"{type(formula).__name__}({listed(slots)})"
        case In(slots, clusters):
            who = listed(slots) if len(slots) == 1 else f"{{{listed(slots)}}}"
            where = listed(clusters, cluster_name)
            return f"In({who}, {f'{{{where}}}' if clusters[1:] else where})"
        case Span(slots, low, high):
            return f"span({f'{low}..' if low else ''}{high}) {{{listed(slots)}}}"
        case Size(_, low, high, cluster):
            where = "" if cluster is None else f" in {cluster_name(cluster)}"
            return f"size({f'{low}..' if low else ''}{high}) {{{listed(formula.slots)}}}{where}"
        case Sum(_, low, high, cluster, word, _, subject):
            where = "" if cluster is None else f" in {cluster_name(cluster)}"
            bounds = "..".join(f"{end:.15g}" if math.isfinite(end) else "" for end in (low, high))
            return f"{word}({bounds}) {subject} of {{{listed(formula.slots)}}}{where}"
        case ApartSets():
            sets = [f"{{{listed(slots)}}}" for slots in formula.sets[:4]]
            more = f", ... {len(formula.sizes) - 4:,} more" if formula.sizes[4:] else ""
            return f"Apart({', '.join(sets)}{more})"
        case Not((operand,)):
            return f"not {nested(operand)}"
        case _:
            return f" {formula.word} ".join(map(nested, formula.operands))


def to_json(formula: Formula) -> list[object]:
    """Nested lists that open with the node's name, such as `["not", ["apart", [0, 1]]]`.

    A sum's values are left out, for the caller to store as a tensor.
    """
    match formula:
        case Together(slots) | Apart(slots):
            return [formula.word, slots]
        case In(slots, clusters):
            return [formula.word, slots, clusters]
        case Span(slots, low, high):
            return [formula.word, slots, low, high]
        case Size(count, low, high, cluster):
            return [formula.word, count, low, high, cluster]
        case Sum(count, low, high, cluster, word, _, subject):
            bounds = [float(end) if math.isfinite(end) else None for end in (low, high)]
            return [word, count, *bounds, cluster, subject]
        case ApartSets(sizes):
            return [formula.word, sizes]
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
        case [str(word), int(count), low, high, int() | None as cluster, str(subject)]:
            low = _bound(low, -math.inf)
            high = _bound(high, math.inf)
            takes_values = word in MEASURES and MEASURES[word].subject is not None
            if depth == 0 and takes_values and low <= high and (cluster or 0) >= 0:
                return Sum(count, low, high, cluster, word, subject=subject)
        case ["apart sets", list(sizes)] if depth == 0:
            if len(_indices(sizes)) > 1 and all(sizes):
                return ApartSets(tuple(sizes))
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


def _bound(data: object, if_open: float) -> float:
    if data is None:
        return if_open
    if not (isinstance(data, float) and math.isfinite(data)):
        raise ValueError("a formula has a bad bound")
    return data


def _indices(data: object) -> tuple[int, ...]:
    if not (isinstance(data, list) and data and all(type(i) is int and i >= 0 for i in data)):
        raise ValueError("a formula has a bad list of indices")
    return tuple(data)
