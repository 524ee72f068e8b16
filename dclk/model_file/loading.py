"""Opens a model file."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from dclk.core.sections import Section
from dclk.estimators.base import Estimator
from dclk.model_file.changes_section import read_changes
from dclk.model_file.estimator_sections import KINDS, Attributes, Known
from dclk.model_file.format_version import KIND, VERSION
from dclk.model_file.layout_section import read_layout
from dclk.model_file.parameters import read_parameters
from dclk.model_file.plain_values import read_records
from dclk.model_file.rules_section import read_rules
from dclk_compiler.solving.decoding import Decoding
from dclk_runtime import container
from dclk_runtime.circuits import packing, unpacking
from dclk_runtime.circuits.circuits import Circuits
from dclk_runtime.circuits.statement_table import MAX_CLUSTERS
from dclk_runtime.circuits.truth import OUTLIER
from dclk_runtime.errors import DclkError
from dclk_runtime.files import PathLike


def load_model(
    path: PathLike,
    *,
    backbone: nn.Module | None = None,
    augment: Callable[[Tensor], Tensor] | None = None,
) -> Estimator:
    """Open the fitted estimator that `save` or `dclkc fit --model` wrote, on the CPU.

    Parameters
    ----------
    path : path
        The `.dclkm` file.
    backbone : torch.nn.Module, optional
        For a `SCANLK` with your own backbone, such a module again, since the file holds no code.
        A copy of it gets the stored weights.
    augment : callable, optional
        For a `SCANLK` with your own `augment`, that function. It is needed only to train further.

    Returns
    -------
    Estimator
        The class that was saved, with its parameters and all its fitted attributes.

    Raises
    ------
    DclkError
        If the file is truncated, altered or newer than this dclk, or the backbone is another.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import dclk
    >>> from sklearn.datasets import load_iris
    >>> X = load_iris().data
    >>> model = dclk.DiscriminativeClustering(3, n_init=1, n_steps=10, random_state=0).fit(X)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     model.save(pathlib.Path(folder, "iris.dclkm"))
    ...     loaded = dclk.load_model(pathlib.Path(folder, "iris.dclkm"))
    >>> bool((loaded.predict_proba(X) == model.predict_proba(X)).all())
    True
    """
    if not isinstance(path, str | os.PathLike):
        raise DclkError(f"load_model takes a file's path, not {type(path).__name__}")
    if not isinstance(backbone, nn.Module | None):
        raise DclkError(f"backbone must be a torch.nn.Module, not {backbone!r}")
    if not (augment is None or callable(augment)):
        raise DclkError(f"augment must be a function, not {augment!r}")
    # Tensors that were made in inference mode could never be trained further.
    with container.read(path, KIND, VERSION) as (header, tensors), torch.inference_mode(False):
        root = Section(header, tensors)
        kind = KINDS[root.choice("method", *KINDS)]
        settings = root.part("parameters")
        for name, given in (("backbone", backbone), ("augment", augment)):
            if given is not None and not isinstance(settings.header.get(name), dict):
                raise DclkError(
                    f"{path} was fitted without a user's own {name}\nhelp: leave {name}= out"
                )
        fitted = _read_result(root)
        sizes = len(fitted["labels_"]), fitted["n_features_in_"], fitted["n_clusters_"]
        fitted |= kind.read(root.part("fitted"), Known(*sizes, backbone))
        fitted["_given_names"] = _read_names(root, fitted["n_clusters_"])
        parameters = read_parameters(settings, fitted, backbone, augment)
        if unknown := parameters.keys() - kind.estimator().get_params(deep=False):
            raise _newer(path, f"{kind.estimator.__name__} has no parameter {min(unknown)!r}")
        if root.has("circuits"):
            fitted["circuits_"] = _read_circuits(root.part("circuits"), sizes[0], sizes[2], path)
        if root.has("decoding"):
            fitted["decoding_"] = _read_decoding(root.part("decoding"), fitted, header["version"])
        if root.has("rules"):
            read = partial(_read_circuits, n_rows=sizes[0], k=None, path=path)
            fitted["_rules"] = read_rules(root.part("rules"), sizes[0], fitted["circuits_"], read)
        if root.has("changes"):
            fitted["changes_"] = read_changes(
                root.part("changes"), fitted["labels_"], fitted["ids_"]
            )
    model = kind.estimator(**parameters)
    for name, value in fitted.items():
        setattr(model, name, value)
    return model


def _read_result(root: Section) -> Attributes:
    """What all estimators have. The method's own section ties k and the features to tensors."""
    k = root.integer("k", 1)
    n_features = root.integer("features", 1)
    labels = _read_labels(root, k, None)
    probabilities = root.array("probabilities", np.float64, len(labels))
    root.require(0 <= probabilities.min() <= probabilities.max() <= 1, "probabilities")
    history = read_records(root, "history")
    entries = (value for record in history for value in record.values())
    root.require(all(isinstance(value, int | float | str) for value in entries), "history")
    fitted = {
        "n_clusters_": k,
        "n_features_in_": n_features,
        "labels_": labels,
        "probabilities_": probabilities,
        "ids_": root.strings("ids", len(labels)) if root.has("ids") else None,
        "history_": history,
        "layout_": read_layout(root, n_features),
        **dict.fromkeys(("circuits_", "decoding_", "k_evidence_", "outlier_scores_")),
        **dict.fromkeys(("changes_", "_rules")),
    }
    if root.has("k evidence"):
        fitted["k_evidence_"] = _read_evidence(root)
    if root.has("outlier scores"):
        scores = root.array("outlier scores", np.float64, len(labels))
        root.require(0 <= scores.min() <= scores.max() <= 1, "outlier scores")
        fitted["outlier_scores_"] = scores
    if root.has("feature names"):
        fitted["feature_names_in_"] = np.array(root.strings("feature names", n_features), object)
    return fitted


def _read_labels(part: Section, k: int, n_rows: int | None) -> NDArray[np.int64]:
    labels = part.array("labels", np.int32, n_rows)
    part.require(OUTLIER <= labels.min() <= labels.max() < k, "labels")
    return labels.astype(np.int64)


def _read_evidence(root: Section) -> list[dict[str, object]]:
    evidence = read_records(root, "k evidence")
    for record in evidence:
        root.require(type(record.get("k")) is int and "chosen" in record, "k evidence")
    return evidence


def _read_names(root: Section, k: int) -> list[str]:
    """Only once k is tied to a tensor, or a small file could claim a list that fills the memory."""
    names = root.strings("names", k) if root.has("names") else [""] * k
    given = list(filter(None, names))
    root.require(len(set(given)) == len(given), "names")
    return names


def _read_circuits(part: Section, n_rows: int, k: int | None, path: PathLike) -> Circuits:
    """Those that were given may be for another k than the edits made."""
    if (version := part.integer("version", 1)) > packing.VERSION:
        raise _newer(path, f"its circuits have format version {version}")
    part.integer("k", k or 1, k or MAX_CLUSTERS)
    circuits = unpacking.unpack(part.header, part.arrays())
    part.require(circuits.min_rows <= n_rows and circuits.n_points in (None, n_rows), "rows")
    origins = [(name, first) for name, first in part.value("origins", list)]
    part.require(all(type(n) is str and type(first) is int for n, first in origins), "origins")
    firsts = [0, *(first for _, first in origins), len(circuits)]
    part.require(firsts == sorted(firsts), "origins")
    return replace(circuits, origins=tuple(origins))


def _read_decoding(part: Section, fitted: Attributes, version: int) -> Decoding:
    n_statements = len(fitted["circuits_"] or ())
    decoding = Decoding(
        _read_labels(part, fitted["n_clusters_"], len(fitted["labels_"])),
        part.value("optimal", bool),
        part.indices("violated", n_statements).tolist(),
    )
    if version == 1:
        return decoding
    wrong_share = part.number("wrong share", 0)
    part.require(wrong_share < 1, "wrong share")
    overruled = part.indices("overruled", n_statements).tolist()
    return replace(decoding, overruled=overruled, wrong_share=wrong_share)


def _newer(path: PathLike, reason: str) -> DclkError:
    return DclkError(f"{path} is newer than this dclk: {reason}\nhelp: upgrade dclk")
