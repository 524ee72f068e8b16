"""Each row's cost in each cluster: its weighted term, and a fine beyond the radius.

The search never sees a centre, only its column of costs. So it serves means and medoids, of points
and of distances alike.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dclk.estimators.kmeans.objectives import Objective
from dclk_compiler.solving.problem import Floats, Ints

_FINED_FROM = 0.9  # of the limit: so even a row just beyond it costs more than many within


@dataclass(frozen=True, eq=False)
class Costs:
    objective: Objective
    weights: Floats  # above 0, with a mean of 1
    k: int
    limit: float | None  # the term of a row at `max_radius`

    def at_rows(self, rows: Ints) -> Floats:
        """(n, rows): if these rows were centres."""
        return self.of(self.objective.to_rows(rows))

    def terms(self, labels: Ints) -> Floats:
        return self.objective.to_centres(labels, self.weights, self.k)

    def of(self, terms: Floats) -> Floats:
        """It overwrites the terms."""
        fines = None if self.limit is None else self.fines(terms, self.limit)
        if self._is_weighted:
            terms *= self.weights[:, None]
        if fines is not None:
            terms += fines
        return terms

    def fines(self, terms: Floats, limit: float) -> Floats:
        return np.where(terms > limit, len(terms) * (terms - _FINED_FROM * limit), 0)

    @cached_property
    def _is_weighted(self) -> bool:
        return bool((self.weights != 1).any())


def temperature(own: Floats, weights: Floats) -> float:
    """The term that is worth one unit of log-probability, from each row's in its own cluster.

    If a cluster's density falls as exp(-term / t), the terms have a gamma distribution of scale t,
    in any number of dimensions. That scale is their variance over their mean.
    """
    mean = np.average(own, weights=weights)
    if not mean:
        return 1.0
    relative_variance = np.average(np.square(own / mean - 1), weights=weights)
    return float(mean * max(relative_variance, 0.01))
