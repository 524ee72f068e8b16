"""Finds the judgements that cannot be taken as certain.

A *judgement* is a statement on a pair or a triplet. Any other is a *rule*. Where hard judgements
are in conflict some are wrong, and most wrong ones are in no conflict. So all those that came from
the same file or arrays are *suspects*.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from dclk_compiler.solving.budget import Budget
from dclk_compiler.solving.conflicts import conflict_among
from dclk_compiler.solving.network import Networks
from dclk_compiler.solving.problem import Flags, Ints
from dclk_compiler.solving.unsatisfiable_cores import Undecided, core
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.kinds import kind_of
from dclk_runtime.errors import counted

_JUDGEMENTS = (("must-link", 2), ("cannot-link", 2), ("triplet", 3))  # with their numbers of rows
_CONFLICT_SHOWN = 5
_OVERRULED_SHOWN = 10
_FILES_SHOWN = 5


@dataclass(frozen=True, eq=False)
class Suspects:
    circuits: Circuits
    flags: Flags  # for each statement
    cause: str = ""  # in words

    def __bool__(self) -> bool:
        return bool(self.flags.any())

    def with_their_opponents(self, labels: Ints, budget: Budget) -> Suspects:
        """With the other files that are not found to agree with what these labels bear out.

        A conflict with a file that contradicts itself says nothing, until a model has said which
        part of that file to believe.
        """
        circuits = self.circuits
        flags = self.flags.copy()
        judgements = (circuits.confidences == 1) & is_judgement(circuits)
        if not self or not (judgements & ~flags).any():
            return self
        believed = judgements & circuits.satisfied(labels)
        for origin in np.unique(circuits.origin_of[judgements & ~flags & ~believed]):
            own = judgements & (circuits.origin_of == origin)
            if not _can_hold(circuits, believed | own, budget):
                flags |= own
        return replace(self, flags=flags)

    def extended(self, failed: Flags, proven: bool, budget: Budget) -> Suspects | None:
        """With more of them, since no labels were found for the `failed` statements.

        None if no judgement is to blame. `proven` says whether such labels cannot exist.
        """
        circuits = self.circuits
        hard = failed & (circuits.confidences == 1) & ~self.flags
        judgements = hard & is_judgement(circuits)
        if not judgements.any():
            return None
        if (found := _search(self, hard, budget)) is not self:
            return found
        if _conflict(circuits, hard & ~judgements, budget):
            return None
        flags = self.flags | _with_their_origins(circuits, judgements)
        return Suspects(circuits, flags, self.cause or cause_of_failure(proven))

    def explain(self, violated: Flags, wrong_share: float) -> str:
        """A warning that names those that the labels overrule. It is empty without suspects."""
        if not self:
            return ""
        circuits = self.circuits
        overruled = np.flatnonzero(self.flags & violated).tolist()
        lines = [
            self.cause,
            f"so {counted(int(self.flags.sum()), 'judgement')} {self._sources()}were treated as "
            f"soft, with an estimated {100 * wrong_share:.2g}% wrong",
        ]
        if overruled:
            lines.append(f"the labels overrule {len(overruled):,} of them:")
            lines.append(circuits.describe(overruled, _OVERRULED_SHOWN))
        lines.append(
            "help: all are enforced once they can all hold; "
            "`dclk.find_conflict` or `dclkc check` finds those that cannot"
        )
        return "\n".join(lines)

    def _sources(self) -> str:
        circuits = self.circuits
        firsts = np.unique(circuits.origin_of[self.flags], return_index=True)[1]
        files = [circuits.statement(index).file for index in np.flatnonzero(self.flags)[firsts]]
        if len(files) > _FILES_SHOWN:
            return f"of {len(files):,} files or arrays "
        return f"of {' and '.join(files)} " if all(files) else ""


def find_suspects(circuits: Circuits, budget: Budget | None = None) -> Suspects:
    """Those of the conflicts that are cheap to find.

    With a budget, a solver then looks among the other judgements. It is not given the rules, since
    a wide one can cost as much as decoding does.
    """
    hard = circuits.confidences == 1
    suspects = _search(Suspects(circuits, np.zeros(len(circuits), np.bool_)), hard, None)
    return _search(suspects, hard & is_judgement(circuits), budget) if budget else suspects


def cause_of_failure(proven: bool) -> str:
    """Why some labels violate hard statements, where no conflict can be shown."""
    if proven:
        return "the hard statements contradict each other"
    return "no labels that satisfy all the hard statements were found within the limit"


def is_judgement(circuits: Circuits) -> Flags:
    """For each statement, whether it is a must-link or cannot-link of two rows, or a triplet."""
    shapes = [(kind_of(shape.formula), shape.n_slots) in _JUDGEMENTS for shape in circuits.shapes]
    return np.array(shapes, np.bool_)[circuits.shape_of]


def _search(suspects: Suspects, hard: Flags, budget: Budget | None) -> Suspects:
    """With those added that are in conflict among these hard statements."""
    circuits = suspects.circuits
    hard = hard & ~suspects.flags
    judgements = hard & is_judgement(circuits)
    origins = np.unique(circuits.origin_of[judgements])
    if not len(origins) or (len(origins) > 1 and not _conflict(circuits, hard, budget)):
        return suspects
    rules = hard & ~judgements
    if _conflict(circuits, rules, budget):  # that says nothing against any judgement
        rules[:] = False

    # Each origin alone comes first: one that contradicts itself casts no doubt on the others.
    tried = [judgements & (circuits.origin_of == origin) for origin in origins]
    for chosen in [*tried, judgements] if len(origins) > 1 else tried:
        while (left := chosen & ~suspects.flags).any():
            conflict = conflict_among(circuits, rules | left, budget, thorough=False)
            blamed = left & np.isin(np.arange(len(circuits)), conflict.statements)
            if not blamed.any():
                break
            flags = suspects.flags | _with_their_origins(circuits, blamed)
            cause = suspects.cause or conflict.report(_CONFLICT_SHOWN)
            suspects = replace(suspects, flags=flags, cause=cause)
    return suspects


def _conflict(circuits: Circuits, chosen: Flags, budget: Budget | None) -> bool:
    """Whether these statements are proven not to hold together."""
    return _can_hold(circuits, chosen, budget) is False


def _can_hold(circuits: Circuits, chosen: Flags, budget: Budget | None) -> bool | None:
    """None if that is not settled within a part of the budget."""
    network = Networks(circuits).of(np.flatnonzero(chosen))
    try:
        return core(network, budget and budget.share(1 / 3)) is None
    except Undecided:
        return None


def _with_their_origins(circuits: Circuits, chosen: Flags) -> Flags:
    """All the hard judgements of the files or arrays that these statements came from."""
    same_origin = np.isin(circuits.origin_of, np.unique(circuits.origin_of[chosen]))
    hard: Flags = circuits.confidences == 1
    return same_origin & hard & is_judgement(circuits)
