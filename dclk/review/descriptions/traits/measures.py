"""How a cluster differs in a column of numbers or dates.

Shares of rows are compared, not means, so that neither a unit nor a far row has any say. The
largest gap at one cut is Kolmogorov and Smirnov's statistic, and between two cuts it is Kuiper's.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from dclk.review.descriptions.cycles import DAY
from dclk.review.descriptions.evidence import Partition, is_real, shares
from dclk.review.descriptions.traits.figures import figures, heading, moment, share, span
from dclk.review.descriptions.traits.trait import LEAST_GAP, Trait
from dclk.review.descriptions.variables import PERCENTAGE_DECIMALS, Flags, Measure, Values
from dclk.review.sample import Ints

_CUTS = 15  # about as many independent tests as a search over all cuts amounts to
_FEWEST_APART = 5  # rows in all
_OVERLAP = 0.35  # of the other rows, beyond a cluster's median; with more, medians tell little
_ONE_SIDED = 0.72  # of the gap between two cuts, from which on one cut tells it as well


@dataclass(frozen=True, eq=False)
class Contrast:
    """A cluster's best range of a measure's bins, before it is put into words."""

    measure: Measure
    gap: float
    low: int  # the range's first bin; 0 if it is open below
    high: int  # the bin after its last
    is_hollow: bool  # whether the cluster lies on both sides of the range, and not in it

    @property
    def _heading(self) -> str:
        return heading(self.measure.name) + f" ({self.measure.unit})" * bool(self.measure.unit)

    def trait(self, is_member: Flags) -> Trait:
        in_order = is_member[self.measure.order]
        own = self.measure.ascending[in_order]
        others = self.measure.ascending[~in_order]
        is_open = self.low == 0 or self.high == len(self.measure.edges)
        if self.is_hollow:
            return self._on_both_sides(own, others)
        if not is_open:
            return self._between(own, others)
        is_high = self.low > 0
        passed = (others > _median(own) if is_high else others < _median(own)).mean()
        if _median(own) != _median(others) and passed < _OVERLAP:
            return self._by_medians(own, others, is_high)
        return self._by_shares(own, others, is_high)

    def _by_medians(self, own: Values, others: Values, is_high: bool) -> Trait:
        mine, theirs = figures(self.measure, _median(own), _median(others))
        runs_on = self._heading[-1:].isdigit()  # as in "x5 14"
        text = f"{self._heading}{' is' * runs_on} {mine} against {theirs}"
        return self._trait(text, self._side(is_high), *self._near(own), is_median=True)

    def _by_shares(self, own: Values, others: Values, is_high: bool) -> Trait:
        """Where most cells are alike, as with a count that is mostly 0, medians show nothing."""
        ascending = self.measure.ascending
        cut = self.measure.edges[self.low if is_high else self.high]
        last_below = ascending[np.searchsorted(ascending, cut) - 1]
        if not is_high and last_below == ascending[0]:
            [least] = figures(self.measure, float(last_below), digits=7)
            parts = [self._within(part, least, least) for part in (own, others)]
            return self._trait(f"{self._heading} is {least} in {_both(parts)}", self._side(is_high))
        bound = last_below if is_high else cut
        spelt, _ = figures(self.measure, float(bound), _median(own), finer=1)
        bound = self._read_back(spelt, at_end=is_high)
        beyond = [(part > bound if is_high else part < bound).mean() for part in (own, others)]
        words = ("before", "after") if self.measure.is_time else ("below", "above")
        text = f"{self._heading} {words[is_high]} {spelt} in {_both(beyond)}"
        return self._trait(text, self._side(is_high))

    def _between(self, own: Values, others: Values) -> Trait:
        ends = np.clip(np.quantile(own, [0.02, 0.98], method="nearest"), *self._ends())
        low, high = span(self.measure, *ends.tolist())
        inside = [self._within(part, low, high) for part in (own, others)]
        told = f"is {low}" if low == high else f"from {low} to {high}"
        name = self._heading
        tags = self._near(own) if self.measure.is_time else (f"medium {name}", *self._near(own))
        return self._trait(f"{name} {told} in {_both(inside)}", *tags)

    def _on_both_sides(self, own: Values, others: Values) -> Trait:
        low, high = span(self.measure, *self._ends())
        outside = [1 - self._within(part, low, high) for part in (own, others)]
        name = self._heading
        tag = f"{name} early or late" if self.measure.is_time else f"low or high {name}"
        return self._trait(f"{name} outside {low} to {high} in {_both(outside)}", tag)

    def _ends(self) -> tuple[float, float]:
        """The least and the greatest value in the range."""
        ascending = self.measure.ascending
        first, after = np.searchsorted(ascending, self.measure.edges[[self.low, self.high]])
        return float(ascending[first]), float(ascending[after - 1])

    def _side(self, is_high: bool) -> str:
        name = self._heading
        if self.measure.is_time:
            return f"{name} {'late' if is_high else 'early'}"
        return f"{'high' if is_high else 'low'} {name}"

    def _near(self, own: Values) -> tuple[str, ...]:
        name = self._heading
        if not self.measure.is_time:
            spelt = [figures(self.measure, _median(own), digits=count)[0] for count in (2, 3, 5)]
            return tuple(f"{name} near {value}" for value in spelt)
        if self.measure.kind == "clock":
            return (f"{name} around {figures(self.measure, _median(own))[0]}",)
        days = np.ptp(self.measure.ascending) / DAY
        units = "MD" if days > 180 else "Dm" if days > 7 else "ms"
        return tuple(f"{name} around {moment(_median(own), unit)}" for unit in units)

    def _within(self, values: Values, low: str, high: str) -> float:
        """The share between the bounds as they are written, so that a reader can check it."""
        end = self._read_back(high, at_end=True)
        return float(((values >= self._read_back(low)) & (values <= end)).mean())

    def _read_back(self, spelt: str, *, at_end: bool = False) -> float:
        """A day or a minute stands for its first second, or `at_end` for its last."""
        if not self.measure.is_time:
            value = float(spelt.replace(",", "").removesuffix("%"))
            is_scaled = self.measure.is_percentage
            return float(np.round(value / 100, PERCENTAGE_DECIMALS)) if is_scaled else value
        time = np.datetime64(f"1970-01-01 {spelt}" if self.measure.kind == "clock" else spelt)
        return float((time + at_end).astype("M8[s]").astype(np.int64) - at_end)

    def _trait(self, text: str, *tags: str, is_median: bool = False) -> Trait:
        return Trait((self.measure.name,), self.gap, text, tags, is_median)


@dataclass(frozen=True)
class _Tally:
    """The rows below each of a measure's cuts, in each cluster and outside it: (k, cuts)."""

    own: Ints
    others: Ints

    @classmethod
    def of(cls, measure: Measure, partition: Partition) -> Self:
        below = (np.cumsum(counts, 1) - counts[:, :1] for counts in partition.count(measure))
        return cls(*below)

    def differs(self, cluster: int, low: int, high: int, tests: float) -> bool:
        own, others = self.own[cluster], self.others[cluster]
        hits, other_hits = own[high] - own[low], others[high] - others[low]
        return bool(is_real(hits, own[-1], other_hits, others[-1], tests))


def contrasts(measure: Measure, partition: Partition, tests: int) -> Iterator[tuple[int, Contrast]]:
    """Each cluster that differs in the measure, with how. Empty cells are left aside."""
    tally = _Tally.of(measure, partition)
    lead = shares(tally.own, tally.own[:, -1:]) - shares(tally.others, tally.others[:, -1:])
    filled = shares(tally.own[:, -1], partition.sizes)
    end = len(measure.edges)
    for cluster in np.flatnonzero(np.ptp(lead, axis=1) * filled >= LEAST_GAP).tolist():
        trough, peak = int(lead[cluster].argmin()), int(lead[cluster].argmax())
        above, below = -lead[cluster, trough], lead[cluster, peak]
        gap = max(above, below)
        low, high = (trough, end) if above > below else (0, peak)
        cuts = _CUTS
        if is_two_sided := gap < _ONE_SIDED * (above + below):
            gap = above + below
            low, high = sorted((trough, peak))
            cuts = _CUTS**2
        gap *= filled[cluster]
        if gap < LEAST_GAP:
            continue
        is_apart = not is_two_sided and _lies_far_off(measure, partition.members[cluster])
        if is_apart or tally.differs(cluster, low, high, tests * cuts):
            yield cluster, Contrast(measure, gap, low, high, is_two_sided and peak < trough)


def _lies_far_off(measure: Measure, rows: Ints) -> bool:
    """Whether a wide gap parts these rows from all others. That is real however few they are."""
    own = np.sort(measure.values[rows])
    ascending = measure.ascending
    if np.isnan(own[-1]) or len(ascending) < max(len(own) + 2, _FEWEST_APART):
        return False
    rest = ascending[len(own) :] if own[0] == ascending[0] else ascending[: -len(own)]
    gap = max(rest[0] - own[-1], own[0] - rest[-1])
    return bool(gap > max(own[-1] - own[0], rest[-1] - rest[0]))


def _median(ascending: Values) -> float:
    count = len(ascending)
    return float(ascending[(count - 1) // 2]) / 2 + float(ascending[count // 2]) / 2


def _both(parts: list[float]) -> str:
    return " against ".join(map(share, parts))
