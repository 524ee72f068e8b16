"""Cuts the data into small regions, each with one row that speaks for it."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor
from torch.nn.functional import normalize

from dclk.core.matrix import Matrix
from dclk.features.graph import diffusion_coordinates
from dclk.features.nearest.neighbours import centres, nearest
from dclk.features.projection import Projection
from dclk.review.questions.knowledge import Rows

_COMPONENTS = 64
_EIGENVECTORS = 64
_MOST_CLUSTERS = 128  # that the coordinates are widened for


@dataclass(frozen=True, eq=False)
class Regions:
    rows: Rows  # (regions,): the row that a question about the region shows
    sizes: NDArray[np.float64]  # (regions,), in rows
    centres: NDArray[np.float32]  # (regions, d)


def coordinates(X: Matrix, plain: Tensor | None, k: int, generator: torch.Generator) -> Tensor:
    """(n, d): principal components and the diffusion map, which weigh the same.

    `plain` holds the model's own components of X, if it has any.
    """
    k = min(k, _MOST_CLUSTERS)
    if plain is None:
        projection = Projection(X, max(_COMPONENTS, k), 0)
        plain = normalize(projection.apply(X)) if projection.wide else projection.apply(X)
    graph = diffusion_coordinates(plain, max(_EIGENVECTORS, 3 * k), k, generator)
    views = [view - view.mean(0) for view in (graph, plain)]
    return torch.cat([view / view.var(0).sum().sqrt().clamp(min=1e-6) for view in views], 1)


def find_regions(points: Tensor, count: int, named: Rows, generator: torch.Generator) -> Regions:
    """At most `count` k-means cells, each shown by its most central row.

    The `named` rows are regions too, so that their statements count. They share their cell's size.
    """
    found = points if count >= len(points) else centres(points, count, generator)
    cell = np.unique(nearest(points, found, 1)[1][:, 0].numpy(), return_inverse=True)[1]
    values = points.numpy()
    sizes = np.bincount(cell)
    means = sparse.csr_array((1 / sizes[cell], (cell, np.arange(len(cell))))) @ values
    order = np.lexsort((np.square(values - means[cell]).sum(1), cell))
    central = order[sizes.cumsum() - sizes]
    named = np.setdiff1d(named, central)
    rows = np.concatenate([central, named])
    shares = sizes / np.bincount(cell[rows])
    return Regions(rows, shares[cell[rows]], np.vstack([means, values[named]], dtype=np.float32))
