"""The statements that a model finds least believable."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray

from dclk.review.bounds import Reading, read_statement
from dclk.review.doubts.misplaced_rows import is_judged_by_row, owning_sets
from dclk.review.sample import Floats, Ints, Sample
from dclk.review.wording import LONGEST_TEXT, clipped
from dclk_runtime.circuits import formula as f
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.kinds import kind_of
from dclk_runtime.circuits.measures import MEASURES
from dclk_runtime.circuits.truth import OUTLIER
from dclk_runtime.loss.expert_loss import ExpertLoss
from dclk_runtime.ragged import ranges

NARROW = 8  # rows. A statement on more has a tiny probability even where nothing is wrong.
MOST_ROWS = 12_000  # of the narrow statements that are scored, and again of the wide ones
_MOST_STATEMENTS = 200_000  # that are scored
_FEWEST_LISTED = 10
_MOST_LISTED = 100
_VIOLATED_LISTED = 20  # however many others are less believable
_WIDE_LISTED = 20
_LEAST_CHANCE = 1e-30  # so that impossible statements can still be ranked
_UNBELIEVABLE = 0.1  # a probability


@dataclass(frozen=True)
class Member:
    """One of a statement's rows."""

    row: int
    id: str | None
    cluster: int  # in `labels_`
    looks_like: int  # the likeliest cluster of the row and its neighbours


@dataclass(frozen=True)
class Doubt:
    statement: int  # its number in the circuits
    file: str  # empty, and `line` 0, where it did not come from one
    line: int
    text: str
    kind: str
    confidence: float
    held: bool  # by `labels_`
    probability: float | None  # that it holds; None for one with too many rows to score
    doubted: bool  # whether the data speaks against it, beyond what blurred clusters explain
    n_rows: int
    rows: tuple[Member, ...]  # of a wide statement, one usual row and a few odd ones
    clusters: tuple[tuple[int, int], ...]  # with their counts of its rows, the fullest first
    outside: tuple[Reading, ...]  # of a bound on sums, some clusters that break it

    @property
    def suspect(self) -> bool:
        return self.doubted or not self.held

    @property
    def strong(self) -> bool:
        """Whether the data speaks strongly against it. It says nothing against a bound on sums."""
        if not self.doubted or self.probability is None or self.kind in MEASURES:
            return False
        return bool(self.probability <= _for_rows(_UNBELIEVABLE, self.n_rows))


@dataclass(frozen=True)
class Doubts:
    narrow: tuple[Doubt, ...] = ()  # the least believable first
    wide: tuple[Doubt, ...] = ()  # those that the labels violate, or that are doubted
    doubted: int = 0  # narrow statements that are doubted, listed or not
    complete: bool = True  # whether every narrow statement was scored


@dataclass(frozen=True, eq=False)
class Shortlist:
    """The statements that are worth a close look, and the rows which that takes."""

    narrow: Ints
    wide: Ints
    unscored: Ints  # wide and violated
    rows: Ints
    complete: bool  # whether no narrow one was left out for want of room


def shortlist(
    circuits: Circuits,
    held: NDArray[np.bool_],
    labels: Ints,
    certainty: Floats,
    exempt: NDArray[np.bool_],
) -> Shortlist:
    """All statements if their rows are few. `certainty` is each row's probability for its label.

    Otherwise two sorts take turns: the violated ones whose rows are surest of their clusters, and
    the held ones with the least sure row, since enforcement leaves the row that it moves unsure.
    An `exempt` statement is left out while it holds.
    """
    widths = np.diff(circuits.offsets)
    weakest = np.minimum.reduceat(certainty[circuits.rows], circuits.offsets[:-1])
    turn = np.empty(len(circuits), np.int64)
    for late, (sort, sign) in enumerate([(np.flatnonzero(~held), -1), (np.flatnonzero(held), 1)]):
        turn[sort[np.argsort(sign * weakest[sort], kind="stable")]] = (
            2 * np.arange(len(sort)) + late
        )
    order = np.argsort(turn)
    order = order[~(held & exempt)[order]]
    all_narrow = order[widths[order] <= NARROW]
    narrow = _affordable(circuits, all_narrow[:_MOST_STATEMENTS])
    # Pooling shifts the clusters' sums a little, which says nothing against a bound that holds.
    is_sum = np.array([isinstance(shape.formula, f.Sum) for shape in circuits.shapes])
    is_open = (widths > NARROW) & (widths <= MOST_ROWS) & ~(held & is_sum[circuits.shape_of])
    wide = _affordable(circuits, order[is_open[order]])
    unscored = np.setdiff1d(np.flatnonzero((widths > NARROW) & ~held), wide)[:_WIDE_LISTED]
    shown = [_shown(circuits, number, labels, labels) for number in unscored.tolist()]
    rows = np.unique(np.concatenate([_rows(circuits, np.concatenate([narrow, wide])), *shown]))
    complete = len(narrow) == len(all_narrow)
    return Shortlist(np.sort(narrow), np.sort(wide), unscored, rows.astype(np.int64), complete)


def least_believable(
    circuits: Circuits,
    held: NDArray[np.bool_],
    labels: Ints,
    chosen: Shortlist,
    sample: Sample,
    id_of: Callable[[int], str | None],
) -> Doubts:
    """`sample` holds the shortlist's rows."""
    losses = np.full(len(circuits), np.nan)
    is_doubted = np.zeros(len(circuits), np.bool_)
    looks = labels.copy()
    if len(chosen.rows):
        scored = np.union1d(chosen.narrow, chosen.wide)
        chances = sample.pooled.chances[sample.places(chosen.rows)]
        expert = ExpertLoss(_plain(circuits, scored, chosen.rows), "none")
        losses[scored] = expert(torch.from_numpy(chances.clip(min=_LEAST_CHANCE))).numpy()
        looks[chosen.rows] = chances.argmax(1)
        is_doubted = _find_doubted(circuits, labels, losses, chosen, sample)

    def doubt(number: int) -> Doubt:
        found = circuits.statement(number)
        formula = circuits.shapes[found.shape].formula
        rows = np.array(found.points)
        shown = _shown(circuits, number, labels, labels if number in chosen.unscored else looks)
        return Doubt(
            *(
                number,
                found.file,
                found.line,
                clipped(found.text, LONGEST_TEXT),
                kind_of(formula),
                found.confidence,
            ),
            bool(held[number]),
            None if np.isnan(losses[number]) else min(float(np.exp(-losses[number])), 1.0),
            bool(is_doubted[number]),
            len(rows),
            tuple(Member(r, id_of(r), int(labels[r]), int(looks[r])) for r in shown.tolist()),
            _tally(labels[rows]),
            _outside(circuits, number, labels) if isinstance(formula, f.Sum) else (),
        )

    widths = np.diff(circuits.offsets)
    ranked = chosen.narrow[np.argsort(-losses[chosen.narrow], kind="stable")]
    violated = ~held[ranked]
    unlikely = violated | (losses[ranked] > np.log(2))
    listed = unlikely & (unlikely.cumsum() <= _MOST_LISTED)
    listed |= violated & (violated.cumsum() <= _VIOLATED_LISTED)
    listed[:_FEWEST_LISTED] = True
    wide = chosen.wide[~held[chosen.wide] | is_doubted[chosen.wide]]
    wide = np.concatenate([wide, chosen.unscored])
    wide = wide[np.lexsort((-losses[wide] / widths[wide], held[wide]))][:_WIDE_LISTED]
    return Doubts(
        tuple(map(doubt, ranked[listed].tolist())),
        tuple(map(doubt, wide.tolist())),
        int(is_doubted[ranked].sum()),
        chosen.complete,
    )


def _find_doubted(
    circuits: Circuits, labels: Ints, losses: Floats, chosen: Shortlist, sample: Sample
) -> NDArray[np.bool_]:
    """A narrow statement goes by its probability, and a wide one by its plainly misplaced rows."""
    pooled = sample.pooled
    is_doubted = np.zeros(len(circuits), np.bool_)
    bars = _for_rows(pooled.bar, np.diff(circuits.offsets)[chosen.narrow])
    is_doubted[chosen.narrow] = np.exp(-losses[chosen.narrow]) < bars
    if len(wide := chosen.wide[~is_judged_by_row(circuits)[chosen.wide]]):
        own = pooled.chances[np.arange(len(sample.rows)), sample.labels]
        is_misplaced = (own < pooled.bar) & (sample.labels != OUTLIER)
        mended = labels.copy()
        mended[sample.rows[is_misplaced]] = pooled.chances[is_misplaced].argmax(1)
        is_doubted[wide] = ~circuits.take(wide).satisfied(mended)
    return is_doubted


def _for_rows(probability: float, n_rows: int | NDArray[np.integer]) -> Floats:
    """It counts once for each three rows, since a longer statement is less probable by nature."""
    return np.asarray(probability ** np.maximum(n_rows / 3, 1))


def _rows(circuits: Circuits, numbers: Ints) -> NDArray[np.int32]:
    starts = circuits.offsets[numbers]
    return circuits.rows[ranges(starts, circuits.offsets[numbers + 1] - starts)]


def _affordable(circuits: Circuits, numbers: Ints) -> Ints:
    """As many of the first of these statements as have `MOST_ROWS` rows between them."""
    firsts = np.sort(np.unique(_rows(circuits, numbers), return_index=True)[1])
    if len(firsts) <= MOST_ROWS:
        return numbers
    ends = np.diff(circuits.offsets)[numbers].cumsum()
    return numbers[: np.count_nonzero(ends <= firsts[MOST_ROWS])]


def _plain(circuits: Circuits, numbers: Ints, rows: Ints) -> Circuits:
    """These statements, each hard and alone and of weight 1, for a table of just `rows`."""
    taken = circuits.take(numbers)
    places = np.searchsorted(rows, taken.rows).astype(np.int32)
    ones = np.ones(len(numbers))
    return replace(taken, n_points=None, ids=None, rows=places, weights=ones, confidences=ones)


def _shown(circuits: Circuits, number: int, labels: Ints, looks: Ints) -> NDArray[np.int32]:
    """Of a wide statement, a row that is as it wants, and then a few of those that are not."""
    rows = _rows(circuits, np.array([number]))
    if len(rows) <= NARROW:
        return rows
    formula = circuits.shapes[circuits.shape_of[number]].formula
    oddness = 2 * _odd(formula, labels[rows]) + _odd(formula, looks[rows])
    odd = np.lexsort((labels[rows], -oddness))[: min(np.count_nonzero(oddness), NARROW - 1)]
    return np.concatenate([rows[oddness == 0][: min(len(odd), 1)], rows[odd]])


def _odd(formula: f.Formula, labels: Ints) -> NDArray[np.bool_]:
    """The slots that keep an atom from holding, where some can be singled out."""
    counts = np.bincount(labels[labels != OUTLIER])
    match formula:
        case f.In(_, clusters):
            return ~np.isin(labels, clusters)
        case f.Together() | f.Span():
            commonest = np.argsort(-counts, kind="stable")[: f.span_of(formula)[1]]
            return ~np.isin(labels, commonest)
        case f.Apart():
            return np.isin(labels, np.flatnonzero(counts > 1))
        case f.ApartSets():
            set_of, owners = owning_sets(formula, labels, len(counts) + 1)
            return np.asarray((labels != OUTLIER) & (owners[labels] != set_of))
    return np.zeros(len(labels), np.bool_)


def _tally(labels: Ints) -> tuple[tuple[int, int], ...]:
    counts = np.bincount(labels[labels != OUTLIER])
    order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    return tuple((cluster, int(counts[cluster])) for cluster in order.tolist())


def _outside(circuits: Circuits, number: int, labels: Ints) -> tuple[Reading, ...]:
    readings = read_statement(circuits, number, labels).readings
    return tuple(reading for reading in readings if reading.outside)
