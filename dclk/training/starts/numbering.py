"""Gives clusters the numbers that `In` and sums with `in` use, and then those of an `init`.

No gradient can swap two clusters.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from scipy.optimize import linear_sum_assignment

from dclk.training.surrogates.choice import is_of_kind
from dclk.training.surrogates.sum_table import SumTable
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.formula import In, Sum, atoms, clusters_named
from dclk_runtime.loss.batches import Batch
from dclk_runtime.loss.expert_loss import ExpertLoss


def without_sums(expert: ExpertLoss) -> Batch:
    return expert.batch(np.flatnonzero(~_is_sum(expert.circuits)))


def _is_sum(circuits: Circuits) -> NDArray[np.bool_]:
    return is_of_kind(circuits, lambda shape: isinstance(shape.formula, Sum))


def kept_numbers(
    labels: NDArray[np.int64], init: NDArray[np.int64], circuits: Circuits | None, k: int
) -> NDArray[np.int64]:
    """For each cluster of `labels`, its number under the greatest overlap with `init`.

    Two numbers are only swapped if no statement tells them apart, so every score stays as it is.
    """
    shapes = circuits.shapes if circuits else ()
    roles = np.zeros(k, np.int64)
    for clusters in {clusters for shape in shapes for clusters in clusters_named(shape.formula)}:
        roles = np.unique(2 * roles + np.isin(np.arange(k), clusters), return_inverse=True)[1]
    votes = np.where(roles[:, None] == roles, _overlaps(labels, init, k), -np.inf)
    numbers: NDArray[np.int64] = linear_sum_assignment(votes, maximize=True)[1]
    return numbers


def _overlaps(labels: NDArray[np.integer], init: NDArray[np.int64], k: int) -> NDArray[np.float64]:
    """(k, k): the rows that each cluster shares with each of `init`'s."""
    known = init >= 0
    pairs = labels[known].astype(np.int64) * k + init[known]
    return np.bincount(pairs, minlength=k * k).reshape(k, k) + np.eye(k) / (k + 1)


class Numbering:
    def __init__(
        self,
        circuits: Circuits | None,
        n_rows: int,
        k: int,
        seen: torch.Tensor | None = None,
        init: NDArray[np.int64] | None = None,
    ) -> None:
        """`seen` weighs the statements, so that some can be held out."""
        self.k = k
        self.circuits = circuits
        self.init = init
        # How much each row wants each number, (n, k). Where nothing is known (S uniform), only
        # statements that name clusters have a gradient.
        self.wishes: NDArray[np.float64] | None = None
        self.sums: SumTable | None = None  # those that name a cluster
        if not circuits:
            return
        weights = np.ones(len(circuits)) if seen is None else seen.cpu().double().numpy()
        self.weights = weights * circuits.weights
        self.names_clusters = is_of_kind(circuits, lambda s: bool(clusters_named(s.formula)))
        if len(sums := np.flatnonzero(self.names_clusters & _is_sum(circuits))):
            self.sums = SumTable.of(circuits, sums, n_rows)
        if any(isinstance(atom, In) for s in circuits.shapes for atom in atoms(s.formula)):
            logits = torch.from_numpy(np.zeros((n_rows, k))).requires_grad_()
            expert = ExpertLoss(circuits, "none")
            counts = np.isin(circuits.leaders, circuits.leaders[self.names_clusters])
            batch = expert.batch(np.flatnonzero(counts & ~_is_sum(circuits)))
            losses = expert(logits=logits[batch.points], batch=batch)
            loss = losses @ torch.from_numpy(weights)[batch.statements]
            self.wishes = -torch.autograd.grad(loss, logits)[0].numpy()

    @property
    def matters(self) -> bool:
        return self.wishes is not None or bool(self.sums)

    def numbers(self, labels: NDArray[np.integer]) -> NDArray[np.int64]:
        """The number that each of the clusters in `labels` should bear."""
        if not self.matters:
            return np.arange(self.k)
        votes = 1e-12 * np.eye(self.k)  # a cluster keeps its number unless there is a reason
        if self.wishes is not None:
            np.add.at(votes, labels, self.wishes)
        if self.sums:
            votes -= self._misses(self.sums, labels)
        if self.init is None or self.circuits is None:
            numbers: NDArray[np.int64] = linear_sum_assignment(votes, maximize=True)[1]
            return numbers
        # The init's own numbers stand if they suit the statements. Otherwise it only breaks ties.
        overlaps = _overlaps(labels, self.init, self.k)
        options = [
            linear_sum_assignment(table, maximize=True)[1]
            for table in (overlaps, votes + 1e-6 / len(labels) * overlaps)
        ]
        kept, wished = (~self.circuits.satisfied(own[labels]) for own in options)
        named = self.weights * self.names_clusters
        return np.asarray(options[int(named @ kept > 0 and named @ kept >= named @ wished)])

    def order(self, logits: torch.Tensor) -> torch.Tensor:
        """The columns of `logits`, (n, k), in the order of the numbers that they should bear."""
        return torch.from_numpy(np.argsort(self.numbers(logits.argmax(1).cpu().numpy())))

    def _misses(self, sums: SumTable, labels: NDArray[np.integer]) -> NDArray[np.float64]:
        """(k, k): how far each cluster is from the sums that would bound it under each number."""
        n = len(labels)
        clusters = sparse.csr_array((np.ones(n), labels, np.arange(n + 1)), (n, self.k))
        totals = (sums.terms @ clusters).toarray()
        misses = np.where(sums.excesses(totals) > 0, totals - sums.limits[:, None], 0)
        # A mean counts as in a cluster of usual size, or the smallest would always be nearest.
        sizes = (sums.members @ clusters).toarray()
        counts = sizes.sum(1, keepdims=True)
        of_means = np.where(sizes > 0, misses / sizes.clip(min=1), 1) * counts / self.k
        misses = np.where(sums.is_average[:, None], of_means, misses)
        weights = self.weights[sums.statements[sums.owners], None]
        return np.asarray((weights * misses**2 / counts).T @ sums.applies)
