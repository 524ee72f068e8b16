"""The assignment step under hard totals, shares and means, or `Apart` of large sets."""

import numpy as np
from scipy import sparse

from dclk.estimators.kmeans.assignment import Assigned, fines_of_variables
from dclk_compiler.solving.budget import Budget
from dclk_compiler.solving.decoding import violation_penalties
from dclk_compiler.solving.filling import averaged_rows
from dclk_compiler.solving.network import Network, Networks
from dclk_compiler.solving.ownership import Owners
from dclk_compiler.solving.packing.knapsacks import Bound, Knapsacks, all_bounds
from dclk_compiler.solving.packing.packer import Effort, Links, Packer, is_pair
from dclk_compiler.solving.problem import Factors, Floats, Ints, Problem
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.formula import ApartSets, Size, Sum

_QUICK = Effort(tries=100, patience=1)
_THOROUGH = Effort(tries=1000, patience=100)
_STEP_WORK = 0.2  # at most, in one step


def needs_packing(circuits: Circuits) -> bool:
    hard = np.unique(circuits.shape_of[circuits.confidences == 1])
    formulas = [circuits.shapes[shape].formula for shape in hard]
    if any(isinstance(each, Sum) and not isinstance(each, Size) for each in formulas):
        return True
    if not any(isinstance(each, ApartSets) for each in formulas):
        return False
    factors = Networks(circuits).of(np.flatnonzero(circuits.confidences == 1)).factors
    return any(isinstance(table.formula, ApartSets) for table in factors)


class Packed:
    """`In`, hard must-links, hard sums and `Apart` of sets, and pairs. It leaves out the others.

    `temperature` is the cost that is worth one unit of log-probability.
    """

    def __init__(self, circuits: Circuits, costs: Floats, temperature: float) -> None:
        n, k = costs.shape
        penalties = violation_penalties(circuits, costs / temperature)
        network = Networks(circuits).of(np.arange(len(circuits)), temperature * penalties)
        self.variable_of = _with_free_rows(network, n)
        count = int(self.variable_of.max()) + 1
        self.members = sparse.csr_array((np.ones(n), (self.variable_of, np.arange(n))), (count, n))
        self.fines = np.zeros((count, k))
        self.fines[: len(network)] = fines_of_variables(network, 1.0)
        self.owners = Owners(Problem(self.fines, network.factors))

        bounds = all_bounds(filter(_is_hard_sum, network.factors), k)
        # No cluster may be emptied to meet a share or a mean.
        fewest = int(len(averaged_rows(circuits)) > 0)
        bounds.append(Bound(np.arange(count), np.full(count, -fewest), np.full(k, -fewest)))
        links = Links.of(list(filter(is_pair, network.factors)))
        self.packer = Packer(Knapsacks.of(bounds, count), links)
        self.effort = _QUICK

    def take_care(self) -> None:
        """For the last steps."""
        self.effort = _THOROUGH

    def assign(self, costs: Floats) -> Assigned:
        pooled = self.members @ costs + self.fines
        if self.owners.separations:
            allowed = self.owners.allowed(pooled)
            pooled[~allowed & allowed.any(1, keepdims=True)] = np.inf
        work = _STEP_WORK * (1 if self.effort is _QUICK else 5)
        packing = self.packer.pack(pooled, self.effort, Budget(work=work))
        labels = packing.labels[self.variable_of]
        own = costs[np.arange(len(costs)), labels].sum()
        # Labels that do not fit are ranked by how far they miss.
        return Assigned(labels, packing.cost - own * (1 - packing.excess), int(packing.excess > 0))


def _with_free_rows(network: Network, n: int) -> Ints:
    """Each row's variable. Those that no statement names come after the network's."""
    variable_of = np.full(n, -1)
    variable_of[network.points] = network.variable_of
    free = variable_of < 0
    variable_of[free] = len(network) + np.arange(free.sum())
    return variable_of


def _is_hard_sum(table: Factors) -> bool:
    return isinstance(table.formula, Sum) and bool(np.isinf(table.penalties).all())
