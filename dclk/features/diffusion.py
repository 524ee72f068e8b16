"""Coordinates in which rows lie close if a random walk on the neighbour graph joins them."""

import math

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import embedding_bag

from dclk.features.products import multiply

MANY_NODES = 80_000  # above which a graph gets the methods that cost more to start
_EXTRA = 12  # vectors iterated beside the wanted ones
_DENSE_ROWS = 600
_MOST_ROUNDS = 12
_SLOWEST = 1e-5  # rate that float32 tells from 0


def diffusion_map(neighbours: Tensor, width: int, k: int, generator: torch.Generator) -> Tensor:
    """(n, width) from (n, count) neighbours, whose edges all weigh the same."""
    n, count = neighbours.shape
    edges = (
        np.ones(n * count, np.float32),
        neighbours.cpu().numpy().ravel(),
        np.arange(n + 1) * count,
    )
    graph = sparse.csr_array(edges, (n, n))
    rates, vectors = slowest_modes(sparse.csr_array(graph + graph.T), width, generator)
    return torch.from_numpy(diffuse_modes(rates, vectors, k))


def slowest_modes(
    graph: sparse.csr_array, width: int, generator: torch.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The rates and eigenvectors, (n, width), of a walk on a symmetric graph, slowest first."""
    n = graph.shape[0]
    roots = np.sqrt(graph.sum(axis=1))
    walk = sparse.csr_array(graph / roots[:, None] / roots)
    constant = roots / np.linalg.norm(roots)
    if n <= max(_DENSE_ROWS, 2 * (width + _EXTRA)):
        values, vectors = np.linalg.eigh(walk.toarray() - 3 * np.outer(constant, constant))
    else:
        start = torch.randn(
            n, width + _EXTRA, generator=generator, dtype=torch.float32, device="cpu"
        )
        values, vectors = _slowest(walk, constant, start.numpy())
    vectors = vectors[:, ::-1][:, :width] / roots[:, None]
    return 1 - values[::-1][:width], vectors * np.sqrt(graph.sum())


def diffuse_modes(rates: np.ndarray, vectors: np.ndarray, k: int) -> np.ndarray:
    """The modes after a walk that is just long enough to shrink the 2k-th to 1/e."""
    decay = np.exp(-rates / max(rates[min(2 * k, len(rates)) - 1], _SLOWEST))
    return np.asarray(vectors * decay, np.float32)


def _slowest(
    walk: sparse.csr_array, constant: np.ndarray, basis: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Chebyshev-filtered subspace iteration, rising eigenvalues first.

    Its cost is bounded, and unlike Lanczos it finds every component of a disconnected graph.
    """
    cut = 0.5
    identity = sparse.eye_array(len(basis), dtype=np.float32)
    for round_ in range(_MOST_ROUNDS):
        # Twice the map that takes the unwanted eigenvalues, -1 to `cut`, to -1 to 1.
        step = sparse.csr_array((4 * walk + 2 * (1 - cut) * identity) / (1 + cut), dtype=np.float32)
        before = basis
        basis = _product(step, basis) / 2
        for _ in range(min(max(round(2.5 / math.sqrt(1 - cut)), 10), 150)):
            after = _product(step, basis)
            after -= before
            before = basis
            basis = after
        basis -= np.outer(constant, constant @ basis)
        basis = torch.linalg.qr(torch.from_numpy(basis))[0].contiguous().numpy()
        values, rotation = np.linalg.eigh(multiply(basis.T, _product(walk, basis)))
        basis = multiply(basis, rotation)
        earlier = cut
        cut = float(np.clip(values[0], 0.5, 1 - _SLOWEST))
        if 1 - cut > 0.9 * (1 - earlier) and round_ > 1:  # even the last vector has nearly settled
            break
    return values, basis


def _product(matrix: sparse.csr_array, vectors: np.ndarray) -> np.ndarray:
    if len(vectors) <= MANY_NODES:
        return np.asarray(matrix @ vectors)
    # The same sums, but with prefetching, SIMD and threads, which SciPy's loop has not.
    columns, starts, values, rows = map(
        torch.from_numpy, (matrix.indices, matrix.indptr, matrix.data, vectors)
    )
    return embedding_bag(
        columns, rows, starts, mode="sum", per_sample_weights=values, include_last_offset=True
    ).numpy()
