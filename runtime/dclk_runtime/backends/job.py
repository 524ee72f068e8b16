"""What the loss hands to a back end, and what it expects in return."""

from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from dclk_runtime.batches import Batch
from dclk_runtime.errors import DclkError

# Log-space kernels use this for log 0, since -inf minus -inf is NaN. No real value reaches it,
# because a log-probability is cut off at LOG_FLOOR.
LOG_ZERO = -1e308
LOG_FLOOR = -1e300


@dataclass(slots=True)
class Job:
    x: Tensor  # (heads, n, k), contiguous, float32 or float64
    logits: bool
    limits: torch.finfo  # of the dtype that the caller used, which may be narrower than x's
    batch: Batch
    rows: str  # the batch's array that says which row of x each point is: "used" or "compact"

    def bad_row(self, head: int, point: int) -> DclkError:
        """The error for a row that is not a distribution."""
        row = int(getattr(self.batch, self.rows)[point])
        values = self.x[head, row]
        if values.isnan().any():
            fault = "holds NaN"
        elif values.isposinf().any():
            fault = "holds +inf"
        elif self.logits:
            fault = "is all -inf, so no cluster is possible"
        elif (values < 0).any():
            fault = f"has a negative entry, {values.min():g}; if these are logits, pass `logits=`"
        else:
            fault = "is all zero, so no cluster is possible"
        where = f"row {row} of {'logits' if self.logits else 'S'}"
        if self.rows == "compact":
            where += f" (point {self.batch.used[point]})"
        if len(self.x) > 1:
            where += f" in head {head}"
        return DclkError(f"{where} {fault}")


class Backend(Protocol):
    """A module with these two functions."""

    def score(self, job: Job, gradient: bool, scales: Tensor | None) -> tuple[Tensor, Tensor]:
        """Run the batch's programs, forward and, if `gradient`, backward.

        Returns the losses, (heads, statements), and their summed gradient with respect to the
        points' logits, (heads, points, k), both in the working dtype. That gradient is bounded
        whatever S is, so it can be summed safely. `scales`, (heads, statements), multiplies each
        statement's part in it. Entries for other forms are left for the caller to write.
        """

    def spread(self, job: Job, summed: Tensor, scales: Tensor) -> Tensor:
        """Turn `score`'s gradient, times each head's scale, into the gradient for `job.x`."""
