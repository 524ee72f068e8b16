"""A shape, and the arithmetic forms in which the runtime can score one."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from dclk_runtime.circuits.formula import ApartSets, Formula, Size, Sum, Whole
from dclk_runtime.circuits.plans import Plans
from dclk_runtime.circuits.sums import Inequality, inequalities, rounded
from dclk_runtime.circuits.value_numbers import FIRST_INPUT

_TALLY_STEPS = 32  # for each point and cluster: about one for each frequency


@dataclass(frozen=True, eq=False)
class Program:
    """A circuit as straight-line code. Every step appends `v[a] * v[b] + v[c]` to the values v.

    v opens with 0 and 1, then the normalised rows of the first `n_slots` slots, k values each.
    Nothing is subtracted or divided, so every value is accurate relative to its own size.
    """

    n_slots: int
    code: NDArray[np.int32]  # (steps, 3): a, b, c
    root: int  # the value that is the score

    def first_result(self, k: int) -> int:
        return FIRST_INPUT + self.n_slots * k

    def n_values(self, k: int) -> int:
        return self.first_result(k) + len(self.code)


@dataclass(frozen=True, eq=False)
class SubsetSum:
    """The closed form `sum_t coefficients[t] * prod_i (slot i's mass on clusters[t])`."""

    clusters: NDArray[np.int32]  # (terms, width), short rows padded with k
    coefficients: NDArray[np.float64]  # (terms,)


@dataclass(frozen=True, eq=False)
class Tally:
    """The product over the clusters of the probability that the count there is within bounds."""

    lows: NDArray[np.int32]  # (k,)
    highs: NDArray[np.int32]

    @classmethod
    def of(cls, size: Size, k: int) -> Self:
        return cls(*np.array(size.bounds(k), np.int32))


@dataclass(frozen=True, eq=False)
class WeightedTally:
    """The product over `clusters` of the probability that the slots there meet the inequalities."""

    inequalities: tuple[Inequality, ...]  # one, or two that no cluster can break at once
    clusters: range
    unit: float | None  # to which the values were rounded, if they were

    @classmethod
    def of(cls, formula: Sum, k: int) -> Self:
        exact = inequalities(formula)
        scored = tuple(map(rounded, exact))
        pairs = zip(exact, scored, strict=True)
        units = [new.unit for old, new in pairs if new.unit != old.unit]
        one = formula.cluster
        clusters = range(k) if one is None else range(one, one + 1)
        return cls(scored, clusters, max(units, default=None))


@dataclass(frozen=True, eq=False)
class Separation:
    """The product over the k clusters of the probability that at most one of the sets is there."""

    starts: NDArray[np.int64]  # each set's first slot, and then the number of slots
    k: int


Form = Program | SubsetSum | Plans | Tally | WeightedTally | Separation


def whole_form(formula: Whole, k: int) -> Tally | WeightedTally | Separation:
    """It follows from the formula, so no file stores it."""
    if isinstance(formula, ApartSets):
        return Separation(np.cumsum([0, *formula.sizes]), k)
    return Tally.of(formula, k) if isinstance(formula, Size) else WeightedTally.of(formula, k)


@dataclass(frozen=True, eq=False)
class Shape:
    """What the statements that are equal up to their points have in common."""

    formula: Formula
    n_slots: int
    form: Form
    order: str = ""  # the SDD's variable order; empty where there is no SDD
    sdd_size: int = 0  # in elements

    @property
    def cost(self) -> int:
        """Arithmetic steps in one statement's forward pass."""
        match self.form:
            case Program(code=code):
                return len(code)
            case SubsetSum(clusters):
                return self.n_slots * clusters.size
            case Plans():
                return int(self.form.costs[0])
            case Tally(lows, highs):
                bounded = np.count_nonzero((lows > 0) | (highs < self.n_slots))
                return self.n_slots * int(bounded) * min(self.n_slots // 2 + 1, _TALLY_STEPS)
            case WeightedTally(bounds, clusters):
                return self.n_slots * len(clusters) * len(bounds) * _TALLY_STEPS
            case Separation(k=k):
                return self.n_slots * k
