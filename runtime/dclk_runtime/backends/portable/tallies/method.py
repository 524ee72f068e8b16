"""What the ways of scoring a cluster have in common."""

from typing import Protocol

from torch import Tensor

from dclk_runtime.backends.portable.tallies.log_odds import Scored, Sides

# The numbers that a method may hold at once, unless one item needs more. Each further chunk of
# items costs hundreds of launches.
SCRATCH_ELEMENTS = 2**27


class Method(Protocol):
    """It holds the bounds of some statements, the *owners* of the items."""

    def scratch(self, width: int) -> int:
        """About how many numbers it holds for an item of so many points."""

    def score(self, sides: Sides, owners: Tensor, gradient: bool) -> Scored:
        """`owners` is (items,). A point that only pads its statement is never inside."""
