"""The default estimator's features: several views of each row, side by side."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import normalize

from dclk.core.matrix import Matrix
from dclk.data.lazy_rows import allocate
from dclk.data.memory_maps import is_mapped
from dclk.features.graph import MOST_NODES, Builder, Graph, node_rows
from dclk.features.joined_views import Features, joined
from dclk.features.kernel import KernelMap
from dclk.features.neighbours import centres
from dclk.features.projection import Projection

_COMPONENTS = 128
_PLAIN_COMPONENTS = 64
_LANDMARKS = 256
_EIGENVECTORS = 64
_SAMPLE_ROWS = 80_000  # that give the views their means and sizes
_BLOCK_ROWS = 16_384
_GAMMA = 1.5  # over the mean squared distance between two rows


class Views:
    """Each view has a mean square length of 1.

    plain     the leading principal components, in which neighbours are found
    graph     the diffusion map, averaged over the row's nearest training rows
    whitened  more components, with their deviations evened out halfway
    kernel    Gaussian kernel features of the whitened view
    """

    def fit(
        self, X: Matrix, k: int, seed: int, builder: Builder | None = None
    ) -> tuple[Features, Tensor]:
        """The views of X, and each row's neighbours, (n, count)."""
        generator = torch.Generator().manual_seed(seed)
        self.projection = Projection(X, max(_COMPONENTS, 2 * k), seed)
        self.n_plain = min(max(_PLAIN_COMPONENTS, k), self.projection.axes.shape[1])
        nodes, others = node_rows(X.shape[0], MOST_NODES, generator)
        plain, whitened = self._linear(X, nodes.numpy() if len(others) else None)
        self.graph = Graph()
        graph, near = self.graph.fit(plain, max(_EIGENVECTORS, 3 * k), k, generator, builder)
        spread = 2 * float(whitened.square().sum(1).mean()) or 1.0
        landmarks = centres(whitened, min(max(_LANDMARKS, 4 * k), len(nodes)), generator)
        self.kernel = KernelMap(landmarks, _GAMMA / spread)

        parts = plain, graph, whitened
        sample, rest = node_rows(len(nodes), _SAMPLE_ROWS, generator)
        first, widths = self._standardise(*(part[sample] if len(rest) else part for part in parts))
        if not len(rest) + len(others):
            return Features(first, widths), near
        # The other rows go into the table a block at a time, so that it exists only once.
        table = allocate((X.shape[0], first.shape[1]), first, spill=is_mapped(X))
        neighbours = near.new_empty(len(table), near.shape[1])
        table[nodes[sample]] = first
        neighbours[nodes] = nodes[near]
        for rows in _blocks(rest):
            table[nodes[rows]] = self._features(*(part[rows] for part in parts))
        for rows in _blocks(others):
            table[rows], near = self._place(X, rows.numpy())
            neighbours[rows] = nodes[near]
        return Features(table, widths), neighbours

    def apply(self, X: Matrix) -> Iterator[Tensor]:
        """The features of any rows, a block at a time."""
        for rows in _blocks(torch.arange(X.shape[0], device="cpu")):
            yield self._place(X, rows.numpy())[0]

    def _standardise(self, *parts: Tensor) -> tuple[Tensor, dict[str, int]]:
        """Take each view's mean and size from these rows. Their features, and the views' widths."""
        views = self._raw(*parts)
        self.means = {name: view.mean(0) for name, view in views.items()}
        self.sizes = {
            name: view.var(0).sum().sqrt().clamp(min=1e-6) for name, view in views.items()
        }
        return self._joined(views), {name: view.shape[1] for name, view in views.items()}

    def _place(self, X: Matrix, rows: NDArray[np.int64]) -> tuple[Tensor, Tensor]:
        plain, whitened = self._linear(X, rows)
        graph, neighbours = self.graph.place(plain)
        return self._features(plain, graph, whitened), neighbours

    def _features(self, *parts: Tensor) -> Tensor:
        return self._joined(self._raw(*parts))

    def _linear(self, X: Matrix, rows: NDArray[np.int64] | None) -> tuple[Tensor, Tensor]:
        scores = self.projection.apply(X, rows)
        plain = scores[:, : self.n_plain]
        whitened = scores / self.projection.deviations.sqrt()
        if self.projection.wide:
            return normalize(plain), normalize(whitened)
        return plain.contiguous(), whitened

    def _raw(self, plain: Tensor, graph: Tensor, whitened: Tensor) -> dict[str, Tensor]:
        kernel = self.kernel.apply(whitened)
        return {"plain": plain, "graph": graph, "whitened": whitened, "kernel": kernel}

    def _joined(self, views: dict[str, Tensor]) -> Tensor:
        return joined(
            {name: (v - self.means[name]) / self.sizes[name] for name, v in views.items()}
        )


def _blocks(rows: Tensor) -> Sequence[Tensor]:
    return rows.split(_BLOCK_ROWS) if len(rows) else ()
