"""Statements of like sizes, padded to one width so that they share their launches."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from dclk_runtime.backends.library import Library
from dclk_runtime.backends.portable.tallies.counts import Counts
from dclk_runtime.backends.portable.tallies.enumeration import ShortSums
from dclk_runtime.backends.portable.tallies.inversion import CORE
from dclk_runtime.backends.portable.tallies.long_sums import ENDLESS, LongSums, period_of
from dclk_runtime.backends.portable.tallies.method import Method
from dclk_runtime.backends.portable.tallies.separations import Separations
from dclk_runtime.backends.portable.tallies.sweep import Sweep, caps_of
from dclk_runtime.backends.portable.tallies.swept_sums import Digits, SweptSums
from dclk_runtime.backends.statement_tables import Tables
from dclk_runtime.circuits.shapes import Separation, Shape, Tally, WeightedTally
from dclk_runtime.circuits.sums import FEW_ROWS
from dclk_runtime.devices import to_device
from dclk_runtime.ragged import places_within, ranges

Ints = NDArray[np.int64]

_FREE_PADDING = 2**15  # steps for each head and cluster, which cost less than more launches


@dataclass(frozen=True)
class Group:
    method: Method  # its owners are the shapes
    # One row for each statement:
    statements: Tensor  # in the tables
    owners: Tensor
    entries: Tensor  # in the tables' slots, (statements, width); the padding repeats the last
    is_padding: Tensor
    clusters: Tensor | None  # the one that is bounded; None if all are


class _Kind(NamedTuple):
    """Statements can share a group only if they agree in this."""

    build: Callable[["_Members"], Method]
    has_one_cluster: bool
    magnitude: int = 0  # of the terms, or of the steps of a sweep
    has_two_sums: bool = False


class _Bounds(NamedTuple):
    """A shape, as its method reads it."""

    kind: _Kind
    cost: int  # in steps, roughly
    cluster: int
    terms: Ints  # (2, slots); or each slot's set, (1, slots); or nothing for a count
    limits: tuple[int, int]
    window: int = ENDLESS  # its width
    digits: Digits | None = None


class _Members(NamedTuple):
    """A group's shapes, the widest first, and where they are to be scored."""

    shapes: Sequence[_Bounds]
    width: int
    sweep: type[Sweep]
    device: torch.device

    def send(self, values: ArrayLike) -> Tensor:
        return to_device(np.asarray(values, np.int64), self.device)

    def limits(self) -> Tensor:
        return self.send([each.limits for each in self.shapes])

    def padded_terms(self) -> Ints:
        terms = np.zeros((len(self.shapes), len(self.shapes[0].terms), self.width), np.int64)
        for padded, each in zip(terms, self.shapes, strict=True):
            padded[:, : each.terms.shape[1]] = each.terms
        return terms


def groups_of(tables: Tables, runs: Ints, sweep: type[Sweep], device: torch.device) -> list[Group]:
    """Of these runs of the tables. A group's padding at most doubles its work, or is free."""
    library = tables.library
    by_kind: dict[_Kind, list[tuple[_Bounds, Ints]]] = {}
    for run in runs[np.argsort(-runs[:, 4], kind="stable")]:
        shape = library.circuits.shapes[run[0]]
        bounds = library.derived((int(run[0]), "bounds"), partial(_bounds_of, shape))
        by_kind.setdefault(bounds.kind, []).append((bounds, run))
    groups = []
    for members in by_kind.values():
        shapes, own_runs = zip(*members, strict=True)
        table = np.array(own_runs)
        for part in _parts(np.array([each.cost for each in shapes]), table[:, 2]):
            own = _Members(shapes[part], int(table[part.start, 4]), sweep, device)
            groups.append(_group(library, own, table[part]))
    return groups


def _parts(costs: Ints, counts: Ints) -> Iterator[slice]:
    """Of runs whose costs fall."""
    start = 0
    while start < len(costs):
        excess = np.cumsum(counts[start:] * (costs[start] - 2 * costs[start:]))
        stop = start + int(np.count_nonzero(excess <= _FREE_PADDING))
        yield slice(start, stop)
        start = stop


def _group(library: Library, members: _Members, runs: Ints) -> Group:
    kind = members.shapes[0].kind
    numbers, firsts, counts, starts, widths = runs.T
    build = partial(kind.build, members)
    # A lone shape may be long and come in every batch. Mixtures of shapes seldom come again.
    key = int(numbers[0]), members.sweep.__name__, members.device
    method = library.derived(key, build) if len(runs) == 1 else build()

    owners = np.repeat(np.arange(len(runs)), counts)
    columns = [
        ranges(firsts, counts),
        owners,
        starts[owners] + places_within(counts) * widths[owners],
        widths[owners],
        np.array([each.cluster for each in members.shapes])[owners],
    ]
    statements, sent_owners, first_slots, sizes, clusters = members.send(columns)
    places = torch.arange(members.width, device=members.device)
    entries = first_slots[:, None] + places.minimum(sizes[:, None] - 1)
    is_padding = places >= sizes[:, None]
    bounded = clusters if kind.has_one_cluster else None
    return Group(method, statements, sent_owners, entries, is_padding, bounded)


def _bounds_of(shape: Shape) -> _Bounds:
    n = shape.n_slots
    match shape.form:
        case Tally(lows, highs):
            bounded = np.flatnonzero((lows > 0) | (highs < n))
            limits = int(lows.max()), int(highs.min())
            kind = _Kind(_counts, len(bounded) == 1)
            return _Bounds(kind, n * min(n, 32), int(bounded.sum()), np.zeros(0, np.int64), limits)
        case Separation(starts):
            sets = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
            return _Bounds(_Kind(_separations, False), n, 0, sets[None], (0, 0))
    assert isinstance(shape.form, WeightedTally)
    return _weighted_bounds(shape.form, n)


def _weighted_bounds(form: WeightedTally, n: int) -> _Bounds:
    terms = np.zeros((2, n), np.int64)
    limits = 0, 0
    if form.inequalities:
        upper, lower = form.inequalities[0], form.inequalities[-1]
        terms = np.stack([upper.terms, lower.terms])
        limits = upper.limit, lower.limit
    has_one_cluster = len(form.clusters) == 1
    cluster = form.clusters[0]
    if n <= FEW_ROWS:
        return _Bounds(_Kind(_short_sums, has_one_cluster), 2**n, cluster, terms, limits)
    if digits := Digits.of(terms):
        kind = _Kind(_swept_sums, has_one_cluster, _magnitude(digits.steps))
        return _Bounds(kind, n * n * 16**kind.magnitude, cluster, terms, limits, digits=digits)
    is_window = np.array_equal(terms[0], -terms[1])
    has_two_sums = len(form.inequalities) == 2 and not is_window
    kind = _Kind(_long_sums, has_one_cluster, _magnitude(terms), has_two_sums)
    window = sum(limits) + 1 if is_window else ENDLESS
    return _Bounds(kind, CORE * n * 16**kind.magnitude, cluster, terms, limits, window)


def _magnitude(numbers: Ints) -> int:
    return (int(np.abs(numbers).max()).bit_length() + 2) // 4


def _counts(members: _Members) -> Method:
    return Counts(*members.limits().T)


def _separations(members: _Members) -> Method:
    sets = members.padded_terms()[:, 0]
    return Separations(members.send(sets), int(sets.max()) + 1)


def _short_sums(members: _Members) -> Method:
    return ShortSums(members.send(members.padded_terms()), members.limits())


def _swept_sums(members: _Members) -> Method:
    digits = [each.digits for each in members.shapes if each.digits]
    steps = np.stack([np.pad(each.steps, (0, members.width - len(each.steps))) for each in digits])
    return SweptSums(
        members.send(members.padded_terms()),
        members.limits(),
        members.send(steps),
        members.send([each.base for each in digits]),
        members.send([each.lines for each in digits]),
        caps_of(steps),
        members.sweep,
    )


def _long_sums(members: _Members) -> Method:
    terms = members.padded_terms()
    has_two_sums = members.shapes[0].kind.has_two_sums
    widths = None if has_two_sums else members.send([each.window for each in members.shapes])
    layout = caps_of(terms)[-CORE:], period_of(terms), members.sweep
    return LongSums(members.send(terms), members.limits(), widths, *layout)
