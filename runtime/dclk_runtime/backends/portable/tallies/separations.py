"""The probability that a cluster holds points of at most one set.

With e^-L for the chance that a set has no point there, it is e^-sum(L) (1 + sum(e^L - 1)). The
largest L is taken out of both factors, so that nothing overflows or cancels.
"""

from dataclasses import dataclass

from torch import Tensor

from dclk_runtime.backends.portable.tallies.log_odds import Scored, Sides

_GRID = 2.0**16


@dataclass(frozen=True)
class Separations:
    sets: Tensor  # each point's, (owners, points)
    most_sets: int

    def scratch(self, width: int) -> int:
        return 4 * width + 8 * self.most_sets

    def score(self, sides: Sides, owners: Tensor, gradient: bool) -> Scored:
        sets = self.sets[owners]
        # An L may be 1e9, and their differences matter. On a grid, most of each is summed exactly.
        whole = (sides.outside * _GRID).round_() / _GRID
        empty = whole.new_zeros(len(sets), self.most_sets)
        wholes = -empty.scatter_add(1, sets, whole)
        rests = empty.scatter_add(1, sets, whole - sides.outside)
        costs = wholes + rests
        top = costs.argmax(1, keepdim=True)
        leads = (wholes - wholes.gather(1, top)) + (rests - rests.gather(1, top))
        leads = leads.clamp_(max=0).exp_()
        log_absent = -costs.scatter_(1, top, 0)
        rivals = -(leads * log_absent.expm1()).sum(1, keepdim=True)
        log_scores = log_absent.sum(1) + rivals[:, 0].log1p()
        if not gradient:
            return Scored(log_scores, None)
        slopes = (leads / (1 + rivals) - 1).scatter_(1, top, -rivals / (1 + rivals))
        return Scored(log_scores, slopes.gather(1, sets) * sides.inside.exp())
