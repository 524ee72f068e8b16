"""The section of a fitted `ConstrainedKMeans`."""

import numpy as np

from dclk.core.sections import Section, Tree, narrow
from dclk.estimators.kmeans.centres import Centres, PointCentres, RowCentres
from dclk.estimators.kmeans.constrained_k_means import ConstrainedKMeans
from dclk.features.distances import METRICS, Space
from dclk.model_file.feature_sections import columns_tree, read_columns


def k_means_tree(model: ConstrainedKMeans) -> Tree:
    centres = model.centres_
    tree: Tree = {
        "metric": centres.metric,
        "medoids": centres.are_medoids,
        "exemplars": narrow(model.exemplars_),
        "inertia": model.inertia_,
        "temperature": model.temperature_,
        "steps": model.n_iter_,
    }
    if isinstance(centres, RowCentres):
        return tree | {
            "shares": centres.shares,
            "spreads": centres.spreads,
            "onward": centres.onward,
        }
    columns = centres.space.columns
    return tree | {
        "centres": model.cluster_centers_,
        "points": centres.points,
        "columns": None if columns is None else columns_tree(columns),
    }


def read_k_means(part: Section, n_rows: int, n_features: int, k: int) -> dict[str, object]:
    exemplars = part.array("exemplars", np.int32, k).astype(np.int64)
    part.require(exemplars.min() >= -1 and 0 <= exemplars.max() < n_rows, "exemplars")
    part.require((temperature := part.number("temperature")) > 0, "temperature")
    centres = _read_centres(part, n_features, k)
    has_units = isinstance(centres, PointCentres)
    return {
        "centres_": centres,
        "cluster_centers_": part.array("centres", np.float64, k, n_features) if has_units else None,
        "exemplars_": exemplars,
        "inertia_": part.number("inertia", 0),
        "temperature_": temperature,
        "n_iter_": part.integer("steps", 1),
    }


def _read_centres(part: Section, n_features: int, k: int) -> Centres:
    metric = part.choice("metric", *METRICS)
    are_medoids = part.value("medoids", bool)
    if metric == "precomputed":
        return RowCentres(
            part.array("shares", np.float64, n_features, k),
            part.array("spreads", np.float64, k),
            part.array("onward", np.float64, n_features, k),
            are_medoids,
        )
    columns = None
    width = 3 if metric == "haversine" else n_features
    if metric == "auto":
        columns = read_columns(part.part("columns"), n_features)
        width = columns.width
    points = part.array("points", np.float64, k, width)
    return PointCentres(Space(metric, columns), points, are_medoids)
