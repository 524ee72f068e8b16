"""The default estimator's features: several views of each row, side by side."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from dclk.features.graph import Graph
from dclk.features.kernel import KernelMap
from dclk.features.neighbours import centres
from dclk.features.projection import Projection
from dclk.training.checks import Matrix

_COMPONENTS = 128
_PLAIN_COMPONENTS = 64
_LANDMARKS = 256
_EIGENVECTORS = 64
_GAMMA = 1.5  # over the mean squared distance between two rows


class Views:
    """Each view has a mean square length of 1.

    plain     the leading principal components, in which neighbours are found
    graph     the diffusion map, averaged over the row's nearest training rows
    whitened  more components, with their deviations evened out halfway
    kernel    Gaussian kernel features of the whitened view
    """

    def fit(self, X: Matrix, k: int, seed: int) -> tuple[dict[str, Tensor], Tensor]:
        """The views of X, and each row's neighbours, (n, count)."""
        generator = torch.Generator().manual_seed(seed)
        n = X.shape[0]
        self.projection = Projection(X, max(_COMPONENTS, 2 * k), seed)
        self.n_plain = max(_PLAIN_COMPONENTS, k)
        plain, whitened = self._linear(X)
        self.graph = Graph()
        graph, neighbours = self.graph.fit(plain, max(_EIGENVECTORS, 3 * k), k, generator)
        spread = 2 * float(whitened.square().sum(1).mean())
        self.kernel = KernelMap(
            centres(whitened, min(max(_LANDMARKS, 4 * k), n), generator), _GAMMA / spread
        )
        views = self._raw(plain, graph, whitened)
        self.means = {name: view.mean(0) for name, view in views.items()}
        self.sizes = {
            name: view.var(0).sum().sqrt().clamp(min=1e-6) for name, view in views.items()
        }
        return self._standard(views), neighbours

    def apply(self, X: Matrix) -> dict[str, Tensor]:
        plain, whitened = self._linear(X)
        return self._standard(self._raw(plain, self.graph.apply(plain), whitened))

    def _linear(self, X: Matrix) -> tuple[Tensor, Tensor]:
        scores = self.projection.apply(X)
        plain, whitened = scores[:, : self.n_plain], scores / self.projection.deviations.sqrt()
        if self.projection.wide:
            return normalize(plain), normalize(whitened)
        return plain.contiguous(), whitened

    def _raw(self, plain: Tensor, graph: Tensor, whitened: Tensor) -> dict[str, Tensor]:
        kernel = self.kernel.apply(whitened)
        return {"plain": plain, "graph": graph, "whitened": whitened, "kernel": kernel}

    def _standard(self, views: dict[str, Tensor]) -> dict[str, Tensor]:
        return {name: (view - self.means[name]) / self.sizes[name] for name, view in views.items()}
