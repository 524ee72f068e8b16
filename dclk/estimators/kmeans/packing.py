"""The assignment step under hard totals, shares and means, or `Apart` of large sets."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from dclk.estimators.kmeans.assignment import Assigned, fines_of_variables
from dclk_compiler.solving.budget import Budget
from dclk_compiler.solving.decoding import violation_penalties
from dclk_compiler.solving.fitted_labels import averaged_rows
from dclk_compiler.solving.network import Network, Networks
from dclk_compiler.solving.ownership import Owners
from dclk_compiler.solving.packing.knapsacks import Bound, Knapsacks, hard_bounds
from dclk_compiler.solving.packing.packer import Effort, Links, Packer, is_pair
from dclk_compiler.solving.problem import Floats, Ints, Problem
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.formula import ApartSets, has_values

_QUICK = Effort(tries=100, patience=1, choices=5, rise=2.0)
_THOROUGH = Effort(tries=1000, patience=100, choices=10, rise=1.4)
_STEP_WORK = 1.0  # at most, in one step


def needs_packing(circuits: Circuits) -> bool:
    hard = np.unique(circuits.shape_of[circuits.confidences == 1])
    formulas = [circuits.shapes[shape].formula for shape in hard]
    if any(map(has_values, formulas)):
        return True
    if not any(isinstance(each, ApartSets) for each in formulas):
        return False
    factors = Networks(circuits).of(np.flatnonzero(circuits.confidences == 1)).factors
    return any(isinstance(table.formula, ApartSets) for table in factors)


@dataclass(eq=False)
class Packed:
    """`In`, hard must-links, hard sums and `Apart` of sets, and pairs. It leaves out the others."""

    variable_of: Ints  # for each row
    fines: Floats  # (variables, k)
    packer: Packer
    owners: Owners | None  # for `Apart` of sets
    account: Budget = field(default_factory=Budget)  # which is charged the work, and ends no step
    effort: Effort = _QUICK

    @classmethod
    def of(cls, circuits: Circuits, costs: Floats, temperature: float) -> Self:
        """`temperature` is the cost that is worth one unit of log-probability."""
        n, k = costs.shape
        penalties = violation_penalties(circuits, costs / temperature)
        network = Networks(circuits).of(np.arange(len(circuits)), temperature * penalties)
        variable_of = _with_free_rows(network, n)
        count = int(variable_of.max()) + 1
        fines = np.zeros((count, k))
        fines[: len(network)] = fines_of_variables(network, 1.0)

        problem = Problem(fines, network.factors)
        bounds = hard_bounds(problem)
        # No cluster may be emptied to meet a share or a mean.
        fewest = int(len(averaged_rows(circuits)) > 0)
        bounds.append(Bound(np.arange(count), np.full(count, -fewest), np.full(k, -fewest)))
        links = Links.of(list(filter(is_pair, network.factors)))
        packer = Packer(Knapsacks.of(bounds, count), links)
        owners = Owners(problem)
        return cls(variable_of, fines, packer, owners if owners.separations else None)

    @property
    def k(self) -> int:
        return int(self.fines.shape[1])

    def within(self, rows: Ints, clusters: Ints, account: Budget) -> Self:
        """For these clusters and all their rows, under labels that fit. It has no owners."""
        variables, variable_of = np.unique(self.variable_of[rows], return_inverse=True)
        packer = self.packer
        packer = Packer(
            packer.knapsacks.within(variables, clusters), packer.links.within(variables)
        )
        return type(self)(
            variable_of, self.fines[np.ix_(variables, clusters)], packer, None, account
        )

    def take_care(self) -> None:
        """For the last steps."""
        self.effort = _THOROUGH

    def assign(self, costs: Floats) -> Assigned:
        pooled = self._members @ costs + self.fines
        if self.owners is not None:
            allowed = self.owners.allowed(pooled)
            pooled[~allowed & allowed.any(1, keepdims=True)] = np.inf
        budget = Budget(work=_STEP_WORK, parent=self.account)
        packing = self.packer.pack(pooled, self.effort, budget)
        assigned = self.priced(packing.labels[self.variable_of])
        if not packing.excess:
            return assigned
        # Labels that do not fit are ranked by how far they miss.
        return Assigned(assigned.labels, assigned.fines + packing.excess * abs(packing.cost), 1)

    def priced(self, labels: Ints) -> Assigned:
        """Labels that fit, with their fines."""
        chosen = np.empty(len(self.fines), np.int64)
        chosen[self.variable_of] = labels
        fines = self.fines[np.arange(len(chosen)), chosen].sum() + self.packer.links.paid(chosen)
        return Assigned(labels, float(fines))

    @cached_property
    def _members(self) -> sparse.csr_array:
        n = len(self.variable_of)
        entries = np.ones(n), (self.variable_of, np.arange(n))
        return sparse.csr_array(entries, (len(self.fines), n))


def _with_free_rows(network: Network, n: int) -> Ints:
    """Each row's variable. Those that no statement names come after the network's."""
    variable_of = np.full(n, -1)
    variable_of[network.points] = network.variable_of
    free = variable_of < 0
    variable_of[free] = len(network) + np.arange(free.sum())
    return variable_of
