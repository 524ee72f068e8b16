"""Chooses among each cluster's typical rows those that show it best."""

from collections.abc import Iterator, Sequence

import numpy as np

from dclk.core.fitted_model import FittedModel
from dclk.review.descriptions.evidence import Partition
from dclk.review.descriptions.variables import MISSING, Flags, Place, Text, Variable
from dclk.review.exemplars import TYPICAL_ROWS, typical_rows
from dclk.review.sample import Sample

_CANDIDATES = 12


def choose_examples(
    model: FittedModel, sample: Sample, variables: Sequence[Variable], partition: Partition
) -> list[tuple[int, ...]]:
    """Rows that say the same are copies, however their other cells differ.

    A row that lacks a cell that most of its cluster has comes last. Filling in made it central.
    """
    own = getattr(model, "exemplars_", None)
    texts = [each for each in variables if isinstance(each, Text)]
    gaps = [is_empty for is_empty in _empty_cells(variables) if is_empty.any()]
    found = []
    for cluster, members in enumerate(partition.members):
        first = int(own[cluster]) if own is not None and own[cluster] in members else None
        rows = typical_rows(sample, cluster, _CANDIDATES, first=first)
        lacks = np.zeros(len(rows), np.bool_)
        for is_empty in gaps:
            lacks |= is_empty[rows] & (2 * is_empty[members].sum() < len(members))
        distinct: dict[object, int] = {}
        for row in rows[np.argsort(lacks, kind="stable")].tolist():
            said = tuple((text.cells[row].as_py() or "").casefold() for text in texts)
            distinct.setdefault(said if any(said) else row, row)
        found.append(tuple(distinct.values())[:TYPICAL_ROWS])
    return found


def _empty_cells(variables: Sequence[Variable]) -> Iterator[Flags]:
    for variable in variables:
        if isinstance(variable, Text):
            yield variable.cells.is_null().to_numpy()
        elif isinstance(variable, Place):
            yield np.isnan(variable.degrees.sum(1))
        else:
            yield variable.codes == MISSING
