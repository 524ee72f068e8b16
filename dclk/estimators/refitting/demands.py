"""Which statements a refit keeps. Edits are hard: it refuses them rather than overrule one."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from dclk.estimators import enforcement
from dclk.estimators.outliers import is_sum
from dclk.training.starts.warm_start import Start
from dclk_compiler.solving.budget import Budget
from dclk_compiler.solving.conflicts import conflict_among
from dclk_compiler.solving.judgements import Suspects
from dclk_compiler.solving.problem import Flags, Ints
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.formula import clusters_named
from dclk_runtime.errors import DclkError

_DOUBTED_CONFIDENCE = 0.9  # of judgements that were in conflict before any edit
_EXPLAINING_WORK = 2.0
_SHOWN = 10
_ADVICE = "help: undo one of the edits, or loosen the rule; nothing has been changed"


@dataclass(frozen=True, eq=False)
class Demands:
    circuits: Circuits  # in which the doubted judgements are soft
    is_edit: Flags

    @classmethod
    def of(cls, circuits: Circuits) -> Self:
        """The edits come last."""
        if not _are_edits(circuits).all():
            rules = np.where(_are_edits(circuits), _DOUBTED_CONFIDENCE, circuits.confidences)
            suspects, _ = enforcement.find_conflicts(replace(circuits, confidences=rules))
            assert suspects is not None
            circuits = suspects.circuits
            confidences = np.where(suspects.flags, _DOUBTED_CONFIDENCE, circuits.confidences)
            confidences[_are_edits(circuits)] = 1
            circuits = replace(circuits, confidences=confidences, joint=None)
        return cls(circuits, _are_edits(circuits))

    @property
    def is_hard(self) -> Flags:
        return np.asarray(self.circuits.confidences == 1)

    @property
    def rules(self) -> Circuits | None:
        return self.circuits.take(np.flatnonzero(~self.is_edit)) or None

    def overruled_by(self, start: Start) -> Flags:
        """The rules that the earlier labels violate. None that names a new row is among them."""
        circuits = self.circuits
        if self.is_edit.all():
            return ~self.is_edit
        formulas = (shape.formula for shape in circuits.shapes)
        named = [j + 1 for formula in formulas for own in clusters_named(formula) for j in own]
        held = replace(circuits, n_clusters=max([start.k, *named])).satisfied(start.labels)
        is_old = np.logical_and.reduceat(start.known[circuits.rows], circuits.offsets[:-1])
        return np.asarray(~held & is_old & ~self.is_edit)

    def refuse_merge(self, start: Start, merged: Ints, edited: Ints, what: str) -> None:
        """If the merge itself breaks a statement. A sum is kept by letting some rows go."""
        circuits = self.circuits
        earlier = replace(circuits, n_clusters=max(start.k, circuits.n_clusters))
        broken = self.is_hard & ~is_sum(circuits) & earlier.satisfied(start.labels)
        broken &= ~circuits.satisfied(merged) & ~circuits.satisfied(edited)
        if broken.any():
            raise DclkError(
                f"{what}, which contradicts:"
                f"\n{circuits.describe(np.flatnonzero(broken).tolist(), _SHOWN)}"
                "\nhelp: undo the merge, or move the rows that must be apart to another cluster"
            )

    def suspects(self, chosen: Flags) -> Suspects:
        """These statements, for the decoder."""
        circuits = self.circuits.take(np.flatnonzero(chosen))
        return Suspects(circuits, np.zeros(len(circuits), np.bool_))

    def unmet(self, chosen: Flags, labels: Ints) -> Flags:
        return chosen & self.is_hard & ~self.circuits.satisfied(labels)

    def require(self, chosen: Flags, labels: Ints) -> None:
        """That these statements hold, if they are hard, under the best labels that were found."""
        if not (unmet := self.unmet(chosen, labels)).any():
            return
        self.refuse_conflict(chosen, Budget(work=_EXPLAINING_WORK))
        edits = self.circuits.describe(np.flatnonzero(self.is_edit & ~unmet).tolist(), _SHOWN)
        raise DclkError(
            "no labels were found that keep both the edits and these statements:"
            f"\n{self.circuits.describe(np.flatnonzero(unmet).tolist(), _SHOWN)}"
            f"\nthe edits are:\n{edits}\n{_ADVICE}"
        )

    def require_edits(self, labels: Ints) -> None:
        """Whatever becomes of the rules."""
        if self.unmet(self.is_edit, labels).any():
            self.require(self.is_hard, labels)

    def refuse_conflict(self, chosen: Flags, budget: Budget | None = None) -> None:
        """Of an edit with these statements. Without a budget, only one that is cheap to find."""
        if not self.is_edit.any():
            return
        found = conflict_among(self.circuits, chosen & self.is_hard, budget)
        if (blamed := self.is_edit[found.statements]).any():
            other = "each other" if blamed.all() else "the rules"
            raise DclkError(f"the edits contradict {other}; {found.report(_SHOWN)}\n{_ADVICE}")


def _are_edits(circuits: Circuits) -> Flags:
    return np.asarray(np.arange(len(circuits)) >= circuits.origins[-1][1])
