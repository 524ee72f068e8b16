"""Writes a fitted estimator."""

import numpy as np

from dclk.core.sections import Tree, flattened, narrow, strings_tree
from dclk.estimators.base import Estimator
from dclk.model_file.changes_section import changes_tree
from dclk.model_file.estimator_sections import KINDS
from dclk.model_file.format_version import KIND, VERSION
from dclk.model_file.layout_section import layout_tree
from dclk.model_file.parameters import parameters_tree
from dclk.model_file.plain_values import records_tree
from dclk.model_file.rules_section import rules_tree
from dclk_compiler.solving.decoding import Decoding
from dclk_runtime import container
from dclk_runtime.circuits import packing
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.errors import DclkError
from dclk_runtime.files import PathLike


def save_model(model: Estimator, path: PathLike) -> None:
    method = next((name for name, kind in KINDS.items() if type(model) is kind.estimator), None)
    if method is None:
        raise DclkError(
            f"cannot save a {type(model).__name__}: a model file holds no code, so it opens only "
            "as one of dclk's own estimators\nhelp: a subclass can be pickled"
        )
    names = getattr(model, "feature_names_in_", None)
    tree = {
        "method": method,
        "k": int(model.n_clusters_),
        "features": int(model.n_features_in_),
        "feature names": None if names is None else strings_tree(list(names)),
        **layout_tree(model.layout_),
        "labels": narrow(model.labels_),
        "probabilities": model.probabilities_,
        "ids": None if model.ids_ is None else strings_tree(model.ids_),
        "names": strings_tree(model._given_names) if any(model._given_names) else None,
        "history": records_tree(model.history_),
        "k evidence": None if model.k_evidence_ is None else records_tree(model.k_evidence_),
        "outlier scores": model.outlier_scores_,
        "circuits": None if model.circuits_ is None else _circuits_tree(model.circuits_),
        "decoding": model.decoding_ and _decoding_tree(model.decoding_),
        "rules": model._rules and rules_tree(model._rules, model.circuits_, _circuits_tree),
        "changes": None if model.changes_ is None else changes_tree(model.changes_),
        "parameters": parameters_tree(model),
        "fitted": KINDS[method].tree(model),
    }
    container.write(path, KIND, VERSION, *flattened(tree))


def _circuits_tree(circuits: Circuits) -> Tree:
    header, tensors = packing.pack(circuits)
    origins = [[name, int(first)] for name, first in circuits.origins]
    return {**header, **tensors, "version": packing.VERSION, "origins": origins}


def _decoding_tree(decoding: Decoding) -> Tree:
    return {
        "labels": narrow(decoding.labels),
        "optimal": bool(decoding.optimal),
        "violated": np.array(decoding.violated, np.int32),
        "overruled": np.array(decoding.overruled, np.int32),
        "wrong share": float(decoding.wrong_share),
    }
