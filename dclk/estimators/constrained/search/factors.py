"""The statements as factors of a graphical model, scored by their circuits.

The gradient of a statement's log score, by one of its rows' probabilities, is what that statement
tells the row in belief propagation. So each statement gets private copies of its rows, and one
backward pass of `ExpertLoss` gives all the messages.
"""

from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import expit, logit

from dclk.estimators.constrained.links import linked_rows
from dclk.estimators.constrained.search.cloud import Floats, Ints, softmax
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.formula import Size
from dclk_runtime.loss.expert_loss import ExpertLoss

_NARROW = 8  # rows. A statement on more is improbable even where nothing is wrong.
_SUREST = 0.99  # the confidence of a narrow statement, so that no wrong one decides alone
_FLOOR = 1e-3  # of the factor that a wide statement gives a cluster
_LONGEST_ODDS = 12.0  # as a logarithm, that a narrow one gives
_DAMPING = 0.5
_LOUDEST = 1e4  # weight of a message, beside which float32 still holds a row's own logits
_WIDE_COST = 4.0  # about a violated pair's


class Factors:
    def __init__(self, circuits: Circuits, point_of: Ints, n_points: int) -> None:
        """`point_of` gives the point that stands for each row of the data."""
        widths = np.diff(circuits.offsets)
        self.circuits = circuits
        self.point_of = point_of
        self.narrow = widths <= _NARROW
        self.weights = circuits.weights
        self.points = point_of[circuits.rows]  # (slots,)
        slots = np.arange(len(self.points))
        capped = np.minimum(circuits.confidences, _SUREST)
        confidences = np.where(self.narrow, capped, circuits.confidences)
        private = with_private_rows(replace(circuits, confidences=confidences))
        self._expert = ExpertLoss(private, "none")
        # A weight raises a factor to its power, which makes a narrow statement surer. A power of
        # its messages would instead send both rows of a cannot-link away, to the same cluster.
        odds = np.minimum(logit(capped) * self.weights.clip(min=1), _LONGEST_ODDS)
        surer = np.where(self.narrow, expit(odds.clip(min=-_LONGEST_ODDS)), confidences)
        self._speaker = ExpertLoss(replace(private, confidences=surer), "none")
        in_narrow = np.repeat(self.narrow, widths)
        # Of a wide statement, a point that stands for many rows hears the mean of what they hear.
        crowds = np.where(in_narrow, 1, np.bincount(point_of)[self.points])
        shares = (
            np.repeat(np.minimum(self.weights, np.where(self.narrow, 1, _LOUDEST)), widths) / crowds
        )
        self._floors = np.where(in_narrow, np.exp(-_LONGEST_ODDS), _FLOOR)[:, None].astype(
            np.float32
        )
        self._sums = sparse.csr_array((shares, (self.points, slots)), (n_points, len(slots)))
        self._shares = shares[:, None].astype(np.float32)
        is_size = np.array([isinstance(shape.formula, Size) for shape in circuits.shapes])
        self._in_size = np.repeat(is_size[circuits.shape_of] & ~self.narrow, widths)[:, None]
        named = np.unique(self.points[in_narrow])
        self.rows_for_each = n_points / len(named) - 1 if len(named) else 0.0

    @cached_property
    def links(self) -> sparse.csr_array:
        return self.links_of(self.circuits)

    def links_of(self, circuits: Circuits) -> sparse.csr_array:
        """(points, points), symmetric: the sum of `linked_rows`' signs."""
        pairs, signs = linked_rows(circuits)
        n = self._sums.shape[0]
        directed = sparse.csr_array((signs, tuple(self.point_of[pairs].T)), (n, n))
        return sparse.csr_array(directed + directed.T)

    def count_violated(self, labels: Ints) -> float:
        """The weight of the statements that these labels of the points violate."""
        return float(self.weights @ ~self.satisfied(labels))

    def satisfied(self, labels: Ints) -> NDArray[np.bool_]:
        return self.circuits.satisfied(labels[self.point_of])

    def contested(self, labels: Ints) -> Ints:
        """The points of the narrow statements that these labels violate."""
        violated = self.narrow & ~self.satisfied(labels)
        return self.points[np.repeat(violated, np.diff(self.circuits.offsets))]

    def unheard_by(self, points: Ints) -> Self:
        """The same statements, of which these points hear nothing."""
        deaf = copy(self)
        hears = ~np.isin(self.points, points)
        deaf._sums = sparse.csr_array(self._sums * hears)
        deaf._shares = self._shares * hears[:, None]
        return deaf

    def silence(self, k: int) -> Floats:
        """(slots, k): the messages before any is passed, as logarithms."""
        return np.zeros((len(self.points), k), np.float32)

    def gather(self, messages: Floats) -> Floats:
        """(points, k): all that each point hears."""
        return np.asarray(self._sums @ messages, np.float32)

    def gather_sizes(self, messages: Floats) -> Floats:
        """(points, k): what each point hears from `size` statements, which move whole borders."""
        return self.gather(messages * self._in_size)

    def pass_messages(self, logits: Floats, messages: Floats) -> Floats:
        """One round. `logits` are the points' own, (points, k)."""
        beliefs = torch.from_numpy(self._without_own(logits, messages)).requires_grad_()
        (gradient,) = torch.autograd.grad(self._speaker(beliefs).sum(), beliefs)
        factors = np.nan_to_num(1 - gradient.numpy()).clip(self._floors, 1 / self._floors)
        return np.asarray(_DAMPING * messages + (1 - _DAMPING) * np.log(factors))

    def losses(self, probabilities: Floats) -> NDArray[np.float64]:
        """How improbable each statement is, in nats. `probabilities` are those of `self.points`."""
        return np.asarray(self._expert(torch.from_numpy(probabilities)).double().numpy())

    def cost(self, losses: NDArray[np.float64]) -> float:
        """The weighted sum of `losses`, in which no wide statement drowns the others."""
        return float(self.weights @ np.where(self.narrow, losses, _WIDE_COST * np.log1p(losses)))

    def _without_own(self, logits: Floats, messages: Floats) -> Floats:
        """(slots, k): each slot's probabilities, from all but the statement that it belongs to."""
        return softmax((logits + self.gather(messages))[self.points] - self._shares * messages)


def with_private_rows(circuits: Circuits) -> Circuits:
    """Each slot is a row of its own, and each weight is 1."""
    slots = np.arange(len(circuits.rows), dtype=np.int32)
    weights = np.ones(len(circuits))
    return replace(circuits, rows=slots, n_points=len(slots), ids=None, joint=None, weights=weights)
