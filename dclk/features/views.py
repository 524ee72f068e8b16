"""The default estimator's features: several views of each row, side by side."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from dclk.features.diffusion import diffusion_map
from dclk.features.kernel import KernelMap
from dclk.features.neighbours import Index, centres, without_self
from dclk.features.projection import Projection
from dclk.training.checks import Matrix

COMPONENTS = 128
PLAIN_COMPONENTS = 64
LANDMARKS = 256
NEIGHBOURS = 10
EIGENVECTORS = 64
GAMMA = 1.5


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
        self.projection = Projection(X, max(COMPONENTS, 2 * k), seed)
        self.n_plain = max(PLAIN_COMPONENTS, k)
        plain, whitened = self._linear(X)
        self.index = Index(plain, generator)
        self.count = max(min(NEIGHBOURS, n // (2 * k), n - 1), 1)
        nearest = self.index.query(plain, self.count + 1)[1]
        neighbours = without_self(nearest)
        width = min(max(EIGENVECTORS, 3 * k), max(n // 4, k), n - 1)
        self.diffusion = normalize(diffusion_map(neighbours, width, k, generator))
        spread = 2 * float(whitened.square().sum(1).mean())
        self.kernel = KernelMap(
            centres(whitened, min(max(LANDMARKS, 4 * k), n), generator), GAMMA / spread
        )
        views = self._raw(plain, whitened, nearest)
        self.means = {name: view.mean(0) for name, view in views.items()}
        self.sizes = {
            name: view.var(0).sum().sqrt().clamp(min=1e-6) for name, view in views.items()
        }
        return self._standard(views), neighbours

    def apply(self, X: Matrix) -> dict[str, Tensor]:
        plain, whitened = self._linear(X)
        return self._standard(
            self._raw(plain, whitened, self.index.query(plain, self.count + 1)[1])
        )

    def _linear(self, X: Matrix) -> tuple[Tensor, Tensor]:
        scores = self.projection.apply(X)
        plain, whitened = scores[:, : self.n_plain], scores / self.projection.deviations.sqrt()
        if self.projection.wide:
            return normalize(plain), normalize(whitened)
        return plain.contiguous(), whitened

    def _raw(self, plain: Tensor, whitened: Tensor, nearest: Tensor) -> dict[str, Tensor]:
        weights = 1 / torch.arange(1.0, nearest.shape[1] + 1, dtype=torch.float32)
        graph = torch.nn.functional.embedding_bag(
            nearest, self.diffusion, mode="sum", per_sample_weights=weights.expand(nearest.shape)
        )
        kernel = self.kernel.apply(whitened)
        return {"plain": plain, "graph": normalize(graph), "whitened": whitened, "kernel": kernel}

    def _standard(self, views: dict[str, Tensor]) -> dict[str, Tensor]:
        return {name: (view - self.means[name]) / self.sizes[name] for name, view in views.items()}
