"""Generated rows and tables for the tests of tallies off the CPU's kernels."""

import numpy as np
import torch

import dclk
from helpers import normal

# How far each row's own logit stands above the others, and the deviation of the noise on all.
SPREAD = [(0, 0), (0, 0.1), (10, 2), (30, 10), (1e4, 3e3)]
TIED = [(100, 2), (9999.37, 0)]


def leaning(n, k, kinds):
    """A head for each kind of logits. Cluster 0 has half of the rows, or more."""
    labels = (torch.arange(n) % (2 * k - 2) - (k - 2)).clamp(min=0)
    gaps, noises = torch.tensor(kinds, dtype=torch.float64).T[..., None, None]
    return gaps * torch.eye(k)[labels] + noises * normal(len(kinds), n, k)


def compiled(text, n, k, **columns):
    rng = np.random.default_rng(0)
    data = {
        "load": rng.integers(-5, 40, n),
        "grade": rng.integers(5, size=n),
        "flag": rng.integers(2, size=n),
        "real": rng.uniform(0, 4, n).round(6),
    }
    return dclk.compile(text, k, data=data | columns, check=False)


def scored(circuits, logits, backend, device="cpu"):
    """Each loss, and the gradient of a mixture of them."""
    leaf = logits.clone().requires_grad_()
    losses = dclk.ExpertLoss(circuits, "none", backend)(logits=leaf.to(device)).cpu()
    return losses.detach(), torch.autograd.grad(losses, leaf, normal(*losses.shape, seed=1))[0]


def assert_as_on_the_cpu(circuits, logits, backend="torch", device="cpu"):
    losses, gradient = scored(circuits, logits, backend, device)
    wanted, wanted_gradient = scored(circuits, logits, "numba")
    torch.testing.assert_close(losses, wanted, rtol=1e-9, atol=1e-9)
    torch.testing.assert_close(gradient, wanted_gradient, rtol=0, atol=1e-9)
