"""The section that is each estimator's own. A reader returns the fitted attributes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import nn

from dclk.core.sections import Section, Tree, narrow
from dclk.estimators.base import Estimator
from dclk.estimators.constrained.constrained_clustering import ConstrainedClustering
from dclk.estimators.discriminative import DiscriminativeClustering
from dclk.estimators.idec.idec_lk import IDECLK
from dclk.estimators.kmeans.constrained_k_means import ConstrainedKMeans
from dclk.estimators.scan.scan_lk import SCANLK
from dclk.estimators.scan.scan_training import Network
from dclk.features.scaling import read_scaling, scaling_tree
from dclk.model_file import feature_sections, network_sections
from dclk.model_file.default_section import default_tree, read_default
from dclk.model_file.k_means_section import k_means_tree, read_k_means
from dclk.model_file.plain_values import decode_value, encode_value
from dclk.networks.autoencoder import autoencoder_tree, read_autoencoder

Attributes = dict[str, Any]


@dataclass(frozen=True)
class Known:
    """What a reader is told."""

    n_rows: int
    n_features: int
    k: int
    backbone: nn.Module | None  # the user's


@dataclass(frozen=True)
class Kind:
    estimator: type[Estimator]
    tree: Callable[[Any], Tree]
    read: Callable[[Section, Known], Attributes]


def _read_default(part: Section, known: Known) -> Attributes:
    return read_default(part, known.n_rows, known.n_features, known.k)


def _discriminative_tree(model: DiscriminativeClustering) -> Tree:
    return {
        **scaling_tree(model.scaling_),
        "centre": model.centre_,
        "kernel": model.kernel_map_ and feature_sections.kernel_tree(model.kernel_map_),
        "mean": model.mean_,
        "size": model.size_,
        "weights": model.weights_,
        "objective": float(model.objective_),
    }


def _read_discriminative(part: Section, known: Known) -> Attributes:
    scaling = read_scaling(part, known.n_features)
    kernel = None
    if part.has("kernel"):
        kernel = feature_sections.read_kernel(part.part("kernel"), scaling.width)
    width = scaling.width if kernel is None else kernel.basis.shape[1]
    return {
        "scaling_": scaling,
        "centre_": part.tensor("centre", scaling.width),
        "kernel_map_": kernel,
        "gamma_": None if kernel is None else kernel.gamma,
        "mean_": part.tensor("mean", width),
        "size_": part.tensor("size"),
        "weights_": part.tensor("weights", 1 + width, known.k),
        "objective_": part.value("objective", float),
    }


def _idec_tree(model: IDECLK) -> Tree:
    return {
        "network": autoencoder_tree(model.network_),
        "pretrained": autoencoder_tree(model.autoencoder_),
        "centres": model.cluster_centers_,
        "epochs": model.n_iter_,
        "seconds": encode_value(model.seconds_),
    }


def _read_idec(part: Section, known: Known) -> Attributes:
    network = read_autoencoder(part.part("network"), known.n_features)
    part.require(type(seconds := decode_value(part, "seconds")) is dict, "seconds")
    return {
        "network_": network,
        "autoencoder_": read_autoencoder(part.part("pretrained"), known.n_features),
        "cluster_centers_": part.array("centres", np.float32, known.k, network.dims[-1]),
        "n_iter_": part.integer("epochs", 0),
        "seconds_": seconds,
    }


def _scan_tree(model: SCANLK) -> Tree:
    network = model.network_
    return {
        "inputs": network_sections.inputs_tree(model.inputs_),
        "backbone": network_sections.backbone_tree(network.backbone, model.inputs_),
        "mean": network.mean,
        "size": network.size,
        "weights": network.weights,
        "biases": network.biases,
        "head": model.head_,
        "neighbours": narrow(model.neighbours_),
        "pretraining": np.array(model.pretraining_losses_, np.float64),
        "epochs": model.n_iter_,
    }


def _read_scan(part: Section, known: Known) -> Attributes:
    inputs = network_sections.read_inputs(part.part("inputs"), known.n_features)
    network = Network.__new__(Network)
    nn.Module.__init__(network)
    network.backbone, width = network_sections.read_backbone(
        part.part("backbone"), inputs, known.backbone
    )
    network.register_buffer("mean", part.tensor("mean", width))
    network.register_buffer("size", part.tensor("size"))
    network.weights = nn.Parameter(part.tensor("weights", width, known.k, None))
    network.biases = nn.Parameter(part.tensor("biases", *network.weights.shape[1:]))
    return {
        "inputs_": inputs,
        "network_": network.eval(),
        "head_": part.integer("head", 0, network.biases.shape[1] - 1),
        "neighbours_": part.indices("neighbours", known.n_rows, known.n_rows, None),
        "pretraining_losses_": part.vector("pretraining", np.float64).tolist(),
        "n_iter_": part.integer("epochs", 0),
    }


def _read_k_means(part: Section, known: Known) -> Attributes:
    return read_k_means(part, known.n_rows, known.n_features, known.k)


# The keys are in stored files, and so outlast any renaming of a class.
KINDS = {
    "default": Kind(ConstrainedClustering, default_tree, _read_default),
    "discriminative": Kind(DiscriminativeClustering, _discriminative_tree, _read_discriminative),
    "idec": Kind(IDECLK, _idec_tree, _read_idec),
    "kmeans": Kind(ConstrainedKMeans, k_means_tree, _read_k_means),
    "scan": Kind(SCANLK, _scan_tree, _read_scan),
}
