"""Rewrites a routine, and its backward pass, as a few levels of independent sums of products.

A routine adds its terms one after another, so its steps form long chains. Here each chain becomes
one sum, and a long sum a tree: eight points of `not span(2)` at k = 10 take 11 levels, and not 367.
The backward pass has the same form, in which each value gathers from its readers. So no two sums
write to one place, and a parallel run needs no atomics.
"""

from heapq import heapify, heappop, heappush
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dclk_runtime.circuits.plans import PlanTable
from dclk_runtime.circuits.value_numbers import FIRST_INPUT, ONE, ZERO

FAN_IN = 4  # the terms of each sum

Term = tuple[int, int]  # the product of two values


class Levels(NamedTuple):
    """The values are 0, 1, the inputs, and then the sums. A sum reads only earlier levels."""

    first: int  # the value that is the first sum
    terms: NDArray[np.int64]  # (2, FAN_IN, sums)
    ends: NDArray[np.int64]  # the number of sums up to the end of each level
    outputs: NDArray[np.int64]

    @property
    def n_sums(self) -> int:
        return len(self.terms.T)

    @property
    def n_values(self) -> int:
        return self.first + self.n_sums


def forward_levels(n_inputs: int, code: PlanTable, outputs: PlanTable) -> Levels:
    """The routine itself."""
    builder = _Builder(n_inputs)
    n_readers = np.bincount(np.concatenate([code.ravel(), outputs])).tolist()
    sums: dict[int, list[Term]] = {}
    for value, (a, b, addend) in enumerate(code.tolist(), builder.first):
        if addend in sums and n_readers[addend] == 1:
            terms = sums.pop(addend)
        elif addend in sums and len(sums[addend]) < FAN_IN:  # they fill what would be padding
            terms = sums[addend].copy()
        else:
            terms = [] if addend == ZERO else [(addend, ONE)]
        terms.append((a, b))
        sums[value] = terms

    moved = {value: value for value in range(builder.first)}
    for value, terms in sums.items():
        moved[value] = builder.add([(moved[a], moved[b]) for a, b in terms])
    return builder.finish([moved[value] for value in outputs.tolist()])


def backward_levels(forward: Levels) -> Levels:
    """From the flows of the outputs to those of the inputs. A flow is a share of the score.

    The outputs' flows are followed, as inputs, by each term's share of its sum, (FAN_IN, sums).
    """
    first_share = FIRST_INPUT + len(forward.outputs)
    builder = _Builder(len(forward.outputs) + FAN_IN * forward.n_sums)
    inflows: list[list[Term]] = [[] for _ in range(forward.n_values)]
    for given, value in enumerate(forward.outputs.tolist(), FIRST_INPUT):
        inflows[value].append((given, ONE))
    for number, terms in reversed(list(enumerate(forward.terms.T.tolist()))):
        flow = builder.add(inflows[forward.first + number])
        for place, factors in enumerate(terms):
            for factor in factors:
                if factor >= FIRST_INPUT:
                    inflows[factor].append((flow, first_share + place * forward.n_sums + number))
    return builder.finish([builder.add(terms) for terms in inflows[FIRST_INPUT : forward.first]])


class _Builder:
    def __init__(self, n_inputs: int) -> None:
        self.first = FIRST_INPUT + n_inputs
        self.depths = [0] * self.first
        self.factors: list[int] = []

    def add(self, terms: list[Term]) -> int:
        """The value that is their sum. Of many terms, the earliest are added first."""
        if not terms:
            return ZERO
        if len(terms) == 1 and terms[0][1] == ONE:
            return terms[0][0]
        depths = self.depths
        waiting = [(max(depths[a], depths[b]), a, b) for a, b in terms]
        heapify(waiting)
        while True:
            taken = [heappop(waiting) for _ in range(min(FAN_IN, len(waiting)))]
            for _, a, b in taken:
                self.factors += a, b
            self.factors += (ZERO, ONE) * (FAN_IN - len(taken))
            value = len(depths)
            depths.append(taken[-1][0] + 1)
            if not waiting:
                return value
            heappush(waiting, (depths[value], value, ONE))

    def finish(self, outputs: list[int]) -> Levels:
        depths = np.array(self.depths)
        order = np.argsort(depths, kind="stable")
        moved = np.argsort(order)
        terms = moved[self.factors].reshape(-1, FAN_IN, 2)[order[self.first :] - self.first]
        ends = np.cumsum(np.bincount(depths)[1:])
        return Levels(self.first, np.ascontiguousarray(terms.T), ends, moved[outputs])
