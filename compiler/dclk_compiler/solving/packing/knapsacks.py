"""Hard sums as one sparse table. Each inequality, in each cluster, is a *knapsack* to be packed."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from dclk_compiler.solving.problem import Factors, Floats, Ints, Problem, gathered
from dclk_runtime.circuits.formula import Sum
from dclk_runtime.circuits.sums import inequalities
from dclk_runtime.ragged import ranges, starts_of

NO_LIMIT = 2**61  # above any load


class Bound(NamedTuple):
    """One inequality of one factor. A variable's term is the sum of its slots' terms."""

    variables: Ints  # sorted, each once
    terms: Ints
    limits: Ints  # (k,)

    @property
    def lacks_room(self) -> bool:
        """Whether all the clusters together cannot take the terms."""
        rooms = self.limits.clip(max=self.terms.clip(min=0).sum())
        return sum(rooms.tolist()) < int(self.terms.sum())


def bounds_of(formula: Sum, variables: Ints, k: int) -> Iterator[Bound]:
    """`variables` has one for each slot."""
    applies = (np.arange(k) == formula.cluster) | (formula.cluster is None)
    for inequality in inequalities(formula):
        limits = np.where(applies, inequality.limit, NO_LIMIT)
        yield Bound(*gathered(variables, inequality.terms), limits)


def _all_bounds(tables: Iterable[Factors], k: int) -> list[Bound]:
    """Those of these sums. Bounds with the same terms become one, with the lowest limits."""
    found: dict[tuple[bytes, bytes], Bound] = {}
    for table in tables:
        assert isinstance(table.formula, Sum)
        for row in table.variables:
            for bound in bounds_of(table.formula, row, k):
                key = bound.variables.tobytes(), bound.terms.tobytes()
                limits = found.setdefault(key, bound).limits
                np.minimum(limits, bound.limits, out=limits)
    return list(found.values())


def hard_bounds(problem: Problem) -> list[Bound]:
    return _all_bounds(problem.where(problem.hard(Sum)).factors, problem.k)


@dataclass(frozen=True, eq=False)
class Knapsacks:
    # Variable v has the entries from starts[v] to starts[v + 1], each a bound and its term there.
    starts: Ints
    bounds: Ints
    terms: Ints
    limits: Ints  # (k, bounds)
    typical: Floats  # (bounds,): the mean size of a term

    @classmethod
    def of(cls, bounds: list[Bound], count: int) -> Self:
        """For `count` variables. There is at least one bound."""
        variables = np.concatenate([bound.variables for bound in bounds])
        terms = np.concatenate([bound.terms for bound in bounds])
        owners = np.repeat(np.arange(len(bounds)), [len(bound.terms) for bound in bounds])
        kept = np.flatnonzero(terms)
        kept = kept[np.argsort(variables[kept], kind="stable")]
        sizes = np.bincount(owners[kept], np.abs(terms[kept]), len(bounds))
        typical = sizes.clip(min=1) / np.bincount(owners[kept], minlength=len(bounds)).clip(min=1)
        starts = starts_of(np.bincount(variables[kept], minlength=count))
        limits = np.column_stack([bound.limits for bound in bounds])
        return cls(starts, owners[kept], terms[kept], limits, typical)

    def within(self, variables: Ints, clusters: Ints) -> Self:
        """For just these, which are numbered anew."""
        counts = np.diff(self.starts)[variables]
        entries = ranges(self.starts[variables], counts)
        kept, bounds = np.unique(self.bounds[entries], return_inverse=True)
        limits = self.limits[np.ix_(clusters, kept)]
        return type(self)(
            starts_of(counts), bounds, self.terms[entries], limits, self.typical[kept]
        )

    def charges(self, prices: Floats) -> Floats:
        """(variables, k): what these prices for a unit, (k, bounds), add to the costs."""
        from scipy import sparse

        shape = len(self.starts) - 1, len(self.typical)
        table = sparse.csr_array((self.terms.astype(np.float64), self.bounds, self.starts), shape)
        return np.asarray(table @ prices.T)

    def refund(self, prices: Floats) -> float:
        """The most that labels within the limits can be charged."""
        return float((prices * self.limits).sum())
