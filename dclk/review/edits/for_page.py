"""What templates/edits.js needs of a model, beside its labels, ids and names."""

from dataclasses import asdict
from pathlib import Path
from typing import cast

import numpy as np

from dclk.core.fitted_model import FittedModel
from dclk.estimators.base import Estimator
from dclk.estimators.constraints import Source
from dclk.review.edits.ground import Ground
from dclk.review.edits.writing import heading
from dclk_runtime.circuits.formula import clusters_named
from dclk_runtime.circuits.statement_table import MAX_CLUSTERS


def page_state(model: FittedModel) -> dict[str, object]:
    """Ready for JSON. It holds no cell of the data."""
    ground = Ground(cast(Estimator, model))
    households = ground.households
    files = [Path(file).name for file, _ in model.circuits_.origins] if model.circuits_ else []
    return {
        "file": ground.next_file,
        "heading": heading(ground),
        "mostClusters": MAX_CLUSTERS,
        "typical": ground.typical,
        "parts": [ground.parts(cluster) for cluster in range(model.n_clusters_)],
        "households": None if households is None else households.tolist(),
        "carried": asdict(ground.carried),
        "ruleNames": list(ground.rule_names.items()),
        "ruled": _named_by_rules(ground.model),
        "compiled": next((file for file in files if file.endswith(".dclkc")), None),
    }


def _named_by_rules(model: Estimator) -> list[tuple[int, str]]:
    """The clusters that must keep their numbers, each with the place of a rule that names it."""
    if not (circuits := model.circuits_) or model._rules is None:
        return []
    sources = (part for part in model._rules.parts if isinstance(part, Source))
    loose = {"labels", *(part.file for part in sources if part.is_import)}
    if model._rules.edits:
        loose.add(model._rules.edits.file)
    is_rule = np.array([True, *(file not in loose for file, _ in circuits.origins)])
    rules = np.flatnonzero(is_rule[circuits.origin_of])
    places: dict[int, str] = {}
    for shape, first in zip(*np.unique(circuits.shape_of[rules], return_index=True), strict=True):
        for own in clusters_named(circuits.shapes[shape].formula):
            rule = circuits.statement(rules[first])
            place = f"line {rule.line} of {Path(rule.file).name or 'the rules'}"
            places = dict.fromkeys(own, place) | places
    return list(places.items())
