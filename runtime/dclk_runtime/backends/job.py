"""What the loss hands to a back end, and what it expects in return."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from dclk_runtime.backends.statement_tables import Tables
from dclk_runtime.errors import DclkError

# Log-space kernels use this for log 0, since -inf minus -inf is NaN. No real value reaches it,
# because a log-probability is cut off at LOG_FLOOR.
LOG_ZERO = -1e308
LOG_FLOOR = -1e300
# In linear space every value and slope is at most 1, so a step loses less than 1e-307 to underflow.
# Above this score, no program is long enough for that to show. The rest are done again in logs.
SAFE_SCORE = 1e-280

Kept = tuple[Tensor, ...]  # what a forward call leaves for the backward one


class Limits(NamedTuple):
    """`torch.finfo`'s numbers, which it works out anew at each reading."""

    tiny: float
    max: float


@cache
def limits_of(dtype: torch.dtype) -> Limits:
    return Limits(torch.finfo(dtype).tiny, torch.finfo(dtype).max)


class GpuTables(NamedTuple):
    """Flat tables in a GPU's memory. Most are those of `Tables`, by the same names."""

    used: Tensor
    slots: Tensor
    blocks: Tensor  # rows of: first statement, statements, first slot, width
    shapes: Tensor  # each statement's
    places: Tensor
    weights: Tensor
    confidences: Tensor
    room: int  # the most values that a lane holds
    most_slots: int


@dataclass(slots=True)
class Job:
    x: Tensor  # float32 or float64. For a `Backend` it is (heads, n, k) and contiguous.
    logits: bool
    limits: Limits  # of the dtype that the caller used, which may be narrower than x's
    tables: Tables
    resident: GpuTables | None = None  # statements laid out on the GPU; `tables` then has none

    def with_one_axis_of_heads(self) -> "Job":
        x = self.x.detach().contiguous().view(-1, *self.x.shape[-2:])
        return Job(x, self.logits, self.limits, self.tables, self.resident)

    def bad_row(self, head: int, point: int) -> DclkError:
        """The error for a row that is not a distribution."""
        row = int((self.resident or self.tables).used[point])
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
        if len(self.tables.points):
            where += f" (point {self.tables.points[row]})"
        if len(self.x) > 1:
            where += f" in head {head}"
        return DclkError(f"{where} {fault}")


class Backend(Protocol):
    """A module with these two functions, of which `TensorPasses` makes `Passes`."""

    def score(
        self, job: Job, each: bool, gradient: bool, scales: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Run the job's programs, forward and, if `gradient`, backward.

        Returns the losses, (heads, statements) if `each` and otherwise summed to (heads,), and
        their summed gradient with respect to the points' logits, as parts that add up to it:
        (parts, heads, points, k). Both have the working dtype. That gradient is bounded whatever S
        is, so it can be summed safely. `scales`, (heads, statements), multiplies each statement's
        share in it. The losses of other forms are left for the caller to write.
        """

    def spread(self, job: Job, summed: Tensor, scales: Tensor) -> Tensor:
        """Turn `score`'s gradient, times each head's scale, into the gradient for `job.x`."""


class Passes(Protocol):
    """What a loss calls. The job's x may have any layout, and any axes before its rows."""

    def forward(
        self, job: Job, each: bool, gradient: bool, scales: Tensor | None, divisor: int
    ) -> tuple[Tensor, Kept]:
        """As `Backend.score`, for every form. The losses are ready to be returned, sums divided."""

    def backward(self, job: Job, kept: Kept, upstream: Tensor, divisor: int) -> Tensor:
        """As `Backend.spread`."""
