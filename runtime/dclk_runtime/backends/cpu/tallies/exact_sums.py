"""Sums that keep what rounding takes from them, since two of them may nearly cancel."""

from dclk_runtime.backends.jit.memory import Variable
from dclk_runtime.backends.jit.values import Value


class ExactSum:
    """It is `total + remainder`, by Knuth's two-sum."""

    def __init__(self, lanes: int = 1) -> None:
        self.total = Variable(0.0, lanes)
        self.remainder = Variable(0.0, lanes)

    def add(self, term: Value) -> None:
        before = self.total.value
        after = self.total.value = before + term
        taken = after - before
        self.remainder.value += (before - (after - taken)) + (term - taken)

    def over_lanes(self) -> "ExactSum":
        whole = ExactSum()
        totals = self.total.value
        for lane in range(totals.lanes):
            whole.add(totals[lane])
        whole.remainder.value += self.remainder.value.sum()
        return whole
