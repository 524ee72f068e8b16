"""What an estimator does with hard statements: before training, and when it chooses labels."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from dclk.estimators.outliers import Flags, Floats, decode_without
from dclk.training.narrow_classes import as_judgements, narrow_classes, partial_labels
from dclk.training.run import Run
from dclk_compiler.joint import with_joint
from dclk_compiler.solving.budget import Budget
from dclk_compiler.solving.conflicts import conflict_among, glance
from dclk_compiler.solving.decoding import Decoding
from dclk_compiler.solving.fitted_labels import fitted_labels
from dclk_compiler.solving.judgements import Suspects, find_suspects, is_judgement
from dclk_compiler.solving.trust import estimate_trust
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.truth import OUTLIER

# Counts of work and not a clock, so that a seed repeats. A unit takes a few seconds.
_CHECKING_WORK = 0.5  # for a conflict among the judgements, before training
_IMPROVING_WORK = 0.5  # for more probable labels
_SATISFYING_WORK = 20.0  # for any labels that violate nothing, while there are none
# Of suspects in training, when there is no model yet by which to estimate their share.
_TRAINING_CONFIDENCE = 0.9
_CONFLICT_SHOWN = 5


def find_conflicts(circuits: Circuits | None) -> tuple[Suspects | None, str]:
    """The judgements in conflict, which are None without statements, and a warning or nothing.

    The warning is of a conflict among rules, which may be worth ending a long fit for.
    """
    if not circuits:
        return None, ""
    suspects = find_suspects(circuits, Budget(work=_CHECKING_WORK))
    conflict = "" if suspects else glance(circuits)
    if (suspects or conflict) and (doubted := _doubt_labels(suspects)):
        return doubted, ""
    return suspects, conflict


def _doubt_labels(suspects: Suspects) -> Suspects | None:
    """If partial labels are in a conflict, they become judgements, so that a row can give way."""
    circuits = suspects.circuits
    if not (labels := partial_labels(circuits)).any():
        return None
    hard = circuits.confidences == 1
    searches = (conflict_among(circuits, each, None) for each in (hard, hard & ~suspects.flags))
    if (found := next((each for each in searches if labels[each.statements].any()), None)) is None:
        return None
    blamed = labels | suspects.flags
    blamed[found.statements] |= is_judgement(circuits)[found.statements]
    narrow = as_judgements(circuits, labels)
    flags = np.isin(narrow.origin_of, circuits.origin_of[blamed]) & is_judgement(narrow)
    return Suspects(narrow, flags & (narrow.confidences == 1), found.report(_CONFLICT_SHOWN))


def restate(decoding: Decoding, circuits: Circuits) -> Decoding:
    """About these statements, where the decoder had their partial labels as judgements."""
    violated = ~circuits.satisfied(decoding.labels)
    judgements = (circuits.confidences == 1) & is_judgement(circuits) | partial_labels(circuits)
    return replace(
        decoding,
        violated=np.flatnonzero(violated).tolist(),
        overruled=np.flatnonzero(violated & judgements).tolist(),
    )


def soften(suspects: Suspects | None) -> Circuits | None:
    """The statements to train on. A wrong one that is hard would pull on its rows without bound.

    Classes become the narrow statements that train best.
    """
    if suspects is None:
        return None
    circuits = suspects.circuits
    if not suspects:
        return narrow_classes(circuits)
    confidences = np.where(suspects.flags, _TRAINING_CONFIDENCE, circuits.confidences)
    softened = replace(circuits, confidences=confidences, joint=None)
    return narrow_classes(softened if circuits.joint is None else with_joint(softened))


def decode(
    suspects: Suspects | None, logits: Tensor, outliers: Flags, run: Run, *, enforce: bool
) -> tuple[Decoding | None, str]:
    """The enforced labels, if any are wanted, and a warning that may be empty."""
    if suspects is None:
        return None, ""
    if not enforce:
        return None, _explain_unenforced(suspects, logits)

    def search() -> tuple[dict[str, Any], str]:
        decoding, trouble = search_labels(suspects, -logits.numpy(), outliers)
        return vars(decoding), trouble

    fields, trouble = run.kept("enforcing", lambda: run.team.decided(search))
    return Decoding(**fields), trouble


def search_labels(suspects: Suspects, costs: Floats, outliers: Flags) -> tuple[Decoding, str]:
    """The cheapest labels for the fitted rows, and a warning that may be empty."""
    return decode_without(outliers, suspects, costs, partial(_search, fills_all=True))


def decode_new_rows(
    circuits: Circuits | None, logits: Tensor, outliers: Flags
) -> tuple[NDArray[np.int64], str]:
    """The labels that a fit would enforce on these logits, and a warning that may be empty."""
    suspects, conflict = find_conflicts(circuits)
    if suspects is None:
        return np.where(outliers, OUTLIER, logits.argmax(1).numpy()), ""
    decoding, trouble = decode_without(outliers, suspects, -logits.numpy(), _search)
    troubles = [conflict, trouble if decoding.overruled or not conflict else ""]
    return decoding.labels, "\n".join(filter(None, troubles))


def _search(suspects: Suspects, costs: Floats, *, fills_all: bool = False) -> tuple[Decoding, str]:
    budget = Budget(work=_IMPROVING_WORK, reserve=Budget(work=_SATISFYING_WORK))
    return fitted_labels(suspects, costs, budget, fills_all=fills_all)


def _explain_unenforced(suspects: Suspects, logits: Tensor) -> str:
    """The warning about suspects where the labels are the model's own. It may be empty."""
    if not suspects:
        return ""
    costs = -logits.numpy()
    trust = estimate_trust(suspects.circuits, suspects.flags, costs)
    return suspects.explain(~suspects.circuits.satisfied(costs.argmin(1)), trust.wrong_share)
