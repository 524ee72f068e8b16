"""From the earlier labels to the edited ones, with a reason for each row that changes."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from dclk.estimators import enforcement
from dclk.estimators.outliers import is_sum, placed_rows
from dclk.estimators.refitting.changes import blame_statements
from dclk.estimators.refitting.demands import Demands
from dclk.estimators.refitting.edit_statements import EditStatements, Pin
from dclk.estimators.refitting.following import find_followers
from dclk.estimators.refitting.lineage import Lineage
from dclk.estimators.refitting.regrouping import regroup
from dclk.estimators.refitting.row_checks import RowChecks
from dclk.estimators.refitting.terrain import Terrain
from dclk.training.starts.warm_start import Start
from dclk_compiler.solving.problem import Flags, Floats, Ints
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.truth import OUTLIER
from dclk_runtime.errors import DclkError, counted

_STAYING = 2.0  # the least that it costs a row to leave its cluster, in units of log-probability
_LEAST_STAYING = 0.1
_FORBIDDEN = 1e4
_FEWEST_NEWS = 5  # statements against the earlier labels, that are worth a fresh fit
_SHOWN = 5

FreshFit = Callable[[Ints, Circuits], Ints]  # from a start, under these statements


@dataclass(frozen=True, eq=False)
class Relabelled:
    labels: Ints
    reasons: dict[int, str]  # for the rows that changed
    warning: str


@dataclass(eq=False)
class Relabelling:
    start: Start
    edits: EditStatements
    lineage: Lineage
    demands: Demands
    terrain: Terrain
    ids: list[str] | None
    enforces: bool  # whether a hard rule that the start violates is now to hold
    sets_outliers_aside: bool
    fresh_fit: FreshFit | None
    reasons: dict[int, str] = field(default_factory=dict)

    def run(self) -> Relabelled:
        start = self.start
        merged = self.lineage.renumber(start.labels)
        if self.ids is None and start.model is None:  # a model has checked the rows
            self._require_same_rows(merged)
        allowed = self.edits.allowed(len(merged))
        placed = self._place_new_rows(self._split(merged), allowed)
        pinned = self._pin(placed, allowed)
        if self.lineage.absorbed:
            pairs = ", ".join(f"{a} into {b}" for a, b in self.lineage.absorbed.items())
            self.demands.refuse_merge(start, merged, pinned, f"{self.edits.file} merges {pairs}")
        labels, kept, warning = self._enforce(self._regroup(merged, pinned, allowed), allowed)
        labels = self._follow(placed, labels, allowed, kept)

        has_changed = (labels != merged) | (start.labels != OUTLIER) & (merged == OUTLIER)
        reasons = {row: self.reasons[row] for row in np.flatnonzero(has_changed).tolist()}
        absorbed = np.flatnonzero(self.lineage.is_absorbed(start.labels) & ~has_changed)
        return Relabelled(labels, reasons | dict.fromkeys(absorbed.tolist(), "merged"), warning)

    @cached_property
    def _overruled(self) -> Flags:
        return self.demands.overruled_by(self.start)

    @cached_property
    def _reheard(self) -> Flags:
        """If the start violates more rules than its model did, some are new. Which, is unknown."""
        return self._overruled & bool(self._overruled.sum() > self.edits.n_overruled)

    @cached_property
    def _chosen(self) -> Flags:
        """What the model overruled stays so, or a refit with no edits would change rows."""
        return ~self._overruled | np.where(self.demands.is_hard, self.enforces, self._reheard)

    def _require_same_rows(self, labels: Ints) -> None:
        """Labels alone cannot show that the rows were sorted, but by how ill they then fit."""
        is_free = labels != OUTLIER
        is_free[self.edits.moved_rows] = False
        if rules := self.demands.rules:
            is_free[placed_rows(rules)] = False
        has_rules = bool(rules or self.edits.n_earlier_rules or self.edits.answers)
        if not self.terrain.suits(labels, np.flatnonzero(is_free), has_rules=has_rules):
            raise DclkError(
                f"the earlier labels do not suit these rows, so the row numbers in "
                f"{self.edits.file} may mean other rows now\nhelp: give the rows in the order "
                "of the earlier fit, with any new ones last, and its columns and settings; or "
                "start from its model"
            )

    def _note(self, rows: Ints, reason: str) -> None:
        self.reasons |= dict.fromkeys(rows.tolist(), reason)

    def _split(self, merged: Ints) -> Ints:
        labels = merged.copy()
        for cluster, parts in self.lineage.splits.items():
            members = np.flatnonzero(self.start.labels == cluster)
            seeds = np.full(len(labels), -1)
            for tie in self.edits.ties:
                if len(tie.clusters) == 1 and tie.clusters[0] in parts:
                    seeds[tie.rows] = parts.index(tie.clusters[0])
            found = self.terrain.divide(members, seeds[members], len(parts))
            labels[members] = np.array(parts)[found]
            self._note(members, "split")
        return labels

    def _place_new_rows(self, labels: Ints, allowed: Flags) -> Ints:
        """And outliers that a hard statement now names."""
        if not (unplaced := labels == OUTLIER).any():
            return labels
        costs = self._costs(labels, allowed)
        placed = np.where(unplaced, costs.argmin(1), labels)
        self._note(np.flatnonzero(unplaced), "no longer an outlier")
        if not self.sets_outliers_aside:
            return placed
        is_outlier = unplaced & (self.start.known | self.terrain.outliers(placed))
        is_outlier[placed_rows(self.demands.circuits)] = False
        return np.where(is_outlier, OUTLIER, placed)

    def _pin(self, labels: Ints, allowed: Flags) -> Ints:
        """With each row where the edits allow it. Of several reasons, the last stands."""
        edits = self.edits
        is_misplaced = ~allowed[np.arange(len(labels)), labels] & (labels != OUTLIER)
        was_unplaced = self.lineage.renumber(self.start.labels) == OUTLIER
        is_whole = ~np.isin(self.start.labels, list(self.lineage.splits))
        for fence in edits.fences:
            self._note_pin("kept out", fence, is_misplaced & (labels == fence.clusters[0]))
        for tie in edits.ties:
            self._note_pin("tied", tie, is_misplaced & is_whole)
        for lock in edits.locks:
            self._note_pin("locked", lock, is_misplaced)
        is_moved = is_misplaced | was_unplaced
        for move in edits.moves:
            self._note_pin("moved", move, is_moved)

        has_choice = (allowed[is_misplaced].sum(1) > 1).any()
        best = self._costs(labels, allowed).argmin(1) if has_choice else allowed.argmax(1)
        return np.where(is_misplaced, best, labels)

    def _note_pin(self, verb: str, pin: Pin, is_changed: Flags) -> None:
        self._note(pin.rows[is_changed[pin.rows]], f"{verb} by {self.edits.place(pin)}")

    def _regroup(self, merged: Ints, pinned: Ints, allowed: Flags) -> Ints:
        """Several answers or rules against the start show more than that their rows are wrong."""
        if self.fresh_fit is None:
            return pinned
        circuits = self.demands.circuits
        is_news = self._reheard & self._chosen & ~is_sum(circuits)
        roles = np.full(len(circuits), "", object)
        roles[self.demands.is_edit] = list(self.edits.circuits.names)
        is_news |= roles == "answer"
        is_news &= ~circuits.satisfied(merged) & ~circuits.satisfied(pinned)
        if is_news.sum() < _FEWEST_NEWS:
            return pinned
        self.demands.refuse_conflict(self._chosen)
        # These are wide, and so slow to train on. `is_free` keeps them.
        taught = self._chosen & (roles != "lock") & (roles != "split")
        fresh = self.fresh_fit(pinned, circuits.take(np.flatnonzero(taught)))
        lineage = self.lineage
        reshaped = [*lineage.absorbed, *lineage.absorbed.values(), *lineage.splits]
        is_free = allowed[np.arange(len(fresh)), fresh] & ~np.isin(self.start.labels, reshaped)
        news = circuits.take(np.flatnonzero(is_news))
        labels = regroup(pinned, fresh, news, is_free)
        self._note(np.flatnonzero(labels != pinned), "regrouped by new answers or rules")
        mended = news.take(np.flatnonzero(news.satisfied(labels)))
        self.reasons |= blame_statements(mended, pinned, labels)
        return labels

    def _enforce(self, wanted: Ints, allowed: Flags) -> tuple[Ints, Circuits, str]:
        """The nearest labels under the statements, the statements that they keep, and a warning."""
        demands = self.demands
        chosen = self._chosen
        if demands.circuits.satisfied(wanted)[chosen].all():
            return wanted, demands.circuits.take(np.flatnonzero(chosen)), ""

        demands.refuse_conflict(chosen)
        labels = self._decode(chosen, wanted, allowed)
        warning = ""
        hopeless = chosen & self._overruled & demands.is_hard
        if demands.unmet(chosen, labels).any() and hopeless.any():
            chosen = chosen & ~hopeless
            labels = self._decode(chosen, wanted, allowed)
            warning = (
                f"as before the edits, the labels violate "
                f"{counted(int(hopeless.sum()), 'hard statement')}:"
                f"\n{demands.circuits.describe(np.flatnonzero(hopeless).tolist(), _SHOWN)}"
            )
        demands.require(chosen, labels)
        kept = demands.circuits.take(np.flatnonzero(chosen & demands.circuits.satisfied(labels)))
        self._note(np.flatnonzero(labels != wanted), "to keep the rules")
        self.reasons |= blame_statements(kept, wanted, labels, are_the_cause=True)
        return labels, kept, warning

    def _decode(self, chosen: Flags, wanted: Ints, allowed: Flags) -> Ints:
        costs = self._costs(wanted, allowed)
        circuits = self.demands.circuits
        # The data alone weighs against a soft statement that is new.
        is_heard = self._reheard & ~self.demands.is_hard & ~is_sum(circuits)
        staying = np.full(len(wanted), _STAYING)
        staying[circuits.rows[np.repeat(is_heard, np.diff(circuits.offsets))]] = _LEAST_STAYING
        old = np.flatnonzero(self.start.known & (wanted != OUTLIER))
        costs[old, wanted[old]] = costs[old].min(1) - staying[old]
        suspects = self.demands.suspects(chosen)
        found, _ = enforcement.search_labels(suspects, costs, wanted == OUTLIER)
        return found.labels

    def _follow(self, before: Ints, after: Ints, allowed: Flags, kept: Circuits) -> Ints:
        """A follower breaks no statement, and displaces no other row."""
        judged = np.union1d(np.array(list(self.edits.answers), np.int64), self.edits.moved_rows)
        leaders = judged[before[judged] != after[judged]]
        followers = find_followers(self.terrain, before, after, leaders)
        rows = np.array([r for r, lead in followers.items() if allowed[r, after[lead]]], np.int64)
        labels = after.copy()
        labels[rows] = after[[followers[row] for row in rows]]
        if not kept.satisfied(labels).all():
            labels = after.copy()
            checks = RowChecks(kept, rows)
            for row in rows.tolist():
                if next(checks.broken(labels, row, after[followers[row]]), None) is None:
                    labels[row] = after[followers[row]]
        for row in np.flatnonzero(labels != after).tolist():
            leader = followers[row]
            self.reasons[row] = f"follows {self.ids[leader] if self.ids else f'row {leader}'}"
        return labels

    def _costs(self, labels: Ints, allowed: Flags) -> Floats:
        return self.terrain.costs(labels) + _FORBIDDEN * ~allowed
