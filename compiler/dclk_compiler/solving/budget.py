"""How long a search may go on: by the clock, or by a count of work, which repeats exactly."""

from __future__ import annotations

import math
import numbers
import time
from dataclasses import dataclass

from dclk_runtime.errors import DclkError


@dataclass
class Budget:
    """A unit of work is CP-SAT's deterministic second, and other steps are charged to match."""

    deadline: float = math.inf
    work: float = math.inf
    parent: Budget | None = None
    # What may be spent beyond this budget on finding any labels at all that violate nothing.
    reserve: Budget | None = None

    @classmethod
    def of_seconds(cls, limit: object) -> Budget:
        if limit is None:
            return cls()
        if (
            isinstance(limit, bool)
            or not isinstance(limit, numbers.Real)
            or limit < 0
            or limit != limit
        ):
            raise DclkError(f"the time limit must be a number of seconds from 0 up, not {limit!r}")
        return cls(deadline=time.monotonic() + (float(limit) if limit < 1e18 else math.inf))

    @property
    def seconds(self) -> float:
        return max(self.deadline - time.monotonic(), 0.0)

    @property
    def left(self) -> float:
        return min(self.seconds, max(self.work, 0.0))

    def spend(self, work: float) -> None:
        self.work -= work
        if self.parent is not None:
            self.parent.spend(work)

    def share(self, fraction: float) -> Budget:
        """A part of what is left. What it spends is spent here too."""
        deadline = time.monotonic() + fraction * self.seconds
        return Budget(deadline, fraction * max(self.work, 0.0), self, self.reserve or self)
