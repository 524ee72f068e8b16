"""The statements as factors of a graphical model, scored by their circuits.

The gradient of a statement's log score, by one of its rows' probabilities, is what that statement
tells the row in belief propagation. So each statement gets private copies of its rows, and one
backward pass of `ExpertLoss` gives all the messages. Most sums, and `Apart` of wide sets, speak
through surrogates instead.
"""

from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import expit, logit

from dclk.estimators.constrained.folds import is_telling
from dclk.estimators.constrained.links import linked_rows
from dclk.estimators.constrained.search.cloud import Floats, Ints, softmax
from dclk.estimators.constrained.search.statements.surrogates import Surrogates, Terms
from dclk.training.surrogates.choice import is_of_kind
from dclk.training.surrogates.dealer import with_private_rows
from dclk.training.surrogates.households import NARROW
from dclk.training.surrogates.sum_table import doubted
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.formula import Whole
from dclk_runtime.loss.expert_loss import ExpertLoss

_SUREST = 0.99  # the confidence of a narrow statement, so that no wrong one decides alone
_FLOOR = 1e-3  # of the factor that a wide statement gives a cluster
_LONGEST_ODDS = 12.0  # as a logarithm, that a narrow one gives
_DAMPING = 0.5
_LOUDEST = 1e4  # weight of a message, beside which float32 still holds a row's own logits
_WIDE_COST = 4.0  # about a violated pair's


@dataclass(frozen=True, eq=False)
class Messages:
    slots: Floats  # (slots, k), as logarithms, from the circuits
    terms: Terms  # those of the surrogates


class Factors:
    def __init__(
        self, circuits: Circuits, point_of: Ints, n_points: int, outliers: Ints | None = None
    ) -> None:
        """`point_of` gives the point that stands for each row of the data.

        `outliers` are points that will count in no sum.
        """
        self.circuits = circuits
        self.point_of = point_of
        self.narrow = np.diff(circuits.offsets) <= NARROW
        self.weights = circuits.weights
        self.telling = is_telling(circuits)
        self._confidences = circuits.confidences.clip(max=np.where(self.narrow, _SUREST, 1))
        counted = np.isin(np.arange(n_points), () if outliers is None else outliers, invert=True)
        self.surrogates = Surrogates(circuits, point_of, counted)
        self._exact = np.setdiff1d(np.arange(len(circuits)), self.surrogates.statements)
        self._scored = circuits.take(self._exact) if self.surrogates else circuits
        self._slot_points = point_of[self._scored.rows]
        # Those whose probabilities `losses` needs.
        self.points = np.arange(n_points) if self.surrogates else np.unique(self._slot_points)
        self._places = self.points.searchsorted(self._slot_points)
        self._wire(self._scored, self.narrow[self._exact], n_points)

    def _wire(self, circuits: Circuits, narrow: NDArray[np.bool_], n_points: int) -> None:
        """Join the slots of the statements that their circuits score to the points."""
        widths = np.diff(circuits.offsets)
        points = self._slot_points
        slots = np.arange(len(points))
        confidences = self._confidences[self._exact]
        private = with_private_rows(replace(circuits, confidences=confidences))
        self._expert = ExpertLoss(private, "none")
        # A weight raises a factor to its power, which makes a narrow statement surer. A power of
        # its messages would instead send both rows of a cannot-link away, to the same cluster.
        odds = np.minimum(
            logit(confidences.clip(max=_SUREST)) * circuits.weights.clip(min=1), _LONGEST_ODDS
        )
        surer = np.where(narrow, expit(odds.clip(min=-_LONGEST_ODDS)), confidences)
        self._speaker = ExpertLoss(replace(private, confidences=surer), "none")
        in_narrow = np.repeat(narrow, widths)
        # Of a wide statement, a point that stands for many rows hears the mean of what they hear.
        crowds = np.where(in_narrow, 1, np.bincount(self.point_of)[points])
        loudness = np.minimum(circuits.weights, np.where(narrow, 1, _LOUDEST))
        shares = np.repeat(loudness, widths) / crowds
        floors = np.where(in_narrow, np.exp(-_LONGEST_ODDS), _FLOOR)
        self._floors = floors[:, None].astype(np.float32)
        self._sums = sparse.csr_array((shares, (points, slots)), (n_points, len(slots)))
        self._shares = shares[:, None].astype(np.float32)
        is_whole = is_of_kind(circuits, lambda shape: isinstance(shape.formula, Whole))
        self._in_whole = np.repeat(is_whole & ~narrow, widths)[:, None]
        named = np.unique(points[in_narrow])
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
        """The weight of the telling statements that these labels of the points violate."""
        return float(self.weights @ (self.telling & ~self.satisfied(labels)))

    def satisfied(self, labels: Ints) -> NDArray[np.bool_]:
        holds = np.empty(len(self.circuits), np.bool_)
        holds[self._exact] = self._scored.satisfied(labels[self.point_of])
        holds[self.surrogates.statements] = self.surrogates.satisfied(labels)
        return holds

    def contested(self, labels: Ints) -> Ints:
        """The points of the narrow statements that these labels violate."""
        violated = self.narrow & ~self.satisfied(labels)
        slots = np.repeat(violated, np.diff(self.circuits.offsets))
        return self.point_of[self.circuits.rows[slots]]

    def unheard_by(self, points: Ints) -> Self:
        """The same statements, of whose circuits these points hear nothing."""
        deaf = copy(self)
        hears = ~np.isin(self._slot_points, points)
        deaf._sums = sparse.csr_array(self._sums * hears)
        deaf._shares = self._shares * hears[:, None]
        return deaf

    def silence(self, probabilities: Floats) -> Messages:
        """The messages before any is passed. `probabilities` are the points', (points, k)."""
        slots = np.zeros((len(self._slot_points), probabilities.shape[1]), np.float32)
        return Messages(slots, self.surrogates.open(probabilities))

    def gather(self, messages: Messages) -> Floats:
        """(points, k): all that each point hears."""
        return self._from_circuits(messages.slots) + messages.terms.heard

    def gather_wholes(self, messages: Messages) -> Floats:
        """(points, k): what each point hears from sums and sets, which move whole borders."""
        return self._from_circuits(messages.slots * self._in_whole) + messages.terms.heard

    def pass_messages(
        self, logits: Floats, messages: Messages, sharpness: float, pricing_rounds: int
    ) -> Messages:
        """One round. `logits` are the points' own, (points, k).

        Sums are to hold on average once the points' beliefs are raised to the power `sharpness`.
        """
        slots = messages.slots
        if len(slots):
            beliefs = torch.from_numpy(self._without_own(logits, messages)).requires_grad_()
            (gradient,) = torch.autograd.grad(self._speaker(beliefs).sum(), beliefs)
            factors = np.nan_to_num(1 - gradient.numpy()).clip(self._floors, 1 / self._floors)
            slots = _DAMPING * slots + (1 - _DAMPING) * np.log(factors)
        if not self.surrogates:
            return Messages(slots, messages.terms)
        told = logits + self._from_circuits(slots)
        return Messages(
            slots, self.surrogates.revise(told, messages.terms, sharpness, pricing_rounds)
        )

    def losses(self, probabilities: Floats) -> NDArray[np.float64]:
        """How improbable each statement is, in nats. `probabilities` are those of `self.points`."""
        losses = np.empty(len(self.circuits))
        if len(self._exact):
            of_slots = torch.from_numpy(probabilities[self._places])
            losses[self._exact] = self._expert(of_slots).numpy()
        estimated = self.surrogates.statements
        if len(estimated):
            hard = self.surrogates.hard_losses(probabilities)
            losses[estimated] = doubted(hard, self._confidences[estimated])[0]
        return losses

    def cost(self, losses: NDArray[np.float64]) -> float:
        """The weighted sum of `losses`, in which no wide statement drowns the others."""
        return float(self.weights @ np.where(self.narrow, losses, _WIDE_COST * np.log1p(losses)))

    def share_to_move(self, labels: Ints) -> float:
        """Of the rows, about, before the hard sums that have prices can hold."""
        if (prices := self.surrogates.prices) is None:
            return 0.0
        excess = prices.excesses(labels) @ (prices.confidences == 1)
        return min(float(excess) / len(self.point_of), 1)

    def _from_circuits(self, slots: Floats) -> Floats:
        return np.asarray(self._sums @ slots, np.float32)

    def _without_own(self, logits: Floats, messages: Messages) -> Floats:
        """(slots, k): each slot's probabilities, from all but the statement that it belongs to."""
        beliefs = (logits + self.gather(messages))[self._slot_points]
        return softmax(beliefs - self._shares * messages.slots)
