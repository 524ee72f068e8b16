"""Sums as prices: a cluster that would break a bound charges each row by its term.

The prices are Lagrange multipliers. They give the probabilities that are nearest to the points' own
among those that meet the bounds on average (posterior regularisation: Ganchev et al., 2010).
"""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from dclk.estimators.constrained.search.cloud import Floats, Ints, members, softmax
from dclk.training.surrogates.sum_table import SumTable, doubted, times, with_entries
from dclk_runtime.circuits.circuits import Circuits

Flags = NDArray[np.bool_]
Losses = NDArray[np.float64]

_HIGHEST = 20.0  # nats, that a statement of weight 1 can charge a typical row
_LONGEST_STEP = 1.5  # in the sharpened logits
_STEP = 0.7  # of Newton's, since a row that leaves one cluster also enters another
_MOMENTUM = 0.7
_SETTLED = 0.05  # rows
_KEPT = 0.5  # of its rows, or of a usual cluster's, that a cluster keeps against any mean


class Prices:
    def __init__(
        self, circuits: Circuits, statements: Ints, point_of: Ints, counted: Flags
    ) -> None:
        """`statements` are sums. A `counted` point answers for all the rows that it stands for."""
        n_points = len(counted)
        self.statements = statements
        self.table = table = SumTable.of(circuits, statements, len(point_of))
        self.weights = circuits.weights[statements]
        self.confidences = circuits.confidences[statements]
        to_points = members(point_of, n_points).T * counted.astype(np.float64)
        self._exact_terms = sparse.csr_array(table.terms @ to_points)
        self._squares = sparse.csr_array(table.squares @ to_points, dtype=np.float32)
        self._crowds = np.bincount(point_of, minlength=n_points).astype(np.float32)
        # An empty cluster meets any mean. So a last inequality keeps rows in each.
        keeping = sparse.csr_array(-self._crowds[None][: int(table.is_average.any())])
        self._terms = sparse.vstack([self._exact_terms, keeping], "csr", np.float32)
        self._charges = sparse.csr_array(self._terms.T / self._crowds.clip(min=1)[:, None])
        self._term_sizes = with_entries(self._terms, np.abs(self._terms.data))
        self._charge_sizes = with_entries(self._charges, np.abs(self._charges.data))
        singled_out = ~table.is_average & ~table.applies.all(1)
        self._may_be_small = table.applies[singled_out].any(0)

    def free(self, k: int) -> Floats:
        """(inequalities, k): no prices."""
        return np.zeros((self._terms.shape[0], k), np.float32)

    def charges(self, prices: Floats) -> Floats:
        """(points, k)."""
        return np.asarray(self._charges @ prices, np.float32)

    def limits(self, probabilities: Floats) -> Floats:
        """For `adjust`, from the points' probabilities before any price."""
        sizes = self._crowds @ probabilities
        limits = self.free(len(sizes))
        limits[: len(self.table)] = self.table.limits[:, None]
        limits[len(self.table) :] = -_KEPT * np.minimum(sizes, sizes.mean()) * ~self._may_be_small
        return limits

    def adjust(
        self, logits: Floats, prices: Floats, limits: Floats, sharpness: float, rounds: int
    ) -> Floats:
        """Prices under which the softmax of `sharpness` times the logits is nearer the limits."""
        highest = self._highest(logits, prices)
        longest = _LONGEST_STEP / sharpness
        moves = np.zeros_like(prices)
        for _ in range(rounds):
            beliefs = softmax(sharpness * (logits - self.charges(prices)))
            excesses = self._terms @ beliefs - limits
            is_free = np.where(excesses > 0, prices < highest, prices > 0)
            if not (np.abs(excesses[is_free]) > _SETTLED).any():
                break
            # Prices that move together share the way, by a diagonal bound on the Hessian.
            doubts = beliefs * (1 - beliefs) * (self._charge_sizes @ is_free.astype(np.float32))
            curvatures = sharpness * (self._term_sizes @ doubts + _SETTLED)
            steps = (_STEP * excesses / curvatures).clip(-longest, longest)
            moves = steps + _MOMENTUM * moves * (moves * steps > 0)
            prices = (prices + moves).clip(0, highest)
        return prices

    def excesses(self, labels: Ints) -> Losses:
        """For each statement, about how many rows are too many or too few. It is 0 if it holds."""
        sums = self._exact_terms @ members(labels, self.table.applies.shape[1]).T
        return np.asarray(self.table.by_statement(self.table.excesses(sums.toarray()).clip(min=0)))

    def hard_losses(self, probabilities: Floats) -> Losses:
        """Each statement's, as a hard one of weight 1. `probabilities` are those of all points."""
        sums = (self._terms @ probabilities)[: len(self.table)]
        variances = times(self._squares, probabilities * (1 - probabilities))
        return np.asarray(self.table.losses(sums, variances))

    def _highest(self, logits: Floats, prices: Floats) -> Floats:
        """A statement in doubt charges only as far as it is still believed."""
        strengths = _HIGHEST * self.weights
        if (self.confidences < 1).any():
            strengths *= doubted(self.hard_losses(softmax(logits)), self.confidences)[1]
        highest = np.full_like(prices, 2 * strengths.sum())
        highest[: len(self.table)] = strengths[self.table.owners, None] * self.table.applies
        return highest
