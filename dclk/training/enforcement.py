"""What a fit does with hard statements: before training, and when it chooses the labels."""

from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor

from dclk.training.run import Run
from dclk_compiler.joint import with_joint
from dclk_compiler.solving.budget import Budget
from dclk_compiler.solving.decoding import Decoding, best_labels
from dclk_compiler.solving.judgements import Suspects, find_suspects
from dclk_compiler.solving.trust import estimate_trust
from dclk_runtime.circuits import Circuits

# Counts of work and not a clock, so that a seed repeats. A unit takes a few seconds.
_CHECKING_WORK = 0.5  # for a conflict among the judgements, before training
_IMPROVING_WORK = 0.5  # for more probable labels
_SATISFYING_WORK = 20.0  # for any labels that violate nothing, while there are none
# Of suspects in training, when there is no model yet by which to estimate their share.
_TRAINING_CONFIDENCE = 0.9


def suspects_before_training(circuits: Circuits) -> Suspects:
    return find_suspects(circuits, Budget(work=_CHECKING_WORK))


def soften(suspects: Suspects) -> Circuits:
    """The statements to train on. A wrong one that is hard would pull on its rows without bound."""
    circuits = suspects.circuits
    if not suspects:
        return circuits
    confidences = np.where(suspects.flags, _TRAINING_CONFIDENCE, circuits.confidences)
    softened = replace(circuits, confidences=confidences, joint=None)
    return softened if circuits.joint is None else with_joint(softened)


def enforce(suspects: Suspects, logits: Tensor, run: Run) -> tuple[Decoding, str]:
    """The text is a warning, or empty if all hard statements hold."""

    def search() -> tuple[dict[str, Any], str]:
        budget = Budget(work=_IMPROVING_WORK, reserve=Budget(work=_SATISFYING_WORK))
        decoding, trouble = best_labels(suspects.circuits, -logits.numpy(), budget, suspects)
        return vars(decoding), trouble

    fields, trouble = run.kept("enforcing", lambda: run.team.decided(search))
    return Decoding(**fields), trouble


def explain_unenforced(suspects: Suspects, logits: Tensor) -> str:
    """The warning about suspects where the labels are the model's own. It may be empty."""
    if not suspects:
        return ""
    costs = -logits.numpy()
    trust = estimate_trust(suspects.circuits, suspects.flags, costs)
    return suspects.explain(~suspects.circuits.satisfied(costs.argmin(1)), trust.wrong_share)
