"""Features whose dot products are a Gaussian kernel (Nyström's method)."""

import torch
from torch import Tensor

from dclk.data.lazy_rows import Table, collected

_BLOCK_ROWS = 4096


class KernelMap:
    """For `exp(-gamma * |x - z|^2)`. It is exact where one of x and z is a landmark."""

    def __init__(self, landmarks: Tensor, gamma: float) -> None:
        # Contiguous, as they are once loaded: a product's last bit depends on the strides.
        self.landmarks = landmarks.contiguous()
        self.gamma = gamma
        values, vectors = torch.linalg.eigh(self._kernel(landmarks.double(), landmarks.double()))
        kept = values > 1e-6 * values[-1]
        self.basis = (vectors[:, kept] / values[kept].sqrt()).to(landmarks.dtype).contiguous()

    def apply(self, points: Table) -> Tensor:
        def features(block: Tensor) -> Tensor:
            return self._kernel(block, self.landmarks).matmul(self.basis)

        return collected(points, features, _BLOCK_ROWS)

    def _kernel(self, points: Tensor, landmarks: Tensor) -> Tensor:
        # Weights far below float32's resolution are cut, since denormal numbers are slow.
        exponents = -self.gamma * torch.cdist(points, landmarks).square()
        return exponents.clamp(min=-40).exp()
