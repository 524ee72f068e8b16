"""Gives clusters the numbers that `In` and `size ... in` use. No gradient can swap two clusters."""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from dclk_runtime.batches import Batch
from dclk_runtime.circuits import Circuits
from dclk_runtime.formula import In, Size, atoms
from dclk_runtime.loss import ExpertLoss
from dclk_runtime.truth import cluster_sizes


def without_sizes(expert: ExpertLoss) -> Batch:
    is_size = np.array([isinstance(shape.formula, Size) for shape in expert.circuits.shapes])
    return expert.batch(np.flatnonzero(~is_size[expert.circuits.shape_of]))


class Numbering:
    def __init__(
        self, circuits: Circuits | None, n_rows: int, k: int, seen: torch.Tensor | None = None
    ) -> None:
        """`seen` weighs the statements, so that some can be held out."""
        self.k = k
        # How much each row wants each number, (n, k). Where nothing is known (S uniform), only
        # statements that name clusters have a gradient.
        self.wishes: NDArray[np.float64] | None = None
        self.sizes: list[tuple[Size, NDArray[np.int32], NDArray[np.float64]]] = []
        if not circuits:
            return
        weights = np.ones(len(circuits)) if seen is None else seen.cpu().double().numpy()
        for shape, statements, rows in circuits.tables():
            if isinstance(shape.formula, Size) and shape.formula.cluster is not None:
                self.sizes.append((shape.formula, rows, (weights * circuits.weights)[statements]))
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
        numbers: NDArray[np.int64] = linear_sum_assignment(votes, maximize=True)[1]
        return numbers

    def order(self, logits: torch.Tensor) -> torch.Tensor:
        """The columns of `logits`, (n, k), in the order of the numbers that they should bear."""
        return torch.from_numpy(np.argsort(self.numbers(logits.argmax(1).cpu().numpy())))
