"""What `dclkc fit` says about a finished fit."""

from dataclasses import asdict
from typing import Any

import dclk
from dclk_runtime.errors import counted


def summary_lines(model: Any, data: Any, spent: float) -> list[str]:
    lines = [f"clustering: {spent:.1f} s"]
    if stages := getattr(model, "seconds_", None):
        clustering, expert = stages["clustering"], stages["expert_loss"]
        lines = [
            f"pretraining: {stages['pretraining']:.1f} s",
            f"clustering: {clustering:.1f} s for {counted(model.n_iter_, 'epoch')}",
        ]
        if model.circuits_:
            lines.append(f"expert loss: {expert:.2f} s, {expert / clustering:.2%} of clustering")
    if model.circuits_ and model.circuits_.joint is not None:
        lines.append(f"joint: {model.circuits_.joint}")
    if (decoding := model.decoding_) is not None:
        quality = "the most probable" if decoding.optimal else "the best found"
        lines.append(f"enforced: the labels are {quality} under the statements")
    if model.circuits_:
        violated = dclk.metrics.violations(model.circuits_, model.labels_)
        lines.append(f"violated: {violated:,} of {counted(len(model.circuits_), 'statement')}")
    return lines


def summary_facts(model: Any, data: Any, spent: float) -> dict[str, Any]:
    import numpy as np

    from dclk.report.kinds import satisfaction

    circuits, decoding = model.circuits_, model.decoding_
    held = circuits.satisfied(model.labels_) if circuits else np.ones(0, bool)
    return {
        "estimator": type(model).__name__,
        "seconds": spent,
        "statements": len(held),
        "violated": int((~held).sum()),
        "kinds": [asdict(kind) for kind in satisfaction(circuits, held)] if circuits else [],
        "enforced": decoding is not None,
        "optimal": None if decoding is None else bool(decoding.optimal),
    }
