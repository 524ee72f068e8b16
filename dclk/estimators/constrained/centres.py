"""Each cluster's centre, in the data's units and in the embedding, and its most typical row."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.spatial.distance import cdist

from dclk.core.matrix import Matrix
from dclk.data.memory_maps import stretches
from dclk.estimators.constrained.search.cloud import Ints, means
from dclk.features.coordinates import in_metric, metric_of
from dclk.features.distances import Space, in_degrees
from dclk.features.embedding import Embedding

_SAMPLE_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class Centres:
    points: NDArray[np.float32]  # (k, the principal components)
    exemplars: Ints  # -1 for an empty cluster
    in_data_units: NDArray[np.float64] | None  # none for "precomputed"

    @classmethod
    def fit(cls, X: Matrix, labels: Ints, k: int, embedding: Embedding) -> Self:
        """Outliers have no say. An empty cluster lies at the mean of all rows."""
        if (labels < 0).all():
            whole = cls.fit(X, np.zeros_like(labels), k, embedding)
            return replace(whole, exemplars=np.full(k, -1))
        placed = np.flatnonzero(labels >= 0)
        firsts = placed[np.unique(labels[placed], return_index=True)[1]]
        drawn = np.random.default_rng(0).permutation(placed)[:_SAMPLE_ROWS]
        rows = np.union1d(firsts, drawn)
        points = embedding.projection.apply(X, rows).numpy()
        centres = means(points, labels[rows], k)

        squares = np.square(points - centres[labels[rows]]).sum(1)
        nearest_first = rows[np.argsort(squares, kind="stable")]
        clusters, places = np.unique(labels[nearest_first], return_index=True)
        exemplars = np.full(k, -1)
        exemplars[clusters] = nearest_first[places]
        metric = metric_of(embedding.projection.coordinates)
        return cls(centres, exemplars, _mean_rows(X, labels, k, metric))

    def distances(self, X: Matrix, embedding: Embedding) -> NDArray[np.float64]:
        """(n, k)."""
        projection = embedding.projection
        return in_metric(projection.coordinates, cdist(projection.apply(X).numpy(), self.points))


def _mean_rows(X: Matrix, labels: Ints, k: int, metric: str) -> NDArray[np.float64] | None:
    if metric == "precomputed":
        return None
    placed = np.flatnonzero(labels >= 0)
    sizes = np.bincount(labels[placed], minlength=k)
    entries = 1 / sizes[labels[placed]], (labels[placed], placed)
    shares = sparse.csc_array(entries, (k, len(labels)))
    if metric == "haversine":  # the mean of 179 and -179 degrees is not 0
        found = shares @ Space(metric).points(X)
    elif sparse.issparse(X):
        found = (shares @ X).toarray()
    else:
        found = sum(shares[:, rows] @ np.asarray(X[rows], np.float64) for rows in stretches(X))
    found[sizes == 0] = sizes / len(placed) @ found
    return in_degrees(found) if metric == "haversine" else np.asarray(found)
