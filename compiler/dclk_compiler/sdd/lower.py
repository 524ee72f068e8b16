"""Lowers a shape to a propositional formula over the B_ij of Nghiem et al., Theorem 1.

Point i is in cluster j when beta_ij holds: B_ij is its first true variable, and for the last
cluster none is true. Every assignment to B is therefore a clustering. Disjunctions of betas are
written in nested form, with the shared `not B` prefixes factored out, so that they grow
linearly in k.
"""

from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import combinations, pairwise
from typing import Literal, NamedTuple

from dclk_compiler import limits
from dclk_runtime.circuits.formula import (
    And,
    Apart,
    Formula,
    Iff,
    Implies,
    In,
    Not,
    Or,
    Span,
    Together,
)

FALSE, TRUE = 0, 1

# Up to here `span` counts the points that open a new cluster, and beyond it the clusters in use.
_FEW_POINTS = 8


class Gate(NamedTuple):
    """`a` and `b` are earlier gates, except that a "variable" gate's `a` is its number."""

    kind: Literal["false", "true", "variable", "not", "and", "or"]
    a: int = 0
    b: int = 0


class Propositional(NamedTuple):
    gates: list[Gate]
    root: int


def variable(slot: int, cluster: int, k: int) -> int:
    """The number of B_(slot, cluster). Variables count from 1, and the last cluster has none."""
    return slot * (k - 1) + cluster + 1


def lower(formula: Formula, k: int) -> Propositional:
    """`formula` has been through `simplify`."""
    lowering = _Lowering(k)
    root = lowering.formula(formula)
    return Propositional(list(lowering.gates), root)


class _Lowering:
    def __init__(self, k: int) -> None:
        self.k = k
        self.gates = {Gate("false"): FALSE, Gate("true"): TRUE}
        self.pairs: dict[tuple[int, int], int] = {}

    def formula(self, formula: Formula) -> int:
        match formula:
            case Together(slots):
                return self.all_of(self.together(*pair) for pair in list(pairwise(slots))[::-1])
            case Apart(slots):
                return self.all_of(self.negate(self.together(*p)) for p in combinations(slots, 2))
            case In(slots, clusters):
                return self.all_of(self.within(slot, set(clusters)) for slot in reversed(slots))
            case Span(slots, low, high):
                return self.span(slots, low, high)
            case Not((operand,)):
                return self.negate(self.formula(operand))
            case And(operands):
                return self.all_of(reversed([self.formula(operand) for operand in operands]))
            case Or(operands):
                return self.any_of(reversed([self.formula(operand) for operand in operands]))
            case Implies((premise, conclusion)):
                return self.either(self.negate(self.formula(premise)), self.formula(conclusion))
            case Iff((left, right)):
                first = self.formula(left)
                second = self.formula(right)
                neither = self.negate(self.either(first, second))
                return self.either(self.both(first, second), neither)
        raise TypeError(f"{formula.word} has no propositional form")

    def together(self, u: int, v: int) -> int:
        """The `or` over j of `beta_uj and beta_vj`."""
        if (u, v) not in self.pairs:
            later = TRUE
            for j in reversed(range(self.k - 1)):
                bu = self.b(u, j)
                bv = self.b(v, j)
                both_later = self.both(self.negate(bu), self.both(self.negate(bv), later))
                later = self.either(self.both(bu, bv), both_later)
            self.pairs[u, v] = later
        return self.pairs[u, v]

    def within(self, slot: int, clusters: set[int]) -> int:
        """The `or` of beta_(slot, j) over these clusters."""
        later = TRUE if self.k - 1 in clusters else FALSE
        for j in reversed(range(min(self.k - 1, max(clusters) + 1))):
            b = self.b(slot, j)
            later = self.either(b, later) if j in clusters else self.both(self.negate(b), later)
        return later

    def span(self, slots: Sequence[int], low: int, high: int) -> int:
        if len(slots) <= min(_FEW_POINTS, self.k):
            events = [
                self.negate(self.any_of(self.together(u, v) for u in slots[:i]))
                for i, v in enumerate(slots)
            ]
        else:
            events = [
                self.any_of(self.within(slot, {j}) for slot in reversed(slots))
                for j in range(self.k)
            ]
        open_above = high == min(len(slots), self.k)
        at_least = [TRUE] + [FALSE] * (low if open_above else high + 1)
        for event in events:
            for count in reversed(range(1, len(at_least))):
                at_least[count] = self.either(
                    at_least[count], self.both(at_least[count - 1], event)
                )
        enough = at_least[low] if low > 1 else TRUE
        return enough if open_above else self.both(enough, self.negate(at_least[high + 1]))

    def b(self, slot: int, cluster: int) -> int:
        return self.gate(Gate("variable", variable(slot, cluster, self.k)))

    def negate(self, a: int) -> int:
        return TRUE - a if a <= TRUE else self.gate(Gate("not", a))

    def both(self, a: int, b: int) -> int:
        a, b = sorted((a, b))
        return FALSE if a == FALSE else b if a == TRUE else self.gate(Gate("and", a, b))

    def either(self, a: int, b: int) -> int:
        a, b = sorted((a, b))
        return b if a == FALSE else TRUE if a == TRUE else self.gate(Gate("or", a, b))

    # Callers list later slots first: adding to the top of an SDD is cheap, and to its foot is not.
    def all_of(self, operands: Iterable[int]) -> int:
        return reduce(self.both, operands, TRUE)

    def any_of(self, operands: Iterable[int]) -> int:
        return reduce(self.either, operands, FALSE)

    def gate(self, gate: Gate) -> int:
        if len(self.gates) > limits.MAX_GATES:
            raise limits.TooLarge(f"its formula passes the limit of {limits.MAX_GATES:,} gates")
        return self.gates.setdefault(gate, len(self.gates))
