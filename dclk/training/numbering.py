"""Gives clusters the numbers that `In` statements use. No gradient can swap two clusters."""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from dclk_runtime.circuits import Circuits
from dclk_runtime.formula import In, atoms
from dclk_runtime.loss import ExpertLoss


class Numbering:
    def __init__(
        self, circuits: Circuits | None, n_rows: int, k: int, seen: torch.Tensor | None = None
    ) -> None:
        """`seen` weighs the statements, so that some can be held out."""
        self.k = k
        # How much each row wants each number, (n, k). Where nothing is known (S uniform), only
        # statements that name clusters have a gradient.
        self.wishes: NDArray[np.float64] | None = None
        formulas = [shape.formula for shape in circuits.shapes] if circuits else []
        if circuits and any(isinstance(atom, In) for f in formulas for atom in atoms(f)):
            logits = torch.from_numpy(np.zeros((n_rows, k))).requires_grad_()
            losses = ExpertLoss(circuits, "none")(logits=logits)
            weights = torch.ones_like(losses) if seen is None else seen.to(losses)
            (gradient,) = torch.autograd.grad(losses, logits, weights)
            self.wishes = (-gradient).numpy()

    def numbers(self, labels: NDArray[np.integer]) -> NDArray[np.int64]:
        """The number that each of the clusters in `labels` should bear."""
        if self.wishes is None:
            return np.arange(self.k)
        votes = 1e-12 * np.eye(self.k)  # a cluster keeps its number unless there is a reason
        np.add.at(votes, labels, self.wishes)
        numbers: NDArray[np.int64] = linear_sum_assignment(votes, maximize=True)[1]
        return numbers

    def order(self, logits: torch.Tensor) -> torch.Tensor:
        """The columns of `logits`, (n, k), in the order of the numbers that they should bear."""
        return torch.from_numpy(np.argsort(self.numbers(logits.argmax(1).cpu().numpy())))
