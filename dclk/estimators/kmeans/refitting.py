"""Where a refit of k-means puts a new row, or one that must leave its cluster."""

from dataclasses import dataclass

import numpy as np

from dclk.estimators.kmeans.costs import Costs, temperature
from dclk.estimators.kmeans.geometry import Geometry
from dclk.estimators.refitting.terrain import Terrain
from dclk_compiler.solving.problem import Floats, Ints

_MOST = 1000.0  # in units of log-probability, which is also what an empty cluster costs


@dataclass(frozen=True, eq=False, kw_only=True)
class CentreTerrain(Terrain):
    IS_THE_ESTIMATORS_OWN = True

    geometry: Geometry
    objective: Costs

    def costs(self, labels: Ints) -> Floats:
        terms = self.objective.terms(labels)
        placed = np.flatnonzero(labels >= 0)
        unit = temperature(terms[placed, labels[placed]], self.objective.weights[placed])
        costs = self.objective.of(terms) / unit
        costs[:, ~np.isin(np.arange(self.k), labels)] = np.inf
        return np.asarray(np.minimum(costs - costs.min(1, keepdims=True), _MOST))
