"""Describes each cluster of a fit."""

import numpy as np
import pyarrow as pa

from dclk.core.fitted_model import FittedModel
from dclk.data.frames import unpack
from dclk.data.reading import Data
from dclk.review.descriptions.description import Description
from dclk.review.exemplars import typical_rows
from dclk.review.fitted_data import fitted_matrix
from dclk.review.sample import Sample, take_sample


def describe(model: FittedModel, X: object) -> pa.Table:
    data = unpack(X, None, model.layout_)
    sample = take_sample(model, fitted_matrix(model, data), np.zeros(0, np.int64))
    described = describe_clusters(model, data, sample)
    names = model.ids_ or range(len(model.labels_))
    return pa.table(
        {
            "cluster": [each.cluster for each in described],
            "name": [each.name for each in described],
            "size": [each.size for each in described],
            "summary": [each.summary for each in described],
            "exemplars": [[names[row] for row in each.exemplars] for each in described],
        }
    )


def describe_clusters(model: FittedModel, data: Data, sample: Sample) -> list[Description]:
    """One for each cluster, in order. `data` is the fitted data, and `sample` is of its rows."""
    return [
        Description(
            cluster,
            model._given_names[cluster] or f"cluster {cluster}",
            int((model.labels_ == cluster).sum()),
            (),
            tuple(typical_rows(sample, cluster).tolist()),
            None,
        )
        for cluster in range(model.n_clusters_)
    ]
