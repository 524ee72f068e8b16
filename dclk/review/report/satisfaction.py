"""How many statements of each kind hold."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.kinds import kind_of

MEANINGS = {
    "must-link": "rows share a cluster",
    "cannot-link": "rows are in different clusters",
    "apart sets": "no cluster holds rows of two sets",
    "triplet": "a row goes with a far one only if with a near one",
    "span": "bounds on the clusters that a group uses",
    "size": "bounds on the rows in a cluster",
    "total": "bounds on a column's sum in a cluster",
    "share": "bounds on a set's part of a cluster",
    "mean": "bounds on a column's mean in a cluster",
    "in-cluster": "rows are in given clusters",
    "other formula": "several conditions, joined by logic",
}
_KINDS = tuple(MEANINGS)


@dataclass(frozen=True)
class Satisfaction:
    """The hard or the soft statements of one kind."""

    kind: str  # a key of MEANINGS
    hard: bool
    statements: int
    held: int


def satisfaction(circuits: Circuits, held: NDArray[np.bool_]) -> tuple[Satisfaction, ...]:
    """An entry for each kind that occurs, hard before soft. `held` is from `Circuits.satisfied`.

    >>> import dclk
    >>> circuits = dclk.compile("Apart(0, 1)\\nApart(1, 2)", n_clusters=2)
    >>> satisfaction(circuits, circuits.satisfied([0, 1, 1]))
    (Satisfaction(kind='cannot-link', hard=True, statements=2, held=1),)
    """
    kinds = np.array([_KINDS.index(kind_of(shape.formula)) for shape in circuits.shapes], np.int64)
    groups = 2 * kinds[circuits.shape_of] + (circuits.confidences < 1)
    counts = np.bincount(2 * groups + held, minlength=4 * len(_KINDS)).reshape(-1, 2).tolist()
    return tuple(
        Satisfaction(_KINDS[group // 2], group % 2 == 0, violated + kept, kept)
        for group, (violated, kept) in enumerate(counts)
        if violated + kept
    )
