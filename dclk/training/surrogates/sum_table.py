"""The inequalities of many sums as one sparse matrix, and how likely a cluster is to meet each."""

from dataclasses import dataclass, replace
from functools import cached_property
from types import ModuleType
from typing import Self, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse, special
from torch import Tensor

from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.formula import Sum
from dclk_runtime.circuits.measures import MEASURES
from dclk_runtime.circuits.sums import inequalities
from dclk_runtime.ragged import starts_of

Floats = NDArray[np.floating]
Ints = NDArray[np.int64]
Scalar = TypeVar("Scalar", bound=np.generic)
Values = TypeVar("Values", Floats, Tensor)  # the search has arrays, and training has tensors

_LEAST_VARIANCE = 0.05  # of a cluster's sum, so that a sure model still has a finite loss
_LOG_ROOT_TAU = 0.5 * np.log(2 * np.pi)


@dataclass(frozen=True, eq=False)
class SumTable:
    """Each inequality is scaled so that its typical term is 1. An excess is then about in rows."""

    statements: Ints  # their numbers in the circuits
    terms: sparse.csr_array  # (inequalities, rows), with an entry for each row that counts
    # One entry for each inequality:
    owners: Ints  # its statement's place in `statements`
    limits: Floats
    margins: Floats  # half the step between two sums
    applies: NDArray[np.bool_]  # (inequalities, k)
    is_average: NDArray[np.bool_]

    @classmethod
    def of(cls, circuits: Circuits, statements: Ints, n_rows: int) -> Self:
        """`statements` are the sorted numbers of some that are sums."""
        terms = [np.zeros(0)]
        columns = [np.zeros(0, np.int32)]
        owners = [np.zeros(0, np.int64)]
        facts = []
        for shape, numbers, rows in circuits.tables(statements):
            formula = shape.formula
            assert isinstance(formula, Sum)
            order = rows.argsort(1)
            cluster = -1 if formula.cluster is None else formula.cluster
            is_average = MEASURES[formula.word].is_average
            for inequality in inequalities(formula):
                typical = float(np.sqrt(np.square(inequality.terms, dtype=float).mean())) or 1.0
                terms.append(inequality.terms[order].ravel() / typical)
                columns.append(np.take_along_axis(rows, order, 1).ravel())
                owners.append(statements.searchsorted(numbers))
                own = inequality.limit / typical, 0.5 / typical, cluster, is_average, formula.count
                facts += [own] * len(numbers)
        limits, margins, clusters, averages, widths = np.reshape(facts, (-1, 5)).T
        entries = np.concatenate(terms), np.concatenate(columns), starts_of(widths.astype(np.int64))
        return cls(
            statements,
            sparse.csr_array(entries, (len(limits), n_rows)),
            np.concatenate(owners),
            limits,
            margins,
            (clusters[:, None] < 0) | (clusters[:, None] == np.arange(circuits.n_clusters)),
            averages > 0,
        )

    def __len__(self) -> int:
        return len(self.limits)

    @cached_property
    def members(self) -> sparse.csr_array:
        """(inequalities, rows): 1 where a row counts."""
        return with_entries(self.terms, np.ones_like(self.terms.data))

    @cached_property
    def squares(self) -> sparse.csr_array:
        return with_entries(self.terms, np.square(self.terms.data))

    def on_used_rows(self) -> tuple[Self, Ints]:
        """The table with a column for only the rows that count somewhere, and those rows."""
        rows, places = np.unique(self.terms.indices, return_inverse=True)
        entries = self.terms.data, places, self.terms.indptr
        terms = sparse.csr_array(entries, (len(self), len(rows)))
        return replace(self, terms=terms), rows.astype(np.int64)

    def excesses(self, sums: Floats) -> Floats:
        """How far sums, (inequalities, k or fewer, ...), lie beyond the last that is allowed."""
        return sums - along_first(self.limits + self.margins, sums)

    def losses(self, sums: Floats, variances: Floats) -> Floats:
        """(statements, ...): the loss of each as a hard one, from the moments of its sums."""
        losses = tail_losses(self.excesses(sums), variances)[0]
        return self.by_statement(losses)

    def by_statement(self, values: Floats) -> Floats:
        """From (inequalities, k or fewer, ...), the total over the clusters that are bounded."""
        applies = along_first(self.applies[:, : values.shape[1]], values)
        totals = np.zeros((len(self.statements), *values.shape[2:]))
        np.add.at(totals, self.owners, (values * applies).sum(1))
        return totals


def tail_losses(excesses: Values, variances: Values) -> tuple[Values, Values]:
    """Minus the log of the chance that a sum is within its limit, and the slope to follow.

    This is the saddlepoint approximation for a Poisson count of that variance. It is normal near
    the limit, and far beyond it grows about as the rows that must move do, as the exact loss does.

    The slope is by the sum's mean. Through a softmax it adds up to those rows too, however sure
    they are, and it gives no reward for being unsure.
    """
    xp = _namespace(excesses)
    log_ndtr = torch.special.log_ndtr if xp is torch else special.log_ndtr
    variances = xp.asarray(variances, dtype=xp.float64, device=variances.device) + _LEAST_VARIANCE
    ratios = xp.abs(excesses / variances).clip(min=1e-6)
    roots = xp.sqrt(2 * variances * ((1 + ratios) * xp.log1p(ratios) - ratios))
    losses = -log_ndtr(-xp.copysign(roots, excesses))
    hazards = xp.exp(losses - xp.square(roots) / 2 - _LOG_ROOT_TAU)
    return losses, hazards * ratios / roots


def doubted(losses: Values, confidences: Values) -> tuple[Values, Values]:
    """The losses, (statements, ...), under their confidences, and the share of the slope left."""
    xp = _namespace(losses)
    confidences = confidences.reshape(len(losses), *[1] * (losses.ndim - 1))
    with np.errstate(divide="ignore"):
        if_right = xp.log(2 * confidences - 1) - losses
        log_scores = xp.logaddexp(if_right, xp.log(1 - confidences))
    return -log_scores, xp.exp(if_right - log_scores)


def _namespace(values: Floats | Tensor) -> ModuleType:
    return torch if isinstance(values, Tensor) else np


def times(matrix: sparse.sparray, values: Floats) -> Floats:
    """`matrix @ values`, along the first of any number of axes."""
    flat = matrix.astype(values.dtype, copy=False) @ values.reshape(len(values), -1)
    return np.asarray(flat).reshape(matrix.shape[0], *values.shape[1:])


def with_entries(matrix: sparse.csr_array, entries: Floats) -> sparse.csr_array:
    return sparse.csr_array((entries, matrix.indices, matrix.indptr), matrix.shape)


def along_first(values: NDArray[Scalar], other: Floats) -> NDArray[Scalar]:
    """`values`, to be broadcast along the leading axes of `other`."""
    return values.reshape(values.shape + (1,) * (other.ndim - values.ndim))
