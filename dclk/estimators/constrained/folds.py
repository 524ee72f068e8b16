"""Holds statements out, to see how well a clustering predicts those that it never saw."""

import math

import numpy as np
from numpy.typing import NDArray

from dclk.training.surrogates.choice import is_of_kind, is_weighted_sum
from dclk_runtime.circuits.circuits import Circuits

FOLDS = 3
_FEWEST = 30  # statements, whose held-out errors can decide between heads

Errors = NDArray[np.float64]  # one for each statement


class Folds:
    """Each statement is held out by one fold, and a joint group is held out whole."""

    def __init__(self, circuits: Circuits, seed: int, count: int = FOLDS) -> None:
        units, unit_of = np.unique(circuits.leaders, return_inverse=True)
        order = np.random.default_rng(seed).permutation(len(units))
        self.circuits = circuits
        self.are_enough = len(np.unique(unit_of[is_telling(circuits)])) >= _FEWEST
        self.held = order[unit_of] % count == np.arange(count)[:, None]  # (folds, statements)

    def seen(self, fold: int) -> Circuits:
        return self.circuits.take(np.flatnonzero(~self.held[fold]))

    def held_out(self, losses: NDArray[np.floating]) -> NDArray[np.float64]:
        """From (folds, statements), each statement's loss in the fold that never saw it."""
        return np.asarray(np.where(self.held, losses, 0).sum(0), np.float64)

    def errors(self, losses: NDArray[np.floating]) -> Errors:
        return brier(self.circuits, self.held_out(losses))


def brier(circuits: Circuits, losses: NDArray[np.floating]) -> Errors:
    """Brier's score is bounded, so a few wrong statements cannot decide."""
    weights = circuits.weights / circuits.weights.mean() * is_telling(circuits)
    return np.asarray(weights * np.expm1(-losses) ** 2)


def is_telling(circuits: Circuits) -> NDArray[np.bool_]:
    """The statements that say which rows are alike. Rows dealt at random meet most sums best."""
    return ~is_of_kind(circuits, is_weighted_sum)


def clearly_best(errors: list[Errors]) -> int:
    """The first stands, unless another is better by half a standard error."""
    gains = errors[0] - np.array(errors)
    return int((gains.mean(1) - gains.std(1) / math.sqrt(gains.shape[1]) / 2).argmax())
