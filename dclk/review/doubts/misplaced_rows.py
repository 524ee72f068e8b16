"""The rows that a statement puts where they do not seem to belong.

A class of partial labels is one statement on many rows, and one wrong label among them hardly
shows in its probability. So each row of an `In`, `Together` or `Apart` of sets is judged alone.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dclk.review.sample import Floats, Ints, Sample
from dclk.review.wording import LONGEST_TEXT, clipped
from dclk_runtime.circuits import formula as f
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.truth import OUTLIER

MOST_SLOTS = 12_000  # that are judged
_FEWEST_LISTED = 10
_MOST_LISTED = 100
_UNBELIEVABLE = 0.1


@dataclass(frozen=True)
class Misplaced:
    row: int
    id: str | None
    cluster: int  # in `labels_`
    looks_like: int  # the likeliest cluster of the row and its neighbours
    probability: float  # that it is where the statement wants it
    statement: int  # its number in the circuits
    file: str  # empty, and `line` 0, where it did not come from one
    line: int
    text: str
    enforced: bool  # whether the statement is hard, and `labels_` obey it
    doubted: bool  # whether the probability is lower than blurred clusters explain

    @property
    def strong(self) -> bool:
        return self.doubted and self.probability <= _UNBELIEVABLE


@dataclass(frozen=True)
class MisplacedRows:
    count: int = 0  # that are doubted, listed or not
    listed: tuple[Misplaced, ...] = ()  # under a half, the least first, and each row once
    complete: bool = True  # whether every row was judged


def slots_to_judge(circuits: Circuits, certainty: Floats, exempt: NDArray[np.bool_]) -> Ints:
    """Sorted places in `circuits.rows`. Of too many, those least sure of their labels.

    `exempt` marks the statements that are not to be judged.
    """
    is_judged = is_judged_by_row(circuits) & ~exempt
    slots = np.flatnonzero(np.repeat(is_judged, np.diff(circuits.offsets)))
    return np.sort(slots[np.argsort(certainty[circuits.rows[slots]], kind="stable")[:MOST_SLOTS]])


def find_misplaced(
    circuits: Circuits,
    held: NDArray[np.bool_],
    labels: Ints,
    slots: Ints,
    sample: Sample,
    id_of: Callable[[int], str | None],
) -> MisplacedRows:
    """`sample` holds the rows of the `slots`."""
    if not len(slots):
        return MisplacedRows()
    rows = circuits.rows[slots].astype(np.int64)
    distinct, places = np.unique(rows, return_inverse=True)
    chances = sample.pooled.chances[sample.places(distinct)]
    looks = labels.copy()
    looks[distinct] = chances.argmax(1)
    owners = np.searchsorted(circuits.offsets, slots, side="right") - 1
    probabilities = np.empty(len(slots))
    for own in np.split(np.arange(len(slots)), np.flatnonzero(np.diff(owners)) + 1):
        number = owners[own[0]]
        start, stop = circuits.offsets[number : number + 2]
        formula = circuits.shapes[circuits.shape_of[number]].formula
        members = circuits.rows[start:stop]
        allowed = _allowed(
            formula, slots[own] - start, looks[members], labels[members], chances.shape[1]
        )
        probabilities[own] = (chances[places[own]] * allowed).sum(1)

    unlikely = np.flatnonzero(probabilities < 0.5)
    unlikely = unlikely[np.argsort(probabilities[unlikely], kind="stable")]
    unlikely = unlikely[np.sort(np.unique(rows[unlikely], return_index=True)[1])]
    is_doubted = probabilities < sample.pooled.bar
    n_doubted = int(is_doubted[unlikely].sum())
    listed = unlikely[: np.clip(n_doubted, _FEWEST_LISTED, _MOST_LISTED)].tolist()
    statements = {number: circuits.statement(number) for number in set(owners[listed].tolist())}

    def misplaced(place: int) -> Misplaced:
        row = int(rows[place])
        number = int(owners[place])
        found = statements[number]
        return Misplaced(
            *(row, id_of(row), int(labels[row]), int(looks[row]), float(probabilities[place])),
            *(number, found.file, found.line, clipped(found.text, LONGEST_TEXT)),
            enforced=bool(held[number]) and found.confidence == 1,
            doubted=bool(is_doubted[place]),
        )

    complete = len(slots) < MOST_SLOTS
    return MisplacedRows(n_doubted, tuple(map(misplaced, listed)), complete)


def owning_sets(formula: f.ApartSets, labels: Ints, k: int) -> tuple[Ints, Ints]:
    """Each slot's set, and for each cluster the set with the most slots there, or -1."""
    n_sets = len(formula.sizes)
    set_of = np.repeat(np.arange(n_sets), formula.sizes)
    placed = labels != OUTLIER
    cells, counts = np.unique(labels[placed] * n_sets + set_of[placed], return_counts=True)
    clusters, sets = np.divmod(cells[np.argsort(-counts, kind="stable")], n_sets)
    used, firsts = np.unique(clusters, return_index=True)
    owners = np.full(k, -1)
    owners[used] = sets[firsts]
    return set_of, owners


def is_judged_by_row(circuits: Circuits) -> NDArray[np.bool_]:
    """For each statement. A pair, or one row, is judged as a whole statement."""
    judged = [
        isinstance(shape.formula, f.In | f.Together | f.ApartSets)
        and shape.n_slots > (1 if isinstance(shape.formula, f.In) else 2)
        for shape in circuits.shapes
    ]
    return np.array(judged, np.bool_)[circuits.shape_of]


def _allowed(
    formula: f.Formula, slots: Ints, looks: Ints, labels: Ints, k: int
) -> NDArray[np.bool_]:
    """The clusters in which these slots would agree with most of the others: (slots or 1, k)."""
    allowed: NDArray[np.bool_]
    if isinstance(formula, f.In):
        allowed = np.isin(np.arange(k), formula.clusters)[None]
    elif isinstance(formula, f.ApartSets):
        set_of, owners = owning_sets(formula, looks, k)
        allowed = (owners < 0) | (owners == set_of[slots, None])
    else:
        seen, given = (np.bincount(each - OUTLIER, minlength=k + 1)[1:] for each in (looks, labels))
        allowed = (np.arange(k) == np.lexsort((given, seen))[-1])[None]
    return allowed
