"""Gives clusters the numbers that `In` and `size ... in` use, and then those of an `init`.

No gradient can swap two clusters.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.formula import Formula, In, Size, atoms
from dclk_runtime.circuits.truth import cluster_sizes
from dclk_runtime.loss.batches import Batch
from dclk_runtime.loss.expert_loss import ExpertLoss


def without_sizes(expert: ExpertLoss) -> Batch:
    is_size = np.array([isinstance(shape.formula, Size) for shape in expert.circuits.shapes])
    return expert.batch(np.flatnonzero(~is_size[expert.circuits.shape_of]))


def kept_numbers(
    labels: NDArray[np.int64], init: NDArray[np.int64], circuits: Circuits | None, k: int
) -> NDArray[np.int64]:
    """For each cluster of `labels`, its number under the greatest overlap with `init`.

    Two numbers are only swapped if no statement tells them apart, so every score stays as it is.
    """
    shapes = circuits.shapes if circuits else ()
    roles = np.zeros(k, np.int64)
    for clusters in {clusters for shape in shapes for clusters in _named(shape.formula)}:
        roles = np.unique(2 * roles + np.isin(np.arange(k), clusters), return_inverse=True)[1]
    votes = np.where(roles[:, None] == roles, _overlaps(labels, init, k), -np.inf)
    numbers: NDArray[np.int64] = linear_sum_assignment(votes, maximize=True)[1]
    return numbers


def _named(formula: Formula) -> list[tuple[int, ...]]:
    """The sets of cluster numbers that it speaks of."""
    if isinstance(formula, Size):
        return [] if formula.cluster is None else [(formula.cluster,)]
    return [atom.clusters for atom in atoms(formula) if isinstance(atom, In)]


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
        self.sizes: list[tuple[Size, NDArray[np.int32], NDArray[np.float64]]] = []
        if not circuits:
            return
        weights = np.ones(len(circuits)) if seen is None else seen.cpu().double().numpy()
        self.weights = weights * circuits.weights
        for shape, statements, rows in circuits.tables():
            if isinstance(shape.formula, Size) and shape.formula.cluster is not None:
                self.sizes.append((shape.formula, rows, self.weights[statements]))
        self.names_clusters = np.array([bool(_named(s.formula)) for s in circuits.shapes])[
            circuits.shape_of
        ]
        if any(isinstance(atom, In) for s in circuits.shapes for atom in atoms(s.formula)):
            logits = torch.from_numpy(np.zeros((n_rows, k))).requires_grad_()
            batch = without_sizes(expert := ExpertLoss(circuits, "none"))
            losses = expert(logits=logits[batch.points], batch=batch)
            upstream = torch.from_numpy(weights)[batch.statements]
            self.wishes = -torch.autograd.grad(losses, logits, upstream)[0].numpy()

    @property
    def matters(self) -> bool:
        return self.wishes is not None or bool(self.sizes)

    def numbers(self, labels: NDArray[np.integer]) -> NDArray[np.int64]:
        """The number that each of the clusters in `labels` should bear."""
        if not self.matters:
            return np.arange(self.k)
        votes = 1e-12 * np.eye(self.k)  # a cluster keeps its number unless there is a reason
        if self.wishes is not None:
            np.add.at(votes, labels, self.wishes)
        for size, rows, weights in self.sizes:
            counts = cluster_sizes(labels[rows], self.k)
            misses = counts - counts.clip(size.low, min(size.high, size.count))
            votes[:, size.cluster] -= weights @ misses**2 / size.count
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
