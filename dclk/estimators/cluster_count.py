"""An open k: the range that the statements leave, and the first ranked k that suits them.

The statements are read once, as an *outline*: formulas and rows, with no circuit built. That is
enough to bound k and to find conflicts at any k. Circuits are built only at the top of the range,
for the estimator to rank by, and at the k that is taken.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dclk.core.classes import Classes
from dclk.data.tables import warn
from dclk.estimators import checks
from dclk.estimators.bin_packing import find_capacities
from dclk.estimators.constraints import Opened, Source
from dclk.estimators.partial_labels import check_enough_clusters, warn_of_slips
from dclk.training.fingerprint import Task
from dclk.training.narrow_classes import narrow_classes
from dclk.training.starts.warm_start import Labels, check_room
from dclk_compiler.building import rebuild
from dclk_compiler.joint import with_joint
from dclk_compiler.shapes.simplify import simplify
from dclk_compiler.solving.budget import Budget
from dclk_compiler.solving.conflicts import Conflict, conflict_among
from dclk_compiler.solving.judgements import is_judgement
from dclk_compiler.solving.network import APART, Networks
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.formula import ApartSets, Formula, Sum, clusters_named
from dclk_runtime.circuits.measures import MEASURES
from dclk_runtime.circuits.statement_table import MAX_CLUSTERS
from dclk_runtime.circuits.summaries.bounds import why_impossible
from dclk_runtime.circuits.sums import inequalities
from dclk_runtime.errors import DclkError, counted

Evidence = list[dict[str, object]]

_MOST_AUTO = 500
_MOST_BUILDS = 4  # of ranked values at which the statements turn out not to compile
_MOST_LASTING = 4  # conflicts that no k resolves, after which no more are looked for
_CHECKING_WORK = 0.25  # for a conflict at one k
_CLIQUE_GROUPS = 1000  # those with the most cannot-links, among which a clique is looked for
_CLIQUE_STARTS = 50
_WIDEST_SOLVED = 1000  # rows of a statement. A wider one can cost a solver as much as decoding.


def _is_range(value: object) -> bool:
    is_count = checks.whole(1)[0]
    if not isinstance(value, tuple | list) or len(value) != 2:
        return False
    return all(map(is_count, value)) and bool(value[0] <= value[1])


_FIXED = checks.either(checks.whole(1), checks.one_of(None))
_RANGE: checks.Rule = _is_range, "a range (lo, hi) with 1 <= lo <= hi"
_ANY = checks.either(_FIXED, checks.either(checks.one_of("auto"), _RANGE))


def is_open(n_clusters: object) -> bool:
    return checks.one_of("auto")[0](n_clusters) or _is_range(n_clusters)


def check_setting(estimator: object, n_clusters: object, *, chooses: bool) -> None:
    if is_open(n_clusters) and not chooses:
        raise DclkError(
            f"{type(estimator).__name__} cannot choose the number of clusters, so n_clusters must "
            f"be a number, not {n_clusters!r}\nhelp: ConstrainedClustering can choose it"
        )
    checks.check_settings(estimator, {"n_clusters": _ANY if chooses else _FIXED})


def require_source(constraints: Sequence[Opened]) -> None:
    if not all(isinstance(each, Source) for each in constraints):
        raise DclkError(
            "compiled circuits are for one number of clusters, so it cannot be chosen"
            "\nhelp: give the `.dclk` source, or must_link= and cannot_link=; "
            "or leave out --clusters or n_clusters=, to take the circuits' number"
        )


@dataclass(frozen=True)
class Bounds:
    low: int
    high: int  # the last k to rank
    ceiling: int  # the most that k may be raised to, for the statements' sake


def find_bounds(
    asked: object,
    n_rows: int,
    outline: Circuits | None,
    classes: Classes | None,
    init: Labels | None,
) -> Bounds:
    """`asked` is a range, or else leaves k wholly open."""
    given = tuple(map(int, asked)) if isinstance(asked, tuple | list) else None
    low, ceiling = given or (1, MAX_CLUSTERS)
    if n_rows < low:
        raise DclkError(f"the data has {counted(n_rows, 'row')}, too few for {low} clusters")
    ceiling = min(ceiling, n_rows, MAX_CLUSTERS)
    if classes is not None:
        check_enough_clusters(classes, ceiling)
        warn_of_slips(classes)
        low = max(low, len(classes))
    if init is not None:
        check_room(init, ceiling, inferred=False)
        low = max(low, int(init.max()) + 1)
    if outline is not None:
        low, ceiling = _narrow(outline, low, ceiling)
    if given:
        return Bounds(low, ceiling, ceiling)
    low = min(max(low, 2), ceiling)
    usual = min(n_rows // 3, round(5 * math.sqrt(n_rows)), _MOST_AUTO)
    return Bounds(low, min(max(usual, low), ceiling), ceiling)


def _narrow(outline: Circuits, low: int, high: int) -> tuple[int, int]:
    """To where each statement can hold. Elsewhere not even a soft one compiles."""
    start = low, high
    setters: dict[str, int] = {}  # the shape behind each end of the range
    for number, shape in enumerate(outline.shapes):
        if (fewest := _fewest_clusters(shape.formula, low)) > low:
            low = fewest
            setters["low"] = number
        if (most := _most_clusters(shape.formula)) < high:
            high = most
            setters["high"] = number
    no_number = f"no number of clusters from {start[0]:,} to {start[1]:,}"
    if low > high:
        blamed = sorted({int((outline.shape_of == shape).argmax()) for shape in setters.values()})
        beyond = {"low": max(high, start[0]), "high": min(low, start[1])}
        reasons = [_why_not(outline.shapes[setters[end]].formula, beyond[end]) for end in setters]
        raise DclkError(
            f"{no_number} lets {'these statements' if blamed[1:] else 'this statement'} hold:"
            f"\n{outline.describe(blamed)}"
            + "".join(f"\nnote: {reason}" for reason in dict.fromkeys(reasons) if reason)
            + "\nhelp: check the points and bounds, or allow other numbers of clusters"
        )
    for name in outline.cluster_names:
        if name.number >= high:
            allowed = f", and the statements allow {high:,}" if "high" in setters else ""
            raise DclkError(
                f"{no_number} has room for {name.name!r}, which needs {name.number + 1:,}{allowed}"
                "\nhelp: name fewer clusters or lower numbers, or allow more clusters"
            )
        low = max(low, name.number + 1)
    return low, high


def _why_not(formula: Formula, k: int) -> str:
    if isinstance(formula, ApartSets):
        return f"{len(formula.sizes):,} sets that are apart need as many clusters"
    return why_impossible(formula, k) if isinstance(formula, Sum) and formula.values else ""


def _fewest_clusters(formula: Formula, low: int) -> int:
    """From `low` up. It is above `MAX_CLUSTERS` if the formula plainly never holds."""
    low = max([low, *(max(clusters) + 1 for clusters in clusters_named(formula))])
    lenient = _allowing_empty(formula)
    return _first(low, MAX_CLUSTERS + 1, lambda k: simplify(lenient, k) is not False)


def _most_clusters(formula: Formula) -> int:
    """That its rows can fill. One row fills no more than one, however much it brings."""
    if not (isinstance(formula, Sum) and _fills_every_cluster(formula)):
        return MAX_CLUSTERS
    needs = [each for each in inequalities(formula) if each.limit < 0]
    in_all = (int(each.terms.sum()) // each.limit for each in needs)
    by_rows = (int(each.terms.clip(each.limit, 0).sum()) // each.limit for each in needs)
    return min(*in_all, *by_rows, MAX_CLUSTERS)


def _fills_every_cluster(formula: Formula) -> bool:
    """Only such a statement changes its verdict on some labels when an empty cluster is added."""
    if not isinstance(formula, Sum) or MEASURES[formula.word].is_average:
        return False
    return formula.cluster is None and not formula.low <= 0 <= formula.high


def _helps_to_rank(formula: Formula) -> bool:
    """A total only bounds k. It would favour so many clusters that any cut meets it."""
    is_total = isinstance(formula, Sum) and formula.word == "total"
    return not is_total and not _fills_every_cluster(formula)


def _allowing_empty(formula: Formula) -> Formula:
    """With bounds that an empty cluster meets, so that what can hold at k can hold at k + 1."""
    if isinstance(formula, Sum) and _fills_every_cluster(formula):
        return replace(formula, low=min(formula.low, 0), high=max(formula.high, 0))
    return formula


def _first(low: int, high: int, test: Callable[[int], bool]) -> int:
    """The first number from `low` that passes, or else `high`. Near ones take the fewest tests."""
    step = 1
    while low < high and not test(probe := min(low + step, high) - 1):
        low = probe + 1
        step *= 2
    untested = range(low, min(low + step, high) - 1)
    return min(low + bisect_left(untested, True, key=test), high)


@dataclass(frozen=True, eq=False, kw_only=True)
class OpenTask(Task):
    """A task whose k is still to be chosen. Its `circuits` are an outline, and `k` is the top."""

    bounds: Bounds
    joint: bool
    compile_at: Callable[[int], Circuits | None]  # from the start, so that an error is located

    @property
    def asked_clusters(self) -> str:
        joint = ", with joint scores" if self.joint else ""
        return f"{self.bounds.low} to {self.bounds.high}{joint}"

    def for_ranking(self) -> tuple[Circuits | None, int]:
        """Circuits that can score labels with up to some number of clusters, and that number."""
        high = self.bounds.high
        if not (outline := self.circuits):
            return None, high
        kept = np.array([_helps_to_rank(shape.formula) for shape in outline.shapes])
        if not kept.any():
            return None, high
        statements = np.flatnonzero(kept[outline.shape_of])
        outline = outline.take(statements)
        while (circuits := rebuild(outline, high)) is None and high > self.bounds.low:
            high = max(high // 2, self.bounds.low)
        if circuits is None:
            whole = self.compile_at(high)
            assert whole is not None
            circuits = whole.take(statements)
        return narrow_classes(circuits), high

    def choose(self, ranked: Sequence[int], high: int) -> Task:
        """The task at the first of these values that suits the statements.

        If all are too small, k is the least that is not. `high` is what `for_ranking` gave.
        """
        k, circuits = self._first_suitable([int(k) for k in ranked], high)
        if k == high < self.bounds.high:
            warn(
                f"{k} clusters were chosen, but no more were tried, since a statement is too large "
                f"to compile for {self.bounds.high}\nhelp: split the statements on many rows"
            )
        return Task(self.X, circuits, k, self.init, self.classes)

    def _first_suitable(self, ranked: list[int], high: int) -> tuple[int, Circuits | None]:
        if (outline := self.circuits) is None:
            return ranked[0], None
        conflicts = _Conflicts(outline, self.bounds)
        least = _first(ranked[0], self.bounds.ceiling, conflicts.has_room)
        suitable = [k for k in ranked if k >= least][:_MOST_BUILDS] or [least]
        for k in dict.fromkeys([*suitable, max(least, high)]):
            if (circuits := rebuild(outline, k)) is not None:
                return k, with_joint(circuits) if self.joint else circuits
        return suitable[0], self.compile_at(suitable[0])


class _Conflicts:
    """Tells a conflict that more clusters would resolve from one that lasts at any k."""

    def __init__(self, outline: Circuits, bounds: Bounds) -> None:
        shapes = [replace(each, formula=_allowing_empty(each.formula)) for each in outline.shapes]
        self.outline = replace(outline, shapes=tuple(shapes))
        self.bounds = bounds
        self.firm = outline.confidences == 1  # and not in a lasting conflict
        self.lasting = 0
        self.capacities = find_capacities(self.outline)

    def has_room(self, k: int) -> bool:
        if not all(capacity.packs_into(k) for capacity in self.capacities):
            # Only a solver's labels can show that a packing exists where the greedy one fails.
            is_small = np.diff(self.outline.offsets).max() <= _WIDEST_SOLVED
            return bool(is_small) and self._find(k).status == "consistent"
        while self.lasting < _MOST_LASTING:
            found = self._find(k)
            if found.status == "consistent":
                return True
            if found.status == "unknown":
                # Among thousands of pairs a solver proves nothing soon, but a clique does.
                firm = replace(self.outline, n_clusters=k).take(np.flatnonzero(self.firm))
                return k >= _clique_size(firm)
            if self._can_hold_with_more(found.statements, k):
                return False
            self._set_aside(found.statements)
        return True

    def _find(self, k: int) -> Conflict:
        circuits = replace(self.outline, n_clusters=k)
        found = conflict_among(circuits, self.firm, None)
        if found.status == "unknown":
            narrow = self.firm & (np.diff(circuits.offsets) <= _WIDEST_SOLVED)
            found = conflict_among(circuits, narrow, Budget(work=_CHECKING_WORK), thorough=False)
        return found

    def _can_hold_with_more(self, statements: list[int], k: int) -> bool:
        own = self.outline.take(np.array(statements))
        # A cluster for each row is all that any statements can use, beside those that they name.
        plenty = min(k + len(np.unique(own.rows)), max(2 * k, _MOST_AUTO), self.bounds.ceiling)
        everything = np.ones(len(own), np.bool_)
        budget = Budget(work=_CHECKING_WORK)
        found = conflict_among(replace(own, n_clusters=plenty), everything, budget, thorough=False)
        return found.status == "consistent"

    def _set_aside(self, statements: list[int]) -> None:
        """As `fit` will: the judgements of the files in conflict if there are any, or the rules."""
        origin_of = self.outline.origin_of
        judgements = is_judgement(self.outline)
        blamed = [statement for statement in statements if judgements[statement]]
        if blamed:
            self.firm &= ~(judgements & np.isin(origin_of, origin_of[blamed]))
        else:
            self.firm[statements] = False
        self.lasting += 1


def _clique_size(circuits: Circuits) -> int:
    """How many groups of must-linked rows are found, greedily, that are all apart in pairs."""
    network = Networks(circuits).of(np.arange(len(circuits)))
    tables = [table.variables for table in network.factors if table.formula == APART]
    if not tables:
        return 1
    edges = np.concatenate(tables)
    degrees = np.bincount(edges.ravel())
    busiest = np.sort(np.argsort(-degrees, kind="stable")[:_CLIQUE_GROUPS])
    first, second = np.searchsorted(busiest, edges[np.isin(edges, busiest).all(1)]).T
    apart = np.zeros((len(busiest), len(busiest)), np.bool_)
    apart[first, second] = True
    apart[second, first] = True
    np.fill_diagonal(apart, False)

    def grow(start: int) -> int:
        size = 1
        rivals = np.flatnonzero(apart[start])
        while len(rivals):
            best = rivals[apart[np.ix_(rivals, rivals)].sum(1).argmax()]
            rivals = rivals[apart[best, rivals]]
            size += 1
        return size

    return max(map(grow, np.argsort(-apart.sum(1), kind="stable")[:_CLIQUE_STARTS].tolist()))


def mark_chosen(evidence: Evidence, k: int) -> Evidence:
    """A k that was not tried, since the statements needed it, gets a record with no scores."""
    records = list(evidence)
    if all(record["k"] != k for record in records):
        records.append({**dict.fromkeys(records[0] if records else ()), "k": k})
    return [{**record, "chosen": bool(record["k"] == k)} for record in records]
