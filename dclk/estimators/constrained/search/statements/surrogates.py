"""What the points hear from the statements that the search does not score by their circuits."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from dclk.estimators.constrained.search.cloud import Floats, Ints, softmax
from dclk.estimators.constrained.search.statements.prices import Flags, Losses, Prices
from dclk.training.surrogates.choice import (
    FEW_ROWS,
    is_of_kind,
    is_weighted_sum,
    is_wide_separation,
)
from dclk.training.surrogates.ownership import Ownership
from dclk.training.surrogates.sum_table import doubted
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.formula import ApartSets
from dclk_runtime.circuits.shapes import Shape, Tally
from dclk_runtime.circuits.truth import holds

_FEW_IN_A_CLUSTER = 8  # rows, up to which a bound on their mean number says too little
_TRESPASS = 20.0  # nats, for a row in a cluster that another set owns


@dataclass(frozen=True, eq=False)
class Terms:
    heard: Floats  # (points, k), to be added to their logits
    prices: Floats  # (inequalities, k), as are the next
    limits: Floats


class Surrogates:
    def __init__(self, circuits: Circuits, point_of: Ints, counted: Flags) -> None:
        """`counted` are the points that count in sums."""
        sums = np.flatnonzero(is_of_kind(circuits, _is_priced))
        separations = np.flatnonzero(is_of_kind(circuits, is_wide_separation))
        self.statements = np.concatenate([sums, separations])
        self.prices = Prices(circuits, sums, point_of, counted) if len(sums) else None
        self._separations = [_Separation(circuits, int(each), point_of) for each in separations]

    def __len__(self) -> int:
        return len(self.statements)

    def open(self, probabilities: Floats) -> Terms:
        """Those before anything is heard."""
        limits = self.prices.limits(probabilities) if self.prices else probabilities[:0]
        return Terms(np.zeros_like(probabilities), np.zeros_like(limits), limits)

    def revise(self, logits: Floats, terms: Terms, sharpness: float, rounds: int) -> Terms:
        """`logits` hold all else that the points know."""
        heard = np.zeros_like(logits)
        charges = self.prices.charges(terms.prices) if self.prices else 0
        for separation in self._separations:
            separation.add_fines(logits + heard - charges, heard)
        if self.prices is None:
            return replace(terms, heard=heard)
        prices = self.prices.adjust(logits + heard, terms.prices, terms.limits, sharpness, rounds)
        return Terms(heard - self.prices.charges(prices), prices, terms.limits)

    def satisfied(self, labels: Ints) -> Flags:
        of_sums = self.prices.excesses(labels) == 0 if self.prices else []
        return np.append(of_sums, [each.holds(labels) for each in self._separations]).astype(bool)

    def hard_losses(self, probabilities: Floats) -> Losses:
        """Without weights and confidences. `probabilities` are those of all points."""
        of_sums = self.prices.hard_losses(probabilities) if self.prices else np.zeros(0)
        return np.append(of_sums, [each.hard_losses(probabilities) for each in self._separations])


class _Separation:
    """One `Apart` of wide sets."""

    def __init__(self, circuits: Circuits, statement: int, point_of: Ints) -> None:
        formula = circuits.shapes[circuits.shape_of[statement]].formula
        assert isinstance(formula, ApartSets)
        self.formula = formula
        self.k = circuits.n_clusters
        self.ownership = Ownership(formula.sizes)
        self.points = point_of[circuits.rows[slice(*circuits.offsets[statement : statement + 2])]]
        self.confidence = circuits.confidences[[statement]]
        # A point that stands for many rows hears the mean of what they hear.
        fines = _TRESPASS * min(circuits.weights[statement], 1) / np.bincount(point_of)[self.points]
        self.fines = fines[:, None].astype(np.float32)

    def holds(self, labels: Ints) -> bool:
        return bool(holds(self.formula, labels[self.points][None], self.k)[0])

    def hard_losses(self, probabilities: Floats) -> Losses:
        return self.ownership.losses(torch.from_numpy(probabilities[self.points, :, None])).numpy()

    def add_fines(self, logits: Floats, heard: Floats) -> None:
        voters = self.points[self.ownership.voters]
        owners = self.ownership.choose(torch.from_numpy(softmax(logits[voters])[..., None]))
        belief = 1.0
        if self.confidence[0] < 1:
            belief = float(doubted(self.hard_losses(softmax(logits)), self.confidence)[1][0])
        trespasses = ~self.ownership.allowed(owners)[..., 0].numpy()
        np.subtract.at(heard, self.points, belief * self.fines * trespasses)


def _is_priced(shape: Shape) -> bool:
    if isinstance(shape.form, Tally):
        return shape.n_slots > FEW_ROWS and shape.form.highs.min() > _FEW_IN_A_CLUSTER
    return is_weighted_sum(shape)
