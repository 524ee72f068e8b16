"""The statements of compiled circuits, as a loss's source."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from dclk_runtime.backends.library import Library
from dclk_runtime.backends.statement_tables import Indices, Tables, stored_tables
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.devices import Cached
from dclk_runtime.errors import DclkError, counted
from dclk_runtime.loss.autograd import LossCall
from dclk_runtime.loss.loss_module import input_name
from dclk_runtime.loss.tracing import target_of
from dclk_runtime.ragged import ranges, starts_of

FOREIGN_BATCH = (
    "batch must come from `batches`, `batch` or `select` of a loss on these circuits, "
    "in this process: one that was pickled, as by a DataLoader's worker, has a copy of them"
)


class Stored(Cached):
    def __init__(self, circuits: Circuits) -> None:
        self.circuits = circuits
        self.library = Library(circuits)
        self.count = len(circuits)

    def prepare(
        self, x: Tensor, logits: bool, reduction: str, backend: str, given: Sequence[Tensor | None]
    ) -> LossCall:
        """`given` opens with a batch's ticket, or None for all statements."""
        name = input_name(logits)
        k = self.library.k
        shape = x.shape
        batch = given[0]
        if len(shape) < 2 or shape[-1] != k:
            raise DclkError(
                f"{name} has shape {tuple(shape)}, but the circuits were compiled for "
                f"{counted(k, 'cluster')}, so it must be (n, {k}) or (..., n, {k})"
            )
        if batch is None:
            self.circuits.check_rows(shape[-2], name)
            return LossCall(self.derived("whole", self._whole), logits, reduction, backend)
        tables: Tables = target_of(batch)
        if tables.library.circuits is not self.circuits:
            raise DclkError(FOREIGN_BATCH)
        if shape[-2] != len(tables.points):
            raise DclkError(
                f"{name} has {counted(shape[-2], 'row')}, but the batch has "
                f"{counted(len(tables.points), 'point')}; compute it from X[batch.points]"
            )
        return LossCall(tables, logits, reduction, backend)

    def within(self, rows: Indices) -> Indices:
        """The statements that name only these rows, in order, less joint groups that are not whole.

        Only the statements that open with one of the rows are looked at.
        """
        circuits = self.circuits
        rows = np.unique(rows)
        order, openers = self.derived("openers", self._by_first_row)
        # Both sides have one dtype, or NumPy would convert every statement's opener.
        low, high = (
            openers.searchsorted(rows.astype(np.int32), side) for side in ("left", "right")
        )
        found = order[ranges(low, high - low)]
        widths = self.library.widths[circuits.shape_of[found]]
        found = found[widths <= len(rows)]
        widths = widths[widths <= len(rows)]
        named = circuits.rows[ranges(circuits.offsets[found], widths)]
        missing = starts_of(rows.take(rows.searchsorted(named), mode="clip") != named)
        found = np.sort(found[np.diff(missing[starts_of(widths)]) == 0])
        if joint := circuits.joint:
            groups, member_of, sizes = np.unique(joint.group_of[found], False, True, True)
            found = found[((groups < 0) | (sizes == joint.sizes[groups]))[member_of]]
        return found

    def _whole(self) -> Tables:
        return stored_tables(self.library, np.arange(self.count), None, whole=True)

    def _by_first_row(self) -> tuple[Indices, NDArray[np.int32]]:
        """The statements in the order of their first rows, and those rows."""
        firsts = self.circuits.rows[self.circuits.offsets[:-1]]
        order = np.argsort(firsts, kind="stable")
        return order, firsts[order]
