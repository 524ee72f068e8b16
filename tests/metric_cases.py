"""The same three clusters in the form that each metric takes. Row i is in cluster i // 20."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs

from dclk.core.matrix import Matrix

CENTRES = np.array([(20.0, 0.0), (14.0, 14.0), (0.0, 20.0)])
X, CLASSES = make_blobs(60, centers=CENTRES, cluster_std=0.7, shuffle=False, random_state=0)
NEW = np.vstack([CENTRES, (-60, -60)])
PAIRS = {"must_link": [(0, 1), (20, 21), (40, 41)], "cannot_link": [(2, 22), (23, 43), (4, 44)]}
STRAYS = np.array([(45.0, 0), (20, -45), (110, -90)])  # ever further from the first centre
WITH_STRAYS = np.vstack([X, STRAYS])


@dataclass(frozen=True)
class Case:
    metric: str
    X: Matrix
    new: Matrix  # a row in each cluster, and then one far from all


def nearest_only(distances, count=25):
    """A row's distance to itself is a stored 0."""
    columns = np.argsort(distances, axis=1)[:, :count]
    kept = np.take_along_axis(distances, columns, 1).ravel()
    starts = np.arange(len(distances) + 1) * count
    return sparse.csr_array((kept, columns.ravel(), starts), distances.shape)


def across_the_date_line(points):
    return np.column_stack([points[:, 0], (points[:, 1] + 360) % 360 - 180])


CASES = {
    "auto": Case("auto", X * [1, 1000], NEW * [1, 1000]),
    "euclidean": Case("euclidean", X, NEW),
    "sparse euclidean": Case("euclidean", sparse.csr_array(X), sparse.csr_array(NEW)),
    "float32": Case("euclidean", X.astype(np.float32), NEW),
    "cosine": Case("cosine", X * np.resize([1, 10, 100], (60, 1)), NEW),
    "haversine": Case("haversine", across_the_date_line(X), across_the_date_line(NEW)),
    "precomputed": Case("precomputed", cdist(X, X), cdist(NEW, X)),
    "sparse precomputed": Case(
        "precomputed", nearest_only(cdist(X, X)), nearest_only(cdist(NEW, X))
    ),
}
