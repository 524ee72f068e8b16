"""Rewrites an SDD's weighted model count as multiply-adds on the entries of S.

With the suffix sums T_ij = S_ij + ... + S_ik, Theorem 1 weighs B_ij by S_ij / T_ij and its
negation by T_i(j+1) / T_ij. Along a path these telescope. A point that is placed in cluster j
leaves S_ij, and one that stops mattering after j clusters were ruled out leaves T_ij. So the
divisions go, and a pair's SDD becomes a dot product.

This is valid in any order that keeps each point's variables in cluster order. A formula over
betas ignores a point's later variables once B_ij is true, so a path that skips B_ij skips the
later ones too: each node has one position for each point that it still depends on.
"""

from array import array
from bisect import bisect_left
from typing import NamedTuple

from dclk_compiler.shapes.emitter import Emitter, Sums, bits
from dclk_runtime.circuits.value_numbers import FIRST_INPUT, ONE, ZERO

FALSE, TRUE = 0, 1


class Decision(NamedTuple):
    variable: int
    high: int  # the node to go to when the variable is true
    low: int


class Diagram(NamedTuple):
    """Nodes 0 and 1 are false and true. Node n + 2 is `decisions[n]`, after its children."""

    order: list[int]
    decisions: list[Decision]
    root: int


class Code(NamedTuple):
    """The fields of `dclk_runtime.circuits.shapes.Program`, without NumPy."""

    n_slots: int
    steps: "array[int]"  # a, b, c, a, b, c, ...
    root: int


def tensorize(diagram: Diagram, k: int) -> Code:
    if not diagram.decisions:
        return Code(0, array("i"), ONE if diagram.root == TRUE else ZERO)
    n_slots = len(diagram.order) // (k - 1)
    level_of = {}
    levels: list[list[int]] = [[] for _ in range(n_slots)]  # of each slot's variables
    started: list[int] = []  # at each level, a bit for each slot with a variable at or above it
    for level, variable in enumerate(diagram.order):
        slot = (variable - 1) // (k - 1)
        level_of[variable] = level
        levels[slot].append(level)
        started.append((started[-1] if started else 0) | 1 << slot)

    emitter = _SddEmitter(n_slots, k)
    values = [ZERO, ONE]  # of each node
    matters = [0, 0]  # for each node, a bit for each slot that it depends on
    for variable, high, low in diagram.decisions:
        slot, cluster = divmod(variable - 1, k - 1)
        level = level_of[variable]
        matters.append(matters[high] | matters[low] | 1 << slot)
        # A slot that was never started leaves its whole row, which sums to 1.
        pending = matters[-1] & started[level]
        terms = []
        for child, placed in ((high, 1 << slot), (low, 0)):
            if child != FALSE:
                factors = [values[child]] if child != TRUE else []
                for dropped in bits(pending & ~matters[child] & ~placed):
                    factors.append(emitter.tail(dropped, bisect_left(levels[dropped], level + 1)))
                terms.append([*factors, emitter.entry(slot, cluster)] if placed else factors)
        values.append(emitter.sum_of_products(terms))
    steps, (root,) = emitter.finish([values[diagram.root]])
    return Code(n_slots, steps, root)


class _SddEmitter(Emitter):
    def __init__(self, n_slots: int, k: int) -> None:
        super().__init__(n_slots * k)
        self.k = k
        self.rows = [Sums(self, range(self.entry(i, 0), self.entry(i, k))) for i in range(n_slots)]

    def entry(self, slot: int, cluster: int) -> int:
        return FIRST_INPUT + slot * self.k + cluster

    def tail(self, slot: int, cluster: int) -> int:
        """T_(slot, cluster)."""
        return self.rows[slot].of((1 << self.k) - (1 << cluster))
