"""Products of NumPy matrices. An estimator gives NumPy one thread, so large ones go to torch."""

import numpy as np
import torch

from dclk.core.matrix import Matrix

_LARGE = 2**27  # multiplications


def multiply(left: Matrix, right: Matrix) -> Matrix:
    """`left @ right`, where `left` may be sparse."""
    dense = isinstance(left, np.ndarray) and left.dtype == right.dtype
    if not dense or left.size * right.shape[1] < _LARGE:
        return left @ right
    with torch.autocast("cpu", enabled=False):
        return (torch.from_numpy(left) @ torch.from_numpy(right)).numpy()
