"""The search among plain clusterings, and what it hands on."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dclk.estimators.constrained.folds import FOLDS, Errors, Folds, brier
from dclk.estimators.constrained.search.candidates import Shaping, add_plain
from dclk.estimators.constrained.search.cloud import Floats, Ints
from dclk.estimators.constrained.search.criterion import imbalance
from dclk.estimators.constrained.search.memberships import average_candidates, heed_statements
from dclk.estimators.constrained.search.pool import Pool
from dclk.estimators.constrained.search.proposals import Proposals
from dclk.estimators.constrained.search.statements.factors import Factors
from dclk.training.starts.numbering import Numbering
from dclk.training.starts.warm_start import Labels
from dclk_runtime.circuits.circuits import Circuits

Record = dict[str, object]

_RECORDS = 50  # in a history
_REFINED = 2  # of the best candidates
_STARTS = 3  # of the best candidates, that heads start from
_MOST_TAUGHT = 200  # clusters. The cost of a head grows with their square.
_FEWEST_VIOLATED = 5  # statements, that are worth teaching
_LEAST_INFORMATION = 3.0  # nats for each cluster, that heads can learn from


@dataclass(frozen=True, eq=False)
class Lesson:
    """What heads start from, and must beat. The labels are those of the cloud's points."""

    starts: Ints  # (the best candidates, points)
    fold_starts: Ints  # (folds, points): the best that never saw the fold's statements
    errors: Errors | None  # of those, on the statements held out
    imbalance: float


@dataclass(frozen=True, eq=False)
class Found:
    memberships: Floats  # (points, k)
    history: list[dict[str, float]]
    candidates: list[Record]
    lesson: Lesson | None  # if the statements ask for more than any plain clustering gives


@dataclass(frozen=True, eq=False)
class Search:
    proposals: Proposals
    point_of: Ints
    init: Labels | None  # for the rows
    start: Ints | None  # the same, completed, for the points
    strays: NDArray[np.bool_]  # points that take no cluster of their own
    outliers: Ints  # the points among those that will count in no sum
    tick: Callable[[], object]  # for each candidate

    def find(self, folds: Folds | None) -> Found:
        data_only = self._pool(None)
        add_plain(data_only, self.start)
        if folds is None:
            records = _records(data_only, None)
            return Found(average_candidates(data_only), _history(data_only), records, None)

        pool = self._fit(data_only, folds.circuits, is_fold=False)
        assert pool.factors is not None
        memberships = heed_statements(pool, pool.factors)
        lesson = self._lesson(data_only, pool, folds) if _needs_teaching(pool) else None
        return Found(memberships, _history(pool), _records(pool, lesson), lesson)

    def adopt(self, method: str, labels: Ints, circuits: Circuits) -> Found:
        """As if these labels were the only candidate."""
        pool = self._pool(circuits)
        pool.add(method, labels)
        assert pool.factors is not None
        return Found(
            heed_statements(pool, pool.factors), _history(pool), _records(pool, None), None
        )

    def _pool(self, circuits: Circuits | None) -> Pool:
        k = self.proposals.k
        n_points = len(self.proposals.cloud)
        factors = circuits and Factors(circuits, self.point_of, n_points, self.outliers)
        numbering = Numbering(circuits, len(self.point_of), k, init=self.init)
        return Pool(self.proposals, factors or None, numbering, self.strays, self.tick)

    def _fit(self, data_only: Pool, circuits: Circuits, *, is_fold: bool) -> Pool:
        pool = self._pool(circuits)
        for candidate in data_only.candidates:
            if not (is_fold and candidate.is_init):  # which has seen what the fold holds out
                pool.adopt(candidate)
        assert pool.factors is not None
        Shaping(pool, pool.factors).add_all(1 if is_fold else _REFINED)
        return pool

    def _lesson(self, data_only: Pool, pool: Pool, folds: Folds) -> Lesson:
        assert pool.factors is not None
        ranked = pool.ranked()
        starts = np.array([candidate.labels for candidate in ranked[:_STARTS]])
        uneven = imbalance(ranked[0].labels, pool.k)
        if not folds.are_enough:
            return Lesson(starts, starts[[0] * FOLDS], None, uneven)
        pools = [self._fit(data_only, folds.seen(fold), is_fold=True) for fold in range(FOLDS)]
        named = pool.factors.points
        losses = np.array([pool.factors.losses(average_candidates(each)[named]) for each in pools])
        fold_starts = np.array([each.ranked()[0].labels for each in pools])
        return Lesson(starts, fold_starts, folds.errors(losses), uneven)


def _needs_teaching(pool: Pool) -> bool:
    assert pool.factors is not None
    if pool.k > _MOST_TAUGHT:
        return False
    violated = pool.factors.count_violated(pool.ranked()[0].labels)
    return violated >= _FEWEST_VIOLATED and pool.information >= _LEAST_INFORMATION * pool.k


def _history(pool: Pool) -> list[dict[str, float]]:
    """The best loss after each candidate."""
    losses = pool.losses()
    history = []
    for step in range(max(len(losses) - _RECORDS, 0) + 1, len(losses) + 1):
        best = int(losses[:step].argmin())
        record = {"step": step, "loss": float(losses[best])}
        if pool.factors is not None:
            record["expert"] = float(losses[best] - pool.candidates[best].misfit)
        history.append(record)
    return history


def _records(pool: Pool, lesson: Lesson | None) -> list[Record]:
    """The best first."""
    losses = dict(zip(pool.candidates, pool.losses().tolist(), strict=True))
    records: list[Record] = []
    for place, candidate in enumerate(pool.ranked()):
        error = math.nan
        if not place and lesson is not None and lesson.errors is not None:
            error = float(lesson.errors.mean())
        elif pool.factors is not None and candidate.held_out is not None:
            error = float(brier(pool.factors.circuits, candidate.held_out).mean())
        scores = {"loss": losses[candidate], "held_out_error": error}
        records.append({"method": candidate.method, **scores, "chosen": not place})
    return records
