"""The probability that a cluster's rows meet one or two linear inequalities, for many points.

Two inequalities that are not a window on one sum give P(the first holds) - P(the second fails),
since no cluster fails both. Where those cancel, the sweep follows both sums at once.
"""

import math
from functools import partial
from itertools import product
from typing import NamedTuple, Self

import numpy as np

from dclk_runtime.backends.cpu.tallies.bounds import ENDLESS, Bound, Event
from dclk_runtime.backends.cpu.tallies.estimates import (
    GOOD_ERROR,
    NEGLIGIBLE,
    Estimate,
    estimate_all,
)
from dclk_runtime.backends.cpu.tallies.items import Ints, Items
from dclk_runtime.backends.cpu.tallies.tilting import margins
from dclk_runtime.backends.job import LOG_FLOOR
from dclk_runtime.backends.library import Library
from dclk_runtime.backends.portable.tensor_math import stretches
from dclk_runtime.circuits.shapes import Shape, WeightedTally
from dclk_runtime.ragged import starts_of

# One flip may be all that a failure takes, and the slope by a chance of 1e-26 needs four digits.
_NEGLIGIBLE_FAILURE = math.log(1e30)
_MOST_ODDS = 2**20  # of the events that are estimated at once, which take three times the memory


class _Bounds(NamedTuple):
    """A shape's. All but the clusters are as in `Event`."""

    clusters: range
    upper: Bound
    lower: Bound
    width: int

    @classmethod
    def of(cls, shape: Shape) -> Self:
        form = shape.form
        assert isinstance(form, WeightedTally)
        bounds = [Bound(each.terms, each.limit) for each in form.inequalities]
        nothing = Bound(np.zeros(shape.n_slots, np.int64), 0)
        upper, lower = [*bounds, nothing, nothing][:2]
        width = 0 if len(bounds) == 2 else ENDLESS
        if np.array_equal(upper.terms, -lower.terms):
            width = upper.limit + lower.limit + 1
        return cls(form.clusters, upper, lower, width)


class _Item(NamedTuple):
    head: int
    cluster: int
    statement: int
    mentions: slice


def score(library: Library, items: Items, statements: Ints) -> None:
    at_risk = _items_at_risk(library, items, statements)
    lengths = np.array([len(event.odds) for _, event in at_risk], np.int64)
    most = max(_MOST_ODDS, 2 * items.threads * int(lengths.max(initial=0)))
    for first, stop in stretches(starts_of(lengths), most):
        events = {index: at_risk[index][1] for index in range(first, stop)}
        for index, estimate in _estimate(events, items).items():
            (head, cluster, statement, mentions), _ = at_risk[index]
            items.log_scores[head, cluster, statement] = max(estimate.log, LOG_FLOOR)
            if items.gradient:
                items.slopes[head, cluster, mentions] = estimate.slopes


def _items_at_risk(library: Library, items: Items, statements: Ints) -> list[tuple[_Item, Event]]:
    """Those that may break a bound. Their events have the likelier one first."""
    places = []
    events = []
    for statement in statements.tolist():
        number = items.shapes.item(statement)
        make = partial(_Bounds.of, library.circuits.shapes[number])
        clusters, upper, lower, width = library.derived((_Bounds, number), make)
        mentions = slice(*items.starts[statement : statement + 2].tolist())
        for head, cluster in product(range(len(items.odds)), clusters):
            places.append(_Item(head, cluster, statement, mentions))
            events.append(Event(items.odds[head, cluster, mentions], upper, lower, width))
    found = zip(places, events, margins(events, items.threads), strict=True)
    return [
        (place, event if to_upper <= to_lower else event.swapped())
        for place, event, (to_upper, to_lower) in found
        if min(to_upper, to_lower) < 1
    ]


def _estimate(events: dict[int, Event], items: Items) -> dict[int, Estimate]:
    def estimate(wanted: dict[int, Event]) -> dict[int, Estimate]:
        estimates = estimate_all(list(wanted.values()), items.gradient, items.threads)
        return dict(zip(wanted, estimates, strict=True))

    best = estimate(
        {index: each if each.width else _alone(each, each.bound) for index, each in events.items()}
    )
    failures = {
        index: _alone(event, event.other.opposite, best[index].log - _NEGLIGIBLE_FAILURE)
        for index, event in events.items()
        if not event.width and best[index] is not NEGLIGIBLE
    }
    cancelled = {}
    for index, fails in estimate(failures).items():
        if fails is not NEGLIGIBLE:
            best[index] = _difference(best[index], fails)
            if best[index].error > GOOD_ERROR:
                cancelled[index] = events[index]
    for index, swept in estimate(cancelled).items():
        if swept.error < best[index].error:
            best[index] = swept
    return best


def _alone(event: Event, bound: Bound, floor: float = -math.inf) -> Event:
    return Event(event.odds, bound, bound.nothing, ENDLESS, floor)


def _difference(holds: Estimate, fails: Estimate) -> Estimate:
    """Where nothing of it can be trusted, `holds` stands for it: that is an upper bound."""
    ratio = math.exp(min((fails.whole - holds.whole) + (fails.rest - holds.rest), 0.0))
    error = holds.error + (ratio * fails.error if ratio else 0.0)
    if error >= 1 - ratio:
        return holds._replace(error=math.inf)
    slopes = (holds.slopes - ratio * fails.slopes) / (1 - ratio)
    return Estimate(holds.whole, holds.rest + math.log1p(-ratio), error / (1 - ratio), slopes)
