"""What the statements would say if one row had another label."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from dclk_compiler.solving.problem import Flags, Ints
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.truth import holds_with_outliers


class RowChecks:
    def __init__(self, circuits: Circuits, rows: Ints, first: Flags | None = None) -> None:
        """For these rows alone. Statements are tried narrowest first, but `first` before all."""
        self.circuits = circuits
        widths = np.diff(circuits.offsets)
        slots = np.flatnonzero(np.isin(circuits.rows, rows))
        owners = np.searchsorted(circuits.offsets, slots, side="right") - 1
        late = np.zeros(len(owners), np.bool_) if first is None else ~first[owners]
        order = np.lexsort((widths[owners], late))
        self.statements_of: dict[int, list[int]] = defaultdict(list)
        for row, owner in zip(circuits.rows[slots[order]].tolist(), owners[order], strict=True):
            self.statements_of[row].append(int(owner))

    def broken(self, labels: Ints, row: int, label: int) -> Iterator[int]:
        """The statements on this row that would not hold if it had this label."""
        circuits = self.circuits
        for statement in self.statements_of[row]:
            named = circuits.rows[slice(*circuits.offsets[statement : statement + 2])]
            own = np.where(named == row, label, labels[named])
            formula = circuits.shapes[circuits.shape_of[statement]].formula
            if not holds_with_outliers(formula, own[None], circuits.n_clusters)[0]:
                yield statement
