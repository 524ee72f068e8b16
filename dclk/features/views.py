"""The features on which statements train a head: several views of each row, side by side."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from dclk.core.matrix import Matrix
from dclk.data.lazy_rows import allocate
from dclk.data.memory_maps import is_mapped
from dclk.features.embedding import EmbeddedRows, Embedding, blocks, plain_points
from dclk.features.graph import Builder, Placement, blend_diffusion, diffuse_nodes, node_rows
from dclk.features.joined_views import Features, joined
from dclk.features.kernel import KernelMap
from dclk.features.nearest.neighbours import centres

_LANDMARKS = 256
_EIGENVECTORS = 64
_SAMPLE_ROWS = 80_000  # that give the views their means and sizes
_GAMMA = 1.5  # over the mean squared distance between two rows


class Views:
    """Each view has a mean square length of 1.

    plain     the leading principal components, in which neighbours are found
    graph     the diffusion map, averaged over the row's nearest training rows
    whitened  more components, with their deviations evened out halfway
    kernel    Gaussian kernel features of the whitened view
    """

    def __init__(self, embedding: Embedding) -> None:
        self.embedding = embedding

    def fit(self, X: Matrix, rows: EmbeddedRows, k: int, seed: int, builder: Builder) -> Features:
        """The views of X, whose embedding is `rows`."""
        generator = torch.Generator().manual_seed(seed)
        projection = self.embedding.projection
        width = max(_EIGENVECTORS, 3 * k)
        graph = self.embedding.graph
        self.diffusion = diffuse_nodes(graph, rows.sample_placed, width, k, generator, builder)

        sample, rest = node_rows(X.shape[0], _SAMPLE_ROWS, generator)
        scores = projection.apply(X, sample.numpy() if len(rest) else None)
        whitened = self._whiten(scores)
        spread = 2 * float(whitened.square().sum(1).mean()) or 1.0
        landmarks = centres(whitened, min(max(_LANDMARKS, 4 * k), len(sample)), generator)
        self.kernel = KernelMap(landmarks, _GAMMA / spread)

        views = self._raw(scores, rows.placed.take(sample))
        self.means = {name: view.mean(0) for name, view in views.items()}
        self.sizes = {
            name: view.var(0).sum().sqrt().clamp(min=1e-6) for name, view in views.items()
        }
        widths = {name: view.shape[1] for name, view in views.items()}
        first = self._standardise(views)
        if not len(rest):
            return Features(first, widths)
        # The other rows go into the table a block at a time, so that it exists only once.
        table = allocate((X.shape[0], first.shape[1]), first, spill=is_mapped(X))
        table[sample] = first
        for block in blocks(rest):
            placed = rows.placed.take(block)
            table[block] = self.apply(projection.apply(X, block.numpy()), placed)
        return Features(table, widths)

    def apply(self, scores: Tensor, placed: Placement) -> Tensor:
        """The features of the rows with these principal components and nearest nodes."""
        return self._standardise(self._raw(scores, placed))

    def _whiten(self, scores: Tensor) -> Tensor:
        projection = self.embedding.projection
        whitened = scores / projection.deviations.sqrt()
        return normalize(whitened) if projection.wide else whitened

    def _raw(self, scores: Tensor, placed: Placement) -> dict[str, Tensor]:
        whitened = self._whiten(scores)
        return {
            "plain": plain_points(self.embedding.projection, scores, self.embedding.n_plain),
            "graph": blend_diffusion(self.diffusion, placed),
            "whitened": whitened,
            "kernel": self.kernel.apply(whitened),
        }

    def _standardise(self, views: dict[str, Tensor]) -> Tensor:
        return joined(
            {name: (v - self.means[name]) / self.sizes[name] for name, v in views.items()}
        )
