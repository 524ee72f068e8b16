"""The section of a fitted `ConstrainedClustering`."""

import numpy as np
import torch

from dclk.core.sections import Section, Tree, narrow, restored
from dclk.estimators.constrained.assigner import Assigner, Head, Memberships
from dclk.estimators.constrained.centres import Centres
from dclk.estimators.constrained.constrained_clustering import ConstrainedClustering
from dclk.estimators.constrained.outlier_scores import OutlierScale
from dclk.features.coordinates import metric_of
from dclk.features.embedding import Embedding
from dclk.features.views import Views
from dclk.model_file.feature_sections import (
    embedding_tree,
    kernel_tree,
    read_embedding,
    read_kernel,
)
from dclk.model_file.plain_values import read_records, records_tree


def default_tree(model: ConstrainedClustering) -> Tree:
    assigner = model.assigner_
    scale = assigner.outlier_scale
    tree: Tree = embedding_tree(assigner.embedding) | {
        "outlier scale": scale and _scale_tree(scale),
        "centres": model.centres_ and _centres_tree(model.centres_),
        "candidates": records_tree(model.candidates_),
    }
    if isinstance(rule := assigner.rule, Memberships):
        return tree | {"memberships": rule.probabilities}
    views = rule.views
    return tree | {
        "graph": tree["graph"] | {"diffusion": views.diffusion},
        "kernel": kernel_tree(views.kernel),
        "means": views.means,
        "sizes": views.sizes,
        "weights": rule.weights,
    }


def read_default(part: Section, n_rows: int, n_features: int, k: int) -> dict[str, object]:
    """Version 1 always has a head, and has neither an outlier scale nor centres."""
    embedding = read_embedding(part, n_features, n_rows)
    read_rule = _read_head if part.has("kernel") else _read_memberships
    rule = read_rule(part, embedding, k)
    scale = None
    if part.has("outlier scale"):
        scale = _read_scale(part.part("outlier scale"), len(embedding.graph.firsts), k)
    centres = None
    if part.has("centres"):
        centres = _read_centres(part.part("centres"), embedding, n_rows, n_features, k)
    return {
        "assigner_": Assigner(embedding, rule, scale),
        "centres_": centres,
        "candidates_": read_records(part, "candidates"),
    }


def _read_memberships(part: Section, embedding: Embedding, k: int) -> Memberships:
    probabilities = part.tensor("memberships", len(embedding.graph.firsts), k)
    part.require(0 <= probabilities.min() <= probabilities.max() <= 1, "memberships")
    return Memberships(probabilities)


def _read_head(part: Section, embedding: Embedding, k: int) -> Head:
    components = embedding.projection.axes.shape[1]
    kernel = read_kernel(part.part("kernel"), components)
    nodes = len(embedding.graph.firsts)
    diffusion = torch.from_numpy(part.part("graph").array("diffusion", np.float32, nodes, None))
    widths = {
        "plain": embedding.n_plain,
        "graph": diffusion.shape[1],
        "whitened": components,
        "kernel": kernel.basis.shape[1],
    }
    views = restored(
        Views,
        embedding=embedding,
        diffusion=diffusion,
        kernel=kernel,
        means={name: part.part("means").tensor(name, width) for name, width in widths.items()},
        sizes={name: part.part("sizes").tensor(name) for name in widths},
    )
    return Head(views, part.tensor("weights", 1 + sum(widths.values()), k))


def _scale_tree(scale: OutlierScale) -> Tree:
    crowds = narrow(np.flatnonzero(scale.crowded))
    return {"fences": scale.fences, "width": scale.width, "crowds": crowds}


def _read_scale(part: Section, nodes: int, k: int) -> OutlierScale:
    part.require((width := part.number("width")) > 0, "width")
    crowded = np.isin(np.arange(nodes), part.indices("crowds", nodes))
    return OutlierScale(part.tensor("fences", k), width, torch.from_numpy(crowded))


def _centres_tree(centres: Centres) -> Tree:
    return {
        "points": centres.points,
        "exemplars": narrow(centres.exemplars),
        "means": centres.in_data_units,
    }


def _read_centres(
    part: Section, embedding: Embedding, n_rows: int, n_features: int, k: int
) -> Centres:
    projection = embedding.projection
    exemplars = part.array("exemplars", np.int32, k).astype(np.int64)
    part.require(exemplars.min() >= -1 and exemplars.max() < n_rows, "exemplars")
    means = None
    if metric_of(projection.coordinates) != "precomputed":
        means = part.array("means", np.float64, k, n_features)
    return Centres(part.array("points", np.float32, k, projection.axes.shape[1]), exemplars, means)
